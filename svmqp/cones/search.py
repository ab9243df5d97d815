"""From a solver's answer to a certified optimum of a cone program, or a proof that there is none."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice, product

import numpy as np

from svmqp.cones import clarabel_adapter
from svmqp.cones.accuracy import error_bound
from svmqp.cones.certificate import judge, judge_cone, proves_infeasible, proves_unbounded, worst_residual
from svmqp.cones.dependence import rests_on_rounding
from svmqp.cones.interior import interior_candidates
from svmqp.cones.program import Claim, ConeProgram, Pair, Scaling, nonzero, typical_size
from svmqp.cones.refinement import DAMPINGS, Newton, balancing, precise_refinements, refinements
from svmqp.cones.terms import SETTLED, Terms
from svmqp.inputs import Floats, Indices
from svmqp.qp.certificate import ROUNDING_LIMIT, Certificate
from svmqp.runtime import Budget

# A solver's ray is good to about this share of its largest entry, so smaller entries may stand for zeros.
RAY_BLURS = (0.0, 1e-6, 1e-3)
# A constant is cut down to this many times the typical one.
TAMED = 1e3
# A quick search tries this many units, and as many ways to refine in each.
TRIES = 2


@dataclass(frozen=True, eq=False)
class Found:
    """The best pair. `proved` is "infeasible" or "unbounded" if it is a ray that shows that there is no optimum."""

    pair: Pair
    certificate: Certificate
    by: str
    proved: str | None = None
    newton: Newton | None = None  # what refined it, whose factorisation can serve again

    @property
    def rank(self) -> tuple[bool, float]:
        error = np.max([worst_residual(self.certificate), self.certificate.gap])
        return not self.certificate.optimal, float(np.nan_to_num(error, nan=np.inf, posinf=np.inf))


def optimum(program: ConeProgram, variables: Indices, claim: Claim, solver: str, budget: Budget) -> Found:
    """As `search`, but an optimal answer's variables are right too, and not only its objective.

    Where float64 cannot show that, exact residuals can. The long search comes last, as it seldom helps.
    """
    for tries in (TRIES, None):
        found = search(program, claim, solver, budget, tries)
        error = error_bound(Terms(program, found.pair), variables) if found.certificate.optimal else 0.0
        if not error <= ROUNDING_LIMIT:
            found = replace(found, certificate=replace(found.certificate, optimal=False, rounding=error))
        if found.certificate.optimal or found.proved or budget.expired:
            break
        precise = _accurate(precise_refinements(program, found.pair, found.newton, budget), variables, found.by)
        if tries and not precise:
            precise = _accurate(interior_candidates(program, budget), variables, "an interior-point method")
            precise = None if precise and rests_on_rounding(program, precise.pair.joined) else precise
        if precise:
            return precise
    return replace(found, newton=None)


def _accurate(candidates: Iterator[Terms], variables: Indices, by: str) -> Found | None:
    """The first that is certified or, while they still gain digits, a later one."""
    best = None
    for terms in candidates:
        found = Found(terms.pair, judge(terms), by) if error_bound(terms, variables) <= ROUNDING_LIMIT else None
        if found and found.certificate.optimal and (best is None or found.rank < best.rank):
            best = found
        if best and (best is not found or best.rank[1] <= SETTLED):
            break
    return best


def search(program: ConeProgram, claim: Claim, solver: str, budget: Budget, tries: int | None = None) -> Found:
    """Refine the solver's claim. If that leads nowhere, ask Clarabel again in better units.

    `tries` limits how many units are tried, and how many ways to refine in each.
    """
    best, by = Found(claim.pair, judge_cone(program, claim.pair), solver), "refinement"
    for scaling in islice(_units(program, claim), tries):
        if scaling is not None:
            claim, by = clarabel_adapter.run(scaling.apply(program), budget), "clarabel, rescaled, and refinement"
            claim = replace(claim, pair=scaling.leave(claim.pair))
        if claim.kind == "optimum":
            best = min([best, *_refined(program, claim.pair, by, budget, tries)], key=lambda found: found.rank)
        elif ray := _proved_ray(program, claim, budget):
            return Found(ray, replace(best.certificate, optimal=False), by, claim.kind)
        if best.certificate.optimal or budget.expired:
            break
        if scaling is None and (found := _from_tamed(program, budget, tries)) and not found.certificate.violations:
            return found
    return best


def _from_tamed(program: ConeProgram, budget: Budget, tries: int | None) -> Found | None:
    """A guess for a program with wild constants, which defeat a solver.

    Once a target or a weight is large enough, the active set stops changing, and the optimum of a quadratic program
    moves along a line. So solve two copies with those constants cut down, and follow the line back.
    """
    b, c = _cut_down(program.b), _cut_down(program.c)
    excess = max(np.abs(whole / nonzero(np.abs(cut))).max(initial=1) for whole, cut in ((program.b, b), (program.c, c)))
    if excess < TAMED:
        return None
    ends = []
    for share in (0, 1 / excess):
        copy = replace(program, b=b + share * (program.b - b), c=c + share * (program.c - c))
        refined = _refined(copy, clarabel_adapter.run(copy, budget).pair, "", budget, tries)
        found = min(refined, key=lambda found: found.rank, default=None)
        if found is None or not found.certificate.optimal:
            return None
        ends.append(found)
    first, second = (end.pair for end in ends)
    pair = Pair(_extrapolated(first.x, second.x, excess), _extrapolated(first.z, second.z, excess))
    return Found(pair, judge_cone(program, pair), "clarabel on a tamed copy, and extrapolation", newton=ends[0].newton)


def _extrapolated(first: Floats, second: Floats, steps: float) -> Floats:
    """Only what grows with the wild constants is followed. The rest differs by rounding, or is not unique."""
    step = second - first
    return np.where(np.abs(step) > np.sqrt(TAMED) * typical_size(first), first + steps * step, first)


def _cut_down(constants: Floats) -> Floats:
    limit = TAMED * typical_size(constants)
    return np.clip(constants, -limit, limit)


def _units(program: ConeProgram, claim: Claim) -> Iterator[Scaling | None]:
    yield None
    if claim.kind == "optimum" and claim.pair.is_finite:
        yield balancing(program, claim.pair)
    yield Scaling.equilibrating(program)
    yield Scaling.equilibrating(program, 1 / (np.abs(program.c).max() or 1.0))


def _refined(program: ConeProgram, start: Pair, by: str, budget: Budget, tries: int | None) -> Iterator[Found]:
    """Ever better answers, until one is certified and further steps gain nothing."""
    best = None
    # Where all of x or of z is zero at the optimum, the solver's noise in it would set the wrong units.
    zeroed = (Pair(0 * start.x, start.z), Pair(start.x, 0 * start.z))
    ways = chain(product([start], DAMPINGS, (False, True)), product(zeroed, DAMPINGS[:1], [False]))
    for first, damping, by_slack in islice(ways, tries):
        newton = Newton(program, balancing(program, first, by_slack), damping)
        for candidates in refinements(program, first, newton, budget):
            judged = (Found(pair, judge_cone(program, pair), by, newton=newton) for pair in candidates)
            found = min(judged, key=lambda found: found.rank)
            if best is None or found.rank < best.rank:
                yield (best := found)
            elif best.certificate.optimal:
                return
            if best.certificate.optimal and best.rank[1] <= SETTLED:
                return
        if best is not None and best.certificate.optimal:
            return


def _proved_ray(program: ConeProgram, claim: Claim, budget: Budget) -> Pair | None:
    is_infeasible = claim.kind == "infeasible"
    ray, rays = (claim.pair.z if is_infeasible else claim.pair.x), program.homogeneous()
    if not is_infeasible and len(curved := np.flatnonzero(program.P.diagonal())):
        rays = rays.with_rows(program.P.tocsr()[curved], np.zeros(len(curved)), are_equations=True)
    for blur in RAY_BLURS:
        sharp = np.where(np.abs(ray) > blur * np.abs(ray).max(), ray, 0)
        start = Pair(0 * rays.c, sharp) if is_infeasible else Pair(sharp, 0 * rays.b)
        for candidates in refinements(rays, start, Newton(rays, balancing(rays, start), DAMPINGS[0]), budget):
            for pair in candidates:
                if proves_infeasible(program, pair.z) if is_infeasible else proves_unbounded(program, pair.x):
                    return pair if is_infeasible else Pair(pair.x, 0 * program.b)
    return None
