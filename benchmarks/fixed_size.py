"""Fixed-size tuning against GridSearchCV over Nystroem and Ridge, and its growth with the rows."""

import tracemalloc

import numpy as np
from common import one_core, outside, timed, verdict
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from hpsvm import FixedSizeLSSVR, TuneCV

GRID = {"C": 2.0 ** np.arange(-5, 16, 2), "gamma": 2.0 ** np.arange(-5, 0, 2)}
FOLDS = KFold(5, shuffle=True, random_state=0)


def against_scikit_learn(path):
    rows = np.loadtxt(path, delimiter=",")[:16_512]
    X, y, M = StandardScaler().fit_transform(rows[:, :-1]), rows[:, -1], 771
    search = TuneCV(FixedSizeLSSVR(prototypes=M), GRID, cv=FOLDS)
    ours, seconds = timed(lambda: search.fit(X, y), 3)
    pipeline = make_pipeline(Nystroem(n_components=M, random_state=0), Ridge())
    grid = {"ridge__alpha": 1 / GRID["C"], "nystroem__gamma": GRID["gamma"]}
    peer = GridSearchCV(pipeline, grid, cv=FOLDS, scoring="neg_mean_squared_error")
    theirs, peer_seconds = timed(lambda: peer.fit(X, y))
    ratio = peer_seconds / seconds
    verdict(f"{seconds:.1f} s against {peer_seconds:.0f} s", f"{ratio:.0f}x", "20x", ratio >= 20)
    print("best validation R²:", *(f"{1 + s.best_score_ / y.var():.4f}" for s in (ours, theirs)))


def growth():
    """On generated rows. Memory is the traced peak, which leaves out the rows as given."""
    search = TuneCV(FixedSizeLSSVR(prototypes=500), {"C": GRID["C"], "gamma": [0.1]}, cv=FOLDS)
    rng, paces = np.random.default_rng(0), []
    for rows in (10_000, 100_000, 1_000_000):
        X = rng.normal(size=(rows, 8))
        y = np.sin(X[:, 0]) * X[:, 1] + rng.normal(0, 0.1, rows)
        tracemalloc.start()
        seconds = timed(lambda X=X, y=y: search.fit(X, y))[1]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        paces.append(seconds / rows)
        print(f"{rows:,} rows of {X.nbytes / 1e6:.0f} MB: {seconds:.1f} s, {peak / 1e6:.0f} MB")
    ratio = paces[2] / paces[1]
    verdict("time per row, 1,000,000 against 100,000", f"{ratio:.2f}", "1", ratio < 1.15)


if __name__ == "__main__":
    one_core()
    if path := outside("course", "california.dat"):
        against_scikit_learn(path)
    growth()
