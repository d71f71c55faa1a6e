"""From a job's files to a problem. Everything that can be wrong with them is found here."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hpsvm.dataset import Dataset
from hpsvm.errors import InputError
from hpsvm.fitted import Scaling, Schema
from hpsvm.formats import read_rows_like, read_training_rows
from hpsvm.formats.arrays import holds_arrays
from hpsvm.formats.labels import class_numbers, meaning, target_values
from hpsvm.formats.text import read_words
from hpsvm.models import classifies
from hpsvm.models.limits import MAX_CLASSES, check_classes
from hpsvm.models.preprocessing import class_weights, fit_scaling
from hpsvm.models.problem import Problem, Spec, arrange
from hpsvm.scenes.pixels import labelled_pixels, split_pixels
from hpsvm.tuning.job import Job
from hpsvm.validation.splits import HELD, make_roles, parse_validation, roles_from_numbers

Notice = Callable[[str], None]
_SCENE_FRACTION = 0.1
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


def _fingerprint(*parts: object) -> str:
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(repr(part.shape).encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(repr(part).encode())
    return digest.hexdigest()


def _read(job: Job, notice: Notice) -> tuple[Dataset, Dataset | None, dict[str, str]]:
    """Training rows, test rows and a scene's legend."""
    legend: dict[str, str] = {}
    fraction = job.train_fraction
    if job.labels or holds_arrays(job.train):
        if not job.labels:
            raise InputError(f"{job.train} is read as a scene, so it needs --labels FILE")
        if not holds_arrays(job.train) or not holds_arrays(job.labels):
            raise InputError("--labels goes with a scene, and both must be .h5, .npy or .npz files")
        if job.label or job.drop or job.test:
            raise InputError("--label, --drop and --test apply to rows, not to a scene")
        data, legend = labelled_pixels(job.train, job.labels)
        fraction = fraction or _SCENE_FRACTION
    else:
        aside = [job.groups] if job.groups and not Path(job.groups).is_file() else []
        data = read_training_rows(job.train, job.label, job.drop, aside)
        if job.label is None and data.schema.label:
            notice(f"the label is the last column, {data.schema.label!r}; --label names another")
    if job.test:
        return data, read_rows_like(job.test, data.schema, notice), legend
    if not fraction or fraction == 1:
        return data, None, legend
    strata = np.zeros(len(data.X))
    if classifies(job.model):
        strata, classes = class_numbers(data)
        check_classes(len(classes))
    train, test = split_pixels(data, strata, fraction, job.seed)
    return train, test if len(test.X) else None, legend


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
    return make_roles(validation, y, classifies(job.model), job.seed, groups)


def check_folds(metric: str, y: np.ndarray, roles: np.ndarray) -> None:
    for number, role in enumerate(roles if metric == "roc_auc" else (), 1):
        if len(np.unique(y[role & HELD > 0])) < 2:
            raise InputError(f"fold {number} holds out one class only, so it has no ROC area")


def check_magnitude(source: str, X: np.ndarray) -> None:
    if not (largest := max(X.max(), -X.min())) < _LARGEST_VALUE:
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


def _test_set(job: Job, test: Dataset, classes: tuple[str, ...], notice: Notice) -> TestSet:
    check_magnitude(test.source, test.X)
    origin = "file" if job.test else "random pixels" if job.labels else "random rows"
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
    train, test, legend = _read(job, notice)
    check_magnitude(train.source, train.X)
    schema, tol = train.schema, job.tol or 1e-3
    if classifies(job.model):
        y, classes = class_numbers(train)
        check_classes(len(classes))
        names = tuple(legend.get(label, "") for label in classes)
        schema, weights = (
            replace(schema, classes=classes, class_names=names),
            _weights(job, y, classes),
        )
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
    test_set = _test_set(job, test, schema.classes, notice) if test else None

    scaling = fit_scaling(job.scale, train.X)
    spec = Spec(job.model, job.multiclass, job.chosen_metric, tol, job.max_iter)
    problem = Problem(spec, arrange(spec, scaling.apply(train.X), y, weights, roles))
    fingerprints = {
        "training data": _fingerprint(train.X, y, schema.classes, schema.features),
        "test data": _fingerprint(test_set.X, test_set.y) if test_set else "",
        "folds": _fingerprint(roles),
    }
    return Inputs(problem, roles, scaling, schema, test_set, fingerprints)
