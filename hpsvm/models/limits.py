"""Keeping within memory, and refusing what cannot be before anything is allocated."""

from dataclasses import dataclass, replace

import psutil

from hpsvm.errors import InputError
from hpsvm.fitted import Model
from hpsvm.matrix import bytes_of
from hpsvm.models import FIXED_MODELS, MODELS, family_of
from hpsvm.models.problem import DEFAULT_CACHE, Problem

MAX_CLASSES = 500


def size_text(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{max(size / 1e6, 1):.0f} MB"


def worker_bytes(problem: Problem) -> int:
    """The kernel matrices of one task, and the copies of the data that form them."""
    copies = 1 if problem.spec.model in FIXED_MODELS else 5 if problem.large else 4
    return int(family_of(problem.spec.model).bytes_needed(problem)) + copies * bytes_of(problem.X)


@dataclass(frozen=True)
class Need:
    """The least memory that one worker needs for something."""

    size: int
    purpose: str
    cure: str

    def check(self, available: int) -> None:
        if self.size > available:
            raise InputError(
                f"{self.purpose} needs {size_text(self.size)} per worker, "
                f"and {size_text(available)} is available; {self.cure}"
            )


def need_of(problem: Problem) -> Need:
    model, cure = problem.spec.model, "use fewer training rows or more memory"
    purpose = f"an exact {model} on {len(problem.y):,} rows"
    if model in FIXED_MODELS:
        purpose = f"{model} with {len(problem.arrays['prototypes']):,} prototypes"
        cure = "use fewer prototypes or folds"
    elif model in ("lssvc", "lssvr") and not problem.spec.precomputed:
        cure = (
            f"use --model fixed-{model} (FixedSize{model.upper()}), which takes any number of rows"
        )
    elif not (MODELS[model].least_squares or problem.large or problem.spec.precomputed):
        cure = "use folds, not loo" if problem.leave_one_out else "--memory picks a leaner solver"
    return Need(worker_bytes(problem), purpose, cure)


def prediction_need(model: Model) -> Need:
    size = 5 * bytes_of(model.vectors) + model.coef.nbytes + 50_000_000
    return Need(size, f"a model of {len(model.rows):,} support vectors", "use more memory")


def posterior_need(rows: int) -> Need:
    return Need(8 * 8 * rows**2, f"Bayesian inference on {rows:,} rows", "use fewer training rows")


def size_cache(problem: Problem, stated: int | None, share: int | None) -> None:
    """Let the kernel cache take what is left of the `stated` memory, within a worker's `share`.

    A worker is taken to hold all that this process does, as a forked one really does.
    """
    taken = worker_bytes(problem) + psutil.Process().memory_info().rss
    sizes = [stated - taken if stated else DEFAULT_CACHE]
    sizes += [(share - taken) * 3 // 4] if share else []
    problem.spec = replace(problem.spec, cache=max(min(sizes), 0))


def check_classes(count: int) -> None:
    if count < 2:
        raise InputError("the training data have only one class; a classifier needs at least two")
    if count > MAX_CLASSES:
        raise InputError(
            f"the training data have {count:,} classes, and the limit is {MAX_CLASSES}; "
            "if the label is a quantity, use the model svr or lssvr"
        )
