"""From a job's files to a problem. Everything that can be wrong with them is found here."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path

import numpy as np

from hpsvm.dataset import Dataset
from hpsvm.errors import InputError
from hpsvm.fitted import Recipe, Scaling, Schema
from hpsvm.formats.labels import class_numbers, meaning, target_values
from hpsvm.formats.text import read_words
from hpsvm.models import classifies
from hpsvm.models.limits import MAX_CLASSES, check_classes, worker_bytes
from hpsvm.models.preprocessing import class_weights, fit_scaling
from hpsvm.models.problem import Problem, Spec, arrange
from hpsvm.tuning.job import Job
from hpsvm.tuning.samples import read_samples
from hpsvm.validation.splits import HELD, TRAIN, make_roles, parse_validation, roles_from_numbers

Notice = Callable[[str], None]
_LARGEST_VALUE = 1e15  # Squared distances are kept in single precision.


@dataclass(frozen=True)
class TestSet:
    X: np.ndarray  # Not yet scaled.
    y: np.ndarray
    classes: tuple[str, ...]  # The training classes, then any others.
    origin: str


@dataclass(frozen=True)
class Inputs:
    problem: Problem
    roles: np.ndarray  # In the order of the user's rows.
    scaling: Scaling
    schema: Schema
    test: TestSet | None
    fingerprints: dict[str, str]
    recipe: Recipe | None
    warnings: list[str]


def _fingerprint(*parts: object) -> str:
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(repr(part.shape).encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(repr(part).encode())
    return digest.hexdigest()


def _roles(job: Job, train: Dataset, y: np.ndarray) -> np.ndarray:
    if job.folds:
        words = read_words(job.folds, len(y))
        for word in words:
            if isinstance(number := meaning(word), str) or number % 1:
                raise InputError(f"{job.folds}: {word!r} is not a fold number")
        return roles_from_numbers(np.array([meaning(word) for word in words]))
    groups = train.columns.get(job.groups or "")
    if job.groups and groups is None:
        groups = np.array(read_words(Path(job.groups), len(y)))
    validation = parse_validation(job.cv or "5")
    if job.spatial_folds and job.labels:
        groups = train.columns["group"]
    roles = make_roles(validation, y, classifies(job.model), job.seed, groups)
    if job.spatial_folds:
        from hpsvm.scenes.sampling import buffered

        roles = buffered(roles, train.columns["place"], job.chosen_buffer)
        if not (roles == TRAIN).any(axis=1).all():
            raise InputError("the buffer leaves a fold no training pixel; use larger blocks")
    return roles


def check_folds(metric: str, y: np.ndarray, roles: np.ndarray) -> None:
    for number, role in enumerate(roles if metric == "roc_auc" else (), 1):
        if len(np.unique(y[role & HELD > 0])) < 2:
            raise InputError(f"fold {number} holds out one class only, so it has no ROC area")


def check_magnitude(source: str, X: np.ndarray) -> None:
    if not (largest := max(float(X.max()), -float(X.min()))) < _LARGEST_VALUE:
        raise InputError(
            f"{source} holds the value {largest:g}, and the limit is {_LARGEST_VALUE:g}; "
            "is it a code for missing data?"
        )


def _weights(job: Job, y: np.ndarray, classes: tuple[str, ...]) -> np.ndarray:
    given = job.class_weight
    if isinstance(given, dict):
        spelling = {meaning(label): label for label in classes}
        given = {spelling.get(meaning(label), label): weight for label, weight in given.items()}
    return class_weights(given, classes, np.bincount(y))[y]


def _review_classes(schema: Schema, counts: np.ndarray, folds: int, notice: Notice) -> None:
    if counts.sum() > 20 and (counts == 1).sum() > counts.sum() / 3:
        raise InputError(
            f"the label has {len(counts)} different values in {counts.sum()} rows; "
            "if it is a quantity, use --model svr or lssvr"
        )
    names = [f"{a} {b}".strip() for a, b in zip(schema.classes, schema.class_names, strict=True)]
    if small := [f"{names[k]} ({counts[k]})" for k in np.flatnonzero(counts < folds)]:
        notice(f"classes with fewer rows than folds are not held out in all: {', '.join(small)}")
    folded = [label.casefold() for label in schema.classes]
    if alike := [label for label in schema.classes if folded.count(label.casefold()) > 1]:
        notice(f"labels that differ only in letter case are separate classes: {', '.join(alike)}")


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
    if not classes:
        return TestSet(test.X, target_values(test), (), origin)
    y, extended = class_numbers(test, classes)
    if unseen := extended[len(classes) :]:
        listed = ", ".join(map(repr, unseen[:10]))
        if (y >= len(classes)).all() or len(unseen) > MAX_CLASSES:
            raise InputError(f"the labels of {test.source} ({listed}) do not occur in training")
        notice(f"test labels that never occur in training count as errors: {listed}")
    return TestSet(test.X, y, extended, origin)


def load_inputs(job: Job, notice: Notice) -> Inputs:
    samples = read_samples(job, notice)
    train, test = samples.train, samples.test
    check_magnitude(train.source, train.X)
    schema, tol = train.schema, job.tol or 1e-3
    if classifies(job.model):
        y, classes = class_numbers(train)
        check_classes(len(classes))
        names = tuple(samples.legend.get(label, "") for label in classes)
        colours = tuple(samples.colours.get(label, "") for label in classes)
        schema = replace(schema, classes=classes, class_names=names, class_colours=colours)
        weights = _weights(job, y, classes)
    else:
        y = target_values(train)
        check_magnitude(train.source, y)
        weights, tol = np.ones(len(y)), job.tol or 1e-3 * (float(y.std()) if np.ptp(y) else 1.0)
    if len(y) < 2:
        raise InputError(f"{train.source} has only one row")
    roles = _roles(job, train, y)
    check_folds(job.chosen_metric, y, roles)
    if schema.classes:
        folds = len(roles) // parse_validation(job.cv or "5").repeats
        _review_classes(schema, np.bincount(y), folds, notice)
    test_set = _test_set(test, samples.origin, schema.classes, notice) if test else None
    lost = _lost_classes(job, schema, y, roles, test_set) if job.labels and schema.classes else ()

    scaling = fit_scaling(job.scale, train.X)
    spec = Spec(job.model, job.multiclass, job.chosen_metric, tol, job.max_iter)
    problem = Problem(spec, arrange(spec, scaling.apply(train.X), y, weights, roles))
    # The job's own key may choose the solver, but not the machine that it happens to run on.
    if job.memory and worker_bytes(problem) > job.memory:
        problem.spec = replace(spec, large=True)
    fingerprints = {
        "training data": _fingerprint(train.X, y, schema.classes, schema.features),
        "test data": _fingerprint(test_set.X, test_set.y) if test_set else "",
        "folds": _fingerprint(roles),
    }
    return Inputs(
        problem, roles, scaling, schema, test_set, fingerprints, samples.recipe, list(lost)
    )
