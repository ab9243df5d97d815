"""A whole round of probes: where to probe, how the signs of equations are read, and what was found."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice, product
from typing import TYPE_CHECKING

import numpy as np

from svmqp.analysis.crosscheck.links import LISTED, Split
from svmqp.analysis.crosscheck.probing import MINOR, Certified, Probe, Prober, Unproved, UnsettledError
from svmqp.analysis.crosscheck.report import OBJECTIVE_TOLERANCE, SOLUTION_TOLERANCE, Slip
from svmqp.cones.answering import ConicAnswer
from svmqp.cones.expressions import value_at, written
from svmqp.cones.program import typical_size
from svmqp.inputs import Floats, Matrix
from svmqp.runtime import Budget

if TYPE_CHECKING:
    import cvxpy as cp

# The distances of the probes from the optimum, in typical multipliers. The most telling come first.
SCALES = (1.0, 1e2, 1e4, 0.1, 10.0, 1e3)
# Where a solver fails at a point, it is tried at these shares of the step. An exponential may overflow at all of those.
SHARES, EXPONENTIAL_SHARES = (1.0, 0.6, 0.3), np.geomspace(1, 1e-5, 11)
# After this many points, probing stops at a slip.
FEWEST = 4
# Past this many probes that are not settled, the others would hardly prove a slip.
MOST_UNSETTLED = 4
# Of the bounds on weighted sums that the dual has, and of those that it may need, this many get a probe of their own.
MOST_AIMED = 6
# Up to this many linked equations, every choice of their signs is tried.
MOST_SIGNS = 4

Test = Callable[[Floats, Unproved], Probe]


class Survey:
    """Probes the dual around the primal's optimal multipliers, at all points or at the first `count`.

    `slips` has the first proved slip of each kind. `doubt` says why finding none means nothing, if so.
    """

    def __init__(self, split: Split, dual: ConicAnswer, budget: Budget, count: int | None) -> None:
        self.budget = budget
        self.slips: dict[str, Slip] = {}
        self.probes: list[Probe] = []
        self.doubt = ""
        self.unsettled = 0
        self.prober = prober = _with_signs(split, dual, budget)
        for done, step in enumerate(islice(_steps(prober), count), 1):
            self._take(prober.compare, step)
            if "extra constraint" not in self.slips:
                self._take(prober.admit, step)
            if budget.expired:
                self.doubt = f"The time limit of {budget.seconds:g} s ran out during the probes. Raise time_limit."
                break
            if (self.slips and done >= FEWEST and not self.right_up_to) or self.unsettled > MOST_UNSETTLED:
                break

    def _take(self, test: Test, step: Floats) -> None:
        """Run one probe on the solver's word and, if that shows a new kind of slip or nothing at all, with proof."""
        may_overflow = self.prober.lagrangian.primal.cones.exp
        suspicions = 0
        for share in EXPONENTIAL_SHARES if may_overflow else SHARES:
            point = self.prober.optimum + share * step
            probe = first = _attempt(test, point, Unproved(self.budget))
            if any(slip.kind not in self.slips for slip in first.slips) if first else not may_overflow:
                probe = _attempt(test, point, Certified(self.budget))
            if probe:
                self.probes.append(probe)
                self.slips = {slip.kind: slip for slip in probe.slips} | self.slips
                return
            suspicions += bool(first and first.slips)
            # A wrong value would show at the next point too, but a wrong bound may not.
            if first and first.slips and (suspicions > 1 or not first.variables):
                self.doubt = f"It seems, but could not be proved, that {first.slips[0].message}"
                break
        self.unsettled += 1
        self.doubt = self.doubt or "A probe could not be settled. Standardise the data, and remove any outlying value."

    @property
    def right_up_to(self) -> str:
        """What the objective lacks, if that is only a constant or a positive factor and all else has passed."""
        if [*self.slips] != ["objective"] or self.doubt:
            return ""
        objective = self.prober.dual.objective.expr
        one = 0 * objective + 1
        if fit := self._fit(one):
            return f"a constant: add {fit[0]:.6g} to its objective"
        if (fit := self._fit(objective)) and fit[0] > -1:
            return f"a positive factor: multiply its objective by {1 + fit[0]:.6g}"
        if (fit := self._fit(objective, one)) and fit[0] > -1:
            return f"a positive factor and a constant: multiply its objective by {1 + fit[0]:.6g}, and add {fit[1]:.6g}"
        return ""

    def _fit(self, *terms: cp.Expression) -> list[float]:
        """The multiples of these terms that the dual's objective lacks at every probe, if there are such."""
        probes = [probe for probe in self.probes if probe.variables]
        table = [[probe.lacks, *(np.sum(value_at(term, probe.variables)) for term in terms)] for probe in probes]
        if len(probes) < FEWEST or not np.isfinite(table).all():
            return []
        lacks, *columns = np.transpose(table) / [probe.size + abs(probe.lacks) for probe in probes]
        multiples = np.linalg.lstsq(np.transpose(columns), lacks)[0]
        return [*multiples] if np.abs(multiples @ columns - lacks).max() <= OBJECTIVE_TOLERANCE else []

    def notes(self) -> Iterator[str]:
        for term in _terms(self.prober.dual.objective.expr) if "objective" in self.slips else []:
            if fit := self._fit(term):
                mend = "left out" if abs(1 + fit[0]) < MINOR else f"multiplied by {1 + fit[0]:.5g}"
                yield f"The objective would match at every probe with its term {written(term)} {mend}."
                break
        for link in [link for link in self.prober.links if link.sign < 0][:LISTED]:
            yield f"{link.name} was read with the opposite sign, which an equation or a term leaves free."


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


def _with_signs(split: Split, dual: ConicAnswer, budget: Budget) -> Prober:
    """Whether an equation's multiplier is ν or −ν is a convention, so take the signs under which the dual fits."""
    equations = [link for link in split.links if link.is_equation]

    def signed(signs: Sequence[int]) -> Prober:
        changed = {link: replace(link, sign=sign) for link, sign in zip(equations, cycle(signs))}
        return Prober([changed.get(link, link) for link in split.links], split, dual.compiled.problem, budget)

    z = split.solved.found.pair.z
    likely = [-1 if link.value(dual.final) @ link.place.from_z @ z < 0 else 1 for link in equations]
    # The optimum cannot tell where a multiplier is 0 or not unique, but a point away from it can.
    choices = product((1, -1), repeat=len(equations) if len(equations) <= MOST_SIGNS else 1)
    for prober in map(signed, [likely, *choices] if equations else []):
        probe = _attempt(prober.compare, prober.optimum + next(_steps(prober)), Unproved(budget))
        if probe and probe.error <= SOLUTION_TOLERANCE:
            return prober
    return signed(likely)


def _terms(expression: cp.Expression) -> list[cp.Expression]:
    from cvxpy.atoms.affine.add_expr import AddExpression

    is_sum = isinstance(expression, AddExpression)
    return [term for part in expression.args for term in _terms(part)] if is_sum else [expression]
