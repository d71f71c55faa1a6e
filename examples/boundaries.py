"""Decision boundaries of a C-SVM and an LS-SVM, as C and the kernel's width vary."""

import numpy as np
from shared import panels, petals, plane, save

from hpsvm import LSSVC, SVC

X, y = petals()
mesh, nodes = plane(X)
figure, axes = panels(3, 3, sharex=True, sharey=True)
for row, gamma in zip(axes, (0.1, 2, 50), strict=True):
    for axis, C in zip(row, (0.1, 10, 10_000), strict=True):
        axis.scatter(*X.T, c=np.where(y, "tab:orange", "tab:blue"), s=10)
        for kind, style, colour in ((SVC, "solid", "black"), (LSSVC, "dashed", "crimson")):
            outputs = kind(C=C, gamma=gamma).fit(X, y).decision_function(nodes)
            axis.contour(
                *mesh, outputs.reshape(mesh[0].shape), [0], colors=colour, linestyles=style
            )
        axis.set_title(f"C = {C:g}, gamma = {gamma:g}")
figure.suptitle("Iris versicolor (orange) against the rest: C-SVM (solid) and LS-SVM (dashed)")
figure.supxlabel("Petal length, standardised")
figure.supylabel("Petal width, standardised")
save(figure, __file__)
