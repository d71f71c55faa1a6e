"""An approximate inverse of an LS-SVM's system, A = K + diag(noise), for conjugate gradients.

K is taken as F·Fᵀ + R. The low-rank part is a randomly pivoted Cholesky factor (Chen, Epperly,
Tropp and Webber, 2022), and holds what is smooth. What it leaves is local, so that R + diag(noise)
has an inverse close to Gᵀ·G with a sparse G: each row is conditioned only on its nearest earlier
rows (Vecchia, 1988), which close rows share (Schäfer, Katzfuss and Owhadi, 2021). Woodbury's
identity joins the two. Zhao, Xu, Huang, Chow and Xi (2024) describe a close relative.

F has a first column of ones, whose coefficient is free. That is the bias, and it makes every
preconditioned vector sum to zero, as alpha must.
"""

from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np
from scipy.linalg import lapack

from hpsvm.solvers.lssvm.approximation import (
    Expanding,
    Factoring,
    Localising,
    Projecting,
    runs_of,
)


class Waves(Protocol):
    """This is `Crew.waves`, on one subject."""

    def __call__(
        self, questions: Sequence[Any], topics: Sequence[Hashable] = ()
    ) -> Iterator[list[tuple[Any, Any]]]: ...


class Preconditioner:
    """The approximate inverses of some systems, as a crew's leader sees them.

    Its methods pause after each wave. `is_known` is the crew's.
    """

    def __init__(
        self,
        pieces: list[range],
        noises: np.ndarray,
        waves: Waves,
        is_known: Callable[[Hashable], bool],
    ) -> None:
        self._pieces, self._noises, self._waves, self._is_known = pieces, noises, waves, is_known
        self._topics: dict[range, Hashable] = {}
        self._columns: dict[range, np.ndarray] = {}  # Those in which a piece of G is not zero.
        self._cores: list[np.ndarray] = []  # The Cholesky factors of Woodbury's small matrices.

    def _asking(self, questions: Sequence[Any]) -> Iterator[list[tuple[Any, Any]]]:
        return self._waves(questions, [self._topics[each.piece] for each in questions])

    def _factorising(self) -> Iterator[None]:
        """Have the pieces built: all at first, and later those whose member has gone."""
        missing = [
            Factoring(piece, self._noises)
            for piece in self._pieces
            if not (self._cores and self._is_known(self._topics[piece]))
        ]
        self._topics |= {each.piece: object() for each in missing}  # So they are dealt anew.
        cores: Any = 0
        for wave in self._asking(missing):
            for question, (columns, shares) in wave:
                self._columns[question.piece] = columns
                cores += shares
            yield
        self._cores = self._cores or list(map(_factor_of, cores))

    def _localising(self, owners: np.ndarray, V: np.ndarray) -> Generator[None, None, np.ndarray]:
        """Return Gᵀ·G·V."""
        found = np.zeros(V.shape)
        for wave in self._asking(
            [Localising(piece, owners, V.take(self._columns[piece], 0)) for piece in self._pieces]
        ):
            for question, share in wave:
                columns = self._columns[question.piece]
                found[columns] = found.take(columns, 0) + share
            yield
        return found

    def applying(self, owners: np.ndarray, V: np.ndarray) -> Generator[None, None, np.ndarray]:
        """Apply to each column of V the inverse of the system that owns it. The `owners` ascend."""
        yield from self._factorising()
        local = yield from self._localising(owners, V := np.array(V, order="C"))
        products: Any = 0
        for wave in self._asking(
            [Projecting(each, local[each.start : each.stop]) for each in self._pieces]
        ):
            products = sum((share for _, share in wave), products)
            yield
        smooth = np.empty(products.shape)
        for owner, own in runs_of(owners):
            smooth[:, own] = lapack.dpotrs(self._cores[owner], products[:, own])[0]
        for wave in self._asking([Expanding(each, smooth) for each in self._pieces]):
            for question, explained in wave:
                V[question.piece.start : question.piece.stop] -= explained
            yield
        return np.asfortranarray((yield from self._localising(owners, V)))


def _factor_of(packed: np.ndarray) -> np.ndarray:
    """Return the factor of I + (G·F)ᵀ·(G·F), from that product's packed upper triangle."""
    core = lapack.dtpttr(int(np.sqrt(2 * len(packed))), packed)[0]
    prior = np.r_[0, np.ones(len(core) - 1)] + 1e-15 * core.diagonal()
    return np.asarray(lapack.dpotrf(core + np.diag(prior))[0])
