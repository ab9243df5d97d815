"""Polish's subproblem on a working set, and its Newton steps on a face of the box.

Each step ends in a ratio test, and lowers the objective. A variable that blocks it is pinned to its bound, exactly, and
the step continues without it. See Nocedal and Wright, "Numerical Optimization", sections 16.2 and 16.5.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg
from scipy.linalg import blas

from svmqp.gram.cholesky import cholesky
from svmqp.gram.held import OUTLIER_LENGTH
from svmqp.gram.operator import ROUNDING
from svmqp.gram.rows import squared_norms, without_empty_columns
from svmqp.inputs import Array, Floats, Indices, dense
from svmqp.qp.dual import UnboundedError
from svmqp.qp.scales import TINY, typical
from svmqp.runtime import Budget

if TYPE_CHECKING:
    from svmqp.qp.iterate.base import Iterate
    from svmqp.qp.iterate.features import FeatureIterate

# An SVD of this many multiplications takes about a millisecond, so its accuracy is always worth having.
CHEAP_SVD = 1e6
# After this many pins, a new factorisation is cheaper than extending the Schur complement.
MOST_PINS = 300
# Beside variables with a ridge, the others and any very long rows get this share of one.
# The step is then a proximal one, and nearly Newton's.
PROXIMAL = 1e-9


class WorkingSet(ABC):
    """`dual` holds the chosen variables; all others stay where they are."""

    def __init__(self, iterate: Iterate, variables: Indices, gradient: Floats, noise: Floats) -> None:
        self.iterate = iterate
        self.variables = variables
        self.dual = iterate.dual.select(variables)
        self.beta = iterate.beta[variables]
        self.gradient = gradient[variables]
        self.noise = noise[variables]

    def descend(self, members: Indices, budget: Budget) -> None:
        """Move to the optimum of the face where only `members` vary, or of a face of that."""
        face = _Face(self, members)
        self._step(face, budget)
        self.gradient[members] -= face.ridge * (face.beta - self.beta[members])
        self.beta[members] = face.beta

    @abstractmethod
    def _step(self, face: _Face, budget: Budget) -> None:
        """Move `face.beta`, and take K times the step from the gradient."""

    @abstractmethod
    def commit(self) -> None:
        """Move the iterate to the result."""


class KernelWorkingSet(WorkingSet):
    def __init__(self, iterate: Iterate, variables: Indices, gradient: Floats, noise: Floats) -> None:
        super().__init__(iterate, variables, gradient, noise)
        self.K = iterate.dual.gram.block(self.dual.rows, self.dual.rows)

    def _step(self, face: _Face, budget: Budget) -> None:
        members = face.members
        face.step_by_cholesky(self.K.take(members, 0).take(members, 1), budget)
        self.gradient -= self.K @ np.bincount(members, face.beta - self.beta[members], len(self.K))

    def commit(self) -> None:
        self.iterate.move(self.variables, self.beta)


class FeatureWorkingSet(WorkingSet):
    """Tracks w. It takes the SVD where that is cheap or `careful` asks for it, else the faster Cholesky."""

    iterate: FeatureIterate

    def __init__(self, iterate: FeatureIterate, variables: Indices, gradient: Floats, noise: Floats, careful: bool):
        super().__init__(iterate, variables, gradient, noise)
        self.features = iterate.gram.root(self.dual.rows)
        self.w = iterate.w.copy()
        self.path_length = 0.0
        self.careful = careful

    def _step(self, face: _Face, budget: Budget) -> None:
        features, used = without_empty_columns(self.features[face.members])
        count, width = features.shape
        svd_is_cheap = count * width * min(count, width) < max(CHEAP_SVD, count**2 * (count / 3 + width) / 12)
        fits_dense = 32 * count * width < budget.memory
        change = np.zeros(len(self.w))
        if fits_dense and (self.careful or svd_is_cheap):
            change[used] = face.steps_by_svd(dense(features), budget)
        else:
            features = dense(features) if fits_dense and width < 4 * count else features
            change[used] = face.step_by_cholesky(np.ascontiguousarray(dense(features @ features.T)), budget) @ features
        self.w += change
        self.path_length += face.path_length
        self.gradient -= self.features @ change

    def commit(self) -> None:
        self.iterate.move_with(self.variables, self.beta, self.w, self.path_length)


class _Face:
    """The `members` of a working set that a step may move. Those still `loose` have not been pinned.

    `sums` has a row for each sum constraint, which is 1 on its variables.
    """

    def __init__(self, working: WorkingSet, members: Indices) -> None:
        self.working = working
        self.members = members
        self.beta = working.beta[members]
        self.gradient = working.gradient[members]
        self.lower, self.upper = working.dual.lower[members], working.dual.upper[members]
        self.ridge = working.dual.ridge[members]
        self.sums = working.dual.members[members].T
        self.loose = np.ones(len(members), bool)
        self.path_length = 0.0

    def advance(self, direction: Array, longest: float) -> tuple[float, Indices]:
        """The ratio test: move along the direction as far as the box allows. Returns the length, and who blocked it."""
        bounds = np.where(direction > 0, self.upper, self.lower)
        room = np.where(direction != 0, (bounds - self.beta) / direction, np.inf)
        length = min(longest, room.min())
        if length == np.inf:
            variables = self.working.variables[self.members]
            raise UnboundedError(np.bincount(variables, direction, self.working.iterate.dual.size))
        blockers = np.flatnonzero(room <= length)
        self.beta = np.clip(self.beta + length * direction, self.lower, self.upper)
        self.beta[blockers] = bounds[blockers]
        self.loose[blockers] = False
        self.path_length += length * self.working.dual.magnitude[self.members] @ np.abs(direction)
        return length, blockers

    def _summing_to_zero(self, vector: Floats, shares: Floats | float) -> Floats:
        """The vector, with each group's sum taken from its entries in proportion to their shares."""
        sums = self.sums * shares
        result: Floats = vector - (self.sums @ vector / (sums.sum(axis=1) + TINY)) @ sums
        return result

    def step_by_cholesky(self, K: Floats, budget: Budget) -> Floats:
        """Descend with one factor LLᵀ of the face's block K, which it overwrites. Returns the step before rounding.

        In the coordinates Lᵀ·step, Newton's step is the gradient, projected to keep the sums and the pins.
        Where K is singular the jitter makes the step long in the flat directions, and the ratio test ends it.
        """
        size = len(K)
        L = cholesky(K, self.ridge)
        normals = _Basis(np.empty((0, size)))
        for indicator in self.sums:
            normals.add(blas.dtrsv(L, indicator, lower=1))
        gradient = blas.dtrsv(L, self._summing_to_zero(self.gradient, 1.0), lower=1)
        step = np.zeros(size)
        while normals.has_room():
            gradient = normals.remainder(gradient)
            direction = blas.dtrsv(L, gradient, lower=1, trans=1) * self.loose
            # An equal share of the rounding in the sums could be more than the whole β of a row with a tiny weight.
            direction = self._summing_to_zero(direction, np.abs(direction))
            length, blockers = self.advance(direction, 1.0)
            step += length * direction
            if length == 1 or budget.expired:
                break
            gradient *= 1 - length
            for blocker in blockers[:MOST_PINS]:
                normals.add(blas.dtrsv(L, np.eye(1, size, blocker)[0], lower=1))
        return step

    def steps_by_svd(self, features: Floats, budget: Budget) -> Floats:
        """Descend on the features themselves, never squaring their condition. Returns Δw."""
        change = np.zeros(features.shape[1])
        is_blocked = True
        while is_blocked and np.count_nonzero(self.loose) > self.sums[:, self.loose].any() and not budget.expired:
            before = self.beta
            step, is_blocked = self._svd_step(features)
            change += step
            self.gradient = self.gradient - features @ step - self.ridge * (self.beta - before)
        return change

    def _svd_step(self, features: Floats) -> tuple[Floats, bool]:
        """One factorisation's worth of descent. Returns Δw, and whether a variable blocked it."""
        loose = np.flatnonzero(self.loose)
        has_ridge = self.ridge[loose].any()
        scales = _row_scales(self.ridge[loose], features[loose])
        sums = self.sums[:, loose] * scales
        sums = sums[sums.any(axis=1)]
        sums /= np.linalg.norm(sums, axis=1, keepdims=True)

        def keeping_sums(columns: Floats) -> Floats:
            return columns - sums.T @ (sums @ columns)

        matrix = features[loose] * scales[:, None]
        gradient = keeping_sums(self.gradient[loose] * scales)
        left, values, right = _svd(keeping_sums(matrix))
        rank = min(np.count_nonzero(values > 4 * ROUNDING * np.linalg.norm(matrix)), len(loose) - len(sums))
        # Rounding tilts the vectors of small singular values towards the sums, so they are made orthogonal again.
        orthonormal, triangle = np.linalg.qr(np.hstack([sums.T, left[:, :rank]]))
        orthonormal *= np.sign(triangle.diagonal())
        left = orthonormal[:, len(sums) :]
        normals = _Basis(orthonormal.T)
        flat = normals.remainder(gradient)  # the part of the gradient that leaves w unchanged
        if not has_ridge and self._slide(loose, normals, flat, scales):
            return np.zeros(features.shape[1]), True
        amounts = (gradient @ left) / (values[:rank] ** 2 + has_ridge)
        direction = scales * keeping_sums(left @ amounts + has_ridge * flat)
        length = self.advance(np.bincount(loose, direction, len(self.beta)), 1.0)[0]
        return length * (amounts * values[:rank]) @ right[:rank], length < 1

    def _slide(self, loose: Indices, normals: _Basis, flat: Floats, scales: Floats) -> bool:
        """Follow the flat part of the gradient from bound to bound, as in a linear program. Says whether it moved."""
        noise = (
            scales * self.working.noise[self.members[loose]]
            + 8 * ROUNDING * np.abs(scales * self.gradient[loose]).max()
        )
        while normals.has_room():
            flat = normals.remainder(flat) * self.loose[loose]
            if flat @ flat <= np.abs(flat) @ noise / 2:
                break
            # An entry that is only rounding must not block a true ray.
            direction = np.where(np.abs(flat) > 64 * ROUNDING * np.abs(flat).max(), scales * flat, 0)
            for blocker in self.advance(np.bincount(loose, direction, len(self.beta)), np.inf)[1]:
                normals.add(1.0 * (loose == blocker))
        return not self.loose[loose].all()


class _Basis:
    """Orthonormal vectors, with room for `MOST_PINS` more."""

    def __init__(self, start: Floats) -> None:
        self.count, size = start.shape
        self.vectors = np.empty((min(self.count + MOST_PINS, size), size))
        self.vectors[: self.count] = start

    def has_room(self) -> bool:
        return bool(self.count < len(self.vectors))

    def remainder(self, vector: Floats) -> Floats:
        """The part of the vector orthogonal to the set. Projecting twice keeps it so under rounding."""
        vectors = self.vectors[: self.count]
        for _ in range(2):
            vector = vector - (vectors @ vector) @ vectors
        return vector

    def add(self, vector: Floats) -> None:
        rest = self.remainder(vector)
        length = np.linalg.norm(rest)
        if self.has_room() and length > ROUNDING * len(vector) * np.linalg.norm(vector):
            self.vectors[self.count] = rest / length
            self.count += 1


def _row_scales(ridge: Floats, features: Floats) -> Floats:
    """Factors for the rows that turn any ridge into the identity, or else keep a long row from drowning the rest."""
    lengths: Floats = np.sqrt(squared_norms(features))
    usual: float = typical(lengths)[0] or 1.0
    if not ridge.any():
        return np.asarray(1 / np.maximum(lengths / (OUTLIER_LENGTH * usual), 1))
    ridge = np.where(ridge > 0, ridge, PROXIMAL * min(usual**2, ridge[ridge > 0].min()))
    return np.maximum(ridge, PROXIMAL * lengths**2 * (lengths > OUTLIER_LENGTH * usual)) ** -0.5


def _svd(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    try:
        return np.linalg.svd(matrix, full_matrices=False)
    except linalg.LinAlgError:
        # Divide and conquer fails on rare matrices, where the slower QR iteration does not.
        return linalg.svd(matrix, full_matrices=False, lapack_driver="gesvd")  # type: ignore[no-any-return]
