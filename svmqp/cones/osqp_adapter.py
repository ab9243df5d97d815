"""OSQP, a first-order method for quadratic programs (Stellato, Banjac, Goulart, Bemporad and Boyd, 2020).

Its own rule retunes the step ρ at fixed intervals, and on nearly linear programs that oscillates for ever. We run it in
ever longer legs and retune between them, so that ρ settles and it converges.
"""

from __future__ import annotations

import math
import os
import threading
import time
from dataclasses import replace
from types import SimpleNamespace
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from svmqp.cones.program import ConeProgram, Outcome, Pair
from svmqp.runtime import Budget

if TYPE_CHECKING:
    import osqp

# At this tolerance OSQP's own objective is within about 1e-9 on well-scaled data.
ACCURACY, ITERATIONS = 1e-8, 200_000
# A first step that suits conditioned problems, and the iterations before it is first retuned.
FIRST_RHO, FIRST_LEG = 0.3, 200
# More than OSQP's factorisation achieves, in operations a second.
FLOPS = 4e9
# After PATIENCE seconds of its own work, OSQP is "too_slow" if at its pace it would need more than HORIZON.
PATIENCE, HORIZON = 2.0, 15.0
STATUSES = {
    "OSQP_SOLVED": "optimal",
    "OSQP_SOLVED_INACCURATE": "optimal_inaccurate",
    "OSQP_PRIMAL_INFEASIBLE": "infeasible",
    "OSQP_PRIMAL_INFEASIBLE_INACCURATE": "infeasible_inaccurate",
    "OSQP_DUAL_INFEASIBLE": "unbounded",
    "OSQP_DUAL_INFEASIBLE_INACCURATE": "unbounded_inaccurate",
    "OSQP_MAX_ITER_REACHED": "user_limit",
    "OSQP_TIME_LIMIT_REACHED": "user_limit",
}
CONCLUDED = ("optimal", "infeasible", "unbounded", "solver_error")
# OSQP swaps the process's Ctrl-C handler while it runs, which is not safe from two threads. Each process has its own
# lock, as a fork may copy one that is held.
_locks: dict[int, threading.Lock] = {}


def run(program: ConeProgram, budget: Budget) -> Outcome:
    import osqp

    # Nothing interrupts a factorisation, so one that cannot end in time is not begun.
    factor_seconds = 0.0 if budget.seconds is None else _factor_seconds(program)
    most = int(min(ITERATIONS, budget.iterations))
    outcome = Outcome.of_nothing(program, "user_limit")
    with _locks.setdefault(os.getpid(), threading.Lock()):
        if budget.remaining < factor_seconds:
            budget.expire()
        if budget.expired or not most:
            return outcome
        try:
            solver = _set_up(program)
        except osqp.OSQPException:
            return replace(outcome, status="solver_error")
        leg = FIRST_LEG
        rho = FIRST_RHO
        began = time.thread_time()
        history = []
        while not budget.expired:
            solver.update_settings(max_iter=min(leg, most - outcome.iterations), time_limit=budget.as_limit())
            result = solver.solve(raise_error=False)
            outcome = _claim(result, outcome.iterations + result.info.iter, budget)
            if outcome.status in CONCLUDED or outcome.iterations >= most or budget.expired:
                break
            # By this thread's own time, so that a busy machine changes nothing.
            history.append((time.thread_time() - began, max(result.info.prim_res, result.info.dual_res)))
            if _seconds_needed(history) > (budget.seconds or HORIZON):
                return replace(outcome, status="too_slow")
            budget.report("osqp")
            leg = leg * 3 // 2
            wanted = result.info.rho_estimate
            if (wanted > 4 * rho or wanted < rho / 4) and budget.remaining > 2 * factor_seconds:
                rho = min(max(wanted, rho / 10), rho * 10)
                solver.update_settings(rho=rho)
    return outcome


def _set_up(program: ConeProgram) -> osqp.OSQP:
    import osqp

    lower = np.where(np.arange(len(program.b)) < program.cones.zero, program.b, -np.inf)
    # OSQP cuts bounds down to its own infinity, and prints an error if that makes them cross.
    if np.maximum(lower, -program.b).max(initial=0) > osqp.constant("OSQP_INFTY"):
        raise osqp.OSQPException
    P, A = (sparse.csc_matrix(matrix, copy=True) for matrix in (sparse.triu(program.P), program.A))
    solver = osqp.OSQP()
    settings = {"eps_abs": ACCURACY, "eps_rel": ACCURACY, "rho": FIRST_RHO, "adaptive_rho": False, "polishing": False}
    solver.setup(P, program.c, A, lower, program.b, verbose=False, **settings)
    return solver


def _claim(result: SimpleNamespace, iterations: int, budget: Budget) -> Outcome:
    import osqp

    name = osqp.SolverStatus(result.info.status_val).name
    if name == "OSQP_SIGINT":
        raise KeyboardInterrupt
    if name == "OSQP_TIME_LIMIT_REACHED":
        budget.expire()
    outcome = Outcome(STATUSES.get(name, "solver_error"), Pair(np.array(result.x), np.array(result.y)), iterations)
    if outcome.kind == "optimum":
        return outcome
    return replace(outcome, pair=Pair(np.array(result.dual_inf_cert), np.array(result.prim_inf_cert)))


def _seconds_needed(history: list[tuple[float, float]]) -> float:
    """To reach ACCURACY at the pace of the last three legs, given the time and the residual after each."""
    now, residual = history[-1]
    if now < PATIENCE or len(history) < 3:
        return 0.0
    then, earlier = history[-4:][0]
    if not 0 < residual < earlier:
        return math.inf
    return (now - then) * math.log(residual / ACCURACY) / math.log(earlier / residual)


def _factor_seconds(program: ConeProgram) -> float:
    """A low estimate of the time that OSQP takes to factor: the cube of the size of the largest dense block."""
    largest = 0
    for matrix in (program.P, program.A[program.cones.zero :]):
        counts = np.sort(np.diff(matrix.tocsc().indptr))[::-1]
        largest = max(largest, int(np.count_nonzero(counts > np.arange(len(counts)))))
    return float(largest) ** 3 / 3 / FLOPS
