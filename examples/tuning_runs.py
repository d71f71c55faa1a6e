"""Where 50 seeds of three searches end, for an LS-SVM on the iris petals."""

import numpy as np
from shared import panels, petals, save

from hpsvm import LSSVC, TuneCV

RUNS = 50
X, y = petals()
figure, axes = panels(3, 3, size=(3.6, 2.4), sharex="col")
methods = (("ds", "simplex", "10"), ("csa", "simplex", "10"), ("csa", "grid", "loo"))
for row, (search, refine, cv) in zip(axes, methods, strict=True):
    keys = {"search": search, "refine": refine, "cv": cv, "refit": False}
    runs = [TuneCV(LSSVC(), random_state=seed, **keys).fit(X, y) for seed in range(RUNS)]
    C, gamma = (np.log2([run.best_params_[name] for run in runs]) for name in ("C", "gamma"))
    errors = [1 - run.best_score_ for run in runs]
    row[0].hist(C, np.arange(-5.5, 20))
    row[1].hist(gamma, np.arange(-10, 9, 0.5))
    row[2].hist(errors, (np.arange(12) - 0.5) / len(y))
    row[0].set_ylabel(f"{search} + {refine}, cv {cv}\nRuns")
    print(f"{search} + {refine}, cv {cv}: error {min(errors):.3f} to {max(errors):.3f}")
for axis, label in zip(axes[-1], ("log2 C", "log2 gamma", "Validation error"), strict=True):
    axis.set_xlabel(label)
save(figure, __file__)
