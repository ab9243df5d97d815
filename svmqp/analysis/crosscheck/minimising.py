"""The two ways to minimise a probe's cone program: on the solver's word, and with proof."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from svmqp.cones import clarabel_adapter
from svmqp.cones.program import Claim, ConeProgram, Pair, Scaling
from svmqp.cones.search import Found, search
from svmqp.cones.terms import Terms
from svmqp.inputs import Floats
from svmqp.qp.certificate import TOLERANCE
from svmqp.runtime import Budget

# A certificate's `rounding` is a first-order estimate. A difference must be this many times larger to prove anything.
SAFETY = 100
# There are many probes, so as a rule a certification tries only this many units and dampings.
TRIES = 2


class UnsettledError(Exception):
    """A probe's program could not be solved well enough to say anything."""


@dataclass(frozen=True, eq=False)
class Minimum:
    """If `value` is −∞, `pair` holds the ray. `doubt` bounds the value's error where it was certified."""

    pair: Pair
    value: float
    doubt: float = 0.0


@dataclass(frozen=True, eq=False)
class Rough:
    """Minimises programs by Clarabel alone. Its tolerances are absolute below 1, so it works in the given units."""

    budget: Budget

    def claim(self, program: ConeProgram, x_unit: float, value_unit: float) -> Claim:
        scaling = Scaling(np.full(len(program.c), x_unit), np.full(len(program.b), 1 / x_unit), 1 / value_unit)
        claim = clarabel_adapter.run(scaling.apply(program), self.budget)
        return replace(claim, pair=scaling.leave(claim.pair))

    def point(self, program: ConeProgram, x_unit: float) -> Floats:
        """A feasible point, as near the minimum as can be."""
        if (minimum := self.minimum(program, x_unit, 1.0)).value == -np.inf:
            raise UnsettledError
        return minimum.pair.x

    def minimum(self, program: ConeProgram, x_unit: float, value_unit: float) -> Minimum:
        claim = self.claim(program, x_unit, value_unit)
        if claim.kind == "unbounded":
            return Minimum(claim.pair, -np.inf)
        if claim.status not in ("optimal", "optimal_inaccurate"):
            raise UnsettledError
        return Minimum(claim.pair, program.objective(claim.pair.x))


@dataclass(frozen=True, eq=False)
class Certified(Rough):
    """Minimises programs with proof. `tries` limits the effort, as in `search`."""

    tries: int | None = TRIES

    def point(self, program: ConeProgram, x_unit: float) -> Floats:
        found = search(program, self.claim(program, x_unit, 1.0), "clarabel", self.budget, self.tries)
        if found.proved or not found.certificate.primal_feasibility <= TOLERANCE:
            raise UnsettledError
        return found.pair.x

    def minimum(self, program: ConeProgram, x_unit: float, value_unit: float) -> Minimum:
        found = search(program, self.claim(program, x_unit, value_unit), "clarabel", self.budget, self.tries)
        if found.proved == "unbounded":
            return Minimum(found.pair, -np.inf)
        if found.proved or not found.certificate.optimal:
            raise UnsettledError
        return Minimum(found.pair, found.certificate.primal_objective, doubt_of(program, found))


def doubt_of(program: ConeProgram, found: Found) -> float:
    """How far a certified objective may be from the optimum."""
    certificate = found.certificate
    noise = certificate.rounding * Terms(program, found.pair).objective_size + np.spacing(abs(program.offset))
    return float(certificate.primal_objective - certificate.dual_objective + SAFETY * noise)
