"""Solving an extended formulation as it is written. The stock formulas and polish do not hold there."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from svmqp.errors import InputError, NotCertifiedError
from svmqp.inputs import Floats
from svmqp.kernels import Linear
from svmqp.kernels.features import FeatureGram, Hyperplane
from svmqp.kernels.gram import ROUNDING, Expansion
from svmqp.problems import Problem
from svmqp.qp.certificate import TOLERANCE, Certificate
from svmqp.qp.cone_expressions import held_to_expressions
from svmqp.qp.cone_program import nonzero
from svmqp.qp.formulation import Dual, Formulation, Primal
from svmqp.qp.point import Point
from svmqp.runtime import Budget
from svmqp.solution import Optimum, Raw
from svmqp.solvers.cone_search import Found, search
from svmqp.solvers.conic import Compiled, ConicRun
from svmqp.solving.extended_solution import ExtendedSolution
from svmqp.solving.finishing import finish


def solve_extended(formulation: Formulation, solver: str, budget: Budget) -> ExtendedSolution:
    """A certified optimum, which is also left in the CVXPY variables and constraints, or an error."""
    compiled, problem = Compiled(formulation.cvxpy, solver), formulation.problem
    program = compiled.cone_program
    run = compiled.run(budget)
    found = search(program, compiled.claim(run), solver, budget)
    if found.proved:
        raise _no_optimum(formulation, found.proved, budget)
    final = compiled.at(found.pair)
    reading = _read(formulation, final)
    solution = ExtendedSolution(
        problem=problem,
        certificate=_certificate(formulation, found, final),
        solver=solver,
        raw=_read(formulation, run).raw(run),
        finished_by=found.by,
        optimum=reading.optimum(formulation.kind),
        kind=formulation.kind,
        multipliers=tuple(_multiplier(constraint, final) for constraint in formulation.added_constraints),
        _coef=reading.coef,
        _slack=reading.slack,
    )
    if not solution.certificate.violations and found.pair.is_finite:
        reading.require_margin()
    if not solution.certificate.optimal:
        raise NotCertifiedError(_explain(solution, budget), solution)
    formulation.cvxpy.unpack(final.answer)
    return solution


@dataclass(frozen=True, eq=False)
class _Reading:
    """An answer in the declared problem's scale. `w` is in the coordinates of `problem.features`."""

    problem: Problem
    w: Floats
    b: float
    width: float
    coef: Floats
    slack: Floats | None = None

    @property
    def decision(self) -> Floats:
        return np.asarray(self.problem.features @ self.w + self.b)

    def raw(self, run: ConicRun) -> Raw:
        scale = np.float64(self.problem.scale(self.width))
        w = self.w / scale if isinstance(self.problem.kernel, Linear) else None
        b, alpha, decision = float(self.b / scale), np.abs(self.coef) / scale, self.decision / scale
        return Raw(run.status, run.objective, w, b, alpha, run.iterations, run.seconds, decision, self.width)

    def optimum(self, kind: str) -> Optimum:
        problem, decision = self.problem, self.decision
        dual, gram, spread = problem.standard_dual, problem.gram, problem.width_sign * self.width
        function: Expansion
        if isinstance(gram, FeatureGram):
            function = Hyperplane(self.w, np.zeros(len(self.w)), gram.lift)
        else:
            function = gram.expansion(self.coef if kind == "dual" else _coefficients(problem.features, self.w))
        return Optimum(
            beta=dual.signs * np.nan_to_num(np.maximum(dual.signs * self.coef[dual.rows], 0)),
            on_margin=np.zeros(0, bool),
            categories=np.zeros(0, str),
            decision=decision,
            tolerance=np.full(problem.size, TOLERANCE * abs(self.b)),
            squared_norm=float(self.w @ self.w),
            w=self.w,
            intervals=[(offset, offset) for offset in (self.b + spread, self.b - spread)[: len(dual.groups)]],
            intercept=self.b,
            function=function,
        )

    def require_margin(self) -> None:
        """A ν-classifier is divided by ρ, and a one-class model with f = 0 decides nothing."""
        problem = self.problem
        is_flat = np.linalg.norm(self.w) <= ROUNDING * (problem.gram.magnitude @ np.abs(self.coef))
        if problem.zero_margin_error() and (is_flat or problem.scale(self.width) <= 0):
            raise InputError(
                "the margin is zero at the extended problem's optimum, so no classifier results. "
                "Loosen the added constraints, lower the penalties, or raise nu."
            )


def _read(formulation: Formulation, run: ConicRun) -> _Reading:
    problem = formulation.problem
    signs = getattr(problem, "signs", 1)
    if isinstance(formulation, Dual):
        coef = signs * run.value(formulation.alpha)
        if formulation.alpha_star is not None:
            coef -= run.value(formulation.alpha_star)
        width = 0.0 if formulation.budget is None else problem.width_sign * float(run.multiplier(formulation.budget))
        return _Reading(problem, coef @ problem.features, float(run.multiplier(formulation.balance)), width, coef)
    assert isinstance(formulation, Primal)
    coef, kept = signs * run.multiplier(formulation.margin), problem.sample_weight > 0
    if formulation.margin_star is not None:
        coef -= run.multiplier(formulation.margin_star)
    width = 0.0 if formulation.width is None else float(run.value(formulation.width))
    reading = _Reading(problem, run.value(formulation.w), float(run.value(formulation.b)), width, coef * kept)
    slack = sum(run.value(part) for part in (formulation.slack, formulation.slack_star) if part is not None)
    # A row of weight zero pays nothing for slack, so its variable is arbitrary.
    scale = problem.scale(width)
    needed = np.maximum(problem.excess(reading.decision / scale, width) * scale, 0)
    return replace(reading, slack=np.where(kept, slack, needed))


def _coefficients(L: Floats, w: Floats) -> Floats:
    """c with Σcᵢφ(xᵢ) = w, for the pivoted Cholesky factor L. On its pivot rows, LLᵀ is K without truncation."""
    coef = np.zeros(len(L))
    if L.any():
        last = L.shape[1] - 1 - np.argmax(L[:, ::-1] != 0, axis=1)
        shares = np.abs(L) / nonzero(np.linalg.norm(L, axis=1))[:, None]
        pivots = np.argmax(shares * (last[:, None] == np.arange(L.shape[1])), axis=0)
        coef[pivots] = solve_triangular(L[pivots].T, w, check_finite=False)
    return coef


def _multiplier(constraint: Any, run: ConicRun) -> Any:
    if constraint.id not in run.multipliers:
        return np.full(constraint.shape, np.nan)
    # Each kind of constraint shapes its own multiplier. A copy keeps an unproved one out of the user's.
    copy = constraint.copy()
    copy.save_dual_value(np.array(run.multipliers[constraint.id]))
    value = copy.dual_value
    return value if isinstance(value, list) or np.ndim(value) else float(value)


def _certificate(formulation: Formulation, found: Found, run: ConicRun) -> Certificate:
    certificate = found.certificate
    if formulation.kind == "dual":  # CVXPY minimised its negative
        certificate = replace(certificate, primal_objective=-certificate.primal_objective)
    if certificate.optimal:
        certificate = held_to_expressions(certificate, formulation.cvxpy, run.variables)
    if formulation.kind == "dual":
        lower, upper = certificate.primal_objective, -certificate.dual_objective
        certificate = replace(certificate, primal_objective=upper, dual_objective=lower)
    note = formulation.problem.gram.definiteness.note
    return replace(certificate, notes=(note,) if note else ())


def _no_optimum(formulation: Formulation, proved: str, budget: Budget) -> InputError:
    dual = formulation.problem.standard_dual
    if dual.may_be_unbounded and (proved == "infeasible") == (formulation.kind == "primal"):
        # If the data is at fault and not the extension, this raises NotSeparableError with its witness.
        finish(formulation.problem, Point.at(dual, np.zeros(dual.size)), budget)
    if proved == "infeasible":
        return InputError(
            f"the extended {formulation.kind} is infeasible: a weighted sum of its constraints gives 0 ≥ 1, to "
            "within rounding. Loosen or remove an added constraint."
        )
    return InputError(
        f"the extended {formulation.kind} is unbounded: its objective improves for ever in a direction that no "
        "constraint stops. Check the sign and size of each added term, or bound its variables."
    )


def _explain(solution: ExtendedSolution, budget: Budget) -> str:
    certificate = solution.certificate
    if budget.expired:
        cause = f"the time limit of {budget.seconds:g} s ran out at a relative gap of {certificate.gap:.1e}"
        remedy = "Raise time_limit"
    else:
        broken = "".join(f", {violation}" for violation in certificate.violations)
        cause = (
            f"no answer to the extended {solution.kind} could be proved: {solution.solver} reported "
            f"{solution.raw.status!r}, but the relative gap is {certificate.gap:.1e}{broken}, and rounding could "
            f"explain {certificate.rounding:.1e}"
        )
        remedy = "It is solved as written, so standardise the features and keep C and the added terms near 1"
    return f"{cause}. {remedy}. The best answer so far is in error.solution."
