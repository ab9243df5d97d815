"""Losses as curves, and where a solution's points lie on theirs."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import cycle
from typing import TypeAlias

import numpy as np
from matplotlib.axes import Axes

from svmqp.errors import InputError
from svmqp.inputs import Data, Floats
from svmqp.losses import Loss
from svmqp.plots.charges import corners_of
from svmqp.plots.coordinates import box
from svmqp.plots.labels import Labels, Numbering
from svmqp.plots.marks import MOST_POINTS, draw_points, sample
from svmqp.plots.panel import LegendPlace, Panel
from svmqp.plots.style import COLOURS, DASHES, GREY, INK
from svmqp.plots.subjects import Subject, fit_of, read
from svmqp.problems import Classification, Regression

Losses: TypeAlias = Loss | list[Loss] | tuple[Loss, ...] | Mapping[str, Loss]
CURVE_POINTS = 401


def loss(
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
    """L(u) for a loss, a list of losses or a dict of named ones; or a model's loss with its points marked on it."""
    if isinstance(subject, Loss | list | tuple | Mapping):
        if numbers:
            raise InputError("a loss alone has no points to number. Pass a problem or a Solution.")
        named = _named(subject)
        return _curves(Panel(ax, legend, title), named)
    fit = fit_of(read("loss", subject, X, y, sample_weight, part), "loss")
    problem, charge, rows = fit.problem, fit.charge, sample(fit.problem, MOST_POINTS)
    if not (charge and charge.is_priced):
        raise InputError("this formulation's loss cannot be read from its solution. Use plots.multipliers.")
    if charge.price == np.inf:
        raise InputError("a hard margin has no loss: it forbids all slack. Use SoftMargin, or plots.multipliers.")
    labels, panel = Labels.of(fit, rows, numbers, alphas=False), Panel(ax, legend, title)
    points = np.column_stack([fit.u[rows], charge.loss(fit.u[rows])])
    draw_points(panel, fit, rows, points)
    is_classifier = isinstance(problem, Classification)
    (low,), (high,) = box(np.concatenate([points[:, 0], charge.knots, [is_classifier]])[:, None])
    u = _places([charge.loss], low, high)
    panel.ax.plot(u, charge.loss(u), color=INK, linewidth=1.5, zorder=1, label=repr(charge.loss))
    if is_classifier:
        panel.ax.axvline(1, color=GREY, linewidth=1, linestyle=":", zorder=1, label="boundary")
    labels.draw(panel, rows, points)
    name = "1 − y·f(x)" if is_classifier else "y − f(x)" if isinstance(problem, Regression) else "−f(x)"
    return panel.caption(fit.title, f"u = {name}", "L(u)")


def _named(losses: Losses) -> list[tuple[str, Loss]]:
    if isinstance(losses, Mapping):
        named = [(str(name), each) for name, each in losses.items()]
    else:
        named = [(repr(each), each) for each in ([losses] if isinstance(losses, Loss) else losses)]
    strays = [type(each).__name__ for _, each in named if not isinstance(each, Loss)]
    if strays or not named:
        raise InputError(
            "loss draws one or more losses from svmqp.losses, such as [Hinge(), Huber(1)], or a single problem, "
            f"but this {type(losses).__name__} holds {f'a {strays[0]}' if strays else 'nothing'}."
        )
    return named


def _curves(panel: Panel, named: list[tuple[str, Loss]]) -> Axes:
    corners = np.concatenate([corners_of(each) for _, each in named] + [[0]])
    reach = np.ptp(corners) or 2.0
    reach = max(reach, 2.0) if len(named) > 1 else reach
    u = _places([each for _, each in named], corners.min() - reach, corners.max() + reach)
    for (name, each), colour, dashes in zip(named, cycle(COLOURS), cycle(DASHES)):
        # Matplotlib leaves out of the legend any label that starts with an underscore.
        label = " " * name.startswith("_") + name
        panel.ax.plot(u, each(u), color=colour, linestyle=dashes, linewidth=2, label=label)
    panel.ax.axvline(0, color="0.85", linewidth=0.8, zorder=0)
    return panel.caption([["Losses" if len(named) > 1 else "Loss"]], "u", "L(u)")


def _places(losses: list[Loss], low: float, high: float) -> Floats:
    """Evenly spread values of u, and every corner among them."""
    corners = np.concatenate([corners_of(each) for each in losses])
    return np.union1d(np.linspace(low, high, CURVE_POINTS), corners.clip(low, high))
