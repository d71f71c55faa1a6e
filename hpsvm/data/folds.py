"""The folds of a job's training rows: as its file lists them, or as its validation draws them."""

from pathlib import Path

import numpy as np

from hpsvm.data.groups import words_per_row
from hpsvm.data.samples import Samples
from hpsvm.errors import InputError
from hpsvm.formats.labels import meaning
from hpsvm.job.job import Job
from hpsvm.validation.metrics import ROW_MEANS
from hpsvm.validation.splits import (
    MAX_FOLDS,
    TRAIN,
    Validation,
    lone_rows,
    make_roles,
    roles_from_numbers,
    split_all_rows,
)


def _words(job: Job, path: Path, samples: Samples) -> list[str]:
    return words_per_row(path, samples.train.X.shape[0], samples.labelled, job.encoding)


def roles_in(
    job: Job, validation: Validation, samples: Samples, y: np.ndarray, old_splits: bool = False
) -> np.ndarray:
    """The training rows' folds."""
    train = samples.train
    if job.folds:
        words = _words(job, job.folds, samples)
        for word in words:
            if isinstance(number := meaning(word), str) or number % 1:
                raise InputError(f"{job.folds}: {word!r} is not a fold number")
        return roles_from_numbers(np.array([meaning(word) for word in words]))
    groups = train.columns.get(job.groups or "")
    if job.groups and groups is None:
        groups = np.array(_words(job, Path(job.groups), samples))
    if validation.kind == "spatial" and samples.recipe:
        groups = train.columns["group"]
    split = split_all_rows if old_splits else make_roles
    roles = split(validation, y, job.family.classifies, job.seed, groups)
    if validation.kind == "spatial":
        from hpsvm.scenes.sampling import buffered

        roles = buffered(roles, train.columns["place"], job.chosen_buffer)
        if not (roles == TRAIN).any(axis=1).all():
            raise InputError("the buffer leaves a fold no training pixel; use larger blocks")
        if job.family.classifies and not old_splits:
            roles[:, lone_rows(y)] = TRAIN  # Even within the buffer.
    return roles


def rows_as_folds(job: Job, samples: Samples, rows: int) -> bool:
    """Whether leave-one-out must do without its shortcut, since each row needs its own features."""
    reduces = job.request(scene=bool(samples.recipe)).ranges.keys() & {"select", "pca"}
    if not reduces or job.chosen_metric == "evidence" or job.validation.kind != "loo":
        return False
    if rows > MAX_FOLDS or job.chosen_metric not in ROW_MEANS:
        raise InputError(
            f"with {min(reduces)}, leave-one-out takes up to {MAX_FOLDS:,} rows, and the metrics "
            f"{', '.join(ROW_MEANS)}; use folds"
        )
    return True
