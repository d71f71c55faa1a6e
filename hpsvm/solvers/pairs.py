"""One fold of one-vs-one training, from distances to votes, without returning to Python.

A 16-class grid is thousands of problems of a hundred rows each, so the glue must be compiled too.
"""

import numpy as np

from hpsvm.solvers.blocks import Provider, block_buffer, fill_block, fill_part
from hpsvm.solvers.compiling import compiled
from hpsvm.solvers.lanes import WIDTH, carve, load, padded, singles, store
from hpsvm.solvers.path import Path, solve_path

_ROWS_AT_A_TIME = 24  # Few enough for the processor to fetch each of them ahead.


@compiled
def _expand(coef: np.ndarray, places: np.ndarray, block: np.ndarray, sums: np.ndarray) -> None:
    """sums = coef @ block[places], over the support vectors alone and four solutions at a time."""
    rows, factors = np.empty(len(places), np.uint64), np.empty((len(places), 4), np.float32)
    last, end = len(coef) - 1, block.shape[1] - WIDTH
    for c0 in range(0, len(coef), 4):
        c1, c2, c3, count = min(c0 + 1, last), min(c0 + 2, last), min(c0 + 3, last), 0
        for t in range(len(places)):
            a, b, c, d = coef[c0, t], coef[c1, t], coef[c2, t], coef[c3, t]
            factors[count, 0], factors[count, 1], factors[count, 2], factors[count, 3] = a, b, c, d
            rows[count], count = places[t], count + ((a != 0) | (b != 0) | (c != 0) | (d != 0))
        for start in range(0, max(count, 1), _ROWS_AT_A_TIME):
            for h in range(0, block.shape[1], 2 * WIDTH):
                g = min(h + WIDTH, end)
                s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = singles(0)
                if start:
                    s0, s1, s2, s3 = (
                        load(sums, c0, h),
                        load(sums, c1, h),
                        load(sums, c2, h),
                        load(sums, c3, h),
                    )
                    t0, t1, t2, t3 = (
                        load(sums, c0, g),
                        load(sums, c1, g),
                        load(sums, c2, g),
                        load(sums, c3, g),
                    )
                for k in range(np.uint64(start), np.uint64(min(start + _ROWS_AT_A_TIME, count))):
                    x, z = load(block, rows[k], h), load(block, rows[k], g)
                    f0, f1 = singles(factors[k, 0]), singles(factors[k, 1])
                    f2, f3 = singles(factors[k, 2]), singles(factors[k, 3])
                    s0, s1, s2, s3 = s0 + f0 * x, s1 + f1 * x, s2 + f2 * x, s3 + f3 * x
                    t0, t1, t2, t3 = t0 + f0 * z, t1 + f1 * z, t2 + f2 * z, t3 + f3 * z
                for target, left, right in ((c0, s0, t0), (c1, s1, t1), (c2, s2, t2), (c3, s3, t3)):
                    store(sums, target, h, left)
                    store(sums, target, g, right)


@compiled
def _by_larger_class(pairs: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Rows of a pair, its larger class, and the size of that class's largest partner."""
    ordered, count = np.empty((len(pairs), 4), np.int64), 0
    for large in range(len(sizes)):
        first, partner = count, 0
        for p, q in pairs:
            if large == (p if sizes[p] >= sizes[q] else q):
                ordered[count, 0], ordered[count, 1], ordered[count, 2] = p, q, large
                count, partner = count + 1, max(partner, sizes[p + q - large])
        for k in range(first, count):
            ordered[k, 3] = partner
    return ordered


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
    sizes, widest = starts[1:] - starts[:-1], np.int64(0)
    for p, q in pairs:
        widest = max(widest, sizes[p] + sizes[q])
    buffer = block_buffer(widest, widest + WIDTH)
    coef, places = np.empty((n_C, widest), np.float32), np.empty(widest, np.uint64)
    shared, width = np.empty(n_C, np.int64), to_held.shape[1]
    sums = carve(np.empty(n_C * width + WIDTH, np.float32), n_C, width)

    # A class comes first among the rows of its pairs with smaller classes, so that the largest
    # part of their kernel is formed only once.
    kept, K, zero = -1, carve(buffer, widest, widest), np.int64(0)
    for p, q, large, partner in _by_larger_class(pairs, sizes):
        small = p + q - large
        split, n = sizes[large], sizes[p] + sizes[q]
        rows, signs, bounds = np.empty(n, np.int64), np.empty(n), np.empty(n)
        for t in range(n):
            places[t] = starts[large] + t if t < split else starts[small] + t - split
            rows[t] = train[places[t]]
            signs[t], bounds[t] = 1.0 if (t < split) == (large == p) else -1.0, weights[rows[t]]
        if large != kept:
            kept, K = large, carve(buffer, split + partner, padded(split + partner) + WIDTH)
            fill_part(source, rows[:split], rows[:split], K, zero, zero)
        fill_part(source, rows[:split], rows[split:], K, zero, split)
        fill_part(source, rows[split:], rows, K, split, zero)
        solved = solve_path(K[:n], signs, bounds, path)

        # Large values of C share a solution, whose outputs are computed once.
        distinct = 0
        for c in range(n_C):
            alpha, changed = solved.alpha[c], c == 0
            if c:
                earlier = solved.alpha[c - 1]
                for t in range(n):
                    changed |= alpha[t] != earlier[t]
            own = coef[distinct]
            for t in range(n if changed else 0):
                own[t] = alpha[t]
            for start, part in ((starts[large], alpha[:split]), (starts[small], alpha[split:])):
                used = support[c, start:]
                for t in range(len(part)):
                    used[t] |= part[t] != 0
            distinct += changed
            shared[c] = distinct - 1
        _expand(coef[:distinct], places[:n], to_held, sums)

        for c in range(n_C):
            unconverged[c] += not solved.converged[c]
            outputs, bias = sums[shared[c]], np.float32(solved.bias[c])
            for_p, for_q = votes[c, p], votes[c, q]
            for h in range(len(held)):
                won = np.uint16(outputs[h] + bias > 0)
                for_p[h] += won
                for_q[h] += np.uint16(1) - won
            for h in range(np.uint64(held_starts[p]), np.uint64(held_starts[p + 1])):
                margins[c, q, h] = outputs[h] + bias
            for h in range(np.uint64(held_starts[q]), np.uint64(held_starts[q + 1])):
                margins[c, p, h] = -(outputs[h] + bias)
    return votes, margins, support, unconverged
