"""The labelled pixels of a scene."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from hpsvm.dataset import Dataset
from hpsvm.errors import InputError
from hpsvm.fitted import Schema
from hpsvm.formats.arrays import read_array, read_cube
from hpsvm.validation.splits import draw_fraction


def check_finite(source: Path, pixels: np.ndarray, places: np.ndarray, columns: int) -> None:
    """`places` holds the pixels' positions in the flattened image, which has that many columns."""
    if not (finite := np.isfinite(pixels)).all():
        pixel, band = np.argwhere(~finite)[0]
        row, column = divmod(places[pixel], columns)
        raise InputError(f"{source}: row {row}, column {column}, band {band} is NaN or infinite")


def labelled_pixels(scene: Path, labels: Path) -> tuple[Dataset, dict[str, str]]:
    """The pixels whose label is not 0, row by row, and the name of each label that has one."""
    cube = read_cube(scene)
    truth, legend = read_array(labels, 2, "one label image of rows × columns")
    if truth.shape != cube.shape[:2]:
        raise InputError(
            f"{labels} has the shape {truth.shape}, but the scene has {cube.shape}; "
            "the scene must be rows × columns × bands"
        )
    if not (np.isfinite(truth) & (truth >= 0)).all():
        raise InputError(f"{labels} holds negative or NaN labels; mark unlabelled pixels with 0")
    places = np.flatnonzero(truth)
    if not len(places):
        raise InputError(f"{labels} labels no pixel: it is 0 everywhere")
    X, values = cube.reshape(-1, cube.shape[2])[places].astype(np.float64), truth.ravel()[places]
    check_finite(scene, X, places, cube.shape[1])
    whole = (values == values.astype(np.int64)).all()
    schema = Schema((), tuple(range(X.shape[1])), X.shape[1], "", -1, 1)
    data = Dataset(
        str(scene), X, (values.astype(np.int64) if whole else values).astype(str), schema
    )
    return data, {str(number): name for number, name in enumerate(legend)}


def split_pixels(
    data: Dataset, strata: np.ndarray, fraction: float, seed: int
) -> tuple[Dataset, Dataset]:
    """Draw the training rows at random, that fraction of each stratum. The rest are for testing."""
    assert data.labels is not None
    chosen = draw_fraction(strata, fraction, seed)
    train, test = (
        replace(
            data,
            X=data.X[rows],
            labels=data.labels[rows],
            lines=None if data.lines is None else data.lines[rows],
            columns={name: column[rows] for name, column in data.columns.items()},
        )
        for rows in (chosen, ~chosen)
    )
    return train, test
