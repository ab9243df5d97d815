"""Newton steps on a face of the box, with a ratio test. Each one lowers the objective.

A variable that blocks the step is pinned to its bound, exactly, and the step continues without it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.linalg import blas

from svmqp.gram.cholesky import cholesky
from svmqp.gram.features import WILD_LENGTH
from svmqp.gram.operator import ROUNDING
from svmqp.gram.rows import squared_norms
from svmqp.inputs import Floats, Indices, Mask
from svmqp.qp.dual import UnboundedError
from svmqp.qp.scales import typical
from svmqp.runtime import Budget

# After this many pins, a new factorisation is cheaper than extending the Schur complement.
MOST_PINS = 300
# Below this ratio of singular values, one projection does not restore orthogonality to rounding.
TILTED = 1e-7
# Beside variables with a ridge, the others and any wild rows get this share of one.
# The step is then a proximal one, and nearly Newton's.
PROXIMAL = 1e-9


@dataclass(eq=False)
class Face:
    """The variables that a step may move. The steps update `beta` in place."""

    beta: Floats
    lower: Floats
    upper: Floats
    members: Floats  # one column for each sum constraint
    gradient: Floats
    ridge: Floats
    noise: Floats

    def indicators(self) -> list[Floats]:
        return [indicator for indicator in self.members.T if indicator.any()]

    def advance(self, direction: Floats, longest: float) -> tuple[float, Indices]:
        """Move along the direction as far as the box allows. Returns the length, and who blocked it."""
        bounds = np.where(direction > 0, self.upper, self.lower)
        room = np.full(len(bounds), np.inf)
        np.divide(bounds - self.beta, direction, out=room, where=direction != 0)
        length = min(longest, float(room.min()))
        if length == np.inf:
            raise UnboundedError(direction)
        blockers = np.flatnonzero(room <= length)
        np.clip(self.beta + length * direction, self.lower, self.upper, out=self.beta)
        self.beta[blockers] = bounds[blockers]
        return length, blockers


class _Basis:
    """A growing set of orthonormal vectors."""

    def __init__(self, start: Floats, spare: int) -> None:
        self.count = len(start)
        self.vectors = np.empty((self.count + spare, start.shape[1]))
        self.vectors[: self.count] = start

    def remainder(self, vector: Floats) -> Floats:
        """The part of the vector orthogonal to the set. Projecting twice keeps it so under rounding."""
        vectors = self.vectors[: self.count]
        for _ in range(2):
            vector = vector - (vectors @ vector) @ vectors
        return vector

    def add(self, vector: Floats) -> None:
        rest = self.remainder(vector)
        length = np.linalg.norm(rest)
        if self.count < len(vector) and length > ROUNDING * len(vector) * np.linalg.norm(vector):
            self.vectors[self.count] = rest / length
            self.count += 1


def _unit_vector(size: int, index: int) -> Floats:
    vector = np.zeros(size)
    vector[index] = 1
    return vector


def _level(vector: Floats, indicators: list[Floats]) -> Floats:
    """The vector less its mean over each indicator."""
    for indicator in indicators:
        if count := indicator.sum():
            vector = vector - indicator * (indicator @ vector / count)
    return vector


def step_by_cholesky(face: Face, K: Floats, budget: Budget) -> Floats:
    """Descend with one factor of the face's block K, which it overwrites. Returns the step before rounding.

    The sums and the pins are constraints on the step, kept through the Schur complement. Where K is
    singular the jitter makes the step long in the flat directions, and the ratio test ends it.
    """
    size, triangle = len(K), cholesky(K, face.ridge)
    indicators = face.indicators()
    basis = _Basis(np.empty((0, size)), min(size, 2 * MOST_PINS) + len(indicators))
    for indicator in indicators:
        basis.add(blas.dtrsv(triangle, indicator, lower=1))
    residual = blas.dtrsv(triangle, _level(face.gradient, indicators), lower=1)
    step, loose = np.zeros(size), np.ones(size)
    while basis.count < min(size, MOST_PINS):
        residual = basis.remainder(residual)
        direction = blas.dtrsv(triangle, residual, lower=1, trans=1) * loose
        direction = _level(direction, [indicator * loose for indicator in indicators])
        length, blockers = face.advance(direction, 1.0)
        step += length * direction
        if length == 1 or budget.expired:
            break
        residual *= 1 - length
        for blocker in blockers[:MOST_PINS]:
            loose[blocker] = 0
            basis.add(blas.dtrsv(triangle, _unit_vector(size, blocker), lower=1))
    return step


def step_by_svd(face: Face, features: Floats, budget: Budget) -> tuple[Floats, float]:
    """Descend on the features themselves, never squaring their condition. Returns Δw and the path length."""
    change, path = np.zeros(features.shape[1]), 0.0
    loose = np.ones(len(features), bool)
    while np.count_nonzero(loose) > bool(face.members.size) and not budget.expired:
        before = face.beta.copy()
        step, pinned = _svd_step(face, features, loose)
        change += step
        path += float(np.abs(face.beta - before).sum())
        if not pinned:
            break
        face.gradient = face.gradient - features @ step - face.ridge * (face.beta - before)
    return change, path


def _svd_step(face: Face, features: Floats, loose: Mask) -> tuple[Floats, bool]:
    """One factorisation's worth of descent. Clears `loose` where it pins, and says whether it did."""
    members = np.flatnonzero(loose)
    has_ridge, scales = bool(face.ridge[members].any()), _row_scales(face.ridge[members], features[members])
    # Projecting out the indicators keeps the sums.
    sums = np.array([v / np.linalg.norm(v) for i in face.indicators() if (v := i[members] * scales).any()])
    sums = sums.reshape(-1, len(members))
    matrix, gradient = features[members] * scales[:, None], face.gradient[members] * scales
    floor = ROUNDING * 4 * np.linalg.norm(matrix)
    matrix -= sums.T @ (sums @ matrix)
    gradient -= sums.T @ (sums @ gradient)
    left, values, right = _svd(matrix)
    rank = min(np.count_nonzero(values > floor), len(members) - len(sums))
    left, values, right = left[:, :rank], values[:rank], right[:rank]
    # Rounding tilts the vectors of small singular values towards the sums, and `_Basis` would amplify that.
    left = left - sums.T @ (sums @ left)
    if rank and values[-1] < TILTED * values[0]:
        orthonormal, triangle = np.linalg.qr(np.hstack([sums.T, left]))
        left = (orthonormal * np.sign(triangle.diagonal()))[:, len(sums) :]
    basis = _Basis(np.vstack([sums, left.T]), min(len(members), MOST_PINS))
    flat = basis.remainder(gradient)
    if not has_ridge and _slide(face, members, loose, basis, flat, scales):
        return np.zeros(features.shape[1]), True
    amounts = (gradient @ left) / (values**2 + has_ridge)
    inner = left @ amounts + has_ridge * flat
    direction = np.zeros(len(loose))
    direction[members] = scales * (inner - sums.T @ (sums @ inner))
    length, blockers = face.advance(direction, 1.0)
    loose[blockers] = False
    return length * (amounts * values) @ right, length < 1


def _row_scales(ridge: Floats, features: Floats) -> Floats:
    """Factors for the rows that turn any ridge into the identity, or else keep a wild row from drowning the rest."""
    lengths = np.sqrt(squared_norms(features))
    usual = float(typical(lengths)[0]) or 1.0
    if not ridge.any():
        return WILD_LENGTH * usual / np.maximum(lengths, WILD_LENGTH * usual)
    ridge = np.where(ridge > 0, ridge, PROXIMAL * min(usual**2, ridge[ridge > 0].min()))
    return np.where(lengths > WILD_LENGTH * usual, np.maximum(ridge, PROXIMAL * lengths**2), ridge) ** -0.5


def _slide(face: Face, members: Indices, loose: Mask, basis: _Basis, flat: Floats, scales: Floats) -> bool:
    """Follow the part of the gradient that leaves w unchanged, from bound to bound, as in a linear program."""
    noise, moved = scales * face.noise[members] + 8 * ROUNDING * np.abs(scales * face.gradient[members]).max(), False
    direction = np.zeros(len(loose))
    while basis.count < len(basis.vectors):
        flat = basis.remainder(flat) * loose[members]
        if flat @ flat <= np.abs(flat) @ noise / 2:
            break
        # An entry that is only rounding must not block a true ray.
        direction[members] = np.where(np.abs(flat) > 64 * ROUNDING * np.abs(flat).max(), scales * flat, 0)
        blockers = face.advance(direction, np.inf)[1][: len(basis.vectors) - basis.count]
        loose[blockers], moved = False, True
        for place in np.searchsorted(members, blockers):
            basis.add(_unit_vector(len(members), place))
    return moved


def _svd(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    try:
        return linalg.svd(matrix, full_matrices=False, check_finite=False)  # type: ignore[no-any-return]
    except linalg.LinAlgError:
        # Divide and conquer fails on rare matrices, where the slower QR iteration does not.
        return linalg.svd(matrix, full_matrices=False, lapack_driver="gesvd")  # type: ignore[no-any-return]
