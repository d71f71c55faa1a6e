"""The search spaces of a job: the user's ranges, and defaults that follow the data's scale."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hpsvm.errors import InputError
from hpsvm.families import family_of
from hpsvm.families.views import preparations, viewed
from hpsvm.kernels import KERNELS, Kernel
from hpsvm.kernels.distances import kernel_distances, squared_distances
from hpsvm.kernels.rbf import RBF
from hpsvm.matrix import Matrix, squared_norms
from hpsvm.parameters import PARAMETERS, PREPARING, Range, Scales, Span, Value
from hpsvm.problem import Problem
from hpsvm.scoring.scores import constant_score
from hpsvm.search import Strategy
from hpsvm.search.protocol import Options
from hpsvm.search.space import Axis, Space
from hpsvm.tasks import Setting

MAX_TRIALS = 1_000_000
_SAMPLE = 500
_COSTLY_ROWS = 20_000  # From here one fold holds out enough rows to rank a search's points.


@dataclass(frozen=True)
class SearchRequest:
    """What the user has asked of a search. The fields are the job keys of the same names."""

    kernels: Sequence[str]
    ranges: Mapping[str, Range]
    search: str
    refine: str
    budget: int | None
    refine_budget: int | None
    chains: int
    starts: int | None
    seed: int
    max_time: float | None = None


def _measure(problem: Problem, inputs: Matrix) -> Scales:
    def typical(values: np.ndarray) -> float:
        values = values[(values > 0) & np.isfinite(values)]
        # Rounded, so that BLAS's last digits cannot move a range between two machines.
        return round(float(np.log2(np.median(values))), 2) if len(values) else 0.0

    rows = np.unique(np.linspace(0, inputs.shape[0] - 1, _SAMPLE).astype(int))
    X, given = inputs[rows], problem.spec.precomputed
    distances = (kernel_distances(X[:, rows]) if given else squared_distances(X))[:, : len(rows)]
    distances[distances <= 1e-12 * np.median(distances.max(axis=1) if given else distances)] = (
        np.inf
    )  # Repeats say nothing of scale.
    target = np.array([problem.spread])
    sizes = distances, distances.min(axis=1), squared_norms(X), target
    return Scales(*map(typical, sizes))


def _axis(name: str, allowed: Range, guess: float, ordered: bool, path: bool) -> Axis:
    if isinstance(allowed, Span):
        kind = "log" if allowed.log else "integer" if PARAMETERS[name].whole else "linear"
        low, high = allowed.low, allowed.high
        start = min(max(guess, low), high) if allowed.log else (low + high) / 2
        return Axis(name, kind, low, high, allowed.step, start, path=path)
    choices = tuple(sorted(allowed)) if ordered else allowed
    return Axis(name, "choice", 0, len(choices) - 1, 1, len(choices) // 2, choices, path)


def _parameters(problem: Problem, kernel: type[Kernel]) -> list[str]:
    return sorted([*family_of(problem).tuned_parameters(problem.spec), *kernel.parameters])


def values_of(name: str, allowed: Range) -> tuple[float, ...]:
    """Those that a grid takes."""
    axis = _axis(name, allowed, 0, False, False)
    return tuple(float(axis.value(each)) for each in axis.grid())


def spaces_of(
    problem: Problem,
    request: SearchRequest,
    fallback: Mapping[str, Range],
    checks_values: bool = True,
) -> Iterator[Space]:
    """One for each kernel and each way to prepare the rows, which has default ranges of its own.

    `fallback` replaces the default ranges of the parameters that it names.
    """
    family, search = family_of(problem), request.search
    kernels = [KERNELS[name] for name in dict.fromkeys(request.kernels)]
    family.check_search(problem, kernels, request.ranges)
    for name in request.ranges.keys() - set(PREPARING):
        if not any(name in _parameters(problem, kernel) for kernel in kernels):
            names = " or ".join(request.kernels)
            raise InputError(f"{name} does not apply to {family.name} with the {names} kernel")
    ranges = {**fallback, **request.ranges}
    if checks_values:
        family.check_values(problem, ranges)
    ordered = search != "grid" or request.refine != "none"
    preparing = {name: values_of(name, ranges[name]) for name in PREPARING if name in ranges}
    for choice in preparations(problem, preparing):
        scales = Scales()
        if search != "grid":
            view = viewed(problem, Setting(RBF(), tuple(sorted(choice.items()))), 0)
            scales = _measure(problem, family.kernel_inputs(view, ranges))
        for kernel in kernels:
            axes: list[Axis] = []
            fixed: list[tuple[str, Value]] = [("kernel", kernel.name), *choice.items()]
            for name in _parameters(problem, kernel):
                default, guess = (
                    kernel.default_range(name, search, scales)
                    if name in kernel.parameters
                    else family.default_range(name, problem, kernel, search, scales)
                )
                on_path = name == family.parameters[0]
                axis = _axis(name, ranges.get(name, default), guess, ordered, on_path)
                if axis.low < axis.high:
                    axes.append(axis)
                else:
                    fixed.append((name, axis.value(axis.low)))
            yield Space(tuple(axes), tuple(fixed))


def plan_search(problem: Problem, request: SearchRequest) -> Strategy:
    return strategy_over(problem, list(spaces_of(problem, request, {})), request)


def strategy_over(problem: Problem, spaces: list[Space], keys: SearchRequest) -> Strategy:
    family, metric = family_of(problem), problem.metric
    size = sum(space.size for space in spaces)
    if keys.search == "grid" and size > min(keys.budget or MAX_TRIALS, MAX_TRIALS):
        limit = f"budget is {keys.budget:,}" if size <= MAX_TRIALS else f"limit is {MAX_TRIALS:,}"
        raise InputError(f"the grid has {size:,} points and the {limit}; use larger steps")
    held_out = max(len(problem.held(fold)) for fold in range(len(problem.roles)))
    held_out = min(held_out * len(problem.roles), len(problem.y)) if metric.for_classes else 0
    staged = family.staged
    constant = metric.cost(constant_score(problem, family.scored_targets(problem)))
    costly = staged and len(problem.roles) > 1 and len(problem.y) >= _COSTLY_ROWS
    options = Options(
        chains=keys.chains,
        starts=keys.starts,
        folds=len(problem.roles),
        staged=staged,
        held_out=held_out,
        constant_cost=constant,
        costly=costly and keys.budget is None,  # A budget could end before the best is confirmed.
        timed=bool(keys.max_time),
        regression_rows=len(problem.y) * (metric.reads == "errors"),
    )
    return Strategy(
        spaces, keys.search, keys.refine, options, keys.seed, keys.budget, keys.refine_budget
    )
