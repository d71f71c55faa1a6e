"""Generated cosines with 10% gross outliers: the plain LS-SVM and its four robust forms."""

import numpy as np
from shared import panels, save, table

from hpsvm import LSSVR, RobustLSSVR, TuneCV

(X, clean), (X_test, y_test) = table("cosines-train.csv"), table("cosines-test.csv")
rng, y = np.random.default_rng(0), clean.copy()
spoilt = rng.choice(len(y), len(y) // 10, replace=False)
y[spoilt] += rng.choice([-1, 1], len(spoilt)) * rng.uniform(2, 5, len(spoilt))

models = {
    "clean data": TuneCV(LSSVR(), cv="10").fit(X, clean),
    "plain": TuneCV(LSSVR(), cv="10").fit(X, y),
}
for weighting in ("myriad", "hampel", "huber", "logistic"):
    models[weighting] = TuneCV(RobustLSSVR(weighting=weighting), cv="10").fit(X, y)
errors = {name: np.mean((model.predict(X_test) - y_test) ** 2) for name, model in models.items()}

x = np.linspace(-10, 10, 500)[:, None]
figure, axes = panels(3, 2, size=(5.2, 2.4), sharex=True, sharey=True)
for axis, (name, model) in zip(axes.flat, models.items(), strict=True):
    axis.plot(X, clean if name == "clean data" else y, "k.", x, model.predict(x))
    axis.set_title(title := f"{name}: test MSE {errors[name]:.4f}")
    print(f"{title}, {errors[name] / errors['clean data']:.2f} times the clean fit's")
save(figure, __file__)
