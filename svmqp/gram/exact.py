"""Arithmetic beyond float64, by FLINT: reading numbers as Fractions, and kernel values exactly or in balls."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from fractions import Fraction
from functools import cached_property
from numbers import Rational
from threading import RLock
from typing import Any

import numpy as np
from flint import arb, arb_mat, ctx, fmpq, fmpq_mat
from scipy import linalg

from svmqp import verify
from svmqp.gram.computed import Kernel
from svmqp.inputs import Array, Floats, Indices, Matrix, dense
from svmqp.runtime.saving import public
from svmqp.verify import Variable

Reader = Callable[[Any], Fraction]

# p/q is simple if |p|·q is at most this. About 2·10⁷ of the 2⁵² floats between two powers of 2 are then the nearest
# to a simple fraction, so a random float is taken for one once in 2·10⁸ times.
SIMPLE_FRACTION = 10**8
# The precisions that are tried in turn, in bits.
PRECISIONS = (128, 256, 512, 1024, 2048)
# The kernels that `verify` knows.
FORMULAS = ("Linear", "Constant", "RBF", "Sigmoid", "Polynomial", "Sum", "Product", "Scaled", "Precomputed")
# Testing a larger face in balls would take more than two seconds.
LARGEST_FACE = 400
# FLINT has one precision for all threads.
_PRECISION_LOCK = RLock()


@contextmanager
def working_precision(bits: int) -> Iterator[None]:
    with _PRECISION_LOCK, ctx.workprec(bits):
        yield


def binary_fraction(number: float | Fraction) -> Fraction:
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
    return np.array([read(value) for value in values.flat]).reshape(values.shape)


def rational(number: fmpq | arb) -> fmpq:
    """A ball's midpoint. One as small as exp(−10¹⁵) would fill the memory, and so is made larger."""
    if not isinstance(number, arb):
        return fmpq(number)
    mantissa, exponent = number.mid().man_exp() if number.is_finite() else (0, 0)
    return mantissa * fmpq(2) ** max(int(exponent), -10_000)


def to_fractions(numbers: Iterable[fmpq | arb]) -> Array:
    return np.array([Fraction(int(x.p), int(x.q)) for x in map(rational, numbers)], object)


def to_flint(values: Array) -> list[fmpq]:
    return [fmpq(x.numerator, x.denominator) for x in values.flat]


def written(number: float | Fraction) -> float | str:
    """A number as a proof holds it, without loss."""
    return float(number) if -1e308 < number < 1e308 and float(number) == number else str(number)


def all_written(values: Array) -> object:
    return (np.vectorize(written, [object])(values) if values.dtype == object else values).tolist()


def described(kernel: Kernel) -> dict[str, object] | None:
    """A kernel whose numbers are exact, as a proof holds it. None if its values come from the user's code."""
    kind = next(kind for kind in type(kernel).__mro__ if kind.__module__.startswith("svmqp."))
    if kind.__name__ not in FORMULAS:
        return None
    result: dict[str, object] = {"name": kind.__name__}
    for name in (field.name for field in fields(kind)):
        value = getattr(kernel, name)
        if hasattr(value, "takes_gram"):
            result[name] = described(value)
        else:
            result[name] = int(value) if name == "degree" else written(value if kernel.is_rational else float(value))
    return None if None in result.values() else result


def exact_product(A: Array, B: Array) -> Array:
    """A @ B, where B is a matrix or a vector."""
    product = fmpq_mat(*A.shape, to_flint(A)) * fmpq_mat(len(B), math.prod(B.shape[1:]), to_flint(B))
    return to_fractions(product.entries()).reshape(len(A), *B.shape[1:])


def echelon(A: Array) -> tuple[Array, Indices]:
    """The non-zero rows of A's reduced row echelon form, and their pivot columns."""
    reduced, rank = fmpq_mat(*A.shape, to_flint(A)).rref()
    rows = to_fractions(reduced.entries()).reshape(A.shape)[:rank]
    return rows, np.argmax(rows != 0, axis=1) if rank else np.zeros(0, np.intp)


class PreciseGram(verify.Gram):
    """The checker's Gram matrix, with the short cuts that NumPy allows."""

    def times(self, variables: list[Variable], beta: list[fmpq | arb]) -> list[fmpq | arb]:
        if self.matrix is not fmpq_mat or self.kernel != {"name": "Linear"} or self.border:
            return super().times(variables, beta)
        w = fmpq_mat([beta]) * fmpq_mat([self.X[v.row] for v in variables])
        return list((fmpq_mat(self.X) * w.transpose()).entries())

    @cached_property
    def _floats(self) -> Floats:
        return np.full((len(self.points),) * 2, np.nan)

    def in_floats(self, variables: list[Variable]) -> tuple[Floats, arb]:
        """K + ridge on these variables, rounded, and a bound on the sum of the radii of its balls."""
        rows = [v.row for v in variables]
        sums = self.times(variables, [1] * len(rows))
        for (left, right), block in self.blocks.items():
            if np.isnan(self._floats[left[0], right[0]]) and np.isin(left, rows).any() and np.isin(right, rows).any():
                values = np.fromiter(map(float, block.entries()), float).reshape(len(left), len(right))
                self._floats[np.ix_(left, right)] = values
                self._floats[np.ix_(right, left)] = values.T
        Q = self._floats[np.ix_(rows, rows)] + np.diag([float(arb(v.ridge)) for v in variables])
        return Q, sum(sums[i].rad() for i in rows)

    def is_definite(self, variables: list[Variable], sums: int, floor: arb) -> bool:
        """Tried first in float64, as in Rump (2006), Verification of positive definiteness.

        If Cholesky's method ends, it has factored a matrix within about n·2⁻⁵³·trace of the one that it was given.
        """
        if self.matrix is not fmpq_mat:
            Q, radius = self.in_floats(variables)
            groups = np.array([v.group for v in variables])
            Q += float(self.largest) * ((groups[:, None] == groups) & (groups < sums))
            spare = floor + self.largest / 2**80  # no less than the checker's
            shift = (len(Q) + 8) * 2.0**-52 * np.abs(Q.diagonal()).sum() + 3 * float(spare)
            if 8 * radius < spare and 1e-280 < shift < np.inf and np.isfinite(Q).all():
                Q.flat[:: len(Q) + 1] -= shift
                if not linalg.lapack.dpotrf(Q.T, overwrite_a=True)[1]:
                    return True
        is_affordable = len(variables) <= LARGEST_FACE or floor == 0  # with no floor, the whole proof rests on it
        return is_affordable and super().is_definite(variables, sums, floor)


class ExactGram:
    """The Gram matrix of rows given in Fractions, and then of the points that are these `combinations` of them."""

    def __init__(self, X: Array, kernel: Kernel, combinations: Array) -> None:
        self.X = X
        self.kernel = kernel
        self.combinations = combinations
        self.size = len(X) + len(combinations)

    @cached_property
    def precise(self) -> PreciseGram:
        X = list(map(to_flint, self.X))
        return PreciseGram(described(self.kernel), X, self.kernel.is_rational, all_written(self.combinations))

    @cached_property
    def diagonal(self) -> Array:
        with working_precision(PRECISIONS[-1]):  # for a kernel with RBF in it, which is 1 here
            return to_fractions(self.precise.diagonal)

    def block(self, rows: Indices, cols: Indices) -> Array:
        return to_fractions(self.precise.block(rows.tolist(), cols.tolist()).entries()).reshape(len(rows), len(cols))


@public("svmqp")
@dataclass(frozen=True, eq=False)
class ExactSum:
    """The function x ↦ Σ coefᵢ K(xᵢ, x) + b, evaluated with as many digits as it takes.

    It is the `predictor` of a solution whose sum would cancel in float64. Call it on a float64 array of points.

    Attributes
    ----------
    kernel
        K, with its parameters as Fractions.
    support
        The training rows that have a term.
    points, coef, b
        Those rows, their coefficients and the intercept, in Fractions.

    Examples
    --------
    >>> import numpy as np, svmqp
    >>> near_copies = svmqp.SoftMargin([[1], [1 + 1e-8], [1], [-1]], [1, 1, -1, -1], 1e8, svmqp.kernels.RBF(1))
    >>> f = svmqp.solve(near_copies).predictor
    >>> type(f).__name__, f(np.array([[0.2]])).round(5)
    ('ExactSum', array([0.29578]))
    """

    kernel: Kernel
    support: Indices
    points: Array
    coef: Array
    b: Fraction

    def __call__(self, X: Matrix) -> Floats:
        if self.kernel.takes_gram:
            block = fractions(dense(X)[:, self.support], binary_fraction)
            return np.asarray(exact_product(block, self.coef) + self.b, float)
        points = [*map(to_flint, self.points), *dense(X).tolist()]
        old = list(range(len(self.coef)))
        *coef, b = to_flint(np.array([*self.coef, self.b]))
        for bits in PRECISIONS:
            with working_precision(bits):
                gram = verify.Gram(described(self.kernel), points)
                column = arb_mat(len(coef), 1, coef)
                sums = [(gram.block([i], old) * column)[0, 0] + b for i in range(len(old), len(points))]
                if all(value.rel_accuracy_bits() > 60 for value in sums):
                    break
        return np.array(list(map(float, sums)))
