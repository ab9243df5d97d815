"""What the face of the optimum proves: a tighter bound on w, and each row's category.

The gap alone charges every row on the margin its whole cap times its rounding, and never proves a multiplier free.
Where those rows are independent, a slight change in (w, b) puts them on the margin exactly, and w determines their
multipliers. Both steps need only a lower bound on the least eigenvalue of their Gram matrix.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from svmqp.gram.operator import UNIT
from svmqp.inputs import Floats, Indices, Mask
from svmqp.qp.bounds import OUTWARD, Bounds, Claim, offset_ranges, residual_drifts
from svmqp.qp.dual import StandardDual

# A factorisation of this size takes under a second, which bounds the wait after Ctrl-C.
LARGEST_BLOCK = 5500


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
        offset_weight = (float(np.median(A.diagonal())) or 1.0) if dual.totals else 0.0
        A += offset_weight * members @ members.T
        scales = A.diagonal() ** -0.5
        A *= scales * scales[:, None]
        entry_errors = (scales * dual.gram.product_error(rows, scales)[rows]).max() + 8 * UNIT * len(A)
        least = _least_eigenvalue(A) - OUTWARD * entry_errors
        return cls(least, scales, points, np.sqrt(dual.magnitude**2 + offset_weight)) if least > 0 else None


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


def bounds_on_margin(claim: Claim, is_chosen: Mask, copies: Indices) -> Bounds | None:
    """The bounds after the least change in (w, b) that makes these residuals exactly 0, if that provably exists."""
    variables = np.flatnonzero(is_chosen)
    if (face := Independence.of(claim.dual, variables, copies)) is None:
        return None
    residuals = np.zeros(len(face.scales))
    residuals[face.points] = (np.abs(claim.residual) + claim.residual_error)[variables]
    change = OUTWARD * np.linalg.norm(face.scales * residuals) / np.sqrt(face.least)
    moved = replace(
        claim,
        residual=np.where(is_chosen, 0, claim.residual),
        residual_error=np.where(is_chosen, 0, claim.residual_error + change * face.lengths),
        distance=claim.distance + change,
    )
    return Bounds.of(claim, moved)


def undecided_rows(claim: Claim, copies: Indices) -> Mask:
    """The rows that are not proven to be in their categories. One optimal β has the categories of all the others."""
    dual = claim.dual
    bounds = Bounds.of(claim).tightened(bounds_on_margin(claim, near_margin(claim), copies))
    least, most = (ends[dual.group_of] for ends in offset_ranges(claim, bounds))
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
