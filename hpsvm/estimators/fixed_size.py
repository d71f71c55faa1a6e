"""LS-SVMs on a fixed number of prototypes, for more rows than the exact ones can take."""

from dataclasses import replace
from typing import Any

import numpy as np

from hpsvm.errors import InputError
from hpsvm.estimators.base import Classifier, Machines, Regressor
from hpsvm.families import FAMILIES
from hpsvm.fitted import Model
from hpsvm.matrix import Matrix


class _FixedSize(Machines):
    def _training_data(self, X: Any, y: Any, **checks: Any) -> Any:
        if self._precomputed:
            raise InputError("a fixed-size model forms its own kernel, so none can be precomputed")
        return super()._training_data(X, y, **checks)

    def _repeats(self, X: Matrix, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """In the user's order, so that the seed draws the same prototypes as in a job."""
        first, merged = super()._repeats(X, y)
        order = np.argsort(first)
        return first[order], np.argsort(order)[merged]

    def _unmerged(
        self, model: Model, first: np.ndarray, merged: np.ndarray, y: np.ndarray, shares: np.ndarray
    ) -> Model:
        """A prototype stays one row, however often it is repeated."""
        return replace(model, rows=first[model.rows])


class FixedSizeLSSVC(Classifier, _FixedSize):
    """`FixedSizeLSSVR` on targets of ±1, one-vs-all. Each class gets prototypes of its own."""

    _family = FAMILIES["fixed-lssvc"]

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        prototypes: int | None = None,
        l0: bool = False,
        class_weight: Any = None,
        probability: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self.C, self.kernel, self.gamma, self.degree, self.coef0 = C, kernel, gamma, degree, coef0
        self.prototypes, self.l0, self.random_state = prototypes, l0, random_state
        self.class_weight, self.probability = class_weight, probability


class FixedSizeLSSVR(Regressor, _FixedSize):
    """Ridge regression on the Nyström features of rows that are chosen by their Rényi entropy.

    By default there are 6·√rows `prototypes`, and at most 2,000; with all rows, it is `LSSVR`.
    `l0` thins them out by L0 reweighting. Those that stay are `support_`.
    """

    _family = FAMILIES["fixed-lssvr"]

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        prototypes: int | None = None,
        l0: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self.C, self.kernel, self.gamma, self.degree, self.coef0 = C, kernel, gamma, degree, coef0
        self.prototypes, self.l0, self.random_state = prototypes, l0, random_state
