"""Many runs at once. A run is a generator of rounds, and goes on when its round is over."""

import heapq
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from hpsvm.engine.dispatch import Call, Dispatcher, Done

T = TypeVar("T")


class Round(NamedTuple):
    calls: Iterator[Call | None]  # None stands for no call until another has finished.
    take: Callable[[Done], None]


Steps = Generator[Round, None, T]


@dataclass(order=True)
class Flow:
    number: int
    steps: Steps[Any] = field(compare=False)
    round: Round | None = field(default=None, compare=False)
    running: int = 0  # Calls that were drawn, and are not done.
    drawn: Call | None = field(default=None, compare=False)  # But not yet handed out.
    queued: bool = True
    over: bool = False

    def draw(self) -> Call | None:
        """Its next call, from the next round if this one is over."""
        if call := self.drawn:
            self.drawn = None
            return call
        while not (self.round and (call := next(self.round.calls, None))):
            if self.running:
                return None
            self.round = next(self.steps, None)
            if not self.round:
                self.over = True
                return None
        self.running += 1
        return call._replace(tag=(self, call.tag))


def interleave(dispatcher: Dispatcher, runs: Iterable[Steps[Any]]) -> None:
    """Earlier runs go first, and a new one starts only when the others have nothing to hand out."""
    unstarted = (Flow(*both) for both in enumerate(runs))
    ready: list[Flow] = []
    running = 0

    def next_call() -> Call | None:
        nonlocal running
        while True:
            if not ready and (flow := next(unstarted, None)):
                ready.append(flow)
            if not ready:
                return None
            if call := ready[0].draw():
                running += 1
                return call
            heapq.heappop(ready).queued = False

    with closing(dispatcher.map(iter(next_call, object()))) as finished:
        for done in finished:
            flow, tag = done.tag
            flow.running, running = flow.running - 1, running - 1
            flow.round.take(done._replace(tag=tag))
            if not flow.running:  # Before a signal is heeded, or the round's result would be lost.
                flow.drawn = flow.draw()
            if not flow.over and not flow.queued:
                heapq.heappush(ready, flow)
                flow.queued = True
            if not (running or any(not each.over for each in ready)):
                if not (flow := next(unstarted, None)):
                    return
                heapq.heappush(ready, flow)


def complete(dispatcher: Dispatcher, steps: Steps[T]) -> T:
    results: list[T] = []

    def run() -> Steps[None]:
        results.append((yield from steps))

    interleave(dispatcher, [run()])
    return results[0]
