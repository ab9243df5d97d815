"""A whole round of probes: where to probe, how the signs of equations are read, and what was found."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any, TypeVar

import numpy as np

from svmqp.analysis.crosscheck import wording
from svmqp.analysis.crosscheck.links import Links
from svmqp.analysis.crosscheck.minimising import Certified, Rough, UnsettledError
from svmqp.analysis.crosscheck.probing import Probe, Prober
from svmqp.analysis.crosscheck.report import SOLUTION_TOLERANCE, Slip
from svmqp.cones.answering import ConicAnswer
from svmqp.cones.lagrangian import LinkedDual
from svmqp.cones.program import typical_size
from svmqp.cones.terms import Terms
from svmqp.inputs import Floats, Matrix
from svmqp.runtime import Budget

# The distances of the probes from the optimum, in typical multipliers. The most telling come first.
SCALES = (1.0, 1e2, 1e4, 0.1, 10.0, 1e3)
# Probing stops after this many seconds, though not before FEWEST points, or after the fewer once it has a slip.
SECONDS, SECONDS_AFTER_A_SLIP, FEWEST = 20.0, 2.0, 5
# Of the bounds on weighted sums that the dual has, and of those that it may need, this many get a probe of their own.
MOST_AIMED = 6
# Up to this many linked equations, every choice of their signs is tried.
MOST_SIGNS = 4
# After this many probes that could not be certified, only a first slip is worth another attempt.
MOST_FAILURES = 3

Result = TypeVar("Result")


@dataclass(eq=False)
class Survey:
    """`slips` has the first proved slip of each kind. `signs` has −1 for each link that was read as its negative."""

    signs: Floats
    slips: dict[str, Slip] = field(default_factory=dict)
    probes: list[Probe] = field(default_factory=list)
    unsettled: int = 0
    hint: str | None = None
    _unproved: list[Slip] = field(default_factory=list)
    _refuted: list[float] = field(default_factory=list)

    @property
    def suspicion(self) -> Slip | None:
        """A large slip that could be neither proved nor refuted. A wrong objective would show at many probes."""
        is_common = len(self._unproved) >= max(MOST_FAILURES, len(self.probes) / FEWEST)
        return next((slip for slip in self._unproved if is_common or slip.kind != "objective"), None)

    @property
    def is_conclusive(self) -> bool:
        compared = sum(np.isfinite(probe.true) for probe in self.probes)
        return bool(compared >= FEWEST // 2 and len(self.probes) > self.unsettled and self.suspicion is None)

    def take(self, locate: Callable[[Rough], Floats], test: Callable[..., Probe], budget: Budget) -> None:
        """Run one probe: roughly, and if that shows a new kind of slip or nothing at all, with proof."""
        rough = _attempt(lambda: test(locate(Rough(budget)), Rough(budget)))
        if rough and (rough.slip is None or rough.slip.kind in self.slips):
            self.probes.append(rough)
        elif rough and len(self._refuted) >= MOST_FAILURES and rough.error <= self._noise:
            return
        elif self.unsettled >= MOST_FAILURES and (rough is None or self.slips):
            self.unsettled += 1
        else:
            is_first_lead = rough and rough.error > SOLUTION_TOLERANCE and not (self.slips or self._unproved)
            prover = Certified(budget, None) if is_first_lead else Certified(budget)
            self._prove(rough, _attempt(partial(locate, Certified(budget))), partial(test, solver=prover))

    @property
    def _noise(self) -> float:
        """An error that the solver is known to make here, and which therefore says nothing."""
        return min(10 * max(self._refuted), SOLUTION_TOLERANCE)

    def _prove(self, rough: Probe | None, z: Floats | None, test: Callable[[Floats], Probe]) -> None:
        proved = None if z is None else _attempt(partial(test, z))
        if proved is None:
            self.unsettled += 1
            if z is not None and rough and rough.slip and rough.error > SOLUTION_TOLERANCE:
                self._unproved.append(rough.slip)
            return
        self.probes.append(proved)
        if proved.slip:
            self.slips.setdefault(proved.slip.kind, proved.slip)
        elif rough:
            self._refuted.append(rough.error)


def _attempt(work: Callable[[], Result]) -> Result | None:
    try:
        return work()
    except UnsettledError:
        return None


def survey(links: Links, primal: ConicAnswer, dual: ConicAnswer, budget: Budget, is_wrong: bool) -> Survey:
    """Probe the dual around the primal's optimal multipliers. If it `is_wrong` already, only to say why."""
    optimum, rough, began = primal.found.pair.z[links.rows], Rough(budget), time.perf_counter()
    prober = _prober(links, primal, dual.compiled.problem)
    try:
        centre = prober.centre(prober.claimed, rough)
        signs = _signs(prober, optimum, centre, dual, rough)
    except UnsettledError:
        return Survey(np.ones(len(links.each)), unsettled=1)
    prober, result = replace(prober, signs=signs[links.owners]), Survey(signs)
    centre, true_centre = prober.signs * centre, optimum
    with contextlib.suppress(UnsettledError):
        true_centre = prober.centre(prober.true, rough)

    for count, step in enumerate(_steps(prober, optimum), 1):
        result.take(partial(prober.inside, prober.claimed, optimum + step, centre), prober.compare, budget)
        if "extra constraint" not in result.slips:
            result.take(partial(prober.inside, prober.true, optimum + step, true_centre), prober.admit, budget)
        seconds = time.perf_counter() - began
        has_enough = (
            seconds > SECONDS_AFTER_A_SLIP if result.slips else seconds > SECONDS and (is_wrong or count >= FEWEST)
        )
        if has_enough or budget.expired:
            break
    if "objective" in result.slips:
        result.hint = wording.mended_objective(prober, result.probes)
    return result


def _prober(links: Links, primal: ConicAnswer, dual: Any) -> Prober:
    pair = primal.found.pair
    z = pair.z[links.rows]
    # A multiplier that is 0 but for rounding has no size of its own.
    overall = typical_size(z, typical_size(pair.z))
    units = np.array([max(typical_size(z[links.owners == k], overall), 1e-6 * overall) for k in range(len(links.each))])
    terms = Terms(primal.compiled.program, pair)
    size = min(terms.objective_size, terms.ordinary_objective)
    value_unit = size if size > np.finfo(float).tiny else 1.0
    linked = LinkedDual.of(dual, links.expression)
    return Prober(links, dual, np.ones(len(z)), units[links.owners], typical_size(pair.x), value_unit, linked)


def _steps(prober: Prober, optimum: Floats) -> Iterator[Floats]:
    """Each random step is taken both ways, so that every entry is pushed against both of its bounds."""
    rng, units = np.random.default_rng(0), prober.units
    # A bound such as α ≤ C may lie beyond all the usual scales. It is then a cost of the primal or a constant here.
    constants = np.concatenate([optimum, prober.lagrangian.primal.c, prober.claimed.program.b])
    far = max(10 * np.abs(constants).max() / units.min(), *SCALES)
    steps = {scale: scale * units * rng.standard_normal(len(units)) for scale in dict.fromkeys([*SCALES, far])}
    # A bound on a sum is met only by a step of one sign.
    one_way = [np.abs(steps[scale]) for scale in dict.fromkeys([far, max(SCALES), SCALES[0]])]
    first, second, *others = steps.values()
    for step in (first, second, one_way[0], *others, *one_way[1:]):
        yield from (step, -step)
    # A bound on a weighted sum may cut off only a corner, which no random step would find. The dual's own may be extra,
    # and each variable that the Lagrangian is linear in may call for one that is missing.
    needed = _some_sums(prober.lagrangian.linear_terms, MOST_AIMED // 2)
    for normal in np.vstack([_some_sums(prober.claimed.normals, MOST_AIMED), needed, -needed]) * units:
        yield far * units * normal / typical_size(normal)
    yield 0 * units


def _some_sums(matrix: Matrix, most: int) -> Floats:
    """Of the rows with several entries, a few that are evenly spread."""
    rows = np.flatnonzero((matrix != 0).sum(axis=1) > 1)
    return np.asarray(matrix[rows[np.linspace(0, len(rows) - 1, min(most, len(rows)), dtype=int)]].toarray())


def _signs(prober: Prober, optimum: Floats, centre: Floats, dual: ConicAnswer, rough: Rough) -> Floats:
    """Whether an equation's multiplier is ν or −ν is a convention, so take the signs under which the dual fits."""
    links = prober.links
    signs, equations = np.ones(len(links.each)), [k for k, link in enumerate(links.each) if links.is_equation(link)]
    if not equations:
        return signs
    if dual.final.variables:
        for k in equations:
            signs[k] = -1 if links.each[k].value(dual.final) @ links.multiplier(links.each[k], optimum) < 0 else 1
    # The optimum cannot tell where a multiplier is 0 or not unique, but a point away from it can.
    choices = product((1, -1), repeat=len(equations)) if len(equations) <= MOST_SIGNS else [(1,), (-1,)]
    step = prober.units * np.random.default_rng(0).standard_normal(len(optimum))
    z = prober.inside(prober.claimed, centre + step, centre, rough)
    for choice in (signs[equations], *choices):
        tried = signs.copy()
        tried[equations] = choice
        signed = replace(prober, signs=tried[links.owners])
        if (probe := _attempt(partial(signed.compare, signed.signs * z, rough))) and probe.error <= SOLUTION_TOLERANCE:
            return tried
    return signs
