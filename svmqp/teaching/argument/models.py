"""Each model's primal in symbols. Everything else in its derivation is computed from this."""

import math
from dataclasses import dataclass

import sympy as sp

from svmqp.gram.exact import decimal_fraction
from svmqp.losses import Piece
from svmqp.problems import (
    SVDD,
    EpsilonRegression,
    HardMargin,
    LossRegression,
    NuClassification,
    NuRegression,
    OneClass,
    Problem,
    SoftMargin,
)
from svmqp.teaching.argument import symbols
from svmqp.teaching.argument.symbols import C, S, b, centre, epsilon, i, indexed, n, nu, point, rho, w, x, y
from svmqp.teaching.worked.example import is_weighted, loss_of


@dataclass(frozen=True)
class Limit:
    """A constraint at each point: left ≥ right if `sense` is +1, and left ≤ right if it is −1.

    It may give way by a slack ≥ 0 at `price` a unit, and by another at `square_price` times its square. A price
    of ∞ means no such slack. `mark` tells its letters from those of the model's other limits.
    """

    left: sp.Expr
    sense: int
    right: sp.Expr
    price: sp.Expr = sp.oo
    square_price: sp.Expr = sp.oo
    mark: str = ""

    @property
    def multiplier(self) -> sp.Expr:
        return indexed("alpha", self.mark)

    @property
    def slack(self) -> sp.Expr:
        return sp.S.Zero if self.price == sp.oo else indexed("xi", self.mark)

    @property
    def slack_multiplier(self) -> sp.Expr:
        return sp.S.Zero if self.price == sp.oo else indexed("mu", self.mark)

    @property
    def squared_slack(self) -> sp.Expr:
        """It needs no sign constraint: a negative one would cost more than none, and tighten the limit."""
        return sp.S.Zero if self.square_price == sp.oo else indexed("zeta" if self.slack else "xi", self.mark)

    @property
    def penalties(self) -> list[sp.Expr]:
        pairs = (self.price, self.slack), (self.square_price, self.squared_slack**2)
        return [price * amount for price, amount in pairs if amount]

    @property
    def room(self) -> sp.Expr:
        """What the constraint says is ≥ 0."""
        return self.sense * (self.left - self.right) + self.slack + self.squared_slack


@dataclass(frozen=True)
class Model:
    """minimise Σ head + the limits' penalties, over `vector`, `scalars` and the slacks. `name` picks the wording."""

    name: str
    head: tuple[sp.Expr, ...]
    scalars: tuple[sp.Expr, ...]
    limits: tuple[Limit, ...]
    decision: sp.Expr
    side: sp.Expr = sp.S.One
    vector: sp.Expr = w
    pieces: tuple[Piece, ...] = ()

    @property
    def net(self) -> sp.Expr:
        """The letter for the signed sum of a point's multipliers."""
        return symbols.beta[i] if self.name.endswith("regression") else symbols.alpha[i]


def hard_margin(intercept: bool) -> Model:
    scalars = (b,) * intercept
    limit = Limit(y[i] * (w * x[i] + sum(scalars)), +1, sp.S.One)
    return Model("hard", (w**2 / 2,), scalars, (limit,), w * point + sum(scalars), y[i])


def model_of(problem: Problem) -> Model:
    weighted, offset = is_weighted(problem), (b,) * problem.intercept
    cost, weight, count = (symbols.costs[i], symbols.weights[i], S) if weighted else (C, sp.S.One, n)
    f, decision, half_norm = w * x[i] + sum(offset), w * point + sum(offset), w**2 / 2
    tube = Limit(y[i] - f, -1, epsilon, cost), Limit(f - y[i], -1, epsilon, cost, mark="*")
    match problem:
        case HardMargin():
            return hard_margin(problem.intercept)
        case NuClassification():
            limit = Limit(y[i] * f, +1, rho, weight)
            return Model("nu", (half_norm, -nu * count * rho), (b, rho), (limit,), decision, y[i])
        case OneClass():
            return Model("one_class", (half_norm, nu * count * b), (b,), (Limit(f, +1, sp.S.Zero, weight),), decision)
        case SVDD():
            R2 = symbols.squared_radius
            limit = Limit((x[i] - centre) ** 2, -1, R2, weight / (nu * count))
            return Model("svdd", (R2,), (R2,), (limit,), R2 - (point - centre) ** 2, vector=centre)
        case EpsilonRegression():
            return Model("epsilon_regression", (half_norm,), offset, tube, decision)
        case NuRegression():
            return Model("nu_regression", (half_norm, C * nu * count * epsilon), (b, epsilon), tube, decision)

    assert isinstance(problem, SoftMargin | LossRegression)
    pieces = problem.loss_function.with_numbers(decimal_fraction).pieces
    is_classifier = isinstance(problem, SoftMargin)
    is_plain = is_classifier and len(pieces) == 1 and pieces[0].sign > 0
    limits = []
    for k, piece in enumerate(pieces, 1):
        # sign·u ≤ offset + slack, where u = 1 − y·f or y − f.
        sign, shift = piece.sign, sp.sympify(piece.offset)
        left, sense, right = (y[i] * f, sign, 1 - sign * shift) if is_classifier else (sign * (y[i] - f), -1, shift)
        price = cost * sp.sympify(piece.cap) if piece.cap < math.inf else sp.oo
        square_price = cost / (2 * sp.sympify(piece.ridge)) if piece.ridge else sp.oo
        limits.append(Limit(left, sense, right, price, square_price, "" if is_plain else f"({k})"))
    name = (loss_of(problem) or "loss") if is_classifier else "loss_regression"
    return Model(name, (half_norm,), offset, tuple(limits), decision, y[i] if is_classifier else sp.S.One, w, pieces)
