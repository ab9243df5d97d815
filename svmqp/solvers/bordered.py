"""One Cholesky factor for a run of systems whose sets of variables differ by a few."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from svmqp.gram.cholesky import cholesky
from svmqp.inputs import Floats, Indices, Mask
from svmqp.qp.dual import StandardDual
from svmqp.runtime import blas

# A factor takes variables in, and holds others at zero, until those are this share of it. Then a new one is cheaper.
SPARE_SHARE = 0.3


class BorderedFactor:
    """Solves (K + ridge)x + Σ offset = right, with each group's Σx given, on the variables `inside`.

    A variable that enters adds a row to the factor L. One that leaves gets the constraint x = 0, which is kept, like
    the sums, through the Schur complement of `solved` = L⁻¹ (the constraints' columns).
    """

    def __init__(self, dual: StandardDual, ridge: Floats, inside: Mask) -> None:
        self.dual, self.ridge, self.variables = dual, ridge, np.flatnonzero(inside)
        count, rows = len(self.variables), dual.rows[self.variables]
        self.spare = 16 + int(SPARE_SHARE * count)
        self.L = np.empty((count + self.spare,) * 2, order="F")
        self.L[:count, :count] = cholesky(dual.gram.block(rows, rows), ridge[self.variables])
        self.places = np.full(dual.size, -1)
        self.places[self.variables] = np.arange(count)
        self.held: Indices = self.variables[:0]
        self.solved = self._forward(dual.members[self.variables])

    def _forward(self, columns: Floats, transposed: bytes = b"N") -> Floats:
        result, count = np.array(columns, float, order="F"), len(self.variables)
        if result.ndim == 1:
            blas.call("dtrsv", b"L", transposed, b"N", count, self.L, len(self.L), result, 1)
        elif result.size:
            blas.call(
                "dtrsm", b"L", b"L", transposed, b"N", count, result.shape[1], 1.0, self.L, len(self.L), result, count
            )
        return result

    def follow(self, inside: Mask) -> bool:
        """Change to this set of variables, unless a new factor would be cheaper."""
        entering, held = np.flatnonzero(inside & (self.places < 0)), self.variables[~inside[self.variables]]
        if len(self.variables) + len(entering) > len(self.L) or len(held) > self.spare:
            return False
        sums = len(self.dual.totals)
        stays, leaving = ~inside[self.held], np.setdiff1d(held, self.held, assume_unique=True)
        units = np.zeros((len(self.variables), len(leaving)))
        units[self.places[leaving], np.arange(len(leaving))] = 1
        self.solved = np.hstack([self.solved[:, :sums], self.solved[:, sums:][:, stays], self._forward(units)])
        self.held = np.concatenate([self.held[stays], leaving])
        if len(entering):
            self._append(entering)
        return True

    def _append(self, entering: Indices) -> None:
        dual, count = self.dual, len(self.variables)
        rows, new = dual.rows[entering], slice(count, count + len(entering))
        border = self._forward(dual.gram.block(rows, dual.rows[self.variables]).T).T
        corner = cholesky(dual.gram.block(rows, rows) - border @ border.T, self.ridge[entering])
        self.L[new, :count], self.L[new, new] = border, corner
        columns = np.hstack([dual.members[entering], np.zeros((len(entering), len(self.held)))]) - border @ self.solved
        self.solved = np.vstack([self.solved, lapack.dtrtrs(corner, columns, lower=1)[0] if columns.size else columns])
        self.places[entering], self.variables = np.arange(new.start, new.stop), np.append(self.variables, entering)

    def solve(self, right: Floats, sums: Floats) -> tuple[Floats, Floats]:
        """x for every variable, which is 0 outside, and the offsets."""
        x, forward = np.zeros(self.dual.size), self._forward(right[self.variables])
        multipliers = self.solved.T @ forward - np.append(sums, np.zeros(len(self.held)))
        if len(multipliers):
            schur = cholesky(np.ascontiguousarray(self.solved.T @ self.solved), np.zeros(len(multipliers)))
            multipliers = lapack.dpotrs(schur, multipliers, lower=1)[0]
        x[self.variables] = self._forward(forward - self.solved @ multipliers, b"T")
        x[self.held] = 0
        return x, multipliers[: len(sums)]
