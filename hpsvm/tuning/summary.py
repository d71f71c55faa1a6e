"""What a run has found so far, as plain data."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hpsvm.models import MODELS
from hpsvm.models.nu_forms import largest_nu
from hpsvm.models.problem import Problem
from hpsvm.search import Strategy
from hpsvm.store.trials import FAILED, STATUSES, UNCONVERGED, Trials
from hpsvm.tuning.job import Job
from hpsvm.tuning.spaces import edges, params_of


def _cv(job: Job) -> str:
    if job.chosen_metric == "evidence":
        return "none"
    given = (job.cv or "5").strip().lower()
    return f"time:{given}" if job.model == "forecast" and given.isdecimal() else given


def outline(job: Job, problem: Problem) -> dict[str, Any]:
    """The part of a summary that the job fixes."""
    (rows, features), classes, folds = problem.X.shape, problem.classes, len(problem.roles)
    return {
        "model": job.model,
        "kernels": job.kernel,
        "multiclass": job.multiclass if classes > 2 else None,
        "scale": job.scale,
        "search": job.search,
        "refine": job.refine,
        "cv": f"{folds} given" if job.folds else _cv(job),
        "metric": job.chosen_metric,
        "seed": job.seed,
        "probability": job.probability,
        "data": {"rows": rows, "features": features, "classes": classes or None},
    }


def findings(model: str, trials: Trials, searching: bool) -> dict[str, Any]:
    """Counts of trials, and the best one. Its values are null until a trial is complete."""
    started, row = trials.started(), trials.best()
    counts = np.bincount(trials.statuses(searching)[started], minlength=len(STATUSES))
    best: dict[str, Any] = {"params": {"C": None, "gamma": None}, "score": None}
    if row is not None:
        best["params"].update(params_of(trials.points[row]))
        scores = trials["fold_scores"][row]
        best.update(
            score=float(scores.mean()),
            spread=float(scores.std()) if len(scores) > 1 else None,
            trial=int(np.searchsorted(started, row)),
        )
        if MODELS[model].least_squares:
            gaussian = best["params"]["kernel"] == "rbf"
            sig2 = 1 / (2 * best["params"]["gamma"]) if gaussian else None
            best["lssvmlab"] = {"gam": best["params"]["C"], "sig2": sig2}
    return {
        "trials": len(started),
        "trial_counts": dict(zip(STATUSES, counts.tolist(), strict=True)),
        "best": best,
    }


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
    yield from edges(strategy.spaces, trials.points[best], strategy.search == "grid")
    if strategy.search == "auto" and len(trials) >= (strategy.budget or np.inf):
        yield "the budget ended the search early; a larger one may score better"
    unconverged = ~(trials["fold_converged"] | np.isnan(trials["fold_scores"])).all(axis=1)
    if statuses[best] == UNCONVERGED:
        yield "no trial converged, not even the best; scale the data, lower C or raise max_iter"
    elif unconverged.any():
        better = (costs[unconverged] < costs[best]).sum()
        yield (
            f"{unconverged.sum()} trials did not converge and were not allowed to win"
            + (f", though {better} scored better; raise max_iter to settle them" if better else "")
        )
    infeasible = (statuses == FAILED) & (trials["nu"] > (limit := largest_nu(problem)))
    if count := infeasible.sum():
        yield f"{count} trials failed: the sizes of the classes allow no nu above {limit:.4g}"
    if len(others := np.flatnonzero((statuses == FAILED) & ~infeasible)):
        yield f"{len(others)} trials failed; the first: {trials.causes[others[0]]}"
