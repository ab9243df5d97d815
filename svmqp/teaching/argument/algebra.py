"""The general argument, carried out by SymPy for any number of points.

The vectors w and x are commuting symbols. That is sound because no term holds more than two of them and
the inner product is symmetric and bilinear: `w * x[i]` is w·xᵢ, and `w**2` is ‖w‖².
"""

from dataclasses import dataclass
from functools import cache
from typing import Literal

import sympy as sp

Loss = Literal["hard", "hinge", "squared_hinge"]

n = sp.Symbol("n", integer=True, positive=True)
i, j = sp.symbols("i j", integer=True)
w, b, point, t = sp.symbols("w b x t")
x, y, alpha, mu, xi, K, costs = map(sp.IndexedBase, ["x", "y", r"\alpha", r"\mu", r"\xi", "K", "C"])
C, norm = sp.Symbol("C", positive=True), sp.Symbol(r"\lVert w \rVert", positive=True)
f = sp.Symbol("f(x)", real=True)


@dataclass(frozen=True)
class Geometry:
    """The foot x − t·w of the perpendicular from x to the hyperplane, and what follows from it."""

    at_foot: sp.Expr
    step: sp.Expr
    distance: sp.Expr
    width: sp.Expr


@dataclass(frozen=True)
class KktCase:
    """What complementary slackness leaves of ξᵢ, μᵢ and yᵢf(xᵢ) for one range of αᵢ."""

    name: str
    slack: sp.Expr
    mu: sp.Expr
    margin: sp.Expr
    relation: str


@dataclass(frozen=True)
class Argument:
    """Each stage from the primal to the dual. A tuple holds the terms of a sum in reading order."""

    cost: sp.Expr
    objective: sp.Expr
    required_margin: sp.Expr
    surplus: sp.Expr
    lagrangian: tuple[sp.Expr, ...]
    grouped: sp.Expr
    gradient: dict[sp.Expr, sp.Expr]
    weights: sp.Expr
    balance: sp.Expr
    eliminated: dict[sp.Expr, sp.Expr]
    without_b: sp.Expr
    substituted: sp.Expr
    dual: sp.Expr
    upper_bound: sp.Expr
    kernel_dual: sp.Expr
    kernel_decision: sp.Expr


def geometry() -> Geometry:
    at_foot = sp.expand(w * (point - t * w) + b).subs(w**2, norm**2).subs(b, f - w * point)
    (step,) = sp.solve(at_foot, t)
    distance = sp.Abs(step) * norm
    return Geometry(at_foot, step, distance, width=distance.subs(f, 1) + distance.subs(f, -1))


@cache
def argue(loss: Loss, weighted: bool) -> Argument:
    cost = costs[i] if weighted else C
    slack = 0 if loss == "hard" else xi[i]
    penalty = cost * slack ** (2 if loss == "squared_hinge" else 1)
    surplus = y[i] * (w * x[i] + b) - 1 + slack
    # A negative slack never helps the squared hinge, so only the hinge constrains ξ ≥ 0.
    summands = [penalty, -alpha[i] * surplus, -mu[i] * slack if loss == "hinge" else sp.S.Zero]
    summand = sp.Add(*summands)
    grouped = w**2 / 2 + _sum_by_variable(summand)

    gradient = {variable: grouped.diff(variable) for variable in (w, b)}
    weights = w - gradient[w] / gradient[w].diff(w)
    balance = -gradient[b]
    eliminated = {}
    if loss != "hard":
        gradient[xi[i]] = summand.diff(xi[i])
        unknown = mu[i] if loss == "hinge" else xi[i]
        eliminated[unknown] = sp.solve(gradient[xi[i]], unknown)[0]

    without_b = (w**2 / 2 + _sum_by_variable(summand.subs(eliminated))).subs(balance, 0)
    substituted = without_b.subs(w, weights)
    double_sum = sp.Sum(weights.function * weights.function.subs(i, j), (i, 1, n), (j, 1, n))
    dual = substituted.subs(weights**2, double_sum)
    return Argument(
        cost=cost,
        objective=w**2 / 2 + _total(penalty),
        required_margin=sp.S.One - slack,
        surplus=surplus,
        lagrangian=(w**2 / 2, *(_total(term) for term in summands if term != 0)),
        grouped=grouped,
        gradient=gradient,
        weights=weights,
        balance=balance,
        eliminated=eliminated,
        without_b=without_b,
        substituted=substituted,
        dual=dual,
        upper_bound=sp.solve(eliminated[mu[i]], alpha[i])[0] if mu[i] in eliminated else sp.oo,
        kernel_dual=dual.xreplace({double_sum.function: double_sum.function.subs(x[i] * x[j], K[i, j])}),
        kernel_decision=_total((weights.function * point).subs(x[i] * point, K[i, point])) + b,
    )


def kkt_cases(argument: Argument) -> list[KktCase]:
    """Settle each range of αᵢ from the signs alone: a positive multiplier makes its constraint tight."""
    p, q = sp.symbols("p q", positive=True)
    slack, surplus = sp.symbols("slack surplus", nonnegative=True)
    ranges = {"zero": sp.S.Zero, "positive": p}
    if argument.upper_bound != sp.oo:
        ranges = {"zero": sp.S.Zero, "free": C * p / (p + q), "bounded": C}

    def case(name: str, value: sp.Expr) -> KktCase:
        def in_range(expression: sp.Expr) -> sp.Expr:
            return sp.factor(expression.subs({alpha[i]: value, argument.cost: C}))

        shown = {} if value.has(p) else {alpha[i]: value.subs(C, argument.cost)}
        multiplier = argument.eliminated.get(mu[i], sp.S.Zero)
        own_slack = sp.S.Zero if in_range(multiplier).is_positive else xi[i].subs(argument.eliminated)
        margin = argument.required_margin.subs(xi[i], own_slack).subs(shown)
        excess = in_range(margin).subs(xi[i], slack) - 1 + (0 if value.is_positive else surplus)
        excess = sp.expand(excess)
        signs = {"=": excess.is_zero, "<": excess.is_negative, r"\le": excess.is_nonpositive}
        relation = next(r for r, holds in (signs | {r"\ge": excess.is_nonnegative}).items() if holds)
        return KktCase(name, own_slack.subs(shown), multiplier.subs(shown), margin, relation)

    return [case(name, value) for name, value in ranges.items()]


def _total(term: sp.Expr) -> sp.Expr:
    """The sum of a term over the points, with whatever does not depend on the point taken outside."""
    if term == 0:
        return sp.S.Zero
    outside, inside = term.as_independent(i, as_Add=False)
    return outside * sp.Sum(inside, (i, 1, n))


def _sum_by_variable(summand: sp.Expr) -> sp.Expr:
    """The sum over the points, as one sum for each primal variable and one for each remaining term."""
    groups = sp.collect(sp.expand(summand), [w, b, xi[i]], evaluate=False)
    rest = sp.Add.make_args(groups.pop(sp.S.One))
    return sp.Add(*(_total(variable * factor) for variable, factor in groups.items()), *map(_total, rest))
