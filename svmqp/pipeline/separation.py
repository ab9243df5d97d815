"""Proof that hard constraints cannot all hold. For a hard margin, that is a point in both classes' convex hulls."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from svmqp.errors import InputError, NotSeparableError, Witness, name_rows
from svmqp.gram import rows as row_tools
from svmqp.gram.exact import binary_fraction
from svmqp.inputs import EXACT_ENTRIES, Array, Floats, Indices, frozen
from svmqp.problems import Classification, Problem
from svmqp.qp.certificate import TOLERANCE
from svmqp.qp.dual import Block, StandardDual, UnboundedError
from svmqp.qp.iterate import iterate_at
from svmqp.qp.polish import polish
from svmqp.runtime import Budget
from svmqp.solvers.rational import EXACT_RANK, EXACT_ROWS, LAST_RESORT_SECONDS, find_ray


def seeks_separation(problem: Problem) -> bool:
    """Whether a ray of its dual shows that two classes overlap."""
    return isinstance(problem, Classification) and problem.standard_dual.is_hard_margin


def infeasible(rows: Indices, exact: bool) -> InputError:
    named = tuple(np.unique(rows).tolist())
    return InputError(
        f"the problem is infeasible: a weighted sum of the hard constraints at {name_rows(named)} gives 0 ≥ 1"
        f"{'' if exact else ', to within rounding'}. Loosen or remove a constraint.",
        rows=named,
    )


def require_feasible(dual: StandardDual, budget: Budget) -> None:
    """Look for the shortest w that meets the hard constraints alone. Where there is none, polish finds a ray."""
    lower, upper = (np.where(dual.is_hard & np.isinf(ends), ends, 0) for ends in (dual.lower, dual.upper))
    cone = replace(dual, lower=lower, upper=upper, totals=(0,) * len(dual.totals), unit=dual.unit or 1.0)
    try:
        polish(iterate_at(cone, np.zeros(dual.size)), budget)
    except UnboundedError as error:
        gains = dual.target * error.ray
        if gains.sum() > TOLERANCE * np.abs(gains).sum() and iterate_at(cone, error.ray).is_flat():
            sizes = np.abs(error.ray)
            raise infeasible(dual.rows[sizes > TOLERANCE * sizes.max()], exact=False) from None


def not_separable(problem: Problem, rows: Indices, ray: Array, exact: bool) -> NotSeparableError | InputError:
    """The error for a ray of the dual, which has Σβφ = 0 on these rows and, with an intercept, Σβ = 0."""
    if not seeks_separation(problem):
        return infeasible(rows[ray != 0], exact)
    assert isinstance(problem, Classification)
    weights = np.zeros(problem.size)
    weights[rows] = 2 * np.abs(ray) / np.abs(ray).sum()
    return NotSeparableError._of(
        Witness(frozen(weights), exact), problem.signs, problem.classes.tolist(), problem.intercept
    )


def require_no_contradiction(problem: Problem) -> None:
    """No kernel separates two copies of a point with different labels. For RBF, nothing else prevents it."""
    if not seeks_separation(problem):
        return
    dual = problem.standard_dual
    first = row_tools.first_copies(problem.X[dual.rows])
    signs = np.sign(dual.target)
    if len(clashes := np.flatnonzero(signs != signs[first])):
        pair = np.array([first[clashes[0]], clashes[0]])
        raise not_separable(problem, dual.rows[pair], signs[pair], exact=True)


def refine_ray(dual: StandardDual, ray: Floats, budget: Budget) -> Floats | None:
    """A suspected ray, moved to where the hulls of its rows are closest. None if they do not meet there."""
    if np.count_nonzero(ray) > dual.gram.feature_count + 2:
        # Started from nothing, polish keeps its rows independent, and so finds a ray on d + 2 at most.
        try:
            polish(iterate_at(dual, np.zeros(dual.size)), budget)
        except UnboundedError as error:
            ray = error.ray
    coef = dual.by_row(ray)
    sides = [side for side in (coef > 0, coef < 0) if side.any()]
    if len(sides) <= len(dual.totals):
        return None
    for side in sides:
        coef[side] /= np.abs(coef[side]).sum() if dual.totals else np.abs(ray).sum()
    # The caps are never reached, as each class's weights sum to 1 at most.
    blocks = [Block(side, -2.0 * (coef < 0), 2.0 * (coef > 0), group=k) for k, side in enumerate(sides)]
    hulls = StandardDual.of(dual.gram, blocks, tuple(float(coef[side].sum()) for side in sides))
    iterate = iterate_at(hulls, coef[hulls.rows])
    if not iterate.is_zero():
        iterate = polish(iterate, budget)
    return hulls.by_row(iterate.beta)[dual.rows] if iterate.is_flat() else None


def confirm_exactly(problem: Problem, ray: Floats, budget: Budget) -> bool:
    """Raise NotSeparableError if an exact ray exists on this ray's rows, or on those and a sample of others.

    Returns whether that search could be made and ended.
    """
    count = np.count_nonzero(ray)
    is_formula = problem.kernel.is_rational and problem.kernel.is_always_semidefinite
    if not is_formula or count > EXACT_RANK or count * problem.X.shape[1] > EXACT_ENTRIES:
        return False
    dual = problem.standard_dual
    support = np.flatnonzero(ray)
    stage = budget.at_most(LAST_RESORT_SECONDS)
    extra = 0
    # Features that depend on each other only to rounding are independent here, and need more rows to overlap.
    while extra < min(dual.size, EXACT_ROWS, EXACT_ENTRIES // problem.X.shape[1]) and not stage.expired:
        variables = np.union1d(support, np.linspace(0, dual.size - 1, extra).astype(np.intp))
        rows = dual.rows[variables]
        part = problem._remade(rows, X=problem.X[rows])._in_fractions(binary_fraction).standard_dual
        found = find_ray(part, ray[variables] != 0, stage)
        if found is not None:
            raise not_separable(problem, rows, found, exact=True)
        extra = 2 * (extra or len(support))
    return not stage.expired
