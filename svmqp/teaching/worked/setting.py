"""State an example: its points, its Gram matrix and its dual."""

import sympy as sp

from svmqp.kernels import Polynomial
from svmqp.problems import Classification
from svmqp.teaching import notation
from svmqp.teaching.blocks import Block, Columns, Formula, Verbatim, formula, table
from svmqp.teaching.phrases import Wording
from svmqp.teaching.worked.example import Example, is_weighted

# A wider matrix does not fit across a page.
LARGEST_MATRIX = 12
# The dual of more points has too many terms to write out.
_MOST_WRITTEN_OUT = 5

SQUARED_NORM = r"\sum_{i,j} \alpha_i \alpha_j y_i y_j K_{ij}"


def labels(problem: Classification, say: Wording) -> list[Block]:
    negative, positive = map(str, problem.classes)
    if (negative, positive) in {("-1", "1"), ("-1.0", "1.0")}:
        return []
    return say.passage("data.labels", negative=(Verbatim(negative),), positive=(Verbatim(positive),))


def point_columns(example: Example) -> Columns:
    columns: Columns = {"i": [str(number) for number in example.numbers]}
    if example.points:
        columns["x_i"] = [notation.vector(point) for point in example.points]
    columns["y_i"] = [notation.sign(sign) for sign in example.signs]
    if is_weighted(example.problem):
        columns["C_i"] = [notation.number(cost) for cost in example.costs]
    return columns


def data(example: Example, say: Wording) -> list[Block]:
    problem = example.problem
    blocks = say.passage("data.points", count=len(example.numbers), points=table(point_columns(example)))
    blocks += labels(problem, say)
    if example.points and problem.feature_names is not None:
        blocks += say.passage("data.features", names=say.listing(Verbatim(str(n)) for n in problem.feature_names))
    if absent := [str(n) for n in range(1, len(problem.signs) + 1) if n not in example.numbers]:
        blocks += say.passage("data.weightless", points=say.listing(absent))
    if example.loss != "hard" and not is_weighted(problem):
        blocks += say.passage("data.cost", cost=notation.number(example.costs[0]))
    return blocks


def gram(example: Example, say: Wording) -> list[Block]:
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


def polynomial_kernel(example: Example) -> str:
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
