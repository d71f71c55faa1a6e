"""Handwritten digits with added noise, cleaned by kernel PCA and by linear PCA."""

from itertools import product

import numpy as np
from shared import course_arrays, panels, save

from hpsvm import KernelPCA

NOISE, COMPONENTS = 0.5, (4, 8, 16, 32, 64, 128)
X, *tests = course_arrays("digits.mat", "X", "Xtest1", "Xtest2")
rng, clean = np.random.default_rng(0), np.vstack(tests)
noisy = clean + rng.normal(0, NOISE * X.max(), clean.shape)


def error(model, train, noisy, clean):
    return np.mean((model.fit(train).denoise(noisy) - clean) ** 2)


# Kernel PCA is tuned on a fifth of the training digits. Linear PCA may pick by the test digits.
held = np.arange(len(X)) % 5 == 0
check = X[~held], X[held] + rng.normal(0, NOISE * X.max(), X[held].shape), X[held]
gammas = 2.0 ** np.arange(-4, 1) / X.var(axis=0).sum()
candidates = (KernelPCA(n, gamma=gamma) for n, gamma in product(COMPONENTS, gammas))
kernel = min(candidates, key=lambda model: error(model, *check))
candidates = (KernelPCA(n, kernel="linear") for n in range(1, 65))
linear = min(candidates, key=lambda model: error(model, X, noisy, clean))
errors = {"kernel": error(kernel, X, noisy, clean), "linear": error(linear, X, noisy, clean)}

rows = {"Clean": clean, "Noisy": noisy}
for name, model in (("kernel", kernel), ("linear", linear)):
    rows[f"{name.title()} PCA\n{model.n_components} components"] = model.denoise(noisy)
    print(f"{name} PCA, {model.n_components} components: MSE {errors[name]:.4f}")
figure, axes = panels(4, 1, size=(10, 1.15))
for axis, (title, digits) in zip(axes, rows.items(), strict=True):
    axis.imshow(np.hstack(digits[:10].reshape(-1, 16, 15)), cmap="gray_r", vmin=0, vmax=X.max())
    axis.set(xticks=[], yticks=[])
    axis.set_ylabel(title, rotation=0, ha="right", va="center")
save(figure, __file__)
