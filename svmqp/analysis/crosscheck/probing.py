"""Probing a claimed dual against the primal's Lagrangian, away from the optimum.

The dual function is g(z) = min L(x, z). A claimed dual is right if it allows just the z where g is finite, and equals g
there. So we project random points on its feasible set, and compare its objective with g at each. Then we project them
on the true dual's set, and ask whether the claimed one allows them.

A probe first takes the solver's word. Only if that shows a slip is it repeated with every answer certified, so that a
slip is always proved.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from svmqp.analysis.crosscheck import wording
from svmqp.analysis.crosscheck.links import Links
from svmqp.analysis.crosscheck.minimising import Certified, Minimum, Rough, UnsettledError
from svmqp.analysis.crosscheck.report import OBJECTIVE_TOLERANCE, Slip
from svmqp.cones.compiling import Compiled
from svmqp.cones.dualizing import Blocks, fill_dual_cone, lagrange_dual
from svmqp.cones.lagrangian import Lagrangian, LinkedDual
from svmqp.cones.multipliers import placements
from svmqp.cones.program import ConeProgram
from svmqp.cones.terms import ordinary_sum
from svmqp.inputs import Floats
from svmqp.qp.certificate import TOLERANCE

# On the boundary of its domain g may have no minimiser, so each point is moved this share of the way to the centre.
INWARD = 1e-3
# A multiplier is outside a set if it misses by this share of its size: far more than a certified answer can.
OUTSIDE = 1e-6


@dataclass(frozen=True, eq=False)
class Probe:
    """What one point showed. `claimed` and `true` are the dual's objective and g, for a primal that is minimised."""

    slip: Slip | None = None
    error: float = 0.0
    claimed: float = np.nan
    true: float = np.nan
    v: Floats = field(default_factory=lambda: np.zeros(0))
    is_excused: bool = False


@dataclass(frozen=True, eq=False)
class Prober:
    """`signs` turns the user's expressions into z. The units are the typical sizes of z, of x and of the value."""

    links: Links
    dual: Any
    signs: Floats
    units: Floats
    x_unit: float
    value_unit: float
    unsigned: LinkedDual

    @cached_property
    def lagrangian(self) -> Lagrangian:
        return Lagrangian(self.links.compiled.program, self.links.rows)

    @cached_property
    def claimed(self) -> LinkedDual:
        return self.unsigned.signed(self.signs)

    @cached_property
    def true(self) -> LinkedDual:
        compiled = self.links.compiled
        dual = lagrange_dual(compiled)
        given = {link.place.constraint: dual.multipliers[link.place.constraint] for link in self.links.each}
        return LinkedDual.of(dual.cvxpy, Links.of(compiled, dual.cvxpy, given).expression)

    @cached_property
    def _z_unit(self) -> float:
        return float(np.median(self.units))

    def centre(self, side: LinkedDual, solver: Rough) -> Floats:
        return side.z(solver.point(side.feasible_set(), self._z_unit))

    def inside(self, side: LinkedDual, point: Floats, centre: Floats, solver: Rough) -> Floats:
        """The allowed z nearest the point, moved a little towards the centre."""
        z = self._nearest(side, point, solver)
        z = z + INWARD * (centre - z) / max(1, np.abs((centre - z) / (self.units + np.abs(z).max())).max())
        # The centre is only roughly feasible.
        return self._nearest(side, z, solver) if isinstance(solver, Certified) else z

    def _nearest(self, side: LinkedDual, point: Floats, solver: Rough) -> Floats:
        return side.z(solver.point(side.nearest(point, self.units), self._z_unit))

    def compare(self, z: Floats, solver: Rough) -> Probe:
        """Hold the claimed objective against g, at a z that the claimed dual allows."""
        valid = self.lagrangian.priced.cones.project_dual(z)
        outside = np.abs(z - valid) / (self.units + OUTSIDE * np.abs(z).max() + np.abs(z))
        if outside.max() > OUTSIDE:
            return Probe(wording.outside_cone(self, z, int(outside.argmax())), float(outside.max()))
        program = self.lagrangian.at(valid)
        true = solver.minimum(program, self.x_unit, self.value_unit)
        if true.value == -np.inf:
            ray = true.pair.x
            if not program.c @ ray < -OUTSIDE * (self.lagrangian.coefficient_terms(z) @ np.abs(ray)):
                raise UnsettledError
            return Probe(wording.falls_without_end(self, z, program.c, ray), np.inf)
        claimed = solver.minimum(self.claimed.at(z), self._z_unit, self.value_unit)
        # A wild constant must not set the scale for the others, nor drown them.
        constants = np.abs(z * self.lagrangian.priced.b)
        size = ordinary_sum(constants) + abs(true.value - program.offset) + OUTSIDE * self.value_unit
        probe = Probe(None, abs(claimed.value + true.value) / size, -claimed.value, true.value, claimed.pair.x)
        doubt = (claimed.doubt + true.doubt) / size
        if probe.error > OBJECTIVE_TOLERANCE + doubt:
            return replace(probe, slip=wording.other_value(self, z, probe.claimed, probe.true))
        if doubt > OBJECTIVE_TOLERANCE / INWARD or constants.sum() * TOLERANCE**2 / OUTSIDE > size:
            raise UnsettledError
        return replace(probe, error=min(probe.error, OBJECTIVE_TOLERANCE))

    def admit(self, z: Floats, solver: Rough) -> Probe:
        """Ask whether the claimed dual allows a z at which g is finite."""
        z = self.lagrangian.priced.cones.project_dual(z)
        # With its objective the dual has a proper optimum at z, which a solver finds more easily than a distance of 0.
        if solver.claim(self.claimed.at(z), self._z_unit, self.value_unit).status == "optimal":
            return Probe()
        units = self.units + np.abs(z) + OUTSIDE * np.abs(z).max()
        distance = _miss(self.claimed.distance(z, _relative(units)), units, solver).value
        if distance <= OUTSIDE:
            return Probe()
        equivalence = self._equivalence(z, units, self.dual.constraints)
        miss = _miss(equivalence.program, units, solver)
        if miss.value <= OUTSIDE:
            return Probe(is_excused=distance > INWARD)
        if solver.minimum(self.lagrangian.at(z), self.x_unit, self.value_unit).value == -np.inf:
            raise UnsettledError  # rounding has let z out of the true dual's set
        suspects = wording.constraints_under(equivalence, miss.pair.z, self.dual.constraints)
        try:
            culprit, weights = self._culprit(z, units, suspects, Rough(solver.budget))
        except UnsettledError:
            culprit, weights = suspects, np.abs(z)
        return Probe(wording.excluded(self, z, culprit, weights), miss.value)

    def _culprit(self, z: Floats, units: Floats, suspects: list[Any], solver: Rough) -> tuple[list[Any], Floats]:
        """The first suspect that excludes z by itself, or else all of them; and the blame on each entry of z."""
        alone = ([], *([suspect] for suspect in suspects))
        misses = ((_miss(self._equivalence(z, units, chosen).program, units, solver), chosen) for chosen in alone)
        culprits = next((chosen for miss, chosen in misses if miss.value > OUTSIDE), suspects)
        is_own = self.claimed.is_own.copy()
        for constraint, place in placements(self.claimed.compiled).items():
            is_own[place.rows] &= constraint in set(culprits)
        program = replace(self.claimed, is_own=is_own).distance(z, _relative(units))
        blame = _miss(program, units, solver).pair.z[program.cones.zero :][: 2 * len(z)]
        return culprits, blame.reshape(2, -1).sum(axis=0)

    def _equivalence(self, z: Floats, units: Floats, constraints: list[Any]) -> Compiled:
        """Its minimum is 0 if these constraints allow a z′ that does all that z does, so that z is not missed.

        That is where a share d of z prices only redundant constraints, and z′ gives the same Lagrangian as z − d.
        By Farkas's lemma, d is redundant if Aᵀ(−d, u) = 0 and bᵀ(−d, u) ≤ 0 for some multipliers u of the kept rows.
        """
        import cvxpy as cp

        priced, kept = self.lagrangian.priced, self.lagrangian.kept
        u, d, miss = Blocks(len(kept.b)), cp.Variable(len(z), nonneg=True), cp.Variable(nonneg=True)
        is_inequality = np.isin(np.arange(len(z)), np.arange(priced.cones.zero, priced.cones.flat))
        change = cp.multiply(self.signs, self.links.expression) - z + d
        in_columns, in_constant = (miss * (_relative(units) @ part) for part in (priced.absolute.A, priced.absolute.b))
        constraints = [
            *constraints,
            *self.dual.objective.expr.domain,
            *fill_dual_cone(u, kept.cones),
            d <= np.maximum(z, 0) * is_inequality,
            sum(u.times(kept.A.T), -(priced.A.T @ d)) == 0,
            sum(u.dot(kept.b), -(priced.b @ d)) <= 0,
            cp.abs(priced.A.T @ change) <= in_columns,
            cp.abs(priced.b @ change) <= in_constant,
        ]
        return Compiled(cp.Problem(cp.Minimize(miss), constraints))


def _relative(units: Floats) -> Floats:
    """Units for a variable that measures a miss, which make it about as large as the others."""
    return units / float(units.max())


def _miss(program: ConeProgram, units: Floats, solver: Rough) -> Minimum:
    """The least miss, as a share of the units."""
    minimum = solver.minimum(program, units.max(), units.max())
    return replace(minimum, value=minimum.value / units.max())
