"""Spectral clustering of two interlocked rings, and labels for points that it has not seen."""

import numpy as np
from scipy.sparse.csgraph import connected_components
from shared import course_arrays, panels, save
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

from hpsvm import SpectralClustering

X, new = course_arrays("two3drings.mat", "X", "Xtest")
points = np.vstack([X, new])
# The file has no labels. Each ring is one connected piece of the graph of near neighbours.
count, rings = connected_components(kneighbors_graph(points, 10))

agreement = {}
figure, axes = panels(1, 3, size=(4, 4), subplot_kw={"projection": "3d"})
for axis, gamma in zip(axes, ("neighbours", 50, 5), strict=True):
    model = SpectralClustering(2, gamma=gamma).fit(X)
    labels = np.r_[model.labels_, model.predict(new)]
    agreement[gamma] = adjusted_rand_score(rings, labels)
    axis.scatter(*points.T, c=labels, cmap="coolwarm", s=6)
    axis.set_title(f"gamma = {model.gamma_:.3g}" + " (the default)" * (gamma == "neighbours"))
    print(
        f"gamma {model.gamma_:.3g}: adjusted Rand index {agreement[gamma]:.3f} with {count} rings"
    )
save(figure, __file__)
