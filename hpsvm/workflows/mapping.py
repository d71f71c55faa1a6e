"""Applying a model to every pixel of a scene, a tile at a time."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from hpsvm.engine.dispatch import Dispatcher, Progress
from hpsvm.engine.streaming import Stream
from hpsvm.errors import InputError
from hpsvm.fitted import Predictor, Recipe
from hpsvm.formats.maps import NO_CLASS, Map, write_map
from hpsvm.formats.rasters import Raster
from hpsvm.formats.sizes import check_memory
from hpsvm.scenes.bands import match_bands
from hpsvm.scenes.features import tiles
from hpsvm.workflows.observer import Observer


def recipe_for(
    predictor: Predictor, scene: Raster, nodata: float | None, observer: Observer
) -> Recipe:
    """The training recipe, in terms of this scene's bands. A table's columns count as bands."""
    if predictor.schema.sparse or any(predictor.schema.categories):
        raise InputError("this model takes text or sparse features, so it cannot map a scene")
    features = len(predictor.scaling.offset)
    recipe = predictor.recipe or Recipe(
        predictor.schema.features or ("",) * features, tuple(range(features))
    )
    order = match_bands(scene, recipe.bands, observer.notice)
    nodata = recipe.nodata if nodata is None else nodata
    return replace(recipe, used=tuple(order[band] for band in recipe.used), nodata=nodata)


def draw_map(
    dispatcher: Dispatcher,
    predictor: Predictor,
    scene: Raster,
    recipe: Recipe,
    tile: int | None,
    confident: bool,
    observer: Observer,
) -> Map:
    shape, classes = scene.grid.shape, predictor.schema.classes
    # The map is copied as it is written. Area profiles are held whole, in single precision.
    pixel_bytes = (4 if classes else 16) + confident + 4 * recipe.features * bool(recipe.areas)
    check_memory(f"the map of {scene.source}", pixel_bytes * shape[0] * shape[1])
    values = np.full(shape, NO_CLASS, np.int16) if classes else np.full(shape, np.nan)
    confidence, done = np.zeros(shape, np.uint8) if confident else None, 0

    def batches() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        nonlocal done
        for (down, across), valid, X in tiles(scene, recipe, list(scene.windows(tile))):
            observer.check()
            rows, columns = np.nonzero(valid)
            done += valid.size - len(X)
            yield (rows + down.start) * shape[1] + columns + across.start, X

    method = "predict_with_confidence" if confident else "predict"
    for places, rows, result in Stream(dispatcher, predictor)(batches(), method):
        if confidence is not None:
            result, confidence.flat[places[rows]] = result
        values.flat[places[rows]], done = result, done + len(result)
        observer.progress(Progress("map", done, values.size, None))
    return Map(scene.grid, predictor.schema, values, confidence)


def save_map(out: Path, chart: Map, source: Path) -> str:
    gaps = chart.values == NO_CLASS if chart.schema.classes else np.isnan(chart.values)
    if gaps.all():
        raise InputError(f"every pixel of {source} is nodata in some band that the model uses")
    marker = write_map(out, chart)
    line = "wrote a map of {:,} × {:,} pixels to {}".format(*chart.grid.shape, out)
    return line + (f"; {gaps.sum():,} have no data, and are {marker}" if gaps.any() else "")
