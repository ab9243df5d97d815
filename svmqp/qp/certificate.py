"""The certificate: both objectives, the gap and the four KKT conditions, from the data alone.

The standard dual's primal is  min ½‖w‖² + Σ total·b + Σ loss(r),  with r = t − w·φ − b for each variable
and loss(r) = max over its box of βr − ½ ridge β². At a feasible β, with u = Σβφ, the gap is

    ½‖w − u‖² + Σ [loss(r) − βr + ½ ridge β²].

Every term is ≥ 0, so nothing large cancels.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svmqp.gram.features import FeatureGram
from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Floats, Indices, Mask
from svmqp.qp.dual import StandardDual
from svmqp.qp.iterate import Point
from svmqp.qp.stationarity import check_w

# The relative gap and the scaled KKT residuals that count as zero.
TOLERANCE = 1e-9
# Where rounding alone could explain more than this, float64 proves too little to call anything optimal.
ROUNDING_LIMIT = 1e-6
SHOWN_ROWS = 8
CONDITIONS = ("stationarity", "primal_feasibility", "dual_feasibility", "complementarity")


@dataclass(frozen=True)
class Violation:
    """A broken KKT condition. `rows` is empty where the condition is a sum over all of them."""

    condition: str
    rows: tuple[int, ...]
    size: float

    def __str__(self) -> str:
        where = f" at {name_rows(self.rows)}" if self.rows else ""
        return f"{self.condition.replace('_', ' ')} is off by {self.size:.3g}{where}"


def name_rows(rows: tuple[int, ...] | list[int]) -> str:
    more = f" and {len(rows) - SHOWN_ROWS:,} more" if len(rows) > SHOWN_ROWS else ""
    return f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:SHOWN_ROWS]))}{more}"


@dataclass(frozen=True, repr=False)
class Certificate:
    """The optimum lies between `dual_objective` and `primal_objective`. Residuals are relative.

    `basis` says what was checked: "float64", "rational" or "cone program". `notes` lists any assumption.
    """

    optimal: bool
    primal_objective: float
    dual_objective: float
    gap: float
    stationarity: float
    primal_feasibility: float
    dual_feasibility: float
    complementarity: float
    rounding: float
    violations: tuple[Violation, ...] = ()
    basis: str = "float64"
    notes: tuple[str, ...] = ()

    def with_violation(self, violation: Violation) -> Certificate:
        worst: Any = {violation.condition: max(getattr(self, violation.condition), violation.size)}
        return replace(self, optimal=False, violations=(*self.violations, violation), **worst)

    def __repr__(self) -> str:
        lines = [
            f"Certificate: {'optimal' if self.optimal else 'NOT optimal'} ({self.basis})",
            f"  primal objective    {self.primal_objective:.12g}",
            f"  dual objective      {self.dual_objective:.12g}",
            f"  relative gap        {self.gap:.1e}",
        ]
        lines += [f"  {name.replace('_', ' '):<20}{getattr(self, name):.1e}" for name in (*CONDITIONS, "rounding")]
        return "\n".join(lines + [f"  - {remark}" for remark in (*self.violations, *self.notes)])


class _Findings:
    """Each condition's worst residual, and the violations."""

    def __init__(self, rows: Indices) -> None:
        self.rows = rows
        self.worst = dict.fromkeys(CONDITIONS, 0.0)
        self.violations: list[Violation] = []

    def overall(self, condition: str, size: float, noise: float = 0.0) -> None:
        self.worst[condition] = max(self.worst[condition], float(size))
        if not size <= max(TOLERANCE, noise):
            self.violations.append(Violation(condition, (), float(size)))

    def each(self, condition: str, sizes: Floats, noise: Floats | float = 0.0) -> None:
        self.worst[condition] = worst = max(float(sizes.max()), 0.0) + 0.0
        if worst <= TOLERANCE:
            return
        broken = ~(sizes <= np.maximum(TOLERANCE, noise))
        if broken.any():
            rows = tuple(np.unique(self.rows[broken]).tolist())
            self.violations.append(Violation(condition, rows, float(sizes[broken].max())))


def judge(point: Point, offsets: Floats, noise: Floats) -> Certificate:
    """The certificate of β with these offsets. `noise` is `point.noise()`."""
    dual, beta = point.dual, point.beta
    findings, unit = _Findings(dual.rows), point.unit()
    residual = point.gradient() - offsets[dual.group_of]
    alpha = dual.signs * beta
    largest = float(np.abs(beta).max()) or 1.0

    outside = np.maximum(-alpha, alpha - dual.caps)
    findings.each("dual_feasibility", outside / largest)
    imbalance = _imbalance(dual, beta)
    findings.overall("stationarity", imbalance)
    w_check = check_w(point, unit, TOLERANCE, ROUNDING_LIMIT)
    findings.overall("stationarity", w_check.residual, w_check.rounding)
    drift = w_check.distance

    push = dual.signs * residual
    if dual.may_be_unbounded:
        findings.each("primal_feasibility", push / unit, noise / unit)
    # Of a residual and β's distance from the bound that it points to, one must be zero. The distance
    # counts by its share of the largest β or by its effect on f, whichever is more.
    room = np.abs(np.where(push > 0, dual.caps - alpha, alpha))
    leverage = np.maximum(unit / largest, dual.gram.diagonal[dual.rows])
    slackness = np.minimum(np.abs(residual), room * leverage)
    findings.each("complementarity", slackness * (push <= 0 if dual.may_be_unbounded else 1) / unit, noise / unit)

    feasible = point
    if outside.max() > 0 or imbalance > 4 * ROUNDING:
        feasible = point.copy()
        feasible.move(np.arange(dual.size), np.clip(beta, dual.lower, dual.upper))
        feasible.balance()
        drift = _drift(point, feasible)
    primal, gap = _objectives(point, feasible.beta, offsets, residual, drift)
    dual_objective = primal - gap if gap <= abs(primal) * ROUNDING_LIMIT < np.inf else _dual_objective(feasible)
    scale = max(abs(primal), abs(dual_objective), np.finfo(float).tiny)

    # Only variables on or near the margin let rounding into the gap and the residuals.
    exposed: Mask = (np.abs(residual) <= noise) | (room > 0)
    relative_gap = gap / scale if gap < np.inf else np.inf
    sizes = np.abs(dual.by_row(beta)[dual.rows] if dual.is_paired else beta)
    gap_noise = (float(sizes[exposed] @ noise[exposed]) + w_check.distance_noise**2) / scale if gap else 0.0
    if not (dual.has_unit_margin or dual.has_ridge):
        # With no stretch to hide it, each rounded residual is charged at C. That can explain the gap found.
        gap_noise = max(gap_noise, min(relative_gap, float(dual.caps[exposed] @ noise[exposed]) / scale))
    rounding = max(float(noise[exposed].max(initial=0)) / unit, gap_noise, w_check.rounding, ROUNDING)

    definiteness = dual.gram.definiteness
    notes = [definiteness.note] if definiteness.note else []
    if definiteness.negative_eigenvalue is not None:
        notes.append(
            f"The kernel is indefinite (an eigenvalue ≤ {definiteness.negative_eigenvalue:.3g}): the KKT "
            "conditions do not prove a minimum, and the gap bounds nothing."
        )
    if not rounding <= ROUNDING_LIMIT:
        notes.append(f"Rounding alone could explain {rounding:.1e}, which is above the limit of {ROUNDING_LIMIT:g}.")
    holds = not findings.violations and relative_gap <= max(TOLERANCE, gap_noise) and rounding <= ROUNDING_LIMIT
    return Certificate(
        optimal=bool(holds and definiteness.negative_eigenvalue is None),
        primal_objective=primal,
        dual_objective=dual_objective,
        gap=float(relative_gap),
        rounding=rounding,
        violations=tuple(findings.violations),
        notes=tuple(notes),
        **findings.worst,  # type: ignore[arg-type]
    )


def is_past_float64(dual: StandardDual, beta: Floats, unit: float) -> bool:
    """Whether Kβ is so much rounding on a typical support vector that no β of this size can be certified."""
    rows, coef = dual.terms(beta)
    reach = dual.gram.magnitude[rows] @ np.abs(coef)
    return bool(ROUNDING * reach**2 > 4 * ROUNDING_LIMIT * unit * np.abs(coef).sum())


def _imbalance(dual: StandardDual, beta: Floats) -> float:
    missing = max(abs(float(beta[group].sum()) - total) for group, total in zip(dual.groups, dual.totals, strict=True))
    return float(missing / (np.abs(beta).sum() + np.abs(dual.totals).sum())) if missing else 0.0


def _drift(point: Point, feasible: Point) -> float:
    """The distance between the two points' w."""
    if point.w is not None and isinstance(gram := point.dual.gram, FeatureGram):
        return float(np.linalg.norm(point.w - gram.weights(point.dual.rows, feasible.beta)))
    change = (point.values - feasible.values)[point.dual.rows]
    return float(np.sqrt(max(float((point.beta - feasible.beta) @ change), 0)))


def _dual_objective(point: Point) -> float:
    dual, beta = point.dual, point.beta
    norm = (point if point.w is None else Point.at(dual, beta)).squared_norm()
    return float(dual.target @ beta - (norm + dual.ridge @ beta**2) / 2)


def _objectives(point: Point, beta: Floats, offsets: Floats, residual: Floats, drift: float) -> tuple[float, float]:
    """The primal objective at a feasible primal point, and its gap to the feasible dual point β."""
    dual, norm = point.dual, point.squared_norm()
    alpha = dual.signs * beta
    push = dual.signs * (residual + dual.ridge * point.beta)
    stretch = 0.0
    if dual.has_unit_margin and not dual.has_ridge:
        # Stretching (w, b) makes a hard margin feasible, and keeps a huge C from multiplying mere rounding.
        shortfall = float(push.max(initial=0, where=alpha < dual.caps))
        if dual.may_be_unbounded and shortfall >= 1:
            return np.inf, np.inf
        if shortfall and (dual.may_be_unbounded or shortfall <= ROUNDING_LIMIT):
            stretch = shortfall / (1 - shortfall)
            push = (push - shortfall) / (1 - shortfall)
    if dual.has_ridge:
        best = np.maximum(push, 0) / dual.ridge
        loss = best @ np.maximum(push, 0) / 2
        terms = dual.ridge @ (best - alpha) ** 2 / 2 - alpha @ np.minimum(push, 0)
    else:
        best = np.where(push > 0, dual.caps, 0)
        loss, terms = best @ push, (best - alpha) @ push
    primal = (1 + stretch) ** 2 * norm / 2 + loss + offsets @ dual.totals
    return float(primal), float(terms + (drift + stretch * np.sqrt(abs(norm))) ** 2 / 2)
