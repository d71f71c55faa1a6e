"""Scoring a fold a block of rows at a time, where a `Tally` of its outputs would be too large."""

import numpy as np

from hpsvm.problem import Problem
from hpsvm.scoring.scores import mean_roc_area
from hpsvm.scoring.tally import scored, squared_hinge
from hpsvm.tasks import Task, TaskSums
from hpsvm.validation.metrics import METRICS, confusion


class RunningScore:
    """One fold's score from its outputs a block at a time. Most metrics need not keep them."""

    def __init__(self, problem: Problem, task: Task, position: int) -> None:
        self.problem, self.task, self.position = problem, task, position
        self.metric, self.truth = (
            METRICS.get(problem.spec.metric),
            problem.y[problem.held(task.folds[position])],
        )
        self.keeps = task.outputs or not self.metric or self.metric.reads != "counts"
        self.margins: list[np.ndarray] = []
        self.counts = np.zeros((len(task.Cs), problem.classes, problem.classes), np.int64)
        self.loss = np.zeros(len(task.Cs))

    def add(self, truth: np.ndarray, outputs: np.ndarray) -> None:
        """`outputs` is (Cs, machines, rows), of one machine or of one-vs-all."""
        classes, binary = self.problem.classes, self.problem.scheme == "ovo"
        if self.keeps:
            self.margins.append(np.hstack([-outputs, outputs]) if binary else outputs)
        if not classes:
            self.loss += ((outputs[:, 0] - truth) ** 2).sum(axis=1)
            return
        outputs = np.hstack([outputs, -outputs]) if binary else outputs
        own = np.arange(classes)[:, None] == truth
        self.loss += squared_hinge(np.where(own, outputs, -outputs)).mean(axis=1).sum(axis=1)
        self.counts += confusion(truth, outputs.argmax(axis=1), classes)

    def sums(self) -> TaskSums:
        problem, task, metric = self.problem, self.task, self.metric
        margins: np.ndarray = np.concatenate(self.margins, axis=2) if self.keeps else np.empty(0)
        if task.outputs or not metric:
            ends = np.cumsum([len(problem.held(fold)) for fold in task.folds])
            around = ends[self.position] - len(self.truth), ends[-1] - ends[self.position]
            return {"margins": np.pad(margins, ((0, 0), (0, 0), around))}
        if not metric.function:
            scores = np.array([mean_roc_area(problem.scheme, self.truth, each) for each in margins])
        else:
            scores = metric.function(self.counts if problem.classes else margins[:, 0] - self.truth)
        return scored(task, self.position, scores, self.loss / len(self.truth))
