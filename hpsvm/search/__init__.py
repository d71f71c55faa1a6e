"""Search methods. They know no SVM: see `protocol` for their contract."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf

import numpy as np

from hpsvm.search.annealing import anneal
from hpsvm.search.auto import auto
from hpsvm.search.directional import directional
from hpsvm.search.grid import grid, zoom
from hpsvm.search.protocol import Options, Probe, Search, limited, together
from hpsvm.search.simplex import polish, simplex
from hpsvm.search.space import Space


@dataclass(frozen=True)
class Method:
    start: Callable[[Probe, Options, np.random.Generator], Search]
    budget: Callable[[Options], float] = lambda options: inf  # The default, for each space.


SEARCHES = {
    "auto": Method(auto),
    "grid": Method(grid),
    "csa": Method(anneal, lambda options: 24 * options.chains),
    "ds": Method(directional, lambda options: 32 * (options.starts or 5)),
    "simplex": Method(simplex, lambda options: 100 * (options.starts or 1)),
}
REFINEMENTS = {"simplex": Method(polish, lambda options: 60), "grid": Method(zoom)}


@dataclass(frozen=True)
class Strategy:
    """A global search and its refinement, over one space per kernel."""

    spaces: Sequence[Space]
    search: str
    refine: str
    options: Options
    seed: int
    budget: int | None = None
    refine_budget: int | None = None

    def _phases(self) -> list[tuple[Method, float]]:
        chosen = [(SEARCHES[self.search], self.budget)]
        if self.refine != "none":
            chosen.append((REFINEMENTS[self.refine], self.refine_budget))
        return [(m, given or len(self.spaces) * m.budget(self.options)) for m, given in chosen]

    @property
    def budgets(self) -> list[float]:
        """Of the global search and, if there is one, of the refinement."""
        return [budget for _, budget in self._phases()]

    def expected_trials(self) -> int:
        """Exact for a grid, the budget for the searches that have one, and otherwise a guess."""
        budgets = [40 * len(self.spaces) if b == inf else b for b in self.budgets]
        if self.search == "grid":
            budgets[0] = sum(space.size for space in self.spaces)
        return int(sum(budgets))

    def start(self) -> Search:
        probes = [Probe(space) for space in self.spaces]
        streams = np.random.default_rng(self.seed).spawn(len(probes))
        for method, budget in self._phases():
            searches = [
                (method.start if probe.space.axes else grid)(probe, self.options, rng)
                for probe, rng in zip(probes, streams, strict=True)
            ]
            yield from limited(together(searches, in_turns=method.start is not grid), budget)
            for probe in probes:
                probe.forget_failures()
