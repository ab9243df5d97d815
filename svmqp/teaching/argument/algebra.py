"""From a primal to its dual, carried out by SymPy for any number of points."""

from functools import lru_cache
from typing import NamedTuple

import sympy as sp

from svmqp.teaching.argument.models import K, Model, i, j, n, point, x


class Condition(NamedTuple):
    """The derivative of L in a variable, and the equation left = right that says it vanishes."""

    variable: sp.Expr
    derivative: sp.Expr
    left: sp.Expr
    right: sp.Expr


class Argument:
    """Each stage from the primal to the dual. A list of expressions is the terms of a sum, in reading order.

    `net` is the value of the model's letter for a point's signed multipliers. L is linear in the variables of
    `sums` and `caps`, and strictly convex in those of `minimisers`, of which the vector is the first.
    The dual objective is Σ gains + curvature·‖vector‖² + Σ ridges.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        vector = model.vector
        constraints = model.constraints
        penalties = [penalty for each in constraints for penalty in each.penalties]
        charges = [-product for each in constraints for product in each.products]
        self.objective = [*model.head, *map(total, penalties)]
        self.lagrangian = [*self.objective, *map(total, charges)]

        # Collect L by variable.
        self._summand = summand = sp.expand(sp.Add(*penalties, *charges))
        self.net = sp.expand(-summand.coeff(vector).coeff(x[i]).primitive()[1] / model.side)
        square = self._factor_of(vector**2)
        cross = self._factor_of(vector)
        self.sums = [_vanishing_sum(scalar, self._factor_of(scalar)) for scalar in model.scalars]
        self.caps = [
            Condition(each.slack, summand.coeff(each.slack), each.multiplier + each.slack_multiplier, each.price)
            for each in constraints
            if each.slack
        ]
        squared = [each.squared_slack for each in constraints if each.squared_slack]
        parabolas = {slack: summand.coeff(slack, 2) * slack**2 + summand.coeff(slack) * slack for slack in squared}
        self.gains = self._gains(summand.subs(dict.fromkeys([vector, *model.scalars, *model.slacks], 0)))
        rest = [*map(total, parabolas.values()), *self.gains]
        linear = [each.derivative * each.variable for each in self.sums]
        linear += [total(each.derivative * each.variable) for each in self.caps]
        self.grouped = [square * vector**2, cross * vector, *linear, *rest]

        # Where the linear terms vanish, minimise what is left.
        square = square.subs({each.left: each.right for each in self.sums})
        self.remaining = [square * vector**2, cross * vector, *rest]
        self.vector = -cross / (2 * square)
        self.curvature = -square
        self.minimisers = [Condition(vector, 2 * square * vector + cross, vector, self.vector)]
        self.ridges = []
        for slack, parabola in parabolas.items():
            (least,) = sp.solve(parabola.diff(slack), slack)
            self.minimisers.append(Condition(slack, parabola.diff(slack), slack, least))
            self.ridges.append(total(parabola.subs(slack, least)))

    def dual_function(self, squared_norm: sp.Expr) -> list[sp.Expr]:
        """Its terms, with ‖vector‖² written like this."""
        return [*self.gains, self.curvature * squared_norm, *self.ridges]

    def dual(self, *, kernel: bool) -> list[sp.Expr]:
        terms = self.dual_function(self._squared_norm(K[i, j] if kernel else x[i] * x[j]))
        return [term.xreplace({x[i] ** 2: K[i, i]}) if kernel else term for term in terms]

    @property
    def kernel_decision(self) -> sp.Expr:
        vector = self.model.vector
        products = {
            vector**2: self._squared_norm(K[i, j]),
            vector * point: total(self.vector.function / x[i] * K[i, point]),
            point**2: K[point, point],
        }
        terms = sp.expand(self.model.decision).as_coefficients_dict()
        return sum(number * products.get(term, term) for term, number in terms.items())

    def _squared_norm(self, product: sp.Expr) -> sp.Expr:
        coefficient = self.vector.function / x[i]
        return sp.Sum(coefficient * coefficient.subs(i, j) * product, (i, 1, n), (j, 1, n))

    def _factor_of(self, monomial: sp.Expr) -> sp.Expr:
        return sp.Add(*self.model.head).coeff(monomial) + self._summed(self._summand.coeff(monomial))

    def _summed(self, term: sp.Expr) -> sp.Expr:
        """The sum over the points, with the net multiplier's letter wherever that replaces all the others."""
        ratio = sp.cancel(term / self.net)
        return total(term if ratio.has(*self.net.atoms(sp.Indexed)) else ratio * self.model.net)

    def _gains(self, terms: sp.Expr) -> list[sp.Expr]:
        """The sums of the terms that share a factor such as yᵢ or ε, with those of the data first."""
        groups: dict[tuple[bool, str], sp.Expr] = {}
        for term in filter(None, sp.Add.make_args(terms)):
            factor, multiplier = term.as_coeff_Mul()[1].as_independent(*self.net.atoms(sp.Indexed))
            key = not factor.has(i), str(multiplier if factor == 1 else factor)
            groups[key] = groups.get(key, 0) + term
        return [self._summed(sp.factor(groups[key])) for key in sorted(groups)]


argue = lru_cache(maxsize=64)(Argument)


def total(term: sp.Expr) -> sp.Expr:
    """The sum of a term over the points, with whatever does not depend on the point taken outside."""
    if term == 0:
        return term
    if all(part.could_extract_minus_sign() for part in sp.Add.make_args(term)):
        return -total(-term)
    outside, inside = term.as_independent(i, as_Add=False)
    return outside * sp.Sum(inside, (i, 1, n))


def _vanishing_sum(variable: sp.Expr, derivative: sp.Expr) -> Condition:
    (left,) = derivative.atoms(sp.Sum)
    return Condition(variable, derivative, left, -derivative.subs(left, 0) / derivative.coeff(left))
