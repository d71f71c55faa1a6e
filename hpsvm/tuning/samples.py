"""A job's training and test rows, from row files or from a scene and its labels."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from hpsvm.dataset import Dataset
from hpsvm.errors import InputError
from hpsvm.fitted import Recipe, Schema
from hpsvm.formats import read_rows_like, read_training_rows, with_labels
from hpsvm.formats.arrays import holds_arrays
from hpsvm.formats.cells import is_missing
from hpsvm.formats.encoding import check_series
from hpsvm.formats.labels import class_numbers
from hpsvm.formats.paths import locate
from hpsvm.formats.polygons import holds_polygons
from hpsvm.formats.rasters import Raster, is_scene, open_scene
from hpsvm.formats.selection import Wishes
from hpsvm.models import classifies
from hpsvm.models.limits import check_classes
from hpsvm.scenes.bands import choose_bands
from hpsvm.scenes.features import pixel_features, with_components
from hpsvm.scenes.truth import Truth, read_mask, read_truth
from hpsvm.tuning.job import SCENE_KEYS, Job
from hpsvm.validation.splits import draw_quotas

Notice = Callable[[str], None]

_RANDOM_FRACTION, _SPATIAL_FRACTION = 0.1, 0.5
_OVERVIEW_PIXELS = 65_000


@dataclass(frozen=True)
class Samples:
    """A scene's datasets have the columns "place" and "group", for spatial folds."""

    train: Dataset
    test: Dataset | None
    origin: str  # What kind of rows the test rows are.
    recipe: Recipe | None = None
    legend: dict[str, str] = field(default_factory=dict)
    colours: dict[str, str] = field(default_factory=dict)
    labelled: np.ndarray | None = None  # Which of the file's rows `train` holds, if it lost any.
    overview: Dataset | None = None  # Every `step`-th pixel of a scene each way, without labels.
    step: int = 1
    shape: tuple[int, ...] = ()


def _check_present(job: Job) -> None:
    for path in (job.train, job.test, job.labels, job.test_labels, job.train_mask):
        if job.source and path and not (file := locate(path)[0]).exists():
            raise InputError(
                f"{file.name} is missing; get it from {job.source}, "
                f"and put it in {file.parent.resolve()}"
            )


def _quotas(
    job: Job, data: Dataset, fraction: float, notice: Notice
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's class, and how many training rows each class should get."""
    y = np.zeros(data.X.shape[0], int)
    classes: tuple[str, ...] = ("all",)
    if classifies(job.model):
        y, classes = class_numbers(data)
        check_classes(len(classes))
    counts = np.bincount(y)
    if not job.train_per_class:
        return y, np.maximum(np.rint(fraction * counts), 1).astype(int)
    quotas = np.minimum(job.train_per_class, (counts + 1) // 2)
    if small := [
        f"{classes[k]} ({quotas[k]})" for k in np.flatnonzero(quotas < job.train_per_class)
    ]:
        notice(f"small classes give only half their rows to training: {', '.join(small)}")
    return y, quotas


def _has_label(data: Dataset, notice: Notice) -> np.ndarray | None:
    """A mask of the rows that have a label, unless all do. LIBSVM's rows must."""
    if data.labels is None or data.form.startswith("LIBSVM"):
        return None
    gaps = np.isin(data.labels, [text for text in set(data.labels.tolist()) if is_missing(text)])
    if gaps.any():
        first = data.where(int(gaps.argmax()))
        notice(f"rows without a label are left out: {gaps.sum():,}; the first is in {first}")
    return ~gaps if gaps.any() else None


def _test_rows(job: Job, path: Path, schema: Schema, notice: Notice) -> Dataset | None:
    test = read_rows_like(path, schema, notice, labelled=not job.test_labels)
    test = with_labels(test, job.test_labels) if job.test_labels else test
    if (kept := _has_label(test, notice)) is not None:
        test = test.part(kept)
    if test.labels is None or not len(test.labels):
        lack = f"column {schema.label!r}" if schema.label and test.labels is None else "labels"
        notice(f"{path} has no {lack}, so it is not scored; hpsvm predict labels its rows")
        return None
    return test


def _from_series(job: Job, notice: Notice) -> Samples:
    data = check_series(
        read_training_rows(job.train, Wishes(job.label, job.drop, labelled=False), notice)
    )
    if job.test:
        test = read_rows_like(job.test, data.schema, notice, labelled=False)
        return Samples(data, check_series(test), "steps ahead")
    past = np.arange(len(data.X)) < (job.train_fraction or 1) * len(data.X)
    return Samples(data.part(past), None if past.all() else data.part(~past), "steps ahead")


def _from_rows(job: Job, notice: Notice) -> Samples:
    if given := [key for key in SCENE_KEYS if getattr(job, key) not in (None, [])]:
        raise InputError(f"{given[0]} applies to a scene, but {job.train} holds rows")
    if job.model == "forecast":
        return _from_series(job, notice)
    if job.label and job.labels:
        raise InputError("label and labels both give the rows' labels; give one of them")
    aside = [job.groups] if job.groups and not Path(job.groups).is_file() else []
    wishes = Wishes(job.label, job.drop, job.categorical, aside, labelled=not job.labels)
    data = read_training_rows(job.train, wishes, notice)
    data = with_labels(data, job.labels) if job.labels else data
    if (
        job.label is None
        and (data.schema.label or holds_arrays(job.train))
        and data.schema.label_column >= 0
    ):
        name = repr(data.schema.label) if data.schema.label else data.schema.label_column + 1
        notice(f"the label is the last column, {name}; --label names another")
    if (kept := _has_label(data, notice)) is not None:
        data = data.part(kept)
    if data.labels is None or not len(data.labels):
        raise InputError(f"no row of {data.source} has a label; --labels names a file of them")
    if job.test:
        return Samples(data, _test_rows(job, job.test, data.schema, notice), "file", labelled=kept)
    if not job.train_fraction and not job.train_per_class:
        return Samples(data, None, "", labelled=kept)
    chosen = draw_quotas(*_quotas(job, data, job.train_fraction or 1, notice), job.seed)
    return Samples(data.part(chosen), None if chosen.all() else data.part(~chosen), "random rows")


def _groups(job: Job, truth: Truth, places: np.ndarray) -> np.ndarray:
    from hpsvm.scenes import sampling

    if job.split != "polygons":
        return sampling.blocks(places, job.block_size or max(min(truth.codes.shape) // 10, 1))
    numbers = sampling.patches(truth.codes) if truth.polygons is None else truth.polygons
    return np.asarray(numbers[tuple(places.T)])


def _divide(
    job: Job, data: Dataset, mask: np.ndarray | None, notice: Notice
) -> tuple[np.ndarray, np.ndarray, str]:
    """Masks of the training and the test pixels, and what the latter are called."""
    from hpsvm.scenes import sampling

    places, apart = data.columns["place"], job.split in ("blocks", "polygons") and mask is None
    if mask is not None:
        side = train = mask[tuple(places.T)]
        origin = "pixels of the test labels" if job.test else "pixels outside the training mask"
        if not train.any():
            raise InputError(f"{job.train_mask or job.labels} marks no labelled pixel with data")
    else:
        fraction = job.train_fraction or (_SPATIAL_FRACTION if apart else _RANDOM_FRACTION)
        y, quotas = _quotas(job, data, fraction, notice)
        origin = f"pixels of other {job.split}" if apart else "random pixels"
        if apart and fraction < 1:
            side = sampling.draw_groups(y, data.columns["group"], quotas, job.seed)
            train = side.copy()
            if job.train_per_class:
                train[side] = draw_quotas(y[side], quotas, job.seed)
        else:
            side = train = draw_quotas(y, quotas, job.seed)
    test, buffer = ~side, job.chosen_buffer if apart else job.buffer or 0
    if job.spatial_folds and not apart and mask is None:
        buffer = 0  # It is meant for the folds.
    test[test] = ~sampling.near(places[test], places[train], buffer)
    if not test.any() and (job.train_fraction or 0) < 1:
        raise InputError(
            "the split leaves no test pixel; train on fewer, or use a smaller buffer or block_size"
        )
    return train, test, origin + (f", more than {buffer} from any training pixel" * bool(buffer))


def _joined(train: Truth, test: Truth, notice: Notice) -> Truth:
    if shared := np.count_nonzero((train.codes > 0) & (test.codes > 0)):
        notice(f"{shared:,} pixels of the test labels are training pixels, and are not tested")
    codes = np.where(
        (train.codes > 0) | (test.codes == 0), train.codes, test.codes + len(train.labels)
    )
    return replace(train, codes=codes, labels=np.concatenate([train.labels, test.labels]))


def _labelled(job: Job, scene: Raster, notice: Notice) -> tuple[Truth, np.ndarray | None]:
    """All labels, and the training mask if the job gives one."""
    if not job.labels:
        raise InputError(f"{job.train} is read as a scene, so it needs --labels FILE")
    if job.drop:
        raise InputError("drop applies to tables; a scene has --exclude-bands")
    if job.model == "forecast":
        raise InputError(f"a forecast needs series in columns, but {job.train} is a scene")
    if job.categorical or job.test_labels:
        raise InputError(f"categorical and test_labels apply to rows, but {job.train} is a scene")
    if job.label and not any(holds_polygons(path) for path in (job.labels, job.test) if path):
        raise InputError(f"label names a field of polygons, but {job.labels} is a raster")
    reading = scene, job.label, job.unlabelled, classifies(job.model), notice
    truth = read_truth(job.labels, *reading)
    if job.test:
        return _joined(truth, read_truth(job.test, *reading), notice), truth.codes > 0
    return truth, read_mask(job.train_mask, scene, notice) if job.train_mask else None


def _from_scene(job: Job, notice: Notice) -> Samples:
    with open_scene(job.train) as scene:
        truth, mask = _labelled(job, scene, notice)
        used = choose_bands(scene, job.exclude_bands, job.nodata, notice)
        recipe = Recipe(scene.names, used, job.nodata, tuple(sorted(set(job.areas))))
        recipe = with_components(scene, recipe, job.pca) if job.pca else recipe
        wanted, step = truth.codes > 0, int(np.ceil(np.sqrt(truth.codes.size / _OVERVIEW_PIXELS)))
        wanted[::step, ::step] = True
        places, X = pixel_features(scene, recipe, wanted)
    shown, labelled = ~(places % step).any(axis=1), truth.codes[tuple(places.T)] > 0
    shown_places, shown_X = places[shown], X[shown]
    places, X = places[labelled], X[labelled]
    if not len(places):
        raise InputError(f"every pixel that {job.labels} labels is nodata in {job.train}")
    if lost := np.count_nonzero(truth.codes) - len(places):
        notice(f"{lost:,} labelled pixels are nodata in some band, and are left out")
    names = tuple(scene.names[band] for band in used)
    plain = all(names) and len(set(names)) == len(names) and not job.pca and not job.areas
    schema = Schema(names if plain else (), tuple(range(X.shape[1])), X.shape[1], "", -1, 1)
    labels = truth.labels[truth.codes[tuple(places.T)] - 1]
    columns = {"place": places, "group": _groups(job, truth, places)}
    data = Dataset(str(job.train), X, labels, schema, None, columns)
    train, test, origin = _divide(job, data, mask, notice)
    training = replace(data.part(train), X=X[train].astype(np.float64))
    testing = data.part(test) if test.any() else None
    overview = Dataset(data.source, shown_X, None, schema, None, {"place": shown_places})
    samples = Samples(training, testing, origin, recipe, truth.legend, truth.colours)
    return replace(samples, overview=overview, step=step, shape=truth.codes.shape)


def read_samples(job: Job, notice: Notice) -> Samples:
    _check_present(job)
    # Some rasters are plain text, and only their labels show what they are.
    mapped = job.labels and not holds_arrays(job.labels) and not holds_arrays(job.train)
    mapped = mapped and job.labels and (holds_polygons(job.labels) or is_scene(job.labels))
    return _from_scene(job, notice) if mapped or is_scene(job.train) else _from_rows(job, notice)
