"""The regression function and its tube."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from svmqp.errors import InputError
from svmqp.plots.charges import charge_of
from svmqp.plots.coordinates import box, own_features
from svmqp.plots.labels import Labels, Numbering
from svmqp.plots.marks import MOST_POINTS, draw_points, draw_slack, sample
from svmqp.plots.panel import LegendPlace, Panel
from svmqp.plots.style import ABOVE_MOST, BOUNDARY, MARGIN, ORANGE
from svmqp.plots.subjects import Subject, problem_of, solution_of
from svmqp.plots.words import is_flat, number, title_of
from svmqp.problems import Regression

CURVE_POINTS = 500


def tube(
    subject: Subject,
    *,
    ax: Axes | None = None,
    numbers: Numbering = False,
    alphas: bool = False,
    legend: LegendPlace = True,
    title: bool | str = True,
) -> Axes:
    """f, the tube in which the loss is 0, the slack, and the points marked by category.

    With several features it draws y against f.
    """
    problem = problem_of(subject, "tube")
    if not isinstance(problem, Regression):
        raise InputError(f"only regression has a tube, and this is a {type(problem).__name__}. Use plots.boundary.")
    solution, rows = solution_of(subject, "tube"), sample(problem, MOST_POINTS)
    labels, panel = Labels.of(solution, rows, numbers, alphas), Panel(ax, legend, title)
    ax, charge, feature = panel.ax, charge_of(solution), own_features(problem, 1)
    fitted = np.full(problem.size, solution.b) if is_flat(solution) else solution.decision
    across, names = feature or (fitted[:, None], ["f(x)"])
    x = np.linspace(*box(across[rows]), CURVE_POINTS)
    f = solution.decision_function(x) if feature else x[:, 0]
    points = np.column_stack([across[rows], problem.y[rows]])
    draw_points(panel, solution, rows, points)
    draw_slack(panel, points, np.outer(-charge.shortfalls[rows], [0, 1]))
    ax.plot(x, f, label="f(x)" if feature else "y = f(x)", zorder=ABOVE_MOST, **BOUNDARY)
    for knot in charge.knots[charge.knots != 0]:
        ax.plot(x, f + knot, zorder=ABOVE_MOST, gid="edge", **MARGIN)
    low, high = charge.free_of_charge
    if -np.inf < low < high < np.inf:
        label = f"tube, ε = {number(high)}" if low == -high else f"tube, {number(low)} ≤ y − f ≤ {number(high)}"
        ax.fill_between(x[:, 0], f + low, f + high, color=ORANGE, alpha=0.25, linewidth=0, label=label)
    labels.draw(panel, rows, points)
    return panel.caption(title_of(solution), *names, "y")
