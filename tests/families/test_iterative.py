"""Large LS-SVMs by conjugate gradients, against the direct solver. Thresholds keep them small."""

import gc
import itertools
import time
import weakref
from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np
import pytest
from differential.routes import ITERATIVE
from executor_contract import Memory
from helpers import blobs, slow, wave
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

from hpsvm import LSSVC, LSSVR, RobustLSSVR, TuneCV
from hpsvm.cluster.executors.serial import SerialExecutor
from hpsvm.cluster.executors.threads import ThreadExecutor
from hpsvm.cluster.teams import crew, members
from hpsvm.core.errors import InputError, Interrupted, RunError
from hpsvm.engine.coordinator import Coordinator
from hpsvm.engine.dispatch import Dispatcher
from hpsvm.engine.memory import MemoryBudget
from hpsvm.engine.problems import make_problem
from hpsvm.families import FAMILIES
from hpsvm.solvers.lssvm.approximation import Approximation
from hpsvm.solvers.lssvm.conjugate import ConjugateGradients
from hpsvm.validation.splits import HELD, TRAIN

pytestmark = pytest.mark.filterwarnings("ignore:the best")


@contextmanager
def iterating():
    with ExitStack() as stack:
        for name, value in ITERATIVE.items():
            stack.enter_context(mock.patch(name, value))
        stack.enter_context(mock.patch("hpsvm.families.iterative._ROWS_PER_MEMBER", 10))
        stack.enter_context(mock.patch("hpsvm.solvers.lssvm.exact.solve", None))
        yield


def assert_close(found, expected):
    assert (abs(found - expected).max(axis=0) <= 1e-3 * expected.std(axis=0)).all()


@pytest.mark.parametrize(
    "params",
    [
        {"gamma": 0.001, "C": 1e5},
        {"gamma": 0.3, "C": 10, "multiclass": "ova"},
        {"gamma": 8.0, "C": 1e4},
        {"kernel": "linear", "C": 100},
        {"kernel": "poly", "gamma": 0.2, "coef0": 1, "multiclass": "ova"},
        {"kernel": "exponential", "gamma": 0.5, "C": 30},
    ],
    ids=str,
)
@pytest.mark.parametrize("form", [np.asarray, slow(csr_array)])
def test_a_weighted_classifier_equals_the_direct_one(params, form, monkeypatch):
    monkeypatch.setattr("hpsvm.core.matrix._WIDE", 0)
    monkeypatch.setattr("hpsvm.core.matrix._THIN", 1)
    (X, y), weights = blobs(900, 3), np.random.default_rng(0).choice([0, 0.1, 1, 5], 800)
    X, model = form(X * (abs(X) > 0.3)), LSSVC(**params, decision_function_shape="ovo")
    expected = model.fit(X[:800], y[:800], weights).decision_function(X)
    with iterating():
        assert_close(model.fit(X[:800], y[:800], weights).decision_function(X), expected)


@pytest.mark.parametrize(
    ("estimator", "scoring"),
    [(LSSVC(), "accuracy"), (LSSVC(multiclass="ova"), "f1_macro"), (LSSVR(), "mse")],
)
def test_folds_and_values_of_c_that_share_passes_score_as_they_do_directly(estimator, scoring):
    X, y = wave(600) if scoring == "mse" else blobs(600, 3)
    y[0] = 3  # For classes, one that a fold lacks.
    grid, folds = {"C": [0.1, 10, 1000], "gamma": [0.4]}, KFold(3)
    search = TuneCV(estimator, grid, cv=folds, scoring=scoring, refit=False)
    expected = search.fit(X, y).cv_results_["mean_test_score"]
    with iterating():
        np.testing.assert_allclose(search.fit(X, y).cv_results_["mean_test_score"], expected, 1e-3)


def test_a_regression_without_noise_is_as_exact_as_the_direct_one():
    X = np.random.default_rng(0).random((700, 2))
    y, model = 1e6 + np.sin(3 * X[:, 0]) * X[:, 1], LSSVR(C=1e8, gamma=2)
    expected = (model.fit(X[:600], y[:600]).predict(X[600:]) - y[600:]).std()
    with iterating():
        errors = model.fit(X[:600], y[:600]).predict(X[600:]) - y[600:]
    assert expected < 1e-4 and errors.std() == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("route", [ExitStack, iterating])
def test_several_targets_get_what_each_would_alone(route):
    X, y = wave(400)
    X[1], Y = X[0], np.c_[y, 1e6 + 1e-3 * X[:, 0] ** 2, -y]
    Y[1, :2] = Y[0, :2]  # The rows repeat, but not in every target.
    alone = np.column_stack([LSSVR(C=10).fit(X, column).predict(X) for column in Y.T])
    with route():
        assert_close(LSSVR(C=10).fit(X, Y).predict(X), alone)
    assert LSSVR().fit(X, Y[:, :1]).predict(X).shape == (400,)
    with pytest.raises(ValueError, match="1d array"):
        TuneCV(LSSVR()).fit(X, Y)


def test_a_robust_fit_leaves_out_a_fill_value():
    X, y = wave(500)
    y[::50] += 8
    y[7] = 1e9
    expected = RobustLSSVR(C=10).fit(X, y)
    with iterating():
        found = RobustLSSVR(C=10).fit(X, y)
    assert found.weights_[7] == 0
    assert_close(found.predict(X), expected.predict(X))


@pytest.mark.slow
@pytest.mark.parametrize("seed", [2, 11])
def test_far_rows_do_not_spoil_a_wide_kernels_preconditioner(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(2, (8000, 4))
    y = np.sin(X[:, 0]) + 0.1 * rng.normal(size=len(X))
    assert LSSVR(C=1e6, gamma=1e-3).fit(X, y).n_iter_ <= 6


def test_a_solve_that_does_not_get_there_names_the_cause(monkeypatch):
    monkeypatch.setattr("hpsvm.solvers.lssvm.conjugate.MOST_ITERATIONS", 2)
    with iterating(), pytest.warns(ConvergenceWarning, match="iterations; lower C"):
        LSSVR(C=1e4, gamma=1).fit(*wave(600))


def test_an_indefinite_kernel_is_solved_directly_if_there_is_room(monkeypatch):
    (X, y), model = wave(300), LSSVR(kernel="sigmoid", gamma=0.1)
    expected = model.fit(X, y).predict(X)
    monkeypatch.setattr("hpsvm.families.iterative._LARGEST_DIRECT", 0)
    np.testing.assert_array_equal(model.fit(X, y).predict(X), expected)
    monkeypatch.setattr(MemoryBudget, "cache_size", lambda *_: 10**5)
    with pytest.raises((InputError, RunError), match="indefinite sigmoid kernel, needs"):
        model.fit(X, y)


def test_only_leave_one_out_still_needs_the_square_of_the_rows():
    family, n = FAMILIES["lssvr"], 200_000
    rows = np.zeros((n, 2)), np.zeros(n), np.ones(n)
    assert family.memory_need(make_problem(family, *rows)).size < 3e9
    need = family.memory_need(make_problem(family, *rows, np.full((1, n), TRAIN | HELD, np.int8)))
    with pytest.raises(InputError, match=r"use k folds.* leave-one-out with --model fixed-lssvr"):
        need.check(10**11)


def fit(executor, tick=lambda: None, checkpoints=None, model="lssvc"):
    X, y = blobs(1100, 3) if model == "lssvc" else wave(1100)
    problem = make_problem(FAMILIES[model], X, y, np.ones(len(y)), None, multiclass="ova")
    point = ("kernel", "rbf"), ("gamma", 2.0), ("C", 10.0), ("delta", 2.0), ("lag", 2)
    with executor, iterating():
        dispatcher = Dispatcher(executor, tick, checkpoints)
        found = Coordinator(problem, dispatcher, MemoryBudget()).fit(point)
    return np.r_[found.coef.ravel(), found.bias], dispatcher


@pytest.mark.parametrize("model", ["lssvc", slow("robust-lssvr"), slow("forecast")])
def test_neither_threads_nor_a_team_with_a_late_helper_change_a_bit(model, monkeypatch):
    with threadpool_limits(1):
        alone = fit(SerialExecutor(), model=model)[0]
    monkeypatch.setattr("hpsvm.cluster.executors.serial.shared.blas_threads", lambda: 2)
    np.testing.assert_array_equal(fit(SerialExecutor(), model=model)[0], alone)
    read_mail, answer_of, steps = (
        members.Leader.read_mail,
        members.Leader.answer_of,
        itertools.count(),
    )

    def with_all_helpers(leader):
        deadline = time.monotonic() + 60 * (next(steps) == 1)
        read_mail(leader)
        while len(leader.helpers) < 3 and time.monotonic() < deadline:
            time.sleep(0.005)
            read_mail(leader)

    def sometimes_late(leader, helper, deadline):
        answer = answer_of(leader, helper, deadline)
        return answer if next(steps) % 5 else None

    monkeypatch.setattr(members.Leader, "read_mail", with_all_helpers)
    monkeypatch.setattr(members.Leader, "answer_of", sometimes_late)
    together, dispatcher = fit(ThreadExecutor(4), model=model)
    assert dispatcher.teams.largest == 4
    np.testing.assert_array_equal(together, alone)


def test_a_task_frees_its_preconditioners_without_the_garbage_collector(monkeypatch):
    alive, build = [], Approximation._build

    def noted(self, piece):
        alive.append(weakref.ref(self))
        return build(self, piece)

    monkeypatch.setattr(Approximation, "_build", noted)
    gc.disable()
    try:
        fit(SerialExecutor())
        assert alive and not any(each() for each in alive)
    finally:
        gc.enable()


def test_the_pieces_of_a_helper_that_leaves_are_built_again_by_the_team(monkeypatch):
    alone, built, steps = fit(SerialExecutor())[0], [], itertools.count()
    read_mail, build = members.Leader.read_mail, Approximation._build

    def losing_a_helper(leader):
        deadline = time.monotonic() + 60 * ((step := next(steps)) == 0)
        read_mail(leader)
        while len(leader.helpers) < 2 and time.monotonic() < deadline:
            time.sleep(0.005)
            read_mail(leader)
        if step == 12:
            del leader.helpers[0]

    def counted(self, piece):
        built.append(piece)
        return build(self, piece)

    monkeypatch.setattr(members.Leader, "read_mail", losing_a_helper)
    monkeypatch.setattr(Approximation, "_build", counted)
    np.testing.assert_array_equal(fit(ThreadExecutor(3))[0], alone)
    assert 0 < len(built) - len(set(built)) <= len(set(built)) / 2


def test_a_solve_that_is_stopped_in_mid_pass_loses_no_iteration(monkeypatch):
    iterating_once, read_mail, done = ConjugateGradients._iterating, members.Leader.read_mail, []

    def counted(self):
        yield from iterating_once(self)
        done.append(1)

    def paced_mail(leader):
        """The saved states come before the first step, and the order to stop at the set one."""
        read_mail(leader)
        while not leader._saving or (len(done) >= stop_at and not leader.checkpoint_due):
            time.sleep(0.002)
            read_mail(leader)

    def tick():
        if len(done) >= stop_at:
            raise Interrupted("by the test")

    monkeypatch.setattr(ConjugateGradients, "_iterating", counted)
    monkeypatch.setattr(crew, "_WAVE", 0)
    alone, needed, memory = fit(SerialExecutor())[0], len(done), Memory()
    monkeypatch.setattr(members.Leader, "read_mail", paced_mail)
    monkeypatch.setattr("hpsvm.engine.dispatch._POLL", 0.002)
    done.clear()
    for stop_at in (1, needed // 2, needed):
        with pytest.raises(Interrupted):
            fit(ThreadExecutor(1), tick, memory)
        assert len(done) == stop_at
    stop_at = np.inf
    np.testing.assert_array_equal(fit(ThreadExecutor(1), tick, memory)[0], alone)
    assert len(done) == needed


@pytest.mark.slow
def test_seven_thousand_rows_need_no_option_and_no_matrix(monkeypatch):
    (X, y), model = blobs(7000, 3), LSSVC(C=10, multiclass="ova")
    with monkeypatch.context() as patch:
        patch.setattr("hpsvm.solvers.lssvm.exact.solve", None)
        found = model.fit(X, y).decision_function(X[:500] + 0.1)
    monkeypatch.setattr("hpsvm.families.iterative._DIRECT", 8000)
    assert_close(found, model.fit(X, y).decision_function(X[:500] + 0.1))
