"""A small problem in arrays of Fractions, and a trial of multipliers for it."""

from collections.abc import Iterable
from fractions import Fraction
from itertools import count, repeat
from typing import NamedTuple

import numpy as np
import sympy as sp

from svmqp.inputs import Array, Data
from svmqp.kernels import Linear, Polynomial
from svmqp.problems import HardMargin, Problem, SoftMargin
from svmqp.teaching.argument.models import loss_of

Margin = HardMargin | SoftMargin

# One page of a table.
MOST_ROWS = 30
ZERO = Fraction(0)


class Sample:
    """The rows of positive weight. Each keeps its number in the problem, counted from 1."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.exact: Data = problem._in_fractions()
        self.rows = rows = np.flatnonzero(problem.sample_weight)
        self.numbers = (rows + 1).tolist()
        self.kernel = self.exact.kernel
        self.is_linear = isinstance(self.kernel, Linear)
        self.points = self.exact.X[rows]
        self.gram = self.exact.gram.block(rows, rows)

    def kernel_power(self, inner_product: sp.Expr) -> tuple[sp.Expr, int]:
        """A linear or polynomial kernel as a base and an exponent."""
        kernel = self.kernel
        if isinstance(kernel, Polynomial):
            return kernel.gamma * inner_product + kernel.coef0, int(kernel.degree)
        return inner_product, 1


class Example(Sample):
    """One of the textbook's three classifiers, with an intercept.

    `upper` bounds α, and `ridge` is the slack that each unit of α brings: 1 / (2Cᵢ) with the squared hinge.
    """

    problem: Margin

    def __init__(self, problem: Margin) -> None:
        super().__init__(problem)
        rows = self.rows
        self.loss = loss = loss_of(problem)
        self.signs = problem.signs[rows].astype(int).astype(object)
        self.zeros = np.full(len(rows), ZERO)
        self.upper = self.exact.costs[rows] if loss == "hinge" else self.zeros + np.inf
        self.ridge = 1 / (2 * self.exact.costs[rows]) if loss == "squared_hinge" else self.zeros
        self.alpha = np.array([sp.Symbol(rf"\alpha_{{{number}}}") for number in self.numbers])

    def scores(self, alpha: Array) -> Array:
        """f(xᵢ) − b at each point."""
        used = alpha != 0
        return np.asarray(self.gram[:, used] @ (self.signs * alpha)[used])

    def weights(self, alpha: Array) -> Array:
        """w, for the linear kernel."""
        return np.asarray(self.signs * alpha @ self.points)

    def objective(self, alpha: Array) -> Fraction | sp.Expr:
        """F(α) = −D(α), which the hand calculation minimises."""
        return alpha @ (self.signs * self.scores(alpha) + self.ridge * alpha) / 2 - sum(alpha)

    def squared_distance(self, j: int, k: int) -> Fraction:
        """Between two points in feature space."""
        K = self.gram
        return Fraction(K[j, j] + K[k, k] - 2 * K[j, k])


class Violation(NamedTuple):
    """Point `k` fails a KKT condition by `size`.

    `kind` is "negative" or "above_cap" for a multiplier out of bounds. For a point that is not where its multiplier
    says, it is that multiplier's category.
    """

    k: int
    kind: str
    size: Fraction


class Trial:
    """Multipliers that may be wrong, the primal point that they imply, and the KKT conditions that it breaks.

    Unless b is given, it is the middle of `b_interval`, whose ends are in the wrong order if no b suits all points.
    """

    def __init__(self, example: Example, alpha: Array, b: Fraction | None = None) -> None:
        self.example = example
        self.alpha = alpha
        y = example.signs
        upper = example.upper
        is_zero = alpha == 0
        is_bounded = alpha == upper
        self.categories = np.select([is_zero, is_bounded], ["zero", "bounded"], "free")
        self.free = points_in(self.categories, "free")
        self.scores = example.scores(alpha)

        # The b at which each point meets its constraint exactly. One that is not free asks for b ≥ that, or b ≤.
        self.intercepts = intercepts = y * (1 - example.ridge * alpha) - self.scores
        self.bounds_b_below = below = is_zero == (y > 0)
        low = max(intercepts[below], default=-np.inf)
        high = min(intercepts[~below], default=np.inf)
        if self.free:
            low = high = intercepts[self.free[0]]
        self.b_interval = low, high
        # Infinite only where Σαy ≠ 0.
        middle: Data = (low + high) / 2
        self.b: Fraction = middle if b is None else b
        self.margins = y * (self.scores + self.b)

        self.errors = self.b - intercepts
        surplus = y * self.errors
        misses = np.select([is_zero, is_bounded], [-surplus, surplus], abs(surplus))
        self.misplaced = _violations(self.categories, misses)
        self.broken_bounds = _violations(repeat("negative"), -alpha) + _violations(repeat("above_cap"), alpha - upper)
        # Margins mean nothing until the multipliers are within their bounds.
        self.violations = self.broken_bounds or self.misplaced


def points_in(categories: Data, category: str) -> list[int]:
    return [k for k, own in enumerate(categories) if own == category]


def _violations(kinds: Iterable[str], sizes: Array) -> list[Violation]:
    return [each for each in map(Violation, count(), kinds, sizes) if each.size > 0]
