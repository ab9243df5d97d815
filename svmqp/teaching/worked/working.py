"""The worked example: by hand where the textbook does so, else from the exact solver, and otherwise in decimals."""

from decimal import ROUND_CEILING, Context
from fractions import Fraction
from math import comb

import numpy as np
import sympy as sp

from svmqp.errors import IndefiniteKernelError
from svmqp.gram.exact import ExactSum
from svmqp.inputs import Array, Floats, Indices
from svmqp.kernels import Linear, Polynomial
from svmqp.pipeline import solve, solve_exactly
from svmqp.pipeline.answer import Answer
from svmqp.pipeline.exactly import ExactSolution
from svmqp.problems import SVDD, Classification, Problem
from svmqp.teaching import notation, sketches
from svmqp.teaching.argument.algebra import argue
from svmqp.teaching.argument.general import dual_problem, weights_note
from svmqp.teaching.argument.models import Model, b, cost_symbol, is_weighted, loss_of, model_of
from svmqp.teaching.argument.typesetting import typeset
from svmqp.teaching.handout import Columns, Handout
from svmqp.teaching.notation import equation, tex
from svmqp.teaching.worked import setting
from svmqp.teaching.worked.cases import MOST_LISTED, by_cases
from svmqp.teaching.worked.check import Evaluation, f, kkt_check, scalars
from svmqp.teaching.worked.example import MOST_ROWS, Example, Margin, Sample, Trial
from svmqp.teaching.worked.guesses import by_guesses

# Of a kernel value. With more, exact guesses take many seconds.
_MOST_DIGITS = 100
# The dual of more points has too many terms to write out.
_MOST_WRITTEN_OUT = 5
# A polynomial with more terms than this says less than the kernel expansion does.
_MOST_MONOMIALS = 36
_SQUARED_NORM = r"\sum_{i,j} \alpha_i \alpha_j y_i y_j K_{ij}"
# A bound stays true in print only if it is rounded up.
_UPWARDS = Context(2, ROUND_CEILING)
_RESIDUALS = ("gap", "w_error", "stationarity", "primal_feasibility", "dual_feasibility", "complementarity")


def worked_example(page: Handout, problem: Problem) -> None:
    rows, features = problem.X.shape
    if not problem.kernel.is_rational:
        return _in_decimals(page, problem, "irrational")
    if rows > MOST_ROWS:
        return _in_decimals(page, problem, "many_points", count=rows, limit=MOST_ROWS)
    if features > MOST_ROWS:
        return _in_decimals(page, problem, "many_features", count=features, limit=MOST_ROWS)

    sample = Sample(problem)
    if not notation.are_short(sample.gram.ravel(), 10**_MOST_DIGITS):
        return _in_decimals(page, problem, "long_fractions", limit=_MOST_DIGITS)
    try:
        exact = solve_exactly(problem)
    except IndefiniteKernelError:
        # If more than rounding is to blame, `solve` raises the same error.
        return _in_decimals(page, problem, "rounded_matrix")
    start = len(page.blocks)
    setting.data(page, sample)
    if isinstance(problem, Margin) and problem.intercept and loss_of(problem):
        _by_hand(page, Example(problem), exact)
    else:
        _from_solver(page, sample, exact)
    return setting.mark_rounding(page, start, sample, [*exact.alpha, *exact.decision, exact.objective])


def _by_hand(page: Handout, example: Example, exact: ExactSolution) -> None:
    sketches.sketch(page, example.problem)
    setting.gram(page, example)
    _dual(page, example)
    if len(example.rows) <= MOST_LISTED:
        alpha = by_cases(page, example)
    else:
        alpha = by_guesses(page, example, Trial(example, np.array(exact.alpha)[example.rows]))
    optimum = Trial(example, alpha)
    coefficients = example.signs * alpha
    squared_norm = coefficients @ optimum.scores
    _weights(page, example, coefficients, squared_norm)
    _intercept(page, example, optimum)
    _classifier(page, example, coefficients, optimum.b, squared_norm)
    _picture(page, example, exact, example.rows[alpha != 0])
    kkt_check(page, example, Evaluation(example, exact, coefficients), exact.alpha_is_unique)
    illustrations = {
        "check.zero_on_margin": (alpha == 0) & (optimum.margins == 1),
        "check.bounded_on_margin": (alpha == example.upper) & (optimum.margins == 1),
        "check.on_boundary": (optimum.margins == 0) & (squared_norm > 0),
    }
    for key, shows_it in illustrations.items():
        if shows_it.any():
            page.write(key, point=example.numbers[shows_it.argmax()])


def _dual(page: Handout, example: Example) -> None:
    alpha = example.alpha
    cost = cost_symbol(example.problem)
    ridge = rf" + \sum_i \frac{{\alpha_i^2}}{{4 {cost}}}" if example.loss == "squared_hinge" else ""
    lines = [rf"F(\alpha) &= \frac{{1}}{{2}} {_SQUARED_NORM}{ridge} - \sum_i \alpha_i"]
    balance = r"\sum_i \alpha_i y_i"
    if len(alpha) <= _MOST_WRITTEN_OUT:
        lines += equation("", notation.terms(example.objective(alpha), alpha))
        balance = notation.add(example.signs * alpha)
    box = r"\alpha_i \ge 0"
    if example.loss == "hinge":
        box = tex(r"0 \le \alpha_i \le", cost if is_weighted(example.problem) else example.upper[0])
    page.write("search.dual", objective=lines, constraints=rf"{balance} = 0, \qquad {box}")


def _weights(page: Handout, example: Example, coefficients: Array, squared_norm: Fraction) -> None:
    if not example.is_linear:
        page.write("recover.no_weights", squared_norm=tex(r"\lVert w \rVert^2 =", _SQUARED_NORM, "=", squared_norm))
        return
    summands = [
        tex(c, point) if len(point) > 1 else tex(c, r"\cdot", notation.factor(*point))
        for c, point in zip(coefficients, example.points, strict=True)
        if c
    ]
    w = coefficients @ example.points
    page.write("recover.weights", weights=equation(r"w = \sum_i \alpha_i y_i x_i", summands, w))


def _intercept(page: Handout, example: Example, optimum: Trial) -> None:
    score = r"w \cdot x_j" if example.is_linear else r"\sum_i \alpha_i y_i K_{ij}"
    if free := optimum.free:
        target = r"y_j (1 - \xi_j)" if example.loss == "squared_hinge" else "y_j"
        scores = optimum.scores[free]
        working = [tex(optimum.b + each, "-", notation.factor(each), "=", optimum.b) for each in scores]
        page.write(
            f"{example.loss}.intercept",
            rule=f"b = {target} - {score}",
            cost=cost_symbol(example.problem, "j"),
            values={"j": example.rows[free] + 1, target: optimum.b + scores, score: scores, "b": working},
            b=optimum.b,
        )
        return
    columns = {"j": example.numbers, "y_j": notation.signs(example.signs), r"\alpha_j": optimum.alpha}
    conditions = map(tex, np.where(optimum.bounds_b_below, r"b \ge", r"b \le"), optimum.intercepts)
    page.write("recover.inequalities", values=columns | {score: optimum.scores, "b": conditions})
    low, high = optimum.b_interval
    page.write("recover.pinned" if low == high else "recover.interval", low=low, high=high, b=optimum.b)


def _classifier(page: Handout, example: Example, coefficients: Array, b: Fraction, squared_norm: Fraction) -> None:
    if not squared_norm:
        page.write("recover.constant", b=b)
        return
    width = 2 / sp.sqrt(squared_norm) if notation.are_short([squared_norm], 10**4) else Fraction(2 / squared_norm**0.5)
    expanded = _expanded(example, coefficients, b)
    if example.is_linear:
        page.write("recover.hyperplane", hyperplane=equation("f(x)", expanded, 0), width=width)
        return
    summands = [notation.scaled(c, f"K(x_{{{k}}}, x)") for k, c in zip(example.numbers, coefficients, strict=True) if c]
    lines = equation("f(x)", filter(None, [*summands, b]))
    page.write("recover.surface", decision=lines + equation("", expanded) if expanded else lines, width=width)


def _expanded(example: Example, coefficients: Array, b: Fraction) -> list[str]:
    """The terms of f as a polynomial in the coordinates; none if there is no such form, or it is long."""
    count = example.points.shape[1]
    degree = example.kernel_power(1)[1]
    if not isinstance(example.kernel, Linear | Polynomial) or comb(count + degree, degree) > _MOST_MONOMIALS:
        return []
    # Superscripts, because subscripts number the points.
    x = [sp.Symbol("x" if count == 1 else f"x^{{({k + 1})}}") for k in range(count)]
    kernels = [sp.Pow(*example.kernel_power(product)) for product in example.points @ x]
    return notation.terms(coefficients @ kernels + b, x)


def _picture(page: Handout, sample: Sample, exact: ExactSolution, support: Indices) -> None:
    """It draws the exact f, whose terms could cancel in floats."""
    problem = sample.problem
    predictor = ExactSum(sample.kernel, sample.rows, sample.points, np.array(exact.dual_coef)[sample.rows], exact.b)

    def decision_function(points: Floats) -> Floats:
        return predictor(points) - problem.kernel.diagonal(points) if isinstance(problem, SVDD) else predictor(points)

    sketches.picture(page, problem, exact, decision_function, support)


def _coefficients(answer: Answer) -> Array:
    """Of each φ(xᵢ) in w, or in SVDD's centre. A ν classifier's are not divided by ρ."""
    return answer._declared_coef / answer.problem.coef_factor


def _primal_solution(answer: Answer, model: Model) -> list[str]:
    problem = answer.problem
    lines = []
    if isinstance(problem.kernel, Linear) and len(answer.w) <= MOST_ROWS:
        name = typeset(model.vector, "=", argue(model).vector)
        lines += notation.listed(name, np.array(answer.w) * answer._scale / problem.coef_factor)
    return lines + [tex(scalar, "&=", value) for scalar, value in scalars(answer, model).items()]


def _intervals(page: Handout, answer: Answer, model: Model) -> None:
    for scalar in model.scalars:
        low, high = answer._offsets.b_interval if scalar == b else answer._offsets.width_interval
        if low != high:
            opening = "(" if low == -np.inf else "["
            closing = ")" if high == np.inf else "]"
            interval = rf"\left{opening}{tex(low)},\ {tex(high)}\right{closing}"
            page.write("checked.interval", scalar=scalar, interval=interval)


def _from_solver(page: Handout, sample: Sample, exact: ExactSolution) -> None:
    at = Evaluation(sample, exact, _coefficients(exact)[sample.rows])
    model = at.model
    setting.gram(page, sample)
    page.write(
        "checked.solution",
        dual=dual_problem(at.argument, kernel=not sample.is_linear),
        points={"i": sample.numbers} | {typeset(letter): at.at_points(letter) for letter in (model.net, f)},
        answer=[*_primal_solution(exact, model), typeset(model.vector**2, "&=", at.shared[model.vector**2])],
    )
    _intervals(page, exact, model)
    _picture(page, sample, exact, exact.support)
    kkt_check(page, sample, at, exact.alpha_is_unique)


def _in_decimals(page: Handout, problem: Problem, why: str, **figures: int) -> None:
    """The certified active set, for a problem that cannot be shown in fractions. The certificate is its check."""
    solution = solve(problem)
    model = model_of(problem)
    reason = page.phrase(f"decimals.{why}", **figures)
    page.write("decimals.why", reason=reason, digits=notation.DECIMAL_DIGITS, kernel=notation.kernel(problem.kernel))
    setting.labels(page, problem)
    setting.parameters(page, problem, problem)
    weights_note(page, problem)

    support = solution.support
    shown = support[:MOST_ROWS]
    sides = problem.signs[shown] if isinstance(problem, Classification) else 1
    columns: Columns = {
        "i": shown + 1,
        **setting.target_column(problem, shown),
        typeset(model.net): sides * _coefficients(solution)[shown],
        typeset(model.side * f): sides * solution._declared_decision[shown],
        page.phrase("word.case"): [page.phrase(f"decimals.{name}") for name in solution.categories[shown]],
    }
    page.write("decimals.active_set", count=problem.size, support=len(support), points=columns)
    if len(support) > MOST_ROWS:
        page.write("decimals.first_rows", shown=MOST_ROWS)
    sketches.picture(page, problem, solution, solution.decision_function, support)

    certificate = solution.certificate
    objectives = [tex("P &=", certificate.primal_objective), tex("D &=", certificate.dual_objective)]
    sizes = {name: size for name in _RESIDUALS if (size := getattr(certificate, name)) is not None}
    residuals = {
        page.phrase("word.condition"): [page.phrase(f"decimals.{name}") for name in sizes],
        page.phrase("decimals.residual"): [tex(float(_UPWARDS.create_decimal(size))) for size in sizes.values()],
    }
    page.write("decimals.certificate", answer=_primal_solution(solution, model) + objectives, residuals=residuals)
    _intervals(page, solution, model)
