"""Runs a CVXPY problem on Clarabel or OSQP, leaving the problem and its variables untouched."""

from __future__ import annotations

import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from svmqp.errors import InputError
from svmqp.inputs import Floats
from svmqp.runtime import Budget, own_threads, worker_count

CONIC_SOLVERS = ("clarabel", "osqp")
# At these tolerances each solver's own objective is within about 1e-9 on well-scaled data.
CLARABEL_TOLERANCE, OSQP_TOLERANCE, OSQP_ITERATIONS = 1e-10, 1e-8, 200_000
# The supernodal factorisation wins once the matrices have this many entries.
SUPERNODAL_FROM = 30_000
# How long after the deadline Clarabel may take to end its iteration, and how often we look, in seconds.
GRACE, POLL = 0.3, 0.1
# OSQP swaps the process's Ctrl-C handler while it runs, which is not safe from two threads.
_osqp_lock = threading.Lock()


@dataclass(frozen=True, eq=False)
class ConicRun:
    """The solver's answer by CVXPY id, and the cone program as it was given to and returned by the solver."""

    status: str
    objective: float
    variables: dict[int, Any]
    multipliers: dict[int, Any]
    iterations: int
    seconds: float
    data: dict[str, Any]
    result: Any

    def value(self, variable: Any) -> Floats:
        return _shaped(self.variables.get(variable.id), variable.shape)

    def multiplier(self, constraint: Any) -> Floats:
        return _shaped(self.multipliers.get(constraint.id) if self.variables else None, constraint.shape)


def _shaped(value: Any, shape: tuple[int, ...]) -> Floats:
    return np.full(shape, np.nan) if value is None else np.reshape(np.asarray(value, float), shape, order="F")


def run_conic(program: Any, solver: str, budget: Budget) -> ConicRun:
    """Solve through CVXPY's reductions rather than `program.solve`, which warns and keeps stale values."""
    import cvxpy as cp

    began = time.perf_counter()
    budget.report(solver)
    try:
        data, chain, inverse = cp.Problem(program.objective, program.constraints).get_problem_data(
            solver.upper(), solver_opts={}, ignore_dpp=True
        )
    except (cp.SolverError, cp.error.ParameterError) as error:
        raise InputError(f'{solver} cannot take this problem: {error} Try solver="clarabel".') from None
    result = _osqp(data, chain, budget) if solver == "osqp" else _clarabel(data, budget)
    seconds = time.perf_counter() - began
    if result is None:
        return ConicRun("user_limit" if budget.expired else "solver_error", np.nan, {}, {}, 0, seconds, data, None)
    answer = chain.invert(result, inverse)
    iterations = result.info.iter if solver == "osqp" else result.iterations
    objective = np.nan if answer.opt_val is None else float(answer.opt_val)
    variables, multipliers = answer.primal_vars or {}, answer.dual_vars or {}
    return ConicRun(answer.status, objective, variables, multipliers, int(iterations), seconds, data, result)


def _osqp(data: dict[str, Any], chain: Any, budget: Budget) -> Any:
    import cvxpy as cp
    import osqp

    options = {
        "eps_abs": OSQP_TOLERANCE,
        "eps_rel": OSQP_TOLERANCE,
        "max_iter": OSQP_ITERATIONS,
        "polishing": False,
    }
    with _osqp_lock:
        if budget.expired:
            return None
        if budget.seconds is not None:
            options["time_limit"] = max(budget.remaining, 1e-6)
        try:
            result = chain.solver.solve_via_data(data, False, False, options)
        except cp.SolverError:
            return None
    if result.info.status_val == osqp.SolverStatus.OSQP_SIGINT:
        raise KeyboardInterrupt
    return result


def _clarabel(data: dict[str, Any], budget: Budget) -> Any:
    """Clarabel ignores signals while it runs, so it runs on another thread and we wait on this one."""
    import clarabel
    from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import dims_to_solver_cones

    size = len(data["c"])
    P = sparse.triu(data.get("P", sparse.csc_array((size, size))), format="csc")
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = CLARABEL_TOLERANCE
    settings.direct_solve_method = "faer" if P.nnz + data["A"].nnz > SUPERNODAL_FROM else "qdldl"
    with own_threads():
        settings.max_threads = worker_count()
    abandoned = threading.Event()

    def work() -> Any:
        solver = clarabel.DefaultSolver(
            P, data["c"], data["A"], data["b"], dims_to_solver_cones(data["dims"]), settings
        )
        solver.set_termination_callback(lambda _: abandoned.is_set())
        settings.time_limit = max(budget.remaining, 0)
        solver.update(settings=settings)
        return solver.solve()

    if budget.expired:
        return None
    pool = ThreadPoolExecutor(1)
    try:
        running = pool.submit(work)
        while not wait([running], POLL).done:
            budget.report("clarabel")
            if budget.remaining < -GRACE:
                return None
        pool.shutdown()
        return running.result()
    finally:
        abandoned.set()
        pool.shutdown(wait=False)
