"""`solve`: the choice of solver, and the promise that the result is certified or an error."""

from __future__ import annotations

import math
from numbers import Integral
from typing import Any

import numpy as np

from svmqp.errors import InputError, NotCertifiedError
from svmqp.inputs import as_number, as_time_limit
from svmqp.pipeline.advice import remedy_for_rounding
from svmqp.pipeline.extended import declaration_of, solve_extended
from svmqp.pipeline.finishing import finish
from svmqp.pipeline.plain import plain_problem, solve_plain
from svmqp.pipeline.separation import require_no_contradiction
from svmqp.pipeline.solution import Solution
from svmqp.problems import Problem
from svmqp.problems.formulation import Formulation
from svmqp.qp.certificate import ROUNDING_LIMIT
from svmqp.runtime import DEFAULT_MEMORY, Budget, own_threads
from svmqp.solvers.job import Job
from svmqp.solvers.table import ENGINES, choose

# Below this, the fixed buffers would take most of the budget.
LEAST_MEMORY = 2e7


def solve(
    problem: Problem | Formulation,
    solver: str | None = None,
    *,
    start: Solution | None = None,
    time_limit: float | None = None,
    memory_limit: float = DEFAULT_MEMORY,
    max_iter: int | None = None,
    progress: bool = False,
    allow_indefinite: bool = False,
) -> Solution:
    """A certified optimum of a problem, a formulation or a convex cvxpy.Problem, or an error. There is no tolerance.

    A formulation goes to "clarabel" or "osqp". A standard problem also takes "smo" and "newton"; by default it
    goes to Clarabel up to 300 rows, and to one of those two beyond.

    `start` is a solution on the same rows, at another C or γ, for the engines to begin from. `time_limit`
    is in seconds, and `max_iter` in the solver's own steps. `memory_limit` is what the engines may use beyond
    the data, in bytes. With `allow_indefinite`, an indefinite kernel gives SMO's KKT point, which is not certified.
    """
    with _budget(time_limit, memory_limit, max_iter, progress) as budget, own_threads(), np.errstate(all="ignore"):
        if (program := plain_problem(problem)) is not None:
            return solve_plain(program, solver, budget)  # type: ignore[return-value]
        formulation, model = (problem, problem.problem) if isinstance(problem, Formulation) else (None, problem)
        _check_arguments(model, start)
        if not (formulation.is_stock if formulation else model.is_standard):
            if isinstance(solver, str) and solver.lower() in ENGINES:
                model.require_standard(f"solver {solver!r}")
            name = choose(model, solver, True, False).name
            model.require_definite()
            return solve_extended(formulation or declaration_of(model), name, budget)
        model = model if formulation else model.within(memory_limit)
        is_indefinite = model.gram.definiteness.negative_eigenvalue is not None
        chosen = choose(model, solver, formulation is not None, is_indefinite and allow_indefinite)
        allow_indefinite = allow_indefinite and chosen.takes_indefinite
        if not allow_indefinite:
            model.require_definite()
        if model.standard_dual.may_be_unbounded:
            require_no_contradiction(model)
        kind = formulation.kind if formulation else "dual" if model.has_dual else "primal"
        handover = chosen.run(Job(model, kind, start), budget)
        return _certified(finish(model, chosen.name, handover, budget), budget, allow_indefinite)


def as_memory_limit(memory_limit: Any) -> float:
    if as_number(memory_limit, "memory_limit") < LEAST_MEMORY:
        raise InputError(f"memory_limit is in bytes and must be at least {LEAST_MEMORY:g}, but it is {memory_limit!r}.")
    return float(memory_limit)


def _budget(time_limit: Any, memory_limit: Any, max_iter: Any, progress: bool) -> Budget:
    memory_limit = as_memory_limit(memory_limit)
    if max_iter is not None and (not isinstance(max_iter, Integral) or max_iter < 0):
        raise InputError(f"max_iter must be a whole number ≥ 0, or None for no limit, but it is {max_iter!r}.")
    return Budget(as_time_limit(time_limit), memory_limit, progress, math.inf if max_iter is None else int(max_iter))


def _check_arguments(problem: Any, start: Any) -> None:
    if not isinstance(problem, Problem):
        raise InputError(
            f"solve needs a problem, such as SoftMargin(X, y), its primal() or dual(), or a cvxpy.Problem, "
            f"but got {type(problem).__name__}."
        )
    if start is not None and not (isinstance(start, Solution) and start.declared_coef.shape == problem.decision_shape):
        raise InputError(f"start must be a Solution of a problem with the same {problem.size} rows.")


def _certified(solution: Solution, budget: Budget, allow_indefinite: bool) -> Solution:
    """The solution if it keeps the promise, and else the error that says why not."""
    certificate, problem = solution.certificate, solution.problem
    if certificate.optimal:
        return solution
    eigenvalue = None if budget.expired else problem.gram.definiteness_on(solution.support).negative_eigenvalue
    if eigenvalue is not None and not allow_indefinite:
        problem.require_definite(eigenvalue)
    is_kkt_point = not certificate.violations and certificate.rounding <= ROUNDING_LIMIT
    if is_kkt_point and allow_indefinite and (eigenvalue or problem.gram.definiteness.negative_eigenvalue):
        return solution
    gap, rest = f"a relative gap of {certificate.gap:.1e}", "The best answer so far is in error.solution."
    if budget.is_out_of_iterations:
        message = (
            f"max_iter = {budget.iterations} steps ended at {gap}. Raise it, or continue with start=error.solution."
        )
        raise NotCertifiedError(f"{message} {rest}", solution, "iterations")
    if budget.expired:
        message = f"the time limit of {budget.seconds:g} s ran out at {gap}. Raise time_limit, or continue with"
        raise NotCertifiedError(f"{message} start=error.solution. {rest}", solution, "time")
    if eigenvalue is not None:
        message = (
            "the kernel is indefinite, and SMO found no KKT point: the objective may fall without end. "
            "Use kernels.Clipped(kernel), or a bounded problem such as SoftMargin."
        )
        raise NotCertifiedError(f"{message} {rest}", solution, "indefinite")
    broken = "".join(f", {violation}" for violation in certificate.violations)
    message = (
        f"float64 cannot settle this problem: it ends at {gap}{broken}, and rounding alone could explain "
        f"{certificate.rounding:.1e} (the limit is {ROUNDING_LIMIT:g}). {remedy_for_rounding(problem)}"
    )
    raise NotCertifiedError(f"{message} {rest}", solution, "rounding")
