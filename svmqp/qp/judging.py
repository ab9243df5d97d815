"""From an iterate to its certificate: gather the evidence, apply `conditions`, and give the verdict."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from svmqp.gram.operator import ROUNDING, Definiteness
from svmqp.inputs import Floats, Indices, Mask
from svmqp.qp import conditions
from svmqp.qp.certificate import ROUNDING_LIMIT, TOLERANCE, Certificate, Violation
from svmqp.qp.conditions import Claim
from svmqp.qp.iterate import Iterate, iterate_at
from svmqp.qp.scales import TINY, total
from svmqp.qp.stationarity import WError

ROW_CONDITIONS = (conditions.dual_feasibility, conditions.primal_feasibility, conditions.complementarity)


@dataclass(frozen=True, eq=False)
class Verdict:
    """The certificate's figures, for one problem or for several. `errors` has each condition's, row by row."""

    primal: Floats
    gap: Floats  # absolute
    relative_gap: Floats
    gap_noise: Floats
    rounding: Floats
    errors: dict[str, Floats]

    @cached_property
    def holds(self) -> Mask:
        errors = np.concatenate([*self.errors.values()], axis=-1).max(axis=-1, keepdims=True)
        closes_gap = self.relative_gap <= np.maximum(TOLERANCE, self.gap_noise)
        return closes_gap & (errors <= TOLERANCE) & (self.rounding <= ROUNDING_LIMIT)  # type: ignore[no-any-return]


def weigh(claim: Claim, w_error: WError, feasible: Floats, offset_cost: Any, margins: Floats | None) -> Verdict:
    """`feasible` is the claim's β, or a feasible one near it, and `w_error.distance` reaches from w to its Σβφ.

    `offset_cost` is Σ total·b. `margins` are the targets of a dual that `has_margin`.
    """
    errors = {condition.__name__: condition(claim) for condition in ROW_CONDITIONS}
    sums = conditions.stationarity(claim).max(axis=-1, keepdims=True, initial=0)
    errors["stationarity"] = np.maximum(sums, w_error.relative)

    factor, r = (1.0, claim.r) if margins is None else conditions.enlarged(claim, margins)
    distance = w_error.distance + (factor - 1) * np.sqrt(np.abs(claim.squared_norm))
    loss, gap = conditions.gap(claim, r, feasible, distance)
    primal = factor**2 * claim.squared_norm / 2 + offset_cost + loss
    primal, gap = (np.where(np.isfinite(primal + gap), value, np.inf) for value in (primal, gap))
    scale = np.fmax(np.abs(primal), np.abs(primal - gap)) + TINY
    relative_gap = np.where(gap < np.inf, gap / scale, np.inf)

    is_exposed = conditions.exposed(claim)
    noise = np.where(is_exposed, claim.noise, 0)
    gap_noise = np.where(scale > TINY, (total(np.abs(claim.beta) * noise) + w_error.noise**2) / scale, 0)
    rounding = np.maximum(np.maximum(conditions.rounding(claim, is_exposed), w_error.rounding), gap_noise)
    return Verdict(primal, gap, relative_gap, gap_noise, rounding, errors)


def claim_of(iterate: Iterate, offsets: Floats, noise: Floats) -> Claim:
    dual = iterate.dual
    return Claim(
        beta=iterate.beta,
        offset=offsets[dual.group_of],
        values=iterate.values[dual.rows],
        noise=noise,
        squared_norm=iterate.squared_norm(),
        target=iterate.target,
        lower=dual.lower,
        upper=dual.upper,
        ridge=dual.ridge,
        diagonal=np.abs(dual.gram.diagonal[dual.rows]),
        members=dual.members,
        totals=np.array(dual.totals, float),
        unit=iterate.local_unit(),
        contrast=iterate.contrast(),
    )


def judge(iterate: Iterate, offsets: Floats, claim: Claim) -> Certificate:
    """The certificate of an iterate with these offsets. `claim` is `claim_of` them."""
    dual = iterate.dual
    if not np.isfinite(claim.residual).all():
        return Certificate.of_nothing()
    feasible, w_error = iterate, iterate.w_error(claim)
    inside = np.minimum(np.maximum(iterate.beta, dual.lower), dual.upper)
    if np.count_nonzero((beta := dual.balanced(inside, claim.residual)) != iterate.beta):
        feasible = iterate_at(dual, beta)
        w_error = w_error.at_distance(iterate.distance_to(feasible))
    verdict = weigh(claim, w_error, beta, iterate.offset_cost(offsets), dual.target if dual.has_margin else None)

    primal, gap = float(verdict.primal[0]), float(verdict.gap[0])
    lower_bound = primal - gap if gap <= abs(primal) * ROUNDING_LIMIT < np.inf else feasible.dual_objective()
    scale = max(abs(primal), abs(lower_bound), TINY)
    # Testing the support block takes time, which an answer that has already failed may not have.
    definiteness = dual.gram.definiteness_on(dual.terms(beta)[0]) if verdict.holds[0] else dual.gram.definiteness
    rounding = max(float(verdict.rounding[0]), ROUNDING)
    worst: Any = {name: float(errors.max()) + 0.0 for name, errors in verdict.errors.items()}
    return Certificate(
        optimal=bool(verdict.holds[0] and definiteness.negative_eigenvalue is None and not definiteness.is_unfinished),
        primal_objective=primal / dual.objective_divisor,
        dual_objective=lower_bound / dual.objective_divisor,
        gap=gap / scale if gap < np.inf else np.inf,
        rounding=rounding,
        violations=tuple(
            _violation(name, verdict.errors[name], dual.rows) for name, size in worst.items() if not size <= TOLERANCE
        ),
        notes=_notes(definiteness, rounding) + w_error.notes,
        **worst,
    )


def _violation(condition: str, errors: Floats, rows: Indices) -> Violation:
    broken = () if condition == "stationarity" else np.unique(rows[~(errors <= TOLERANCE)]).tolist()
    return Violation(condition, tuple(broken), float(errors.max()))


def _notes(definiteness: Definiteness, rounding: float) -> tuple[str, ...]:
    notes = [definiteness.note] if definiteness.note else []
    if definiteness.negative_eigenvalue is not None:
        notes.append(
            f"The kernel is indefinite (an eigenvalue ≤ {definiteness.negative_eigenvalue:.3g}): the KKT "
            "conditions do not prove a minimum, and the gap bounds nothing."
        )
    if not rounding <= ROUNDING_LIMIT:
        notes.append(f"Rounding alone could explain {rounding:.1e}, which is above the limit of {ROUNDING_LIMIT:g}.")
    return tuple(notes)
