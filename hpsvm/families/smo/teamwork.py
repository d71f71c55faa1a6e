"""A large solve in a team: its passes divided among the members, and its state reported.

The columns are dealt to the members in short runs of tiles, which spreads those near a narrow
kernel's working set evenly. Each member caches the kernel rows over its own columns.
"""

import time
from dataclasses import dataclass
from math import sqrt

import numpy as np

from hpsvm.cluster.post import Address
from hpsvm.cluster.team import Leader
from hpsvm.solvers.lanes import WIDTH
from hpsvm.solvers.passes import Change, OwnPasses, Room, Target
from hpsvm.solvers.shrinking import Decomposition

_TYPICAL_CHANGE = 200  # Rows in a round.
_FEWEST_TILES, _RUNS = 4, 24  # For one member: its tiles, and its runs of them if there are many.
_SETTLE = 0.3  # Seconds between new divisions of one target, each of which empties the caches.
# The leader waits for a helper so many times as long as its own part took, and some seconds more.
_PATIENCE, _LEAST_WAIT = 3, 1.0

Question = tuple[bool, Target | None, Change]  # Whether it is lasting; the target, if it is new.


def best_size(seconds: float, most: int, latency: float, overhead: float) -> int:
    """The number of members that is quickest at a pass that takes one of them so long."""
    size = max(min(round(sqrt(seconds / overhead)), most), 1)
    return size if seconds / size + latency + size * overhead < seconds else 1


def deal(target: Target, size: int) -> list[np.ndarray]:
    """Each member's tiles. Close tiles are quicker together, so runs are as long as stays fair."""
    tiles = len(target.points) // WIDTH
    run = min(max(tiles // (_RUNS * size), 1), WIDTH)
    table = np.arange(-(-tiles // (run * size)) * run * size).reshape(-1, size, run)
    return [own[own < tiles] for own in table.swapaxes(0, 1)]


def part_of(target: Target, tiles: np.ndarray) -> Target:
    return Target(target.points.reshape(-1, WIDTH)[tiles].ravel(), target.rows, target.room)


@dataclass
class _Division:
    target: Target
    helpers: list[Address]
    tiles: list[np.ndarray]  # The leader's, and each helper's.
    own: Target
    checked: float  # When it was last found good.


class TeamPasses:
    """The leader's `Passes`. `spare` must have no rows cached: it stands in for late helpers."""

    def __init__(self, own: OwnPasses, spare: OwnPasses, leader: Leader) -> None:
        self._own, self._spare, self._leader = own, spare, leader
        self._divisions: dict[bool, _Division] = {}
        self._pace = 1e-9  # Seconds per kernel entry, lately.

    @property
    def lasting_entries(self) -> int:
        return self._own.lasting_entries * (1 + len(self._leader.helpers))

    def _size(self, target: Target, change: Change) -> int:
        post, width = self._leader.mailbox.post, len(target.points)
        seconds = self._pace * width * max(len(change.rows), _TYPICAL_CHANGE)
        most = min(1 + len(self._leader.helpers), width // (WIDTH * _FEWEST_TILES))
        return best_size(seconds, most, post.latency, post.overhead)

    def _holds(self, division: _Division, target: Target, change: Change) -> bool:
        """Whether a division can stay: it has lost no member, and would not gain much by more."""
        helpers, now = self._leader.helpers, time.monotonic()
        if division.target is not target or not set(division.helpers) <= set(helpers):
            return False
        if now - division.checked < _SETTLE and (division.helpers or not helpers):
            return True
        division.checked = now
        return self._size(target, change) < 1.15 * (1 + len(division.helpers))

    def _ask(self, target: Target, change: Change) -> _Division:
        lasting = target.room == Room.LASTING
        if (division := self._divisions.get(lasting)) and self._holds(division, target, change):
            if division.helpers:
                self._leader.ask([(division.helpers, (lasting, None, change))])
            return division
        size = self._size(target, change)
        helpers, tiles = self._leader.helpers[: size - 1], deal(target, size)
        self._leader.ask(
            ([helper], (lasting, part_of(target, own), change))
            for helper, own in zip(helpers, tiles[1:], strict=True)
        )
        own = part_of(target, tiles[0]) if helpers else target
        division = _Division(target, helpers, tiles, own, time.monotonic())
        self._divisions[lasting] = division
        return division

    def sums(self, target: Target, change: Change) -> np.ndarray:
        division, start = self._ask(target, change), time.monotonic()
        own, seconds = self._own.sums(division.own, change), time.monotonic() - start
        self._pace += (seconds / max(len(own) * len(change.rows), 10**5) - self._pace) / 8
        if not division.helpers:
            return own
        deadline = time.monotonic() + _PATIENCE * seconds + _LEAST_WAIT
        sums = np.empty((len(target.points) // WIDTH, WIDTH))
        sums[division.tiles[0]] = own.reshape(-1, WIDTH)
        for helper, tiles in zip(division.helpers, division.tiles[1:], strict=True):
            if (answer := self._leader.answer_of(helper, deadline)) is None:
                part = part_of(target, tiles)._replace(room=Room.HALF)
                answer = self._spare.sums(part, change._replace(cached=False)).tobytes()
                self._divisions.clear()  # That helper may have missed its part.
            sums[tiles] = np.frombuffer(answer).reshape(-1, WIDTH)
        return sums.ravel()


class Answers:
    """A helper's side of `TeamPasses`."""

    def __init__(self, own: OwnPasses) -> None:
        self._own = own
        self._targets: dict[bool, Target] = {}

    def __call__(self, question: Question) -> bytes:
        lasting, target, change = question
        if target:
            self._targets[lasting] = target
        return self._own.sums(self._targets[lasting], change).tobytes()


class Journal:
    """Runs a task's solves, of which about so many are `expected`, and skips what was saved.

    The task itself is replayed from its start, so only the solves need saving.
    """

    def __init__(self, leader: Leader, expected: int) -> None:
        self._leader, self._expected, self._finished = leader, expected, 0

    def run(self, decomposition: Decomposition) -> None:
        leader, name = self._leader, decomposition.fingerprint()
        fresh = False  # Whether it has got beyond what is saved.

        def done() -> float:
            return min((self._finished + decomposition.progress()) / self._expected, 0.99)

        while True:
            leader.read_mail()
            if name in leader.saved:
                decomposition.restore(leader.saved.pop(name))
                fresh = False
            if (due := leader.checkpoint_due) and fresh:
                leader.keep(name, decomposition.snapshot())
            leader.report(done, due)
            if not decomposition.step():
                break
            fresh = True
        if fresh:
            leader.keep(name, decomposition.snapshot())
        self._finished += 1
