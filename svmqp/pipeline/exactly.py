"""`solve_exactly`: the optimum in rational arithmetic."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg

from svmqp.errors import IndefiniteKernelError, InputError, NotCertifiedError, TooLargeError
from svmqp.gram.exact import (
    Reader,
    decimal_fraction,
    exact_product,
    is_exactly_semidefinite,
)
from svmqp.inputs import EXACT_ENTRIES, Array, as_time_limit, frozen
from svmqp.pipeline.naming import certified
from svmqp.pipeline.separation import not_separable
from svmqp.problems import Problem
from svmqp.qp.dual import UnboundedError, categorise
from svmqp.qp.iterate import Point
from svmqp.qp.polish import polish
from svmqp.qp.uniqueness import is_unique
from svmqp.runtime import Budget, own_threads
from svmqp.solution import Raw, Solution, name_offsets, require_linear
from svmqp.solvers.rational import ExactOptimum, NegativeCurvatureError, solve_rationally

# The most rows, and the highest rank of the Gram matrix. The digits of a solution grow with the rank.
EXACT_ROWS, EXACT_RANK = 2000, 200


@dataclass(frozen=True, eq=False, repr=False)
class ExactSolution:
    """The optimum in Fractions. `problem` is the problem as it was read, in Fractions too."""

    problem: Problem
    optimum: ExactOptimum

    @cached_property
    def _offsets(self) -> tuple[Any, Any, tuple[Any, Any], tuple[Any, Any]]:
        return name_offsets(self.problem, self.optimum.intervals)

    def _scaled(self, values: Any) -> tuple[Fraction, ...]:
        scale = Fraction(self.problem.scale(self._offsets[1]))
        return tuple(value / scale for value in values)

    @cached_property
    def _coef(self) -> Array:
        return self.problem.standard_dual.by_row(self.optimum.beta)

    @property
    def objective(self) -> Fraction:
        return self.optimum.objective

    @cached_property
    def w(self) -> tuple[Fraction, ...]:
        require_linear(self.problem)
        return self._scaled(exact_product(self.problem.X.T, self._coef))

    @property
    def b(self) -> Fraction:
        return self._scaled([self._offsets[0]])[0]

    @property
    def b_interval(self) -> tuple[Fraction, ...]:
        return self._scaled(self._offsets[2])

    @cached_property
    def dual_coef(self) -> tuple[Fraction, ...]:
        return self._scaled(self._coef)

    @cached_property
    def alpha(self) -> tuple[Fraction, ...]:
        return self._scaled(np.abs(self._coef))

    @cached_property
    def decision(self) -> tuple[Fraction, ...]:
        """f at each row."""
        return self._scaled(self.optimum.values + self._offsets[0])

    @cached_property
    def slack(self) -> tuple[Fraction, ...]:
        excess = self.problem.excess(np.array(self.decision, object), self._offsets[1])
        return tuple(max(Fraction(0), value) for value in excess)

    @cached_property
    def categories(self) -> Array:
        return frozen(categorise(np.abs(self._coef), self.problem.caps))

    @cached_property
    def support(self) -> Array:
        return frozen(np.flatnonzero(self._coef))

    @cached_property
    def alpha_is_unique(self) -> bool:
        return is_unique(self.problem.standard_dual, self.optimum.beta, self.optimum.residual == 0)

    def __repr__(self) -> str:
        def listed(values: tuple[Fraction, ...]) -> str:
            return f"({', '.join(map(_short, values[:12]))}{', ...' * (len(values) > 12)})"

        low, high = self.b_interval
        lines = [f"Exact solution of {self.problem!r}", f"  objective  {_short(self.objective)}"]
        lines += [f"  w          {listed(self.w)}"] if hasattr(self, "w") else []
        lines.append(f"  b          {_short(self.b)}" + f", or any in [{_short(low)}, {_short(high)}]" * (low < high))
        return "\n".join([*lines, f"  alpha      {listed(self.alpha)}"])


def _short(value: Fraction) -> str:
    is_long = isinstance(value, Fraction) and max(abs(value.numerator), value.denominator) > 10**20
    return f"≈{float(value):.12g}" if is_long else str(value)


def _rank_bound(problem: Problem) -> int:
    rows, width = problem.X.shape
    return int(min(rows, problem.kernel.feature_count(width)))


def size_refusal(problem: Problem) -> str | None:
    """Why the problem is too large for rational arithmetic, if it is."""
    rows, width = problem.X.shape
    rank = _rank_bound(problem)
    for size, limit, what in (
        (rows, EXACT_ROWS, "rows"),
        (rank, EXACT_RANK, "as the rank of K"),
        (rows * width, EXACT_ENTRIES, "values"),
    ):
        if size > limit:
            return f"rational arithmetic takes at most {limit:,} {what}, and this problem has {size:,}"
    return None


def run_rationally(problem: Problem, near: Point, read: Reader, budget: Budget) -> ExactSolution | None:
    """The exact optimum, starting from a float point's active set. None if time ran out."""
    exact = problem.in_fractions(read)
    dual = exact.standard_dual
    alpha = np.abs(near.beta)
    guess = np.where((alpha >= near.dual.caps) & np.isfinite(alpha), 1, np.where(alpha > 0, 0.5, 0))
    if not dual.has_ridge:
        # No more than this can be independent, and exact arithmetic on the rest would be wasted.
        free = np.flatnonzero(guess == 0.5)
        guess[free[np.argsort(-alpha[free])[2 * _rank_bound(problem) + 4 :]]] = 0
    try:
        if not problem.kernel.is_always_semidefinite:
            rows = np.unique(dual.rows)
            if not is_exactly_semidefinite(dual.gram.block(rows, rows)):
                raise NegativeCurvatureError
        optimum = solve_rationally(dual, guess, np.nan_to_num(near.gradient()), budget)
    except UnboundedError as error:
        raise not_separable(problem, dual.rows, error.ray, exact=True) from None
    except NegativeCurvatureError:
        eigenvalue = min(float(linalg.eigvalsh(problem.gram.whole())[0]), 0.0)
        raise IndefiniteKernelError(
            f"read exactly, the Gram matrix has a negative eigenvalue (about {eigenvalue:.3g}), as rounding "
            "often gives a matrix of low rank. Give its entries as ints or Fractions, or call solve.",
            eigenvalue,
        ) from None
    if optimum is not None and not (optimum.beta @ optimum.values[dual.rows]) and (zero := problem.zero_margin_error()):
        raise zero
    return None if optimum is None else ExactSolution(exact, optimum)


def solve_exactly(problem: Problem, *, time_limit: float | None = None) -> ExactSolution:
    """The optimum in Fractions, for a linear, polynomial or precomputed kernel. 0.1 is read as 1/10.

    >>> from svmqp import SoftMargin
    >>> solve_exactly(SoftMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1], C=0.1)).b_interval
    (Fraction(-2, 5), Fraction(-1, 5))
    """
    if not isinstance(problem, Problem):
        raise InputError(f"solve_exactly needs a problem, such as HardMargin(X, y), but got {problem!r}.")
    if refusal := size_refusal(problem):
        raise TooLargeError(f"{refusal}. Use solve, whose answer is certified in float64.")
    problem.require_rational()
    problem.require_definite()
    budget = Budget(as_time_limit(time_limit))
    with own_threads(), np.errstate(all="ignore"):
        point = Point.at(problem.standard_dual, np.zeros(problem.standard_dual.size))
        try:
            polish(point, budget)
        except UnboundedError as error:
            point = Point.at(point.dual, error.ray)
        if solution := run_rationally(problem, point, decimal_fraction, budget):
            return solution
        optimum, certificate = certified(problem, point)
    raw = Raw(
        "user_limit",
        np.nan,
        None,
        np.nan,
        np.full(problem.size, np.nan),
        0,
        time_limit or 0,
        optimum.decision * np.nan,
        np.nan,
    )
    raise NotCertifiedError(
        f"the time limit of {time_limit:g} s ran out before the exact optimum was found. Raise it, or use solve.",
        Solution(problem, certificate, "rational", raw, "polish", optimum),
    )
