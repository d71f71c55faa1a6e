"""Whether a results file belongs to a job, so that the job may carry on from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hpsvm.data.inputs import Inputs, load_inputs
from hpsvm.engine.rounds import new_trials
from hpsvm.engine.spaces import plan_search
from hpsvm.errors import InputError, Notice
from hpsvm.job.job import Job, validated
from hpsvm.job.keys import SCENE_KEYS
from hpsvm.parameters import PARAMETERS, Value
from hpsvm.problem import Problem
from hpsvm.search import Strategy
from hpsvm.search.space import Space
from hpsvm.store.results import Results, read_results
from hpsvm.workflows.origins import relative_inputs

_CURE = "choose another --out, or replace it with --overwrite"
_SAME = ("model", "multiclass", "scale", "class_weight", "tol", "max_iter", "search", "refine")
_OLD_TRIALS = (
    "the stored trials were computed by an earlier release, whose scores could be wrong for narrow "
    "kernels, extreme values and fixed-size models; --overwrite computes them again"
)


@dataclass(frozen=True)
class Start:
    """What a run starts from."""

    inputs: Inputs
    strategy: Strategy
    results: Results  # Stored or fresh.
    finished: bool = False  # Whether the stored results leave nothing to do.
    caveats: Sequence[str] = ()  # What the user should know about the stored work.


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
    # A change of these keys changes the fingerprints, and names the cause better than they do.
    data_keys = ("cv", "train_fraction", "train_per_class", "label", "drop", "categorical")
    for key in (*data_keys, *SCENE_KEYS):
        changes += changed(
            key, getattr(old, key) or "the default", getattr(job, key) or "the default"
        )
    return changes or [f"the {differing[0]} changed"]


def _solver(problem: Problem) -> str:
    return "large" if problem.large else "small"


def _solver_of_old_job(old: Job, problem: Problem) -> str:
    """Files before format version 3 do not name their solver, but `memory` implies it."""
    small = Problem(replace(problem.spec, large=False), problem.arrays)
    large = bool(old.memory and old.family.memory_need(small).size > old.memory)
    return _solver(Problem(replace(problem.spec, large=large), problem.arrays))


def _switch_solver(results: Results, old: Job, problem: Problem) -> list[str]:
    """Record this run's solver. If stored work is the other one's, return a warning of that."""
    provenance = results.provenance
    before, now = provenance.solver or _solver_of_old_job(old, problem), _solver(problem)
    provenance.solver = now
    if before == now:
        return []
    results.pending.clear()  # Partial sums of two solvers must not be added up.
    if not len(results.earlier):
        return []
    warning = (
        f"the setting of memory switched this job from the solver for {before} problems to that "
        f"for {now} ones, so its results mix the two, which agree only to the solver's tolerance; "
        "--overwrite computes all with one"
    )
    if warning not in provenance.warnings:
        provenance.warnings.append(warning)
    return [warning]


def _stored(job: Job) -> Results:
    try:
        return read_results(job.out)
    except InputError as error:
        raise InputError(f"{error}; {_CURE}") from None


def starting_point(job: Job, overwrite: bool, notice: Notice) -> Start:
    """Load the job's data, and any stored results. Those of another job are refused."""
    results = None if overwrite or not job.out.exists() else _stored(job)
    begun_earlier = bool(results and results.provenance.first_version < 3)
    inputs = load_inputs(job, notice, old_splits=begun_earlier)
    job, problem = inputs.job, inputs.problem
    strategy = plan_search(problem, job.request())
    # Keys are stored with their defaults filled in, so that a later default changes no old job.
    keys = job.model_dump(mode="json")
    if not results:
        trials, none_earlier = new_trials(problem), new_trials(problem)
        results = Results(keys, inputs.fingerprints, inputs.roles, trials, none_earlier)
        results.provenance.solver, results.provenance.inputs = (
            _solver(problem),
            relative_inputs(job),
        )
        return Start(inputs, strategy, results)

    old: Job = validated(Job, results.job)
    if not (changes := _changes(results, old, job, inputs)):
        earlier = plan_search(problem, old.request())
        changes = list(_narrowings(earlier, strategy))[:1]
    if changes:
        raise InputError(f"{job.out} belongs to another job ({'; '.join(changes)}); {_CURE}")
    results.job, results.provenance.inputs, summary = keys, relative_inputs(job), results.summary
    assert summary
    complete = summary["status"] == "complete" and summary["search_finished"]
    complete = complete and old.probability == job.probability
    finished = complete and earlier == strategy and not summary["trial_counts"]["failed"]
    caveats = [_OLD_TRIALS] * bool(begun_earlier and len(results.earlier)) + inputs.caveats
    if not results.provenance.solver:
        results.pending.clear()  # An earlier release's partial sums must not be added to ours.
    if not finished:
        caveats += _switch_solver(results, old, problem)
    return Start(inputs, strategy, results, finished, caveats)
