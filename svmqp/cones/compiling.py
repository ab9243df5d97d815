"""A CVXPY problem as a cone program, and a point of that program read back as CVXPY's variables and multipliers.

`problem.solve` would warn, and keep stale values. This leaves the problem and its variables untouched.
"""

from __future__ import annotations

import time
import warnings
from dataclasses import dataclass
from functools import cache, cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from svmqp.cones import clarabel_adapter, osqp_adapter
from svmqp.cones.expressions import as_meant, shaped
from svmqp.cones.product import Cones
from svmqp.cones.program import ConeProgram, Outcome, Pair, inverse
from svmqp.errors import InputError
from svmqp.inputs import Floats, Indices, Matrix
from svmqp.runtime import Budget
from svmqp.runtime.saving import public

if TYPE_CHECKING:
    import cvxpy as cp

ADAPTERS = {"clarabel": clarabel_adapter.run, "osqp": osqp_adapter.run}
CONIC_SOLVERS = tuple(ADAPTERS)


@public("svmqp")
@dataclass(frozen=True, eq=False)
class ConicRun:
    """A solver's own answer to a `cvxpy.Problem`, unrefined and uncertified: the `raw` of a `PlainSolution`.

    Attributes
    ----------
    status
        What the solver reported, such as "optimal", "infeasible" or "user_limit".
    objective
        The objective at its point. It is infinite if the solver claims that there is no optimum, and NaN if it failed.
    variables
        The values by each variable's CVXPY `id`. It is empty if the solver gave no point.
    multipliers
        The same for the constraints.
    iterations
        How many the solver took.
    seconds
        The time that it took, with CVXPY's compiling.

    Examples
    --------
    >>> import cvxpy as cp
    >>> import svmqp
    >>> x = cp.Variable()
    >>> raw = svmqp.solve(cp.Problem(cp.Minimize(x**2), [x >= 3])).raw
    >>> print(raw.status, raw.value(x).round(4))
    optimal 3.0
    """

    status: str
    objective: float
    variables: dict[int, Floats]
    multipliers: dict[int, Floats]
    iterations: int
    seconds: float

    def value(self, variable: cp.Variable) -> Floats:
        """The solver's value for a variable.

        Parameters
        ----------
        variable
            A variable of the problem.

        Returns
        -------
        numpy.ndarray
            An array of the variable's shape, which is NaN if the solver gave none.
        """
        return shaped(self.variables.get(variable.id), variable.shape)

    def multiplier(self, constraint: cp.Constraint) -> Any:
        """The solver's multiplier for a constraint, as its `dual_value` would be.

        Parameters
        ----------
        constraint
            A constraint of the problem.

        Returns
        -------
        numpy.ndarray or list
            An array or, for a cone, a list with one for each argument. It is NaN if the solver gave none.
        """
        parts = self._multiplier_parts(constraint)
        return parts[0] if len(parts) == 1 else parts

    def _leave_in(self, problem: cp.Problem) -> None:
        """Put an optimum where CVXPY would: in the problem, its variables and its constraints."""
        from cvxpy.reductions.solution import Solution

        problem.unpack(Solution("optimal", self.objective, self.variables, self.multipliers, {}))

    def _binds(self, constraint: cp.Constraint) -> bool:
        return any(map(np.any, self._multiplier_parts(constraint)))

    def _multiplier_parts(self, constraint: cp.Constraint) -> list[Floats]:
        # Each kind of constraint shapes its own multiplier. A copy keeps it out of the user's.
        copy = constraint.copy()
        if constraint.id in self.multipliers:
            copy.save_dual_value(self.multipliers[constraint.id])
        return [shaped(part.value, part.shape) for part in copy.dual_variables]


class Compiled:
    """`program` is minimised. If the problem is maximised, `sense` is −1 and `program` holds its negative.

    What is compiled is `meant`, if that is given: see `compile_convex`.
    """

    def __init__(self, problem: cp.Problem, meant: cp.Problem | None = None) -> None:
        import cvxpy as cp

        if any(parameter.value is None for parameter in problem.parameters()):
            raise InputError("a cp.Parameter in this problem has no value. Set its .value first.")
        self.problem = problem
        self.sense = -1 if isinstance(problem.objective, cp.Maximize) else 1
        began = time.perf_counter()
        meant = meant or problem
        distinct = {constraint.id: constraint for constraint in meant.constraints}
        try:
            with warnings.catch_warnings():
                # CVXPY warns of a long chain of cones for an exponent, even where that is exact.
                warnings.filterwarnings("ignore", ".* is being approximated")
                data, self._chain, self._inverse = cp.Problem(meant.objective, [*distinct.values()]).get_problem_data(
                    _target(), solver_opts={}, ignore_dpp=True
                )
        except (cp.SolverError, ValueError) as error:
            raise InputError(f"this problem is no cone program: {error}") from None
        dims = data["dims"]
        c = data["c"]
        A = sparse.csc_array(data["A"])
        b = data["b"]
        cones = Cones(int(dims.zero), int(dims.nonneg), (*dims.soc,), (*dims.psd,), int(dims.exp), (*dims.p3d,))
        # An inequality with a bound of infinity holds for every x, as 0 ≤ 1 does. In any other cone it is refused.
        is_idle = b == np.inf
        is_idle[: cones.zero] = is_idle[cones.flat :] = False
        if is_idle.any():
            A = sparse.diags_array(1.0 * ~is_idle) @ A
            b = np.where(is_idle, 1.0, b)
        P = sparse.csc_array(data.get("P", (len(c), len(c))))
        self.program = ConeProgram(P, c, float(self._inverse[-1]["offset"]), A, b, cones)
        self._layout = data["param_prob"]
        self._seconds = time.perf_counter() - began

    def run(self, solver: str, budget: Budget) -> tuple[Outcome, ConicRun]:
        """The solver's own answer, on the cone program and by CVXPY id."""
        program = self.program
        began = time.perf_counter()
        if solver == "osqp" and program.cones.tables:
            raise InputError('osqp cannot take this problem: it solves only quadratic programs. Use solver="clarabel".')
        budget.report(solver)
        outcome = (
            ADAPTERS[solver](program, budget) if program.is_finite else Outcome.of_nothing(program, "solver_error")
        )
        seconds = self._seconds + time.perf_counter() - began
        if outcome.kind == "optimum" and outcome.status != "solver_error" and outcome.pair.is_finite:
            return outcome, self.at(outcome.pair, outcome.status, outcome.iterations, seconds)
        objective = self.sense * {"infeasible": np.inf, "unbounded": -np.inf, "optimum": np.nan}[outcome.kind]
        return outcome, ConicRun(outcome.status, objective, {}, {}, outcome.iterations, seconds)

    def at(self, pair: Pair, status: str = "optimal", iterations: int = 0, seconds: float = 0.0) -> ConicRun:
        """Any pair, by CVXPY id. CVXPY reads only a solver's result, so the pair is dressed as one."""
        result = SimpleNamespace(status="Solved", x=pair.x, z=pair.z, obj_val=0.0, iterations=0, solve_time=0.0)
        answer = self._chain.invert(result, self._inverse)
        objective = self.sense * self.program.objective(pair.x)
        return ConicRun(status, objective, answer.primal_vars, answer.dual_vars or {}, iterations, seconds)

    @cached_property
    def variables(self) -> Indices:
        """For each entry of x, the number of the variable that it is in, whether the user's or CVXPY's own."""
        firsts = sorted(self._layout.var_id_to_col.values())
        return np.searchsorted(firsts, np.arange(len(self.program.c)), side="right")

    @cached_property
    def owners(self) -> Indices:
        """For each entry of x, its variable's position in `problem.variables()`, or −1 if CVXPY added it."""
        owners = np.full(len(self.program.c), -1)
        # For a variable with attributes, CVXPY puts a plain one of the same name.
        numbers = {
            key: k for k, variable in enumerate(self.problem.variables()) for key in (variable.id, variable.name())
        }
        for twin in self._layout.id_to_var.values():
            first = self._layout.var_id_to_col[twin.id]
            owners[first : first + twin.size] = numbers.get(twin.id, numbers.get(twin.name(), -1))
        return owners


def compile_convex(problem: cp.Problem, name: str) -> Compiled:
    """A user's problem, as it was meant. What is not convex, or not finite, is an InputError about `name`."""
    compiled = Compiled(problem, as_meant(problem, name))
    if not compiled.program.is_finite:
        raise InputError(f"a constraint or a term of {name} holds NaN or infinity. Give it finite numbers.")
    return compiled


def run_conic(program: cp.Problem, solver: str, budget: Budget) -> ConicRun:
    """One solver's own answer to a CVXPY problem."""
    if budget.expired:
        return ConicRun("user_limit", np.nan, {}, {}, 0, 0.0)
    return Compiled(program).run(solver, budget)[1]


@cache
def _target() -> object:
    """Clarabel's format, without the general power cone, which CVXPY then splits into three-dimensional ones."""
    from cvxpy import PowConeND
    from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import CLARABEL

    cones = [kind for kind in CLARABEL.SUPPORTED_CONSTRAINTS if kind is not PowConeND]
    return type("Target", (CLARABEL,), {"SUPPORTED_CONSTRAINTS": cones, "name": lambda _: "SVMQP"})()


@dataclass(frozen=True, eq=False)
class Placement:
    """The constraint's multiplier, flattened as CVXPY does, is `from_z @ z`. A cone's has a part for each argument."""

    constraint: cp.Constraint
    from_z: Matrix

    @cached_property
    def rows(self) -> Indices:
        return np.unique(self.from_z.indices)

    @cached_property
    def to_z(self) -> Matrix:
        """The inverse. It reads a semidefinite constraint's multiplier by its symmetric part."""
        weights = (self.from_z**2).sum(axis=0)
        return sparse.csr_array(sparse.diags_array(inverse(weights)) @ self.from_z.T)

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [part.shape for part in self.constraint.dual_variables]


def placements(compiled: Compiled) -> dict[cp.Constraint, Placement]:
    """For each constraint whose multiplier CVXPY reports, entry by entry, as a multiple of one entry of z.

    CVXPY keeps that map to itself, so we let it read three z: ones for the multiples, 1, 2, 3, … for the rows, and the
    squares of those as a check.
    """
    count = len(compiled.program.b)
    runs = [compiled.at(Pair(0 * compiled.program.c, np.arange(1.0, count + 1) ** power)) for power in range(3)]
    found = {}
    for constraint in compiled.problem.constraints:
        multiples, numbered, squares = (flattened(run._multiplier_parts(constraint)) for run in runs)
        if not (len(multiples) and (abs(multiples) > 0).all()):
            continue
        numbers = np.rint(numbered / multiples)
        # A wide power cone is split into several, and its multiplier is read from only some of their rows.
        is_used = np.isin(np.arange(1, count + 1), numbers)
        is_whole = (compiled.program.cones.largest(is_used) == is_used).all()
        if is_whole and np.allclose(multiples * numbers**2, squares, rtol=1e-12, atol=0):
            entries = multiples, (np.arange(len(numbers)), numbers.astype(np.intp) - 1)
            found[constraint] = Placement(constraint, sparse.csr_array(entries, (len(numbers), count)))
    return found


def flattened(parts: list[Floats]) -> Floats:
    return np.concatenate([np.ravel(part, order="F") for part in parts])
