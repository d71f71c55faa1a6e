"""Model families, and the estimators on top of them.

A family is a module that plans and runs its own work:

    plan(problem, setting, Cs, folds, company)
                                    groups of tasks whose sums give those folds' scores;
                                    the round has `company` pairs of setting and fold left
    plan_fit(problem, setting, C)   the tasks whose sums give the model on all rows
    run(problem, task)              one task's sums, computed on a worker
    bytes_needed(problem)           the least memory that one worker needs
    prepare(problem)                compile whatever `run` needs
    STAGED                          whether fewer folds and C values cost less

`reduce` turns a group's sums into scores, and `assemble` a fit's sums into a model; a family may
have an `assemble` of its own. If it plans tasks of a second stage, those wait for the first, and
its `briefed(task, sums)` gives each what it needs of their total.
"""

from importlib import import_module
from types import ModuleType
from typing import NamedTuple


class Kind(NamedTuple):
    family: str  # The module.
    classifies: bool
    parameters: tuple[str, ...] = ("C",)  # Besides the kernel's. Values of the first share a task.
    leave_one_out: bool = False
    keys: tuple[str, ...] = ()  # The job keys that only it has.

    @property
    def least_squares(self) -> bool:
        return self.family != "smo_family"


MODELS = {
    "svc": Kind("smo_family", True, leave_one_out=True),
    "svr": Kind("smo_family", False, ("C", "epsilon"), leave_one_out=True),
    "nusvc": Kind("smo_family", True, ("nu",)),
    "nusvr": Kind("smo_family", False, ("C", "nu")),
    "one_class": Kind("smo_family", False, ("C", "nu")),
    "lssvc": Kind("lssvm_family", True, leave_one_out=True),
    "lssvr": Kind("lssvm_family", False, leave_one_out=True),
    "fixed-lssvc": Kind("fixed_family", True, keys=("prototypes", "l0")),
    "fixed-lssvr": Kind("fixed_family", False, keys=("prototypes", "l0")),
    "robust-lssvr": Kind("robust_family", False, ("C", "delta"), keys=("weighting",)),
    "forecast": Kind("forecast_family", False, ("C", "lag"), keys=("horizon",)),
}
TUNABLE_MODELS = tuple(name for name in MODELS if name != "one_class")  # That has no score.
NU_MODELS = ("nusvc", "nusvr", "one_class")
FIXED_MODELS = ("fixed-lssvc", "fixed-lssvr")


def family_of(model: str) -> ModuleType:
    return import_module(f"hpsvm.models.{MODELS[model].family}")


def classifies(model: str) -> bool:
    return MODELS[model].classifies
