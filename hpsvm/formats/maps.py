"""Writing a map: as a GeoTIFF, as a picture with a legend, or as plain predictions."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO
from xml.etree import ElementTree

import numpy as np

from hpsvm.drafts import Drafts, is_stream
from hpsvm.errors import InputError, extra
from hpsvm.fitted import Schema
from hpsvm.formats.labels import meaning
from hpsvm.formats.palette import NODATA_COLOUR, class_colours
from hpsvm.formats.predictions import check_format, write_predictions
from hpsvm.formats.rasters import Grid

GEOTIFF = (".tif", ".tiff", ".gtif")
NO_CLASS = -1
_PICTURE_PIXELS = 2000  # Along the longer side, at most.


@dataclass(frozen=True)
class Map:
    grid: Grid
    schema: Schema
    values: np.ndarray  # Class numbers with NO_CLASS for nodata, or quantities with NaN.
    confidence: np.ndarray | None = None  # 0 to 100.


def check_map_format(path: Path, confidence: bool) -> None:
    if path.suffix.lower() in GEOTIFF:
        extra("rasterio")
    elif confidence:
        raise InputError("a confidence band needs a GeoTIFF; give --out FILE.tif")
    elif path.suffix.lower() != ".png":
        check_format(path, ".tif, .png, .npy, .txt or .csv")


def _sidecar(path: Path) -> Path:
    return Path(f"{path}.aux.xml")


def map_files(path: Path) -> list[Path]:
    """The files that writing a map replaces or removes."""
    has_sidecar = path.suffix.lower() in GEOTIFF and not is_stream(path)
    return [path, _sidecar(path)] if has_sidecar else [path]


def _whole_labels(schema: Schema) -> list[int] | None:
    values = [meaning(label) for label in schema.classes]
    if any(isinstance(value, str) or value % 1 or abs(value) >= 2**31 for value in values):
        return None
    return [int(value) for value in values]


def _codes(schema: Schema) -> np.ndarray:
    """The pixel value of each class, and last that of nodata.

    Labels that are whole numbers stand for themselves. Others are counted from 1.
    """
    codes = _whole_labels(schema) or list(range(1, len(schema.classes) + 1))
    for kind in (np.uint8, np.uint16):
        if min(codes) >= 0 and max(codes) < np.iinfo(kind).max:
            return np.array([*codes, np.iinfo(kind).max], kind)
    return np.array([*codes, -(2**31)], np.int32)


def _colours(schema: Schema) -> list[tuple[int, ...]]:
    return class_colours(len(schema.classes), schema.class_colours)


def _names(schema: Schema) -> list[str]:
    return [name or label for label, name in zip(schema.classes, schema.class_names, strict=True)]


def _write_categories(file: BinaryIO, names: dict[int, str]) -> None:
    """GeoTIFF has no place for class names, so GDAL and QGIS look for them in this sidecar."""
    root = ElementTree.Element("PAMDataset")
    band = ElementTree.SubElement(root, "PAMRasterBand", band="1")
    categories = ElementTree.SubElement(band, "CategoryNames")
    for code in range(max(names) + 1):
        ElementTree.SubElement(categories, "Category").text = names.get(code, "")
    ElementTree.ElementTree(root).write(file, "utf-8")


def _write_geotiff(path: Path, chart: Map, drafts: Drafts) -> None:
    rasterio, schema, grid = extra("rasterio"), chart.schema, chart.grid
    codes = _codes(schema) if schema.classes else np.array([np.nan], np.float32)
    bands = [codes[chart.values] if schema.classes else chart.values.astype(np.float32)]
    if chart.confidence is not None:
        bands.append(np.where(chart.values == NO_CLASS, codes[-1], chart.confidence))
    names = dict(zip(codes[:-1].tolist(), _names(schema), strict=True))
    paletted = codes.dtype.kind == "u"
    profile = {"height": grid.shape[0], "width": grid.shape[1], "count": len(bands)}
    profile |= {"crs": grid.crs, "transform": grid.transform}
    layout = {
        "dtype": codes.dtype,
        "nodata": codes[-1].item(),
        "compress": "deflate",
        "tiled": True,
    }
    # In memory first: GDAL only logs a full disk.
    with warnings.catch_warnings(), rasterio.MemoryFile() as memory:
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        with memory.open("GTiff", **profile, **layout) as file:
            if paletted:
                file.write_colormap(1, dict(zip(names, _colours(schema), strict=True)))
            file.update_tags(1, **{f"CLASS_{code}": name for code, name in names.items()})
            file.descriptions = ["class" if names else "prediction", "confidence"][: len(bands)]
            file.write(np.stack(bands))
        with drafts.binary(path) as file:
            file.write(memory.getbuffer())
    if paletted and not is_stream(path):
        with drafts.binary(_sidecar(path)) as file:
            _write_categories(file, names)
    elif not is_stream(path):
        drafts.remove(_sidecar(path))


def _draw_legend(axes: Any, schema: Schema, colours: np.ndarray, gaps: bool) -> None:
    from matplotlib.patches import Patch

    titles = [f"{a} {b}".strip() for a, b in zip(schema.classes, schema.class_names, strict=True)]
    titles = [title if len(title) < 40 else f"{title[:38]}…" for title in titles]
    titles += ["no data"] * gaps
    patches = [Patch(facecolor=colour / 255, edgecolor="0.3", lw=0.5) for colour in colours]
    place = {"loc": "upper left", "bbox_to_anchor": (1.02, 1), "borderaxespad": 0}
    rows = max(28, round(3 * len(titles) ** 0.5))
    legend = axes.legend(
        patches[: len(titles)], titles, ncols=-(-len(titles) // rows), frameon=False, **place
    )
    for text in legend.get_texts():
        text.set_parse_math(False)


def _write_picture(file: BinaryIO, chart: Map) -> None:
    from matplotlib.figure import Figure

    step = -(-max(chart.grid.shape) // _PICTURE_PIXELS)
    values = chart.values[::step, ::step]
    figure = Figure(figsize=(7, 7), dpi=max(120, max(values.shape) / 7))
    axes = figure.add_axes((0, 0, 1, 1), xticks=[], yticks=[])
    if chart.schema.classes:
        colours = np.array([*_colours(chart.schema), NODATA_COLOUR], np.uint8)
        axes.imshow(colours[values], interpolation="nearest")
        _draw_legend(axes, chart.schema, colours, bool((chart.values == NO_CLASS).any()))
    else:
        image = axes.imshow(values, interpolation="nearest")
        figure.colorbar(image, cax=axes.inset_axes((1.03, 0, 0.04, 1)), label="prediction")
    figure.savefig(file, format="png", bbox_inches="tight", dpi="figure")


def write_map(path: Path, chart: Map) -> str:
    """Write the map, and return what marks its pixels without data."""
    schema, suffix = chart.schema, path.suffix.lower()
    gap = str(_codes(schema)[-1]) if schema.classes else "NaN"
    if suffix in GEOTIFF:
        with Drafts() as drafts:
            _write_geotiff(path, chart, drafts)
    elif suffix == ".png":
        with Drafts() as drafts, drafts.binary(path) as file:
            _write_picture(file, chart)
        return "white"
    else:
        gap = "NaN" if not _whole_labels(schema) else gap  # No label is spelled so.
        write_predictions(path, chart.values, (*schema.classes, gap) if schema.classes else ())
    return gap
