"""From what a search asks for in one round to groups of tasks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpsvm.engine.memory import longest_path
from hpsvm.engine.trials import Trials
from hpsvm.families import family_of
from hpsvm.problem import Problem
from hpsvm.search.protocol import Ask
from hpsvm.tasks import Setting, Task
from hpsvm.validation.metrics import METRICS


@dataclass
class Group:
    """Tasks whose sums belong together, and the trials that they serve."""

    tasks: list[Task]
    rows: list[int]
    key: str = ""  # Names its partial sums, if it has any.

    @cached_property
    def seconds(self) -> float:
        return sum(task.seconds for task in self.tasks)


def new_trials(problem: Problem) -> Trials:
    return Trials(len(problem.roles), METRICS[problem.spec.metric].sign)


def enter_round(
    problem: Problem, trials: Trials, asks: list[Ask], earlier: Trials | None
) -> tuple[list[int], int]:
    """Each ask's row, and how many pairs of setting and fold the round adds.

    That count ignores what an earlier run finished, so that a resumed round is cut as before.
    """
    rows: list[int] = []
    added: dict[Setting, int] = defaultdict(int)
    for ask in asks:
        if (row := trials.index.get(ask.point)) is None:
            row = trials.add(ask.point)
            if earlier:
                trials.inherit(row, earlier)
        more = max((ask.folds or trials.folds) - int(trials["asked"][row]), 0)
        trials["asked"][row] += more
        setting = family_of(problem).setting(ask.point)[0]
        added[setting] = max(added[setting], more)
        rows.append(row)
    return rows, sum(added.values())


def plan_round(
    problem: Problem, trials: Trials, rows: Iterable[int], round_size: int
) -> Iterator[Group]:
    """The work still missing for these trials. Those that share a setting share a path of C."""
    paths: dict[Setting, dict[float, int]] = defaultdict(dict)
    for row in rows:
        setting, C = family_of(problem).setting(trials.points[row])
        paths[setting][C] = row
    # A round ends sooner if its last tasks are short. Narrow kernels take longest to fit, but
    # leave-one-out's refits take longest at the large C that wide kernels need.
    order = sorted(paths, key=lambda each: each.kernel.gamma, reverse=not problem.leave_one_out)
    longest = longest_path(problem)
    for number, setting in enumerate(order):
        path, left = paths[setting], round_size * (len(paths) - number) // len(paths)
        Cs, members = map(np.array, zip(*sorted(path.items()), strict=True))
        missing = np.isnan(trials["fold_scores"][members]) & ~trials["failed"][members, None]
        missing &= np.arange(trials.folds) < trials["asked"][members, None]
        alike = defaultdict(list)
        for fold in np.flatnonzero(missing.any(axis=0)).tolist():
            alike[missing[:, fold].tobytes()].append(fold)
        for folds in alike.values():
            lacking = np.flatnonzero(missing[:, folds[0]])
            for part in np.array_split(lacking, -(-len(lacking) // longest)):
                work = setting, tuple(Cs[part].tolist()), tuple(folds), left
                for tasks in family_of(problem).plan(problem, *work):
                    yield Group(tasks, members[part].tolist())
