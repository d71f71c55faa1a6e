"""Closed-form LS-SVM folds and warm-started leave-one-out against refitting, one core each."""

import numpy as np
from common import GRID, folds_of, indian_pines, one_core, timed, verdict
from sklearn import svm
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_score

from hpsvm import LSSVC, SVC, TuneCV


def least_squares(X, y):
    folds, targets = folds_of(y, 10), np.where(y[:, None] == np.unique(y), 1.0, -1.0)
    search = TuneCV(LSSVC(multiclass="ova"), GRID, cv=folds, refit=False)
    ours, seconds = timed(lambda: search.fit(X, y), 3)

    def accuracy(model, X, targets):
        return np.mean(model.predict(X).argmax(1) == targets.argmax(1))

    grid = {"alpha": 1 / GRID["C"], "gamma": GRID["gamma"]}
    peer = GridSearchCV(KernelRidge(kernel="rbf"), grid, cv=folds, scoring=accuracy, refit=False)
    theirs, their_seconds = timed(lambda: peer.fit(X, targets))
    ratio = their_seconds / seconds
    figure = (
        f"{seconds:.2f} s against {their_seconds:.1f} s, {ratio:.1f}×; "
        f"best scores {ours.best_score_:.4f} and, without a bias, {theirs.best_score_:.4f}"
    )
    verdict("LS-SVM one-vs-all grid", figure, "12×", ratio >= 12)


def leave_one_out(X, y):
    search = TuneCV(SVC(), {"C": [128], "gamma": [2**-9]}, cv="loo", refit=False)
    ours, seconds = timed(lambda: search.fit(X, y), 3)
    peer = svm.SVC(C=128, gamma=2**-9)
    scores, their_seconds = timed(lambda: cross_val_score(peer, X, y, cv=LeaveOneOut()))
    ratio = their_seconds / seconds
    figure = (
        f"{seconds:.3f} s against {their_seconds:.0f} s, {ratio:.0f}×; "
        f"scores {ours.best_score_:.5f} and {scores.mean():.5f}"
    )
    verdict("C-SVM leave-one-out", figure, "100×", ratio >= 100)


if __name__ == "__main__":
    one_core()
    X, y, *_ = indian_pines(0.1)
    least_squares(X, y)
    leave_one_out(X, y)
