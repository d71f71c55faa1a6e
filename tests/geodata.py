"""Small generated scenes, with labels as rasters and as polygons."""

import numpy as np
import pyogrio
import rasterio
import shapely
from rasterio.transform import Affine

CRS, TRANSFORM = "EPSG:32633", Affine(30, 0, 291_000, 0, -30, 4_641_000)
ONE_TRIAL = {"log2c": 2, "log2g": -2, "workers": 1}


def fields(labels=(1, 2, 3), seed=0):
    """A cube of 40 × 60 × 4 and its labels: square fields of 10 pixels, easy to tell apart."""
    rng = np.random.default_rng(seed)
    kinds = np.kron(rng.permutation(24).reshape(4, 6) % 3, np.ones((10, 10), int))
    cube = 1000 + 300 * np.eye(4)[kinds] + rng.normal(0, 20, (40, 60, 4))
    return cube.astype(np.int16), np.array(labels)[kinds]


def write_raster(path, image, names=None, declared=None, **options):
    bands = np.atleast_3d(image).transpose(2, 0, 1)
    options = {"driver": "GTiff", "crs": CRS, "transform": TRANSFORM, **options}
    shape = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    with rasterio.open(path, "w", dtype=bands.dtype, **shape, **options) as file:
        file.write(bands)
        if names:
            file.descriptions = names
        for name, value in (declared or {}).items():
            setattr(file, name, value)
    return path


def read_raster(path):
    with rasterio.open(path) as file:
        return file.read()


def field_shapes():
    """The fields' outlines, row by row."""
    corners = [(x, y) for y in range(0, 40, 10) for x in range(0, 60, 10)]
    return [shapely.box(*TRANSFORM @ (x, y + 10), *TRANSFORM @ (x + 10, y)) for x, y in corners]


def write_polygons(path, shapes, crs=CRS, **columns):
    values = [
        np.array(each, object if isinstance(each[0], str) else None) for each in columns.values()
    ]
    pyogrio.raw.write(
        path,
        shapely.to_wkb(shapes),
        values,
        list(columns),
        geometry_type=shapes[0].geom_type,
        crs=crs,
    )
    return path
