"""A start for a linear machine of many rows and few features, by Newton's method on w.

Each stage maximises the dual less |a − centre|² / 2σ, where the centre is the last stage's result.
Its multipliers are a clipped function of the residual, so the stage is a smooth problem in w, whose
curvature comes from the free rows alone. The stages converge to the machine's own optimum. SMO
starts from there and applies its stopping test, so a poor start can cost only time.
"""

from contextlib import suppress

import numpy as np
from scipy.sparse import csr_array

from hpsvm.matrix import spaced_rows
from hpsvm.solvers.cache import Rows
from hpsvm.solvers.compiling import reordered
from hpsvm.solvers.linear import add_products, weights_of
from hpsvm.solvers.smo import ALPHA, LOWER, RESIDUAL, UPPER, bias, violation_span

_MOST_FEATURES, _ROWS_PER_FEATURE = 600, 10
_STAGES, _STEPS, _GROWTH = 14, 80, 5.0
_ROWS_AT_A_TIME = 4096


def _features(kernel: Rows) -> int:
    points, postings = kernel.points
    return len(postings.feature_starts) - 1 if len(postings.row_starts) else points.shape[1]


def suits(kernel: Rows) -> bool:
    return _features(kernel) <= min(_MOST_FEATURES, len(kernel.columns.rows) // _ROWS_PER_FEATURE)


@reordered
def _multipliers(
    state: np.ndarray, sigma: float, epsilon: float, change: np.ndarray, step: float, a: np.ndarray
) -> float:
    """Set `a` for outputs that have moved by step·change. Returns a·change."""
    total = 0.0
    for t in range(len(a)):
        z = state[ALPHA, t] + sigma * (state[RESIDUAL, t] - step * change[t])
        z -= min(max(z, -sigma * epsilon), sigma * epsilon)
        a[t] = min(max(z, state[LOWER, t]), state[UPPER, t])
        total += a[t] * change[t]
    return total


def _free(state: np.ndarray, a: np.ndarray) -> np.ndarray:
    return np.flatnonzero((state[LOWER] < a) & (a < state[UPPER]) & (a != 0))


def _moments(kernel: Rows, rows: np.ndarray) -> np.ndarray:
    """Σ [x 1]ᵀ[x 1] over some points."""
    (points, postings), size = kernel.points, _features(kernel)
    moments = np.zeros((size + 1, size + 1))
    if sparse := len(postings.row_starts) > 0:
        arrays = postings.row_values, postings.features, postings.row_starts
        points = csr_array(arrays, shape=(len(postings.row_starts) - 1, size))
    for start in range(0, len(rows), _ROWS_AT_A_TIME):
        X = points[rows[start : start + _ROWS_AT_A_TIME]].astype(float)
        moments[:-1, :-1] += (X.T @ X).toarray() if sparse else X.T @ X
    moments[-1] = moments[:, -1] = np.r_[weights_of(kernel, rows, np.ones(len(rows))), len(rows)]
    return moments


def _stage(
    kernel: Rows, state: np.ndarray, w: np.ndarray, sigma: float, epsilon: float, tol: float
) -> bool:
    """Move w and the residual, which here includes the bias. If they settle, set alpha."""
    rows, a, change = kernel.columns.rows, np.empty(state.shape[1]), np.zeros((1, state.shape[1]))
    _multipliers(state, sigma, epsilon, change[0], 0.0, a)
    before, summed = np.zeros_like(a), np.zeros_like(w)
    for _ in range(_STEPS):
        moved = np.flatnonzero(a != before)
        summed += weights_of(kernel, rows[moved], a[moved] - before[moved])
        before[:] = a
        curvature = sigma * _moments(kernel, rows[_free(state, a)])
        curvature[np.diag_indices(len(w) + 1)] += np.r_[np.ones(len(w)), 1e-3 * sigma]
        descent = np.r_[summed - w, a.sum()]
        direction = np.linalg.solve(curvature, descent)
        dw, change[:] = direction[:-1], 0
        add_products(kernel, dw, direction[-1], change, 0)

        # The slope along the direction rises steadily. Its zero is bracketed, and then narrowed.
        first = -descent @ direction
        step, (low, below), (high, above) = 1.0, (0.0, first), (np.inf, np.inf)
        for _ in range(60):
            slope = (w + step * dw) @ dw - _multipliers(state, sigma, epsilon, change[0], step, a)
            if abs(slope) <= -0.05 * first or not first < 0:
                break
            low, below, high, above = (
                (step, slope, high, above) if slope < 0 else (low, below, step, slope)
            )
            share = min(max(below / (below - above), 0.1), 0.9)
            step = 4 * step if high == np.inf else low + share * (high - low)
        w += step * dw
        state[RESIDUAL] -= step * change[0]
        if abs(change).max() < tol:
            state[ALPHA] = a
            return True
    return False


def primal_start(kernel: Rows, state: np.ndarray, epsilon: float, tol: float) -> np.ndarray | None:
    """Feasible multipliers near the optimum, whose sum is zero, or None if none were found."""
    top, bottom = violation_span(state, epsilon)
    if not tol < top - bottom < np.inf:
        return None
    own, largest = state.copy(), (state[UPPER] - state[LOWER]).max()
    own[RESIDUAL] -= bias(state, epsilon)[0]
    rows = kernel.columns.rows
    sample = rows[spaced_rows(len(rows), 64)]
    size = _moments(kernel, sample).trace() / len(sample)  # A row's typical squared norm.
    w, sigma = weights_of(kernel, rows, state[ALPHA]), min(4 * largest / (top - bottom), 10 / size)
    with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
        for _ in range(_STAGES):
            settled = _stage(kernel, own, w, sigma, epsilon, 1e-3 * min(largest / sigma, 1))
            if not settled or np.subtract(*violation_span(own, epsilon)) < tol / 2:
                break
            sigma *= _GROWTH

    # What the sum still lacks is shared among the free multipliers, by the room that each has.
    a, free, excess = own[ALPHA], _free(own, own[ALPHA]), own[ALPHA].sum()
    room = abs(a[free] - own[LOWER if excess > 0 else UPPER, free])
    if not abs(excess) <= room.sum() / 2:
        return None
    a[free] -= excess * room / max(room.sum(), 1e-300)
    return a
