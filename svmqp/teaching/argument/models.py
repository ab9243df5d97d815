"""Each model's primal in symbols. Everything else in its derivation is computed from this.

The vectors w, c and x are commuting symbols. That is sound because no term holds more than two of them and
the inner product is symmetric and bilinear: `w * x[i]` is w·xᵢ, and `w**2` is ‖w‖².
"""

from dataclasses import dataclass

import sympy as sp

from svmqp.errors import InputError
from svmqp.gram.exact import decimal_fraction
from svmqp.losses import Hinge, SquaredHinge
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
    lineage,
)

n = sp.Symbol("n", integer=True, positive=True)
i, j = sp.symbols("i j", integer=True)
w, centre, point, b, rho, epsilon, squared_radius, u = sp.symbols(r"w c x b \rho \varepsilon R^2 u")
C, nu, S = sp.symbols(r"C \nu S", positive=True)
x, y, K, costs, weights = sp.symbols("x y K C s", cls=sp.IndexedBase)
PARAMETERS = {"C": C, "nu": nu, "epsilon": epsilon}

_TEXTBOOK_LOSSES: dict[object, str] = {Hinge(): "hinge", SquaredHinge(): "squared_hinge"}


def indexed(letter: str, mark: str = "") -> sp.Indexed:
    """A Greek letter for each point, such as αᵢ or αᵢ*."""
    return sp.IndexedBase(f"\\{letter}" + (f"^{{{mark}}}" if mark else ""))[i]


def require_model(problem: object, caller: str) -> None:
    if not isinstance(problem, Problem):
        raise InputError(
            f"{caller} needs a problem, such as HardMargin(X, y) or SoftMargin(X, y), not {type(problem).__name__}."
            + " Pass its .problem." * hasattr(problem, "problem")
        )
    lineage.require_stock(problem, caller)


def loss_of(problem: Problem) -> str | None:
    """Which of the textbook's three classifiers this is, if any."""
    if isinstance(problem, SoftMargin):
        return _TEXTBOOK_LOSSES.get(problem._loss_function)
    return "hard" if isinstance(problem, HardMargin) else None


def is_weighted(problem: Problem) -> bool:
    return not isinstance(problem, HardMargin) and any(problem.sample_weight != 1)


def cost_symbol(problem: Problem, point: object = "i") -> str:
    return f"C_{point}" if is_weighted(problem) else "C"


@dataclass(frozen=True)
class Constraint:
    """A constraint at each point: left ≥ right if `sense` is +1, and left ≤ right if it is −1.

    It may give way by a slack ≥ 0 at `price` a unit, and by another at `square_price` times its square. A price
    of ∞ means no such slack, whose letter is then 0. `mark` tells its letters from those of the other constraints.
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
    def surplus(self) -> sp.Expr:
        """What the constraint says is ≥ 0."""
        return self.sense * (self.left - self.right) + self.slack + self.squared_slack

    @property
    def products(self) -> list[sp.Expr]:
        """Each multiplier times what it keeps ≥ 0. They are subtracted in the Lagrangian, and are 0 at the optimum."""
        return [*filter(None, [self.multiplier * self.surplus, self.slack_multiplier * self.slack])]


@dataclass(frozen=True)
class Model:
    """minimise Σ head + the constraints' penalties, over `vector`, `scalars` and the slacks. `name` picks the wording.

    `side` is yᵢ in a classifier, and otherwise 1.
    """

    name: str
    head: tuple[sp.Expr, ...]
    scalars: tuple[sp.Expr, ...]
    constraints: tuple[Constraint, ...]
    decision: sp.Expr
    side: sp.Expr = sp.S.One
    vector: sp.Expr = w

    @property
    def net(self) -> sp.Expr:
        """The letter for the signed sum of a point's multipliers."""
        return indexed("beta" if self.name.endswith("regression") else "alpha")

    @property
    def slacks(self) -> list[sp.Expr]:
        return [slack for each in self.constraints for slack in (each.slack, each.squared_slack) if slack]


def hard_margin(intercept: bool) -> Model:
    offset = (b,) * intercept
    margin = Constraint(y[i] * (w * x[i] + sum(offset)), +1, sp.S.One)
    return Model("hard", (w**2 / 2,), offset, (margin,), w * point + sum(offset), y[i])


def pieces_of(problem: Problem) -> list[tuple[int, sp.Expr, sp.Expr, sp.Expr]]:
    """The sign, offset and cap of each piece of the model's loss, and the price of its squared slack."""
    if not isinstance(problem, SoftMargin | LossRegression):
        return []
    pieces = problem._loss_function._with_numbers(decimal_fraction).pieces
    return [sp.sympify((p.sign, p.offset, p.cap, 1 / sp.sympify(2 * p.ridge) if p.ridge else sp.oo)) for p in pieces]


def model_of(problem: Problem) -> Model:
    cost, weight, count = (costs[i], weights[i], S) if is_weighted(problem) else (C, sp.S.One, n)
    offset = (b,) * problem.intercept
    f = w * x[i] + sum(offset)
    decision = w * point + sum(offset)
    half_norm = w**2 / 2
    tube = Constraint(y[i] - f, -1, epsilon, cost), Constraint(f - y[i], -1, epsilon, cost, mark="*")
    match problem:
        case HardMargin():
            return hard_margin(problem.intercept)
        case NuClassification():
            margin = Constraint(y[i] * f, +1, rho, weight)
            return Model("nu", (half_norm, -nu * count * rho), (b, rho), (margin,), decision, y[i])
        case OneClass():
            inlier = Constraint(f, +1, sp.S.Zero, weight)
            return Model("one_class", (half_norm, nu * count * b), (b,), (inlier,), decision)
        case SVDD():
            R2 = squared_radius
            inlier = Constraint((x[i] - centre) ** 2, -1, R2, weight / (nu * count))
            return Model("svdd", (R2,), (R2,), (inlier,), R2 - (point - centre) ** 2, vector=centre)
        case EpsilonRegression():
            return Model("epsilon_regression", (half_norm,), offset, tube, decision)
        case NuRegression():
            return Model("nu_regression", (half_norm, C * nu * count * epsilon), (b, epsilon), tube, decision)

    pieces = pieces_of(problem)
    is_classifier = isinstance(problem, SoftMargin)
    constraints = []
    for k, (sign, shift, *prices) in enumerate(pieces, 1):
        # sign·u ≤ shift + slack, where u = 1 − y·f or y − f.
        left, sense, right = (y[i] * f, sign, 1 - sign * shift) if is_classifier else (sign * (y[i] - f), -1, shift)
        price, square_price = (each if each == sp.oo else cost * each for each in prices)
        mark = "" if is_classifier and len(pieces) == 1 and sign > 0 else f"({k})"
        constraints.append(Constraint(left, sense, right, price, square_price, mark))
    if is_classifier:
        return Model(loss_of(problem) or "loss", (half_norm,), offset, tuple(constraints), decision, y[i])
    return Model("loss_regression", (half_norm,), offset, tuple(constraints), decision)
