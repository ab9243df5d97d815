"""Rational arithmetic: reading numbers as Fractions, and linear algebra on them by FLINT."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from numbers import Rational
from typing import TYPE_CHECKING, Any

import numpy as np

from svmqp.inputs import Array, Floats, Indices, Matrix, dense
from svmqp.migration import public

if TYPE_CHECKING:
    from svmqp.kernels.base import Kernel

Reader = Callable[[Any], Fraction]

# p/q is simple if |p|·q is at most this. About 2·10⁷ of the 2⁵² floats between two powers of 2 are then the nearest
# to a simple fraction, so a random float is taken for one once in 2·10⁸ times.
SIMPLE_FRACTION = 10**8


def binary_fraction(number: Any) -> Fraction:
    """The value that float64 holds for a number."""
    return Fraction(float(number))


def decimal_fraction(number: Any) -> Fraction:
    """The number that was meant: 0.1 is 1/10, 0.333 is 333/1000, and the float nearest to ⅓ is ⅓."""
    if isinstance(number, Rational):
        return Fraction(int(number.numerator), int(number.denominator))
    decimal = Fraction(int(number) if isinstance(number, np.bool_) else str(number))
    if not isinstance(number, float) or abs(decimal.numerator) * decimal.denominator <= SIMPLE_FRACTION:
        return decimal
    simple = decimal.limit_denominator(int(math.sqrt(SIMPLE_FRACTION / max(abs(number), 1 / SIMPLE_FRACTION))) + 1)
    is_meant = float(simple) == number and abs(simple.numerator) * simple.denominator <= SIMPLE_FRACTION
    return simple if is_meant else decimal


def fractions(values: Array, read: Reader) -> Array:
    return np.array([read(value) for value in values.flat], dtype=object).reshape(values.shape)


def _to_flint(matrix: Array) -> Any:
    import flint

    return flint.fmpq_mat(*matrix.shape, [flint.fmpq(x.numerator, x.denominator) for x in matrix.flat])


def _from_flint(matrix: Any) -> Array:
    entries = [Fraction(int(x.p), int(x.q)) for x in matrix.entries()]
    return np.array(entries, dtype=object).reshape(matrix.nrows(), matrix.ncols())


def exact_product(A: Array, B: Array) -> Array:
    """A @ B, where B is a matrix or a vector."""
    if B.ndim == 1:
        return exact_product(A, B[:, None])[:, 0]
    return _from_flint(_to_flint(A) * _to_flint(B))


def exact_solve(A: Array, right: Array) -> Array:
    return _from_flint(_to_flint(A).solve(_to_flint(right[:, None])))[:, 0]


def echelon(A: Array) -> tuple[Array, Indices]:
    """The non-zero rows of A's reduced row echelon form, and their pivot columns."""
    reduced, rank = _to_flint(A).rref()
    rows = _from_flint(reduced)[:rank]
    return rows, np.argmax(rows != 0, axis=1) if rank else np.zeros(0, np.intp)


def is_exactly_semidefinite(K: Array) -> bool:
    """A symmetric matrix is PSD when the coefficients of its characteristic polynomial alternate in sign."""
    coefficients = _to_flint(K).charpoly().coeffs()
    return all(c * (-1) ** k >= 0 for k, c in enumerate(reversed(coefficients)))


class ExactGram:
    """The Gram matrix of rows given in Fractions. It keeps the columns that it has computed."""

    def __init__(self, X: Array, kernel: Kernel, linear: bool) -> None:
        self.X, self.kernel, self.linear = X, kernel, linear
        self.size = len(X)
        self._columns: dict[int, Array] = {}

    def block(self, rows: Indices, cols: Indices) -> Array:
        if self.linear:
            return self.kernel.exact_block(self.X, rows, cols)
        missing = np.array(sorted(set(map(int, cols)) - set(self._columns)), dtype=np.intp)
        computed = self.kernel.exact_block(self.X, missing, np.arange(self.size))
        self._columns.update(zip(missing.tolist(), computed, strict=True))
        columns = np.array([self._columns[col][rows] for col in cols], dtype=object)
        return columns.reshape(len(cols), len(rows)).T

    @cached_property
    def diagonal(self) -> Array:
        return np.array([self.kernel.exact_block(self.X, row, row)[0, 0] for row in np.arange(self.size)[:, None]])

    def weights(self, cols: Indices, coef: Array) -> Array:
        return exact_product(self.X[cols].T, coef)

    def product(self, cols: Indices, coef: Array) -> Array:
        if self.linear:
            return exact_product(self.X, self.weights(cols, coef))
        return exact_product(self.block(np.arange(self.size), cols), coef)


@public("svmqp")
@dataclass(frozen=True, eq=False)
class ExactSum:
    """x ↦ Σ coefᵢ K(xᵢ, x) + b in rationals, rounded once: for sums that would cancel in float64."""

    kernel: Kernel
    support: Indices
    points: Array
    coef: Array
    b: Fraction

    def __call__(self, X: Matrix) -> Floats:
        if self.kernel.takes_gram:
            block = fractions(dense(X)[:, self.support], binary_fraction)
        else:
            stacked = np.vstack([self.points, fractions(dense(X), binary_fraction)])
            old, new = np.split(np.arange(len(stacked)), [len(self.points)])
            block = self.kernel.exact_block(stacked, new, old)
        return np.asarray(exact_product(block, self.coef) + self.b, dtype=np.float64)
