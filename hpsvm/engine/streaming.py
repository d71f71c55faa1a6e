"""Predicting any number of rows on the workers, with only a few batches in memory."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from hpsvm.engine import worker
from hpsvm.engine.dispatch import Call, Dispatcher, Progress, describe
from hpsvm.errors import RunError
from hpsvm.fitted import Predictor
from hpsvm.matrix import Matrix, values_per_row
from hpsvm.models import prediction

_TASK_FLOPS = 4e9  # About a tenth of a second.
_FEWEST_ROWS, _MOST_VALUES = 16_384, 1 << 20  # The more rows, the closer those that share a tile.


def prediction_flops(vectors: int, features: int) -> int:
    """Per predicted row."""
    return vectors * (2 * features + 100)


class Stream:
    """A model on the workers."""

    def __init__(self, dispatcher: Dispatcher, predictor: Predictor) -> None:
        self.dispatcher, self.predictor, self._key = dispatcher, predictor, uuid.uuid4().hex
        prediction.compile_for(predictor.model)
        arrays, *self._outline = worker.split_for_sharing(predictor.model, predictor.scaling)
        dispatcher.executor.share(self._key, arrays)

    def _pieces(self, X: Matrix) -> Iterator[slice]:
        model, rows = self.predictor.model, X.shape[0]
        features = max(values_per_row(X), values_per_row(model.vectors), 1)
        flops = prediction_flops(len(model.rows) + 1, features)
        size = max(min(max(_FEWEST_ROWS, int(_TASK_FLOPS / flops)), _MOST_VALUES // features), 1)
        return (slice(start, min(start + size, rows)) for start in range(0, rows, size))

    def __call__(
        self, batches: Iterable[tuple[Any, Matrix]], method: str
    ) -> Iterator[tuple[Any, slice, Any]]:
        """Apply a function of `models.prediction` to tagged batches of unscaled rows.

        Yields a tag, some of that batch's rows and their result, in the order they finish.
        """
        calls = (
            Call((tag, rows), worker.apply, (self._key, *self._outline, method, X[rows]))
            for tag, X in batches
            for rows in self._pieces(X)
        )
        for done in self.dispatcher.map(calls):
            if done.error:
                raise RunError(f"the prediction failed: {describe(done.error)}")
            tag, rows = done.tag
            yield tag, rows, done.value


def predict_rows(
    dispatcher: Dispatcher,
    predictor: Predictor,
    batches: Iterable[Matrix],
    method: str,
    expected: int,
    progress: Callable[[Progress], None] | None,
) -> np.ndarray:
    """The results of a `Stream`, in the order of the rows."""
    parts, done = {}, 0
    for batch, rows, result in Stream(dispatcher, predictor)(enumerate(batches), method):
        parts[batch, rows.start], done = result, done + len(result)
        if progress:
            progress(Progress("predict", done, max(expected, done), None))
    return np.concatenate([parts[key] for key in sorted(parts)])
