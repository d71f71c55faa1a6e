"""Exact LS-SVMs on many Rome-sized rows, one-vs-all, on one core.

    python benchmarks/least_squares.py [outputs] [fits] [grid] [default_job] [leave_one_out]

`grid` is timed against the checkout of hpsvm that HPSVM_BASELINE names, if it names one.
"""

import re
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from common import BASELINE, FLAGSHIP_GRID, folds_of, one_core, timed
from default_job import measure
from scipy.linalg import cho_factor, cho_solve
from sklearn.metrics.pairwise import rbf_kernel
from stand_ins import rome_sized
from verdicts import TINY, agree, apart, faster, note, run, sized, verdict

from hpsvm import LSSVC, FixedSizeLSSVR, TuneCV


def dense_outputs(X, y, others, C, gamma):
    """The outputs on other rows, by SciPy's Cholesky solve of the whole system."""
    Y, A = np.where(y[:, None] == np.unique(y), 1.0, -1.0), np.empty((len(X), len(X)))
    for start in range(0, len(X), 1000):
        A[start : start + 1000] = rbf_kernel(X[start : start + 1000], X, gamma)
    A.flat[:: len(A) + 1] += 1 / C
    factor = cho_factor(A.T, lower=True, overwrite_a=True, check_finite=False)
    solved = cho_solve(factor, np.c_[Y, np.ones(len(Y))], check_finite=False)
    bias = solved[:, :-1].sum(axis=0) / solved[:, -1].sum()
    return rbf_kernel(others, X, gamma) @ (solved[:, :-1] - solved[:, -1:] * bias) + bias


def error_of(found, expected):
    return (abs(found - expected).max(axis=0) / expected.std(axis=0)).max()


def outputs():
    X, y = rome_sized()
    (X, y, others), worst = (X[: sized(10_000)], y[: sized(10_000)], X[-1000:]), 0
    for gamma in 2.0 ** np.array([-9, -3, 1, 5]):
        for C in 2.0 ** np.array([-5, 7, 19]):
            model = LSSVC(C=C, gamma=gamma, multiclass="ova").fit(X, y)
            error = error_of(model.decision_function(others), dense_outputs(X, y, others, C, gamma))
            note(f"gamma {gamma:g}, C {C:g}: {error:.1e} in {model.n_iter_ // 7} iterations")
            worst = max(worst, error)
    agree("the outputs, as a share of their spread", worst, 1e-3)


def one_fit(file, rows):
    """Seconds, the process's peak bytes, and outputs on the last rows."""
    X, y = (np.load(file)[name] for name in "Xy")
    LSSVC().fit(X[: sized(6100), :1], y[: sized(6100)] == 5)  # Load the solver.
    model = LSSVC(C=10, gamma=8, multiclass="ova")
    seconds = timed(lambda: model.fit(X[:rows], y[:rows]))[1]
    # `getrusage` would count the parent's peak too.
    peak = 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    return seconds, peak, model.decision_function(X[-1000:]).tolist()


def fits():
    (X, y), some, many = (each[:79_000] for each in rome_sized()), sized(30_000), sized(78_000)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(file := str(Path(folder, "rows.npz")), X=X, y=y)
        (seconds, peak, found), (longer, higher, _) = (
            apart(one_fit, file, n) for n in (some, many)
        )
    expected, theirs = timed(lambda: dense_outputs(X[:some], y[:some], X[-1000:], 10, 8))
    faster("30,000 rows", seconds, theirs, 5)
    verdict("its memory", f"{peak / 1e9:.2f} GB", "1.5 GB", peak < 1.5e9)
    agree("its outputs, as a share of their spread", error_of(np.array(found), expected), 1e-3)
    figure = f"{longer:.0f} s, {longer / seconds:.1f} times as long"
    verdict("78,000 rows", figure, 10, longer <= 10 * seconds)
    verdict("its memory", f"{higher / 1e9:.2f} GB", "2.5 GB", higher < 2.5e9)


def one_grid():
    X, y = (each[: sized(12_000)] for each in rome_sized())
    search = TuneCV(LSSVC(multiclass="ova"), FLAGSHIP_GRID, cv=folds_of(y), refit=False)
    seconds = timed(lambda: search.fit(X, y))[1]
    return seconds, search.cv_results_["mean_test_score"].tolist()


def grid():
    seconds, scores = one_grid()
    note(f"the grid: {seconds:.0f} s")
    if BASELINE:
        theirs, expected = apart(one_grid, checkout=BASELINE)
        faster("the grid", seconds, theirs, 3)
        agree("its scores", abs(np.subtract(scores, expected)).max(), 1e-3)


def default_job():
    for options in (["--model=lssvc", "--multiclass=ova"], ["--model=svc"]):
        rows = 20_000 if TINY else 78_000
        done, accuracy = measure("rome", rows, *options, watch_memory=True)
        note(f"{options[0]}: {done.seconds:.0f} s, {done.total / 1e9:.1f} GB, {accuracy:.4f}")


def leave_one_out():
    """A fixed-size model's closed form against refits, each of which chooses its prototypes.

    The draw of prototypes alone moves the error by some per cent, so both average over draws. A few
    far rows make most of the error, and of its scatter, so those get many more refits.
    """
    X, y = (each[: 30 if TINY else 500] for each in rome_sized())
    X, y, worst, draws = X[:, 11:], X[:, 0], 0, 3 if TINY else 300

    def refits(kind, row, count):
        rest = np.arange(len(y)) != row
        models = (kind(random_state=row + k * len(y)).fit(X[rest], y[rest]) for k in range(count))
        return np.mean([(model.predict(X[~rest]) - y[row]) ** 2 for model in models])

    for C, gamma in ((1, 0.25), (100, 0.25), (10_000, 0.25), (1, 2), (100, 2), (10_000, 2)):
        kind = partial(FixedSizeLSSVR, C=C, gamma=gamma)
        errors = np.array([refits(kind, row, 3) for row in range(len(y))])
        for row in np.argsort(errors)[-8:]:
            errors[row] = refits(kind, row, draws)
        search = partial(TuneCV, param_grid={"C": [C]}, cv="loo", refit=False)
        searches = (search(kind(random_state=seed), random_state=seed) for seed in range(draws))
        ours = -np.mean([each.fit(X, y).best_score_ for each in searches])
        note(f"C {C}, gamma {gamma}: {(gap := ours / errors.mean() - 1):+.1%}")
        worst = max(worst, abs(gap))
    agree("the mean squared errors, as a share", worst, 0.02)


if __name__ == "__main__":
    one_core()
    run(outputs, fits, grid, default_job, leave_one_out)
