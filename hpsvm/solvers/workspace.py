"""The square kernels of a large problem, in memory that one machine leaves to the next.

Most of a class pair's kernel is that of its larger class with itself. That class therefore comes
first among the columns, and its part stays in place for its next pair.
"""

from typing import NamedTuple

import numpy as np

from hpsvm.solvers.compiling import compiled
from hpsvm.solvers.forms import Form
from hpsvm.solvers.lanes import WIDTH, aligned_matrix, interleaved, load, store
from hpsvm.solvers.products import Columns, Points, fill_rows

CAPACITY = 1024  # Rows of a working set.
_BAND = 12 * WIDTH  # Rows of a whole kernel that are computed at a time.


class Workspace(NamedTuple):
    """What is left in it stays finite, since the solver's vectors read past the rows in use."""

    block: np.ndarray  # For a working set's kernel.
    whole: np.ndarray  # For a machine's whole kernel.
    widest: int  # The most columns that `whole` can take.
    common: int  # How many leading columns (half or more) are the same for every machine.
    formed: np.ndarray  # One flag: whether the kernel among those is in place.

    def for_machines(self, common: int) -> "Workspace":
        """The same memory, for machines with other common columns or another kernel."""
        return self._replace(common=int(common), formed=np.zeros(1, bool))


def new_workspace(widest: int = 0) -> Workspace:
    widest = max(widest, CAPACITY)
    block, whole = (np.zeros(n * (n + WIDTH) + WIDTH, np.float32) for n in (CAPACITY, widest))
    return Workspace(block, whole, widest, 0, np.zeros(1, bool))


@compiled
def _mirror(K: np.ndarray, row: int, column: int, scratch: np.ndarray) -> None:
    """Copy a square of WIDTH rows across the diagonal. Four perfect shuffles transpose it."""
    for k in range(WIDTH):
        store(scratch, k, 0, load(K, row + k, column))
    for shuffle in range(4):
        source, target = WIDTH * (shuffle % 2), WIDTH * (1 - shuffle % 2)
        for k in range(WIDTH // 2):
            a, b = interleaved(
                load(scratch, source + k, 0), load(scratch, source + k + WIDTH // 2, 0)
            )
            store(scratch, target + 2 * k, 0, a)
            store(scratch, target + 2 * k + 1, 0, b)
    for k in range(WIDTH):
        store(K, column + k, row, load(scratch, k, 0))


@compiled
def whole_kernel(form: Form, points: Points, columns: Columns, workspace: Workspace) -> np.ndarray:
    """The kernel among all the columns. Half of what is new is computed, and half mirrored."""
    width, start = len(columns.rows), workspace.common * workspace.formed[0]
    K = aligned_matrix(
        workspace.whole, width, min(max(width, 2 * workspace.common), workspace.widest) + WIDTH
    )
    scratch = aligned_matrix(np.empty((2 * WIDTH + 1) * WIDTH, np.float32), 2 * WIDTH, WIDTH)
    while start < width:
        end = min(start + _BAND, workspace.common if start < workspace.common else width)
        span, offsets = (np.int64(0), end // WIDTH), np.arange(start, end) * K.shape[1]
        fill_rows(form, points, columns.rows[start:end], columns, span, K.reshape(1, -1), offsets)
        for column in range(0, start, WIDTH):
            for row in range(start, end, WIDTH):
                _mirror(K, row, column, scratch)
        start = end
    workspace.formed[0] = True
    return K
