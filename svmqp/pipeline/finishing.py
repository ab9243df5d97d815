"""From where a solver stopped to a certified optimum, a proof that there is none, or the best that we have."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from svmqp.gram.rows import first_copies
from svmqp.inputs import Floats, Indices, Mask, Matrix
from svmqp.pipeline.declared import guess_at_bounds
from svmqp.pipeline.exactly import last_resort
from svmqp.pipeline.separation import confirm_exactly, not_separable, refine_ray, require_feasible, seeks_separation
from svmqp.pipeline.solution import Raw, Solution
from svmqp.problems import Problem
from svmqp.qp.certificate import ROUNDING_LIMIT, TOLERANCE
from svmqp.qp.dual import UnboundedError
from svmqp.qp.iterate import Iterate, iterate_at
from svmqp.qp.merging import Merged
from svmqp.qp.polish import MANY_VARIABLES, NEAR_BOUND, NEGLIGIBLE, polish
from svmqp.qp.scales import total, typical
from svmqp.runtime import Budget
from svmqp.solvers.attempt import Attempt

# A margin within this many roundings of 0 is zero, as far as float64 can tell.
MOSTLY_ROUNDING = 100
# With this few points on the margin and values in X, higher precision takes a moment.
FEW_ON_MARGIN = 64
FEW_VALUES = 6000
# Where the rounding in f may be above this, it is worth that moment.
DOUBTFUL_ROUNDING = ROUNDING_LIMIT / 10
FROM_ZERO = "polish from zero"


def finish(problem: Problem, solver: str, attempt: Attempt, budget: Budget) -> Solution:
    """`finish_from`, for a solver that gives only its answer."""
    if attempt.iterations >= budget.iterations and attempt.status != "optimal":
        budget.exhaust()
    dual = problem.standard_dual
    iterate = iterate_at(dual, guess_at_bounds(problem, attempt))
    return finish_from(problem, solver, attempt, iterate, Merged(dual), budget)


def finish_from(
    problem: Problem, solver: str, attempt: Attempt, iterate: Iterate, merged: Merged, budget: Budget
) -> Solution:
    """Polish an iterate of `merged.dual` and certify it. If that proves nothing, try from zero, and in rationals."""
    raw = Raw._of(problem, attempt)
    finished_by = "polish" if np.isfinite(attempt.coef).all() else FROM_ZERO

    def judge(iterate: Iterate) -> Solution:
        return Solution._of(problem, merged.expand(iterate), solver, raw, finished_by)

    solution, ray = _polished(iterate, judge, budget)
    if budget.expired:
        return solution
    _require_margin(solution)
    if merged.dual.may_be_unbounded and not solution.certificate.optimal and not seeks_separation(problem):
        require_feasible(problem.standard_dual, budget)
    if ray is None and solution.certificate.violations and merged.dual.size <= MANY_VARIABLES:
        second, ray = _polished(iterate_at(merged.dual, merged.dual.nearest_zero), judge, budget)
        if second.certificate.optimal:
            solution = replace(second, finished_by=FROM_ZERO)
            _require_margin(solution)
    if budget.expired or (solution.certificate.optimal and not _is_in_doubt(solution)):
        return solution

    if ray is not None:
        ray = refine_ray(problem.standard_dual, merged.spread(ray), budget) if seeks_separation(problem) else None
    # A formula with exact values is called non-separable only on exact proof, if that is affordable.
    if ray is not None and (problem.gram.strictly_definite or confirm_exactly(problem, ray, budget)):
        ray = None
    if exact := last_resort(solution, budget):
        return exact
    if ray is not None and not budget.expired:
        raise not_separable(problem, problem.standard_dual.rows, ray, exact=False)
    return solution


def _polished(iterate: Iterate, judge: Callable[[Iterate], Solution], budget: Budget) -> tuple[Solution, Floats | None]:
    """The solution where polish ends, and any suspected ray that it met.

    With many variables polish stops at a negligible violation, and goes on only if the certificate asks for more.
    """
    is_large = iterate.dual.size > MANY_VARIABLES
    slack = NEGLIGIBLE * min(iterate.unit(), float(np.ptp(iterate.values))) if is_large else 0.0
    try:
        iterate = polish(iterate, budget, slack)
        solution = judge(iterate)
        certificate = solution.certificate
        has_drifted = certificate.stationarity > TOLERANCE  # the steps left too much rounding in w
        stopped_short = is_large and not (certificate.optimal and certificate.gap <= TOLERANCE)
        if budget.expired or not (has_drifted or stopped_short):
            return solution, None
        if has_drifted:
            iterate.refresh()
        return judge(polish(iterate, budget)), None
    except UnboundedError as error:
        return judge(iterate), error.ray


def _is_in_doubt(solution: Solution) -> bool:
    """Whether a certified answer is small, and has doubtful digits or categories that more precision would settle."""
    X, iterate = solution.problem.X, solution._iterate
    on_margin = np.flatnonzero(solution._movable[..., : X.shape[0]].any(axis=(0, 1)))
    if iterate is None or X.size > FEW_VALUES or len(on_margin) > FEW_ON_MARGIN:
        return False
    dual = iterate.dual
    if iterate.w_noise() * typical(dual.magnitude)[0] > DOUBTFUL_ROUNDING * iterate.coarse_unit():
        return True
    if len(on_margin) < 2 or not dual.is_free(iterate.beta).any():
        return False
    is_doubtful = are_nearly_dependent(
        lambda rows: dual.gram.block(rows[0], rows[0])[None], X, on_margin[None], bool(dual.totals)
    )
    return bool(is_doubtful[0]) and len(solution._undecided_in_floats()) > 0


def are_nearly_dependent(blocks: Callable[[Indices], Floats], X: Matrix, rows: Indices, has_sum: bool) -> Mask:
    """Whether the points in each line of `rows` are, whose Gram matrices are their `blocks`.

    Only such points can leave α far from the optimal one. Exact copies merely share theirs.
    """
    K = blocks(rows)
    count, size = rows.shape
    diagonals = np.einsum("kii->ki", K)
    K += has_sum / size * total(diagonals)[:, None]
    # The trace is at least the largest eigenvalue, and a factor exists only if the least is above this share of it.
    diagonals -= NEAR_BOUND * total(diagonals)
    with suppress(np.linalg.LinAlgError):
        np.linalg.cholesky(K)
        return np.zeros(count, bool)
    if count > 1:
        return np.concatenate(
            [are_nearly_dependent(blocks, X, part, has_sum) for part in np.array_split(rows, min(count, 8))]
        )
    distinct = rows[:, np.unique(first_copies(X[rows[0]]))]
    return are_nearly_dependent(blocks, X, distinct, has_sum) if distinct.size < size else np.ones(1, bool)


def _require_margin(solution: Solution) -> None:
    """Raise the error of a model that needs a margin, if w = 0. No other start could end lower."""
    if (
        (error := solution.problem._zero_margin_error())
        and solution._iterate
        and solution._iterate.is_flat(MOSTLY_ROUNDING)
    ):
        raise error
