"""Refusing a problem that cannot fit in memory, before anything is allocated."""

from hpsvm.errors import InputError
from hpsvm.models import family_of
from hpsvm.models.problem import Problem

MAX_CLASSES = 500


def size_text(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{max(size / 1e6, 1):.0f} MB"


def worker_bytes(problem: Problem) -> int:
    """The kernel matrices of one task, and the copies of the data that form them."""
    return int(family_of(problem.spec.model).bytes_needed(problem)) + 4 * problem.X.nbytes


def check_memory(problem: Problem, available: int) -> None:
    if (needed := worker_bytes(problem)) > available:
        raise InputError(
            f"an exact {problem.spec.model} on {len(problem.y):,} rows needs {size_text(needed)} "
            f"per worker, and {size_text(available)} is available; "
            "use fewer training rows or more memory"
        )


def check_classes(count: int) -> None:
    if count < 2:
        raise InputError("the training data have only one class; a classifier needs at least two")
    if count > MAX_CLASSES:
        raise InputError(
            f"the training data have {count:,} classes, and the limit is {MAX_CLASSES}; "
            "if the label is a quantity, use the model svr or lssvr"
        )
