"""Kernel rows straight from the data, by a matrix product in double precision.

BLAS rounds an entry differently as the matrices' shapes change. Here every entry is summed in one
order, so what a cache holds, or how threads divide the columns, cannot change a result.

`points` is (rows, features + 1), with the squared norm last. A *tile* holds WIDTH points side by
side, feature after feature. Kernel rows lie at `offsets` in `values`, a matrix of one long row.
"""

from typing import NamedTuple

import numpy as np

from hpsvm.solvers.forms import RBF, Form, of_distances, of_product
from hpsvm.solvers.lanes import (
    WIDTH,
    carve,
    compiled,
    doubles,
    larger,
    largest,
    load,
    padded,
    singles,
    store,
)

_PANEL = 1 << 15  # Entries of the tiles that are kept in the processor's cache at a time.


class Columns(NamedTuple):
    """The points that a kernel row runs over."""

    tiles: np.ndarray
    numbers: np.ndarray  # The tiles in use.
    rows: np.ndarray  # The point behind each column, padding included.


@compiled
def points_of(X: np.ndarray, centre: np.ndarray) -> np.ndarray:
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
def columns_of(points: np.ndarray, rows: np.ndarray) -> Columns:
    """The last row is repeated to fill the last tile."""
    size, length = padded(len(rows)), WIDTH * points.shape[1]
    tiles = carve(np.empty(size // WIDTH * length + WIDTH), size // WIDTH, length)
    filled = np.empty(size, np.int64)
    for column in range(size):
        filled[column] = rows[min(column, len(rows) - 1)]
        place(points[filled[column]], tiles, column)
    return Columns(tiles, np.arange(size // WIDTH), filled)


@compiled
def fill_rows(
    form: Form,
    points: np.ndarray,
    rows: np.ndarray,
    columns: Columns,
    span: tuple[int, int],
    values: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """Compute the kernel rows of the points `rows`, over the tiles in `span`."""
    tiles, features, last = columns.tiles, points.shape[1] - 1, len(rows) - 1
    panel, products = max(_PANEL // tiles.shape[1], 1), np.empty((6, WIDTH))
    for start in range(span[0], span[1], panel):
        for a in range(0, len(rows), 6):  # Six rows by one tile fill the registers.
            r0, r1, r2 = rows[a], rows[min(a + 1, last)], rows[min(a + 2, last)]
            r3, r4, r5 = rows[min(a + 3, last)], rows[min(a + 4, last)], rows[min(a + 5, last)]
            for t in range(start, min(start + panel, span[1])):
                tile = columns.numbers[t]
                s0 = s1 = s2 = s3 = s4 = s5 = doubles(0)
                for k in range(features):
                    z = load(tiles, tile, WIDTH * k)
                    s0, s1 = s0 + z * doubles(points[r0, k]), s1 + z * doubles(points[r1, k])
                    s2, s3 = s2 + z * doubles(points[r2, k]), s3 + z * doubles(points[r3, k])
                    s4, s5 = s4 + z * doubles(points[r4, k]), s5 + z * doubles(points[r5, k])
                store(products, 0, 0, s0)
                store(products, 1, 0, s1)
                store(products, 2, 0, s2)
                store(products, 3, 0, s3)
                store(products, 4, 0, s4)
                store(products, 5, 0, s5)
                for b in range(min(6, len(rows) - a)):
                    at = offsets[a + b] + WIDTH * t
                    if form.kind != RBF:
                        for lane in range(WIDTH):
                            values[0, at + lane] = of_product(form, products[b, lane])
                        continue
                    norms = load(tiles, tile, WIDTH * features)
                    norms = norms + doubles(points[rows[a + b], features])
                    distances = singles(norms - doubles(2) * load(products, b, 0))
                    store(values, 0, at, of_distances(form, larger(distances, singles(0))))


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
def expansions(
    form: Form,
    points: np.ndarray,
    vectors: np.ndarray,
    starts: np.ndarray,
    index: np.ndarray,
    coef: np.ndarray,
    rows: np.ndarray,
) -> np.ndarray:
    """Many sums over shared vectors, at the points `rows`: shape (sums, padded rows).

    Sum s is that of coef[e]·k(vectors[index[e]], ·) for e from starts[s] to starts[s + 1].
    """
    columns = columns_of(points, rows)
    width, span = len(columns.rows), (np.int64(0), len(columns.numbers))
    values = carve(np.empty(len(vectors) * width + WIDTH, np.float32), 1, len(vectors) * width)
    fill_rows(form, points, vectors, columns, span, values, np.arange(len(vectors)) * width)
    totals = carve(np.zeros((len(starts) - 1) * width + WIDTH), len(starts) - 1, width)
    offsets = index * width
    for s in range(len(starts) - 1):
        terms = slice(starts[s], starts[s + 1])
        add_rows(values, offsets[terms], coef[terms], span, totals, s)
    return totals
