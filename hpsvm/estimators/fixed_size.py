"""LS-SVMs on a fixed number of prototypes, for more rows than the exact ones can take."""

from typing import Any

from hpsvm.estimators.base import Classifier, Regressor


class FixedSizeLSSVC(Classifier):
    """`FixedSizeLSSVR` on targets of ±1, one-vs-all. Each class gets prototypes of its own."""

    _model = "fixed-lssvc"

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


class FixedSizeLSSVR(Regressor):
    """Ridge regression on the Nyström features of rows that are chosen by their Rényi entropy.

    By default there are 6·√rows `prototypes`, and at most 2,000; with all rows, it is `LSSVR`.
    `l0` thins them out by L0 reweighting. Those that stay are `support_`.
    """

    _model = "fixed-lssvr"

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
