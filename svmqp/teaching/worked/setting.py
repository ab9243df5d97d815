"""State an example: its labels, parameters, points and Gram matrix, and how its numbers are printed."""

import re
from collections.abc import Callable, Iterable
from fractions import Fraction

import numpy as np

from svmqp.inputs import Data, Indices
from svmqp.problems import Classification, Problem, Regression
from svmqp.teaching import notation
from svmqp.teaching.argument.general import loss_pieces
from svmqp.teaching.argument.models import PARAMETERS, is_weighted, loss_of
from svmqp.teaching.blocks import Bullets, Formula, Math, Paragraph, Table, Verbatim
from svmqp.teaching.handout import Columns, Handout
from svmqp.teaching.notation import tex
from svmqp.teaching.worked.example import Sample

# A wider matrix does not fit across a page.
LARGEST_MATRIX = 12


def labels(page: Handout, problem: Problem) -> None:
    if isinstance(problem, Classification):
        negative, positive = names = [*map(str, problem.classes)]
        if names not in (["-1", "1"], ["-1.0", "1.0"]):
            page.write("data.labels", negative=Verbatim(negative), positive=Verbatim(positive))


def parameters(page: Handout, problem: Problem, numbers: Problem) -> None:
    """`numbers` is the same problem, in floats or in Fractions."""
    if values := [Math(tex(PARAMETERS[name], "=", getattr(numbers, name))) for name in problem.parameters]:
        page.write("data.parameters", values=page.listing(values))
    if loss_of(problem) != "hinge" and (pieces := loss_pieces(problem)):
        page.write(
            "data.loss", pieces=pieces, u="y_i - f(x_i)" if isinstance(problem, Regression) else "1 - y_i f(x_i)"
        )
    if not problem.intercept:
        page.write("general.no_intercept")


def target_column(problem: Problem, rows: Indices) -> Columns:
    if isinstance(problem, Classification):
        return {"y_i": notation.signs(problem.signs[rows])}
    return {"y_i": problem.y[rows]} if isinstance(problem, Regression) else {}


def point_columns(sample: Sample) -> Columns:
    exact = sample.exact
    rows = sample.rows
    columns: Columns = {"i": sample.numbers}
    if not sample.kernel.takes_gram:
        columns["x_i"] = sample.points
    columns |= target_column(exact, rows)
    if is_weighted(exact):
        columns |= {"C_i": exact.costs[rows]} if "C" in exact.parameters else {"s_i": exact.sample_weight[rows]}
    return columns


def data(page: Handout, sample: Sample) -> None:
    problem = sample.problem
    page.write("data.points", count=len(sample.rows), points=point_columns(sample))
    labels(page, problem)
    if problem.feature_names and not sample.kernel.takes_gram:
        page.write("data.features", names=page.listing(Verbatim(str(name)) for name in problem.feature_names))
    if len(absent := np.flatnonzero(problem.sample_weight == 0)):
        page.write("data.weightless", points=page.listing(map(str, absent + 1)))
    parameters(page, problem, sample.exact)


def gram(page: Handout, sample: Sample) -> None:
    page.write("gram.given" if sample.kernel.takes_gram else "gram.formula", kernel=notation.kernel(sample.kernel))
    size = len(sample.rows)
    rows = [" & ".join(map(tex, row)) for row in sample.gram]
    if size > LARGEST_MATRIX:
        page.write("gram.too_wide", count=size)
    elif (parts := 1 + (max(map(notation.width, rows)) + size) // notation.LINE_WIDTH) > 1:
        for columns in np.array_split(range(size), parts):
            page.show({"i": sample.numbers} | {f"K_{{i,{sample.numbers[j]}}}": sample.gram[:, j] for j in columns})
    else:
        entries = r" \\ ".join(rows)
        page.show(rf"K = \left(\begin{{array}}{{{'r' * size}}} {entries} \end{{array}}\right)")


def mark_rounding(page: Handout, start: int, sample: Sample, results: Iterable[Fraction]) -> None:
    """Put ≈ where the blocks from `start` on hold a rounded number, and say so before them.

    Where decimal data has long `results`, its short fractions become decimals too, so that 1.25 stands beside 1.234.
    """
    blocks = page.blocks[start:]
    if (sample.gram % 1).any() and not notation.are_short([*sample.gram.flat, *results], 10**4):
        blocks = _rewritten(blocks, notation.with_decimals)
    page.blocks[start:] = marked = _rewritten(blocks, notation.with_approx)
    if marked != blocks:
        page.blocks.insert(start, Paragraph(page.phrase("data.rounded", digits=notation.DECIMAL_DIGITS)))


def _rewritten(part: Data, rewrite: Callable[[str], str]) -> Data:
    """Blocks, or any part of one, with each chain of equations rewritten."""
    match part:
        case Math(formula):
            return Math(rewrite(formula))
        case Formula(lines, number):
            # A line that starts with & continues the one above.
            chains = re.split("\n(?!&)", "\n".join(lines))
            return Formula(tuple("\n".join(map(rewrite, chains)).split("\n")), number)
        case Paragraph() | Bullets() | Table():
            return type(part)(*_rewritten([*vars(part).values()], rewrite))
        case tuple() | list():
            return type(part)(_rewritten(each, rewrite) for each in part)
    return part
