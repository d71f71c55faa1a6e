"""The square kernels of a large problem, in memory that one machine leaves to the next.

Most of a class pair's kernel is that of its larger class with itself. That class therefore comes
first among the columns, and its part stays in place for its next pair.
"""

from typing import NamedTuple

import numpy as np

from hpsvm.solvers.compiling import compiled
from hpsvm.solvers.forms import Form
from hpsvm.solvers.lanes import WIDTH, carve, interleaved, load, store
from hpsvm.solvers.products import Columns, Points, fill_rows

CAPACITY = 1024  # Rows of a working set.
_BAND = 12 * WIDTH  # Rows of a whole kernel that are computed at a time.


class Room(NamedTuple):
    """What is left in it stays finite, since the solver's vectors read past the rows in use."""

    block: np.ndarray  # For a working set.
    whole: np.ndarray  # For all the columns of a machine,
    widest: int  # if they are no more than this.
    common: int  # The first columns, if they are half or more and the same for every machine,
    formed: np.ndarray  # and one flag: whether the kernel among them is in place.

    def for_machines(self, common: int) -> "Room":
        """The same memory, for machines with other common columns or another kernel."""
        return self._replace(common=int(common), formed=np.zeros(1, bool))


def new_room(widest: int = 0) -> Room:
    widest = max(widest, CAPACITY)
    block, whole = (np.zeros(n * (n + WIDTH) + WIDTH, np.float32) for n in (CAPACITY, widest))
    return Room(block, whole, widest, 0, np.zeros(1, bool))


@compiled
def _mirror(K: np.ndarray, row: int, column: int, spare: np.ndarray) -> None:
    """Copy a square of WIDTH rows across the diagonal. Four riffles of its rows transpose it."""
    for k in range(WIDTH):
        store(spare, k, 0, load(K, row + k, column))
    for riffle in range(4):
        source, target = WIDTH * (riffle % 2), WIDTH * (1 - riffle % 2)
        for k in range(WIDTH // 2):
            a, b = interleaved(load(spare, source + k, 0), load(spare, source + k + WIDTH // 2, 0))
            store(spare, target + 2 * k, 0, a)
            store(spare, target + 2 * k + 1, 0, b)
    for k in range(WIDTH):
        store(K, column + k, row, load(spare, k, 0))


@compiled
def whole_kernel(form: Form, points: Points, columns: Columns, room: Room) -> np.ndarray:
    """The kernel among all the columns. Half of what is new is computed, and half mirrored."""
    width, start = len(columns.rows), room.common * room.formed[0]
    K = carve(room.whole, width, min(max(width, 2 * room.common), room.widest) + WIDTH)
    spare = carve(np.empty((2 * WIDTH + 1) * WIDTH, np.float32), 2 * WIDTH, WIDTH)
    while start < width:
        end = min(start + _BAND, room.common if start < room.common else width)
        span, offsets = (np.int64(0), end // WIDTH), np.arange(start, end) * K.shape[1]
        fill_rows(form, points, columns.rows[start:end], columns, span, K.reshape(1, -1), offsets)
        for column in range(0, start, WIDTH):
            for row in range(start, end, WIDTH):
                _mirror(K, row, column, spare)
        start = end
    room.formed[0] = True
    return K
