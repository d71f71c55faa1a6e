"""The functions that run on workers."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from hpsvm.cluster import shared
from hpsvm.fitted import Model, Scaling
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


def apply(key: str, outline: Model, scaling: Scaling, method: str, X: np.ndarray) -> Any:
    """A function of `prediction`, for the model whose arrays are shared."""
    arrays: dict[str, Any] = shared.fetch(key)
    return getattr(prediction, method)(*prediction.ready(replace(outline, **arrays), scaling, X))
