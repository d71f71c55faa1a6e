"""Labels and masks, from a raster or from polygons, laid on a scene's pixels."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hpsvm.errors import InputError, Notice, extra
from hpsvm.formats.polygons import Polygons, holds_polygons, read_polygons
from hpsvm.formats.rasters import Grid, Raster, open_labels


@dataclass(frozen=True)
class Truth:
    codes: np.ndarray  # (rows, columns): 0 if unlabelled, else 1 + the label's position.
    labels: np.ndarray  # The distinct labels, as text.
    polygons: np.ndarray | None = None  # (rows, columns): which polygon labelled each pixel.
    legend: dict[str, str] = field(default_factory=dict)
    colours: dict[str, str] = field(default_factory=dict)


def _no_crs(lacking: str, other: str) -> InputError:
    return InputError(
        f"{lacking} has no CRS, so it cannot be aligned with {other}; assign it one "
        "(a shapefile's is in its .prj file)"
    )


def _no_overlap(source: str, scene: Raster) -> InputError:
    return InputError(
        f"{source} does not overlap {scene.source}; check the area and the CRS of both"
    )


def _aligned(image: np.ndarray, source: str, own: Grid, scene: Raster, notice: Notice) -> Any:
    """An image of codes on the grid `own`, resampled to the scene's grid if that differs."""
    grid = scene.grid
    if own.transform is None or grid.transform is None:
        if own.shape != grid.shape:
            raise InputError(
                f"{source} has {own.shape[0]} × {own.shape[1]} pixels and {scene.source} has "
                f"{grid.shape[0]} × {grid.shape[1]} with {len(scene.names)} bands; "
                "without georeferencing on both, they must be equal"
            )
        return image
    same = own.shape == grid.shape and (~own.transform @ grid.transform).almost_equals(
        type(grid.transform).identity(), 1e-6
    )
    if same and (own.crs == grid.crs or not own.crs or not grid.crs):
        return image
    if not own.crs or not grid.crs:
        raise _no_crs(*((scene.source, source) if own.crs else (source, scene.source)))
    warp, moved = extra("rasterio.warp"), np.zeros(grid.shape, np.int32)
    places = {"src_transform": own.transform, "dst_transform": grid.transform}
    warp.reproject(image, moved, src_crs=own.crs, dst_crs=grid.crs, **places)
    if image.any() and not moved.any():
        raise _no_overlap(source, scene)
    if not (same and np.array_equal(moved, image)):
        notice(f"{source} is on another grid, so each pixel takes the nearest of its labels")
    return moved


def _one_band(raster: Raster) -> tuple[np.ndarray, np.ndarray]:
    if len(raster.names) != 1:
        raise InputError(f"{raster.source} has {len(raster.names)} bands, but labels have one")
    rows, columns = raster.grid.shape
    values, missing = raster.read((slice(0, rows), slice(0, columns)))
    return values[..., 0], missing[..., 0]


def _from_raster(
    path: Path, scene: Raster, unlabelled: float | None, classes: bool, notice: Notice
) -> Truth:
    with open_labels(path) as raster:
        values, missing = _one_band(raster)
    guessed = unlabelled is None
    if not guessed or raster.nodata is None:
        missing = missing | (values == (unlabelled or 0))
    distinct, inverse = np.unique(values[~missing], return_inverse=True)
    if not len(distinct):
        raise InputError(f"{path} labels no pixel: all are {unlabelled or 0:g} or nodata")
    if guessed and classes and raster.nodata is None and distinct[0] < 0:
        raise InputError(
            f"{path} holds the label {distinct[0]:g}; say with --unlabelled "
            "which value marks pixels without a label"
        )
    if guessed and classes and 0 in distinct:
        notice(
            f"0 is a class in {path}, whose nodata value is {raster.nodata:g}; "
            "if it means no label, give --unlabelled 0"
        )
    codes = np.zeros(values.shape, np.int32)
    codes[~missing] = inverse + 1
    whole = (distinct % 1 == 0).all() and abs(distinct.astype(float)).max() < 2**53
    labels = np.array([str(each) for each in (distinct.astype(np.int64) if whole else distinct)])
    codes = _aligned(codes, str(path), raster.grid, scene, notice)
    return Truth(codes, labels, None, raster.legend, raster.colours)


def _burner(polygons: Polygons, scene: Raster) -> Callable[[list[int]], np.ndarray]:
    """A function that draws some polygons in turn, as 1 + their position, on pixel centres."""
    rasterio, grid = extra("rasterio"), scene.grid
    if not grid.crs:
        raise _no_crs(scene.source, polygons.source)
    if not polygons.crs:
        raise _no_crs(polygons.source, scene.source)
    shapes, shapely, warp = polygons.shapes, extra("shapely"), extra("rasterio.warp")
    if (crs := rasterio.CRS.from_user_input(polygons.crs)) != grid.crs:
        if crs.is_geographic and (abs(shapely.bounds(shapes)) > 360).any():
            raise InputError(
                f"{polygons.source} names no CRS, or a wrong one: its coordinates are not degrees"
            )

        def move(points: np.ndarray) -> np.ndarray:
            return np.column_stack(warp.transform(crs, grid.crs, *points.T))

        try:
            shapes = shapely.transform(shapes, move)
        except extra("rasterio._err").CPLE_BaseError:  # Beyond what the scene's CRS can express.
            raise _no_overlap(polygons.source, scene) from None

    def burn(order: list[int]) -> np.ndarray:
        image = np.zeros(grid.shape, np.int32)
        if drawn := [(shapes[k], k + 1) for k in order if shapes[k]]:
            extra("rasterio.features").rasterize(drawn, out=image, transform=grid.transform)
        if not image.any():
            raise _no_overlap(polygons.source, scene)
        return image

    return burn


def _from_polygons(path: Path, scene: Raster, label: str | None, notice: Notice) -> Truth:
    polygons = read_polygons(path)
    texts = polygons.labels(label)
    if not any(texts):
        raise InputError(f"none of the polygons in {path} has a label")
    labels, codes = np.unique(["", *texts], return_inverse=True)
    order = sorted((k for k, text in enumerate(texts) if text), key=texts.__getitem__)
    burn = _burner(polygons, scene)
    # Polygons are sorted by label, so the two orders differ just where different labels overlap.
    numbers, reverse = burn(order), burn(order[::-1])
    if unused := len(texts) - len(set(np.unique([numbers, reverse])) - {0}):
        notice(f"{unused} of the {len(texts)} polygons in {path} have no label or no pixel")
    if (disputed := codes[numbers] != codes[reverse]).any():
        notice(f"{disputed.sum():,} pixels lie in polygons of different labels, and are left out")
    return Truth(np.where(disputed, 0, codes[numbers]).astype(np.int32), labels[1:], numbers)


def read_truth(
    path: Path,
    scene: Raster,
    label: str | None,
    unlabelled: float | None,
    classes: bool,
    notice: Notice,
) -> Truth:
    """`label` names the polygons' field. `classes` is false if the labels are quantities."""
    if holds_polygons(path):
        return _from_polygons(path, scene, label, notice)
    return _from_raster(path, scene, unlabelled, classes, notice)


def read_mask(path: Path, scene: Raster, notice: Notice) -> np.ndarray:
    """The pixels that are inside the polygons, or neither 0 nor nodata in the raster."""
    if holds_polygons(path):
        polygons = read_polygons(path)
        return _burner(polygons, scene)(list(range(len(polygons.shapes)))) > 0
    with open_labels(path) as raster:
        values, missing = _one_band(raster)
    inside = ((values != 0) & ~missing).astype(np.int32)
    return np.asarray(_aligned(inside, str(path), raster.grid, scene, notice) > 0)
