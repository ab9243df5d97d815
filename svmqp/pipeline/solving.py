"""`solve`: the choice of solver, and the promise that the result is certified or an error."""

from __future__ import annotations

from typing import Any

import numpy as np

from svmqp.cones.compiling import CONIC_SOLVERS
from svmqp.errors import InputError, NotCertifiedError
from svmqp.formulation import Formulation
from svmqp.gram.features import FeatureGram
from svmqp.inputs import as_number, as_time_limit
from svmqp.pipeline.declared import attempt_declared
from svmqp.pipeline.engines import ENGINES, run_engine
from svmqp.pipeline.extended import solve_extended
from svmqp.pipeline.finishing import Finished, finish
from svmqp.pipeline.naming import raw_of
from svmqp.pipeline.separation import require_no_contradiction
from svmqp.problems import Problem
from svmqp.qp.certificate import ROUNDING_LIMIT
from svmqp.qp.iterate import Point
from svmqp.qp.polish import round_to_bounds
from svmqp.runtime import DEFAULT_MEMORY, Budget, own_threads
from svmqp.solution import Solution
from svmqp.solvers.attempt import Attempt

# Up to here Clarabel takes a moment, and the engines' compiler need not be loaded.
CLASSROOM_ROWS = 300
# Below this, the fixed buffers would take most of the budget.
LEAST_MEMORY = 2e7


def solve(
    problem: Problem | Formulation,
    solver: str | None = None,
    *,
    start: Solution | None = None,
    time_limit: float | None = None,
    memory_limit: float = DEFAULT_MEMORY,
    progress: bool = False,
    allow_indefinite: bool = False,
) -> Solution:
    """A certified optimum, or an error. There is no tolerance to set.

    A formulation goes to "clarabel" or "osqp". A problem also takes "smo" and "newton"; by default it
    goes to Clarabel up to 300 rows, and to one of those two beyond.

    `start` is a solution on the same rows, at another C or γ, for the engines to begin from. `time_limit`
    is in seconds. `memory_limit` is what the engines may use beyond the data, in bytes. With
    `allow_indefinite`, an indefinite kernel gives SMO's KKT point, whose certificate is not optimal.
    """
    formulation, model = (problem, problem.problem) if isinstance(problem, Formulation) else (None, problem)
    _check_arguments(model, start, memory_limit)
    with (
        Budget(as_time_limit(time_limit), memory_limit, progress) as budget,
        own_threads(),
        np.errstate(all="ignore"),
    ):
        is_indefinite = model.gram.definiteness.negative_eigenvalue is not None
        name = _choose(model, solver, formulation is not None, is_indefinite and allow_indefinite)
        if not (allow_indefinite and name == "smo"):
            model.require_definite()
        if formulation and formulation.is_extended:
            return solve_extended(formulation, name, budget)
        if model.standard_dual.may_be_unbounded:
            require_no_contradiction(model)
        if name in ENGINES:
            attempt, finished = run_engine(model, name, start, budget)
        else:
            attempt = attempt_declared(model, formulation.kind if formulation else "dual", name, budget)
            finished = finish_declared(model, attempt, budget)
        solution = Solution(model, finished.certificate, name, raw_of(model, attempt), finished.by, finished.optimum)
        if solution.certificate.optimal or (is_indefinite and _is_kkt_point(solution)):
            return solution
        raise NotCertifiedError(_explain(solution, budget), solution)


def finish_declared(problem: Problem, attempt: Attempt, budget: Budget) -> Finished:
    """Finish from a conic solver's answer or, if that is missing or leads nowhere, from nothing."""
    dual = problem.standard_dual
    if np.isfinite(attempt.beta).all():
        guess = Point(dual, attempt.beta, attempt.values, attempt.w)
        residual = guess.gradient() - attempt.offsets[dual.group_of]
        finished = finish(problem, Point.at(dual, round_to_bounds(dual, attempt.beta, residual, guess.unit())), budget)
        if finished.certificate.optimal or budget.expired:
            return finished
    afresh = finish(problem, Point.at(dual, np.zeros(dual.size)), budget)
    return afresh if afresh.by != "polish" else Finished(afresh.optimum, afresh.certificate, "polish from zero")


def _check_arguments(problem: Any, start: Any, memory_limit: float) -> None:
    if not isinstance(problem, Problem):
        raise InputError(
            f"solve needs a problem, such as SoftMargin(X, y), or its primal() or dual(), "
            f"but got {type(problem).__name__}."
        )
    if start is not None and not (isinstance(start, Solution) and start.problem.size == problem.size):
        raise InputError(f"start must be a Solution of a problem with the same {problem.size} rows.")
    if as_number(memory_limit, "memory_limit") < LEAST_MEMORY:
        raise InputError(f"memory_limit is in bytes and must be at least {LEAST_MEMORY:g}, but it is {memory_limit!r}.")


def engine_for(problem: Problem) -> str:
    """The engine that suits a problem: Newton where the features are explicit, else SMO."""
    return "newton" if isinstance(problem.gram, FeatureGram) else "smo"


def _choose(problem: Problem, solver: Any, is_declared: bool, needs_smo: bool) -> str:
    if solver is None:
        if needs_smo:
            return "smo"
        return "clarabel" if is_declared or problem.size <= CLASSROOM_ROWS else engine_for(problem)
    name = solver.lower() if isinstance(solver, str) else ""
    if name not in (*CONIC_SOLVERS, *ENGINES):
        raise InputError(f"unknown solver {solver!r}. Choose from {', '.join((*CONIC_SOLVERS, *ENGINES))}.")
    if is_declared and name in ENGINES:
        raise InputError(
            f"solver {solver!r} does not read CVXPY declarations. Use clarabel or osqp, or pass the problem itself."
        )
    return name


def _is_kkt_point(solution: Solution) -> bool:
    return not solution.certificate.violations and solution.certificate.rounding <= ROUNDING_LIMIT


def _explain(solution: Solution, budget: Budget) -> str:
    certificate = solution.certificate
    if budget.expired:
        cause = f"the time limit of {budget.seconds:g} s ran out at a relative gap of {certificate.gap:.1e}"
        remedy = "Raise time_limit, or continue with start=error.solution"
    elif solution.problem.gram.definiteness.negative_eigenvalue is not None:
        cause = "the kernel is indefinite, and SMO found no KKT point: the objective may fall without end"
        remedy = "Use kernels.Clipped(kernel), or a bounded problem such as SoftMargin"
    else:
        cause = (
            f"float64 cannot settle this problem: the relative gap is {certificate.gap:.1e}, and rounding "
            f"alone could explain {certificate.rounding:.1e} (the limit is {ROUNDING_LIMIT:g})"
        )
        remedy = "Standardise the features, or ask less of the margin: a lower C, a higher nu, or SoftMargin"
    return f"{cause}. {remedy}. The best answer so far is in error.solution."
