"""The functions that run on workers."""

import time
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from hpsvm.cluster import shared, team
from hpsvm.cluster.post import Address
from hpsvm.cluster.team_messages import Posting
from hpsvm.errors import RunError
from hpsvm.families import FAMILIES
from hpsvm.fitted import Model, Scaling
from hpsvm.matrix import Matrix, packed, unpacked
from hpsvm.models import prediction
from hpsvm.problem import Problem, Spec
from hpsvm.scoring.scores import FoldScores
from hpsvm.tasks import Task, TaskSums, accumulate

_MODEL_ARRAYS, _SCALING_ARRAYS = (
    ("rows", "coef", "bias", "sigmoids", "factors"),
    ("offset", "scale", "columns"),
)


def timed(function: Callable[..., Any], *args: Any) -> tuple[Any, float, Hashable]:
    """The result or the task's own error, its seconds, and which worker ran it.

    What is raised says nothing about the task: the worker lacks its data, a file or a module.
    """
    start, worker = time.perf_counter(), team.worker_name()
    try:
        result = function(*args)
    except (RunError, OSError, ImportError):
        raise
    except Exception as error:
        result = error
    return result, time.perf_counter() - start, worker


def _problem(key: str, spec: Spec) -> Problem:
    return shared.derive(key, spec, lambda arrays: Problem(spec, arrays))


def lead(posting: Posting, function: Callable[..., Any], *args: Any) -> Any:
    """Run a long task."""
    with team.leading(posting):
        return function(*args)


def assist(posting: Posting, leader: Address, key: str, spec: Spec, task: Task) -> None:
    with np.errstate(all="ignore"):
        family = FAMILIES[spec.model]
        team.help_leader(posting, leader, lambda: family.helper(_problem(key, spec), task))


def sums(key: str, spec: Spec, task: Task) -> TaskSums:
    with np.errstate(all="ignore"):  # Whatever is not finite fails its trial.
        return FAMILIES[spec.model].run(_problem(key, spec), task)


def scores(key: str, spec: Spec, task: Task) -> FoldScores:
    """For a task that is a whole group: only the scores travel."""
    with np.errstate(all="ignore"):
        total = accumulate({}, sums(key, spec, task))
        return FAMILIES[spec.model].scores(_problem(key, spec), task, total)


def split_for_sharing(
    model: Model, scaling: Scaling
) -> tuple[dict[str, np.ndarray], Model, Scaling]:
    """The arrays to share once, and the rest, which travels with each call of `apply`."""
    arrays = {name: getattr(model, name) for name in _MODEL_ARRAYS}
    arrays |= {name: getattr(scaling, name) for name in _SCALING_ARRAYS}
    shares = {name: array for name, array in arrays.items() if array is not None}
    bare: dict[str, Any] = dict.fromkeys([*_MODEL_ARRAYS, "vectors", "log", "weights"])
    outline = replace(model, **bare), Scaling(scaling.method, np.empty(0), np.empty(0))
    return shares | packed("vectors", model.vectors), *outline


def apply(key: str, model: Model, scaling: Scaling, method: str, X: Matrix) -> Any:
    """A function of `prediction`, for the model whose arrays are shared."""

    def rejoin(arrays: Any) -> tuple[Model, Scaling]:
        own = {name: arrays.get(name) for name in _MODEL_ARRAYS}
        whole = replace(model, vectors=unpacked("vectors", arrays), **own)
        return whole, replace(scaling, **{name: arrays.get(name) for name in _SCALING_ARRAYS})

    return getattr(prediction, method)(*prediction.ready(*shared.derive(key, "model", rejoin), X))
