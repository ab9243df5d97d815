"""The figures of a problem: its points alone, and its solution."""

from collections.abc import Callable

import numpy as np

from svmqp.inputs import Floats, Indices, dense
from svmqp.kernels import Linear
from svmqp.pipeline.answer import Answer
from svmqp.pipeline.solution import Solution
from svmqp.problems import SVDD, Classification, NuClassification, Problem, Regression
from svmqp.teaching.blocks import Block, Pen
from svmqp.teaching.paper import BLUE, DASHED, SOLID, VERMILION, WHITE, Paper, window
from svmqp.teaching.phrases import Wording

Decision = Callable[[Floats], Floats]

# More numbers than this hide one another, and more points make a handout slow to compile.
_MOST_LABELS, _MOST_POINTS = 15, 200
_CURVE_GRID = 70
_PLANE = ("x^{(1)}", "x^{(2)}")
# Whole coordinates within this range get a square of paper each, and a square to spare on each side.
_SMALL_RANGE = 8


def sketch(problem: Problem, say: Wording) -> list[Block]:
    """The points of a two-class problem on squared paper, if they lie on a line or in a plane."""
    if not _dimension(problem):
        return []
    rows = _rows(problem)
    points = dense(problem.X[rows])
    if _dimension(problem) == 2:
        paper = _plane(points)
    else:
        points = np.column_stack([points, np.zeros(len(rows))])
        low, high = window(points[:, :1])
        paper = Paper([low[0], -2.5], [high[0], 2.5], ("x", "f"), square=False, height=4)
    _draw_points(paper, problem, rows, points, np.zeros(0, np.intp))
    return [paper.figure(say.phrase("figure.classes"))]


def picture(problem: Problem, answer: Answer, say: Wording, support: Indices | None = None) -> list[Block]:
    """The points, with the boundary and margins or the fit and tube. `support` is that of another optimal α."""
    f, decision, tube = _decision_function(problem, answer), np.array(answer.decision, float), _tube(answer)
    rows, dimension = _rows(problem), _dimension(problem)
    is_two_class, is_regression = isinstance(problem, Classification), isinstance(problem, Regression)
    edges = [-1.0, 1.0] if is_two_class else [-tube, tube] if tube else []
    pens = {0.0: SOLID} | dict.fromkeys(edges, DASHED)
    side = 2 if isinstance(problem.kernel, Linear) and (is_two_class or is_regression) else _CURVE_GRID

    if isinstance(problem, Regression):
        across = dense(problem.X[rows])[:, 0] if dimension == 1 else decision[rows]
        points = np.column_stack([across, problem.y[rows]])
        paper = Paper(*window(points), ("x" if dimension == 1 else "f(x)", "y"), square=False)
        fitted = f if dimension == 1 else np.ravel
        paper.contours(lambda at: at[:, 1] - fitted(at[:, :1]), pens, side if dimension == 1 else 2)
        view = "fit" if dimension == 1 else "fitted"
    elif dimension == 2:
        points = dense(problem.X[rows])
        paper = _plane(points)
        paper.contours(f, pens, side)
        view = "plane"
    else:
        points = np.column_stack([dense(problem.X[rows])[:, 0] if dimension else rows + 1, decision[rows]])
        levels = [[points[0, 0], level] for level in pens]
        paper = Paper(*window(np.vstack([points, levels])), ("x" if dimension else "i", "f"), square=False)
        paper.contours(lambda at: at[:, 1], pens, 2)
        if dimension:
            paper.contours(lambda at: at[:, 1] - f(at[:, :1]), {0.0: Pen("777777")}, side)
        view = "values"

    _draw_points(paper, problem, rows, points, answer.support if support is None else support)
    total = int(np.count_nonzero(problem.sample_weight))
    sentences = [view, *(["margins", "classes"] if is_two_class else ["tube"] if tube else []), "support"]
    sentences += ["sample"] * bool(len(rows) < total)
    phrases = (say.phrase(f"figure.{name}", drawn=len(rows), count=total) for name in sentences)
    note = say.passage("data.scaled") * isinstance(problem, NuClassification)
    return [*note, paper.figure(say.sentences(phrases))]


def _decision_function(problem: Problem, answer: Answer) -> Decision:
    if isinstance(answer, Solution):
        return answer.decision_function
    coef = np.array(answer.dual_coef, float) * bool(answer.squared_norm)

    def f(points: Floats) -> Floats:
        own = problem.kernel.diagonal(points) if isinstance(problem, SVDD) else 0
        is_linear = isinstance(problem.kernel, Linear)
        scores = points @ np.array(answer.w, float) if is_linear else problem.kernel(points, problem.X) @ coef
        return np.asarray(scores + float(answer.b) - own)

    return f


def _tube(answer: Answer) -> float:
    return float(getattr(answer, "epsilon", 0))


def _dimension(problem: Problem) -> int:
    """1 or 2 if the points can be drawn as they are, and otherwise 0."""
    return problem.X.shape[1] if problem.X.shape[1] <= 2 and not problem.kernel.takes_gram else 0


def _rows(problem: Problem) -> Indices:
    kept = np.flatnonzero(problem.sample_weight)
    return np.sort(np.random.default_rng(0).permutation(kept)[:_MOST_POINTS])


def _plane(points: Floats) -> Paper:
    low, high = points.min(axis=0) - 1.0, points.max(axis=0) + 1.0
    if np.all(points == points.round()) and np.abs(points).max() < 1e6 and np.ptp(points, axis=0).max() <= _SMALL_RANGE:
        return Paper(low, high, _PLANE, square=True, height=0.9 * float(high[1] - low[1]))
    return Paper(*window(points), _PLANE, square=True)


def _draw_points(paper: Paper, problem: Problem, rows: Indices, points: Floats, support: Indices) -> None:
    for row, point, is_support in zip(rows, points, np.isin(rows, support), strict=True):
        if isinstance(problem, Classification) and problem.signs[row] < 0:
            paper.square(point, Pen(VERMILION, 1, fill=WHITE))
        else:
            paper.disc(point, Pen(BLUE, fill=BLUE))
        if is_support:
            paper.ring(point)
        if len(rows) <= _MOST_LABELS:
            paper.label(point, f"x_{{{row + 1}}}")
