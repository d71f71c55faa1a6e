"""The functions that run on workers."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from hpsvm.cluster import shared
from hpsvm.fitted import Model
from hpsvm.models import family_of, prediction
from hpsvm.models.problem import Problem, Spec
from hpsvm.models.scoring import FoldScores, reduce
from hpsvm.models.tasks import Task, TaskSums, accumulate

MODEL_ARRAYS = ("vectors", "rows", "coef", "bias")


def timed(function: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(*args), time.perf_counter() - start


def _problem(key: str, spec: Spec) -> Problem:
    return shared.derive(key, spec, lambda arrays: Problem(spec, arrays))


def sums(key: str, spec: Spec, task: Task) -> TaskSums:
    with np.errstate(all="ignore"):  # Whatever is not finite fails its trial.
        result: TaskSums = family_of(spec.model).run(_problem(key, spec), task)
        return result


def scores(key: str, spec: Spec, task: Task) -> FoldScores:
    """For a task that is a whole group: only the scores travel."""
    with np.errstate(all="ignore"):
        return reduce(_problem(key, spec), task, accumulate({}, sums(key, spec, task)))


def apply(key: str, outline: Model, rows: slice) -> np.ndarray:
    """Predictions for some shared rows; for two classes, the one machine's outputs."""
    arrays = shared.fetch(key)
    changes: dict[str, Any] = {name: arrays[name] for name in MODEL_ARRAYS}
    model, X = replace(outline, **changes), arrays["X"][rows]
    return (
        prediction.outputs(model, X)[:, 0] if len(model.bias) == 1 else prediction.predict(model, X)
    )
