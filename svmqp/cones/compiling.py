"""A CVXPY problem as a cone program, and a point of that program read back as CVXPY's variables and multipliers.

`problem.solve` would warn, and keep stale values. This leaves the problem and its variables untouched.
"""

from __future__ import annotations

import time
from dataclasses import dataclass
from functools import cache, cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import sparse

from svmqp.cones import clarabel_adapter, osqp_adapter
from svmqp.cones.product import Cones
from svmqp.cones.program import Claim, ConeProgram, Pair
from svmqp.errors import InputError
from svmqp.inputs import Floats, Indices
from svmqp.migration import public
from svmqp.runtime import Budget

ADAPTERS = {"clarabel": clarabel_adapter.run, "osqp": osqp_adapter.run}
CONIC_SOLVERS = tuple(ADAPTERS)


@public("svmqp")
@dataclass(frozen=True, eq=False)
class ConicRun:
    """An answer, by CVXPY id. Whatever it lacks reads as NaN."""

    status: str
    objective: float
    variables: dict[int, Any]
    multipliers: dict[int, Any]
    iterations: int
    seconds: float

    def value(self, variable: Any) -> Floats:
        return _shaped(self.variables.get(variable.id), variable.shape)

    def multiplier(self, constraint: Any) -> Any:
        """As the constraint's `dual_value` would be: an array, or for a cone a list with one for each argument."""
        parts = self.multiplier_parts(constraint)
        return parts[0] if len(parts) == 1 else parts

    def multiplier_parts(self, constraint: Any) -> list[Floats]:
        # Each kind of constraint shapes its own multiplier. A copy keeps it out of the user's.
        copy = constraint.copy()
        if constraint.id in self.multipliers:
            copy.save_dual_value(self.multipliers[constraint.id])
        return [_shaped(part.value, part.shape) for part in copy.dual_variables]


def _shaped(value: Any, shape: tuple[int, ...]) -> Floats:
    if value is None:
        return np.full(shape, np.nan)
    return np.reshape(value.toarray() if sparse.issparse(value) else value, shape, order="F")


class Compiled:
    """`program` is minimised. If the problem is maximised, `sense` is −1 and `program` holds its negative."""

    def __init__(self, problem: Any) -> None:
        import cvxpy as cp

        if any(parameter.value is None for parameter in problem.parameters()):
            raise InputError("a cp.Parameter in this problem has no value. Set its .value first.")
        self.problem, self.sense = problem, -1 if isinstance(problem.objective, cp.Maximize) else 1
        began, distinct = time.perf_counter(), {constraint.id: constraint for constraint in problem.constraints}
        try:
            data, self._chain, self._inverse = cp.Problem(problem.objective, [*distinct.values()]).get_problem_data(
                _target(), solver_opts={}, ignore_dpp=True
            )
        except cp.SolverError as error:
            raise InputError(f"this problem is no cone program: {error}") from None
        self.program = _cone_program(data, float(self._inverse[-1]["offset"]))
        self._layout, self._seconds = data["param_prob"], time.perf_counter() - began

    def run(self, solver: str, budget: Budget) -> tuple[Claim, ConicRun]:
        """The solver's own answer, on the cone program and by CVXPY id."""
        program, began = self.program, time.perf_counter()
        if solver == "osqp" and program.cones.tables:
            raise InputError('osqp cannot take this problem: it solves only quadratic programs. Use solver="clarabel".')
        budget.report(solver)
        claim = ADAPTERS[solver](program, budget) if program.is_finite else Claim.of_nothing(program, "solver_error")
        seconds = self._seconds + time.perf_counter() - began
        if claim.kind == "optimum" and claim.status != "solver_error" and claim.pair.is_finite:
            return claim, self.at(claim.pair, claim.status, claim.iterations, seconds)
        objective = self.sense * {"infeasible": np.inf, "unbounded": -np.inf, "optimum": np.nan}[claim.kind]
        return claim, ConicRun(claim.status, objective, {}, {}, claim.iterations, seconds)

    def at(self, pair: Pair, status: str = "optimal", iterations: int = 0, seconds: float = 0.0) -> ConicRun:
        """Any pair, by CVXPY id. CVXPY reads only a solver's result, so the pair is dressed as one."""
        result = SimpleNamespace(status="Solved", x=pair.x, z=pair.z, obj_val=0.0, iterations=0, solve_time=0.0)
        answer, objective = self._chain.invert(result, self._inverse), self.sense * self.program.objective(pair.x)
        return ConicRun(status, objective, answer.primal_vars, answer.dual_vars or {}, iterations, seconds)

    @cached_property
    def variables(self) -> Indices:
        """For each entry of x, the number of the variable that it is in, whether the user's or CVXPY's own."""
        firsts = sorted(self._layout.var_id_to_col.values())
        return np.searchsorted(firsts, np.arange(len(self.program.c)), side="right")

    @cached_property
    def owners(self) -> Indices:
        """For each entry of x, its variable's position in `problem.variables()`, or −1 if CVXPY added it."""
        variables, owners = self.problem.variables(), np.full(len(self.program.c), -1)
        # For a variable with attributes, CVXPY puts a plain one of the same name.
        numbers = {key: k for k, variable in enumerate(variables) for key in (variable.id, variable.name())}
        for twin in self._layout.id_to_var.values():
            first = self._layout.var_id_to_col[twin.id]
            owners[first : first + twin.size] = numbers.get(twin.id, numbers.get(twin.name(), -1))
        return owners


def run_conic(program: Any, solver: str, budget: Budget) -> ConicRun:
    """One solver's own answer to a CVXPY problem."""
    if budget.expired:
        return ConicRun("user_limit", np.nan, {}, {}, 0, 0.0)
    return Compiled(program).run(solver, budget)[1]


@cache
def _target() -> Any:
    """Clarabel's format, without the general power cone, which CVXPY then splits into three-dimensional ones."""
    from cvxpy import PowConeND
    from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import CLARABEL

    cones = [kind for kind in CLARABEL.SUPPORTED_CONSTRAINTS if kind is not PowConeND]
    return type("Target", (CLARABEL,), {"SUPPORTED_CONSTRAINTS": cones, "name": lambda _: "SVMQP"})()


def _cone_program(data: dict[str, Any], offset: float) -> ConeProgram:
    dims, c, A, b = data["dims"], data["c"], sparse.csc_array(data["A"]), data["b"]
    cones = Cones(int(dims.zero), int(dims.nonneg), tuple(dims.soc), tuple(dims.psd), int(dims.exp), tuple(dims.p3d))
    # A bound of infinity holds for every x, as 0 ≤ 1 does.
    if (is_idle := (b == np.inf) & (np.arange(len(b)) >= cones.zero)).any():
        A, b = sparse.diags_array(1.0 * ~is_idle) @ A, np.where(is_idle, 1.0, b)
    return ConeProgram(sparse.csc_array(data.get("P", (len(c), len(c)))), c, offset, A, b, cones)
