"""A small problem in Fractions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal

import numpy as np
import sympy as sp

from svmqp.errors import InputError
from svmqp.inputs import Array, Indices
from svmqp.kernels import Kernel, Linear, Polynomial
from svmqp.losses import Hinge, SquaredHinge
from svmqp.problems import HardMargin, Problem, SoftMargin
from svmqp.teaching.notation import Number

Margin = HardMargin | SoftMargin
Numbers = tuple[Fraction, ...]
Loss = Literal["hard", "hinge", "squared_hinge"]

# One page of a table.
MOST_ROWS = 30

_NAMES: dict[object, Loss] = {Hinge(): "hinge", SquaredHinge(): "squared_hinge"}


def require_model(problem: Any, caller: str) -> None:
    if not isinstance(problem, Problem):
        raise InputError(
            f"{caller} needs a problem, such as HardMargin(X, y) or SoftMargin(X, y), not {type(problem).__name__}."
            + " Pass its .problem." * hasattr(problem, "problem")
        )
    problem.require_stock(caller)


def loss_of(problem: Problem) -> Loss | None:
    """Which of the textbook's three classifiers this is, if any."""
    if isinstance(problem, SoftMargin):
        return _NAMES.get(problem.loss_function)
    return "hard" if isinstance(problem, HardMargin) else None


def is_weighted(problem: Problem) -> bool:
    return not isinstance(problem, HardMargin) and bool(np.any(problem.sample_weight != 1))


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows of positive weight. Each keeps its number in the problem, counted from 1."""

    problem: Problem

    @cached_property
    def exact(self) -> Any:
        return self.problem.in_fractions()

    @cached_property
    def rows(self) -> Indices:
        return np.flatnonzero(self.problem.sample_weight)

    @cached_property
    def numbers(self) -> tuple[int, ...]:
        return tuple(int(row) + 1 for row in self.rows)

    @cached_property
    def points(self) -> tuple[Numbers, ...]:
        return () if self.problem.kernel.takes_gram else tuple(map(tuple, self.exact.X[self.rows]))

    @cached_property
    def gram(self) -> Array:
        return self.kernel.exact_block(self.exact.X, self.rows, self.rows)

    @property
    def kernel(self) -> Kernel:
        return self.exact.kernel  # type: ignore[no-any-return]

    @property
    def is_linear(self) -> bool:
        return isinstance(self.kernel, Linear)

    def kernel_power(self, inner_product: Any) -> tuple[sp.Expr, int]:
        """A linear or polynomial kernel as a base and an exponent."""
        kernel = self.kernel
        if not isinstance(kernel, Polynomial):
            return inner_product, 1
        return sp.Rational(kernel.gamma) * inner_product + sp.Rational(kernel.coef0), int(kernel.degree)


@dataclass(frozen=True, eq=False)
class Example(Sample):
    """One of the textbook's three classifiers, with an intercept."""

    problem: Margin

    @cached_property
    def loss(self) -> Loss:
        loss = loss_of(self.problem)
        assert loss is not None and self.problem.intercept
        return loss

    @cached_property
    def signs(self) -> tuple[int, ...]:
        return tuple(map(int, self.problem.signs[self.rows]))

    @cached_property
    def costs(self) -> tuple[Number, ...]:
        return (math.inf,) * len(self.rows) if self.loss == "hard" else tuple(self.exact.costs[self.rows])

    @property
    def cost_symbol(self) -> str:
        return "C_i" if is_weighted(self.problem) else "C"

    def cost_name(self, k: int) -> str:
        return self.cost_symbol.replace("i", f"{{{self.numbers[k]}}}")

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
    def upper(self) -> tuple[Number, ...]:
        return tuple(cost if self.loss == "hinge" else math.inf for cost in self.costs)

    @cached_property
    def ridge(self) -> Numbers:
        """The slack that each unit of αᵢ brings: 1 / (2Cᵢ) with the squared hinge, otherwise none."""
        return tuple(1 / (2 * cost) if self.loss == "squared_hinge" else Fraction(0) for cost in self.costs)

    def signed(self, alpha: Sequence[Number]) -> Array:
        return np.array([sign * value for sign, value in zip(self.signs, alpha, strict=True)], dtype=object)

    def balance(self, alpha: Sequence[Number]) -> Number:
        return self.signed(alpha).sum()

    def scores(self, alpha: Sequence[Number]) -> tuple[Number, ...]:
        """f(xᵢ) − b at each point."""
        support = [k for k in self.indices if alpha[k] != 0] or [0]
        return tuple(self.gram[:, support] @ self.signed(alpha)[support])

    def weights(self, alpha: Sequence[Number]) -> Numbers:
        """w, for the linear kernel."""
        return tuple(self.signed(alpha) @ np.array(self.points, dtype=object))

    def objective(self, alpha: Sequence[Number]) -> Number:
        """F(α) = −D(α), which the hand calculation minimises."""
        ridge = sum(r * value**2 for r, value in zip(self.ridge, alpha, strict=True))
        return (self.signed(alpha) @ self.scores(alpha) + ridge) / 2 - sum(alpha)

    def squared_distance(self, first: int, second: int) -> Fraction:
        """Between two points in feature space."""
        K = self.gram
        return Fraction(K[first, first] + K[second, second] - 2 * K[first, second])

    def on_all_rows(self, values: Sequence[Fraction]) -> Numbers:
        """One value for each row of the problem, with 0 for the rows of weight 0."""
        by_number = dict(zip(self.numbers, values, strict=True))
        return tuple(by_number.get(row + 1, Fraction(0)) for row in range(self.problem.size))
