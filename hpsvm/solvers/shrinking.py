"""Decomposition on ever fewer rows, and the passes over the kernel that it divides among threads.

Most rows soon sit at a bound by a wide margin. The others become a problem of their own, whose
kernel rows are short enough to stay in the cache, and which may shrink again. When it is solved,
its total change is passed on once to the rows that were left out.

Neither the cache nor the threads decide anything that changes a result.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import Self

import numpy as np

from hpsvm.matrix import spaced_rows
from hpsvm.solvers.cache import (
    Ring,
    Rows,
    apply,
    apply_uncached,
    batch_size,
    mean_length,
    reserve,
    ring_in,
    ring_memory,
    smallest_ring,
    uncached,
)
from hpsvm.solvers.compiling import compiled
from hpsvm.solvers.forms import IDENTITY
from hpsvm.solvers.lanes import WIDTH
from hpsvm.solvers.linear import apply_linear
from hpsvm.solvers.points import columns_of
from hpsvm.solvers.smo import ALPHA, LOWER, RESIDUAL, UPPER, bias, new_state, rates, violation_span
from hpsvm.solvers.working_set import improve, new_working_set
from hpsvm.solvers.workspace import Workspace

_ROUNDS = 6  # Between attempts to shrink.
_SHRINK_TO = 0.7  # The largest share of the rows that is worth a problem of its own.
_MARGIN, _WIDEST_MARGIN = 0.25, 0.3  # Rows this close to violating stay: of the gap, and at most.
_PROGRESS = 20  # A shrunken problem's gap falls by this factor before the other rows are checked.
_LATE_GAPS = 0.03, 3.0  # In units of the targets' spread.
_LEAST_PER_THREAD = 1 << 20  # Kernel entries: about half a millisecond.


class RingMemory:
    """The cache of one running task: a ring for whole machines, and one for shrunken problems.

    Whole rows serve every C and fold, if they fit. If not, they give up their half.
    """

    def __init__(self, size: int, widest: int, reused: bool) -> None:
        self.reused = reused  # Whether there are several values of C or several folds.
        self._memory = ring_memory(max(size, 8 * smallest_ring(widest)), widest)
        self._half = len(self._memory) // (2 * WIDTH) * WIDTH
        self.lasting = ring_in(self._memory[: self._half])

    def forget(self) -> None:
        """Make every stored row too old, and go on in the memory that was used last."""
        self.lasting.written[0] = (self.lasting.written[0] // self._half + 2) * self._half

    def passing(self, everything: bool) -> Ring:
        if everything:
            self.forget()
        return ring_in(self._memory[0 if everything else self._half :])


@compiled
def active_rows(state: np.ndarray, epsilon: float, margin: float) -> np.ndarray:
    """Whether each row is free, violates optimality, or comes within `margin` of that."""
    level, active = bias(state, epsilon)[0], np.empty(state.shape[1], np.bool_)
    top, bottom = violation_span(state, epsilon)
    low, high = min(level, top) - margin, max(level, bottom) + margin
    for t in range(len(active)):
        gain, loss = rates(state, t, epsilon)
        active[t] = (gain >= low) | (loss <= high)
    return active


def part_of(state: np.ndarray, rows: np.ndarray, width: int) -> np.ndarray:
    part: np.ndarray = new_state(width)
    part[:, : len(rows)] = state[:, rows]
    return part


class Decomposition:
    """Of the machine with this kernel, whose targets spread by `scale`. Use it in a `with`."""

    def __init__(
        self,
        kernel: Rows,
        memory: RingMemory,
        workspace: Workspace,
        threads: Callable[[], int],
        epsilon: float,
        scale: float,
    ) -> None:
        self.whole, self.memory, self.workspace = kernel, memory, workspace
        self.threads, self.epsilon, self.scale = threads, epsilon, scale
        self.linear = kernel.form.kind == IDENTITY
        self.pool = ThreadPoolExecutor(1024)  # It starts only as many as are used.
        self.keeps_whole_rows = memory.reused

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.pool.shutdown()

    def _in_threads(
        self, kernel: Rows, over: Callable[..., None], rows: int, state: np.ndarray
    ) -> None:
        """Call `over` on spans of strips. Its cost is that of adding so many cached rows."""
        strips = len(kernel.boxes)
        parts = max(min(self.threads(), rows * state.shape[1] // _LEAST_PER_THREAD, strips), 1)
        own, *spans = pairwise(strips * k // parts for k in range(parts + 1))
        helpers = [self.pool.submit(over, span, state) for span in spans]
        over(own, state)
        for helper in helpers:
            helper.result()

    def _add_cached(
        self, kernel: Rows, changed: np.ndarray, factors: np.ndarray, state: np.ndarray
    ) -> None:
        """Add multiples of the `changed` columns' rows to the residual."""
        if self.linear:
            apply_linear(kernel, kernel.columns.rows[changed], factors, state)
            return
        size = batch_size(kernel)
        for a in range(0, len(changed), size):
            batch = reserve(kernel, changed[a : a + size])
            over = partial(apply, kernel, batch, factors[a : a + size])
            self._in_threads(kernel, over, len(batch.offsets) + 3 * len(batch.missing), state)

    def _add_uncached(
        self, kernel: Rows, points: np.ndarray, factors: np.ndarray, state: np.ndarray
    ) -> None:
        over = partial(apply_uncached, kernel, points, factors)
        self._in_threads(kernel, over, 4 * len(points), state)

    def assign(self, state: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
        self._add_cached(self.whole, rows, state[ALPHA, rows] - values, state)
        state[ALPHA, rows] = values

    def optimise(self, state: np.ndarray, tol: float, budget: int) -> tuple[int, bool]:
        """Optimise `state` in place. Only a look at all its rows can declare convergence."""
        return self._optimise(self.whole, state, tol, budget)

    def _optimise(
        self, kernel: Rows, state: np.ndarray, tol: float, budget: int
    ) -> tuple[int, bool]:
        steps, work, patience, seen = 0, None, 0, np.zeros(state.shape[1], bool)
        while True:
            top, bottom = violation_span(state, self.epsilon)
            if (gap := top - bottom) < tol or steps >= budget:
                return steps, bool(gap < tol)
            if patience <= 0 and state.shape[1] > 2 * self.workspace.capacity:
                margin, goal = self._shrinking(kernel, gap, tol)
                active, patience = active_rows(state, self.epsilon, margin), _ROUNDS
                if active.sum() < _SHRINK_TO * len(active):
                    steps += self._shrunken(kernel, state, active, goal, budget - steps)
                    work, patience = None, 0
                    continue
            work = work or new_working_set(kernel, self.workspace)
            changed, factors, taken, _ = improve(
                kernel, work, state, self.epsilon, tol, budget - steps
            )
            # Touching fresh memory costs more than computing a row, so it must promise some reuse.
            lasts = self.memory.reused or self.linear or 2 * seen[changed].sum() > len(changed)
            if lasts:
                self._add_cached(kernel, changed, factors, state)
            else:
                self._add_uncached(kernel, kernel.columns.rows[changed], factors, state)
            seen[changed] = True
            steps, patience = steps + taken, patience - 1

    def _shrinking(self, kernel: Rows, gap: float, tol: float) -> tuple[float, float]:
        """The margin within which rows stay, and the gap at which the others are checked again.

        A check of all rows is dear. Late in a solve, a wide margin makes one more of them enough.
        """
        margin, widest = _MARGIN * gap, _WIDEST_MARGIN * self.scale
        if kernel is self.whole and gap < _LATE_GAPS[1] * self.scale:
            return (widest if gap > _LATE_GAPS[0] * self.scale else margin), tol
        return min(margin, widest), max(tol, gap / _PROGRESS)

    def _shrunken(
        self, kernel: Rows, state: np.ndarray, active: np.ndarray, tol: float, budget: int
    ) -> int:
        """Optimise the `active` rows alone, and then bring the others' residuals up to date."""
        form, points, rows = kernel.form, kernel.points, np.flatnonzero(active)
        if kernel is self.whole and not self.linear:
            sample = kernel.columns.rows[rows[spaced_rows(len(rows), 32)]]
            self.keeps_whole_rows = self.memory.reused and (
                len(rows) * mean_length(kernel, sample) < kernel.ring.values.size
            )
        columns = columns_of(points, kernel.columns.rows[rows])
        narrow = uncached(form, points, columns, self.memory.passing(not self.keeps_whole_rows))
        part = part_of(state, rows, len(columns.rows))
        steps = self._optimise(narrow, part, tol, budget)[0]

        factors = state[ALPHA, rows] - part[ALPHA, : len(rows)]
        changed, factors = rows[factors != 0], factors[factors != 0]
        if self.linear or (kernel is self.whole and self.keeps_whole_rows):
            self._add_cached(kernel, changed, factors, state)
        elif len(others := np.flatnonzero(~active & (state[LOWER] < state[UPPER]))):
            rest = uncached(
                form, points, columns_of(points, kernel.columns.rows[others]), kernel.ring
            )
            theirs = part_of(state, others, len(rest.columns.rows))
            self._add_uncached(rest, kernel.columns.rows[changed], factors, theirs)
            state[RESIDUAL, others] = theirs[RESIDUAL, : len(others)]
        state[:, rows] = part[:, : len(rows)]
        if kernel is not self.whole:
            kernel.written_at[:] = -1  # The smaller problem has used the same memory.
        return max(steps, 1)
