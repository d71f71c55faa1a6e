"""Labels of a Gaussian classifier in single precision, for all rows on which that cannot matter.

Each kernel value is off by a few roundings of its distance, of its two points and of its sum. These
errors are independent, so an output's grows as s = √(Σ coef²·k), which the same pass adds up. Rows
that a generous multiple of s could turn are left to double precision.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import issparse

from hpsvm.fitted import Model
from hpsvm.kernels.rbf import RBF
from hpsvm.matrix import centre_of, spaced_rows, squared_norms
from hpsvm.solvers.cache import STRIP
from hpsvm.solvers.forms import FAR_CUTOFF, GAUSSIAN, Form
from hpsvm.solvers.fused import BATCH, Terms, count_votes, strip_sums
from hpsvm.solvers.lanes import WIDTH, aligned_matrix
from hpsvm.solvers.points import (
    BOX_FEATURES,
    SINGLE_REACH,
    boxes_of,
    columns_of,
    points_of,
    principal_axes,
    spatial_order,
)

_MOST_MACHINES = 10_000  # A strip's totals then take 20 MB.
_DROPPED = 1e-3  # The most that the values beyond the cutoff may add to an output.


class Screened(NamedTuple):
    """Some rows' results. The arrays are valid until the next is drawn."""

    rows: np.ndarray
    outputs: np.ndarray  # (machines, rows)
    errors: np.ndarray  # (classes, rows) for one-vs-one, where a pair has both; or (1, rows).
    labels: np.ndarray
    doubtful: np.ndarray


def can_screen(model: Model) -> bool:
    plain = (
        isinstance(model.kernel, RBF) and model.scheme != "regression" and model.sigmoids is None
    )
    if not plain or issparse(model.vectors) or not len(model.rows):
        return False
    radius = np.sqrt(squared_norms(model.vectors - centre_of(model.vectors)).max())
    in_reach = 1e-12 < radius < min(SINGLE_REACH / np.sqrt(model.kernel.gamma), 1e12)
    return bool(in_reach and len(model.bias) <= _MOST_MACHINES)


def _machines_of(model: Model, label: int) -> np.ndarray:
    """Which machine each row of `coef` belongs to, for the vectors of one class."""
    if model.scheme != "ovo":
        return np.arange(len(model.coef))
    p, q = np.triu_indices(len(model.counts), 1)
    return np.flatnonzero((p == label) | (q == label))


def _terms(coef: np.ndarray, targets: np.ndarray) -> Terms:
    """From coefficients (rows, batches × BATCH), and each batch's targets (batches, rows)."""
    by_batch = coef.reshape(len(coef), -1, BATCH).transpose(1, 0, 2)
    counts, nonzero = np.count_nonzero(by_batch, axis=2), by_batch != 0
    return Terms(
        np.r_[0, np.cumsum(np.count_nonzero(counts, axis=1))].astype(np.uint64),
        targets[counts > 0].astype(np.uint64),
        np.r_[0, np.cumsum(counts[counts > 0])].astype(np.uint64),
        np.nonzero(nonzero)[2].astype(np.uint8),
        by_batch[nonzero],
        (nonzero.any(axis=1) * np.arange(1, BATCH + 1)).max(axis=1),
    )


class Screen:
    def __init__(self, model: Model) -> None:
        self.bias, self.voting = model.bias, model.scheme == "ovo"
        self.centre, gamma = centre_of(model.vectors), model.kernel.gamma
        self.unit, vectors = abs(model.coef).max(), model.vectors - self.centre
        sizes = abs(model.coef).max(axis=0)
        self.dropped = _DROPPED * min(self.unit, 1)
        cutoff = float(np.clip(np.log(sizes.sum() / self.dropped), 1, FAR_CUTOFF))
        self.dropped = sizes.sum() * np.exp(-cutoff)
        self.form = Form(GAUSSIAN, 0, float(gamma), 0, 0.0, 0.0, 1.0, cutoff)

        # Ordering and rotating the rows pays only if many pairs lie beyond the cutoff.
        sample = vectors[spaced_rows(len(vectors), 64)]
        self.skips = np.mean(model.kernel.gram(sample, sample) < np.exp(-cutoff)) > 0.3
        self.axes = principal_axes(vectors) if self.skips else None
        vectors = self._placed(model.vectors)
        widths = np.sqrt(gamma * squared_norms(vectors).max())
        self.rounding = 2.0**-24 * (64 + 16 * widths + 2 * np.sqrt(vectors.shape[1])) * self.unit

        rows, real, targets = [], [], []
        edges = np.cumsum([0, *model.counts]) if self.voting else [0, len(vectors)]
        for label, (start, end) in enumerate(pairwise(edges)):
            order = spatial_order(vectors[start:end])
            rows.append(np.r_[start + order, np.full(-len(order) % BATCH, end - 1)])
            real.append(np.arange(len(rows[-1])) < len(order))
            targets += [np.r_[_machines_of(model, label), len(self.bias) + label]] * (
                len(rows[-1]) // BATCH
            )
        coef = np.vstack([model.coef / self.unit, (sizes / self.unit) ** 2]).astype(np.float32)
        self.vectors, self.totals = vectors[np.concatenate(rows)], len(self.bias) + len(rows)
        self.terms = _terms(coef[:, np.concatenate(rows)] * np.concatenate(real), np.array(targets))

    def _placed(self, X: np.ndarray) -> np.ndarray:
        placed = np.empty(X.shape, np.float32)
        with np.errstate(over="ignore"):
            if self.axes is None:
                np.subtract(X, self.centre, out=placed)
            else:
                placed[:] = (X - self.centre) @ self.axes
        return np.clip(placed, -1e17, 1e17, out=placed)

    def __call__(self, X: np.ndarray) -> Iterator[Screened]:
        points, machines = points_of(self._placed(X), np.float32), len(self.bias)
        order = spatial_order(points.values) if self.skips else np.arange(len(X))
        columns = columns_of(points, order)
        boxes = boxes_of(columns, int(min(X.shape[1], BOX_FEATURES) * self.skips))
        totals = aligned_matrix(np.empty(self.totals * STRIP + WIDTH), self.totals, STRIP)
        for strip in range(len(boxes)):
            strip_sums(self.form, self.vectors, self.terms, columns, boxes, strip, totals)
            outputs, errors = (
                totals[:machines],
                self.rounding * np.sqrt(totals[machines:]) + self.dropped,
            )
            outputs *= self.unit
            outputs += self.bias[:, None]
            if self.voting:
                labels, doubtful = count_votes(outputs, errors)
            else:
                labels = outputs.argmax(axis=0)
                doubtful = (outputs >= outputs.max(axis=0) - 2 * errors).sum(axis=0) > 1
            count = len(rows := order[STRIP * strip : STRIP * (strip + 1)])
            yield Screened(
                rows, outputs[:, :count], errors[:, :count], labels[:count], doubtful[:count]
            )
