"""From the Lagrangian to the dual, by minimising over each primal variable.

A variable with a square is substituted. In any other the Lagrangian is linear, so its coefficient must vanish, and a
multiplier that stands alone in that equation is eliminated by it: C − α − μ = 0 turns μ ≥ 0 into α ≤ C.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.binary_operators import MulExpression
from cvxpy.constraints import Equality, Inequality

from svmqp.duality.adjoints import split
from svmqp.duality.algebra import Sum, _scaled, fingerprint, has_data, is_tied, transposed, unshaped
from svmqp.duality.costs import square_conjugate, support, vanishes_now
from svmqp.duality.lagrangian import Lagrangian
from svmqp.duality.steps import Condition, Multiplier, Steps
from svmqp.gram.definiteness import ENTRY_ERROR
from svmqp.gram.operator import DENSE_ROWS
from svmqp.inputs import dense

if TYPE_CHECKING:
    from svmqp.duality.algebra import Term


class Elimination:
    """`problem` is the dual of the minimised primal. `values` grows by all that is solved for."""

    def __init__(self, L: Lagrangian, values: Mapping[cp.Variable, cp.Expression]) -> None:
        self.values = dict(values)
        self.recovery: dict[cp.Variable, cp.Expression] = {}
        self.prices: dict[cp.Variable, tuple[cp.Constraint, float]] = {}
        self._written: dict[Hashable, cp.Constraint] = {}
        self._L = L
        # The multiplier of μ ≥ 0 is x, if μ is that of x ≥ 0.
        self._signs: dict[cp.Constraint, cp.Variable] = {}
        # An equation that simplifies the objective no longer has its variable as its multiplier.
        self._used: set[Condition] = set()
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
        self._offsets = [x for x in slopes if x.size == 1 and x not in curvatures]
        self.steps = Steps(tuple(L.multipliers), Sum((), L.constant).expression(), tuple(conditions.values()))
        for x, condition in conditions.items():
            self._drop_idle_bound(condition, slopes[x], x in curvatures)
            if x not in curvatures:
                self._vanish(condition, self._current(slopes[x]))
        for x, t in curvatures.items():
            self._substitute(conditions[x], self._current(slopes[x]), self._current(t))
        self.nonneg = L.nonneg.intersection(self._open)
        self.objective = self._current(Sum((), self._gains))
        self._write_constraints()
        constraints = list(self._written.values())
        if self.objective.is_constant and not any(constraint.variables() for constraint in constraints):
            # A solver needs a variable, even where the dual is one number.
            constraints.append(cp.Variable(name="z") == 0)
        self.problem = cp.Problem(cp.Maximize(self.objective.expression()), constraints)
        # The multiplier of 0 = 0 is in no term, and so would get no value.
        idle = self._open.keys() - self.problem.variables() - self.values.keys()
        self.values |= {z: cp.Constant(np.zeros(z.shape)) for z in idle}

    def _current(self, old: Sum) -> Sum:
        terms: list[Term] = []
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

    def _is_on_offset(self, z: cp.Variable, x: cp.Variable) -> bool:
        """Whether z prices a limit on the one offset, as |b| ≤ 1. If z stays in its equation, b is the multiplier."""
        is_plain = isinstance(self._open[z].source, Equality) or self._is_sign_multiplier(z, x)
        return not is_plain and len(self._offsets) == 1 and set(self._open[z].inner.variables()) == set(self._offsets)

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
        for (part,) in split(slope):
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
            # Through b, a constraint on the mean of f would put that mean into every row's point.
            and not (condition.variable.size == 1 and has_data(self._open[z].inner))
            and (not is_tied(z) or condition.variable.is_symmetric())
            and not (any(other.size > 1 for other in uses) and self._is_on_offset(z, condition.variable))
        }
        if not alone or len(self._open) == 1:
            return False

        def complexity(z: cp.Variable) -> tuple[int, ...]:
            inner = self._open[z].inner
            return has_data(inner), len(inner.variables()), not self._is_sign_multiplier(z, condition.variable), -z.id

        z = min(alone, key=complexity)
        value = equation.where(lambda _, e: unshaped(e) is not z) * (-1 / alone[z])
        if z in self._L.nonneg and value.is_nonpos(()):
            return False  # a cost may divide by z
        if self._is_sign_multiplier(z, condition.variable):
            self._signs[self._open[z].domain[0]] = condition.variable
        condition.outcome = "eliminates"
        self._solve(z, value, condition)
        return True

    def _represent(self, condition: Condition, slope: Sum) -> bool:
        """Where x enters only as Kx, K(2t·v − a) = 0 lets v be a/2t. This is the representer theorem's β = y∘α."""
        x = condition.variable
        sources = (self._open.get(z) for _, e in slope for z in e.variables())
        form = next((each for each in sources if each and is_copy_of(each) is x), None)
        if form is None or form.cost is None:
            return False
        condition.outcome = "kept"
        v = form.variable
        quadratic = form.cost.args[1]
        K = quadratic.args[1].args[0]
        t = Sum.of(form.weight).summed() * 2
        if not t or vanishes_now(t):
            return False
        matrices = fingerprint(K), fingerprint(transposed(K))
        inside = Sum(x.shape)
        for c, e in slope:
            factor, product = _scaled(e)
            if type(product) is not MulExpression or fingerprint(product.args[0]) not in matrices:
                # The equation fixes only Kv, and so v is x only if K is regular.
                if _is_regular(K):
                    condition.value = self.recovery[x] = v
                return False
            inside += Sum.of(product.args[1]).times(Sum.of(factor)) * c
        a = Sum.of(v).times(t) - inside
        condition.outcome = "eliminates"
        self._solve(v, a.times(t.reciprocal()), condition)
        # With t cancelled, the cost is aᵀKa/4t.
        cost = Sum((), [(0.5, quadratic.copy([a.unsigned().expression(), quadratic.args[1]]))]).times(t.reciprocal())
        self._gains += Sum.of(form.cost) - cost
        condition.value = self.recovery[x] = self.values[v]
        return True

    def _substitute(self, condition: Condition, slope: Sum, t: Sum) -> None:
        """Σ t·x² + ⟨slope, x⟩ is least at x = −slope/2t."""
        if not t.is_constant and t.is_uniform:
            t = self._by_equation(t)
        for weight, part in split(t, slope):
            domain, cost = square_conjugate(part, weight)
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
        for equation, condition in self._equations:
            for fixed in (t + equation, t - equation):
                if fixed.is_constant and fixed and not equation.shape:
                    self._used.add(condition)
                    return fixed
        return t

    def _write_constraints(self) -> None:
        """The domains, and then the equations."""
        own = [(limit, self._owners.get(each.variable)) for each in self._L.multipliers for limit in each.domain]
        for limit, condition in own + self._domains:
            if isinstance(limit, Equality | Inequality):
                for (part,) in split(Sum.of(limit.expr, self.values)):
                    self._write(part, isinstance(limit, Equality), condition, self._signs.get(limit))
            else:
                self._keep(limit, limit.copy([Sum.of(arg, self.values).expression() for arg in limit.args]), condition)
        for equation, condition in self._equations:
            is_priced = not condition.solved and condition not in self._used
            self._write(-self._current(equation), True, condition, condition.variable if is_priced else None)

    def _write(self, difference: Sum, is_equation: bool, condition: Condition | None, x: cp.Variable | None) -> None:
        """difference = 0 or ≤ 0, whose multiplier is x, unless that is repeated or follows from signs."""
        is_sign = len(difference) == 1 and unshaped(difference.terms[0][1]) in self.nonneg
        if not difference or not (is_equation or is_sign or not difference.is_nonpos(self.nonneg)):
            return
        factor = 1 / (difference.factor if is_equation else abs(difference.factor))
        difference *= factor
        key = is_equation, frozenset((c, fingerprint(e)) for c, e in difference)
        if key not in self._written:
            constraint = self._keep(key, _relation(difference, is_equation), condition)
            if x is not None and (x.size == 1 or constraint.shape == difference.shape == x.shape) and not is_tied(x):
                self.prices[x] = constraint, factor

    def _keep(self, key: Hashable, constraint: cp.Constraint, condition: Condition | None) -> cp.Constraint:
        self._written[key] = constraint
        if condition:
            condition.constraints.append(constraint)
        return constraint


def is_copy_of(multiplier: Multiplier) -> cp.Expression | None:
    """The u of a quadratic form uᵀPu, for the variable that takes its place in Wolfe's dual."""
    cost = multiplier.cost
    is_wolfe = isinstance(cost, cp.multiply) and isinstance(cost.args[1], cp.QuadForm)
    return multiplier.source.args[0] if is_wolfe else None


def _is_regular(K: cp.Expression) -> bool:
    if K.parameters() or K.shape[0] > DENSE_ROWS:
        return False
    return bool(np.linalg.matrix_rank(dense(K.value), rtol=ENTRY_ERROR, hermitian=True) == K.shape[0])


def _quotient(top: Sum, bottom: Sum) -> cp.Expression:
    return top.times(bottom.reciprocal()).expression() if bottom.is_constant else top.expression() / bottom.compact()


def _relation(difference: Sum, is_equation: bool) -> cp.Constraint:
    """An equation has its variables on the left, and an inequality its positive terms, or else its constants."""
    left = difference.where(lambda c, e: not e.is_constant() if is_equation else c > 0)
    left = left or difference.where(lambda _, e: e.is_constant()) or Sum(left.shape, difference.terms[1:2])
    sides = left.compact(), (left - difference).compact()
    return Equality(*sides) if is_equation else Inequality(*sides)
