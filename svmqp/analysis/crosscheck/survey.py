"""A whole round of probes: where to probe, how the signs of equations are read, and what was found."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import cycle, product
from typing import TYPE_CHECKING

import numpy as np

from svmqp.analysis.crosscheck.links import Link, is_equation
from svmqp.analysis.crosscheck.probing import LISTED, Certified, Probe, Prober, Unproved, UnsettledError
from svmqp.analysis.crosscheck.report import SOLUTION_TOLERANCE, Slip
from svmqp.cones.answering import ConicAnswer
from svmqp.cones.expressions import value_at, written
from svmqp.cones.program import Pair, typical_size
from svmqp.inputs import Floats, Matrix
from svmqp.runtime import Budget

if TYPE_CHECKING:
    import cvxpy as cp

# The distances of the probes from the optimum, in typical multipliers. The most telling come first.
SCALES = (1.0, 1e2, 1e4, 0.1, 10.0, 1e3)
# Probing stops after this many seconds, though not before FEWEST points, or after the fewer once it has a slip.
SECONDS, SECONDS_AFTER_A_SLIP, FEWEST = 20.0, 2.0, 5
# Of the bounds on weighted sums that the dual has, and of those that it may need, this many get a probe of their own.
MOST_AIMED = 6
# Up to this many linked equations, every choice of their signs is tried.
MOST_SIGNS = 4
# Ratios that agree this closely are one factor.
SAME_FACTOR = 1e-4

Test = Callable[[Floats, Unproved], Probe]


class Survey:
    """Probes the dual around the primal's optimal multipliers. If it `is_wrong` already, only to say why.

    `slips` has the first proved slip of each kind, and `suspected` the large ones that were neither proved nor refuted.
    """

    def __init__(
        self, links: list[Link], primal: ConicAnswer, dual: ConicAnswer, budget: Budget, is_wrong: bool
    ) -> None:
        began = time.perf_counter()
        self.budget = budget
        self.slips: dict[str, Slip] = {}
        self.suspected: list[Slip] = []
        self.probes: list[Probe] = []
        self.unsettled = 0
        self.prober = prober = _with_signs(links, primal, dual, budget)
        for count, step in enumerate(_steps(prober), 1):
            self._take(prober.compare, prober.optimum + step)
            if "extra constraint" not in self.slips:
                self._take(prober.admit, prober.optimum + step)
            allowed = SECONDS_AFTER_A_SLIP if self.slips else SECONDS if is_wrong or count >= FEWEST else np.inf
            if time.perf_counter() - began > allowed or budget.expired:
                break

    def _take(self, test: Test, point: Floats) -> None:
        """Run one probe on the solver's word and, if that shows a new kind of slip or nothing at all, with proof."""
        probe = first = _attempt(test, point, Unproved(self.budget))
        if first is None or (first.slip and first.slip.kind not in self.slips):
            probe = _attempt(test, point, Certified(self.budget))
        if probe:
            self.probes.append(probe)
            if probe.slip:
                self.slips.setdefault(probe.slip.kind, probe.slip)
        else:
            self.unsettled += 1
            if first and first.slip and first.error > SOLUTION_TOLERANCE:
                self.suspected.append(first.slip)

    @property
    def doubt(self) -> str:
        """Why finding no slip says nothing, if so."""
        if self.suspected:
            return f"It seems, but could not be proved, that {self.suspected[0].message}"
        if len(self._compared) < FEWEST // 2 or len(self.probes) <= self.unsettled:
            return "Too few probes could be settled. Standardise the data, and remove any outlying value."
        return ""

    @property
    def _compared(self) -> list[Probe]:
        return [probe for probe in self.probes if probe.pair]

    def notes(self) -> Iterator[str]:
        if "objective" in self.slips and len(self._compared) >= LISTED:
            yield from _mended_objective(self.prober, self._compared)
        for link in [link for link in self.prober.links if link.sign < 0][:LISTED]:
            yield f"{link.name} was read with the opposite sign to CVXPY's, which an equation leaves free."
        if any(probe.is_excused for probe in self.probes):
            yield "The dual leaves out some valid multipliers, but for each it allows one that does the same."
        if not (self.slips or self.doubt):
            left = f" ({self.unsettled} more could not be settled)" if self.unsettled else ""
            yield f"The dual passed {len(self.probes)} random probes{left}. That is evidence, not proof."


def _attempt(test: Test, point: Floats, solver: Unproved) -> Probe | None:
    try:
        return test(point, solver)
    except UnsettledError:
        return None


def _steps(prober: Prober) -> Iterator[Floats]:
    """Each random step is taken both ways, so that every entry is pushed against both of its bounds."""
    rng = np.random.default_rng(0)
    units = prober.units
    # A bound such as α ≤ C may lie beyond all the usual scales. It is then a cost of the primal or a constant here.
    constants = np.concatenate([prober.optimum, prober.lagrangian.primal.c, prober.claimed.program.b])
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


def _with_signs(links: list[Link], primal: ConicAnswer, dual: ConicAnswer, budget: Budget) -> Prober:
    """Whether an equation's multiplier is ν or −ν is a convention, so take the signs under which the dual fits."""
    equations = [link for link in links if is_equation(primal.compiled, link)]

    def signed(signs: Sequence[int]) -> Prober:
        changed = {link: replace(link, sign=sign) for link, sign in zip(equations, cycle(signs))}
        return Prober([changed.get(link, link) for link in links], primal, dual.compiled.problem, budget)

    likely = [
        -1 if dual.final.variables and link.value(dual.final) @ link.place.from_z @ primal.found.pair.z < 0 else 1
        for link in equations
    ]
    # The optimum cannot tell where a multiplier is 0 or not unique, but a point away from it can.
    choices = product((1, -1), repeat=len(equations) if len(equations) <= MOST_SIGNS else 1)
    for prober in map(signed, [likely, *choices] if equations else []):
        probe = _attempt(prober.compare, prober.optimum + next(_steps(prober)), Unproved(budget))
        if probe and probe.error <= SOLUTION_TOLERANCE:
            return prober
    return signed(likely)


def _mended_objective(prober: Prober, probes: list[Probe]) -> list[str]:
    """The one change of the dual's objective that would make it g at every probe, if there is one."""
    compiled = prober.claimed.compiled
    # What the user's objective lacks, in its own sense.
    lacks = np.array([compiled.sense * (probe.claimed - probe.true) for probe in probes])
    allowed = SAME_FACTOR * np.abs(lacks) + 1e-7 * np.abs([probe.true for probe in probes])
    if constant := common_factor(lacks, np.ones(len(probes)), allowed):
        return [f"The objective would match at every probe with {constant:.6g} added."]
    runs = [compiled.at(Pair(probe.pair.x, 0 * compiled.program.b)) for probe in probes if probe.pair]
    objective = compiled.problem.objective.expr
    for term in (*_terms(objective), objective):
        if change := common_factor(lacks, np.ravel([value_at(term, run.variables) for run in runs]), allowed):
            mend = "left out" if abs(1 + change) < SAME_FACTOR else f"multiplied by {1 + change:.5g}"
            return [f"The objective would match at every probe with its term {written(term)} {mend}."]
    return []


def common_factor(values: Floats, base: Floats, allowed: Floats | float) -> float:
    """k, if each of `values` is within `allowed` of k · `base`. Otherwise 0."""
    weighted = base / allowed**2
    factor = float(weighted @ values / (weighted @ base))
    return factor if (np.abs(values - factor * base) <= allowed).all() else 0.0


def _terms(expression: cp.Expression) -> list[cp.Expression]:
    from cvxpy.atoms.affine.add_expr import AddExpression

    is_sum = isinstance(expression, AddExpression)
    return [term for part in expression.args for term in _terms(part)] if is_sum else [expression]
