"""The certificate that comes with every answer, and the two numbers that it is held to."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

from svmqp.errors import name_rows
from svmqp.migration import public

# The relative gap and the scaled KKT residuals that count as zero.
TOLERANCE = 1e-9
# Where rounding alone could explain more than this, float64 proves too little to call anything optimal.
ROUNDING_LIMIT = 1e-6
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

    @classmethod
    def of_nothing(cls, basis: str = "float64") -> Certificate:
        """The certificate of an answer that holds NaN or infinity."""
        return cls(False, math.inf, -math.inf, *[math.inf] * 6, basis=basis)  # type: ignore[arg-type, misc]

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
