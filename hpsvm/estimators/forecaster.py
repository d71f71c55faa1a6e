"""Forecasting time series."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from hpsvm.errors import InputError
from hpsvm.estimators.base import Machines
from hpsvm.estimators.constraints import (
    COMPUTED_KERNELS,
    CONSTRAINTS,
)
from hpsvm.estimators.sklearn_private import Constraints, StrOptions, check_parameters
from hpsvm.estimators.state import starts_afresh
from hpsvm.families import FAMILIES
from hpsvm.fitted import Model
from hpsvm.matrix import Matrix
from hpsvm.models.forecasts import forecast
from hpsvm.problem import Problem
from hpsvm.solvers.series import default_lag, windows


class Forecaster(Machines):
    """One `LSSVR` for each series, on the last `lag` values of all of them, fed its own output.

    lag="auto" follows the autocorrelation. `horizon` is how many steps ahead `TuneCV` scores.
    """

    _family = FAMILIES["forecast"]
    _constraints: ClassVar[Constraints] = {
        **CONSTRAINTS,
        "kernel": [StrOptions(COMPUTED_KERNELS)],
    }

    def __init__(
        self,
        *,
        lag: int | str = "auto",
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        horizon: int = 1,
    ) -> None:
        self.C, self.kernel, self.gamma, self.degree, self.coef0 = C, kernel, gamma, degree, coef0
        self.lag, self.horizon = lag, horizon

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags

    def _series(self, X: Any, **checks: Any) -> np.ndarray:
        X = X if hasattr(X, "ndim") else np.asarray(X)
        X = np.asarray(X)[:, None] if X.ndim == 1 else X
        return np.asarray(validate_data(self, X, dtype=np.float64, **checks))

    def _training_data(self, X: Any, y: Any, **checks: Any) -> Any:
        check_parameters(self, self._constraints)
        self._flat = np.asarray(X).ndim == 1
        series = self._series(X, ensure_min_samples=3)
        return series, np.zeros(len(series))

    def _parameter_values(
        self, problem: Problem, X: Matrix, weights: np.ndarray
    ) -> dict[str, float]:
        lag = default_lag(problem.X) if self.lag == "auto" else int(self.lag)
        inputs = windows(problem.X, min(lag, len(problem.y)))
        return super()._parameter_values(problem, inputs, np.ones(len(inputs))) | {"lag": lag}

    @starts_afresh
    def fit(self, X: Any, y: Any = None) -> Self:  # type: ignore[override]
        """X is (times,) or (times, series), oldest first and evenly spaced."""
        return self._fit(*self._training_data(X, y))

    def _repeats(self, X: Matrix, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Times keep their order."""
        return np.arange(len(y)), np.arange(len(y))

    def _adopt(self, model: Model) -> Self:
        self.lag_ = int(model.rows[0])
        return super()._adopt(model)

    def forecast(self, steps: int, history: Any = None) -> np.ndarray:
        """The values that follow `history`, or else the training series, shaped as that was."""
        check_is_fitted(self, "support_")
        check_scalar(steps, "steps", Integral, min_val=1)
        if history is not None and len(history := self._series(history, reset=False)) < self.lag_:
            raise InputError(f"history has {len(history)} times, but the lag is {self.lag_}")
        values = forecast(self._fitted, steps, history)
        return values[:, 0] if self._flat else values
