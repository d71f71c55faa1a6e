"""Scenes and label images in HDF5, .npy and .npz files. `FILE:NAME` picks one array."""

import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hpsvm.dataset import MAX_CELLS
from hpsvm.errors import InputError

_SUFFIXES = (".h5", ".hdf5", ".he5", ".npy", ".npz")


def _locate(path: Path) -> tuple[Path, str]:
    file, _, name = str(path).rpartition(":")
    picks = file and not path.exists() and Path(file).suffix.lower() in _SUFFIXES
    return (Path(file), name.strip("/")) if picks else (path, "")


def holds_arrays(path: Path) -> bool:
    return _locate(path)[0].suffix.lower() in _SUFFIXES


@contextmanager
def _opened(path: Path) -> Iterator[Mapping[str, Any]]:
    try:
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    try:
        if path.suffix.lower() == ".npy":
            yield {path.stem: np.load(path, mmap_mode="r")}
        elif path.suffix.lower() == ".npz":
            with np.load(path) as archive:
                yield dict(archive)
        else:
            with h5py.File(path, "r", locking=False) as file:
                names: list[str] = []
                file.visit(names.append)
                yield {name: file[name] for name in names if isinstance(file[name], h5py.Dataset)}
    except InputError:
        raise
    except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile):
        raise InputError(f"{path} is damaged, or is not a {path.suffix} file of numbers") from None


def read_array(path: Path, dimensions: int, what: str) -> tuple[np.ndarray, tuple[str, ...]]:
    """The named array, or the only one of that many dimensions; and its `class_names`, if any."""
    file, name = _locate(path)
    with _opened(file) as arrays:
        fitting = [
            each
            for each, array in arrays.items()
            if array.ndim == dimensions and array.dtype.kind in "biuf" and name in ("", each)
        ]
        if len(fitting) != 1:
            contents = ", ".join(f"{each} {array.shape}" for each, array in arrays.items())
            cure = f"; choose one with {file.name}:NAME" if fitting else ""
            raise InputError(f"{path}: expected {what}, and found {contents or 'nothing'}{cure}")
        array = arrays[fitting[0]]
        if array.size > MAX_CELLS:
            raise InputError(f"{path} has {array.size:,} values, and the limit is {MAX_CELLS:,}")
        legend = getattr(array, "attrs", {}).get("class_names", ())
        names = (each.decode() if isinstance(each, bytes) else str(each) for each in legend)
        return np.asarray(array), tuple(names)


def read_cube(path: Path) -> np.ndarray:
    return read_array(path, 3, "one scene of rows × columns × bands")[0]
