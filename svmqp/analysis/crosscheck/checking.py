"""`cross_check`, and the choice of its method."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from svmqp.analysis.crosscheck.declarations import check_declared
from svmqp.analysis.crosscheck.stock import check_stock
from svmqp.cones.compiling import CONIC_SOLVERS
from svmqp.errors import InputError
from svmqp.inputs import as_time_limit
from svmqp.problems import Problem
from svmqp.runtime import Budget, own_threads


def cross_check(
    problem: Any,
    solver: str = "clarabel",
    *,
    dual: Any = None,
    multipliers: Mapping[Any, Any] | None = None,
    time_limit: float | None = None,
    progress: bool = False,
) -> Any:
    """Solve a primal and a dual independently, on "clarabel" or "osqp", and compare them.

    A problem is checked by its own `primal()` and `dual()`; a large one is aggregated first. A formulation or a
    cvxpy.Problem is checked against its Lagrange dual or, if given, against your `dual`. `multipliers` maps the
    primal's constraints to the expressions that stand for their multipliers in it.

    >>> from svmqp import HardMargin
    >>> cross_check(HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1])).verdict
    'agree'
    """
    if not isinstance(solver, str) or (solver := solver.lower()) not in CONIC_SOLVERS:
        raise InputError(f"unknown solver {solver!r} for a cross-check. Choose from {', '.join(CONIC_SOLVERS)}.")
    if multipliers is not None and (dual is None or not isinstance(multipliers, Mapping)):
        raise InputError("multipliers goes with dual=, and is a dict such as {margin: alpha}.")
    if isinstance(problem, Problem) and multipliers:
        raise InputError(
            "multipliers names constraints of one formulation, and a problem makes a new one each time. "
            "Keep primal = problem.primal(), and pass that."
        )
    if isinstance(problem, Problem) and dual is None:
        return check_stock(problem, solver, as_time_limit(time_limit), progress)
    with Budget(as_time_limit(time_limit), progress=progress) as budget, own_threads(), np.errstate(all="ignore"):
        primal = problem.primal() if isinstance(problem, Problem) else problem
        return check_declared(primal, dual, multipliers, solver, budget)
