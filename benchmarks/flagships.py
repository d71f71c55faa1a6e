"""The land-cover job files from end to end, on stand-ins of full size, with two workers.

Only the 30-feature job runs its whole grid; to save time, the others run one trial.
rome.py runs rome-all.
"""

import tempfile

from common import outside, tune
from stand_ins import PINES_ROWS, ROME_ROWS, pines_sized, rome_sized, write_split

ONE_TRIAL = "--param=C=10", "--param=gamma=2", "--cv=holdout:0.1"


def run(job, X, y, rows, *options):
    with tempfile.TemporaryDirectory() as folder:
        train, test = write_split(folder, X, y, *rows)
        summary, done = tune("--train", train, "--test", test, "--workers=2", *options, job=job)
    print(
        f"{job}, {X.shape[1]} features: {summary['status']}, {summary['trials']} trials, "
        f"{done.seconds:.0f} s, test accuracy {summary['test']['accuracy']:.3f}",
        flush=True,
    )


if __name__ == "__main__":
    run("indian-pines-processed", *pines_sized(30, sum(PINES_ROWS)), PINES_ROWS)
    run("indian-pines-raw", *pines_sized(200, sum(PINES_ROWS)), PINES_ROWS, *ONE_TRIAL)
    if outside("landsat-nc"):
        X, y = rome_sized()
        run("rome-panch", X[:, :11], y, ROME_ROWS, *ONE_TRIAL)  # One band and its profile.
        run("rome-raw", X[:, ::11], y, ROME_ROWS, *ONE_TRIAL)  # The bands alone.
