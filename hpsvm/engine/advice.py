"""Warnings about a finished search and its final model."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from hpsvm.engine.trials import FAILED, UNCONVERGED, Trials
from hpsvm.families import Family, family_of
from hpsvm.faults import causes
from hpsvm.fitted import Model
from hpsvm.matrix import spaced_rows
from hpsvm.models import prediction
from hpsvm.parameters import PARAMETERS
from hpsvm.problem import Problem
from hpsvm.scoring.scores import constant_score
from hpsvm.search import Strategy
from hpsvm.search.space import Point, Space

CONSTANT_LABELS = "the model's labels are no better than a constant answer"


@dataclass(frozen=True)
class Terms:
    """What the user calls things. These are the command's terms."""

    class_weight: str = "--class-weight balanced"
    scored: bool = True  # Whether the trials' scores are those of the problem's metric.

    def parameter(self, name: str) -> str:
        return name

    def range(self, name: str) -> str:
        return f"--{PARAMETERS[name].span_key or 'param'}"


def _edges(spaces: Sequence[Space], point: Point, on_grid: bool, terms: Terms) -> Iterator[str]:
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
                        f"the best {terms.parameter(axis.name)} ({end:g}) is on the {side} edge of "
                        f"its range; a wider {terms.range(axis.name)} may score better"
                    )


def _failures(problem: Problem, trials: Trials) -> Iterator[str]:
    rows, explain = np.flatnonzero(trials.statuses() == FAILED), family_of(problem).explain_failure
    reasons = [explain(problem, dict(trials.points[row])) for row in rows]
    for reason, count in Counter(filter(None, reasons)).items():
        yield f"{count} trials failed: {reason}"
    if "" in reasons:
        first = trials.causes[rows[reasons.index("")]]
        yield f"{reasons.count('')} trials failed; the first: {first}"


def _constant_cost(problem: Problem, sign: int) -> float:
    """Scored as a trial is: fold by fold, since a fold may lack a class."""
    family = family_of(problem)
    if family.target == "series":
        return sign * constant_score(problem, family.scored_targets(problem))
    folds = range(len(problem.roles))
    if problem.classes:
        return sign * float(
            np.mean([constant_score(problem, problem.y[problem.held(f)]) for f in folds])
        )
    return sign * constant_score(problem, problem.y)


def _answers_one_class(problem: Problem, model: Model) -> bool:
    """A good ROC area, for one, says nothing of the labels. Each class's rows are sampled."""
    if not problem.classes or problem.spec.precomputed:
        return False
    starts, each = problem.class_starts(problem.train(None)), max(200 // problem.classes, 4)
    rows = np.concatenate([a + spaced_rows(b - a, each) for a, b in pairwise(starts)])
    return not np.ptp(prediction.predict(model, problem.X[rows]))


def search_warnings(
    problem: Problem,
    strategy: Strategy,
    trials: Trials,
    best: int,
    model: Model | None,
    terms: Terms,
) -> Iterator[str]:
    statuses, costs = trials.statuses(), trials.sign * trials.scores()
    constant = _constant_cost(problem, trials.sign) if terms.scored else np.inf
    room = constant if trials.sign > 0 else 1 + constant  # From there to a perfect score.
    if trials["epsilon"][best] >= problem.y.std():
        yield (
            f"{terms.parameter('epsilon')} ({trials['epsilon'][best]:g}) exceeds the target's "
            f"standard deviation ({problem.y.std():.2g}); "
            f"set a smaller one with {terms.range('epsilon')}"
        )
    elif constant < np.inf and costs[best] >= constant - 0.01 * room:
        yield f"the best score is hardly better than a constant answer's ({abs(constant):.4g})"
    elif model and _answers_one_class(problem, model):
        yield f"{CONSTANT_LABELS} for the training rows; try {terms.class_weight} or a larger C"
    edges = _edges(strategy.spaces, trials.points[best], strategy.search == "grid", terms)
    yield from dict.fromkeys(edges)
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
