"""Fitting Platt's (1999) sigmoid to each machine's held-out outputs."""

import numpy as np
from scipy.special import expit, log_expit

from hpsvm.problem import Problem
from hpsvm.scoring.held_out import HeldOut


def fit_sigmoid(outputs: np.ndarray, positive: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The likeliest A and B. The targets stop short of 0 and 1, so both stay finite."""
    from scipy.optimize import minimize

    P, N = counts[positive].sum(), counts[~positive].sum()
    if not P or not N:  # Without evidence, the machine's own boundary stands.
        return np.array([-1.0, 0.0])
    targets, shares = np.where(positive, (P + 1) / (P + 2), 1 / (N + 2)), counts / (P + N)
    unit = float(shares @ abs(outputs)) or 1.0
    design = np.array([outputs / unit, np.ones(len(outputs))])

    def loss(both: np.ndarray) -> tuple[float, np.ndarray]:
        z = both @ design
        return shares @ (targets * z - log_expit(z)), design @ (shares * (targets - expit(-z)))

    start = np.array([0, np.log((N + 1) / (P + 1))])
    best = minimize(loss, start, jac=True, method="BFGS", options={"gtol": 1e-8}).x
    return np.asarray(best / [unit, 1])


def fit_sigmoids(problem: Problem, held: HeldOut, weighted: bool = True) -> np.ndarray:
    """Without the rows' weights, the likeliest class would undo the class weights of the fit."""
    truth = problem.y[held.rows]
    counts = problem.weights[held.rows] if weighted else np.ones(len(truth))
    members, sigmoids = [np.flatnonzero(truth == k) for k in range(problem.classes)], []
    for p, q in problem.machines:
        rows, outputs = np.arange(len(truth)), held.margins[p]
        if q >= 0:
            rows = np.concatenate([members[p], members[q]])
            outputs = np.concatenate([held.margins[q, members[p]], -held.margins[p, members[q]]])
        sigmoids.append(fit_sigmoid(outputs, truth[rows] == p, counts[rows]))
    return np.array(sigmoids)
