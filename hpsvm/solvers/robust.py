"""The LS-SVM refitted with weights that fall as a row's residual grows."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hpsvm.solvers import least_squares

_LEAST = 1e-7  # A weight of 0 would make the system infinite.
_NORMAL_SPREAD = 1.483  # A normal distribution's standard deviation, in median deviations.

# Of a residual's size in standard deviations, and of the constant delta.
WEIGHTINGS: dict[str, Callable[[np.ndarray, float], np.ndarray]] = {
    "huber": lambda r, delta: np.minimum(delta / r, 1),
    "hampel": lambda r, delta: np.minimum((3 - r) / 0.5, 1),
    "logistic": lambda r, delta: np.tanh(r) / r,
    "myriad": lambda r, delta: delta**2 / (delta**2 + r**2),
}
# With these, a fit on normal noise is 95% as efficient as least squares.
DELTAS = {"huber": 1.345, "myriad": 2.385}


class Reweighted(NamedTuple):
    alpha: np.ndarray
    bias: float
    weights: np.ndarray
    rounds: int
    change: float  # Of the outputs in the last round, in robust standard deviations.


def reweight(
    K: np.ndarray, y: np.ndarray, C: float, weighting: str, delta: float, rounds: int, tol: float
) -> Reweighted:
    weights, before, change = np.ones(len(y)), np.full(len(y), np.inf), 0.0
    for done in range(rounds + 1):
        alpha, bias = least_squares.solve(K, y[:, None], weights, np.array([C]))
        residuals = alpha[0, :, 0] / (C * weights)
        spread = _NORMAL_SPREAD * np.median(abs(residuals - np.median(residuals)))
        change = float(abs(residuals - before).max() / spread) if spread > 0 else 0.0
        if change <= tol or done == rounds:
            break
        sizes, before = np.maximum(abs(residuals) / spread, 1e-30), residuals
        weights = np.maximum(WEIGHTINGS[weighting](sizes, delta), _LEAST)
    return Reweighted(alpha[0, :, 0], float(bias[0, 0]), weights, done, change)
