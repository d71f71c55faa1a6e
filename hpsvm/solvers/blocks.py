"""Kernel blocks for the SMO solver, cut from one matrix of distances."""

from typing import NamedTuple

import numpy as np

from hpsvm.fitted import Kernel
from hpsvm.matrix import Matrix, squared_norms
from hpsvm.solvers.forms import RBF, Form, form_of, of_distances, of_product
from hpsvm.solvers.lanes import WIDTH, carve, compiled, load, padded, singles, store


class Provider(NamedTuple):
    """A kernel over all training rows. Dot products follow from distances and norms."""

    form: Form
    distances: np.ndarray
    norms: np.ndarray


def provider(kernel: Kernel, X: Matrix, distances: np.ndarray) -> Provider:
    norms = np.empty(0)
    if kernel.name != "rbf":
        norms = X.diagonal().copy() if kernel.name == "precomputed" else squared_norms(X)
    return Provider(form_of(kernel, X), distances, norms)


@compiled
def fill_block(
    source: Provider, rows: np.ndarray, columns: np.ndarray, buffer: np.ndarray
) -> np.ndarray:
    """The kernel block (rows, padded columns), stored in `buffer`: see `block_buffer`."""
    form, distances, norms = source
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
        if form.kind == RBF:
            for t in range(0, block.shape[1], WIDTH):
                store(block, a, t, of_distances(form, load(block, a, t)))
            continue
        for b in range(len(columns)):
            block[a, b] = of_product(form, (norms[row] + norms[columns[b]] - block[a, b]) / 2)
    return block


@compiled
def block_buffer(rows: int, columns: int) -> np.ndarray:
    """Room for a block of up to this shape, for its alignment and for the last run's excess."""
    return np.empty(rows * padded(columns) + 2 * WIDTH, np.float32)


def kernel_block(source: Provider, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return fill_block(source, rows, columns, block_buffer(len(rows), len(columns)))
