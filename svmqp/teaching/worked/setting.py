"""State an example: its labels, parameters, points and Gram matrix."""

import numpy as np
import sympy as sp

from svmqp.inputs import Indices
from svmqp.kernels import Polynomial
from svmqp.problems import Classification, LossRegression, Problem, Regression, SoftMargin
from svmqp.teaching import notation
from svmqp.teaching.argument.models import PARAMETERS, is_weighted, loss_of
from svmqp.teaching.blocks import Math, Verbatim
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


def parameters(page: Handout, problem: Problem) -> None:
    """`problem` may be in floats or in Fractions."""
    if values := [Math(tex(PARAMETERS[name], "=", getattr(problem, name))) for name in problem.parameters]:
        page.write("data.parameters", values=page.listing(values))
    if isinstance(problem, SoftMargin | LossRegression) and loss_of(problem) != "hinge":
        page.write("data.loss", loss=Verbatim(repr(problem._loss_function)))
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
    parameters(page, sample.exact)


def gram(page: Handout, sample: Sample) -> None:
    kernel = sample.kernel
    if isinstance(kernel, Polynomial):
        page.write("gram.polynomial", kernel=polynomial_kernel(sample))
    else:
        key = "gram.given" if kernel.takes_gram else "gram.linear" if sample.is_linear else "gram.other"
        page.write(key, kernel=Verbatim(repr(kernel)))
    size = len(sample.rows)
    if size > LARGEST_MATRIX:
        page.write("gram.too_wide", count=size)
    else:
        rows = r" \\ ".join(" & ".join(map(tex, row)) for row in sample.gram)
        page.show(rf"K = \left(\begin{{array}}{{{'r' * size}}} {rows} \end{{array}}\right)")


def polynomial_kernel(sample: Sample) -> str:
    inner = sp.Symbol(r"x_i \cdot x_j")
    base, degree = sample.kernel_power(inner)
    return rf"\left({notation.add(notation.terms(base, [inner]))}\right)^{{{degree}}}"
