"""The hard margin as geometry: the closest points of the two classes' convex hulls."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from scipy.spatial import ConvexHull

from svmqp.analysis.path import recast
from svmqp.errors import InputError, NotSeparableError, TooLargeError
from svmqp.inputs import Data, Floats
from svmqp.kernels import Linear
from svmqp.pipeline import solve
from svmqp.pipeline.solution import Solution
from svmqp.plots.coordinates import box, principal
from svmqp.plots.fits import fit_of_solution, own_columns
from svmqp.plots.marks import MOST_POINTS, groups, marker_area, note_sample, sample
from svmqp.plots.panel import LegendPlace, Panel
from svmqp.plots.style import BOUNDARY, INK
from svmqp.plots.subjects import Subject, read, stock_problem_of
from svmqp.plots.words import with_kernel
from svmqp.problems import Classification, HardMargin

# Without explicit features, a hard margin on noisy data keeps most rows free, and its cost grows as rows³.
KERNEL_ROWS = 2000
# The lines from a hull's point to the rows that it averages are drawn only if they are this few.
MOST_SPOKES = 12


def hulls(
    subject: Subject,
    X: Data = None,
    y: Data = None,
    *,
    sample_weight: Data = None,
    part: int | None = None,
    ax: Axes | None = None,
    legend: LegendPlace = True,
    title: bool | str = True,
) -> Axes:
    """The classes' convex hulls in feature space, with their closest points or with a point that lies in both.

    Beyond two dimensions they are projected on a plane that keeps the distance between them.
    """
    source = read("hulls", subject, X, y, sample_weight, part)
    problem = stock_problem_of(source, "hulls")
    if not isinstance(problem, Classification):
        raise InputError(f"hulls needs two classes, which {type(problem).__name__} lacks. Use plots.boundary or tube.")
    if not problem.intercept:
        raise InputError(
            "the closest points of the hulls give a boundary with an intercept, and this problem has none. "
            "Use plots.boundary."
        )
    solution, weights = _closest(source, problem)
    panel, (points, names) = Panel(ax, legend, title), _view(problem, solution)
    ax, size = panel.ax, np.sqrt(marker_area(panel))
    ends = _draw_hulls(panel, problem, points, weights)
    if solution is None:
        ax.plot(
            *ends[0], "*", color=INK, markersize=2.3 * size, markeredgecolor="white", zorder=6, label="a point in both"
        )
        finding = "The hulls overlap: no hard margin"
    else:
        ax.plot(*ends.T, "D-", color=INK, markersize=0.85 * size, linewidth=1.2, zorder=6, label="closest points")
        middle, (right, up) = ends.mean(axis=0), ends[0] - ends[1]
        ax.axline(middle, slope=-right / up if up else np.inf, label="boundary", **BOUNDARY)
        finding = f"The hulls are 2/‖w‖ = {solution.margin_width:.4g} apart"
    panel.frame(*box(points[problem.sample_weight > 0]))
    return panel.caption(with_kernel([finding], problem.kernel), *names)


def _closest(subject: Subject, problem: Classification) -> tuple[Solution | None, Floats]:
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


def _view(problem: Classification, solution: Solution | None) -> tuple[Floats, list[str]]:
    """Coordinates that are linear in φ, so that the hull of the picture is the picture of the hull."""
    if isinstance(problem.kernel, Linear) and (own := own_columns(problem)):
        points, names = own
        return np.pad(points, ((0, 0), (0, 2 - len(names)))), names
    if solution is None:
        return principal(problem, 2)
    fit = fit_of_solution(solution)
    across, names = principal(problem, 1, across=fit)
    return np.column_stack([fit.decision / fit.norm, across]), ["signed distance from the boundary", *names]


def _draw_hulls(panel: Panel, problem: Classification, points: Floats, weights: Floats) -> Floats:
    """Draw each class's rows and hull, and return its weighted mean."""
    ax, rows, ends = panel.ax, sample(problem, MOST_POINTS), []
    area = marker_area(panel, len(rows))
    for group in groups(problem):
        members, colour = points[group.members], group.colour
        ax.fill(*_outline(members).T, facecolor=(colour, 0.15), edgecolor=colour, linewidth=1.5)
        x, y = points[rows[group.members[rows]]].T
        ax.scatter(x, y, s=area, c=colour, marker=group.marker, linewidth=0, label=group.label)
        ends.append(np.average(members, axis=0, weights=weights[group.members]))
        if len(sources := members[weights[group.members] > 0]) <= MOST_SPOKES:
            for source in sources:
                ax.plot(*np.transpose([source, ends[-1]]), color=colour, linestyle=":", linewidth=1.5)
    note_sample(panel, len(rows), int(problem.has_weight.sum()))
    return np.array(ends)


def _outline(points: Floats) -> Floats:
    """The corners of the convex hull, in order. It may be a segment or a single point."""
    low, high = box(points)
    # Qhull needs an area, which its own joggling gives to any three points.
    scaled = 1 + (np.tile(points, (3 if len(points) < 3 else 1, 1)) - low) / (high - low)
    return points[ConvexHull(scaled, qhull_options="QJ").vertices % len(points)]  # type: ignore[no-any-return]
