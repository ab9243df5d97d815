"""Complementary slackness: each multiplier against where its point lies."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from svmqp.errors import InputError
from svmqp.inputs import Data
from svmqp.plots.coordinates import box
from svmqp.plots.labels import Labels, Numbering
from svmqp.plots.marks import MOST_POINTS, draw_points, sample
from svmqp.plots.panel import LegendPlace, Panel
from svmqp.plots.style import GREY
from svmqp.plots.subjects import Subject, fit_of, read
from svmqp.problems import Classification, Regression


def multipliers(
    subject: Subject,
    X: Data = None,
    y: Data = None,
    *,
    sample_weight: Data = None,
    part: int | None = None,
    ax: Axes | None = None,
    numbers: Numbering = False,
    legend: LegendPlace = True,
    title: bool | str = True,
) -> Axes:
    """α against y·f(x), over the line to which the KKT conditions confine every point.

    Regression shows α − α* against the residual, and the one-class models α against f(x).
    """
    fit = fit_of(read("multipliers", subject, X, y, sample_weight, part), "multipliers")
    if fit.alpha is None:
        raise InputError(
            "no multiplier is known for each row: either this formulation has no `margin` that gives one, or this "
            "estimator keeps none and is too far from its optimum. Use plots.boundary, or audit."
        )
    problem, charge = fit.problem, fit.charge
    rows = sample(problem, MOST_POINTS)
    labels, panel = Labels.of(fit, rows, numbers, alphas=False), Panel(ax, legend, title)
    # The horizontal axis is origin + direction · u.
    origin, direction, names = 0, -1, ["f(x)", "α"]
    if isinstance(problem, Regression):
        direction, names = 1, ["y − f(x)", "α − α*"]
    elif isinstance(problem, Classification):
        origin, names = 1, ["y·f(x)", "α"]
    points = np.column_stack([origin + direction * fit.u[rows], fit.unit_alpha[rows]])
    draw_points(panel, fit, rows, points)
    if charge and charge.is_priced:
        (low,), (high,) = box(np.concatenate([fit.u[rows], charge.knots, [origin]])[:, None])
        u, alpha = charge.kkt_line(low, high, 1.1 * np.abs(points[:, 1]).max()).T
        panel.ax.plot(origin + direction * u, alpha, color=GREY, linewidth=1.5, zorder=1, label="KKT conditions")
    if isinstance(problem, Classification):
        panel.ax.axvline(0, color=GREY, linewidth=1, linestyle=":", zorder=1, label="boundary")
    if (fit.weights[rows] != 1).any():
        names[1] += " per unit of sample weight"
    labels.draw(panel, rows, points)
    return panel.caption(fit.title, *names)
