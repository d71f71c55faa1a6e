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
from hpsvm.solvers.forms import GAUSSIAN, Form, gaussian, value_of_product
from hpsvm.solvers.lanes import (
    HAS_AVX512,
    WIDTH,
    aligned_matrix,
    doubles,
    larger,
    largest,
    load,
    padded,
    singles,
    store,
)
from hpsvm.solvers.sparse import Postings, fill_products, postings_of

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
def _six(items: np.ndarray, a: int) -> tuple[int, ...]:
    """Those from `a` on, with the last one repeated at the end."""
    last = len(items) - 1
    b, c, d, e, f = (
        min(a + 1, last),
        min(a + 2, last),
        min(a + 3, last),
        min(a + 4, last),
        min(a + 5, last),
    )
    return items[a], items[b], items[c], items[d], items[e], items[f]


@compiled
def _two_products(points: np.ndarray, a: int, b: int, tiles: np.ndarray, tile: int) -> Any:
    first = second = doubles(0)
    for k in range(points.shape[1] - 1):
        z = load(tiles, tile, WIDTH * k)
        first, second = first + z * doubles(points[a, k]), second + z * doubles(points[b, k])
    return first, second


@compiled
def _rbf(form: Form, norms: Any, norm: float, products: Any) -> Any:
    distances = singles(norms + doubles(norm) - doubles(2) * products)
    return gaussian(form, larger(distances, singles(0)))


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
    tiles, products, some = columns.tiles, np.empty(len(points.values)), np.empty((1, WIDTH))
    for a in range(len(rows)):
        fill_products(points.postings, rows[a], products)
        norm = points.values[rows[a], 1]
        for t in range(span[0], span[1]):
            tile, at = columns.numbers[t], offsets[a] + WIDTH * t
            for lane in range(WIDTH):
                some[0, lane] = products[np.uint64(tiles[tile, lane])]
            if form.kind == GAUSSIAN:
                store(values, 0, at, _rbf(form, load(tiles, tile, WIDTH), norm, load(some, 0, 0)))
                continue
            for lane in range(WIDTH):
                norms = norm + tiles[tile, WIDTH + lane]
                values[0, at + lane] = value_of_product(form, some[0, lane], norms)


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
    points, tiles, features = source.values, columns.tiles, source.values.shape[1] - 1
    panel, products = max(_PANEL // tiles.shape[1], 1), np.empty((6, WIDTH))
    for start in range(span[0], span[1], panel):
        for a in range(0, len(rows), 6):
            r0, r1, r2, r3, r4, r5 = _six(rows, a)
            o0, o1, o2, o3, o4, o5 = _six(offsets, a)
            for t in range(start, min(start + panel, span[1])):
                tile = columns.numbers[t]
                s0 = s1 = s2 = s3 = s4 = s5 = doubles(0)
                if HAS_AVX512:
                    for k in range(features):
                        z = load(tiles, tile, WIDTH * k)
                        s0, s1 = s0 + z * doubles(points[r0, k]), s1 + z * doubles(points[r1, k])
                        s2, s3 = s2 + z * doubles(points[r2, k]), s3 + z * doubles(points[r3, k])
                        s4, s5 = s4 + z * doubles(points[r4, k]), s5 + z * doubles(points[r5, k])
                else:  # The same sums, as many at a time as fit in the registers.
                    s0, s1 = _two_products(points, r0, r1, tiles, tile)
                    s2, s3 = _two_products(points, r2, r3, tiles, tile)
                    s4, s5 = _two_products(points, r4, r5, tiles, tile)
                if form.kind == GAUSSIAN:  # Written out, so that the six exponentials overlap.
                    norms, at = load(tiles, tile, WIDTH * features), WIDTH * t
                    store(values, 0, o0 + at, _rbf(form, norms, points[r0, features], s0))
                    store(values, 0, o1 + at, _rbf(form, norms, points[r1, features], s1))
                    store(values, 0, o2 + at, _rbf(form, norms, points[r2, features], s2))
                    store(values, 0, o3 + at, _rbf(form, norms, points[r3, features], s3))
                    store(values, 0, o4 + at, _rbf(form, norms, points[r4, features], s4))
                    store(values, 0, o5 + at, _rbf(form, norms, points[r5, features], s5))
                    continue
                store(products, 0, 0, s0)
                store(products, 1, 0, s1)
                store(products, 2, 0, s2)
                store(products, 3, 0, s3)
                store(products, 4, 0, s4)
                store(products, 5, 0, s5)
                for b in range(min(6, len(rows) - a)):
                    at, norm = offsets[a + b] + WIDTH * t, points[rows[a + b], features]
                    for lane in range(WIDTH):
                        both = norm + tiles[tile, WIDTH * features + lane]
                        values[0, at + lane] = value_of_product(form, products[b, lane], both)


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
