"""Intervals and tests for what a study has measured. The paired tests are two-sided."""

from collections.abc import Sequence

import numpy as np
from scipy.special import bdtr, stdtr

_Z = 1.959963984540054  # 95% of a normal distribution lies within so many standard deviations.


def share_interval(hits: int, rows: int) -> list[float]:
    """Wilson's 95% interval."""
    centre, total = hits + _Z**2 / 2, rows + _Z**2
    half = _Z * (hits * (rows - hits) / rows + _Z**2 / 4) ** 0.5
    return [max((centre - half) / total, 0.0), min((centre + half) / total, 1.0)]


def mcnemar(only_first: int, only_second: int) -> float:
    """The exact p-value, from how many rows each of two models alone has right."""
    both = only_first + only_second
    return min(2 * float(bdtr(min(only_first, only_second), both, 0.5)), 1.0) if both else 1.0


def paired_t(differences: np.ndarray, overlap: float = 0.0) -> float | None:
    """The p-value, or None if the differences do not vary, which leaves it undefined.

    Over splits of the same data, `overlap` is test rows / training rows, and widens the variance
    as Nadeau and Bengio (2003) propose.
    """
    count = len(differences)
    if not differences.any():
        return 1.0
    if np.ptp(differences) <= 1e-12 * abs(differences).max():
        return None
    error = np.sqrt(differences.var(ddof=1) * (1 / count + overlap))
    return 2 * float(stdtr(count - 1, -abs(differences.mean()) / error))


def permutation_p(cost: float, shuffled: Sequence[float]) -> float:
    """The true labels count as one of the permutations, and a tie counts against them."""
    return (1 + sum(each <= cost + 1e-12 * abs(cost) for each in shuffled)) / (1 + len(shuffled))
