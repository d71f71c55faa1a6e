"""A path of C for a machine whose kernel rows are computed as they are needed.

Each round optimises a working set, and then passes the change on to every row's residual, which
is where the time goes. A machine of a few thousand rows is solved in one compiled call, and
on its whole kernel once most rows promise to be support vectors. A larger one is driven from
Python, which shrinks it and divides that pass among threads.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np

from hpsvm.solvers.cache import Rows, apply, batch_size, reserve, uncached
from hpsvm.solvers.compiling import compiled
from hpsvm.solvers.path import Path, Solutions, gives_up, new_solutions, record, warm_start
from hpsvm.solvers.products import columns_of
from hpsvm.solvers.smo import ALPHA, bias, movable, new_state, rates, solve
from hpsvm.solvers.working_set import WorkingSet, improve, new_working_set
from hpsvm.solvers.workspace import CAPACITY, Workspace, whole_kernel

LARGEST_COMPILED = 6000  # Columns.
_SHRINK_EVERY, _SHRINK_TO = 8, 0.6
_FEWEST_FREE, _SUPPORT_SHARE = (
    100,
    0.75,
)  # Free multipliers so far, and the expected share of vectors.
_LEAST_PER_THREAD = 1 << 20  # Kernel entries: about half a millisecond.


@compiled
def _budget(path: Path, width: int) -> int:
    """A step within a working set counts as that set's share of a step on all rows."""
    return int(min(path.max_iter * max(width / CAPACITY, 1.0), 2.0**62))


@compiled
def _mostly_support(state: np.ndarray, epsilon: float) -> bool:
    """Whether most rows are support vectors, or lie within the margin of those found so far."""
    (level, free), within = bias(state, epsilon), 0
    for t in range(state.shape[1]):
        gain, loss = rates(state, t, epsilon)
        within += (state[ALPHA, t] != 0) | (gain > level) | (loss < level)
    return free >= _FEWEST_FREE and within > _SUPPORT_SHARE * state.shape[1]


@compiled
def _optimise(
    kernel: Rows, work: WorkingSet, state: np.ndarray, path: Path, may_leave: bool
) -> tuple[int, bool]:
    size, span = batch_size(kernel), (np.int64(0), len(kernel.columns.numbers))
    steps, budget = 0, _budget(path, state.shape[1])
    while not (may_leave and _mostly_support(state, path.epsilon)):
        changed, factors, taken, gap = improve(
            kernel, work, state, path.epsilon, path.tol, budget - steps
        )
        if not taken:
            return steps, gap < path.tol
        steps += taken
        for a in range(0, len(changed), size):
            apply(
                kernel, reserve(kernel, changed[a : a + size]), factors[a : a + size], span, state
            )
    return steps, False


@compiled
def _compiled_path(
    kernel: Rows, workspace: Workspace, y: np.ndarray, weights: np.ndarray, path: Path
) -> Solutions:
    state, work = new_state(len(y)), new_working_set(kernel, workspace)
    found = new_solutions(len(path.Cs), len(y))
    fits, K = len(y) <= workspace.widest, np.empty((0, 0), np.float32)
    for c in range(len(path.Cs)):
        if warm_start(state, y, weights, path, found, c):
            steps, converged = 0, False
            if not len(K):
                steps, converged = _optimise(kernel, work, state, path, fits)
                if not converged and fits:
                    K = whole_kernel(kernel.form, kernel.points, kernel.columns, workspace)
            if len(K):
                more, converged = solve(
                    K, state, path.epsilon, path.tol, path.max_iter, path.direct
                )
                steps += more
            found.steps[c], found.converged[c] = steps, converged
        record(state, y, path, found, c)
        if gives_up(path, found, c):
            break
    return found


class _Decomposition:
    def __init__(self, workspace: Workspace, threads: Callable[[], int], epsilon: float) -> None:
        self.workspace, self.epsilon, self.threads = workspace, epsilon, threads
        self.pool = ThreadPoolExecutor(1024)  # It starts only as many as are used.

    def update_residual(
        self, kernel: Rows, changed: np.ndarray, factors: np.ndarray, state: np.ndarray
    ) -> None:
        size, tiles = batch_size(kernel), len(kernel.columns.numbers)
        for a in range(0, len(changed), size):
            batch = reserve(kernel, changed[a : a + size])
            work = (len(batch.offsets) + 3 * len(batch.missing)) * state.shape[1]
            parts = max(min(self.threads(), work // _LEAST_PER_THREAD), 1)
            own, *spans = pairwise(tiles * k // parts for k in range(parts + 1))
            over = partial(apply, kernel, batch, factors[a : a + size])
            helpers = [self.pool.submit(over, span, state) for span in spans]
            over(own, state)
            for helper in helpers:
                helper.result()

    def optimise(
        self, kernel: Rows, state: np.ndarray, tol: float, budget: int
    ) -> tuple[int, bool]:
        """Optimise `state` in place. Only a round on all its rows can declare convergence."""
        steps, work = 0, new_working_set(kernel, self.workspace)
        for number in count(1):
            changed, factors, taken, gap = improve(
                kernel, work, state, self.epsilon, tol, budget - steps
            )
            if not taken:
                break
            steps += taken
            self.update_residual(kernel, changed, factors, state)
            if number % _SHRINK_EVERY == 0 and state.shape[1] > 2 * CAPACITY:
                active = movable(state, self.epsilon)
                if 0 < len(active) < _SHRINK_TO * state.shape[1]:
                    goal = max(tol, gap / 30)  # Rows left out on a rough answer soon matter again.
                    steps += self.shrunken(kernel, state, active, goal, budget - steps)
                    work = new_working_set(kernel, self.workspace)
        return steps, gap < tol

    def shrunken(
        self, kernel: Rows, state: np.ndarray, active: np.ndarray, tol: float, budget: int
    ) -> int:
        """Optimise the `active` rows alone, with kernel rows that span only them."""
        columns = columns_of(kernel.points, kernel.columns.rows[active])
        part = new_state(len(columns.rows))
        part[:, : len(active)] = state[:, active]
        narrow = uncached(kernel.form, kernel.points, columns, kernel.ring)
        steps = self.optimise(narrow, part, tol, budget)[0]
        factors = state[ALPHA, active] - part[ALPHA, : len(active)]
        state[ALPHA, active] = part[ALPHA, : len(active)]
        self.update_residual(kernel, active[factors != 0], factors[factors != 0], state)
        return steps


class CachedKernel(NamedTuple):
    """The `Solver` for a kernel that is computed a row at a time.

    A column of weight 0 takes no part, so folds can share the cached rows. `threads` is asked
    again and again how many may be used; the answer changes no result.
    """

    kernel: Rows
    workspace: Workspace
    path: Path
    threads: Callable[[], int]

    def _decomposition(self, epsilon: float) -> _Decomposition:
        return _Decomposition(self.workspace, self.threads, epsilon)

    def optimise(self, state: np.ndarray, epsilon: float, tol: float) -> tuple[int, bool]:
        budget = _budget(self.path, state.shape[1])
        with (decomposition := self._decomposition(epsilon)).pool:
            return decomposition.optimise(self.kernel, state, tol, budget)

    def assign(self, state: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
        with (decomposition := self._decomposition(0.0)).pool:
            decomposition.update_residual(self.kernel, rows, state[ALPHA, rows] - values, state)
        state[ALPHA, rows] = values

    def solve_path(self, y: np.ndarray, weights: np.ndarray) -> Solutions:
        path = self.path
        if len(y) <= LARGEST_COMPILED:
            found: Solutions = _compiled_path(self.kernel, self.workspace, y, weights, path)
            return found
        state, found = new_state(len(y)), new_solutions(len(path.Cs), len(y))
        for c in range(len(path.Cs)):
            if warm_start(state, y, weights, path, found, c):
                found.steps[c], found.converged[c] = self.optimise(state, path.epsilon, path.tol)
            record(state, y, path, found, c)
            if gives_up(path, found, c):
                break
        return found
