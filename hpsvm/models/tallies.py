"""From machines' held-out outputs to sums that add up over tasks."""

import numpy as np

from hpsvm.models.problem import Problem
from hpsvm.models.tasks import Layers, Task, TaskSums

LOSS_UNIT = 2.0**-20  # Losses are summed as whole multiples of this.
_LARGEST_SHORTFALL = 1000  # It keeps those sums within int64.


def squared_hinge(margins: np.ndarray) -> np.ndarray:
    """The loss that breaks ties between error rates."""
    return np.clip(1 - margins, 0, _LARGEST_SHORTFALL) ** 2


def _loss_sums(loss: np.ndarray) -> TaskSums:
    broken = np.isnan(loss)
    whole = np.rint(np.where(broken, 0, loss) / LOSS_UNIT).astype(np.int64)
    return {"broken": broken, "loss": whole}


class Tally:
    """Collects one task's outputs. The last axis lists the held-out rows of its folds in turn."""

    def __init__(self, problem: Problem, task: Task) -> None:
        self.problem = problem
        held = [problem.held(fold) for fold in task.folds]
        self.starts = np.cumsum([0, *map(len, held)])
        self.truth = problem.y[np.concatenate(held)]
        shape = (len(task.Cs), max(problem.classes, 1), len(self.truth))
        # One-vs-one margins are each row's own class against every other. Elsewhere they are the
        # machines' outputs.
        self.margins = np.zeros(shape, np.float32 if problem.scheme == "ovo" else np.float64)
        self.votes = np.zeros(shape if problem.scheme == "ovo" else 0, np.uint16)
        self.unconverged = np.zeros((len(task.Cs), len(held)), np.int64)

    def columns(self, position: int) -> slice:
        """Where the task's position-th fold lies on the last axis."""
        return slice(self.starts[position], self.starts[position + 1])

    def add(self, machine: int, columns: np.ndarray, outputs: np.ndarray) -> None:
        """Record one machine's outputs (Cs, columns)."""
        p, q = self.problem.machines[machine]
        if q < 0:
            self.margins[:, p, columns] = outputs
            return
        self.votes[:, p, columns] += outputs > 0
        self.votes[:, q, columns] += outputs <= 0
        for own, other, sign in ((p, q, 1), (q, p, -1)):
            mine = self.truth[columns] == own
            self.margins[:, other, columns[mine]] = sign * outputs[:, mine]

    def sums(self, task: Task) -> TaskSums:
        sums: TaskSums = {"unconverged": self.unconverged}
        if self.problem.scheme != "ovo" or self.problem.spec.metric == "roc_auc" or task.outputs:
            sums["margins"] = self.margins
        if self.problem.scheme == "ovo":
            # Margins are large, so only their loss travels. Other tasks' margins are zero here.
            mine = np.zeros((self.problem.classes,) * 2, bool)
            mine[tuple(self.problem.machines[task.machines.start : task.machines.stop].T)] = True
            counted = (mine | mine.T).astype(np.float32).take(self.truth, axis=1)
            counted *= np.arange(len(self.truth)) % task.stripe[1] == task.stripe[0]
            short = counted - self.margins
            short.clip(0, _LARGEST_SHORTFALL, out=short)
            by_row = np.einsum("ckh,ckh->ch", short, short).astype(np.float64)
            sums |= _loss_sums(np.add.reduceat(by_row, self.starts[:-1], axis=1))
            sums["votes"] = self.votes.astype(np.uint8) if len(mine) <= 256 else self.votes
        return sums


class NarrowTally:
    """The same sums for one fold of a large problem, holding only the classes of the task."""

    def __init__(self, problem: Problem, task: Task) -> None:
        self.problem, self.truth = problem, problem.y[problem.held(task.folds[0])]
        self.pairs = problem.machines[problem.tour[task.machines]]
        self.classes = np.unique(self.pairs[self.pairs >= 0])
        self.layers = np.searchsorted(self.classes, self.pairs)
        shape, voting = (len(task.Cs), len(self.classes), len(self.truth)), problem.scheme == "ovo"
        wanted = not voting or problem.spec.metric == "roc_auc" or task.outputs
        self.margins = np.zeros(shape if wanted else 0, np.float32 if voting else np.float64)
        self.votes = np.zeros(shape if voting else 0, np.min_scalar_type(problem.classes))
        self.loss = np.zeros((len(task.Cs), 1))
        self.unconverged = np.zeros((len(task.Cs), 1), np.int64)

    def add(self, columns: slice, outputs: np.ndarray) -> None:
        """Record all the machines' outputs (machines, Cs, columns)."""
        first, second = self.layers.T
        if self.problem.scheme != "ovo":
            self.margins[:, first, columns] = outputs.swapaxes(0, 1)
            return
        layer = np.eye(len(self.classes), dtype=np.float32)
        wins = np.tensordot((layer[first] - layer[second]).T, outputs > 0, 1)
        self.votes[:, :, columns] = wins.swapaxes(0, 1) + layer[second].sum(axis=0)[:, None]
        for side, sign in enumerate((1, -1)):
            machine, row = np.nonzero(self.pairs[:, [side]] == self.truth[columns])
            margins = sign * outputs[machine, :, row].T
            self.loss[:, 0] += squared_hinge(margins).sum(axis=1)
            if self.margins.size:
                self.margins[:, self.layers[machine, 1 - side], columns.start + row] = margins

    def sums(self) -> TaskSums:
        shape = (len(self.loss), max(self.problem.classes, 1), len(self.truth))
        sums: TaskSums = {"unconverged": self.unconverged}
        for name, values in (("margins", self.margins), ("votes", self.votes)):
            if values.size:
                sums[name] = Layers(shape, self.classes, values)
        return sums | (_loss_sums(self.loss) if self.votes.size else {})


def scored(task: Task, position: int, scores: np.ndarray, losses: np.ndarray) -> TaskSums:
    """The sums of a task that has scored its group's position-th fold itself."""
    both = np.zeros((2, len(task.Cs), len(task.folds), 1))
    both[:, :, position, 0] = scores, losses
    return {"scores": both[0], "losses": both[1]}
