"""Applying a model, a block of rows at a time and in double precision."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from hpsvm.fitted import Model, Scaling
from hpsvm.solvers.kernels import gaussian, gram, left_factor, right_factor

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
    """(machines, features), for a linear kernel. Coefficients sum to zero, so centring is free."""
    centred = model.vectors - model.vectors.sum(axis=0) / max(len(model.rows), 1)
    return _combine(model, centred.__getitem__, centred.shape[1])


def _evaluator(model: Model) -> Callable[[np.ndarray], np.ndarray]:
    kernel = model.kernel
    if kernel.name == "linear" or not len(model.vectors):
        weights = linear_weights(model)
        return lambda X: weights @ X.T
    if kernel.name != "rbf":
        return lambda X: _combine(model, lambda own: gram(kernel, model.vectors[own], X), len(X))
    centre = model.vectors.mean(axis=0)
    vectors = -kernel.gamma * right_factor(model.vectors, centre)

    def evaluate(X: np.ndarray) -> np.ndarray:
        rows = left_factor(X, centre).T
        return _combine(model, lambda own: gaussian(vectors[own] @ rows), len(X))

    return evaluate


def _blocks(model: Model, X: np.ndarray) -> Iterator[np.ndarray]:
    evaluate = _evaluator(model)
    widest = max(min(len(model.vectors), _VECTORS), 2 * len(model.bias), X.shape[1])
    size = max(128, _BLOCK_ENTRIES // widest)
    for start in range(0, max(len(X), 1), size):
        yield (evaluate(np.asarray(X[start : start + size], np.float64)) + model.bias[:, None]).T


def outputs(model: Model, X: np.ndarray) -> np.ndarray:
    """Every machine's output: (rows, machines)."""
    return np.concatenate(list(_blocks(model, X)))


def pair_signs(classes: int) -> np.ndarray:
    """(machines, classes): +1 for a one-vs-one machine's first class and −1 for its second."""
    p, q = np.triu_indices(classes, 1)
    return np.eye(classes, dtype=np.float32)[p] - np.eye(classes, dtype=np.float32)[q]


def votes(values: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """(rows, classes): the one-vs-one machines won by each class."""
    return (values > 0).astype(np.float32) @ signs + np.arange(signs.shape[1], dtype=np.float32)


def predict(model: Model, X: np.ndarray) -> np.ndarray:
    """Values, or class numbers. As in LIBSVM, tied votes go to the first class."""
    if model.scheme == "regression":
        return outputs(model, X)[:, 0]
    if model.scheme == "ova":
        return np.concatenate([values.argmax(axis=1) for values in _blocks(model, X)])
    signs = pair_signs(len(model.counts))
    return np.concatenate([votes(values, signs).argmax(axis=1) for values in _blocks(model, X)])


def predict_with_confidence(model: Model, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Class numbers, and the winner's smallest margin over a rival, from 0 to 100.

    100 is on or beyond the margin, and 0 on a boundary or beaten in some pair.
    """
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


def ready(model: Model, scaling: Scaling, X: np.ndarray) -> tuple[Model, np.ndarray]:
    """The model and the scaled rows, for rows that may have features unseen in training.

    Those were zero in every support vector, which is how LIBSVM counts them. A scaling cannot be
    fitted on them, so with one they are dropped, as svm-scale drops them.
    """
    width = len(scaling.offset)
    if X.shape[1] > width and scaling.method == "none":
        return replace(model, vectors=np.pad(model.vectors, ((0, 0), (0, X.shape[1] - width)))), X
    return model, scaling.apply(X[:, :width])
