"""The answer to a formulation with added constraints or penalties."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from svmqp.gram.expansion import Expansion
from svmqp.inputs import Floats, frozen
from svmqp.solution import Solution


def _lacking(name: str, reason: str) -> Any:
    def explain(_: object) -> None:
        raise AttributeError(f"{name} does not exist for an extended formulation: {reason}.")

    return property(explain)


_STOCK_ONLY = "it rests on the stock KKT conditions, which an extension changes. Use alpha, support or multipliers"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ExtendedSolution(Solution):
    """A Solution read from the CVXPY problem as written. `kind` is "primal" or "dual".

    `multipliers` has one entry for each added constraint, in order, as its `dual_value` would be.
    """

    kind: str
    multipliers: tuple[Any, ...]
    function_coef: Floats  # c with w = Σcᵢφ(xᵢ), which in a primal is no longer αy
    declared_slack: Floats | None

    categories = _lacking("categories", _STOCK_ONLY)
    counts = _lacking("counts", _STOCK_ONLY)
    mu = _lacking("mu", _STOCK_ONLY)
    kkt_table = _lacking("kkt_table", _STOCK_ONLY)
    alpha_is_unique = _lacking("alpha_is_unique", _STOCK_ONLY)
    b_interval = _lacking("b_interval", "b is one optimal value, and whether there are others is not known")
    width_interval = _lacking("width_interval", "only one optimal value is known")

    def __post_init__(self) -> None:
        super().__post_init__()
        for multiplier in self.multipliers:
            frozen(multiplier)

    @property
    def objective(self) -> float:
        """The optimal value of the problem as written, penalties included."""
        return self.certificate.primal_objective if self.kind == "primal" else self.certificate.dual_objective

    @property
    def dual_coef(self) -> Floats:
        if self.kind == "primal":
            raise AttributeError(
                "dual_coef does not exist for an extended primal: w is no longer Σαyφ(x). Use w or decision_function."
            )
        return frozen(self.declared_coef / self.scale + 0.0)  # type: ignore[no-any-return]

    @property
    def slack(self) -> Floats:
        """The primal's ξ; in regression, ξ + ξ*."""
        if self.declared_slack is None:
            raise AttributeError(
                "slack does not exist for an extended dual: changing the dual changes the primal's loss. "
                "Use decision, which is f at each training row."
            )
        return frozen(self.declared_slack / self.scale)  # type: ignore[no-any-return]

    def _expansion(self, row: int) -> Expansion:
        if len(self.declared_w):
            return super()._expansion(row)
        return self.problem.declared_gram.expansion(self.function_coef / self.scale)

    def __repr__(self) -> str:
        proof = "certified" if self.certificate.optimal else "NOT certified"
        lines = {"objective": f"{self.objective:.10g} ({proof}, cone program, relative gap {self.certificate.gap:.1e})"}
        if hasattr(self, "w"):
            lines["w"] = _shown(self.w)
        lines["b"] = f"{self.b:.8g}"
        lines["alpha"] = f"{len(self.support)} of {self.problem.size} not zero"
        if self.multipliers:
            lines["multipliers"] = ", ".join(map(_shown, self.multipliers))
        lines["solver"] = f"{self.solver}, finished by {self.finished_by}"
        title = f"Solution of the extended {self.kind} of {self.problem!r}"
        return "\n".join([title, *(f"  {name:<13}{text}" for name, text in lines.items())])


def _shown(values: Any) -> str:
    if isinstance(values, list):
        return f"({', '.join(map(_shown, values))})"
    entries = np.ravel(values) if np.ndim(values) else np.asarray(values)
    return np.array2string(entries, max_line_width=200, precision=6, threshold=8, suppress_small=True)
