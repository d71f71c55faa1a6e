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

`reduce` turns a group's sums into scores, and `assemble` a fit's sums into a model.
"""

from importlib import import_module
from types import ModuleType

# Model name: the family's module, and whether it predicts classes.
MODELS = {
    "svc": ("smo_family", True),
    "svr": ("smo_family", False),
    "nusvc": ("smo_family", True),
    "nusvr": ("smo_family", False),
    "lssvc": ("lssvm_family", True),
    "lssvr": ("lssvm_family", False),
    "one_class": ("smo_family", False),
}
TUNABLE_MODELS = tuple(name for name in MODELS if name != "one_class")  # That has no score.
NU_MODELS = ("nusvc", "nusvr", "one_class")


def family_of(model: str) -> ModuleType:
    return import_module(f"hpsvm.models.{MODELS[model][0]}")


def classifies(model: str) -> bool:
    return MODELS[model][1]
