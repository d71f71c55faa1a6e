"""All but the LS-SVMs: a task is one kernel setting, a path of C, and some folds or machines."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from hpsvm.fitted import Kernel
from hpsvm.matrix import values_per_row
from hpsvm.models import NU_MODELS, nu_forms, smo_large
from hpsvm.models.assembly import first_of_paths, fit_sums
from hpsvm.models.problem import Problem, Spec, arrange
from hpsvm.models.tallies import Tally
from hpsvm.models.tasks import Setting, Task, TaskSums, cut, longest_first
from hpsvm.solvers import newton
from hpsvm.solvers.blocks import Provider, kernel_block, provider
from hpsvm.solvers.expansion import outputs_of
from hpsvm.solvers.forms import Form
from hpsvm.solvers.left_out import left_out_outputs
from hpsvm.solvers.nu import WholeKernel
from hpsvm.solvers.pairs import vote_pairs
from hpsvm.solvers.path import Path, Solutions, solve_path
from hpsvm.validation.splits import HELD, TRAIN

STAGED = True

# Seconds. Short folds share a task, so that messages do not outweigh the work. A long fold is
# cut more reluctantly, because each of its tasks forms the kernel of the held-out rows again.
_SHORTEST, _LONGEST = 0.03, 0.25
# For a large problem or leave-one-out, what is left of a round makes at least this many tasks, if
# that leaves them long enough for one coordinator to feed 64 workers.
_ROUND_TASKS, _SHORTEST_LARGE, _LONGEST_LARGE = 400, 0.07, 0.5
_NU_SOLVES = 5  # A ν form costs about as much as this many values of C.


def _costs(problem: Problem, Cs: int, fold: int | None) -> np.ndarray:
    sizes = problem.machine_sizes(fold)
    Cs *= _NU_SOLVES if problem.spec.model in NU_MODELS else 1
    if problem.large:
        per_entry = 0.25e-9 + 5e-12 * values_per_row(problem.X) + 0.15e-9 * Cs * problem.overlap
        return np.asarray(2e-4 + per_entry * sizes * (sizes + 2000))[problem.tour]
    refits = problem.leave_one_out and fold is not None
    per_C = 0.4e-9 + (40e-9 * problem.overlap if refits else 0)
    return 2e-5 + (1.5e-9 + per_C * Cs) * sizes**2


def plan(
    problem: Problem, setting: Setting, Cs: tuple[float, ...], folds: tuple[int, ...], company: int
) -> list[list[Task]]:
    groups, short = [], {}
    for fold in folds:
        costs = _costs(problem, len(Cs), fold)
        share = max(costs.sum() * company / _ROUND_TASKS, _SHORTEST_LARGE)
        if problem.large:
            blocks = cut(costs, min(share, _LONGEST_LARGE))
            groups.append(longest_first([Task(setting, Cs, (fold,), *block) for block in blocks]))
        elif problem.leave_one_out:
            tasks = _striped(problem, setting, Cs, costs, min(share, _LONGEST / 2))
            groups.append(longest_first(list(tasks)))
        elif len(blocks := cut(costs, _LONGEST)) > 1:
            groups.append(longest_first([Task(setting, Cs, (fold,), *block) for block in blocks]))
        else:
            short[fold] = costs.sum()
    if short:
        everything = range(len(problem.machines))
        for block, seconds in cut(np.array(list(short.values())), _SHORTEST):
            together = tuple(short)[block.start : block.stop]
            groups.append([Task(setting, Cs, together, everything, seconds)])
    return groups


def _striped(
    problem: Problem, setting: Setting, Cs: tuple[float, ...], costs: np.ndarray, target: float
) -> Iterator[Task]:
    """Leave-one-out tasks. Each stripe of rows repeats the fit on all rows, so they are few."""
    for machines, seconds in cut(costs, target):
        stripes = min(max(1, round(seconds / target)), 32, 1 + len(problem.y) // 64)
        for stripe in range(stripes):
            yield Task(setting, Cs, (0,), machines, seconds / stripes, (stripe, stripes))


def plan_fit(problem: Problem, setting: Setting, C: float) -> list[Task]:
    blocks = cut(_costs(problem, 1, None), _SHORTEST)
    return longest_first([Task(setting, (C,), (), *block) for block in blocks])


def _direct(problem: Problem) -> int:
    """Large direct solves are for problems that have a leaner solver if memory is short."""
    lean = problem.large or problem.leave_one_out or problem.spec.precomputed
    return newton.FEW if lean else newton.MANY


def bytes_needed(problem: Problem) -> int:
    """The distances; one machine's kernel, compact copy and direct solve; the held-out kernel."""
    if problem.large:
        return smo_large.bytes_needed(problem)
    n, widest = len(problem.y), int(problem.machine_sizes(None).max())
    held = max((len(problem.held(fold)) for fold in range(len(problem.roles))), default=0)
    solver = 5 * widest**2 + newton.BYTES_PER_ENTRY * min(widest, _direct(problem)) ** 2
    return 4 * n**2 + solver + 4 * (widest if problem.leave_one_out else n - held) * held


def _path(problem: Problem, task: Task, form: Form) -> Path:
    spec, regression = problem.spec, problem.spec.model in ("svr", "nusvr")
    # A kernel entry is off by up to 2^-24 of its size, and the errors add up like a random walk.
    spread = max(float(problem.y.std()), spec.tol) if regression else 1.0
    largest_norm = spread * 2.0**24 / max(form.magnitude, 1e-30)
    Cs, epsilon = np.array(task.Cs, float), float(task.setting.epsilon)
    limits = float(spec.tol), int(spec.max_iter)
    return Path(Cs, epsilon, *limits, regression, largest_norm, _direct(problem))


def _solutions(
    problem: Problem, task: Task, source: Provider, train: np.ndarray, held: np.ndarray
) -> Iterator[tuple[int, np.ndarray, Solutions, np.ndarray]]:
    """Each machine with its rows, solutions, and outputs for those of `held` among its rows."""
    path, K = _path(problem, task, source.form), None
    for machine in task.machines:
        rows = problem.members(machine, train)
        if K is None or problem.scheme == "ovo":  # One-vs-all shares one kernel.
            K = kernel_block(source, rows, rows)
        own = problem.targets(machine, rows), problem.weights[rows], path
        if problem.spec.model in NU_MODELS:
            solved = nu_forms.solve(problem, task, WholeKernel(K, path), *own)
        else:
            solved = solve_path(K, *own)
        places, outputs = np.flatnonzero(np.isin(rows, held)), np.empty((len(task.Cs), 0))
        if len(places):
            outputs = left_out_outputs(K, *own, solved, places)
        yield machine, rows, solved, outputs


def run(problem: Problem, task: Task) -> TaskSums:
    if problem.large:
        return smo_large.run(problem, task, partial(_path, problem, task))
    kernel = task.setting.kernel
    source = provider(kernel, problem.inputs(kernel), problem.distances())
    if not task.folds:
        everyone = problem.train(None)
        solutions = (each[:3] for each in _solutions(problem, task, source, everyone, everyone[:0]))
        return fit_sums(problem, kernel, first_of_paths(problem, source.form.shift, solutions))

    tally = Tally(problem, task)
    support = np.zeros((len(task.Cs), len(task.folds), len(problem.y)), bool)
    for position, fold in enumerate(task.folds):
        train, held, columns = problem.train(fold), problem.held(fold), tally.columns(position)
        if problem.spec.model == "svc" and problem.scheme == "ovo" and not problem.leave_one_out:
            pairs = problem.machines[task.machines.start : task.machines.stop]
            involved = np.bincount(pairs.ravel(), minlength=problem.classes) > 0
            train = train[involved[problem.y[train]]]
            tally.votes[:, :, columns], tally.margins[:, :, columns], used, stuck = vote_pairs(
                source,
                train,
                problem.class_starts(train),
                problem.weights,
                held,
                problem.class_starts(held),
                pairs,
                _path(problem, task, source.form),
            )
            support[:, position, train], tally.unconverged[:, position] = used, stuck
            continue

        stripe = slice(task.stripe[0], None, task.stripe[1])
        held, places = held[stripe], np.arange(columns.start, columns.stop)[stripe]
        for machine, rows, solved, own in _solutions(problem, task, source, train, held):
            used, left_out = solved.alpha.any(axis=0), np.isin(held, rows)
            others, outputs = held[~left_out], np.empty((len(task.Cs), len(held)))
            sums = outputs_of(solved.alpha[:, used], kernel_block(source, rows[used], others))
            outputs[:, ~left_out] = sums[:, : len(others)] + solved.bias[:, None]
            outputs[:, left_out] = own
            tally.add(machine, places, outputs)
            support[:, position, rows] |= solved.alpha != 0
            tally.unconverged[:, position] += ~solved.converged
    return {**tally.sums(task), "support": np.packbits(support, axis=2)}


def prepare(problem: Problem) -> None:
    """Run a tiny problem, so that the solver is compiled and cached before workers need it."""
    spec = Spec(problem.spec.model, problem.spec.multiclass, large=problem.large)
    y = np.arange(6) % min(problem.classes or 3, 3)
    roles = [TRAIN | HELD] * 6 if problem.leave_one_out else [TRAIN] * 5 + [HELD]
    tiny = Problem(spec, arrange(spec, np.eye(6), y, np.ones(6), np.array([roles], np.int8)))
    for folds in ((), (0,)) if len(problem.roles) else ((),):
        run(tiny, Task(Setting(Kernel(), nu=0.5), (0.5,), folds, range(1), 0.0))
