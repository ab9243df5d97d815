"""Gram matrices computed from the points on demand: by calls of a function, from a formula, or from parts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from typing import Protocol, Self

import numpy as np

from svmqp.errors import InputError
from svmqp.gram import precise
from svmqp.gram.centred import CentredGram, centred_if_definite
from svmqp.gram.definiteness import TestedGram
from svmqp.gram.expansion import Expansion, support_of
from svmqp.gram.held import FeatureGram, symmetrised
from svmqp.gram.operator import STRIP_ENTRIES, SUM_ERROR, UNIT, Definiteness, Gram
from svmqp.gram.rows import (
    blocked_sum,
    centre_of,
    centred,
    first_copies,
    nonzeros,
    sample,
    spans,
    squared_norms,
    strips,
)
from svmqp.gram.tiles import FAR, FEWEST_LANES, NUMPY, Backend, Formula, Link
from svmqp.inputs import LARGEST_VALUE, Floats, Indices, Matrix, dense
from svmqp.runtime import spread

# Some of a Gram matrix's rows, and their coefficients: one column a function.
Runs = Sequence[tuple[Indices, Floats]]
# A function's diagonal is read from squares of this side.
SQUARE_SIDE = 128
# float32 leaves an error of about 1e-7 · γ‖x‖² in an RBF value; this keeps it near 1e-5.
SINGLE_PRECISION_SQUARE = 256.0
# Kernel values within this range, and their squares, are normal float32 numbers.
SINGLE_PRECISION_RANGE = 1e12
# A constant swamps a kernel that typically differs from it by less than this share.
SWAMPED = 1 / 32
# The relative error of exp and expm1. NumPy's are taken to be within 4 ulps; `lanes` derives the bound for ours.
EXP_ERROR = 8 * UNIT


class Kernel(Protocol):
    """What this package needs of a kernel. `svmqp.kernels.Kernel` says what each member means."""

    @property
    def takes_gram(self) -> bool: ...
    @property
    def is_rational(self) -> bool: ...
    @property
    def is_supplied(self) -> bool: ...
    @property
    def is_always_semidefinite(self) -> bool: ...
    @property
    def _feature_roundings(self) -> int: ...
    def block(self, A: Matrix, B: Matrix) -> Floats: ...
    def diagonal(self, X: Matrix) -> Floats: ...
    def features(self, X: Matrix) -> Matrix: ...
    def _operator(self, X: Matrix) -> ComputedGram: ...


class ComputedGram(TestedGram):
    """The Gram matrix of `kernel` on the rows of X. It can also take new points against those rows.

    This class calls `kernel.block`, such as a user's function. Its subclasses know more of the kernel.
    """

    is_held = False
    strictly_definite = False
    work = 1000  # nobody knows, and each call costs much
    backend = NUMPY

    def __init__(self, kernel: Kernel, X: Matrix) -> None:
        self.kernel = kernel
        self.X = X
        self.known = Definiteness() if kernel.is_always_semidefinite else None

    @property
    def size(self) -> int:
        return int(self.X.shape[0])

    @cached_property
    def diagonal(self) -> Floats:  # type: ignore[override]
        parts = spans(self.size, SQUARE_SIDE)
        squares = (symmetrised(self.kernel.block(self.X[part], self.X[part]), part.start) for part in parts)
        return np.concatenate([square.diagonal().copy() for square in squares])

    def block(self, rows: Indices, cols: Indices) -> Floats:
        if not len(rows) or not len(cols):
            return np.zeros((len(rows), len(cols)))
        return self.kernel.block(self.X[rows], self.X[cols])

    def values(self, X: Matrix) -> Floats:
        """The kernel between new points and all rows, as a new array."""
        return self.kernel.block(X, self.X)

    def sums(self, X: Matrix, runs: Runs) -> Iterator[Floats]:
        """`values(X)[:, rows] @ coef` for each run."""
        results = [np.empty((X.shape[0], coef.shape[1])) for _, coef in runs]
        for span in spans(X.shape[0], 1 + STRIP_ENTRIES // self.size):
            values = self.values(X[span])
            for result, (rows, coef) in zip(results, runs, strict=True):
                result[span] = values[:, rows[0] : rows[-1] + 1] @ coef
        return iter(results)

    def product(self, cols: Indices, coef: Floats, rows: Indices | None = None) -> Floats:
        rows = np.arange(self.size) if rows is None else rows
        result = np.empty(len(rows))

        def fill(span: slice) -> None:
            block = self.block(cols, rows[span])
            result[span] = blocked_sum(coef.astype(block.dtype), block)

        # A user's function may not be safe on several threads.
        spread(fill, strips(len(rows), len(cols)), alone=self.kernel.is_supplied)
        return result

    def product_error(self, cols: Indices, coef: Floats) -> Floats:
        return (SUM_ERROR + self._variation) * self.absolute_product(cols, coef)

    @property
    def diagonal_error(self) -> Floats:
        return self._variation * self.magnitude**2

    @cached_property
    def _variation(self) -> float:
        """How much the function's value for a pair varies with the call that asks for it, relative to `magnitude`."""
        few = sample(np.arange(self.size))
        some = few[::16]
        differences = np.vstack([self.block(row[None], few) for row in some]) - self.block(few, some).T
        scales = self.magnitude[some, None] * self.magnitude[few]
        return 4 * float(np.max(np.abs(differences[scales > 0]) / scales[scales > 0], initial=0))

    def precise_product(self, cols: Indices, coef: Floats, rows: Indices) -> tuple[Floats, Floats]:
        return precise.precise_sums(lambda span: precise.as_pair(self.block(cols, rows[span]).T), len(rows), coef)

    def expansion(self, coef: Floats) -> Expansion:
        support = support_of(coef)
        return Expansion(self.kernel, self.X[support], coef[support], compiled=self.backend is not NUMPY)

    def first_copies(self) -> Indices:
        return first_copies(self.X)

    def lifted(self) -> Gram:
        return FeatureGram(self.kernel.features(self.X), kernel=self.kernel)

    @cached_property
    def level(self) -> float:
        """If not 0, a constant in K that swamps the rest of it. `reduced()` is K without it."""
        return 0.0

    def reduced(self) -> Self:
        return self

    def centred(self) -> Gram:
        if self.kernel.is_supplied:
            return centred_if_definite(self)
        return CentredGram(self.reduced(), self.known) if self.level and self.known else self


class FormulaGram(ComputedGram):
    """`squares` is γ‖x‖², from the centre for the RBF kernel. What enters the link scales so, as does its rounding."""

    def __init__(self, kernel: Kernel, X: Matrix, formula: Formula) -> None:
        super().__init__(kernel, X)
        self.formula = formula
        self.strictly_definite = self.is_rbf = formula.link is Link.EXP
        self.centre = centre_of(X) if self.is_rbf else np.zeros(X.shape[1])
        self.points = formula.points(X, self.centre)
        self.work = self.points.X.size // self.size
        self.diagonal = self.magnitude = np.ones(self.size)
        if self.is_rbf:
            self.squares = -self.points.shift
            if formula.is_reduced:
                self.diagonal = np.zeros(self.size)
                self.magnitude = np.sqrt(np.minimum(self.squares, 1))
            return
        self.squares = formula.scale * squared_norms(self.points.X)
        if formula.link is Link.POWER:
            _require_no_overflow(self.squares + abs(formula.constant), formula.degree)
            self.magnitude = (self.squares + abs(formula.constant)) ** (formula.degree / 2)
        self.diagonal = formula.apply_link(self.squares + 2 * self.points.shift)
        if formula.is_reduced:
            self.magnitude = np.sqrt(self.diagonal)

    def block(self, rows: Indices, cols: Indices) -> Floats:
        result = np.empty((len(rows), len(cols)), self.points.shift.dtype)
        return self.backend.block(self.formula, self.points, rows, self.points, cols, result)

    def write_rows(self, rows: Indices, out: Floats) -> None:
        self.backend.block(self.formula, self.points, rows, self.points, np.arange(self.size), out)

    def product(self, cols: Indices, coef: Floats, rows: Indices | None = None) -> Floats:
        rows = np.arange(self.size) if rows is None else rows
        return self.backend.product(self.formula, self.points, rows, self.points, cols, coef)

    def values(self, X: Matrix) -> Floats:
        new = self.formula.points(X, self.centre)
        result = np.empty((X.shape[0], self.size))
        if len(result) < FEWEST_LANES:
            return self.formula.tile(new, self.points)
        return self.backend.block(self.formula, new, np.arange(len(result)), self.points, np.arange(self.size), result)

    def sums(self, X: Matrix, runs: Runs) -> Iterator[Floats]:
        new = self.formula.points(X, self.centre)
        rows = np.arange(X.shape[0])
        return (self.backend.product(self.formula, new, rows, self.points, cols, coef) for cols, coef in runs)

    def absolute_product(self, cols: Indices, coef: Floats) -> Floats:
        sizes = np.abs(coef)
        if self.is_rbf and self.formula.is_reduced:
            # |K − 1| is at most 2γ‖a‖² + 2γ‖b‖², and at most 1.
            bounds = np.minimum(2 * self.squares, 1)
            return np.asarray(bounds * sizes.sum() + bounds[cols] @ sizes)
        return np.asarray(self.magnitude * (self.magnitude[cols] @ sizes))

    def product_error(self, cols: Indices, coef: Floats) -> Floats:
        """docs/methods/bounds.md derives this."""
        sizes = np.abs(coef)
        relative, entries = self._roundings
        if self.is_rbf:
            # An entry's error is bounded through its row, and as well through its column.
            in_link = np.minimum(entries * sizes.sum(), entries[cols] @ sizes)
        else:
            in_link = entries * (entries[cols] @ sizes)
        return np.asarray(in_link + (relative + SUM_ERROR) * self.absolute_product(cols, coef))

    @property
    def diagonal_error(self) -> Floats:
        relative, entries = self._roundings
        return np.zeros(self.size) if self.is_rbf else entries**2 + relative * self.magnitude**2

    @cached_property
    def _roundings(self) -> tuple[Floats | float, Floats]:
        """For each row, an entry's relative error, and the row's part in the error that comes through the link.

        Each count of roundings has one to spare, for the terms in u².
        """
        formula = self.formula
        terms = nonzeros(self.points.X)
        if formula.link is Link.POWER:
            return formula.degree * (terms + 9) * UNIT, np.zeros(self.size)
        if formula.link is Link.TANH:
            return 3 * EXP_ERROR, np.sqrt((terms + 7) * UNIT * (self.squares + abs(formula.constant)))
        in_exponent = (terms + terms.max() + 8) * UNIT
        # Beyond twice FAR, every entry that is not negligible comes from subtracting the points.
        r = np.where(self.squares < 2 * FAR, self.squares, 0)
        if formula.is_reduced:
            return EXP_ERROR + 3 * in_exponent.max(), 3 * r * in_exponent
        exps = 1 if self.points.indicator_values is None else terms + 2
        return exps * (EXP_ERROR + UNIT), (2 * r + 0.86 * np.sqrt(r) + 0.6) * in_exponent

    def precise_product(self, cols: Indices, coef: Floats, rows: Indices) -> tuple[Floats, Floats]:
        formula = self.formula
        plain, plain_error = Gram.precise_product(self, cols, coef, rows)
        if formula.link is Link.TANH or not len(cols):
            return plain, plain_error
        # By Sterbenz's lemma, subtracting the centre is exact in these columns.
        is_exact = dense(abs(self.points.X).max(axis=0)).ravel() < np.abs(self.centre) / 2
        X = centred(self.X, self.centre * is_exact)
        inner_error = precise.inner_error(nonzeros(X).max())
        absolute = self.absolute_product(cols, coef)[rows]
        if self.is_rbf:
            # The exponent −t errs by 2·inner_error·(γ‖a‖² + γ‖b‖²), and γ‖b‖² ≤ 2γ‖a‖² + 2t.
            error = inner_error * (4 * formula.scale * squared_norms(X[rows]) * np.abs(coef).sum() + 5 * absolute)
            error += 2.0 ** (-8 if formula.is_reduced else -19) * UNIT * absolute
        else:
            level = abs(formula.constant) ** formula.degree * np.abs(coef).sum()
            error = 2 * formula.degree * (inner_error * absolute + 32 * UNIT**2 * level)
        with np.errstate(all="ignore"):
            strip = precise.inner_products(X[rows], X[cols], self.is_rbf)
            sums, sum_error = precise.precise_sums(strip, len(rows), coef, self._precise_link)
            error += sum_error
        # Far from the centre, the plain product subtracts the points, and is the better one.
        return np.where(error < plain_error, sums, plain), np.fmin(error, plain_error)

    def _precise_link(self, inner: precise.Pair) -> precise.Pair:
        formula = self.formula
        scaled = precise.times(inner, precise.as_pair(formula.scale))
        if self.is_rbf:
            return precise.add(precise.expm1(scaled), precise.as_pair(1.0 - formula.is_reduced))
        constant = precise.as_pair(formula.constant)
        high, low = precise.power(precise.as_pair(formula.constant * formula.is_reduced), formula.degree)
        return precise.add(precise.power(precise.add(scaled, constant), formula.degree), (-high, -low))

    @cached_property
    def level(self) -> float:
        formula = self.formula
        squares = np.sort(sample(self.squares))
        if formula.is_reduced or formula.link is Link.TANH or not squares[-1]:
            return 0.0
        typical = squares[(len(squares) + squares.searchsorted(0, "right")) // 2]  # the median of those above 0
        if self.is_rbf:
            return float(typical < SWAMPED)
        return formula.constant**formula.degree if formula.degree * typical < SWAMPED * formula.constant else 0.0

    def reduced(self) -> Self:
        return type(self)(self.kernel, self.X, replace(self.formula, is_reduced=True)) if self.level else self

    def first_copies(self) -> Indices:
        return first_copies(self.points.X if self.points.given is None else self.X)

    def on(self, backend: Backend) -> Self:
        return self._but(backend=backend)

    def approximate(self) -> Self:
        suits = _fits_single_precision(self.formula.scale or 1, self) and self.squares.max() < SINGLE_PRECISION_RANGE**2
        # Outliers have few neighbours, so their errors matter little.
        if not suits or (self.is_rbf and np.mean(self.squares > SINGLE_PRECISION_SQUARE) > 0.01):
            return self
        return self._but(points=self.points.in_single_precision())


def _fits_single_precision(factor: float, gram: Gram) -> bool:
    sizes = factor, gram.magnitude.max() ** 2
    return all(1 / SINGLE_PRECISION_RANGE < size < SINGLE_PRECISION_RANGE for size in sizes)


def _require_no_overflow(inner: Floats, degree: int) -> None:
    if inner.max() > LARGEST_VALUE ** (2 / degree):
        raise InputError(
            f"the polynomial kernel of degree {degree} overflows at row {inner.argmax()}. "
            "Rescale the features, or lower gamma or the degree.",
            cause="overflow",
            rows=(int(inner.argmax()),),
        )


class _CombinedGram(ComputedGram):
    """`factor` times the parts, joined entry by entry with `operation`."""

    operation: np.ufunc

    def __init__(self, kernel: Kernel, parts: Sequence[ComputedGram], factor: float = 1.0) -> None:
        super().__init__(kernel, parts[0].X)
        self.parts = parts
        self.factor = factor
        self.work = sum(part.work for part in parts)
        is_strict = (any if self.operation is np.add else all)(part.strictly_definite for part in parts)
        self.strictly_definite = bool(is_strict and factor and self.known)

    def _join(self, values: Iterable[Floats]) -> Floats:
        joined: Floats = reduce(self.operation, values)
        return joined if self.factor == 1 else self.factor * joined

    @cached_property
    def diagonal(self) -> Floats:  # type: ignore[override]
        return self._join(part.diagonal for part in self.parts)

    @cached_property
    def magnitude(self) -> Floats:
        return np.sqrt(self._join(part.magnitude**2 for part in self.parts))

    @property
    def diagonal_error(self) -> Floats:
        sizes = [np.abs(part.diagonal) for part in self.parts]
        widened = (size + part.diagonal_error for size, part in zip(sizes, self.parts, strict=True))
        return (1 + 8 * UNIT) * self._join(widened) - self._join(sizes)

    def block(self, rows: Indices, cols: Indices) -> Floats:
        return self._join(part.block(rows, cols) for part in self.parts)

    def values(self, X: Matrix) -> Floats:
        return self._join(part.values(X) for part in self.parts)

    def on(self, backend: Backend) -> Self:
        return self._but(parts=[part.on(backend) for part in self.parts], backend=backend)

    def approximate(self) -> Self:
        suits = _fits_single_precision(self.factor, self)
        return self._but(parts=[part.approximate() for part in self.parts]) if suits else self


class SumGram(_CombinedGram):
    operation = np.add

    @cached_property
    def level(self) -> float:
        return self.factor * sum(part.level for part in self.parts)

    def reduced(self) -> Self:
        return type(self)(self.kernel, [part.reduced() for part in self.parts], self.factor)

    def product(self, cols: Indices, coef: Floats, rows: Indices | None = None) -> Floats:
        return self._join(part.product(cols, coef, rows) for part in self.parts)

    def sums(self, X: Matrix, runs: Runs) -> Iterator[Floats]:
        return map(self._join, zip(*(part.sums(X, runs) for part in self.parts), strict=True))

    def product_error(self, cols: Indices, coef: Floats) -> Floats:
        # Joining rounds once more, which is a twentieth of SUM_ERROR.
        return 1.1 * self._join(part.product_error(cols, coef) for part in self.parts)

    def precise_product(self, cols: Indices, coef: Floats, rows: Indices) -> tuple[Floats, Floats]:
        values, errors = zip(*(part.precise_product(cols, coef, rows) for part in self.parts), strict=True)
        return self._join(values), self._join(errors) + 2 * UNIT * self._join(map(np.abs, values))


class ProductGram(_CombinedGram):
    operation = np.multiply

    def product_error(self, cols: Indices, coef: Floats) -> Floats:
        """Each part's error times the other's size. That holds SUM_ERROR twice, which covers the multiplication."""
        first, second = (
            part.product_error(cols, coef * other.magnitude[cols]) * other.magnitude
            for part, other in zip(self.parts, reversed(self.parts), strict=True)
        )
        return first + second

    precise_product = Gram.precise_product
