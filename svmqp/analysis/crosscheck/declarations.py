"""The cross-check of formulations and CVXPY problems, with the links that a formulation already names."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from svmqp.analysis.crosscheck.pairing import Pairing
from svmqp.analysis.crosscheck.pairs import against, against_own_dual
from svmqp.analysis.crosscheck.report import DualCheck
from svmqp.cones.answering import ConicAnswer, answer
from svmqp.cones.convexity import require_convex
from svmqp.cones.dualizing import LagrangeDual
from svmqp.cones.program import typical_size
from svmqp.errors import InputError
from svmqp.pipeline import solve
from svmqp.pipeline.dualizing import cvxpy_of
from svmqp.pipeline.extended import declaration_of, solution_of
from svmqp.problems import Problem, Regression
from svmqp.problems.formulation import Dual, Formulation, Primal
from svmqp.runtime import Budget


def check_declared(
    primal: Any, dual: Any, multipliers: Mapping[Any, Any] | None, solver: str, budget: Budget
) -> DualCheck:
    """Without a `dual`, the primal is held against its Lagrange dual."""
    subject = repr(primal) if isinstance(primal, Formulation | LagrangeDual) else "a CVXPY problem"
    if dual is None:
        solved = answer(cvxpy_of(primal, "cross_check"), solver, budget, "the primal")
        _require_an_optimum(primal, solved, budget)
        return _report(against_own_dual(solved, budget), primal, f"{subject} against its Lagrange dual")
    links = multipliers or known_links(primal, dual)
    pairing = _against(primal, cvxpy_of(dual, "dual="), links, solver, budget, either_sign=True)
    return _report(pairing, primal, f"{subject} against your dual")


def check_model(problem: Problem, solver: str, budget: Budget, has_stock_w: bool) -> DualCheck:
    """A problem's `primal()` against its `dual()`. With `has_stock_w`, the two must also have w = Σαyφ(x)."""
    primal, dual = declaration_of(problem, "primal"), declaration_of(problem, "dual")
    links = known_links(primal, dual)
    if primal.b is not None and dual.balance in set(dual.cvxpy.constraints):
        links[dual.balance] = primal.b
    # The stock rule reads b from the balance's multiplier, so there its sign is not free.
    pairing = _against(primal, dual.cvxpy, links, solver, budget, either_sign=not has_stock_w)
    if has_stock_w and pairing.is_certified:
        ours, theirs, sizes = primal.read(pairing.primal.final), dual.read(pairing.dual.final), abs(problem.features)
        terms = sizes @ (np.abs(theirs.coef) @ sizes)
        pairing.compare_values("w·φ(x)", ours.values, theirs.values, terms, problem.margin_unit or typical_size(terms))
    if pairing.slips and not problem.has_dual:
        pairing.notes.append(
            f"{type(problem).__name__} overrides primal() and inherits dual(). If it is meant to be another model, "
            "write its dual(), or cross-check its primal() alone."
        )
    return _report(pairing, primal, repr(problem))


def _report(pairing: Pairing, primal: Any, subject: str) -> DualCheck:
    """A formulation's answer is read as its model's where it can be, which also brings the kernel's assumptions."""
    report = pairing.report(subject)
    if isinstance(primal, Formulation) and pairing.primal.certificate.optimal:
        with contextlib.suppress(InputError):
            return replace(report, primal=solution_of(primal, pairing.primal, pairing.budget))
    return report


def _against(
    primal: Any, dual: Any, links: Mapping[Any, Any], solver: str, budget: Budget, either_sign: bool
) -> Pairing:
    require_convex(dual, "the dual")
    solved = answer(cvxpy_of(primal, "cross_check"), solver, budget, "the primal")
    pairing = against(solved, dual, links, budget, either_sign)
    if not pairing.slips:
        _require_an_optimum(primal, solved, budget)
    return pairing


def _require_an_optimum(primal: Any, solved: ConicAnswer, budget: Budget) -> None:
    if solved.proved and isinstance(primal, Formulation):
        # A model can say more, as with the witness of data that is not separable.
        solve(primal, time_limit=budget.seconds and budget.as_limit())
    solved.require_an_optimum("the primal")


def known_links(primal: Any, dual: Any) -> dict[Any, Any]:
    """The links that need no telling."""
    problem = cvxpy_of(primal, "cross_check")
    if isinstance(dual, LagrangeDual):
        return {key: value for key, value in dual.multipliers.items() if key in set(problem.constraints)}
    if not (isinstance(primal, Primal) and isinstance(dual, Dual) and _has_alpha_of(dual, primal)):
        return {}
    pairs = (primal.margin, dual.alpha), (primal.margin_star, dual.alpha_star)
    return {key: value for key, value in pairs if key in set(problem.constraints)}


def _has_alpha_of(dual: Dual, primal: Primal) -> bool:
    """A regression dual in α − α* alone has no variable for either side of the tube, nor for |r| ≤ ε."""
    if not (primal.has_row_margins and dual.has_row_margins) or (primal.margin_star is None) != (
        dual.alpha_star is None
    ):
        return False
    is_two_sided = isinstance(primal.problem, Regression) and not all(side.is_affine() for side in primal.margin.args)
    return primal.margin_star is not None or not is_two_sided
