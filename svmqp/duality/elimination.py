"""From the Lagrangian to the dual, by minimising over each primal variable.

A variable with a square is substituted. In any other the Lagrangian is linear, so its coefficient must vanish, and a
multiplier that stands alone in that equation is eliminated by it: C − α − μ = 0 turns μ ≥ 0 into α ≤ C.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

import cvxpy as cp
from cvxpy.atoms.affine.binary_operators import MulExpression
from cvxpy.constraints import Equality, Inequality

from svmqp.cones.expressions import parts_of
from svmqp.duality.adjoints import split
from svmqp.duality.algebra import Sum, _scaled, fingerprint, has_data, transposed, unshaped
from svmqp.duality.conjugates import square_conjugate, support, vanishes_now
from svmqp.duality.lagrangian import Lagrangian
from svmqp.duality.steps import Condition, Multiplier, Steps


class Elimination:
    """The dual is: maximise `objective` subject to `constraints`. `values` grows by all that is solved for."""

    def __init__(self, L: Lagrangian, values: Mapping[cp.Variable, cp.Expression]) -> None:
        self.values = dict(values)
        self.recovery: dict[cp.Variable, cp.Expression] = {}
        self.prices: dict[cp.Variable, tuple[cp.Constraint, float]] = {}
        self._L = L
        self._open = {multiplier.variable: multiplier for multiplier in L.multipliers}
        self._owners: dict[cp.Variable, Condition] = {}
        self._equations: list[tuple[Sum, Condition]] = []
        self._domains: list[tuple[cp.Constraint, Condition]] = []
        self._gains = list(L.constant)
        slopes = {x: Sum(x.shape, terms) for x, terms in L.slopes.items()}
        curvatures = {x: t for x, terms in L.curvatures.items() if (t := Sum(x.shape, terms))}
        conditions = {
            x: Condition(x, curvatures[x].compact() if x in curvatures else None, slope.expression())
            for x, slope in slopes.items()
        }
        self.steps = Steps(tuple(L.multipliers), Sum((), L.constant).expression(), tuple(conditions.values()))
        for x, condition in conditions.items():
            self._drop_idle_bound(condition, slopes[x], x in curvatures)
            if x not in curvatures:
                self._vanish(condition, self._current(slopes[x]))
        for x, t in curvatures.items():
            self._substitute(conditions[x], self._current(slopes[x]), self._current(t))
        self.objective = self._current(Sum((), self._gains))
        self.constraints = self._constraints()

    def _current(self, old: Sum) -> Sum:
        terms = []
        for c, e in old:
            is_outdated = any(variable in self.values for variable in e.variables())
            terms += Sum.of(e, self.values).spread(old.shape) * c if is_outdated else [(c, e)]
        return Sum(old.shape, terms)

    def _solve(self, z: cp.Variable, value: Sum, condition: Condition) -> None:
        del self._open[z]
        self._owners[z] = condition
        self.values[z] = value.reshaped(z.shape).expression()
        condition.solved.append((z, self.values[z]))

    def _is_sign_multiplier(self, z: cp.Expression, x: cp.Variable) -> bool:
        """Whether z prices x ≥ 0."""
        source = self._open[z].source if z in self._open else None
        return isinstance(source, Inequality) and source.args[1] is x and not Sum.of(source.args[0])

    def _drop_idle_bound(self, condition: Condition, slope: Sum, is_curved: bool) -> None:
        """x ≥ 0 holds by itself if all that is not a penalty on |x| favours a larger x, as with a squared slack."""
        others = slope.where(lambda _, e: e.is_constant() or not self._L.of_sizes.issuperset(e.variables()))
        if (is_curved or len(others) < len(slope)) and others.is_nonpos(self._L.nonneg):
            for _, z in others:
                if self._is_sign_multiplier(z, condition.variable):
                    self._solve(z, Sum(z.shape), condition)

    def _vanish(self, condition: Condition, slope: Sum) -> None:
        if self._represent(condition, slope) or self._eliminate(condition, slope):
            return
        for part in split(slope):
            part = self._current(part)
            if not self._eliminate(condition, part):
                self._equations.append((part, condition))

    def _eliminate(self, condition: Condition, equation: Sum) -> bool:
        """Solve for the multiplier with the simplest source among those that stand alone."""
        uses = Counter(variable for _, e in equation for variable in e.variables())
        alone = {
            z: c
            for c, e in equation
            if (z := unshaped(e)) in self._open
            and uses[z] == 1
            and (e.shape == equation.shape or set(equation.shape) == {1})
            and (z.size == 1 or not z.is_symmetric() or condition.variable.is_symmetric())
        }
        if not alone or len(self._open) == 1:
            return False
        z = min(alone, key=lambda z: (has_data(self._open[z].inner), len(self._open[z].inner.variables()), -z.id))
        value = equation.where(lambda _, e: unshaped(e) is not z) * (-1 / alone[z])
        if z in self._L.nonneg and value.is_nonpos(()):
            return False  # a cost may divide by z
        if self._is_sign_multiplier(z, condition.variable) and condition.variable.shape == equation.shape:
            self.prices[condition.variable] = self._open[z].domain[0], 1
        condition.outcome = "eliminates"
        self._solve(z, value, condition)
        return True

    def _represent(self, condition: Condition, slope: Sum) -> bool:
        """Where x enters only as Kx, K(2t·v − a) = 0 lets v be a/2t. This is the representer theorem's β = y∘α."""
        x = condition.variable
        sources = (self._open.get(z) for _, e in slope for z in e.variables())
        form = next((each for each in sources if each and is_copy_of(each) is x), None)
        if form is None:
            return False
        condition.outcome = "kept"
        v = form.variable
        K = next(part for part in parts_of(form.cost) if isinstance(part, cp.QuadForm)).args[1].args[0]
        matrices = fingerprint(K), fingerprint(transposed(K))
        inside = Sum(x.shape)
        for c, e in slope:
            factor, product = _scaled(e)
            if type(product) is not MulExpression or fingerprint(product.args[0]) not in matrices:
                return False
            inside += Sum.of(product.args[1]).times(Sum.of(factor)) * c
        t = Sum.of(form.weight).summed() * 2
        if not t or vanishes_now(t):
            return False
        condition.outcome = "eliminates"
        self._solve(v, (Sum.of(v).times(t) - inside).times(t.reciprocal()), condition)
        condition.value = self.recovery[x] = self.values[v]
        return True

    def _substitute(self, condition: Condition, slope: Sum, t: Sum) -> None:
        """Σ t·x² + ⟨slope, x⟩ is least at x = −slope/2t."""
        if not t.is_constant and t.is_uniform:
            t = self._by_equation(t)
        domain, cost = square_conjugate(slope, t)
        self._gains += [] if cost is None else -Sum.of(cost)
        self._domains += [(constraint, condition) for constraint in domain]
        condition.outcome = "substituted"
        if t and support(t.where(lambda _, e: e.is_constant())).all():
            condition.value = self.recovery[condition.variable] = _quotient(-slope, t * 2)
        elif not t.is_constant:
            # This holds only where t is not 0.
            condition.value = _quotient(-slope, t * 2)

    def _by_equation(self, t: Sum) -> Sum:
        """A weight that an equation fixes, as Σα = 1 does for the centre of a ball."""
        for position, (equation, condition) in enumerate(self._equations):
            for fixed in (t + equation, t - equation):
                if fixed.is_constant and not equation.shape:
                    # The objective changes off this equation, whose multiplier is then no longer the variable.
                    self._equations[position] = equation.spread((1,)), condition
                    return fixed
        return t

    def _constraints(self) -> list[cp.Constraint]:
        """The equations and the domains, without those that are repeated or that signs imply."""
        nonneg = self._L.nonneg.intersection(self._open)
        own = [(limit, self._owners.get(each.variable)) for each in self._L.multipliers for limit in each.domain]
        written: dict[frozenset[object], cp.Constraint] = {}
        became = {}

        def write(difference: Sum, is_equation: bool, condition: Condition | None) -> cp.Constraint | None:
            is_sign = len(difference) == 1 and difference.terms[0][1] in nonneg
            if not difference or not (is_equation or is_sign or not difference.is_nonpos(nonneg)):
                return None
            key = frozenset([is_equation, *((c, fingerprint(e)) for c, e in difference)])
            if key in written:
                return None
            written[key] = _relation(difference, is_equation)
            if condition:
                condition.constraints.append(written[key])
            return written[key]

        for limit, condition in own + self._domains:
            if isinstance(limit, Equality | Inequality):
                parts = split(Sum.of(limit.expr, self.values))
                new = [write(part, isinstance(limit, Equality), condition) for part in parts]
                became[limit] = new[0] if len(new) == 1 else None
            else:
                new_limit = limit.copy([Sum.of(arg, self.values).expression() for arg in limit.args])
                written[frozenset([limit])] = new_limit
                if condition:
                    condition.constraints.append(new_limit)
        prices = {x: (became[limit], factor) for x, (limit, factor) in self.prices.items()}
        for equation, condition in self._equations:
            equation = self._current(equation)
            constraint = write(equation.unsigned(), True, condition)
            if equation.shape == condition.variable.shape and not condition.solved:
                prices[condition.variable] = constraint, -equation.sign
        self.prices = {x: price for x, price in prices.items() if price[0] is not None and price[0].shape == x.shape and (x.size == 1 or not x.is_symmetric())}
        return list(written.values())


def is_copy_of(multiplier: Multiplier) -> cp.Expression | None:
    """The u of a quadratic form uᵀPu, for the variable that takes its place in Wolfe's dual."""
    return multiplier.source.args[0] if isinstance(multiplier.source, cp.QuadForm) else None


def _quotient(top: Sum, bottom: Sum) -> cp.Expression:
    return top.times(bottom.reciprocal()).expression() if bottom.is_constant else top.expression() / bottom.compact()


def _relation(difference: Sum, is_equation: bool) -> cp.Constraint:
    """An equation has its variables on the left, and an inequality its positive terms, or else its constants."""
    left = difference.where(lambda c, e: not e.is_constant() if is_equation else c > 0)
    left = left or difference.where(lambda _, e: e.is_constant())
    sides = left.compact(), (left - difference).compact()
    return Equality(*sides) if is_equation else Inequality(*sides)
