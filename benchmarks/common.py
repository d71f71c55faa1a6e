"""Data, timing and reporting for the benchmarks."""

import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import psutil
from sklearn.datasets import load_svmlight_file
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from hpsvm import SVC, TuneCV

ROOT = Path(__file__).parents[1]
GRID = {"C": 2.0 ** np.arange(-5, 16, 2), "gamma": 2.0 ** np.arange(-15, 4, 2)}
LIBSVM_SETS = {
    "satimage": "satimage.scale.training",
    "dna": "dna.scale",
    "a1a": "a1a",
    "svmguide1": "train.1",
}


def one_core(pinned=True):
    """Limit BLAS to one thread, and warm the compile cache. Pinning also binds child processes."""
    threadpool_limits(1)
    if pinned:
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    warnings.simplefilter("ignore", UserWarning)
    TuneCV(SVC(), {"C": [1]}, cv=2).fit(np.eye(4), [0, 0, 1, 1])


@contextmanager
def awake():
    """Keep this process's one core from halting, by a loop that runs only when nothing else does.

    A virtual machine's halted core can take milliseconds to wake, which a cluster's does not.
    """
    loop = "import os; os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))\nwhile 1: pass"
    with subprocess.Popen([sys.executable, "-c", loop]) as process:
        try:
            yield
        finally:
            process.kill()


def outside(*parts):
    """A file that is not part of the project, or None."""
    path = Path(os.environ.get("HPSVM_EXTRA_DATA", ""), *parts)
    return path if path.exists() else None


def indian_pines(fraction):
    """Standardised training rows, their labels, test rows and their labels."""
    with h5py.File(ROOT / "data/indian-pines.h5") as file:
        cube, truth = file["cube"][:], file["ground_truth"][:]
    X, y = cube[truth > 0].astype(float), truth[truth > 0]
    X, X_test, y, y_test = train_test_split(X, y, train_size=fraction, stratify=y, random_state=0)
    scaler = StandardScaler().fit(X)
    return scaler.transform(X), y, scaler.transform(X_test), y_test


def training_sets():
    """Each available classification set by name, standardised."""
    yield "Indian Pines 10%", *indian_pines(0.1)[:2]
    for name, file in LIBSVM_SETS.items():
        if path := outside("libsvm", file):
            X, y = load_svmlight_file(path)
            yield name, StandardScaler().fit_transform(X.toarray()), y
    table = np.loadtxt(ROOT / "data/ripley-train.csv", delimiter=",", skiprows=1)
    yield "Ripley", StandardScaler().fit_transform(table[:, :2]), table[:, 2]


def folds_of(y, count=5, seed=0):
    return list(StratifiedKFold(count, shuffle=True, random_state=seed).split(y, y))


def timed(function, repeats=1):
    """The last result, and the median wall time."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - start)
    return result, float(np.median(seconds))


def chosen(*parts):
    """Those of a script's functions that its command line names, or else all."""
    names = [part.__name__ for part in parts]
    if unknown := set(sys.argv[1:]) - set(names):
        sys.exit(f"there is no part {min(unknown)}; choose among {', '.join(names)}")
    return [part for part in parts if part.__name__ in (sys.argv[1:] or names)]


def verdict(measure, figure, target, met):
    print(f"{'ok  ' if met else 'MISS'} {measure}: {figure} (target {target})", flush=True)


class Run(NamedTuple):
    output: str
    seconds: float
    total: int  # Peak bytes of all its processes together (proportional set size),
    largest: int  # and of the largest alone (resident set size).


def command(*words, watch_memory=False):
    """Run hpsvm as a user would. On request, sample its memory, for 3% of the time."""
    start, total, largest = time.perf_counter(), 0, 0
    # Files, since a long summary would fill a pipe while we sample.
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
        words = [sys.executable, "-m", "hpsvm", *map(str, words)]
        process = psutil.Popen(words, stdout=out, stderr=log)
        while watch_memory and process.poll() is None:
            before = time.perf_counter()
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                sizes = [each.memory_full_info() for each in family]
                total = max(total, sum(size.pss for size in sizes))
                largest = max(largest, *(size.rss for size in sizes))
            time.sleep(max(0.05, 30 * (time.perf_counter() - before)))
        if process.wait():
            log.seek(0)
            sys.exit(log.read())
        out.seek(0)
        return Run(out.read(), time.perf_counter() - start, total, largest)


def tune(*options, job="indian-pines", watch_memory=False):
    """One of the project's jobs. Returns its summary and its `Run`."""
    with tempfile.TemporaryDirectory() as folder:
        words = ["tune", ROOT / f"jobs/{job}.toml", "--json", "--out", f"{folder}/r.h5", *options]
        run = command(*words, watch_memory=watch_memory)
    return json.loads(run.output), run
