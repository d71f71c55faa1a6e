"""From the machines of a final fit to sums, and from their total to a model."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from hpsvm.errors import RunError
from hpsvm.fitted import Kernel, Model
from hpsvm.models.problem import Problem
from hpsvm.models.tasks import Entries, Sums, TaskSums


class Machine(NamedTuple):
    number: int
    rows: np.ndarray
    alpha: np.ndarray
    bias: float
    converged: bool = True
    steps: int = 0


def first_of_paths(paths: Iterable[tuple[int, np.ndarray, Any]]) -> Iterator[Machine]:
    """From each machine's number, rows and SMO `Solutions`."""
    for number, rows, found in paths:
        yield Machine(
            number, rows, found.alpha[0], found.bias[0], found.converged[0], found.steps[0]
        )


def fit_sums(problem: Problem, kernel: Kernel, machines: Iterable[Machine]) -> TaskSums:
    n, biases, unconverged = len(problem.y), np.zeros(len(problem.machines)), np.zeros(1, np.int64)
    index, values, total_steps = [], [], np.zeros(1, np.int64)
    centre = problem.derived("centre", lambda: problem.X.mean(axis=0))
    for number, rows, alpha, bias, converged, steps in machines:
        rows, alpha = rows[alpha != 0], alpha[alpha != 0]
        p, q = problem.machines[number]
        index.append((p if q < 0 else np.where(problem.y[rows] == p, q - 1, p)) * n + rows)
        values.append(alpha)
        if kernel.name == "linear":  # It was trained about the mean.
            bias -= alpha @ (problem.X[rows] - centre) @ centre
        biases[number] = bias
        unconverged += not converged
        total_steps += steps
    shape = (problem.classes - 1 if problem.scheme == "ovo" else len(biases), n)
    coef = Entries(shape, np.concatenate(index), np.concatenate(values))
    return {"coef": coef, "bias": biases, "unconverged": unconverged, "steps": total_steps}


def assemble(problem: Problem, kernel: Kernel, sums: Sums) -> Model:
    if not (np.isfinite(sums["coef"]).all() and np.isfinite(sums["bias"]).all()):
        raise RunError("the fit is not finite; scale the data, or lower C or gamma")
    rows = np.flatnonzero(sums["coef"].any(axis=0))
    return Model(
        kernel=kernel,
        scheme=problem.scheme,
        vectors=problem.X[rows],
        rows=problem.order[rows],
        counts=np.diff(problem.class_starts(rows)) if problem.classes else np.array([len(rows)]),
        coef=sums["coef"][:, rows],
        bias=sums["bias"],
        converged=not sums["unconverged"].any(),
        steps=int(sums["steps"][0]),
    )
