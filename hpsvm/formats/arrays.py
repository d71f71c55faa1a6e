"""Arrays in HDF5, MATLAB, .npy and .npz files. `FILE:NAME` picks one."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hpsvm.errors import InputError
from hpsvm.formats.paths import check_readable, locate

_SUFFIXES = (".h5", ".hdf5", ".he5", ".mat", ".npy", ".npz")
_DAMAGE = (OSError, ValueError, EOFError, TypeError, IndexError, zipfile.BadZipFile, zlib.error)


def holds_arrays(path: Path) -> bool:
    return locate(path)[0].suffix.lower() in _SUFFIXES


class _Transposed:
    """An array of a MATLAB v7.3 file, whose axes HDF5 sees in reverse order."""

    def __init__(self, stored: h5py.Dataset) -> None:
        self.stored, self.dtype, self.shape = stored, stored.dtype, stored.shape[::-1]
        self.chunks = stored.chunks[::-1] if stored.chunks else (*self.shape[:1], 1)

    def __getitem__(self, window: tuple[slice, ...]) -> Any:
        return self.stored[(..., *window[::-1])].T


def _contents(path: Path, stack: ExitStack) -> dict[str, Any]:
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return {path.stem: np.load(path, mmap_mode="r")}
    if suffix == ".npz":
        return dict(stack.enter_context(np.load(path)))
    if suffix == ".mat" and not h5py.is_hdf5(path):
        from scipy.io import matlab

        try:
            variables = matlab.loadmat(path)
        except matlab.MatReadError as error:
            raise ValueError from error
        return {name: each for name, each in variables.items() if isinstance(each, np.ndarray)}
    file = stack.enter_context(h5py.File(path, "r", locking=False))
    names: list[str] = []
    file.visit(names.append)
    arrays = {name: file[name] for name in names if isinstance(file[name], h5py.Dataset)}
    if suffix == ".mat":
        return {name: _Transposed(each) for name, each in arrays.items() if name[0] != "#"}
    return arrays


@contextmanager
def open_array(path: Path, dimensions: int, what: str) -> Iterator[Any]:
    """The named array, or the only one of that many dimensions. It is read when it is sliced."""
    file, name = locate(path)
    check_readable(file)
    with ExitStack() as stack:
        try:
            arrays = _contents(file, stack)
        except _DAMAGE:
            raise InputError(f"{file} is damaged, or is not a {file.suffix} file") from None
        fitting = [
            each
            for each, array in arrays.items()
            if len(array.shape or ()) == dimensions
            and array.dtype.kind in "biuf"
            and name in ("", each)
        ]
        # To MATLAB, a number or a list is a matrix too.
        fitting = [each for each in fitting if min(arrays[each].shape[:2]) > 1] or fitting
        if len(fitting) != 1:
            contents = ", ".join(f"{each} {array.shape}" for each, array in arrays.items())
            cure = f"; choose one with {file.name}:NAME" if fitting else ""
            raise InputError(f"{path}: expected {what}, and found {contents or 'nothing'}{cure}")
        yield arrays[fitting[0]]
