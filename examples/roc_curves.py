"""Tuned linear and RBF LS-SVMs on Ripley's problem, breast cancer and diabetes."""

from shared import course_arrays, panels, save, standardised
from sklearn.metrics import RocCurveDisplay

from hpsvm import LSSVC, TuneCV

SPLIT = ("trainset", "labels_train", "testset", "labels_test")
SETS = {
    "Ripley": ("ripley.mat", "X", "Y", "Xt", "Yt"),
    "Breast cancer": ("breast.mat", *SPLIT),
    "Diabetes": ("diabetes.mat", *SPLIT),
}
errors = {}
figure, axes = panels(1, 3, size=(3.8, 3.8))
for axis, (name, source) in zip(axes, SETS.items(), strict=True):
    X, y, X_test, y_test = course_arrays(*source)
    X, X_test = standardised(X, X_test)
    for kernel in ("rbf", "linear"):
        # With so few rows, the evidence is steadier than a count of errors.
        search = TuneCV(LSSVC(kernel=kernel), scoring="evidence").fit(X, y)
        errors[name, kernel] = 1 - search.score(X_test, y_test)
        RocCurveDisplay.from_predictions(
            y_test, search.decision_function(X_test), name=kernel, ax=axis
        )
        print(f"{name}, {kernel}: test error {errors[name, kernel]:.2%}")
    axis.set(title=name, xlabel="False positive rate", ylabel="True positive rate")
save(figure, __file__)
