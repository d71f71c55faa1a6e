"""What a run or a prediction tells its user, and asks of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol


@dataclass(frozen=True)
class Progress:
    phase: str  # "search" counts trials, "fit" and "refit" tasks, "map" pixels, and others rows.
    done: float
    total: float  # In a search it may be a guess.
    best: float | None


class Observer(Protocol):
    started: float  # On time.monotonic().

    def notice(self, message: str) -> None: ...

    def begin(self, summary: dict[str, Any], progress_made: Callable[[], bool]) -> None:
        """A run's work starts. From now on, only `check` may raise Interrupted."""

    def check(self) -> None: ...

    def progress(self, progress: Progress) -> None: ...
