"""Slow and obvious solvers, which share no code with hpsvm.

Each takes the kernel among the training rows, and returns the coefficients and the bias, or None
if it has not reached an answer.
"""

import numpy as np
from numba import njit


def kernel_matrix(X, params, precision=np.float64):
    X, gamma, name = X.astype(precision), params.get("gamma"), params["kernel"]
    if name in ("rbf", "exponential"):
        distances = np.array([((X - row) ** 2).sum(axis=1) for row in X])
        return np.exp(-gamma * (distances if name == "rbf" else np.sqrt(distances)))
    if name == "linear":
        return X @ X.T
    argument = gamma * (X @ X.T) + params.get("coef0", 0)
    return argument ** params["degree"] if name == "poly" else np.tanh(argument)


@njit(cache=True)
def _smo(K, sign, p, bound, alpha, groups, tol, limit):
    """The least ½αᵀQα + pᵀα with Q = sign·K·sign and 0 ≤ α ≤ bound, keeping each group's Σsign·α.

    Returns each group's Lagrange multiplier, or NaN.
    """
    n, levels = len(p), np.full(2, np.nan)
    slope = -sign * p
    for t in range(n):
        slope -= K[t] * sign[t] * alpha[t]
    for _ in range(limit):
        best, i, j, gap = 0.0, -1, -1, 0.0
        for group in range(groups.max() + 1):
            top, bottom, first, total, free = -np.inf, np.inf, -1, 0.0, 0
            for t in range(n):
                can_rise = alpha[t] < bound[t] if sign[t] > 0 else alpha[t] > 0
                if groups[t] == group and can_rise and slope[t] > top:
                    top, first = slope[t], t
            for t in range(n):
                can_fall = alpha[t] > 0 if sign[t] > 0 else alpha[t] < bound[t]
                if groups[t] != group or not can_fall:
                    continue
                bottom = min(bottom, slope[t])
                if 0 < alpha[t] < bound[t]:
                    total, free = total + slope[t], free + 1
                if slope[t] < top:
                    bend = max(K[first, first] + K[t, t] - 2 * K[first, t], 1e-300)
                    if (top - slope[t]) ** 2 / bend >= best:
                        best, i, j = (top - slope[t]) ** 2 / bend, first, t
            levels[group], gap = (
                total / free if free else (top + bottom) / 2,
                max(gap, top - bottom),
            )
        if gap < tol:
            return levels
        rise = bound[i] - alpha[i] if sign[i] > 0 else alpha[i]
        fall = alpha[j] if sign[j] > 0 else bound[j] - alpha[j]
        step = min((slope[i] - slope[j]) / max(K[i, i] + K[j, j] - 2 * K[i, j], 1e-300), rise, fall)
        for t, way, room in ((i, sign[i], rise), (j, -sign[j], fall)):
            alpha[t] = alpha[t] + way * step if step < room * (1 - 1e-13) else bound[t] * (way > 0)
        for t in range(n):
            slope[t] -= step * (K[i, t] - K[j, t])
    return np.full(2, np.nan)


def _poured(total, bound):
    return np.clip(total - (np.cumsum(bound) - bound), 0, bound)


def svm(model, K, y, weights, params, tol):
    """The duals of Chang and Lin's "LIBSVM: a library for support vector machines"."""
    n, bound = len(y), params.get("C", 1.0) * weights
    sign, p, alpha = y.astype(float), -np.ones(n), np.zeros(n)
    if model in ("svr", "nusvr"):
        share = _poured(params.get("nu", 0) * bound.sum() / 2, bound)
        K, sign, bound = np.tile(K, (2, 2)), np.repeat([1.0, -1.0], n), np.tile(bound, 2)
        p, alpha = params.get("epsilon", 0) - sign * np.tile(y, 2), np.tile(share, 2)
    elif model == "one_class":
        sign, p, alpha = np.ones(n), np.zeros(n), _poured(params["nu"] * bound.sum(), bound)
    elif model == "nusvc":
        p = np.zeros(n)
        for side in (sign > 0, sign < 0):
            alpha[side] = _poured(params["nu"] * bound.sum() / 2, bound[side])
    groups = (sign < 0).astype(np.int64) * model.startswith("nu")
    levels = _smo(np.ascontiguousarray(K), sign, p, bound, alpha, groups, tol, 300_000)
    bias, coef = levels.mean() if groups.any() else levels[0], (sign * alpha).reshape(-1, n).sum(0)
    margin = (levels[1] - levels[0]) / 2 if model == "nusvc" else 1.0
    # Beyond this size, the kernel's own rounding decides the outputs.
    sizes = abs(K.diagonal()[:n])
    rounding = 2.0**-53 * np.sqrt(coef**2 @ sizes * np.quantile(sizes, 0.9))
    scale = {"nusvc": margin, "svc": 1, "one_class": abs(bias)}.get(
        model, np.median(abs(y - np.median(y)))
    )
    if not (
        np.isfinite(bias) and rounding < 0.01 * scale and (model != "nusvc" or margin > 10 * tol)
    ):
        return None
    return coef / margin, bias / margin


def nystroem(K, y, weights, C):
    """Ridge regression on features of all the rows, by the normal equations."""
    values, vectors = np.linalg.eigh(K)
    kept = values > 1e-10 * values[-1]
    projection = vectors[:, kept] / np.sqrt(values[kept])
    Z = np.c_[K @ projection, np.ones(len(y))]
    system = Z.T * weights @ Z + np.diag([1 / C] * kept.sum() + [0])
    if not np.linalg.cond(system) < 1e13:
        return None
    solution = np.linalg.solve(system, Z.T @ (weights * y))
    return projection @ solution[:-1], solution[-1]


def ridge(X, y, weights, C):
    """A linear LS-SVM's w and bias, from the features themselves."""
    roots, width = np.sqrt(weights)[:, None], X.shape[1]
    A = np.r_[roots * np.c_[X, np.ones(len(y))], np.eye(width, width + 1) / np.sqrt(C)]
    lengths = np.linalg.norm(A, axis=0)
    solution = np.linalg.lstsq(A / lengths, np.r_[roots[:, 0] * y, np.zeros(width)])[0] / lengths
    return solution[:-1], solution[-1]


def least_squares(K, y, weights, C):
    """Gaussian elimination on the bordered system, in K's own precision."""
    n = len(y)
    A = np.zeros((n + 1, n + 2), K.dtype)
    A[:n, :n], A[:n, n], A[n, :n], A[:n, -1] = (
        K + np.diag(1 / (C * weights.astype(K.dtype))),
        1,
        1,
        y,
    )
    scales = 1 / np.sqrt(np.r_[abs(A.diagonal()[:n]), 1])
    A *= scales[:, None] * np.r_[scales, 1]
    for k in range(n + 1):
        pivot = k + abs(A[k:, k]).argmax()
        A[[k, pivot]] = A[[pivot, k]]
        A[k] /= A[k, k]
        others = np.arange(n + 1) != k
        A[others, k:] -= A[others, k, None] * A[k, k:]
    solution, sizes = A[:, -1] * scales, abs(K.diagonal())
    rounding = np.finfo(K.dtype).eps * np.sqrt(solution[:n] ** 2 @ sizes * np.quantile(sizes, 0.9))
    spread = np.median(abs(y - np.median(y))) or 1
    return (solution[:n], solution[n]) if rounding < 1e-4 * spread else None
