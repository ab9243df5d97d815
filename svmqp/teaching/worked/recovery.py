"""Show how w, b and the classifier follow from the multipliers."""

from math import comb

import sympy as sp

from svmqp.kernels import Linear, Polynomial
from svmqp.teaching import notation
from svmqp.teaching.blocks import Block, formula, table
from svmqp.teaching.phrases import Wording
from svmqp.teaching.worked.setting import SQUARED_NORM
from svmqp.teaching.worked.trial import Trial

# A polynomial with more terms than this says less than the kernel expansion does.
_MOST_MONOMIALS = 36


def weights(optimum: Trial, say: Wording) -> list[Block]:
    example = optimum.example
    if not example.is_linear:
        length = formula(rf"\lVert w \rVert^2 = {SQUARED_NORM} = {notation.number(optimum.squared_norm)}")
        return say.passage("recover.no_weights", squared_norm=length)
    signed = example.signed(optimum.alpha)
    separator = r" \cdot " if len(example.coordinates) == 1 else " "
    show = notation.vector if len(example.coordinates) > 1 else lambda point: notation.factor(point[0])
    summands = [notation.number(signed[k]) + separator + show(example.points[k]) for k in optimum.support]
    w = example.weights(optimum.alpha)
    lines = notation.equation(r"w = \sum_i \alpha_i y_i x_i", summands, f"= {notation.vector(w)}")
    return say.passage("recover.weights", weights=formula(*lines))


def intercept(optimum: Trial, say: Wording) -> list[Block]:
    example = optimum.example
    score = r"w \cdot x_j" if example.is_linear else r"\sum_i \alpha_i y_i K_{ij}"
    rows = optimum.free or list(example.indices)
    numbers = [str(example.numbers[k]) for k in rows]
    scores = [notation.number(optimum.scores[k]) for k in rows]
    signs = [notation.sign(example.signs[k]) for k in rows]
    limits = [notation.number(optimum.tight_intercept(k)) for k in rows]
    b = notation.number(optimum.b)
    if optimum.free:
        target = r"y_j (1 - \xi_j)" if example.loss == "squared_hinge" else "y_j"
        targets = [notation.number(optimum.tight_intercept(k) + optimum.scores[k]) for k in rows]
        working = [
            f"{value} - {notation.factor(optimum.scores[k])} = {limit}"
            for k, value, limit in zip(rows, targets, limits, strict=True)
        ]
        columns = table({"j": numbers, target: targets, score: scores, "b": working})
        rule, cost = f"b = {target} - {score}", example.cost_symbol.replace("i", "j")
        return say.passage(f"{example.loss}.intercept", rule=rule, cost=cost, values=columns, b=b)

    conditions = [
        (r"b \ge " if optimum.bounds_b_below(k) else r"b \le ") + limit for k, limit in zip(rows, limits, strict=True)
    ]
    alpha = [notation.number(value) for value in optimum.alpha]
    columns = table({"j": numbers, "y_j": signs, r"\alpha_j": alpha, score: scores, "b": conditions})
    low, high = map(notation.number, optimum.b_interval)
    return [
        *say.passage("recover.inequalities", values=columns),
        *say.passage("recover.pinned" if low == high else "recover.interval", low=low, high=high, b=b),
    ]


def classifier(optimum: Trial, say: Wording) -> list[Block]:
    example = optimum.example
    if optimum.squared_norm == 0:
        return say.passage("recover.constant", b=notation.number(optimum.b))
    width = notation.number(2 / sp.sqrt(sp.sympify(optimum.squared_norm)))
    expanded = _expanded(optimum)
    if example.is_linear:
        lines = notation.equation("f(x)", expanded, "= 0")
        return say.passage("recover.hyperplane", hyperplane=formula(*lines), width=width)
    signed = example.signed(optimum.alpha)
    summands = [notation.scaled(signed[k], f"K(x_{{{example.numbers[k]}}}, x)") for k in optimum.support]
    lines = notation.equation("f(x)", summands + ([notation.number(optimum.b)] if optimum.b else []))
    lines += notation.equation("", expanded) if expanded else []
    return say.passage("recover.surface", decision=formula(*lines), width=width)


def _expanded(optimum: Trial) -> list[str]:
    """The terms of f as a polynomial in the coordinates; none if there is no such form, or it is long."""
    example = optimum.example
    if not isinstance(example.kernel, Linear | Polynomial):
        return []
    x, degree = example.coordinates, example.kernel_power(sp.S.One)[1]
    if comb(len(x) + degree, degree) > _MOST_MONOMIALS:
        return []
    kernels = [sp.Pow(*example.kernel_power(sp.Matrix(point).dot(x))) for point in example.points]
    return notation.terms(example.signed(optimum.alpha) @ kernels + optimum.b, x)
