"""The boundary, the margins and the slack."""

import math
from collections.abc import Iterator
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes

from svmqp.errors import InputError
from svmqp.inputs import Data, Floats
from svmqp.plots.labels import Annotator, Numbering, label_texts
from svmqp.plots.marks import (
    box,
    draw_points,
    draw_slack,
    marker_area,
    note_sample,
    on_grid,
    principal,
    sample,
    sample_of,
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
    Style,
    number,
)
from svmqp.plots.subjects import Drawable, Features, Fit, Regions, read

SHADE = 0.07
# In units of the data's box: a straight margin this near its centre stays in view for this far either way.
NEAR, MARGIN_SHOWN = 1.5, 0.3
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
    rows = sample(fit.problem)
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

    panel = Panel(ax, legend, title)
    draw_points(panel, fit, rows, points)
    if gradient is not None:
        # Only a flat margin has a nearest point that f alone locates.
        steps = np.outer(fit.shortfalls[rows], gradient / (gradient @ gradient))
        draw_slack(panel, points, steps)
    if not is_from_above:
        _edge_on(panel, fit, points)
    else:
        _from_above(panel, fit, *box(points if gradient is None else _with_landmarks(fit, gradient, points, steps)))
    annotator = Annotator(panel, points)
    if gradient is not None and (arrow or width):
        offset = fit.decision[rows[0]] - points[0] @ gradient
        norm = fit.norm if fit.w is None else math.hypot(*fit.w)
        annotator.arrows(gradient, offset, arrow, width and fit.margin_levels[-1], norm)
    annotator.label(texts)
    return panel.caption(fit.title, *names, "f(x)")


def _lines(panel: Panel, fit: Fit) -> Iterator[tuple[str, str, list[float], Style]]:
    """The boundary, and any margins: each with its name, its entry in the legend, its values of f and its style."""
    yield "boundary", "boundary, " * (not panel.is_terse) + "f = 0", [0], BOUNDARY
    if levels := fit.margin_levels:
        label = "margins, " * (not panel.is_terse) + "f = " + ", ".join(f"±{number(level)}" for level in levels)
        yield "margins", label, sorted([*levels, *np.negative(levels)]), MARGIN


def _from_above(panel: Panel, fit: Fit, low: Floats, high: Floats) -> None:
    x, y, f = on_grid(fit.function, low, high)
    beyond = 1 + abs(f).max()
    panel.ax.contourf(x, y, f, [-beyond, 0, beyond], colors=[VERMILION, BLUE], alpha=SHADE)
    for name, label, levels, style in _lines(panel, fit):
        if crossed := [level for level in levels if f.min() < level < f.max()]:
            panel.ax.contour(x, y, f, crossed).set(gid=name, zorder=ABOVE_MOST, **style, facecolor="none")
            panel.key(label, **style)
    if fit.is_flat:
        panel.key(f"no boundary: f = {number(round(fit.decision[0], 12))} everywhere")
    panel.frame(low, high)


def _with_landmarks(fit: Fit, w: Floats, points: Floats, steps: Floats) -> Floats:
    """The points, the ends of their slack, and a stretch of the boundary and of each margin, unless these are far."""
    low, high = box(points)
    ends = (points + steps)[(abs(steps) <= high - low).all(axis=1)]
    # In units of the box, so that the features' scales do not matter.
    centre = (low + high) / 2
    slope = w * (high - low)
    normal = slope / np.hypot(*slope)
    levels = np.r_[0, fit.margin_levels, np.negative(fit.margin_levels)]
    distances = (levels - fit.function(centre[None])) / np.hypot(*slope)
    middles = np.outer(distances[abs(distances) <= NEAR], normal)
    along = MARGIN_SHOWN * normal[::-1] * [1, -1]
    return np.vstack([points, ends, centre + (high - low) * np.r_[middles - along, middles + along]])


def _edge_on(panel: Panel, fit: Fit, points: Floats) -> None:
    for _, label, levels, style in _lines(panel, fit):
        for level in levels:
            panel.ax.axhline(level, zorder=ABOVE_MOST, **style)
        panel.key(label, **style)
    if fit.features:
        x = np.linspace(*box(points[:, :1]), 500)
        panel.ax.plot(x, fit.function(x), color=INK, linewidth=1, alpha=0.5, label="f(x)")


def _regions(regions: Regions, features: Features | None, panel: Panel) -> Axes:
    """Where each of many classes is predicted. With no features, only the points, placed by their values of f."""
    ax = panel.ax
    classes, codes = np.unique(regions.labels, return_inverse=True)
    if features:
        places, names = features
    else:
        centred = regions.decision - regions.decision.mean(axis=0)
        places = centred @ np.linalg.svd(centred, full_matrices=False).Vh[:2].T
        names = [f"principal axis {k} of the decision values" for k in (1, 2)]
    kept = regions.kept
    rows = sample_of([kept[codes[kept] == code] for code in range(len(classes))])
    # With one feature, each class has a line of its own.
    points = np.c_[places, codes][rows, :2]
    low, high = box(points)
    if features:
        x, y, predicted = on_grid(lambda at: regions.predict(at[:, : len(names)]), low, high)
    area = marker_area(panel, len(rows))
    is_support = np.isin(rows, regions.support)
    for label, colour, marker in zip(classes.tolist(), cycle(COLOURS), cycle(MARKERS)):
        if features and (is_here := 1.0 * (predicted == label)).any():
            ax.contourf(x, y, is_here, [0.5, 1.5], colors=colour, alpha=1.7 * SHADE).set_gid(f"region {label}")
            if not is_here.all():
                ax.contour(x, y, is_here, [0.5], colors=INK, linewidths=0.9)
        members = regions.labels[rows] == label
        look: Style = {"marker": marker, "facecolor": colour, "zorder": 3}
        panel.scatter(points[members & ~is_support], s=0.6 * area, linewidth=0, label=f"class {label}", **look)
        panel.scatter(points[members & is_support], s=area, edgecolor=INK, linewidth=1, gid="support", **look)
    if is_support.any():
        ax.scatter([], [], s=marker_area(panel), facecolor="white", edgecolor=INK, label="support vector")
    if len(wrong := points[(regions.predicted != regions.labels)[rows]]):
        panel.scatter(wrong, s=2 * area, c=INK, marker="x", linewidth=0.8, zorder=4, label="misclassified")
    note_sample(panel, rows, len(kept))
    panel.frame(low, high)
    if len(names) == 1:
        ax.set(aspect="auto", yticks=[])
    return panel.caption(regions.title, *names)
