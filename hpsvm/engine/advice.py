"""Warnings about a finished search and its final model."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from hpsvm.engine.trials import FAILED, UNCONVERGED, Trials
from hpsvm.families import Family, family_of
from hpsvm.faults import causes
from hpsvm.fitted import Model
from hpsvm.parameters import PARAMETERS
from hpsvm.problem import Problem
from hpsvm.search import Strategy
from hpsvm.search.space import Point, Space


def _edges(spaces: Sequence[Space], point: Point, on_grid: bool) -> Iterator[str]:
    """A warning for each parameter of `point` that lies at an end of its range."""
    values = dict(point)
    for space in spaces:
        for axis in space.axes if set(space.fixed) <= set(point) else ():
            parameter, value = PARAMETERS[axis.name], values[axis.name]
            last = axis.grid()[-1] if on_grid else axis.high
            ends = axis.choices or (axis.value(axis.low), axis.value(last))
            for end, side in ((min(ends), "lower"), (max(ends), "upper")):
                natural = side in parameter.natural_ends or (parameter.whole and end == 1)
                if value == end and not natural:
                    yield (
                        f"the best {axis.name} ({end:g}) is on the {side} edge of its range; "
                        f"a wider --{parameter.span_key or 'param'} may score better"
                    )


def _failures(problem: Problem, trials: Trials) -> Iterator[str]:
    rows, explain = np.flatnonzero(trials.statuses() == FAILED), family_of(problem).explain_failure
    reasons = [explain(problem, dict(trials.points[row])) for row in rows]
    for reason, count in Counter(filter(None, reasons)).items():
        yield f"{count} trials failed: {reason}"
    if "" in reasons:
        first = trials.causes[rows[reasons.index("")]]
        yield f"{reasons.count('')} trials failed; the first: {first}"


def search_warnings(
    problem: Problem, strategy: Strategy, trials: Trials, best: int
) -> Iterator[str]:
    statuses, costs = trials.statuses(), trials.sign * trials.scores()
    constant = strategy.options.constant_cost
    if trials["epsilon"][best] >= problem.y.std():
        yield (
            f"epsilon ({trials['epsilon'][best]:g}) exceeds the target's standard deviation "
            f"({problem.y.std():.2g}); set a smaller one with --param"
        )
    elif constant < np.inf and costs[best] >= constant - 0.01 * (
        constant if trials.sign > 0 else 1 + constant
    ):
        yield f"the best score is hardly better than a constant answer's ({abs(constant):.4g})"
    yield from _edges(strategy.spaces, trials.points[best], strategy.search == "grid")
    if strategy.search == "auto" and len(trials) >= (strategy.budget or np.inf):
        yield "the budget ended the search early; a larger one may score better"
    unconverged = ~(trials["fold_converged"] | np.isnan(trials["fold_scores"])).all(axis=1)
    why = causes(int(np.bitwise_or.reduce(trials["faults"])))
    if statuses[best] == UNCONVERGED:
        yield f"no trial converged, not even the best: {why}"
    elif unconverged.any():
        better = (costs[unconverged] < costs[best]).sum()
        yield (
            f"{unconverged.sum()} trials did not converge and were not allowed to win"
            + f", though {better} scored better" * bool(better)
            + f": {why}"
        )
    yield from _failures(problem, trials)


def model_warnings(family: Family, model: Model) -> Iterator[str]:
    yield from family.warnings(model)
    if not model.converged:
        yield f"the final fit did not converge: {causes(model.faults)}"
