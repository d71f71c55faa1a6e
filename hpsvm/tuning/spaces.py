"""The search spaces of a job: the user's ranges, and defaults that follow the data's scale."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hpsvm.errors import InputError
from hpsvm.fitted import KERNEL_PARAMETERS
from hpsvm.matrix import squared_norms
from hpsvm.models import FIXED_MODELS, MODELS, family_of
from hpsvm.models.forecast_family import check_lag
from hpsvm.models.nu_forms import check_nu, largest_nu
from hpsvm.models.problem import Problem, Spec
from hpsvm.models.scoring import constant_score
from hpsvm.search import Strategy
from hpsvm.search.protocol import Options
from hpsvm.search.space import Axis, Point, Space, Value
from hpsvm.solvers.kernels import kernel_distances, squared_distances
from hpsvm.solvers.robust import DELTAS
from hpsvm.solvers.series import default_lag, windows
from hpsvm.tuning.job import SearchKeys
from hpsvm.tuning.ranges import Range, Span, extent
from hpsvm.validation.metrics import METRICS

MAX_TRIALS = 1_000_000
_SAMPLE = 500
_GRID: dict[str, Range] = {"C": Span(True, -5, 15, 2), "gamma": Span(True, -15, 3, 2)}
_FIXED: dict[str, Range] = {"degree": (3.0,), "coef0": (0.0,), "epsilon": (0.1,)}
_WHOLE_NUMBERS = ("degree", "lag")


@dataclass(frozen=True)
class Scales:
    """Base-2 logarithms of typical sizes in the data."""

    distance: float  # Squared, between two rows.
    neighbour: float  # Squared, to a row's nearest neighbour.
    norm: float  # Squared.
    target: float
    nu: float  # The largest that is feasible.


def measure(problem: Problem, lag: int = 0) -> Scales:
    def typical(values: np.ndarray) -> float:
        values = values[(values > 0) & np.isfinite(values)]
        # Rounded, so that BLAS's last digits cannot move a range between two machines.
        return round(float(np.log2(np.median(values))), 2) if len(values) else 0.0

    inputs = windows(problem.X, lag) if lag else problem.X
    rows = np.unique(np.linspace(0, inputs.shape[0] - 1, _SAMPLE).astype(int))
    X, given = inputs[rows], problem.spec.precomputed
    distances = (kernel_distances(X[:, rows]) if given else squared_distances(X))[:, : len(rows)]
    distances[distances <= 1e-12 * distances.max()] = np.inf  # Repeats say nothing of scale.
    target = np.array([1.0 if problem.classes or not np.ptp(problem.y) else problem.y.std()])
    sizes = distances, distances.min(axis=1), squared_norms(X), target
    distance, neighbour, norm, spread = map(typical, sizes)
    return Scales(distance, neighbour, norm, spread, float(np.log2(largest_nu(problem))))


def _odd(exponent: float) -> int:
    """The nearest exponent of the default grid, so that `auto` visits that grid's own points."""
    return 2 * round((exponent - 1) / 2) + 1


def _default(
    name: str, kernel: str, model: str, search: str, scales: Scales
) -> tuple[Range, float]:
    """A parameter's default range, and the base-2 logarithm of its most promising value."""
    exact = MODELS[model].least_squares  # A large C costs an LS-SVM nothing.
    if name == "nu" and model == "nusvc":  # At its limit, the margin has no width of its own.
        top = float(np.ceil(2 * scales.nu - 1.02)) / 2
        return Span(True, top - 6, top, 0.5), top - 1
    if name == "nu":
        return (0.5,) if search == "grid" else Span(True, -4, 0, 1), -1
    if name == "C":
        flat = kernel in ("linear", "precomputed")
        unit = (scales.target if model in ("svr", "nusvr") else 0) - (scales.distance - 3) * flat
        start, below, above = _odd(unit + 3), 8, 16 if exact else 6 if flat else 12
    elif name == "gamma" and kernel == "rbf":
        start, below = _odd(-scales.distance), 8
        above = max(4, _odd(1 - scales.neighbour) - start)
    elif name == "gamma":
        start, below, above = _odd(-scales.norm - 1), 6, 4
    elif name == "epsilon" and search != "grid":
        start, below, above = _odd(scales.target - 3), 6, 2
    else:
        return _FIXED.get(name, ()), 0.0  # `build_spaces` has set the others.
    if search == "grid":
        return _GRID[name], start
    reach = 6 if search == "auto" and name != "epsilon" else 0  # It goes there only if it pays.
    return Span(True, start - below - reach, start + above + reach, 2), start


def _axis(name: str, allowed: Range, guess: float, ordered: bool, path: bool) -> Axis:
    if isinstance(allowed, Span):
        kind = "log" if allowed.log else "integer" if name in _WHOLE_NUMBERS else "linear"
        low, high = allowed.low, allowed.high
        start = min(max(guess, low), high) if allowed.log else (low + high) / 2
        return Axis(name, kind, low, high, allowed.step, start, path=path)
    choices = tuple(sorted(allowed)) if ordered else allowed
    return Axis(name, "choice", 0, len(choices) - 1, 1, len(choices) // 2, choices, path)


def parameters_of(spec: Spec, kernel: str) -> list[str]:
    own = (n for n in MODELS[spec.model].parameters if n != "delta" or spec.weighting in DELTAS)
    return sorted([*own, *KERNEL_PARAMETERS[kernel]])


def path_parameter(model: str) -> str:
    """The one whose values share a task."""
    return MODELS[model].parameters[0]


def _check_applicable(keys: SearchKeys, problem: Problem) -> None:
    if problem.leave_one_out and not MODELS[keys.model].leave_one_out:
        raise InputError(f"{keys.model} has no shortcut for leave-one-out; use folds")
    if keys.model in FIXED_MODELS and "sigmoid" in keys.kernel:
        raise InputError("a fixed-size model needs a positive definite kernel, so no sigmoid")
    if "delta" in keys.ranges() and problem.spec.weighting not in DELTAS:
        raise InputError(f"delta does not apply to {problem.spec.weighting} weights")
    for name in keys.ranges():
        if not any(name in parameters_of(problem.spec, kernel) for kernel in keys.kernel):
            kernels = " or ".join(keys.kernel)
            raise InputError(f"{name} does not apply to {keys.model} with the {kernels} kernel")


def build_spaces(
    keys: SearchKeys, problem: Problem, fallback: Mapping[str, Range] | None = None
) -> list[Space]:
    """One space per kernel. `fallback` replaces the defaults of the parameters that it names."""
    ranges, kernels = keys.ranges(), list(dict.fromkeys(keys.kernel))
    _check_applicable(keys, problem)
    ranges, lag = (
        {"delta": (DELTAS.get(problem.spec.weighting, 0),), **(fallback or {}), **ranges},
        0,
    )
    if keys.model == "forecast":
        shortest, longest = extent(ranges.setdefault("lag", (default_lag(problem.X),)))
        check_lag(problem, int(longest))
        lag = round(np.sqrt(shortest * longest))
    spaces, needless = [], keys.search == "grid" and keys.model != "nusvc"
    scales = Scales(0, 0, 0, 0, 0) if needless else measure(problem, lag)
    check_nu(problem, extent(ranges.get("nu", (0.0,)))[0])
    ordered = keys.search != "grid" or keys.refine != "none"
    for kernel in kernels:
        axes: list[Axis] = []
        fixed: list[tuple[str, Value]] = [("kernel", kernel)]
        for name in parameters_of(problem.spec, kernel):
            default, guess = _default(name, kernel, keys.model, keys.search, scales)
            allowed = ranges.get(name, default)
            axis = _axis(name, allowed, guess, ordered, name == path_parameter(keys.model))
            if axis.low < axis.high:
                axes.append(axis)
            else:
                fixed.append((name, axis.value(axis.low)))
        spaces.append(Space(tuple(axes), tuple(fixed)))
    return spaces


def build_strategy(keys: SearchKeys, problem: Problem, spaces: Sequence[Space]) -> Strategy:
    size = sum(space.size for space in spaces)
    if keys.search == "grid" and size > min(keys.budget or MAX_TRIALS, MAX_TRIALS):
        limit = f"budget is {keys.budget:,}" if size <= MAX_TRIALS else f"limit is {MAX_TRIALS:,}"
        raise InputError(f"the grid has {size:,} points and the {limit}; use larger steps")
    counted = METRICS[problem.spec.metric].for_classes
    held_out = max(len(problem.held(fold)) for fold in range(len(problem.roles)))
    held_out = min(held_out * len(problem.roles), len(problem.y)) if counted else 0
    staged = family_of(keys.model).STAGED
    constant = METRICS[problem.spec.metric].sign * constant_score(problem)
    options = Options(keys.chains, keys.starts, len(problem.roles), staged, held_out, constant)
    return Strategy(
        spaces, keys.search, keys.refine, options, keys.seed, keys.budget, keys.refine_budget
    )


def params_of(point: Point) -> dict[str, Value]:
    return {name: int(value) if name in _WHOLE_NUMBERS else value for name, value in point}


def edges(spaces: Sequence[Space], point: Point, on_grid: bool) -> Iterator[str]:
    """A warning for each parameter of `point` that lies at an end of its range."""
    values = dict(point)
    for space in spaces:
        for axis in space.axes if set(space.fixed) <= set(point) else ():
            last = axis.grid()[-1] if on_grid else axis.high
            ends = axis.choices or (axis.value(axis.low), axis.value(last))
            if (
                axis.name == "degree"
                or (axis.name, values[axis.name]) == ("lag", 1)
                or (axis.name == "epsilon" and values["epsilon"] == min(ends))
            ):
                continue  # Short lists and small tubes have natural ends.
            for end, side in ((min(ends), "lower"), (max(ends), "upper")):
                if values[axis.name] == end and (axis.name, side) != ("nu", "upper"):
                    cure = {"C": "--log2c", "gamma": "--log2g"}.get(axis.name, "--param")
                    yield (
                        f"the best {axis.name} ({end:g}) is on the {side} edge of its range; "
                        f"a wider {cure} may score better"
                    )
