"""The Gram matrix of a kernel given by a formula."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from svmqp.errors import InputError
from svmqp.gram import precise
from svmqp.gram.backends import FEWEST_LANES, NUMPY, TILE_COLS, TILE_ROWS, fastest_backend
from svmqp.gram.computed import ComputedGram, Runs
from svmqp.gram.operator import ROUNDING, SUM_ERROR, UNIT
from svmqp.gram.rows import centre_of, centred, first_copies, nonzeros, sample, squared_norms
from svmqp.gram.tiles import FAR, Formula, Link
from svmqp.inputs import LARGEST_VALUE, Floats, Indices, Matrix, dense

if TYPE_CHECKING:
    from svmqp.kernels.formulas import FormulaKernel

# float32 leaves an error of about 1e-7 · γ‖x‖² in an RBF value; this keeps it near 1e-5.
SINGLE_PRECISION_REACH = 256.0
# Kernel values within this range, and their squares, are normal float32 numbers.
SINGLE_PRECISION_RANGE = 1e12
# A constant swamps a kernel that typically differs from it by less than this share.
SWAMPED = 1 / 32
# The relative error of exp and expm1. NumPy's are taken to be within 4 ulps; `lanes` derives the bound for ours.
EXP_ERROR = 8 * UNIT


class TiledGram(ComputedGram):
    kernel: FormulaKernel

    def __init__(self, kernel: FormulaKernel, X: Matrix, formula: Formula) -> None:
        super().__init__(kernel, X)
        self.formula, self.backend, self.strictly_definite = formula, NUMPY, formula.link is Link.EXP
        self.centre = centre_of(X) if self.strictly_definite else np.zeros(X.shape[1])
        self.points = formula.points(X, self.centre)
        self.work = self.points.X.size // self.size
        # What enters the link scales as γ‖x‖², and so does its rounding.
        self.reach = -self.points.shift if self.strictly_definite else formula.scale * squared_norms(self.points.X)
        # The rounding of an inner product grows as the root of its length.
        self.growth = max(1.0, math.sqrt(self.work) / 4)
        self.diagonal = self.magnitude = np.ones(self.size)
        if formula.link is Link.POWER:
            require_no_overflow(self.reach + abs(formula.constant), formula.degree)
            self.magnitude = (self.reach + abs(formula.constant)) ** (formula.degree / 2)
        if not self.strictly_definite:
            self.diagonal = formula.apply_link(self.reach + (0 if formula.is_reduced else formula.constant))
        elif formula.is_reduced:
            self.diagonal = np.zeros(self.size)
        if formula.is_reduced:
            self.magnitude = np.sqrt(np.minimum(self.reach, 1) if self.strictly_definite else self.diagonal)

    @property
    def is_compiled(self) -> bool:
        return self.backend is not NUMPY

    def block(self, rows: Indices, cols: Indices) -> Floats:
        return self.backend.block(self.formula, self.points, rows, self.points, cols)

    def write_rows(self, rows: Indices, out: Floats) -> None:
        self.backend.block(self.formula, self.points, rows, self.points, np.arange(self.size), out)

    def product(self, cols: Indices, coef: Floats, rows: Indices | None = None) -> Floats:
        rows = np.arange(self.size) if rows is None else rows
        return self.backend.product(self.formula, self.points, rows, self.points, cols, coef)

    def product_error(self, cols: Indices, coef: Floats) -> Floats:
        """Each count of roundings has one to spare, for the terms in u². See docs/kernels.md for the derivation."""
        formula, sizes, terms = self.formula, np.abs(coef), self._terms
        absolute = self._absolute_product(cols, sizes)
        if formula.link is Link.POWER:
            return (formula.degree * (terms + 9) * UNIT + SUM_ERROR) * absolute
        if formula.link is Link.TANH:
            lengths = np.sqrt(self.reach + abs(formula.constant))
            return (terms + 7) * UNIT * lengths * (lengths[cols] @ sizes) + (3 * EXP_ERROR + SUM_ERROR) * absolute
        exponent_error = (terms + terms.max() + 8) * UNIT
        # Beyond twice FAR, every entry that is not negligible comes from subtracting the points.
        r = np.where(self.reach < 2 * FAR, self.reach, 0)
        entries = exponent_error * (3 * r if formula.is_reduced else 2 * r + 0.86 * np.sqrt(r) + 0.6)
        relative = EXP_ERROR + SUM_ERROR + 3 * exponent_error.max() * formula.is_reduced
        # An entry's error is bounded through its row, and as well through its column.
        return np.minimum(entries * sizes.sum(), entries[cols] @ sizes) + relative * absolute

    @cached_property
    def _terms(self) -> Indices:
        return nonzeros(self.points.X)

    def _absolute_product(self, cols: Indices, sizes: Floats) -> Floats:
        """A bound on |K| @ sizes."""
        if self.strictly_definite and self.formula.is_reduced:
            # |K − 1| is at most 2γ‖a‖² + 2γ‖b‖², and at most 1.
            bounds = np.minimum(2 * self.reach, 1)
            return np.asarray(bounds * sizes.sum() + bounds[cols] @ sizes)
        return np.asarray(self.magnitude * (self.magnitude[cols] @ sizes))

    def precise_product(self, cols: Indices, coef: Floats, rows: Indices) -> tuple[Floats, Floats]:
        formula, is_rbf = self.formula, self.strictly_definite
        plain, plain_error = super().precise_product(cols, coef, rows)
        if formula.link is Link.TANH or not len(cols):
            return plain, plain_error
        # By Sterbenz's lemma, subtracting the centre is exact in these columns.
        is_exact = dense(abs(self.points.X).max(axis=0)).ravel() < np.abs(self.centre) / 2
        X = centred(self.X, self.centre * is_exact)
        inner_error = precise.inner_error(nonzeros(X).max())
        absolute = self._absolute_product(cols, np.abs(coef))[rows]
        if is_rbf:
            # The exponent −t errs by 2·inner_error·(γ‖a‖² + γ‖b‖²), and γ‖b‖² ≤ 2γ‖a‖² + 2t.
            error = inner_error * (4 * formula.scale * squared_norms(X[rows]) * np.abs(coef).sum() + 5 * absolute)
            error += 2.0 ** (-8 if formula.is_reduced else -19) * UNIT * absolute
        else:
            level = abs(formula.constant) ** formula.degree * np.abs(coef).sum()
            error = 2 * formula.degree * (inner_error * absolute + 32 * UNIT**2 * level)
        with np.errstate(all="ignore"):
            strip = precise.inner_products(X[rows], X[cols], is_rbf)
            sums, sum_error = precise.precise_sums(strip, len(rows), coef, self._precise_link)
            error += sum_error
        # Far from the centre, the plain product subtracts the points, and is the better one.
        return np.where(error < plain_error, sums, plain), np.fmin(error, plain_error)

    def _precise_link(self, inner: precise.Pair) -> precise.Pair:
        formula = self.formula
        scaled = precise.times(inner, precise.as_pair(formula.scale))
        if self.strictly_definite:
            return precise.add(precise.expm1(scaled), precise.as_pair(1.0 - formula.is_reduced))
        constant = precise.as_pair(formula.constant)
        high, low = precise.power(precise.as_pair(formula.constant * formula.is_reduced), formula.degree)
        return precise.add(precise.power(precise.add(scaled, constant), formula.degree), (-high, -low))

    def values(self, X: Matrix) -> Floats:
        new = self.formula.points(X, self.centre)
        if X.shape[0] < FEWEST_LANES or X.shape[0] * self.size <= TILE_ROWS * TILE_COLS:
            return self.formula.tile(new, self.points)
        return self.backend.block(self.formula, new, np.arange(X.shape[0]), self.points, np.arange(self.size))

    def sums(self, X: Matrix, runs: Runs) -> Iterator[Floats]:
        new, rows = self.formula.points(X, self.centre), np.arange(X.shape[0])
        return (self.backend.product(self.formula, new, rows, self.points, cols, coef) for cols, coef in runs)

    def definition(self, A: Matrix, B: Matrix) -> Floats:
        return self.kernel.reduced_definition(A, B) if self.formula.is_reduced else self.kernel.definition(A, B)

    def noise(self, cols: Indices, coef: Floats) -> Floats:
        """The rounding of the sum, and that of the inner products, whose signs differ from term to term."""
        if self.strictly_definite and self.formula.is_reduced:
            # |K − 1| is at most about γ‖a‖² + γ‖b‖², and at most 1.
            sizes, bounds = np.abs(coef), self.magnitude**2
            summing = ROUNDING * (bounds * sizes.sum() + bounds[cols] @ sizes)
        else:
            summing = self.formula.degree * super().noise(cols, coef)
        lengths = self._lengths
        return np.asarray(summing + ROUNDING * self.growth * float(np.linalg.norm(lengths[cols] * coef)) * lengths)

    @cached_property
    def _lengths(self) -> Floats:
        """An entry errs by about lengthsᵢ · lengthsⱼ roundings."""
        if self.formula.link is Link.POWER:
            return math.sqrt(self.formula.degree) * self.magnitude
        return np.sqrt(np.minimum(self.reach, FAR) if self.strictly_definite else self.reach)

    @cached_property
    def level(self) -> float:  # type: ignore[override]
        formula, reach = self.formula, sample(self.reach)
        if formula.is_reduced or formula.link is Link.TANH or not len(reach := np.sort(reach[reach > 0])):
            return 0.0
        typical = reach[len(reach) // 2]
        if self.strictly_definite:
            return float(typical < SWAMPED)
        return formula.constant**formula.degree if formula.degree * typical < SWAMPED * formula.constant else 0.0

    def reduced(self) -> Self:
        return type(self)(self.kernel, self.X, replace(self.formula, is_reduced=True)) if self.level else self

    def first_copies(self) -> Indices:
        return first_copies(self.points.X if self.points.given is None else self.X)

    def compiled(self) -> Self:
        result = copy.copy(self)
        result.backend = fastest_backend()
        return result

    def rough(self) -> Self:
        suits = fits_single_precision(self.formula.scale or 1) and fits_single_precision(self.magnitude.max() ** 2)
        if self.strictly_definite:
            # Outliers have few neighbours, so their errors matter little.
            suits &= int(np.count_nonzero(self.reach > SINGLE_PRECISION_REACH)) <= self.size // 100
        if not suits or self.reach.max() > SINGLE_PRECISION_RANGE**2:
            return self
        result = copy.copy(self)
        result.points = self.points.in_single_precision()
        return result


def fits_single_precision(value: float) -> bool:
    return bool(1 / SINGLE_PRECISION_RANGE < value < SINGLE_PRECISION_RANGE)


def require_no_overflow(inner: Floats, degree: int) -> None:
    if inner.max() > LARGEST_VALUE ** (2 / degree):
        raise InputError(
            f"the polynomial kernel of degree {degree} overflows at row {inner.argmax()}. "
            "Rescale the features, or lower gamma or the degree.",
            cause="overflow",
            rows=(int(inner.argmax()),),
        )
