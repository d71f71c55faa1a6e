"""A slice of benchmarks/awkward.py, a cell for every route, and the cells that once went wrong."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import slow

from differential.cells import basic_cell, draw, iterated
from differential.judge import FAILURES, answers_of, judge
from differential.routes import ROUTES, routes_taken

pytestmark = pytest.mark.usefixtures("one_thread")

ON_EVERY_ROUTE = [102, 110, 116, 117, 130, 140, 141, 142, 153, 161, 162, 164, 168, 188, 194, 232]
ON_EVERY_ROUTE += [250, 263, 306, 311, 319, 327, 419, 1002]
ONCE_WRONG = [80, 154, 223, 360, 573, 1105, 1181, 1738, 2154, 2349, 3145, 3150, 3170, 3750, 3942]
# Wrong by the judge's limits, and not yet mended.
STILL_WRONG = {
    18: "a fixed-size model's jitter shows on a held-out row, though by less than 1%",
    135: "single precision's rounding is a few percent beyond its estimate",
    395: "leaving out one row makes the outputs constant, and single precision then shows",
}


def _case(seed):
    if seed not in STILL_WRONG:
        return slow(seed)
    return pytest.param(seed, marks=[pytest.mark.slow, pytest.mark.xfail(reason=STILL_WRONG[seed])])


@pytest.mark.parametrize("seed", [*range(18), *map(_case, [18, *range(66, 350), 395])])
def test_no_cell_is_wrong_or_needlessly_barred(seed):
    word, details = judge(draw(seed))
    assert word not in FAILURES, details


@pytest.mark.parametrize(
    "seed", [45, 54, 69, 143, 7109, *map(slow, [*range(200, 300), 7182, 7198])]
)
def test_no_cell_is_wrong_by_conjugate_gradients(seed):
    word, details = judge(iterated(seed))
    assert word not in FAILURES, details


@pytest.mark.parametrize("seed", [*ONCE_WRONG, slow(3953)])
def test_basic_cells_that_were_wrong(seed):
    word, details = judge(basic_cell(seed))
    assert word in ("right", "rightly flagged"), details


@pytest.mark.parametrize("seed", [1878, 7300207])
def test_fixed_size_models_solve_rows_that_differ_by_little_beside_an_offset(seed):
    word, details = judge(basic_cell(seed))
    assert word == "right", details


@pytest.mark.parametrize(
    ("seed", "expected"),
    [
        pytest.param(19, "right", id="nu-SVR between local optima", marks=pytest.mark.slow),
        pytest.param(109, "right", id="nu-SVC with a narrow margin"),
        pytest.param(1856, "right", id="nu-SVR with nearly constant outputs"),
        pytest.param(520, "right", id="shortened row among tiny kernel values"),
        pytest.param(573, "rightly flagged", id="LS-SVM with several fill values"),
        pytest.param(101031, "right", id="sigmoid with an extreme row, one class"),
        pytest.param(100935, "right", id="sigmoid with an extreme row, nu-SVC"),
        pytest.param(100087, "right", id="leave-one-out at a close tol", marks=pytest.mark.slow),
        pytest.param(300117, "right", id="linear forecast with an offset"),
        pytest.param(300217, "right", id="linear forecast with an offset and heavy tails"),
        pytest.param(685, "right", id="fixed-size with an offset"),
        pytest.param(1245, "right", id="fixed-size with an extreme target"),
        pytest.param(1643, "rightly flagged", id="fixed-size with two fill values"),
    ],
)
def test_drawn_cells_that_were_wrong(seed, expected):
    word, details = judge(draw(seed))
    assert word in ("right", expected), details


def _mostly_support_vectors():
    """The compiled path moves to its whole kernel only if few rows are held out."""
    cell, params = basic_cell(9, growth=2), {"kernel": "rbf", "gamma": 0.5, "C": 8.0, "tol": 1e-3}
    rows = np.arange(len(cell.y))
    folds = [(rows[rows % 10 != k], rows[k::10]) for k in range(2)]
    y = np.sin(cell.X[:, 0])
    params["epsilon"] = 0.0
    return replace(cell, y=y, params=params, path=[2.0], folds=folds, solver="large")


def _narrow_kernel():
    """A rough start needs whole tiles that lie between its cutoff and the exact one."""
    X = np.random.default_rng(0).uniform(0, 9, (900, 2))
    params = {"kernel": "rbf", "gamma": 1.0, "C": 1.0, "tol": 1e-3, "epsilon": 0.05}
    data = {"X": X, "y": np.sin(3 * X[:, 0]), "weights": np.ones(len(X)), "params": params}
    data["folds"] = [(np.arange(800), np.arange(800, 900))]
    return replace(basic_cell(9), **data, route="fit", path=[1.0], solver="decomposition")


@pytest.mark.slow
def test_every_route_is_taken_by_a_cell_that_is_judged_right():
    reached, made = set(), [_mostly_support_vectors(), _narrow_kernel()]
    for cell in [*map(draw, ON_EVERY_ROUTE), *map(iterated, range(4)), *made]:
        with routes_taken() as taken:
            answers = answers_of(cell)
        word, details = judge(cell, answers)
        assert word == "right", details
        reached |= taken
    assert reached == ROUTES
