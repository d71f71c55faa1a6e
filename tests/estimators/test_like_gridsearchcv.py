"""What TuneCV takes from GridSearchCV means the same; and no fit leaves anything to the next."""

import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import DATA, NOT_PLAIN, blobs, run_in_process, slow, wave
from sklearn import svm
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneOut, cross_val_predict

import hpsvm
from hpsvm import LSSVC, LSSVR, SVC, BackwardElimination, BayesianLSSVR, TuneCV

pytestmark = [pytest.mark.filterwarnings("ignore:the best"), pytest.mark.usefixtures("one_thread")]
GRID = {"C": [0.1, 1, 10], "gamma": [0.05]}


def rare_class(labels=(0, 1)):
    X, y = make_classification(120, 6, weights=[0.8], flip_y=0.1, random_state=0)
    return X, np.array(labels)[y]


def assert_same_scores(ours, theirs, X, y):
    for key in ("mean_test_score", "split0_test_score", "std_test_score"):
        np.testing.assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], atol=1e-8)
    assert ours.score(X, y) == pytest.approx(theirs.scorer_(ours.best_estimator_, X, y))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("target", ["two classes", slow("three classes"), slow("values")])
def test_every_scorer_name_is_refused_or_means_the_same(target):
    X, y = {"two classes": rare_class, "three classes": blobs, "values": wave}[target]()
    model, accepted = LSSVR() if target == "values" else LSSVC(), set()
    if target == "three classes":
        y[0] = 7  # A class that most folds lack.
    for name in set(get_scorer_names()) - ({"roc_auc"} if target == "three classes" else set()):
        try:
            ours = TuneCV(model, GRID, cv=3, scoring=name).fit(X, y)
        except ValueError:
            continue
        assert_same_scores(ours, GridSearchCV(model, GRID, cv=3, scoring=name).fit(X, y), X, y)
        accepted.add(name)
    expected = {
        "two classes": {"accuracy", "balanced_accuracy", "f1", "f1_macro", "roc_auc"},
        "three classes": {"accuracy", "balanced_accuracy", "f1_macro"},
        "values": {"neg_max_error", "neg_mean_squared_error", "neg_median_absolute_error"},
    }
    assert accepted >= expected[target]


def test_max_error_is_negated_as_in_the_scikit_learn_that_had_that_name():
    X, y = wave()
    ours = TuneCV(LSSVR(), GRID, scoring="max_error").fit(X, y)
    assert_same_scores(ours, GridSearchCV(LSSVR(), GRID, scoring="neg_max_error").fit(X, y), X, y)


@pytest.mark.parametrize("labels", [(0, 1), (1, 0), (-1, 1), (2, 1), (False, True), (1.0, 3.0)])
def test_f1_is_that_of_the_label_1(labels):
    X, y = rare_class(labels)
    ours = TuneCV(SVC(tol=1e-6), GRID, scoring="f1").fit(X, y)
    theirs = GridSearchCV(svm.SVC(tol=1e-6), GRID, scoring="f1").fit(X, y)
    assert_same_scores(ours, theirs, X, y)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", [LSSVC(), hpsvm.FixedSizeLSSVC(prototypes=120)], ids=repr)
def test_f1_is_zero_in_a_fold_without_the_label_1(model):
    X, y = rare_class()
    X, y = X[np.argsort(y)], np.sort(y)
    ours = TuneCV(model, GRID, cv=KFold(8), scoring="f1").fit(X, y)
    assert not ours.cv_results_["split0_test_score"].any() and ours.best_score_ > 0


@pytest.mark.parametrize("scoring", ["f1", "F1"])
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (blobs(), "two classes"),
        (rare_class((0, 2)), "label 1"),
        (rare_class(("0", "1")), "label 1"),
    ],
)
def test_f1_is_refused_where_scikit_learn_has_none(data, message, scoring):
    with pytest.raises(ValueError):
        get_scorer("f1")(svm.SVC().fit(*data), *data)
    with pytest.raises(ValueError, match=f"{message}.*f1_macro"):
        TuneCV(SVC(), GRID, scoring=scoring).fit(*data)


def test_a_job_keeps_its_meaning_of_f1():
    keys = {"train": DATA / "iris.csv", "model": "lssvc", "log2c": 0, "log2g": 0, "workers": 1}
    assert run_in_process(metric="f1", **keys)["metric"] == "f1_macro"


def test_a_roc_area_of_three_classes_is_announced_as_our_own():
    with pytest.warns(UserWarning, match="undefined for more than two classes"):
        warned = TuneCV(LSSVC(), GRID, scoring="roc_auc").fit(*blobs())
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*undefined")
        assert TuneCV(LSSVC(), GRID, scoring="auc").fit(*blobs()).best_score_ == warned.best_score_


def test_pooled_leave_one_out_is_announced_where_it_differs():
    X, y = (each[:40] for each in rare_class())
    with pytest.warns(UserWarning, match="averages it over single rows"):
        search = TuneCV(LSSVC(), GRID, cv=LeaveOneOut(), scoring="f1").fit(X, y)
    left_out = cross_val_predict(search.best_estimator_, X, y, cv=LeaveOneOut())
    assert search.best_score_ == pytest.approx(2 * (y & left_out).sum() / (y + left_out).sum())
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*single rows")
        TuneCV(LSSVC(), GRID, cv="loo", scoring="f1").fit(X, y)
        TuneCV(LSSVC(), GRID, cv=LeaveOneOut()).fit(X, y)


@pytest.mark.parametrize("probability", [False, True])
def test_a_callable_refit_chooses_the_trial(probability):
    def worst(results):
        return np.argmin(results["mean_test_score"])

    (X, y), model = rare_class(), LSSVC(probability=probability)
    ours = TuneCV(model, GRID).fit(X, y).set_params(refit=worst).fit(X, y)
    theirs = GridSearchCV(LSSVC(), GRID, refit=worst).fit(X, y)
    assert (ours.best_index_, ours.best_params_) == (theirs.best_index_, theirs.best_params_)
    assert not hasattr(ours, "best_score_") and not hasattr(theirs, "best_score_")
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X))
    assert ours.cv_results_["rank_test_score"][ours.best_index_] > 1


def test_choosing_a_trial_without_a_score_brings_a_warning():
    search = TuneCV(SVC(), refit=lambda results: np.argmax(results["mean_test_score"]))
    with pytest.warns(UserWarning, match="status is cut_short"):
        search.fit(*make_classification(600, random_state=0))


@pytest.mark.parametrize(
    "refit",
    [
        *(True, False, np.True_, "accuracy", "", 2.5, ["accuracy"]),
        *(lambda results, index=index: index for index in (2, 3, -1, 1.0, "1", None)),
    ],
)
def test_refit_takes_and_refuses_the_same_values(refit):
    def outcome(Search):
        try:
            search = Search(LSSVC(), GRID, cv=2, refit=refit).fit(*rare_class())
        except (ValueError, TypeError, IndexError) as error:
            return type(error)
        return hasattr(search, "best_estimator_"), hasattr(search, "best_score_")

    assert outcome(TuneCV) == outcome(GridSearchCV)


def test_no_model_survives_a_fit_without_refit():
    X, y = rare_class()
    search = TuneCV(LSSVC(), GRID).fit(X, y).set_params(refit=False).fit(X, 1 - y)
    assert not hasattr(search, "best_estimator_") and not hasattr(search, "classes_")
    with pytest.raises(NotFittedError):
        search.predict(X)


def test_relevance_does_not_survive_a_fit_with_one_width():
    model = BayesianLSSVR(gamma="per_input").fit(*wave(30)).set_params(gamma=1.0).fit(*wave(30))
    assert not hasattr(model, "relevance_") and not hasattr(model, "ranking_")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        *(getattr(hpsvm, name)() for name in hpsvm.__all__ if name not in NOT_PLAIN),
        BayesianLSSVR(gamma="per_input"),
        TuneCV(LSSVC(), GRID),
        BackwardElimination(TuneCV(LSSVR(), {"C": [1]}, cv=2)),
    ],
    ids=repr,
)
def test_a_failed_fit_leaves_nothing(estimator):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["a", "b"])
    y = X["a"] > 0 if is_classifier(estimator) else X["a"]
    fitted = clone(estimator).fit(X, y)
    with pytest.raises(ValueError):
        fitted.fit(X * np.nan, y)
    assert vars(fitted).keys() == vars(clone(estimator)).keys()


def test_what_others_keep_on_an_estimator_survives_a_fit():
    class Centred(LSSVR):
        def fit(self, X, y):
            self.centre_ = X.mean(axis=0)
            return super().fit(X - self.centre_, y)

    assert hasattr(Centred().fit(*wave()), "centre_")
    pca = hpsvm.KernelPCA(2).set_output(transform="pandas")
    assert isinstance(pca.fit(blobs()[0]).transform(blobs()[0]), pd.DataFrame)


def test_a_warning_points_at_the_callers_line():
    with pytest.warns(ConvergenceWarning) as caught:
        SVC(max_iter=1).fit(*rare_class())
    assert caught[0].filename == __file__


@pytest.mark.parametrize("refit", [None, 0, 1])
def test_refit_also_takes_what_version_0_1_took(refit):
    search = TuneCV(LSSVC(), GRID, cv=2, refit=refit).fit(*rare_class())
    assert hasattr(search, "best_estimator_") == bool(refit)
