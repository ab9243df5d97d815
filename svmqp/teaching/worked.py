"""The worked example: in fractions where a reader could follow them, otherwise in decimals."""

from collections.abc import Iterable

import sympy as sp

from svmqp.errors import IndefiniteKernelError, SvmqpError
from svmqp.kernels import Precomputed
from svmqp.pipeline import solve_exactly
from svmqp.teaching import recovery, search, setting, verification
from svmqp.teaching.blocks import Block
from svmqp.teaching.cases import best, list_cases
from svmqp.teaching.decimals import MOST_ROWS, in_decimals
from svmqp.teaching.example import Example, Problem, rationals
from svmqp.teaching.optimum import Optimum
from svmqp.teaching.phrases import Wording

# Half a line of print. Coordinates with all 17 digits of a float give fractions several times as long.
MOST_DIGITS = 40


def worked_example(problem: Problem, say: Wording) -> list[Block]:
    rows, features = problem.X.shape
    if not problem.kernel.is_rational:
        return in_decimals(problem, say.phrase("decimals.irrational"), say)
    if rows > MOST_ROWS:
        return in_decimals(problem, say.phrase("decimals.many_points", count=rows, limit=MOST_ROWS), say)
    if features > MOST_ROWS and not isinstance(problem.kernel, Precomputed):
        return in_decimals(problem, say.phrase("decimals.many_features", count=features, limit=MOST_ROWS), say)

    example = Example.of(problem)
    if _are_short([*example.gram, *(cost for cost in example.costs if cost.is_finite)]):
        try:
            exact = solve_exactly(problem)
        except IndefiniteKernelError:
            # If more than rounding is to blame, `solve` raises the same error.
            return in_decimals(problem, say.phrase("decimals.rounded_matrix"), say)
        optimum = Optimum(example, rationals(exact.alpha[number - 1] for number in example.numbers))
        if _are_short([*optimum.alpha, *optimum.margins]):
            return _in_fractions(optimum, exact.alpha_is_unique, say)
    return in_decimals(problem, say.phrase("decimals.long_fractions", limit=MOST_DIGITS), say)


def _in_fractions(optimum: Optimum, alpha_is_unique: bool, say: Wording) -> list[Block]:
    example = optimum.example
    if cases := list_cases(example):
        optimum = Optimum(example, best(example, cases))
    if not optimum.is_proved:
        raise SvmqpError("the worked example fails its own KKT check. This is a fault in svmqp: report it.")
    return [
        *setting.data(example, say),
        *setting.gram(example, say),
        *setting.dual(example, say, written_out=cases is not None),
        *(search.by_cases(optimum, cases, say) if cases else search.by_active_set(optimum, say)),
        *recovery.weights(optimum, say),
        *recovery.intercept(optimum, say),
        *recovery.classifier(optimum, say),
        *verification.kkt_check(optimum, say),
        *verification.remarks(optimum, alpha_is_unique, say),
    ]


def _are_short(values: Iterable[sp.Rational]) -> bool:
    return all(max(abs(value.p), value.q) < 10**MOST_DIGITS for value in values)
