"""Three levels of inference: error bars on generated cosines, and posteriors on the iris petals."""

import numpy as np
from shared import cosines, panels, petals, plane, save, table

from hpsvm import BayesianLSSVC, BayesianLSSVR

X, y = table("cosines-train.csv")
model, rng = BayesianLSSVR().fit(X, y), np.random.default_rng(2)
fresh = rng.uniform(-10, 10, 5000)
mean, deviation = model.predict(fresh[:, None], return_std=True)
coverage = np.mean(abs(cosines(fresh, rng) - mean) < 1.96 * deviation)
print(f"C = {model.C_:.3g}, gamma = {model.gamma_:.3g}; the 95% band covers {coverage:.1%}")

figure, (left, right) = panels(1, 2, size=(5.5, 3.8))
x = np.linspace(-11.5, 11.5, 600)
mean, deviation = model.predict(x[:, None], return_std=True)
left.fill_between(x, mean - 1.96 * deviation, mean + 1.96 * deviation, alpha=0.3)
left.plot(x, mean, X, y, "k.")
left.set(
    title="95% error bars, which warm_start beyond the data", xlabel="x", ylabel="y", ylim=(-3, 3)
)

X, y = petals()
mesh, nodes = plane(X)
posterior = BayesianLSSVC(C=5, gamma=1 / 1.5).fit(X, y).predict_proba(nodes)[:, 1]
image = right.contourf(*mesh, posterior.reshape(mesh[0].shape), np.linspace(0, 1, 11), cmap="RdBu")
right.scatter(*X.T, c=y, cmap="RdBu", edgecolors="white", s=22)
right.set(title="Iris versicolor", xlabel="Petal length", ylabel="Petal width")
figure.colorbar(image, label="Posterior probability")
save(figure, __file__)
