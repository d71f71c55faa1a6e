"""The models. A new one is a subclass of `Family`, and a line in `registry`."""

from pkgutil import resolve_name

from hpsvm.families.family import Family
from hpsvm.problem import Problem
from hpsvm.registry import ALL_MODELS

FAMILIES: dict[str, Family] = {
    name: resolve_name(f"{__name__}.{home}")() for name, home in ALL_MODELS.items()
}


def family_of(problem: Problem) -> Family:
    return FAMILIES[problem.spec.model]
