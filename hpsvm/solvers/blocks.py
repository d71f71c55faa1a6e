"""Single-precision kernel blocks for the SMO solver, cut from one matrix of distances.

The multipliers sum to zero, so a constant added to the kernel changes nothing. Each block has
its typical value taken off before rounding: a wide RBF kernel is close to 1 everywhere, and a
large C magnifies exactly the digits that single precision would lose next to that 1.
"""

from typing import NamedTuple

import numpy as np

from hpsvm.fitted import Kernel
from hpsvm.solvers.kernels import gram
from hpsvm.solvers.lanes import (
    WIDTH,
    carve,
    compiled,
    larger,
    load,
    padded,
    power_of_two,
    singles,
    store,
)

_RBF, _POLY, _SIGMOID = range(3)
_LARGEST = 1e15  # The solver squares such values in single precision.


class Provider(NamedTuple):
    """A kernel over all training rows. Dot products follow from distances and norms."""

    distances: np.ndarray
    norms: np.ndarray
    kind: int
    gamma: float
    degree: int
    coef0: float
    shift: float
    magnitude: float  # A bound on the size of a block's entries.


def provider(kernel: Kernel, X: np.ndarray, distances: np.ndarray) -> Provider:
    """The provider for `kernel`. A linear kernel is taken about the mean of X."""
    if kernel.name == "rbf":
        return Provider(distances, np.empty(0), _RBF, float(kernel.gamma), 0, 0.0, 1.0, 1.0)
    if kernel.name == "linear":
        X, kernel = X - X.mean(axis=0), Kernel("poly", 1.0, 1, 0.0)
    norms, centre = np.einsum("ij,ij->i", X, X), X.mean(axis=0, keepdims=True)
    shift = float(gram(kernel, centre, centre)[0, 0])
    magnitude = 2.0
    if kernel.name == "poly":
        farthest = X[[norms.argmax()]]
        magnitude = float(abs(gram(kernel, farthest, np.vstack([farthest, centre])) - shift).max())
        if not magnitude < _LARGEST:
            raise OverflowError("the kernel's values overflow; scale the data or lower gamma")
    kind = _POLY if kernel.name == "poly" else _SIGMOID
    gamma, coef0 = float(kernel.gamma), float(kernel.coef0)
    return Provider(distances, norms, kind, gamma, int(kernel.degree), coef0, shift, magnitude)


@compiled
def _gaussian_less_one(block: np.ndarray, row: int, gamma: float) -> None:
    """Replace a row of distances d by exp(−gamma·d) − 1, to full relative precision."""
    rate, least, one = singles(-min(gamma, 1e30)), singles(-30), singles(1)
    rounder = singles(1.5 * 2**23)  # Adding and removing it rounds to a whole number.
    for t in range(0, block.shape[1], WIDTH):
        x = larger(rate * load(block, row, t), least)
        k = (x * singles(1 / np.log(2)) + rounder) - rounder
        r = x - k * singles(45426 / 65536) - k * singles(np.log(2) - 45426 / 65536)
        series = singles(1 / 720) + r * singles(1 / 5040)
        series = singles(1 / 24) + r * (singles(1 / 120) + r * series)
        series = r + r * r * (singles(1 / 2) + r * (singles(1 / 6) + r * series))
        scale = power_of_two(k)
        store(block, row, t, scale * series + (scale - one))


@compiled
def fill_block(
    source: Provider, rows: np.ndarray, columns: np.ndarray, buffer: np.ndarray
) -> np.ndarray:
    """The kernel block (rows, padded columns), stored in `buffer`: see `block_buffer`."""
    distances, norms = source.distances, source.norms
    block = carve(buffer, len(rows), padded(len(columns)))

    # Rows are sorted by class and fold, so the columns are a few runs, copied a vector at a
    # time. What a vector copies past its run is overwritten by the next one.
    starts, count = np.empty(len(columns), np.int64), 0
    for b in range(len(columns)):
        if b == 0 or columns[b] != columns[b - 1] + 1 or b == starts[count - 1] + WIDTH:
            starts[count] = b
            count += 1

    for a in range(len(rows)):
        row = rows[a]
        store(block, a, block.shape[1] - WIDTH, singles(0))
        for run in range(count):
            store(block, a, starts[run], load(distances, row, columns[starts[run]]))
        if source.kind == _RBF:
            _gaussian_less_one(block, a, source.gamma)
            continue
        for b in range(len(columns)):
            product = (norms[row] + norms[columns[b]] - block[a, b]) / 2
            x = source.gamma * product + source.coef0
            block[a, b] = (x**source.degree if source.kind == _POLY else np.tanh(x)) - source.shift
    return block


@compiled
def block_buffer(rows: int, columns: int) -> np.ndarray:
    """Room for a block of up to this shape, for its alignment and for the last run's excess."""
    return np.empty(rows * padded(columns) + 2 * WIDTH, np.float32)


def kernel_block(source: Provider, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return fill_block(source, rows, columns, block_buffer(len(rows), len(columns)))
