"""The Newton system (I + Σ rateⱼ aⱼaⱼᵀ) d = g over the variables inside their box, with a = (x, group).

The identity covers w only. Narrow data keeps the matrix and updates it; wide data never forms it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from itertools import pairwise

import numpy as np
from scipy.linalg import lapack

from svmqp.gram.rows import row_arrays, spans
from svmqp.inputs import Array, Floats, Indices, Mask, Matrix
from svmqp.qp.cholesky import cholesky
from svmqp.qp.dual import StandardDual
from svmqp.runtime.jit import compiled

# Up to this many features, factoring the matrix costs less than conjugate gradients.
NARROW = 1000
# An offset with no variable inside its box has no curvature; this much lets the line search find its step.
OFFSET_CURVATURE = 1e-9
# Rows are copied this many values at a time, which stays in cache.
CHUNK_ENTRIES = 1 << 16
# An inexact Newton step needs only this relative residual, and gets at most this many iterations.
CG_ACCURACY, CG_STEPS = 1e-2, 200


@compiled
def _add_outer_products(
    H: Floats, starts: Array, columns: Array, values: Array, rows: Indices, weights: Floats
) -> None:
    """The lower triangle of Σ weight · xxᵀ over sparse rows with ascending columns."""
    for k, row in enumerate(rows):
        first = np.uintp(starts[row])
        for p in range(first, np.uintp(starts[row + 1])):
            line, scaled = H[np.uintp(columns[p])], weights[k] * values[p]
            for q in range(first, p + np.uintp(1)):
                line[np.uintp(columns[q])] += scaled * values[q]


@compiled
def _add_rows(result: Floats, starts: Array, columns: Array, values: Array, rows: Indices, coef: Floats) -> None:
    for k, row in enumerate(rows):
        weight = coef[k]
        if len(columns):
            for p in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
                result[np.uintp(columns[p])] += weight * values[p]
        else:
            first = np.uintp(starts[row])
            for column in range(np.uintp(starts[row + 1] - starts[row])):
                result[column] += weight * values[first + column]


@compiled
def _mirrored(lower: Floats) -> Floats:
    """The symmetric matrix with this lower triangle."""
    result = np.empty_like(lower)
    for i in range(len(lower)):
        for j in range(i + 1):
            result[i, j] = result[j, i] = lower[i, j]
    return result


class Curvature(ABC):
    is_exact: bool

    def __init__(self, features: Matrix, dual: StandardDual) -> None:
        self.features, self.dual, self.width = features, dual, features.shape[1]
        self.arrays = row_arrays(features)

    def combine(self, rows: Indices, coef: Floats) -> Floats:
        """Σ coef · a over these variables, in ascending order."""
        result = np.zeros(self.width + len(self.dual.totals))
        _add_rows(result, *self.arrays, rows, coef)
        for k, span in enumerate(self._spans(rows)):
            result[self.width + k] = coef[span].sum()
        return result

    def _spans(self, rows: Indices) -> list[slice]:
        """For each sum constraint, where its variables are among these."""
        return [slice(*span) for span in pairwise(rows.searchsorted(self.dual.edges))][: len(self.dual.totals)]

    @abstractmethod
    def solve(self, inside: Mask, rate: Floats, right: Floats) -> Floats: ...


class _Factored(Curvature):
    is_exact = True

    def __init__(self, features: Matrix, dual: StandardDual) -> None:
        super().__init__(features, dual)
        self.rate: Floats | None = None
        self.inside = np.zeros(dual.size, bool)
        self.H = np.zeros((self.width + len(dual.totals),) * 2)

    def _add(self, rows: Indices, weights: Floats) -> None:
        X, width, H = self.features, self.width, self.H
        if isinstance(X, np.ndarray):
            for chunk in spans(len(rows), max(256, CHUNK_ENTRIES // width)):
                part = X[rows[chunk]]
                H[:width, :width] += (part.T * weights[chunk]) @ part
        else:
            _add_outer_products(H, *self.arrays, rows, weights)
        for k, members in enumerate(self._spans(rows)):
            H[width + k] += self.combine(rows[members], weights[members])

    def solve(self, inside: Mask, rate: Floats, right: Floats) -> Floats:
        changed = np.flatnonzero(inside != self.inside)
        if rate is not self.rate or len(changed) >= np.count_nonzero(inside):
            self.H[:], changed = 0, np.flatnonzero(inside)
        self.rate, self.inside = rate, inside
        self._add(changed, np.where(inside[changed], rate[changed], -rate[changed]))
        ridge = np.ones(len(right))
        ridge[self.width :] = OFFSET_CURVATURE * rate.max()
        triangle = cholesky(_mirrored(self.H), ridge)
        return lapack.dpotrs(triangle, right, lower=1)[0]  # type: ignore[no-any-return]


class _Iterative(Curvature):
    is_exact = False

    def solve(self, inside: Mask, rate: Floats, right: Floats) -> Floats:
        from scipy.sparse.linalg import LinearOperator, cg

        rows, width = np.flatnonzero(inside), self.width
        X, weights, members = self.features[rows], rate[rows], self.dual.members[rows]
        floor = np.ones(len(right))
        floor[width:] = OFFSET_CURVATURE * rate.max()

        def times(z: Floats) -> Floats:
            coef = weights * (X @ z[:width] + members @ z[width:])
            return np.asarray(floor * z + np.concatenate([coef @ X, coef @ members]))

        shape = (len(right), len(right))
        return np.asarray(cg(LinearOperator(shape, times, dtype=float), right, rtol=CG_ACCURACY, maxiter=CG_STEPS)[0])


def curvature_for(features: Matrix, dual: StandardDual) -> Curvature:
    return _Factored(features, dual) if features.shape[1] <= NARROW else _Iterative(features, dual)
