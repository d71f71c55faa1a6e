"""The Rome job, reading, and one fit against its peers: on the Rome-sized Landsat set.

python benchmarks/rome.py [job] [reading] [fit]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import command, one_core, outside, timed, tune, verdict
from sklearn import svm
from sklearn.metrics.pairwise import rbf_kernel
from stand_ins import ROME_ROWS, rome_sized, write_libsvm, write_split

from hpsvm import SVC

GAMMA = 16
READ = """
import sys, time
from pathlib import Path
import psutil
from sklearn.datasets import load_svmlight_file
from hpsvm.formats import ColumnChoice, read_training_rows

def read(path):
    return {}

read(Path(sys.argv[1]))  # A small file, to load the compiled scanner.
before, start = psutil.Process().memory_info().rss, time.perf_counter()
X = read(Path(sys.argv[2]))
peak = 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
print(time.perf_counter() - start, (peak - before) / (8 * X.shape[0] * X.shape[1]))
"""


def objective(model):
    coef, vectors = model.dual_coef_[0], model.support_vectors_
    blocks = np.array_split(np.arange(len(coef)), 20)
    square = sum(coef[b] @ rbf_kernel(vectors[b], vectors, gamma=GAMMA) @ coef for b in blocks)
    return square / 2 - abs(coef).sum()


def binary_fit(X, y):
    import daal4py
    from sklearnex.svm import SVC as IntelSVC

    daal4py.daalinit(1)
    rows = np.flatnonzero(np.isin(y, (1, 5)))[:30_000]
    X, y, params = X[rows], y[rows], {"C": 10, "gamma": GAMMA, "cache_size": 2000}
    ours, seconds = timed(lambda: SVC(**params).fit(X, y), 3)
    for name, peer, repeats, target in (
        ("scikit-learn-intelex", IntelSVC(**params, n_jobs=1), 3, 2),
        ("LIBSVM", svm.SVC(**params), 1, 5),
    ):
        theirs, their_seconds = timed(lambda peer=peer: peer.fit(X, y), repeats)
        ratio, gap = their_seconds / seconds, abs(objective(ours) / objective(theirs) - 1)
        figure = f"{seconds:.1f} s against {their_seconds:.1f} s, {ratio:.1f}×"
        verdict(f"30,000 rows against {name}", figure, f"{target}×", ratio >= target)
        verdict("relative difference of the objectives", f"{gap:.1e}", 1e-4, gap <= 1e-4)


def whole_set(train, test, out):
    options = "--train", train, "--test", test, "--out", out, "--workers=2", "--memory=2GB"
    summary, run = tune(*options, job="rome-all", watch_memory=True)
    phases = ", ".join(
        f"{key} {summary['seconds'][key]:.0f} s" for key in ("search", "refit", "test", "total")
    )
    figure = f"{run.largest / 1e9:.2f} GB; {phases}, {summary['best']['support_vectors']:,} vectors"
    verdict("78,000 rows on two workers, largest process", figure, "2 GB", run.largest <= 2e9)
    print(f"     {summary['best']}; test accuracy {summary['test']['accuracy']:.4f}", flush=True)
    run = command("predict", out, test, "--out", f"{out}.txt", "--memory=2GB", watch_memory=True)
    figure = f"{run.largest / 1e9:.2f} GB, {run.seconds:.0f} s"
    verdict("predicting 700,000 rows from their file", figure, "2 GB", run.largest <= 2e9)


def reading(small, path):
    def measure(call):
        words = [sys.executable, "-c", READ.format(call), small, path]
        runs = [subprocess.check_output(words).split() for _ in range(3)]
        return np.median(np.array(runs, float), axis=0)

    seconds, memory = measure("read_training_rows(path, ColumnChoice(), print).X")
    their_seconds, _ = measure("load_svmlight_file(path)[0]")
    figure = f"{seconds:.1f} s against {their_seconds:.1f} s, {their_seconds / seconds:.1f}×"
    verdict(f"reading {path.stat().st_size / 1e6:.0f} MB", figure, "1×", seconds <= their_seconds)
    verdict("its peak memory", f"{memory:.2f} times the array", "under 2", memory < 2)


if __name__ == "__main__":
    if not outside("landsat-nc"):
        sys.exit("set HPSVM_EXTRA_DATA to a folder that holds landsat-nc")
    one_core(pinned=False)
    X, y = rome_sized()
    parts = sys.argv[1:] or ["job", "reading", "fit"]
    if "fit" in parts:
        binary_fit(X, y)
    with tempfile.TemporaryDirectory() as folder:
        train, test = write_split(folder, X, y, *ROME_ROWS)
        write_libsvm(small := Path(folder, "small.el"), X[:100], y[:100])
        if "reading" in parts:
            reading(small, test)
        if "job" in parts:
            whole_set(train, test, Path(folder, "r.h5"))
