"""The sigmoid kernel, tanh(gamma·x·z + coef0)."""

from typing import Any

import numpy as np

from hpsvm.kernels.base import Kernel


class Sigmoid(Kernel):
    name, parameters, definite = "sigmoid", ("gamma", "coef0"), False

    @staticmethod
    def formula(s: Any, gamma: float, degree: int, coef0: float) -> Any:
        return np.tanh(gamma * s + coef0)
