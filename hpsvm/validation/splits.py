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
from scipy.sparse import csr_array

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


def lone_rows(y: np.ndarray) -> np.ndarray:
    """A mask of the rows that are alone in their class."""
    _, classes, counts = np.unique(y, return_inverse=True, return_counts=True)
    return np.asarray(counts[classes] == 1)


def make_roles(
    validation: Validation, y: np.ndarray, stratify: bool, seed: int, groups: Any = None
) -> np.ndarray:
    """Shuffle and split. With `stratify`, y holds classes, which are spread evenly over the folds.

    A class of one row is never held out, except by leave-one-out and by folds in time. Its whole
    group stays with it, as long as that leaves a group for every fold.
    """
    if not stratify or validation.kind in ("loo", "time") or not (kept := lone_rows(y)).any():
        return split_all_rows(validation, y, stratify, seed, groups)
    if validation.kind == "holdout":  # It trains on at least one row of each class.
        return split_all_rows(validation, y, stratify, seed)
    units, name = np.arange(len(y)), "rows"
    if groups is not None and validation.kind != "kfold":
        units, name = np.asarray(groups), "groups"
        if len(np.setdiff1d(units, units[kept])) >= validation.folds:
            kept = np.isin(units, units[kept])
    if (count := len(np.unique(units[~kept]))) < validation.folds:
        raise InputError(
            f"cv asks for {validation.folds} folds, but there are only {count} {name} "
            "besides the classes of one row, which are never held out"
        )
    rest = split_all_rows(
        validation, y[~kept], True, seed, None if groups is None else units[~kept]
    )
    roles = np.full((len(rest), len(y)), TRAIN, np.int8)
    roles[:, ~kept] = rest
    return roles


def split_all_rows(
    validation: Validation, y: np.ndarray, stratify: bool, seed: int, groups: Any = None
) -> np.ndarray:
    """Like `make_roles`, but a class of one row is held out like any other."""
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


def draw_whole_groups(
    y: np.ndarray, groups: np.ndarray, quotas: np.ndarray, seed: int
) -> np.ndarray:
    """A random mask of whole groups, with about quotas[k] rows of class k and at least one.

    Groups are visited in random order, and change sides if that brings the classes' shares nearer
    to their quotas. Later sweeps also give each class a row on both sides, where that is possible.
    """
    groups, totals = np.unique(groups, return_inverse=True)[1], np.bincount(y)
    counts = csr_array((np.ones(len(y), int), (groups, y)))  # (groups, classes)
    order = np.random.default_rng(seed).permutation(counts.shape[0])
    taken, have = np.zeros(len(order), bool), np.zeros(len(totals), int)

    def cost(rows: np.ndarray, classes: np.ndarray, both_sides: bool) -> float:
        # A squared share is below 1, so an untested class outweighs all the shares, and an
        # untrained class outweighs all the untested ones.
        share, weight = (rows - quotas[classes]) / totals[classes], len(totals) + 1
        lost = weight * (weight * (rows == 0).sum() + (rows == totals[classes]).sum())
        return float(share @ share + both_sides * lost)

    for both_sides in (False, False, True, True):
        for group in order:
            own = slice(counts.indptr[group], counts.indptr[group + 1])
            classes = counts.indices[own]
            moved = have[classes] + (-1 if taken[group] else 1) * counts.data[own]
            if cost(moved, classes, both_sides) < cost(have[classes], classes, both_sides):
                taken[group], have[classes] = not taken[group], moved
    return np.asarray(taken[groups])


def draw_fraction(y: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    """A random mask with that fraction of every class, and at least one row of each."""
    _, y, counts = np.unique(y, return_inverse=True, return_counts=True)
    return draw_quotas(y, np.maximum(np.rint(fraction * counts), 1).astype(int), seed)
