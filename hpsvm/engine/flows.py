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
                return None
        self.running += 1
        return call._replace(tag=(self, call.tag))


def interleave(dispatcher: Dispatcher, runs: Iterable[Steps[Any]]) -> None:
    """Earlier runs go first, and a new one starts only when the others have nothing to hand out."""
    unstarted = (Flow(*both) for both in enumerate(runs))
    ready: list[Flow] = []

    def calls() -> Iterator[Call | None]:
        while True:
            if not ready and (flow := next(unstarted, None)):
                ready.append(flow)
            if not ready:
                yield None
            elif call := ready[0].draw():
                yield call
            else:
                heapq.heappop(ready).queued = False

    with closing(dispatcher.map(calls())) as finished:
        for done in finished:
            flow, tag = done.tag
            flow.running -= 1
            flow.round.take(done._replace(tag=tag))
            if not flow.running:  # Before a signal is heeded, or the round's result would be lost.
                flow.drawn = flow.draw()
            if not flow.queued:
                heapq.heappush(ready, flow)
                flow.queued = True


def complete(dispatcher: Dispatcher, steps: Steps[T]) -> T:
    results: list[T] = []

    def run() -> Steps[None]:
        results.append((yield from steps))

    interleave(dispatcher, [run()])
    return results[0]
