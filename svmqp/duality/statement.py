"""The page that states a derived dual: the problem, the way back to the primal, and the kernel form."""

from __future__ import annotations

import cvxpy as cp

from svmqp.duality.dual import LagrangeDual, lagrange_dual
from svmqp.duality.kernel_form import KernelForm, Obstacle, kernel_form
from svmqp.duality.letters import Letters, kind, parts_within
from svmqp.duality.naming import letters_of
from svmqp.duality.notation import Text, labelled
from svmqp.duality.printing import Printer
from svmqp.duality.stacking import Stacking
from svmqp.duality.steps import Multiplier

Table = list[tuple[str, str]]
GAP = [("", "")]


def statement(dual: LagrangeDual, notation: Text) -> str:
    if dual._primal and "_steps" not in vars(dual):
        # It was loaded, and its steps are not saved.
        dual = lagrange_dual(dual._primal, dual._names)
    multipliers = dual._steps.multipliers if dual._primal else ()
    primal = dual._primal and Stacking(dual._primal, letters_of(dual._names)).problem
    others = [dual.cvxpy, *dual._formulas, *(each.variable for each in multipliers)]
    page = Printer(Letters(dual._names, primal, others), notation)
    # A first pass finds any multiplier that meets two lists of positions, and so can be indexed by neither.
    page.rows(dual.cvxpy)
    rows = page.rows(dual.cvxpy)
    kernel_rows = []
    if dual._primal:
        own = set(dual._primal.variables())
        # Not those from CVXPY's own rewriting of an atom, whose variables the user has never seen.
        seen = [each for each in multipliers if each.origin != "rewriting" and own >= set(each.inner.variables())]
        rows += GAP + labelled("recovery", _recovery(dual, own, seen, page))
        rows += labelled("multipliers", _sources(dual, seen, page))
        form = kernel_form(dual.cvxpy, primal, dual._formulas, page.letters)
        if form:
            lines = _with_kernel(form, page) if isinstance(form, KernelForm) else _without(form, dual, page)
            kernel_rows = GAP + lines
    return notation.table(rows + labelled("where", page.legend()) + kernel_rows)


def _recovery(dual: LagrangeDual, own: set[cp.Variable], multipliers: list[Multiplier], page: Printer) -> list[str]:
    lines = [page.relation(variable, "=", value) for variable, value in dual._formulas.items()]
    for variable, (constraint, factor) in sorted(dual._prices.items(), key=lambda item: item[0].size):
        if variable in own and variable not in dual._formulas:
            price = page.expression(variable / factor)
            lines.append(page.notation.prose("{} is the multiplier of {}", price, page.constraint(constraint)))
    solved = (pair for condition in dual._steps.conditions for pair in condition.solved)
    kept = {each.variable for each in multipliers if _is_of_constraint(each)}
    return lines + [page.relation(z, "=", value) for z, value in solved if z in kept and not _is_scattered(value)]


def _is_scattered(e: cp.Expression) -> bool:
    """Whether it folds a vector into a matrix, which would tell a reader nothing."""
    return any(kind(part) == "reshape" and max(part.shape, default=1) < part.size for part in parts_within(e))


def _is_of_constraint(multiplier: Multiplier) -> bool:
    source = multiplier.source
    return multiplier.origin in ("constraint", "attribute") and source.shape == multiplier.variable.shape


def _sources(dual: LagrangeDual, multipliers: list[Multiplier], page: Printer) -> list[str]:
    remaining = set(dual.cvxpy.variables())
    lines = []
    for each in multipliers:
        letter = page.symbol(each.variable)
        if _is_of_constraint(each):
            lines.append(page.notation.prose("{}:  {}", letter, page.constraint(each.source)))
        elif each.variable in remaining:
            lines.append(page.notation.prose("{}:  the argument {}", letter, page.expression(each.inner)))
    return lines


def _with_kernel(form: KernelForm, page: Printer) -> Table:
    matrices = ", ".join(map(page.symbol, form.matrices))
    lines = [page.notation.prose("{} replaces the inner products of the rows of {}", page.kernel, matrices)]
    if page.letters.fresh.intersection(form.matrices):
        lines.append(page.notation.prose("if those rows are the points themselves"))
    rows = labelled("kernel form", lines) + page.rows(form.problem)
    functions = []
    for plain, expanded, is_f in form.functions:
        equation = page.relation(plain, "=", expanded)
        functions.append(page.form("function", page.symbol(form.point), equation) if is_f else equation)
    return rows + labelled("with", [*(page.relation(z, "=", e) for z, e in form.combinations.items()), *functions])


def _without(obstacle: Obstacle, dual: LagrangeDual, page: Printer) -> Table:
    prose = page.notation.prose
    part = obstacle.part
    written = page.expression(part) if hasattr(part, "is_affine") else page.constraint(part)
    reason = prose("none, as this needs more than inner products:")
    if obstacle.unnamed is not None:
        reason = prose("none, unless {} holds points and is named, in", page.symbol(obstacle.unnamed))
    lines = [reason, written]
    of_w = (each for each in parts_within(dual._primal) if dual._formulas.keys() & each.args)
    lengths = {each.args[1].shape[0] for each in of_w if kind(each) == "mulexpression"}
    for X in page.letters.data:
        # As in X.T @ w, where w is as long as a column.
        if X.shape[0] in lengths and X.shape[1] not in lengths:
            lines.append(prose("If the points are columns, name the transpose {}", page.symbol(X)))
    return labelled("kernel form", lines)
