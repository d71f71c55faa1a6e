"""A study's runs, and the rows of each. All are drawn from what was read once."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from hpsvm.data.folds import roles_in
from hpsvm.data.groups import with_groups
from hpsvm.data.inputs import Inputs, inputs_of, places_of
from hpsvm.data.reading import read_pool
from hpsvm.data.samples import Pool, Samples
from hpsvm.dataset import Dataset
from hpsvm.errors import InputError, Notice, RunError
from hpsvm.formats.labels import class_numbers, meaning, target_values
from hpsvm.formats.sizes import loading
from hpsvm.job.job import Job
from hpsvm.job.variants import variant_jobs
from hpsvm.summary import RunName
from hpsvm.validation.splits import HELD, TRAIN


def shuffled(y: np.ndarray, groups: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
    """For each row, the row whose label it gets.

    If every group has one label, the groups exchange theirs. Otherwise labels stay in their group.
    """
    if groups is None:
        return rng.permutation(len(y))
    _, first, members = np.unique(groups, return_index=True, return_inverse=True)
    if (y == y[first[members]]).all():
        return np.asarray(rng.permutation(first)[members])
    donors = np.empty(len(y), int)
    donors[np.argsort(members, kind="stable")] = np.lexsort((rng.random(len(y)), members))
    return donors


@contextmanager
def naming(title: str) -> Iterator[None]:
    """Say in which variant or run something is wrong."""
    try:
        yield
    except (InputError, RunError) as error:
        raise (type(error)(f"{title}: {error}") if title else error) from None


@dataclass(frozen=True)
class Variant:
    job: Job
    pool: Pool

    def _targets(self, data: Dataset) -> np.ndarray:
        return class_numbers(data)[0] if self.job.family.classifies else target_values(data)

    def _permuted(self, number: int) -> Pool:
        """One shuffle serves all repeats and outer folds, which share their true labels too."""
        job, data = self.job, self.pool.data
        apart = job.spatial_folds or job.split in ("blocks", "polygons")
        groups = data.columns.get(job.groups or "group" * apart)
        donors = shuffled(self._targets(data), groups, np.random.default_rng([job.seed, number]))
        assert data.labels is not None
        return replace(self.pool, data=replace(data, labels=data.labels[donors]))

    def _outer_fold(self, job: Job, samples: Samples, fold: int) -> Samples:
        assert job.outer
        role = roles_in(job, job.outer, samples, self._targets(samples.train))[fold]
        train, test = samples.train.part(role == TRAIN), samples.train.part(role == HELD)
        origin = f"{'pixels' if samples.recipe else 'rows'} of an outer fold"
        return replace(samples, train=train, test=test, origin=origin, labelled=None)

    def inputs(self, name: RunName, notice: Notice = lambda message: None) -> Inputs:
        job = self.job.model_copy(update={"seed": self.job.seed + name.repeat})
        pool = self._permuted(name.permutation) if name.permutation else self.pool
        samples = replace(pool.draw(job, notice), overview=None)
        if name.fold is not None:
            samples = self._outer_fold(job, samples, name.fold)
        return inputs_of(job, samples, notice)


@dataclass(frozen=True)
class Design:
    variants: dict[str, Variant]
    firsts: dict[str, Inputs]  # Each variant's as a single job.

    @property
    def main(self) -> RunName:
        """The run whose model is kept. With outer folds it is not among the `runs`."""
        return RunName(next(iter(self.variants)), 0, None, 0)

    def runs(self) -> list[RunName]:
        """Those that are assessed: first on the true labels."""
        job = self.variants[self.main.variant].job
        folds = range(job.outer_folds) if job.outer else [None]
        every = product(range(1 + job.permutations), self.variants, range(job.repeats), folds)
        return [RunName(name, repeat, fold, number) for number, name, repeat, fold in every]


def _same_rows(first: Dataset | None, other: Dataset | None) -> bool:
    if not first or not other:
        return first is other
    ours, theirs = (np.array(each.labels, ndmin=1).tolist() for each in (first, other))
    if ours != theirs and list(map(meaning, ours)) != list(map(meaning, theirs)):
        return False
    return np.array_equal(places_of(first), places_of(other))


def load_design(job: Job, notice: Notice) -> Design:
    variants, firsts, said, model = {}, {}, set(), None

    def once(message: str) -> None:
        if message not in said:
            said.add(message)
            notice(message)

    for name, own in variant_jobs(job).items():
        with naming(f"variant {name}" * bool(name)), loading(own.files("train")[0]):
            pool = read_pool(own, once)
            if own.groups:
                pool = replace(
                    pool, data=with_groups(pool.data, own.groups, pool.labelled, own.encoding)
                )
            samples = pool.draw(own, once)
            model = model or samples
            if not (
                _same_rows(model.train, samples.train) and _same_rows(model.test, samples.test)
            ):
                raise InputError(
                    "its labelled rows differ from the first variant's, and so would its splits"
                )
            firsts[name] = inputs_of(own, samples, once)
            # With the defaults that the data have settled, such as the metric's class.
            variants[name] = Variant(firsts[name].job, pool)
            if own.outer:
                with naming("outer_cv"):
                    variants[name].inputs(RunName(name, 0, 0, 0))
    return Design(variants, firsts)
