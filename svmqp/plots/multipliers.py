"""Complementary slackness: each multiplier against where its point lies."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from svmqp.plots.charges import charge_of
from svmqp.plots.coordinates import box
from svmqp.plots.labels import Labels, Numbering
from svmqp.plots.marks import MOST_POINTS, draw_points, sample
from svmqp.plots.panel import LegendPlace, Panel
from svmqp.plots.style import GREY
from svmqp.plots.subjects import Subject, solution_of
from svmqp.plots.words import title_of
from svmqp.problems import Classification, Regression


def multipliers(
    subject: Subject,
    *,
    ax: Axes | None = None,
    numbers: Numbering = False,
    legend: LegendPlace = True,
    title: bool | str = True,
) -> Axes:
    """α against y·f(x), over the line to which the KKT conditions confine every point.

    Regression shows α − α* against the residual, and the one-class models α against f(x).
    """
    solution = solution_of(subject, "multipliers")
    problem, charge = solution.problem, charge_of(solution)
    rows = sample(problem, MOST_POINTS)
    labels, panel = Labels.of(solution, rows, numbers, alphas=False), Panel(ax, legend, title)
    # The horizontal axis is origin + direction · u.
    origin, direction, names = 0, -1, ["f(x)", "α"]
    if isinstance(problem, Regression):
        direction, names = 1, ["y − f(x)", "α − α*"]
    elif isinstance(problem, Classification):
        origin, names = 1, ["y·f(x)", "α"]
    points = np.column_stack([origin + direction * charge.u[rows], charge.multipliers[rows]])
    draw_points(panel, solution, rows, points)

    (low,), (high,) = box(np.concatenate([charge.u[rows], charge.knots, [origin]])[:, None])
    if charge.price == np.inf:
        u, alpha = np.array([low, 0, 0]), np.array([0, 0, 1.1 * points[:, 1].max()])
    else:
        u, alpha = charge.kkt_line(low, high).T
    panel.ax.plot(origin + direction * u, alpha, color=GREY, linewidth=1.5, zorder=1, label="KKT conditions")
    if isinstance(problem, Classification):
        panel.ax.axvline(0, color=GREY, linewidth=1, linestyle=":", zorder=1, label="boundary")
    if (charge.weights[rows] != 1).any():
        names[1] += " per unit of sample weight"
    labels.draw(panel, rows, points)
    return panel.caption(title_of(solution), *names)
