"""The final model on the test rows and on a scene's overview: figures, and arrays for pictures."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hpsvm.data.inputs import Overview, TestSet
from hpsvm.engine.streaming import Stream
from hpsvm.fitted import Predictor
from hpsvm.formats.maps import NO_CLASS
from hpsvm.models.forecasts import forecast
from hpsvm.validation.assessment import assess_classes, assess_values
from hpsvm.validation.curves import RocCounter

Views = dict[str, np.ndarray]
Outcome = tuple[dict[str, Any], Views]
_SHOWN_ROWS = 5000


def of_forecast(predictor: Predictor, test: TestSet) -> Outcome:
    values = predictor.scaling.undo(forecast(predictor.model, len(test.y)))
    means = test.y.mean(axis=0)  # R² then compares with each series' own mean.
    views = {"truth": test.y[:_SHOWN_ROWS], "predicted": values[:_SHOWN_ROWS]}
    return assess_values(test.y - means, values - means), views


def _of_values(stream: Stream, test: TestSet, advance: Callable[[int], None]) -> Outcome:
    values = np.empty(len(test.y))
    for _, rows, result in stream([(0, test.X)], "predict"):
        values[rows] = result
        advance(len(result))
    shown = slice(None, None, -(-len(values) // _SHOWN_ROWS))
    return assess_values(test.y, values), {"truth": test.y[shown], "predicted": values[shown]}


def of_rows(stream: Stream, test: TestSet, advance: Callable[[int], None]) -> Outcome:
    schema = stream.predictor.schema
    if not test.classes:
        return _of_values(stream, test, advance)
    chosen, margins = np.empty(len(test.y), int), np.empty(len(test.y))
    curves = RocCounter(len(schema.classes))
    for _, rows, (winners, levels, first) in stream([(0, test.X)], "predict_with_levels"):
        chosen[rows], margins[rows] = winners, first
        curves.add(test.y[rows], levels)
        advance(len(winners))
    binary = len(schema.classes) == 2
    figures = assess_classes(
        test.y, chosen, test.classes, schema.class_names, margins if binary else None
    )
    return figures, curves.views()


def of_overview(stream: Stream, overview: Overview) -> Views:
    predicted = np.full(
        overview.truth.shape, NO_CLASS if stream.predictor.schema.classes else np.nan
    )
    for _, rows, result in stream([(0, overview.X)], "predict"):
        predicted[tuple(overview.cells[rows].T)] = result
    maps = {"map_truth": overview.truth, "map_predicted": predicted}
    kind = np.int16 if stream.predictor.schema.classes else np.float32
    return {name: each.astype(kind) for name, each in maps.items()} | {
        "map_step": np.array(overview.step)
    }
