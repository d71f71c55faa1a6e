"""Validation schemes. Each gives `roles`: (folds, rows), with the bits TRAIN and HELD.

Leave-one-out is a single fold in which every row has both roles, because its predictions are
pooled into one score.
"""

import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpsvm.errors import InputError

TRAIN, HELD = 1, 2
MAX_FOLDS = 1000


@dataclass(frozen=True)
class Validation:
    kind: str  # "kfold", "group", "spatial", "time", "holdout" or "loo"
    folds: int = 1
    repeats: int = 1
    fraction: float = 0.0


def parse_validation(text: str) -> Validation:
    """Read 5, 5x3 (three repeats), group:5, spatial:5, time:5, holdout:0.2 or loo."""
    text = text.strip().lower()
    if text == "loo":
        return Validation("loo")
    if found := re.fullmatch(r"holdout(?::(0?\.\d*[1-9]\d*))?", text):
        return Validation("holdout", fraction=float(found[1] or 0.2))
    if (found := re.fullmatch(r"time:([1-9]\d*)", text)) and int(found[1]) <= MAX_FOLDS:
        return Validation("time", int(found[1]), fraction=0.5)
    if found := re.fullmatch(r"(?:(group|spatial):)?(\d+)(?:x([1-9]\d*))?", text):
        folds, repeats = int(found[2]), int(found[3] or 1)
        if folds >= 2 and folds * repeats <= MAX_FOLDS:
            return Validation(found[1] or "kfold", folds, repeats)
    raise InputError(
        f"cv is {text!r}: use a number of folds from 2 to {MAX_FOLDS}, "
        "5x3 (repeated), group:5, spatial:5, time:5, holdout:0.2 or loo"
    )


def make_roles(
    validation: Validation, y: np.ndarray, stratify: bool, seed: int, groups: Any = None
) -> np.ndarray:
    """Shuffle and split. Classes are spread evenly over the folds when `stratify` is set."""
    from sklearn import model_selection as splitters

    n, folds = len(y), validation.folds
    if validation.kind == "loo":
        return np.full((1, n), TRAIN | HELD, np.int8)
    if validation.kind == "holdout":
        train = draw_fraction(y if stratify else np.zeros(n), 1 - validation.fraction, seed)
        return roles_of([(np.flatnonzero(train), np.flatnonzero(~train))], n)
    if validation.kind == "time":  # Blocks at the end, each trained on all that came before it.
        blocks = np.array_split(np.arange(n - round(validation.fraction * n), n), folds)
        return roles_of([(np.arange(held.min(initial=n)), held) for held in blocks], n)
    if folds > n:
        raise InputError(f"cv asks for {folds} folds, but there are only {n} training rows")

    stratify = stratify and np.unique(y, return_counts=True)[1].max() >= folds
    kind = splitters.StratifiedKFold if stratify else splitters.KFold
    if validation.kind in ("group", "spatial"):
        if groups is None:
            lacking = "groups, one per training row" if validation.kind == "group" else "a scene"
            raise InputError(f"cv {validation.kind}:{folds} needs {lacking}")
        if (count := len(np.unique(groups))) < folds:
            units = "groups" if validation.kind == "group" else "training blocks or polygons"
            raise InputError(f"cv asks for {folds} folds, but there are only {count} {units}")
        kind = splitters.StratifiedGroupKFold if stratify else splitters.GroupKFold
    else:
        groups = None
    splitter = kind(folds, shuffle=True, random_state=np.random.RandomState(seed))
    with warnings.catch_warnings():  # The caller names small classes, once.
        warnings.filterwarnings("ignore", "The least populated class")
        warnings.filterwarnings("ignore", "The number of unique classes")
        splits = [s for _ in range(validation.repeats) for s in splitter.split(y, y, groups)]
    return roles_of(splits, n)


def roles_of(splits: Iterable[tuple[Any, Any]], rows: int) -> np.ndarray:
    """Roles from (training rows, held-out rows) pairs, as scikit-learn's splitters yield them."""
    roles = []
    for number, (train, held) in enumerate(splits, 1):
        if number > MAX_FOLDS:
            raise InputError(f"there are more than {MAX_FOLDS} folds; for leave-one-out, use loo")
        train, held = np.arange(rows)[train], np.arange(rows)[held]
        if not len(train) or not len(held):
            raise InputError(
                f"fold {number} has no {'held-out' if len(train) else 'training'} rows"
            )
        role = np.zeros(rows, np.int8)
        role[train], role[held] = TRAIN, HELD
        if np.count_nonzero(role) != len(train) + len(held):
            raise InputError(f"fold {number} uses a row twice")
        roles.append(role)
    if not roles:
        raise InputError("cv gives no folds")
    return np.array(roles)


def roles_from_numbers(numbers: np.ndarray) -> np.ndarray:
    """One fold per distinct number. As in PredefinedSplit, −1 marks rows to always train on."""
    splits = ((numbers != fold, numbers == fold) for fold in np.unique(numbers[numbers != -1]))
    return roles_of(splits, len(numbers))


def draw_quotas(y: np.ndarray, quotas: np.ndarray, seed: int) -> np.ndarray:
    """A random mask with quotas[k] rows of class k, or all that it has."""
    rng, chosen = np.random.default_rng(seed), np.zeros(len(y), bool)
    for label, quota in enumerate(quotas):
        chosen[rng.permutation(np.flatnonzero(y == label))[:quota]] = True
    return chosen


def draw_fraction(y: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    """A random mask with that fraction of every class, and at least one row of each."""
    _, y, counts = np.unique(y, return_inverse=True, return_counts=True)
    return draw_quotas(y, np.maximum(np.rint(fraction * counts), 1).astype(int), seed)
