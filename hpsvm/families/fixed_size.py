"""Fixed-size LS-SVM: blocks of rows give moments, and a fold's are the total less its own rows'.

A small problem's task does it all. A larger one has two stages: stripes of rows, and then one
task for each fold, which solves for every C and predicts the held-out rows.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import cast, final

import numpy as np

from hpsvm.errors import InputError
from hpsvm.families.assembly import Machine, fit_sums
from hpsvm.families.family import CLASS_METRICS, Family
from hpsvm.kernels import Kernel
from hpsvm.matrix import Matrix, bytes_of, squared_norms, values_per_row
from hpsvm.needs import MemoryNeed
from hpsvm.problem import Problem, Spec
from hpsvm.scoring.running import RunningScore
from hpsvm.scoring.scores import FoldScores
from hpsvm.solvers import nystroem, prototypes
from hpsvm.tasks import Layers, Setting, Sums, Task, TaskSums, accumulate
from hpsvm.validation.splits import HELD, TRAIN

MAX_PROTOTYPES = 10_000
_PROTOTYPES_PER_ROOT, _MOST_PROTOTYPES = 6, 2000  # By default.
_WHOLE_SECONDS, _STRIPE_SECONDS = 2.0, 1.0
_ROWS_AT_A_TIME = 1024
_UNITS = 2.0**61  # Moments are summed as whole multiples of their bound divided by this.


def _size(problem: Problem) -> int:
    return len(problem.arrays["prototypes"]) + 1 + len(problem.machines)


def _tasks(
    problem: Problem, setting: Setting, Cs: tuple[float, ...], folds: tuple[int, ...]
) -> list[Task]:
    n, M = len(problem.y), _size(problem)
    kernel = n * M * (5e-9 + 4e-11 * values_per_row(problem.X))
    summing, solving = kernel + 4e-11 * n * M**2, 1e-3 + 1e-11 * (len(Cs) + 2) * M**3
    finishing = solving + (kernel / len(problem.roles) if folds else 0)
    whole = Task(
        setting, Cs, folds, range(len(problem.machines)), summing + finishing * (len(folds) or 1)
    )
    if whole.seconds < _WHOLE_SECONDS:
        return [whole]
    count, parts = int(summing / _STRIPE_SECONDS) + 2, len(folds) or 1
    return [
        *(replace(whole, seconds=summing / count, stripe=(k, count)) for k in range(count)),
        *(replace(whole, seconds=finishing, stripe=(k, parts), stage=1) for k in range(parts)),
    ]


def _centre(problem: Problem) -> float:
    return 0.0 if problem.classes else problem.derived("mean target", problem.y.mean)


def _targets(problem: Problem, rows: np.ndarray) -> np.ndarray:
    machines = range(len(problem.machines))
    return np.column_stack([problem.targets(m, rows) for m in machines]) - _centre(problem)


def _units(problem: Problem, task: Task) -> np.ndarray:
    """Of the packed moments. As integers, they add up alike in any order."""
    kernel, M = task.setting.kernel, len(problem.arrays["prototypes"])
    largest = 1.0  # Of ‖φ‖², which is at most k(x, x).
    if not kernel.radial:
        norm = problem.derived("largest norm", lambda: squared_norms(problem.X).max())
        largest = replace(kernel, coef0=abs(kernel.coef0)).values(np.array([norm]))[0]
    total = problem.weights.sum() * max(len(problem.roles), 1)  # Folds may overlap.
    spread = 1.0 if problem.classes else float(np.ptp(problem.y))
    bounds = np.r_[np.full(M, np.sqrt(largest)), 1, np.full(len(problem.machines), spread)]
    bounds = 2.0 ** np.ceil(np.log2(np.maximum(bounds * np.sqrt(total), 1e-100)))
    return np.asarray(np.outer(bounds, bounds)[np.tri(len(bounds), dtype=bool)] / _UNITS)


def _blocks(problem: Problem, task: Task) -> Iterator[np.ndarray]:
    """The task's stripe of the rows, in blocks that one fold holds out."""

    def by_fold() -> tuple[np.ndarray, np.ndarray]:
        folds = (problem.roles & HELD).argmax(axis=0)
        return np.argsort(folds, kind="stable"), np.cumsum(np.bincount(folds))

    n, (k, count) = len(problem.y), task.stripe
    order, ends = problem.derived("by fold", by_fold) if task.folds else (problem.train(None), [n])
    first, last = n * k // count, n * (k + 1) // count
    for start, end in pairwise(np.unique(np.clip([0, *ends], first, last)).tolist()):
        yield from np.array_split(order[start:end], -((start - end) // _ROWS_AT_A_TIME))


def _moments(problem: Problem, task: Task, basis: nystroem.Basis) -> TaskSums:
    """A layer for the rows that each fold leaves out, and a last one that completes the total."""
    size, folds = _size(problem), list(task.folds)
    layers: dict[int, np.ndarray] = {}

    def layer(number: int) -> np.ndarray:
        if number not in layers:
            layers[number] = np.zeros((size, size), order="F")
        return layers[number]

    for rows in _blocks(problem, task):
        Z = nystroem.design(basis, problem.X[rows], _targets(problem, rows), problem.weights[rows])
        out = problem.roles[:, rows][folds] != TRAIN
        for position in np.flatnonzero(out.any(axis=1)).tolist():
            nystroem.add_moments(layer(position), Z if out[position].all() else Z[:, out[position]])
        for times in np.setdiff1d(counts := out.sum(axis=0), [1]).tolist():
            nystroem.add_moments(layer(len(folds)), Z[:, counts == times], 1 - times)
    lower, units = np.tri(size, dtype=bool), _units(problem, task)
    values = np.array([[np.rint(each[lower] / units) for each in layers.values()]])
    if not np.isfinite(values).all():
        raise OverflowError("the kernel's values overflow; scale the data or lower gamma")
    shape = (1, len(folds) + 1, len(units))
    return {"moments": Layers(shape, np.array(list(layers)), values.astype(np.int64))}


def _with_moments(task: Task, sums: Sums) -> Task:
    """A task of the second stage, with the moments of its training rows."""
    layers = sums["moments"][0]
    return replace(task, given=layers.sum(axis=0) - (layers[task.stripe[0]] if task.folds else 0))


def _solve(problem: Problem, task: Task, basis: nystroem.Basis) -> TaskSums:
    size, rows = _size(problem), problem.arrays["prototypes"]
    moments = np.zeros((size, size))
    moments[np.tri(size, dtype=bool)] = task.given * _units(problem, task)
    equations = nystroem.equations_of(moments, len(rows))
    if not task.folds and problem.spec.l0:
        solved = [nystroem.sparse_solution(basis, equations, task.Cs[0], len(problem.y))]
    else:
        solved = list(nystroem.solutions(basis, equations, task.Cs))
    beta, bias = np.hstack([each for each, _ in solved]), np.hstack([each for _, each in solved])
    bias += _centre(problem)
    if not task.folds:
        machines = (Machine(m, rows, beta[:, m], bias[m]) for m in task.machines)
        return fit_sums(problem, task.setting.kernel, machines)
    score = RunningScore(problem, task, task.stripe[0])
    held = problem.held(task.folds[task.stripe[0]])
    for start in range(0, len(held), _ROWS_AT_A_TIME):
        some = held[start : start + _ROWS_AT_A_TIME]
        outputs = basis.kernel.gram(problem.X[some], basis.prototypes) @ beta + bias
        score.add(problem.y[some], outputs.T.reshape(len(task.Cs), -1, len(some)))
    return score.sums()


def _run(problem: Problem, task: Task) -> TaskSums:
    basis = nystroem.basis_of(task.setting.kernel, problem.X[problem.arrays["prototypes"]])
    if task.stage:
        return _solve(problem, task, basis)
    if task.stripe[1] > 1:
        return _moments(problem, task, basis)
    moments, parts = accumulate({}, _moments(problem, task, basis)), len(task.folds) or 1
    total: Sums = {}
    for k in range(parts):
        accumulate(
            total, _solve(problem, _with_moments(replace(task, stripe=(k, parts)), moments), basis)
        )
    return cast(TaskSums, total)


class _FixedSize(Family):
    keys, schemes, centred = ("prototypes", "l0"), ("ova",), False

    def arrange(
        self, spec: Spec, X: Matrix, y: np.ndarray, weights: np.ndarray, roles: np.ndarray
    ) -> dict[str, np.ndarray]:
        default = min(int(np.ceil(_PROTOTYPES_PER_ROOT * np.sqrt(len(y)))), _MOST_PROTOTYPES)
        if (count := min(spec.prototypes or default, len(y))) > MAX_PROTOTYPES:
            raise InputError(f"prototypes is {count:,}, and the limit is {MAX_PROTOTYPES:,}")
        arrays = super().arrange(spec, X, y, weights, roles)
        classes = y.astype(int) if self.classifies else np.zeros(len(y), int)
        chosen = prototypes.choose(X, classes, count, spec.seed)
        return arrays | {"prototypes": np.sort(np.argsort(arrays["order"])[chosen])}

    def check_search(
        self, problem: Problem, kernels: Sequence[type[Kernel]], named: Iterable[str]
    ) -> None:
        super().check_search(problem, kernels, named)
        for name in (kernel.name for kernel in kernels if not kernel.definite):
            raise InputError(f"a fixed-size model needs a positive definite kernel, so no {name}")

    def plan(
        self,
        problem: Problem,
        setting: Setting,
        Cs: tuple[float, ...],
        folds: tuple[int, ...],
        round_size: int,
    ) -> list[list[Task]]:
        return [_tasks(problem, setting, Cs, folds)]

    def plan_fit(self, problem: Problem, setting: Setting, C: float) -> list[Task]:
        return _tasks(problem, setting, (C,), ())

    def run(self, problem: Problem, task: Task) -> TaskSums:
        return _run(problem, task)

    def second_stage(self, task: Task, sums: Sums) -> Task:
        return _with_moments(task, sums)

    def scores(self, problem: Problem, task: Task, sums: Sums) -> FoldScores:
        found = super().scores(problem, task, sums)
        count = len(problem.arrays["prototypes"])
        return replace(found, support=np.full(found.scores.shape, count))

    def memory_need(self, problem: Problem) -> MemoryNeed:
        M, count = _size(problem), len(problem.arrays["prototypes"])
        size = 8 * M * (M * (8 + 2 * len(problem.roles)) + 4 * _ROWS_AT_A_TIME)
        purpose = f"{self.name} with {count:,} prototypes"
        return MemoryNeed(size + bytes_of(problem.X), purpose, "use fewer prototypes or folds")


@final
class FixedSizeClassifier(_FixedSize):
    name, target, metrics = "fixed-lssvc", "classes", CLASS_METRICS


@final
class FixedSizeRegressor(_FixedSize):
    name = "fixed-lssvr"
