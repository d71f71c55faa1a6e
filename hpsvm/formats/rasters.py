"""Images of rows × columns × bands, read a window at a time from any format."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hpsvm.dataset import MAX_CELLS
from hpsvm.errors import InputError, extra
from hpsvm.formats.arrays import holds_arrays, holds_cube, open_array
from hpsvm.formats.paths import check_readable, locate
from hpsvm.formats.sheets import holds_sheet
from hpsvm.formats.text import is_compressed

Window = tuple[slice, slice]

_WINDOW_VALUES, _WINDOW_PIXELS = 1 << 22, 1 << 16
_ROW_SUFFIXES = (".csv", ".tsv", ".txt", ".el", ".libsvm")
_TEXT_RASTERS = (".hdr", ".vrt", ".asc")


@dataclass(frozen=True)
class Grid:
    """Where the pixels lie. `crs` and `transform` are rasterio's, or None if the file has none."""

    shape: tuple[int, int]
    crs: Any = None
    transform: Any = None


@dataclass(frozen=True)
class Raster:
    source: str
    grid: Grid
    names: tuple[str, ...]  # One per band; empty text for a band without a name.
    block: tuple[int, int]  # The shape that the file reads most cheaply.
    fetch: Callable[[Window], Any]
    nodata: float | None = None  # As the file declares it.
    legend: dict[str, str] = field(default_factory=dict)  # A name for each value,
    colours: dict[str, str] = field(default_factory=dict)  # and its #rrggbb.

    def read(self, window: Window, nodata: float | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The values (rows, columns, bands), and which are missing: masked, NaN or `nodata`."""
        try:
            fetched = self.fetch(window)
        except OSError as error:
            raise InputError(f"{self.source} is damaged: {error.__cause__ or error}") from None
        values = np.asarray(np.ma.getdata(fetched))
        missing = np.ma.getmaskarray(fetched) | ~np.isfinite(values)
        return values, missing if nodata is None else missing | (values == nodata)

    def windows(self, edge: int | None = None) -> Iterator[Window]:
        """Squares of that edge, or else whole blocks of the file, a few megabytes at a time."""
        (rows, columns), (height, width) = self.grid.shape, self.block
        pixels = max(min(_WINDOW_VALUES // len(self.names), _WINDOW_PIXELS), 1)
        height = max(min(height, 4 * pixels // width), 1)
        width = min(width * max(pixels // (height * width), 1), columns)
        height *= max(pixels // (height * width), 1)
        height, width = edge or height, edge or width
        for top in range(0, rows, height):
            for left in range(0, columns, width):
                yield slice(top, min(top + height, rows)), slice(left, min(left + width, columns))


def is_scene(path: Path) -> bool:
    """Whether a file is an image, and not rows."""
    file = locate(path)[0]
    if holds_arrays(path):
        return holds_cube(path)
    if file.suffix.lower() in _TEXT_RASTERS or file.is_dir():
        return True
    if file.suffix.lower() in _ROW_SUFFIXES or holds_sheet(path) or not file.is_file():
        return False
    check_readable(file)
    with open(file, "rb") as stream:
        start = stream.read(4096)
    return (b"\0" in start and not is_compressed(start)) or _has_header(file)


def _has_header(file: Path) -> bool:
    return file.with_suffix(".hdr").exists() or Path(f"{file}.hdr").exists()


def open_scene(path: Path) -> AbstractContextManager[Raster]:
    return _array(path, 3) if holds_arrays(path) else _gdal(path)


def open_labels(path: Path) -> AbstractContextManager[Raster]:
    return _array(path, 2) if holds_arrays(path) else _gdal(path)


@contextmanager
def _array(path: Path, dimensions: int) -> Iterator[Raster]:
    what = "one scene of rows × columns × bands" if dimensions == 3 else "one image of labels"
    with open_array(path, dimensions, what) as array:
        rows, columns, bands = (*array.shape, 1)[:3]
        legend = getattr(array, "attrs", {}).get("class_names", ())
        names = (each.decode() if isinstance(each, bytes) else str(each) for each in legend)
        yield Raster(
            str(path),
            _grid(path, (rows, columns)),
            ("",) * bands,
            (getattr(array, "chunks", None) or (1, columns))[:2],
            lambda window: np.atleast_3d(array[window]),
            legend={str(value): name for value, name in enumerate(names)},
        )


def _grid(path: Path, shape: tuple[int, int], crs: Any = None, transform: Any = None) -> Grid:
    if not 0 < (pixels := shape[0] * shape[1]) <= MAX_CELLS:
        raise InputError(f"{path} has {pixels:,} pixels, and the limit is {MAX_CELLS:,}")
    return Grid(shape, crs, transform)


def _beside_header(header: Path) -> Path:
    """ENVI users often name the header, but GDAL wants the data."""
    stem = header.with_suffix("")
    for suffix in ("", ".img", ".dat", ".bsq", ".bil", ".bip", ".raw", ".bin", ".envi"):
        for file in (Path(f"{stem}{suffix}"), Path(f"{stem}{suffix.upper()}")):
            if file.is_file():
                return file
    raise InputError(f"{header} is an ENVI header with no data file beside it; name that file")


def _open_dataset(path: Path) -> Any:
    rasterio, (file, name) = extra("rasterio"), locate(path)
    check_readable(file)
    file = _beside_header(file) if file.suffix.lower() == ".hdr" else file
    try:
        # ENVI has no checksum, and GDAL would fill a truncated file with zeros.
        dataset = rasterio.open(file.absolute())
        if dataset.driver == "ENVI" and dataset.tags(ns="ENVI").get("file_compression") != "1":
            size = dataset.count * dataset.height * dataset.width
            if file.stat().st_size < size * np.dtype(dataset.dtypes[0]).itemsize:
                raise InputError(f"{file} is shorter than its header says")
        if dataset.count and not name:
            return dataset
        with dataset:
            parts = {each.rpartition(":")[2].strip("/"): each for each in dataset.subdatasets}
        if name not in parts:
            listed = ", ".join(parts) or "a single image"
            raise InputError(f"{file} holds {listed}; choose an image with {file.name}:NAME")
        return rasterio.open(parts[name])
    except rasterio.RasterioIOError as error:
        raise InputError(f"cannot read {file} as an image: {error}") from None


def raster_files(path: Path) -> set[Path]:
    """Every file that GDAL reads for an image, through any number of nested VRTs."""
    rasterio, file = extra("rasterio"), locate(path)[0]
    waiting, found = [_beside_header(file) if file.suffix.lower() == ".hdr" else file], set()
    while waiting:
        if (file := waiting.pop()).resolve() in found or not file.exists():
            continue
        found.add(file.resolve())
        with suppress(rasterio.RasterioIOError), warnings.catch_warnings():
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            with rasterio.open(file.absolute()) as dataset:
                waiting += map(Path, dataset.files)
    return found


def _colours(dataset: Any) -> dict[str, str]:
    if dataset.colorinterp[0].name != "palette":
        return {}
    return {str(value): f"#{bytes(rgba[:3]).hex()}" for value, rgba in dataset.colormap(1).items()}


def _legend(dataset: Any) -> dict[str, str]:
    """From an ENVI classification's header, or from the tags of a map of our own."""
    listed = dataset.tags(ns="ENVI").get("class_names", "").strip("{}").split(",")
    tagged = {k[6:]: name for k, name in dataset.tags(1).items() if k.startswith("CLASS_")}
    return tagged or {str(value): name.strip() for value, name in enumerate(listed)}


@contextmanager
def _gdal(path: Path) -> Iterator[Raster]:
    rasterio = extra("rasterio")
    # Each block is read once, so GDAL's usual cache of 5% of the memory would be wasted.
    with rasterio.Env(GDAL_CACHEMAX=128 << 20), warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        with _open_dataset(path) as dataset:
            if len(set(dataset.dtypes)) > 1 or "complex" in dataset.dtypes[0]:
                kinds = " and ".join(sorted(set(dataset.dtypes)))
                raise InputError(f"{path} holds {kinds} bands; convert them to one real type")

            def fetch(window: Window) -> Any:
                bounds = tuple((each.start, each.stop) for each in window)
                return dataset.read(window=bounds, masked=True).transpose(1, 2, 0)

            placed = not dataset.transform.is_identity
            place = (dataset.crs or None, dataset.transform) if placed else ()
            yield Raster(
                str(path),
                _grid(path, dataset.shape, *place),
                tuple((name or "").strip() for name in dataset.descriptions),
                dataset.block_shapes[0],
                fetch,
                dataset.nodata,
                _legend(dataset),
                _colours(dataset),
            )
