"""How good and how quick the searches are, on one core. Most data need HPSVM_EXTRA_DATA."""

import json
import time
from functools import partial
from itertools import product

import numpy as np
import optuna
from common import (
    GRID,
    chosen,
    folds_of,
    indian_pines,
    one_core,
    outside,
    timed,
    training_sets,
    verdict,
)
from sklearn import svm
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import StandardScaler

from hpsvm import LSSVC, LSSVR, SVC, TuneCV


def reference(name):
    data = json.loads(outside("..", "reference", f"{name}.json").read_text())
    X, X_test = (np.reshape(data[key], (len(data[key]), -1)) for key in ("X", "X_test"))
    scaler = StandardScaler().fit(X)
    return (
        scaler.transform(X),
        np.ravel(data["y"]),
        scaler.transform(X_test),
        np.ravel(data["y_test"]),
    )


def reliability():
    if not outside("..", "reference"):
        return
    X, y, *_ = reference("cosine")
    R, labels, R_test, test_labels = reference("ripley")
    for search, refine in product(("csa", "ds"), ("simplex", "grid")):
        worst, errors = 0, []
        for seed in range(50):
            tuner = partial(TuneCV, search=search, refine=refine, cv="loo", random_state=seed)
            worst = max(worst, -tuner(LSSVR()).fit(X, y).best_score_)
            errors.append(1 - tuner(LSSVC()).fit(R, labels).score(R_test, test_labels))
        name, error = f"{search} + {refine}, 50 seeds", np.mean(errors)
        verdict(f"{name}, worst cosine MSE", f"{worst:.5f}", 0.0105, worst <= 0.0105)
        verdict(f"{name}, mean Ripley test error", f"{error:.2%}", "9.8%", error <= 0.098)


def auto_against_grid():
    for name, X, y in training_sets():
        losses, shares = [], []
        for seed in range(5):
            tuner = partial(TuneCV, SVC(), cv=folds_of(y, seed=seed), refit=False)
            grid, grid_seconds = timed(partial(tuner(GRID).fit, X, y))
            auto, seconds = timed(partial(tuner().fit, X, y), 3)
            losses.append(100 * (grid.best_score_ - auto.best_score_))
            shares.append(seconds / grid_seconds)
        figure = (
            f"at worst {max(losses):.2f} points lower, in {np.median(shares):.2f} of the time "
            f"({min(shares):.2f} to {max(shares):.2f} over 5 splits)"
        )
        verdict(
            f"auto on {name}",
            figure,
            "0.3, 0.33",
            max(losses) <= 0.3 and np.median(shares) <= 1 / 3,
        )


def tpe_seconds(X, y, folds, goal, seed):
    """Until TPE over the grid's box reaches `goal`. After 200 trials the time is a lower bound."""

    def objective(trial):
        params = {k: trial.suggest_float(k, v[0], v[-1], log=True) for k, v in GRID.items()}
        score = cross_val_score(svm.SVC(**params), X, y, cv=folds).mean()
        if score >= goal - 1e-12:
            trial.study.stop()
        return score

    start = time.perf_counter()
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(objective, n_trials=200)
    return time.perf_counter() - start


def auto_against_optuna():
    X, y, *_ = indian_pines(0.1)
    folds = folds_of(y)
    auto, seconds = timed(lambda: TuneCV(SVC(), cv=folds, refit=False).fit(X, y), 5)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    tpe = [tpe_seconds(X, y, folds, auto.best_score_, seed) for seed in range(5)]
    ratio = np.median(tpe) / seconds
    figure = f"{np.median(tpe):.1f} s (5 seeds: {min(tpe):.1f} to {max(tpe):.1f}), {ratio:.0f}×"
    verdict(f"auto against TPE reaching {auto.best_score_:.4f}", figure, "20×", ratio >= 20)


def methods():
    """No target: the figures behind the advice on which search to choose."""
    X, y, *_ = indian_pines(0.1)
    for search, refine in [(s, "none") for s in ("auto", "grid", "simplex", "csa", "ds")] + [
        ("auto", "grid")
    ]:
        tuner = TuneCV(SVC(), search=search, refine=refine, cv=folds_of(y), refit=False)
        seconds = timed(partial(tuner.fit, X, y), 3)[1]
        trials = len(tuner.cv_results_["params"])
        print(
            f"     {search} + {refine}: {tuner.best_score_:.4f}, {trials} trials, {seconds:.2f} s"
        )


if __name__ == "__main__":
    one_core()
    for part in chosen(methods, auto_against_grid, reliability, auto_against_optuna):
        part()
