"""What the SMO family does differently for ν-SVC, ν-SVR and the one-class SVM."""

import numpy as np

from hpsvm.errors import InputError
from hpsvm.models.problem import Problem
from hpsvm.models.tasks import Task
from hpsvm.solvers import nu
from hpsvm.solvers.path import Path, Solutions


def solve(
    problem: Problem, task: Task, solver: nu.Solver, y: np.ndarray, weights: np.ndarray, path: Path
) -> Solutions:
    if problem.spec.model == "nusvc":
        # The model is divided by its margin, so the margin's error shows in every coefficient.
        closer = path if task.folds else path._replace(tol=path.tol / 10)
        return nu.solve_nu_classes(solver, y, weights, closer)
    if problem.spec.model == "nusvr":
        return nu.solve_nu_values(solver, y, weights, path, task.setting.nu)
    return nu.solve_one_class(solver, weights, path, task.setting.nu)


def largest_nu(problem: Problem) -> float:
    """The largest that every machine allows, in every fold and in the final fit."""
    limit = 1.0
    for fold in (None, *range(len(problem.roles))) if problem.spec.model == "nusvc" else ():
        rows = problem.train(fold)
        totals = np.bincount(problem.y[rows], problem.weights[rows], problem.classes)
        p, q = problem.machines.T
        positive, negative = totals[p], np.where(q < 0, totals.sum() - totals[p], totals[q])
        both = (positive > 0) & (negative > 0)
        limit = nu.largest_nu(positive[both], negative[both]).min(initial=limit)
    return float(limit)


def check_nu(problem: Problem, value: float) -> None:
    if value > (limit := largest_nu(problem)) * (1 + 1e-12):
        raise InputError(
            f"nu = {value:g} is infeasible: the sizes of these classes allow at most {limit:.4g}"
        )
