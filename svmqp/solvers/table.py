"""The solvers. Each takes a job and a budget to an answer that nobody trusts."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from svmqp.cones.compiling import CONIC_SOLVERS
from svmqp.errors import InputError
from svmqp.runtime import Budget
from svmqp.solvers import declared, engines
from svmqp.solvers.job import Handover, Job

if TYPE_CHECKING:
    from svmqp.problems import Problem

# Up to here Clarabel takes a moment, and the engines' compiler need not be loaded.
CLASSROOM_ROWS = 300


@dataclass(frozen=True)
class Solver:
    name: str
    run: Callable[[Job, Budget], Handover]
    reads_declarations: bool = False
    takes_indefinite: bool = False


SOLVERS = {
    solver.name: solver
    for solver in (
        *(Solver(name, partial(declared.run, name), reads_declarations=True) for name in CONIC_SOLVERS),
        Solver("smo", engines.run_smo, takes_indefinite=True),
        Solver("newton", engines.run_newton),
    )
}
ENGINES = tuple(name for name, solver in SOLVERS.items() if not solver.reads_declarations)


def engine_for(problem: Problem) -> str:
    """The engine that suits a problem: Newton where the features are explicit, else SMO."""
    return "newton" if problem.gram.feature_count < math.inf else "smo"


def choose(problem: Problem, name: Any, is_declared: bool, is_indefinite: bool) -> Solver:
    """The solver of this name or, without one, the one that suits."""
    if name is None:
        is_small = problem.size <= CLASSROOM_ROWS and not is_indefinite
        return SOLVERS["clarabel" if is_declared or is_small else engine_for(problem)]
    if (solver := SOLVERS.get(name.lower() if isinstance(name, str) else "")) is None:
        raise InputError(f"unknown solver {name!r}. Choose from {', '.join(SOLVERS)}.")
    if is_declared and not solver.reads_declarations:
        raise InputError(
            f"solver {name!r} does not read CVXPY declarations. Use clarabel or osqp, or pass the problem itself."
        )
    return solver
