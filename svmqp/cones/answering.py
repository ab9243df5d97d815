"""From any convex CVXPY problem to a certified answer, or to the reason that there is none."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from svmqp.cones.compiling import Compiled, ConicRun
from svmqp.cones.convexity import require_convex, require_semidefinite
from svmqp.cones.expressions import held_to_expressions
from svmqp.cones.search import Found, optimum
from svmqp.errors import InputError, NotCertifiedError, TooLargeError
from svmqp.gram.operator import DENSE_ROWS
from svmqp.qp.certificate import Certificate
from svmqp.runtime import Budget

NO_OPTIMUM = {
    "infeasible": "a weighted sum of its constraints gives 0 ≥ 1, to within rounding. Loosen or remove a constraint",
    "unbounded": "its objective improves for ever in a direction that no constraint stops. Check the sign and size "
    "of each term, or bound its variables",
}


@dataclass(frozen=True, eq=False)
class ConicAnswer:
    """`raw` is the solver's own answer, and `final` the best one, which `certificate` judges."""

    compiled: Compiled
    solver: str
    raw: ConicRun
    found: Found

    @property
    def proved(self) -> str | None:
        """If a ray has shown that there is no optimum, why: "infeasible" or "unbounded"."""
        return self.found.proved

    @property
    def finished_by(self) -> str:
        return self.found.by

    @cached_property
    def final(self) -> ConicRun:
        if self.proved or not self.found.pair.is_finite:
            return replace(self.raw, variables={}, multipliers={})
        objective = self.compiled.sense * self.found.certificate.primal_objective
        return replace(self.compiled.at(self.found.pair), objective=objective)

    @cached_property
    def certificate(self) -> Certificate:
        """The optimum lies between its objectives. If the problem is maximised, its own is the lower, "dual" one."""
        certificate = self.found.certificate
        if self.compiled.sense < 0:
            upper, lower = -certificate.dual_objective, -certificate.primal_objective
            certificate = replace(certificate, primal_objective=upper, dual_objective=lower)
        if not certificate.optimal:
            return certificate
        return held_to_expressions(certificate, self.compiled.problem, self.final.variables, self.final.objective)

    def require_an_optimum(self, name: str = "the problem") -> None:
        if self.proved:
            raise InputError(f"{name} is {self.proved}: {NO_OPTIMUM[self.proved]}.")

    def why_uncertified(self, budget: Budget, name: str, certificate: Certificate) -> str:
        """The cause and the remedy, for this answer's certificate or for a stricter one made from it."""
        if budget.is_out_of_iterations:
            return f"max_iter = {budget.iterations} steps ended at a relative gap of {certificate.gap:.1e}. Raise it."
        if budget.expired:
            return (
                f"the time limit of {budget.seconds:g} s ran out at a relative gap of {certificate.gap:.1e}. "
                "Raise time_limit."
            )
        broken = "".join(f", {violation}" for violation in certificate.violations)
        return (
            f"no answer to {name} could be proved: {self.solver} reported {self.raw.status!r}, but the relative gap "
            f"is {certificate.gap:.1e}{broken}, and rounding could explain {certificate.rounding:.1e}. It is solved "
            "as written, so standardise the features and keep C and the other terms near 1."
        )

    def failure(self, budget: Budget, name: str, solution: Any) -> NotCertifiedError:
        """The error for a solution that was made from this answer, and whose certificate is not optimal."""
        message = (
            f"{self.why_uncertified(budget, name, solution.certificate)} The best answer so far is in error.solution."
        )
        cause: Any = "iterations" if budget.is_out_of_iterations else "time" if budget.expired else "rounding"
        return NotCertifiedError(message, solution, cause)

    def store(self) -> None:
        """Leave the answer where CVXPY would: in the problem's `value`, its variables and its constraints."""
        from cvxpy.reductions.solution import Solution

        final = self.final
        self.compiled.problem.unpack(Solution("optimal", final.objective, final.variables, final.multipliers, {}))


def answer(problem: Any, solver: str, budget: Budget, name: str = "the problem") -> ConicAnswer:
    """Solve a cvxpy.Problem as it is written. What is not convex, or not finite, is an InputError about `name`."""
    compiled = compile_convex(problem, name)
    if (largest := compiled.program.cones.sizes.max(initial=0)) > DENSE_ROWS:
        raise TooLargeError(
            f"{name} has a cone of {largest:,} entries, and the limit is {DENSE_ROWS:,}. "
            "Put cp.sum_squares in the objective instead, or use cp.norm1 or cp.norm_inf.",
            int(largest),
            DENSE_ROWS,
            "entries of a cone",
        )
    with np.errstate(all="ignore"):
        claim, raw = compiled.run(solver, budget)
        if claim.status == "user_limit" and claim.iterations >= budget.iterations:
            budget.exhaust()
        return ConicAnswer(compiled, solver, raw, optimum(compiled.program, compiled.variables, claim, solver, budget))


def compile_convex(problem: Any, name: str) -> Compiled:
    require_convex(problem, name)
    compiled = Compiled(problem)
    if not compiled.program.is_finite:
        raise InputError(f"a constraint or a term of {name} holds NaN or infinity. Give it finite numbers.")
    require_semidefinite(problem, name)
    return compiled
