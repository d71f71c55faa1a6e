"""A job: the keys of a job file, which are also the options of `hpsvm tune`."""

import difflib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from hpsvm.cluster import slurm
from hpsvm.errors import InputError
from hpsvm.models import FIXED_MODELS, MODELS, TUNABLE_MODELS, classifies
from hpsvm.models.problem import DEFAULT_MAX_ITER
from hpsvm.search import REFINEMENTS, SEARCHES
from hpsvm.tuning.ranges import TUNABLE, Range, parse_range, parse_span
from hpsvm.tuning.spellings import (
    as_model,
    as_numbers,
    as_seconds,
    as_text,
    as_texts,
    as_weights,
    as_word,
    as_words,
)
from hpsvm.validation.metrics import METRICS
from hpsvm.validation.splits import Validation, parse_validation

SPLITS = ("test", "train_fraction", "train_per_class", "train_mask")  # A job has one at most.
SCENE_KEYS = (
    *("train_mask", "split", "block_size", "buffer"),
    *("unlabelled", "nodata", "exclude_bands", "pca", "areas"),
)
_METRIC_SPELLINGS = {"macro_f1": "f1_macro", "f1": "f1_macro", "auc": "roc_auc", "roc": "roc_auc"}


Word = BeforeValidator(as_word)
Text = Annotated[str, BeforeValidator(as_text)]
Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Finite = Annotated[float, Field(allow_inf_nan=False)]
Size = Annotated[ByteSize, Field(ge=1_000_000)]
KernelName = Literal["rbf", "linear", "poly", "sigmoid", "precomputed"]


class Keys(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class SlurmKeys(Keys):
    """The worker jobs of the slurm backend."""

    jobs: Count = 1
    cores: Count = 1
    time: Text = "60"
    partition: Text | None = None
    account: Text | None = None
    memory: Size | None = None
    options: dict[str, str | int | bool] = {}
    prologue: Annotated[list[str], BeforeValidator(as_texts)] = []


class SearchKeys(Keys):
    """What to search, and how. TuneCV has these too."""

    model: Annotated[str, BeforeValidator(as_model)] = "svc"
    kernel: Annotated[list[KernelName], BeforeValidator(as_words), Field(min_length=1)] = ["rbf"]
    search: Annotated[str, Word] = "auto"
    refine: Annotated[str, Word] = "none"
    log2c: Any = None
    log2g: Any = None
    params: dict[str, Any] = {}
    budget: Count | None = None
    refine_budget: Count | None = None
    chains: Annotated[int, Field(ge=2, le=100_000)] = 5
    starts: Annotated[int, Field(ge=1, le=100_000)] | None = None
    metric: Annotated[str, Word] = ""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0

    @model_validator(mode="after")
    def _check_search(self) -> Self:
        _choose("model", self.model, TUNABLE_MODELS)
        _choose("search", self.search, SEARCHES)
        _choose("refine", self.refine, ["none", *REFINEMENTS])
        suitable = [n for n, m in METRICS.items() if m.for_classes == classifies(self.model)]
        suitable = [n for n in suitable if n != "evidence"]
        suitable += ["evidence"] * (self.model in ("lssvc", "lssvr"))
        _choose(f"the metric for {self.model}", self.chosen_metric, suitable)
        self.ranges()
        return self

    @property
    def chosen_metric(self) -> str:
        default = "accuracy" if classifies(self.model) else "mse"
        default = "mae" if self.model == "robust-lssvr" else default
        return _METRIC_SPELLINGS.get(self.metric, self.metric) or default

    def validation_of(self, cv: str) -> Validation:
        """The evidence needs no folds, and a forecast's follow the times."""
        given = parse_validation("loo" if self.chosen_metric == "evidence" else cv)
        if self.model != "forecast" or given.kind == "time":
            return given
        if given.kind not in ("kfold", "holdout") or given.repeats > 1:
            raise InputError(f"cv is {cv!r}, but a forecast needs time:5 or holdout:0.2")
        return Validation("time", given.folds, fraction=given.fraction or 0.5)

    def ranges(self) -> dict[str, Range]:
        spelling = {name.lower(): name for name in TUNABLE}
        named = {spelling.get(name.lower(), name): given for name, given in self.params.items()}
        ranges = {name: parse_range(name, given) for name, given in named.items()}
        for name, key, given in (("C", "log2c", self.log2c), ("gamma", "log2g", self.log2g)):
            if given is not None and name in ranges:
                raise InputError(f"{name} is set twice: by {key} and as a parameter")
            if given is not None:
                ranges[name] = parse_span(key, given)
        return ranges


def _choose(key: str, value: str, allowed: Any) -> None:
    if value not in allowed:
        raise InputError(f"{key} is {value!r}; choose from {', '.join(allowed)}")


class WorkerKeys(Keys):
    """Where the work runs. `hpsvm predict` has these too."""

    backend: Annotated[Literal["auto", "local", "mpi", "dask", "slurm"], Word] = "auto"
    workers: Count | None = None
    memory: Size | None = None
    scheduler: str | None = None
    tls_ca: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    interface: str | None = None
    dashboard: Annotated[int, Field(ge=1, le=65535)] | None = None
    slurm: SlurmKeys = SlurmKeys()
    out: Path

    @model_validator(mode="after")
    def _check_workers(self) -> Self:
        if self.scheduler and self.backend not in ("auto", "dask"):
            raise InputError(f"scheduler applies to the dask backend, not to {self.backend}")
        slurm.minutes(self.slurm.time)
        return self


class Job(SearchKeys, WorkerKeys):
    train: Path
    test: Path | None = None
    labels: Path | None = None
    test_labels: Path | None = None
    label: Text | None = None
    drop: Annotated[list[str], BeforeValidator(as_texts)] = []
    categorical: Annotated[list[str], BeforeValidator(as_texts)] = []
    train_fraction: Annotated[float, Field(gt=0, le=1)] | None = None
    train_per_class: Count | None = None
    source: str | None = None
    scale: Annotated[Literal["standard", "minmax", "none"], Word] = "standard"

    train_mask: Path | None = None
    split: Annotated[Literal["random", "blocks", "polygons"] | None, Word] = None
    block_size: Count | None = None
    buffer: Annotated[int, Field(ge=0)] | None = None
    unlabelled: Finite | None = None
    nodata: Finite | None = None
    exclude_bands: Annotated[list[str], BeforeValidator(as_texts)] = []
    pca: Annotated[int, Field(ge=0)] | None = None
    areas: Annotated[list[Annotated[int, Field(ge=2)]], BeforeValidator(as_numbers)] = []

    multiclass: Annotated[Literal["ovo", "ova"], Word] = "ovo"
    class_weight: Annotated[
        Literal["balanced"] | dict[str, float] | None, BeforeValidator(as_weights)
    ] = None
    probability: bool = False
    prototypes: Count | None = None
    l0: bool = False
    weighting: Annotated[Literal["myriad", "huber", "hampel", "logistic"] | None, Word] = None
    horizon: Annotated[int, Field(ge=1, le=100_000)] | None = None
    tol: Positive | None = None
    max_iter: Annotated[int, Field(ge=1, lt=2**62)] = DEFAULT_MAX_ITER

    cv: Text | None = None
    folds: Path | None = None
    groups: Text | None = None

    max_time: Annotated[Positive, BeforeValidator(as_seconds)] | None = None

    @model_validator(mode="after")
    def _check_job(self) -> Self:
        validation = self.validation
        if self.cv and self.folds:
            raise InputError("cv and folds both set the folds; give one of them")
        if self.groups and validation.kind != "group":
            raise InputError("groups are used only by grouped folds; add --cv group:5")
        if len(given := [key for key in SPLITS if getattr(self, key)]) > 1:
            raise InputError(f"{given[0]} and {given[1]} both set the test rows; give one of them")
        if self.block_size and self.split != "blocks" and not self.spatial_folds:
            raise InputError("block_size is used only by --split blocks and --cv spatial:5")
        if self.split and (self.test or self.train_mask) and not self.spatial_folds:
            raise InputError(f"{given[0]} and split both set the test rows; give one of them")
        for key in ("class_weight", "probability"):
            if getattr(self, key) and not classifies(self.model):
                raise InputError(f"{key} does not apply to {self.model}")
        if self.test_labels and not self.test:
            raise InputError("test_labels are the labels of the rows in test; give that too")
        if "precomputed" in self.kernel:
            raise InputError("a precomputed kernel needs hpsvm svm-train -t 4, or TuneCV")
        return self

    @model_validator(mode="after")
    def _check_model(self) -> Self:
        for model, key in ((model, key) for model, kind in MODELS.items() for key in kind.keys):
            if getattr(self, key) and key not in MODELS[self.model].keys:
                raise InputError(f"{key} applies to a model such as {model}, not to {self.model}")
        if (
            self.model in FIXED_MODELS
            and self.multiclass == "ovo"
            and "multiclass" in self.model_fields_set
        ):
            raise InputError("a fixed-size model is always one-vs-all")
        if self.chosen_metric == "evidence" and (self.cv or self.folds):
            raise InputError("the evidence takes the place of folds; leave out cv and folds")
        unsuited = ("labels", "test_labels", "categorical", "train_per_class", "folds")
        if self.model == "forecast" and (given := [key for key in unsuited if getattr(self, key)]):
            raise InputError(f"{given[0]} does not apply to a forecast")
        return self

    @property
    def validation(self) -> Validation:
        return self.validation_of(self.cv or "5")

    @property
    def spatial_folds(self) -> bool:
        return self.validation.kind == "spatial"

    @property
    def chosen_buffer(self) -> int:
        """Between blocks or polygons."""
        return 2 if self.buffer is None else self.buffer


def _describe(error: Any, kind: type[Keys]) -> str:
    key = ".".join(str(part) for part in error["loc"][:2] if str(part).isidentifier())
    if error["type"] == "extra_forbidden":
        name = str(error["loc"][-1])
        if name.lower() in map(str.lower, TUNABLE):
            return f"unknown job key {name!r}; parameters go in the table [params]"
        known = (SlurmKeys if len(error["loc"]) > 1 else kind).model_fields
        close = difflib.get_close_matches(name, known, 1)
        return f"unknown job key {key or name!r}" + (
            f"; did you mean {close[0]!r}?" if close else ""
        )
    if error["type"] == "missing":
        return "no training data: give --train FILE, or a job file with the key train"
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    return f"{key} is {error['input']!r}: {error['msg'][0].lower()}{error['msg'][1:]}"


def validated(kind: type[Keys], values: dict[str, Any]) -> Any:
    try:
        return kind.model_validate(values)
    except ValidationError as errors:
        first = min(errors.errors(), key=lambda error: error["type"] != "extra_forbidden")
        raise InputError(_describe(first, kind)) from None
