"""The summary of a run: what `--json` prints. docs/results.md explains its keys."""

from typing import Any, NotRequired, TypedDict

Figures = dict[str, Any]  # Of a test; their names depend on the kind of target.


class DataShape(TypedDict):
    rows: int
    features: int
    classes: int | None


class Outline(TypedDict):
    """What the job fixes."""

    model: str
    kernels: list[str]
    multiclass: str | None
    scale: str
    search: str
    refine: str
    cv: str
    metric: str
    seed: int
    probability: bool
    data: DataShape


class Best(TypedDict):
    """Until a trial is complete, the score, C and gamma are None."""

    params: dict[str, Any]
    score: float | None
    spread: NotRequired[float | None]
    search_score: NotRequired[float]
    trial: NotRequired[int]
    support_vectors: NotRequired[int]
    lssvmlab: NotRequired[dict[str, float | None]]


class Findings(TypedDict):
    """What the search has found so far."""

    trials: int
    trial_counts: dict[str, int]
    best: Best


class Summary(Outline, Findings):
    status: str
    search_finished: bool
    test: Figures | None
    backend: str
    workers: int
    largest_team: NotRequired[int]  # Files of format versions 1 and 2 lack it.
    tasks: int
    runs: int
    busy: float | None
    seconds: dict[str, float]
    warnings: list[str]
    file: NotRequired[str]


class Estimate(Outline):
    """What a dry run expects."""

    status: str
    exact: bool
    trials: int
    rounds: int
    tasks: int
    memory_per_worker: int
    useful_workers: int
    workers: int
    seconds: dict[str, float]
