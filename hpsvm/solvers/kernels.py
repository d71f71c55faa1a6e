"""Distances and kernel values by matrix products, in double precision."""

import numpy as np

from hpsvm.fitted import Kernel

SPARE_COLUMNS = 16  # Vector loads may run this far past the end of a row.
_BLOCK = 384


def left_factor(X: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """left_factor(X) @ right_factor(Z).T holds the squared distances.

    Distances do not depend on `centre`, but their rounding error does: pass a point in the data.
    """
    factor = np.empty((len(X), X.shape[1] + 2))
    X = np.subtract(X, centre, out=factor[:, :-2])
    factor[:, -2], factor[:, -1] = np.einsum("ij,ij->i", X, X), 1
    return factor


def right_factor(Z: np.ndarray, centre: np.ndarray) -> np.ndarray:
    factor = left_factor(Z, centre)
    factor[:, :-2] *= -2
    factor[:, [-2, -1]] = factor[:, [-1, -2]]
    return factor


def squared_distances(X: np.ndarray) -> np.ndarray:
    """All squared distances, formed in double precision and then rounded to single.

    The shape is (rows, rows + SPARE_COLUMNS), and the square part is exactly symmetric.
    """
    n, centre = len(X), X.mean(axis=0)
    left, right = left_factor(X, centre), right_factor(X, centre)
    distances = np.zeros((n, n + SPARE_COLUMNS), np.float32)
    for start in range(0, n, _BLOCK):
        rows = slice(start, min(start + _BLOCK, n))
        for first in range(0, start + 1, _BLOCK):
            columns = slice(first, min(first + _BLOCK, n))
            block = np.maximum(left[rows] @ right[columns].T, 0).astype(np.float32)
            if first == start:
                block = np.tril(block, -1)
                block = block + block.T
            distances[rows, columns] = block
            distances[columns, rows] = block.T
    return distances


def gram(kernel: Kernel, X: np.ndarray, Z: np.ndarray) -> np.ndarray:
    """Kernel values (len(X), len(Z))."""
    if kernel.name == "rbf":
        centre = Z.mean(axis=0)
        return gaussian(left_factor(X, centre) @ (-kernel.gamma * right_factor(Z, centre)).T)
    values = X @ Z.T
    if kernel.name == "linear":
        return values
    values *= kernel.gamma
    values += kernel.coef0
    if kernel.name == "sigmoid":
        return np.tanh(values, out=values)
    with np.errstate(over="ignore"):
        return np.power(values, kernel.degree, out=values)


def gaussian(exponents: np.ndarray) -> np.ndarray:
    """Turn −gamma·d² into RBF values, in place."""
    # Smaller values are zero for every purpose, and subnormal ones slow down exp and BLAS.
    np.clip(exponents, -100.0, 0.0, out=exponents)
    return np.exp(exponents, out=exponents)
