"""When each worker was busy, in a table whose size does not grow with the tasks."""

from collections.abc import Hashable

import numpy as np

_SLOTS, _SHORTEST = 512, 0.002


class Timeline:
    """Per lane and slot of time, the seconds that were busy, and those of them spent as a helper.

    Slots double in length as the job goes on.
    """

    def __init__(self, views: dict[str, np.ndarray]) -> None:
        self.slot = float(views.get("slot_seconds", _SHORTEST))
        busy = views.get("busy", np.empty((0, _SLOTS)))
        both = np.stack([busy, views.get("helping", np.zeros_like(busy))], axis=1)
        self.lanes = list(both.astype(float))
        self._lane_of: dict[Hashable, int] = {}
        self._ends: list[float] = []  # Of each lane's last task in this run.

    def add(
        self, worker: Hashable, workers: int, start: float, end: float, helping: bool = False
    ) -> None:
        """A new worker takes over the longest idle lane, once there is a lane for each."""
        if worker not in self._lane_of:
            full = len(self._ends) >= max(workers, 1)
            self._lane_of[worker] = int(np.argmin(self._ends)) if full else len(self._ends)
            self._ends += [] if full else [end]
            self.lanes += [np.zeros((2, _SLOTS))] * (len(self._ends) > len(self.lanes))
        while end >= self.slot * _SLOTS:
            for lane in self.lanes:
                lane[:, : _SLOTS // 2], lane[:, _SLOTS // 2 :] = lane[:, ::2] + lane[:, 1::2], 0
            self.slot *= 2
        number, start = self._lane_of[worker], max(start, 0)
        self._ends[number], first, last = end, int(start / self.slot), int(end / self.slot)
        for row in self.lanes[number][: 1 + helping]:
            row[first : last + 1] += self.slot
            row[first] -= start - first * self.slot
            row[last] -= (last + 1) * self.slot - end

    def views(self) -> dict[str, np.ndarray]:
        busy, helping = np.array(self.lanes, np.float32).reshape(-1, 2, _SLOTS).swapaxes(0, 1)
        views = {"busy": busy, "slot_seconds": np.array(self.slot)}
        return views | {"helping": helping} if helping.any() else views
