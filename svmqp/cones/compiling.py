"""Runs a CVXPY problem on Clarabel or OSQP, leaving the problem and its variables untouched."""

from __future__ import annotations

import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import sparse

from svmqp.cones.product import Cones
from svmqp.cones.program import ConeProgram, Pair
from svmqp.errors import InputError
from svmqp.inputs import Floats
from svmqp.runtime import Budget, own_threads, worker_count

CONIC_SOLVERS = ("clarabel", "osqp")
# At these tolerances each solver's own objective is within about 1e-9 on well-scaled data.
CLARABEL_TOLERANCE, OSQP_TOLERANCE, OSQP_ITERATIONS = 1e-10, 1e-8, 200_000
# At its default of 1e-8, Clarabel calls data with a thin margin infeasible.
CLARABEL_INFEASIBILITY = 1e-14
# A first step that suits conditioned problems, and the iterations before it is first retuned.
OSQP_FIRST_RHO, OSQP_FIRST_LEG = 0.3, 200
# More than OSQP's factorisation achieves, in operations a second.
OSQP_FLOPS = 4e9
# The supernodal factorisation wins once the matrices have this many entries.
SUPERNODAL_FROM = 30_000
# An objective with this many entries for each variable holds a dense Gram matrix.
GRAM_ENTRIES_A_VARIABLE = 40
# How long after the deadline Clarabel may take to end its iteration, and how often we look, in seconds.
GRACE, POLL = 0.3, 0.1
# OSQP swaps the process's Ctrl-C handler while it runs, which is not safe from two threads.
_osqp_lock = threading.Lock()


@dataclass(frozen=True, eq=False)
class Claim:
    """Where a solver stopped on the cone program: at an "optimum", or on an "infeasible" or "unbounded" ray."""

    kind: str
    pair: Pair


@dataclass(frozen=True, eq=False)
class ConicRun:
    """An answer by CVXPY id. `result` is the solver's own, and `answer` CVXPY's reading of it."""

    status: str
    objective: float
    variables: dict[int, Any]
    multipliers: dict[int, Any]
    iterations: int
    seconds: float
    result: Any = None
    answer: Any = None

    def value(self, variable: Any) -> Floats:
        return _shaped(self.variables.get(variable.id), variable.shape)

    def multiplier(self, constraint: Any) -> Floats:
        return _shaped(self.multipliers.get(constraint.id) if self.variables else None, constraint.shape)


def _shaped(value: Any, shape: tuple[int, ...]) -> Floats:
    return np.full(shape, np.nan) if value is None else np.reshape(np.asarray(value, float), shape, order="F")


class Compiled:
    """A CVXPY problem, reduced for one solver. `program.solve` would warn, and keep stale values."""

    def __init__(self, program: Any, solver: str) -> None:
        import cvxpy as cp

        if any(parameter.value is None for parameter in program.parameters()):
            raise InputError("a cp.Parameter in this problem has no value. Set its .value first.")
        self.solver, self._began = solver, time.perf_counter()
        try:
            self._data, self._chain, self._inverse = cp.Problem(
                program.objective, program.constraints
            ).get_problem_data(solver.upper(), solver_opts={}, ignore_dpp=True)
        except cp.SolverError as error:
            reason = 'it solves only quadratic programs. Use solver="clarabel".' if solver == "osqp" else error
            raise InputError(f"{solver} cannot take this problem: {reason}") from None

    def run(self, budget: Budget) -> ConicRun:
        budget.report(self.solver)
        result = _osqp(self._data, self._chain, budget) if self.solver == "osqp" else _clarabel(self._data, budget)
        seconds = time.perf_counter() - self._began
        if result is None:
            return ConicRun("user_limit" if budget.expired else "solver_error", np.nan, {}, {}, 0, seconds)
        return self._read(result, seconds)

    def _read(self, result: Any, seconds: float) -> ConicRun:
        answer = self._chain.invert(result, self._inverse)
        iterations = result.info.iter if self.solver == "osqp" else result.iterations
        objective = np.nan if answer.opt_val is None else float(answer.opt_val)
        variables, multipliers = answer.primal_vars or {}, answer.dual_vars or {}
        return ConicRun(answer.status, objective, variables, multipliers, int(iterations), seconds, result, answer)

    @cached_property
    def cone_program(self) -> ConeProgram:
        data = self._data
        if self.solver == "osqp":
            c, A, b = data["q"], sparse.vstack([data["A"], data["F"]]), np.concatenate([data["b"], data["G"]])
        else:
            c, A, b = data["c"], data["A"], data["b"]
        # A bound of infinity holds for every x, as 0 ≤ 1 does.
        is_bound = (b != np.inf) | (np.arange(len(b)) < data["dims"].zero)
        A, b = sparse.csr_array(sparse.diags_array(1.0 * is_bound) @ A), np.where(is_bound, b, 1.0)
        P, offset = sparse.csr_array(data.get("P", (len(c), len(c)))), float(self._inverse[-1]["offset"])
        if not all(np.isfinite(part).all() for part in (P.data, c, offset, A.data, b)):
            raise InputError("an added constraint or penalty holds NaN or infinity. Give it finite numbers.")
        return ConeProgram(P, c, offset, A, b, Cones(data["dims"]))

    def claim(self, run: ConicRun) -> Claim:
        if self.solver != "osqp" or run.result is None:
            return _claim(self.cone_program, run.result)
        kind, result = run.status.removesuffix("_inaccurate"), run.result
        if kind in ("infeasible", "unbounded"):
            return Claim(kind, Pair(np.array(result.dual_inf_cert), np.array(result.prim_inf_cert)))
        return Claim("optimum", Pair(np.array(result.x), np.array(result.y)))

    def at(self, pair: Pair) -> ConicRun:
        """Any pair by CVXPY id. CVXPY reads only a solver's result, so the pair is dressed as one."""
        value = self.cone_program.objective(pair.x) - self.cone_program.offset
        info = SimpleNamespace(status_val=1, obj_val=value, iter=0, run_time=0.0)
        clarabel_fields = {"status": "Solved", "z": pair.z, "obj_val": value, "iterations": 0, "solve_time": 0.0}
        return self._read(SimpleNamespace(x=pair.x, y=pair.z, info=info, **clarabel_fields), 0.0)


def run_conic(program: Any, solver: str, budget: Budget) -> ConicRun:
    if budget.expired:
        return ConicRun("user_limit", np.nan, {}, {}, 0, 0.0)
    return Compiled(program, solver).run(budget)


def claim_of_clarabel(program: ConeProgram, budget: Budget) -> Claim:
    data = {"P": program.P, "c": program.c, "A": program.A.tocsc(), "b": program.b, "dims": program.cones.dims}
    return _claim(program, _clarabel(data, budget))


def _claim(program: ConeProgram, result: Any) -> Claim:
    if result is None:
        return Claim("optimum", Pair(np.nan * program.c, np.nan * program.b))
    kinds = {"PrimalInfeasible": "infeasible", "DualInfeasible": "unbounded"}
    kind = kinds.get(str(result.status).removeprefix("Almost"), "optimum")
    return Claim(kind, Pair(np.array(result.x), np.array(result.z)))


def _factor_seconds(data: dict[str, Any]) -> float:
    """A low estimate of the time that OSQP takes to factor: the cube of the size of the largest dense block."""
    largest = 0
    for matrix in (sparse.csc_array(data[name]) for name in "PF"):
        counts = np.sort(np.diff(matrix.indptr))[::-1]
        largest = max(largest, int(np.count_nonzero(counts > np.arange(len(counts)))))
    return float(largest) ** 3 / 3 / OSQP_FLOPS


def _osqp(data: dict[str, Any], chain: Any, budget: Budget) -> Any:
    """OSQP's own rule retunes its step ρ at fixed intervals, and on nearly linear programs that oscillates for
    ever. We run it in ever longer legs and retune between them, so that ρ settles and it converges."""
    import cvxpy as cp
    import osqp

    leg, rho, done = min(OSQP_FIRST_LEG, OSQP_ITERATIONS), OSQP_FIRST_RHO, 0
    status, cache = osqp.SolverStatus, dict[str, Any]()
    concluded = status.OSQP_SOLVED, status.OSQP_PRIMAL_INFEASIBLE, status.OSQP_DUAL_INFEASIBLE, status.OSQP_NON_CVX
    options = {"eps_abs": OSQP_TOLERANCE, "eps_rel": OSQP_TOLERANCE, "polishing": False, "adaptive_rho": False}

    def limits() -> dict[str, float]:
        return {"max_iter": min(leg, OSQP_ITERATIONS - done), "time_limit": budget.as_limit()}

    # Nothing interrupts a factorisation, so one that cannot end in time is not begun.
    factor_seconds = 0.0 if budget.seconds is None else _factor_seconds(data)
    with _osqp_lock:
        if budget.remaining < factor_seconds:
            budget.expire()
        if budget.expired:
            return None
        try:
            result = chain.solver.solve_via_data(data, False, False, options | limits() | {"rho": rho}, cache)
        except cp.SolverError:
            return None
        solver = cache["OSQP"][0]
        while result.info.status_val != status.OSQP_SIGINT:
            done = result.info.iter = done + result.info.iter
            if result.info.status_val == status.OSQP_TIME_LIMIT_REACHED:
                budget.expire()
            if result.info.status_val in concluded or done >= OSQP_ITERATIONS or budget.expired:
                return result
            budget.report("osqp")
            leg, wanted = leg * 3 // 2, result.info.rho_estimate
            if (wanted > 4 * rho or wanted < rho / 4) and budget.remaining > 2 * factor_seconds:
                rho = min(max(wanted, rho / 10), rho * 10)
                solver.update_settings(rho=rho)
            solver.update_settings(**limits())
            result = solver.solve(raise_error=False)
    raise KeyboardInterrupt


def _clarabel(data: dict[str, Any], budget: Budget) -> Any:
    """Clarabel ignores signals while it runs, so it runs on another thread and we wait on this one."""
    import clarabel
    from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import dims_to_solver_cones

    size = len(data["c"])
    P = sparse.triu(data.get("P", sparse.csc_array((size, size))), format="csc")
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = CLARABEL_TOLERANCE
    settings.tol_infeas_abs = settings.tol_infeas_rel = CLARABEL_INFEASIBILITY
    settings.direct_solve_method = "faer" if P.nnz + data["A"].nnz > SUPERNODAL_FROM else "qdldl"
    with own_threads():
        settings.max_threads = worker_count()
    abandoned = threading.Event()

    def attempt(refining: bool) -> Any:
        settings.iterative_refinement_enable = refining
        cones = dims_to_solver_cones(data["dims"])
        solver = clarabel.DefaultSolver(P, data["c"], data["A"], data["b"], cones, settings)
        solver.set_termination_callback(lambda _: abandoned.is_set())
        settings.time_limit = max(budget.remaining, 0)
        solver.update(settings=settings)
        return solver.solve()

    def work() -> Any:
        # Refining each linear solve takes a third of the time on a Gram matrix, and is seldom needed there.
        if P.nnz > GRAM_ENTRIES_A_VARIABLE * size:
            result = attempt(refining=False)
            if str(result.status) == "Solved" or budget.expired or abandoned.is_set():
                return result
        return attempt(refining=True)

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
