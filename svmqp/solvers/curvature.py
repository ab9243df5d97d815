"""The augmented Lagrangian on explicit features, where z is w and then the offsets.

Its Hessian is I + scale · Σ weightⱼ aⱼaⱼᵀ over the variables inside their box, with a = (x, group).
The identity covers w only. Narrow data keeps the sum and updates it; wide data never forms it.
"""

from __future__ import annotations

from abc import abstractmethod

import numpy as np
from scipy.linalg import blas

from svmqp.gram.cholesky import try_cholesky
from svmqp.gram.operator import ROUNDING
from svmqp.gram.rows import spans
from svmqp.inputs import Floats, Indices, Matrix
from svmqp.qp.dual import StandardDual
from svmqp.qp.face import LARGEST_BLOCK
from svmqp.runtime.jit import compiled
from svmqp.solvers.lagrangian import Lagrangian, Proximal, Step, Variables
from svmqp.solvers.row_loops import Rows, multiply

# Up to this many features, a factorisation is so quick that no other method is tried first.
NARROW = 1000
# An offset with no variable inside its box has no curvature; this much lets the line search find its step.
OFFSET_CURVATURE = 1e-9
# Dense rows are copied this many values at a time, which stays in cache.
CHUNK_ENTRIES = 1 << 16
# An inexact Newton step needs only this relative residual, and gets at most this many iterations.
CG_ACCURACY = 1e-2
CG_STEPS = 200


@compiled
def _add_outer_products(H: Floats, X: Rows, rows: Indices, groups: Indices, weights: Floats) -> None:
    """Add to the upper triangle. Sparse rows have ascending columns."""
    for k in range(len(rows)):
        first, end = np.uintp(X.starts[rows[k]]), np.uintp(X.starts[rows[k] + 1])
        last = X.width + groups[k]
        for p in range(first, end):
            column = np.uintp(X.columns[p]) if len(X.columns) else p - first
            scaled = weights[k] * X.values[p]
            if len(X.columns):
                for q in range(p, end):
                    H[column, np.uintp(X.columns[q])] += scaled * X.values[q]
            else:
                for q in range(p, end):
                    H[column, q - first] += scaled * X.values[q]
            if last < len(H):
                H[column, last] += scaled
        if last < len(H):
            H[last, last] += weights[k]


@compiled
def _weighted_rows(X: Rows, rows: Indices, groups: Indices, weights: Floats, result: Floats) -> None:
    """√|weight| · a for each of these dense rows."""
    for k in range(len(rows)):
        first = np.uintp(rows[k] * X.width)
        root = np.sqrt(abs(weights[k]))
        for column in range(np.uintp(X.width)):
            result[k, column] = root * X.values[first + column]
        for column in range(X.width, result.shape[1]):
            result[k, column] = root if column == X.width + groups[k] else 0.0


class FeatureLagrangian(Lagrangian):
    """`floor` is the Hessian's diagonal with no variable inside its box."""

    def __init__(self, dual: StandardDual, features: Matrix) -> None:
        super().__init__(dual, features)
        self.features = features
        self.z = np.zeros(len(self.combination))
        self.floor = np.ones(len(self.z))

    def values(self, rows: Indices, group: Indices, z: Floats) -> Floats:
        """w·x + b for these variables."""
        result = np.empty(len(rows))
        multiply(self.X, rows, self.edges(group), z, result)
        return result

    def rescale(self, scale: float, largest_rate: float) -> None:
        self.scale = scale
        self.floor[self.X.width :] = OFFSET_CURVATURE * largest_rate

    def newton_step(self, v: Variables, proximal: Proximal) -> Step:
        width = self.X.width
        descent = self.combination.copy()
        descent[:width] -= self.z[:width]
        direction = self.solve(v, descent)
        change = self.values(v.rows, v.group, direction)
        return Step(direction, change, float(direction[:width] @ direction[:width]), float(descent @ direction))

    @abstractmethod
    def solve(self, v: Variables, right: Floats) -> Floats:
        """The inverse of the Hessian, times `right`."""


class _Factored(FeatureLagrangian):
    """`H` is the upper triangle of the sum."""

    def __init__(self, dual: StandardDual, features: Matrix) -> None:
        super().__init__(dual, features)
        self.H, self.triangle = np.zeros((2, len(self.z), len(self.z)))
        self.largest_trace = 0.0
        # The scale and the floor in `triangle`, while that is of the present sum.
        self.factored_at: tuple[float, float] | None = None

    def reweigh(self, v: Variables, changed: Indices, amounts: Floats, inside: int) -> None:
        if not len(changed):
            return
        self.factored_at = None
        if len(changed) < inside:
            self._add(v, changed, amounts)
            trace = self.H.trace()
            self.largest_trace = max(self.largest_trace, trace)
            if 4 * trace >= self.largest_trace:  # else the rows that have left would leave too much rounding
                return
        self.H[:] = 0
        everyone = (v.weight != 0).nonzero()[0]
        self._add(v, everyone, v.weight[everyone])
        self.largest_trace = self.H.trace()

    def _add(self, v: Variables, chosen: Indices, weights: Floats) -> None:
        rows, groups = v.rows[chosen], v.group[chosen]
        size = len(self.H)
        if len(self.X.columns) or len(rows) * size**2 < CHUNK_ENTRIES:
            _add_outer_products(self.H, self.X, rows, groups, weights)
            return
        for sign in 1, -1:
            members = (sign * weights > 0).nonzero()[0]
            for span in spans(len(members), max(512, CHUNK_ENTRIES // size)):
                some = members[span]
                block = np.empty((len(some), size))
                _weighted_rows(self.X, rows[some], groups[some], weights[some], block)
                blas.dsyrk(sign, block.T, 1, self.H.T, lower=1, overwrite_c=1)

    def _factor(self) -> None:
        self.factored_at = self.scale, self.floor[-1]
        diagonal = np.abs(self.scale * self.H.diagonal()) + self.floor
        jitter = ROUNDING * (4 + len(self.H) / 4)
        while True:
            np.fill_diagonal(np.multiply(self.H, self.scale, out=self.triangle), diagonal * (1 + jitter))
            if not try_cholesky(self.triangle)[1] or jitter >= 1:
                return
            jitter *= 100

    def solve(self, v: Variables, right: Floats) -> Floats:
        if self.factored_at != (self.scale, self.floor[-1]):
            self._factor()
        lower = self.triangle.T
        solution: Floats = blas.dtrsv(lower, blas.dtrsv(lower, right, lower=1), lower=1, trans=1)
        return solution


class _Iterative(FeatureLagrangian):
    """Solves by conjugate gradients."""

    is_exact = False

    def solve(self, v: Variables, right: Floats) -> Floats:
        from scipy.sparse.linalg import LinearOperator, cg

        width = self.X.width
        inside = v.weight.nonzero()[0]
        X = self.features[v.rows[inside]]
        weights = self.scale * v.weight[inside]
        members = 1.0 * (v.group[inside, None] == np.arange(len(right) - width))

        def times(z: Floats) -> Floats:
            coef = weights * (X @ z[:width] + members @ z[width:])
            return np.asarray(self.floor * z + np.append(coef @ X, coef @ members))

        hessian = LinearOperator((len(right), len(right)), times, dtype=float)
        return np.asarray(cg(hessian, right, rtol=CG_ACCURACY, maxiter=CG_STEPS)[0])


def lagrangian_for(dual: StandardDual, features: Matrix, memory: float) -> FeatureLagrangian:
    return (_Factored if can_factor(features.shape[1], memory) else _Iterative)(dual, features)


def can_factor(width: int, memory: float) -> bool:
    """The sum, its factor and a product of rows must fit."""
    return width <= NARROW or (width <= LARGEST_BLOCK and 32 * width**2 <= memory)
