"""What the scikit-learn estimators share: checking input, fitting in this process, predicting."""

import warnings
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils._param_validation import Interval, Options, StrOptions
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from hpsvm.cluster.resources import memory_limit
from hpsvm.errors import InputError
from hpsvm.fitted import KERNEL_PARAMETERS, Model
from hpsvm.matrix import Matrix, as_dense, in_best_form, squared_norms
from hpsvm.models import FIXED_MODELS, MODELS, family_of, held_out, prediction
from hpsvm.models.assembly import assemble
from hpsvm.models.limits import check_classes, need_of
from hpsvm.models.nu_forms import check_nu, largest_nu
from hpsvm.models.preprocessing import check_kernel_matrix, class_weights
from hpsvm.models.probability import fit_sigmoids
from hpsvm.models.problem import DEFAULT_MAX_ITER, Problem, Spec, arrange
from hpsvm.models.tasks import Sums, Task, accumulate, setting_of
from hpsvm.solvers.robust import WEIGHTINGS

POSITIVE = Interval(Real, 0, None, closed="neither")
COUNT = Interval(Integral, 1, None, closed="left")


def _total(problem: Problem, tasks: list[Task]) -> Sums:
    total: Sums = {}
    family = family_of(problem.spec.model)
    for task in tasks:
        accumulate(total, family.run(problem, family.briefed(task, total) if task.stage else task))
    return total


class Machines(BaseEstimator):
    _model: ClassVar[str]
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "C": [POSITIVE],
        "kernel": [StrOptions(set(KERNEL_PARAMETERS))],
        "gamma": [StrOptions({"scale", "auto"}), POSITIVE],
        "degree": [COUNT],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "epsilon": [Interval(Real, 0, None, closed="left")],
        "nu": [Interval(Real, 0, 1, closed="right")],
        "probability": ["boolean"],
        "l0": ["boolean"],
        "prototypes": [COUNT, None],
        "weighting": [StrOptions(set(WEIGHTINGS))],
        "delta": [POSITIVE, None],
        "lag": [COUNT, StrOptions({"auto"})],
        "horizon": [COUNT],
        "random_state": [Interval(Integral, 0, None, closed="left"), None],
        "tol": [POSITIVE],
        "cache_size": [POSITIVE],
        "max_iter": [COUNT, Options(Integral, {-1})],
        "class_weight": [StrOptions({"balanced"}), dict, None],
        "multiclass": [StrOptions({"ovo", "ova"})],
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
    }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = True
        return tags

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
            precomputed=self.kernel == "precomputed",
            seed=given.get("random_state"),
            **{key: given[key] for key in MODELS[self._model].keys},
        )

    def _gamma(self, X: Matrix, weights: np.ndarray) -> float:
        if not isinstance(self.gamma, str):
            return float(self.gamma)
        if self.gamma == "auto":
            return 1 / X.shape[1]
        mean = np.average(X.mean(axis=1), weights=weights)
        squares = (
            squared_norms(X) / X.shape[1] - mean**2 if issparse(X) else ((X - mean) ** 2).mean(1)
        )
        variance = np.average(squares, weights=weights)
        return float(1 / (X.shape[1] * variance)) if variance > 0 else 1.0

    def _settled(self, problem: Problem) -> dict[str, float]:
        """The parameters that a search can vary, as numbers."""
        given = self.get_params() | {"gamma": self._gamma(problem.X, np.ones(len(problem.y)))}
        if given.get("nu") == "auto":
            given["nu"] = 0.5 if (limit := largest_nu(problem)) > 0.5 else 0.9 * limit
        names = (*MODELS[self._model].parameters, "gamma", "degree", "coef0")
        return {name: given.get(name, 1.0) for name in names}

    def _encode(self, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Targets as the families want them, and each row's factor on C."""
        return np.asarray(y, np.float64), weights

    def _training_data(self, X: Any, y: Any, **checks: Any) -> Any:
        """X and y as validate_data returns them, with X in the form that the solvers want."""
        self._validate_params()
        valid = validate_data(self, X, y, dtype=np.float64, accept_sparse="csr", **checks)
        X, *rest = valid if isinstance(valid, tuple) else [valid]
        if self.kernel == "precomputed":
            if self._model in FIXED_MODELS:
                raise InputError(
                    "a fixed-size model forms its own kernel, so none can be precomputed"
                )
            check_kernel_matrix(X := as_dense(X))
        return (in_best_form(X), *rest) if rest else in_best_form(X)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on X (rows, features). A row's weight multiplies its C; a zero drops the row."""
        X, y = self._training_data(X, y)
        return self._fit(X, y, sample_weight)

    def _fit(self, X: Matrix, y: np.ndarray, sample_weight: Any) -> Self:
        given = _check_sample_weight(sample_weight, X, ensure_non_negative=True)
        if not given.any():
            raise InputError("sample_weight must hold at least one non-zero weight")
        kept, spec = np.flatnonzero(given), self._spec()

        def among(X: Matrix, rows: np.ndarray) -> Matrix:
            return X[np.ix_(rows, rows)] if spec.precomputed else X[rows]

        X, given = among(X, kept), given[kept]
        y, weights = self._encode(y[kept], given)

        # Repeated rows become one weighted row, so that weights and repeats give the same model
        # and not just one within the solver's tolerance.
        first = merged = np.arange(len(y))
        if not issparse(X) and not spec.precomputed:
            _, first, merged = np.unique(
                np.column_stack([y, X]), axis=0, return_index=True, return_inverse=True
            )
        totals, roles = np.bincount(merged, weights), None
        if getattr(self, "probability", False):
            roles = held_out.dealt_roles(y[first], held_out.CALIBRATION_FOLDS, self.random_state)
        problem = Problem(spec, arrange(spec, among(X, first), y[first], totals, roles))
        model = self._solve(problem, gamma=self._gamma(X, given))
        if self._model in FIXED_MODELS:
            return self._adopt(replace(model, rows=kept[first[model.rows]]))

        # Each repeat gets back its share of the coefficients.
        vector = np.full(len(first), -1)
        vector[model.rows] = np.arange(len(model.rows))
        classes = y if problem.classes else np.zeros(len(y), int)
        rows = np.flatnonzero(vector[merged] >= 0)
        rows = rows[np.argsort(classes[rows], kind="stable")]
        places = vector[merged[rows]]
        coef = model.coef[:, places] * (weights / totals[merged])[rows]
        counts = np.bincount(classes[rows], minlength=len(model.counts))
        return self._adopt(
            replace(model, vectors=model.vectors[places], rows=kept[rows], counts=counts, coef=coef)
        )

    def _solve(self, problem: Problem, **given: float) -> Model:
        """The model, calibrated if the problem has folds."""
        need_of(problem).check(memory_limit())
        values = self._settled(problem) | given
        check_nu(problem, values.get("nu", 0))
        setting, C = setting_of([("kernel", self.kernel), *values.items()])
        task = Task(setting, (C,), (), range(len(problem.machines)), 0.0)
        model = assemble(problem, setting, _total(problem, [task]))
        if not len(problem.roles):
            return model
        groups = held_out.plan_outputs(problem, setting, C)
        held = held_out.gather(problem, [(tasks[0], _total(problem, tasks)) for tasks in groups])
        return replace(model, sigmoids=fit_sigmoids(problem, held))

    def _adopt(self, model: Model) -> Self:
        if not model.converged:
            warnings.warn(
                "The solver did not converge. Scale the data, lower C, or raise nu or max_iter.",
                ConvergenceWarning,
                stacklevel=4,
            )
        self._fitted = model
        # With two classes, scikit-learn's outputs are positive for the second.
        self._sign = -1 if model.scheme == "ovo" and len(model.counts) == 2 else 1
        self.support_, self.support_vectors_ = model.rows, model.vectors
        self.n_support_, self.gamma_ = model.counts, model.kernel.gamma
        self.dual_coef_, self.intercept_ = self._sign * model.coef, self._sign * model.bias
        self.n_iter_ = 1 if model.log is None else max(int(model.log[:, 0].sum()), 1)
        return self

    def _inputs(self, X: Any) -> Matrix:
        check_is_fitted(self, "support_")
        return validate_data(self, X, dtype="numeric", accept_sparse="csr", reset=False)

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
        given = getattr(self, "class_weight", None)
        self.class_weight_ = class_weights(given, self.classes_.tolist(), totals)
        return y, weights * self.class_weight_[y]

    def predict(self, X: Any) -> np.ndarray:
        X = self._inputs(X)
        return np.asarray(self.classes_[prediction.predict(self._fitted, X)])

    @available_if(lambda self: self.probability)
    def predict_proba(self, X: Any) -> np.ndarray:
        """(rows, classes), in the order of `classes_`."""
        X = self._inputs(X)
        if self._fitted.sigmoids is None:
            raise NotFittedError("predict_proba needs a fit with probability=True")
        return prediction.probabilities(self._fitted, X)

    @available_if(lambda self: self.probability)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        return np.log(self.predict_proba(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """(rows,) for two classes, else (rows, classes) or, with shape "ovo", (rows, pairs)."""
        X = self._inputs(X)
        values = prediction.outputs(self._fitted, X)
        if len(self.classes_) == 2:
            return -values[:, 0]
        if self._fitted.scheme == "ova" or self.decision_function_shape == "ovo":
            return values
        return prediction.standings(values, prediction.pair_signs(len(self.classes_)))


class Regressor(RegressorMixin, Machines):
    def predict(self, X: Any) -> np.ndarray:
        X = self._inputs(X)
        return prediction.predict(self._fitted, X)
