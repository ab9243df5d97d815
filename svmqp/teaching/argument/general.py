"""The general argument, from a model's primal to its KKT cases, put into words."""

from collections.abc import Iterable

import sympy as sp

from svmqp.losses import Piece
from svmqp.problems import Problem
from svmqp.teaching import notation
from svmqp.teaching.argument import algebra, symbols
from svmqp.teaching.argument.algebra import Argument, Condition, KktCase, Terms
from svmqp.teaching.argument.models import Limit, Model, hard_margin, model_of
from svmqp.teaching.argument.typesetting import terms, typeset
from svmqp.teaching.blocks import Block, Columns, Formula, Math, Text, Verbatim, formula, table
from svmqp.teaching.phrases import Wording
from svmqp.teaching.worked.example import is_weighted

_EVERY_POINT = r", \quad i = 1, \dots, n"
_RELATIONS = {1: r"\ge", 0: "=", -1: r"\le"}
# The models whose limit is the margin, so that each KKT case has a place in the picture.
_MARGIN_MODELS = ("hard", "hinge", "squared_hinge", "nu")


def general_argument(problem: Problem, say: Wording) -> list[Block]:
    model = model_of(problem)
    argument = algebra.argue(model)
    cost = "C_i" if is_weighted(problem) else "C"
    return [
        *say.passage("general.heading"),
        *_the_primal(problem, argument, cost, say),
        *_weak_duality(argument, say),
        *_dual_function(argument, say),
        *say.passage("general.dual", dual=dual_problem(argument, kernel=False)),
        *(say.passage("general.caps") if argument.caps else []),
        *say.passage("general.strong", reason=say.phrase(f"strong.{_slater(model)}")),
        *say.passage(
            "general.kernel",
            kernel_dual=dual_problem(argument, kernel=True),
            decision=formula(*notation.equation("f(x)", terms(argument.kernel_decision))),
        ),
        *say.passage("general.kkt", products=_complementarity(model), cases=table(_cases(argument, say))),
        *say.passage(f"{model.name}.consequences", cost=cost),
        *(say.passage(f"{model.name}.offset") if problem.intercept else []),
    ]


def sum_of(left: str, summands: Terms, ending: str = "") -> list[str]:
    return notation.equation(left, [typeset(term) for term in summands], ending)


def dual_problem(argument: Argument, *, kernel: bool) -> Formula:
    constraints = [rf"{typeset(condition.left)} = {typeset(condition.right)}" for condition in argument.sums]
    pointwise = [*net_definition(argument)]
    for limit in argument.model.limits:
        name = typeset(limit.multiplier)
        pointwise.append(rf"0 \le {name} \le {typeset(limit.price)}" if limit.slack else rf"{name} \ge 0")
    constraints += [constraint + _EVERY_POINT for constraint in pointwise]
    return _program(r"\max_{\alpha}", argument.dual(kernel=kernel), constraints)


def net_definition(argument: Argument) -> list[str]:
    """What the net multiplier's letter stands for, unless it is the only multiplier."""
    letter = argument.model.net
    return [] if letter == argument.net else [f"{typeset(letter)} = {typeset(argument.net)}"]


def _the_primal(problem: Problem, argument: Argument, cost: str, say: Wording) -> list[Block]:
    model, blocks = argument.model, []
    if model.side != 1:
        geometry = algebra.geometry()
        foot = rf"f(x - t w) = {typeset(geometry.at_foot)} = 0 \quad\Longrightarrow\quad t = {typeset(geometry.step)}"
        blocks += say.passage(
            "general.margins",
            foot=formula(foot),
            distance=formula(rf"\lVert t w \rVert = {typeset(geometry.distance)}"),
            margins=formula(r"\hat\gamma_i = y_i f(x_i), \qquad \gamma_i = \frac{\hat\gamma_i}{\lVert w \rVert}"),
        )
        blocks += [] if problem.intercept else say.passage("general.no_intercept")
        blocks += say.passage(
            "general.maximum_margin",
            widest=formula(
                rf"\max_{{{_listed([symbols.w, *[symbols.b] * problem.intercept])}}} \;"
                r" \min_{i} \; \frac{y_i f(x_i)}{\lVert w \rVert}"
            ),
            width=typeset(geometry.width),
            primal=_primal(algebra.argue(hard_margin(problem.intercept))),
        )
    if model.name == "hard":
        return blocks
    blocks += say.passage(
        f"{model.name}.primal",
        primal=_primal(argument),
        cost=cost,
        loss=(Verbatim(repr(getattr(problem, "loss_function", None))),),
        pieces=formula(*(rf"\ell_{{{k}}}(u) &= {_piece(piece)}" for k, piece in enumerate(model.pieces, 1))),
    )
    if model.side == 1 and not problem.intercept:
        blocks += say.passage("general.no_intercept")
    return blocks + weights_note(problem, say)


def weights_note(problem: Problem, say: Wording) -> list[Block]:
    if not is_weighted(problem):
        return []
    names = ["costs"] * ("C" in problem.parameters) + ["shares"] * ("nu" in problem.parameters)
    return say.passage("general.weighted", notes=say.sentences(say.phrase(f"general.{name}") for name in names))


def _piece(piece: Piece) -> str:
    excess = typeset(piece.sign * symbols.u - sp.sympify(piece.offset))
    positive = rf"\max\left(0,\ {excess}\right)"
    if not piece.ridge:
        return notation.scaled(piece.cap, positive)
    if piece.cap == sp.oo:
        return notation.scaled(1 / (2 * sp.sympify(piece.ridge)), positive + "^2")
    prices = notation.scaled(piece.cap, r"\xi") + " + " + notation.scaled(1 / (2 * sp.sympify(piece.ridge)), r"\zeta^2")
    return rf"\min \left\{{ {prices} \;:\; \xi + \zeta \ge {excess},\ \xi \ge 0 \right\}}"


def _slacks(model: Model) -> list[sp.Expr]:
    return [slack for limit in model.limits for slack in (limit.slack, limit.squared_slack) if slack]


def _listed(variables: Iterable[sp.Expr]) -> str:
    """Variables without their subscripts, and each letter once."""
    return r",\, ".join(dict.fromkeys(typeset(variable).partition("_")[0] for variable in variables))


def _primal(argument: Argument) -> Formula:
    model, constraints = argument.model, []
    for limit in model.limits:
        edge = limit.right - limit.sense * (limit.slack + limit.squared_slack)
        sign = rf", \quad {typeset(limit.slack)} \ge 0" if limit.slack else ""
        constraints.append(f"{typeset(limit.left)} {_RELATIONS[limit.sense]} {typeset(edge)}{sign}{_EVERY_POINT}")
    variables = _listed([model.vector, *model.scalars, *_slacks(model)])
    return _program(rf"\min_{{{variables}}}", argument.objective, constraints)


def _program(goal: str, objective: Terms, constraints: list[str]) -> Formula:
    first, *rest = sum_of(rf"{goal} \quad", objective)
    lines = [f"& {constraint}" for constraint in constraints]
    return formula(first.replace("&=", "&", 1), *rest, rf"\text{{s.t.}} \quad {lines[0]}", *lines[1:])


def _weak_duality(argument: Argument, say: Wording) -> list[Block]:
    model = argument.model

    def nonnegative(multipliers: Iterable[sp.Expr]) -> Text:
        return say.listing(Math(rf"{typeset(multiplier)} \ge 0") for multiplier in multipliers if multiplier)

    multipliers = [m for limit in model.limits for m in (limit.multiplier, limit.slack_multiplier) if m]
    blocks = say.passage(
        "general.lagrangian",
        multipliers=nonnegative(multipliers),
        lagrangian=formula(*sum_of("L", argument.lagrangian)),
    )
    return blocks + say.passage(
        "general.weak",
        variables=_listed([model.vector, *model.scalars, *_slacks(model)]),
        multipliers=_listed(multipliers),
        min_max=formula(r"p^* = \min_{z} \; \max_{\lambda \ge 0} \; L(z, \lambda)"),
        max_min=formula(r"d^* = \max_{\lambda \ge 0} \; D(\lambda), \qquad D(\lambda) = \inf_{z} \; L(z, \lambda)"),
        weak=formula(r"D(\lambda) \le L(z, \lambda) \le P(z)"),
    )


def _dual_function(argument: Argument, say: Wording) -> list[Block]:
    def variables(conditions: Iterable[Condition]) -> Text:
        return say.listing(Math(typeset(condition.variable)) for condition in conditions)

    linear = (*argument.sums, *argument.caps)
    blocks = say.passage("general.grouped", grouped=formula(*sum_of("L", argument.grouped)))
    blocks += [block for net in net_definition(argument) for block in say.passage("general.net", net=net)]
    if linear:
        blocks += say.passage(
            "general.linear",
            variables=variables(linear),
            constraints=_vanishing(linear),
            remaining=formula(*sum_of("L", argument.remaining)),
        )
    return blocks + say.passage(
        "general.stationarity",
        variables=variables(argument.minimisers),
        vector=typeset(argument.model.vector),
        net=typeset(argument.model.net),
        gradient=_vanishing(argument.minimisers),
        substitution=formula(*sum_of("D", argument.substituted), *sum_of("", argument.dual(kernel=False))),
    )


def _vanishing(conditions: Iterable[Condition]) -> Formula:
    return formula(
        *(
            rf"\frac{{\partial L}}{{\partial {typeset(c.variable)}}} &= {typeset(c.derivative)} = 0"
            rf" & \Longrightarrow \quad & {typeset(c.left)} = {typeset(c.right)}"
            for c in conditions
        )
    )


def _slater(model: Model) -> str:
    """Why the primal meets Slater's condition."""
    return model.name if model.name in ("hard", "svdd") else "slack"


def _complementarity(model: Model) -> Formula:
    def products(limit: Limit) -> str:
        pairs = (limit.multiplier, limit.room), (limit.slack_multiplier, limit.slack)
        return r", \qquad ".join(f"{typeset(multiplier * room)} = 0" for multiplier, room in pairs if multiplier)

    return formula(*(f"& {products(limit)}" for limit in model.limits))


def _cases(argument: Argument, say: Wording) -> Columns:
    model = argument.model
    rows = [(limit, case) for limit in model.limits for case in algebra.kkt_cases(argument, limit)]
    columns: Columns = {say.phrase("word.case"): [_range(limit, case) for limit, case in rows]}
    if argument.caps:
        columns[say.phrase("word.slack")] = [_priced_slack(limit, case) for limit, case in rows]
    columns[say.phrase("word.condition")] = [
        f"{typeset(limit.left)} {_RELATIONS[case.relation]} {typeset(case.right)}" for limit, case in rows
    ]
    if model.name in _MARGIN_MODELS:
        places = {1: "on_or_beyond", 0: "within" if model.name == "squared_hinge" else "on", -1: "on_or_within"}
        columns[say.phrase("word.place")] = [say.phrase(f"place.{places[case.relation]}") for _, case in rows]
    return columns


def _range(limit: Limit, case: KktCase) -> str:
    name, cap = typeset(limit.multiplier), typeset(limit.price)
    inside = f"0 < {name} < {cap}" if limit.slack else f"{name} > 0"
    return {"zero": f"{name} = 0", "free": inside, "bounded": f"{name} = {cap}"}[case.name]


def _priced_slack(limit: Limit, case: KktCase) -> str | Text:
    mu, xi = typeset(limit.slack_multiplier), typeset(limit.slack)
    if not limit.slack:
        return ()
    return rf"{mu} = 0,\ {xi} \ge 0" if case.name == "bounded" else rf"{mu} > 0,\ {xi} = 0"
