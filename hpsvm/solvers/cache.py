"""A bounded cache of kernel rows: a ring in which the newest rows overwrite the oldest.

Rows of any length share it, so one ring serves many machines, folds and shrunken problems. Each
of them has its own `Rows`, which remembers where in the ring's history its rows were put.
"""

from typing import NamedTuple

import numpy as np

from hpsvm.solvers.compiling import compiled
from hpsvm.solvers.forms import Form
from hpsvm.solvers.lanes import WIDTH, aligned_matrix
from hpsvm.solvers.products import Columns, Points, add_rows, fill_rows
from hpsvm.solvers.smo import RESIDUAL

FEWEST_ROWS = 128  # With less room, the matrix products become inefficient.


class Ring(NamedTuple):
    values: np.ndarray  # (1, capacity)
    written: np.ndarray  # One count, of all the entries that ever passed through.


class Rows(NamedTuple):
    """The kernel among some points, a row at a time."""

    form: Form
    points: Points
    columns: Columns
    ring: Ring
    written_at: np.ndarray  # Per column; −1 if its row was never computed.


class Batch(NamedTuple):
    offsets: np.ndarray
    missing: np.ndarray  # The points whose rows must be computed first,
    missing_offsets: np.ndarray  # and where they go.


def new_ring(size: int, widest: int) -> Ring:
    """A ring of `size` bytes, within what rows of up to `widest` columns need and can use."""
    capacity = max(size // (4 * WIDTH) * WIDTH, FEWEST_ROWS * widest)
    values = aligned_matrix(np.empty(capacity + WIDTH, np.float32), 1, capacity)
    return Ring(values, np.zeros(1, np.int64))


def uncached(form: Form, points: Points, columns: Columns, ring: Ring) -> Rows:
    return Rows(form, points, columns, ring, np.full(len(columns.rows), -1))


@compiled
def batch_size(kernel: Rows) -> int:
    """Few enough rows that making room for them leaves most of the cache."""
    return min(kernel.ring.values.shape[1] // (4 * len(kernel.written_at)), 256)


@compiled
def reserve(kernel: Rows, wanted: np.ndarray) -> Batch:
    """Find the rows of the columns `wanted`, or make room for them."""
    capacity, width = kernel.ring.values.shape[1], len(kernel.written_at)
    head, count = kernel.ring.written[0], 0
    safe = max(head + (len(wanted) + 1) * width - capacity, 0)  # This batch may overwrite older.
    offsets = np.empty(len(wanted), np.int64)
    missing, missing_offsets = np.empty(len(wanted), np.int64), np.empty(len(wanted), np.int64)
    for a in range(len(wanted)):
        column = wanted[a]
        if kernel.written_at[column] < safe:
            if head % capacity + width > capacity:
                head += capacity - head % capacity
            kernel.written_at[column] = head
            missing[count], missing_offsets[count] = kernel.columns.rows[column], head % capacity
            head, count = head + width, count + 1
        offsets[a] = kernel.written_at[column] % capacity
    kernel.ring.written[0] = head
    return Batch(offsets, missing[:count], missing_offsets[:count])


@compiled
def apply(
    kernel: Rows, batch: Batch, factors: np.ndarray, span: tuple[int, int], state: np.ndarray
) -> None:
    """Add multiples of a batch's rows to the residual. Threads may each take a span of tiles."""
    form, points, columns, ring, _ = kernel
    fill_rows(form, points, batch.missing, columns, span, ring.values, batch.missing_offsets)
    add_rows(ring.values, batch.offsets, factors, span, state, np.int64(RESIDUAL))
