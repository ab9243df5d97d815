"""The exact solution of any model, checked in fractions against the formulas of its own derivation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy as sp

from svmqp.errors import SvmqpError
from svmqp.inputs import Array
from svmqp.pipeline.exactly import ExactSolution
from svmqp.problems import Classification
from svmqp.teaching import notation, sketches
from svmqp.teaching.argument import symbols
from svmqp.teaching.argument.algebra import Argument, Terms, argue
from svmqp.teaching.argument.general import dual_problem, sum_of
from svmqp.teaching.argument.models import Limit, model_of
from svmqp.teaching.argument.symbols import i, x
from svmqp.teaching.argument.typesetting import typeset
from svmqp.teaching.blocks import Block, Columns, formula, table
from svmqp.teaching.phrases import Wording
from svmqp.teaching.worked import declared, setting
from svmqp.teaching.worked.example import Sample

Values = dict[sp.Expr, sp.Expr]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The value of every letter of an argument at the optimum."""

    argument: Argument
    sample: Sample
    answer: ExactSolution

    @cached_property
    def coefficients(self) -> Array:
        return declared.coefficients(self.answer)[self.sample.rows]

    @cached_property
    def scores(self) -> Array:
        """The vector's inner product with each point."""
        return self.sample.gram @ self.coefficients

    @cached_property
    def shared(self) -> Values:
        exact, model = self.sample.exact, self.argument.model
        values = {getattr(symbols, name): getattr(exact, name) for name in exact.parameters}
        values |= {symbols.n: len(self.scores), symbols.S: exact.total_weight}
        values |= {model.vector**2: self.coefficients @ self.scores} | declared.scalars(self.answer, model)
        return {letter: sp.sympify(value) for letter, value in values.items()}

    @cached_property
    def points(self) -> list[Values]:
        points = [self._point(k) for k in range(len(self.scores))]
        # Where a tube of width 0 touches a point, α and α* may rise together, as ν-regression's Σ(α + α*) needs.
        for condition in self.argument.sums[1:] if len(self.argument.model.limits) == 2 else ():
            missing = (condition.right.xreplace(self.shared) - _sum(condition.left, points)) / 2
            for values in (values for values in points if missing and values[symbols.f] == values[symbols.y[i]]):
                limits = self.argument.model.limits
                rise = min(missing, *((limit.price - limit.multiplier).xreplace(values) for limit in limits))
                values |= {limit.multiplier: values[limit.multiplier] + rise for limit in limits}
                missing -= rise
        return points

    def of(self, expression: sp.Expr) -> sp.Expr:
        sums = {part: _sum(part, self.points) for part in expression.atoms(sp.Sum)}
        return expression.xreplace(sums).xreplace(self.shared)

    @property
    def dual_terms(self) -> Terms:
        argument = self.argument
        return tuple(map(self.of, (*argument.gains, argument.curvature * argument.model.vector**2, *argument.ridges)))

    @property
    def is_proved(self) -> bool:
        """Both points are feasible, and their objectives meet."""
        argument, limits = self.argument, self.argument.model.limits
        inequalities = [g for limit in limits for g in (limit.multiplier, limit.price - limit.multiplier)]
        return bool(
            all(g.xreplace(values) >= 0 for g in inequalities for values in self.points)
            and all(self._room(limit, values) >= 0 for limit in limits for values in self.points)
            and all(argument.net.xreplace(values) == values[argument.model.net] for values in self.points)
            and all(self.of(condition.left - condition.right) == 0 for condition in argument.sums)
            and sum(map(self.of, argument.objective)) == sum(self.dual_terms)
        )

    def _point(self, k: int) -> Values:
        exact, row, model = self.sample.exact, self.sample.rows[k], self.argument.model
        target = exact.signs[row] if isinstance(exact, Classification) else getattr(exact, "y", {row: 0})[row]
        known = {
            symbols.y[i]: target,
            symbols.weights[i]: exact.sample_weight[row],
            symbols.costs[i]: getattr(exact, "C", 1) * exact.sample_weight[row],
            x[i] ** 2: self.sample.gram[k, k],
            model.vector: self.scores[k],
            symbols.f: self.answer.declared_decision[row],
        }
        values = self.shared | {letter: sp.sympify(value) for letter, value in known.items()}
        net = sp.sympify(self.coefficients[k]) / model.side.xreplace(values)

        # A limit that is not exactly met fixes its multiplier. Those that are share what is left of the net one.
        tight = []
        for limit in model.limits:
            values |= {slack: sp.S.Zero for slack in (limit.slack, limit.squared_slack) if slack}
            excess = max(-(room := self._room(limit, values)), 0)
            price, square_price = limit.price.xreplace(values), limit.square_price.xreplace(values)
            values[limit.multiplier] = multiplier = min(price, 2 * square_price * excess) if excess else sp.S.Zero
            squared = multiplier / (2 * square_price) if limit.squared_slack else sp.S.Zero
            values |= {s: v for s, v in ((limit.squared_slack, squared), (limit.slack, excess - squared)) if s}
            tight += [limit] * (room == 0 and not limit.squared_slack)
        for limit in tight:
            wanted = (net - self.argument.net.xreplace(values)) * self.argument.net.coeff(limit.multiplier)
            values[limit.multiplier] = min(max(wanted, sp.S.Zero), limit.price.xreplace(values))
        return {model.net: net} | values

    def _room(self, limit: Limit, values: Values) -> sp.Expr:
        # The vector stands for its inner product with the point, so the point itself becomes 1.
        return sp.expand(limit.room).xreplace(values | {x[i]: sp.S.One})


def checked_solution(sample: Sample, answer: ExactSolution, say: Wording) -> list[Block]:
    argument = argue(model := model_of(sample.problem))
    at = Evaluation(argument, sample, answer)
    if not at.is_proved:
        raise SvmqpError("the worked example fails its own KKT check. This is a fault in svmqp: report it.")
    letters = [letter for limit in model.limits for letter in (limit.multiplier, limit.slack, limit.squared_slack)]
    letters = [*dict.fromkeys(filter(None, [model.net, symbols.f, *letters]))]
    columns: Columns = {"i": [str(number) for number in sample.numbers]}
    for letter in letters:
        columns["f(x_i)" if letter == symbols.f else typeset(letter)] = [notation.number(v[letter]) for v in at.points]

    vector = typeset(model.vector)
    lines = [rf"\lVert {vector} \rVert^2 &= {notation.number(at.shared[model.vector**2])}"]
    if sample.is_linear:
        coordinates = at.coefficients @ np.array(sample.points, dtype=object)
        lines[:0] = notation.listed(f"{vector} = {typeset(argument.vector)}", coordinates)
    lines += [f"{typeset(scalar)} &= {notation.number(at.shared[scalar])}" for scalar in model.scalars]

    def worked(name: str, terms: Terms, values: Terms) -> list[str]:
        total = f"= {notation.number(sum(values))}" * (len(values) > 1)
        return sum_of(name, terms) + notation.equation("", [*map(notation.number, values)], total)

    sums = [f"{typeset(c.left)} &= {notation.number(at.of(c.left))}" for c in argument.sums]
    return [
        *setting.data(sample, say),
        *setting.gram(sample, say),
        *say.passage(
            "checked.solution",
            dual=dual_problem(argument, kernel=not sample.is_linear),
            points=table(columns),
            answer=formula(*lines),
        ),
        *sketches.picture(sample.problem, answer, say),
        *say.passage(
            "checked.proof",
            objectives=formula(
                *sums,
                *worked("P", argument.objective, tuple(map(at.of, argument.objective))),
                *worked("D", argument.substituted, at.dual_terms),
            ),
        ),
        *say.passage("check.unique" if answer.alpha_is_unique else "check.not_unique"),
    ]


def _sum(total: sp.Sum, points: list[Values]) -> sp.Expr:
    return sp.Add(*(total.function.xreplace(values) for values in points))
