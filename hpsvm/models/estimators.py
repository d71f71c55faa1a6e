"""The scikit-learn estimators. They scale nothing by themselves."""

import warnings
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import Interval, Options, StrOptions
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from hpsvm.cluster.resources import memory_limit
from hpsvm.errors import InputError
from hpsvm.fitted import KERNEL_PARAMETERS, Kernel, Model
from hpsvm.models import family_of, prediction
from hpsvm.models.assembly import assemble
from hpsvm.models.limits import check_classes, need_of
from hpsvm.models.preprocessing import class_weights
from hpsvm.models.problem import DEFAULT_MAX_ITER, Problem, Spec, arrange
from hpsvm.models.tasks import Setting, Task, accumulate

_POSITIVE = Interval(Real, 0, None, closed="neither")


class Machines(BaseEstimator):
    """What the four estimators share."""

    _model: ClassVar[str]
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "C": [_POSITIVE],
        "kernel": [StrOptions(set(KERNEL_PARAMETERS))],
        "gamma": [StrOptions({"scale", "auto"}), _POSITIVE],
        "degree": [Interval(Integral, 1, None, closed="left")],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "epsilon": [Interval(Real, 0, None, closed="left")],
        "tol": [_POSITIVE],
        "cache_size": [_POSITIVE],
        "max_iter": [
            Interval(Integral, 1, None, closed="left"),
            Options(Integral, {-1}),
        ],
        "class_weight": [StrOptions({"balanced"}), dict, None],
        "multiclass": [StrOptions({"ovo", "ova"})],
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
    }

    def _spec(self, metric: str = "") -> Spec:
        given = self.get_params()
        max_iter = given.get("max_iter", -1)
        return Spec(
            self._model,
            given.get("multiclass", "ovo"),
            metric,
            given.get("tol", 1e-3),
            DEFAULT_MAX_ITER if max_iter == -1 else max_iter,
            cache=int(given.get("cache_size", 0) * 2**20),
        )

    def _gamma(self, X: np.ndarray, weights: np.ndarray) -> float:
        if not isinstance(self.gamma, str):
            return float(self.gamma)
        if self.gamma == "auto":
            return 1 / X.shape[1]
        mean = np.average(X.mean(axis=1), weights=weights)
        variance = np.average(((X - mean) ** 2).mean(axis=1), weights=weights)
        return float(1 / (X.shape[1] * variance)) if variance > 0 else 1.0

    def _encode(self, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Targets as the families want them, and each row's factor on C."""
        return np.asarray(y, np.float64), weights

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on X (rows, features). A row's weight multiplies its C; a zero drops the row."""
        self._validate_params()
        X, y = validate_data(self, X, y, dtype=np.float64)
        weights = _check_sample_weight(sample_weight, X, ensure_non_negative=True)
        if not weights.any():
            raise InputError("sample_weight must hold at least one non-zero weight")
        kept = np.flatnonzero(weights)
        X, weights = X[kept], weights[kept]
        kernel = Kernel(self.kernel, self._gamma(X, weights), int(self.degree), float(self.coef0))
        y, weights = self._encode(y[kept], weights)

        # Repeated rows become one weighted row, so that weights and repeats give the same model
        # and not just one within the solver's tolerance.
        _, first, merged = np.unique(
            np.column_stack([y, X]), axis=0, return_index=True, return_inverse=True
        )
        totals, spec = np.bincount(merged, weights), self._spec()
        problem = Problem(spec, arrange(spec, X[first], y[first], totals))
        need_of(problem).check(memory_limit())
        setting = Setting(kernel, getattr(self, "epsilon", 0.0))
        task = Task(setting, (float(self.C),), (), range(len(problem.machines)), 0.0)
        model = assemble(problem, kernel, accumulate({}, family_of(spec.model).run(problem, task)))

        # Each repeat gets back its share of the coefficients.
        vector = np.full(len(first), -1)
        vector[model.rows] = np.arange(len(model.rows))
        classes = y if problem.classes else np.zeros(len(y), int)
        rows = np.flatnonzero(vector[merged] >= 0)
        rows = rows[np.argsort(classes[rows], kind="stable")]
        coef = model.coef[:, vector[merged[rows]]] * (weights / totals[merged])[rows]
        counts = np.bincount(classes[rows], minlength=len(model.counts))
        return self._adopt(
            replace(model, vectors=X[rows], rows=kept[rows], counts=counts, coef=coef)
        )

    def _adopt(self, model: Model) -> Self:
        if not model.converged:
            warnings.warn(
                "The solver did not converge. Scale the data, lower C or raise max_iter.",
                ConvergenceWarning,
                stacklevel=3,
            )
        self._fitted = model
        # With two classes, scikit-learn's outputs are positive for the second.
        self._sign = -1 if model.scheme == "ovo" and len(model.counts) == 2 else 1
        self.support_, self.support_vectors_ = model.rows, model.vectors
        self.n_support_, self.gamma_ = model.counts, model.kernel.gamma
        self.dual_coef_, self.intercept_ = self._sign * model.coef, self._sign * model.bias
        self.n_iter_ = max(model.steps, 1)
        return self

    def _inputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "support_")
        return np.asarray(validate_data(self, X, dtype="numeric", reset=False))

    @property
    def coef_(self) -> np.ndarray:
        """The weight of each feature in each machine, for the linear kernel."""
        check_is_fitted(self, "support_")
        if self._fitted.kernel.name != "linear":
            raise AttributeError("coef_ exists only for the linear kernel")
        return self._sign * prediction.linear_weights(self._fitted)


class Classifier(ClassifierMixin, Machines):
    def _encode(self, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        check_classification_targets(y)
        self.classes_, y = np.unique(y, return_inverse=True)
        check_classes(len(self.classes_))
        totals = np.bincount(y, weights)
        self.class_weight_ = class_weights(self.class_weight, self.classes_.tolist(), totals)
        return y, weights * self.class_weight_[y]

    def predict(self, X: Any) -> np.ndarray:
        X = self._inputs(X)
        return np.asarray(self.classes_[prediction.predict(self._fitted, X)])

    def decision_function(self, X: Any) -> np.ndarray:
        """(rows,) for two classes, else (rows, classes) or, with shape "ovo", (rows, pairs)."""
        X = self._inputs(X)
        values = prediction.outputs(self._fitted, X)
        if len(self.classes_) == 2:
            return -values[:, 0]
        if self._fitted.scheme == "ova" or self.decision_function_shape == "ovo":
            return values
        signs = prediction.pair_signs(len(self.classes_))
        lead = values @ signs  # Squeezed into ±1/3, it orders equal votes and no others.
        return np.asarray(prediction.votes(values, signs) + lead / (3 * (abs(lead) + 1)))


class Regressor(RegressorMixin, Machines):
    def predict(self, X: Any) -> np.ndarray:
        X = self._inputs(X)
        return prediction.predict(self._fitted, X)


class SVC(Classifier):
    """The C-support vector classifier. Parameters mean what they do in scikit-learn's SVC.

    `multiclass` is "ovo" (one-vs-one) or "ova" (one-vs-all). `max_iter` caps each machine's
    steps; −1 means ten million. `cache_size`, in megabytes, matters beyond 10,000 rows.
    """

    _model = "svc"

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
    ) -> None:
        self.C, self.kernel, self.gamma, self.degree, self.coef0 = C, kernel, gamma, degree, coef0
        self.tol, self.max_iter, self.cache_size = tol, max_iter, cache_size
        self.class_weight, self.multiclass = class_weight, multiclass
        self.decision_function_shape = decision_function_shape


class SVR(Regressor):
    """ε-support vector regression. Parameters mean what they do in scikit-learn's SVR."""

    _model = "svr"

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


class LSSVC(Classifier):
    """The least-squares classifier: `LSSVR` on targets of ±1, one-vs-one or one-vs-all."""

    _model = "lssvc"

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
    ) -> None:
        self.C, self.kernel, self.gamma, self.degree, self.coef0 = C, kernel, gamma, degree, coef0
        self.class_weight, self.multiclass = class_weight, multiclass
        self.decision_function_shape = decision_function_shape


class LSSVR(Regressor):
    """Least-squares regression: (K + diag(1/(C·weights)))·alpha + b = y with Σalpha = 0.

    LS-SVMlab's `gam` is C, and its `sig2` is 1/(2·gamma).
    """

    _model = "lssvr"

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
