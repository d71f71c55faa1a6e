"""One fold of one-vs-one training, from distances to votes, without returning to Python.

A 16-class grid is thousands of problems of a hundred rows each, so the glue must be compiled too.
"""

import numpy as np

from hpsvm.solvers.blocks import Provider, block_buffer, fill_block
from hpsvm.solvers.lanes import compiled
from hpsvm.solvers.path import Path, solve_path


@compiled
def vote_pairs(
    source: Provider,
    train: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    held: np.ndarray,
    held_starts: np.ndarray,
    pairs: np.ndarray,
    path: Path,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Train the machines for `pairs` (pairs, 2) and apply them to the held-out rows.

    `train` and `held` are sorted by class: class p is train[starts[p]:starts[p + 1]]. Returns
        votes (Cs, classes, held),
        margins (Cs, classes, held): each row's own class against every other,
        support (Cs, train): whether a row is a support vector, and
        unconverged (Cs,): a count of machines.
    """
    n_C, classes = len(path.Cs), len(starts) - 1
    votes = np.zeros((n_C, classes, len(held)), np.uint16)
    margins = np.zeros((n_C, classes, len(held)), np.float32)
    support, unconverged = np.zeros((n_C, len(train)), np.bool_), np.zeros(n_C, np.int64)
    to_held = fill_block(source, train, held, block_buffer(len(train), len(held)))
    widest = 0
    for p, q in pairs:
        widest = max(widest, starts[p + 1] - starts[p] + starts[q + 1] - starts[q])
    buffer, nobody = block_buffer(widest, widest), np.empty(0, np.int64)

    for p, q in pairs:
        split = starts[p + 1] - starts[p]
        n = split + starts[q + 1] - starts[q]
        rows, signs, bounds = np.empty(n, np.int64), np.empty(n), np.empty(n)
        for t in range(n):
            rows[t] = train[starts[p] + t if t < split else starts[q] + t - split]
            signs[t], bounds[t] = 1.0 if t < split else -1.0, weights[rows[t]]
        solved = solve_path(fill_block(source, rows, rows, buffer), signs, bounds, path, nobody)

        first, second = np.empty((n_C, split), np.float32), np.empty((n_C, n - split), np.float32)
        for coef, start, offset in ((first, starts[p], 0), (second, starts[q], split)):
            for c in range(n_C):
                alpha, used = solved.alpha[c, offset:], support[c, start:]
                for t in range(coef.shape[1]):
                    coef[c, t] = alpha[t]
                    used[t] |= alpha[t] != 0
        from_p = np.dot(first, to_held[starts[p] : starts[p + 1]])
        from_q = np.dot(second, to_held[starts[q] : starts[q + 1]])

        for c in range(n_C):
            unconverged[c] += not solved.converged[c]
            outputs, offset_c = from_p[c], np.float32(solved.bias[c])
            for h in range(len(held)):
                outputs[h] += from_q[c, h] + offset_c
            for h in range(len(held)):
                votes[c, p, h] += outputs[h] > 0
            for h in range(len(held)):
                votes[c, q, h] += outputs[h] <= 0
            for h in range(held_starts[p], held_starts[p + 1]):
                margins[c, q, h] = outputs[h]
            for h in range(held_starts[q], held_starts[q + 1]):
                margins[c, p, h] = -outputs[h]
    return votes, margins, support, unconverged
