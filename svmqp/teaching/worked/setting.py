"""State an example: its points, its Gram matrix and its dual."""

import sympy as sp

from svmqp.kernels import Polynomial
from svmqp.problems import Classification, LossRegression, Problem, Regression, SoftMargin
from svmqp.teaching import notation
from svmqp.teaching.argument import symbols
from svmqp.teaching.blocks import Block, Columns, Formula, Math, Verbatim, formula, table
from svmqp.teaching.phrases import Wording
from svmqp.teaching.worked.example import Example, Sample, is_weighted, loss_of

# A wider matrix does not fit across a page.
LARGEST_MATRIX = 12
# The dual of more points has too many terms to write out.
_MOST_WRITTEN_OUT = 5

SQUARED_NORM = r"\sum_{i,j} \alpha_i \alpha_j y_i y_j K_{ij}"


def labels(problem: Problem, say: Wording) -> list[Block]:
    if not isinstance(problem, Classification):
        return []
    negative, positive = map(str, problem.classes)
    if (negative, positive) in {("-1", "1"), ("-1.0", "1.0")}:
        return []
    return say.passage("data.labels", negative=(Verbatim(negative),), positive=(Verbatim(positive),))


def parameters(problem: Problem, say: Wording) -> list[Block]:
    """`problem` may be in floats or in Fractions."""

    def written(name: str) -> Math:
        value = getattr(problem, name)
        shown = notation.decimal(value) if isinstance(value, float) else notation.number(value)
        return Math(f"{getattr(symbols, name).name} = {shown}")

    blocks = say.passage("data.parameters", values=say.listing(map(written, problem.parameters)))
    blocks *= bool(problem.parameters)
    if isinstance(problem, SoftMargin | LossRegression) and loss_of(problem) != "hinge":
        blocks += say.passage("data.loss", loss=(Verbatim(repr(problem.loss_function)),))
    return blocks + say.passage("general.no_intercept") * (not problem.intercept)


def point_columns(sample: Sample) -> Columns:
    exact, rows = sample.exact, sample.rows
    columns: Columns = {"i": [str(number) for number in sample.numbers]}
    if sample.points:
        columns["x_i"] = [notation.vector(point) for point in sample.points]
    if isinstance(exact, Classification):
        columns["y_i"] = [*map(notation.sign, exact.signs[rows])]
    elif isinstance(exact, Regression):
        columns["y_i"] = [*map(notation.number, exact.y[rows])]
    if is_weighted(sample.problem):
        name, values = ("C_i", exact.costs) if "C" in exact.parameters else ("s_i", exact.sample_weight)
        columns[name] = [*map(notation.number, values[rows])]
    return columns


def data(sample: Sample, say: Wording) -> list[Block]:
    problem = sample.problem
    blocks = say.passage("data.points", count=len(sample.numbers), points=table(point_columns(sample)))
    blocks += labels(problem, say)
    if sample.points and problem.feature_names is not None:
        blocks += say.passage("data.features", names=say.listing(Verbatim(str(n)) for n in problem.feature_names))
    if absent := [n for n in range(1, problem.size + 1) if n not in sample.numbers]:
        blocks += say.passage("data.weightless", points=say.numbers(absent))
    return blocks + parameters(sample.exact, say)


def gram(example: Sample, say: Wording) -> list[Block]:
    if not example.points:
        blocks = say.passage("gram.given")
    elif example.is_linear:
        blocks = say.passage("gram.linear")
    elif isinstance(example.kernel, Polynomial):
        blocks = say.passage("gram.polynomial", kernel=polynomial_kernel(example))
    else:
        blocks = say.passage("gram.other", kernel=(Verbatim(repr(example.kernel)),))
    if len(example.numbers) > LARGEST_MATRIX:
        return blocks + say.passage("gram.too_wide", count=len(example.numbers))
    return [*blocks, formula(f"K = {notation.matrix(example.gram)}")]


def polynomial_kernel(example: Sample) -> str:
    inner = sp.Symbol(r"x_i \cdot x_j")
    base, degree = example.kernel_power(inner)
    return f"{notation.bracket(notation.polynomial(base, [inner]))}^{{{degree}}}"


def dual(example: Example, say: Wording) -> list[Block]:
    alpha = example.alpha
    cost = example.cost_symbol
    ridge = rf" + \sum_i \frac{{\alpha_i^2}}{{4 {cost}}}" if example.loss == "squared_hinge" else ""
    lines = [rf"F(\alpha) &= \frac{{1}}{{2}} {SQUARED_NORM}{ridge} - \sum_i \alpha_i"]
    balance = r"\sum_i \alpha_i y_i"
    if len(alpha) <= _MOST_WRITTEN_OUT:
        lines += notation.equation("", notation.terms(example.objective(alpha), alpha))
        balance = notation.polynomial(example.balance(alpha), alpha)
    box = r"\alpha_i \ge 0"
    if example.loss == "hinge":
        upper = cost if is_weighted(example.problem) else notation.number(example.costs[0])
        box = rf"0 \le \alpha_i \le {upper}"
    constraints = formula(rf"{balance} = 0, \qquad {box}")
    return say.passage("search.dual", objective=Formula(tuple(lines)), constraints=constraints)
