"""An exact LS-SVM as a Gaussian process: the standard deviation of a new observation."""

import numpy as np

from hpsvm.fitted import Kernel, Model
from hpsvm.matrix import Matrix, squared_norms
from hpsvm.solvers.evidence import Spectrum
from hpsvm.solvers.kernels import gram, of_products

_ROWS_AT_A_TIME = 1024


def _diagonal(kernel: Kernel, X: Matrix) -> np.ndarray:
    return np.ones(X.shape[0]) if kernel.name == "rbf" else of_products(kernel, squared_norms(X))


class Posterior:
    """Of one machine that was trained without weights. Its targets follow from its solution."""

    def __init__(self, model: Model, C: float) -> None:
        self.model, self.C = model, C
        self.K = gram(model.kernel, model.vectors, model.vectors)
        self.outputs = self.K @ model.coef[0] + model.bias[0]
        self.spectrum = Spectrum.of(self.K, self.outputs + model.coef[0] / C)
        self.noise = 1 / self.spectrum.level1(C).zeta

    def variance(self, X: Matrix, around: np.ndarray) -> np.ndarray:
        """Of outputs less the mean output of the vectors `around` (a mask), noise included."""
        kernel, parts = self.model.kernel, []
        for start in range(0, X.shape[0], _ROWS_AT_A_TIME):
            some = X[start : start + _ROWS_AT_A_TIME]
            own, to_vectors = _diagonal(kernel, some), gram(kernel, some, self.model.vectors)
            parts.append(
                self.spectrum.variance(self.K, to_vectors, own, around / around.sum(), self.C)
            )
        return np.asarray(self.noise + np.concatenate(parts))

    def deviation(self, X: Matrix) -> np.ndarray:
        N = len(self.K)
        return np.asarray(np.sqrt(self.variance(X, np.ones(N)) + self.noise / N))
