"""A kernel in the form that the SMO solver takes: single precision, less a typical value.

The multipliers sum to zero, so a constant added to the kernel changes nothing. A wide RBF kernel
is close to 1 everywhere, and a large C magnifies exactly the digits that single precision would
lose next to that 1.

The solver is compiled once for all kernels. It has vector code for the RBF, and calls any other
kernel's `formula` through a function pointer.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from hpsvm.kernels import Kernel
from hpsvm.kernels.rbf import RBF
from hpsvm.matrix import Matrix, squared_norms
from hpsvm.solvers.compiling import address_of, call_formula, compiled
from hpsvm.solvers.lanes import larger, power_of_two, singles

GAUSSIAN, RADIAL, PRODUCT, IDENTITY = range(4)
_LARGEST = 1e15  # The solver squares such values in single precision.


class Form(NamedTuple):
    kind: int
    formula: int  # The address of the compiled formula, in this process.
    gamma: float
    degree: int
    coef0: float
    shift: float  # What is taken off every value.
    magnitude: float  # A bound on the size of the shifted values.


def _sample_products(kernel: Kernel, X: Matrix) -> list[float]:
    """A typical dot product, and then some of the most extreme."""
    if kernel.precomputed:
        return [X.mean(), X.max(), X.min()]
    norms = squared_norms(X)
    if issparse(X):
        return [0.0, norms.max()]
    centre = X.mean(axis=0)
    return [centre @ centre, norms.max(), X[norms.argmax()] @ centre]


def form_of(kernel: Kernel, X: Matrix) -> Form:
    parameters = float(kernel.gamma), int(kernel.degree), float(kernel.coef0)
    if isinstance(kernel, RBF):
        return Form(GAUSSIAN, 0, *parameters, 1.0, 1.0)
    if kernel.radial:
        return Form(RADIAL, address_of(kernel.formula), *parameters, 1.0, 1.0)
    values = kernel.values(np.array(_sample_products(kernel, X), float))
    shift = float(values[0])
    magnitude = float(abs(values - shift).max()) if kernel.definite else 2.0
    if not magnitude < _LARGEST:
        raise OverflowError("the kernel's values overflow; scale the data or lower gamma")
    if kernel.linear or kernel.precomputed:
        return Form(IDENTITY, 0, *parameters, shift, magnitude)
    return Form(PRODUCT, address_of(kernel.formula), *parameters, shift, magnitude)


@compiled
def gaussian(form: Form, distances: Any) -> Any:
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
def value_of(form: Form, s: float) -> float:
    """Any other kernel, from one dot product or squared distance."""
    if form.kind == IDENTITY:
        return s - form.shift
    return call_formula(form.formula, s, form.gamma, form.degree, form.coef0) - form.shift


@compiled
def value_of_product(form: Form, product: float, norms: float) -> float:
    """The same from a dot product, and the sum of the two rows' squared norms."""
    return value_of(form, max(norms - 2 * product, 0.0) if form.kind == RADIAL else product)
