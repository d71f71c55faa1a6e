"""Class probabilities: a sigmoid on each machine's output, and one-vs-one's pairs coupled.

The sigmoid is Platt's (1999). The coupling is the second method of Wu, Lin and Weng (2004).
"""

import numpy as np
from scipy.special import expit, log_expit, softmax

from hpsvm.fitted import Model
from hpsvm.models.held_out import HeldOut
from hpsvm.models.problem import Problem
from hpsvm.solvers.compiling import compiled

# With LIBSVM's values, a model gives the same probabilities in both programs.
_LEAST, _PRECISION = 1e-7, 0.005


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


@compiled
def _couple(wins: np.ndarray, classes: int) -> np.ndarray:
    """For each row, the p with Σp = 1 and the least pᵀQp = Σ (r[j,i]·p[i] − r[i,j]·p[j])².

    r[i,j] is the probability of i against j, and `wins` (rows, pairs) holds it for i < j.
    """
    found = np.full((len(wins), classes), 1 / classes)
    Q, Qp = np.empty((classes, classes)), np.empty(classes)
    for row in range(len(wins)):
        p, pair = found[row], 0
        Q[:] = 0
        for i in range(classes):
            for j in range(i + 1, classes):
                r, pair = wins[row, pair], pair + 1
                Q[i, j] = Q[j, i] = -r * (1 - r)
                Q[i, i] += (1 - r) ** 2
                Q[j, j] += r**2
        for _ in range(max(100, classes)):
            level, worst = 0.0, 0.0
            for i in range(classes):
                Qp[i] = 0
                for j in range(classes):
                    Qp[i] += Q[i, j] * p[j]
                level += p[i] * Qp[i]
            for i in range(classes):
                worst = max(worst, abs(Qp[i] - level))
            if worst < _PRECISION / classes:  # At the optimum, every entry of Qp equals pᵀQp.
                break
            for i in range(classes):
                step = (level - Qp[i]) / Q[i, i]
                level = (level + step * (2 * Qp[i] + step * Q[i, i])) / (1 + step) ** 2
                p[i] += step
                for j in range(classes):
                    p[j], Qp[j] = p[j] / (1 + step), (Qp[j] + step * Q[i, j]) / (1 + step)
    return found


def of_outputs(model: Model, values: np.ndarray) -> np.ndarray:
    """(rows, classes), from the outputs (rows, machines) of a calibrated model."""
    assert model.sigmoids is not None
    odds = -(values * model.sigmoids[:, 0] + model.sigmoids[:, 1])
    if model.scheme == "ova":
        return np.asarray(softmax(log_expit(odds), axis=1))
    wins = np.ascontiguousarray(np.clip(expit(odds), _LEAST, 1 - _LEAST))
    if len(model.counts) == 2:
        return np.hstack([wins, 1 - wins])
    return np.asarray(_couple(wins, len(model.counts)))
