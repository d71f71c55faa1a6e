"""Robust LS-SVM regression. Its weights depend on the fit, so every fold and C is fitted apart."""

import numpy as np

from hpsvm.models.assembly import Machine, fit_sums
from hpsvm.models.lssvm_family import kernel_rows
from hpsvm.models.problem import Problem
from hpsvm.models.tallies import Tally
from hpsvm.models.tasks import Setting, Task, TaskSums
from hpsvm.solvers import robust

STAGED = True

# Rounds of reweighting, and the change that ends them. The median can keep weights circling for
# ever, but only a change that shows in the outputs counts as not converged.
_IN_FOLDS, _IN_FIT, _NOTICEABLE = (30, 1e-2), (500, 1e-5), 0.1


def _task(
    problem: Problem, setting: Setting, Cs: tuple[float, ...], folds: tuple[int, ...]
) -> Task:
    n = len(problem.y)
    return Task(setting, Cs, folds, range(1), 15 * len(Cs) * (2e-4 + 5e-9 * n**2 + 1e-11 * n**3))


def plan(
    problem: Problem, setting: Setting, Cs: tuple[float, ...], folds: tuple[int, ...], company: int
) -> list[list[Task]]:
    return [[_task(problem, setting, Cs, (fold,))] for fold in folds]


def plan_fit(problem: Problem, setting: Setting, C: float) -> list[Task]:
    return [_task(problem, setting, (C,), ())]


def bytes_needed(problem: Problem) -> int:
    return 8 * 4 * len(problem.y) ** 2


def prepare(problem: Problem) -> None:
    """There is nothing to compile."""


def run(problem: Problem, task: Task) -> TaskSums:
    kernel, fold = task.setting.kernel, task.folds[0] if task.folds else None
    X, rows = problem.inputs(kernel), problem.train(fold)
    K = kernel_rows(kernel, X[rows], X)
    square, weighting = K[:, rows], (problem.spec.weighting, task.setting.delta)
    limits = _IN_FOLDS if task.folds else _IN_FIT
    fits = [robust.reweight(square, problem.y[rows], C, *weighting, *limits) for C in task.Cs]
    if fold is None:
        alpha, bias, weights, rounds, change = fits[0]
        machine = Machine(0, rows, alpha, bias, change < _NOTICEABLE, (rounds, 0, 0))
        return fit_sums(problem, kernel, [machine]) | {"weights": weights}
    tally, to_held = Tally(problem, task), K[:, problem.held(fold)]
    tally.add(0, np.arange(to_held.shape[1]), np.array([f.alpha @ to_held + f.bias for f in fits]))
    return tally.sums(task)
