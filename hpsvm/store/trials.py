"""The table of trials. It is also the memory that lets a replayed search skip finished work."""

from typing import Self

import h5py
import numpy as np

from hpsvm.search.protocol import rounded
from hpsvm.search.space import Point

PARAMETERS = ("C", "coef0", "degree", "delta", "epsilon", "gamma", "lag", "nu")
STATUSES = ("ok", "running", "cut_short", "unconverged", "failed")
OK, RUNNING, CUT_SHORT, UNCONVERGED, FAILED = range(5)

_PER_FOLD = {
    "fold_scores": "f8",  # NaN until the fold is finished.
    "fold_losses": "f8",
    "fold_seconds": "f8",
    "fold_support": "i8",
    "fold_converged": "?",
}


class Trials:
    """One row per point, in the order the search asked. `sign` × score is a cost."""

    def __init__(self, folds: int, sign: int) -> None:
        self.folds, self.sign = folds, sign
        fields = [("kernel", "S16"), ("asked", "i4"), ("round", "i4"), ("failed", "?")]
        fields += [(name, "f8") for name in (*PARAMETERS, "finished")]
        self._rows = np.zeros(
            64, [*fields, *((n, kind, (folds,)) for n, kind in _PER_FOLD.items())]
        )
        self.points: list[Point] = []
        self.index: dict[Point, int] = {}
        self.causes: dict[int, str] = {}

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, column: str) -> np.ndarray:
        return self._rows[column][: len(self)]

    def add(self, point: Point) -> int:
        row = self.index[point] = len(self)
        if row == len(self._rows):
            self._rows = np.concatenate([self._rows, np.zeros_like(self._rows)])
        self.points.append(point)
        values, entry = dict(point), self._rows[row]
        entry["kernel"] = values["kernel"]
        entry["fold_scores"] = entry["fold_losses"] = np.nan
        for name in PARAMETERS:
            entry[name] = values.get(name, np.nan)
        return row

    def inherit(self, row: int, earlier: "Trials") -> None:
        """Take over what an earlier run computed for this point. Failures are tried again."""
        if (source := earlier.index.pop(self.points[row], None)) is not None:
            for name in (*_PER_FOLD, "finished"):
                self[name][row] = earlier[name][source]

    def fail(self, row: int, cause: str) -> None:
        self["failed"][row] = True
        self.causes.setdefault(row, cause)

    def started(self) -> np.ndarray:
        """The rows that have something to show."""
        return np.flatnonzero(self["failed"] | ~np.isnan(self["fold_scores"]).all(axis=1))

    def statuses(self, searching: bool = False) -> np.ndarray:
        """Indices into STATUSES."""
        finished = (~np.isnan(self["fold_scores"])).sum(axis=1)
        cases = {
            FAILED: self["failed"],
            RUNNING: searching & (finished < self["asked"]),
            CUT_SHORT: np.minimum(finished, self["asked"]) < self.folds,
            UNCONVERGED: ~self["fold_converged"].all(axis=1),
        }
        return np.select(list(cases.values()), list(cases), OK)

    def scores(self) -> np.ndarray:
        """The mean over the folds, or NaN if the trial is incomplete."""
        complete = np.isin(self.statuses(), (OK, UNCONVERGED))
        return np.where(complete, self["fold_scores"].mean(axis=1), np.nan)

    def best(self, among: int | None = None) -> int | None:
        """The winner: by score, then by held-out loss, then by smoothness.

        A trial that did not converge can win only if no other is complete.
        """
        statuses = self.statuses()
        status = among if among is not None else OK if (statuses == OK).any() else UNCONVERGED
        rows = np.flatnonzero(statuses == status)
        if not len(rows):
            return None
        for costs in (self.sign * self["fold_scores"], self["fold_losses"]):
            means = costs[rows].mean(axis=1)
            near = np.flatnonzero(means <= means.min() + 1e-10 * abs(means.min()))
            rows = rows[[k for k in near if rounded(means[k]) == rounded(means.min())]]
        keys = (
            -self["epsilon"],
            self["gamma"],
            -self["nu"],
            self["C"],
            self["degree"],
            self["lag"],
        )
        return int(rows[np.lexsort([np.nan_to_num(key[rows]) for key in keys])[0]])

    def write(self, group: h5py.Group, rows: np.ndarray, searching: bool) -> None:
        for name in ("kernel", *PARAMETERS, "round", "finished", *_PER_FOLD):
            group[name] = self[name][rows]
        group["score"] = self.scores()[rows]
        group["seconds"] = self["fold_seconds"][rows].sum(axis=1)
        group["status"] = np.array(STATUSES, "S")[self.statuses(searching)[rows]]
        causes = {row: cause[:200].encode() for row, cause in self.causes.items()}
        column = np.zeros(len(self), f"S{max(map(len, causes.values()), default=1)}")
        column[list(causes)] = list(causes.values())
        group["cause"] = column[rows]

    def read(self, group: h5py.Group) -> Self:
        """Append a stored table's points and folds."""
        first = len(self)
        columns = {name: group[name][:].tolist() for name in PARAMETERS if name in group}
        for k, kernel in enumerate(group["kernel"][:]):
            values = [(n, column[k]) for n, column in columns.items() if not np.isnan(column[k])]
            self.add(tuple(sorted([*values, ("kernel", kernel.decode())])))
        for name in _PER_FOLD:
            self[name][first:] = group[name][:]
        self["finished"][first:] = group.get("finished", 0)
        self["asked"][first:] = self.folds
        return self
