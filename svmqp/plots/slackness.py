"""Complementary slackness: each multiplier against where its point lies."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from svmqp.inputs import Floats
from svmqp.plots.canvas import GREY, axes, caption
from svmqp.plots.coordinates import box
from svmqp.plots.marks import MOST_POINTS, draw_points, sample
from svmqp.plots.subjects import Subject, solution_of, title_of
from svmqp.problems import Classification, Regression


def multipliers(subject: Subject, *, ax: Axes | None = None) -> Axes:
    """α against y·f(x), over the line to which the KKT conditions confine every point.

    Regression shows α − α* against the residual, and the one-class model α against f(x).
    """
    solution = solution_of(subject, "multipliers")
    problem, ax = solution.problem, axes(ax)
    rows, dual = sample(problem, MOST_POINTS), problem.standard_dual
    # Per unit of weight, all rows share one line. The hard margin takes no notice of weights.
    weights = np.ones(len(rows)) if dual.may_be_unbounded else problem.sample_weight[rows]
    places: Floats
    if isinstance(problem, Regression):
        places, heights, names = problem.y - solution.decision, solution.dual_coef, ["y − f(x)", "α − α*"]
        edges = [-solution.epsilon, solution.epsilon]
    elif isinstance(problem, Classification):
        places, heights, names, edges = problem.signs * solution.decision, solution.alpha, ["y·f(x)", "α"], [1]
    else:
        places, heights, names, edges = solution.decision, solution.alpha, ["f(x)", "α"], [0]
    points = np.column_stack([places[rows], heights[rows] / weights])
    draw_points(ax, solution, rows, points)

    (left,), (right,) = box(np.concatenate([points[:, 0], edges, [0]])[:, None])
    if dual.may_be_unbounded:
        corners = [(1, 1.1 * points[:, 1].max()), (1, 0), (right, 0)]
    elif dual.has_ridge:
        corners = [(left, 2 * solution.C * (1 - left)), (1, 0), (right, 0)]
    else:
        cap = (solution.alpha + solution.mu)[rows[0]] / weights[0]
        steps = [-cap, 0, cap] if isinstance(problem, Regression) else [cap, 0]
        corners = list(zip([left, *np.repeat(edges, 2), right], np.repeat(steps, 2), strict=True))
    ax.plot(*np.transpose(corners), color=GREY, linewidth=1.5, zorder=1, label="KKT conditions")
    if isinstance(problem, Classification):
        ax.axvline(0, color=GREY, linewidth=1, linestyle=":", zorder=1, label="boundary")
    if (weights != 1).any():
        names[1] += " per unit of sample weight"
    return caption(ax, title_of(solution), *names)
