"""Show how the multipliers of two or three points are found, by listing the cases."""

from svmqp.teaching import notation
from svmqp.teaching.blocks import Block, Columns, Formula, Text, formula, table
from svmqp.teaching.phrases import Wording
from svmqp.teaching.worked.cases import Case
from svmqp.teaching.worked.example import Example
from svmqp.teaching.worked.trial import Trial

# With one unknown a case's objective is short enough for a table cell.
_MOST_UNKNOWNS_IN_A_CELL = 1


def by_cases(optimum: Trial, cases: list[Case], say: Wording) -> list[Block]:
    example, (interior, *boundary) = optimum.example, cases
    arguments = ", ".join(unknown.name for unknown in interior.unknowns)
    reduced = notation.equation(f"s({arguments})", notation.terms(interior.objective, example.alpha))
    blocks = say.passage(
        "search.eliminate",
        eliminated=f"{example.alpha[-1].name} = {notation.polynomial(interior.alpha[-1], example.alpha)}",
        reduced=formula(*reduced),
    )
    blocks += _stationary_point(example, interior, say)
    if boundary:
        blocks += say.passage("search.boundary", cases=table(_case_columns(example, boundary, say)))
        blocks += say.passage("search.deeper") if not all(case.is_feasible for case in boundary) else []
    return blocks + say.passage(
        "search.least" if boundary else "search.interior",
        value=notation.number(example.objective(optimum.alpha)),
        alpha=formula(rf"\alpha = {notation.vector(optimum.alpha)}"),
    )


def _stationary_point(example: Example, case: Case, say: Wording) -> list[Block]:
    gradient = [
        line
        for unknown in case.unknowns
        for line in notation.equation(
            rf"\frac{{\partial s}}{{\partial {unknown.name}}}",
            notation.terms(case.objective.diff(unknown), example.alpha),
            "= 0",
        )
    ]
    blocks = say.passage("search.gradient", gradient=Formula(tuple(gradient)))
    if case.solutions is None or case.point is None:
        return blocks + say.passage("search.inconsistent")
    if case.is_singular:
        family = [
            f"{unknown.name} &= {notation.polynomial(value, example.alpha)}"
            for unknown, value in zip(case.unknowns, case.solutions, strict=True)
            if value != unknown
        ]
        blocks += say.passage("search.singular", family=formula(*family))
    blocks += say.passage(
        "search.member" if case.is_singular else "search.stationary",
        point=formula(f"{notation.vector(case.unknowns)} = {notation.vector(case.point[:-1])}"),
        last=f"{example.alpha[-1].name} = {notation.number(case.point[-1])}",
    )
    if case.broken:
        blocks += say.passage("search.infeasible", bounds=_broken(example, case))
    return blocks


def _case_columns(example: Example, cases: list[Case], say: Wording) -> Columns:
    def held(case: Case) -> str:
        return r",\ ".join(f"{example.alpha[k].name} = {notation.number(value)}" for k, value in case.held)

    def place(case: Case) -> Text:
        if case.point is None:
            return say.phrase("word.none")
        return say.phrase("search.one_of_many" if case.is_singular else "search.one", point=notation.vector(case.point))

    def outcome(case: Case) -> str | Text:
        if case.point is None:
            return say.phrase("search.unbounded")
        if case.broken:
            return say.phrase("search.breaks", bounds=_broken(example, case))
        return f"s = {notation.number(example.objective(case.point))}"

    columns: Columns = {say.phrase("word.case"): [held(case) for case in cases]}
    if all(len(case.unknowns) <= _MOST_UNKNOWNS_IN_A_CELL for case in cases):
        columns["s"] = [notation.polynomial(case.objective, example.alpha) for case in cases]
    columns[say.phrase("search.minimiser")] = [place(case) for case in cases]
    columns[say.phrase("word.outcome")] = [outcome(case) for case in cases]
    return columns


def _broken(example: Example, case: Case) -> str:
    return r",\ ".join(
        example.alpha[k].name + (r" \ge 0" if bound == 0 else rf" \le {notation.number(bound)}")
        for k, bound in case.broken
    )
