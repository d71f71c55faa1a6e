"""Squared distances by matrix products, in double precision."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import issparse

from hpsvm.matrix import Matrix, in_columns, squared_norms

PADDING_COLUMNS = 16  # Vector loads may run this far past the end of a row.
_BLOCK = 384


class SparseRows:
    """Rows that many others are to be compared with."""

    def __init__(self, Z: Matrix) -> None:
        self.features, self.norms = np.unique(Z.indices), squared_norms(Z)
        self.by_feature = in_columns(Z, self.features).T.tocsr()

    def products(self, X: Matrix) -> np.ndarray:
        """(rows of X, rows of Z)."""
        return np.asarray((in_columns(X, self.features) @ self.by_feature).toarray())

    def squared_distances(self, X: Matrix) -> np.ndarray:
        distances = self.products(X)
        distances *= -2
        distances += squared_norms(X)[:, None]
        distances += self.norms
        return np.maximum(distances, 0, out=distances)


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
    distances = np.zeros((n, n + PADDING_COLUMNS), np.float32)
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

    The shape is (rows, rows + PADDING_COLUMNS), and the square part is exactly symmetric.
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


def squared_distances_between(X: np.ndarray, Z: np.ndarray) -> np.ndarray:
    """(rows of X, rows of Z)."""
    centre = Z.mean(axis=0)
    distances = left_factor(X, centre) @ right_factor(Z, centre).T
    return np.asarray(np.maximum(distances, 0, out=distances))
