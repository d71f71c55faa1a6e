"""How much of a worker's memory goes to its kernel cache."""

from dataclasses import dataclass

import psutil

from hpsvm.needs import MemoryNeed
from hpsvm.problem import DEFAULT_CACHE


@dataclass(frozen=True)
class MemoryBudget:
    """Bytes for one worker; None where nothing is said or known."""

    stated: int | None = None  # The job's key `memory`.
    share: int | None = None  # The worker's share of its node.
    cache: int | None = None  # A cache size that the user has given.

    def cache_size(self, need: MemoryNeed) -> int:
        """A worker is taken to hold all that this process does, as a forked one really does."""
        taken = need.size + psutil.Process().memory_info().rss
        sizes = [self.cache or (self.stated - taken if self.stated else DEFAULT_CACHE)]
        sizes += [(self.share - taken) * 3 // 4] if self.share else []
        return int(max(min(sizes), 0))
