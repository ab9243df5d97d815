"""Answers beyond float64: `solve_exactly` in rational arithmetic, and the last resort of `solve`."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np
from flint import fmpq

from svmqp import verify
from svmqp.errors import IndefiniteKernelError, NoMeaningError, NotCertifiedError, TooLargeError
from svmqp.gram.exact import PRECISIONS, described, exact_product, to_fractions
from svmqp.inputs import EXACT_ENTRIES, Array, as_time_limit
from svmqp.kernels import Linear
from svmqp.pipeline import proving
from svmqp.pipeline.answer import Answer, listing, require_linear
from svmqp.pipeline.solution import Raw, Solution
from svmqp.problems import NuClassification, Problem
from svmqp.problems.base import Offsets
from svmqp.qp.bounds import OUTWARD
from svmqp.qp.certificate import TOLERANCE, Certificate
from svmqp.qp.dual import UnboundedError, midpoint
from svmqp.qp.iterate import iterate_at
from svmqp.qp.polish import polish
from svmqp.qp.uniqueness import movable_rows
from svmqp.runtime import Budget, own_threads
from svmqp.runtime.saving import public
from svmqp.solvers.rational import EXACT_RANK, EXACT_ROWS, LAST_RESORT_SECONDS, balanced, clipped, listed, precise_gram

# More than the size limits allow, as `solve_exactly` has no limit on memory of its own.
EXACT_MEMORY = 1e11
# What the last resort holds for each second that its numbers take to make.
BYTES_A_SECOND = 6e7
EPSILON = 2.0**-52


@public("svmqp")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ExactSolution(Answer):
    """The optimum in rational arithmetic, as `solve_exactly` returns it.

    Its members mean what those of a `Solution` do, but numbers are Fractions and vectors are tuples of them.

    Attributes
    ----------
    problem
        The problem as it was read, in Fractions too.
    objective
        The optimum.

    Examples
    --------
    >>> import svmqp
    >>> exact = svmqp.solve_exactly(svmqp.HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1]))
    >>> exact.objective, exact.w, exact.b
    (Fraction(1, 4), (Fraction(1, 2), Fraction(1, 2)), Fraction(-2, 1))
    """

    objective: Fraction

    @property
    def _rows(self) -> slice:
        """Without the points that a dual which was read from a formulation adds."""
        return slice(getattr(self.problem, "_training_rows", None))

    def _vector(self, values: Array) -> tuple[Fraction, ...]:
        return tuple(values[self._rows])

    @cached_property
    def w(self) -> tuple[Fraction, ...]:
        """The weights of f = w·x + b. Only the linear kernel has them."""
        require_linear(self.problem)
        return tuple(self._declared_w / self._scale)

    @cached_property
    def dual_coef(self) -> tuple[Fraction, ...]:
        """The signed coefficients of f = Σ dual_coefᵢ K(xᵢ, ·) + b, unless w also holds other points."""
        coef = self._vector(self._declared_coef / self._scale)
        if (self._declared_coef * self.problem.gram.diagonal)[len(coef) :].any():
            raise NoMeaningError("dual_coef does not exist here: w is not a sum of the training rows alone. Use w.")
        return coef

    def _number(self, value: Fraction) -> Fraction:
        return value

    def _shown(self, value: Fraction | tuple[Fraction, ...] | Array) -> str:
        if isinstance(value, tuple | np.ndarray):
            return f"({', '.join(map(self._shown, value[:12]))}{', ...' * (len(value) > 12)})"
        is_long = isinstance(value, Fraction) and max(abs(value.numerator), value.denominator) > 10**20
        return f"≈{float(value):.12g}" if is_long else str(value)

    def __repr__(self) -> str:
        lines = {"objective": self._shown(self.objective), **self._figure_lines(), "alpha": self._shown(self.alpha)}
        return listing(f"Exact solution of {self.problem!r}", lines)


def named_exactly(problem: Problem, beta: Array, values: Array, noise: Fraction | int = 0) -> ExactSolution:
    """The parts of an optimal β, from Kβ. A residual within `noise` counts as 0."""
    dual = problem.standard_dual
    gradient = dual.target - values[dual.rows] - dual.ridge * beta
    intervals = [(min(low, high), high) for low, high in dual.offset_intervals(beta, gradient)]
    offsets = np.array([Fraction(midpoint(*interval)) for interval in intervals], object)
    coef = dual.by_row(beta) + Fraction(0)
    squared_norm = beta @ values[dual.rows]
    if not squared_norm and (zero := problem._zero_margin_error()):
        raise zero
    named = problem.read_offsets(intervals[: len(dual.offset_groups)], squared_norm, Fraction(0))
    return ExactSolution(
        problem=problem,
        _offsets=named,
        _scale=Fraction(problem._scale(named.width)),
        _declared_coef=coef,
        _declared_decision=values + problem.own_terms() + named.b,
        _declared_w=exact_product(problem.X.T, coef) if isinstance(problem.kernel, Linear) else coef[:0],
        _squared_norm=squared_norm,
        _tolerance=0,
        _row_categories=dual.categories(coef),
        _movable=movable_rows(dual, beta, dual.is_free(beta) | (np.abs(gradient - offsets[dual.group_of]) <= noise)),
        objective=((dual.target + gradient) @ beta / 2 + Fraction(dual.constant)) / dual.objective_divisor,
    )


def exact_optimum(problem: Problem, time_limit: float | None) -> ExactSolution:
    """For a problem with a standard dual."""
    rows, width = problem.X.shape
    job = "rational arithmetic"
    proving.require_at_most(job, rows, EXACT_ROWS, "rows")
    proving.require_at_most(job, int(min(rows, problem.kernel.feature_count(width))), EXACT_RANK, "as the rank of K")
    proving.require_at_most(job, rows * width, EXACT_ENTRIES, "values")
    problem._require_rational()
    given = problem
    if problem.X.dtype == object:  # the search begins in floats
        problem = problem._in_fractions(float)  # type: ignore[arg-type]
    problem._require_definite()
    budget = Budget(as_time_limit(time_limit), EXACT_MEMORY)
    dual = problem.standard_dual
    with own_threads(), np.errstate(all="ignore"):
        try:
            iterate = polish(iterate_at(dual, dual.nearest_zero), budget)
        except UnboundedError as error:
            iterate = iterate_at(dual, error.ray)
        nothing = np.full(problem.size, np.nan)
        raw = Raw("user_limit", math.nan, None, math.nan, nothing, 0, time_limit or 0, nothing, math.nan)
        near = Solution._of(problem, iterate, "rational", raw)
        if solution := _exactly_from(near, given, budget):
            return solution
    raise NotCertifiedError(
        f"the time limit of {time_limit:g} s is too short for the exact optimum. Raise it, or use solve.", near, "time"
    )


def _exactly_from(near: Solution, given: Problem, budget: Budget) -> ExactSolution | None:
    """Nothing interrupts reading the numbers or an elimination, so neither is begun if it cannot end in time."""
    problem = near.problem
    if proving.exact_seconds(problem, near._declared_coef, near.counts["free"]) > budget.remaining:
        return None
    exact = given if given.X.dtype == object else given._in_fractions()
    gram = precise_gram(exact.standard_dual)
    dual = verify.state(listed(exact.standard_dual), gram)
    if not problem.kernel.is_always_semidefinite:
        # A symmetric matrix is semidefinite when its characteristic polynomial's coefficients alternate in sign.
        rows = np.flatnonzero(problem.has_weight).tolist()
        if min((-gram.block(rows, rows)).charpoly().coeffs()) < 0:
            raise proving.not_semidefinite(problem)
    beta = proving.starting_point(dual, near)
    working = proving.working_set(problem, dual, beta)
    # Free variables start from 0, so that where α is not unique, no float's digits stay in it.
    beta = [x if x in (v.lower, v.upper) else clipped(fmpq(), v) for v, x in zip(dual.variables, beta, strict=True)]
    optimum = proving.solve_or_refute(problem, dual, gram, balanced(dual, beta, working), working, budget)
    if optimum is None:
        return None
    return named_exactly(exact, to_fractions(optimum), to_fractions(gram.times(dual.variables, optimum)))


def last_resort(near: Solution, budget: Budget) -> Solution | None:
    """The optimum of the floats' binary values, finished as `prove` does it. None where that would take long."""
    problem = near.problem
    seconds = proving.ball_seconds(problem, near._declared_coef, PRECISIONS[0])
    seconds += 2 * proving.FRACTION_SECONDS * math.prod(problem.X.shape)
    is_affordable = seconds < min(LAST_RESORT_SECONDS / 3, budget.remaining, budget.memory / BYTES_A_SECOND)
    if not is_affordable or described(problem.kernel) is None:
        return None
    if (definiteness := problem._source_gram.definiteness).note or definiteness.negative_eigenvalue is not None:
        return None
    try:
        statement = proving.points_of(problem)
        exact = proving.in_fractions(problem)
        found = proving.finish(near, statement | listed(exact.standard_dual), budget.at_most(LAST_RESORT_SECONDS))
        return None if found is None or found.w_error > TOLERANCE else _rounded(exact, found, near)
    except (IndefiniteKernelError, OverflowError, TooLargeError, TypeError):  # a user's dual may need floats
        return None


def _outward(bound: Fraction, way: float) -> float:
    nearest = float(bound)
    return nearest if nearest == bound or (nearest > bound) == (way > 0) else math.nextafter(nearest, way)


def _rounded(problem: Problem, found: proving.Finish, near: Solution) -> Solution:
    """The optimum of a problem in Fractions, with each figure rounded once."""
    noise = 0 if found.is_exact else np.abs(found.values).max() / 2 ** (found.bits // 2)
    exact = named_exactly(problem, to_fractions(found.beta), found.values, noise)
    coef, decision, w = (
        part.astype(float) for part in (exact._declared_coef, exact._declared_decision, exact._declared_w)
    )
    # The size of f where it matters: the margin, or with tiny features the spread of f.
    spread = float(np.median(np.abs(decision - np.median(decision))))
    unit = min(near.problem._margin_unit or math.inf, 100 * spread) or float(np.abs(decision).mean())
    lengths = np.sqrt(np.abs(problem.gram.diagonal.astype(float)))
    terms = ()
    w_error = found.w_error + 2 * EPSILON
    if not len(w):
        coef_error = EPSILON * float(lengths @ np.abs(coef))
        is_close = (np.abs(near._declared_decision - decision) <= TOLERANCE * unit).all()
        if len(near._declared_w) and near.certificate.optimal and is_close:
            w = near._declared_w  # only α was in doubt, and a float64 function is far quicker than an exact one
            w_error += near.certificate.w_error or 0.0
        elif lengths.max() * coef_error > TOLERANCE / 100 * unit or coef_error**2 > TOLERANCE**2 * exact._squared_norm:
            terms = (*exact._declared_coef[exact._declared_coef != 0] / exact._scale, exact.b)
        elif coef_error:
            w_error += coef_error / math.sqrt(exact._squared_norm)
    if isinstance(problem, NuClassification):  # w is divided by ρ, which is half the difference of two offsets
        w_error += float(found.offset_error / abs(exact._scale))
    # Errors e in w and m in ρ leave at most (e + m) / (1 − e − m), relative to the w that is reported.
    w_error = OUTWARD * w_error / (1 - w_error) if w_error < 1 else math.inf
    # Unless the terms are kept, f is summed in float64, and a row on the boundary must stay on it.
    in_sum = 0.0 if terms else min(8 * EPSILON * lengths.max() * (lengths @ np.abs(coef)), TOLERANCE / 10 * unit)
    offsets = exact._offsets
    (low, high), (least, most) = offsets.b_interval, offsets.width_interval
    gap = float((found.upper - found.lower) / (max(abs(found.upper), abs(found.lower)) or 1))
    bounds = _outward(found.upper, math.inf), _outward(found.lower, -math.inf)
    objective = float((found.lower + found.upper) / 2)
    basis = "rational" if found.is_exact else "ball arithmetic"
    return replace(
        near,
        _offsets=Offsets(
            float(offsets.b), (float(low), float(high)), float(offsets.width), (float(least), float(most))
        ),
        _scale=float(exact._scale),
        _declared_coef=coef,
        _declared_decision=decision,
        _declared_w=w,
        _squared_norm=float(exact._squared_norm),
        _tolerance=in_sum + EPSILON * (np.abs(decision) + unit + abs(float(offsets.width))),
        _row_categories=exact._row_categories,
        _movable=exact._movable,
        certificate=Certificate(True, *bounds, gap, 0.0, 0.0, 0.0, 0.0, 0.0, (), basis, (), w_error, objective),
        finished_by=basis,
        _rational_terms=terms,
        _iterate=None,
    )
