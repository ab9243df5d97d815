"""The soft margin's optimum as C grows, one linear stretch at a time.

Outside a basis of points on the margin, each α is C times a fixed rate: 0 or its weight. The basis takes
up the rest so that its points stay on the margin. A stretch ends when one of its α meets a bound, and leaves,
or when another point meets the margin, and enters.

A point that depends affinely on the basis keeps its distance from the margin, so it never enters, and the
basis is never singular. Ties are settled by pivots of length zero in order of index, which cannot cycle.
"""

from __future__ import annotations

import numpy as np

from svmqp.analysis.path_basis import Basis
from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Floats, Mask
from svmqp.qp.certificate import ROUNDING_LIMIT
from svmqp.qp.dual import StandardDual

# Relative differences this small are ties: a few hundred roundings, as a run of updates leaves behind.
TIE = 256 * ROUNDING
# An ill-conditioned basis splits a tie by more, but nothing above this share is ever taken for one.
WIDEST_TIE = 1e-10


class Pivoting:
    """`dual` is the problem at C = 1. `values` is f − b, and each `*_slope` is a derivative in C.

    `features` has a row for each variable. Unless `is_explicit`, it is a factor of K and shares K's rounding.
    """

    def __init__(self, dual: StandardDual, features: Floats, is_explicit: bool) -> None:
        self.dual, self.features, self.is_explicit = dual, features, is_explicit
        self.lengths = np.linalg.norm(features, axis=1)
        self.signs, self.caps = dual.target, dual.upper - dual.lower
        self.C, self.alpha = 0.0, np.zeros(dual.size)
        self.w, self.values = np.zeros(features.shape[1]), np.zeros(dual.size)
        # As C → 0 the lighter class is bounded, and the heavier one, whose label is b, must match its weight.
        excess = self.signs @ self.caps
        self.is_heavy = self.signs == (1 if excess > 0 else -1)
        margins = self.signs * (features @ ((self.signs * self.caps) @ features))
        farthest = np.flatnonzero(self.is_heavy)[np.argsort(-margins[self.is_heavy])]
        beta = self.signs * self.caps
        dual.fill(beta, farthest, -excess)
        self.rates = np.abs(beta)
        self.basis = Basis(features, int(farthest[(self.rates[farthest] > 0).argmax()]))
        self._has_stalled = False
        self._aim()

    def improve_start(self) -> bool:
        """One active-set step towards the rates with the shortest w, which hold as C → 0. False once there."""
        members = np.array(self.basis.members)
        rates, goal, caps = self.rates[members], self.alpha_slope[members], self.caps[members]
        outside = np.flatnonzero((goal < 0) | (goal > caps))
        if len(outside):
            shares = ((goal.clip(0, caps) - rates) / (goal - rates))[outside]
            self.rates[members] = _snapped((rates + shares.min() * (goal - rates)).clip(0, caps), caps, self.reach)
            self._has_stalled = shares.min() == 0
            self.pivot(int(members[outside[shares == shares.min()]].min()))
            return True
        self.rates[members] = goal
        drift, closes = self._drift()
        # The steepest point gains most, but only the first one is sure to end a run of steps that gain nothing.
        rank, variable = self._first(
            np.where(closes & self.is_heavy, 0 if self._has_stalled else -np.abs(drift), np.inf)
        )
        if rank < np.inf:
            self._has_stalled = False
            self.pivot(variable)
        return rank < np.inf

    def _aim(self) -> None:
        """The slopes under this basis: w moves by the part of the others' pull that the basis cannot cancel."""
        signs, caps, members = self.signs, self.caps, np.array(self.basis.members)
        slope = signs * self.rates
        slope[members] = 0
        slope[members[0]] = -slope.sum()
        coordinates, self.w_slope = self.basis.split(slope @ self.features)
        slope[members] -= self.basis.combination(coordinates)
        self.w_noise = 2 * ROUNDING * float(self.lengths @ np.abs(slope))
        if np.linalg.norm(self.w_slope) <= self.w_noise:
            self.w_slope[:] = 0
        self.values_slope = self.features @ self.w_slope
        self.alpha_slope = signs * slope
        self.reach = ROUNDING * float(np.abs(slope).sum())
        if len(members) > 1:
            largest, error = np.abs(slope).max(), self.w_noise / np.abs(self.basis.R.diagonal()).min()
            self.reach = float(np.clip(error, TIE * largest, WIDEST_TIE * largest))
        self.alpha_slope[members] = _snapped(self.alpha_slope[members], caps[members], self.reach)
        if len(members) == 1:
            # A lone member only balances the others, so its α is proportional to C and it never leaves.
            self.alpha_slope = self.alpha_slope.clip(0, caps)
            self.alpha = self.C * self.alpha_slope

    @property
    def states(self) -> Floats:
        """α/C where that stays on a bound along this stretch, and NaN where α is free."""
        caps = self.caps
        is_zero = (self.alpha == 0) & (self.alpha_slope == 0)
        is_bounded = (self.alpha == self.C * caps) & (self.alpha_slope == caps)
        return np.where(is_zero, 0, np.where(is_bounded, caps, np.nan))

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
        signs, lengths = self.signs, [np.inf]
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
        signs, members = self.signs, np.array(self.basis.members)
        drift, closes = self._drift()
        room = (1 - signs * (self.values - self.values[members[0]] + signs[members[0]])) * np.sign(drift)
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
        reach = self.lengths[variable] + np.abs(self.basis.combination(coordinates)) @ self.lengths[self.basis.members]
        noise = 2 * ROUNDING * reach * np.linalg.norm(self.w_slope) + self.w_noise * np.linalg.norm(rest)
        return bool(abs(rest @ self.w_slope) > noise)

    def advance(self, length: float) -> None:
        members = self.basis.members
        moved = self.alpha[members] + length * self.alpha_slope[members]
        states = self.states[members]
        self.C += length
        self.w, self.values = self.w + length * self.w_slope, self.values + length * self.values_slope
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


def _snapped(values: Floats, caps: Floats, reach: float) -> Floats:
    """Values within reach of 0 or of their cap, put on the nearer of the two."""
    nearer = np.where(2 * values > caps, caps, 0)
    return np.where(np.abs(values - nearer) <= reach, nearer, values)
