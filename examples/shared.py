"""Data and figures for the examples. Each script saves NAME.png in the current folder."""

import os
import sys
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.io import loadmat

DATA = Path(__file__).parents[1] / "data"
warnings.filterwarnings("ignore", "the best")  # Some scripts show ranges that are poor on purpose.


def table(name):
    """Features and labels of one of the project's own files."""
    rows = np.loadtxt(DATA / name, delimiter=",", skiprows=1)
    return rows[:, :-1], rows[:, -1]


def course_file(name):
    """A file of the KU Leuven SVM course, which the project may not distribute."""
    path = Path(os.environ.get("HPSVM_EXTRA_DATA", "."), "course", name)
    if not path.exists():
        sys.exit(f"this needs the course's {name}, in the folder $HPSVM_EXTRA_DATA/course")
    return path


def course_arrays(name, *variables):
    arrays = loadmat(course_file(name))
    return [arrays[variable].astype(float).squeeze() for variable in variables]


def petals():
    """Petal length and width, standardised, and whether the iris is a versicolor."""
    rows = np.loadtxt(DATA / "iris.csv", str, delimiter=",", skiprows=1)
    X = rows[:, 2:4].astype(float)
    return standardised(X)[0], np.char.endswith(rows[:, -1], "versicolor")


def cosines(x, rng=None):
    """Generated: cos x + cos 2x, with noise of standard deviation 0.1 if there is an `rng`."""
    return np.cos(x) + np.cos(2 * x) + (rng.normal(0, 0.1, len(x)) if rng else 0)


def standardised(train, *others):
    return [(each - train.mean(axis=0)) / train.std(axis=0) for each in (train, *others)]


def plane(X, size=150):
    """A mesh around two-dimensional points, and its nodes as rows."""
    low, high = X.min(axis=0) - 0.4, X.max(axis=0) + 0.4
    mesh = np.meshgrid(*np.linspace(low, high, size).T)
    return mesh, np.column_stack([each.ravel() for each in mesh])


def panels(rows, columns, size=(3.6, 3.0), **options):
    figsize = size[0] * columns, size[1] * rows
    return plt.subplots(rows, columns, figsize=figsize, layout="constrained", **options)


def save(figure, script):
    figure.savefig(name := f"{Path(script).stem}.png", dpi=110, bbox_inches="tight")
    plt.close(figure)
    print(f"saved {name}")
