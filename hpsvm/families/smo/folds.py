"""One fold of an SMO task: from its machines' solutions to held-out outputs in a tally."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hpsvm.families.smo.dense import DenseSource
from hpsvm.families.smo.large import HELD_AT_A_TIME
from hpsvm.families.smo.source import KernelSource, MachineProblem
from hpsvm.scoring.tally import Tally
from hpsvm.solvers.expansion import expand, expand_precisely, new_sums
from hpsvm.solvers.left_out import left_out_outputs
from hpsvm.solvers.machine import WholeKernel
from hpsvm.solvers.pairs import vote_pairs
from hpsvm.solvers.path import Path, Solutions


class _Expansion(NamedTuple):
    """One machine's solutions along the path. Large values of C often share one."""

    vectors: np.ndarray
    coef: np.ndarray  # (distinct solutions, vectors)
    solution: np.ndarray  # (Cs,) the row of `coef` for each.
    bias: np.ndarray  # (Cs,)
    left_out: np.ndarray  # For leave-one-out: where its own rows are among the held-out ones.
    left_out_outputs: np.ndarray  # (Cs, those rows)


def _expansion(
    tally: Tally, machine: MachineProblem, found: Solutions, held: np.ndarray, precision: type
) -> _Expansion:
    used = np.flatnonzero(found.alpha.any(axis=0))
    coef: np.ndarray = found.alpha.take(used, axis=1).astype(precision)
    new = np.append(True, (coef[1:] != coef[:-1]).any(axis=1))
    own, outputs = np.empty(0, int), np.empty((len(coef), 0))
    if tally.problem.leave_one_out:
        assert isinstance(machine.solver, WholeKernel)
        (K, path), y = machine.solver, tally.problem.targets(machine.number, machine.rows)
        own = np.flatnonzero(np.isin(held, machine.rows))
        places = np.searchsorted(machine.rows, held[own])
        outputs = left_out_outputs(K, y, machine.weights, path, found, places)
    return _Expansion(machine.rows[used], coef[new], np.cumsum(new) - 1, found.bias, own, outputs)


def score_fold(
    tally: Tally,
    position: int,
    source: KernelSource,
    solved: Iterable[tuple[MachineProblem, Solutions]],
) -> np.ndarray:
    """Tally the task's position-th fold. Returns which rows are support vectors: (Cs, rows)."""
    problem, task, (first, stride) = tally.problem, tally.task, tally.task.stripe
    held = problem.held(task.folds[position])[first::stride]
    rough = problem.large and problem.classes  # See `solvers.expansion`.
    add_up, precision = (expand, np.float32) if rough else (expand_precisely, np.float64)
    support, expansions = np.zeros((len(task.Cs), len(problem.y)), bool), {}
    for machine, found in solved:
        expansions[machine.number] = each = _expansion(tally, machine, found, held, precision)
        support[:, each.vectors] |= (each.coef != 0)[each.solution]
        tally.unconverged[:, position] += ~found.converged

    # The machines share the kernel between all their support vectors and some held-out rows.
    vectors = np.flatnonzero(support.any(axis=0))
    places = [np.searchsorted(vectors, e.vectors).astype(np.uint64) for e in expansions.values()]
    for start in range(0, len(held), HELD_AT_A_TIME):
        some = held[start : start + HELD_AT_A_TIME]
        block = source.block(vectors, some)
        sums = new_sums(len(task.Cs), block.shape[1])
        outputs = np.empty((len(expansions), len(task.Cs), block.shape[1]))
        for each, own, into in zip(expansions.values(), places, outputs, strict=True):
            add_up(each.coef, own, block, sums)
            np.add(sums[each.solution], each.bias[:, None], out=into)
            if len(each.left_out):
                here = slice(*np.searchsorted(each.left_out, [start, start + len(some)]))
                into[:, each.left_out[here] - start] = each.left_out_outputs[:, here]
        begin = tally.starts[position] + first + stride * start
        columns = slice(begin, begin + stride * (len(some) - 1) + 1, stride)
        tally.add(list(expansions), columns, outputs[:, :, : len(some)])
    return support


def score_pairs(tally: Tally, position: int, source: DenseSource, path: Path) -> np.ndarray:
    """The same for a C-SVM's class pairs, in one compiled call: they are too small for Python."""
    problem, fold = tally.problem, tally.task.folds[position]
    train, held = problem.train(fold), problem.held(fold)
    if len(tally.classes) < problem.classes:
        train = train[np.isin(problem.y[train], tally.classes)]
    support = np.zeros((len(path.Cs), len(problem.y)), bool)
    votes, margins, support[:, train], tally.unconverged[:, position] = vote_pairs(
        source.provider,
        train,
        problem.class_starts(train),
        problem.weights,
        held,
        problem.class_starts(held),
        tally.pairs,
        path,
    )
    tally.add_votes(position, votes, margins)
    return support
