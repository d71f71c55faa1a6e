"""LS-SVMs that choose their parameters by the evidence, and know how sure they are."""

from dataclasses import replace
from functools import cache
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from hpsvm.cluster.resources import memory_limit
from hpsvm.data.checks import check_classes
from hpsvm.errors import InputError
from hpsvm.estimators.constraints import (
    CONSTRAINTS,
    DEFINITE_KERNELS,
    POSITIVE,
)
from hpsvm.estimators.sklearn_private import Constraints, Interval, StrOptions, check_parameters
from hpsvm.estimators.state import starts_afresh
from hpsvm.fitted import Model
from hpsvm.kernels import KERNELS, Kernel
from hpsvm.kernels.rbf import RBF
from hpsvm.models import prediction
from hpsvm.models.error_bars import Posterior, posterior_need
from hpsvm.solvers import least_squares
from hpsvm.solvers.evidence import Spectrum, per_input_cost

_OCTAVES = np.arange(-10.0, 15.0, 1.5)  # Of gamma, about one over the data's total variance.
_WORST = 1e12


class Bayesian(BaseEstimator):
    _constraints: ClassVar[Constraints] = {
        **CONSTRAINTS,
        "C": [POSITIVE, StrOptions({"evidence"})],
        "gamma": [POSITIVE, StrOptions({"evidence", "per_input"})],
        "kernel": [StrOptions(DEFINITE_KERNELS)],
        "prior": [Interval(Real, 0, 1, closed="neither")],
    }

    def _level2(self, spectrum: Spectrum) -> tuple[float, bool]:
        return spectrum.best_C() if self.C == "evidence" else (float(self.C), True)

    def _level3(self, X: np.ndarray, y: np.ndarray, kernel: Kernel) -> float:
        """Level 3 is unbounded where a fit interpolates, so the plain evidence finds its basin."""
        from scipy.optimize import minimize_scalar

        unit = 1 / (X.var(axis=0).sum() or 1)

        @cache
        def costs(octave: float) -> tuple[float, float]:
            spectrum = Spectrum.of(replace(kernel, gamma=unit * 2**octave).gram(X, X), y)
            C, interior = self._level2(spectrum)
            third = min(spectrum.level3(C), _WORST) if interior else _WORST
            return spectrum.level2(C).cost + np.log(C), third

        start = min(_OCTAVES if kernel.radial else _OCTAVES[:10], key=costs)
        which, bounds = int(costs(start)[1] < _WORST), (start - 1.5, start + 1.5)
        near = minimize_scalar(lambda at: costs(at)[which], bounds=bounds, options={"xatol": 0.01})
        return float(unit * 2 ** min(start, near.x, key=lambda at: costs(at)[which]))

    def _per_input(self, X: np.ndarray, y: np.ndarray, gamma: float) -> tuple[float, np.ndarray]:
        """C and the gammas, from those of one shared width."""
        from scipy.optimize import minimize

        # Each input starts with the same weight, whatever its unit. The best shared width may be
        # nearly linear, and a basin of its own, so a middling one is tried too.
        variances, found = np.where(np.ptp(X, axis=0) > 0, X.var(axis=0), 1.0), []
        for gammas in (gamma * variances.mean() / variances, 1 / (X.shape[1] * variances)):
            scaled = X * np.sqrt(gammas)
            C = self._level2(Spectrum.of(RBF().gram(scaled, scaled), y))[0]
            limits = (-10.0, 18.0) if self.C == "evidence" else (np.log(C), np.log(C))
            bounds = [limits, *((each - 20, each + 10) for each in np.log(gammas))]
            start = np.r_[np.clip(np.log(C), *limits), np.log(gammas)]
            found.append(minimize(per_input_cost(X, y), start, jac=True, bounds=bounds))
        best = np.exp(min(found, key=lambda result: result.fun).x)
        return float(best[0]), best[1:]

    def _fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        posterior_need(len(y)).check(memory_limit())
        kernel = KERNELS[self.kernel](1.0, int(self.degree), float(self.coef0))
        self._stretch = np.ones(X.shape[1])
        if self.gamma == "per_input" and not isinstance(kernel, RBF):
            raise InputError(f"one width per input needs the rbf kernel, not {self.kernel}")
        # A repeated row would be taken as proof that there is no noise.
        once = np.sort(np.unique(np.column_stack([X, y]), axis=0, return_index=True)[1])
        if "gamma" in kernel.parameters:
            gamma = (
                self._level3(X[once], y[once], kernel)
                if isinstance(self.gamma, str)
                else float(self.gamma)
            )
            kernel = replace(kernel, gamma=gamma)
        self.gamma_: Any = kernel.gamma
        self.C_ = 0.0
        if self.gamma == "per_input":
            self.C_, self.gamma_ = self._per_input(X[once], y[once], kernel.gamma)
            self.relevance_ = self.gamma_ * X.var(axis=0)
            self.ranking_ = 1 + np.argsort(np.argsort(-self.relevance_, kind="stable"))
            kernel, self._stretch = RBF(1.0), np.sqrt(self.gamma_)
        self._origin = X.mean(axis=0) * (
            kernel.radial or kernel.linear
        )  # It changes only the rounding.
        vectors, N = (X - self._origin) * self._stretch, len(y)
        spectrum = Spectrum.of(K := kernel.gram(vectors, vectors), y)
        distinct = spectrum if len(once) == N else Spectrum.of(K[np.ix_(once, once)], y[once])
        self.C_ = C = self.C_ or self._level2(distinct)[0]
        self.level1_, self.level2_, self.level3_ = (
            spectrum.level1(C),
            spectrum.level2(C),
            spectrum.level3(C),
        )
        alpha, bias = least_squares.solve(K, y[:, None], np.ones(N), np.array([C]))
        model = Model(
            kernel, "regression", vectors, np.arange(N), np.array([N]), alpha[0].T, bias[0]
        )
        self._posterior = Posterior(model, C)
        return self

    def _outputs(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """The rows as the model takes them, and its outputs."""
        check_is_fitted(self, "level1_")
        X = (validate_data(self, X, dtype=np.float64, reset=False) - self._origin) * self._stretch
        return X, prediction.predict(self._posterior.model, X)


class BayesianLSSVR(RegressorMixin, Bayesian):
    """`LSSVR` with error bars. "evidence" finds C at level 2, and gamma at level 3.

    gamma="per_input" gives each input an RBF width of its own; `relevance_` is then each one's
    gamma times its variance, and `ranking_` is 1 for the most relevant.
    """

    def __init__(
        self,
        *,
        C: float | str = "evidence",
        kernel: str = "rbf",
        gamma: float | str = "evidence",
        degree: int = 3,
        coef0: float = 0.0,
    ) -> None:
        self.C, self.kernel, self.gamma, self.degree, self.coef0 = C, kernel, gamma, degree, coef0

    @starts_afresh
    def fit(self, X: Any, y: Any) -> Self:
        check_parameters(self, self._constraints)
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2)
        return self._fit(X, np.asarray(y, np.float64))

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """With `return_std`, also the standard deviation of a new observation, noise included."""
        X, outputs = self._outputs(X)
        return (outputs, self._posterior.deviation(X)) if return_std else outputs


class BayesianLSSVC(ClassifierMixin, Bayesian):
    """`BayesianLSSVR` on two classes, with their posterior. `prior` is that of the second class."""

    def __init__(
        self,
        *,
        C: float | str = "evidence",
        kernel: str = "rbf",
        gamma: float | str = "evidence",
        degree: int = 3,
        coef0: float = 0.0,
        prior: float = 0.5,
    ) -> None:
        self.C, self.kernel, self.gamma, self.degree, self.coef0 = C, kernel, gamma, degree, coef0
        self.prior = prior

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    @starts_afresh
    def fit(self, X: Any, y: Any) -> Self:
        check_parameters(self, self._constraints)
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        if type_of_target(y) != "binary":
            raise InputError("Only binary classification is supported; use OneVsRestClassifier")
        self.classes_, self._second = np.unique(y, return_inverse=True)
        check_classes(len(self.classes_))
        return self._fit(X, 2.0 * self._second - 1)

    def decision_function(self, X: Any) -> np.ndarray:
        """The posterior's log-odds for the second class."""
        (X, outputs), posterior, logs = self._outputs(X), self._posterior, []
        for label in (0, 1):
            members, side = self._second == label, (posterior.outputs > 0) == label
            mean = posterior.outputs[side if side.any() else members].mean()
            variance = posterior.variance(X, members)
            logs.append(-((outputs - mean) ** 2 / variance + np.log(variance)) / 2)
        return np.asarray(logs[1] - logs[0] + np.log(self.prior / (1 - self.prior)))

    def predict_proba(self, X: Any) -> np.ndarray:
        return np.asarray(expit(np.outer(self.decision_function(X), [-1, 1])))

    def predict(self, X: Any) -> np.ndarray:
        second = self.decision_function(X) > 0
        return np.asarray(self.classes_[second.astype(int)])
