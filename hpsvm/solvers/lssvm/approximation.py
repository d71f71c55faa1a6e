"""The factors F and G of `preconditioner.py`, as one member of a crew builds and applies them.

Every member has all of F. G comes in *pieces* of rows, each of which stays where it was built.
"""

import threading
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from hpsvm.gram.banded import BandedOperator

_GROUP, _NEIGHBOURS = 128, 512  # So many close rows share so many earlier ones.
_GROUPS_IN_A_PIECE = 8
_PIVOTS = 64  # At a time.
# Of the largest that is drawn with it. A smaller one's rounding would spoil F on far rows.
_LEAST_PIVOT = 1e-4
_LOCAL = 2.0  # A pivot that explains no more than so many rows' worth is left to G.
# The least noise, as shares of a row's k(x, x) and of a typical sum of them. Less would drown in
# the rounding of R, and of Woodbury's identity.
_OWN_ROUNDING, _COMMON_ROUNDING = 1e-12, 1e-14


def largest_rank(rows: int) -> int:
    return min(int(3 * np.sqrt(rows)), 700) // _PIVOTS * _PIVOTS + _PIVOTS


def bytes_per_system(rows: int) -> int:
    return 8 * (rows * (_GROUP + _NEIGHBOURS) + 3 * largest_rank(rows) ** 2)


def runs_of(owners: np.ndarray) -> list[tuple[int, slice]]:
    """Return each of the ascending `owners` once, with its places."""
    edges = np.flatnonzero(np.diff(owners, prepend=-1, append=-1))
    return [(owners[start], slice(start, end)) for start, end in pairwise(edges)]


class Factoring(NamedTuple):
    """Build a piece of each system's G. Rows of infinite noise take no part.

    The answer is the piece's columns, and each system's share of (G·F)ᵀ·(G·F) as a packed triangle.
    """

    piece: range
    noises: np.ndarray


class Localising(NamedTuple):
    """Ask for a piece's share of Gᵀ·G·vectors, on its columns. The systems are the last built."""

    piece: range
    owners: np.ndarray  # The system of each vector.
    vectors: np.ndarray


class Projecting(NamedTuple):
    """Ask for Fᵀ·vectors, over a piece's rows."""

    piece: range
    vectors: np.ndarray


class Expanding(NamedTuple):
    """Ask for F·coefficients, on a piece's rows."""

    piece: range
    coefficients: np.ndarray


Question = Factoring | Localising | Projecting | Expanding
_Blocks = list[tuple[np.ndarray, np.ndarray]]  # Rows of G, and their places in a piece's columns.


class Approximation:
    """It answers the questions on all systems of one kernel, which have `least_noise` or more."""

    def __init__(self, operator: BandedOperator, least_noise: float) -> None:
        self._operator, self._least_noise, n = operator, least_noise, operator.size
        self._norms = np.einsum("ij,ij->i", operator.sketch, operator.sketch)
        step = _GROUP * _GROUPS_IN_A_PIECE
        self.pieces = [range(at, min(at + step, n)) for at in range(0, n, step)]
        self._lock, self._noises = threading.Lock(), np.empty((0, n))
        self._built: dict[range, list[_Blocks]] = {}  # For each system of those noises.

    def answer(self, question: Question) -> Any:
        with self._lock:  # Only the first thread computes F.
            F = self._low_rank[question.piece.start : question.piece.stop]
            noises = question.noises if isinstance(question, Factoring) else self._noises
            if noises is not self._noises and not np.array_equal(noises, self._noises):
                self._noises, self._built = noises, {}
        match question:
            case Factoring(piece):
                return self._build(piece)
            case Localising(piece, owners, vectors):
                return self._local(piece, owners, vectors)
            case Projecting(_, vectors):
                return (vectors.T @ F).T
            case Expanding(_, coefficients):
                return F @ coefficients

    @cached_property
    def _low_rank(self) -> np.ndarray:
        """F, of shape (rows, 1 + rank). It ends once the rest of K is local or below the noise.

        Any row may be a pivot. A sample would miss the far ones, which G handles badly.
        """
        operator, rng, n = self._operator, np.random.default_rng(0), self._operator.size
        F, left, rank = np.empty((n, 1 + largest_rank(n))), operator.diagonal.copy(), 1
        F[:, 0], rounding = 1, _OWN_ROUNDING * operator.diagonal
        while rank + _PIVOTS <= F.shape[1] and left.sum() > self._least_noise:
            pivots = np.unique(rng.choice(n, _PIVOTS, p=left / left.sum()))
            rest = operator.values(np.arange(n), pivots)
            rest -= F[:, 1:rank] @ F[pivots, 1:rank].T
            scales = operator.diagonal[pivots] ** -0.5
            among = rest[pivots] * np.outer(scales, scales)
            least = max(_OWN_ROUNDING, _LEAST_PIVOT * among.diagonal().max())
            factor, kept, count, _ = lapack.dpstrf(among, least, lower=True)
            if not count:
                break
            kept, mixing = kept[:count] - 1, np.zeros((len(pivots), count))
            inverse = lapack.dtrtri(np.tril(factor[:count, :count]), lower=True)[0]
            mixing[kept] = (inverse * scales[kept]).T
            new = np.matmul(rest, mixing, out=F[:, rank : rank + count])
            gained, rank = np.einsum("ij,ij->i", new, new), rank + count
            left = np.where(left - gained > rounding, left - gained, 0)
            if operator.kernel.radial and gained.sum() < _LOCAL * count * left.mean():
                break
        return F[:, :rank]

    def _members(self, own: slice) -> np.ndarray:
        """Return the earlier rows that are nearest to any of a group's `own`, and then those."""
        sketch, near = self._operator.sketch, np.arange(own.start)
        if own.start > _NEIGHBOURS:
            least, scaled = self._norms[: own.start].copy(), -2 * sketch[own]
            for first in range(0, own.start, _NEIGHBOURS):
                some = slice(first, min(first + _NEIGHBOURS, own.start))
                distances = scaled @ sketch[some].T
                distances += self._norms[own, None]
                least[some] += distances.min(axis=0)
            near = np.sort(np.argpartition(least, _NEIGHBOURS)[:_NEIGHBOURS])
        return np.r_[near, own.start : own.stop]

    def _build(self, piece: range) -> tuple[np.ndarray, np.ndarray]:
        operator, F, noises = self._operator, self._low_rank, self._noises
        floor = _COMMON_ROUNDING * operator.size * float(np.median(operator.diagonal))
        starts = piece[::_GROUP]
        groups = [self._members(slice(start, min(start + _GROUP, piece.stop))) for start in starts]
        columns = np.unique(np.concatenate(groups))
        blocks: list[_Blocks] = [[] for _ in noises]
        whitened: list[list[np.ndarray]] = [[np.empty((0, F.shape[1]))] for _ in noises]
        for start, members in zip(starts, groups, strict=True):
            own = F[members]
            rest = operator.values(members, members) - own[:, 1:] @ own[:, 1:].T
            least = floor + _OWN_ROUNDING * operator.diagonal[members]
            for noise, its_blocks, its_whitened in zip(noises, blocks, whitened, strict=True):
                used = np.flatnonzero(noise[members] < np.inf)
                if count := int(np.count_nonzero(members[used] >= start)):
                    whole = len(used) == len(members)
                    among = rest if whole else rest.take(used, 0).take(used, 1)
                    G = _inverse_factor(among, np.maximum(noise[members], least)[used], count)
                    its_blocks.append((G, np.searchsorted(columns, members[used])))
                    its_whitened.append(G @ (own if whole else own[used]))
        self._built[piece] = blocks
        return columns, np.array([lapack.dtrttp((W.T @ W).T)[0] for W in map(np.vstack, whitened)])

    def _local(self, piece: range, owners: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        if piece not in self._built:  # The leader stands in for a helper that is late.
            self._build(piece)
        found = np.zeros(vectors.shape)
        for owner, own in runs_of(owners):
            for G, places in self._built[piece][owner]:
                found[places, own] += G.T @ (G @ vectors[places, own])
        return found


def _inverse_factor(rest: np.ndarray, noise: np.ndarray, count: int) -> np.ndarray:
    """Return the last `count` rows of L⁻¹, where L·Lᵀ = rest + diag(noise)."""
    for raised in 100.0 ** np.arange(10):  # Rounding can leave `rest` indefinite.
        system = rest.copy().T
        system.flat[:: len(noise) + 1] += raised * noise
        factor, failed = lapack.dpotrf(system, lower=True, overwrite_a=True, clean=False)
        if not failed:
            last = np.eye(count, len(noise), len(noise) - count, order="F")
            return np.asarray(blas.dtrsm(1.0, factor, last, side=1, lower=True, overwrite_b=True))
    raise OverflowError("the kernel's values overflow; scale the data or lower gamma")
