"""The SMO family's tasks for a problem whose distances no worker could hold.

A task forms only the kernel rows that its own machines need. Its class pairs are neighbours in
`Problem.tour`, so they have few classes among them, whose held-out kernel they share.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import numpy as np

from hpsvm.cluster import idle
from hpsvm.models import NU_MODELS, nu_forms
from hpsvm.models.assembly import first_of_paths, fit_sums
from hpsvm.models.problem import Problem
from hpsvm.models.tallies import NarrowTally
from hpsvm.models.tasks import Task, TaskSums
from hpsvm.solvers.cache import FEWEST_ROWS, new_ring, uncached
from hpsvm.solvers.decomposition import STEERED, CachedKernel, solve_large_path
from hpsvm.solvers.expansion import expand, expand_precisely, new_sums
from hpsvm.solvers.forms import Form, form_of
from hpsvm.solvers.lanes import WIDTH, padded
from hpsvm.solvers.path import Path, Solutions
from hpsvm.solvers.products import (
    Columns,
    Points,
    block_of,
    columns_of,
    points_of,
    sparse_points_of,
)
from hpsvm.solvers.room import new_room

_HELD_AT_A_TIME = 256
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
        points = points_of(X, X.mean(axis=0) * centred)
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
    return int(widths[widths <= min(STEERED, len(problem.y) // 3)].max(initial=0))


class _Bench:
    """What one task at a time works with. Its cache serves the next, which is often a new fold."""

    def __init__(self, problem: Problem) -> None:
        # Beyond the machines' whole kernels, a larger ring would only take up memory.
        widths = _widths(problem)
        useful = 6 * int((widths.astype(float) ** 2).sum())
        self.ring = new_ring(min(problem.spec.cache, useful), padded(int(widths.max())))
        # Where rows would be overwritten before another fold came, each machine starts the ring
        # afresh. Memory that was just used is much quicker than memory that never was.
        self.shares = problem.scheme != "ovo" or len(widths) == 1 or useful < 4 * problem.spec.cache
        self.room = new_room(_whole_rows(problem))
        self.kernel: object = None
        self.first = -1  # The tile that starts the room's common columns.
        self.written_at: dict[int, np.ndarray] = {}


@contextmanager
def _bench(problem: Problem, task: Task) -> Iterator[_Bench]:
    free: list[_Bench] = problem.derived("benches", list)
    try:
        bench = free.pop()
    except IndexError:
        bench = _Bench(problem)
    if bench.kernel != task.setting.kernel:
        bench.kernel, bench.first, bench.written_at = task.setting.kernel, -1, {}
    yield bench
    free.append(bench)  # Not after an error, which may have left rows half written.


def bytes_needed(problem: Problem) -> int:
    """With the smallest cache: its rows, where they are, other kernels and the solutions."""
    sizes = problem.machine_sizes(None)
    remembered = sizes.sum() if problem.scheme == "ovo" else sizes[0]
    kernels = 4 * (_HELD_AT_A_TIME * len(problem.y) + _whole_rows(problem) ** 2)
    return int((4 * FEWEST_ROWS + 500) * sizes.max() + 8 * remembered + kernels + _SOLVER_BYTES)


def _by_larger_class(problem: Problem, task: Task, sizes: np.ndarray) -> list[tuple[int, ...]]:
    """Each machine's two classes, the larger first, and its number."""
    machines = problem.tour[task.machines]
    return sorted(
        (q, p, machine) if q >= 0 and sizes[q] > sizes[p] else (p, q, machine)
        for (p, q), machine in zip(problem.machines[machines], machines, strict=True)
    )


def _solutions(
    problem: Problem, task: Task, layout: _Layout, form: Form, path: Path
) -> Iterator[tuple[int, np.ndarray, Solutions]]:
    weights = np.zeros(len(problem.y))
    train = problem.train(task.folds[0] if task.folds else None)
    weights[train] = problem.weights[train]
    bounds, starts = weights[layout.rows] * layout.real, layout.starts
    threads = cache(idle.threads)
    with _bench(problem, task) as bench:
        for p, q, machine in _by_larger_class(problem, task, np.diff(starts)):
            spans = [(0, starts[-1])] if q < 0 else [starts[p : p + 2], starts[q : q + 2]]
            if spans[0][0] != bench.first:
                bench.first = spans[0][0]
                bench.room = bench.room.for_machines(WIDTH * (spans[0][1] - spans[0][0]))
            numbers = np.concatenate([np.arange(*span) for span in spans])
            rows = layout.rows[numbers].ravel()
            kernel = uncached(form, layout.points, Columns(layout.tiles, numbers, rows), bench.ring)
            if not bench.shares:
                bench.ring.written[0], bench.written_at = 0, {}
            known = bench.written_at.setdefault(machine if q >= 0 else -1, kernel.written_at)
            kernel = kernel._replace(written_at=known)
            own = problem.targets(machine, rows), bounds[numbers].ravel(), path
            if problem.spec.model in NU_MODELS:
                solver = CachedKernel(kernel, bench.room, path, lambda: threads()())
                solved = nu_forms.solve(problem, task, solver, *own)
            else:
                solved = solve_large_path(kernel, bench.room, *own, lambda: threads()())
            yield machine, rows, solved


def run(problem: Problem, task: Task, path_for: Callable[[Form], Path]) -> TaskSums:
    """A task here has one fold at most."""
    kernel = task.setting.kernel
    centred = not problem.sparse and (kernel.name == "rbf" or problem.centres(kernel))
    layout = problem.derived(("layout", centred), lambda: _lay_out(problem, centred))
    form = form_of(kernel, problem.X if problem.sparse else layout.points.values[:, :-1])
    solutions = _solutions(problem, task, layout, form, path_for(form))
    if not task.folds:
        return fit_sums(problem, kernel, first_of_paths(problem, form.shift, solutions))

    tally, terms = NarrowTally(problem, task), {}
    add_up, precision = (expand, np.float32) if problem.classes else (expand_precisely, np.float64)
    support = np.zeros((len(task.Cs), 1, len(problem.y)), bool)
    for machine, rows, solved in solutions:
        nonzero = solved.alpha != 0
        columns = np.flatnonzero(nonzero.any(axis=0))
        support[:, 0, rows[columns]] |= nonzero[:, columns]
        tally.unconverged[:, 0] += ~solved.converged
        alpha = solved.alpha.take(columns, axis=1).astype(precision)
        new = np.append(True, (alpha[1:] != alpha[:-1]).any(axis=1))  # Large Cs agree.
        terms[machine] = alpha[new], rows[columns], np.cumsum(new) - 1, solved.bias[:, None]
    used, held = support.any(axis=(0, 1)), problem.held(task.folds[0])
    vectors, places = np.flatnonzero(used), np.cumsum(used, dtype=np.uint64) - used
    coefs, members, shared, biases = zip(*map(terms.get, problem.tour[task.machines]), strict=True)
    members = [places[rows] for rows in members]
    for start in range(0, len(held), _HELD_AT_A_TIME):
        some = held[start : start + _HELD_AT_A_TIME]
        block = block_of(form, layout.points, vectors, some)
        sums = new_sums(len(task.Cs), block.shape[1])
        outputs = np.empty((len(coefs), len(task.Cs), block.shape[1]))
        for k, coef in enumerate(coefs):
            add_up(coef, members[k], block, sums)
            np.add(sums[shared[k]], biases[k], out=outputs[k])
        tally.add(slice(start, start + len(some)), outputs[:, :, : len(some)])
    return {**tally.sums(), "support": np.packbits(support, axis=2)}
