"""The linear kernel, x·z."""

from typing import Any

from hpsvm.kernels.base import Kernel


class Linear(Kernel):
    name, linear = "linear", True

    @staticmethod
    def formula(s: Any, gamma: float, degree: int, coef0: float) -> Any:
        return s
