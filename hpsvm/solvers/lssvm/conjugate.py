"""The systems of `exact.py` by preconditioned conjugate gradients (Hestenes and Stiefel, 1952).

Several systems on one kernel are solved side by side, so that one pass over the kernel serves them
all. Each *column* is one target of one system, and has its own steps. It ends only on its true
residual, y − K·alpha − b − alpha/(C·weights), from a pass that leaves nothing out.

The steps' own passes skip tiny values, and are in single precision where C is small enough. Going
on from the true residual makes up for both, as in iterative refinement (Wilkinson, 1963).
"""

import hashlib
from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np

from hpsvm.core.faults import Fault
from hpsvm.core.matrix import spread_of
from hpsvm.gram.banded import FULL_CUTOFF, BandedOperator
from hpsvm.solvers.lssvm.preconditioner import Preconditioner, Waves

TOLERANCE = 3e-4  # The largest residual, as a share of the outputs' standard deviation.
MOST_ITERATIONS = 1000
_SINGLE_STARTS, _SINGLE_ERROR = 3, 0.02  # The most in single precision; its error times C.
_MOST_RESTARTS = 5  # From the true residual. If that stays too large, rounding is the cause.
_CUTOFF = 18.0  # For C ≤ 1. A larger C magnifies what is dropped, and adds its logarithm.


class State(NamedTuple):
    """All that lasts between iterations. The last axis runs over the columns."""

    alpha: np.ndarray
    residual: np.ndarray  # Less its mean, which goes to the bias.
    direction: np.ndarray
    outputs: np.ndarray  # K·alpha on all the operator's rows, at the last true residual.
    alignment: np.ndarray  # The last residual times its preconditioned self. 0 means a restart.
    moving: np.ndarray
    iterations: np.ndarray
    checks: np.ndarray  # One count, of the true residuals so far. It is negated at the end.


class Solution(NamedTuple):
    """Each field has an axis of systems first, and rows in the operator's order."""

    alpha: np.ndarray  # (systems, training rows, targets)
    bias: np.ndarray  # (systems, targets)
    outputs: np.ndarray  # (systems, all rows, targets), with the bias.
    faults: np.ndarray
    iterations: np.ndarray


class ConjugateGradients:
    """One solve, in short steps between which it can be saved.

    A system is a row of `noises`, 1/(C·weights), which is infinite for the rows that it leaves out.
    All have the targets Y (training rows, targets), and may `start` from some alpha. A fit with
    small errors aims lower: at TOLERANCE of `slack` times its typical error.
    """

    def __init__(
        self,
        operator: BandedOperator,
        preconditioner: Preconditioner,
        waves: Waves,
        noises: np.ndarray,
        Y: np.ndarray,
        slack: float,
        start: np.ndarray | None = None,
    ) -> None:
        self._operator, self._preconditioner, self._waves = operator, preconditioner, waves
        self._noises, self._slack = noises, slack
        self._owners = np.repeat(np.arange(len(noises)), Y.shape[1])
        # Arrays are in Fortran order, in which work on single columns is several times as quick.
        self._used = np.isfinite(noises)[self._owners].T
        self._noise = np.where(self._used, noises[self._owners].T, 0)
        # Only the bias carries the targets' level, and single precision needs a unit near 1.
        kept, count = Y[self._used.any(axis=1)], len(self._owners)
        self._level = np.median(kept, axis=0)
        self._unit = 2.0 ** np.frexp(abs(kept - self._level).max(axis=0))[1]
        self._spread = np.tile(np.array(list(map(spread_of, kept.T))) / self._unit, len(noises))
        Y = np.asfortranarray(np.tile((Y - self._level) / self._unit, len(noises)))
        self._Y = np.where(self._used, Y, 0)
        state = State(
            np.zeros(self._Y.shape) if start is None else np.hstack(list(start / self._unit)),
            self._less_mean(self._Y, slice(None)),
            np.zeros(self._Y.shape),
            np.zeros((len(operator.points), count)),
            np.zeros(count),
            np.zeros(count, bool),
            np.zeros(count, np.int64),
            np.zeros((), np.int64),
        )
        state.moving[:] = (start is None) & state.residual.any(axis=0)
        self.restore(state._asdict())

    def _mean(self, V: np.ndarray, columns: np.ndarray | slice) -> np.ndarray:
        used = self._used[:, columns]
        return np.asarray((V * used).sum(axis=0) / np.maximum(used.sum(axis=0), 1))

    def _less_mean(self, V: np.ndarray, columns: np.ndarray | slice) -> np.ndarray:
        return np.asarray((V - self._mean(V, columns)) * self._used[:, columns])

    def _balanced(self, V: np.ndarray, columns: np.ndarray | slice) -> np.ndarray:
        """Take rounding out of sums that must be 0. Rows with an offset would magnify it."""
        give = 1 / (self._noises[self._owners[columns]] + self._operator.diagonal).T
        total = give.sum(axis=0)
        return np.asarray(V - give * (V.sum(axis=0) / np.where(total > 0, total, 1)))

    def _excess(self, columns: np.ndarray | slice, slack: float) -> np.ndarray:
        """Return these columns' largest residuals, as multiples of what is allowed."""
        errors = self._noise[:, columns] * self._state.alpha[:, columns]
        residual = self._state.residual[:, columns]
        outputs = self._less_mean(self._Y[:, columns] - errors - residual, columns)
        scale = np.minimum(np.sqrt(self._mean(outputs**2, columns)), self._spread[columns])
        if slack < np.inf:  # The geometric mean, which outliers hardly move.
            typical = np.exp(self._mean(np.log(abs(errors) + 1e-300), columns))
            scale = np.clip(slack * typical, 1e-4 * scale, scale)
        return np.asarray(abs(residual).max(axis=0) / (TOLERANCE * scale + 1e-15))

    def _times(
        self, V: np.ndarray, cutoff: float, to_others: bool
    ) -> Generator[None, None, np.ndarray]:
        """Return K·V, with a pause after each wave of panels."""
        operator = self._operator
        total = np.zeros((len(operator.points) if to_others else operator.size, V.shape[1]))
        for wave in self._waves(operator.panels(np.ascontiguousarray(V), cutoff, to_others)):
            for panel, (to_rows, to_columns) in wave:
                total[panel.rows] += to_rows
                if to_columns is not None:
                    total[panel.columns] += to_columns
            yield
        return np.asfortranarray(total)

    def _iterating(self) -> Iterator[None]:
        """Take one step in each moving column. The state changes only after the last pause."""
        state, own = self._state, np.flatnonzero(self._state.moving)
        residual = state.residual[:, own]
        direction = yield from self._preconditioner.applying(self._owners[own], residual)
        direction = self._balanced(direction, own)
        alignment, before = np.einsum("ij,ij->j", residual, direction), state.alignment[own]
        direction += state.direction[:, own] * (alignment / np.where(before > 0, before, np.inf))
        noise, error = (
            self._noises.min(axis=1)[self._owners[own]].min(),
            self._operator.single_error,
        )
        single = error < _SINGLE_ERROR * noise and state.checks < _SINGLE_STARTS
        V = direction.astype(np.float32) if single else direction
        image = yield from self._times(V, float(_CUTOFF - np.log(min(noise, 1))), False)
        image = self._less_mean(image + self._noise[:, own] * direction, own)
        curvature = np.einsum("ij,ij->j", direction, image)
        sound = (alignment > 0) & (curvature > 0)  # Otherwise rounding has taken over.
        step = np.divide(alignment, curvature, out=np.zeros(len(own)), where=sound)
        state.alpha[:, own] += step * direction
        state.residual[:, own], state.direction[:, own] = residual - step * image, direction
        state.alignment[own], state.iterations[own] = alignment, state.iterations[own] + 1
        before, after = (
            np.linalg.norm(each, axis=0) for each in (residual, state.residual[:, own])
        )
        # Quick progress comes of a narrow kernel, whose passes are cheap and whose outputs on new
        # rows vary far less than on its own.
        aim = np.where(after < before / 10, 0.01, 0.8)
        unsettled = sound & (self._excess(own, self._slack) > aim)
        if single and not state.checks:  # Steps below its error would be undone.
            unsettled &= after > error / 2 * np.linalg.norm(state.alpha[:, own], axis=0)
        state.moving[own] = unsettled & (state.iterations[own] < MOST_ITERATIONS)

    def _checking(self) -> Iterator[None]:
        """Put the true residual in place of the one that the steps have kept, and go on from it."""
        state = self._state
        # The residual does not show alpha's sum, which a long step on mere rounding can shift.
        alpha = self._balanced(state.alpha, slice(None))
        state.outputs[:] = yield from self._times(alpha, FULL_CUTOFF, True)
        state.alpha[:] = alpha  # Not before the last pause, or a resumed solve would differ.
        state.residual[:] = self._less_mean(self._unexplained(), slice(None))
        state.alignment[:], state.checks[...] = 0, state.checks + 1
        may_go_on = (state.iterations < MOST_ITERATIONS) & (state.checks <= _MOST_RESTARTS)
        state.moving[:] = (self._excess(slice(None), self._slack) > 1) & may_go_on
        state.checks[...] *= 1 if state.moving.any() else -1

    def _unexplained(self) -> np.ndarray:
        state = self._state
        return np.asarray(self._Y - state.outputs[: len(self._Y)] - self._noise * state.alpha)

    def _solving(self) -> Iterator[None]:
        while self._state.checks >= 0:
            yield from self._iterating() if self._state.moving.any() else self._checking()

    def step(self) -> bool:
        """Go on a little. Return whether anything is left to do."""
        return next(self._steps, False) is None

    def fingerprint(self) -> str:
        """Return a name that tells this solve from others on its kernel. Ask before any step."""
        digest = hashlib.sha256()
        for array in (self._operator.points, self._noises, self._Y, self._state.alpha):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:24]

    def snapshot(self) -> dict[str, np.ndarray]:
        return {name: array.copy() for name, array in self._state._asdict().items()}

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        self._state = State(*(np.array(snapshot[name], order="F") for name in State._fields))
        self._steps = self._solving()

    def progress(self) -> float:
        """Guess the share that is done: the residual falls by a steady factor in each iteration."""
        excess = np.clip(np.nan_to_num(self._excess(slice(None), np.inf), nan=1), 1, 1 / TOLERANCE)
        return float(1 - np.log(excess).mean() / np.log(1 / TOLERANCE))

    def solution(self) -> Solution:
        state, systems = self._state, len(self._noises)

        def by_system(array: np.ndarray) -> np.ndarray:
            return np.moveaxis(array.reshape(*array.shape[:-1], systems, -1), -2, 0)

        bias = self._mean(self._unexplained(), slice(None))
        missed = ~(self._excess(slice(None), np.inf) <= 1)
        cause = np.where(state.iterations < MOST_ITERATIONS, Fault.PRECISION, Fault.ITERATIONS)
        faults = np.bitwise_or.reduce(by_system(missed * cause), axis=1)
        alpha = self._unit * by_system(state.alpha)
        bias, outputs = (
            self._unit * by_system(v) + self._level for v in (bias, state.outputs + bias)
        )
        return Solution(alpha, bias, outputs, faults, by_system(state.iterations).max(axis=1))
