"""From a job's samples to a problem: labels, folds, scaling and the test set, all checked."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np
from scipy.sparse import issparse

from hpsvm.data import labelling
from hpsvm.data.checks import check_folds, check_magnitude
from hpsvm.data.folds import roles_in, rows_as_folds
from hpsvm.data.groups import shared_groups
from hpsvm.data.legend import with_legend
from hpsvm.data.overview import Overview, overview_of
from hpsvm.data.preprocessing import fit_scaling
from hpsvm.data.reading import read_samples
from hpsvm.data.samples import RANDOM_ROWS, Samples
from hpsvm.dataset import Dataset
from hpsvm.engine.problems import make_problem
from hpsvm.engine.spaces import plan_search
from hpsvm.errors import InputError, Notice
from hpsvm.fitted import Recipe, Scaling, Schema
from hpsvm.formats.encoding import encoded, indicators, learn_encoding
from hpsvm.formats.labels import target_values
from hpsvm.formats.sizes import check_memory, loading
from hpsvm.job.job import Job
from hpsvm.matrix import Matrix, as_dense, bytes_of, packed, spread_of
from hpsvm.problem import Problem
from hpsvm.scenes.smoothing import keys_of
from hpsvm.search import Strategy
from hpsvm.validation.splits import (
    HELD,
    TRAIN,
    lone_rows,
    roles_from_numbers,
)

_OLD_TEST_SPLIT = (
    "this job keeps the test split of an earlier release, which divided groups, so the test may "
    "flatter the model; --overwrite starts afresh with whole groups"
)
_OLD_FOLDS = (
    "this job keeps the folds of an earlier release, which leave a class of one row out of some "
    "training sets; --overwrite starts afresh with that row in all"
)


@dataclass(frozen=True)
class TestSet:
    X: Matrix  # Not yet scaled.
    y: np.ndarray
    classes: tuple[str, ...]  # The training classes, then any others.
    origin: str
    places: np.ndarray  # See `places_of`.
    # For a majority filter: where the test pixels lie, and the other pixels around them.
    smoothing: tuple[np.ndarray, Dataset] | None = None


@dataclass(frozen=True)
class Inputs:
    job: Job  # With the defaults that depend on the data.
    problem: Problem
    roles: np.ndarray  # In the order of the user's rows.
    scaling: Scaling
    schema: Schema
    test: TestSet | None
    fingerprints: dict[str, str]
    recipe: Recipe | None
    warnings: list[str]
    overview: Overview | None
    caveats: list[str]  # Warnings of how `old_splits` has changed the test split or the folds.
    places: np.ndarray  # Of the training rows.

    def strategy(self, job: Job | None = None) -> Strategy:
        """Of this job, or of another on the same data."""
        return plan_search(self.problem, (job or self.job).request(scene=bool(self.recipe)))


def places_of(data: Dataset) -> np.ndarray:
    """Each row's number in its file; or each pixel's scene (if several), row and column."""
    place = data.columns.get("pixel", data.columns.get("place", np.empty(0)))
    return np.asarray(place if place.ndim == 2 else data.row_numbers[:, None], np.int32)


def _fingerprint(*parts: object) -> str:
    digest = hashlib.sha256()
    for part in parts:
        if issparse(part):
            digest.update(_fingerprint(*packed("", part).values()).encode())
        elif isinstance(part, np.ndarray):
            digest.update(repr(part.shape).encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(repr(part).encode())
    return digest.hexdigest()


def _refuse_kernel_matrix(train: Dataset) -> None:
    (rows, width), zero_based = train.X.shape, train.schema.first_index == 0
    if (
        zero_based
        and width == rows + 1
        and (np.arange(1, width) == as_dense(train.X[:, :1]).T).all()
    ):
        raise InputError(f"{train.source} is a precomputed kernel; use hpsvm svm-train -t 4")


def _lost_classes(
    job: Job, schema: Schema, y: np.ndarray, roles: np.ndarray, test: TestSet | None
) -> Iterator[str]:
    """Warnings of the classes that a scene's split or its spatial folds leave on one side only."""
    known = np.arange(len(schema.classes))
    untrained = [k for role in roles for k in np.setdiff1d(y[role & HELD > 0], y[role & TRAIN > 0])]
    lost = {
        "have no test pixel": np.setdiff1d(known, test.y) if test else [],
        "have no training pixel": range(len(known), len(test.classes)) if test else [],
        "have no training pixel in some fold": sorted(set(untrained)) * job.spatial_folds,
    }
    labels = test.classes if test else schema.classes
    titles = [
        " ".join(both).strip() for both in zip_longest(labels, schema.class_names, fillvalue="")
    ]
    for fate, classes in lost.items():
        if len(classes):
            yield f"these classes {fate}: {', '.join(titles[k] for k in classes)}"


def _test_set(test: Dataset, origin: str, classes: tuple[str, ...], notice: Notice) -> TestSet:
    check_magnitude(test.source, test.X)
    if test.labels is None:  # A series is its own target.
        return TestSet(test.X, test.X, (), origin, places_of(test))
    if not classes:
        return TestSet(test.X, target_values(test), (), origin, places_of(test))
    return TestSet(test.X, *labelling.of_test_rows(test, classes, notice), origin, places_of(test))


def _around(test: Dataset, pixels: Dataset, size: int) -> tuple[np.ndarray, Dataset]:
    from hpsvm.scenes.sampling import near

    places, others = test.columns["place"], pixels.columns["place"]
    return places, pixels.part(
        near(others, places, size // 2) & ~np.isin(keys_of(others), keys_of(places))
    )


def _caveats(job: Job, samples: Samples, y: np.ndarray, roles: np.ndarray) -> Iterator[str]:
    """What `old_splits` does that a fresh job would not."""
    if job.groups and samples.test and samples.origin == RANDOM_ROWS:
        yield _OLD_TEST_SPLIT
    shuffled = not job.folds and job.validation.kind not in ("loo", "time")
    if shuffled and job.family.classifies and (roles[:, lone_rows(y)] != TRAIN).any():
        yield _OLD_FOLDS


def load_inputs(job: Job, notice: Notice, old_splits: bool = False) -> Inputs:
    """`old_splits` draws the test rows and the folds of a job begun before format version 3."""
    with loading(job.files("train")[0]):
        return inputs_of(job, read_samples(job, notice, old_splits), notice, old_splits)


def inputs_of(job: Job, samples: Samples, notice: Notice, old_splits: bool = False) -> Inputs:
    schema, tol = samples.train.schema, job.tol or 1e-3
    schema = learn_encoding(samples.train, notice) if schema.categories else schema
    train = encoded(samples.train, schema, notice)
    # The rows are held as they were read, once more scaled, and once more in the solver's order.
    check_memory(train.source, 3 * (size := bytes_of(train.X)), held=size)
    check_magnitude(train.source, train.X)
    _refuse_kernel_matrix(train)
    if job.family.classifies:
        y, classes = labelling.of_training_rows(train)
        names = tuple(samples.legend.get(label, "") for label in classes)
        colours = tuple(samples.colours.get(label, "") for label in classes)
        schema = replace(schema, classes=classes, class_names=names, class_colours=colours)
        every = () if samples.all_labels is None else samples.all_labels.tolist()
        schema = with_legend(schema, every, samples.entries, notice)
        weights = labelling.weights(job.class_weight, y, classes)
    elif job.family.target == "series":
        y, weights = np.zeros(len(train.X)), np.ones(len(train.X))
    else:
        y = target_values(train)
        check_magnitude(train.source, y)
        weights, tol = np.ones(len(y)), job.tol or 1e-3 * spread_of(y)
    if len(y) < 2:
        raise InputError(f"{train.source} has only one row")
    metric, kind = job.chosen_metric, job.chosen_metric.partition(":")[0]
    if (positive := labelling.metric_class(metric, y, schema.classes, notice)) is not None:
        job = job.model_copy(update={"metric": f"{kind}:{schema.classes[positive]}"})
        metric = f"{kind}:{positive}"
    roles = roles_in(job, job.validation, samples, y, old_splits)
    if schema.classes:
        labelling.review(schema, y, roles, len(roles) // job.validation.repeats, notice)
    if rows_as_folds(job, samples, len(y)):
        roles = roles_from_numbers(np.random.default_rng(job.seed).permutation(len(y)))
    check_folds(metric, y, roles)
    test = None
    if samples.test:
        rows = encoded(samples.test, schema, notice, "" if job.test else "the test rows")
        test = _test_set(rows, samples.origin, schema.classes, notice)
        if samples.surroundings and samples.recipe and samples.recipe.smooth > 1:
            test = replace(
                test, smoothing=_around(rows, samples.surroundings, samples.recipe.smooth)
            )
    lost = _lost_classes(job, schema, y, roles, test) if samples.recipe and schema.classes else ()

    if schema.sparse and "scale" not in job.model_fields_set:
        job = job.model_copy(update={"scale": "minmax"})
        notice(
            "the data stay sparse, and are scaled by minmax: standard would magnify rare features"
        )
    if not issparse(train.X):
        schema = replace(
            schema,
            lows=tuple(train.X.min(axis=0).tolist()),
            highs=tuple(train.X.max(axis=0).tolist()),
        )
    scaling = fit_scaling(job.scale, train.X, indicators(schema))
    own = {key: value for key in job.family.keys if (value := getattr(job, key))}
    own |= {"units": tuple(scaling.scale.tolist())} if job.family.target == "series" else {}
    own |= {"multiclass": job.multiclass, "metric": metric, "seed": job.seed}
    X, own = scaling.apply(train.X), own | {"tol": tol, "max_iter": job.max_iter}
    problem = make_problem(job.family, X, y, weights, roles, job.memory, **own)
    job = job.model_copy(update={"multiclass": problem.spec.multiclass})
    texts = filter(None, schema.categories)
    fingerprints = {
        "training data": _fingerprint(train.X, y, schema.classes, schema.features, *texts),
        "test data": _fingerprint(test.X, test.y) if test else "",
        "folds": _fingerprint(roles),
    }
    return Inputs(
        job,
        problem,
        roles,
        scaling,
        schema,
        test,
        fingerprints,
        samples.recipe,
        [
            *samples.warnings,
            *lost,
            *shared_groups(train, samples.test if job.test else None, job.groups),
        ],
        overview_of(samples, y, test.y if test else None),
        list(_caveats(job, samples, y, roles)) if old_splits else [],
        places_of(train),
    )
