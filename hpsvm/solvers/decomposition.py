"""A path of C for a machine whose kernel rows are computed as they are needed.

Each round optimises a working set, and then passes the change on to every row's residual, which
is where the time goes. A machine of a few thousand rows is solved in one compiled call, and
on its whole kernel once most rows promise to be support vectors. A larger one is driven by
`shrinking`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hpsvm.solvers import primal
from hpsvm.solvers.cache import Rows, apply, batch_size, reserve
from hpsvm.solvers.compiling import compiled
from hpsvm.solvers.forms import IDENTITY
from hpsvm.solvers.path import Path, Solutions, gives_up, new_solutions, record, warm_start
from hpsvm.solvers.shrinking import Decomposition, RingMemory
from hpsvm.solvers.smo import ALPHA, bias, new_state, rates, solve
from hpsvm.solvers.working_set import WorkingSet, improve, new_working_set
from hpsvm.solvers.workspace import CAPACITY, Workspace, whole_kernel

LARGEST_COMPILED = 6000  # Columns.
_FEWEST_FREE, _SUPPORT_SHARE = 100, 0.75  # Free multipliers so far; the expected share of vectors.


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
    size, span = batch_size(kernel), (np.int64(0), len(kernel.boxes))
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


class CachedKernel(NamedTuple):
    """The `Solver` for a kernel that is computed a row at a time.

    A column of weight 0 takes no part, so folds can share the cached rows. `threads` is asked
    again and again how many may be used; the answer changes no result.
    """

    kernel: Rows
    memory: RingMemory
    workspace: Workspace
    path: Path
    threads: Callable[[], int]

    def _decomposition(self, epsilon: float) -> Decomposition:
        return Decomposition(
            self.kernel, self.memory, self.workspace, self.threads, epsilon, self.path.spread
        )

    def optimise(self, state: np.ndarray, epsilon: float, tol: float) -> tuple[int, bool]:
        with self._decomposition(epsilon) as decomposition:
            return decomposition.optimise(state, tol, _budget(self.path, state.shape[1]))

    def assign(self, state: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
        with self._decomposition(0.0) as decomposition:
            decomposition.assign(state, rows, values)

    def _start_linear(self, state: np.ndarray) -> None:
        if self.kernel.form.kind == IDENTITY and primal.suits(self.kernel):
            alpha = primal.primal_start(self.kernel, state, self.path)
            if alpha is not None:
                rows = np.flatnonzero(alpha != state[ALPHA])
                self.assign(state, rows, alpha[rows])

    def solve_path(self, y: np.ndarray, weights: np.ndarray) -> Solutions:
        path = self.path
        if len(y) <= LARGEST_COMPILED and self.kernel.form.kind != IDENTITY:
            found: Solutions = _compiled_path(self.kernel, self.workspace, y, weights, path)
            return found
        state, found = new_state(len(y)), new_solutions(len(path.Cs), len(y))
        for c in range(len(path.Cs)):
            if warm_start(state, y, weights, path, found, c):
                self._start_linear(state)
                found.steps[c], found.converged[c] = self.optimise(state, path.epsilon, path.tol)
            record(state, y, path, found, c)
            if gives_up(path, found, c):
                break
        return found
