"""The certificate that comes with every answer, and the three numbers that it is held to."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Any

from svmqp.errors import name_rows
from svmqp.runtime.saving import public

# The relative gap and the scaled KKT residuals that count as zero.
TOLERANCE = 1e-9
# Where rounding alone could explain more than this, float64 proves too little to call anything optimal.
ROUNDING_LIMIT = 1e-6
# The most that the proven bound on the relative error in w may be.
W_LIMIT = 1e-3
CONDITIONS = ("stationarity", "primal_feasibility", "dual_feasibility", "complementarity")


@public("svmqp")
@dataclass(frozen=True)
class Violation:
    """A broken KKT condition. `rows` is empty where the condition is a sum over all of them."""

    condition: str
    rows: tuple[int, ...]
    size: float

    def __str__(self) -> str:
        where = f" at {name_rows(self.rows)}" if self.rows else ""
        return f"{self.condition.replace('_', ' ')} is off by {self.size:.3g}{where}"


@public("svmqp")
@dataclass(frozen=True, repr=False)
class Certificate:
    """The optimum lies between `dual_objective` and `primal_objective`, and ‖w − w*‖ ≤ `w_error`·‖w‖.

    Residuals are relative. `objective` is the best estimate between the two bounds, where there is a better one
    than `primal_objective`. `w_error` is None where nothing is proven of w.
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
    w_error: float | None = None
    objective: float | None = None

    @classmethod
    def _of_nothing(cls, basis: str = "float64") -> Certificate:
        """The certificate of an answer that holds NaN or infinity."""
        inf = math.inf
        return cls(False, inf, -inf, inf, inf, inf, inf, inf, inf, basis=basis)

    def with_violation(self, violation: Violation) -> Certificate:
        worst: Any = {violation.condition: max(getattr(self, violation.condition), violation.size)}
        return replace(self, optimal=False, violations=(*self.violations, violation), **worst)

    def _negated(self) -> Certificate:
        """For minus the objective."""
        estimate = None if self.objective is None else -self.objective
        bounds = {"primal_objective": -self.dual_objective, "dual_objective": -self.primal_objective}
        return replace(self, objective=estimate, **bounds)  # type: ignore[arg-type]

    @property
    def summary(self) -> str:
        """The verdict in one line, with the gap and the proven error in w."""
        parts = ["certified" if self.optimal else "NOT certified", f"relative gap {self.gap:.1e}"]
        if self.w_error is not None and self.w_error < math.inf:
            parts.append(f"w within {_rounded(self.w_error, 2, ROUND_CEILING):.1e}")
        return ", ".join(parts)

    def __repr__(self) -> str:
        lines = [
            f"Certificate: {'optimal' if self.optimal else 'NOT optimal'} ({self.basis})",
            f"  primal objective    {_rounded(self.primal_objective, 12, ROUND_CEILING):.12g}",
            f"  dual objective      {_rounded(self.dual_objective, 12, ROUND_FLOOR):.12g}",
            f"  relative gap        {self.gap:.1e}",
        ]
        if self.w_error is not None:
            lines.append(f"  error in w          {_rounded(self.w_error, 2, ROUND_CEILING):.1e}")
        lines += [f"  {name.replace('_', ' '):<20}{getattr(self, name):.1e}" for name in (*CONDITIONS, "rounding")]
        return "\n".join(lines + [f"  - {remark}" for remark in (*self.violations, *self.notes)])


def _rounded(bound: float, digits: int, direction: str) -> float:
    """A bound stays true in print only if it is rounded outward."""
    return float(Context(digits, direction).create_decimal_from_float(bound))
