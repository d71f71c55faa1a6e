"""Scaling the inputs and weighting the classes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hpsvm.errors import InputError
from hpsvm.fitted import Scaling


def fit_scaling(method: str, X: np.ndarray) -> Scaling:
    """To zero mean and unit variance, to 0–1, or not at all. A constant column is only shifted."""
    low, spread = X.min(axis=0), np.ptp(X, axis=0)
    if method == "standard":
        return Scaling(method, X.mean(axis=0), np.where(spread > 0, X.std(axis=0), 1.0))
    if method == "minmax":
        return Scaling(method, low, np.where(spread > 0, spread, 1.0))
    return Scaling(method, np.zeros_like(low), np.ones_like(low))


def class_weights(
    class_weight: str | Mapping[Any, float] | None, classes: Sequence[Any], totals: np.ndarray
) -> np.ndarray:
    """The factor on C for each class. `totals` holds the classes' row counts or summed weights."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str):
        return totals.sum() / (len(classes) * totals)
    for label, weight in class_weight.items():
        if label not in classes:
            known = ", ".join(map(str, classes))
            raise InputError(f"class_weight names {label!r}, but the classes are {known}")
        if not 0 < weight < np.inf:
            raise InputError(f"the weight of class {label!r} is {weight}; it must be positive")
    return np.array([class_weight.get(label, 1.0) for label in classes], float)
