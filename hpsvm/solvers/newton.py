"""The best values for the free multipliers at once, where SMO would zigzag towards them.

With the others held, the optimum solves a linear system, bordered by the constraint on the sum.
A multiplier that meets a bound on the way stays there, and leaves the system's inverse by an
update of rank one.
"""

import numpy as np

from hpsvm.solvers.compiling import compiled
from hpsvm.solvers.lanes import WIDTH, carve, doubles, load, padded, store

_NOISE = 2.0**-22  # Of the kernel's entries. A smaller curvature says nothing.
_INDEFINITE = 2.0**-16


@compiled
def _eliminate(M: np.ndarray, k: int, count: int) -> None:
    """Subtract from every other row the multiple of row k that clears its column k."""
    scale = 1 / M[k, k]
    for a in range(count):
        if a != k:
            factor = doubles(M[a, k] * scale)
            for t in range(0, M.shape[1], WIDTH):
                store(M, a, t, load(M, a, t) - factor * load(M, k, t))


@compiled
def _sweep(M: np.ndarray, k: int, count: int) -> None:
    """One step of Gauss–Jordan in place. Once all rows are swept, M is minus its inverse."""
    scale = 1 / M[k, k]
    _eliminate(M, k, count)
    for a in range(count):
        M[a, k] = M[k, a] = M[k, a] * scale
    M[k, k] = -scale


@compiled
def _drop(M: np.ndarray, k: int, count: int) -> None:
    for a in range(count):
        M[a, k] = M[k, a] = 0.0


@compiled
def _minus_inverse(K: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The border comes last. Rows that depend on the others are left out, as zeros."""
    f, largest = len(rows), 0.0
    M = carve(np.zeros((f + 1) * padded(f + 1) + WIDTH), f + 1, padded(f + 1))
    for a in range(f):
        for b in range(f):
            M[a, b] = K[rows[a], rows[b]]
        largest = max(largest, abs(M[a, a]), abs(M[a, 0]))
    for a in range(f):  # A constant changes no solution, and makes the first pivot positive.
        for b in range(f):
            M[a, b] += 2 * largest
        M[a, f] = M[f, a] = 1.0
    if largest > 0:
        _sweep(M, np.int64(0), f + 1)
        _sweep(M, f, f + 1)
    for k in range(1, f):
        if M[k, k] > 4 * _NOISE * largest > 0:
            _sweep(M, k, f + 1)
        elif M[k, k] < -_INDEFINITE * largest:  # Several optima: SMO's path keeps to LIBSVM's.
            return M * 0
        else:
            _drop(M, k, f + 1)
    return M


@compiled
def descend(
    K: np.ndarray,
    rows: np.ndarray,
    alpha: np.ndarray,
    slopes: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
) -> bool:
    """Improve the multipliers `alpha` of some rows in place. Returns whether they can be used."""
    f, M = len(rows), _minus_inverse(K, rows)
    start, way, moving = alpha.copy(), np.zeros(f), 0
    for a in range(f):
        moving += M[a, a] < 0
        for b in range(f):
            way[b] -= M[a, b] * (slopes[a] - slopes[0])
    while moving > 1:
        share, first = 1.0, np.int64(-1)
        for a in range(f):
            room = (high[a] if way[a] > 0 else low[a]) - alpha[a]
            if abs(room) < share * abs(way[a]):
                share, first = room / way[a], a
        for a in range(f):
            alpha[a] = min(max(alpha[a] + share * way[a], low[a]), high[a])
        if first < 0:
            break
        alpha[first], pull = (
            high[first] if way[first] > 0 else low[first],
            way[first] / M[first, first],
        )
        for a in range(f):
            way[a] = (1 - share) * (way[a] - pull * M[first, a])
        _eliminate(M, first, f)
        _drop(M, first, f)
        way[first], moving = 0.0, moving - 1

    # Rounding in a nearly singular system must neither shift the sum nor raise the objective.
    excess, roomiest, most = 0.0, 0, 0.0
    for a in range(f):
        excess += alpha[a] - start[a]
        room = min(high[a] - alpha[a], alpha[a] - low[a])
        if room > most:
            roomiest, most = a, room
    alpha[roomiest] -= excess
    gain = 0.0
    for a in range(f):
        bend = 0.0
        for b in range(f):
            bend += K[rows[a], rows[b]] * (alpha[b] - start[b])
        gain += (alpha[a] - start[a]) * (slopes[a] - bend / 2)
    return gain > 0 and abs(excess) < most / 2
