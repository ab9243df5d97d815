"""Show the KKT check of a worked example, and point out what it illustrates."""

from collections.abc import Iterable
from fractions import Fraction

from svmqp.teaching import notation
from svmqp.teaching.argument.algebra import argue
from svmqp.teaching.argument.models import model_of
from svmqp.teaching.argument.typesetting import typeset
from svmqp.teaching.blocks import Block, Columns, formula, table
from svmqp.teaching.phrases import Wording
from svmqp.teaching.worked.trial import Trial


def kkt_check(optimum: Trial, say: Wording) -> list[Block]:
    example = optimum.example
    primal = [optimum.squared_norm / 2, *([] if example.loss == "hard" else [optimum.penalty])]
    dual = -example.objective(optimum.alpha)
    difference = " - ".join(map(notation.number, [sum(optimum.alpha), sum(optimum.alpha) - dual]))
    total = "" if example.loss == "hard" else f" = {notation.number(optimum.primal_objective)}"
    objective = notation.add(map(typeset, argue(model_of(example.problem)).objective))
    balance = [notation.number(value) for value in example.signed(optimum.alpha) if value]
    return say.passage(
        "check.kkt",
        points=table(_columns(optimum, say)),
        balance=formula(*notation.equation(r"\sum_i \alpha_i y_i", balance, f"= {example.balance(optimum.alpha)}")),
        objectives=formula(
            f"P &= {objective} = {notation.add(map(notation.number, primal))}{total}",
            rf"D &= -F(\alpha) = {difference} = {notation.number(dual)}",
        ),
    )


def remarks(optimum: Trial, alpha_is_unique: bool, say: Wording) -> list[Block]:
    example, alpha, margins = optimum.example, optimum.alpha, optimum.margins
    illustrations = {
        "check.zero_on_margin": [k for k in example.indices if alpha[k] == 0 and margins[k] == 1],
        "check.bounded_on_margin": [k for k in example.indices if alpha[k] == example.upper[k] and margins[k] == 1],
        "check.on_boundary": [k for k in example.indices if margins[k] == 0 and optimum.squared_norm],
    }
    blocks = say.passage("check.unique" if alpha_is_unique else "check.not_unique")
    for key, indices in illustrations.items():
        blocks += say.passage(key, point=example.numbers[indices[0]]) if indices else []
    return blocks


def _columns(optimum: Trial, say: Wording) -> Columns:
    def numbers(values: Iterable[Fraction]) -> list[str]:
        return [notation.number(value) for value in values]

    example, alpha, slack = optimum.example, optimum.alpha, optimum.slack
    columns: Columns = {
        "i": [str(number) for number in example.numbers],
        r"\alpha_i": numbers(alpha),
        "y_i f(x_i)": numbers(optimum.margins),
    }
    surplus = "y_i f(x_i) - 1"
    if example.loss != "hard":
        columns[r"\xi_i"] = numbers(slack)
        surplus += r" + \xi_i"
    columns[rf"\alpha_i ({surplus})"] = numbers(alpha[k] * (optimum.margins[k] - 1 + slack[k]) for k in example.indices)
    if example.loss == "hinge":
        mu = [cost - value for cost, value in zip(example.costs, alpha, strict=True)]
        columns[r"\mu_i"] = numbers(mu)
        columns[r"\mu_i \xi_i"] = numbers(mu[k] * slack[k] for k in example.indices)
    if example.loss == "squared_hinge":
        columns[rf"2 {example.cost_symbol} \xi_i"] = numbers(2 * example.costs[k] * slack[k] for k in example.indices)
    columns[say.phrase("word.place")] = [say.phrase(f"place.{_place(margin)}") for margin in optimum.margins]
    return columns


def _place(margin: Fraction) -> str:
    if margin >= 1:
        return "on" if margin == 1 else "beyond"
    if margin == 0:
        return "boundary"
    return "inside" if margin > 0 else "wrong"
