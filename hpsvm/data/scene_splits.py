"""Dividing a scene's labelled pixels into training and test pixels."""

from dataclasses import replace

import numpy as np

from hpsvm.data.samples import Samples, class_quotas
from hpsvm.dataset import Dataset
from hpsvm.errors import InputError, Notice
from hpsvm.formats.sizes import check_memory
from hpsvm.job.job import Job
from hpsvm.validation.splits import draw_quotas

_RANDOM_FRACTION, _SPATIAL_FRACTION = 0.1, 0.5


def _divide(
    job: Job, data: Dataset, points: bool, notice: Notice
) -> tuple[np.ndarray, np.ndarray, str]:
    """Masks of the training and the test pixels, and what the latter are called."""
    from hpsvm.scenes import sampling

    given = bool(job.test or job.train_mask)
    places, apart = data.columns["place"], job.split in ("blocks", "polygons") and not given
    fraction = job.train_fraction or (
        _SPATIAL_FRACTION if apart else 1 if points else _RANDOM_FRACTION
    )
    if given:
        side = train = data.columns["trained"]
        origin = "pixels of the test labels" if job.test else "pixels outside the training mask"
        if not train.any():
            file = job.train_mask or job.files("labels")[0]
            raise InputError(f"{file} marks no labelled pixel with data")
    else:
        y, quotas = class_quotas(job, data, fraction, notice)
        origin = (
            f"pixels of other {job.split}"
            if apart
            else f"random {'points' if points else 'pixels'}"
        )
        if apart and fraction < 1:
            side = sampling.draw_groups(y, data.columns["group"], quotas, job.seed)
            train = side.copy()
            if job.train_per_class:
                train[side] = draw_quotas(y[side], quotas, job.seed)
        else:
            side = train = draw_quotas(y, quotas, job.seed)
    test, buffer = ~side, job.chosen_buffer if apart else job.buffer or 0
    if job.spatial_folds and not apart and not given:
        buffer = 0  # It is meant for the folds.
    test[test] = ~sampling.near(places[test], places[train], buffer)
    if not test.any() and (fraction < 1 or given):
        one = job.split == "polygons" and side.all()
        raise InputError(
            "the split leaves no test pixel; "
            + (
                "each class lies in one polygon, so use --split blocks"
                if one
                else "train on fewer, or use a smaller buffer or block_size"
            )
        )
    if not test.any() and not (job.train_fraction or job.outer_cv):
        notice("all the points are trained on; --outer-cv 5 or --train-fraction tests the model")
    return train, test, origin + (f", more than {buffer} from any training pixel" * bool(buffer))


def drawn(points: bool, outline: Samples, job: Job, data: Dataset, notice: Notice) -> Samples:
    """`points` are few, so by default they are all trained on."""
    train, test, origin = _divide(job, data, points, notice)
    check_memory(data.source, data.X.nbytes + 8 * data.X.shape[1] * int(train.sum()))
    training = replace(data.part(train), X=data.X[train].astype(np.float64))
    testing = data.part(test) if test.any() else None
    return replace(outline, train=training, test=testing, origin=origin)
