"""Applying a stored model to a file."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from hpsvm.errors import InputError
from hpsvm.fitted import Predictor
from hpsvm.formats import read_rows_like
from hpsvm.formats.arrays import holds_arrays, read_cube
from hpsvm.formats.predictions import check_format, write_predictions
from hpsvm.models.prediction import predict, ready
from hpsvm.scenes.pixels import check_finite
from hpsvm.store.claim import check_writable
from hpsvm.store.results import read_model, read_summary

_PIXELS = 1 << 14  # At a time, so that a scene is never held in double precision.


def check_not_input(out: Path, *sources: Path | None) -> None:
    # A source may be FILE:NAME.
    if any(path and f"{path.resolve()}:".startswith(f"{out.resolve()}:") for path in sources):
        raise InputError(f"{out} is one of the inputs; choose another --out")


def _map(predictor: Predictor, scene: Path) -> np.ndarray:
    cube, bands = read_cube(scene), len(predictor.scaling.offset)
    if cube.shape[2] != bands:
        raise InputError(f"{scene} has {cube.shape[2]} bands, but the model has {bands} features")
    pixels, parts = cube.reshape(-1, bands), []
    for start in range(0, len(pixels), _PIXELS):
        X = pixels[start : start + _PIXELS]
        check_finite(scene, X, start + np.arange(len(X)), cube.shape[1])
        parts.append(predict(*ready(predictor, X)))
    return np.concatenate(parts).reshape(cube.shape[:2])


def predict_file(results: Path, source: Path, out: Path, notice: Callable[[str], None]) -> str:
    """Write the predictions for `source`, and return a line that says so."""
    check_not_input(out, results, source)
    check_format(out)
    check_writable(out)
    predictor = read_model(results)
    if holds_arrays(source):
        values = _map(predictor, source)
    else:
        values = predict(*ready(predictor, read_rows_like(source, predictor.schema, notice).X))
    if read_summary(results)["status"] != "complete":
        notice(f"the job of {results} is not complete, so its model may still change")
    write_predictions(out, values, predictor.schema.classes)
    return f"wrote {' × '.join(f'{n:,}' for n in values.shape)} predictions to {out}"
