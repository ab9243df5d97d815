"""From a primal to its dual, carried out by SymPy for any number of points."""

from dataclasses import dataclass
from functools import lru_cache

import sympy as sp

from svmqp.teaching.argument.models import Limit, Model
from svmqp.teaching.argument.symbols import K, b, f, i, j, n, norm, point, t, total, w, x

# The terms of a sum, in reading order.
Terms = tuple[sp.Expr, ...]


@dataclass(frozen=True)
class Geometry:
    """The foot x − t·w of the perpendicular from x to the hyperplane, and what follows from it."""

    at_foot: sp.Expr
    step: sp.Expr
    distance: sp.Expr
    width: sp.Expr


@dataclass(frozen=True)
class Condition:
    """The derivative of L in a variable, and the equation left = right that says it vanishes."""

    variable: sp.Expr
    derivative: sp.Expr
    left: sp.Expr
    right: sp.Expr


@dataclass(frozen=True)
class Argument:
    """Each stage from the primal to the dual.

    `net` is the value of the model's letter for a point's signed multipliers. L is linear in the variables of
    `sums` and `caps`, and strictly convex in those of `minimisers`, of which the vector is the first.
    The dual objective is Σ gains + curvature·‖vector‖² + Σ ridges.
    """

    model: Model
    objective: Terms
    lagrangian: Terms
    net: sp.Expr
    grouped: Terms
    sums: tuple[Condition, ...]
    caps: tuple[Condition, ...]
    remaining: Terms
    minimisers: tuple[Condition, ...]
    gains: Terms
    curvature: sp.Expr
    ridges: Terms

    @property
    def vector(self) -> sp.Expr:
        return self.minimisers[0].right

    @property
    def coefficient(self) -> sp.Expr:
        """Of xᵢ in the vector."""
        return self.vector.function / x[i]

    @property
    def substituted(self) -> Terms:
        return (*self.gains, self.curvature * self.vector**2, *self.ridges)

    def dual(self, *, kernel: bool) -> Terms:
        gains = (gain.xreplace({x[i] ** 2: K[i, i]}) if kernel else gain for gain in self.gains)
        return (*gains, self.curvature * self._squared_norm(K[i, j] if kernel else x[i] * x[j]), *self.ridges)

    @property
    def kernel_decision(self) -> sp.Expr:
        vector = self.model.vector
        products = {
            vector**2: self._squared_norm(K[i, j]),
            vector * point: total(self.coefficient * K[i, point]),
            point**2: K[point, point],
        }
        terms = (term.as_coeff_Mul() for term in sp.Add.make_args(sp.expand(self.model.decision)))
        return sp.Add(*(number * products.get(rest, rest) for number, rest in terms))

    def _squared_norm(self, product: sp.Expr) -> sp.Expr:
        return sp.Sum(self.coefficient * self.coefficient.subs(i, j) * product, (i, 1, n), (j, 1, n))


@dataclass(frozen=True)
class KktCase:
    """What complementary slackness leaves of a limit for one range of its multiplier: left `relation` right."""

    name: str
    relation: int
    right: sp.Expr


def geometry() -> Geometry:
    at_foot = sp.expand(w * (point - t * w) + b).subs(w**2, norm**2).subs(b, f - w * point)
    (step,) = sp.solve(at_foot, t)
    distance = sp.Abs(step) * norm
    return Geometry(at_foot, step, distance, width=distance.subs(f, 1) + distance.subs(f, -1))


@lru_cache(maxsize=64)
def argue(model: Model) -> Argument:
    vector, limits = model.vector, model.limits
    penalties = [penalty for limit in limits for penalty in limit.penalties]
    charges = [-limit.multiplier * limit.room for limit in limits]
    charges += [-limit.slack_multiplier * limit.slack for limit in limits if limit.slack]
    head, summand = sp.Add(*model.head), sp.expand(sp.Add(*penalties, *charges))
    pull = summand.coeff(vector).coeff(x[i])
    net = sp.expand(-pull.primitive()[1] / model.side)

    def summed(term: sp.Expr) -> sp.Expr:
        """The sum over the points, with the net multiplier's letter wherever that replaces all the others."""
        ratio = sp.cancel(term / net)
        return total(term if any(ratio.has(limit.multiplier) for limit in limits) else ratio * model.net)

    def factor_of(monomial: sp.Expr) -> sp.Expr:
        return head.coeff(monomial) + summed(summand.coeff(monomial))

    sums = tuple(_vanishing_sum(scalar, factor_of(scalar)) for scalar in model.scalars)
    caps = tuple(_vanishing_cap(limit, summand.coeff(limit.slack)) for limit in limits if limit.slack)
    squared = [limit.squared_slack for limit in limits if limit.squared_slack]
    variables = [vector, *model.scalars, *squared, *(cap.variable for cap in caps)]
    gains = tuple(map(summed, _by_factor(summand.xreplace(dict.fromkeys(variables, sp.S.Zero)), limits)))
    slack_terms = [summand.coeff(slack, 2) * slack**2 + summand.coeff(slack) * slack for slack in squared]

    square, cross = factor_of(vector**2), factor_of(vector)
    known_square = square.subs({condition.left: condition.right for condition in sums})
    least = -cross / (2 * known_square)
    minimisers = [Condition(vector, 2 * known_square * vector + cross, vector, least)]
    for slack, term in zip(squared, slack_terms, strict=True):
        minimisers.append(Condition(slack, term.diff(slack), slack, sp.solve(term.diff(slack), slack)[0]))
    ridges = (total(term.subs(m.left, m.right)) for term, m in zip(slack_terms, minimisers[1:], strict=True))
    return Argument(
        model,
        objective=(*model.head, *map(total, penalties)),
        lagrangian=(*model.head, *map(total, [*penalties, *charges])),
        net=net,
        grouped=(
            square * vector**2,
            cross * vector,
            *(condition.derivative * condition.variable for condition in sums),
            *(total(cap.derivative * cap.variable) for cap in caps),
            *map(total, slack_terms),
            *gains,
        ),
        sums=sums,
        caps=caps,
        remaining=(known_square * vector**2, cross * vector, *map(total, slack_terms), *gains),
        minimisers=tuple(minimisers),
        gains=gains,
        curvature=(known_square * least**2 + cross * least) / least**2,
        ridges=tuple(ridges),
    )


def kkt_cases(argument: Argument, limit: Limit) -> list[KktCase]:
    """A positive multiplier makes its limit tight, and one below its cap leaves no priced slack."""
    squared_slack = limit.squared_slack.subs({m.left: m.right for m in argument.minimisers[1:]})
    edge = limit.right - limit.sense * squared_slack
    cases = [KktCase("zero", limit.sense, edge.subs(limit.multiplier, 0)), KktCase("free", 0, edge)]
    if limit.slack:
        cases.append(KktCase("bounded", -limit.sense, edge.subs(limit.multiplier, limit.price)))
    return cases


def _vanishing_sum(variable: sp.Expr, derivative: sp.Expr) -> Condition:
    (left,) = derivative.atoms(sp.Sum)
    return Condition(variable, derivative, left, -derivative.subs(left, 0) / derivative.coeff(left))


def _vanishing_cap(limit: Limit, derivative: sp.Expr) -> Condition:
    price, multipliers = derivative.as_independent(limit.multiplier, limit.slack_multiplier, as_Add=True)
    return Condition(limit.slack, derivative, -multipliers, price)


def _by_factor(terms: sp.Expr, limits: tuple[Limit, ...]) -> list[sp.Expr]:
    """The terms that share a factor such as yᵢ or ε joined, with those of the data first."""
    groups: dict[tuple[bool, str], list[sp.Expr]] = {}
    for term in filter(None, sp.Add.make_args(terms)):
        factor, multiplier = term.as_coeff_Mul()[1].as_independent(*(limit.multiplier for limit in limits))
        groups.setdefault((not factor.has(i), str(multiplier if factor == 1 else factor)), []).append(term)
    return [sp.factor(sp.Add(*groups[key])) for key in sorted(groups)]
