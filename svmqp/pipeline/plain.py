"""`solve` for a plain CVXPY problem, which belongs to no model, and `dualize` for anything that can be declared."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from svmqp.cones.answering import ConicAnswer, answer
from svmqp.cones.compiling import CONIC_SOLVERS, ConicRun
from svmqp.duality.dual import LagrangeDual, lagrange_dual
from svmqp.errors import InputError
from svmqp.inputs import Floats
from svmqp.kernels import Linear
from svmqp.pipeline.extended import declaration_of
from svmqp.pipeline.solution import Solution
from svmqp.problems import Problem
from svmqp.problems.formulation import Formulation, Primal
from svmqp.problems.lineage import added_fields
from svmqp.qp.certificate import Certificate
from svmqp.runtime import Budget
from svmqp.runtime.saving import public

if TYPE_CHECKING:
    import cvxpy as cp


@public("svmqp")
@dataclass(frozen=True, eq=False, repr=False)
class PlainSolution:
    """The optimum of a CVXPY problem. It keeps its numbers when a later solve overwrites the variables' own."""

    objective: float
    certificate: Certificate
    solver: str
    finished_by: str
    raw: ConicRun
    _final: ConicRun
    # The solution of its standard dual, if an engine solved that.
    _standard: Solution | None = None

    def value(self, variable: cp.Variable) -> Floats:
        if getattr(variable, "id", None) not in self._final.variables and self._final.variables:
            raise InputError(f"{variable} is not a variable of the problem that was solved.")
        return self._final.value(variable)

    def multiplier(self, constraint: cp.Constraint) -> Any:
        """As the constraint's `dual_value` would be."""
        if getattr(constraint, "id", None) not in self._final.multipliers and self._final.variables:
            raise InputError("that is not a constraint of the problem that was solved. Pass the very same object.")
        return self._final.multiplier(constraint)

    def __repr__(self) -> str:
        certificate = self.certificate
        proof = "certified" if certificate.optimal else "NOT certified"
        lines = [
            f"objective    {self.objective:.10g} ({proof}, {certificate.basis}, relative gap {certificate.gap:.1e})",
            f"solver       {self.solver}, finished by {self.finished_by}",
            *(f"note         {note}" for note in certificate.notes),
        ]
        return "\n  ".join(["Solution of a CVXPY problem", *lines])


def plain_solution(found: ConicAnswer) -> PlainSolution:
    return PlainSolution(found.final.objective, found.certificate, found.solver, found.found.by, found.raw, found.final)


def plain_problem(item: object) -> cp.Problem | None:
    """The cvxpy.Problem that `item` is or, as a result of `dualize`, holds. For anything else, None."""
    if isinstance(item, LagrangeDual):
        return item.cvxpy
    # Whoever holds such a problem has imported CVXPY, and nobody else should wait for it.
    cvxpy = sys.modules.get("cvxpy")
    return item if cvxpy is not None and isinstance(item, cvxpy.Problem) else None


def conic_solver(solver: object) -> str:
    """The name of a solver that reads CVXPY. By default it is Clarabel."""
    name = "clarabel" if solver is None else str(solver).lower()
    if name not in CONIC_SOLVERS:
        raise InputError(f"unknown solver {solver!r} for a CVXPY problem. Choose from {', '.join(CONIC_SOLVERS)}.")
    return name


def solve_plain(problem: cp.Problem, solver: str | None, budget: Budget, name: str = "the problem") -> PlainSolution:
    """A certified optimum, which is also left in the problem's variables and constraints, or an error."""
    found = answer(problem, conic_solver(solver), budget, name)
    found.require_an_optimum(name)
    solution = plain_solution(found)
    found.conclude(budget, name, solution, solution.certificate)
    return solution


def dualize(
    primal: Problem | Formulation | LagrangeDual | cp.Problem, names: Mapping[str, object] | None = None
) -> LagrangeDual:
    """The Lagrange dual of a formulation, of a convex cvxpy.Problem, or of a problem's `primal()`.

    `names` gives letters to arrays, and to the multipliers of constraints and terms: {"X": X, "alpha": margin}.

    >>> from svmqp import HardMargin
    >>> primal = HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1]).primal()
    >>> dual = dualize(primal)
    >>> print(round(dual.cvxpy.solve("CLARABEL"), 6), dual.multipliers[primal.margin].value.round(6) + 0)
    0.25 [0.25 0.   0.25]
    """
    from svmqp.duality.letters import require_within

    declared = declaration_of(primal, "primal") if isinstance(primal, Problem) else primal
    if isinstance(declared, Formulation) and isinstance(names or {}, Mapping):
        own = _model_letters(declared)
        names = {**(names or {}), **{letter: own[letter] for letter in own if letter not in (names or {})}}
    dual = lagrange_dual(cvxpy_of(declared, "dualize"), names)
    require_within(dual._names, dual._primal, dual.multipliers)
    return dual


def _model_letters(declared: Formulation) -> dict[str, object]:
    """The textbook's letters for a model's arrays, and their own names for those that a subclass has added."""
    from svmqp.duality.letters import is_unnamed_variable

    model = declared.problem
    costs = getattr(model, "costs", ())
    # The price of slack keeps its letter even if it is the same for all rows, and so would be taken for a number.
    for leaf in declared.cvxpy.objective.constants():
        if isinstance(declared, Primal) and leaf._name is None and np.array_equal(leaf.value, costs):
            leaf._name = "C"
    arrays = {
        "X" if isinstance(model.kernel, Linear) else "Phi": model.features,
        "y": getattr(model, "signs", getattr(model, "y", None)),
        "Y": getattr(model, "members", None),
        "s": model.sample_weight,
    }
    arrays |= {name: value for name, value in added_fields(model).items() if name not in (*arrays, "costs")}
    letters = {
        name: value
        for name, value in arrays.items()
        if np.ndim(value) and np.issubdtype(getattr(value, "dtype", object), np.number)
    }
    for part, letter in {"w": "w", "b": "b", "slack": "xi", "slack_star": "xi_star"}.items():
        if part in declared.parts and is_unnamed_variable(declared.parts[part]):
            letters[letter] = declared.parts[part]
    return letters


def cvxpy_of(declared: object, user: str) -> cp.Problem:
    """The cvxpy.Problem that `declared` is or holds. `user` names what needs it."""
    problem = declared.cvxpy if isinstance(declared, Formulation) else plain_problem(declared)
    if problem is None:
        raise InputError(
            f"{user} needs a cvxpy.Problem or a formulation, such as SoftMargin(X, y).primal(), "
            f"but got {type(declared).__name__}."
        )
    return problem
