"""One machine solved along ascending C, each solution starting from the last."""

from typing import NamedTuple

import numpy as np

from hpsvm.solvers.jacobi import leap, lone_curvature
from hpsvm.solvers.lanes import compiled, padded, reordered
from hpsvm.solvers.smo import ALPHA, LOWER, RESIDUAL, UPPER, bias, move, new_state, solve


class Path(NamedTuple):
    """What to solve for, and how closely."""

    Cs: np.ndarray  # Ascending.
    epsilon: float
    tol: float
    max_iter: int
    two_sided: bool  # Regression: multipliers take either sign, whatever the target's.
    largest_norm: float  # Beyond this |alpha|₂, the kernel's rounding swamps the outputs.


class Solutions(NamedTuple):
    alpha: np.ndarray  # (Cs, rows)
    bias: np.ndarray  # (Cs,)
    converged: np.ndarray  # (Cs,)
    steps: np.ndarray  # (Cs,)
    support: np.ndarray  # (Cs,) multipliers that are not zero,
    free: np.ndarray  # (Cs,) and those of them that are not at their bound.
    energy: np.ndarray  # (Cs,) aᵀKa
    epsilon: np.ndarray  # (Cs,) as given, or as a ν form found it.
    left_out: np.ndarray  # (Cs, rows asked for): each row's output when trained without it.


@compiled
def new_solutions(Cs: int, rows: int, left_out: int) -> Solutions:
    return Solutions(
        np.empty((Cs, rows)),
        np.empty(Cs),
        np.ones(Cs, np.bool_),
        np.zeros(Cs, np.int64),
        np.zeros(Cs, np.int64),
        np.zeros(Cs, np.int64),
        np.zeros(Cs),
        np.zeros(Cs),
        np.empty((Cs, left_out)),
    )


@compiled
def widen(
    state: np.ndarray, y: np.ndarray, weights: np.ndarray, path: Path, found: Solutions, c: int
) -> bool:
    """Make `state` a start for the c-th C. Returns whether there is anything left to solve."""
    Cs, before = path.Cs, max(c - 1, 0)
    bounded, ratio = found.support[before] - found.free[before], Cs[c] / Cs[before]
    grow = bounded > found.free[before]  # A solution that is mostly at the bound grows with it.
    for t in range(len(y)):
        bound = Cs[c] * weights[t]
        state[LOWER, t] = -bound if path.two_sided | (y[t] < 0) else 0.0
        state[UPPER, t] = bound if path.two_sided | (y[t] > 0) else 0.0
    for t in range(len(y) if c == 0 else 0):
        state[RESIDUAL, t] = y[t]
    for t in range(len(y) if c and grow else 0):
        size, bound = abs(state[ALPHA, t]), Cs[c] * weights[t]
        size = bound if (size == Cs[before] * weights[t]) | (ratio * size > bound) else ratio * size
        state[ALPHA, t] = np.copysign(size, state[ALPHA, t])
        state[RESIDUAL, t] = y[t] - ratio * (y[t] - state[RESIDUAL, t])
    # Once no multiplier is at its bound, every larger C has the same solution.
    return c == 0 or bounded > 0 or not found.converged[before]


@reordered
def record(state: np.ndarray, y: np.ndarray, path: Path, found: Solutions, c: int) -> None:
    """Keep `state` as the solution for the c-th C."""
    found.bias[c], found.free[c] = bias(state, path.epsilon)
    alpha, support, norm, energy = found.alpha[c], 0, 0.0, 0.0
    for t in range(len(alpha)):
        alpha[t] = state[ALPHA, t]
        support += alpha[t] != 0
        norm += alpha[t] ** 2
        energy += alpha[t] * (y[t] - state[RESIDUAL, t])
    found.support[c], found.energy[c], found.epsilon[c] = support, energy, path.epsilon
    found.converged[c] &= np.sqrt(norm) < path.largest_norm


@compiled
def _output_without(
    K: np.ndarray, solved: np.ndarray, y: np.ndarray, row: int, path: Path
) -> tuple[float, bool]:
    """Retrain without one row, from the solution with it, and return the output at that row."""
    state = new_state(solved.shape[1])
    for field in range(4):
        for t in range(state.shape[1]):
            state[field, t] = solved[field, t]
    excess = state[ALPHA, row]
    move(K, state, row, 0.0)
    state[LOWER, row] = state[UPPER, row] = 0.0

    # The multipliers must still sum to zero: the row's nearest neighbours take over its share,
    # support vectors first.
    side = UPPER if excess > 0 else LOWER
    while excess != 0:
        heir, nearest = -1, np.inf
        for t in range(len(y)):
            distance = np.float64(K[row, row]) + K[t, t] - 2.0 * K[row, t]
            distance = distance if state[ALPHA, t] != 0 else 4 * distance
            if state[ALPHA, t] != state[side, t] and distance < nearest:
                heir, nearest = t, distance
        if heir < 0:
            break
        room = state[side, heir] - state[ALPHA, heir]
        if abs(room) > abs(excess) * (1 + 1e-12):
            move(K, state, heir, state[ALPHA, heir] + excess)
            break
        move(K, state, heir, state[side, heir])
        excess = excess - room if abs(room) < abs(excess) * (1 - 1e-12) else 0.0

    converged = solve(K, state, path.epsilon, path.tol, path.max_iter)[1]
    return y[row] - state[RESIDUAL, row] + bias(state, path.epsilon)[0], converged


@compiled
def solve_path(
    K: np.ndarray, y: np.ndarray, weights: np.ndarray, path: Path, leave_out: np.ndarray
) -> Solutions:
    """Solve for every C, with row t's multiplier bounded by C·weights[t].

    K is a square kernel block. For the rows in `leave_out`, also find the exact leave-one-out
    outputs; only support vectors need retraining for that.
    """
    state, found = new_state(padded(len(y))), new_solutions(len(path.Cs), len(y), len(leave_out))
    curvature = 0.0 if path.two_sided else lone_curvature(K)
    for c in range(len(path.Cs)):
        if widen(state, y, weights, path, found, c):
            if curvature:
                leap(K, state, curvature, path.tol)
            found.steps[c], found.converged[c] = solve(
                K, state, path.epsilon, path.tol, path.max_iter
            )
        record(state, y, path, found, c)
        for k in range(len(leave_out)):
            row = leave_out[k]
            # Without free multipliers, any row may be the one that bounds the bias.
            if state[ALPHA, row] == 0 and found.free[c]:
                found.left_out[c, k] = y[row] - state[RESIDUAL, row] + found.bias[c]
            else:
                found.left_out[c, k], finished = _output_without(K, state, y, row, path)
                found.converged[c] &= finished
    return found
