"""The scales on which a pair is judged: the terms of each row, of each column, and of the objective.

One wild target or weight makes a few terms of the objective dwarf the rest, and a tolerance relative to their sum would
then prove nothing about the rest. So wild variables and multipliers count in every scale only by their rounding.
One wild feature does the same within its own row: 10⁹w₁ and 10⁹w₂ cancel, and the row is about the 1 that is left.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from svmqp.cones.program import ConeProgram, Pair, nonzero, typical_size
from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Floats, Mask
from svmqp.qp.certificate import TOLERANCE

# Residuals this small are what a long float64 sum leaves, and no refinement lowers them.
SETTLED = 16 * ROUNDING
# A term is wild if it is this many times the sum of all smaller ones, and those are the majority.
WILD = 1e3


def ordinary_sum(sizes: Floats) -> float:
    """The sum of the sizes that are not wild."""
    ascending = np.sort(sizes[sizes > 0])
    below = np.cumsum(ascending)
    steps = np.flatnonzero(ascending[1:] > WILD * below[:-1])
    steps = steps[steps >= len(ascending) // 2]
    return float(below[steps[0]] if len(steps) else ascending.sum())


@dataclass(frozen=True, eq=False)
class Terms:
    """Vectors of shares have an entry for each row and then for each column, in the objective's units."""

    program: ConeProgram
    pair: Pair

    @cached_property
    def residuals(self) -> Floats:
        return np.concatenate([-self.program.slack(self.pair.x), self.program.gradient(self.pair)])

    @cached_property
    def noise(self) -> Floats:
        """A bound on the rounding in each residual."""
        return ROUNDING * self.sums

    @property
    def slack(self) -> Floats:
        return -self.residuals[: len(self.pair.z)]

    @property
    def gradient(self) -> Floats:
        return self.residuals[len(self.pair.z) :]

    @cached_property
    def is_bent(self) -> Mask:
        """The rows of the curved cones that bind, other than at their apex."""
        cones, rows = self.program.cones, len(self.pair.z)
        is_off_apex = cones.largest(np.abs(self.slack)) > TOLERANCE * self.sums[:rows]
        is_bent = is_off_apex & (cones.largest(np.abs(self.pair.z)) > 0) & (np.arange(rows) >= cones.flat)
        return np.append(is_bent, np.zeros(len(self.pair.x), bool))

    @cached_property
    def unit_slack(self) -> Floats:
        return self.slack / nonzero(self.row_scale)

    @cached_property
    def unit_z(self) -> Floats:
        return self.pair.z / nonzero(self.program.cones.largest(np.abs(self.pair.z)))

    @property
    def row_scale(self) -> Floats:
        return self._scales[: len(self.pair.z)]

    @property
    def column_scale(self) -> Floats:
        return self._scales[len(self.pair.z) :]

    @cached_property
    def is_wild(self) -> Mask:
        """The rows and columns whose share dwarfs the objective's ordinary terms, if it has wild ones."""
        if self.ordinary_objective == np.inf:
            return np.zeros(len(self.sums), bool)
        return self.shares > WILD * self.ordinary_objective

    @property
    def cancellation(self) -> float:
        """The most that the rounding of wild terms can hide of the ordinary ones in the same row or column."""
        return float((self.noise / nonzero(self.ordinary_sums))[self.sums > 0].max(initial=ROUNDING))

    @cached_property
    def rounding_shares(self) -> Floats:
        """What float64 alone may add to the gap."""
        return np.abs(self.pair.joined) * self.noise + self.second_order(self.noise)

    def second_order(self, residuals: Floats) -> Floats:
        """What the objective could gain by following each residual along the curvature. With data far from the origin,
        Σαyx cancels, and then a tiny relative residual can stand for a wholly different w."""
        return np.asarray(self.program.compliance * residuals**2 / 2)

    @cached_property
    def prices(self) -> Floats:
        """What a unit relative residual adds to the gap. A multiplier or variable of 0 does not make one free."""
        shares = np.abs(self.pair.joined) * self._scales
        return np.where(shares > 0, shares, typical_size(shares[~self.is_wild], 0.0))

    def relative(self, shares: Floats) -> float:
        """Their sum over the objective's size or, if that is more, the same for the ordinary ones alone."""
        return float(max(shares.sum() / self.objective_size, shares[~self.is_wild].sum() / self.ordinary_objective))

    def _sums_at(self, pair: Pair) -> Floats:
        return np.concatenate([self.program.slack_terms(pair.x), self.program.gradient_terms(pair)])

    @cached_property
    def sums(self) -> Floats:
        return self._sums_at(self.pair)

    @cached_property
    def shares(self) -> Floats:
        return np.asarray(np.abs(self.pair.joined) * self.sums)

    @cached_property
    def ordinary_sums(self) -> Floats:
        return np.minimum(self._without_wild_unknowns(), self._without_wild_entries())

    def _without_wild_unknowns(self) -> Floats:
        """A sum that has no other unknown hides nothing, and stays whole."""
        if not self.is_wild.any():
            return self.sums
        sums = self._sums_without(self.is_wild)
        return np.where(sums > self._sums_without(np.ones_like(self.is_wild)), sums, self.sums)

    def _without_wild_entries(self) -> Floats:
        """A term that dwarfs the usual sum in which its unknown stands counts only as much as that sum.

        A slack variable stands in its own row alone, so it counts in full. So does the room that a constraint has left.
        """
        entries, cones, sums = self.program.entries, self.program.cones, self.sums
        unknowns = np.abs(self.pair.joined)
        # A mean is quick, but wild sums raise it too. So it only says where to take the median.
        is_suspect = entries.largest * unknowns > WILD * entries.geometric_means(sums)
        if not len(suspects := np.flatnonzero(is_suspect)):
            return sums
        block = entries.sizes[:, suspects].tocoo()
        usual = ndimage.median(sums[block.row], block.col, np.arange(len(suspects)))[block.col]
        terms = block.data * unknowns[suspects][block.col]
        counted = np.bincount(block.row, np.where(terms > WILD * usual, usual, terms), len(sums)).astype(float)
        in_rows, in_columns = np.split(counted, [len(self.slack)])
        return self._sums_without(is_suspect) + np.append(cones.largest(in_rows + np.abs(self.slack)), in_columns)

    def _sums_without(self, is_left_out: Mask) -> Floats:
        return self._sums_at(self.program.pair_of(self.pair.joined * ~is_left_out))

    @cached_property
    def _scales(self) -> Floats:
        return np.asarray(np.maximum(self.ordinary_sums, SETTLED / ROUNDING * self.noise / TOLERANCE))

    @cached_property
    def _own_terms(self) -> Floats:
        """The size of the objective's term in each variable."""
        x = self.pair.x
        return np.asarray(np.abs(self.program.c * x) + np.abs(x * (self.program.P @ x)) / 2)

    @cached_property
    def optimal_value(self) -> tuple[float, float]:
        """The value at an optimal pair and its rounding, by the dual's objective if the primal's terms cancel.

        Those can be huge where x is not unique, as when two pieces of a wildly weighted loss are both near their caps.
        """
        program, (x, z) = self.program, (self.pair.x, self.pair.z)
        square = x @ (program.P @ x) / 2
        ours, theirs = ROUNDING * self._own_terms.sum(), ROUNDING * (square + program.absolute.b @ np.abs(z))
        if ours <= WILD * theirs:
            return program.objective(x), float(ours)
        return float(program.offset - square - program.b @ z), float(theirs)

    @cached_property
    def ordinary_objective(self) -> float:
        """The size of both objectives without their wild terms. If they have none, it is infinite, and idle."""
        sizes = np.concatenate([self._own_terms, np.abs(self.program.b * self.pair.z)])
        ordinary = ordinary_sum(sizes)
        return ordinary if WILD * ordinary < sizes.sum() else np.inf

    @cached_property
    def objective_size(self) -> float:
        """Without the offset, which proves nothing. An objective of 0 has no size: its gap must be mere rounding."""
        program, x = self.program, self.pair.x
        square, linear = x @ (program.P @ x) / 2, program.c @ x
        is_zero = square == 0 and abs(linear) <= ROUNDING * self._own_terms.sum()
        size = SETTLED / TOLERANCE * self.shares.sum() if is_zero else max(abs(square + linear), square)
        return float(size or ROUNDING * self.second_order(self.sums).sum() or np.finfo(float).tiny)
