"""How many threads the task that runs in this thread may use.

Each executor lends its tasks the cores that are idle on their worker, so the last long fit of a
job gets them all.
"""

import threading
from collections.abc import Callable

from hpsvm.cluster import resources, shared

_local = threading.local()


def lend(cores: int, running: Callable[[], int]) -> None:
    """Tasks in this thread share `cores` with the others that are `running`."""
    _local.threads = lambda: max(cores // max(running(), 1), 1)


def threads() -> Callable[[], int]:
    """A function that gives the count of the moment. Outside executors, it follows BLAS's limit."""
    if hasattr(_local, "threads"):
        lent: Callable[[], int] = _local.threads
        return lent
    limit = own_threads()
    return lambda: limit


def own_threads() -> int:
    """What this process may use: its cores, unless the user has limited BLAS to fewer."""
    return min(resources.cores(), shared.blas_threads())


def take_back() -> None:
    """Undo `lend`, in a thread that goes on with other work."""
    del _local.threads
