import csv
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from helpers import Listener, blobs, predict_in_process, run_in_process, slow, write_table
from scipy.special import softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import StratifiedKFold

from hpsvm import LSSVC, SVC, NuSVC, TuneCV
from hpsvm.errors import InputError, Interrupted
from hpsvm.store.results import read_model


def gaussians(rows, seed):
    """Generated classes whose true probabilities are known."""
    rng, centres = np.random.default_rng(seed), np.array([[0, 0], [2, 0], [0, 2], [2, 2.0]])
    y = rng.integers(0, 4, rows)
    X = centres[y] + rng.normal(size=(rows, 2))
    return X, y, softmax(-((X[:, None] - centres) ** 2).sum(axis=2) / 2, axis=1)


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize(
    "estimator", [SVC(), NuSVC(nu=0.6), LSSVC(), LSSVC(multiclass="ova")], ids=repr
)
def test_probabilities_approach_the_true_ones(estimator, large):
    (X, y, _), (new, _, truth) = gaussians(800, 0), gaussians(500, 1)
    with mock.patch("hpsvm.problem._LARGE_ROWS", 0 if large else 1000):
        model = estimator.set_params(gamma=0.05, probability=True).fit(X, y)
    shares = model.predict_proba(new)
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert abs(shares - truth).mean() < 0.04
    assert model.predict(new).tolist() == shares.argmax(axis=1).tolist()


@pytest.mark.parametrize(("classes", "multiclass"), [(2, "ovo"), (3, "ova")])
def test_the_sigmoids_equal_scikit_learns_on_the_same_folds(classes, multiclass):
    (X, y), folds = blobs(200, classes), StratifiedKFold(4)
    params = {"gamma": 2.0, "C": 30, "tol": 1e-6, "multiclass": multiclass}  # It overfits.
    ours = TuneCV(SVC(probability=True, **params), {"C": [30]}, cv=folds).fit(X, y)
    theirs = CalibratedClassifierCV(SVC(**params), cv=folds, ensemble=False).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-3)
    assert not hasattr(SVC(), "predict_proba")


@pytest.mark.parametrize("cv", ["5", slow("loo")])
def test_a_finished_job_gains_probabilities_without_a_new_search(cv):
    X, y = blobs(120)
    keys = {
        "train": write_table("t.csv", X, np.array(["=a", "b", "c"])[y]),
        "test": "t.csv",
        "cv": cv,
    }
    plain = run_in_process(budget=4, **keys)
    with pytest.raises(InputError, match="again with --probability"):
        predict_in_process("r.h5", "t.csv", "p.csv", probabilities=True)
    with pytest.raises(Interrupted):
        run_in_process(None, Listener(stop_at=1), budget=4, probability=True, **keys)
    summary = run_in_process(budget=4, probability=True, **keys)
    assert summary["best"] == plain["best"] and summary["tasks"] - plain["tasks"] <= 3
    run_in_process(budget=4, probability=True, out="fresh.h5", **keys)
    np.testing.assert_array_equal(
        *(read_model(Path(n)).model.sigmoids for n in ("r.h5", "fresh.h5"))
    )

    for out in ("p.csv", "p.npy"):
        predict_in_process("r.h5", "t.csv", out, probabilities=True)
    header, *rows = csv.reader(Path("p.csv").read_text().splitlines())
    shares = np.load("p.npy")
    assert header == ["prediction", "'=a", "b", "c"]
    assert [[header[1 + row.argmax()], *map(repr, row.tolist())] for row in shares] == rows
    assert summary["test"]["accuracy"] == (shares.argmax(axis=1) == y).mean()
