"""The hard margin as geometry: the closest points of the two classes' convex hulls."""

import numpy as np
from matplotlib.axes import Axes
from scipy.spatial import ConvexHull

from svmqp.analysis.path import recast
from svmqp.errors import InputError, NotSeparableError, TooLargeError
from svmqp.inputs import Data, Floats, Indices
from svmqp.kernels import Linear
from svmqp.pipeline import solve
from svmqp.pipeline.solution import Solution
from svmqp.plots.marks import (
    box,
    draw_classes,
    groups,
    marker_area,
    principal,
    sample,
)
from svmqp.plots.panel import LegendPlace, Panel
from svmqp.plots.style import (
    BOUNDARY,
    INK,
    with_kernel,
)
from svmqp.plots.subjects import Drawable, Features, Subject, read
from svmqp.problems import Classification, HardMargin

# Without explicit features, a hard margin on noisy data keeps most rows free, and its cost grows as rows³.
KERNEL_ROWS = 2000
# The lines from a hull's point to the rows that it averages are drawn only if they are this few.
MOST_SPOKES = 12


def hulls(
    subject: Drawable,
    X: Data = None,
    y: Data = None,
    *,
    sample_weight: Data = None,
    part: int | None = None,
    ax: Axes | None = None,
    legend: LegendPlace = True,
    title: bool | str = True,
) -> Axes:
    """Draw the classes' convex hulls in feature space, with the shortest segment between them.

    The hard margin bisects that segment. If the hulls overlap, a star marks a point in both. Dotted lines lead to the
    rows that each marked point averages. C, ν and the loss play no part. Beyond two dimensions the hulls are projected
    on a plane that keeps the distance between them.

    Parameters
    ----------
    subject
        A stock problem of two classes, its Solution, or a fitted estimator.
    X, y, sample_weight
        With an estimator, and only then: the data that its `fit` was given.
    part
        Which binary problem of a many-class estimator to draw, counting from 0.
    ax
        The Axes to draw on. By default a new pyplot figure is made.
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
        For a model with no intercept or without two classes, or an extended or user-written one.
    TooLargeError
        For more than 2,000 rows under a kernel with no explicit features, unless `subject` is a solved `HardMargin`.

    Examples
    --------
    >>> import svmqp
    >>> from matplotlib.figure import Figure
    >>> problem = svmqp.HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> svmqp.plots.hulls(problem, ax=Figure().add_subplot()).get_title()
    'The hulls are 2/‖w‖ = 2.828 apart, Linear kernel'
    """
    source = read("hulls", subject, X, y, sample_weight, part)
    source.require_stock()
    problem = source.problem
    if not isinstance(problem, Classification):
        raise InputError(f"hulls needs two classes, which {type(problem).__name__} lacks. Use plots.boundary or tube.")
    if not problem.intercept:
        raise InputError(
            "the closest points of the hulls give a boundary with an intercept, and this problem has none. "
            "Use plots.boundary."
        )
    solution, weights = _closest(source.model, problem)
    points, names = _view(problem, solution)
    panel = Panel(ax, legend, title)
    ax = panel.ax
    size = marker_area(panel) ** 0.5
    ends = _draw_hulls(panel, problem, points, weights)
    if solution is None:
        ax.plot(*ends[0], "*", color=INK, markersize=2.3 * size, mec="white", zorder=6, label="a point in both")
        finding = "The hulls overlap: no hard margin"
    else:
        ax.plot(*ends.T, "D-", color=INK, markersize=0.85 * size, linewidth=1.2, zorder=6, label="closest points")
        right, up = ends[0] - ends[1]
        ax.axline(ends.mean(axis=0), slope=-right / up if up else np.inf, label="boundary", **BOUNDARY)
        finding = f"The hulls are 2/‖w‖ = {solution.margin_width:.4g} apart"
    panel.frame(*box(points[problem.has_weight]))
    return panel.caption(with_kernel(finding, problem.kernel), *names)


def _closest(subject: object, problem: Classification) -> tuple[Solution | None, Floats]:
    """The hard margin, if there is one, and weights on the rows that give each hull's point."""
    if isinstance(subject, Solution) and isinstance(problem, HardMargin):
        return subject, subject.alpha
    if problem.size > KERNEL_ROWS and problem.gram.feature_count == np.inf:
        raise TooLargeError(
            f"hulls finds a kernel's hard margin for up to {KERNEL_ROWS:,} rows, and this problem has "
            f"{problem.size:,}. Pass solve(HardMargin(...)) if you can wait for it, or use plots.boundary."
        )
    try:
        solution = solve(recast(problem, HardMargin))
    except NotSeparableError as error:
        return None, error.witness.weights
    return solution, solution.alpha


def _view(problem: Classification, solution: Solution | None) -> Features:
    """Coordinates that are linear in φ, so that the hull of the picture is the picture of the hull."""
    if isinstance(problem.kernel, Linear) and (own := Subject("hulls", problem).features):
        return Features(np.c_[own.points, np.zeros(problem.size)][:, :2], own.names)
    if solution is None:
        return principal(problem, 2)
    fit = Subject("hulls", solution).fit()
    across, names = principal(problem, 1, across=fit)
    return Features(np.c_[fit.decision / fit.norm, across], ["signed distance from the boundary", *names])


def _draw_hulls(panel: Panel, problem: Classification, points: Floats, weights: Floats) -> Floats:
    """Draw each class's rows and hull, and return its weighted mean."""
    ax = panel.ax
    classes = groups(problem)
    rows = sample(classes)
    draw_classes(panel, classes, np.full(len(rows), "unknown"), rows, points[rows])
    ends = []
    for _, members, colour, _ in classes:
        ax.fill(*_outline(points[members]).T, facecolor=(colour, 0.15), edgecolor=colour, linewidth=1.5)
        ends.append(np.average(points, axis=0, weights=weights * members))
        if len(sources := points[weights * members > 0]) <= MOST_SPOKES:
            for source in sources:
                ax.plot(*np.c_[source, ends[-1]], color=colour, linestyle=":", linewidth=1.5)
    return np.array(ends)


def _outline(points: Floats) -> Floats:
    """The corners of the convex hull, in order. It may be a segment or a single point."""
    low, high = box(points)
    # Qhull needs an area, which its own joggling gives to any three points.
    enough = np.concatenate([points, points[[0, 0]]])
    corners: Indices = ConvexHull(1 + (enough - low) / (high - low), qhull_options="QJ").vertices
    return enough[corners]
