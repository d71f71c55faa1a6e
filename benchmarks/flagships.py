"""The land-cover job files from end to end, on stand-ins of full size, with two workers.

Only the 30-feature job runs its whole grid; the others would take hours on two cores, and run one
trial. rome.py runs rome-all.
"""

import tempfile
from pathlib import Path

import numpy as np
from common import outside, tune
from stand_ins import pines_sized, rome_sized, write_libsvm

ONE_TRIAL = "--param=C=10", "--param=gamma=2", "--cv=holdout:0.1"


def run(job, X, y, training_rows, test_rows, *options):
    others = np.resize(np.arange(training_rows, len(y)), test_rows)
    with tempfile.TemporaryDirectory() as folder:
        train, test = Path(folder, "train.el"), Path(folder, "test.el")
        write_libsvm(train, X[:training_rows], y[:training_rows])
        write_libsvm(test, X[others], y[others])
        summary, done = tune("--train", train, "--test", test, "--workers=2", *options, job=job)
    print(
        f"{job}, {X.shape[1]} features: {summary['status']}, {summary['trials']} trials, "
        f"{done.seconds:.0f} s, test accuracy {summary['test']['accuracy']:.3f}",
        flush=True,
    )


if __name__ == "__main__":
    run("indian-pines-processed", *pines_sized(30, 333_000), 33_000, 300_000)
    run("indian-pines-raw", *pines_sized(200, 333_000), 33_000, 300_000, *ONE_TRIAL)
    if outside("landsat-nc"):
        X, y = rome_sized()
        run("rome-panch", X[:, :11], y, 78_000, 700_000, *ONE_TRIAL)  # One band and its profile.
        run("rome-raw", X[:, ::11], y, 78_000, 700_000, *ONE_TRIAL)  # The bands alone.
