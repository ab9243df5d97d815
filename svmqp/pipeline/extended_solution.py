"""The answer to a formulation that was solved as written."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from svmqp.errors import NoMeaningError
from svmqp.gram.expansion import Expansion
from svmqp.inputs import Array, Floats, frozen
from svmqp.migration import public
from svmqp.pipeline.answer import listing
from svmqp.pipeline.solution import Solution
from svmqp.problems import Classification, Multiclass, Regression
from svmqp.qp.dual import Category

# The members that depend on how a formulation is written, by the key that `lacking` has if they have no meaning.
GROUPS = {
    "f": "w b decision decision_function predict score predictor margin_width radius squared_radius centre",
    "alpha": "alpha signed_alpha",
    "support": "support",
    "dual_coef": "dual_coef",
    "slack": "slack on_margin margin_level",
    "categories": "categories counts mu caps kkt_table",
}
_GROUP_OF = {name: group for group, names in GROUPS.items() for name in names.split()}
_NEVER = {
    "b_interval": "b is one optimal value, and whether there are others is not known",
    "width_interval": "only one optimal value is known",
    "alpha_is_unique": "that test rests on the stock KKT conditions",
}


@public("svmqp")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ExtendedSolution(Solution):
    """A Solution read from the CVXPY problem as written. `kind` is "primal" or "dual".

    `multipliers` has one entry for each added constraint, in order, as its `dual_value` would be.
    A member that has no meaning for this formulation raises NoMeaningError, which says why.
    """

    kind: str
    optimum: float
    is_extended: bool
    multipliers: tuple[Any, ...]
    function_coef: Floats  # c with w = Σcᵢφ(xᵢ), which in a primal need not be αy
    declared_excess: Floats
    declared_slack: Any
    declared_caps: Any
    lacking: dict[str, str]

    def __post_init__(self) -> None:
        super().__post_init__()
        for multiplier in self.multipliers:
            frozen(multiplier)

    def __getattribute__(self, name: str) -> Any:
        if reason := self.lacking.get(_GROUP_OF[name]) if name in _GROUP_OF else _NEVER.get(name):
            self._refuse(name, reason)
        return super().__getattribute__(name)

    def _refuse(self, name: str, reason: str) -> NoReturn:
        model = type(self.problem).__name__
        subject = f"an extended {self.kind}" if self.is_extended else f"the {self.kind} of {model}"
        raise NoMeaningError(f"{name} does not exist for {subject}: {reason}.")

    @property
    def objective(self) -> float:
        """The optimal value of the problem as written, penalties included."""
        return self.optimum

    @property
    def signed_alpha(self) -> Floats:
        """αy, or α − α*."""
        return self._vector(self.declared_coef / (self.problem.coef_factor * self.scale))  # type: ignore[no-any-return]

    @property
    def caps(self) -> Floats:
        """The price of each row's slack, which bounds its α. A hard margin's is infinite."""
        return self._vector(self.declared_caps / self.scale)  # type: ignore[no-any-return]

    @property
    def mu(self) -> Floats:
        if np.isinf(self.caps).any():
            self._refuse("mu", "α has no upper bound")
        return self._vector(np.where(self.categories == Category.BOUNDED, 0, self.caps - self._row_alpha))  # type: ignore[no-any-return]

    @property
    def slack(self) -> Floats:
        """The primal's ξ; in regression, ξ + ξ*."""
        return self._vector(self.declared_slack / self.scale)  # type: ignore[no-any-return]

    @property
    def _raw_excess(self) -> Array:
        return np.asarray(self.declared_excess / self.scale)

    @property
    def margin_level(self) -> float:
        """y·f on the margin or, in regression, the tube's half-width."""
        problem, rows = self.problem, self.problem.has_weight
        if isinstance(problem, Classification):
            levels = self._raw_excess + problem.signs * self.decision
        elif isinstance(problem, Regression):
            levels = np.abs(problem.y - self.decision) - self._raw_excess
        elif isinstance(problem, Multiclass):
            self._refuse("margin_level", "with many classes, the margin is not a level of one function")
        else:
            levels = self._raw_excess + self.decision
        level, doubt = np.median(levels[rows]), 4 * (self.tolerance / self.scale + np.spacing(abs(self._raw_excess)))
        if (np.abs(levels - level) > doubt)[rows].any():
            self._refuse("margin_level", "the rows do not share one margin")
        return float(level) if abs(level) > np.median(doubt) else 0.0

    def _expansion(self, row: int) -> Expansion:
        if len(self.declared_w):
            return super()._expansion(row)
        return self.problem.declared_gram.expansion(self.function_coef / self.scale)

    def __repr__(self) -> str:
        lines = self._lines()
        if not lines["alpha"]:
            lines["alpha"] = f"{len(self.support)} of {self.problem.size} not zero" if hasattr(self, "support") else ""
        lines["multipliers"] = ", ".join(self._shown(_flattened(each)) for each in self.multipliers)
        title = f"Solution of the {'extended ' * self.is_extended}{self.kind} of {self.problem!r}"
        return listing(title, {name: text for name, text in lines.items() if text})


def _flattened(multiplier: Any) -> Any:
    if isinstance(multiplier, list):
        return np.concatenate([np.ravel(part) for part in multiplier])
    return np.ravel(multiplier) if np.ndim(multiplier) else multiplier
