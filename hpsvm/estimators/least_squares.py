"""The exact LS-SVMs."""

from typing import Any, Self

import numpy as np

from hpsvm.errors import InputError
from hpsvm.estimators.base import Classifier, Regressor
from hpsvm.estimators.state import starts_afresh
from hpsvm.families import FAMILIES
from hpsvm.fitted import Model
from hpsvm.matrix import Matrix
from hpsvm.problem import Problem
from hpsvm.solvers import robust


class LSSVC(Classifier):
    """The least-squares classifier: `LSSVR` on targets of ±1, one-vs-one or one-vs-all."""

    _family = FAMILIES["lssvc"]

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        class_weight: Any = None,
        multiclass: str = "ovo",
        decision_function_shape: str = "ovr",
        probability: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self.C, self.kernel, self.gamma, self.degree, self.coef0 = C, kernel, gamma, degree, coef0
        self.class_weight, self.multiclass = class_weight, multiclass
        self.decision_function_shape = decision_function_shape
        self.probability, self.random_state = probability, random_state


class LSSVR(Regressor):
    """Least-squares regression: (K + diag(1/(C·weights)))·alpha + b = y with Σalpha = 0.

    LS-SVMlab's `gam` is C, and its `sig2` is 1/(2·gamma).
    """

    _family = FAMILIES["lssvr"]

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
    ) -> None:
        self.C, self.kernel, self.gamma, self.degree, self.coef0 = C, kernel, gamma, degree, coef0


class RobustLSSVR(Regressor):
    """`LSSVR`, refitted with weights that fall as a row's residual grows.

    `weighting` is "myriad", "huber", "hampel" or "logistic". The first two have a constant `delta`,
    in standard deviations of the noise. Rows with small `weights_` were taken for outliers.
    """

    _family = FAMILIES["robust-lssvr"]

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        weighting: str = "myriad",
        delta: float | None = None,
    ) -> None:
        self.C, self.kernel, self.gamma, self.degree, self.coef0 = C, kernel, gamma, degree, coef0
        self.weighting, self.delta = weighting, delta

    def _parameter_values(
        self, problem: Problem, X: Matrix, weights: np.ndarray
    ) -> dict[str, float]:
        if self.delta and self.weighting not in robust.DELTAS:
            raise InputError(f"delta does not apply to {self.weighting} weights")
        delta = self.delta or robust.DELTAS.get(self.weighting, 0.0)
        return super()._parameter_values(problem, X, weights) | {"delta": delta}

    @starts_afresh
    def fit(self, X: Any, y: Any) -> Self:  # type: ignore[override]
        """It finds the rows' weights itself."""
        return self._fit(*self._training_data(X, y))

    def _repeats(self, X: Matrix, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row keeps a weight of its own."""
        return np.arange(len(y)), np.arange(len(y))

    def _adopt(self, model: Model) -> Self:
        self.weights_ = model.weights
        return super()._adopt(model)
