"""A trained model as plain arrays: what estimators, workers and the results file share."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

Scheme = Literal["ovo", "ova", "regression"]

# The parameters that each kernel reads.
KERNEL_PARAMETERS = {
    "rbf": ("gamma",),
    "linear": (),
    "poly": ("gamma", "degree", "coef0"),
    "sigmoid": ("gamma", "coef0"),
}


@dataclass(frozen=True)
class Kernel:
    """exp(−gamma·d²), x·z, (gamma·x·z + coef0)^degree or tanh(gamma·x·z + coef0)."""

    name: str = "rbf"
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0


@dataclass(frozen=True)
class Model:
    """Binary machines f(x) = Σ coef·k(vector, x) + bias over one set of support vectors.

    One-vs-all has a row of `coef` per class, and regression has a single row.
    One-vs-one has LIBSVM's layout: vectors are grouped by class, and the machine for classes
    p < q takes row q−1 for the vectors of p and row p for those of q. It is positive for p.
    """

    kernel: Kernel
    scheme: Scheme
    vectors: np.ndarray  # (vectors, features), after scaling
    rows: np.ndarray  # (vectors,) the training row of each
    counts: np.ndarray  # (classes,) vectors per class; one entry for regression
    coef: np.ndarray
    bias: np.ndarray  # (machines,)
    converged: bool = True
    steps: int = 0  # Of the SMO solver, over all machines.


@dataclass(frozen=True)
class Scaling:
    """x ↦ (x − offset) / scale."""

    method: str
    offset: np.ndarray
    scale: np.ndarray

    def apply(self, X: np.ndarray) -> np.ndarray:
        return (X - self.offset) / self.scale


@dataclass(frozen=True)
class Schema:
    """How the training file named things, so that later files are read the same way."""

    features: tuple[str, ...]  # Empty if the columns had no names.
    columns: tuple[int, ...]  # Where the features stood among a table's columns.
    width: int  # The table's number of columns, with the label and the dropped ones.
    label: str  # The label column's name, if it had one.
    label_column: int  # Its position, or −1 outside tables.
    first_index: int  # LIBSVM files count features from 0 or from 1.
    classes: tuple[str, ...] = ()  # Labels as the user spelled them; empty for regression.
    class_names: tuple[str, ...] = ()  # A scene's legend, if it has one,
    class_colours: tuple[str, ...] = ()  # and its colours as #rrggbb.


@dataclass(frozen=True)
class Recipe:
    """From a scene's bands to features: choose bands, project them, add area filters of each."""

    bands: tuple[str, ...]  # The names of all the training scene's bands, or empty texts.
    used: tuple[int, ...]
    nodata: float | None = None  # Besides what a file declares.
    areas: tuple[int, ...] = ()
    centre: np.ndarray = field(default_factory=lambda: np.empty(0))
    axes: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))  # (used, components)

    @property
    def features(self) -> int:
        return int(self.axes.shape[1] or len(self.used)) * (1 + len(self.areas))


@dataclass(frozen=True)
class Predictor:
    """Everything needed to go from a user's file to labels."""

    model: Model
    scaling: Scaling
    schema: Schema
    recipe: Recipe | None = None  # If it was trained on a scene.
