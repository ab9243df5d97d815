"""`solve_exactly`: the optimum in rational arithmetic."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from scipy import linalg

from svmqp.errors import IndefiniteKernelError, InputError, NotCertifiedError, TooLargeError
from svmqp.gram.exact import Reader, decimal_fraction, exact_product, is_exactly_semidefinite
from svmqp.inputs import EXACT_ENTRIES, Array, as_time_limit
from svmqp.kernels import Linear
from svmqp.migration import public
from svmqp.pipeline.answer import Answer, listing
from svmqp.pipeline.separation import not_separable
from svmqp.pipeline.solution import Raw, Solution
from svmqp.problems import Problem
from svmqp.qp.dual import UnboundedError, midpoint
from svmqp.qp.iterate import Iterate, iterate_at
from svmqp.qp.polish import polish
from svmqp.qp.uniqueness import leeway_of
from svmqp.runtime import Budget, own_threads
from svmqp.solvers.rational import EXACT_RANK, EXACT_ROWS, NegativeCurvatureError, solve_rationally

# What one Fraction costs, and an elimination for each rank⁴, as the digits grow with the rank. Measured on floats.
BYTES_A_FRACTION, FRACTION_SECONDS, ELIMINATION_SECONDS = 200, 6e-6, 4e-9
# More than the size limits allow, as `solve_exactly` has no limit on memory of its own.
EXACT_MEMORY = 1e11


@public("svmqp")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ExactSolution(Answer):
    """The optimum in Fractions, with vectors as tuples. `problem` is the problem as it was read, in Fractions too."""

    objective: Fraction

    @classmethod
    def of(cls, problem: Problem, beta: Array) -> ExactSolution:
        """Recompute everything from β alone, and verify feasibility and the KKT conditions exactly."""
        dual = problem.standard_dual
        values = dual.gram.product(*dual.terms(beta))
        gradient = dual.target - values[dual.rows] - dual.ridge * beta
        intervals = dual.offset_intervals(beta, gradient)
        in_box = (dual.lower <= beta).all() and (beta <= dual.upper).all()
        has_sums = all(beta[group].sum() == total for group, total in zip(dual.groups, dual.totals, strict=False))
        if not (in_box and has_sums and all(low <= high for low, high in intervals)):
            raise AssertionError("the rational solver stopped at a point that is not optimal")
        offsets = np.array([Fraction(midpoint(*interval)) for interval in intervals], object)
        coef, squared_norm = dual.by_row(beta) + Fraction(0), beta @ values[dual.rows]
        if not squared_norm and (zero := problem.zero_margin_error()):
            raise zero
        named = problem.read_offsets(intervals, squared_norm, Fraction(0))
        return cls(
            problem=problem,
            offsets=named,
            scale=Fraction(problem.scale(named.width)),
            declared_coef=coef,
            declared_decision=values + problem.own_terms() + named.b,
            declared_w=exact_product(problem.X.T, coef) if isinstance(problem.kernel, Linear) else coef[:0],
            squared_norm=squared_norm,
            tolerance=0,
            row_categories=dual.categories(coef),
            leeway=leeway_of(dual, beta, gradient == offsets[dual.group_of]),
            objective=(dual.target + gradient) @ beta / (2 * dual.objective_divisor),
        )

    def _vector(self, values: Array) -> Any:
        return tuple(values)

    def _number(self, value: Any) -> Any:
        return value

    def _shown(self, value: Any) -> str:
        if np.ndim(value):
            return f"({', '.join(map(self._shown, value[:12]))}{', ...' * (len(value) > 12)})"
        is_long = isinstance(value, Fraction) and max(abs(value.numerator), value.denominator) > 10**20
        return f"≈{float(value):.12g}" if is_long else str(value)

    def __repr__(self) -> str:
        lines = {"objective": self._shown(self.objective), **self._figure_lines(), "alpha": self._shown(self.alpha)}
        return listing(f"Exact solution of {self.problem!r}", lines)


def rank_bound(problem: Problem) -> int:
    rows, width = problem.X.shape
    return int(min(rows, problem.kernel.feature_count(width)))


def too_large(problem: Problem) -> TooLargeError | None:
    """The error to raise if the problem is too large for rational arithmetic."""
    rows, width = problem.X.shape
    for size, limit, unit in (
        (rows, EXACT_ROWS, "rows"),
        (rank_bound(problem), EXACT_RANK, "as the rank of K"),
        (rows * width, EXACT_ENTRIES, "values"),
    ):
        if size > limit:
            message = f"rational arithmetic takes at most {limit:,} {unit}, and this problem has {size:,}."
            return TooLargeError(f"{message} Use solve, whose answer is certified in float64.", size, limit, unit)
    return None


def run_rationally(problem: Problem, near: Iterate, read: Reader, budget: Budget) -> ExactSolution | None:
    """The exact optimum, starting from a float iterate's active set. None if the budget does not reach."""
    if not _is_affordable(problem, near, budget):
        return None
    exact = problem.in_fractions(read)
    dual = exact.standard_dual
    try:
        if not problem.kernel.is_always_semidefinite:
            rows = np.unique(dual.rows)
            if not is_exactly_semidefinite(dual.gram.block(rows, rows)):
                raise NegativeCurvatureError
        beta = solve_rationally(dual, *_guess(problem, near, dual.size), budget)
    except UnboundedError as error:
        raise not_separable(problem, dual.rows, error.ray, exact=True) from None
    except NegativeCurvatureError:
        eigenvalue = min(float(linalg.eigvalsh(problem.source_gram.whole())[0]), 0.0)
        raise IndefiniteKernelError(
            f"read exactly, the Gram matrix has a negative eigenvalue (about {eigenvalue:.3g}), as rounding "
            "often gives a matrix of low rank. Give its entries as ints or Fractions, or call solve.",
            eigenvalue,
        ) from None
    return None if beta is None else ExactSolution.of(exact, beta)


def _is_affordable(problem: Problem, near: Iterate, budget: Budget) -> bool:
    """Nothing interrupts reading the numbers or an elimination, so neither is begun if it cannot end in the budget."""
    free = int(np.count_nonzero(near.dual.is_free(near.beta)))
    rank = min(free, rank_bound(problem)) if problem.kernel.is_always_semidefinite else 2 * problem.size
    columns = 0 if isinstance(problem.kernel, Linear) else int(np.count_nonzero(near.beta))
    count = problem.X.size + free**2 + problem.size * (columns + rank)
    return bool(
        count * BYTES_A_FRACTION < budget.memory
        and count * FRACTION_SECONDS + rank**4 * ELIMINATION_SECONDS < budget.remaining
    )


def _guess(problem: Problem, near: Iterate, size: int) -> tuple[Array, Array]:
    """Where each variable starts (−1 and 1 on its bounds, ½ free, 0 at zero), and the gradient there."""
    dual, beta = near.dual, np.nan_to_num(near.beta)
    if dual.size != size:  # kinks that are equal in only one of the two readings
        return np.zeros(size), np.zeros(size)
    guess = np.select([beta == 0, beta >= dual.upper, beta <= dual.lower], [0, 1, -1], 0.5)
    # No more than this can be independent without a ridge, and exact arithmetic on the rest would be wasted.
    free = np.flatnonzero((guess == 0.5) & (dual.ridge == 0))
    guess[free[np.argsort(-np.abs(beta[free]))[2 * rank_bound(problem) + 4 :]]] = 0
    return guess, np.nan_to_num(near.gradient())


def solve_exactly(problem: Problem, *, time_limit: float | None = None) -> ExactSolution:
    """The optimum in Fractions, for a linear, polynomial or precomputed kernel. 0.1 is read as 1/10.

    >>> from svmqp import SoftMargin
    >>> solve_exactly(SoftMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1], C=0.1)).b_interval
    (Fraction(-2, 5), Fraction(-1, 5))
    """
    if not isinstance(problem, Problem):
        raise InputError(f"solve_exactly needs a problem, such as HardMargin(X, y), but got {problem!r}.")
    problem.require_standard("solve_exactly")
    if refusal := too_large(problem):
        raise refusal
    problem.require_rational()
    problem.require_definite()
    budget, dual = Budget(as_time_limit(time_limit), EXACT_MEMORY), problem.standard_dual
    with own_threads(), np.errstate(all="ignore"):
        try:
            iterate = polish(iterate_at(dual, np.zeros(dual.size)), budget)
        except UnboundedError as error:
            iterate = iterate_at(dual, error.ray)
        if solution := run_rationally(problem, iterate, decimal_fraction, budget):
            return solution
        nothing = np.full(problem.size, np.nan)
        raw = Raw("user_limit", math.nan, None, math.nan, nothing, 0, time_limit or 0, nothing, math.nan)
        best = Solution.of(problem, iterate, "rational", raw)
    raise NotCertifiedError(
        f"the time limit of {time_limit:g} s is too short for the exact optimum. Raise it, or use solve.", best, "time"
    )
