"""Distances and kernel values by matrix products, in double precision."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import issparse

from hpsvm.fitted import Kernel
from hpsvm.matrix import Matrix
from hpsvm.solvers.sparse import SparseRows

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


def _symmetric(n: int, band_of: Callable[[slice], Callable[[slice], np.ndarray]]) -> np.ndarray:
    """Distances in the solver's layout, from the blocks on and below the diagonal."""
    distances = np.zeros((n, n + SPARE_COLUMNS), np.float32)
    for start in range(0, n, _BLOCK):
        rows = slice(start, min(start + _BLOCK, n))
        block_of = band_of(rows)
        for first in range(0, start + 1, _BLOCK):
            columns = slice(first, min(first + _BLOCK, n))
            block = block_of(columns).astype(np.float32)
            if first == start:
                block = np.tril(block, -1)
                block = block + block.T
            distances[rows, columns] = block
            distances[columns, rows] = block.T
    return distances


def squared_distances(X: Matrix) -> np.ndarray:
    """All squared distances, formed in double precision and then rounded to single.

    The shape is (rows, rows + SPARE_COLUMNS), and the square part is exactly symmetric.
    """
    if issparse(X):
        everyone = SparseRows(X)

        def band_of(rows: slice) -> Callable[[slice], np.ndarray]:
            band = everyone.squared_distances(X[rows])
            return lambda columns: band[:, columns]

        return _symmetric(X.shape[0], band_of)
    centre = X.mean(axis=0)
    left, right = left_factor(X, centre), right_factor(X, centre)
    return _symmetric(len(X), lambda a: lambda b: np.maximum(left[a] @ right[b].T, 0))


def kernel_distances(K: np.ndarray) -> np.ndarray:
    """The same in the feature space of a kernel matrix. An indefinite one gives negative ones."""
    norms = K.diagonal()
    return _symmetric(len(K), lambda a: lambda b: norms[a, None] + norms[b] - 2 * K[a, b])


def gram(kernel: Kernel, X: Matrix, Z: Matrix) -> np.ndarray:
    """Kernel values (rows of X, rows of Z). A precomputed X holds them already."""
    if kernel.name == "precomputed":
        return np.array(X)
    if issparse(Z):
        return sparse_gram(kernel, X, SparseRows(Z))
    if kernel.name == "rbf":
        centre = Z.mean(axis=0)
        return gaussian(left_factor(X, centre) @ (-kernel.gamma * right_factor(Z, centre)).T)
    return of_products(kernel, X @ Z.T)


def sparse_gram(kernel: Kernel, X: Matrix, Z: SparseRows) -> np.ndarray:
    if kernel.name != "rbf":
        return of_products(kernel, Z.products(X))
    exponents = Z.squared_distances(X)
    exponents *= -kernel.gamma
    return gaussian(exponents)


def of_products(kernel: Kernel, values: np.ndarray) -> np.ndarray:
    """Turn dot products into the values of any kernel but the RBF, in place."""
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
