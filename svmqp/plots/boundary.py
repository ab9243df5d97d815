"""The boundary, the margins and the slack."""

import math
from collections.abc import Callable
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes

from svmqp.errors import InputError
from svmqp.inputs import Data, Floats
from svmqp.plots.labels import Annotator, Numbering, along_level, label_texts
from svmqp.plots.marks import (
    Group,
    box,
    draw_classes,
    draw_points,
    draw_slack,
    groups,
    marker_area,
    on_grid,
    principal,
    sample,
)
from svmqp.plots.panel import LegendPlace, Panel
from svmqp.plots.style import (
    ABOVE_MOST,
    BLUE,
    BOUNDARY,
    COLOURS,
    INK,
    MARGIN,
    VERMILION,
    number,
)
from svmqp.plots.subjects import Drawable, Features, Fit, Regions, read

SHADE = 0.07
# In units of the data's box: a straight margin this near it stays in view for this far either way.
NEAR, MARGIN_SHOWN = 1, 0.3
# One more shape than colours, so that 42 classes each get a pair of their own.
MARKERS = "os^DvP<"


def boundary(
    subject: Drawable,
    X: Data = None,
    y: Data = None,
    *,
    sample_weight: Data = None,
    part: int | None = None,
    ax: Axes | None = None,
    numbers: Numbering = False,
    alphas: bool = False,
    arrow: bool = False,
    width: bool = False,
    legend: LegendPlace = True,
    title: bool | str = True,
) -> Axes:
    """Draw the boundary f = 0, the margins f = ±1, the slack, and the points marked by category.

    Two features are drawn as they are. With the linear kernel a segment of length ξ/‖w‖ then joins each point that has
    slack to its margin. One feature is drawn against f. With more features, or `Precomputed`, f is drawn against the
    leading principal axis of feature space at right angles to w. That shows the hyperplane edge-on, so each point's
    side and slack are true. Many classes get their regions or, with more than two features, only their points, on the
    principal axes of the decision values.

    Under another loss than the hinge, a margin lies wherever a piece of the loss begins, and slack leads to where the
    loss is 0. With w = 0 there is no boundary, and the title says so. Where f is slow to compute, as in rationals, the
    curves are traced on a coarser grid, which takes about two seconds.

    Parameters
    ----------
    subject
        A Solution, a problem or formulation, which is solved first, or a fitted estimator.
    X, y, sample_weight
        With an estimator, and only then: the data that its `fit` was given.
    part
        Which binary problem of a many-class estimator to draw, counting from 0. By default all classes are drawn.
    ax
        The Axes to draw on. By default a new pyplot figure is made.
    numbers
        True numbers the points from 1, as derivations do, and "rows" from 0, as `kkt_table` does. At most 100 points
        can be labelled.
    alphas
        Label each support vector with its α, or with `numbers` each point. A simple fraction is shown as one.
    arrow
        Draw an arrow along w. Its length means nothing.
    width
        Draw a measure across the margin.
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
        For regression; for `arrow` or `width` in a view whose boundary is not straight, such as the plane of a
        nonlinear kernel; or for labels on many classes.

    Examples
    --------
    >>> import svmqp
    >>> from matplotlib.figure import Figure
    >>> problem = svmqp.HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> ax = svmqp.plots.boundary(problem, alphas=True, width=True, ax=Figure().add_subplot())
    >>> sorted({text.get_text() for text in ax.texts} - {""})
    ['2/‖w‖ = 2.83', 'α = 1/4']
    """
    source = read("boundary", subject, X, y, sample_weight, part)
    if source.has_many_functions:
        if numbers or alphas or arrow or width:
            raise InputError("numbers, alphas, arrow and width need two classes. Leave them out, or choose a part=.")
        return _regions(source.regions(), source.features, Panel(ax, legend, title))
    source.refuse_regression()
    fit = source.fit()
    rows = sample(groups(fit.problem))
    texts = label_texts(fit, rows, numbers, alphas)
    places, names = fit.features or principal(fit.problem, 1, across=fit)
    is_from_above = len(names) == 2
    points = places[rows] if is_from_above else np.c_[places, fit.decision][rows]
    gradient = fit.w if is_from_above else np.array([0, 1])
    if arrow or width:
        remedy = f"Leave out {'width' if width else 'arrow'}=True"
        if not fit.norm > 0:
            raise InputError(f"{'w = 0' if fit.is_flat else 'the boundary is no hyperplane'} here. {remedy}.")
        if gradient is None:
            raise InputError(
                f"w and the margin lie in feature space, and not in this plane. {remedy}, or use plots.hulls."
            )
        if width and not fit.margin_levels:
            raise InputError(f"this {type(fit.problem).__name__} has no pair of margins. {remedy}.")

    # f at any place in the picture.
    f = fit.function if is_from_above else lambda at: at[:, 1]
    panel = Panel(ax, legend, title)
    draw_points(panel, fit, rows, points)
    low, high = box(points)
    shown = [points]
    if fit.features and not is_from_above:
        x = np.linspace(low[:1], high[:1], 500)
        shown.append(np.c_[x, fit.function(x)])
        panel.ax.plot(*shown[-1].T, color=INK, linewidth=1, alpha=0.5, label="f(x)")
    if gradient is not None:
        # Only a flat margin has a nearest point that f alone locates.
        steps = np.outer(fit.shortfalls[rows], gradient / (gradient @ gradient))
        draw_slack(panel, points, steps, "slack ξ/‖w‖" if is_from_above else "slack ξ")
        shown.append((points + steps)[(abs(steps) <= high - low).all(axis=1)])
        for level in (0, *fit.margin_levels, *np.negative(fit.margin_levels)):
            stretch = along_level(f, gradient, level, low, high, [-MARGIN_SHOWN, MARGIN_SHOWN])
            if not is_from_above or (abs(stretch - stretch.clip(low, high)) <= NEAR * (high - low)).all():
                shown.append(stretch)
    low, high = box(np.vstack(shown))
    _draw_levels(panel, fit, f, low, high)
    panel.frame(low, high, is_plane=is_from_above)
    annotator = Annotator(panel, points)
    if gradient is not None and (arrow or width):
        norm = fit.norm if fit.w is None else math.hypot(*fit.w)
        annotator.arrows(f, gradient, arrow, width and fit.margin_levels[-1], norm)
    annotator.label(texts)
    return panel.caption(fit.title, *names, "f(x)")


def _draw_levels(panel: Panel, fit: Fit, function: Callable[[Floats], Floats], low: Floats, high: Floats) -> None:
    """Shade the two sides, and draw the boundary and the margins that cross this box."""
    x, y, f = on_grid(function, low, high)
    beyond = 1 + abs(f).max()
    panel.ax.contourf(x, y, f, [-beyond, 0, beyond], colors=[VERMILION, BLUE], alpha=SHADE)
    for name, sizes, style in (("boundary", [0.0], BOUNDARY), ("margins", fit.margin_levels, MARGIN)):
        if crossed := [level for level in np.union1d(sizes, np.negative(sizes)) if f.min() < level < f.max()]:
            panel.ax.contour(x, y, f, crossed).set(gid=name, zorder=ABOVE_MOST, **style, facecolor="none")
            values = ", ".join(f"±{number(size)}" if size else "0" for size in sizes)
            panel.key(f"f = {values}" if panel.is_terse else f"{name}, f = {values}", **style)
    if fit.is_flat:
        panel.key(f"no boundary: f = {number(round(fit.decision[0], 12))} everywhere")


def _regions(regions: Regions, features: Features | None, panel: Panel) -> Axes:
    """Where each of many classes is predicted. With no features, only the points, placed by their values of f."""
    ax = panel.ax
    labels, codes = np.unique(regions.labels, return_inverse=True)
    classes = [
        Group(f"class {label}", regions.kept & (regions.labels == label), colour, marker)
        for label, colour, marker in zip(labels, cycle(COLOURS), cycle(MARKERS))
    ]
    if features:
        places, names = features
    else:
        centred = regions.decision - regions.decision.mean(axis=0)
        places = centred @ np.linalg.svd(centred, full_matrices=False).Vh[:2].T
        names = [f"principal axis {k} of the decision values" for k in (1, 2)]
    rows = sample(classes)
    # With one feature, each class has a line of its own.
    points = np.c_[places, codes][rows, :2]
    low, high = box(points)
    draw_classes(panel, classes, np.where(np.isin(rows, regions.support), "support", "unknown"), rows, points)
    if features:
        x, y, predicted = on_grid(lambda at: regions.predict(at[:, : len(names)]), low, high)
        for label, group in zip(labels, classes, strict=True):
            is_here = 1.0 * (predicted == label)
            ax.contourf(x, y, is_here, [0.5, 1.5], colors=group.colour, alpha=1.7 * SHADE).set_gid(f"region {label}")
            ax.contour(x, y, is_here, [0.5], colors=INK, linewidths=0.9)
    if len(regions.support):
        panel.key("support vector", marker="o", mfc="white", color=INK, linestyle="")
    if len(wrong := points[(regions.predicted != regions.labels)[rows]]):
        area = 2 * marker_area(panel, len(rows))
        panel.scatter(wrong, s=area, c=INK, marker="x", linewidth=0.8, zorder=5, label="misclassified")
    panel.frame(low, high, is_plane=len(names) == 2)
    if len(names) == 1:
        ax.set_yticks([])
    return panel.caption(regions.title, *names)
