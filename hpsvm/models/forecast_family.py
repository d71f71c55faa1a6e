"""Forecasts by an LS-SVM per series, each on a window of all the series.

The problem's rows are the times in their order, and its features the series. A fold trains on the
times before its held-out ones, and scores forecasts that start within those.
"""

import numpy as np

from hpsvm.errors import InputError, RunError
from hpsvm.fitted import Model
from hpsvm.models import prediction
from hpsvm.models.lssvm_family import kernel_rows
from hpsvm.models.problem import Problem
from hpsvm.models.tallies import scored
from hpsvm.models.tasks import Setting, Sums, Task, TaskSums
from hpsvm.solvers import least_squares
from hpsvm.solvers.series import run_on, windows
from hpsvm.validation.metrics import METRICS

STAGED = False

_MOST_FORECASTS = 2000  # Steps per fold and C; with a longer horizon, starts are spread out,
_FEWEST_STARTS = 20  # but not further than this.


def check_lag(problem: Problem, lag: int) -> None:
    for fold in (None, *range(len(problem.roles))):
        past = problem.train(fold)
        if fold is not None and (np.ptp(past) >= len(past) or past[-1] >= problem.held(fold)[0]):
            raise InputError(
                "a forecast's folds must train on unbroken times before those held out"
            )
        if lag >= len(past):
            where = "the series has" if fold is None else f"fold {fold + 1} trains on"
            raise InputError(f"lag is {lag:,}, but {where} only {len(past):,} times")
    first = min((problem.held(fold)[0] for fold in range(len(problem.roles))), default=None)
    if first is not None and problem.spec.horizon > (ahead := len(problem.y) - first):
        raise InputError(
            f"horizon is {problem.spec.horizon:,}, but only {ahead:,} times are held out"
        )


def _starts(problem: Problem, fold: int) -> np.ndarray:
    """The first times that are forecast."""
    held = problem.held(fold)
    count = max(_MOST_FORECASTS // problem.spec.horizon, _FEWEST_STARTS)
    if problem.spec.horizon == 1 or count >= len(held):
        return held
    return held[np.linspace(0, len(held) - 1, count).round().astype(int)]


def _task(problem: Problem, setting: Setting, Cs: tuple[float, ...], fold: int | None) -> Task:
    n = len(problem.train(fold))
    steps = 0 if fold is None else len(_starts(problem, fold)) * problem.spec.horizon
    seconds = 1e-3 + 2e-11 * min(len(Cs), 8) * n**3 + 1e-8 * len(Cs) * steps * n
    return Task(setting, Cs, () if fold is None else (fold,), range(1), seconds)


def plan(
    problem: Problem, setting: Setting, Cs: tuple[float, ...], folds: tuple[int, ...], company: int
) -> list[list[Task]]:
    return [[_task(problem, setting, Cs, fold)] for fold in reversed(folds)]


def plan_fit(problem: Problem, setting: Setting, C: float) -> list[Task]:
    return [_task(problem, setting, (C,), None)]


def bytes_needed(problem: Problem) -> int:
    return least_squares.bytes_needed(len(problem.y)) + 8 * len(problem.y) ** 2


def prepare(problem: Problem) -> None:
    """There is nothing to compile."""


def _model(series: np.ndarray, setting: Setting, coef: np.ndarray, bias: np.ndarray) -> Model:
    """The machines that were trained on `series`."""
    inputs, rows = windows(series, setting.lag), np.arange(setting.lag, len(series))
    vectors, history = np.array(inputs[:-1]), np.array(series[-setting.lag :])
    counts = np.array([len(rows)])
    return Model(setting.kernel, "regression", vectors, rows, counts, coef, bias, history=history)


def run(problem: Problem, task: Task) -> TaskSums:
    setting, fold = task.setting, task.folds[0] if task.folds else None
    past = problem.X[problem.train(fold)]
    inputs, targets = windows(past, setting.lag)[:-1], past[setting.lag :]
    K = kernel_rows(setting.kernel, inputs, inputs)
    alpha, bias = least_squares.solve(K, targets, np.ones(len(K)), np.array(task.Cs))
    if fold is None:
        return {"coef": alpha[0].T, "bias": bias[0]}

    starts, horizon = _starts(problem, fold), problem.spec.horizon
    times = starts[:, None] + np.arange(min(horizon, len(problem.y) - starts[0]))
    known, first = times < len(problem.y), windows(problem.X, setting.lag)[starts - setting.lag]
    errors = []
    for coef, offset in zip(alpha, bias, strict=True):
        step = prediction.evaluator(_model(past, setting, coef.T, offset))
        gaps = run_on(step, first, times.shape[1])[known] - problem.X[times[known]]
        errors.append((gaps * (problem.spec.units or 1)).ravel())
    function = METRICS[problem.spec.metric].function
    assert function
    return scored(task, 0, function(np.array(errors)), np.square(errors).mean(axis=1))


def assemble(problem: Problem, setting: Setting, sums: Sums) -> Model:
    return _model(problem.X, setting, sums["coef"], sums["bias"])


def forecast(model: Model, steps: int, history: np.ndarray | None = None) -> np.ndarray:
    """(steps, series) after `history`, which by default is the training series."""
    assert model.history is not None
    window = (model.history if history is None else history[-len(model.history) :]).reshape(1, -1)
    with np.errstate(all="ignore"):
        values = run_on(prediction.evaluator(model), window, steps)[0]
    if not (finite := (abs(values) < 1e100).all(axis=1)).all():
        raise RunError(f"the forecast grows without bound, by step {finite.argmin() + 1:,}")
    return np.asarray(values)
