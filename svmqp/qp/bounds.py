"""Proven bounds on the optimum of the standard dual and on the error in w. Every answer rests on this code.

    primal   P(w, b) = ½‖w‖² + Σ total·b + Σⱼ lossⱼ(rⱼ),   with  rⱼ = tⱼ − b − w·φⱼ
             and  lossⱼ(r) = max over lowerⱼ ≤ β ≤ upperⱼ of  βr − ½ ridgeⱼ β²
    dual     D(β) = tᵀβ − ½‖Σβφ‖² − ½ Σ ridge·β²   over the box, with each group's sum at its total

For a feasible β, the Lagrangian  L = ½‖w‖² + Σ total·b + Σ (βr − ½ ridge·β²)  lies between the two:

    D = L − ½‖w − Σβφ‖²,        P = L + Σ [loss(r) − βr + ½ ridge·β²].

P is finite only where the hard constraints hold, so `enlarged` or `qp.face` first moves (w, b) to such a point.
Both objectives include the dual's constant.
Every term of the gap P − D is ≥ 0, so nothing large cancels, and a row that is safely off its margin adds exactly 0.
Rounding is bounded in the standard way (Higham, "Accuracy and Stability of Numerical Algorithms", 2002).

Variables lie along the last axis, and any axis before it counts separate problems.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from svmqp.gram.operator import UNIT
from svmqp.inputs import Floats, Mask
from svmqp.qp.certificate import ROUNDING_LIMIT
from svmqp.qp.dual import StandardDual
from svmqp.qp.scales import TINY, total

# NumPy sums pairwise, so that no term of a sum of under 10⁸ products passes through more than 45 roundings.
PAIRWISE_ERROR = 45 * UNIT
# The bounds are themselves computed in float64, from sums of terms ≥ 0. This factor covers that.
OUTWARD = 1 + 1e-8


@dataclass(frozen=True, eq=False)
class Claim:
    """That β, w and the offsets are optimal, with a proven bound on each thing that float64 leaves unknown.

    The float β is not exactly feasible, as its sums and the bounds themselves are rounded. So the proofs are about
    a feasible β° near it, which is on a true bound wherever β is on a rounded one, but for its `transfers`.
    """

    dual: StandardDual
    beta: Floats
    residual: Floats  # r − ridge·β, the dual's slope. It must be 0, unless it pushes β against a bound.
    residual_error: Floats
    target_sizes: Floats
    beta_error: Floats  # |β° − β|, before the transfers
    transfers: Floats  # how much further a variable may have to move to make its group's sum exact
    distance: Floats  # ‖w − Σβ°φ‖, before the transfers
    norm: Floats  # ‖w‖ is at most this
    least_norm: Floats  # and that of the w which is reported is at least this
    lagrangian: Floats
    lagrangian_error: Floats
    # The relative error in w = Σβφ beyond rounding, and how far the rounding in it could move a typical f.
    stationarity: float = 0.0
    f_error: float = 0.0

    @classmethod
    def of(
        cls,
        dual: StandardDual,
        beta: Floats,
        offsets: Floats,
        values: Floats,
        value_errors: Floats,
        targets: Targets,
        distance: Floats | float,
        w: Floats | None = None,
    ) -> Self:
        """`values` is w·φ at each variable, and `distance` bounds ‖w − Σβφ‖. `w` is given if it is explicit."""
        sizes = np.abs(beta)
        value_sizes = np.abs(values)
        ridge_terms = dual.ridge * beta
        residual = targets.values - values - ridge_terms - dual.offset_at(offsets)
        rounding = 4 * UNIT * (value_sizes + np.abs(residual)) + 2 * dual.rounding * np.abs(ridge_terms)
        underflow = TINY * beta.any(axis=-1, keepdims=True)
        error = value_errors + targets.errors + rounding + underflow
        beta_error = dual.rounding * sizes

        from_values = total(sizes * (value_errors + PAIRWISE_ERROR * value_sizes))
        if w is None:
            # ‖w‖² = βᵀKβ comes from the same values, so half of their error cancels in the Lagrangian.
            squared_norm = total(beta * values)
            norm = np.sqrt(np.abs(squared_norm) + from_values) + distance
            norm_error = from_values + 2 * distance * norm
            least_norm = np.sqrt(np.maximum(squared_norm - norm_error, 0))
            from_w = from_values / 2 + distance * norm
        else:
            squared_norm = total(w * w)
            norm = np.sqrt(squared_norm)
            least_norm = np.sqrt(total((w + sum(dual.totals) * dual.gram.centre_vector(w)) ** 2))
            from_w = from_values + PAIRWISE_ERROR * squared_norm
        terms = beta * (residual + ridge_terms / 2)
        offset_cost, offset_error = targets.offset_cost(dual, offsets)
        from_targets = total(sizes * (targets.errors + rounding + UNIT * np.abs(dual.shift)))
        from_targets += 2 * dual.rounding * abs(dual.constant)

        return cls(
            dual=dual,
            beta=beta,
            residual=residual,
            residual_error=error,
            target_sizes=np.abs(targets.values),
            beta_error=beta_error,
            transfers=transfers(dual, beta, np.abs(residual) + error, imbalance(dual, beta)),
            distance=distance + total(beta_error * dual.magnitude),
            norm=norm,
            least_norm=least_norm,
            lagrangian=squared_norm / 2 + offset_cost + total(terms) + dual.constant,
            lagrangian_error=from_w + from_targets + offset_error + PAIRWISE_ERROR * total(np.abs(terms)),
        )

    @cached_property
    def room_above(self) -> Floats:
        """At least how far β° can rise, before the transfers. It is 0 exactly on the bound."""
        return _room(self.dual.upper - self.beta, self.beta_error)

    @cached_property
    def room_below(self) -> Floats:
        return _room(self.beta - self.dual.lower, self.beta_error)

    @property
    def matters(self) -> Mask:
        """The variables whose rounding enters the bounds."""
        return np.asarray((self.beta != 0) | (np.abs(self.residual) <= 2 * self.residual_error))

    @property
    def has_huge_cap(self) -> Mask:
        """The variables whose rounding alone may cost more than that of all of β."""
        return np.asarray(self.dual.upper - self.dual.lower > total(np.abs(self.beta)))

    @cached_property
    def whole_distance(self) -> Floats:
        """‖w − Σβ°φ‖ is at most this."""
        return self.distance + total(self.transfers * self.dual.magnitude)


@dataclass(frozen=True, eq=False)
class Targets:
    """The dual's targets, measured from a `reference` in each group, and their rounding errors.

    With a reference near b, a tiny w·φ keeps its digits in the residuals beside targets that are far larger.
    """

    values: Floats
    errors: Floats | float
    reference: Floats

    def offset_cost(self, dual: StandardDual, offsets: Floats) -> tuple[Floats, Floats]:
        """Σ total·b, the offsets' part in the primal objective, and a bound on its error."""
        common = self.reference[..., :1]
        totals = dual.total_array
        if not dual.has_totals:
            return 0 * common, 0 * common
        # Totals that cancel, as a ν model's do, then cancel a large common offset exactly.
        relative = self.reference - common
        common_cost = total(totals) * common
        size = total(np.abs(totals) * (np.abs(offsets) + np.abs(relative) + dual.shift.any() * np.abs(common)))
        return total(totals * (offsets + relative)) + common_cost, 2 * dual.rounding * (size + np.abs(common_cost))


def _room(distance: Floats, error: Floats) -> Floats:
    return np.where(distance > 0, distance + 2 * error, 0)


def imbalance(dual: StandardDual, beta: Floats) -> Floats:
    """For each sum constraint, a bound on how far β° is from it before the transfers."""
    return np.asarray(
        np.abs(dual.sums(beta) - dual.total_array) + (PAIRWISE_ERROR + 2 * dual.rounding) * dual.sums(np.abs(beta))
    )


def transfers(dual: StandardDual, beta: Floats, prices: Floats, amounts: Floats) -> Floats:
    """How far each variable may have to move, if each group's sum is off by up to its amount either way.

    In each direction, the cheapest variable that has room takes it all. If none has, any that can move may have to.
    """
    result = np.zeros(beta.shape)
    for k, group in enumerate(dual.groups[: len(dual.totals)]):
        amount = amounts[..., k, None]
        costs = prices[..., group] + amount * (dual.magnitude[..., group] ** 2 + dual.ridge[..., group])
        places = np.arange(costs.shape[-1])
        for room in (dual.upper - beta)[..., group], (beta - dual.lower)[..., group]:
            offers = np.where(room > 2 * amount, costs, np.inf)
            is_full = offers.min(axis=-1, keepdims=True) == np.inf
            is_chosen = is_full | (places == offers.argmin(axis=-1, keepdims=True))
            np.copyto(result[..., group], amount, where=is_chosen & (room > 0))
    return result


def gap_terms(claim: Claim, residual: Floats, error: Floats | float) -> Floats:
    """Σ [loss(r) − βr + ½ ridge·β²], for the worst residuals within this error."""
    ridge = claim.dual.ridge
    gain = np.zeros(1)
    for room, slope in (claim.room_above, error + residual), (claim.room_below, error - residual):
        if claim.dual.has_ridge:
            room = np.minimum(room, np.maximum(slope, 0) / ridge)
            slope = slope - np.where(ridge > 0, ridge * room, 0) / 2
        gain = np.fmax(gain, room * slope)  # which passes over the NaN of no slope times no cap
    return total(gain)


def computed_gap(claim: Claim) -> Floats:
    """P − D as float64 has it. A residual that may be only rounding counts |β| times, and not C times."""
    is_rounding = np.abs(claim.residual) <= claim.residual_error
    from_rounding = total(np.abs(claim.beta * claim.residual) * is_rounding)
    return from_rounding + gap_terms(claim, claim.residual * ~is_rounding, 0)


@dataclass(frozen=True, eq=False)
class Bounds:
    """lower ≤ optimum ≤ upper,  P − D ≤ `proven_gap`  and  ‖w − w*‖ ≤ `w_distance`. NaN is no bound."""

    lower: Floats
    upper: Floats
    proven_gap: Floats
    w_distance: Floats

    @classmethod
    def of(cls, claim: Claim, moved: Claim | None = None) -> Self:
        """`moved` is the claim with w and b moved to lower P, which leaves D as it is."""
        moved = moved or enlarged(claim, claim.has_huge_cap)
        prices = np.abs(moved.residual) + moved.residual_error + claim.dual.ridge * claim.transfers
        terms = gap_terms(moved, moved.residual, moved.residual_error)
        transfer_cost = total(claim.transfers * prices)
        proven_gap = moved.whole_distance**2 / 2 + terms + transfer_cost
        # P and D are strongly convex in w, so  ½‖w − w*‖² + ½‖Σβ°φ − w*‖² ≤ P − D.
        if (transfer_cost > terms).any():
            # That holds at any b, and at the ends of b's interval the transfers cost only their rounding.
            transfer_cost = total(claim.transfers * (prices - _offset_freedom(moved)))
        movement = moved.distance - claim.distance
        w_distance = moved.whole_distance + np.sqrt(terms + transfer_cost) + movement

        shifts = claim.beta_error + claim.transfers
        changes = shifts * (np.abs(claim.residual) + claim.residual_error + claim.dual.ridge * shifts)
        error = OUTWARD * (claim.lagrangian_error + total(changes)) + 8 * UNIT * np.abs(claim.lagrangian)
        return cls(
            lower=claim.lagrangian - error - OUTWARD * claim.whole_distance**2 / 2,
            upper=claim.lagrangian + error + OUTWARD * proven_gap,
            proven_gap=OUTWARD * proven_gap,
            w_distance=OUTWARD * w_distance,
        )

    def tightened(self, other: Bounds | None) -> Bounds:
        """The better of two sets of bounds from one claim."""
        return other if other and (other.w_distance < self.w_distance or np.isnan(self.w_distance)) else self


def _offset_freedom(claim: Claim) -> Floats:
    """How far b could move towards making each residual 0, with no residual changing its sign."""
    dual = claim.dual
    clearance = np.maximum(np.abs(claim.residual) - claim.residual_error, 0)
    down = np.where(claim.room_above > 0, clearance * (claim.residual < 0), np.inf)
    up = np.where(claim.room_below > 0, clearance * (claim.residual > 0), np.inf)
    down, up = (np.minimum.reduceat(way, dual.edges[:-1], axis=-1)[..., dual.group_of] for way in (down, up))
    return np.minimum(np.where(claim.residual < 0, down, up), clearance)


def enlarged(claim: Claim, is_chosen: Mask) -> Claim:
    """The claim with (w, b) scaled up until these rows clear their margins, in a model that has those.

    This makes a hard margin feasible. It costs Σ|β| times the shortfall, so it pays where their caps add up to more.
    """
    dual = claim.dual
    if not is_chosen.any() or not dual.has_margin:
        return claim
    margins = dual.target
    errors = claim.residual_error + 4 * UNIT * np.abs(claim.residual)
    shortfalls = claim.residual / margins + OUTWARD * errors / np.abs(margins)
    worst = OUTWARD * np.where(is_chosen, shortfalls, 0).max(axis=-1, keepdims=True, initial=0)
    if not dual.may_be_unbounded:
        worst = np.where(worst < ROUNDING_LIMIT, worst, 0)  # an answer that is far off keeps its own objective
    factor = 1 / np.maximum(1 - worst, 0)
    return replace(
        claim,
        residual=factor * (claim.residual - worst * margins),
        residual_error=factor * (errors + 4 * UNIT * worst * np.abs(margins)),
        distance=claim.distance + factor * worst * claim.norm,
    )


def residual_drifts(claim: Claim, bounds: Bounds) -> Floats:
    """How far each residual may be from the optimum's, but for the change in its offset."""
    dual = claim.dual
    # D is strongly concave in a variable with a ridge, so  ½ ridge·(β* − β°)² ≤ P − D.
    from_ridge = np.sqrt(2 * bounds.proven_gap * dual.ridge) + dual.ridge * claim.transfers
    return claim.residual_error + bounds.w_distance * dual.magnitude + from_ridge


def offset_ranges(claim: Claim, bounds: Bounds) -> tuple[Floats, Floats]:
    """For each group, the least and the greatest change from the claim's offset to an optimal one.

    A residual that is not 0 at the optimum puts β* on its bound, and that residual times the room is part of the gap.
    """
    dual = claim.dual
    if not dual.totals:
        return np.zeros(1), np.zeros(1)
    drifts = residual_drifts(claim, bounds)
    unsure = 2 * claim.beta_error + claim.transfers
    above = dual.upper - claim.beta - unsure
    below = claim.beta - dual.lower - unsure
    least = np.where(above > 0, claim.residual - drifts - bounds.proven_gap / above, -np.inf)
    most = np.where(below > 0, claim.residual + drifts + bounds.proven_gap / below, np.inf)
    count = len(dual.totals)
    return np.maximum.reduceat(least, dual.edges[:-1])[:count], np.minimum.reduceat(most, dual.edges[:-1])[:count]
