"""Kernel values straight from the rows, for a problem whose distances no worker could hold."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import numpy as np

from hpsvm.cluster import idle
from hpsvm.families.smo.source import MachineProblem
from hpsvm.kernels import Kernel
from hpsvm.kernels.distances import squared_distances_between
from hpsvm.matrix import spaced_rows
from hpsvm.problem import Problem
from hpsvm.solvers.cache import FEWEST_ROWS, new_ring, uncached
from hpsvm.solvers.decomposition import LARGEST_COMPILED, CachedKernel
from hpsvm.solvers.forms import form_of
from hpsvm.solvers.lanes import WIDTH, padded
from hpsvm.solvers.path import Path
from hpsvm.solvers.products import (
    Columns,
    Points,
    block_of,
    columns_of,
    points_of,
    sparse_points_of,
)
from hpsvm.solvers.workspace import new_workspace

HELD_AT_A_TIME = 256
_SOLVER_BYTES = 30_000_000


class _Layout(NamedTuple):
    """All rows in tiles. Each class starts a tile, so a pair's columns need no copying."""

    points: Points
    tiles: np.ndarray
    rows: np.ndarray  # (tiles, WIDTH)
    real: np.ndarray  # (tiles, WIDTH): false for padding.
    starts: np.ndarray  # Each class's first tile, and the end.


def _lay_out(problem: Problem, centred: bool) -> _Layout:
    if problem.sparse:
        points = sparse_points_of(problem.X)
    else:
        X = problem.X.view()
        X.flags.writeable = False  # As on workers: numba compiles anew for each kind of array.
        points = points_of(X, problem.centre * centred)
    everyone = problem.train(None)
    ends = problem.class_starts(everyone) if problem.classes else np.array([0, len(everyone)])
    sizes = np.array([padded(size) for size in np.diff(ends)])
    places = np.concatenate([start + np.arange(n) for start, n in zip(ends, sizes, strict=False)])
    real = places < np.repeat(ends[1:], sizes)
    tiles, _, rows = columns_of(points, np.where(real, places, 0))
    starts = np.cumsum([0, *sizes // WIDTH])
    return _Layout(points, tiles, rows.reshape(-1, WIDTH), real.reshape(-1, WIDTH), starts)


def _widths(problem: Problem) -> np.ndarray:
    """A bound on each machine's columns, padding included."""
    return problem.machine_sizes(None) + WIDTH * (
        2 if problem.scheme == "ovo" else problem.classes + 1
    )


def _whole_rows(problem: Problem) -> int:
    """The widest machine whose kernel may be formed whole: far smaller than the distances."""
    widths = _widths(problem)
    return int(widths[widths <= min(LARGEST_COMPILED, len(problem.y) // 3)].max(initial=0))


class _Buffers:
    """The memory of one running task. Its cache serves the next, which is often a new fold."""

    def __init__(self, problem: Problem) -> None:
        # Beyond the machines' whole kernels, a larger ring would only take up memory.
        widths = _widths(problem)
        useful = 6 * int((widths.astype(float) ** 2).sum())
        self.ring = new_ring(min(problem.spec.cache, useful), padded(int(widths.max())))
        # Where rows would be overwritten before another fold came, each machine starts the ring
        # afresh. Memory that was just used is much quicker than memory that never was.
        self.shares = problem.scheme != "ovo" or len(widths) == 1 or useful < 4 * problem.spec.cache
        self.workspace = new_workspace(_whole_rows(problem))
        self.kernel: object = None
        self.first = -1  # The tile that starts the workspace's common columns.
        self.written_at: dict[int, np.ndarray] = {}


@contextmanager
def _borrowed(problem: Problem, kernel: Kernel) -> Iterator[_Buffers]:
    free: list[_Buffers] = problem.derived("free buffers", list)
    try:
        buffers = free.pop()
    except IndexError:
        buffers = _Buffers(problem)
    if buffers.kernel != kernel:
        buffers.kernel, buffers.first, buffers.written_at = kernel, -1, {}
    yield buffers
    free.append(buffers)  # Not after an error, which may have left rows half written.


def bytes_needed(problem: Problem) -> int:
    """With the smallest cache: its rows, where they are, other kernels and the solutions."""
    sizes = problem.machine_sizes(None)
    remembered = sizes.sum() if problem.scheme == "ovo" else sizes[0]
    kernels = 4 * (HELD_AT_A_TIME * len(problem.y) + _whole_rows(problem) ** 2)
    return int((4 * FEWEST_ROWS + 500) * sizes.max() + 8 * remembered + kernels + _SOLVER_BYTES)


def _by_larger_class(
    problem: Problem, machines: np.ndarray, sizes: np.ndarray
) -> list[tuple[int, ...]]:
    """Each machine's two classes, the larger first, and its number."""
    return sorted(
        (q, p, machine) if q >= 0 and sizes[q] > sizes[p] else (p, q, machine)
        for (p, q), machine in zip(problem.machines[machines], machines, strict=True)
    )


class LargeSource:
    """It forms only the kernel rows that the task's own machines need."""

    def __init__(self, problem: Problem, kernel: Kernel) -> None:
        self.problem, self.kernel = problem, kernel
        centred = not problem.sparse and (kernel.radial or problem.centres(kernel))
        self.layout = problem.derived(("layout", centred), lambda: _lay_out(problem, centred))
        sample = problem.X[spaced_rows(len(problem.y), 128)]
        distances = problem.derived(
            "some distances", lambda: squared_distances_between(sample, sample)
        )
        self.form = form_of(kernel, problem.inputs(kernel), distances, narrow=0.5)

    def problems(
        self, machines: np.ndarray, fold: int | None, path: Path
    ) -> Iterator[MachineProblem]:
        problem, layout, starts = self.problem, self.layout, self.layout.starts
        weights, train = np.zeros(len(problem.y)), problem.train(fold)
        weights[train] = problem.weights[train]
        weights, threads = weights[layout.rows] * layout.real, cache(idle.threads)
        with _borrowed(problem, self.kernel) as buffers:
            for p, q, machine in _by_larger_class(problem, machines, np.diff(starts)):
                spans = [(0, starts[-1])] if q < 0 else [starts[p : p + 2], starts[q : q + 2]]
                if spans[0][0] != buffers.first:
                    buffers.first, common = spans[0][0], WIDTH * (spans[0][1] - spans[0][0])
                    buffers.workspace = buffers.workspace.for_machines(common)
                tiles = np.concatenate([np.arange(*span) for span in spans])
                columns = Columns(layout.tiles, tiles, layout.rows[tiles].ravel())
                rows = uncached(self.form, layout.points, columns, buffers.ring)
                if not buffers.shares:
                    buffers.ring.written[0], buffers.written_at = 0, {}
                known = buffers.written_at.setdefault(machine if q >= 0 else -1, rows.written_at)
                solver = CachedKernel(
                    rows._replace(written_at=known), buffers.workspace, path, lambda: threads()()
                )
                yield MachineProblem(machine, columns.rows, weights[tiles].ravel(), solver)

    def block(self, vectors: np.ndarray, held: np.ndarray) -> np.ndarray:
        return np.asarray(block_of(self.form, self.layout.points, vectors, held))
