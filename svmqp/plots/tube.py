"""The regression function and its tube."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from svmqp.errors import InputError
from svmqp.inputs import Data, Floats
from svmqp.plots.charges import Charge
from svmqp.plots.coordinates import box
from svmqp.plots.fitted import Fitted
from svmqp.plots.labels import Labels, Numbering
from svmqp.plots.marks import MOST_POINTS, draw_points, draw_slack, sample
from svmqp.plots.panel import LegendPlace, Panel
from svmqp.plots.style import ABOVE_MOST, BOUNDARY, MARGIN, ORANGE
from svmqp.plots.subjects import Subject, fit_of, problem_of, read
from svmqp.plots.words import number
from svmqp.problems import Regression

CURVE_POINTS = 500


def tube(
    subject: Subject,
    X: Data = None,
    y: Data = None,
    *,
    sample_weight: Data = None,
    part: int | None = None,
    ax: Axes | None = None,
    numbers: Numbering = False,
    alphas: bool = False,
    legend: LegendPlace = True,
    title: bool | str = True,
) -> Axes:
    """f, the tube in which the loss is 0, the slack, and the points marked by category.

    With several features it draws y against f.
    """
    source = read("tube", subject, X, y, sample_weight, part)
    problem = source.parts[0].problem if isinstance(source, Fitted) else problem_of(source, "tube")
    if not isinstance(problem, Regression):
        raise InputError(f"only regression has a tube, and this is a {type(problem).__name__}. Use plots.boundary.")
    fit, rows = fit_of(source, "tube"), sample(problem, MOST_POINTS)
    labels, panel = Labels.of(fit, rows, numbers, alphas), Panel(ax, legend, title)
    feature = fit.features if fit.features and len(fit.features.names) == 1 else None
    across, name = (feature.points, feature.names[0]) if feature else (fit.heights[:, None], "f(x)")
    x = np.linspace(*box(across[rows]), CURVE_POINTS)
    f = fit.at(x) if feature else x[:, 0]
    points = np.column_stack([across[rows], problem.y[rows]])
    draw_points(panel, fit, rows, points)
    draw_slack(panel, points, np.outer(-fit.shortfalls[rows], [0, 1]))
    panel.ax.plot(x, f, label="f(x)" if feature else "y = f(x)", zorder=ABOVE_MOST, **BOUNDARY)
    if fit.charge:
        _draw_tube(panel.ax, fit.charge, x[:, 0], f)
    labels.draw(panel, rows, points)
    return panel.caption(fit.title, name, "y")


def _draw_tube(ax: Axes, charge: Charge, x: Floats, f: Floats) -> None:
    for knot in charge.knots[charge.knots != 0]:
        ax.plot(x, f + knot, zorder=ABOVE_MOST, gid="edge", **MARGIN)
    low, high = charge.free_of_charge
    if -np.inf < low < high < np.inf:
        label = f"tube, ε = {number(high)}" if low == -high else f"tube, {number(low)} ≤ y − f ≤ {number(high)}"
        ax.fill_between(x, f + low, f + high, color=ORANGE, alpha=0.25, linewidth=0, label=label)
