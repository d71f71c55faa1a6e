"""A wider tube needs fewer support vectors, and follows the data less closely."""

import numpy as np
from shared import panels, save, table

from hpsvm import SVR

X, y = table("cosines-train.csv")
x = np.linspace(-10, 10, 500)
figure, axes = panels(3, 1, size=(8, 2.3), sharex=True)
for axis, epsilon in zip(axes, (0.1, 0.25, 0.5), strict=True):
    model = SVR(C=10, gamma=0.7, epsilon=epsilon).fit(X, y)
    fit = model.predict(x[:, None])
    axis.fill_between(x, fit - epsilon, fit + epsilon, alpha=0.25)
    axis.plot(x, fit, X, y, "k.")
    axis.plot(X[model.support_], y[model.support_], "ro", fillstyle="none")
    axis.set(title=f"epsilon = {epsilon}: {len(model.support_)} support vectors", ylabel="y")
axes[-1].set_xlabel("x")
save(figure, __file__)
