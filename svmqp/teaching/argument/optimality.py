"""What can be said of a formulation's optimum without solving it: a point for Slater's condition, and how b follows."""

from collections.abc import Iterator
from itertools import filterfalse
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.atom import Atom
from cvxpy.constraints import Equality, Inequality

from svmqp.cones.expressions import _excess, parts_of
from svmqp.duality.algebra import ONE, Sum, fingerprint
from svmqp.duality.conjugates import _hinged
from svmqp.duality.lagrangian import Lagrangian
from svmqp.duality.steps import Multiplier, Steps
from svmqp.inputs import Floats


def _is_affine(constraint: cp.Constraint) -> bool:
    return isinstance(constraint, Equality | Inequality) and constraint.expr.is_affine()


def slater_limits(primal: cp.Problem) -> tuple[list[cp.Constraint], list[cp.Constraint]]:
    """What Slater's point must meet strictly, the domains of functions such as log included, and the affine rest."""
    constraints = [*primal.constraints, *(limit for x in primal.variables() for limit in x.domain)]
    parts = (part for whole in (primal.objective, *primal.constraints) for part in parts_of(whole))
    domains = (limit for part in parts if isinstance(part, Atom) for limit in part._domain() if limit.variables())
    # That of a power of max(u, 0) is everything.
    strict = [limit for limit in domains if all(arg.is_affine() for arg in limit.args) or not limit.expr.is_nonpos()]
    return strict + list(filterfalse(_is_affine, constraints)), list(filter(_is_affine, constraints))


def slater_point(
    variables: list[cp.Variable], slacks: list[cp.Variable], strict: list[cp.Constraint], affine: list[cp.Constraint]
) -> dict[cp.Variable, float] | None:
    """A point that meets Slater's condition, if zeros and large values of some of the `slacks` make one."""
    constraints = strict + affine
    if any(each.value is None for limit in constraints for each in limit.parameters()):
        return None

    def excesses(point: dict[cp.Variable, float]) -> Floats:
        values = {x.id: np.full(x.shape, value) for x, value in point.items()}
        return np.array([_excess(each, values, np.asarray).max() for each in constraints])

    def holds(point: dict[cp.Variable, float]) -> bool:
        worst = excesses(point)
        return bool((worst[: len(strict)] < 0).all() and (worst <= 0).all())

    origin = dict.fromkeys(variables, 0.0)
    least = np.ceil(max(excesses(origin).max(), 0))
    for level in (least, least + 1) if np.isfinite(least) else ():
        point = origin
        for x in reversed(slacks):
            if (
                not holds(point)
                and x.sparse_idx is None
                and not x.attributes["diag"]
                and (excesses(point | {x: level}) <= excesses(point)).all()
            ):
                point = point | {x: level}
        if holds(point):
            return point
    return None


class Rule(NamedTuple):
    """At any entry where the `strict` inequalities hold strictly, the `slacks` are 0 and left = right."""

    unknowns: list[cp.Variable]
    strict: list[cp.Constraint]
    slacks: list[cp.Variable]
    left: cp.Expression
    right: cp.Expression


def offset_rules(steps: Steps) -> Iterator[Rule]:
    """Complementary slackness, solved for a scalar such as b that stationarity leaves open."""
    unknown = [each for each in steps.conditions if each.value is None]
    signs = {
        each.source.args[1]: each.variable
        for each in steps.multipliers
        if isinstance(each.source, Inequality) and each.source.args[0].is_zero()
    }
    for each in steps.multipliers:
        present = set(each.inner.variables())
        slacks = [condition for condition in unknown if condition.variable in present and condition.variable in signs]
        slacks = [condition for condition in slacks if condition.variable.shape == each.variable.shape]
        zeros = {condition.variable: cp.Constant(0) for condition in slacks}
        others = [condition.variable for condition in unknown if condition.variable in present - zeros.keys()]
        scalars = sorted((x for x in others if x.size == 1), key=cp.Variable.name)
        if not scalars or len(present) < 2 or (tight := _tight(each, steps)) is None:
            continue
        strict = list(each.domain)
        for condition in slacks:
            mu = signs[condition.variable]
            shapes = [limit.shape for limit in condition.constraints]
            is_cap = [z.id for z, _ in condition.solved] == [mu.id] and shapes == [mu.shape]
            strict += condition.constraints if is_cap else [mu >= 0]
        x = scalars[0]
        rest = Sum.of(tight, zeros | {x: cp.Constant(0)})
        factor = Sum.of(tight, zeros | {x: ONE}) - rest
        if factor.is_constant and len(factor) == 1 and _is_sign(factor.terms[0][1]):
            yield Rule(scalars, strict, list(zeros), x, _over_sign(-rest, *factor.terms[0]).expression())
        else:
            yield Rule(scalars, strict, list(zeros), Sum.of(tight, zeros).expression(), cp.Constant(0))


def _tight(multiplier: Multiplier, steps: Steps) -> cp.Expression | None:
    """The derivative of L in a multiplier, which vanishes strictly inside its range. None unless that is a box."""
    z = multiplier.variable
    source = multiplier.source
    is_alone = sum(each.source is source for each in steps.multipliers) == 1
    if not is_alone or not all(
        isinstance(limit, Inequality) and _is_affine(limit) and limit.shape == z.shape for limit in multiplier.domain
    ):
        return None
    if isinstance(source, Equality | Inequality):
        return multiplier.inner if multiplier.cost is None else None
    kinks = (part for part in parts_of(source) if isinstance(part, cp.maximum | cp.minimum))
    if multiplier.weight is None or not multiplier.inner.is_affine() or any(_hinged(part) is None for part in kinks):
        return None
    if multiplier.cost is None:
        return multiplier.inner
    cost = Lagrangian(cp.Problem(cp.Minimize(multiplier.cost)))
    if cost.multipliers or any(cost.slopes.values()):
        return None
    return multiplier.inner - (Sum(z.shape, cost.curvatures[z]).times(Sum.of(z)) * 2).expression()


def _is_sign(e: cp.Expression) -> bool:
    return isinstance(e, cp.Constant) and bool(np.all(abs(e.value) == 1))


def _over_sign(top: Sum, number: float, sign: cp.Expression) -> Sum:
    """Dividing by yᵢ = ±1 removes that factor from the terms that have it, and gives it to the others."""

    def has_it(e: cp.Expression) -> bool:
        return isinstance(e, cp.multiply) and fingerprint(e.args[0]) == fingerprint(sign)

    without = Sum(top.shape, [(c, e.args[1]) for c, e in top if has_it(e)])
    return (top.where(lambda _, e: not has_it(e)).times(Sum.of(sign)) + without) * (1 / number)
