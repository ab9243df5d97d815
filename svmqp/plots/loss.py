"""Losses as curves, and where a solution's points lie on theirs."""

from collections.abc import Mapping
from itertools import cycle
from typing import TypeAlias

import numpy as np
from matplotlib.axes import Axes

from svmqp.errors import InputError
from svmqp.inputs import Data, Floats
from svmqp.losses import Loss
from svmqp.plots.charges import Charge
from svmqp.plots.labels import Annotator, Numbering, label_texts
from svmqp.plots.marks import (
    box,
    draw_points,
    groups,
    sample,
)
from svmqp.plots.panel import LegendPlace, Panel
from svmqp.plots.style import (
    COLOURS,
    DASHES,
    GREY,
    INK,
)
from svmqp.plots.subjects import Drawable, read
from svmqp.problems import Classification, Regression

Losses: TypeAlias = Loss | list[Loss] | tuple[Loss, ...] | Mapping[str, Loss]


def loss(
    subject: "Drawable | Losses",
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
    """Draw losses as curves L(u), or a model's loss with each of its points marked on it.

    u is 1 − y·f(x) in classification, y − f(x) in regression, and −f(x) in the one-class models.

    Parameters
    ----------
    subject
        A loss from `svmqp.losses`, a list of them, or a dict from names to losses. Or a Solution, a problem or
        formulation, which is solved first, or a fitted estimator.
    X, y, sample_weight
        With an estimator, and only then: the data that its `fit` was given.
    part
        Which binary problem of a many-class estimator to draw, counting from 0.
    ax
        The Axes to draw on. By default a new pyplot figure is made.
    numbers
        True numbers the points from 1, as derivations do, and "rows" from 0, as `kkt_table` does. At most 100 points
        can be labelled.
    legend
        True places it to suit the panel, and False leaves it out. Or "right", "below", "inside", or "figure" for one
        legend under all the panels of a figure with `layout="constrained"`.
    title
        Your own text, or False for none.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes that were drawn on.

    Raises
    ------
    InputError
        For a hard margin, which has no loss, or a formulation whose loss cannot be read from its solution.

    Examples
    --------
    >>> import svmqp
    >>> from matplotlib.figure import Figure
    >>> named = {"hinge": svmqp.losses.Hinge(), "smooth": svmqp.losses.HuberHinge(1)}
    >>> ax = svmqp.plots.loss(named, ax=Figure().add_subplot())
    >>> ax.get_legend_handles_labels()[1]
    ['hinge', 'smooth']
    """
    if isinstance(subject, Loss | list | tuple | Mapping):
        if numbers:
            raise InputError("a loss alone has no points to number. Pass a problem or a Solution.")
        return _curves(_named(subject), Panel(ax, legend, title))
    fit = read("loss", subject, X, y, sample_weight, part).fit()
    problem = fit.problem
    charge = fit.charge
    if not (charge and charge.is_priced):
        raise InputError("this formulation's loss cannot be read from its solution. Use plots.multipliers.")
    if charge.price == np.inf:
        raise InputError("a hard margin has no loss: it forbids all slack. Use SoftMargin, or plots.multipliers.")
    rows = sample(groups(problem))
    texts = label_texts(fit, rows, numbers)
    panel = Panel(ax, legend, title)
    u = fit.u[rows]
    points = np.c_[u, charge.loss(u)]
    draw_points(panel, fit, rows, points)
    is_classifier = isinstance(problem, Classification)
    u = _places(*box(np.r_[u, charge.knots, is_classifier]), charge.corners)
    panel.ax.plot(u, charge.loss(u), color=INK, linewidth=1.5, zorder=1, label=charge.name)
    if is_classifier:
        panel.ax.axvline(1, color=GREY, linewidth=1, linestyle=":", zorder=1, label="boundary")
    Annotator(panel, points).label(texts)
    name = "1 − y·f(x)" if is_classifier else "y − f(x)" if isinstance(problem, Regression) else "−f(x)"
    return panel.caption(fit.title, f"u = {name}", "L(u)")


def _named(losses: Losses) -> list[Charge]:
    listed = [losses] if isinstance(losses, Loss) else list(losses.values() if isinstance(losses, Mapping) else losses)
    strays = [f"a {type(each).__name__}" for each in listed if not isinstance(each, Loss)]
    if strays or not listed:
        raise InputError(
            "loss draws one or more losses from svmqp.losses, such as [Hinge(), Huber(1)], or a single problem, "
            f"but this {type(losses).__name__} holds {strays[0] if strays else 'nothing'}."
        )
    names = losses if isinstance(losses, Mapping) else listed
    return [Charge(each.pieces, 1, str(name)) for name, each in zip(names, listed, strict=True)]


def _curves(charges: list[Charge], panel: Panel) -> Axes:
    corners = [0, *(corner for charge in charges for corner in charge.corners)]
    beyond = max(np.ptp(corners), 2) if len(charges) > 1 else np.ptp(corners) or 2
    u = _places(min(corners) - beyond, max(corners) + beyond, corners)
    for charge, colour, dashes in zip(charges, cycle(COLOURS), cycle(DASHES)):
        # Matplotlib leaves out of the legend any label that starts with an underscore.
        label = " " * charge.name.startswith("_") + charge.name
        panel.ax.plot(u, charge.loss(u), color=colour, linestyle=dashes, linewidth=2, label=label)
    panel.ax.axvline(0, color="0.85", linewidth=0.8, zorder=0)
    return panel.caption("Losses" if len(charges) > 1 else "Loss", "u", "L(u)")


def _places(low: Data, high: Data, corners: Data) -> Floats:
    """Evenly spread values of u, and every corner among them."""
    return np.union1d(np.linspace(low, high, 401), np.clip(corners, low, high))
