"""What a solution's model charges each row, as a convex function of one number u.

u is 1 − y·f in classification, y − f in regression and −f in the one-class models. A row's multiplier is a slope of
that function at its u, so the function alone gives the margins, the slack and the KKT line.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from svmqp import losses
from svmqp.inputs import Floats
from svmqp.losses import Loss, Piece
from svmqp.problems import Classification, HardMargin, Regression, SoftMargin
from svmqp.solution import Solution


@dataclass(frozen=True, eq=False)
class Charge:
    """Row i pays `price` · `weights[i]` · `loss(u[i])`, where u = `targets` − `signs` · f.

    A hard margin's price is infinite. `price_name` is what the legend calls the price.
    """

    solution: Solution
    loss: Loss
    price: float
    price_name: str
    weights: Floats
    targets: Floats
    signs: Floats
    u_name: str

    @property
    def u(self) -> Floats:
        return self.targets - self.signs * self.solution.decision

    @property
    def pieces(self) -> list[Piece]:
        return list(self.loss.with_numbers(float).pieces)

    @property
    def multipliers(self) -> Floats:
        """Each row's signed α, per unit of its weight."""
        return self.signs * self.solution.dual_coef / np.where(self.weights > 0, self.weights, 1)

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

    @property
    def shortfalls(self) -> Floats:
        """The least change in f that would leave each row with nothing to pay, if any would."""
        low, high = self.free_of_charge
        has_slack = (self.solution.slack > 0) & (low <= high)
        return np.where(has_slack, self.signs * (self.u - np.clip(self.u, low, high)), 0)

    def kkt_line(self, low: float, high: float) -> Floats:
        """The corners (u, α) of the subdifferential from u = `low` to `high`, for a finite price."""
        places = np.unique(np.clip([low, *corners_of(self.loss), high], low, high))
        corners = [(u, sum(_slope(piece, u, side) for piece in self.pieces)) for u in places for side in (-1, 1)]
        return np.array([(u, self.price * slope) for u, slope in dict.fromkeys(corners)])


def corners_of(loss: Loss) -> Floats:
    """The u at which the loss changes its formula."""
    pieces = loss.with_numbers(float).pieces
    starts = [piece.sign * piece.offset for piece in pieces]
    ends = [piece.sign * (piece.offset + piece.cap * piece.ridge) for piece in pieces if piece.cap < np.inf]
    return np.unique(np.array(starts + ends, float))


def _slope(piece: Piece, u: float, side: int) -> float:
    """The piece's derivative from the left or from the right."""
    excess = piece.sign * u - piece.offset
    if piece.ridge:
        return float(piece.sign * np.clip(excess / piece.ridge, 0, piece.cap))
    return float(piece.sign * piece.cap if excess > 0 or (excess == 0 and side == piece.sign) else 0)


def charge_of(solution: Solution) -> Charge:
    problem, ones = solution.problem, np.ones(solution.problem.size)
    weights, name = problem.sample_weight, "C" if "C" in problem.parameters else "cap"
    loss: Loss = losses.Hinge()
    if isinstance(problem, SoftMargin) and problem.loss != "hinge":
        loss = losses.SquaredHinge()
    if isinstance(problem, Regression):
        loss = losses.EpsilonInsensitive(solution.epsilon)
        return Charge(solution, loss, solution.C, name, weights, problem.y, ones, "y − f(x)")
    if isinstance(problem, HardMargin):
        return Charge(solution, loss, np.inf, name, np.sign(weights), ones, problem.signs, "1 − y·f(x)")
    if isinstance(problem, Classification):
        return Charge(solution, loss, solution.C, name, weights, ones, problem.signs, "1 − y·f(x)")
    price = float((solution.alpha + solution.mu).sum() / weights.sum())
    return Charge(solution, loss, price, name, weights, 0 * ones, ones, "−f(x)")
