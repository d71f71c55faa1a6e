"""Time against rows on the Rome-sized Landsat set, beside the peers, on one core each.

python benchmarks/rows.py [PICTURE.png]

Every point is measured once, with 2 GB of cache. The peers stop where the next would take long.
"""

import sys
from functools import partial

import daal4py
import numpy as np
from common import folds_of, one_core, outside, timed, verdict
from matplotlib import rc_context
from sklearn import svm
from sklearn.model_selection import GridSearchCV
from sklearnex import svm as intel
from stand_ins import rome_sized

import hpsvm
from hpsvm.report.style import ACCENT, FAINT, INK, SETTINGS, panels

GRID = {"C": [1, 10, 100, 1000, 10000], "gamma": [2, 4, 8, 16, 32]}
MODELS = {
    "hpsvm": hpsvm.SVC,
    "scikit-learn-intelex": partial(intel.SVC, n_jobs=1),
    "LIBSVM": svm.SVC,
}
# The rows for each contender, in the order of MODELS.
SEARCH_ROWS = [2500 * 2 ** np.arange(steps) for steps in (5, 3, 3)]
FIT_ROWS = [[*(5000 * 2 ** np.arange(5)), 144_000], *(5000 * 2 ** np.arange(k) for k in (5, 4))]


def search(name, rows):
    """The 25 scores."""
    X, y = (each[:rows] for each in rome_sized())
    tuner = hpsvm.TuneCV if name == "hpsvm" else GridSearchCV
    found = tuner(MODELS[name](cache_size=2000), GRID, cv=folds_of(y, 10)[:1], refit=False)
    return found.fit(X, y).cv_results_["mean_test_score"]


def fit(name, rows):
    """The number of support vectors."""
    X, y = rome_sized()
    pair = np.flatnonzero(np.isin(y, (1, 5)))[:rows]
    return len(MODELS[name](C=10, gamma=16, cache_size=2000).fit(X[pair], y[pair]).support_)


def measure(job, sizes):
    """Each contender's seconds by the rows, and what the job returned."""
    seconds, results = {name: {} for name in MODELS}, {}
    for name, counts in zip(MODELS, sizes, strict=True):
        for rows in counts:
            results[name, rows], seconds[name][rows] = timed(partial(job, name, rows))
            ratio = seconds[name][rows] / seconds["hpsvm"][rows]
            print(f"     {job.__name__}, {name}, {rows:,} rows: ", end="")
            print(f"{seconds[name][rows]:.2f} s, {ratio:.1f} times hpsvm's", flush=True)
    return seconds, results


def draw(timings, path):
    figure, axes = panels(8, 3.3, 1, 2, sharey=True)
    for axis, (title, seconds) in zip(axes, timings.items(), strict=True):
        for (name, points), colour in zip(seconds.items(), (ACCENT, FAINT, INK), strict=True):
            axis.loglog(*zip(*points.items(), strict=True), "o-", color=colour, label=name)
        axis.set_xticks(list(seconds["hpsvm"]), [f"{rows:,}" for rows in seconds["hpsvm"]])
        axis.set(title=title, xlabel="Rows")
        axis.minorticks_off()
        axis.grid(axis="y", alpha=0.3)
    axes[0].set_ylabel("Seconds on one core")
    axes[0].yaxis.set_major_formatter("{x:,g}")
    axes[0].legend(loc="lower right")
    figure.savefig(path, dpi=130)


if __name__ == "__main__":
    if not outside("landsat-nc"):
        sys.exit("set HPSVM_EXTRA_DATA to a folder that holds landsat-nc")
    one_core()
    daal4py.daalinit(1)
    for name in MODELS:  # Load the code and the data.
        fit(name, 11_000 if name == "hpsvm" else 100)
    fits, vectors = measure(fit, FIT_ROWS)
    gap = max(abs(vectors["hpsvm", n] / vectors["LIBSVM", n] - 1) for n in fits["LIBSVM"])
    verdict("support vectors against LIBSVM's", f"within {gap:.2%}", "1%", gap <= 0.01)
    searches, scores = measure(search, SEARCH_ROWS)
    gap = max(abs(scores["hpsvm", n] - scores["LIBSVM", n]).max() for n in searches["LIBSVM"])
    verdict("scores against LIBSVM's", f"within {gap:.4f}", 0.005, gap <= 0.005)
    with rc_context(SETTINGS):
        timings = {"A 5×5 grid on one fold, 7 classes": searches, "One fit, 2 classes": fits}
        draw(timings, sys.argv[1] if sys.argv[1:] else "time-by-rows.png")
