"""The Gaussian kernel, exp(−gamma·‖x − z‖²)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import issparse

from hpsvm.kernels.base import Kernel
from hpsvm.kernels.distances import left_factor, right_factor
from hpsvm.matrix import Matrix
from hpsvm.parameters import Default, Scales, around, odd


def _exp(exponents: np.ndarray) -> np.ndarray:
    # Smaller values are zero for every purpose, and subnormal ones slow down exp and BLAS.
    np.clip(exponents, -100.0, 0.0, out=exponents)
    return np.exp(exponents, out=exponents)


class RBF(Kernel):
    """The default kernel, so it is worth saving passes: one matrix product gives the exponents."""

    name, parameters, radial = "rbf", ("gamma",), True

    @staticmethod
    def formula(s: Any, gamma: float, degree: int, coef0: float) -> Any:
        return np.exp(-gamma * s)

    @classmethod
    def default_range(cls, name: str, search: str, scales: Scales) -> Default:
        guess = odd(-scales.distance)
        return around(name, search, guess, 8, max(4, odd(1 - scales.neighbour) - guess))

    def values(self, s: np.ndarray) -> np.ndarray:
        return _exp(np.multiply(s, -self.gamma, out=s))

    def gram(self, X: Matrix, Z: Matrix) -> np.ndarray:
        if issparse(Z):
            return super().gram(X, Z)
        centre = Z.mean(axis=0)
        return _exp(left_factor(X, centre) @ (-self.gamma * right_factor(Z, centre)).T)

    def against(self, Z: Matrix) -> Callable[[Matrix], np.ndarray]:
        if issparse(Z):
            return super().against(Z)
        centre = Z.mean(axis=0)
        factor = -self.gamma * right_factor(Z, centre)
        return lambda X: _exp(factor @ left_factor(X, centre).T)
