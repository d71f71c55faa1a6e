"""Data and ways to run jobs, for all the tests."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
import tomllib
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest

# The package's names that are not estimators which need no arguments.
NOT_PLAIN = ("GridSearchCV", "RandomizedSearchCV", "TuneCV", "BackwardElimination")
NOT_PLAIN += ("run", "load", "Result")
ROOT = Path(__file__).parents[1]
DATA, JOBS = ROOT / "data", ROOT / "jobs"
PINES = JOBS / "indian-pines.toml"
HOSTS = ROOT / "tests/test-hosts"
WITH_TESTS = {"PYTHONPATH": f"{ROOT}:{ROOT / 'tests'}"}
TUNE = [sys.executable, "-m", "hpsvm.tune"]
HPSVM = [sys.executable, "-m", "hpsvm"]
TRIAL_COLUMNS = ("kernel", "C", "gamma", "score", "status", "fold_scores", "fold_losses")


def need(present, reason):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@cache
def pines(rows, scaled=True):
    with h5py.File(DATA / "indian-pines.h5") as file:
        cube, truth = file["cube"][:], file["ground_truth"][:]
    chosen = np.random.default_rng(0).permutation(np.count_nonzero(truth))[:rows]
    X, y = cube[truth > 0][chosen].astype(float), truth[truth > 0][chosen]
    return ((X - X.mean(0)) / X.std(0) if scaled else X), y


def blobs(rows=90, classes=3, seed=0):
    """Generated classes that overlap."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(rows) % classes
    return rng.normal(size=(classes, 4))[y] + rng.normal(size=(rows, 4)), y


def wave(rows=80, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (rows, 2))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] + 0.2 * rng.normal(size=rows)


def write_table(path, X, y):
    names = [f"x{k}" for k in range(X.shape[1])]
    rows = [",".join([*map(repr, x), str(label)]) for x, label in zip(X.tolist(), y, strict=True)]
    Path(path).write_text("\n".join([",".join([*names, "y"]), *rows, ""]))
    return path


def stand_in_for(name):
    """A copy of a flagship job file, and small generated files where it expects its data."""
    from sklearn.datasets import dump_svmlight_file

    Path("jobs").mkdir(exist_ok=True)
    job = Path(shutil.copy(JOBS / f"{name}.toml", "jobs"))
    X, y = blobs(300)
    for key, rows in (("train", slice(200)), ("test", slice(200, None))):
        path = job.parent / tomllib.loads(job.read_text())[key]
        path.parent.mkdir(parents=True, exist_ok=True)
        dump_svmlight_file(100 * X[rows], y[rows], str(path), zero_based=False)
    return job


class Listener:
    """An observer that keeps notices, and can interrupt the run at its n-th check."""

    def __init__(self, stop_at=None):
        self.started, self.notices, self.checks, self.stop_at = time.monotonic(), [], 0, stop_at

    def notice(self, message):
        self.notices.append(message)

    def begin(self, summary, dispatcher):
        pass

    def progress(self, progress):
        pass

    def check(self):
        from hpsvm.core.errors import Interrupted

        self.checks += 1
        if self.checks == self.stop_at:
            raise Interrupted("stopped by the test")


def run_in_process(job=None, listener=None, overwrite=False, **keys):
    from hpsvm.job.file import load_job
    from hpsvm.runs.backends import Host
    from hpsvm.workflows.tune import run_job

    job = load_job(job, {"out": "r.h5", **keys})
    return run_job(job, Host(), listener or Listener(), overwrite)


def predict_in_process(results, source, out, listener=None, **options):
    from hpsvm.job.job import WorkerKeys
    from hpsvm.runs.backends import Host
    from hpsvm.workflows.mapping import MapOptions
    from hpsvm.workflows.predict import PredictionRequest, predict_file

    drawing = {name: options.pop(name) for name in vars(MapOptions()) if name in options}
    sources = [Path(each) for each in (source if isinstance(source, list) else [source]) if each]
    request = PredictionRequest(Path(results), sources, map=MapOptions(**drawing), **options)
    return predict_file(request, WorkerKeys(out=out), Host(), listener or Listener())


def command(*words):
    """What an hpsvm command prints, without the second that a new process takes to start.

    Only for those that start no workers: the others take over signals and end the process.
    """
    from typer.testing import CliRunner

    from hpsvm.cli.main import app

    done = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def slow(*values):
    """One case of a parametrised test, for `make test-slow`."""
    return pytest.param(*values, marks=pytest.mark.slow)


def every_pair(first, second):
    """All pairs as cases. The quick ones are a few that still hold each value of both."""
    first, second = list(first), list(second)
    quick = {(k % len(first), k % len(second)) for k in range(max(len(first), len(second)))}
    return [
        (a, b) if (i, j) in quick else slow(a, b)
        for i, a in enumerate(first)
        for j, b in enumerate(second)
    ]


@contextmanager
def started(*command, variables=None, **options):
    """A process that does not outlive the block, nor do its descendants."""
    options = {"env": os.environ | variables, **options} if variables else options
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    with psutil.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            with suppress(psutil.Error):
                family = process.children(recursive=True)
                if process.name() == "srun":  # Its tasks are not its children.
                    process.terminate()
                    time.sleep(1)
                for each in [process, *family]:
                    with suppress(psutil.Error):
                        each.kill()


def call(*command, status=0, compiling=False, **options):
    with started(*command, **options) as process:
        out, err = process.communicate(timeout=180)
        assert process.returncode == status, err
        if not compiling:  # Any test may be the first to need some part of the solver.
            err = err and re.sub(r"(?m)^compiling( the solver|:) .*\n", "", err)
        return subprocess.CompletedProcess(command, status, out, err)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return value


def summary_of(path):
    if not Path(path).exists():
        return {"status": "", "tasks": 0, "workers": 0, "runs": 0}
    with open(path, "rb") as stream, h5py.File(stream) as file:
        return json.loads(file.attrs["summary"])


def last_checkpoint(folder="r.h5.checkpoints"):
    """When a state was last saved."""
    try:
        return max((path.stat().st_mtime for path in Path(folder).glob("*.npz")), default=0)
    except FileNotFoundError:
        return 0


def trials_of(path):
    with h5py.File(path) as file:
        return {name: column[:] for name, column in file["trials"].items()}


def assert_same_results(path, expected):
    """To the last bit: the trials, the winner, the model and the test figures."""
    ours, theirs = trials_of(path), trials_of(expected)
    for name in TRIAL_COLUMNS:
        np.testing.assert_array_equal(ours[name], theirs[name], name)
    for key in ("status", "best", "test"):
        assert summary_of(path)[key] == summary_of(expected)[key]
    with h5py.File(path) as a, h5py.File(expected) as b:
        np.testing.assert_array_equal(a["model/coef"], b["model/coef"])


def listening(process):
    """The addresses on which a process and its descendants accept connections."""
    found = []
    for each in [process, *process.children(recursive=True)]:
        with suppress(psutil.Error):
            found += [c.laddr for c in each.net_connections() if c.status == psutil.CONN_LISTEN]
    return found
