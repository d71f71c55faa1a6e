"""The main job against scikit-learn: the default grid on Indian Pines, one core each.

python benchmarks/grid.py          # At 50%, scikit-learn computes six of the 110 cells.
python benchmarks/grid.py --all    # All of them, which takes about half an hour.
"""

import sys
import time
from functools import partial
from itertools import product
from unittest.mock import patch

import numpy as np
from common import GRID, folds_of, indian_pines, one_core, timed, verdict
from sklearn import svm
from sklearn.model_selection import GridSearchCV

from hpsvm import SVC, TuneCV, problem
from hpsvm.families.smo import folds as smo_folds

# Exponents of C and gamma: the hardest corner, its neighbours, and the best region.
SAMPLED = [(15, -15), (13, -15), (15, -11), (7, -9), (3, -5), (-5, -7)]


def compare(fraction, cells):
    X, y, *_ = indian_pines(fraction)
    folds, everything = folds_of(y), list(product(*GRID.values()))
    tuner = TuneCV(SVC(), GRID, cv=folds, refit=False)
    ours, seconds = timed(lambda: tuner.fit(X, y), 15 if fraction < 0.5 else 3)
    grid = [{"C": [C], "gamma": [gamma]} for C, gamma in cells]
    theirs, their_seconds = timed(
        lambda: GridSearchCV(svm.SVC(), grid, cv=folds, refit=False).fit(X, y)
    )
    scores = ours.cv_results_["mean_test_score"][[everything.index(cell) for cell in cells]]
    gaps = abs(scores - theirs.cv_results_["mean_test_score"])
    if len(cells) == len(everything):
        ratio = their_seconds / seconds
        figure = f"{seconds:.2f} s against {their_seconds:.0f} s, {ratio:.0f}×"
        verdict(f"search at {fraction:.0%}", figure, "100×", ratio >= 100)
    verdict(
        f"{len(cells)} scores at {fraction:.0%}",
        f"largest difference {gaps.max():.5f}, mean {gaps.mean():.5f}",
        "0.005, 0.0005",
        gaps.max() <= 0.005 and gaps.mean() <= 0.0005,
    )
    return ours.best_params_


def outside_the_solver(fraction, repeats):
    """The share of processor time that is not spent on distances or in the compiled class pairs."""
    X, y, *_ = indian_pines(fraction)
    tuner, inside = TuneCV(SVC(), GRID, cv=folds_of(y), refit=False), []

    def clocked(function, *args):
        start, result = time.thread_time(), function(*args)
        inside.append(time.thread_time() - start)
        return result

    with (
        patch.object(smo_folds, "vote_pairs", partial(clocked, smo_folds.vote_pairs)),
        patch.object(problem, "squared_distances", partial(clocked, problem.squared_distances)),
    ):
        start = time.process_time()
        timed(lambda: tuner.fit(X, y), repeats)
        share = 1 - sum(inside) / (time.process_time() - start)
    verdict(f"outside the solver and BLAS at {fraction:.0%}", f"{share:.1%}", "10%", share <= 0.1)


def predict(params):
    X, y, X_test, y_test = indian_pines(0.1)
    ours, theirs = SVC(**params).fit(X, y), svm.SVC(**params).fit(X, y)
    # Alternated, so that a change in the machine's load falls on both.
    runs = [[timed(partial(m.predict, X_test)) for m in (ours, theirs)] for _ in range(15)]
    (mine, _), (other, _) = runs[0]
    seconds, their_seconds = np.median([[run[1] for run in pair] for pair in runs], axis=0)
    ratio = their_seconds / seconds
    figure = f"{seconds:.3f} s against {their_seconds:.2f} s, {ratio:.1f}×"
    verdict("prediction", figure, "10×", ratio >= 10)
    accuracy, expected = np.mean(mine == y_test), np.mean(other == y_test)
    figure = f"{accuracy:.4f}; scikit-learn {expected:.4f}"
    verdict("test accuracy", figure, "the same", abs(accuracy - expected) < 0.002)


if __name__ == "__main__":
    one_core()
    outside_the_solver(0.1, 10)
    outside_the_solver(0.5, 1)
    cells = list(product(*GRID.values()))
    predict(compare(0.1, cells))
    compare(0.5, cells if "--all" in sys.argv else [(2.0**c, 2.0**g) for c, g in SAMPLED])
