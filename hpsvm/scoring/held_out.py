"""One trial's outputs on the rows that its folds hold out."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from hpsvm.errors import RunError
from hpsvm.problem import Problem
from hpsvm.tasks import Sums, Task
from hpsvm.validation.splits import roles_from_numbers

CALIBRATION_FOLDS = 5


@dataclass(frozen=True)
class HeldOut:
    rows: np.ndarray  # Of the problem. Repeated folds hold a row out more than once.
    margins: np.ndarray  # (classes or 1, rows), as in `Tally`.
    votes: np.ndarray  # (classes, rows), for one-vs-one.


def dealt_roles(strata: np.ndarray, folds: int, seed: int | None) -> np.ndarray:
    """Shuffled folds that are dealt out class by class, so that no class is too small for them."""
    order = np.lexsort((np.random.default_rng(seed).permutation(len(strata)), strata))
    return roles_from_numbers(np.argsort(order) % folds)


def gather(problem: Problem, totals: Iterable[tuple[Task, Sums]]) -> HeldOut:
    """From a task of each group, and that group's total."""
    rows, margins, votes = [], [], []
    for task, sums in totals:
        rows += [problem.held(fold) for fold in task.folds]
        margins.append(sums["margins"][0])
        votes.append(sums["votes"][0] if "votes" in sums else np.empty((0, 0)))
    if not np.isfinite(joined := np.hstack(margins, dtype=np.float64)).all():
        raise RunError("the held-out outputs are not finite; scale the data, or lower C or gamma")
    return HeldOut(np.concatenate(rows), joined, np.hstack(votes))
