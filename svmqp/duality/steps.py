"""The argument that leads to a dual. It is always that for the minimised primal."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

import cvxpy as cp

Origin = Literal["constraint", "attribute", "term", "rewriting"]


@dataclass(eq=False)
class Multiplier:
    """The Lagrangian holds ⟨variable, inner⟩ − cost.

    For a convex term this comes from weight · f(inner) = max over the domain of ⟨variable, inner⟩ − cost.
    """

    variable: cp.Variable
    source: cp.Constraint | cp.Expression
    origin: Origin
    inner: cp.Expression
    domain: list[cp.Constraint]
    weight: cp.Expression | None = None
    cost: cp.Expression | None = None


@dataclass(eq=False)
class Condition:
    """The Lagrangian holds Σ curvature · x² + ⟨slope, x⟩, and this is what minimising over x gives."""

    variable: cp.Variable
    curvature: cp.Expression | None
    slope: cp.Expression
    outcome: Literal["substituted", "constraint", "eliminates", "kept"] = "constraint"
    value: cp.Expression | None = None
    solved: list[tuple[cp.Variable, cp.Expression]] = field(default_factory=list)
    constraints: list[cp.Constraint] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Steps:
    multipliers: tuple[Multiplier, ...]
    constant: cp.Expression
    conditions: tuple[Condition, ...]
