"""Exact LS-SVMs whose kernel is not stored: when they are solved so, at what cost, and by whom."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from hpsvm.cluster.context import Context
from hpsvm.cluster.shared import SingleThreaded
from hpsvm.cluster.teams.crew import Crew
from hpsvm.core.errors import InputError, RunError
from hpsvm.core.matrix import Matrix, bytes_of, values_per_row
from hpsvm.core.needs import MemoryNeed
from hpsvm.families.journal import Journal
from hpsvm.gram.banded import BandedOperator, Panel
from hpsvm.kernels import Kernel
from hpsvm.kernels.rbf import RBF
from hpsvm.solvers.lssvm import approximation
from hpsvm.solvers.lssvm.conjugate import ConjugateGradients, Solution
from hpsvm.solvers.lssvm.preconditioner import Preconditioner
from hpsvm.work.problem import Problem

# The most rows of a direct solve: usually, where memory is kept lean, and for very many folds.
_DIRECT, _LEAN_DIRECT, _LARGEST_DIRECT = 6000, 3500, 15_000
_BATCH_BYTES = 1_000_000_000  # For the systems that share a pass.
_SLACK = 50.0  # Scores of a regression with little noise still show every gain.
_VECTORS = 20  # That a column needs at a time, with its checkpoints.
_ROWS_PER_MEMBER, _LARGEST_TEAM = 2000, 64


def iterates(problem: Problem, rows: int, folds: int = 1) -> bool:
    """Tell whether a system of so many rows is too large for a direct solve.

    That gives so many `folds` for the price of one, where iterations cost more with each.
    """
    spec = problem.spec
    if problem.leave_one_out or spec.precomputed or spec.metric == "evidence":
        return False
    even = np.clip(folds * (900 + 60 * targets_of(problem)), _DIRECT, _LARGEST_DIRECT)
    return bool(rows > (_LEAN_DIRECT if spec.large else even))


def suits(kernel: Kernel) -> bool:
    """Tell whether a kernel is positive semidefinite, as conjugate gradients need."""
    return kernel.definite and not ("coef0" in kernel.parameters and kernel.coef0 < 0)


def check_direct(problem: Problem, kernel: Kernel, need: MemoryNeed) -> None:
    """End the run if an indefinite kernel's direct solve, which was not planned for, lacks room."""
    purpose = f"{need.purpose}, with this indefinite {kernel.name} kernel,"
    try:  # An LS-SVM has no other use for the cache, which is half of a worker's spare memory.
        MemoryNeed(need.size, purpose, "use another kernel").check(2 * problem.spec.cache)
    except InputError as error:
        raise RunError(str(error)) from error


def targets_of(problem: Problem) -> int:
    """Return how many targets share a system."""
    if problem.spec.model == "forecast":
        return int(problem.X.shape[1])
    return 1 if problem.scheme == "ovo" else len(problem.machines)


def _bytes_per_system(problem: Problem, rows: int) -> int:
    return approximation.bytes_per_system(rows) + 8 * _VECTORS * rows * targets_of(problem)


def batch_size(problem: Problem, rows: int) -> int:
    """Return how many systems share a pass. The job alone decides, as that changes digits."""
    room = min((problem.spec.memory or 3 * _BATCH_BYTES) // 3, _BATCH_BYTES)
    return max(room // _bytes_per_system(problem, rows), 1)


def memory_need(problem: Problem, rows: int) -> MemoryNeed:
    systems = batch_size(problem, rows) if len(problem.roles) else 1
    size = systems * _bytes_per_system(problem, rows) + 8 * rows * approximation.largest_rank(rows)
    purpose = f"an exact {problem.spec.model} on {len(problem.y):,} rows"
    return MemoryNeed(size + 8 * bytes_of(problem.X) + 800 * len(problem.y), purpose)


def seconds(problem: Problem, rows: np.ndarray, Cs: tuple[float, ...], folds: int) -> np.ndarray:
    """Estimate the time of solves on so many rows. A larger C takes more iterations."""
    passes = 8 + 8 * np.log10(np.clip(Cs, 1, 1e6))
    forming = passes.max() * (1e-9 + 2e-11 * values_per_row(problem.X))
    adding = passes.sum() * folds * (1e-10 + 4e-11 * targets_of(problem))
    return np.asarray(0.01 + 2e-4 * folds * len(Cs) * rows + (forming + adding) * rows**2.0)


def team_size(rows: int) -> int:
    """Return `Task.team`."""
    return int(np.clip(rows // _ROWS_PER_MEMBER, 1, _LARGEST_TEAM))


class Subject(NamedTuple):
    """All that a member of a team needs to build the same operator as its leader."""

    rows: np.ndarray
    others: np.ndarray
    least_noise: float

    def same_as(self, other: "Subject") -> bool:
        rows = np.array_equal(self.rows, other.rows) and np.array_equal(self.others, other.others)
        return rows and self.least_noise == other.least_noise


class _Workshop:
    """One worker's operator and approximation for a subject, which answer its questions."""

    def __init__(self, kernel: Kernel, X: Matrix, subject: Subject) -> None:
        self.subject = subject
        self.operator = BandedOperator(kernel, X, subject.rows, subject.others)
        self.approximation = approximation.Approximation(self.operator, subject.least_noise)

    def __call__(self, question: Panel | approximation.Question) -> Any:
        with np.errstate(all="ignore"):  # Each thread has its own setting.
            if isinstance(question, Panel):
                return self.operator.product(question)
            return self.approximation.answer(question)


class IterativeSolver:
    """A task's solver on the rows of X. It expects to be called about so many times."""

    def __init__(
        self, problem: Problem, kernel: Kernel, X: Matrix, context: Context, calls: int
    ) -> None:
        self._problem, self._kernel, self._X = problem, kernel, X
        self._workshop: _Workshop | None = None
        self.crew = Crew(self._workshop_for, context)
        self._journal = Journal(context.leader, calls) if context.leader else None

    def _workshop_for(self, subject: Subject) -> _Workshop:
        if not (self._workshop and self._workshop.subject.same_as(subject)):
            self._workshop = None  # Its memory serves the next.
            self._workshop = _Workshop(self._kernel, self._X, subject)
        return self._workshop

    def close(self) -> None:
        """Free the preconditioners now. The crew and this object keep each other alive."""
        self._workshop = None

    def solve(
        self,
        subject: Subject,
        noises: np.ndarray,
        Y: np.ndarray,
        start: np.ndarray | None = None,
        slack: float = _SLACK,
    ) -> Solution:
        """Solve as `ConjugateGradients` does, but with all rows in the subject's own order."""
        shop, both = self._workshop_for(subject), np.r_[subject.rows, subject.others]
        places = np.argsort(both)[np.searchsorted(np.sort(both), shop.operator.points)]
        order, back = places[: len(Y)], np.argsort(places)
        count, parts = -(-len(noises) // batch_size(self._problem, len(Y))), []
        for some in np.array_split(np.arange(len(noises)), count):
            waves, own = partial(self.crew.waves, subject), noises[some][:, order]
            steps = ConjugateGradients(
                shop.operator,
                Preconditioner(shop.approximation.pieces, own, waves, self.crew.is_known),
                waves,
                own,
                Y[order],
                np.inf if self._problem.classes else slack,
                None if start is None else start[some][:, order],
            )
            if self._journal:
                self._journal.run(steps, 1 / count)
            while steps.step():
                pass
            parts.append(steps.solution())
            del steps  # And its vectors, before the next are made.
        alpha, bias, outputs, *more = map(np.concatenate, zip(*parts, strict=True))
        return Solution(alpha[:, back[: len(Y)]], bias, outputs[:, back], *more)


@contextmanager
def opened(
    problem: Problem, kernel: Kernel, X: Matrix, context: Context, calls: int = 1
) -> Iterator[IterativeSolver]:
    """Lend a task its solver. Its threads take the place of BLAS's, which would change digits."""
    with SingleThreaded(), closing(IterativeSolver(problem, kernel, X, context, calls)) as solver:
        yield solver


@contextmanager
def helper(
    problem: Problem, kernel: Kernel, X: Matrix, context: Context
) -> Iterator[Callable[[Any], Any]]:
    """Give what `Family.helper` does."""
    with opened(problem, kernel, X, context) as solver:
        load_code()
        yield lambda message: solver.crew.answer_all(*message)


@cache
def load_code() -> None:
    """Compile or load the few native functions, so that no solve waits for them."""
    operator = BandedOperator(RBF(), np.eye(2), np.arange(2), np.arange(0))
    for precision in (np.float32, np.float64):
        operator.product(operator.panels(np.eye(2, dtype=precision), 1.0, False)[0])
