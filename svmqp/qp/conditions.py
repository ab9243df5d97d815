"""The KKT conditions and the duality gap of the standard dual. This is the code that every answer rests on.

    primal   minimise  ½‖w‖² + Σ total·b + Σⱼ lossⱼ(rⱼ),   with  rⱼ = tⱼ − b − w·φⱼ
             and  lossⱼ(r) = max over lowerⱼ ≤ β ≤ upperⱼ of  βr − ½ ridgeⱼ β²
    dual     maximise  tᵀβ − ½‖Σβφ‖² − ½ Σ ridge·β²   over the box, with each group's sum at its total

Each function returns errors that are relative to the row's own scale, and that must be within TOLERANCE. No scale
is a maximum over rows, so one extreme row loosens nothing for the others. Variables lie along the last axis, and
any axis before it counts separate problems.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Floats, Mask
from svmqp.qp.certificate import ROUNDING_LIMIT, TOLERANCE
from svmqp.qp.scales import TINY, coarse_unit, fine_unit, ratio, total, typical


@dataclass(frozen=True, eq=False)
class Claim:
    """That β and the offsets are optimal. Targets and offsets are measured from a target near b, to keep digits."""

    beta: Floats
    offset: Any  # b, for each variable
    values: Floats  # w·φ
    noise: Floats  # a bound on the rounding in each residual
    squared_norm: Any  # ‖w‖²
    # The problem.
    target: Floats
    lower: Floats
    upper: Floats
    ridge: Floats
    diagonal: Floats  # Kⱼⱼ
    members: Floats  # one column for each sum constraint
    totals: Floats
    unit: float
    contrast: float = 1.0  # see `Iterate.contrast`

    @cached_property
    def r(self) -> Floats:
        """The loss's argument."""
        return self.target - self.offset - self.values  # type: ignore[no-any-return]

    @cached_property
    def residual(self) -> Floats:
        """The dual's slope in each β. It must be 0, unless it pushes β against a bound."""
        return self.r - self.ridge * self.beta

    @cached_property
    def room(self) -> Floats:
        """How far each β is from the bound that its residual pushes it to."""
        return np.abs(np.where(self.residual > 0, self.upper, self.lower) - self.beta)

    @cached_property
    def is_hard(self) -> Mask:
        """Where the loss would be infinite: there is no cap and no ridge on that side."""
        return (self.room == np.inf) & (self.ridge == 0)  # type: ignore[no-any-return]

    @cached_property
    def coarse_unit(self) -> Floats:
        return coarse_unit(self.unit, self.beta, self.squared_norm)

    @cached_property
    def fine_unit(self) -> Floats:
        return fine_unit(self.coarse_unit, self.beta, self.contrast * self.values)

    @cached_property
    def f_scale(self) -> Floats:
        """What each residual is relative to. Where rounding is larger than the tolerance, it takes its place."""
        return np.maximum(self.fine_unit, self.noise / TOLERANCE) + TINY  # type: ignore[no-any-return]

    @cached_property
    def beta_scale(self) -> Floats:
        """What an error in each β is relative to: its range, or the change in it that would move f by `f_scale`."""
        curvature = np.maximum(self.diagonal, typical(self.diagonal)) + self.ridge
        return np.minimum(self.upper - self.lower, self.f_scale / (curvature + TINY)) + TINY


def stationarity(claim: Claim) -> Floats:
    """∂L/∂b = 0:  Σβ = total in each group.  The other half, w = Σβφ, is in `stationarity.py`."""
    missing = np.abs(claim.beta @ claim.members - claim.totals)
    size = np.abs(claim.beta) @ claim.members + np.abs(claim.totals)
    scale = np.minimum(typical(claim.beta_scale), size)
    return ratio(missing, np.maximum(scale, 4 * ROUNDING * size / TOLERANCE))


def primal_feasibility(claim: Claim) -> Floats:
    """y·f ≥ 1 wherever there is no slack. Any other row's slack follows from f, and so is feasible."""
    return np.where(claim.is_hard, np.abs(claim.residual) / claim.f_scale, 0)


def dual_feasibility(claim: Claim) -> Floats:
    """lower ≤ β ≤ upper, which for the hinge is 0 ≤ α ≤ C."""
    outside = np.maximum(claim.lower - claim.beta, claim.beta - claim.upper)
    return np.maximum(outside, 0) / claim.beta_scale


def complementarity(claim: Claim) -> Floats:
    """residual · room = 0, which for the hinge is α(1 − ξ − y·f) = 0 and (C − α)ξ = 0."""
    smaller = np.minimum(np.abs(claim.residual) / claim.f_scale, claim.room / claim.beta_scale)
    return np.where(claim.is_hard, 0, smaller)


def gap(claim: Claim, r: Floats, beta: Floats, distance: Any) -> tuple[Floats, Floats]:
    """Σ loss(r), and  primal − dual = ½‖w − Σβφ‖² + Σ [loss(r) − βr + ½ ridge·β²]  for a feasible β.

    `distance` bounds ‖w − Σβφ‖. Every term of the gap is ≥ 0, so nothing large cancels.
    """
    slope = np.where(r == 0, 0, np.clip(r / claim.ridge, claim.lower, claim.upper))
    loss = slope * (r - claim.ridge * slope / 2)
    terms = (slope - beta) * (r - claim.ridge * (slope + beta) / 2)
    # A huge C or weight would multiply an r that is only rounding. Moving the target onto f costs |β·r| instead.
    is_rounding = (np.abs(r) <= claim.noise) & (claim.ridge == 0) & (terms > np.abs(beta * r))
    loss, terms = (
        np.where(is_rounding, np.abs(beta * r) + beta * r, loss),
        np.where(is_rounding, np.abs(beta * r), terms),
    )
    return total(loss), distance**2 / 2 + total(terms)


def enlarged(claim: Claim, margins: Floats) -> tuple[Floats, Floats]:
    """The factor by which to enlarge (w, b) so that no free row falls short of its margin, and r after that.

    This makes a hard margin feasible, and keeps a huge C from multiplying what is only rounding.
    """
    shortfalls = claim.r / margins
    worst = np.where(claim.room > 0, shortfalls, 0).max(axis=-1, keepdims=True, initial=0)
    worst = np.where((worst <= ROUNDING_LIMIT) | claim.is_hard.any(axis=-1, keepdims=True), worst, 0)
    return 1 / np.maximum(1 - worst, 0), margins * (shortfalls - worst) / (1 - worst)


def exposed(claim: Claim) -> Mask:
    """The variables on or near their margin. Rounding cannot change the verdict on any other."""
    return (np.abs(claim.residual) <= claim.noise) | (claim.room > 0)


def rounding(claim: Claim, is_exposed: Mask) -> Floats:
    """The relative error that rounding could hide from the conditions above: in f, in the sums, and between rows."""
    sizes, ridge_terms = np.abs(claim.beta), np.abs(claim.ridge * claim.beta)
    # Under a squared loss a wild target moves all of f, and the residuals then set the scale.
    unit = np.maximum(claim.coarse_unit, ratio(total(sizes * ridge_terms), total(sizes)))
    in_f = np.where(is_exposed, claim.noise / (np.maximum(unit, np.abs(claim.target)) + TINY), 0)
    # Wild multipliers that cancel would drown the others in Σβ. Those that are on their way to 0 do not count.
    usual = typical(np.where(claim.residual * claim.beta >= -TOLERANCE * claim.f_scale * sizes, sizes, 0))
    in_sums = ROUNDING * ratio(total(sizes) - np.abs(claim.totals.sum()), total(np.minimum(sizes, usual))) * (usual > 0)
    return np.maximum(in_f.max(axis=-1, keepdims=True), np.maximum(in_sums, ROUNDING / (claim.contrast + ROUNDING)))  # type: ignore[no-any-return]
