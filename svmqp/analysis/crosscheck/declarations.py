"""The cross-check of formulations and CVXPY problems, with the links that a formulation already names."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from svmqp.analysis.crosscheck.pairs import against, against_own_dual
from svmqp.analysis.crosscheck.report import DualCheck
from svmqp.cones.answering import answer
from svmqp.cones.convexity import require_convex
from svmqp.cones.dualizing import LagrangeDual
from svmqp.formulation import Dual, Formulation, Primal
from svmqp.pipeline import solve
from svmqp.pipeline.dualizing import cvxpy_of
from svmqp.runtime import Budget


def check_declared(
    primal: Any, dual: Any, multipliers: Mapping[Any, Any] | None, solver: str, budget: Budget
) -> DualCheck:
    """Without a `dual`, the primal is held against its Lagrange dual."""
    problem, claimed = cvxpy_of(primal, "cross_check"), None if dual is None else cvxpy_of(dual, "dual=")
    if claimed is not None:
        require_convex(claimed, "the dual")
    solved = answer(problem, solver, budget, "the primal")
    if solved.proved and isinstance(primal, Formulation):
        solve(primal)  # a model can say more, as with the witness of data that is not separable
    solved.require_an_optimum("the primal")
    subject = repr(primal) if isinstance(primal, Formulation | LagrangeDual) else "a CVXPY problem"
    if claimed is None:
        return against_own_dual(solved, budget).report(f"{subject} against its Lagrange dual")
    given = multipliers or known_links(primal, dual)
    return against(solved, claimed, given, budget).report(f"{subject} against your dual")


def known_links(primal: Any, dual: Any) -> dict[Any, Any]:
    """The links that need no telling."""
    problem = cvxpy_of(primal, "cross_check")
    if isinstance(dual, LagrangeDual):
        return {key: value for key, value in dual.multipliers.items() if key in set(problem.constraints)}
    if isinstance(primal, Primal) and isinstance(dual, Dual):
        pairs = (primal.margin, dual.alpha), (primal.margin_star, dual.alpha_star)
        return {key: value for key, value in pairs if key is not None and value is not None}
    return {}
