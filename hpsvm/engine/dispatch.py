"""Keeping an executor's workers busy, at a cost per task that does not grow with the job."""

import queue
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple

from hpsvm.cluster.executor import DeadlyTask, Executor
from hpsvm.engine.timeline import Timeline
from hpsvm.engine.worker import timed
from hpsvm.errors import RunError

_POLL = 0.1  # Seconds between ticks while nothing finishes.


class Call(NamedTuple):
    tag: Any
    function: Callable[..., Any]
    args: tuple[Any, ...]


class Done(NamedTuple):
    tag: Any
    value: Any
    seconds: float
    error: BaseException | None


@dataclass(frozen=True)
class Progress:
    phase: str  # "search" counts trials, "fit" and "refit" tasks, "map" pixels, and others rows.
    done: float
    total: float  # In a search it may be a guess.
    best: float | None


@dataclass
class Usage:
    tasks: int = 0
    busy_seconds: float = 0.0
    worker_seconds: float = 0.0  # Workers present × time, busy or not.
    workers: int = 0  # The most at one time.


def describe(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())


def _not_the_tasks(error: BaseException) -> BaseException:
    """A fault of the machinery ends the run. As a failed trial it could change the winner."""
    if not isinstance(error, Exception):  # Ctrl-C, in a task that ran in this thread.
        return error
    cause = str(error) if isinstance(error, RunError) else f"a worker failed: {describe(error)}"
    return RunError(f"{cause}; once that is mended, the same command carries on")


class Dispatcher:
    """`tick` is called several times a second while waiting, and may raise to stop the wait."""

    def __init__(self, executor: Executor, tick: Callable[[], None] = lambda: None) -> None:
        self.executor, self.tick, self.usage = executor, tick, Usage()
        self._clock: float | None = None
        self.timeline, self.origin = Timeline({}), time.monotonic()

    def now(self) -> float:
        """Seconds since the `origin`."""
        return time.monotonic() - self.origin

    def _account(self) -> int:
        workers, now = self.executor.workers, time.perf_counter()
        self.usage.worker_seconds += workers * (now - (self._clock or now))
        self.usage.workers, self._clock = max(self.usage.workers, workers), now
        return workers

    def map(self, calls: Iterable[Call | None]) -> Iterator[Done]:
        """Results in the order they finish. Calls are drawn only as workers need them.

        None stands for no call until another has finished.
        """
        waiting = iter(calls)
        running: dict[Future[Any], Any] = {}
        # Not a SimpleQueue, which waits for ever if a signal's handler outlasts the timeout.
        finished: queue.Queue[tuple[Future[Any], float]] = queue.Queue()
        while True:
            # A few queued tasks per worker hide the round trip.
            window = 2 + 3 * self._account()
            while len(running) < window and (call := next(waiting, None)):
                future = self.executor.submit(timed, call.function, *call.args)
                running[future] = call.tag
                future.add_done_callback(lambda future: finished.put((future, self.now())))
            if not running:
                return
            try:
                future, arrived = finished.get(timeout=_POLL)
            except queue.Empty:
                self.tick()
                self.executor.check()
                continue
            if error := future.exception():
                self.tick()  # A signal or a lost cluster is the better explanation.
                self.executor.check()
                if not isinstance(error, DeadlyTask):
                    raise _not_the_tasks(error) from error
            value, seconds, worker = (error, 0.0, None) if error else future.result()
            value, error = (None, value) if isinstance(value, Exception) else (value, None)
            if worker:  # By this clock alone, since those of other nodes may differ.
                self.timeline.add(worker, self.usage.workers, arrived - seconds, arrived)
            self.usage.tasks += error is None
            self.usage.busy_seconds += seconds
            yield Done(running.pop(future), value, seconds, error)
            if finished.empty() or self.usage.tasks % window == 0:
                self.tick()
                self.executor.check()
