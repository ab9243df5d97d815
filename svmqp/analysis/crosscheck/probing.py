"""Probing a claimed dual against the primal's Lagrangian, away from the optimum.

The dual function is g(z) = min L(x, z). A claimed dual is right if it allows just the z where g is finite, and equals g
there. So we project random points on its feasible set, and compare its objective with g at each. Then we project them
on the true dual's set, and ask whether the claimed one allows them.

A probe first takes the solver's word. Only if that shows a slip is it repeated with every answer certified, so that a
slip is always proved.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from svmqp.analysis.crosscheck.links import LISTED, Link, Recovery, Split, entry_of, linked_entries, listed
from svmqp.analysis.crosscheck.report import OBJECTIVE_TOLERANCE, SOLUTION_TOLERANCE, Slip
from svmqp.analysis.crosscheck.sides import Lagrangian, LinkedDual, in_dual_cone
from svmqp.cones import clarabel_adapter
from svmqp.cones.answering import TRIES, search
from svmqp.cones.compiling import Compiled, placements
from svmqp.cones.expressions import entry, written
from svmqp.cones.program import ConeProgram, Outcome, Pair, Scaling, typical_size
from svmqp.cones.terms import ordinary_sum
from svmqp.inputs import Floats
from svmqp.qp.certificate import TOLERANCE, Certificate
from svmqp.runtime import Budget

if TYPE_CHECKING:
    import cvxpy as cp

# A cone program's bounds are first-order estimates. A difference must be this many times larger to prove anything.
SAFETY = 100
# On the boundary of its domain g may have no minimiser, so each point is moved this share of the way to the centre.
INWARD = 1e-3
# A multiplier is outside a set if it misses by this share of its size: far more than a certified answer can.
OUTSIDE = 1e-6
# Below this share of the largest, an entry is not listed, and the error in a recovered variable is let pass.
MINOR = 1e-4


class UnsettledError(Exception):
    """A probe's program could not be solved well enough to say anything."""


@dataclass(frozen=True, eq=False)
class Minimum:
    """If `value` is −∞, `pair` holds the ray. `doubt` bounds the value's error where it was certified."""

    pair: Pair
    value: float
    doubt: float = 0.0


@dataclass(frozen=True, eq=False)
class Unproved:
    """Minimises programs by Clarabel alone. Its tolerances are absolute below 1, so it works in the given units."""

    budget: Budget

    def outcome(self, program: ConeProgram, x_unit: float, value_unit: float) -> Outcome:
        scaling = Scaling(np.full(len(program.c), x_unit), np.full(len(program.b), 1 / x_unit), 1 / value_unit)
        outcome = clarabel_adapter.run(scaling.apply(program), self.budget)
        return replace(outcome, pair=scaling.leave(outcome.pair))

    def minimum(self, program: ConeProgram, x_unit: float, value_unit: float, is_projection: bool = False) -> Minimum:
        outcome = self.outcome(program, x_unit, value_unit)
        if outcome.kind == "unbounded":
            return Minimum(outcome.pair, -np.inf)
        if outcome.status not in ("optimal", "optimal_inaccurate"):
            raise UnsettledError
        return Minimum(outcome.pair, program.objective(outcome.pair.x))

    def misplaced(
        self, recovery: Recovery, values: Floats, program: ConeProgram, least: Minimum, x_unit: float, size: float
    ) -> str:
        """If no minimiser of the program has these values, the entry that shows it. `size` is that of its objective.

        The minimiser need not be unique. One has the values just if charging for the distance from them costs nothing.
        """
        if not np.isfinite(values).all():
            raise UnsettledError
        columns = recovery.columns
        scale = max(np.abs(values).max(), SOLUTION_TOLERANCE * x_unit)
        found = least.pair.x[columns]
        if np.abs(found - values).max() <= MINOR * scale:
            return ""
        pick = sparse.eye_array(len(program.c), format="csr")[columns]
        price = size / scale**2
        P, c = program.P + price * pick.T @ pick, program.c - price * values @ pick
        charged = self.minimum(replace(program, P=P, c=c), x_unit, size)
        rise = charged.value + price * values @ values / 2 - least.value
        if rise <= MINOR**2 * size + charged.doubt + least.doubt:
            return ""
        worst = int(np.abs(charged.pair.x[columns] - values).argmax())
        by = "your formula" if recovery.is_formula else f"the multiplier of {written(recovery.source)}"
        return f"{entry_of(recovery.expression, worst)} = {found[worst]:.6g}, but {by} gives {values[worst]:.6g}"


class Certified(Unproved):
    """Minimises programs with proof."""

    def minimum(self, program: ConeProgram, x_unit: float, value_unit: float, is_projection: bool = False) -> Minimum:
        found = search(program, self.outcome(program, x_unit, value_unit), "clarabel", self.budget, TRIES)
        if found.proved == "unbounded":
            return Minimum(found.pair, -np.inf)
        # A projection need not be the nearest point, so long as it is feasible.
        is_enough = found.certificate.primal_feasibility <= TOLERANCE if is_projection else found.certificate.optimal
        if found.proved or not is_enough:
            raise UnsettledError
        return Minimum(found.pair, found.terms.optimal_value[0], doubt_of(found.certificate))


def doubt_of(certificate: Certificate) -> float:
    """How far a certified objective may be from the optimum."""
    return SAFETY * (certificate.primal_objective - certificate.dual_objective)


@dataclass(frozen=True, eq=False)
class Probe:
    """What one point showed. There the dual's objective `lacks` this much of g, whose terms have this `size`.

    `variables` has the dual's own values there, by id.
    """

    slips: Sequence[Slip] = ()
    error: float = 0.0
    lacks: float = np.nan
    size: float = np.nan
    variables: Mapping[int, Floats] = field(default_factory=dict)


class Prober:
    """The claimed `dual` beside the primal's Lagrangian.

    z has an entry for each of the linked `rows`, and `owners` the number of its link. The units are typical sizes of z,
    of x and of the value.
    """

    def __init__(self, links: list[Link], split: Split, dual: cp.Problem, budget: Budget) -> None:
        primal = split.solved
        self.formulas = [each for each in split.recoveries if each.is_formula]
        self.compiled = primal.compiled
        self.links = links
        self.dual = dual
        self.domain = [each for each in dual.objective.expr.domain if each.is_dcp()]
        pair = primal.found.pair
        owners = np.full(len(pair.z), -1)
        for number, link in enumerate(links):
            owners[link.rows] = number
        self.rows = np.flatnonzero(owners >= 0)
        self.owners = owners[self.rows]
        self.lagrangian = Lagrangian(primal.compiled.program, owners >= 0)
        self.linked = linked_entries(links, self.rows)
        self.claimed = LinkedDual.of(dual, self.linked)
        self.optimum = pair.z[self.rows]
        # A multiplier that is 0 but for rounding has no size of its own.
        overall = typical_size(self.optimum, typical_size(pair.z))
        sizes = [typical_size(pair.z[link.rows], overall) for link in links]
        self.units = np.maximum(sizes, OUTSIDE * overall)[self.owners]
        self.z_unit = float(np.median(self.units))
        self.x_unit = typical_size(pair.x)
        terms = primal.found.terms
        size = min(terms.objective_size, terms.ordinary_objective)
        self.value_unit = size if size > np.finfo(float).tiny else 1.0
        # A centre only gives a direction, so Clarabel's last point will do where an unbounded set makes it fail.
        self.centre = cache(lambda side: side.z(Unproved(budget).outcome(side.feasible_set(), self.z_unit, 1.0).pair.x))

    def _nearest(self, side: LinkedDual, point: Floats, solver: Unproved) -> Floats:
        return side.z(solver.minimum(side.nearest(point, self.units), self.z_unit, 1.0, is_projection=True).pair.x)

    def _inside(self, side: LinkedDual, point: Floats, solver: Unproved) -> Floats:
        """The allowed z nearest the point, moved a little towards the centre."""
        z = self._nearest(side, point, solver)
        inward = np.nan_to_num(self.centre(side) - z)
        z = z + INWARD * inward / max(1, np.abs(inward / (self.units + np.abs(z).max())).max())
        # The centre is feasible only to the solver's tolerance.
        return self._nearest(side, z, solver) if isinstance(solver, Certified) else z

    def _scales(self, z: Floats) -> Floats:
        return np.asarray(self.units + np.abs(z) + OUTSIDE * np.abs(z).max())

    def compare(self, point: Floats, solver: Unproved) -> Probe:
        """Hold the claimed objective against g, at the nearest z that the claimed dual allows."""
        z = self._inside(self.claimed, point, solver)
        valid = self.lagrangian.priced.cones.project_dual(z)
        outside = np.abs(z - valid) / self._scales(z)
        if outside.max() > OUTSIDE:
            return Probe([self._outside_cone(z, int(outside.argmax()))], float(outside.max()))
        program = self.lagrangian.at(valid)
        true = solver.minimum(program, self.x_unit, self.value_unit)
        if true.value == -np.inf:
            # Where an exponential overflows, a solver sees a ray too. Then it fails on the claimed value as well.
            Unproved(solver.budget).minimum(self.claimed.at(z), self.z_unit, self.value_unit)
            ray = true.pair.x
            if not program.c @ ray < -OUTSIDE * (self.lagrangian.coefficient_terms(z) @ np.abs(ray)):
                raise UnsettledError
            return Probe([self._falls_without_end(z, program.c * ray)], np.inf)
        claimed = solver.minimum(self.claimed.at(z), self.z_unit, self.value_unit)
        # An outlying constant must not set the scale for the others, nor drown them.
        constants = np.abs(z * self.lagrangian.priced.b)
        size = ordinary_sum(constants) + abs(true.value - program.offset) + OUTSIDE * self.value_unit
        error = abs(claimed.value + true.value) / size
        doubt = (claimed.doubt + true.doubt) / size
        slips = []
        if error > OBJECTIVE_TOLERANCE + doubt:
            slips.append(self._other_value(z, -claimed.value, true.value))
        elif doubt > OBJECTIVE_TOLERANCE / INWARD or constants.sum() * TOLERANCE**2 / OUTSIDE > size:
            raise UnsettledError
        else:
            error = min(error, OBJECTIVE_TOLERANCE)
        dual = self.claimed.compiled
        run = dual.at(Pair(claimed.pair.x, 0 * dual.program.b))
        for each in self.formulas if np.isfinite(error) else []:
            if fault := solver.misplaced(each, each.value(run), program, true, self.x_unit, size):
                slips.append(Slip("recovery", f"at {self._told(z, np.abs(z))}, the Lagrangian is optimal at {fault}."))
        return Probe(slips, error, -dual.sense * (claimed.value + true.value), size, run.variables)

    def admit(self, point: Floats, solver: Unproved) -> Probe:
        """Ask whether the claimed dual allows the nearest z at which g is finite."""
        import cvxpy as cp

        z = self.lagrangian.priced.cones.project_dual(self._inside(self.lagrangian.domain, point, solver))
        # With its objective the dual has a proper optimum at z, which a solver finds more easily than a distance of 0.
        if solver.outcome(self.claimed.at(z), self.z_unit, self.value_unit).status == "optimal":
            return Probe()
        # A variable that measures a miss is about as large as the others, in units that are at most 1.
        scales = self._scales(z)
        unit = scales.max()
        units = scales / unit
        equivalence = self._equivalence(z, units, self.dual.constraints)
        miss = solver.minimum(equivalence.program, unit, unit)
        if miss.value <= OUTSIDE * unit:
            return Probe()
        if solver.minimum(self.lagrangian.at(z), self.x_unit, self.value_unit).value == -np.inf:
            raise UnsettledError  # rounding has let z out of the true dual's set
        # The first suspect that excludes z by itself is named, or else all of them.
        culprits = constraints_under(equivalence, miss.pair.z, self.dual.constraints)
        with suppress(UnsettledError):
            for alone in ([], *([suspect] for suspect in culprits)):
                program = self._equivalence(z, units, alone).program
                if Unproved(solver.budget).minimum(program, unit, unit).value > OUTSIDE * unit:
                    culprits = alone
                    break
        culprit = " with ".join(map(written, culprits[:LISTED])) or "a variable's attribute or the objective's domain"
        allowed = LinkedDual.of(cp.Problem(cp.Minimize(0), culprits or self.domain), self.linked)
        distances = np.abs(z - self._nearest(allowed, z, Unproved(solver.budget))) / scales
        message = (
            f"the Lagrangian is bounded at {self._told(z, distances)}, which your dual excludes by {culprit}: "
            "that is extra, or too tight."
        )
        return Probe([Slip("extra constraint", message)], miss.value / unit)

    def _equivalence(self, z: Floats, units: Floats, constraints: list[cp.Constraint]) -> Compiled:
        """Its minimum is 0 if these constraints allow a z′ that does all that z does, so that z is not missed.

        That is where a share d of z prices only redundant constraints, and z′ gives the same Lagrangian as z − d.
        By Farkas's lemma, d is redundant if Aᵀ(−d, u) = 0 and bᵀ(−d, u) ≤ 0 for some multipliers u of the kept rows.
        """
        import cvxpy as cp

        priced, kept = self.lagrangian.priced, self.lagrangian.kept
        u = cp.Variable(len(kept.b))
        d = cp.Variable(len(z), nonneg=True)
        miss = cp.Variable(nonneg=True)
        change = self.linked - z + d
        constraints = [
            *constraints,
            *self.domain,
            *in_dual_cone(u, kept.cones),
            d <= np.maximum(z, 0) * priced.is_inequality,
            priced.A.T @ d == (kept.A.T @ u if u.size else 0),
            priced.b @ d >= (kept.b @ u if u.size else 0),
            cp.abs(priced.A.T @ change) <= miss * (units @ priced.absolute.A),
            cp.abs(priced.b @ change) <= miss * (units @ priced.absolute.b),
        ]
        return Compiled(cp.Problem(cp.Minimize(miss), constraints))

    def _outside_cone(self, z: Floats, place: int) -> Slip:
        link = self.links[self.owners[place]]
        if place < self.lagrangian.priced.cones.flat:
            fault = f"{link.told(self.rows[place], z[place])}, but an inequality's multiplier cannot be negative"
        else:
            fault = f"{link.name} to leave the dual cone of {written(link.place.constraint)}"
        return Slip("missing constraint", f"your dual allows {fault}: a constraint is missing, or a sign is wrong.")

    def _falls_without_end(self, z: Floats, slopes: Floats) -> Slip:
        """`slopes` has each variable's part of the Lagrangian's slope along a ray."""
        owners = self.compiled.owners
        # Variables that the kept constraints tie together, as b and its |b|, may fall singly and rise in sum.
        kept = self.lagrangian.kept
        in_cones = sparse.csr_array(kept.absolute.A[kept.cones.flat :].sum(axis=0)[None])
        ties = sparse.vstack([kept.absolute.A[: kept.cones.flat], in_cones])
        groups = connected_components(sparse.block_array([[None, ties.T], [ties, None]]))[1][: len(slopes)]
        column = np.lexsort((slopes, np.bincount(groups, slopes)[groups], (owners < 0) | (slopes >= 0)))[0]
        coefficients = self.lagrangian.priced.A[:, [column]].toarray()[:, 0]
        point = self._told(z, np.abs(coefficients) * (np.abs(z) + OUTSIDE * self.units))
        name = "a variable that CVXPY added"
        if owners[column] >= 0:
            variable = self.compiled.problem.variables()[owners[column]]
            columns = np.flatnonzero(owners == owners[column])
            is_whole = len(columns) == variable.size  # a symmetric matrix is stored by its triangle
            name = entry(variable.name(), variable.shape, column - columns[0]) if is_whole else variable.name()
        return Slip(
            "missing constraint",
            f"your dual allows {point}, where the Lagrangian {'falls' if self.compiled.sense > 0 else 'rises'} "
            f"without end in {name}: a constraint is missing, or too loose.",
        )

    def _other_value(self, z: Floats, claimed: float, true: float) -> Slip:
        sense = self.compiled.sense
        return Slip(
            "objective",
            f"at {self._told(z, np.abs(z))}, your dual's objective is {sense * claimed:.8g}, "
            f"but the Lagrangian's {'minimum' if sense > 0 else 'maximum'} is {sense * true:.8g}: "
            "a term of the objective is wrong, or a constraint on the dual's other variables is.",
        )

    def _told(self, z: Floats, weights: Floats) -> str:
        """The entries of z that weigh most."""
        weights = weights * (abs(self.claimed.M).sum(axis=1) > 0)  # a constant has no name
        places = np.argsort(-weights, kind="stable")[: min(np.sum(weights >= MINOR * weights.max()), LISTED + 1)]
        return listed(self.links[self.owners[place]].told(self.rows[place], z[place]) for place in places)


def constraints_under(compiled: Compiled, z: Floats, candidates: Iterable[cp.Constraint]) -> list[cp.Constraint]:
    """The candidates that bear a real share of the multipliers z, the heaviest first."""
    placed = placements(compiled)
    by_row = np.abs(z) * compiled.program.absolute.A.sum(axis=1)
    loads = {key: by_row[placed[key].rows].sum() for key in candidates if key in placed}
    bearing = [key for key, load in loads.items() if load > MINOR * max(loads.values())]
    return sorted(bearing, key=loads.__getitem__, reverse=True)[: 2 * LISTED]
