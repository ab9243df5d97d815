"""The residuals of a pair (x, z), and the sizes that they are measured against.

Each KKT equation is a sum: Ax − b for a row, and Px + c + Aᵀz for a column. Its residual is divided by the sum of the
sizes of its own terms. That ratio is the relative change in the data that would cancel it, the componentwise backward
error of Oettli and Prager (1964), and no choice of units can hide it.

All vectors here are joined: the rows come first, and then the columns.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from svmqp.cones.program import ConeProgram, Pair, largest_products, nonzero
from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Floats, Mask
from svmqp.qp.certificate import ROUNDING_LIMIT, TOLERANCE
from svmqp.qp.scales import TINY

# Relative residuals this small are what a long float64 sum leaves, and no refinement lowers them.
SETTLED = 16 * ROUNDING
# A term is an outlier if it is this many times the size that is usual for it.
OUTLIER = 1e3


@dataclass(frozen=True, eq=False)
class Terms:
    """The terms of the KKT equations at one pair."""

    program: ConeProgram
    pair: Pair

    @cached_property
    def residuals(self) -> Floats:
        return np.asarray(self.program.kkt_matrix @ self.pair.joined + self.program.constants)

    @cached_property
    def slack(self) -> Floats:
        """s = b − Ax, for the rows alone."""
        return -self.residuals[: len(self.pair.z)]

    @cached_property
    def sizes(self) -> Floats:
        """For each equation, the sum of the sizes of its terms."""
        return self.program.term_sizes(self.pair.joined)

    @cached_property
    def rounding(self) -> Floats:
        """How much of each residual may be float64's rounding."""
        return ROUNDING * self.sizes

    @cached_property
    def shares(self) -> Floats:
        """For each unknown, the size of the terms of the Lagrangian that hold it."""
        return abs(self.pair.joined) * self.sizes

    @cached_property
    def sizes_without_outliers(self) -> Floats:
        """`sizes`, where a term far above the median size of its unknown's equations counts only as that median.

        With one huge feature, the margin 10⁹w₁ − 10⁹w₂ + b ≥ 1 has terms of 10⁹ that cancel. Measured against those, a
        residual as large as the margin itself would pass.
        """
        program = self.program
        unknowns = abs(self.pair.joined)
        sizes = self.sizes
        # A median for every unknown would be slow, so a geometric mean first says which ones need it.
        means = np.exp(program.magnitudes.sign() @ np.log(nonzero(sizes)) / nonzero(program.counts))
        is_suspect = largest_products(program.magnitudes, np.ones_like(sizes)) * unknowns > OUTLIER * means
        if not is_suspect.any():
            return sizes
        entries = program.magnitudes[is_suspect].tocoo()
        suspect, equation = entries.coords
        medians = ndimage.median(sizes[equation], suspect, np.arange(is_suspect.sum()))[suspect]
        terms = entries.data * unknowns[is_suspect][suspect]
        counted = np.bincount(equation, np.where(terms > OUTLIER * medians, medians, terms), len(sizes)).astype(float)
        # A constraint that is far from binding is measured against the room that it has left.
        counted[: len(self.slack)] += abs(self.slack)
        return np.minimum(sizes, program.term_sizes(unknowns * ~is_suspect) + program.cones.largest(counted))

    @cached_property
    def scales(self) -> Floats:
        """What each residual is divided by. It is large enough for rounding alone to pass the tolerance."""
        return np.maximum(self.sizes_without_outliers, SETTLED / ROUNDING * self.rounding / TOLERANCE)

    @cached_property
    def is_on_curve(self) -> Mask:
        """The rows of the curved cones that bind, other than at their apex."""
        cones = self.program.cones
        is_on_curve = cones.largest(abs(self.residuals)) > TOLERANCE * self.sizes
        is_on_curve &= cones.largest(abs(self.pair.joined)) > 0
        is_on_curve[: cones.flat] = is_on_curve[len(self.slack) :] = False
        return is_on_curve

    @cached_property
    def objective_terms(self) -> Floats:
        """For each entry of x, the size of the objective's terms in it."""
        x = self.pair.x
        return np.asarray(abs(self.program.c * x) + abs(x * (self.program.P @ x)) / 2)

    @cached_property
    def _quadratic_term(self) -> float:
        return float(self.pair.x @ (self.program.P @ self.pair.x) / 2)

    @cached_property
    def optimal_value(self) -> tuple[float, float]:
        """The value at an optimal pair and its rounding, by the dual's objective if the primal's terms cancel.

        Those can be huge where x is not unique, as when two pieces of a heavily weighted loss are both near their caps.
        """
        program, z = self.program, self.pair.z
        in_primal = self.objective_terms.sum()
        in_dual = self._quadratic_term + abs(program.b) @ abs(z)
        if in_primal <= OUTLIER * in_dual:
            return program.objective(self.pair.x), ROUNDING * in_primal
        return float(program.offset - self._quadratic_term - program.b @ z), float(ROUNDING * in_dual)

    @cached_property
    def objective_size(self) -> float:
        """What the gap is divided by: the objective without its constant, or its quadratic term if that is larger."""
        quadratic = self._quadratic_term
        linear = float(self.program.c @ self.pair.x)
        if quadratic or abs(linear) > ROUNDING * self.objective_terms.sum():
            return max(abs(quadratic + linear), quadratic)
        # Where rounding has closed a curved cone's interior, its multiplier grows without end and excuses any gap.
        costs = abs(self.program.c)
        if self.is_on_curve.any() and 0 < costs.sum() < ROUNDING_LIMIT * self.sizes[len(self.slack) :] @ (costs > 0):
            return TINY
        # An objective of 0 has no size, so its gap must be mere rounding.
        size = SETTLED / TOLERANCE * self.shares.sum() or ROUNDING * self.newton_decrement(self.sizes)
        return float(size or TINY)

    def newton_decrement(self, residuals: Floats) -> float:
        """What the objective could gain by following these residuals along the curvature: Σr²/2Pⱼⱼ.

        With data far from the origin, Σαyx cancels, and a tiny relative residual can stand for a wholly different w.
        """
        return float(self.program.inverse_curvature @ residuals**2 / 2)

    @property
    def ordinary_objective(self) -> float:
        """The size of both objectives without their outliers, or infinity if they have none."""
        sizes = np.append(self.objective_terms, abs(self.program.b * self.pair.z))
        ordinary = ordinary_sum(sizes)
        return ordinary if OUTLIER * ordinary < sizes.sum() else np.inf


def ordinary_sum(sizes: Floats) -> float:
    """The sum without the outliers: a minority of sizes, each of which dwarfs the sum of the rest."""
    ascending = np.sort(sizes[sizes > 0])
    below = np.cumsum(ascending)
    steps = np.flatnonzero(ascending[1:] > OUTLIER * below[:-1])
    steps = steps[steps >= len(ascending) // 2]
    return float(below[steps[0]] if len(steps) else ascending.sum())
