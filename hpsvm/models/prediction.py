"""Applying a model, a block of rows at a time and in double precision."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.sparse import issparse

from hpsvm.fitted import Model, Scaling
from hpsvm.matrix import Matrix, as_dense, as_sparse, bytes_of, centre_of, values_per_row
from hpsvm.models import probability
from hpsvm.needs import MemoryNeed
from hpsvm.validation.curves import LEVELS

_BLOCK_ENTRIES = 1 << 18  # Kernel values at a time: two megabytes, which stay in cache.
_VECTORS = 2048  # At a time.


def _combine(model: Model, values_of: Callable[[slice], np.ndarray], width: int) -> np.ndarray:
    """Each machine's coefficients times values (vectors, width): shape (machines, width)."""
    counts = model.counts if model.scheme == "ovo" else [len(model.rows)]
    edges, by_class = np.cumsum([0, *counts]), np.zeros((len(counts), len(model.coef), width))
    for start in range(0, edges[-1], _VECTORS):
        values = values_of(slice(start, start + _VECTORS))
        for own, (a, b) in enumerate(pairwise(np.clip(edges, start, start + _VECTORS).tolist())):
            if a < b:
                by_class[own] += model.coef[:, a:b] @ values[a - start : b - start]
    if model.scheme != "ovo":
        return np.asarray(by_class[0])
    p, q = np.triu_indices(len(counts), 1)
    return np.asarray(by_class[p, q - 1] + by_class[q, p])


def linear_weights(model: Model) -> np.ndarray:
    """(machines, features), for a linear kernel."""
    vectors, ones = model.vectors, np.ones((len(model.rows), 1))
    if issparse(vectors):
        return _combine(model, vectors.__getitem__, vectors.shape[1])
    # Most machines' coefficients sum to zero, and far from the origin their rounding would show.
    centre = centre_of(vectors) if len(ones) else np.zeros(vectors.shape[1])
    totals = _combine(model, ones.__getitem__, 1)
    totals[abs(totals) < 1e-10 * abs(model.coef).max(initial=0)] = 0
    return np.asarray(
        _combine(model, (vectors - centre).__getitem__, len(centre)) + totals * centre
    )


def _kernel_sums(model: Model) -> Callable[[Matrix], np.ndarray]:
    kernel = model.kernel
    if kernel.precomputed:
        return lambda X: _combine(model, lambda own: X[:, model.rows[own]].T, len(X))
    if kernel.linear and not issparse(model.vectors):
        weights = linear_weights(model)
        return lambda X: weights @ X.T
    starts = range(0, len(model.rows), _VECTORS)
    parts = {start: kernel.against(model.vectors[start : start + _VECTORS]) for start in starts}
    return lambda X: _combine(model, lambda own: parts[own.start](X), X.shape[0])


def evaluator(model: Model) -> Callable[[Matrix], np.ndarray]:
    """From a block of rows to every machine's output: (rows, machines)."""
    sums, kernel = _kernel_sums(model), model.kernel

    def evaluate(X: Matrix) -> np.ndarray:
        values = (sums(X) + model.bias[:, None]).T
        # Without a bias, a far row's outputs rest on kernel values that are below the usual floor.
        if kernel.radial and len(far := np.flatnonzero((abs(values) < 1e-30).any(axis=1))):
            exact = _combine(
                model, lambda own: kernel.exact_gram(model.vectors[own], X[far]), len(far)
            )
            values[far] = exact.T + model.bias
        return values

    return evaluate


def _blocks(model: Model, X: Matrix) -> Iterator[np.ndarray]:
    evaluate, form = evaluator(model), as_sparse if issparse(model.vectors) else as_dense
    widest = max(min(len(model.rows), _VECTORS), 2 * len(model.bias), values_per_row(X))
    size = max(128, _BLOCK_ENTRIES // widest)
    for start in range(0, max(X.shape[0], 1), size):
        yield evaluate(form(X[start : start + size]))


def outputs(model: Model, X: Matrix) -> np.ndarray:
    """Every machine's output: (rows, machines)."""
    return np.concatenate(list(_blocks(model, X)))


def probabilities(model: Model, X: Matrix) -> np.ndarray:
    """(rows, classes), for a calibrated model."""
    return np.concatenate([probability.of_outputs(model, values) for values in _blocks(model, X)])


def labelled_probabilities(model: Model, X: Matrix) -> np.ndarray:
    """The same after a column of the class numbers that `predict` gives."""
    decide = decider(model)
    blocks = _blocks(model, X)
    return np.vstack([np.c_[decide(each), probability.of_outputs(model, each)] for each in blocks])


def pair_signs(classes: int) -> np.ndarray:
    """(machines, classes): +1 for a one-vs-one machine's first class and −1 for its second."""
    p, q = np.triu_indices(classes, 1)
    return np.eye(classes, dtype=np.float32)[p] - np.eye(classes, dtype=np.float32)[q]


def votes(values: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """(rows, classes): the one-vs-one machines won by each class."""
    return (values > 0).astype(np.float32) @ signs + np.arange(signs.shape[1], dtype=np.float32)


def decider(model: Model) -> Callable[[np.ndarray], np.ndarray]:
    """From outputs to values or class numbers. As in LIBSVM, tied votes go to the first class."""
    if model.scheme == "regression":
        return lambda values: values[:, 0]
    if model.sigmoids is not None and (model.factors is None or len(model.factors)):
        factors = 1 if model.factors is None else model.factors
        return lambda values: (probability.of_outputs(model, values) * factors).argmax(axis=1)
    if model.scheme == "ova":
        return lambda values: values.argmax(axis=1)
    signs = pair_signs(len(model.counts))
    return lambda values: votes(values, signs).argmax(axis=1)


def predict(model: Model, X: Matrix) -> np.ndarray:
    return np.concatenate(list(map(decider(model), _blocks(model, X))))


def graded_votes(values: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """One-vs-one votes, with a lead of less than ±1/3 that orders equal votes and no others."""
    lead = values @ signs
    return np.asarray(votes(values, signs) + lead / (3 * (abs(lead) + 1)))


def decision_values(model: Model, X: Matrix, by_pair: bool = False) -> np.ndarray:
    """As in scikit-learn: (rows,) for two classes, else (rows, classes) or (rows, pairs)."""
    values = outputs(model, X)
    if len(model.counts) == 2:
        return -values[:, 0]
    if model.scheme == "ova" or by_pair:
        return values
    return graded_votes(values, pair_signs(len(model.counts)))


def predict_with_levels(model: Model, X: Matrix) -> tuple[np.ndarray, ...]:
    """Class numbers; how likely each class is, for ROC curves; and the first machine's output."""
    decide, signs, parts = decider(model), pair_signs(len(model.counts)), []
    for values in _blocks(model, X):
        if model.sigmoids is not None:
            shares = probability.of_outputs(model, values)
        elif model.scheme == "ova":
            shares = (1 + values / (1 + abs(values))) / 2
        else:
            shares = (graded_votes(values, signs) + 0.5) / signs.shape[1]
        parts.append((decide(values), np.uint16(shares * (LEVELS - 1)), values[:, 0]))
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def predict_with_confidence(model: Model, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Class numbers, and from 0 to 100 the winner's probability if the model is calibrated.

    Otherwise it is the winner's smallest margin over a rival: 100 is on or beyond the margin,
    and 0 on a boundary or beaten in some pair.
    """
    if model.sigmoids is not None:
        found = labelled_probabilities(model, X)
        labels = found[:, 0].astype(int)
        return labels, np.rint(100 * found[np.arange(len(labels)), 1 + labels]).astype(np.uint8)
    signs, winners, margins = pair_signs(len(model.counts)), [], []
    for values in _blocks(model, X):
        if model.scheme == "ova":
            winners.append(values.argmax(axis=1))
            margins.append(np.diff(np.sort(values, axis=1)[:, -2:])[:, 0] / 2)
        else:
            winners.append(votes(values, signs).argmax(axis=1))
            sides = signs.T[winners[-1]]
            margins.append((values * sides).min(axis=1, where=sides != 0, initial=1))
    confidence = np.rint(100 * np.clip(np.concatenate(margins), 0, 1)).astype(np.uint8)
    return np.concatenate(winners), confidence


def ready(model: Model, scaling: Scaling, X: Matrix) -> tuple[Model, Matrix]:
    """The model and the scaled rows, for rows that may have features unseen in training.

    Those were zero in every support vector, which is how LIBSVM counts them. A scaling cannot be
    fitted on them, so with one they are dropped, as svm-scale drops them.
    """
    if model.kernel.precomputed:
        return model, X
    if scaling.columns is not None:
        return model, scaling.apply(as_sparse(X))
    width, X = len(scaling.offset), as_dense(X)
    if X.shape[1] > width and scaling.method == "none":
        return replace(model, vectors=np.pad(model.vectors, ((0, 0), (0, X.shape[1] - width)))), X
    return model, scaling.apply(X[:, :width])


def prediction_need(model: Model) -> MemoryNeed:
    size = 5 * bytes_of(model.vectors) + model.coef.nbytes + 50_000_000
    return MemoryNeed(size, f"a model of {len(model.rows):,} support vectors", "use more memory")
