"""The default grid on several sets against its peers, and the command's start, on one core.

On the larger sets a peer would take hours. There it runs all 110 cells on the first fold, and its
time is multiplied by five. Differences in a mean squared error are relative.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
from common import GRID, ROOT, command, folds_of, indian_pines, one_core, outside, timed, verdict
from sklearn import svm
from sklearn.datasets import load_svmlight_file
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, HalvingGridSearchCV, KFold
from sklearn.preprocessing import StandardScaler

from hpsvm import SVC, SVR, TuneCV


def larger_sets():
    """Each with its kind of model and its target."""
    yield "Indian Pines 50%", *indian_pines(0.5)[:2], SVC, 100
    for name, file in (("satimage", "satimage.scale.training"), ("svmguide1", "train.1")):
        if path := outside("libsvm", file):
            X, y = load_svmlight_file(path)
            yield name, StandardScaler().fit_transform(X.toarray()), y, SVC, 40
    if path := outside("tables", "abalone.csv"):
        rows = np.loadtxt(path, str, delimiter=",")
        X = np.c_[rows[:, :1] == ["M", "F", "I"], rows[:, 1:-1].astype(float)]
        yield "abalone", StandardScaler().fit_transform(X), rows[:, -1].astype(float), SVR, 40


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
    unit = timed(
        lambda: subprocess.run([sys.executable, "-c", "import sklearn.svm"], check=True), 3
    )[1]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["NUMBA_CACHE_DIR"] = folder
        words = [
            "tune",
            ROOT / "jobs/iris.toml",
            "--workers=1",
            "--overwrite",
            "--out",
            f"{folder}/r.h5",
        ]
        for name, target, repeats in (("first run", 15, 1), ("warm run", 3, 3)):
            seconds = timed(lambda: command(*words), repeats)[1]
            figure = f"{seconds:.1f} s against {unit:.1f} s, {seconds / unit:.1f}×"
            verdict(
                f"iris, {name}, against importing", figure, f"{target}×", seconds <= target * unit
            )
        del os.environ["NUMBA_CACHE_DIR"]


if __name__ == "__main__":
    one_core()
    start()
    TuneCV(SVR(), {"C": [1]}, cv=2).fit(np.eye(4), np.arange(4))
    for case in larger_sets():
        compare(*case)
    other_ways()
