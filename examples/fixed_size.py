"""Fixed-size LS-SVMs, whole and thinned by L0 reweighting. It takes a few minutes."""

import numpy as np
from shared import course_file, panels, save, standardised
from sklearn.base import clone

from hpsvm import FixedSizeLSSVC, FixedSizeLSSVR, TuneCV

SETS = {  # The file and its separator, the first feature, the training rows, and the model.
    "Wisconsin": ("breast_cancer_wisconsin_data.mat", None, 1, 455, FixedSizeLSSVC()),
    "Shuttle": ("shuttle.dat", ",", 0, 43_500, FixedSizeLSSVC()),
    "California": ("california.dat", ",", 0, 16_512, FixedSizeLSSVR(prototypes=2000)),
}
figure, axes = panels(1, 3)
for axis, (name, (file, separator, first, rows, model)) in zip(axes, SETS.items(), strict=True):
    train, test = np.split(np.loadtxt(course_file(file), delimiter=separator)[:, first:], [rows])
    X, X_test = standardised(train[:, :-1], test[:, :-1])
    whole = TuneCV(model, n_jobs=-1).fit(X, train[:, -1]).best_estimator_
    thin = clone(whole).set_params(l0=True).fit(X, train[:, -1])
    sizes = [len(each.support_) for each in (whole, thin)]
    scores = [each.score(X_test, test[:, -1]) for each in (whole, thin)]
    metric = "R²" if name == "California" else "accuracy"
    bars = axis.bar(["Fixed-size", "With L0"], sizes)
    axis.bar_label(bars, [f"{metric} {score:.4f}" for score in scores])
    axis.set(title=name, ylabel="Prototypes", ylim=(0, 1.12 * sizes[0]))
    print(f"{name}: {metric} {scores[0]:.4f} with {sizes[0]}, {scores[1]:.4f} with {sizes[1]}")
    print(f"    C = {whole.C:g}, gamma = {whole.gamma:g}")
save(figure, __file__)
