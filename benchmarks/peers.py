"""The default grid on several sets against its peers, and the command's start, on one core.

python benchmarks/peers.py [start] [classes] [other_ways] [regression]

On the larger sets a peer would take hours. There it runs all 110 cells on the first fold, and its
time is multiplied by five. Differences in a mean squared error are relative.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from unittest.mock import patch

import numpy as np
from common import GRID, chosen, folds_of, indian_pines, one_core, outside, timed, tune, verdict
from sklearn import svm
from sklearn.datasets import load_svmlight_file
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, HalvingGridSearchCV, KFold
from sklearn.preprocessing import StandardScaler

from hpsvm import SVC, SVR, TuneCV

CORES = os.sched_getaffinity(0)


def classes():
    compare("Indian Pines 50%", *indian_pines(0.5)[:2], SVC, 100)
    for name, file in (("satimage", "satimage.scale.training"), ("svmguide1", "train.1")):
        if path := outside("libsvm", file):
            X, y = load_svmlight_file(path)
            compare(name, StandardScaler().fit_transform(X.toarray()), y, SVC, 40)


def regression():
    TuneCV(SVR(), {"C": [1]}, cv=2).fit(np.eye(4), np.arange(4))
    if path := outside("tables", "abalone.csv"):
        rows = np.loadtxt(path, str, delimiter=",")
        X = np.c_[rows[:, :1] == ["M", "F", "I"], rows[:, 1:-1].astype(float)]
        compare("abalone", StandardScaler().fit_transform(X), rows[:, -1].astype(float), SVR, 40)


def compare(name, X, y, kind, target):
    folds = folds_of(y) if kind is SVC else list(KFold(5, shuffle=True, random_state=0).split(X))
    tuner = TuneCV(kind(), GRID, cv=folds, refit=False)
    ours, seconds = timed(lambda: tuner.fit(X, y).cv_results_, 3 if kind is SVC else 1)
    scoring = "accuracy" if kind is SVC else "neg_mean_squared_error"
    peer = GridSearchCV(
        getattr(svm, kind.__name__)(), GRID, cv=folds[:1], scoring=scoring, refit=False
    )
    estimate = 5 * timed(lambda: peer.fit(X, y))[1]
    ratio, odd = estimate / seconds, (ours["status"] != "ok").sum()
    figure = f"{seconds:.1f} s against about {estimate:.0f} s, {ratio:.0f}×"
    verdict(f"{name}, {odd} unconverged", figure, f"{target}×", ratio >= target)
    theirs = peer.cv_results_["mean_test_score"]
    gaps = abs(ours["split0_test_score"] - theirs) / (1 if kind is SVC else -theirs)
    figure = f"largest difference {gaps.max():.5f}, mean {gaps.mean():.5f}"
    met = gaps.max() <= 0.005 and gaps.mean() <= 0.0005
    verdict(f"its scores (worst at {ours['params'][gaps.argmax()]})", figure, "0.005, 0.0005", met)


def other_ways():
    """No targets: what else a user of scikit-learn might try on Indian Pines 10%."""
    X, y, *_ = indian_pines(0.1)
    search = partial(GridSearchCV, cv=folds_of(y), refit=False)

    def precomputed():
        kernels = (rbf_kernel(X, gamma=gamma) for gamma in GRID["gamma"])
        each = search(svm.SVC(kernel="precomputed"), {"C": GRID["C"]})
        return max(each.fit(K, y).best_score_ for K in kernels)

    def halving():
        chosen = HalvingGridSearchCV(svm.SVC(), GRID, cv=5, refit=False, random_state=0).fit(X, y)
        return chosen.best_params_

    def intelex():
        from sklearnex.svm import SVC as Intel

        return search(Intel(), GRID).fit(X, y).best_score_

    ours, seconds = timed(lambda: TuneCV(SVC(), GRID, cv=folds_of(y), refit=False).fit(X, y), 5)
    table = ours.cv_results_
    for way in (precomputed, halving, intelex):
        found, their_seconds = timed(way)
        score = table["mean_test_score"][table["params"].index(found)] if way is halving else found
        ratio = their_seconds / seconds
        print(f"     {way.__name__}: {score:.4f} in {their_seconds:.1f} s, {ratio:.0f}×")


def start():
    """The demo's job on all cores: after installing, again, and what importing the peer takes."""
    os.sched_setaffinity(0, CORES)
    importing = [sys.executable, "-c", "import sklearn.svm"]
    unit = timed(lambda: subprocess.run(importing, check=True), 3)[1]
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, NUMBA_CACHE_DIR=folder):
        first, again = (timed(tune, repeats)[1] for repeats in (1, 3))
    print(f"     the demo's job: {first:.1f} s at first, then {again:.1f} s; import {unit:.1f} s")


if __name__ == "__main__":
    for part in chosen(start, classes, other_ways, regression):
        one_core()
        part()
