"""One round of decomposition: admit the worst violators to a working set, and run SMO on it.

The set lasts from round to round, and from one C to the next, so only new members need kernel
values. It grows until it holds all rows that matter, or is full and lets its oldest members go.
"""

from typing import NamedTuple

import numpy as np

from hpsvm.solvers.cache import Rows
from hpsvm.solvers.compiling import compiled
from hpsvm.solvers.lanes import WIDTH, aligned_matrix, padded
from hpsvm.solvers.newton import FEW
from hpsvm.solvers.products import Columns, fill_rows, place
from hpsvm.solvers.smo import ALPHA, BLOCKED, LOWER, UPPER, new_state, rates, solve
from hpsvm.solvers.workspace import CAPACITY, Workspace

_BINS = 256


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
    slots = min(width, CAPACITY)
    return WorkingSet(
        np.empty(slots, np.int64),
        np.zeros(width, np.bool_),
        aligned_matrix(np.zeros(slots // WIDTH * length + WIDTH), slots // WIDTH, length),
        aligned_matrix(
            workspace.block, slots, slots + WIDTH
        ),  # A stride of 2^k would thrash the CPU's cache.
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
        place(kernel.points.values[rows[a]], work.tiles, slot)
    work.counters[0], work.counters[1] = taken, (cursor + looked) % taken

    span = (np.int64(0), padded(taken) // WIDTH)
    columns, values = Columns(work.tiles, np.arange(span[1]), members), block.reshape(1, -1)
    fill_rows(kernel.form, kernel.points, rows, columns, span, values, slots * block.shape[1])
    for other in range(taken):
        for slot in slots:
            block[other, np.uint64(slot)] = block[np.uint64(slot), other]


@compiled
def improve(
    kernel: Rows, work: WorkingSet, state: np.ndarray, epsilon: float, tol: float, budget: int
) -> Round:
    """Take at most `budget` steps, and none if the gap is below `tol`."""
    width, taken, members = state.shape[1], work.counters[0], work.members
    gains: np.ndarray = np.empty(width)  # Of raising a multiplier,
    savings: np.ndarray = np.empty(width)  # and of lowering it.
    top = bottom = -BLOCKED
    for t in range(width):
        gain, loss = rates(state, t, epsilon)
        gains[t], savings[t] = gain, -loss
        top, bottom = max(top, gain), max(bottom, -loss)
    gap = top + bottom
    if gap < tol or budget <= 0:
        return Round(np.empty(0, np.int64), np.empty(0), 0, gap)

    # An outsider matters if it violates more than every member does.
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
    most = min(max(support // 2, 24), CAPACITY // 4)
    chosen, slack = np.empty(2 * most + 2, np.int64), max(inner_top + inner_bottom, 0.0) / 2
    count, over = _admit(gains, inner_top - slack, most, work.inside, chosen, np.int64(0))
    count, under = _admit(savings, inner_bottom - slack, most, work.inside, chosen, count)
    if count:
        _insert(kernel, work, chosen[:count], priority)

    taken = work.counters[0]
    part = new_state(padded(taken))
    for field in range(4):
        for slot in range(taken):
            part[field, slot] = state[field, members[slot]]
    # While violators wait outside, a precise answer would be wasted.
    inner_tol = max(tol, gap / 10) if over or under else tol
    budget = min(budget, 100 * taken)
    steps = solve(work.block[:taken], part, epsilon, inner_tol, budget, np.int64(FEW))[0]

    changed, factors, count = np.empty(taken, np.int64), np.empty(taken), 0
    for slot in range(taken):
        t = members[slot]
        changed[count], factors[count] = t, state[ALPHA, t] - part[ALPHA, slot]
        count += factors[count] != 0
        state[ALPHA, t] = part[ALPHA, slot]
    return Round(changed[:count], factors[:count], max(steps, 1), gap)
