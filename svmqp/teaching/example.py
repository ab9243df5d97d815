"""A small problem in SymPy's rationals, and what follows from a choice of its multipliers."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy as sp

from svmqp.kernels import Kernel, Linear, Polynomial, Precomputed
from svmqp.problems import HardMargin, SoftMargin
from svmqp.teaching.algebra import Loss

Problem = HardMargin | SoftMargin
Numbers = tuple[sp.Rational, ...]


def loss_of(problem: Problem) -> Loss:
    if not isinstance(problem, SoftMargin):
        return "hard"
    return "hinge" if problem.loss == "hinge" else "squared_hinge"


def is_weighted(problem: Problem) -> bool:
    return isinstance(problem, SoftMargin) and bool(np.any(problem.sample_weight != 1))


@dataclass(frozen=True)
class Example:
    """The rows of positive weight. Each keeps its number in the problem, counted from 1."""

    problem: Problem
    kernel: Kernel
    numbers: tuple[int, ...]
    points: tuple[Numbers, ...]
    signs: Numbers
    costs: Numbers
    gram: sp.ImmutableMatrix

    @classmethod
    def of(cls, problem: Problem) -> "Example":
        exact = problem.in_fractions()
        rows = np.flatnonzero(exact.sample_weight > 0)
        costs = exact.costs[rows] if isinstance(exact, SoftMargin) else [sp.oo] * len(rows)
        return cls(
            problem,
            kernel=exact.kernel,
            numbers=tuple(int(row) + 1 for row in rows),
            points=() if isinstance(problem.kernel, Precomputed) else tuple(map(rationals, exact.X[rows])),
            signs=rationals(exact.signs[rows]),
            costs=rationals(costs),
            gram=sp.ImmutableMatrix(exact.gram.block(rows, rows).tolist()),
        )

    @property
    def loss(self) -> Loss:
        return loss_of(self.problem)

    @property
    def is_linear(self) -> bool:
        return isinstance(self.kernel, Linear)

    @property
    def cost_symbol(self) -> str:
        return "C_i" if is_weighted(self.problem) else "C"

    @property
    def indices(self) -> range:
        return range(len(self.numbers))

    @cached_property
    def alpha(self) -> tuple[sp.Symbol, ...]:
        return tuple(sp.Symbol(rf"\alpha_{{{number}}}") for number in self.numbers)

    @cached_property
    def coordinates(self) -> tuple[sp.Symbol, ...]:
        """The components of a new point. Superscripts, because subscripts number the points."""
        count = len(self.points[0])
        return tuple(sp.Symbol("x" if count == 1 else f"x^{{({k + 1})}}") for k in range(count))

    @cached_property
    def upper(self) -> Numbers:
        return tuple(cost if self.loss == "hinge" else sp.oo for cost in self.costs)

    @cached_property
    def ridge(self) -> Numbers:
        """The slack that each unit of αᵢ brings: 1 / (2Cᵢ) with the squared hinge, otherwise none."""
        return tuple(1 / (2 * cost) if self.loss == "squared_hinge" else sp.S.Zero for cost in self.costs)

    @cached_property
    def hessian(self) -> sp.Matrix:
        signs = sp.diag(*self.signs)
        return signs * self.gram * signs + sp.diag(*self.ridge)

    def objective(self, alpha: tuple[sp.Expr, ...]) -> sp.Expr:
        """F(α) = −D(α), which the hand calculation minimises."""
        column = sp.Matrix(alpha)
        return sp.expand(column.dot(self.hessian * column) / 2 - sum(alpha))

    def balance(self, alpha: tuple[sp.Expr, ...]) -> sp.Expr:
        return sp.Matrix(alpha).dot(self.signs)

    def signed(self, alpha: tuple[sp.Expr, ...]) -> sp.Matrix:
        return sp.Matrix(alpha).multiply_elementwise(sp.Matrix(self.signs))

    def kernel_power(self, inner_product: sp.Expr) -> tuple[sp.Expr, int]:
        """A linear or polynomial kernel as a base and an exponent."""
        kernel = self.kernel
        if not isinstance(kernel, Polynomial):
            return inner_product, 1
        return sp.Rational(kernel.gamma) * inner_product + sp.Rational(kernel.coef0), int(kernel.degree)


def rationals(values: Iterable[object]) -> Numbers:
    return tuple(map(sp.sympify, values))
