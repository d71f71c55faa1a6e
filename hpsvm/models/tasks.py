"""Tasks, and the sums that they return.

Every entry of a sum is an integer or is written by one task alone, so a group's total is the
same to the last bit in whatever order its tasks finish.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from hpsvm.fitted import Kernel


@dataclass(frozen=True)
class Setting:
    """A trial's parameters other than C."""

    kernel: Kernel
    epsilon: float = 0.0
    nu: float = 0.0
    delta: float = 0.0
    lag: int = 0


def setting_of(point: Iterable[tuple[str, Any]]) -> tuple[Setting, float]:
    """Named parameters as a family wants them: the setting, and C or, without a C, ν."""
    values = dict(point)
    number = {name: float(value) for name, value in values.items() if name != "kernel"}.get
    kernel = Kernel(
        str(values["kernel"]), number("gamma", 1.0), int(number("degree", 3)), number("coef0", 0.0)
    )
    if "C" not in values:
        return Setting(kernel), number("nu", 0.0)
    others = number("epsilon", 0.0), number("nu", 0.0), number("delta", 0.0), int(number("lag", 0))
    return Setting(kernel, *others), number("C", 1.0)


@dataclass(frozen=True)
class Task:
    setting: Setting
    Cs: tuple[float, ...]  # Ascending. ν-SVC has no C, and its values of ν stand here.
    folds: tuple[int, ...]  # Empty for the final fit.
    machines: range
    seconds: float  # A rough cost, from the sizes alone.
    stripe: tuple[int, int] = (0, 1)  # Its part of n. For leave-one-out, the rows i, i + n, ...
    outputs: bool = False  # Whether the held-out outputs are wanted, and not only their score.
    stage: int = 0  # 1 if it waits for the group's other tasks,
    given: Any = field(default=None, repr=False, compare=False)  # and what it gets of their sums.


@dataclass(frozen=True)
class Entries:
    """A few entries of a large array of zeros."""

    shape: tuple[int, ...]
    index: np.ndarray  # Into the flattened array.
    values: np.ndarray


@dataclass(frozen=True)
class Layers:
    """An array (Cs, classes, rows) that is zero but for a few classes."""

    shape: tuple[int, ...]
    classes: np.ndarray
    values: np.ndarray


Sums = dict[str, np.ndarray]
TaskSums = dict[str, np.ndarray | Entries | Layers]


def accumulate(total: Sums, part: TaskSums) -> Sums:
    """Add one task's sums to `total`, in place. "support" holds bits, which are united."""
    for name, value in part.items():
        if isinstance(value, Entries):
            if name not in total:
                total[name] = np.zeros(value.shape)
            total[name].flat[value.index] = value.values
        elif isinstance(value, Layers):
            if name not in total:
                total[name] = np.zeros(value.shape, value.values.dtype)
            for layer, label in enumerate(value.classes.tolist()):  # Quicker than one fancy index.
                total[name][:, label] += value.values[:, layer]
        elif name not in total:
            total[name] = value.copy()
        elif name == "support":
            total[name] |= value
        else:
            total[name] += value
    return total


def cut(costs: np.ndarray, target: float) -> list[tuple[range, float]]:
    """Cut a sequence into consecutive blocks that cost about `target`. Returns them with costs."""
    total = float(costs.sum())
    count = max(1, round(total / target))
    if count == 1:
        return [(range(len(costs)), total)]
    block_of = ((np.cumsum(costs) - costs / 2) * (count / total)).astype(int)
    edges = [0, *(np.flatnonzero(np.diff(block_of)) + 1).tolist(), len(costs)]
    return [(range(a, b), float(costs[a:b].sum())) for a, b in pairwise(edges)]


def longest_first(tasks: list[Task]) -> list[Task]:
    return sorted(tasks, key=lambda task: -task.seconds)
