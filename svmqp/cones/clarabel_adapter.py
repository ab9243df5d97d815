"""Clarabel, an interior-point method for every cone."""

from __future__ import annotations

import threading
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numpy as np
from scipy import sparse

from svmqp.cones.product import Cones
from svmqp.cones.program import Claim, ConeProgram, Pair
from svmqp.runtime import Budget

# At this tolerance Clarabel's own objective is within about 1e-9 on well-scaled data.
ACCURACY = 1e-10
# At its default of 1e-8, Clarabel calls data with a thin margin infeasible.
INFEASIBILITY = 1e-14
# The supernodal factorisation wins once the matrices have this many entries, and the factor a dense part this wide.
SUPERNODAL_ENTRIES, SUPERNODAL_WIDTH = 30_000, 100
# A row or column with no more entries than this adds nothing to that dense part.
FEW_ENTRIES = 10
# An objective with this many entries for each variable holds a dense Gram matrix.
GRAM_ENTRIES_A_VARIABLE = 40
# Constraints with this many entries hold a large table of features.
LARGE_TABLE = 100_000
# Passes of equilibration, in a quick attempt and in a careful one. On a Gram matrix each costs 1% of the solve.
SWEEPS = (2, 10)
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


def run(program: ConeProgram, budget: Budget) -> Claim:
    """Clarabel ignores signals while it runs, so it runs on another thread and we wait on this one."""
    if budget.expired:
        return Claim.of_nothing(program, "user_limit")
    abandoned, pool = threading.Event(), ThreadPoolExecutor(1)
    try:
        running = pool.submit(_solve, program, budget, abandoned)
        while not wait([running], POLL).done:
            budget.report("clarabel")
            if budget.remaining < -GRACE:
                return Claim.of_nothing(program, "user_limit")
        pool.shutdown()
        return running.result()
    finally:
        abandoned.set()
        pool.shutdown(wait=False)


def _solve(program: ConeProgram, budget: Budget, abandoned: threading.Event) -> Claim:
    import clarabel

    P, A = sparse.triu(program.P, format="csc"), program.A.tocsc()
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = ACCURACY
    settings.tol_infeas_abs = settings.tol_infeas_rel = INFEASIBILITY
    is_supernodal = P.nnz + A.nnz > SUPERNODAL_ENTRIES and _dense_width(program) > SUPERNODAL_WIDTH
    settings.direct_solve_method = "faer" if is_supernodal else "qdldl"
    settings.max_iter = int(min(settings.max_iter, budget.iterations))
    # More threads would start a pool for the whole process, on which a forked child then waits for ever.
    settings.max_threads = 1

    def attempt(refining: bool) -> Claim:
        settings.iterative_refinement_enable, settings.equilibrate_max_iter = refining, SWEEPS[refining]
        solver = clarabel.DefaultSolver(P, program.c, A, program.b, _cones(program.cones), settings)
        solver.set_termination_callback(lambda _: abandoned.is_set())
        settings.time_limit = max(budget.remaining, 0)
        solver.update(settings=settings)
        result = solver.solve()
        status = STATUSES.get(str(result.status), "solver_error")
        return Claim(status, Pair(np.array(result.x), np.array(result.z)), result.iterations)

    # Refining each linear solve takes a third of the time on a Gram matrix or a large table, and without curved cones
    # it is seldom needed there.
    if P.nnz > GRAM_ENTRIES_A_VARIABLE * len(program.c) or (A.nnz > LARGE_TABLE and not program.cones.tables):
        claim = attempt(refining=False)
        if claim.status == "optimal" or budget.expired or abandoned.is_set():
            return claim
    claim = attempt(refining=True)
    if claim.status != "solver_error" or claim.iterations > FIRST_STEPS or abandoned.is_set():
        return claim
    settings.static_regularization_constant = REGULARISATION
    return attempt(refining=True)


def _dense_width(program: ConeProgram) -> int:
    """A's long rows or its long columns are left to the end, whichever are fewer, and so is a Gram matrix."""
    lines = program.A.tocsr(), program.A.tocsc(), program.P.tocsc()
    rows, columns, curved = (np.count_nonzero(np.diff(each.indptr) > FEW_ENTRIES) for each in lines)
    triangles = sum(side * (side + 1) // 2 for side in program.cones.psd)
    return int(min(rows, columns) + curved + triangles)


def _cones(cones: Cones) -> list[Any]:
    import clarabel

    return [
        *[clarabel.ZeroConeT(cones.zero)] * (cones.zero > 0),
        *[clarabel.NonnegativeConeT(cones.nonneg)] * (cones.nonneg > 0),
        *map(clarabel.SecondOrderConeT, cones.soc),
        *map(clarabel.PSDTriangleConeT, cones.psd),
        *[clarabel.ExponentialConeT()] * cones.exp,
        *map(clarabel.PowerConeT, cones.p3d),
    ]
