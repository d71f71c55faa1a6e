"""A kernel as the SMO solver takes it: in single precision, with its typical value taken off.

The multipliers sum to zero, so a constant added to the kernel changes nothing. A wide RBF kernel
is close to 1 everywhere, and a large C magnifies exactly the digits that single precision would
lose next to that 1.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from hpsvm.fitted import Kernel
from hpsvm.matrix import Matrix, squared_norms
from hpsvm.solvers.compiling import compiled
from hpsvm.solvers.kernels import of_products
from hpsvm.solvers.lanes import larger, power_of_two, singles

RBF, _POLY, _SIGMOID = range(3)
_LARGEST = 1e15  # The solver squares such values in single precision.


class Form(NamedTuple):
    kind: int
    gamma: float
    degree: int
    coef0: float
    shift: float
    magnitude: float  # A bound on the size of the shifted values.


def _landmarks(kernel: Kernel, X: Matrix) -> list[float]:
    """A typical dot product, and then some of the most extreme."""
    if kernel.name == "precomputed":
        return [X.mean(), X.max(), X.min()]
    norms = squared_norms(X)
    if issparse(X):
        return [0.0, norms.max()]
    centre = X.mean(axis=0)
    return [centre @ centre, norms.max(), X[norms.argmax()] @ centre]


def form_of(kernel: Kernel, X: Matrix) -> Form:
    if kernel.name == "rbf":
        return Form(RBF, float(kernel.gamma), 0, 0.0, 1.0, 1.0)
    products = np.array(_landmarks(kernel, X), float)
    if kernel.name in ("linear", "precomputed"):
        kernel = Kernel("poly", 1.0, 1, 0.0)
    values = of_products(kernel, products)
    shift = float(values[0])
    magnitude = float(abs(values - shift).max()) if kernel.name == "poly" else 2.0
    if not magnitude < _LARGEST:
        raise OverflowError("the kernel's values overflow; scale the data or lower gamma")
    kind = _POLY if kernel.name == "poly" else _SIGMOID
    gamma, coef0 = float(kernel.gamma), float(kernel.coef0)
    return Form(kind, gamma, int(kernel.degree), coef0, shift, magnitude)


@compiled
def of_distances(form: Form, distances: Any) -> Any:
    """exp(−gamma·d) − 1 for single lanes, to full relative precision."""
    x, one = larger(singles(-min(form.gamma, 1e30)) * distances, singles(-30)), singles(1)
    rounder = singles(1.5 * 2**23)  # Adding and removing it rounds to a whole number.
    k = (x * singles(1 / np.log(2)) + rounder) - rounder
    r = x - k * singles(45426 / 65536) - k * singles(np.log(2) - 45426 / 65536)
    series = singles(1 / 720) + r * singles(1 / 5040)
    series = singles(1 / 24) + r * (singles(1 / 120) + r * series)
    series = r + r * r * (singles(1 / 2) + r * (singles(1 / 6) + r * series))
    scale = power_of_two(k)
    return scale * series + (scale - one)


@compiled
def of_product(form: Form, product: float) -> float:
    """The other kernels, from one dot product."""
    x = form.gamma * product + form.coef0
    return (x**form.degree if form.kind == _POLY else np.tanh(x)) - form.shift
