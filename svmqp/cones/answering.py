"""From any convex CVXPY problem to a certified answer, or to the reason that there is none."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from svmqp.cones import clarabel_adapter
from svmqp.cones.certificate import (
    UNPROVED,
    absolute_gap,
    judge,
    proves_no_optimum,
    rays,
    upper_bound,
    variable_error,
    worst_residual,
)
from svmqp.cones.compiling import Compiled, ConicRun, compile_convex
from svmqp.cones.expressions import miss
from svmqp.cones.interior import interior_candidates
from svmqp.cones.program import ConeProgram, Outcome, Pair, Scaling
from svmqp.cones.refinement import DAMPINGS, Newton, balancing, rests_on_rounding
from svmqp.cones.terms import SETTLED, Terms
from svmqp.errors import InputError, NotCertifiedError, TooLargeError
from svmqp.gram.operator import DENSE_ROWS, factor
from svmqp.inputs import Indices
from svmqp.qp.certificate import ROUNDING_LIMIT, TOLERANCE, Certificate, Violation
from svmqp.runtime import Budget

if TYPE_CHECKING:
    import cvxpy as cp

# A solver's ray is good to about this share of its largest entry, so smaller entries may stand for zeros.
RAY_BLURS = (0.0, 1e-6, 1e-3)
# A ray is followed this many times as far as the point that it starts from is from the origin.
FAR = 1e9
# A quick search tries this many units, and as many dampings in each.
TRIES = 2
NO_OPTIMUM = {
    "infeasible": "a weighted sum of its constraints gives 0 ≥ 1, to within rounding. Loosen or remove a constraint",
    "unbounded": "its objective improves for ever in a direction that no constraint stops. Check the sign and size "
    "of each term, or bound its variables",
}
NOT_PINNED = "The objective is certified. The variables and multipliers are not held to 1e-6, and may not be unique."


@dataclass(frozen=True, eq=False)
class Found:
    """The best pair. `proved` is "infeasible" or "unbounded" if it is a ray that shows that there is no optimum."""

    terms: Terms
    certificate: Certificate
    by: str
    proved: str | None = None
    newton: Newton | None = None  # what refined it, whose factorisation can serve again

    @property
    def pair(self) -> Pair:
        return self.terms.pair

    @property
    def rank(self) -> tuple[bool, float]:
        error = np.maximum(worst_residual(self.certificate), self.certificate.gap)
        return not self.certificate.optimal, float(np.fmin(error, np.inf))

    def __lt__(self, other: Found) -> bool:
        return self.rank < other.rank


@dataclass(frozen=True, eq=False)
class ConicAnswer:
    """`raw` is the solver's own answer, and `final` the best one, which `certificate` judges.

    The optimum lies between the certificate's objectives. If the problem is maximised, its own is the lower one.
    """

    compiled: Compiled
    solver: str
    raw: ConicRun
    found: Found
    final: ConicRun
    certificate: Certificate

    @property
    def proved(self) -> str | None:
        return self.found.proved

    def require_an_optimum(self, name: str = "the problem") -> None:
        if self.proved:
            raise InputError(f"{name} is {self.proved}: {NO_OPTIMUM[self.proved]}.")

    def why_uncertified(self, budget: Budget, name: str, certificate: Certificate) -> str:
        """The cause and the remedy, for this answer's certificate or for a stricter one made from it."""
        gap = f"a relative gap of {certificate.gap:.1e}"
        if budget.is_out_of_iterations:
            return f"max_iter = {budget.iterations} steps ended at {gap}. Raise it."
        if budget.expired:
            return f"the time limit of {budget.seconds:g} s ran out at {gap}. Raise time_limit."
        return (
            f"no answer to {name} could be proved: {self.solver} reported {self.raw.status!r}, but it ends at "
            f"{', '.join([gap, *map(str, certificate.violations)])}, and rounding could explain "
            f"{certificate.rounding:.1e}. It is solved as written, so standardise the features and keep C and the "
            "other terms near 1."
        )

    def conclude(self, budget: Budget, name: str, solution: object, certificate: Certificate) -> None:
        """Leave the answer where CVXPY would, or raise if the solution that was made from it is not certified."""
        self.require_certified(budget, name, solution, certificate)
        self.final._leave_in(self.compiled.problem)

    def require_certified(self, budget: Budget, name: str, solution: object, certificate: Certificate) -> None:
        if not certificate.optimal:
            message = f"{self.why_uncertified(budget, name, certificate)} The best answer so far is in error.solution."
            raise NotCertifiedError(
                message,
                solution,
                "iterations" if budget.is_out_of_iterations else "time" if budget.expired else "rounding",
            )


@np.errstate(all="ignore")
def answer(problem: cp.Problem, solver: str, budget: Budget, name: str = "the problem") -> ConicAnswer:
    """Solve a cvxpy.Problem as it is written."""
    compiled = compile_convex(problem, name)
    if (largest := int(compiled.program.cones.sizes.max(initial=0))) > DENSE_ROWS:
        raise TooLargeError(
            f"{name} has a cone of {largest:,} entries, and the limit is {DENSE_ROWS:,}. "
            "Put cp.sum_squares in the objective instead, or use cp.norm1 or cp.norm_inf.",
            largest,
            DENSE_ROWS,
            "entries of a cone",
        )
    outcome, raw = compiled.run(solver, budget)
    if outcome.status == "user_limit" and outcome.iterations >= budget.iterations:
        budget.exhaust()
    found = _optimum(compiled.program, compiled.variables, outcome, solver, budget)
    if found.proved == "unbounded":
        found = _along_ray(compiled, found, budget)
    final, certificate = _as_written(compiled, found, raw)
    if compiled.sense < 0:
        certificate = certificate._negated()
    return ConicAnswer(compiled, solver, raw, replace(found, newton=None), final, certificate)


def _as_written(compiled: Compiled, found: Found, raw: ConicRun) -> tuple[ConicRun, Certificate]:
    """The pair in the user's variables, and its certificate once it has been held against the user's expressions."""
    certificate = found.certificate
    if found.proved or not found.pair.is_finite:
        return replace(raw, variables={}, multipliers={}), certificate
    final = compiled.at(found.pair)
    if certificate.violations:
        return final, replace(certificate, primal_objective=upper_bound(found.terms))
    final = replace(final, objective=compiled.sense * found.terms.optimal_value[0])
    if not certificate.optimal or (size := miss(compiled.problem, final.variables, final.objective)) <= TOLERANCE:
        return final, certificate
    certificate = certificate.with_violation(Violation("primal_feasibility", (), size))
    return final, replace(certificate, dual_objective=-np.inf, primal_objective=np.inf)


def _along_ray(compiled: Compiled, ray: Found, budget: Budget) -> Found:
    """A ray shows a problem unbounded only if there is a feasible point, from which the user's constraints allow it."""
    start = _quick_search(compiled.program.feasible_set(), budget)
    if start.proved:
        return start
    x = np.nan_to_num(start.pair.x)
    direction = ray.pair.x
    far = compiled.at(Pair(x + FAR * (1 + abs(x).max()) / abs(direction).max() * direction, start.pair.z))
    return ray if miss(compiled.problem, far.variables) <= TOLERANCE else replace(ray, proved=None)


def _optimum(program: ConeProgram, variables: Indices, outcome: Outcome, solver: str, budget: Budget) -> Found:
    """As `search`, but an optimal answer's variables are right too, and not only its objective.

    Where float64 cannot show that, exact residuals can. The long search comes last, as it seldom helps.
    """
    for tries in (TRIES, None):
        found = search(program, outcome, solver, budget, tries)
        is_optimal = found.certificate.optimal
        error = variable_error(found.terms, variables) if is_optimal else found.certificate.rounding
        if found.proved or (is_optimal and error <= ROUNDING_LIMIT):
            return found
        if budget.expired:
            break
        if found.pair.is_finite:
            newton = found.newton or Newton(program, found.pair)
            if precise := _accurate(newton.precise_candidates(found.terms, budget), variables, found.by):
                return precise
        unpinned = _objective_only(found, variables, budget)
        # A dense P is itself rounded, so exact residuals would add little, and each step would be slow.
        if tries and not (unpinned and program.is_coupled):
            candidates = interior_candidates(program, budget, 1 if unpinned else None)
            precise = _accurate(candidates, variables, "an interior-point method")
            if precise and not rests_on_rounding(precise.terms):
                return precise
        if unpinned:
            return unpinned
    return replace(found, certificate=replace(found.certificate, optimal=False, rounding=error))


def _objective_only(found: Found, variables: Indices, budget: Budget) -> Found | None:
    """An answer whose objective is certified, although its variables cannot be pinned, as where they are not unique.

    The gap must be negligible beside the objective's term in each variable, and not only beside their sum. A term that
    the gap hides, as ½‖w‖² with tiny features, may be wholly wrong.
    """
    terms = found.terms
    if terms.program.is_coupled and not found.certificate.optimal:
        terms = _on_factor(terms.program, budget)
    certificate = judge(terms)
    sizes = np.bincount(variables, terms.objective_terms)
    gap = absolute_gap(terms) + certificate.gap * terms.objective_size
    if certificate.optimal and (gap <= ROUNDING_LIMIT * sizes[sizes > 0]).all():
        return Found(terms, replace(certificate, notes=(*certificate.notes, NOT_PINNED)), found.by)
    return None


def _on_factor(program: ConeProgram, budget: Budget) -> Terms:
    """Solve for w = Lᵀx, where P = LLᵀ. With f = Kc and a term cᵀKc, the equations in c square K's condition."""
    is_curved = program.P.diagonal() > 0
    L = factor(program.P.tocsr()[is_curved][:, is_curved].toarray())
    identity = sparse.eye_array(len(is_curved), format="csc")
    T = sparse.hstack([identity[:, is_curved] @ sparse.csr_array(np.linalg.pinv(L).T), identity[:, ~is_curved]])
    P = sparse.diags_array(1.0 * (np.arange(T.shape[1]) < L.shape[1]), format="csc")
    pair = _quick_search(replace(program, P=P, c=program.c @ T, A=program.A @ T), budget).pair
    return Terms(program, Pair(T @ pair.x, pair.z))


def _accurate(candidates: Iterator[Terms], variables: Indices, by: str) -> Found | None:
    """The best that is certified, and has its variables right too."""
    best = _best(
        Found(terms, judge(terms) if variable_error(terms, variables) <= ROUNDING_LIMIT else UNPROVED, by)
        for terms in candidates
    )
    return best if best and best.certificate.optimal else None


def _best(candidates: Iterator[Found]) -> Found | None:
    """They are drawn until one is certified and the next gains nothing."""
    best = None
    for found in candidates:
        best = min(best or found, found)
        if best.certificate.optimal and (best is not found or best.rank[1] <= SETTLED):
            break
    return best


def search(program: ConeProgram, outcome: Outcome, solver: str, budget: Budget, tries: int | None = None) -> Found:
    """Refine the solver's outcome. If that leads nowhere, ask Clarabel again in better units.

    `tries` limits how many units are tried, and how many dampings in each.
    """
    terms = Terms(program, outcome.pair)
    best = Found(terms, judge(terms), solver)
    for attempt, by in islice(_claims(program, outcome, budget), tries):
        if attempt.kind == "optimum":
            best = min(best, _best(_refined(program, attempt.pair, by, budget, tries)) or best)
        elif ray := _proved_ray(program, attempt, budget):
            return Found(Terms(program, ray), UNPROVED, by, attempt.kind)
        if best.certificate.optimal or budget.expired:
            break
    return best


def _quick_search(program: ConeProgram, budget: Budget) -> Found:
    return search(program, clarabel_adapter.run(program, budget), "clarabel", budget, TRIES)


def _claims(program: ConeProgram, outcome: Outcome, budget: Budget) -> Iterator[tuple[Outcome, str]]:
    yield outcome, "refinement"
    scalings = [Scaling.equilibrating(program, cost) for cost in (1.0, 1 / (abs(program.c).max() or 1.0))]
    if outcome.kind == "optimum" and outcome.pair.is_finite:
        scalings.insert(0, balancing(program, outcome.pair))
    for scaling in scalings:
        rescaled = clarabel_adapter.run(scaling.apply(program), budget)
        yield replace(rescaled, pair=scaling.leave(rescaled.pair)), "clarabel, rescaled, and refinement"


def _refined(program: ConeProgram, start: Pair, by: str, budget: Budget, tries: int | None) -> Iterator[Found]:
    """The best reading of each Newton step, with one damping after another."""
    for damping in DAMPINGS[:tries]:
        newton = Newton(program, start, damping)
        for candidates in newton.candidates(start, budget):
            yield min(Found(terms, judge(terms), by, newton=newton) for terms in candidates)


def _proved_ray(program: ConeProgram, outcome: Outcome, budget: Budget) -> Pair | None:
    """The solver's ray, refined until it is a proof. One of infeasibility is a z, and the other kind an x."""
    is_infeasible = outcome.kind == "infeasible"
    cone = rays(program)
    if not is_infeasible and len(curved := np.flatnonzero(program.P.diagonal())):
        cone = cone.with_equations(program.P.tocsr()[curved], np.zeros(len(curved)))

    def one_sided(pair: Pair, of: ConeProgram) -> Pair:
        return Pair(0 * of.c, pair.z) if is_infeasible else Pair(pair.x, 0 * of.b)

    ray = one_sided(outcome.pair, cone).joined
    for blur in RAY_BLURS:
        start = cone.pair_of(ray * (abs(ray) > blur * abs(ray).max()))
        for terms in chain.from_iterable(Newton(cone, start).candidates(start, budget)):
            if proves_no_optimum(program, pair := one_sided(terms.pair, program)):
                return pair
    return None
