"""The estimators that have LIBSVM's five forms."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin

from hpsvm.estimators.base import Classifier, Machines, Regressor
from hpsvm.estimators.constraints import (
    CONSTRAINTS,
)
from hpsvm.estimators.sklearn_private import Constraints, StrOptions
from hpsvm.estimators.state import starts_afresh
from hpsvm.families import FAMILIES
from hpsvm.families.smo.nu_forms import largest_nu
from hpsvm.matrix import Matrix
from hpsvm.models import prediction
from hpsvm.problem import Problem


class SVC(Classifier):
    """The C-support vector classifier. Parameters mean what they do in scikit-learn's SVC.

    `multiclass` is "ovo" (one-vs-one) or "ova" (one-vs-all). `max_iter` caps each machine's
    steps; −1 means ten million. `cache_size`, in megabytes, matters beyond 10,000 rows.
    With `probability`, five folds drawn by `random_state` calibrate `predict_proba`, and
    `predict` gives its argmax.
    """

    _family = FAMILIES["svc"]

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        max_iter: int = -1,
        cache_size: float = 1000,
        class_weight: Any = None,
        multiclass: str = "ovo",
        decision_function_shape: str = "ovr",
        probability: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self.C, self.kernel, self.gamma, self.degree, self.coef0 = C, kernel, gamma, degree, coef0
        self.tol, self.max_iter, self.cache_size = tol, max_iter, cache_size
        self.class_weight, self.multiclass = class_weight, multiclass
        self.decision_function_shape = decision_function_shape
        self.probability, self.random_state = probability, random_state


class SVR(Regressor):
    """ε-support vector regression. Parameters mean what they do in scikit-learn's SVR."""

    _family = FAMILIES["svr"]

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        max_iter: int = -1,
        cache_size: float = 1000,
    ) -> None:
        self.C, self.kernel, self.gamma, self.degree, self.coef0 = C, kernel, gamma, degree, coef0
        self.epsilon, self.tol, self.max_iter = epsilon, tol, max_iter
        self.cache_size = cache_size


class NuSVC(Classifier):
    """As `SVC`, with `nu` for C: at most that share of a machine's rows lie within its margin.

    "auto" is 0.5 or, for classes too unequal for that, nine tenths of the most that they allow.
    As in LIBSVM, there are no class weights.
    """

    _family = FAMILIES["nusvc"]
    _constraints: ClassVar[Constraints] = {
        **CONSTRAINTS,
        "nu": [*CONSTRAINTS["nu"], StrOptions({"auto"})],
    }

    def __init__(
        self,
        *,
        nu: float | str = "auto",
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        max_iter: int = -1,
        cache_size: float = 1000,
        multiclass: str = "ovo",
        decision_function_shape: str = "ovr",
        probability: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self.kernel, self.gamma, self.degree, self.coef0 = kernel, gamma, degree, coef0
        self.nu, self.tol, self.max_iter, self.cache_size = nu, tol, max_iter, cache_size
        self.multiclass = multiclass
        self.decision_function_shape = decision_function_shape
        self.probability, self.random_state = probability, random_state

    def _parameter_values(
        self, problem: Problem, X: Matrix, weights: np.ndarray
    ) -> dict[str, float]:
        values = super()._parameter_values(problem, X, weights)
        if self.nu == "auto":
            values["nu"] = 0.5 if (limit := largest_nu(problem)) > 0.5 else 0.9 * limit
        return values


class NuSVR(Regressor):
    """As `SVR`, with `nu` for epsilon: at most that share of the rows lie outside the tube."""

    _family = FAMILIES["nusvr"]

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        max_iter: int = -1,
        cache_size: float = 1000,
    ) -> None:
        self.C, self.kernel, self.gamma, self.degree, self.coef0 = C, kernel, gamma, degree, coef0
        self.nu, self.tol, self.max_iter, self.cache_size = nu, tol, max_iter, cache_size


class OneClassSVM(OutlierMixin, Machines):
    """A boundary that leaves at most the share `nu` of the rows outside, where it predicts −1."""

    _family = FAMILIES["one_class"]

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        max_iter: int = -1,
        cache_size: float = 1000,
    ) -> None:
        self.kernel, self.gamma, self.degree, self.coef0 = kernel, gamma, degree, coef0
        self.nu, self.tol, self.max_iter, self.cache_size = nu, tol, max_iter, cache_size

    @starts_afresh
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        X = self._training_data(X, "no_validation")
        self._fit(X, np.zeros(X.shape[0]), sample_weight)
        self.offset_ = -self.intercept_
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Positive inside the boundary."""
        X = self._inputs(X)
        return prediction.predict(self._fitted, X)

    def score_samples(self, X: Any) -> np.ndarray:
        return np.asarray(self.decision_function(X) + self.offset_)

    def predict(self, X: Any) -> np.ndarray:
        return np.where(self.decision_function(X) > 0, 1, -1)
