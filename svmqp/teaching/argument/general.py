"""The general argument, from a model's primal to its KKT cases, put into words."""

from collections.abc import Iterable

import sympy as sp

from svmqp.problems import Problem
from svmqp.teaching.argument.algebra import Argument, Condition, argue
from svmqp.teaching.argument.models import Constraint, cost_symbol, hard_margin, is_weighted, model_of, pieces_of, u
from svmqp.teaching.argument.typesetting import equation, ordered_terms, typeset
from svmqp.teaching.blocks import Math, Text
from svmqp.teaching.handout import Columns, Handout
from svmqp.teaching.notation import scaled, unaligned

_EVERY_POINT = r", \quad i = 1, \dots, n"
_RELATIONS = {1: r"\ge", 0: "=", -1: r"\le"}
# The models whose constraint is the margin, so that each KKT case has a place in the picture.
_MARGIN_MODELS = ("hard", "hinge", "squared_hinge", "nu")


def general_argument(page: Handout, problem: Problem) -> None:
    model = model_of(problem)
    argument = argue(model)
    page.write("general.heading")
    if model.side != 1:
        _maximum_margin(page, problem)
    if model.name != "hard":
        _own_primal(page, problem, argument)
    _weak_duality(page, argument)
    _dual_function(page, argument)
    page.write("general.dual", dual=dual_problem(argument, kernel=False))
    if argument.caps:
        page.write("general.caps", bounds=page.listing(Math(_cap(each)) for each in model.constraints if each.slack))
    slater = model.name if model.name in ("hard", "svdd") else "slack"
    page.write("general.strong", reason=page.phrase(f"strong.{slater}"))
    decision = equation("f(x)", ordered_terms(argument.kernel_decision))
    page.write("general.kernel", kernel_dual=dual_problem(argument, kernel=True), decision=decision)
    products = [
        "& " + r", \qquad ".join(typeset(product, "= 0") for product in each.products) for each in model.constraints
    ]
    page.write("general.kkt", products=products, cases=_cases(page, argument))
    page.write(f"{model.name}.consequences", cost=cost_symbol(problem))
    if problem.intercept:
        free = typeset("0 <", model.net, "<", model.constraints[0].price).replace("_i", "_j")
        page.write(f"{model.name}.offset", free=free, cost=cost_symbol(problem, "j"))


def dual_problem(argument: Argument, *, kernel: bool) -> list[str]:
    pointwise = _net_definition(argument) + [
        rf"0 \le {_cap(each)}" if each.slack else typeset(each.multiplier, r"\ge 0")
        for each in argument.model.constraints
    ]
    sums = [typeset(each.left, "=", each.right) for each in argument.sums]
    letters = _letters(each.multiplier for each in argument.model.constraints)
    return _program(rf"\max_{{{letters}}}", argument.dual(kernel=kernel), sums, pointwise)


def _cap(constraint: Constraint) -> str:
    return typeset(constraint.multiplier, r"\le", constraint.price)


def weights_note(page: Handout, problem: Problem) -> None:
    if is_weighted(problem):
        notes = {"C": "general.costs", "nu": "general.shares"}
        phrases = (page.phrase(key) for name, key in notes.items() if name in problem.parameters)
        page.write("general.weighted", notes=page.sentences(*phrases))


def _net_definition(argument: Argument) -> list[str]:
    """What the net multiplier's letter stands for, unless it is the only multiplier."""
    letter = argument.model.net
    return [] if letter == argument.net else [typeset(letter, "=", argument.net)]


def _maximum_margin(page: Handout, problem: Problem) -> None:
    page.write(
        "general.margins",
        foot=r"f(x - t w) = f(x) - t \lVert w \rVert^2 = 0 \quad\Longrightarrow\quad"
        r" t = \frac{f(x)}{\lVert w \rVert^2}",
        distance=r"\lVert t w \rVert = \frac{\lvert f(x) \rvert}{\lVert w \rVert}",
        margins=r"\hat\gamma_i = y_i f(x_i), \qquad \gamma_i = \frac{\hat\gamma_i}{\lVert w \rVert}",
    )
    if not problem.intercept:
        page.write("general.no_intercept")
    hard = argue(hard_margin(problem.intercept))
    page.write(
        "general.maximum_margin",
        widest=rf"\max_{{{_variables(hard)}}} \; \min_{{i}} \; \frac{{y_i f(x_i)}}{{\lVert w \rVert}}",
        width=r"\frac{2}{\lVert w \rVert}",
        primal=_primal(hard),
    )


def _own_primal(page: Handout, problem: Problem, argument: Argument) -> None:
    page.write(
        f"{argument.model.name}.primal",
        primal=_primal(argument),
        cost=cost_symbol(problem),
        total="S" if is_weighted(problem) else "n",
        pieces=loss_pieces(problem),
    )
    if argument.model.side == 1 and not problem.intercept:
        page.write("general.no_intercept")
    weights_note(page, problem)


def loss_pieces(problem: Problem) -> list[str]:
    return [rf"\ell_{{{k}}}(u) &= {_piece(*piece)}" for k, piece in enumerate(pieces_of(problem), 1)]


def _piece(sign: int, offset: sp.Expr, price: sp.Expr, square_price: sp.Expr) -> str:
    excess = typeset(sign * u - offset)
    if square_price == sp.oo:
        return scaled(price, rf"\max\left(0,\ {excess}\right)")
    if price == sp.oo:
        return scaled(square_price, rf"\max\left(0,\ {excess}\right)^2")
    prices = scaled(price, r"\xi") + " + " + scaled(square_price, r"\zeta^2")
    return rf"\min \left\{{ {prices} \;:\; \xi + \zeta \ge {excess},\ \xi \ge 0 \right\}}"


def _letters(variables: Iterable[sp.Expr]) -> str:
    """Variables without their subscripts."""
    return r",\, ".join(map(typeset, variables)).replace("_i", "")


def _variables(argument: Argument) -> str:
    model = argument.model
    return _letters([model.vector, *model.scalars, *model.slacks])


def _primal(argument: Argument) -> list[str]:
    pointwise = []
    for each in argument.model.constraints:
        line = typeset(each.left, _RELATIONS[each.sense], each.right - each.sense * (each.slack + each.squared_slack))
        pointwise.append(line + typeset(r", \quad", each.slack, r"\ge 0") if each.slack else line)
    return _program(rf"\min_{{{_variables(argument)}}}", argument.objective, [], pointwise)


def _program(goal: str, objective: list[sp.Expr], sums: list[str], pointwise: list[str]) -> list[str]:
    top, *others = (f"& {line}" for line in sums + [line + _EVERY_POINT for line in pointwise])
    return [*unaligned(equation(rf"{goal} \quad", objective)), rf"\text{{s.t.}} \quad {top}", *others]


def _weak_duality(page: Handout, argument: Argument) -> None:
    multipliers = [m for each in argument.model.constraints for m in (each.multiplier, each.slack_multiplier) if m]
    page.write(
        "general.lagrangian",
        multipliers=page.listing(Math(typeset(multiplier, r"\ge 0")) for multiplier in multipliers),
        lagrangian=equation("L", argument.lagrangian),
    )
    page.write(
        "general.weak",
        variables=_variables(argument),
        multipliers=_letters(multipliers),
        min_max=r"p^* = \min_{z} \; \max_{\lambda \ge 0} \; L(z, \lambda)",
        max_min=r"d^* = \max_{\lambda \ge 0} \; D(\lambda), \qquad D(\lambda) = \inf_{z} \; L(z, \lambda)",
        weak=r"D(\lambda) \le L(z, \lambda) \le P(z)",
    )


def _dual_function(page: Handout, argument: Argument) -> None:
    def variables(conditions: list[Condition]) -> Text:
        return page.listing(Math(typeset(each.variable)) for each in conditions)

    def vanishing(conditions: list[Condition]) -> list[str]:
        return [
            rf"\frac{{\partial L}}{{\partial {typeset(variable)}}} &= "
            + typeset(derivative, r"= 0 & \Longrightarrow \quad &", left, "=", right)
            for variable, derivative, left, right in conditions
        ]

    page.write("general.grouped", grouped=equation("L", argument.grouped))
    for net in _net_definition(argument):
        page.write("general.net", net=net)
    if linear := argument.sums + argument.caps:
        remaining = equation("L", argument.remaining)
        key = "general.linear" if len(linear) > 1 else "general.linear_in_one"
        page.write(key, variables=variables(linear), constraints=vanishing(linear), remaining=remaining)
    substituted = equation("D", argument.dual_function(argument.vector**2))
    page.write(
        "general.stationarity",
        variables=variables(argument.minimisers),
        vector=typeset(argument.model.vector),
        net=typeset(argument.model.net),
        gradient=vanishing(argument.minimisers),
        substitution=substituted + equation("", argument.dual(kernel=False)),
    )


def _cases(page: Handout, argument: Argument) -> Columns:
    """A positive multiplier makes its constraint tight, and one below its cap leaves no priced slack."""
    model = argument.model
    rows = []
    for each in model.constraints:
        alpha = each.multiplier
        mu = each.slack_multiplier
        xi = each.slack
        edge = (each.right - each.sense * each.squared_slack).subs({m.left: m.right for m in argument.minimisers})
        no_slack = typeset(mu, r"> 0,\ ", xi, "= 0") if xi else ()
        inside = typeset("0 <", alpha, "<", each.price) if xi else typeset(alpha, "> 0")
        cases = [(typeset(alpha, "= 0"), no_slack, each.sense, 0), (inside, no_slack, 0, alpha)]
        if xi:
            cases += [(typeset(alpha, "=", each.price), typeset(mu, r"= 0,\ ", xi, r"\ge 0"), -each.sense, each.price)]
        places = {1: "on_or_beyond", 0: "within" if each.squared_slack else "on", -1: "on_or_within"}
        for case, slack, relation, value in cases:
            condition = typeset(each.left, _RELATIONS[relation], edge.subs(alpha, value))
            rows.append((case, slack, condition, page.phrase(f"place.{places[relation]}")))
    is_shown = {"case": True, "slack": argument.caps, "condition": True, "place": model.name in _MARGIN_MODELS}
    return {page.phrase(f"word.{name}"): [row[k] for row in rows] for k, name in enumerate(is_shown) if is_shown[name]}
