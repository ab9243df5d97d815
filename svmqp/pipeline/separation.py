"""Proof that a hard margin does not exist: a point that lies in both classes' convex hulls."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from svmqp.errors import NotSeparableError, Witness
from svmqp.gram import rows as row_tools
from svmqp.gram.features import FeatureGram
from svmqp.inputs import Array, Floats, Indices, frozen
from svmqp.problems import Classification, Problem
from svmqp.qp.certificate import name_rows
from svmqp.qp.dual import StandardDual, UnboundedError
from svmqp.qp.iterate import Point
from svmqp.qp.polish import polish
from svmqp.runtime import Budget


def not_separable(problem: Problem, rows: Indices, ray: Array, exact: bool) -> NotSeparableError:
    """The error for a ray of the dual, which has Σβφ = 0 and Σβ = 0 on these rows."""
    assert isinstance(problem, Classification)
    weights = np.zeros(problem.size)
    sides = []
    for sign, label in zip((-1, 1), problem.classes.tolist(), strict=True):
        members = sign * ray > 0
        weights[rows[members]] = ray[members] / ray[members].sum()
        named = f"{name_rows(np.sort(rows[members]).tolist())} (label {label!r})"
        sides.append(named if np.count_nonzero(members) == 1 else f"a weighted mean of {named}")
    return NotSeparableError(
        f"no hyperplane separates the classes: {sides[0]} coincides with {sides[1]}"
        f"{'' if exact else ', to within rounding'}. Use SoftMargin, or a kernel that separates them.",
        Witness(frozen(weights), exact),
    )


def require_no_contradiction(problem: Problem) -> None:
    """No kernel separates two copies of a point with different labels. For RBF, nothing else prevents it."""
    dual = problem.standard_dual
    first = row_tools.first_copies(problem.X[dual.rows])
    clashes = np.flatnonzero(dual.signs != dual.signs[first])
    if len(clashes):
        pair = np.array([first[clashes[0]], clashes[0]])
        raise not_separable(problem, dual.rows[pair], dual.signs[pair], exact=True)


def refine_ray(dual: StandardDual, ray: Floats, budget: Budget) -> Floats | None:
    """A suspected ray, moved to where the hulls of its rows are closest. None if they do not meet there."""
    if isinstance(dual.gram, FeatureGram) and np.count_nonzero(ray) > dual.gram.features.shape[1] + 2:
        # Started from nothing, polish keeps its rows independent, and so finds a ray on d + 2 at most.
        try:
            polish(Point.at(dual, np.zeros(dual.size)), budget)
        except UnboundedError as error:
            ray = error.ray
    variables = np.concatenate([np.flatnonzero(sign * ray > 0) for sign in (1, -1)])
    split = int(np.count_nonzero(ray > 0))
    if not 0 < split < len(variables):
        return None
    hulls = replace(
        dual,
        rows=dual.rows[variables],
        signs=dual.signs[variables],
        target=np.zeros(len(variables)),
        caps=np.full(len(variables), 2.0),  # never reached, as each class's weights sum to 1
        ridge=np.zeros(len(variables)),
        groups=(slice(0, split), slice(split, len(variables))),
        totals=(1.0, -1.0),
    )
    point = Point.at(hulls, ray[variables] / np.where(hulls.signs > 0, ray[ray > 0].sum(), -ray[ray < 0].sum()))
    # A flat squared distance leaves the distance itself at 1e-8, so without features polish goes on.
    if point.w is None or not point.is_flat():
        polish(point, budget)
    if not point.is_flat():
        return None
    refined = np.zeros(dual.size)
    refined[variables] = point.beta
    return refined
