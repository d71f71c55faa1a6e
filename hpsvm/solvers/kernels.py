"""Distances and kernel values by matrix products, in double precision."""

import numpy as np

from hpsvm.fitted import Kernel

SPARE_COLUMNS = 16  # Vector loads may run this far past the end of a row.
_BLOCK = 384


def distance_factors(X: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Matrices L and R such that L(X) @ R(Z).T holds the squared distances.

    Distances do not depend on `centre`, but their rounding error does: pass a point in the data.
    """
    X = X - centre
    norms, ones = np.einsum("ij,ij->i", X, X), np.ones(len(X))
    return np.column_stack([X, norms, ones]), np.column_stack([-2 * X, ones, norms])


def squared_distances(X: np.ndarray) -> np.ndarray:
    """All squared distances, formed in double precision and then rounded to single.

    The shape is (rows, rows + SPARE_COLUMNS), and the square part is exactly symmetric.
    """
    n = len(X)
    left, right = distance_factors(X, X.mean(axis=0))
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
        return gaussian(kernel, distance_factors(X, centre)[0] @ distance_factors(Z, centre)[1].T)
    values = X @ Z.T
    if kernel.name == "linear":
        return values
    values *= kernel.gamma
    values += kernel.coef0
    if kernel.name == "sigmoid":
        return np.tanh(values, out=values)
    with np.errstate(over="ignore"):
        return np.power(values, kernel.degree, out=values)


def gaussian(kernel: Kernel, distances: np.ndarray) -> np.ndarray:
    """Turn squared distances into RBF values, in place."""
    distances *= -kernel.gamma
    # Smaller values are zero for every purpose, and subnormal ones slow down exp and BLAS.
    np.clip(distances, -100.0, 0.0, out=distances)
    return np.exp(distances, out=distances)
