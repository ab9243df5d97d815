"""`dualize`: the Lagrange dual of anything that can be declared."""

from __future__ import annotations

from typing import Any

from svmqp.cones.answering import compile_convex
from svmqp.cones.dualizing import LagrangeDual, lagrange_dual
from svmqp.errors import InputError
from svmqp.pipeline.extended import declaration_of
from svmqp.pipeline.plain import plain_problem
from svmqp.problems import Problem
from svmqp.problems.formulation import Formulation


def dualize(primal: Any) -> LagrangeDual:
    """The Lagrange dual of a formulation, of a convex cvxpy.Problem, or of a problem's `primal()`.

    >>> from svmqp import HardMargin
    >>> primal = HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1]).primal()
    >>> dual = dualize(primal)
    >>> print(round(dual.cvxpy.solve("CLARABEL"), 6), dual.multipliers[primal.margin].value.round(6) + 0)
    0.25 [0.25 0.   0.25]
    """
    declared = declaration_of(primal, "primal") if isinstance(primal, Problem) else primal
    return lagrange_dual(compile_convex(cvxpy_of(declared, "dualize"), "the primal"))


def cvxpy_of(declared: Any, user: str) -> Any:
    """The cvxpy.Problem that `declared` is or holds. `user` names what needs it."""
    problem = declared.cvxpy if isinstance(declared, Formulation) else plain_problem(declared)
    if problem is None:
        raise InputError(
            f"{user} needs a cvxpy.Problem or a formulation, such as SoftMargin(X, y).primal(), "
            f"but got {type(declared).__name__}."
        )
    return problem
