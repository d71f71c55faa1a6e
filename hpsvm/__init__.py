"""Fast, exact tuning of support vector machines.

The names listed here are the whole Python interface; the subpackages are internal.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"
__all__ = ["LSSVC", "LSSVR", "SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM", "TuneCV"]


def __getattr__(name: str) -> Any:
    # Imported on first use: scikit-learn and numba would slow down every command and worker.
    if name not in __all__:
        raise AttributeError(f"module 'hpsvm' has no attribute {name!r}")
    home = "tuning.tunecv" if name == "TuneCV" else "models.estimators"
    return getattr(import_module(f"hpsvm.{home}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
