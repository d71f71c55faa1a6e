"""Predicting any number of rows on the workers, with only a few batches in memory."""

import uuid
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from hpsvm.errors import RunError
from hpsvm.fitted import Predictor
from hpsvm.tuning import work
from hpsvm.tuning.dispatch import Call, Dispatcher, describe

_TASK_FLOPS = 4e9  # About a tenth of a second.
_FEWEST_ROWS, _MOST_VALUES = 2048, 1 << 20  # Each task prepares the vectors anew.


def prediction_flops(vectors: int, features: int) -> int:
    """Per predicted row."""
    return vectors * (2 * features + 100)


def stream(
    dispatcher: Dispatcher,
    predictor: Predictor,
    batches: Iterable[tuple[Any, np.ndarray]],
    method: str,
) -> Iterator[tuple[Any, slice, Any]]:
    """Apply a function of `models.prediction` to tagged batches of unscaled rows.

    Yields a tag, some of that batch's rows and their result, in the order they finish.
    """
    model, key = predictor.model, uuid.uuid4().hex
    arrays = {name: getattr(model, name) for name in work.MODEL_ARRAYS}
    dispatcher.executor.share(key, arrays)
    emptied: dict[str, Any] = {name: np.empty(0) for name in arrays}
    outline, features = replace(model, **emptied), model.vectors.shape[1]
    size = max(_FEWEST_ROWS, int(_TASK_FLOPS / prediction_flops(len(model.rows) + 1, features)))
    size = max(min(size, _MOST_VALUES // features), 1)
    calls = (
        Call((tag, rows), work.apply, (key, outline, predictor.scaling, method, X[rows]))
        for tag, X in batches
        for rows in (slice(start, min(start + size, len(X))) for start in range(0, len(X), size))
    )
    for done in dispatcher.map(calls):
        if done.error:
            raise RunError(f"the prediction failed: {describe(done.error)}")
        tag, rows = done.tag
        yield tag, rows, done.value
