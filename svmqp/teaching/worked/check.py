"""The KKT check of any model's exact solution, in the letters of the model's own derivation."""

from fractions import Fraction

import sympy as sp

from svmqp.errors import SvmqpError
from svmqp.inputs import Array
from svmqp.pipeline.answer import Answer
from svmqp.teaching import notation
from svmqp.teaching.argument.algebra import argue
from svmqp.teaching.argument.models import (
    PARAMETERS,
    Constraint,
    Model,
    S,
    b,
    centre,
    costs,
    i,
    loss_of,
    model_of,
    n,
    point,
    squared_radius,
    w,
    weights,
    x,
    y,
)
from svmqp.teaching.argument.typesetting import equation, typeset
from svmqp.teaching.handout import Columns, Handout
from svmqp.teaching.worked.example import Sample

Values = dict[sp.Expr, sp.Expr]

f = sp.Symbol("f(x_i)")


def scalars(answer: Answer, model: Model) -> Values:
    """b, and whichever of ρ, ε and R² the model solves for."""
    return {scalar: answer._offsets.b if scalar == b else answer._offsets.width for scalar in model.scalars}


def _in_sympy(values: Values) -> Values:
    return {letter: sp.sympify(value) for letter, value in values.items()}


class Evaluation:
    """The value of every letter at an optimum, whose w or centre has these `coefficients` of the points."""

    def __init__(self, sample: Sample, answer: Answer, coefficients: Array) -> None:
        exact = sample.exact
        self.model = model = model_of(sample.problem)
        self.argument = argument = argue(model)
        # They put a constraint in terms of f(xᵢ), so that it holds for any kernel.
        self._in_f = {w: (f - b * int(exact.intercept)) / x[i], (x[i] - centre) ** 2: squared_radius - f}
        scores = sample.gram @ coefficients
        shared = {PARAMETERS[name]: getattr(exact, name) for name in exact.parameters} | scalars(answer, model)
        self.shared = _in_sympy(
            shared | {n: len(scores), S: exact.total_weight, model.vector**2: coefficients @ scores}
        )

        targets = getattr(exact, "y", exact.sample_weight) if model.side == 1 else exact.signs
        self.points = []
        for k, row in enumerate(sample.rows):
            weight = exact.sample_weight[row]
            own = {y[i]: targets[row], weights[i]: weight, costs[i]: getattr(exact, "C", 1) * weight}
            values = self.shared | _in_sympy(own | {x[i] ** 2: sample.gram[k, k]})
            # The vector stands for its inner product with the point, so the point itself becomes 1.
            products = {model.vector: scores[k], point: 1, point**2: sample.gram[k, k]}
            values[f] = sp.expand(model.decision).xreplace(values | products)
            self.points.append(self._with_multipliers(values, coefficients[k] / model.side.xreplace(values)))

        if model.name == "nu_regression":
            # Where a tube of width 0 touches a point, α and α* may rise together, as Σ(α + α*) needs.
            budget = argument.sums[1]
            for values in self.points:
                if values[f] == values[y[i]]:
                    headroom = ((each.price - each.multiplier).xreplace(values) for each in model.constraints)
                    rise = min(self.of(budget.right - budget.left) / 2, *headroom)
                    values |= {each.multiplier: values[each.multiplier] + rise for each in model.constraints}

    def in_f(self, expression: sp.Expr) -> sp.Expr:
        return expression.xreplace(self._in_f)

    def at_points(self, expression: sp.Expr) -> list[sp.Expr]:
        return [self.in_f(expression).xreplace(values) for values in self.points]

    def of(self, expression: sp.Expr) -> sp.Expr:
        sums = {part: sum(self.at_points(part.function)) for part in expression.atoms(sp.Sum)}
        return expression.xreplace(self.shared | sums)

    def _with_multipliers(self, values: Values, net: sp.Expr) -> Values:
        """A constraint that is not exactly met fixes its multiplier. Those that are share what is left of the net."""
        tight = []
        for each in self.model.constraints:
            excess = self.in_f(each.sense * (each.right - each.left)).xreplace(values)
            price = each.price.xreplace(values)
            square_price = each.square_price.xreplace(values)
            multiplier = min(price, 2 * square_price * excess) if excess > 0 else sp.S.Zero
            squared = multiplier / (2 * square_price)
            values |= {each.multiplier: multiplier, each.squared_slack: squared, each.slack: max(excess, 0) - squared}
            if excess == 0 and not each.squared_slack:
                tight.append((each.multiplier, price))
        for multiplier, price in tight:
            wanted = (net - self.argument.net.xreplace(values)) * self.argument.net.coeff(multiplier)
            values[multiplier] = min(max(wanted, sp.S.Zero), price)
        return {self.model.net: net} | values


def kkt_check(page: Handout, sample: Sample, at: Evaluation, alpha_is_unique: bool) -> None:
    model = at.model
    argument = at.argument
    objectives = {"P": argument.objective, "D": argument.dual_function(model.vector**2)}
    signed = [g for each in model.constraints for g in (each.multiplier, each.price - each.multiplier, each.surplus)]
    vanishing = [sum(objectives["P"]) - sum(objectives["D"]), *(each.left - each.right for each in argument.sums)]
    if (
        not all(value.is_extended_nonnegative for each in signed for value in at.at_points(each))
        or any(at.at_points(argument.net - model.net))
        or any(map(at.of, vanishing))
    ):
        raise SvmqpError("the worked example fails its own KKT check. This is a fault in svmqp: report it.")

    page.write("check.kkt")
    for each in model.constraints:
        columns = {"i": sample.numbers} | _columns(at, each)
        if loss_of(sample.problem):
            columns[page.phrase("word.place")] = [page.phrase(_place(margin)) for margin in at.at_points(each.left)]
        page.show(columns)
    sums = []
    for _, _, total, _ in argument.sums:
        sums += notation.equation(typeset(total), filter(None, at.at_points(total.function)), at.of(total))
    if sums:
        page.write("check.equalities", sums=sums)
    lines = []
    for name, terms in objectives.items():
        values = [*map(at.of, terms)]
        lines += equation(name, terms) + notation.equation("", values, sum(values) if len(values) > 1 else None)
    page.write("check.objectives", objectives=lines)
    page.write("check.unique" if alpha_is_unique else "check.not_unique", vector=model.vector)


def _columns(at: Evaluation, each: Constraint) -> Columns:
    """One constraint at each point, with its multipliers, its slacks and their products."""
    shown = [each.multiplier, each.left, each.slack, each.squared_slack, each.multiplier * each.surplus]
    columns: Columns = {typeset(at.in_f(part)): at.at_points(part) for part in shown if part}
    if each.slack:
        mu = each.price - each.multiplier
        columns[typeset(each.slack_multiplier)] = at.at_points(mu)
        columns[typeset(each.slack_multiplier, each.slack)] = at.at_points(mu * each.slack)
    if each.squared_slack:
        slope = 2 * each.square_price * each.squared_slack
        columns[typeset(slope)] = at.at_points(slope)
    return columns


def _place(margin: Fraction) -> str:
    if margin >= 1:
        return "place.on" if margin == 1 else "place.beyond"
    if margin == 0:
        return "place.boundary"
    return "place.inside" if margin > 0 else "place.wrong"
