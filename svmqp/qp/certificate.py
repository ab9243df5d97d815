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
    """A broken KKT condition, as listed in a certificate's `violations`. Printed, it is a phrase.

    Attributes
    ----------
    condition
        "stationarity", "primal_feasibility", "dual_feasibility" or "complementarity".
    rows
        The rows that break it, from 0. It is empty where the condition is a sum over all of them.
    size
        The largest relative error.

    Examples
    --------
    >>> import svmqp
    >>> problem = svmqp.HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> [violation] = svmqp.certify(problem, alpha=[1.5, -1, 0.5]).violations
    >>> violation.condition, violation.rows
    ('dual_feasibility', (1,))
    """

    condition: str
    rows: tuple[int, ...]
    size: float

    def __str__(self) -> str:
        where = f" at {name_rows(self.rows)}" if self.rows else ""
        return f"{self.condition.replace('_', ' ')} is off by {self.size:.3g}{where}"


@public("svmqp")
@dataclass(frozen=True, repr=False)
class Certificate:
    """The evidence that an answer is optimal: the four KKT conditions, and bounds on the optimum and on w.

    Every solution has one, and `certify` makes one for anyone's answer. It trusts no solver, and is computed from the
    data. Its bounds include their own rounding, so they are true also after an early stop. It says nothing of accuracy
    on new data, and it bounds w and not α. For 20 digits, and a file that others can check, use `prove`.

    Attributes
    ----------
    optimal
        The verdict: the four residuals are within 10⁻⁹, the gap is within 10⁻⁹ or its own rounding, `rounding` is
        within 10⁻⁶, and `w_error` is within 10⁻³.
    primal_objective, dual_objective
        The optimum lies between them. Both are rounded outward, in print too.
    gap
        The primal less the dual objective as computed, over the larger one. A residual within its rounding counts α
        times, and not C times.
    stationarity
        The relative residual of w = Σαyφ(x) and Σαy = 0.
    primal_feasibility
        That of the hard constraints, such as a hard margin or w ≥ 0. A soft margin cannot be broken.
    dual_feasibility
        That of 0 ≤ α ≤ C.
    complementarity
        That of the rule that a row off the margin has α exactly at the matching bound.
    rounding
        The two bounds are within `gap` + `rounding` of each other, and a row on its margin is truly within `rounding`
        of it. It grows with Σα and the size of K.
    violations
        A `Violation` for each broken condition.
    basis
        What was checked: "float64"; "rational" or "ball arithmetic" for a small problem that needed more digits; or
        "cone program", whose bounds are estimates.
    notes
        Any assumption, such as how far a large Gram matrix was tested.
    w_error
        `‖w − w*‖ ≤ w_error·‖w‖`, for the w that is reported or, with a kernel, that predicts. It is None where nothing
        is proven. Where the optimal w is 0 it is over its limit, and a note gives the absolute bound.
    objective
        The best estimate between the two bounds. It is None for a cone program.

    Examples
    --------
    >>> import svmqp
    >>> certificate = svmqp.solve(svmqp.HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1])).certificate
    >>> certificate.optimal, certificate.w_error < 1e-6
    (True, True)
    >>> certificate.dual_objective < 0.25 < certificate.primal_objective
    True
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
        """A copy that is not optimal, and has one more violation.

        Parameters
        ----------
        violation
            The broken condition.
        """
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
