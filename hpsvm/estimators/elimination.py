"""Ranking inputs by what cross-validation loses without them."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from hpsvm.errors import InputError
from hpsvm.estimators.state import starts_afresh
from hpsvm.estimators.tunecv import TuneCV


class BackwardElimination(SelectorMixin, MetaEstimatorMixin, BaseEstimator):
    """Drop, one by one, the input without which the tuned model scores best.

    `estimator` is a `TuneCV`, or an estimator to put in one. It is tuned anew for each subset,
    which makes about half the square of the inputs' number in searches.

    `ranking_` is 1 for the input that stays longest. `scores_[k]` is the score of the first k + 1
    inputs, and `transform` keeps the best of those subsets.
    """

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    @starts_afresh
    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        X, y = validate_data(self, X, y, dtype=np.float64)
        search = self.estimator if isinstance(self.estimator, TuneCV) else TuneCV(self.estimator)
        if hasattr(search, "forecast"):
            raise InputError("a forecaster's series are its targets, so none can be eliminated")
        search = clone(search).set_params(refit=False)

        def score(inputs: list[int]) -> float:
            with warnings.catch_warnings():  # Useless subsets are bound to bring some.
                warnings.simplefilter("ignore", UserWarning)
                return float(search.fit(X[:, inputs], y, groups).best_score_)

        inputs, self.ranking_ = list(range(X.shape[1])), np.ones(X.shape[1], int)
        scores = [score(inputs)]
        while len(inputs) > 1:
            without = [score([other for other in inputs if other != each]) for each in inputs]
            self.ranking_[inputs[int(np.argmax(without))]] = len(inputs)
            del inputs[int(np.argmax(without))]
            scores.append(max(without))
        self.scores_ = np.array(scores[::-1])
        return self

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self, "scores_")
        return np.asarray(self.ranking_ <= 1 + self.scores_.argmax())
