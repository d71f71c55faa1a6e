"""Steering a cell of a hundred rows onto each of hpsvm's routes, and seeing which it takes."""

import pkgutil
from contextlib import ExitStack, contextmanager
from functools import partial
from unittest import mock

from scipy.sparse import issparse

from hpsvm.solvers.smo.decomposing import DecomposingSolver
from hpsvm.solvers.smo.precise import PreciseSolver
from hpsvm.solvers.smo.whole import WholeSolver

# Sparse rows stay sparse. Code is compiled when it is first called, and not by a trial run on six
# rows, which a watcher would take for the cell's.
_ALWAYS = {
    "hpsvm.core.matrix._WIDE": 0,
    "hpsvm.core.matrix._THIN": 1,
    "hpsvm.families.smo.first_run.compile_for": lambda family, problem: None,
}
_LARGE = {
    "hpsvm.work.problem._LARGE_ROWS": 0,
    "hpsvm.families.fixed_size._WHOLE_SECONDS": 0,
    "hpsvm.solvers.lssvm.exact._SMALL": 0,
    "hpsvm.solvers.lssvm.exact._CHOLESKYS_PER_DECOMPOSITION": 2,
}
_COMPILED = _LARGE | {"hpsvm.gram.workspace.CAPACITY": 32}
_DECOMPOSITION = _COMPILED | {
    "hpsvm.families.smo.route.LARGEST_COMPILED": 0,
    "hpsvm.solvers.smo.decomposition._USUAL_CACHE": 0,
}
LEAN_CAPACITY = 48  # The most rows whose kernel the "lean" solver holds in double precision.
_LEAN = {"hpsvm.families.smo.route.precise_capacity": lambda problem: LEAN_CAPACITY}
ITERATIVE = {
    "hpsvm.families.iterative._DIRECT": 0,
    "hpsvm.families.iterative._LEAN_DIRECT": 0,
    "hpsvm.families.iterative._LARGEST_DIRECT": 0,
    "hpsvm.gram.banded._BAND": 256,
    "hpsvm.gram.banded._BLOCK": 48,
    "hpsvm.solvers.lssvm.approximation._GROUP": 16,
    "hpsvm.solvers.lssvm.approximation._NEIGHBOURS": 32,
    "hpsvm.solvers.lssvm.approximation._PIVOTS": 8,
}

# The thresholds that each of a cell's solvers lowers.
SOLVERS = {
    "small": {},
    "large": _LARGE,
    "compiled": _COMPILED,
    "decomposition": _DECOMPOSITION,
    "lean": _DECOMPOSITION | _LEAN,
    "iterative": ITERATIVE,
}


@contextmanager
def steered(cell):
    with ExitStack() as stack:
        for name, value in (SOLVERS[cell.solver] | _ALWAYS).items():
            stack.enter_context(mock.patch(name, value))
        yield


@contextmanager
def watching(watchers):
    """After each call of a named function, call its watcher with the result and the arguments."""

    def watched(function, watcher):
        def call(*args, **keywords):
            watcher(result := function(*args, **keywords), *args)
            return result

        return call

    with ExitStack() as stack:
        for name, watcher in watchers.items():
            name = f"hpsvm.{name}"
            stack.enter_context(mock.patch(name, watched(pkgutil.resolve_name(name), watcher)))
        yield


def _always(*_):
    return True


_NU_SOLVERS = {
    "nusvc": "solve_nu_classes",
    "nusvr": "solve_nu_values",
    "one_class": "solve_one_class",
}
# For each function, the routes that it lies on, and how its result and its arguments tell them.
_SIGNS = {
    "solvers.smo.whole.solve_path": {"whole kernel": _always},
    "families.smo.folds.vote_pairs": {"compiled class pairs": _always},
    "families.smo.folds.left_out_outputs": {
        "leave-one-out in single precision": lambda _, K, *rest: K.itemsize == 4,
        "leave-one-out in double precision": lambda _, K, *rest: K.itemsize == 8,
    },
    "solvers.smo.decomposing.solve_path": {
        "compiled path on working sets": lambda _, K, own, y, *rest: len(y) > own.workspace.widest,
        "compiled path on its whole kernel": lambda _, K, own, *rest: own.workspace.formed[0],
    },
    "solvers.smo.decomposition.Decomposition._round": {"decomposition": _always},
    "solvers.smo.decomposition.Decomposition._widen": {"shrinking": _always},
    "solvers.smo.decomposition.Decomposition._roughen": {"rough start": lambda did, *_: did},
    "solvers.smo.primal.primal_start": {"primal start": lambda alpha, *_: alpha is not None},
    "families.smo.folds._by_weights": {"outputs from linear weights": _always},
    "families.smo.layout._points": {
        f"{kind} tiles": lambda _, problem, kernel, given, kind=kind: given == kind
        for kind in ("single", "double", "plain", "sparse")
    },
    "work.problem.squared_distances": {"sparse distances": lambda _, X: issparse(X)},
    "solvers.smo.precise.PreciseSolver._start": {"double precision": _always},
    "solvers.smo.rounds.BlockRounds.improve": {
        "working sets in double precision": _always,
        "tiles in double precision": lambda _, rounds, columns, *rest: columns.kernel is not None,
    },
    "families.smo.precision._scales": {"shortened rows": lambda scales, _: scales.min() < 1},
    **{
        f"solvers.smo.nu.{function}": {
            f"{model} on {kind.__name__}": lambda _, solver, *rest, kind=kind: type(solver) is kind
            for kind in (WholeSolver, DecomposingSolver, PreciseSolver)
        }
        for model, function in _NU_SOLVERS.items()
    },
    "solvers.smo.nu._Search._optimised": {"nu form between local optima": _always},
    "families.direct._fitted": {"LS-SVM fit": _always},
    "families.direct._refitted": {"LS-SVM refitted for each fold": _always},
    "gram.banded.BandedOperator._by_tiles": {
        f"conjugate gradients on tiles of {size} bytes": (
            lambda _, operator, panel, size=size: panel.on_columns.itemsize == size
        )
        for size in (4, 8)
    },
    "gram.banded.BandedOperator._by_blocks": {"conjugate gradients on blocks": _always},
    "solvers.lssvm.exact.fold_residuals": {"LS-SVM folds in closed form": _always},
    "solvers.lssvm.exact.leave_one_out_residuals": {"LS-SVM leave-one-out": _always},
    "solvers.lssvm.exact._eigen": {"eigendecomposition": _always},
    "solvers.lssvm.exact._by_reduction": {"tridiagonal reduction": _always},
    "solvers.lssvm.exact._by_cholesky": {"Cholesky factors": _always},
    "families.fixed_size._solve": {
        "fixed-size fit": lambda _, problem, task, *rest: not task.folds,
        "fixed-size fold": lambda _, problem, task, *rest: task.folds and not task.stage,
        "fixed-size stripes": lambda _, problem, task, *rest: task.stage,
    },
    "solvers.lssvm.jitter.basis_of": {"finer jitter": _always},
    "solvers.lssvm.robust.reweight": {
        "robust fit": lambda *args: args[-1] < 1e-3,
        "robust fold": lambda *args: args[-1] > 1e-3,
        "gross targets": lambda fit, *_: not fit.weights.all(),
    },
    "families.forecast.run_on": {"forecast fold": _always},
    "estimators.forecaster.forecast": {"forecast fit": _always},
}
ROUTES = {route for signs in _SIGNS.values() for route in signs}


@contextmanager
def routes_taken():
    """The set of the `ROUTES` that are taken within the block."""
    taken = set()

    def note(signs, *call):
        taken.update(route for route, shows in signs.items() if shows(*call))

    with watching({name: partial(note, signs) for name, signs in _SIGNS.items()}):
        yield taken
