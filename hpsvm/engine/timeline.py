"""When each worker was busy, in a table whose size does not grow with the tasks."""

from collections.abc import Hashable

import numpy as np

_SLOTS, _SHORTEST = 512, 0.002


class Timeline:
    """Busy seconds per lane and slot of time. Slots double in length as the job goes on."""

    def __init__(self, views: dict[str, np.ndarray]) -> None:
        self.slot = float(views.get("slot_seconds", _SHORTEST))
        self.lanes = list(views.get("busy", np.empty((0, _SLOTS))).astype(float))
        self._lane_of: dict[Hashable, int] = {}
        self._ends: list[float] = []  # Of each lane's last task in this run.

    def add(self, worker: Hashable, workers: int, start: float, end: float) -> None:
        """A new worker takes over the longest idle lane, once there is a lane for each."""
        if worker not in self._lane_of:
            full = len(self._ends) >= max(workers, 1)
            self._lane_of[worker] = int(np.argmin(self._ends)) if full else len(self._ends)
            self._ends += [] if full else [end]
            self.lanes += [np.zeros(_SLOTS)] * (len(self._ends) > len(self.lanes))
        while end >= self.slot * _SLOTS:
            self.lanes = [
                np.r_[lane[::2] + lane[1::2], np.zeros(_SLOTS // 2)] for lane in self.lanes
            ]
            self.slot *= 2
        lane, start = self._lane_of[worker], max(start, 0)
        self._ends[lane] = end
        for k in range(int(start / self.slot), int(end / self.slot) + 1):
            self.lanes[lane][k] += min(end, (k + 1) * self.slot) - max(start, k * self.slot)

    def views(self) -> dict[str, np.ndarray]:
        busy = np.array(self.lanes, np.float32).reshape(-1, _SLOTS)
        return {"busy": busy, "slot_seconds": np.array(self.slot)}
