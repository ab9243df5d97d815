"""The page that states a derived dual: the problem, the way back to the primal, and the kernel form."""

from __future__ import annotations

from typing import TYPE_CHECKING

from svmqp.duality.kernel_form import KernelForm, Obstacle, kernel_form
from svmqp.duality.letters import Letters
from svmqp.duality.notation import Text
from svmqp.duality.printing import Printer, labelled

if TYPE_CHECKING:
    from svmqp.duality.dual import LagrangeDual

Table = list[tuple[str, str]]
GAP = [("", "")]


def statement(dual: LagrangeDual, notation: Text) -> str:
    multipliers = [each.variable for each in dual._steps.multipliers] if dual._primal else []
    page = Printer(Letters(dual._names, dual._primal, dual.cvxpy, multipliers), notation)
    rows = page.rows(dual.cvxpy)
    kernel_rows = []
    if dual._primal:
        rows += GAP + labelled("recovery", _recovery(dual, page)) + labelled("multipliers", _sources(dual, page))
        form = kernel_form(dual.cvxpy, dual._primal, dual.recovery, page.letters)
        if form:
            kernel_rows = GAP + (_with_kernel(form, page) if isinstance(form, KernelForm) else _without(form, page))
    return notation.table(rows + labelled("where", page.legend()) + kernel_rows)


def _recovery(dual: LagrangeDual, page: Printer) -> list[str]:
    lines = [page.relation(variable, "=", value) for variable, value in dual.recovery.items()]
    for variable, (constraint, factor) in dual._prices.items():
        if variable not in dual.recovery:
            price = page.expression(variable / factor)
            lines.append(page.notation.prose("{} is the multiplier of {}", price, page.constraint(constraint)))
    solved = (pair for condition in dual._steps.conditions for pair in condition.solved)
    kept = {id(each.variable) for each in dual._steps.multipliers if each.origin in ("constraint", "attribute")}
    return lines + [page.relation(multiplier, "=", value) for multiplier, value in solved if id(multiplier) in kept]


def _sources(dual: LagrangeDual, page: Printer) -> list[str]:
    lines = []
    for each in dual._steps.multipliers:
        if each.origin in ("constraint", "attribute"):
            lines.append(page.notation.prose("{} of {}", page.symbol(each.variable), page.constraint(each.source)))
        elif each.variable in set(dual.cvxpy.variables()):
            sentence = "{} of {}" if each.origin == "term" else "{} of {}, in a cone"
            lines.append(page.notation.prose(sentence, page.symbol(each.variable), page.expression(each.inner)))
    return lines


def _with_kernel(form: KernelForm, page: Printer) -> Table:
    matrices = ", ".join(map(page.symbol, form.matrices))
    lines = [page.notation.prose("the rows of {} enter only through their inner products, {}", matrices, page.kernel)]
    rows = labelled("kernel form", lines) + page.rows(form.problem)
    functions = [page.form("function") * is_f + page.relation(a, "=", b) for a, b, is_f in form.functions]
    return rows + labelled("with", [*(page.relation(z, "=", e) for z, e in form.combinations.items()), *functions])


def _without(obstacle: Obstacle, page: Printer) -> Table:
    prose = page.notation.prose
    part = obstacle.part
    written = page.expression(part) if hasattr(part, "is_affine") else page.constraint(part)
    lines = [prose("none, as this needs more than inner products of the rows:"), written]
    if obstacle.unnamed is not None:
        lines.append(prose("if the rows of {} are points too, give it a letter in names", page.symbol(obstacle.unnamed)))
    return labelled("kernel form", lines)
