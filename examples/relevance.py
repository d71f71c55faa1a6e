"""One of three generated inputs makes the target. Two methods look for it."""

import numpy as np
from shared import cosines, panels, save

from hpsvm import LSSVR, BackwardElimination, BayesianLSSVR

rng = np.random.default_rng(0)
X = rng.uniform(-3, 3, (100, 3))
y = cosines(X[:, 1], rng)
widths = BayesianLSSVR(gamma="per_input").fit(X, y)
elimination = BackwardElimination(LSSVR()).fit(X, y)
print(f"ranks by width {widths.ranking_}, by elimination {elimination.ranking_}")

figure, axes = panels(1, 3, size=(4, 3), sharey=True)
for k, axis in enumerate(axes):
    axis.plot(X[:, k], y, ".")
    ranks = f"rank {widths.ranking_[k]} by width, {elimination.ranking_[k]} by elimination"
    axis.set(title=f"Relevance {widths.relevance_[k]:.2g}\n{ranks}", xlabel=f"Input {k + 1}")
axes[0].set_ylabel("Target")
save(figure, __file__)
