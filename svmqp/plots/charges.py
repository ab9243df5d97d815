"""What a model charges each row, as a convex function of one number u.

u is 1 − y·f in classification, y − f in regression and −f in the one-class models. A row's multiplier is a slope of
that function at its u, so the function alone gives the margins, the slack and the KKT line.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import astuple

import numpy as np

from svmqp.inputs import Data, Floats
from svmqp.losses import EpsilonInsensitive, Hinge, Loss, Piece
from svmqp.problems import SVDD, Classification, HardMargin, NuClassification, NuRegression, Problem, Regression

# A point this close to the KKT line, as a share of each axis, is on it.
SAME = 1e-6


class Charge:
    """A row of weight 1 pays `price` times the loss that is the sum of `pieces`.

    A hard margin's price is infinite. It is NaN where only the margins are known, and not what it costs to cross them.
    `knots` are the u at which a piece begins: the margins, or the edges of a tube. `corners` are all the u at which
    the loss changes its formula. It is 0 on the interval `free_of_charge`, unless its ends are in the wrong order.
    """

    def __init__(self, pieces: Iterable[Piece], price: float, name: str) -> None:
        self.pieces = list(pieces)
        self.price = price
        self.name = name
        self.is_priced = not np.isnan(price)
        signs, offsets, caps, ridges = np.array([astuple(piece) for piece in self.pieces], float).T
        starts = signs * offsets + 0.0
        ends = starts + signs * np.where(caps < np.inf, caps, 0) * ridges
        self.knots = np.unique(starts)
        self.corners = np.union1d(starts, ends)
        self.free_of_charge = max(starts[signs < 0], default=-np.inf), min(starts[signs > 0], default=np.inf)
        # The range of the loss's slope, and so of α in units of the price.
        if price == np.inf:
            caps[:] = np.inf
        self.slopes = -sum(caps[signs < 0]), sum(caps[signs > 0])

    @classmethod
    def of(cls, loss: Loss, price: float = 1.0) -> Charge:
        return cls(loss.pieces, price, repr(loss))

    def loss(self, u: Floats) -> Floats:
        return sum((piece(u) for piece in self.pieces), 0 * u)

    def slope(self, u: Floats, side: int) -> Floats:
        """The loss's derivative from the left (−1) or from the right (+1)."""
        total = np.zeros(len(u))
        for piece in self.pieces:
            sign, offset, cap, ridge = map(float, astuple(piece))
            excess = sign * u - offset
            total += sign * ((excess / ridge).clip(0, cap) if ridge else cap * np.heaviside(excess, side == sign))
        return total

    def kkt_line(self, low: Data, high: Data, tallest: float) -> tuple[Floats, Floats]:
        """The corners (u, α) of the subdifferential from u = `low` to `high`. A hard margin's rises to `tallest`."""
        price = self.price
        if price == np.inf:
            low, high = np.clip([low, high], *self.free_of_charge)
            price = tallest
        u = np.unique(np.clip([low, *self.corners, high], low, high))
        return u.repeat(2), price * np.c_[self.slope(u, -1), self.slope(u, 1)].ravel()

    def explains(self, u: Floats, alpha: Floats) -> bool:
        """Whether each α is the price times a slope of the loss at its u, for a finite price."""
        step = SAME * (abs(u).max() or 1)
        nearest = alpha.clip(self.price * self.slope(u - step, -1), self.price * self.slope(u + step, 1))
        return bool(abs(alpha - nearest).max() <= SAME * abs(alpha).max())


def sides_of(problem: Problem) -> Floats:
    """How fast each row's u falls as f rises."""
    return problem.signs if isinstance(problem, Classification) else np.ones(problem.size)


def u_of(problem: Problem, decision: Floats | float) -> Floats:
    level = problem.y if isinstance(problem, Regression) else isinstance(problem, Classification)
    return np.asarray(level - sides_of(problem) * decision)


def stock_charge(problem: Problem, alpha: Data, epsilon: float) -> Charge:
    """A built-in model's charge. A ν model's follows from its answer: `alpha`, or the tube's `epsilon`."""
    price = getattr(problem, "C", 1.0)
    if isinstance(problem, HardMargin):
        price = np.inf
    if isinstance(problem, NuClassification | SVDD):  # Σα is ν times the sum of the caps
        price = np.sum(alpha) / (problem.nu * problem.total_weight)
    if isinstance(problem, NuRegression):
        return Charge.of(EpsilonInsensitive(epsilon), price)
    return Charge.of(getattr(problem, "_loss_function", Hinge()), price)


def stated_charge(problem: Problem) -> Charge | None:
    """The charge that a user's standard dual states, if it is the same for each unit of every row's cost."""
    dual = problem.standard_dual
    rows = dual.rows
    count = np.count_nonzero(problem.has_weight)
    is_even = all(np.bincount(rows, minlength=problem.size) == problem.has_weight * dual.size / count)
    if len(dual.groups) > 1 or dual.may_be_unbounded or not is_even:
        return None
    price = getattr(problem, "C", 1.0)
    sides = sides_of(problem)[rows]
    costs = price * problem.sample_weight[rows]
    kinks = u_of(problem, 0)[rows] - sides * dual.level - sides * dual.shift
    ends = np.sort([sides * dual.lower, sides * dual.upper], axis=0) / costs
    table = np.c_[kinks, ends.T, dual.ridge * costs][rows.argsort(kind="stable")].reshape(count, -1, 4)
    if not np.allclose(table, table[0], SAME, 0) or not ends.any():
        return None
    pieces = [Piece(1, kink, high, ridge) for kink, _, high, ridge in table[0] if high]
    pieces += [Piece(-1, -kink, -low, ridge) for kink, low, _, ridge in table[0] if low]
    return Charge(pieces, price, "the loss that its dual states")
