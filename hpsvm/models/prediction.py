"""Applying a model, a block of rows at a time and in double precision."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from hpsvm.fitted import Model, Predictor
from hpsvm.solvers.kernels import distance_factors, gaussian, gram

_BLOCK_ENTRIES = 1 << 19  # Kernel values at a time: a few megabytes, which stay in cache.


def _combine(model: Model, K: np.ndarray) -> np.ndarray:
    """Each machine's coefficients times K (vectors, anything): shape (machines, anything)."""
    if model.scheme != "ovo":
        return model.coef @ K
    ends = np.cumsum(model.counts)
    classes = [slice(end - count, end) for end, count in zip(ends, model.counts, strict=True)]
    by_class = np.stack([model.coef[:, own] @ K[own] for own in classes])
    p, q = np.triu_indices(len(classes), 1)
    return by_class[p, q - 1] + by_class[q, p]


def linear_weights(model: Model) -> np.ndarray:
    """(machines, features), for a linear kernel. Coefficients sum to zero, so centring is free."""
    return _combine(model, model.vectors - model.vectors.sum(axis=0) / max(len(model.rows), 1))


def _evaluator(model: Model) -> Callable[[np.ndarray], np.ndarray]:
    if model.kernel.name == "linear" or not len(model.vectors):
        weights = linear_weights(model)
        return lambda X: weights @ X.T
    if model.kernel.name != "rbf":
        return lambda X: _combine(model, gram(model.kernel, model.vectors, X))
    centre = model.vectors.mean(axis=0)
    vectors = distance_factors(model.vectors, centre)[1]
    return lambda X: _combine(
        model, gaussian(model.kernel, vectors @ distance_factors(X, centre)[0].T)
    )


def _blocks(model: Model, X: np.ndarray) -> Iterator[np.ndarray]:
    evaluate = _evaluator(model)
    size = max(128, _BLOCK_ENTRIES // max(len(model.vectors), 2 * len(model.bias), X.shape[1]))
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


def ready(predictor: Predictor, X: np.ndarray) -> tuple[Model, np.ndarray]:
    """The model and the scaled rows, for rows that may have features unseen in training.

    Those were zero in every support vector, which is how LIBSVM counts them. A scaling cannot be
    fitted on them, so with one they are dropped, as svm-scale drops them.
    """
    model, width = predictor.model, len(predictor.scaling.offset)
    if X.shape[1] > width and predictor.scaling.method == "none":
        return replace(model, vectors=np.pad(model.vectors, ((0, 0), (0, X.shape[1] - width)))), X
    return model, predictor.scaling.apply(X[:, :width])
