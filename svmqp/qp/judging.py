"""From a claim to its certificate: the four KKT conditions, the bounds, and the verdict."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from svmqp.gram.operator import ROUNDING, UNIT
from svmqp.inputs import Floats, Indices, Mask
from svmqp.qp.bounds import Bounds, Claim, Targets, computed_gap, enlarged, offset_ranges, residual_drifts
from svmqp.qp.certificate import CONDITIONS, ROUNDING_LIMIT, TOLERANCE, W_LIMIT, Certificate, Violation
from svmqp.qp.dual import StandardDual
from svmqp.qp.face import bounds_on_margin, feasible_bounds, known_copies, near_margin
from svmqp.qp.iterate import Iterate
from svmqp.qp.iterate.kernel import kernel_mismatch
from svmqp.qp.scales import margin_size, ratio, residual_scale, total, typical
from svmqp.runtime.budget import is_out_of_time

# What each of the conditions may be off by. No multiplier may be outside its box at all.
LIMITS = np.array([0 if name == "dual_feasibility" else TOLERANCE for name in CONDITIONS])


def kkt_errors(claim: Claim, scale: Floats | float, noise: Floats | float = 0.0) -> dict[str, Floats]:
    """Each condition's relative errors, which must be within TOLERANCE.

    Residuals are relative to `scale`. Where their rounding or `noise` is above the tolerance, that takes its place.
    """
    dual, beta = claim.dual, claim.beta
    sizes = np.abs(beta)
    # ∂L/∂b = 0:  Σβ = total in each group. The other half, w = Σβφ, comes with the claim.
    sums = ratio(np.abs(dual.sums(beta) - dual.total_array), dual.sums(sizes) + np.abs(dual.total_array))
    outside = np.maximum(np.maximum(dual.lower - beta, beta - dual.upper), 0)
    # A residual must be 0, unless it pushes β against its bound. With no bound there, it is a broken hard constraint.
    room = np.where(claim.residual > 0, claim.room_above, claim.room_below)
    residuals = ratio(np.abs(claim.residual), np.maximum(scale, np.maximum(claim.residual_error, noise) / TOLERANCE))
    is_hard = (room == np.inf) & (dual.ridge == 0)
    return {
        "stationarity": sums.max(axis=-1, keepdims=True, initial=claim.stationarity),
        "primal_feasibility": residuals * is_hard,
        "dual_feasibility": ratio(outside, typical(sizes)) if outside.any() else outside,
        "complementarity": residuals * ((room > 0) & ~is_hard),
    }


@dataclass(frozen=True, eq=False)
class Verdict:
    """The certificate's figures, with a last axis of length 1. `gap` and `allowance` are absolute."""

    claim: Claim
    bounds: Bounds
    errors: dict[str, Floats]
    gap: Floats
    allowance: Floats  # how much further apart than `gap` rounding has put the two bounds
    f_error: Floats

    @classmethod
    def of(cls, claim: Claim, scale: Floats | float, noise: Floats | float = 0.0) -> Verdict:
        bounds = feasible_bounds(claim)
        gap = np.fmin(computed_gap(claim), bounds.proven_gap)
        allowance = bounds.upper - bounds.lower - gap
        return cls(claim, bounds, kkt_errors(claim, scale, noise), gap, allowance, _f_error(claim, 0.0))

    def tightened(self, claim: Claim, bounds: Bounds) -> Verdict:
        """With a more precise claim about the same answer, and bounds from that."""
        return replace(
            self,
            claim=claim,
            bounds=bounds,
            gap=np.fmin(self.gap, bounds.proven_gap),
            allowance=np.fmin(self.allowance, bounds.upper - bounds.lower),
            f_error=np.fmin(self.f_error, _f_error(claim, np.abs(claim.residual))),
        )

    @cached_property
    def size(self) -> Floats:
        """What the gap is relative to: the larger of the two objectives."""
        return np.maximum(np.abs(self.claim.lagrangian), np.abs(self.claim.lagrangian + self.gap))

    @property
    def relative_gap(self) -> Floats:
        return ratio(self.gap, self.size)

    @cached_property
    def rounding(self) -> Floats:
        return np.maximum(ratio(self.allowance, self.size), self.f_error)

    @cached_property
    def w_error(self) -> Floats:
        return ratio(self.bounds.w_distance, self.claim.least_norm) + 4 * UNIT

    @cached_property
    def worst(self) -> Floats:
        """Each condition's largest error, along the last axis."""
        return np.concatenate([self.errors[name].max(axis=-1, keepdims=True) for name in CONDITIONS], axis=-1)

    @cached_property
    def is_kkt_point(self) -> Mask:
        """Whether the conditions hold and the gap closes, as far as float64 can tell."""
        is_met = (self.worst <= LIMITS).all(axis=-1, keepdims=True)
        return np.asarray(is_met & ~(self.gap > np.fmax(TOLERANCE * self.size, self.allowance)))

    def is_tight(self, w_error: Floats | float) -> Mask:
        """Whether the bounds are close enough to certify, given this relative error in w."""
        return (self.rounding <= ROUNDING_LIMIT) & (w_error <= W_LIMIT)

    @property
    def holds(self) -> Mask:
        return self.is_kkt_point & self.is_tight(self.w_error)

    def figures(self) -> list[list[float]]:
        """For each problem, the numbers of a `Certificate`, in the order of its fields."""
        divisor = self.claim.dual.objective_divisor
        ends = self.bounds.upper / divisor, -self.bounds.lower / divisor
        objective = (self.claim.lagrangian + self.gap * ~self.is_kkt_point) / divisor
        columns = *ends, self.relative_gap, self.worst + 0.0, self.rounding, self.w_error, objective
        table = np.atleast_2d(np.fmin(np.concatenate(columns, axis=-1), np.inf))  # NaN is no bound
        table[:, 1] *= -1
        return table.tolist()  # type: ignore[no-any-return]

    def certificates(self) -> list[Certificate]:
        """One for each problem, without its violations and notes."""
        return [
            Certificate(holds, *figures, w_error=w_error, objective=objective)  # type: ignore[arg-type,misc]
            for holds, (*figures, w_error, objective) in zip(self.holds.ravel().tolist(), self.figures(), strict=True)
        ]


def _f_error(claim: Claim, residuals: Floats | float) -> Floats:
    """How far from its margin a row that is on it may truly be, relative to the margin or to the row's own terms."""
    dual = claim.dual
    is_on_margin = (np.abs(claim.residual) <= claim.residual_error) | dual.is_free(claim.beta)
    unit = margin_size(dual.unit, claim.beta, claim.norm**2)
    sizes = unit + np.abs(dual.ridge * claim.beta) + claim.target_sizes
    errors = ratio(np.where(is_on_margin, claim.residual_error + residuals, 0), sizes).max(axis=-1, keepdims=True)
    # Where one feature is huge, an error in w that is small beside ‖w‖ can still be large in f.
    from_w = ratio(claim.f_error, unit)
    return np.asarray(np.maximum(errors, from_w * (from_w > W_LIMIT)))


def judge(iterate: Iterate, offsets: Floats, noise: Floats) -> tuple[Certificate, Claim]:
    """The certificate of an iterate with these offsets, and the claim that it rests on.

    `noise` is the rounding in the residuals at which the solvers stop.
    """
    dual = iterate.dual
    claim = iterate.claim(offsets)
    if not np.isfinite(claim.residual).all():
        return Certificate._of_nothing(), claim
    verdict = Verdict.of(claim, iterate.unit(), noise)
    w_error = _reported_w_error(verdict, offsets)

    def is_tight() -> bool:
        # No relative bound exists where w is 0, so there its error is held to what it could do to f.
        is_zero = not w_error <= W_LIMIT and iterate.is_flat()
        is_zero = is_zero and bool(verdict.bounds.w_distance * typical(dual.magnitude) <= W_LIMIT * dual.unit)
        return bool(verdict.is_tight(0.0 if is_zero else w_error))

    # Without a margin to measure against, a w of 0 cannot be certified however tight the bounds are.
    if not is_tight() and verdict.is_kkt_point and (dual.unit or not iterate.is_flat()) and not is_out_of_time():
        plain = verdict
        for claim, bounds in _tighter_bounds(iterate, offsets, plain.claim):
            verdict = plain.tightened(claim, bounds)
            w_error = _reported_w_error(verdict, offsets)
            if is_tight():
                break

    # Where the kernel is nearly constant, w is known far better than the differences that decide the categories.
    rounding = max(float(verdict.rounding[0]), ROUNDING / (iterate.contrast() + ROUNDING))
    holds = bool(verdict.is_kkt_point) and is_tight() and rounding <= ROUNDING_LIMIT
    # Testing the support block takes time, which an answer that has already failed may not have.
    definiteness = dual.gram.definiteness_on(dual.terms(claim.beta)[0]) if holds else dual.gram.definiteness
    notes = [definiteness.note] if definiteness.note else []
    if is_indefinite := definiteness.negative_eigenvalue is not None:
        notes.append(
            f"The kernel is indefinite (an eigenvalue ≤ {definiteness.negative_eigenvalue:.3g}): the KKT "
            "conditions do not prove a minimum, and the gap bounds nothing."
        )
    if not rounding <= ROUNDING_LIMIT:
        notes.append(f"Rounding alone could explain {rounding:.1e}, which is above the limit of {ROUNDING_LIMIT:g}.")
    if holds and not w_error <= W_LIMIT:
        notes.append(f"w is 0 to within {2 * verdict.bounds.w_distance[0]:.1e}, so its error has no relative bound.")
    if claim.stationarity > TOLERANCE and not len(iterate.weights):
        notes.append("The solver's kernel sums differ from the kernel's definition, so they prove nothing.")
    *figures, _, _, objective = verdict.figures()[0]
    return Certificate(  # type: ignore[misc]
        holds and not is_indefinite and not definiteness.is_unfinished,
        *figures,  # type: ignore[arg-type]
        rounding=rounding,
        violations=() if verdict.is_kkt_point else violations(verdict.errors, dual.rows),
        notes=tuple(notes),
        w_error=None if is_indefinite else w_error,
        objective=objective,
    ), claim


def judge_stack(
    dual: StandardDual, beta: Floats, values: Floats, errors: Floats, targets: Targets
) -> tuple[Verdict, Floats]:
    """The verdict on many kernel problems of one shape, one to a row of each array, and their offsets' intervals.

    `values` is Kβ, to within `errors`. Nothing is tightened, so a problem that fails is to be solved alone.
    """
    # The axes are the problem, the group, and the two ends. Without a sum, the offset is 0.
    intervals = np.array(dual.offset_intervals(beta, targets.values - values - dual.ridge * beta)).transpose(2, 0, 1)
    intervals = intervals[:, : len(dual.totals)] if dual.totals else np.zeros_like(intervals)
    is_finite = np.isfinite(intervals)
    offsets = np.where(is_finite, intervals, 0).sum(axis=-1) / np.maximum(is_finite.sum(axis=-1), 1)
    distance = 2 * ROUNDING * total(np.abs(beta) * dual.magnitude)
    claim = Claim.of(dual, beta, offsets, values, errors, targets, distance)
    scale = residual_scale(margin_size(dual.unit, beta, claim.norm**2), beta, values)
    claim = replace(claim, stationarity=kernel_mismatch(claim, values, scale))
    return Verdict.of(claim, scale), intervals + targets.reference[..., None]


def _tighter_bounds(iterate: Iterate, offsets: Floats, claim: Claim) -> Iterator[tuple[Claim, Bounds]]:
    """From the cheapest way to the dearest: scaling up, precise residuals, the rows with huge caps, the whole face."""
    dual = claim.dual
    if dual.has_margin:
        is_below_cap = np.where(dual.target > 0, claim.room_above, claim.room_below) > 0
        yield claim, Bounds.of(claim, enlarged(claim, is_below_cap))
    claim = iterate.precise_claim(offsets, claim)
    yield claim, (bounds := feasible_bounds(claim))
    copies = known_copies(dual)
    is_near = near_margin(claim)
    for is_chosen in is_near & claim.has_huge_cap, is_near:
        yield claim, (bounds := bounds.tightened(bounds_on_margin(claim, is_chosen, copies)))


def _reported_w_error(verdict: Verdict, offsets: Floats) -> float:
    """A dual with two sums and no unit is reported over its margin ρ, so ρ's error adds to that of w."""
    claim = verdict.claim
    error = float(verdict.w_error[0])
    dual = claim.dual
    if dual.unit or len(offsets) != 2:
        return error if error < np.inf else np.inf
    least, most = offset_ranges(claim, verdict.bounds)
    # Without a free variable an offset has a whole interval, whose ends move as the residuals do.
    has_free = np.logical_or.reduceat(dual.is_free(claim.beta), dual.edges[:-1])
    drifts = np.maximum.reduceat(residual_drifts(claim, verdict.bounds), dual.edges[:-1])
    in_margin = np.where(has_free[:2], np.maximum(most, -least), drifts[:2]).sum() / np.ptp(offsets)
    return float((error + in_margin) / (1 - in_margin)) if in_margin < 1 and error < np.inf else np.inf


def violations(errors: dict[str, Floats], rows: Indices) -> tuple[Violation, ...]:
    found = []
    for condition, sizes in errors.items():
        if (is_broken := ~(sizes <= TOLERANCE)).any():
            named = () if condition == "stationarity" else np.unique(rows[is_broken]).tolist()
            found.append(Violation(condition, tuple(named), float(sizes.max())))
    return tuple(found)
