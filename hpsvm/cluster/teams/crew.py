"""Independent questions, divided among a task's threads and its team."""

import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from hpsvm.cluster.context import Context
from hpsvm.cluster.post import Address

_WAVE = 0.7  # Seconds. Between waves, a task can report, be saved, and gain helpers.
# The leader waits for a helper so many times as long as its own part took, and some seconds more.
_PATIENCE, _LEAST_WAIT = 3, 3.0


class Crew:
    """A crew answers questions on a subject, by the pure function that `prepare` gives for it.

    So it makes no difference who answers, and the leader stands in for a helper that is late.
    Questions on one *topic* go to one member while that stays, which can so keep its earlier work.
    """

    def __init__(self, prepare: Callable[[Any], Callable[[Any], Any]], context: Context) -> None:
        self._prepare, self._context = prepare, context
        self._seconds: dict[type, float] = {}  # What each kind of question has lately taken.
        self._keepers: dict[Hashable, Address | None] = {}  # Of the topics. None is the leader.

    def answer_all(self, subject: Any, questions: Sequence[Any]) -> list[Any]:
        """Answer on this worker's threads. A helper does nothing else."""
        answer, threads = self._prepare(subject), min(self._context.threads(), len(questions))
        if threads < 2:
            return list(map(answer, questions))
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(answer, questions))

    @property
    def _members(self) -> list[Address | None]:
        return [None, *(self._context.leader.helpers if self._context.leader else ())]

    def is_known(self, topic: Hashable) -> bool:
        """Tell whether a member that is still here has answered on a topic."""
        return topic in self._keepers and self._keepers[topic] in self._members

    def _deal(self, count: int, topics: Sequence[Hashable]) -> dict[Address | None, list[int]]:
        """Return the numbers of each member's questions."""
        members, shares = self._members[:count], defaultdict(list)
        for k in range(count):
            if topics and topics[k] in self._keepers:
                shares[self._keepers[topics[k]] if self.is_known(topics[k]) else None].append(k)
            else:  # The leader comes last, so that its share is the smallest.
                shares[members[(k + 1) % len(members)]].append(k)
        return shares

    def _wave(
        self, subject: Any, questions: Sequence[Any], topics: Sequence[Hashable]
    ) -> list[Any]:
        leader, start = self._context.leader, time.monotonic()
        shares, answers = self._deal(len(questions), topics), [None] * len(questions)

        def take(member: Address | None, numbers: list[int], given: list[Any] | None) -> None:
            found = given or self.answer_all(subject, [questions[k] for k in numbers])
            for k, answer in zip(numbers, found, strict=True):
                answers[k] = answer
                if topics:
                    self._keepers[topics[k]] = member if given else None

        asked = {helper: numbers for helper, numbers in shares.items() if helper}
        if leader and asked:
            leader.ask(
                ([helper], (subject, [questions[k] for k in numbers]))
                for helper, numbers in asked.items()
            )
        take(None, shares[None], None)
        seconds = time.monotonic() - start
        if shares[None]:
            self._seconds[type(questions[0])] = seconds / len(shares[None])
        deadline = time.monotonic() + _PATIENCE * seconds + _LEAST_WAIT
        for helper, numbers in asked.items():
            take(helper, numbers, leader.answer_of(helper, deadline) if leader else None)
        return answers

    def waves(
        self, subject: Any, questions: Sequence[Any], topics: Sequence[Hashable] = ()
    ) -> Iterator[list[tuple[Any, Any]]]:
        """Yield the questions, all of one kind, with their answers: in order, some at a time.

        The `topics`, if any, are one for each question.
        """
        while questions:
            each = _WAVE / max(self._seconds.get(type(questions[0]), _WAVE), 1e-6)
            count = len(self._members) * max(int(each), self._context.threads())
            some, questions = questions[:count], questions[count:]
            yield list(zip(some, self._wave(subject, some, topics[:count]), strict=True))
            topics = topics[count:]
