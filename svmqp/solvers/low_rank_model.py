"""A dual in which every variable has a ridge, with K replaced by LLᵀ for the step from a point β.

Its primal has the unknowns z = (offsets, Δw), with Δw in the coordinates of L, and semismooth Newton steps solve it.
Each variable responds with its `level`, β + (gradient − offset − L·Δw) / ridge, clipped to its box.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import blas

from svmqp.gram.cholesky import cholesky
from svmqp.gram.low_rank import fill_factor
from svmqp.gram.rows import spans
from svmqp.inputs import Floats, Indices, Mask
from svmqp.qp.dual import StandardDual
from svmqp.runtime import Budget, spread
from svmqp.solvers.curvature import OFFSET_CURVATURE
from svmqp.solvers.lagrangian import INNER_ACCURACY, MOST_STEPS
from svmqp.solvers.line_search import line_search
from svmqp.solvers.row_loops import halves

# A rank-one update is skipped if the cosine between the step and the model's error is below this.
LEAST_COSINE = 1e-3


class LowRankModel:
    """`columns` holds the sums' indicators, then L, and then room for `spare` updates.

    `H` is their weighted Gram matrix over the variables `inside` their box, and `triangle` factors H + `floor`.
    """

    def __init__(self, dual: StandardDual, beta: Floats, missing: Floats, rank: int, spare: int, budget: Budget):
        self.dual, self.beta, self.sums = dual, beta, len(missing)
        width, self.totals = self.sums + rank + spare, missing + beta @ dual.members
        self.columns = np.empty((dual.size, width), dual.gram.block(dual.rows[:1], dual.rows[:1]).dtype)
        self.columns[:, : self.sums] = dual.members
        self.rank = self.sums + fill_factor(dual.gram, dual.rows, self.columns[:, self.sums : width - spare], budget)
        self.z, self.floor, self.H = np.zeros(width), np.ones(width), np.zeros((width, width))
        self.floor[: self.sums] = OFFSET_CURVATURE / dual.ridge.min()
        self.inside = np.zeros(dual.size, bool)
        self.triangle: Floats = np.diag(self.floor**0.5).T

    def mean_remainder(self) -> float:
        """The mean diagonal of K − LLᵀ, in ridges. The steps needed grow as its root."""
        L = self.columns[:, self.sums : self.rank]
        return float(np.mean((self.dual.gram.diagonal[self.dual.rows] - np.einsum("ij,ij->i", L, L)) / self.dual.ridge))

    def set_gradient(self, gradient: Floats) -> None:
        """Take this as the true gradient at β."""
        dual, is_free, z = self.dual, self.dual.is_free(self.beta), self.z.copy()
        # The offsets are large beside late steps, so they stay out of float32.
        offsets = (gradient * is_free) @ dual.members / np.maximum(is_free @ dual.members, 1)
        z[: self.sums] = 0
        self.level = self.beta + (gradient - dual.members @ offsets - self._times(z)) / dual.ridge

    def advance(self) -> tuple[Floats, Floats]:
        """Move β to the model's optimum. Returns the step, and LLᵀ times it."""
        dual, z, sums, rate = self.dual, self.z, self.sums, 1 / self.dual.ridge
        lower, upper = dual.lower - self.beta, dual.upper - self.beta
        for count in range(MOST_STEPS + 1):
            response = np.clip(self.level, dual.lower, dual.upper)
            pull = self._transposed_times(step := response - self.beta)
            descent = np.append(response @ dual.members - self.totals, pull[sums:] - z[sums:])
            is_solved = count and not descent @ self._solve(descent) > INNER_ACCURACY * (step**2 @ dual.ridge)
            if is_solved or count == MOST_STEPS:
                break
            self._follow(response == self.level)
            change, slope = self._times(direction := self._solve(descent)), -float(descent @ direction)
            linear, quadratic = float(step @ change) + slope, float(direction[sums:] @ direction[sums:])
            length = line_search(self.level - self.beta, rate, change, lower, upper, linear, quadratic, slope)
            z += length * direction
            self.level -= length * rate * change
        self.beta, pull[:sums] = response, 0
        z -= pull
        return step, self._times(pull)

    def learn(self, step: Floats, error: Floats) -> bool:
        """Add the column that makes up the `error` of the last step's product, unless that is mostly rounding."""
        if not (curvature := step @ error) > LEAST_COSINE * np.linalg.norm(step) * np.linalg.norm(error):
            return False
        k, self.rank = self.rank, self.rank + 1
        self.columns[:, k] = column = error / curvature**0.5
        self.H[k] = self.H[:, k] = border = self._transposed_times(column * self.inside / self.dual.ridge)
        row = blas.dtrsv(self.triangle, border, lower=1)[:k]
        self.triangle[k, :k], self.triangle[k, k] = row, max(1 + border[k] - row @ row, 1) ** 0.5
        self.z[k] = -(curvature**0.5)  # which leaves every level as it is
        return True

    def _times(self, z: Floats) -> Floats:
        """Both products are scaled on the way, so that float32 cannot underflow."""
        A, size, result = self.columns[:, : self.rank], float(np.abs(z).max()), np.zeros(self.dual.size)

        def multiply(part: slice) -> None:
            result[part] = A[part] @ (z[: self.rank] / size).astype(A.dtype)

        spread(multiply, halves(len(A)) if size else [])
        return size * result

    def _transposed_times(self, v: Floats) -> Floats:
        A, size, result = self.columns[:, : self.rank], float(np.abs(v).max()), np.zeros((2, len(self.z)))

        def multiply(k: int) -> None:
            part = halves(len(A))[k]
            result[k, : self.rank] = (v[part] / size).astype(A.dtype) @ A[part]

        spread(multiply, (0, 1) if size else ())
        return np.asarray(size * result.sum(axis=0))

    def _follow(self, inside: Mask) -> None:
        if (inside != self.inside).any():
            self._add(np.flatnonzero(inside & ~self.inside), np.add)
            self._add(np.flatnonzero(self.inside & ~inside), np.subtract)
            self.inside, self.triangle = inside, cholesky(self.H.copy(), self.floor)

    def _add(self, variables: Indices, accumulate: np.ufunc) -> None:
        H, sums = self.H[: self.rank, : self.rank], {}
        parts = [variables[span] for span in spans(len(variables), max(self.rank, len(variables) // 4 + 1))]

        def multiply(k: int) -> None:
            block = self.columns[parts[k], : self.rank]
            block *= (self.dual.ridge[parts[k], None] ** -0.5).astype(block.dtype)
            sums[k] = block.T @ block

        spread(multiply, range(len(parts)))
        for k in range(len(parts)):
            accumulate(H, sums[k], out=H)

    def _solve(self, right: Floats) -> Floats:
        return np.asarray(blas.dtrsv(self.triangle, blas.dtrsv(self.triangle, right, lower=1), lower=1, trans=1))
