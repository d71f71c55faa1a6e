"""The LS-SVM system and its closed-form cross-validation, in double precision.

    (K + diag(1/(C·weights)))·alpha + b = y,    Σalpha = 0

With A that matrix, p = A⁻¹1 and M = A⁻¹ − ppᵀ/Σp, the solution is alpha = M·y. Leaving out the
rows V changes nothing else if their targets are moved onto the new fit, so their held-out
residuals r solve M[V, V]·r = alpha[V]. Every column of the targets Y shares the factorisation.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import linalg

# An eigendecomposition serves every C, and costs about this many Cholesky inversions.
_CHOLESKYS_PER_EIGEN = 7
_SMALL = 200  # Below this many rows, calls cost more than arithmetic, so sharing pays sooner.
_LARGEST_EIGEN = 6000  # Beyond this, its workspace is not worth the memory.


@dataclass(frozen=True)
class Fit:
    """Solutions for some C values, with A⁻¹ = Q·diag(d)·Qᵀ for each row d of `spectra`."""

    Q: np.ndarray  # (rows, rows)
    spectra: np.ndarray  # (Cs, rows)
    p: np.ndarray  # (Cs, rows)
    alpha: np.ndarray  # (Cs, rows, targets)
    bias: np.ndarray  # (Cs, targets)


def uses_eigen(rows: int, Cs: int) -> bool:
    return rows <= _LARGEST_EIGEN and Cs >= (2 if rows < _SMALL else _CHOLESKYS_PER_EIGEN)


def bytes_needed(rows: int) -> int:
    """The kernel with its factor, or with its eigenvectors and their workspace."""
    return 8 * rows**2 * (6 if rows <= _LARGEST_EIGEN else 3)


def _cholesky(K: np.ndarray, weights: np.ndarray, C: float) -> np.ndarray | None:
    """The lower factor of A, or None if A is not positive definite (the sigmoid kernel)."""
    A = K.copy().T
    A[np.diag_indices_from(A)] += 1 / (C * weights)
    factor, info = linalg.lapack.dpotrf(A, lower=True, overwrite_a=True)
    return None if info else factor


def _eigen(K: np.ndarray, weights: np.ndarray, Cs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    roots = np.sqrt(weights)
    values, Q = np.linalg.eigh(K if (roots == 1).all() else K * np.outer(roots, roots))
    Q *= roots[:, None]
    return Q, 1 / (values + 1 / Cs[:, None])


def _fit(Q: np.ndarray, spectra: np.ndarray, Y: np.ndarray) -> Fit:
    rotated = Q.T @ np.column_stack([Y, np.ones(len(Y))])
    weighted = spectra.T[:, :, None] * rotated[:, None, :]
    solved = (Q @ weighted.reshape(len(Q), -1)).reshape(weighted.shape).transpose(1, 0, 2)
    p, free = solved[:, :, -1], solved[:, :, :-1]
    bias = free.sum(1) / p.sum(1)[:, None]
    return Fit(Q, spectra, p, free - p[:, :, None] * bias[:, None, :], bias)


def fits(K: np.ndarray, Y: np.ndarray, weights: np.ndarray, Cs: np.ndarray) -> Iterator[Fit]:
    """Fits that together cover `Cs`, in order."""
    if uses_eigen(len(K), len(Cs)):
        yield _fit(*_eigen(K, weights, Cs), Y)
        return
    for done, C in enumerate(Cs):
        factor = _cholesky(K, weights, C)
        if factor is None:
            yield _fit(*_eigen(K, weights, Cs[done:]), Y)
            return
        inverse = linalg.lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
        yield _fit(inverse.T, np.ones((1, len(K))), Y)


def solve(
    K: np.ndarray, Y: np.ndarray, weights: np.ndarray, Cs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """alpha (Cs, rows, targets) and bias (Cs, targets), when no folds are needed."""
    alphas, biases = [], []
    for C in Cs:
        factor = None if uses_eigen(len(K), len(Cs)) else _cholesky(K, weights, C)
        if factor is None:
            fit = _fit(*_eigen(K, weights, Cs), Y)
            return fit.alpha, fit.bias
        sides = np.column_stack([Y, np.ones(len(Y))])
        solved = linalg.cho_solve((factor, True), sides, check_finite=False)
        p, free = solved[:, -1:], solved[:, :-1]
        biases.append(free.sum(0) / p.sum())
        alphas.append(free - p * biases[-1])
    return np.array(alphas), np.array(biases)


def leave_one_out_residuals(fit: Fit) -> np.ndarray:
    """(Cs, rows, targets): each row's target less its output when trained without it."""
    diagonal = fit.spectra @ (fit.Q**2).T - fit.p**2 / fit.p.sum(1, keepdims=True)
    return fit.alpha / diagonal[:, :, None]


def fold_residuals(fit: Fit, out: np.ndarray) -> np.ndarray:
    """(Cs, len(out), targets): the residuals of rows `out` when trained without all of them."""
    Q, p = fit.Q[out], fit.p[:, out]
    blocks = np.empty((len(p), len(out), len(out)))
    for block, spectrum in zip(blocks, fit.spectra, strict=True):
        if spectrum.min() > 0:  # A product with its own transpose costs half.
            root = Q * np.sqrt(spectrum)
            np.matmul(root, root.T, out=block)
        else:
            np.matmul(Q * spectrum, Q.T, out=block)
    blocks -= p[:, :, None] * (p / fit.p.sum(1, keepdims=True))[:, None, :]
    return np.linalg.solve(blocks, fit.alpha[:, out])


def without(fit: Fit, out: np.ndarray, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """alpha and bias when trained without the rows `out`, given their `fold_residuals`."""
    shift = (fit.p[:, None, out] @ residuals) / fit.p.sum(1)[:, None, None]
    change = np.tensordot(fit.spectra[:, :, None] * (fit.Q[out].T @ residuals), fit.Q, (1, 1))
    alpha = fit.alpha - change.transpose(0, 2, 1) + fit.p[:, :, None] * shift
    return alpha, fit.bias - shift[:, 0]
