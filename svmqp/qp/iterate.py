"""A point β of the standard dual, with f computed in float64 from the data: by a kernel, or by explicit features."""

from __future__ import annotations

import copy
import math
import time
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Self

import numpy as np

from svmqp.gram.features import FeatureGram
from svmqp.gram.operator import ROUNDING, factor
from svmqp.gram.rows import sample
from svmqp.inputs import Floats, Indices, Matrix
from svmqp.qp import scales, stationarity
from svmqp.qp.certificate import ROUNDING_LIMIT, TOLERANCE
from svmqp.qp.dual import StandardDual, midpoint
from svmqp.qp.stationarity import WError
from svmqp.qp.working_set import FeatureWorkingSet, KernelWorkingSet, WorkingSet
from svmqp.runtime import Budget

if TYPE_CHECKING:
    from svmqp.qp.conditions import Claim

# A factorisation of this size takes under a second, which bounds the wait after Ctrl-C.
LARGEST_BLOCK = 5500
# Under a time limit, this many kernel values are timed before a larger sum is begun.
TRIAL_ENTRIES = 30_000_000
# Above this share, the room that `scales.W_HEADROOM` leaves is enough.
LOW_CONTRAST = 1e-2
# Multipliers on rows this many times as long as the typical one are far from optimal, and not a sign that w = 0.
WILD_NOISE = 1e3
# Two w are the same if they, and their effects on f, differ by less than the certificate can see.
SAME_W = TOLERANCE / 4


class Iterate(ABC):
    """`values` is w·φ at each row. No solver supplies it: `refresh` and `move` compute it.

    `target`, and every offset here, is measured from `reference`: in each group, a target near b. So w·φ keeps
    its digits in the residuals even where it is far smaller than the targets.
    """

    values: Floats
    # Σ|steps| since `refresh`, which sets the rounding that they have left in `values`.
    path_length: float

    def __init__(self, dual: StandardDual, beta: Floats) -> None:
        self.dual, self.beta = dual, beta
        samples = (sample(np.arange(group.start, group.stop)) for group in dual.groups)
        self._measure_from([some[dual.target[some].argsort()[len(some) // 2]] for some in samples])

    def _measure_from(self, anchors: list[int]) -> None:
        dual = self.dual
        if not dual.totals:
            self.target, self.reference = dual.target, np.zeros(1)
            return
        self.target, self.reference = np.empty(dual.size), dual.target[anchors]
        for group, j in zip(dual.groups, anchors, strict=True):
            self.target[group] = (dual.level[group] - dual.level[j]) + (dual.shift[group] - dual.shift[j])

    def recentre(self) -> None:
        """Measure from the targets nearest the offsets, if those in use are so far off that they cost digits."""
        dual, gradient = self.dual, self.gradient()
        anchors, is_far = [], False
        for group, interval in zip(dual.groups, dual.offset_intervals(self.beta, gradient), strict=True):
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
        self.path_length = times * self.path_length + (times != 1) * float(np.abs(self.beta).sum()) / 8
        self.values = times * self.values[rows]

    def towards(self, other: Self, share: float) -> Self:
        """The point this share of the way to another iterate of the same dual. Equal entries of β stay exact."""
        result = self.copy()
        result.beta = np.clip(self.beta + share * (other.beta - self.beta), self.dual.lower, self.dual.upper)
        result.values = self.values + share * (other.values - self.values)
        result.path_length = self.path_length + other.path_length + float(np.abs(self.beta).sum()) / 8
        return result

    def move(self, variables: Indices, beta: Floats) -> None:
        """Set β on some variables."""
        rows, step = self._step_to(variables, beta)
        if self._is_due_for_refresh(float(np.abs(step).sum())):
            self.refresh()
        elif len(rows):
            self._add(rows, step)

    def _step_to(self, variables: Indices, beta: Floats) -> tuple[Indices, Floats]:
        change = np.zeros(self.dual.size)
        change[variables] = beta - self.beta[variables]
        self.beta[variables] = beta
        return self.dual.terms(change)

    def _is_due_for_refresh(self, length: float) -> bool:
        self.path_length += length
        return bool(self.path_length > 4 * np.abs(self.dual.terms(self.beta)[1]).sum())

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
        dual, terms = self.dual, np.abs(self.target)
        if dual.has_ridge:
            terms += np.abs(dual.ridge * self.beta)
        return (self.row_noise() if row_noise is None else row_noise)[dual.rows] + 2 * ROUNDING * terms

    def coarse_unit(self) -> float:
        return self.dual.unit or float(scales.coarse_unit(0, self.beta, self.squared_norm())[0]) or 1.0

    def local_unit(self) -> float:
        """The dual's unit or, if that is less, the size of w·φ, of the tube, and of the targets around b.

        So the certificate's scale follows no wild target, even where most of them are wild.
        """
        dual = self.dual
        if not dual.unit or dual.has_margin:
            return dual.unit
        sizes = np.abs(self.target)
        spread = scales.extrapolated(sizes[sizes > 64 * ROUNDING * np.abs(self.reference).max()])
        if spread >= dual.unit:
            return dual.unit
        moved, tube = (
            scales.typical(np.abs(part))[0] for part in (self.values[dual.rows] * (self.beta != 0), dual.shift)
        )
        return float(min(dual.unit, max(spread, 4 * moved, tube)))

    def unit(self) -> float:
        """The size of a residual that matters."""
        coarse = self.coarse_unit()
        return (
            float(scales.fine_unit(np.full(1, coarse), self.beta, self.contrast() * self.values[self.dual.rows])[0])
            or coarse
        )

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

    def violation(self) -> float:
        """By how much no offset satisfies the KKT conditions, relative to `unit()`."""
        return self.dual.violation(self.beta, self.gradient()) / self.unit()

    def offset_intervals(self, gradient: Floats, noise: Floats) -> list[tuple[float, float]]:
        """Each group's optimal offsets: a single one if any β is free."""
        dual, intervals = self.dual, []
        if not dual.totals:
            return [(0.0, 0.0)]
        free = (self.beta != dual.lower) & (self.beta != dual.upper)
        for k, (least, most) in enumerate(dual.offset_intervals(self.beta, gradient, noise)):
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

    def offset_cost(self, offsets: Floats) -> float:
        """Σ total·b, the offsets' part in the primal objective."""
        totals, common = self.dual.totals, self.reference[0]
        return float((offsets + (self.reference - common)) @ totals + sum(totals) * common) if any(totals) else 0.0

    def dual_objective(self) -> float:
        beta, norm = self.beta, iterate_at(self.dual, self.beta).squared_norm()
        return float(self.target @ beta - (norm + self.dual.ridge @ beta**2) / 2) + self.offset_cost(0 * self.reference)

    def w_noise(self) -> float:
        """A bound on the rounding in the vector Σβφ."""
        return 2 * ROUNDING * float(self.dual.gram.magnitude[self.dual.rows] @ np.abs(self.beta))

    def _usual_w_noise(self) -> float:
        lengths = sample(self.dual.gram.magnitude[self.dual.rows])
        return min(self.w_noise(), WILD_NOISE * ROUNDING * float(scales.typical(lengths)[0] * np.abs(self.beta).sum()))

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
    def is_flat(self, leeway: float = 1.0) -> bool:
        """Whether w is zero but for rounding, or for `leeway` times that."""

    @abstractmethod
    def is_past_float64(self) -> bool:
        """Whether no β of this size can be certified."""

    @abstractmethod
    def w_error(self, claim: Claim) -> WError:
        """How far w is from Σβφ."""

    @abstractmethod
    def distance_to(self, other: Self) -> float:
        """The distance between the two iterates' w."""

    @abstractmethod
    def working_set(self, variables: Indices, gradient: Floats, noise: Floats, careful: bool) -> WorkingSet:
        """The subproblem on these variables. `careful` asks for accuracy before speed."""

    @abstractmethod
    def features(self) -> Matrix:
        """φ for each row."""

    @property
    @abstractmethod
    def weights(self) -> Floats:
        """w in the explicit features. A kernel has none, so it is empty there."""

    def largest_working_set(self, memory: float) -> int:
        """The most variables that polish can move at once. A block needs room for three copies."""
        return min(LARGEST_BLOCK, math.isqrt(int(memory) // 32))


class KernelIterate(Iterate):
    """w is Σβφ by definition, and `values` is Kβ."""

    def __init__(self, dual: StandardDual, beta: Floats) -> None:
        super().__init__(dual, beta)
        self.refresh()

    def refresh(self) -> None:
        gram, (rows, coef) = self.dual.gram, self.dual.terms(self.beta)
        self.values, self.path_length = gram.product(rows, coef) if len(rows) else np.zeros(gram.size), 0.0

    def _add(self, rows: Indices, step: Floats) -> None:
        self.values = self.values + self.dual.gram.product(rows, step)

    def round_off(self, variables: Indices, beta: Floats) -> None:
        self.move(variables, beta)

    def row_noise(self) -> Floats:
        dual = self.dual
        if not dual.shares_rows:
            return dual.gram.noise(*dual.terms(self.beta))
        # A row's sum can be written only as finely as its parts, and that moves its own f most.
        parts = dual.by_row(np.abs(self.beta))
        return dual.gram.noise(*dual.terms(self.beta)) + ROUNDING * parts * np.abs(dual.gram.diagonal)

    def squared_norm(self) -> float:
        return float(self.beta @ self.values[self.dual.rows])

    def is_flat(self, leeway: float = 1.0) -> bool:
        limit = abs(self.squared_norm()) * 4 * ROUNDING / leeway
        return limit <= self.w_noise() ** 2 and limit <= self._usual_w_noise() ** 2

    def is_past_float64(self) -> bool:
        return is_past_float64(self.dual, self.beta, self.coarse_unit())

    def w_error(self, claim: Claim) -> WError:
        return stationarity.of_kernel_sums(self.dual, claim)

    def distance_to(self, other: Self) -> float:
        return math.sqrt(max(float((self.beta - other.beta) @ (self.values - other.values)[self.dual.rows]), 0))

    def working_set(self, variables: Indices, gradient: Floats, noise: Floats, careful: bool) -> WorkingSet:
        return KernelWorkingSet(self, variables, gradient, noise)

    def features(self) -> Matrix:
        return factor(self.dual.gram.whole())

    @property
    def weights(self) -> Floats:
        return np.zeros(0)


class SampledIterate(KernelIterate):
    """A point at which there was no time to compute Kβ. It is known on a few rows, which give b, and else NaN."""

    def refresh(self) -> None:
        dual = self.dual
        few = np.concatenate([sample(dual.rows[group]) for group in dual.groups])
        self.values, self.path_length = np.full(dual.gram.size, np.nan), 0.0
        self.values[few] = dual.gram.product(*dual.terms(self.beta), few)

    def recentre(self) -> None:
        pass

    def offset_intervals(self, gradient: Floats, noise: Floats) -> list[tuple[float, float]]:
        """The offsets that leave as large a share of the known rows on each side as the sums ask for."""
        dual, offsets = self.dual, np.zeros(len(self.dual.groups))
        for k, (group, total) in enumerate(zip(dual.groups, dual.totals, strict=False)):
            share = (dual.upper[group].sum() - total) / (dual.upper - dual.lower)[group].sum()
            offsets[k] = np.nanquantile(gradient[group], np.clip(share, 0, 1) if np.isfinite(share) else 0.5)
        return [(offset, offset) for offset in offsets.tolist()]


class FeatureIterate(Iterate):
    """w is a variable of its own. On unscaled data Σβφ cancels and loses half its digits, so steps are added to w."""

    w: Floats
    _row_noise: Floats | None

    def __init__(self, dual: StandardDual, beta: Floats) -> None:
        super().__init__(dual, beta)
        self.refresh()

    @property
    def gram(self) -> FeatureGram:
        return self.dual.gram  # type: ignore[return-value]

    def set_w(self, w: Floats) -> None:
        self.w, self.values = w, self.gram.features @ w if w.any() else np.zeros(self.gram.size)
        self._row_noise = None

    def adopt(self, w: Floats) -> bool:
        """Take a solver's own w if it is as good as Σβφ, whose rounding moves every residual. Says whether it was."""
        error, sizes, noise = np.abs(w - self.w), self.gram.column_sizes, self.w_noise() / 2
        in_w = np.linalg.norm(error) <= max(SAME_W * np.linalg.norm(w), noise)
        in_f = error @ sizes <= max(SAME_W * self.coarse_unit(), noise * np.linalg.norm(sizes))
        if in_w and in_f:
            self.set_w(w)
        return bool(in_w and in_f)

    def refresh(self) -> None:
        self.set_w(self.gram.weights(*self.dual.terms(self.beta)))
        self.path_length = 0.0

    def _add(self, rows: Indices, step: Floats) -> None:
        self.set_w(self.w + self.gram.weights(rows, step))

    def _scale(self, rows: Indices | slice, times: float) -> None:
        super()._scale(rows, times)
        self.w = times * self.w
        self._row_noise = None if self._row_noise is None else times * self._row_noise[rows]

    def move_with(self, variables: Indices, beta: Floats, w: Floats, path_length: float) -> None:
        """Set β on some variables, and the w that the steps to it have made."""
        self.beta[variables] = beta
        if self._is_due_for_refresh(path_length):
            self.refresh()
        else:
            self.set_w(w)
        self.flatten()

    def flatten(self) -> None:
        """Make w zero if each entry is only rounding. Where w = 0 is optimal, steps would shrink that for ever."""
        if self.is_flat():
            noises = 2 * ROUNDING * self.gram.absolute_weights(self.dual.by_row(self.beta))
            if (np.abs(self.w) <= noises).all():
                self.set_w(np.zeros(len(self.w)))

    def round_off(self, variables: Indices, beta: Floats) -> None:
        self.beta[variables] = beta

    def row_noise(self) -> Floats:
        if self._row_noise is None:
            self._row_noise = ROUNDING * self.gram.absolute_values(self.w)
        if not self.is_flat():
            return self._row_noise
        # A w that is only the rounding of Σβφ cannot tell targets apart that differ by less than it moves f.
        blur: Floats = np.minimum(self.w_noise() * self.gram.magnitude, ROUNDING * self.dual.unit)
        return self._row_noise + blur

    def squared_norm(self) -> float:
        return float(self.w @ self.w)

    def is_flat(self, leeway: float = 1.0) -> bool:
        limit, unit = math.sqrt(self.squared_norm()) / leeway, self.dual.unit
        if limit > self.w_noise() or limit > self._usual_w_noise():
            return False
        # With a huge C the rounding in Σβφ can exceed a w that is plain to see in f.
        return not unit or bool(np.abs(self.w) @ self.gram.column_sizes <= ROUNDING_LIMIT * unit)

    def is_past_float64(self) -> bool:
        return False

    def w_error(self, claim: Claim) -> WError:
        return stationarity.of_features(self.dual, self.gram, self.w, self.w_noise(), claim)

    def distance_to(self, other: Self) -> float:
        return float(np.linalg.norm(self.w - other.w))

    def working_set(self, variables: Indices, gradient: Floats, noise: Floats, careful: bool) -> WorkingSet:
        return FeatureWorkingSet(self, variables, gradient, noise, careful)

    def features(self) -> Matrix:
        return self.gram.features

    @property
    def weights(self) -> Floats:
        return self.w

    def largest_working_set(self, memory: float) -> int:
        block, width = super().largest_working_set(memory), len(self.w)
        return max(block, int(memory) // (64 * width)) if width < block / 8 else block


def iterate_at(dual: StandardDual, beta: Floats, budget: Budget | None = None) -> Iterate:
    """The iterate at β. If Kβ cannot be computed within the budget, that expires."""
    if isinstance(dual.gram, FeatureGram):
        return FeatureIterate(dual, beta)
    if budget is None or _can_multiply(dual, beta, budget):
        return KernelIterate(dual, beta)
    budget.expire()
    return SampledIterate(dual, beta)


def _can_multiply(dual: StandardDual, beta: Floats, budget: Budget) -> bool:
    if budget.seconds is None:
        return True
    gram, (rows, coef) = dual.gram, dual.terms(beta)
    if len(rows) < 4 * (count := 1 + TRIAL_ENTRIES // gram.size):
        return True
    gram.product(rows[:1], coef[:1])  # compiles, if need be
    began = time.perf_counter()
    gram.product(rows[:count], coef[:count])
    return (time.perf_counter() - began) * len(rows) / count < budget.remaining


def is_past_float64(dual: StandardDual, beta: Floats, unit: float) -> bool:
    """Whether Kβ is so much rounding on a typical support vector that no β of this size can be certified."""
    rows, coef = dual.terms(beta)
    reach = dual.gram.magnitude[rows] @ np.abs(coef)
    residuals = max(unit * np.abs(coef).sum(), dual.ridge @ beta**2 if dual.has_ridge else 0)
    return bool(ROUNDING * reach**2 > 4 * ROUNDING_LIMIT * residuals)
