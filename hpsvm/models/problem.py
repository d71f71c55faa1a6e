"""The training data as the families see it, and its division into binary machines."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from scipy.sparse import issparse

from hpsvm.errors import InputError
from hpsvm.fitted import Kernel, Scheme
from hpsvm.matrix import Matrix, packed, unpacked
from hpsvm.models import FIXED_MODELS, classifies
from hpsvm.solvers import prototypes
from hpsvm.solvers.kernels import kernel_distances, squared_distances
from hpsvm.validation.splits import HELD, TRAIN

DEFAULT_MAX_ITER = 10_000_000
DEFAULT_CACHE = 1_000_000_000
_LARGE_ROWS = 10_000  # Their distances take 400 MB.
_PROTOTYPES_PER_ROOT, _MOST_PROTOTYPES = 6, 2000  # By default.
MAX_PROTOTYPES = 10_000

T = TypeVar("T")


@dataclass(frozen=True)
class Spec:
    """What a job fixes for all its trials."""

    model: str
    multiclass: str = "ovo"
    metric: str = ""
    tol: float = 1e-3
    max_iter: int = DEFAULT_MAX_ITER
    large: bool = False  # Treat the problem as large, however few its rows.
    cache: int = DEFAULT_CACHE  # Bytes of kernel rows per worker. It changes no result.
    precomputed: bool = False  # X is the kernel matrix.
    prototypes: int | None = None
    seed: int | None = 0  # For choosing them.
    l0: bool = False
    weighting: str = "myriad"
    horizon: int = 1
    units: tuple[float, ...] = ()  # Of scaled series, so that errors are in the user's own.


def arrange(
    spec: Spec, X: Matrix, y: np.ndarray, weights: np.ndarray, roles: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """A problem's arrays, sorted by class and then by fold so that blocks are contiguous.

    For classes, y counts from 0 without gaps. Weights are positive.
    """
    roles = np.zeros((0, len(y)), np.int8) if roles is None else roles
    fold = (roles & HELD).argmax(0) if len(roles) else np.zeros(len(y))
    fold = fold * (spec.model != "forecast")  # Times keep their order.
    order = np.lexsort((fold, y) if classifies(spec.model) else (fold,))
    X = X if issparse(X) else np.asarray(X, np.float64)
    arrays = {
        "y": y[order].astype(np.int64 if classifies(spec.model) else np.float64),
        "weights": weights[order].astype(np.float64),
        "roles": np.ascontiguousarray(roles[:, order]),
        "order": order,
    }
    if spec.model in FIXED_MODELS:
        default = min(int(np.ceil(_PROTOTYPES_PER_ROOT * np.sqrt(len(y)))), _MOST_PROTOTYPES)
        count = min(spec.prototypes or default, len(y))
        if count > MAX_PROTOTYPES:
            raise InputError(f"prototypes is {count:,}, and the limit is {MAX_PROTOTYPES:,}")
        classes = y.astype(int) if classifies(spec.model) else np.zeros(len(y), int)
        arrays["prototypes"] = np.sort(
            np.argsort(order)[prototypes.choose(X, classes, count, spec.seed)]
        )
    X = X[np.ix_(order, order)] if spec.precomputed else X[order]
    return arrays | packed("X", X if issparse(X) else np.ascontiguousarray(X))


class Problem:
    """The arrays of `arrange`, with what a worker derives from them once."""

    def __init__(self, spec: Spec, arrays: dict[str, np.ndarray]) -> None:
        self.spec, self.arrays = spec, arrays
        self.X, self.y, self.roles = unpacked("X", arrays), arrays["y"], arrays["roles"]
        self.sparse = issparse(self.X)
        self.order = arrays["order"]
        self.weights = arrays["weights"].copy()  # numba compiles anew for read-only arrays.
        self.classes = int(self.y[-1]) + 1 if classifies(spec.model) else 0
        self.leave_one_out = bool((self.roles == TRAIN | HELD).any())
        self.scheme: Scheme = "regression"
        if self.classes:  # Two classes make one machine under either scheme.
            one_vs_all = spec.multiclass == "ova" or spec.model in FIXED_MODELS
            self.scheme = "ova" if one_vs_all and self.classes > 2 else "ovo"
        self._derived: dict[Hashable, Any] = {}
        self._lock = threading.Lock()

    @property
    def large(self) -> bool:
        """Whether the SMO solver does without the matrix of distances."""
        wanted = self.spec.large or len(self.y) > _LARGE_ROWS
        return wanted and not self.leave_one_out and not self.spec.precomputed

    @cached_property
    def machines(self) -> np.ndarray:
        """(machines, 2): the positive class, and the negative one or −1 for all the others."""
        if self.scheme == "ovo":
            return np.column_stack(np.triu_indices(self.classes, 1))
        return np.array([(p, -1) for p in range(max(self.classes, 1))])

    @cached_property
    def tour(self) -> np.ndarray:
        """The machines along a Z-curve through the plane of class pairs, measured in rows."""
        if self.scheme != "ovo":
            return np.arange(len(self.machines))
        sizes = np.bincount(self.y)
        order, places = np.argsort(-sizes, kind="stable"), np.empty(len(sizes), int)
        places[order] = (np.cumsum(sizes[order]) - sizes[order]) * 2**16 // len(self.y)
        p, q = np.sort(places[self.machines], axis=1).T
        code = sum((2 * (p >> bit & 1) + (q >> bit & 1)) << 2 * bit for bit in range(16))
        return np.argsort(code, kind="stable")

    @cached_property
    def overlap(self) -> np.ndarray:
        """How hard each machine is for its size: about 1, and 0.1 to 5 for class pairs.

        It falls with the classes' distance, in standard deviations along the line between them.
        """
        if self.scheme != "ovo" or self.sparse or self.spec.precomputed:
            return np.ones(len(self.machines))
        parts = np.split(self.X, self.class_starts(self.train(None))[1:-1])
        centres = np.array([part.mean(axis=0) for part in parts])
        gaps = np.array([((centres - centre) ** 2).sum(axis=1) for centre in centres])
        spreads = np.array(
            [(X @ (centres - centres[p]).T).std(axis=0) for p, X in enumerate(parts)]
        )
        distances = (gaps / np.maximum(spreads + spreads.T, 1e-30))[tuple(self.machines.T)]
        # Rounded, because work must be cut alike whatever digits this machine's BLAS gives.
        return np.asarray((1.3 / (np.clip(distances, 0.3, 4).round(1) + 0.3)) ** 2)

    def derived(self, name: Hashable, build: Callable[[], T]) -> T:
        """`build()`, computed once for all the threads of a worker."""
        with self._lock:
            if name not in self._derived:
                self._derived[name] = build()
            value: T = self._derived[name]
            return value

    def distances(self) -> np.ndarray:
        form = kernel_distances if self.spec.precomputed else squared_distances
        return self.derived("distances", lambda: form(self.X))

    def centres(self, kernel: Kernel) -> bool:
        """A linear kernel keeps more digits about the mean. Only Σalpha = 0 allows that."""
        allowed = self.spec.model not in ("one_class", *FIXED_MODELS)
        return kernel.name == "linear" and not self.sparse and allowed

    def inputs(self, kernel: Kernel) -> Matrix:
        """X as the solvers use it."""
        return self.X - self.X.mean(axis=0) if self.centres(kernel) else self.X

    def train(self, fold: int | None) -> np.ndarray:
        """The training rows of a fold, or all rows for the final fit."""
        return np.arange(len(self.y)) if fold is None else self._playing(fold, TRAIN)

    def held(self, fold: int) -> np.ndarray:
        return self._playing(fold, HELD)

    def _playing(self, fold: int, role: int) -> np.ndarray:
        rows: np.ndarray = (self.roles[fold] & role != 0).nonzero()[0]
        return rows

    def class_starts(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.y[rows], np.arange(self.classes + 1))

    def machine_sizes(self, fold: int | None) -> np.ndarray:
        if self.scheme != "ovo":
            return np.full(len(self.machines), len(self.train(fold)))
        sizes = np.bincount(self.y[self.train(fold)], minlength=self.classes)
        return np.asarray(sizes[self.machines[:, 0]] + sizes[self.machines[:, 1]])

    def members(self, machine: int, rows: np.ndarray) -> np.ndarray:
        """Those of `rows` that a machine trains on."""
        p, q = self.machines[machine]
        return rows if q < 0 else rows[(self.y[rows] == p) | (self.y[rows] == q)]

    def targets(self, machine: int, rows: np.ndarray) -> np.ndarray:
        if self.scheme == "regression":
            return self.y[rows]
        return np.where(self.y[rows] == self.machines[machine, 0], 1.0, -1.0)
