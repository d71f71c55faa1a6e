"""Metrics, computed for all the C values of a path at once.

They equal scikit-learn's, whose input checks cost more per call than a small fit does here.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np


def confusion(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Counts (models, true class, predicted class) from `predicted` of shape (models, rows)."""
    models = len(predicted)
    cells = (np.arange(models)[:, None] * classes + truth) * classes + predicted
    return np.bincount(cells.ravel(), minlength=models * classes**2).reshape(-1, classes, classes)


def _hits(counts: np.ndarray) -> np.ndarray:
    return np.diagonal(counts, axis1=1, axis2=2)


def _mean_ratio(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    """The mean over the classes whose denominator is not zero."""
    return (numerators / np.maximum(denominators, 1)).sum(1) / (denominators > 0).sum(1)


def accuracy(counts: np.ndarray) -> np.ndarray:
    return _hits(counts).sum(1) / counts.sum((1, 2))


def balanced_accuracy(counts: np.ndarray) -> np.ndarray:
    return _mean_ratio(_hits(counts), counts.sum(2))


def macro_f1(counts: np.ndarray) -> np.ndarray:
    return _mean_ratio(2 * _hits(counts), counts.sum(2) + counts.sum(1))


def class_f1(counts: np.ndarray, positive: int) -> np.ndarray:
    """The F1 of the class with the number `positive`; zero if it is neither true nor predicted."""
    true_and_predicted = counts[:, positive].sum(1) + counts[:, :, positive].sum(1)
    return 2 * counts[:, positive, positive] / np.maximum(true_and_predicted, 1)


def kappa(counts: np.ndarray) -> np.ndarray:
    """Cohen's kappa; zero where chance alone would be always right."""
    chance = (counts.sum(2) * counts.sum(1)).sum(1) / counts.sum((1, 2)) ** 2
    return (accuracy(counts) - chance) / np.where(chance < 1, 1 - chance, 1)


def roc_area(positives: np.ndarray, negatives: np.ndarray) -> tuple[float, float]:
    """The area under the ROC curve, and its standard error by Hanley and McNeil.

    The error uses the observed Q1 and Q2, not their shortcut for exponential scores.
    """

    def beaten(scores: np.ndarray, rivals: np.ndarray) -> tuple[float, float]:
        """The chances that a random score exceeds one random rival, and two."""
        rivals = np.sort(rivals)
        below = np.searchsorted(rivals, scores, "left") / len(rivals)
        tied = np.searchsorted(rivals, scores, "right") / len(rivals) - below
        return (below + tied / 2).mean(), (below**2 + below * tied + tied**2 / 3).mean()

    area, q2 = beaten(positives, negatives)
    q1 = beaten(-negatives, -positives)[1]
    P, N = len(positives), len(negatives)
    variance = (area * (1 - area) + (P - 1) * (q1 - area**2) + (N - 1) * (q2 - area**2)) / (P * N)
    return float(area), float(np.sqrt(max(variance, 0)))


@dataclass(frozen=True)
class Metric:
    """A score, and what it is computed from.

    `function` gives one score per model. `reads` names its argument: confusion "counts" (models,
    true class, predicted class) or "errors" (models, rows). Two metrics have no such function.
    The ROC area reads the held-out "margins", and `scoring` computes it. The evidence reads the
    "fit" on all rows, and the LS-SVM family computes it.
    """

    reads: str
    function: Callable[[np.ndarray], np.ndarray] | None = None
    in_jobs: bool = True  # Whether users may ask for it by its name in `METRICS`.

    @property
    def for_classes(self) -> bool:
        return self.reads in ("counts", "margins")

    @property
    def sign(self) -> int:
        """Multiplying a score by this gives a cost, for which lower is better."""
        return 1 if self.reads == "errors" else -1


# The F1 of the first and of the second class. TuneCV picks the one whose class has the label 1.
BINARY_F1 = ("f1_first_class", "f1_second_class")
METRICS = {
    "accuracy": Metric("counts", accuracy),
    "balanced_accuracy": Metric("counts", balanced_accuracy),
    "f1_macro": Metric("counts", macro_f1),
    "kappa": Metric("counts", kappa),
    "roc_auc": Metric("margins"),
    "mse": Metric("errors", lambda errors: (errors**2).mean(1)),
    "mae": Metric("errors", lambda errors: abs(errors).mean(1)),
    "max_error": Metric("errors", lambda errors: abs(errors).max(1)),
    "median_ae": Metric("errors", lambda errors: np.median(abs(errors), axis=1)),
    "evidence": Metric("fit"),
    **{
        name: Metric("counts", partial(class_f1, positive=number), in_jobs=False)
        for number, name in enumerate(BINARY_F1)
    },
}
