"""One machine solved along ascending C, each solution starting from the last."""

from typing import NamedTuple

import numpy as np

from hpsvm.solvers.lanes import compiled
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
    steps: int
    left_out: np.ndarray  # (Cs, rows asked for): each row's output when trained without it.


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
    n, Cs = len(y), path.Cs
    alphas, biases = np.empty((len(Cs), n)), np.empty(len(Cs))
    converged, left_out = np.empty(len(Cs), np.bool_), np.empty((len(Cs), len(leave_out)))
    state = new_state(K.shape[1])
    for t in range(n):
        state[RESIDUAL, t] = y[t]

    bounded = support = steps = 0
    for c in range(len(Cs)):
        grow = 2 * bounded > support  # A solution that is mostly at the bound grows with the box.
        ratio = Cs[c] / Cs[max(c - 1, 0)]
        for t in range(n):
            alpha, bound = state[ALPHA, t], Cs[c] * weights[t]
            if grow:
                full = abs(alpha) == Cs[c - 1] * weights[t]
                grown = bound if full else min(ratio * abs(alpha), bound)
                state[ALPHA, t] = np.copysign(grown, alpha)
                state[RESIDUAL, t] = y[t] - ratio * (y[t] - state[RESIDUAL, t])
            state[LOWER, t] = -bound if path.two_sided or y[t] < 0 else 0.0
            state[UPPER, t] = bound if path.two_sided or y[t] > 0 else 0.0
        # Once no multiplier is at its bound, every larger C has the same solution.
        if c == 0 or bounded or not converged[c - 1]:
            taken, converged[c] = solve(K, state, path.epsilon, path.tol, path.max_iter)
            steps += taken
        else:
            converged[c] = True
        biases[c], free = bias(state, path.epsilon)

        support, norm = 0, 0.0
        for t in range(n):
            alphas[c, t] = state[ALPHA, t]
            support += state[ALPHA, t] != 0
            norm += state[ALPHA, t] ** 2
        bounded = support - free
        converged[c] &= np.sqrt(norm) < path.largest_norm

        for k in range(len(leave_out)):
            row = leave_out[k]
            # Without free multipliers, any row may be the one that bounds the bias.
            if state[ALPHA, row] == 0 and free:
                left_out[c, k] = y[row] - state[RESIDUAL, row] + biases[c]
            else:
                left_out[c, k], finished = _output_without(K, state, y, row, path)
                converged[c] &= finished
    return Solutions(alphas, biases, converged, steps, left_out)
