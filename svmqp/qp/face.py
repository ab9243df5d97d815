"""What the face of the optimum proves: a tighter bound on w, and each row's category.

The gap alone charges every row on the margin its whole cap times its rounding, and never proves a multiplier free.
Where those rows are independent, a slight change in (w, b) puts them on the margin exactly, and w determines their
multipliers. Both steps need only a lower bound on the least eigenvalue of their Gram matrix.
The same change, for the hard constraints alone, gives the provably feasible point that any upper bound needs.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from svmqp.gram.operator import UNIT, factor
from svmqp.inputs import Floats, Indices, Mask, dense
from svmqp.qp.bounds import OUTWARD, Bounds, Claim, offset_ranges, residual_drifts
from svmqp.qp.dual import StandardDual
from svmqp.qp.scales import total, typical

# A factorisation of this size takes under a second, which bounds the wait after Ctrl-C.
LARGEST_BLOCK = 5500
# A direction that eases dependent inequalities is searched for while their features have this many entries.
SEARCH_ENTRIES = 2e6
# It is to ease each by at least this share of the greatest need.
LEAST_EASING = 1e-3
# A move may put further hard constraints in doubt. It is then made again with those, this many times in all.
MOST_MOVES = 3


@dataclass(frozen=True, eq=False)
class Independence:
    """A proof that some variables' points are independent, once copies are joined and b is taken as a feature.

    With those features as the rows of A, and S = diag(scales), the least eigenvalue of S·AAᵀ·S is at least `least`.
    """

    least: float
    scales: Floats  # for each distinct point
    points: Indices  # the distinct point of each of the variables
    lengths: Floats  # a bound on the length of every variable's features, b's included

    @classmethod
    def of(cls, dual: StandardDual, variables: Indices, copies: Indices) -> Independence | None:
        """`copies` has, for each row, the first that is the same point."""
        keys = copies[dual.rows[variables]], dual.level[variables], dual.shift[variables], dual.group_of[variables]
        _, first, points = np.unique(np.column_stack(keys), axis=0, return_index=True, return_inverse=True)
        distinct = variables[first]
        if not 0 < len(distinct) <= min(LARGEST_BLOCK, dual.gram.feature_count + len(dual.totals)):
            return None
        rows = dual.rows[distinct]
        members = dual.members[distinct]
        A = dual.gram.block(rows, rows)
        offset_weight, lengths = _with_offsets(dual, distinct)
        A += offset_weight * members @ members.T
        scales = A.diagonal() ** -0.5
        A *= scales * scales[:, None]
        entry_errors = (scales * dual.gram.product_error(rows, scales)[rows]).max() + 8 * UNIT * len(A)
        least = _least_eigenvalue(A) - OUTWARD * entry_errors
        return cls(least, scales, points, lengths) if least > 0 else None


def _with_offsets(dual: StandardDual, variables: Indices) -> tuple[float, Floats]:
    """The square of the feature that stands for b beside these variables, and every variable's length with it."""
    is_summed = dual.group_of < len(dual.totals)
    weight = float(typical(dual.magnitude[variables])[0] ** 2 or 1.0) * bool(is_summed[variables].any())
    return weight, np.sqrt(dual.magnitude**2 + weight * is_summed)


def _least_eigenvalue(A: Floats) -> float:
    """A lower bound, for a unit diagonal: Cholesky of A − cI ends only if λ ≥ c − (n + 1)·n·u.

    This follows Rump, "Verification of positive definiteness", 2006. It overwrites A.
    """
    factor, failed = lapack.dpotrf(A.T, lower=1)
    if failed or not np.isfinite(factor).all():
        return 0.0
    shift = lapack.dpocon(factor, 1.0, uplo="L")[0] / 2
    A.flat[:: len(A) + 1] -= shift
    failed = lapack.dpotrf(A.T, lower=1, overwrite_a=1)[1]
    return 0.0 if failed else float(shift - 2 * (len(A) + 2) * len(A) * UNIT)


def near_margin(claim: Claim) -> Mask:
    """The variables without a ridge that are free, or whose residuals may be 0 or push them off their bounds."""
    can_rise = (claim.room_above > 0) & (claim.residual + claim.residual_error >= 0)
    can_fall = (claim.room_below > 0) & (claim.residual - claim.residual_error <= 0)
    return np.asarray((can_rise | can_fall) & (claim.dual.ridge == 0))


def feasible_bounds(claim: Claim) -> Bounds:
    """The bounds by the gap, at a point near (w, b) that provably meets the hard constraints."""
    dual = claim.dual
    bounds = Bounds.of(claim)
    if not dual.may_be_unbounded or dual.is_hard_margin or np.isfinite(bounds.upper).all():
        return bounds
    return bounds_on_margin(claim, near_margin(claim) & dual.is_hard, known_copies(dual)) or bounds


def known_copies(dual: StandardDual) -> Indices:
    """Centring can round distinct explicit features to the same values, so those do not count."""
    return dual.gram.first_copies() if dual.gram.feature_count == np.inf else np.arange(dual.gram.size)


def bounds_on_margin(claim: Claim, is_chosen: Mask, copies: Indices) -> Bounds | None:
    """The bounds after a slight change in (w, b) that settles these residuals, if that provably exists."""
    for _ in range(MOST_MOVES):
        if not (moved := _onto_margin(claim, is_chosen, copies) or _into_interior(claim, is_chosen, copies)):
            return None
        if not (in_doubt := near_margin(moved) & claim.dual.is_hard & ~is_chosen).any():
            return Bounds.of(claim, moved)
        is_chosen = is_chosen | in_doubt
    return None


def _onto_margin(claim: Claim, is_chosen: Mask, copies: Indices) -> Claim | None:
    """The claim after the least change that makes these residuals exactly 0.

    Of a stack, all that any problem chooses are tested together: a part of an independent set is no less so.
    """
    if not len(variables := np.flatnonzero(np.atleast_2d(is_chosen).any(axis=0))):
        return claim
    if (face := Independence.of(claim.dual, variables, copies)) is None:
        return None
    residuals = np.zeros((*is_chosen.shape[:-1], len(face.scales)))
    sizes = (np.abs(claim.residual) + claim.residual_error) * is_chosen
    np.maximum.at(residuals.T, face.points, sizes.T[variables])
    change = OUTWARD * np.sqrt(total((face.scales * residuals) ** 2) / face.least)
    return replace(
        claim,
        residual=np.where(is_chosen, 0, claim.residual),
        residual_error=np.where(is_chosen, 0, claim.residual_error + change * face.lengths),
        distance=claim.distance + change,
    )


def _into_interior(claim: Claim, is_chosen: Mask, copies: Indices) -> Claim | None:
    """The claim after a step that eases all these hard inequalities and keeps the equations (Slater's condition).

    Only the equations need be independent. The step is a sum of the chosen features, by least distance programming
    (Lawson and Hanson, "Solving Least Squares Problems", chapter 23). Only its computed effect is trusted.
    """
    dual, gram = claim.dual, claim.dual.gram
    signs = 1.0 * (dual.upper == np.inf) - (dual.lower == -np.inf)
    is_equation = is_chosen & (signs == 0)
    if is_chosen.ndim > 1 or not (dual.is_hard[is_chosen].all() and signs[is_chosen].any()):
        return None
    if not (start := _onto_margin(claim, is_equation, copies)):
        return None
    variables = np.flatnonzero(is_chosen)
    rows, members, signs = dual.rows[variables], dual.members[variables], signs[variables]
    offset_weight, lengths = _with_offsets(dual, variables)
    scales = 1 / np.where(lengths > 0, lengths, 1)[variables]
    coef = signs * scales
    residual, residual_error = start.residual.copy(), start.residual_error[variables]
    needs = (signs * residual[variables] + residual_error) * np.abs(signs)
    if len(rows) * min(len(rows), gram.feature_count) <= SEARCH_ENTRIES:
        from scipy.optimize import nnls

        root = dense(gram.root(rows)) if gram.feature_count < len(rows) else factor(gram.block(rows, rows))
        root = np.hstack([root, offset_weight**0.5 * members]).T * scales
        goals = np.fmax(needs * scales / np.abs(needs * scales).max(), LEAST_EASING)
        system = np.block([[root * (signs >= 0), -root * (signs <= 0)], [goals * (signs > 0), goals * (signs < 0)]])
        with suppress(RuntimeError):
            coef = scales * np.subtract(*nnls(system, np.eye(len(system))[-1])[0].reshape(2, -1))
    slopes = gram.product(rows, coef, rows) + offset_weight * members @ (coef @ members)
    errors = gram.product_error(rows, coef)[rows] + (len(rows) + 4) * UNIT * offset_weight * np.abs(coef).sum()
    step = 2 * (needs / (signs * slopes - 2 * errors))[signs != 0].max(initial=0)
    change = OUTWARD * step * np.sqrt(np.abs(coef) @ (np.abs(slopes) + 2 * errors))
    residual[variables] -= step * slopes
    all_errors = start.residual_error + change * lengths
    all_errors[variables] = residual_error + 2 * step * errors + 2 * UNIT * np.abs(residual[variables])
    moved = replace(start, residual=residual, residual_error=all_errors, distance=start.distance + change)
    return _onto_margin(moved, is_equation, copies)


def undecided_rows(claim: Claim, copies: Indices) -> Mask:
    """The rows that are not proven to be in their categories. One optimal β has the categories of all the others."""
    dual = claim.dual
    bounds = feasible_bounds(claim).tightened(bounds_on_margin(claim, near_margin(claim), copies))
    least, most = map(dual.offset_at, offset_ranges(claim, bounds))
    drifts = residual_drifts(claim, bounds)
    is_held_up = (claim.room_above == 0) & (claim.residual - drifts - most > 0)
    is_held_down = (claim.room_below == 0) & (claim.residual + drifts - least < 0)
    is_held = is_held_up | is_held_down

    # Each radius bounds |β* − β°|. A ridge gives one by itself, and the others follow from Σβφ and the sums.
    radii = np.where(is_held, claim.transfers, np.sqrt(2 * bounds.proven_gap / dual.ridge))
    loose = np.flatnonzero(~is_held & (dual.ridge == 0))
    if face := Independence.of(dual, loose, copies):
        radii[loose] = 0
        change = np.sqrt(2 * bounds.proven_gap) + radii @ face.lengths
        radii[loose] = (face.scales * change / np.sqrt(face.least))[face.points]
    radii = np.where(is_held, 0, OUTWARD * radii + claim.transfers) + 2 * claim.beta_error

    coef = dual.by_row(claim.beta)
    ends = np.array([0 * coef, dual.by_row(dual.lower), dual.by_row(dual.upper)])
    is_free = np.abs(coef - ends).min(axis=0) > 2 * dual.by_row(radii)
    return np.asarray(~is_free & (dual.by_row(1.0 * ~is_held) > 0))
