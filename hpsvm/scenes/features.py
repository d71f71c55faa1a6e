"""From a scene's pixels to rows of features, in the same way for training and for maps."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from hpsvm.dataset import MAX_CELLS
from hpsvm.errors import InputError
from hpsvm.fitted import Recipe
from hpsvm.formats.rasters import Raster, Window
from hpsvm.scenes.profiles import area_profile

# A window, which of its pixels have data, and the features of those.
Tile = tuple[Window, np.ndarray, np.ndarray]


def _spectra(scene: Raster, recipe: Recipe, windows: Iterator[Window]) -> Iterator[Tile]:
    used = list(recipe.used)
    for window in windows:
        values, missing = scene.read(window, recipe.nodata)
        if used != list(range(len(scene.names))):
            values, missing = values[..., used], missing[..., used]
        valid = np.asarray(~missing.any(axis=2))
        X = values[valid]
        yield window, valid, (X - recipe.centre) @ recipe.axes if recipe.axes.size else X


def with_components(scene: Raster, recipe: Recipe, count: int) -> Recipe:
    """Add the leading principal components of all the scene's pixels. No label is looked at."""
    bands, pixels = len(recipe.used), 0
    if count > bands:
        raise InputError(f"pca asks for {count} components, but {bands} bands are in use")
    origin, total, scatter = np.zeros(bands), np.zeros(bands), np.zeros((bands, bands))
    for _, _, X in _spectra(scene, recipe, scene.windows()):
        if not pixels and len(X):
            origin = X[0].astype(float)  # Subtracting one pixel avoids cancellation in the sums.
        X = X - origin
        pixels, total, scatter = pixels + len(X), total + X.sum(axis=0), scatter + X.T @ X
    mean = total / max(pixels, 1)
    variances, axes = np.linalg.eigh(scatter - pixels * np.outer(mean, mean))
    if (rank := int((variances > 1e-13 * variances[-1]).sum())) < count:
        raise InputError(f"pca asks for {count} components, but the bands vary in only {rank}")
    axes = axes[:, ::-1][:, :count]
    signs = np.sign(axes[abs(axes).argmax(axis=0), np.arange(count)])
    return replace(recipe, centre=origin + mean, axes=axes * signs)


def _profiles(scene: Raster, recipe: Recipe) -> tuple[np.ndarray, np.ndarray]:
    """Which pixels have data, and the whole image of features."""
    shape, depth = scene.grid.shape, 1 + len(recipe.areas)
    if (size := shape[0] * shape[1] * recipe.features) > MAX_CELLS:
        raise InputError(
            f"the profiles of {scene.source} have {size:,} values, and the limit is "
            f"{MAX_CELLS:,}; use fewer components or areas, or cut the scene"
        )
    valid, layers = np.zeros(shape, bool), np.zeros((*shape, recipe.features), np.float32)
    for window, present, X in _spectra(scene, recipe, scene.windows()):
        valid[window], layers[window][present, ::depth] = present, X
    for first in range(0, recipe.features if valid.any() else 0, depth):
        layers[..., first : first + depth] = area_profile(layers[..., first], valid, recipe.areas)
    return valid, layers


def tiles(scene: Raster, recipe: Recipe, windows: Sequence[Window]) -> Iterator[Tile]:
    if not recipe.areas:
        yield from _spectra(scene, recipe, iter(windows))
        return
    valid, layers = _profiles(scene, recipe)
    for window in windows:
        yield window, valid[window], layers[window][valid[window]]


def pixel_features(
    scene: Raster, recipe: Recipe, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The places (pixels, 2) and features of the `wanted` pixels that have data, row by row.

    Features keep the scene's own type, which often takes a quarter of a double's memory.
    """
    places = np.argwhere(wanted)
    if (size := len(places) * recipe.features) > MAX_CELLS:
        raise InputError(f"the labelled pixels have {size:,} values; the limit is {MAX_CELLS:,}")
    row_of = np.cumsum(wanted, dtype=np.int32).reshape(wanted.shape) - 1
    features, found = np.empty(0), np.zeros(len(places), bool)
    windows = [window for window in scene.windows() if wanted[window].any()]
    for window, valid, X in tiles(scene, recipe, windows):
        if not features.size:
            features = np.empty((len(places), X.shape[1]), X.dtype)
        rows = row_of[window][wanted[window] & valid]
        features[rows], found[rows] = X[wanted[window][valid]], True
    return (places, features) if found.all() else (places[found], features[found])
