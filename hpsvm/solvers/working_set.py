"""One round of decomposition: choose a working set, and run SMO on it.

While the free multipliers fit in the set, it lasts from round to round and admits the worst
violators, so only new members need kernel values. With thousands of them, the slow directions of
the problem lie among close rows, which a set from all over the data would seldom hold together. The
set is then the neighbourhood of the worst violator, which needs a quarter of the rounds.
"""

from typing import NamedTuple

import numpy as np

from hpsvm.solvers.cache import Rows
from hpsvm.solvers.compiling import compiled
from hpsvm.solvers.forms import IDENTITY
from hpsvm.solvers.lanes import WIDTH, aligned_matrix, padded, store
from hpsvm.solvers.newton import FEW
from hpsvm.solvers.points import Columns, place
from hpsvm.solvers.products import fill_rows, fill_sparse_sums, four_distances
from hpsvm.solvers.smo import (
    ALPHA,
    BLOCKED,
    LOWER,
    UPPER,
    bias,
    new_state,
    rates,
    solve,
    violation_span,
)
from hpsvm.solvers.workspace import Workspace, fill_square

_BINS, _NEVER = 256, 2**31 - 1
_MOST_FREE = 0.6  # As a share of the set. With more, sets are neighbourhoods.


class WorkingSet(NamedTuple):
    members: np.ndarray  # The column in each slot.
    inside: np.ndarray  # Per column.
    tiles: np.ndarray
    block: np.ndarray  # The kernel among the slots.
    counters: np.ndarray  # Slots in use, and the next one to be freed.


class Round(NamedTuple):
    changed: np.ndarray  # Columns whose multipliers moved. The residual does not know yet.
    factors: np.ndarray  # Old multiplier less new.
    steps: int
    gap: float  # The violation of optimality before the round.


@compiled
def new_working_set(kernel: Rows, workspace: Workspace) -> WorkingSet:
    width, length = len(kernel.written_at), kernel.columns.tiles.shape[1]
    slots = min(width, workspace.capacity)
    return WorkingSet(
        np.empty(slots, np.int64),
        np.zeros(width, np.bool_),
        aligned_matrix(
            np.zeros(slots // WIDTH * length + WIDTH, kernel.columns.tiles.dtype),
            slots // WIDTH,
            length,
        ),
        # A stride of 2^k would thrash the CPU's cache.
        aligned_matrix(workspace.block, slots, slots + WIDTH),
        np.zeros(2, np.int64),
    )


@compiled
def _admit(
    violations: np.ndarray,
    floor: float,
    most: int,
    inside: np.ndarray,
    chosen: np.ndarray,
    count: int,
) -> tuple[int, bool]:
    """Append to `chosen` the outsiders of about the largest violations above `floor`.

    Returns the new count, and whether any had to stay outside.
    """
    candidates, found, first = np.empty(len(violations), np.int64), 0, 0
    for t in range(len(violations)):
        candidates[found] = t
        found += (violations[t] > floor) & (not inside[t])
    if not found:
        return count, False
    low = violations[candidates[0]]
    for k in range(found):
        low = min(low, violations[candidates[k]])
        first = k if violations[candidates[k]] > violations[candidates[first]] else first
    high = violations[candidates[first]]
    scale, sizes = (_BINS - 1) / max(high - low, 1e-300), np.zeros(_BINS, np.int64)
    for k in range(found):
        sizes[int((high - violations[candidates[k]]) * scale)] += 1
    last, quota = 0, most
    while last < _BINS - 1 and sizes[last] < quota:
        last, quota = last + 1, quota - sizes[last]

    # The last bin is sampled evenly, since neighbouring rows tend to be alike. The worst violator
    # is always taken: convergence rests on it.
    credit = 0
    for k in range(found):
        t = candidates[k]
        level = int((high - violations[t]) * scale)
        credit += quota * (level == last)
        due = level == last and credit >= sizes[last]
        credit -= sizes[last] * due
        if level < last or due or k == first:
            chosen[count], inside[t], count = t, True, count + 1
    return count, found > most


@compiled
def _insert(kernel: Rows, work: WorkingSet, entering: np.ndarray, priority: np.ndarray) -> None:
    """Add columns, with their kernel rows. Members of priority 0 leave first, then 1."""
    members, block, (taken, cursor) = work.members, work.block, work.counters
    slots, rows = np.empty(len(entering), np.int64), np.empty(len(entering), np.int64)
    looked = 0
    for a in range(len(entering)):
        if taken < len(members):
            slot, taken = taken, taken + 1
        else:
            while priority[(cursor + looked) % taken] > looked // taken:
                looked += 1
            slot = (cursor + looked) % taken
            work.inside[members[slot]] = False
        members[slot], priority[slot] = entering[a], 2
        slots[a], rows[a] = slot, kernel.columns.rows[entering[a]]
        place(kernel.points.values, rows[a], work.tiles, slot)
    work.counters[0], work.counters[1] = taken, (cursor + looked) % taken

    span = (np.int64(0), padded(taken) // WIDTH)
    points = np.empty(padded(taken), np.int64)
    for slot in range(len(points)):
        points[slot] = kernel.columns.rows[members[min(slot, taken - 1)]]
    columns, values = Columns(work.tiles, np.arange(span[1]), points), block.reshape(1, -1)
    fill_rows(kernel.form, kernel.points, rows, columns, span, values, slots * block.shape[1])
    for first in range(0, taken, WIDTH):  # A cache line of each new row at a time.
        for slot in slots:
            for other in range(np.uint64(first), np.uint64(min(first + WIDTH, taken))):
                block[other, np.uint64(slot)] = block[np.uint64(slot), other]


@compiled
def _admit_violators(
    kernel: Rows, work: WorkingSet, state: np.ndarray, gains: np.ndarray, savings: np.ndarray
) -> bool:
    """Let in outsiders that violate more than any member. Returns whether some must wait."""
    taken, members = work.counters[0], work.members
    inner_top = inner_bottom = -BLOCKED / 2
    support = 0
    for t in members[:taken]:
        inner_top, inner_bottom = max(inner_top, gains[t]), max(inner_bottom, savings[t])
        support += state[ALPHA, t] != 0
    priority = np.full(len(members), 2)
    for slot in range(taken):
        t = members[slot]
        if gains[t] < inner_top and savings[t] < inner_bottom:
            priority[slot] = state[LOWER, t] < state[ALPHA, t] < state[UPPER, t]
            priority[slot] &= state[ALPHA, t] != 0
    most = max(support // 2, 24)
    most = most if len(members) == len(gains) else min(most, len(members) // 4)
    chosen, slack = np.empty(2 * most + 2, np.int64), max(inner_top + inner_bottom, 0.0) / 2
    count, over = _admit(gains, inner_top - slack, most, work.inside, chosen, np.int64(0))
    count, under = _admit(savings, inner_bottom - slack, most, work.inside, chosen, count)
    if count:
        _insert(kernel, work, chosen[:count], priority)
    return over or under


@compiled
def _distances_to(kernel: Rows, column: int) -> np.ndarray:
    points, columns, row = kernel.points, kernel.columns, kernel.columns.rows[column]
    distances = np.empty((1, len(columns.rows)), np.float32)
    if len(points.postings.row_starts):
        sums = np.empty(len(columns.rows))
        fill_sparse_sums(
            points, row, columns, (np.int64(0), len(columns.numbers)), np.bool_(True), sums
        )
        for t in range(len(sums)):
            distances[0, t] = sums[t]
    else:
        for t in range(len(columns.numbers)):
            four = four_distances(
                points.values, (row, row, row, row), columns.tiles, columns.numbers[t]
            )
            store(distances, 0, WIDTH * t, four[0])
    return distances[0]


@compiled
def _nearest(keys: np.ndarray, most: int) -> int:
    """A limit that at most `most` keys lie below, and nearly as many unless keys are equal."""
    low, high = np.int64(0), np.int64(_NEVER)
    while high - low > 1:
        limit, count = np.int32((low + high) // 2), 0
        for key in keys:
            count += key < limit
        low, high = (np.int64(limit), high) if count <= most else (low, np.int64(limit))
        if 0.97 * most <= count <= most:
            break
    return int(low)


@compiled
def _take_neighbourhood(
    kernel: Rows, work: WorkingSet, gains: np.ndarray, savings: np.ndarray, level: float, gap: float
) -> None:
    """Fill the set anew: the worst violators each way, and the rows near the very worst.

    Rows that are at a bound by a wide margin would only take up room. `level` is the bias.
    """
    members, inside, worst, seed = work.members, work.inside, -np.inf, np.int64(0)
    for t in range(len(gains)):
        inside[t] = False
        if max(gains[t] - level, savings[t] + level) > worst:
            worst, seed = max(gains[t] - level, savings[t] + level), np.int64(t)
    few = len(members) // 64 + 1
    count = _admit(gains, level - gap, few, inside, members, np.int64(0))[0]
    count = _admit(savings, -level - gap, few, inside, members, count)[0]

    keys = _distances_to(kernel, seed).view(np.int32)  # These sort as the distances do.
    for t in range(len(keys)):
        movable = max(gains[t] - level, savings[t] + level) > -gap / 20
        keys[t] = keys[t] if movable and not inside[t] else _NEVER
    limit, ties, count = _nearest(keys, len(members) - count), len(members) - count, 0
    for key in keys:
        ties -= key < limit
    for t in range(len(keys)):
        tied = ties > 0 and keys[t] == limit
        if inside[t] or keys[t] < limit or tied:
            members[count], inside[t], count, ties = t, True, count + 1, ties - tied
    work.counters[0], work.counters[1] = count, 0

    rows = np.empty(padded(count), np.int64)
    for slot in range(len(rows)):
        rows[slot] = kernel.columns.rows[members[min(slot, count - 1)]]
        place(kernel.points.values, rows[slot], work.tiles, slot)
    columns = Columns(work.tiles, np.arange(len(rows) // WIDTH), rows)
    fill_square(kernel.form, kernel.points, columns, work.block, np.int64(0), np.int64(0))


@compiled
def improve(
    kernel: Rows, work: WorkingSet, state: np.ndarray, epsilon: float, tol: float, budget: int
) -> Round:
    """Take at most `budget` steps, and none if the gap is below `tol`."""
    width, members = state.shape[1], work.members
    gains: np.ndarray = np.empty(width)  # Of raising a multiplier,
    savings: np.ndarray = np.empty(width)  # and of lowering it.
    for t in range(width):
        gain, loss = rates(state, t, epsilon)
        gains[t], savings[t] = gain, -loss
    top, bottom = violation_span(state, epsilon)
    gap = top - bottom
    if gap < tol or budget <= 0:
        return Round(np.empty(0, np.int64), np.empty(0), 0, gap)

    # While violators wait outside, a precise answer would be wasted.
    level, free = bias(state, epsilon)
    if free > _MOST_FREE * len(members) and width > len(members) and kernel.form.kind != IDENTITY:
        _take_neighbourhood(kernel, work, gains, savings, level, gap)
        inner_tol = max(0.7 * tol, gap / 12)
    else:
        inner_tol = (
            max(tol, gap / 10) if _admit_violators(kernel, work, state, gains, savings) else tol
        )

    taken = work.counters[0]
    part = new_state(padded(taken))
    for field in range(4):
        for slot in range(taken):
            part[field, slot] = state[field, members[slot]]
    budget = min(budget, 100 * taken)
    steps = solve(work.block[:taken], part, epsilon, inner_tol, budget, np.int64(FEW))[0]

    changed, factors, count = np.empty(taken, np.int64), np.empty(taken), 0
    for slot in range(taken):
        t = members[slot]
        changed[count], factors[count] = t, state[ALPHA, t] - part[ALPHA, slot]
        count += factors[count] != 0
        state[ALPHA, t] = part[ALPHA, slot]
    return Round(changed[:count], factors[:count], max(steps, 1), gap)
