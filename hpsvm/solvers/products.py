"""Kernel rows straight from the data, by a matrix product in double precision.

BLAS rounds an entry differently as the matrices' shapes change. Here every entry is summed in one
order, so what a cache holds, or how threads divide the columns, cannot change a result.

A *tile* holds WIDTH points side by side, feature after feature. Kernel rows lie at `offsets` in
`values`, a matrix of one long row.
"""

from typing import Any, NamedTuple

import numpy as np

from hpsvm.matrix import Matrix, squared_norms
from hpsvm.solvers.compiling import compiled
from hpsvm.solvers.forms import GAUSSIAN, RADIAL, Form, gaussian, value_of
from hpsvm.solvers.lanes import (
    WIDTH,
    aligned_matrix,
    doubles,
    largest,
    load,
    padded,
    singles,
    store,
)
from hpsvm.solvers.sparse import Postings, distance_between, fill_products, postings_of

_PANEL = 1 << 15  # Entries of the tiles that are kept in the processor's cache at a time.


class Points(NamedTuple):
    """A sparse point's only feature here is its row in `postings`."""

    values: np.ndarray  # (rows, features + 1), with the squared norm last.
    postings: Postings


class Columns(NamedTuple):
    """The points that a kernel row runs over."""

    tiles: np.ndarray
    numbers: np.ndarray  # The tiles in use.
    rows: np.ndarray  # The point behind each column, padding included.


def points_of(X: np.ndarray, centre: np.ndarray) -> Points:
    return Points(_with_norms(X, centre), postings_of(None))


def sparse_points_of(X: Matrix) -> Points:
    return Points(np.column_stack([np.arange(X.shape[0]), squared_norms(X)]), postings_of(X))


@compiled
def _with_norms(X: np.ndarray, centre: np.ndarray) -> np.ndarray:
    points = np.empty((X.shape[0], X.shape[1] + 1))
    for row in range(X.shape[0]):
        norm = doubles(0)  # Summed as the products are, so that equal points are 0 apart.
        for k in range(X.shape[1]):
            points[row, k] = x = X[row, k] - centre[k]
            norm = norm + doubles(x) * doubles(x)
        points[row, X.shape[1]] = largest(norm)
    return points


@compiled
def place(point: np.ndarray, tiles: np.ndarray, column: int) -> None:
    for k in range(len(point)):
        tiles[column // WIDTH, WIDTH * k + column % WIDTH] = point[k]


@compiled
def columns_of(points: Points, rows: np.ndarray) -> Columns:
    """The last row is repeated to fill the last tile."""
    size, length = padded(len(rows)), WIDTH * points.values.shape[1]
    tiles = aligned_matrix(np.empty(size // WIDTH * length + WIDTH), size // WIDTH, length)
    filled = np.empty(size, np.int64)
    for column in range(size):
        filled[column] = rows[min(column, len(rows) - 1)]
        place(points.values[filled[column]], tiles, column)
    return Columns(tiles, np.arange(size // WIDTH), filled)


@compiled
def _two_sums(
    points: np.ndarray, a: int, b: int, tiles: np.ndarray, tile: int, radial: bool
) -> Any:
    """Two points' squared distances to a tile's, or their dot products."""
    first = second = doubles(0)
    for k in range(points.shape[1] - 1 if radial else 0):
        z = load(tiles, tile, WIDTH * k)
        u, v = z - doubles(points[a, k]), z - doubles(points[b, k])
        first, second = first + u * u, second + v * v
    for k in range(0 if radial else points.shape[1] - 1):
        z = load(tiles, tile, WIDTH * k)
        first, second = first + z * doubles(points[a, k]), second + z * doubles(points[b, k])
    return first, second


@compiled
def _store_values(form: Form, sums: np.ndarray, row: int, values: np.ndarray, at: int) -> None:
    if form.kind == GAUSSIAN:
        store(values, 0, at, gaussian(form, singles(load(sums, row, 0))))
        return
    for lane in range(WIDTH):
        values[0, at + lane] = value_of(form, sums[row, lane])


@compiled
def _fill_sparse_rows(
    form: Form,
    points: Points,
    rows: np.ndarray,
    columns: Columns,
    span: tuple[int, int],
    values: np.ndarray,
    offsets: np.ndarray,
) -> None:
    tiles, products, sums = columns.tiles, np.empty(len(points.values)), np.empty((1, WIDTH))
    for a in range(len(rows)):
        fill_products(points.postings, rows[a], products)
        for t in range(span[0], span[1]):
            tile = columns.numbers[t]
            for lane in range(WIDTH):
                other = np.int64(tiles[tile, lane])
                sums[0, lane] = products[other]
                if form.kind <= RADIAL:
                    norms = points.values[rows[a], 1] + tiles[tile, WIDTH + lane]
                    sums[0, lane] = norms - 2 * products[other]
                    if sums[0, lane] < 2.0**-16 * norms:  # It has lost digits.
                        sums[0, lane] = distance_between(points.postings, rows[a], other)
            _store_values(form, sums, np.int64(0), values, offsets[a] + WIDTH * t)


@compiled
def fill_rows(
    form: Form,
    source: Points,
    rows: np.ndarray,
    columns: Columns,
    span: tuple[int, int],
    values: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """Compute the kernel rows of the points `rows`, over the tiles in `span`."""
    if len(source.postings.row_starts):
        _fill_sparse_rows(form, source, rows, columns, span, values, offsets)
        return
    points, tiles, radial = source.values, columns.tiles, form.kind <= RADIAL
    panel, sums = max(_PANEL // tiles.shape[1], 1), np.empty((2, WIDTH))
    for start in range(span[0], span[1], panel):
        for a in range(0, len(rows), 2):
            b = min(a + 1, len(rows) - 1)
            for t in range(start, min(start + panel, span[1])):
                first, second = _two_sums(
                    points, rows[a], rows[b], tiles, columns.numbers[t], radial
                )
                store(sums, 0, 0, first)
                store(sums, 1, 0, second)
                _store_values(form, sums, np.int64(0), values, offsets[a] + WIDTH * t)
                _store_values(form, sums, np.int64(1), values, offsets[b] + WIDTH * t)


@compiled
def add_rows(
    values: np.ndarray,
    offsets: np.ndarray,
    factors: np.ndarray,
    span: tuple[int, int],
    totals: np.ndarray,
    row: int,
) -> None:
    """Add multiples of kernel rows to totals[row], in their order, over the tiles in `span`."""
    whole = len(offsets) // 4 * 4
    for a in range(0, whole, 4):
        o0, o1, o2, o3 = offsets[a], offsets[a + 1], offsets[a + 2], offsets[a + 3]
        f0, f1 = doubles(factors[a]), doubles(factors[a + 1])
        f2, f3 = doubles(factors[a + 2]), doubles(factors[a + 3])
        for t in range(WIDTH * span[0], WIDTH * span[1], WIDTH):
            total = load(totals, row, t) + f0 * doubles(load(values, 0, o0 + t))
            total = total + f1 * doubles(load(values, 0, o1 + t))
            total = total + f2 * doubles(load(values, 0, o2 + t))
            store(totals, row, t, total + f3 * doubles(load(values, 0, o3 + t)))
    for a in range(whole, len(offsets)):
        o0, f0 = offsets[a], doubles(factors[a])
        for t in range(WIDTH * span[0], WIDTH * span[1], WIDTH):
            store(totals, row, t, load(totals, row, t) + f0 * doubles(load(values, 0, o0 + t)))


@compiled
def block_of(form: Form, points: Points, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The kernel between two sets of points: shape (rows, padded others)."""
    columns = columns_of(points, others)
    width, span = len(columns.rows), (np.int64(0), len(columns.numbers))
    block = aligned_matrix(np.empty(len(rows) * width + WIDTH, np.float32), len(rows), width)
    offsets = np.arange(len(rows)) * width
    fill_rows(form, points, rows, columns, span, block.reshape(1, -1), offsets)
    return block
