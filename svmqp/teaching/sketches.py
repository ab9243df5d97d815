"""The figures of a problem: its points alone, and its solution."""

from collections.abc import Callable

import numpy as np

from svmqp.inputs import Floats, Indices, dense
from svmqp.kernels import Linear
from svmqp.pipeline.answer import Answer
from svmqp.problems import Classification, NuClassification, Problem, Regression
from svmqp.teaching.handout import Handout
from svmqp.teaching.paper import ASPECT, DASHED, DOT, SOLID, Paper, Pen, window

# More numbers than this hide one another, and more points make a handout slow to compile.
_MOST_LABELS, _MOST_POINTS = 15, 200
_CURVE_GRID = 40
# Whole coordinates within this range get a square of paper each, of this many points, and one to spare on each side.
_SMALL_RANGE, _SQUARE = 8, 26


def sketch(page: Handout, problem: Problem) -> None:
    """The points of a two-class problem on squared paper, if they lie on a line or in a plane."""
    if not (dimension := _dimension(problem)):
        return
    rows = _rows(problem)
    points = np.pad(dense(problem.X[rows]), [(0, 0), (0, 2 - dimension)])
    low, high = window(points)
    paper = _plane(points) if dimension == 2 else Paper([low[0], -2.5], [high[0], 2.5], "xf", square=False, height=115)
    _draw_points(paper, problem, rows, points, rows[:0])
    page.show(paper.figure(page.phrase("figure.classes")))


def picture(page: Handout, problem: Problem, answer: Answer, f: Callable[[Floats], Floats], support: Indices) -> None:
    """The points, with the boundary and margins or the fit and tube. `support` may be that of another optimal α."""
    rows = _rows(problem)
    dimension = _dimension(problem)
    decision = np.array(answer.decision, float)[rows]
    is_two_class = isinstance(problem, Classification)
    edge = 1.0 if is_two_class else float(getattr(answer, "epsilon", 0))
    pens = {-edge: DASHED, edge: DASHED, 0.0: SOLID}
    side = 2 if isinstance(problem.kernel, Linear) and isinstance(problem, Classification | Regression) else _CURVE_GRID
    points: Floats = dense(problem.X[rows]) if dimension else rows + 1.0

    if isinstance(problem, Regression):
        view, name = ("fit", "x") if dimension == 1 else ("fitted", "f(x)")
        fitted = f if dimension == 1 else np.ravel
        points = np.c_[points if dimension == 1 else decision, problem.y[rows]]
        paper = Paper(*window(points), (name, "y"), square=False)
        paper.contours(lambda at: at[:, 1] - fitted(at[:, :1]), pens, side)
    elif dimension == 2:
        view = "plane"
        paper = _plane(points)
        paper.contours(f, pens, side)
    else:
        view = "values"
        points = np.c_[points, decision]
        levels = [[points[0, 0], level] for level in pens]
        paper = Paper(*window(np.r_[points, levels]), "xf" if dimension else "if", square=False)
        paper.contours(lambda at: at[:, 1], pens)
        if dimension:
            paper.contours(lambda at: at[:, 1] - f(at[:, :1]), {0.0: Pen("777777")}, side)

    _draw_points(paper, problem, rows, points, support)
    if isinstance(problem, NuClassification):
        page.write("data.scaled")
    count = np.count_nonzero(problem.sample_weight)
    sentences = [view, *(["margins", "classes"] if is_two_class else ["tube"] if edge else []), "support"]
    if len(rows) < count:
        sentences.append("sample")
    phrases = (page.phrase(f"figure.{name}", drawn=len(rows), count=count) for name in sentences)
    page.show(paper.figure(page.sentences(*phrases)))


def _dimension(problem: Problem) -> int:
    """1 or 2 if the points can be drawn as they are, and otherwise 0."""
    width: int = problem.X.shape[1]
    return 0 if width > 2 or problem.kernel.takes_gram else width


def _rows(problem: Problem) -> Indices:
    return np.sort(np.random.default_rng(0).permutation(np.flatnonzero(problem.sample_weight))[:_MOST_POINTS])


def _plane(points: Floats) -> Paper:
    names = "x^{(1)}", "x^{(2)}"
    low, high = points.min(axis=0) - 1, points.max(axis=0) + 1
    if (points % 1).any() or np.abs(points).max() >= 1e6 or max(high - low) > _SMALL_RANGE + 2:
        return Paper(*window(points), names, square=True)
    return Paper(low, high, names, square=True, height=_SQUARE * max((high - low) / [ASPECT, 1]))


def _draw_points(paper: Paper, problem: Problem, rows: Indices, points: Floats, support: Indices) -> None:
    places = dict(zip(rows, points, strict=True))
    for row, point in places.items():
        if isinstance(problem, Classification) and problem.signs[row] < 0:
            paper.square(point)
        else:
            paper.disc(point, DOT)
        if row in support:
            paper.ring(point)
    if len(rows) <= _MOST_LABELS:
        for row, point in places.items():
            paper.label(point, f"x_{{{row + 1}}}")
