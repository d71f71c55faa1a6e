"""A kernel as the SMO solver takes it: in single precision, with its typical value taken off.

The multipliers sum to zero, so a constant added to the kernel changes nothing. A wide RBF kernel
is close to 1 everywhere, and a large C magnifies exactly the digits that single precision would
lose next to that 1.
"""

from typing import Any, NamedTuple

import numpy as np

from hpsvm.fitted import Kernel
from hpsvm.solvers.kernels import gram
from hpsvm.solvers.lanes import compiled, larger, power_of_two, singles

RBF, _POLY, _SIGMOID = range(3)
_LARGEST = 1e15  # The solver squares such values in single precision.


class Form(NamedTuple):
    kind: int
    gamma: float
    degree: int
    coef0: float
    shift: float
    magnitude: float  # A bound on the size of the shifted values.


def form_of(kernel: Kernel, X: np.ndarray) -> Form:
    """For a linear kernel, X must be centred."""
    if kernel.name == "rbf":
        return Form(RBF, float(kernel.gamma), 0, 0.0, 1.0, 1.0)
    if kernel.name == "linear":
        kernel = Kernel("poly", 1.0, 1, 0.0)
    centre, magnitude = X.mean(axis=0, keepdims=True), 2.0
    shift = float(gram(kernel, centre, centre)[0, 0])
    if kernel.name == "poly":
        farthest = X[[np.einsum("ij,ij->i", X, X).argmax()]]
        magnitude = float(abs(gram(kernel, farthest, np.vstack([farthest, centre])) - shift).max())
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
