"""The executors' contract. It is a module of its own, so that workers can import it."""

import os
import sys
import time
from functools import partial
from itertools import pairwise

import numpy as np
from threadpoolctl import threadpool_info

from hpsvm.cluster import shared


def total(key):
    return sum(float(array.sum()) for array in shared.fetch(key).values())


def pid_after(seconds):
    time.sleep(seconds)
    return os.getpid()


def die_once(marker):
    if not os.path.exists(marker):
        open(marker, "w").close()
        os._exit(9)
    return total("data")


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def scribble(key):
    shared.fetch(key)["a"][0] = 1


def divide(a, b):
    return a / b


def returns_results_and_errors(executor):
    futures = [executor.submit(divide, 6, b) for b in (2, 0, 3)]
    assert (futures[0].result(), futures[2].result()) == (3, 2)
    assert isinstance(futures[1].exception(), ZeroDivisionError)


def runs_tasks_side_by_side(executor):
    assert executor.workers == 2
    futures = [executor.submit(span, 0.4) for _ in range(4)]
    spans = sorted(future.result() for future in futures)
    assert any(later[0] < earlier[1] for earlier, later in pairwise(spans))


def span(seconds):
    start = time.time()
    time.sleep(seconds)
    return start, time.time()


def shares_arrays_also_in_mid_run(executor):
    executor.share("first", {"a": np.arange(5), "empty": np.zeros((0, 3)), "b": np.ones((3, 2)).T})
    early = [executor.submit(total, "first") for _ in range(6)]
    executor.share("second", {"a": np.ones(3_000_000, np.float32)})
    late = [executor.submit(total, key) for key in ("first", "second") * 4]
    assert [future.result() for future in early + late] == [16] * 6 + [16, 3e6] * 4
    assert "read-only" in str(executor.submit(scribble, "first").exception())
    assert executor.submit(blas_threads).result() == {1}


def surveys_its_workers(executor):
    answers = executor.survey(divide, 6, 3)
    assert set(answers) == {2} and len(answers) in (1, executor.workers)
    assert executor.submit(divide, 1, 1).result() == 1


def aborts_without_waiting(executor):
    slow = executor.submit(span, 10)
    time.sleep(0.5)
    executor.abort()
    assert slow.cancelled() or not slow.done() or slow.exception()  # It has no result yet.
    assert executor.submit(divide, 1, 1).result() == 1


CHECKS = [
    returns_results_and_errors,
    runs_tasks_side_by_side,
    shares_arrays_also_in_mid_run,
    surveys_its_workers,
    aborts_without_waiting,
]


def run_on_ranks(backend="mpi"):
    from hpsvm.cluster.launch import detect, leave
    from hpsvm.job.job import WorkerKeys
    from hpsvm.workflows.ranks import WorkerFinished, join_ranks

    try:
        executor = join_ranks(
            detect(), WorkerKeys(out="r.h5"), backend, partial(print, file=sys.stderr)
        )
    except WorkerFinished:
        leave(0)
    with executor:
        for check in CHECKS:
            check(executor)
            print(check.__name__, flush=True)
    leave(0)
