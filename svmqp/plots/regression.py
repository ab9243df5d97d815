"""The regression function and its tube."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from svmqp.errors import InputError
from svmqp.plots.canvas import BOUNDARY, MARGIN, ORANGE, axes, caption
from svmqp.plots.coordinates import box, own_features
from svmqp.plots.marks import ABOVE_MOST, MOST_POINTS, draw_points, draw_slack, sample
from svmqp.plots.subjects import Subject, problem_of, solution_of, title_of
from svmqp.problems import Regression

CURVE_POINTS = 500


def tube(subject: Subject, *, ax: Axes | None = None) -> Axes:
    """f, the tube f ± ε, the slack, and the points marked by category. With several features, y against f."""
    problem = problem_of(subject, "tube")
    if not isinstance(problem, Regression):
        raise InputError(f"only regression has a tube, and this is a {type(problem).__name__}. Use plots.boundary.")
    solution = solution_of(subject, "tube")
    ax, rows = axes(ax), sample(problem, MOST_POINTS)
    feature = own_features(problem, 1)
    # With w = 0, the differences in f are only rounding.
    fitted = solution.decision if solution.optimum.squared_norm else np.full(problem.size, solution.b)
    across, names = feature or (fitted[:, None], ["f(x)"])
    x = np.linspace(*box(across[rows]), CURVE_POINTS)
    f = solution.decision_function(x) if feature else x[:, 0]
    points = np.column_stack([across[rows], problem.y[rows]])
    draw_points(ax, solution, rows, points)
    draw_slack(ax, points, np.outer((np.sign(fitted - problem.y) * solution.slack)[rows], [0, 1]))
    ax.plot(x, f, label="f(x)" if feature else "y = f(x)", zorder=ABOVE_MOST, **BOUNDARY)
    edges = f - solution.epsilon, f + solution.epsilon
    ax.fill_between(x[:, 0], *edges, color=ORANGE, alpha=0.25, linewidth=0, label=f"tube, ε = {solution.epsilon:.3g}")
    ax.plot(x, np.transpose(edges), zorder=ABOVE_MOST, **MARGIN)
    return caption(ax, title_of(solution), *names, "y")
