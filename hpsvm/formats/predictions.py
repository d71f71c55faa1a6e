"""Writing predictions."""

import csv
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from hpsvm.errors import InputError, RunError
from hpsvm.formats.cells import is_number
from hpsvm.formats.labels import meaning

_IMAGES = (".tif", ".tiff", ".gtif", ".png", ".jpg", ".jpeg", ".pdf", ".img", ".hdr", ".nc")
_NOT_TEXT = (*_IMAGES, ".h5", ".hdf5", ".npz", ".mat", ".xlsx", ".parquet", ".shp", ".gpkg")


def check_format(path: Path, choices: str) -> None:
    if path.suffix.lower() in _NOT_TEXT:
        raise InputError(f"cannot write {path.suffix} files; use {choices}")


def _typed(classes: Sequence[str]) -> np.ndarray:
    """Labels as whole numbers if they all are, else as numbers, else as text."""
    if not all(map(is_number, classes)):
        return np.array(classes)
    values = np.array([meaning(label) for label in classes])
    return (
        values.astype(np.int64) if (values % 1 == 0).all() and abs(values).max() < 2**53 else values
    )


def _inert(label: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{label}" if label.startswith(tuple("=+-@")) and not is_number(label) else label


def write_predictions(path: Path, values: np.ndarray, classes: Sequence[str]) -> None:
    """`values` are class numbers if there are `classes`. Only .npy keeps their shape."""
    suffix = path.suffix.lower()
    try:
        if suffix == ".npy":
            with open(path, "wb") as binary:
                np.save(binary, _typed(classes)[values] if classes else values)
            return
        spellings = [_inert(label) for label in classes] if suffix == ".csv" else classes
        texts = (spellings[value] if classes else repr(float(value)) for value in values.flat)
        with open(path, "w", encoding="utf-8", newline="") as file:
            if suffix == ".csv":
                csv.writer(file, lineterminator="\n").writerows(zip(chain(["prediction"], texts)))
            else:
                file.writelines(f"{text}\n" for text in texts)
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror}") from None
