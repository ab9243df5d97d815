"""The general argument, from the distance to a hyperplane to the KKT cases, put into words."""

import sympy as sp

from svmqp.teaching import notation
from svmqp.teaching.argument import algebra
from svmqp.teaching.argument.algebra import Argument, KktCase, Loss, alpha, i, mu, xi
from svmqp.teaching.argument.typesetting import typeset
from svmqp.teaching.blocks import Block, Columns, Formula, formula, table
from svmqp.teaching.phrases import Wording

_EVERY_POINT = r", \quad i = 1, \dots, n"


def general_argument(loss: Loss, weighted: bool, say: Wording) -> list[Block]:
    argument = algebra.argue(loss, weighted)
    cost = typeset(argument.cost)
    blocks = _maximum_margin(say)
    if loss != "hard":
        blocks += say.passage(f"{loss}.primal", primal=_primal(argument), cost=cost)
        blocks += say.passage("general.weighted") if weighted else []
    return [
        *blocks,
        *say.passage(f"{loss}.lagrangian", lagrangian=_lagrangian(argument)),
        *say.passage("general.stationarity", gradient=_gradient(argument)),
        *say.passage(f"{loss}.substitution", substitution=_substitution(argument)),
        *say.passage("general.dual", dual=_dual(argument, argument.dual)),
        *say.passage(f"{loss}.bounds", cost=cost),
        *say.passage(
            "general.kernel",
            dual=_dual(argument, argument.kernel_dual),
            decision=formula(f"f(x) = {typeset(argument.kernel_decision)}"),
        ),
        *say.passage("general.kkt", products=_complementarity(argument), cases=table(_cases(argument, say))),
        *say.passage(f"{loss}.consequences", cost=cost),
    ]


def _maximum_margin(say: Wording) -> list[Block]:
    geometry = algebra.geometry()
    return say.passage(
        "general.margin",
        foot=formula(
            rf"f(x - t w) = {typeset(geometry.at_foot)} = 0"
            rf" \quad\Longrightarrow\quad t = {typeset(geometry.step)}"
        ),
        distance=formula(rf"\lVert t w \rVert = {typeset(geometry.distance)}"),
        width=typeset(geometry.width),
        primal=_primal(algebra.argue("hard", False)),
    )


def _primal(argument: Argument) -> Formula:
    margin = rf"{typeset(argument.surplus + argument.required_margin)} \ge {typeset(argument.required_margin)}"
    positive = r", \quad \xi_i \ge 0" if mu[i] in argument.eliminated else ""
    variables = r",\, ".join(["w", "b", r"\xi"][: len(argument.gradient)])
    return formula(
        rf"\min_{{{variables}}} \quad & {typeset(argument.objective)}",
        rf"\text{{s.t.}} \quad & {margin}{positive}{_EVERY_POINT}",
    )


def _lagrangian(argument: Argument) -> Formula:
    return formula(f"L &= {notation.add(map(typeset, argument.lagrangian))}", f"&= {typeset(argument.grouped)}")


def _gradient(argument: Argument) -> Formula:
    conclusions = [(algebra.w, argument.weights), (argument.balance, sp.S.Zero)]
    for unknown, value in argument.eliminated.items():
        is_multiplier = unknown == mu[i]
        cost = sp.solve(unknown - value, argument.cost)[0]
        conclusions.append((argument.cost, cost) if is_multiplier else (unknown, value))
    return formula(
        *(
            rf"\frac{{\partial L}}{{\partial {typeset(variable)}}} &= {typeset(derivative)} = 0"
            rf" & \Longrightarrow \quad & {typeset(left)} = {typeset(right)}"
            for (variable, derivative), (left, right) in zip(argument.gradient.items(), conclusions, strict=True)
        )
    )


def _substitution(argument: Argument) -> Formula:
    first, *rest = map(typeset, [argument.without_b, argument.substituted, argument.dual])
    return formula(rf"D(\alpha) &= {first}", *(f"&= {stage}" for stage in rest))


def _dual(argument: Argument, objective: sp.Expr) -> Formula:
    unbounded = argument.upper_bound == sp.oo
    box = r"\alpha_i \ge 0" if unbounded else rf"0 \le \alpha_i \le {typeset(argument.upper_bound)}"
    return formula(
        rf"\max_{{\alpha}} \quad & {typeset(objective)}",
        rf"\text{{s.t.}} \quad & {typeset(argument.balance)} = 0, \quad {box}{_EVERY_POINT}",
    )


def _complementarity(argument: Argument) -> Formula:
    products = [alpha[i] * argument.surplus, *([mu[i] * xi[i]] if mu[i] in argument.eliminated else [])]
    return formula(r", \qquad ".join(f"{typeset(product)} = 0" for product in products))


def _cases(argument: Argument, say: Wording) -> Columns:
    cases, cost = algebra.kkt_cases(argument), typeset(argument.cost)
    ranges = {
        "zero": r"\alpha_i = 0",
        "positive": r"\alpha_i > 0",
        "free": rf"0 < \alpha_i < {cost}",
        "bounded": rf"\alpha_i = {cost}",
    }
    columns: Columns = {say.phrase("word.case"): [ranges[case.name] for case in cases]}
    if mu[i] in argument.eliminated:
        columns[r"\mu_i"] = [typeset(case.mu) + (" > 0" if case.mu != 0 else "") for case in cases]
    if argument.eliminated:
        columns[r"\xi_i"] = [r"\ge 0" if case.slack == xi[i] else typeset(case.slack) for case in cases]
    columns["y_i f(x_i)"] = [_margin(case) for case in cases]
    places = {r"\ge": "on_or_beyond", "=": "on", r"\le": "on_or_within", "<": "within"}
    columns[say.phrase("word.place")] = [say.phrase(f"place.{places[case.relation]}") for case in cases]
    return columns


def _margin(case: KktCase) -> str:
    return ("" if case.margin == 1 else f"= {typeset(case.margin)} ") + f"{case.relation} 1"
