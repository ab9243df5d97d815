"""The Newton system (I + scale · Σ weightⱼ aⱼaⱼᵀ) d = g over the variables inside their box, with a = (x, group).

The identity covers w only. Narrow data keeps the sum and updates it; wide data never forms it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import blas

from svmqp.gram.cholesky import try_cholesky
from svmqp.gram.operator import ROUNDING
from svmqp.gram.rows import spans
from svmqp.inputs import Floats, Indices, Matrix
from svmqp.qp.iterate.base import LARGEST_BLOCK
from svmqp.runtime import spread
from svmqp.runtime.jit import compiled
from svmqp.solvers.row_loops import Rows, halves

if TYPE_CHECKING:
    from svmqp.solvers.lagrangian import Variables

# Up to this many features, a factorisation is so quick that no other method is tried first.
NARROW = 1000
# An offset with no variable inside its box has no curvature; this much lets the line search find its step.
OFFSET_CURVATURE = 1e-9
# Dense rows are copied this many values at a time, which stays in cache.
CHUNK_ENTRIES = 1 << 16
# From this many multiplications, a sum of outer products repays a second thread.
THREADS_FROM = 2e7
# An inexact Newton step needs only this relative residual, and gets at most this many iterations.
CG_ACCURACY, CG_STEPS = 1e-2, 200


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
def _weighted_rows(X: Rows, rows: Indices, groups: Indices, weights: Floats, size: int) -> Floats:
    """√|weight| · a for each of these dense rows."""
    result = np.empty((len(rows), size))
    for k in range(len(rows)):
        first, root = np.uintp(rows[k] * X.width), np.sqrt(abs(weights[k]))
        for column in range(np.uintp(X.width)):
            result[k, column] = root * X.values[first + column]
        for column in range(X.width, size):
            result[k, column] = root if column == X.width + groups[k] else 0.0
    return result


class Curvature(ABC):
    is_exact: bool

    def __init__(self, features: Matrix, X: Rows, size: int) -> None:
        self.features, self.X, self.floor = features, X, np.ones(size)

    @abstractmethod
    def update(self, variables: Variables, changed: Indices, amounts: Floats, inside: int) -> None:
        """These variables' weights have changed by these amounts, and `inside` of all now have one."""

    def rescale(self, scale: float, stiffest: float) -> None:
        self.scale = scale
        self.floor[self.X.width :] = OFFSET_CURVATURE * stiffest

    @abstractmethod
    def solve(self, variables: Variables, right: Floats) -> Floats: ...


class _Factored(Curvature):
    is_exact = True

    def __init__(self, features: Matrix, X: Rows, size: int) -> None:
        super().__init__(features, X, size)
        self.H, self.triangle, self.largest_trace = np.zeros((size, size)), np.zeros((size, size)), 0.0
        # The scale and the floor in `triangle`, while that is of the present sum.
        self.factored_at: tuple[float, float] | None = None

    def update(self, variables: Variables, changed: Indices, amounts: Floats, inside: int) -> None:
        if not len(changed):
            return
        self.factored_at = None
        if len(changed) < inside:
            self._add(variables, changed, amounts)
            trace = self.H.trace()
            self.largest_trace = max(self.largest_trace, trace)
            if 4 * trace >= self.largest_trace:  # else the rows that have left would leave too much rounding
                return
        self.H[:], everyone = 0, variables.weight.nonzero()[0]
        self._add(variables, everyone, variables.weight[everyone])
        self.largest_trace = self.H.trace()

    def _add(self, variables: Variables, chosen: Indices, weights: Floats) -> None:
        rows, groups, size = variables.rows[chosen], variables.group[chosen], len(self.H)
        if len(self.X.columns) or len(rows) * size**2 < CHUNK_ENTRIES:
            return _add_outer_products(self.H, self.X, rows, groups, weights)
        parts = halves(len(rows)) if len(rows) * size**2 > THREADS_FROM else [slice(0, len(rows))]
        sums = [self.H, *(np.zeros_like(self.H) for _ in parts[1:])]

        def add_part(k: int) -> None:
            for sign, accumulate in ((1, np.add), (-1, np.subtract)):
                members = parts[k].start + (sign * weights[parts[k]] > 0).nonzero()[0]
                for span in spans(len(members), max(512, CHUNK_ENTRIES // size)):
                    some = members[span]
                    block = _weighted_rows(self.X, rows[some], groups[some], weights[some], size)
                    accumulate(sums[k], block.T @ block, out=sums[k])

        spread(add_part, range(len(parts)))
        for other in sums[1:]:
            self.H += other
        return None

    def _factor(self) -> None:
        self.factored_at = self.scale, self.floor[-1]
        diagonal, jitter = np.abs(self.scale * self.H.diagonal()) + self.floor, ROUNDING * (4 + len(self.H) / 4)
        while True:
            np.fill_diagonal(np.multiply(self.H, self.scale, out=self.triangle), diagonal * (1 + jitter))
            if not try_cholesky(self.triangle)[1] or jitter >= 1:
                return
            jitter *= 100

    def solve(self, variables: Variables, right: Floats) -> Floats:
        if self.factored_at != (self.scale, self.floor[-1]):
            self._factor()
        lower = self.triangle.T
        return blas.dtrsv(lower, blas.dtrsv(lower, right, lower=1), lower=1, trans=1)  # type: ignore[no-any-return]


class _Iterative(Curvature):
    is_exact = False

    def update(self, variables: Variables, changed: Indices, amounts: Floats, inside: int) -> None:
        pass

    def solve(self, variables: Variables, right: Floats) -> Floats:
        from scipy.sparse.linalg import LinearOperator, cg

        inside, width = variables.weight.nonzero()[0], self.X.width
        X, weights = self.features[variables.rows[inside]], self.scale * variables.weight[inside]
        members = 1.0 * (variables.group[inside, None] == np.arange(len(right) - width))

        def times(z: Floats) -> Floats:
            coef = weights * (X @ z[:width] + members @ z[width:])
            return np.asarray(self.floor * z + np.concatenate([coef @ X, coef @ members]))

        shape = (len(right), len(right))
        return np.asarray(cg(LinearOperator(shape, times, dtype=float), right, rtol=CG_ACCURACY, maxiter=CG_STEPS)[0])


def curvature_for(features: Matrix, X: Rows, size: int, memory: float) -> Curvature:
    return (_Factored if can_factor(X.width, memory) else _Iterative)(features, X, size)


def can_factor(width: int, memory: float) -> bool:
    """The sum, its factor and two partial sums must fit."""
    return width <= NARROW or (width <= LARGEST_BLOCK and 32 * width**2 <= memory)
