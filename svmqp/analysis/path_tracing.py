"""The soft margin's optimum as C grows, one linear stretch at a time.

Outside a basis of points on the margin, each α is C times a fixed rate: 0 or its weight. The basis takes
up the rest so that its points stay on the margin. A stretch ends when one of its α meets a bound, and leaves,
or when another point meets the margin, and enters.

A point that depends affinely on the basis keeps its distance from the margin, so it never enters, and the
basis is never singular. Ties are settled by pivots of length zero in order of index, which cannot cycle.
The path is that of Hastie, Rosset, Tibshirani and Zhu, "The entire regularization path for the support vector
machine", 2004.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import blas

from svmqp.errors import TooLargeError
from svmqp.gram.operator import ROUNDING, factor
from svmqp.inputs import Floats, Mask, dense
from svmqp.pipeline.answer import ReadOnly
from svmqp.qp.certificate import ROUNDING_LIMIT
from svmqp.qp.dual import StandardDual
from svmqp.qp.merging import merge
from svmqp.runtime import Budget

# A path takes a few pivots a row, and its table of α has an entry for each pivot and row.
PATH_ROWS, PATH_PIVOTS = 2000, 25_000
# Relative differences this small are ties: a few hundred roundings, as a run of updates leaves behind.
TIE = 256 * ROUNDING
# An ill-conditioned basis splits a tie by more, but nothing above this share is ever taken for one.
WIDEST_TIE = 1e-10


@dataclass(frozen=True, eq=False)
class Trace(ReadOnly):
    """The optimum at each knot `C`, and who is on a bound along each stretch between two knots.

    Columns are the standard dual's variables. `w` is None unless the path was followed on explicit features.
    The last stretch goes on to `end`.
    """

    C: Floats
    alpha: Floats
    w: Floats | None
    offsets: Floats  # both ends of b's interval, in the standard dual's coordinates
    is_zero: Mask
    is_bounded: Mask
    end: float


class _Knot(NamedTuple):
    """One row of each of a trace's tables. The masks are those of the stretch that ends here."""

    C: float
    alpha: Floats
    w: Floats | None
    offsets: tuple[float, float]
    is_zero: Mask
    is_bounded: Mask


def trace(whole: StandardDual, C_max: float, budget: Budget) -> Trace:
    """The path of a soft margin's dual at C = 1, up to C_max or to where float64 runs out of digits."""
    merged = merge(whole)
    state = Pivoting(merged.dual)
    knots, end = _follow(state, C_max, budget)
    C, alpha, w, offsets, is_zero, is_bounded = map(np.array, zip(*knots, strict=True))
    is_zero, is_bounded = is_zero[1:, merged.into], is_bounded[1:, merged.into]
    caps = np.outer(C, whole.upper - whole.lower)
    alpha = alpha[:, merged.into] * merged.shares
    np.minimum(alpha, caps, out=alpha)
    for ends in (slice(None, -1), slice(1, None)):
        np.copyto(alpha[ends], 0, where=is_zero)
        np.copyto(alpha[ends], caps[ends], where=is_bounded)
    return Trace(C, alpha, w if state.is_explicit else None, offsets, is_zero, is_bounded, end)


def _follow(state: Pivoting, C_max: float, budget: Budget) -> tuple[list[_Knot], float]:
    """The optimum wherever its slope changes, and the C up to which that holds."""

    def knot(C: float, states: Floats) -> _Knot:
        w = state.w if state.is_explicit else None
        return _Knot(C, state.alpha.copy(), w, state.b_interval(states), states == 0, states > 0)

    pivots = takewhile(lambda _: not budget.expired, range(PATH_PIVOTS))
    for _ in pivots:
        if not state.improve_start():
            break
    knots = [knot(0.0, state.states)]
    for _ in pivots:
        length, variable = state.next_pivot()
        if length > 0:
            states = state.states
            step = min(length, state.next_kink(states))
            if state.C + step >= C_max * (1 - WIDEST_TIE):
                # A stretch without end is recorded up to a round distance, and read on from there.
                last = C_max if C_max < np.inf else 2 * state.C or 1.0
                state.advance(last - state.C)
                return [*knots, knot(last, states)], C_max
            state.advance(step)
            before = knots[-1]
            # Without any change, this stretch is a tie that rounding split in two.
            if max(1 - before.C / state.C, np.abs(state.alpha - before.alpha).max() / state.alpha.max()) > WIDEST_TIE:
                # Near-copies can trade their α within one rounding of C.
                knots.append(knot(max(state.C, np.nextafter(before.C, np.inf)), states))
            if not state.has_digits:
                return knots, knots[-1].C
            if step < length:
                continue
        state.pivot(variable)
    limit = f"time_limit = {budget.seconds:g} s" if budget.expired else f"{PATH_PIVOTS:,} pivots"
    raise TooLargeError(
        f"the path reached only C = {state.C:.3g} within the limit of {limit}. "
        "Lower C_max, or call solve(problem.with_C(C), start=earlier) for the values of C that you need."
    )


class Pivoting:
    """`dual` is the problem at C = 1. `values` is f − b, and each `*_slope` is a derivative in C.

    `features` has a row for each variable. Unless `is_explicit`, it is a factor of K and shares K's rounding.
    """

    def __init__(self, dual: StandardDual) -> None:
        self.dual = dual
        self.is_explicit = dual.gram.feature_count <= PATH_ROWS
        self.features = features = (
            dense(dual.gram.root(dual.rows)) if self.is_explicit else factor(dual.gram.block(dual.rows, dual.rows))
        )
        self.lengths = np.linalg.norm(features, axis=1)
        self.signs = dual.target
        self.caps = dual.upper - dual.lower
        self.C = 0.0
        self.alpha = np.zeros(dual.size)
        self.w = np.zeros(features.shape[1])
        self.values = np.zeros(dual.size)
        # As C → 0 the lighter class is bounded, and the heavier one, whose label is b, must match its weight.
        beta = self.signs * self.caps
        excess = beta.sum()
        self.is_heavy = self.signs == (1 if excess > 0 else -1)
        margins = self.signs * (features @ (beta @ features))
        farthest = np.flatnonzero(self.is_heavy)[np.argsort(-margins[self.is_heavy])]
        dual.fill(beta, farthest, -excess)
        self.rates = np.abs(beta)
        self.basis = Basis(features, int(farthest[(self.rates[farthest] > 0).argmax()]))
        self._has_stalled = False
        self._aim()

    def improve_start(self) -> bool:
        """One active-set step towards the rates with the shortest w, which hold as C → 0. False once there."""
        members = np.array(self.basis.members)
        rates, goal, caps = self.rates[members], self.alpha_slope[members], self.caps[members]
        shares = np.where((goal < 0) | (goal > caps), (goal.clip(0, caps) - rates) / (goal - rates), np.inf)
        if (share := shares.min()) < np.inf:
            self.rates[members] = _snapped((rates + share * (goal - rates)).clip(0, caps), caps, self.slope_noise)
            self._has_stalled = share == 0
            self.pivot(members[shares == share].min())
            return True
        self.rates[members] = goal
        drift, closes = self._drift()
        # The steepest point gains most, but only the first one is sure to end a run of steps that gain nothing.
        ranks = np.where(closes & self.is_heavy, 0 if self._has_stalled else -np.abs(drift), np.inf)
        rank, variable = self._first(ranks)
        if rank == np.inf:
            return False
        self._has_stalled = False
        self.pivot(variable)
        return True

    def _aim(self) -> None:
        """The slopes under this basis: w moves by the part of the others' Σβφ that the basis cannot cancel."""
        members = np.array(self.basis.members)
        slope = self.signs * self.rates
        slope[members] = 0
        slope[members[0]] = -slope.sum()
        coordinates, self.w_slope = self.basis.split(slope @ self.features)
        slope[members] -= self.basis.combination(coordinates)
        self.w_noise = 2 * ROUNDING * float(self.lengths @ np.abs(slope))
        if np.linalg.norm(self.w_slope) <= self.w_noise:
            self.w_slope[:] = 0
        self.values_slope = self.features @ self.w_slope
        self.alpha_slope = self.signs * slope
        if len(members) > 1:
            largest = np.abs(slope).max()
            error = self.w_noise / np.abs(self.basis.R.diagonal()).min()
            self.slope_noise = np.clip(error, TIE * largest, WIDEST_TIE * largest)
            self.alpha_slope = _snapped(self.alpha_slope, self.caps, self.slope_noise)
        else:
            # A lone member only balances the others, so its α is proportional to C and it never leaves.
            self.alpha_slope = _snapped(self.alpha_slope, self.caps, ROUNDING * np.abs(slope).sum()).clip(0, self.caps)
            self.alpha = self.C * self.alpha_slope

    @property
    def states(self) -> Floats:
        """α/C where that stays on a bound along this stretch, and NaN where α is free."""
        is_zero = (self.alpha == 0) & (self.alpha_slope == 0)
        is_bounded = (self.alpha == self.C * self.caps) & (self.alpha_slope == self.caps)
        return np.where(is_zero, 0, np.where(is_bounded, self.caps, np.nan))

    @property
    def has_digits(self) -> bool:
        """Whether f is still known well enough for a certificate."""
        return self.is_explicit or ROUNDING * (self.lengths @ self.alpha) * self.lengths.mean() <= ROUNDING_LIMIT

    def b_interval(self, states: Floats) -> tuple[float, float]:
        """The optimal b here, as the end of a stretch with these `states`."""
        gradient = self.dual.target - self.values
        if np.isnan(states).any():
            return (float(gradient[self.basis.members[0]]),) * 2
        low, high = self.dual.offset_intervals(self.signs * states, gradient)[0]
        return min(low, high), high

    def next_kink(self, states: Floats) -> float:
        """With no α free, the length to where an end of b's interval passes from one class to the other."""
        if np.isnan(states).any():
            return np.inf
        signs = self.signs
        lengths = [np.inf]
        can_rise = (states == 0) == (signs > 0)
        for end, side in ((1, can_rise), (-1, ~can_rise)):
            # Here f − b is proportional to C, so each class offers the line ±1 − C · slope to each end.
            positive, negative = (
                (end * self.values_slope[side & (signs == sign)]).min(initial=np.inf) for sign in (1, -1)
            )
            if 0 < (closing := end * (positive - negative)) < np.inf and 2 / closing > self.C * (1 + TIE):
                lengths.append(2 / closing - self.C)
        return float(min(lengths))

    def next_pivot(self) -> tuple[float, int]:
        """How far C can grow under this basis, and the variable that stops it."""
        members = np.array(self.basis.members)
        drift, closes = self._drift()
        gradient = self.signs - self.values
        room = self.signs * (gradient - gradient[members[0]]) * np.sign(drift)
        lengths = np.where(closes, np.where(room <= TIE, 0, room / np.abs(drift)), np.inf)
        alpha, slope, caps = self.alpha[members], self.alpha_slope[members], self.caps[members]
        to_cap = np.where(slope > caps, (self.C * caps - alpha) / (slope - caps), np.inf)
        lengths[members] = np.where(slope < 0, alpha / -slope, to_cap)
        return self._first(lengths)

    def _drift(self) -> tuple[Floats, Mask]:
        """The slope of each y·f, and the points outside the basis that it carries towards the margin."""
        anchor = self.basis.members[0]
        drift = self.signs * (self.values_slope - self.values_slope[anchor])
        noise = 2 * ROUNDING * np.linalg.norm(self.w_slope) if self.is_explicit else self.w_noise
        closes = np.where(self.rates > 0, drift, -drift) > noise * (self.lengths + self.lengths[anchor])
        closes[self.basis.members] = False
        return drift, closes

    def _first(self, ranks: Floats) -> tuple[float, int]:
        """The least rank and the first variable that has it, passing over points that only seem to drift."""
        while True:
            variable = int(ranks.argmin())
            if ranks[variable] == np.inf or variable in self.basis.members or self._is_real(variable):
                return float(ranks[variable]), variable
            ranks[variable] = np.inf

    def _is_real(self, variable: int) -> bool:
        """Whether a point's drift is more than rounding, which an ill-conditioned basis magnifies."""
        coordinates, rest = self.basis.offset(variable)
        terms = self.lengths[variable] + np.abs(self.basis.combination(coordinates)) @ self.lengths[self.basis.members]
        noise = 2 * ROUNDING * terms * np.linalg.norm(self.w_slope) + self.w_noise * np.linalg.norm(rest)
        return bool(abs(rest @ self.w_slope) > noise)

    def advance(self, length: float) -> None:
        members = self.basis.members
        moved = self.alpha[members] + length * self.alpha_slope[members]
        states = self.states[members]
        self.C += length
        self.w = self.w + length * self.w_slope
        self.values += length * self.values_slope
        self.alpha = self.C * self.alpha_slope
        if len(members) > 1:
            caps = self.C * self.caps[members]
            moved = _snapped(moved.clip(0, caps), caps, TIE * moved.max())
            self.alpha[members] = np.where(np.isnan(states), moved, self.C * states)

    def pivot(self, variable: int) -> None:
        if variable in self.basis.members:
            self.rates[variable] = 0 if self.alpha_slope[variable] < 0 else self.caps[variable]
            self.alpha[variable] = self.C * self.rates[variable]
            self.basis.remove(variable)
        else:
            self.basis.add(variable)
        self._aim()


def _snapped(values: Floats, caps: Floats, noise: float) -> Floats:
    """Values within `noise` of 0 or of their cap, put on the nearer of the two."""
    nearer = np.where(2 * values > caps, caps, 0)
    return np.where(np.abs(values - nearer) <= noise, nearer, values)


class Basis:
    """Affinely independent points. `members[0]` is the anchor, and QR has a column φ − φ(anchor) for each other.

    Working with differences removes b and the constraint Σβ = 0, and never squares the features' condition.
    """

    def __init__(self, features: Floats, anchor: int) -> None:
        self.features = features
        self.members = [anchor]
        self._factorise()

    def _factorise(self) -> None:
        anchor, *others = self.members
        self.Q, self.R = np.linalg.qr((self.features[others] - self.features[anchor]).T)

    def split(self, vector: Floats) -> tuple[Floats, Floats]:
        """The vector's coordinates in Q, and what is left. Projecting twice keeps that orthogonal."""
        first = vector @ self.Q
        rest = vector - self.Q @ first
        second = rest @ self.Q
        return first + second, rest - self.Q @ second

    def combination(self, coordinates: Floats) -> Floats:
        """One coefficient a member, summing to zero, that combines their features into Q · coordinates."""
        others = blas.dtrsv(self.R, coordinates) if len(coordinates) else coordinates
        return np.append(-others.sum(), others)

    def offset(self, variable: int) -> tuple[Floats, Floats]:
        """`split` of a point as seen from the anchor."""
        return self.split(self.features[variable] - self.features[self.members[0]])

    def add(self, variable: int) -> None:
        coordinates, rest = self.offset(variable)
        length = np.linalg.norm(rest)
        self.Q = np.vstack([self.Q.T, rest / length]).T
        self.R = np.pad(self.R, (0, 1))
        self.R[:, -1] = np.append(coordinates, length)
        self.members.append(variable)

    def remove(self, variable: int) -> None:
        place = self.members.index(variable)
        del self.members[place]
        size = len(self.members) - 1
        if place and size:
            Q, R = linalg.qr_delete(self.Q, self.R, place - 1, which="col", overwrite_qr=True, check_finite=False)
            self.Q, self.R = Q[:, :size], R[:size]
        else:
            self._factorise()
