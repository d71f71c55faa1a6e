"""Whether a results file belongs to a job, so that the job may carry on from it."""

from collections.abc import Iterator, Sequence
from typing import Any

from hpsvm.data.inputs import Inputs
from hpsvm.engine.coordinator import new_trials
from hpsvm.engine.spaces import plan_search
from hpsvm.errors import InputError
from hpsvm.job.job import Job, validated
from hpsvm.job.keys import SCENE_KEYS
from hpsvm.parameters import PARAMETERS, Value
from hpsvm.search import Strategy
from hpsvm.search.space import Space
from hpsvm.store.results import Results, read_results

_CURE = "choose another --out, or replace it with --overwrite"
_SAME = ("model", "multiclass", "scale", "class_weight", "tol", "max_iter", "search", "refine")


def _settings(job: Job) -> dict[str, Any]:
    keys = (*_SAME, "chains", "starts", "seed", *job.family.keys)
    settings = {key: getattr(job, key) for key in keys}
    return {**settings, "metric": job.chosen_metric}


def _grids(spaces: Sequence[Space]) -> dict[tuple[Value, str], set[Value]]:
    grids = {}
    for space in spaces:
        values = {name: {value} for name, value in space.fixed}
        values.update({axis.name: set(map(axis.value, axis.grid())) for axis in space.axes})
        grids.update({(dict(space.fixed)["kernel"], name): each for name, each in values.items()})
    return grids


def _narrowings(old: Strategy, new: Strategy) -> Iterator[str]:
    before, now = _grids(old.spaces), _grids(new.spaces)
    for (kernel, name), values in before.items():
        span_key = PARAMETERS[name].span_key if name in PARAMETERS else ""
        key = f"{name} ({span_key})" if span_key else name
        if (kernel, "kernel") not in now:
            yield f"the kernel {kernel} is gone"
        elif not values <= now[kernel, name]:
            yield f"the range of {key} lacks values that it had"
    if new.search != "grid" and list(old.spaces) != list(new.spaces):
        yield "the kernels or ranges changed, and only a grid can be widened"
    for key, was, now_allowed in zip(
        ("budget", "refine_budget"), old.budgets, new.budgets, strict=False
    ):
        if now_allowed < was and not (key == "budget" and new.search == "grid"):
            yield f"{key} is lower than before"


def _changes(results: Results, old: Job, job: Job, inputs: Inputs) -> list[str]:
    def changed(key: str, was: Any, now: Any) -> list[str]:
        return [f"{key} was {was} and is {now}"] if was != now else []

    before, now = _settings(old), _settings(job)
    changes = [text for key in before for text in changed(key, before[key], now.get(key))]
    differing = [k for k, value in inputs.fingerprints.items() if results.fingerprints[k] != value]
    if changes or not differing:
        return changes
    # These show up as changed data.
    data_keys = ("cv", "train_fraction", "train_per_class", "label", "drop", "categorical")
    for key in (*data_keys, *SCENE_KEYS):
        changes += changed(
            key, getattr(old, key) or "the default", getattr(job, key) or "the default"
        )
    return changes or [f"the {differing[0]} changed"]


def open_results(
    job: Job, inputs: Inputs, strategy: Strategy, overwrite: bool
) -> tuple[Results, bool]:
    """The state to start from, stored or fresh, and whether it leaves nothing to do."""
    # Keys are stored with their defaults filled in, so that a later default changes no old job.
    keys = job.model_dump(mode="json")
    if overwrite or not job.out.exists():
        trials, none_earlier = new_trials(inputs.problem), new_trials(inputs.problem)
        return Results(keys, inputs.fingerprints, inputs.roles, trials, none_earlier), False
    try:
        results = read_results(job.out)
    except InputError as error:
        raise InputError(f"{error}; {_CURE}") from None
    old: Job = validated(Job, results.job)
    if not (changes := _changes(results, old, job, inputs)):
        earlier = plan_search(inputs.problem, old.request())
        changes = list(_narrowings(earlier, strategy))[:1]
    if changes:
        raise InputError(f"{job.out} belongs to another job ({'; '.join(changes)}); {_CURE}")
    results.job, summary = keys, results.summary
    assert summary
    complete = summary["status"] == "complete" and summary["search_finished"]
    complete = complete and old.probability == job.probability
    return results, complete and earlier == strategy and not summary["trial_counts"]["failed"]
