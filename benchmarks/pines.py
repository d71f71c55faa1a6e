"""The large Indian Pines grid against LIBSVM, on 52 generated classes, one core each.

python benchmarks/pines.py [FEATURES]    # 30 by default

hpsvm runs all 25 cells on 10 folds. LIBSVM's time is estimated: it runs five cells on one fold,
which take each C and each gamma once, and their time is multiplied by 50.
"""

import sys
from functools import partial

from common import folds_of, one_core, timed, verdict
from sklearn import svm
from stand_ins import pines_sized

from hpsvm import SVC, TuneCV

GRID = {"C": [1, 10, 100, 1000, 10000], "gamma": [2, 4, 8, 16, 32]}
SAMPLED = [(10, 2), (10000, 4), (100, 8), (1, 16), (1000, 32)]


def libsvm_score(X, y, train, held, C, gamma):
    model = svm.SVC(C=C, gamma=gamma, cache_size=1000).fit(X[train], y[train])
    return model.score(X[held], y[held])


if __name__ == "__main__":
    one_core()
    X, y = pines_sized(int(sys.argv[1]) if sys.argv[1:] else 30)
    SVC(gamma=2).fit(X[:10_001], y[:10_001])  # Compile the solver for large problems.
    folds, estimate, gap = folds_of(y, 10), 0, 0
    ours, seconds = timed(lambda: TuneCV(SVC(), GRID, cv=folds, refit=False).fit(X, y))
    for C, gamma in SAMPLED:
        score, cell_seconds = timed(partial(libsvm_score, X, y, *folds[0], C, gamma))
        row = ours.cv_results_["params"].index({"C": C, "gamma": gamma})
        gap = max(gap, abs(score - ours.cv_results_["split0_test_score"][row]))
        estimate += 50 * cell_seconds
        print(f"     LIBSVM, C = {C}, gamma = {gamma}: {cell_seconds:.0f} s", flush=True)
    figure = (
        f"{seconds:.0f} s against an estimated {estimate:,.0f} s, {estimate / seconds:.0f}×; "
        f"best accuracy {ours.best_score_:.3f}"
    )
    verdict(f"52 classes, {X.shape[1]} features", figure, "40×", estimate / seconds >= 40)
    verdict("largest difference of the sampled scores", f"{gap:.5f}", 0.005, gap <= 0.005)
