"""What every iterate offers, so that solvers, polish and the certificate need not know how w is held."""

from __future__ import annotations

import copy
import math
from abc import ABC, abstractmethod
from typing import Self

import numpy as np

from svmqp.gram.operator import ROUNDING, UNIT
from svmqp.gram.rows import sample
from svmqp.inputs import Floats, Indices
from svmqp.qp import scales
from svmqp.qp.bounds import Claim, Targets
from svmqp.qp.dual import StandardDual, midpoint
from svmqp.qp.face import LARGEST_BLOCK
from svmqp.qp.working_set import WorkingSet

# Above this share, the room that `scales.W_HEADROOM` leaves is enough.
LOW_CONTRAST = 1e-2
# Multipliers on rows this many times as long as the typical one are far from optimal, and not a sign that w = 0.
OUTLYING_LENGTH = 1e3


class Iterate(ABC):
    """`values` is w·φ at each row. No solver supplies it: `refresh` and `move` compute it.

    `target`, and every offset here, is measured from `reference`: in each group, a target near b. So w·φ keeps
    its digits in the residuals even where it is far smaller than the targets.
    """

    values: Floats
    # Σ|step|·‖φ‖ since `refresh`, which sets the rounding that they have left in `values`.
    path_length: float

    def __init__(self, dual: StandardDual, beta: Floats) -> None:
        self.dual, self.beta = dual, beta
        samples = (sample(np.arange(group.start, group.stop)) for group in dual.offset_groups)
        self._measure_from([some[dual.target[some].argsort()[len(some) // 2]] for some in samples])

    def _measure_from(self, anchors: list[int]) -> None:
        dual = self.dual
        self._anchors = anchors
        if not dual.totals:
            self.target = dual.target
            self.reference = np.zeros(1)
            return
        self.target = dual.target.copy()
        self.reference = dual.target[anchors]
        for group, j in zip(dual.offset_groups, anchors, strict=True):
            self.target[group] = (dual.level[group] - dual.level[j]) + (dual.shift[group] - dual.shift[j])

    def targets(self) -> Targets:
        """`target`, with a bound on its rounding."""
        dual = self.dual
        sizes = np.abs(self.target)
        if dual.shift.any():
            anchors = dual.offset_at(dual.shift[self._anchors])
            sizes += (np.abs(dual.shift) + np.abs(anchors)) * (dual.shift != anchors)
        computed = 0 if dual.level_errors is None else dual.level_errors[dual.rows]
        return Targets(self.target, 4 * UNIT * sizes + computed, self.reference)

    def recentre(self) -> None:
        """Measure from the targets nearest the offsets, if those in use are so far off that they cost digits."""
        dual = self.dual
        if not dual.totals:
            return
        gradient = self.gradient()
        anchors = []
        is_far = False
        for group, interval in zip(dual.offset_groups, dual.offset_intervals(self.beta, gradient), strict=False):
            distances = np.abs(self.target[group] - (offset := midpoint(*interval)))
            anchors.append(group.start + int(distances.argmin()))
            is_far |= abs(offset) > 16 * distances.min()
        if is_far:
            self._measure_from(anchors)

    def copy(self) -> Self:
        result = copy.copy(self)
        result.beta = self.beta.copy()
        return result

    def on(self, dual: StandardDual) -> Self:
        """A copy for the same dual on another back end."""
        result = self.copy()
        result.dual = dual
        return result

    def moved_to(
        self, dual: StandardDual, beta: Floats, rows: Indices | slice = slice(None), times: float = 1.0
    ) -> Self:
        """An iterate of another dual whose w is this one's `times` a factor. Its rows are these `rows`."""
        result = copy.copy(self)
        Iterate.__init__(result, dual, beta)
        result._scale(rows, times)
        return result

    def _scale(self, rows: Indices | slice, times: float) -> None:
        # Scaling rounds once more, so it counts as a little way towards the next `refresh`.
        self.path_length = times * self.path_length + (times != 1) * float(self.dual.magnitude @ np.abs(self.beta)) / 8
        self.values = times * self.values[rows]

    def move(self, variables: Indices, beta: Floats) -> None:
        """Set β on some variables."""
        change = np.zeros(self.dual.size)
        change[variables] = beta - self.beta[variables]
        self.beta[variables] = beta
        rows, step = self.dual.terms(change)
        if self._is_due_for_refresh(float(self.dual.gram.magnitude[rows] @ np.abs(step))):
            self.refresh()
        elif len(rows):
            self._add(rows, step)

    def _is_due_for_refresh(self, length: float) -> bool:
        self.path_length += length
        rows, coef = self.dual.terms(self.beta)
        return bool(self.path_length > 4 * self.dual.gram.magnitude[rows] @ np.abs(coef))

    def balance(self) -> None:
        """Restore each group's sum, if it is off by more than rounding."""
        if (beta := self.dual.balanced(self.beta, self.gradient())) is not self.beta:
            changed = np.flatnonzero(beta != self.beta)
            self.move(changed, beta[changed])

    def gradient(self) -> Floats:
        gradient: Floats = self.target - self.values[self.dual.rows]
        return gradient - self.dual.ridge * self.beta if self.dual.has_ridge else gradient

    def noise(self, row_noise: Floats | None = None) -> Floats:
        """A bound on the rounding in `gradient()`, given that in `values`."""
        dual = self.dual
        terms = np.abs(self.target)
        if dual.has_ridge:
            terms += np.abs(dual.ridge * self.beta)
        return (self.row_noise() if row_noise is None else row_noise)[dual.rows] + 2 * ROUNDING * terms

    def coarse_unit(self) -> float:
        """The size of the margin."""
        return self.dual.unit or float(scales.margin_size(0, self.beta, self.squared_norm())[0]) or 1.0

    def unit(self) -> float:
        """The size of a residual that matters: the certificate's one scale."""
        margin = self.coarse_unit()
        values = self.contrast() * self.values[self.dual.rows]
        return float(scales.residual_scale(margin, self.beta, values)[0]) or margin

    def contrast(self) -> float:
        """The share of w·φ that tells rows apart, where that is small. Without Σβ = 0, nothing centres K, and a
        nearly constant one hides the differences that decide the categories."""
        dual = self.dual
        if dual.totals and not sum(dual.totals):
            return 1.0
        values = np.sort(self.values[few := sample(dual.rows)])
        low, high = values[len(few) // 4], values[-1 - len(few) // 4]
        if not (share := (high - low) / (abs(high) + scales.TINY)) < LOW_CONTRAST or not self.beta.any():
            return 1.0
        # Equal values can also be the answer itself, so ask the points.
        K = dual.gram.block(few, few)
        distances = K.diagonal() + K.diagonal()[:, None] - 2 * K
        if not distances.any() and len(np.unique(dual.gram.first_copies()[few])) == 1:
            return 1.0
        return min(max(share, float(np.median(distances.max(axis=0) / (np.abs(K.diagonal()) + scales.TINY)))), 1.0)

    def offset_intervals(self, gradient: Floats, noise: Floats) -> list[tuple[float, float]]:
        """Each group's optimal offsets: a single one if any β is free."""
        dual = self.dual
        intervals = []
        if not dual.totals:
            return [(0.0, 0.0)]
        free = (self.beta != dual.lower) & (self.beta != dual.upper)
        for k, (least, most) in enumerate(dual.offset_intervals(self.beta, gradient, noise)[: len(dual.totals)]):
            group = dual.groups[k]
            if free[group].any():
                errors = noise[group][free[group]] + scales.TINY
                trust = (errors.min() / errors) ** 2
                mean = trust @ gradient[group][free[group]] / trust.sum()
                low = high = min(max(mean, least), most) if least <= most else mean
            else:
                low, high = dual.offset_intervals(self.beta, gradient)[k]
                if high - low <= (low - least) + (most - high):
                    low = high = midpoint(least, most)
            intervals.append((float(low), float(high)))
        return intervals

    def offsets(self, noise: Floats) -> Floats:
        """The middle of each of `offset_intervals`."""
        return np.array([midpoint(*ends) for ends in self.offset_intervals(self.gradient(), noise)], float)

    def offset_cost(self, offsets: Floats) -> float:
        """Σ total·b, the offsets' part in the primal objective."""
        return float(Targets(self.target, 0.0, self.reference).offset_cost(self.dual, offsets)[0][0])

    def w_noise(self) -> float:
        """A bound on the rounding in the vector Σβφ."""
        return 2 * ROUNDING * float(self.dual.magnitude @ np.abs(self.beta))

    def _usual_w_noise(self) -> float:
        lengths = sample(self.dual.magnitude)
        return min(
            self.w_noise(), OUTLYING_LENGTH * ROUNDING * float(scales.typical(lengths)[0] * np.abs(self.beta).sum())
        )

    @abstractmethod
    def refresh(self) -> None:
        """Compute w·φ from β afresh."""

    @abstractmethod
    def _add(self, rows: Indices, step: Floats) -> None:
        """Add Σ step·φ to w."""

    @abstractmethod
    def round_off(self, variables: Indices, beta: Floats) -> None:
        """Set β on some variables, where the change is below the rounding of w."""

    @abstractmethod
    def row_noise(self) -> Floats:
        """A bound on the rounding in `values`."""

    @abstractmethod
    def squared_norm(self) -> float:
        """‖w‖²."""

    @abstractmethod
    def is_flat(self, factor: float = 1.0) -> bool:
        """Whether w is zero but for rounding, or for `factor` times that."""

    @abstractmethod
    def is_zero(self) -> bool:
        """`is_flat`, if that is as fine a test as there can be of w."""

    @abstractmethod
    def is_past_float64(self) -> bool:
        """Whether no β of this size can be certified."""

    @abstractmethod
    def claim(self, offsets: Floats) -> Claim:
        """What the certificate needs, with the standard bounds on its rounding."""

    @abstractmethod
    def precise_claim(self, offsets: Floats, claim: Claim) -> Claim:
        """That `claim` again, with the rows that matter computed to more digits."""

    @abstractmethod
    def working_set(self, variables: Indices, gradient: Floats, noise: Floats, careful: bool) -> WorkingSet:
        """The subproblem on these variables. `careful` asks for accuracy before speed."""

    @abstractmethod
    def adopt(self, w: Floats, columns: Indices | slice) -> bool:
        """Take a solver's own w on these features, with 0 on the rest, unless it is wrong. Says whether it agrees."""

    @abstractmethod
    def replace_w(self, w: Floats) -> None:
        """Take this w, which is known more finely than Σβφ."""

    @abstractmethod
    def settle_w(self) -> None:
        """Of the w that the certificate cannot tell from Σβφ, take the one that puts the free points on the margin."""

    @property
    @abstractmethod
    def weights(self) -> Floats:
        """w in the explicit features. A kernel has none, so it is empty there."""

    def largest_working_set(self, memory: float) -> int:
        """The most variables that polish can move at once. A block needs room for three copies."""
        return min(LARGEST_BLOCK, math.isqrt(int(memory) // 32))
