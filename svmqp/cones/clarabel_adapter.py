"""Clarabel, an interior-point method for every cone (Goulart and Chen, 2024)."""

from __future__ import annotations

import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
from scipy import sparse

from svmqp.cones.product import Cones
from svmqp.cones.program import ConeProgram, Outcome, Pair
from svmqp.inputs import Matrix
from svmqp.runtime import Budget

# At this tolerance Clarabel's own objective is within about 1e-9 on well-scaled data.
ACCURACY = 1e-10
# At its default of 1e-8, Clarabel calls data with a thin margin infeasible.
INFEASIBILITY = 1e-14
# Eliminating a variable that stands in no more rows than this fills in little.
FEW_ROWS = 8
# Redundant equations break the factorisation in its first steps, unless the diagonal is padded by this much.
FIRST_STEPS, REGULARISATION = 5, 1e-6
# How long after the deadline Clarabel may take to end its iteration, and how often we look, in seconds.
GRACE, POLL = 0.3, 0.1
STATUSES = {
    "Solved": "optimal",
    "AlmostSolved": "optimal_inaccurate",
    "PrimalInfeasible": "infeasible",
    "AlmostPrimalInfeasible": "infeasible_inaccurate",
    "DualInfeasible": "unbounded",
    "AlmostDualInfeasible": "unbounded_inaccurate",
    "MaxIterations": "user_limit",
    "MaxTime": "user_limit",
}


def run(program: ConeProgram, budget: Budget) -> Outcome:
    """Clarabel ignores signals while it runs, so it runs on another thread and we wait on this one."""
    if budget.expired:
        return Outcome.of_nothing(program, "user_limit")
    abandoned = threading.Event()
    pool = ThreadPoolExecutor(1)
    try:
        running = pool.submit(_solve, program, budget, abandoned)
        while not wait([running], POLL).done:
            budget.report("clarabel")
            if budget.remaining < -GRACE:
                return Outcome.of_nothing(program, "user_limit")
        pool.shutdown()
        return running.result()
    finally:
        abandoned.set()
        pool.shutdown(wait=False)


def _solve(program: ConeProgram, budget: Budget, abandoned: threading.Event) -> Outcome:
    import clarabel

    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = ACCURACY
    settings.tol_infeas_abs = settings.tol_infeas_rel = INFEASIBILITY
    settings.max_iter = int(min(settings.max_iter, budget.iterations))
    # More threads would start a pool for the whole process, on which a forked child then waits for ever.
    settings.max_threads = 1
    data = _padded(program), program.c, program.A.tocsc(), program.b, _cones(program.cones)
    for padding in (settings.static_regularization_constant, REGULARISATION):
        settings.static_regularization_constant = padding
        solver = clarabel.DefaultSolver(*data, settings)
        solver.set_termination_callback(lambda _: abandoned.is_set())
        settings.time_limit = max(budget.remaining, 0)
        solver.update(settings=settings)
        result = solver.solve()
        status = STATUSES.get(str(result.status), "solver_error")
        if status != "solver_error" or result.iterations > FIRST_STEPS or abandoned.is_set():
            break
    return Outcome(status, Pair(np.array(result.x), np.array(result.z)), result.iterations)


def _padded(program: ConeProgram) -> Matrix:
    """P's upper triangle, with explicit zeros that steer Clarabel's minimum-degree ordering.

    A slack that k long rows share has a low degree, and eliminating it before them fills in k² times their length. So
    it is given now the neighbours that it would have after them. This pays if there are more rows than columns.
    """
    P = sparse.triu(program.P)
    A = sparse.csc_array(program.A)
    is_slack = (program.c > 0) & ((A > 0).sum(axis=0) == 0)
    shared = np.flatnonzero(is_slack & (np.diff(A.indptr) > FEW_ROWS) & (A.shape[0] > A.shape[1]))
    slacks, others = (abs(A[:, shared]).T @ abs(A)).nonzero()
    places = np.hstack([P.coords, np.sort([shared[slacks], others], axis=0)])
    return sparse.csc_array((np.append(P.data, np.zeros(len(others))), places), P.shape)


def _cones(cones: Cones) -> list[object]:
    import clarabel

    return [
        clarabel.ZeroConeT(cones.zero),
        clarabel.NonnegativeConeT(cones.nonneg),
        *map(clarabel.SecondOrderConeT, cones.soc),
        *map(clarabel.PSDTriangleConeT, cones.psd),
        *[clarabel.ExponentialConeT()] * cones.exp,
        *map(clarabel.PowerConeT, cones.p3d),
    ]
