"""The polynomial kernel, (gamma·x·z + coef0)^degree."""

from typing import Any

import numpy as np

from hpsvm.kernels.base import Kernel


class Polynomial(Kernel):
    name, parameters = "poly", ("gamma", "degree", "coef0")

    @staticmethod
    def formula(s: Any, gamma: float, degree: int, coef0: float) -> Any:
        return (gamma * s + coef0) ** degree

    def values(self, s: np.ndarray) -> np.ndarray:
        s *= self.gamma
        s += self.coef0
        with np.errstate(over="ignore"):
            return np.power(s, self.degree, out=s)
