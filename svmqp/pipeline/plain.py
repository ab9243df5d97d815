"""`solve` for a plain CVXPY problem, which belongs to no model."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any

from svmqp.cones.answering import ConicAnswer, answer
from svmqp.cones.compiling import CONIC_SOLVERS, ConicRun
from svmqp.cones.dualizing import LagrangeDual
from svmqp.errors import InputError
from svmqp.inputs import Floats
from svmqp.migration import public
from svmqp.qp.certificate import Certificate
from svmqp.runtime import Budget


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

    @classmethod
    def of(cls, found: ConicAnswer) -> PlainSolution:
        return cls(found.final.objective, found.certificate, found.solver, found.finished_by, found.raw, found.final)

    def value(self, variable: Any) -> Floats:
        if getattr(variable, "id", None) not in self._final.variables and self._final.variables:
            raise InputError(f"{variable} is not a variable of the problem that was solved.")
        return self._final.value(variable)

    def multiplier(self, constraint: Any) -> Any:
        """As the constraint's `dual_value` would be."""
        if getattr(constraint, "id", None) not in self._final.multipliers and self._final.variables:
            raise InputError("that is not a constraint of the problem that was solved. Pass the very same object.")
        return self._final.multiplier(constraint)

    def __repr__(self) -> str:
        certificate = self.certificate
        proof = "certified" if certificate.optimal else "NOT certified"
        lines = [
            f"objective    {self.objective:.10g} ({proof}, cone program, relative gap {certificate.gap:.1e})",
            f"solver       {self.solver}, finished by {self.finished_by}",
            *(f"note         {note}" for note in certificate.notes),
        ]
        return "\n  ".join(["Solution of a CVXPY problem", *lines])


def plain_problem(item: Any) -> Any:
    """The cvxpy.Problem that `item` is or, as a result of `dualize`, holds. For anything else, None."""
    if isinstance(item, LagrangeDual):
        return item.cvxpy
    # Whoever holds such a problem has imported CVXPY, and nobody else should wait for it.
    cvxpy = sys.modules.get("cvxpy")
    return item if cvxpy is not None and isinstance(item, cvxpy.Problem) else None


def conic_solver(solver: Any) -> str:
    """The name of a solver that reads CVXPY. By default it is Clarabel."""
    name = "clarabel" if solver is None else solver.lower() if isinstance(solver, str) else ""
    if name not in CONIC_SOLVERS:
        raise InputError(f"unknown solver {solver!r} for a CVXPY problem. Choose from {', '.join(CONIC_SOLVERS)}.")
    return name


def solve_plain(problem: Any, solver: str | None, budget: Budget, name: str = "the problem") -> PlainSolution:
    """A certified optimum, which is also left in the problem's variables and constraints, or an error."""
    found = answer(problem, conic_solver(solver), budget, name)
    found.require_an_optimum(name)
    solution = PlainSolution.of(found)
    if not solution.certificate.optimal:
        raise found.failure(budget, name, solution)
    found.store()
    return solution
