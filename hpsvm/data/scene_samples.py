"""A job's training and test pixels, from a scene and its labels."""

from dataclasses import replace
from functools import partial

import numpy as np

from hpsvm.data.samples import Pool, Samples, class_quotas
from hpsvm.dataset import Dataset
from hpsvm.errors import InputError, Notice
from hpsvm.fitted import Recipe, Schema
from hpsvm.formats.polygons import holds_polygons
from hpsvm.formats.rasters import Raster, open_scene
from hpsvm.formats.sizes import check_memory
from hpsvm.job.job import Job
from hpsvm.scenes.bands import choose_bands
from hpsvm.scenes.features import pixel_features, with_components
from hpsvm.scenes.truth import Truth, read_mask, read_truth
from hpsvm.validation.splits import draw_quotas

_RANDOM_FRACTION, _SPATIAL_FRACTION = 0.1, 0.5
_OVERVIEW_PIXELS = 65_000
_PIXEL_BYTES = 9  # Every pixel has a label's code, a row number and a flag.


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
        y, quotas = class_quotas(job, data, fraction, notice)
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
    if job.family.target == "series":
        raise InputError(f"a forecast needs series in columns, but {job.train} is a scene")
    if job.categorical or job.test_labels:
        raise InputError(f"categorical and test_labels apply to rows, but {job.train} is a scene")
    if job.label and not any(holds_polygons(path) for path in (job.labels, job.test) if path):
        raise InputError(f"label names a field of polygons, but {job.labels} is a raster")
    reading = scene, job.label, job.unlabelled, job.family.classifies, notice
    truth = read_truth(job.labels, *reading)
    if job.test:
        return _joined(truth, read_truth(job.test, *reading), notice), truth.codes > 0
    return truth, read_mask(job.train_mask, scene, notice) if job.train_mask else None


def _drawn(
    mask: np.ndarray | None, outline: Samples, job: Job, data: Dataset, notice: Notice
) -> Samples:
    train, test, origin = _divide(job, data, mask, notice)
    check_memory(job.train, data.X.nbytes + 8 * data.X.shape[1] * int(train.sum()))
    training = replace(data.part(train), X=data.X[train].astype(np.float64))
    testing = data.part(test) if test.any() else None
    return replace(outline, train=training, test=testing, origin=origin)


def from_scene(job: Job, notice: Notice) -> Pool:
    if isinstance(job.pca, list):
        raise InputError("a scene takes one value of pca; [variants] compare several")
    with open_scene(job.train) as scene:
        pixels = scene.grid.shape[0] * scene.grid.shape[1]
        check_memory(job.train, _PIXEL_BYTES * pixels)
        truth, mask = _labelled(job, scene, notice)
        used = choose_bands(scene, job.exclude_bands, job.nodata, notice)
        recipe = Recipe(scene.names, used, job.nodata, tuple(sorted(set(job.areas))))
        recipe = with_components(scene, recipe, job.pca) if job.pca else recipe
        wanted, step = truth.codes > 0, int(np.ceil(np.sqrt(truth.codes.size / _OVERVIEW_PIXELS)))
        wanted[::step, ::step] = True
        # Area profiles are held whole, in single precision. Chosen pixels are copied at least once.
        profiles = 4 * pixels * bool(recipe.areas)
        check_memory(job.train, recipe.features * (profiles + 2 * int(wanted.sum())))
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
    overview = Dataset(data.source, shown_X, None, schema, None, {"place": shown_places})
    outline = Samples(data, None, "", recipe, truth.legend, truth.colours)
    outline = replace(outline, overview=overview, step=step, shape=truth.codes.shape)
    return Pool(data, partial(_drawn, mask, outline))
