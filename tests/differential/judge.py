"""A cell's score by hpsvm and by the references, and the verdict."""

import warnings
from contextlib import ExitStack
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple
from unittest import mock

import numpy as np
from scipy import sparse
from sklearn import metrics, svm
from sklearn.exceptions import ConvergenceWarning

import hpsvm
from differential import slow
from hpsvm.errors import RunError

NAMES = {"svc": "SVC", "svr": "SVR", "nusvc": "NuSVC", "nusvr": "NuSVR", "one_class": "OneClassSVM"}
NAMES |= {"lssvc": "LSSVC", "lssvr": "LSSVR"}
NAMES |= {"fixed-lssvc": "FixedSizeLSSVC", "fixed-lssvr": "FixedSizeLSSVR"}
SCORERS = {
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "f1_macro": lambda truth, labels: metrics.f1_score(truth, labels, average="macro"),
    "kappa": metrics.cohen_kappa_score,
    "mse": metrics.mean_squared_error,
    "mae": metrics.mean_absolute_error,
    "median_ae": metrics.median_absolute_error,
    "max_error": metrics.max_error,
    "inliers": lambda truth, outputs: np.mean(outputs > 0),
}
# Limits at which a hundred rows take the large solver through all its stages.
SHRUNK = {
    "hpsvm.problem._LARGE_ROWS": 0,
    "hpsvm.solvers.workspace.CAPACITY": 32,
    "hpsvm.solvers.decomposition.LARGEST_COMPILED": 0,
}


class Unsolved(Exception):
    """A solver has not reached an answer."""


def _machines(cell):
    """Each one's rows, as a mask, and its targets."""
    y, everyone = cell.y, np.ones(len(cell.y), bool)
    if not cell.model.endswith("c"):
        return [(everyone, y)]
    if cell.scheme == "ova":
        return [(everyone, np.where(y == p, 1, -1)) for p in np.unique(y)]
    return [
        ((y == p) | (y == q), np.where(y == p, 1, -1)) for p, q in combinations(np.unique(y), 2)
    ]


def _score(cell, held, outputs):
    """From the outputs (machines, held-out rows)."""
    truth, classes = cell.y[held], np.unique(cell.y)
    if not cell.model.endswith("c"):
        return SCORERS[cell.metric](truth, outputs[0])
    if cell.metric == "roc_auc":
        sides = zip(_machines(cell), outputs, strict=True)
        pairs = [(y[held][own[held]], values[own[held]]) for (own, y), values in sides]
        return np.mean([metrics.roc_auc_score(*pair) for pair in pairs if len(set(pair[0])) > 1])
    if cell.scheme == "ovo":
        votes = np.zeros((len(classes), len(held)))
        for (p, q), values in zip(combinations(classes, 2), outputs, strict=True):
            votes[p], votes[q] = votes[p] + (values > 0), votes[q] + (values <= 0)
        outputs = votes
    return SCORERS[cell.metric](truth, outputs.argmax(axis=0))


def _reference(cell, outputs_of):
    """`outputs_of(rows, all targets, held-out rows)` solves one machine. NaN if one cannot."""
    scores = []
    try:
        for train, held in cell.folds:
            parts = [(train[own[train]], y) for own, y in _machines(cell)]
            outputs = np.array([outputs_of(rows, y, held) for rows, y in parts], np.float64)
            if not np.isfinite(outputs).all():
                raise Unsolved
            scores.append(_score(cell, held, outputs))
    except Unsolved:
        return np.nan
    return float(np.mean(scores))


def _nudged(cell, outputs, held, signs, terms, direction):
    """The outputs as far off as the stopping test allows, where a score can hang on that.

    A one-class SVM's boundary may run through held-out rows. A machine may have w = 0, and
    then ranks rows by what is left of the `terms` that cancel. A row without any terms has only
    the bias, whose sign is open if it is that small.
    """
    if cell.model == "one_class":
        return outputs + direction * cell.params["tol"]
    if cell.metric == "roc_auc" and np.ptp(outputs) < 1e-4 * terms.mean():
        return outputs + direction * signs[held] * cell.params["tol"]
    return outputs + direction * cell.params["tol"] * (terms == 0) * (cell.metric != "roc_auc")


def by_ridge(cell):
    X = cell.X - np.median(cell.X, axis=0)

    def outputs_of(rows, y, held):
        w, bias = slow.ridge(X[rows], y[rows], cell.weights[rows], cell.params["C"])
        return X[held] @ w + bias

    return _reference(cell, outputs_of)


def by_slow_solver(cell, tightening=1.0, precision=np.float64, shuffle=None, least_bias=0, nudge=0):
    X, params = cell.X, cell.params
    if (
        params["kernel"] == "linear" and cell.model != "one_class" and "fixed" not in cell.model
    ):  # It changes only the rounding.
        X = X - np.median(X, axis=0)
    K = slow.kernel_matrix(X, params, precision)
    if shuffle:  # Other last digits, too.
        noise = np.random.default_rng(shuffle).uniform(-1, 1, K.shape)
        K *= 1 + 2.0**-53 * (noise + noise.T)

    def outputs_of(rows, targets, held):
        order = np.random.default_rng(shuffle).permutation(len(rows)) if shuffle else slice(None)
        rows, y = rows[order], targets[rows[order]]
        square, weights = K[np.ix_(rows, rows)], cell.weights[rows]
        if "fixed" in cell.model and precision == np.float64:
            found = slow.nystroem(square, y, weights, params["C"])
        elif "ls" in cell.model:
            found = slow.least_squares(square, y, weights, params["C"])
        else:
            found = slow.svm(cell.model, square, y, weights, params, params["tol"] * tightening)
        if found is None:
            raise Unsolved
        block = K[np.ix_(rows, held)]
        outputs = found[0] @ block + found[1] * (abs(found[1]) >= least_bias)
        terms = abs(found[0]) @ abs(block)
        return _nudged(cell, outputs, held, targets, terms, nudge) if nudge else outputs

    return _reference(cell, outputs_of)


def by_libsvm(cell):
    params, X, given = dict(cell.params), cell.X, cell.params["kernel"] == "exponential"
    if given:
        X, params["kernel"] = slow.kernel_matrix(X, cell.params), "precomputed"

    def outputs_of(rows, y, held):
        model = getattr(svm, NAMES[cell.model])(**params, max_iter=300_000)
        train, test = (X[np.ix_(each, rows)] if given else X[each] for each in (rows, held))
        try:
            model.fit(train, y[rows], sample_weight=cell.weights[rows])
        except ValueError:  # Its coefficients are not finite.
            raise Unsolved from None
        if model.fit_status_:
            raise Unsolved
        return getattr(model, "decision_function", model.predict)(test)

    return _reference(cell, outputs_of)


def _estimator(cell):
    model = getattr(hpsvm, NAMES[cell.model])(**cell.params)
    options = {"multiclass": cell.scheme, "decision_function_shape": "ovo", "cache_size": 1e-3}
    options["max_iter"] = 10**6  # A tenth of the default, but more than the references get.
    options["prototypes"] = len(cell.y)  # It is then the exact LS-SVM.
    if cell.route == "search" and cell.model.endswith("c"):
        options["class_weight"] = dict(zip(cell.y.tolist(), cell.weights.tolist(), strict=True))
    return model.set_params(**{k: v for k, v in options.items() if k in model.get_params()})


def by_hpsvm(cell):
    """The score, and "ok" or why there is none that counts."""
    X, model = sparse.csr_array(cell.X) if cell.sparse else cell.X, _estimator(cell)
    with ExitStack() as stack, warnings.catch_warnings():
        limits = (SHRUNK if cell.large else {}) | {"hpsvm.matrix._WIDE": 0, "hpsvm.matrix._THIN": 1}
        for name, value in limits.items():
            stack.enter_context(mock.patch(name, value))
        warnings.simplefilter("error", ConvergenceWarning)
        try:
            return _searched(cell, model, X) if cell.route == "search" else _fitted(cell, model, X)
        except (ConvergenceWarning, RunError, ArithmeticError, ValueError) as error:
            return np.nan, str(error)


def _searched(cell, model, X):
    name = "C" if "C" in cell.params else "nu"
    grid = {name: [cell.params[name], *cell.path]}
    search = hpsvm.TuneCV(model, grid, cv=cell.folds, scoring=cell.metric, refit=False)
    results = search.fit(X, cell.y).cv_results_
    row = results[f"param_{name}"].argmax()
    return results["mean_test_score"][row] * (1 if cell.model.endswith("c") else -1), results[
        "status"
    ][row]


def _fitted(cell, model, X):
    scores = []
    for train, held in cell.folds:
        model.fit(X[train], cell.y[train], sample_weight=cell.weights[train])
        outputs = getattr(model, "decision_function", model.predict)(X[held])
        flip = -1 if cell.model.endswith("c") and outputs.ndim == 1 else 1
        scores.append(_score(cell, held, flip * outputs.reshape(len(held), -1).T))
    return float(np.mean(scores)), "ok"


def _slack(cell, score):
    """What two held-out rows at a boundary can change, or a share of a regression's error."""
    if cell.metric in ("accuracy", "inliers"):
        return 2.01 / len(cell.y)
    if cell.metric == "roc_auc":
        return 0.02
    if cell.model.endswith("c"):
        counts = np.bincount(cell.y)
        return 2.01 / (counts.min() * len(counts)) * (2 if cell.metric == "kappa" else 1)
    return 0.03 * abs(score)


class Verdict(NamedTuple):
    # "right", "within tolerance", "no reference", "rightly flagged" or "several optima";
    # or the two that must not occur, "wrong" and "barred".
    word: str
    details: str


def _explained(cell, ours, peer, exact, slack):
    """A score may hang on ties, or on where within its tolerance a solver stops."""
    others = [exact, *(by_slow_solver(cell, shuffle=seed) for seed in range(1, 9))]
    others.append(by_slow_solver(cell, least_bias=1e-15))  # Below that, a bias is rounding.
    loose = cell.metric != "roc_auc" or cell.params["kernel"] == "linear"
    if "tol" in cell.params and (loose or abs(peer - exact) > slack):
        others += [by_slow_solver(cell, 1e-3, nudge=direction) for direction in (-1, 1)]
    low, high = np.nanmin(others), np.nanmax(others)
    if low - slack <= ours <= high + slack:
        return "within tolerance", ""
    if "tol" in cell.params:
        tight = replace(cell, params=cell.params | {"tol": cell.params["tol"] / 1000})
        if abs(by_hpsvm(tight)[0] - exact) <= slack and high - low > slack / 4:
            return "within tolerance", ""
    return "wrong", f", which ranges from {low:.5g} to {high:.5g} within its tolerance"


def judge(cell):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        ours, status = by_hpsvm(cell)
        if "ls" in cell.model:  # LIBSVM has no LS-SVM, so plain double precision stands in for it.
            peer, exact = by_slow_solver(cell), by_slow_solver(cell, precision=np.longdouble)
            exact = by_ridge(cell) if cell.params["kernel"] == "linear" else exact
        else:
            peer, exact = by_libsvm(cell), by_slow_solver(cell, 1e-3)
        slack = _slack(cell, exact if exact == exact else peer)
        details = f"{cell}: {ours:.5g} ({status}); peer {peer:.5g}, slow solver {exact:.5g}"
        if status != "ok":
            solved = abs(peer - exact) <= slack
            word = "barred" if solved else "rightly flagged"
        elif abs(ours - exact) <= slack or abs(ours - peer) <= slack:
            word = "right"
        elif exact != exact:
            word = "no reference"
        else:
            word, more = _explained(cell, ours, peer, exact, slack)
            details += more
    if word in ("wrong", "barred") and cell.params["kernel"] == "sigmoid":
        word = "several optima"
    return Verdict(word, details)
