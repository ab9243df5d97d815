"""Constraints that are redundant, and columns that are collinear, but for the rounding in their data.

Σw = 0.3 beside mean(w) = 0.3 / 7 has no solution in exact arithmetic, and three rows that sum to 10⁻¹⁷ are three
constraints there, not two. Nobody means that. It shows as a step along a null direction of the KKT matrix.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from svmqp.cones.program import ConeProgram, Scaling, nonzero
from svmqp.cones.terms import Terms
from svmqp.inputs import Floats, Mask

# A sum below this share of its terms is taken for 0. Data that is itself a long sum has that much rounding.
DEPENDENT = 1e-11
# An entry below this share of the largest is no part of a null direction.
BLUR = 1e-8


def inconsistency(terms: Terms, units: Scaling, step: Floats, residuals: Floats) -> Floats:
    """The part of the residuals that is only the data's rounding, if a Newton step shows one. No step removes it.

    Where a constraint would end the null direction, another active set is exactly optimal. With tiny features that one
    has another w, so the residuals must then be rounding beside the quadratic variables' own terms too.
    """
    program, found = terms.program, 0 * residuals
    for direction in _null_directions(program, units, step):
        curved = program.entries.sizes @ np.abs(terms.pair.joined * (program.compliance > 0))
        sums = terms.sums if _is_ray(program, direction) else curved
        size = min(np.abs(direction) @ sums, np.abs(direction * program.constants).sum() or np.inf)
        part = residuals * (direction != 0) * (terms.sums > 0)
        if abs(direction @ residuals) <= DEPENDENT * size and direction @ part:
            found += part * (direction @ residuals) / (direction @ part)
    return np.where(np.abs(found) <= DEPENDENT * terms.sums, found, 0)


def rests_on_rounding(program: ConeProgram, unknowns: Floats) -> bool:
    """Whether a point has run far along a ray whose terms cancel. Those with coefficients of ±1 cancel exactly."""
    directions = _null_directions(program, Scaling.equilibrating(program), unknowns)
    rays = (direction for direction in directions if _is_ray(program, direction))
    return any((abs(program.kkt_matrix[_cancels(program, ray)][:, ray != 0].data) != 1).any() for ray in rays)


def _null_directions(program: ConeProgram, units: Scaling, vector: Floats) -> Iterator[Floats]:
    """The leading entries of its z and of its x, if the Lagrangian's gradient and value do not change along them."""
    sizes, is_z = np.abs(vector) / np.append(units.rows, units.columns), np.arange(len(vector)) < len(program.b)
    for side in (is_z, ~is_z):
        leading = vector * side * (sizes > BLUR * sizes[side].max(initial=0))
        gains = leading * program.constants
        if _cancels(program, leading)[~is_z].all() and abs(gains.sum()) <= DEPENDENT * np.abs(gains).sum():
            yield leading


def _cancels(program: ConeProgram, direction: Floats) -> Mask:
    return np.asarray(np.abs(program.kkt_matrix @ direction) <= DEPENDENT * (program.entries.sizes @ np.abs(direction)))


def _is_ray(program: ConeProgram, direction: Floats) -> bool:
    """Whether no constraint stops it."""
    cones, pair = program.cones, program.pair_of(direction)
    outside = cones.project_dual(program.A @ pair.x) / nonzero(cones.largest(program.absolute.A @ np.abs(pair.x)))
    negative = (cones.project_dual(pair.z) - pair.z) / nonzero(cones.largest(np.abs(pair.z)))
    return bool((np.abs([outside, negative]) <= DEPENDENT).all())
