"""What a model charges each row, as a convex function of one number u.

u is 1 − y·f in classification, y − f in regression and −f in the one-class models. A row's multiplier is a slope of
that function at its u, so the function alone gives the margins, the slack and the KKT line.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from svmqp.inputs import Floats
from svmqp.losses import EpsilonInsensitive, Hinge, HuberHinge, Loss, Piece, SquaredHinge
from svmqp.problems import SVDD, Classification, HardMargin, NuClassification, NuRegression, Problem, Regression

# A point this close to the KKT line, as a share of each axis, is on it.
SAME = 1e-6


@dataclass(frozen=True, eq=False)
class Charge:
    """A row of weight 1 pays `price` · `loss(u)`. A hard margin's price is infinite.

    The price is NaN where only the margins are known, and not what it costs to cross them.
    """

    loss: Loss
    price: float

    @property
    def is_priced(self) -> bool:
        return not np.isnan(self.price)

    @property
    def pieces(self) -> tuple[Piece, ...]:
        return pieces_of(self.loss)

    @property
    def knots(self) -> Floats:
        """The u at which a piece begins to charge. These are the margins, or the edges of a tube."""
        return np.unique(np.array([piece.sign * piece.offset + 0.0 for piece in self.pieces], float))

    @property
    def slopes(self) -> tuple[float, float]:
        """The range of the loss's slope, and so of α in units of the price."""
        low, high = (sum(piece.sign * piece.cap for piece in self.pieces if piece.sign == sign) for sign in (-1, 1))
        return (low and -np.inf, np.inf) if self.price == np.inf else (low, high)

    @property
    def free_of_charge(self) -> tuple[float, float]:
        """The interval of u in which the loss is 0. It is empty if its ends are the wrong way round."""
        low = max((-piece.offset for piece in self.pieces if piece.sign < 0), default=-np.inf)
        return low, min((piece.offset for piece in self.pieces if piece.sign > 0), default=np.inf)

    def kkt_line(self, low: float, high: float, tallest: float) -> Floats:
        """The corners (u, α) of the subdifferential from u = `low` to `high`. A hard margin's rises to `tallest`."""
        if self.price == np.inf:  # each piece is a wall
            walls = {piece.sign: piece.sign * piece.offset for piece in self.pieces}
            left = [(walls[-1], -tallest), (walls[-1], 0)] if -1 in walls else [(low, 0)]
            return np.array([*left, (walls[1], 0), (walls[1], tallest)])
        places = np.unique(np.clip([low, *corners_of(self.loss), high], low, high))
        corners = [(u, sum(_slope(piece, u, side) for piece in self.pieces)) for u in places for side in (-1, 1)]
        return np.array([(u, self.price * slope) for u, slope in dict.fromkeys(corners)])

    def explains(self, u: Floats, alpha: Floats) -> bool:
        """Whether each α is the price times a slope of the loss at its u, for a finite price."""
        step = SAME * (np.abs(u).max() or 1)
        low, high = (self.price * (self.loss(u + 2 * d) - self.loss(u + d)) / d for d in (-step, step))
        doubt = SAME * np.abs(alpha).max()
        return bool(((low - doubt <= alpha) & (alpha <= high + doubt)).all())


def pieces_of(loss: Loss) -> tuple[Piece, ...]:
    return tuple(Piece(piece.sign, float(piece.offset), float(piece.cap), float(piece.ridge)) for piece in loss.pieces)


def corners_of(loss: Loss) -> Floats:
    """The u at which the loss changes its formula."""
    pieces = pieces_of(loss)
    starts = [piece.sign * piece.offset for piece in pieces]
    ends = [piece.sign * (piece.offset + piece.cap * piece.ridge) for piece in pieces if piece.cap < np.inf]
    return np.unique(np.array(starts + ends, float))


def _slope(piece: Piece, u: float, side: int) -> float:
    """The piece's derivative from the left or from the right."""
    excess = piece.sign * u - piece.offset
    if piece.ridge:
        return float(piece.sign * np.clip(excess / piece.ridge, 0, piece.cap))
    return float(piece.sign * piece.cap if excess > 0 or (excess == 0 and side == piece.sign) else 0)


def sides_of(problem: Problem) -> Floats:
    """How fast each row's u falls as f rises."""
    return problem.signs if isinstance(problem, Classification) else np.ones(problem.size)


def u_of(problem: Problem, decision: Floats) -> Floats:
    level = problem.y if isinstance(problem, Regression) else isinstance(problem, Classification)
    return np.asarray(level - sides_of(problem) * decision)


def weights_of(problem: Problem) -> Floats:
    """What multiplies each row's price. The hard margin takes no notice of weights."""
    return np.ones(problem.size) if isinstance(problem, HardMargin) else problem.sample_weight


def stock_charge(problem: Problem, alpha: Floats, epsilon: float) -> Charge:
    """A built-in model's charge. A ν model's follows from its answer: `alpha`, or the tube's `epsilon`."""
    if isinstance(problem, HardMargin):
        return Charge(Hinge(), np.inf)
    if isinstance(problem, NuClassification | SVDD):  # Σα is ν times the sum of the caps
        return Charge(Hinge(), float(alpha.sum()) / (problem.nu * problem.total_weight))
    if isinstance(problem, NuRegression):
        return Charge(EpsilonInsensitive(epsilon), problem.C)
    return Charge(getattr(problem, "loss_function", Hinge()), getattr(problem, "C", 1.0))


def stated_charge(problem: Problem) -> Charge | None:
    """The charge that a user's standard dual states, if it is the same for each unit of every row's cost."""
    dual, count = problem.standard_dual, np.count_nonzero(problem.has_weight)
    is_even = (np.bincount(dual.rows, minlength=problem.size) == problem.has_weight * dual.size / count).all()
    if len(dual.groups) > 1 or dual.may_be_unbounded or not is_even:
        return None
    price = getattr(problem, "C", 1.0)
    sides, costs = sides_of(problem)[dual.rows], price * problem.sample_weight[dual.rows]
    kinks = u_of(problem, np.zeros(problem.size))[dual.rows] - sides * dual.level - sides * dual.shift
    ends = np.sort([sides * dual.lower, sides * dual.upper], axis=0) / costs
    table = np.vstack([kinks, ends, dual.ridge * costs]).T[dual.rows.argsort(kind="stable")].reshape(count, -1, 4)
    if not np.allclose(table, table[0], SAME, 0) or not ends.any():
        return None
    parts = [_one_sided(high, ridge, kink) for kink, _, high, ridge in table[0] if high]
    parts += [_one_sided(-low, ridge, -kink).mirrored() for kink, low, _, ridge in table[0] if low]
    return Charge(sum(parts[1:], parts[0]), price)


def _one_sided(cap: float, ridge: float, offset: float) -> Loss:
    """The piece with these numbers, as a loss that has a name."""
    loss: Loss = SquaredHinge() if cap == np.inf else HuberHinge(cap * ridge) if ridge else Hinge()
    factor, loss = 1 / (2 * ridge) if cap == np.inf else cap, loss.shifted(offset) if offset else loss
    return loss if factor == 1 else factor * loss
