"""The validation error of an LS-SVM over C and gamma, by three schemes."""

import numpy as np
from shared import panels, petals, save

from hpsvm import LSSVC, TuneCV

X, y = petals()
log2c, log2g = np.arange(-12, 21), np.arange(-10, 11)
schemes = {"holdout:0.2": "20% held out", "10": "10 folds", "loo": "Leave-one-out"}
figure, axes = panels(1, 3, sharey=True)
for axis, (cv, title) in zip(axes, schemes.items(), strict=True):
    search = TuneCV(LSSVC(), {"C": 2.0**log2c, "gamma": 2.0**log2g}, cv=cv).fit(X, y)
    errors = 1 - search.cv_results_["mean_test_score"].reshape(len(log2c), len(log2g))
    image = axis.pcolormesh(log2c, log2g, errors.T, vmin=0, vmax=0.35, cmap="viridis_r")
    axis.plot(*np.log2([search.best_params_[name] for name in ("C", "gamma")]), "r*", ms=12)
    axis.set(title=title, xlabel="log2 C")
    print(f"{title}: least error {errors.min():.3f}")
axes[0].set_ylabel("log2 gamma")
figure.colorbar(image, label="Error rate")
save(figure, __file__)
