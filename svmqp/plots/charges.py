"""What a model charges each row, as a convex function of one number u.

u is 1 − y·f in classification, y − f in regression and −f in the one-class models. A row's multiplier is a slope of
that function at its u, so the function alone gives the margins, the slack and the KKT line.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from svmqp.inputs import Floats
from svmqp.losses import EpsilonInsensitive, Hinge, Loss, Piece
from svmqp.problems import SVDD, Classification, HardMargin, NuClassification, NuRegression, Problem, Regression


@dataclass(frozen=True, eq=False)
class Charge:
    """A row of weight 1 pays `price` · `loss(u)`. A hard margin's price is infinite."""

    loss: Loss
    price: float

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
        return low, high if self.price < np.inf else np.inf

    @property
    def free_of_charge(self) -> tuple[float, float]:
        """The interval of u in which the loss is 0. It is empty if its ends are the wrong way round."""
        low = max((-piece.offset for piece in self.pieces if piece.sign < 0), default=-np.inf)
        return low, min((piece.offset for piece in self.pieces if piece.sign > 0), default=np.inf)

    def kkt_line(self, low: float, high: float, tallest: float) -> Floats:
        """The corners (u, α) of the subdifferential from u = `low` to `high`. A hard margin's rises to `tallest`."""
        if self.price == np.inf:
            return np.array([(low, 0), (self.knots[0], 0), (self.knots[0], tallest)])
        places = np.unique(np.clip([low, *corners_of(self.loss), high], low, high))
        corners = [(u, sum(_slope(piece, u, side) for piece in self.pieces)) for u in places for side in (-1, 1)]
        return np.array([(u, self.price * slope) for u, slope in dict.fromkeys(corners)])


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
