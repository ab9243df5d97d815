"""The boundary, the margins and the slack."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from svmqp.inputs import Floats, Indices
from svmqp.kernels import Linear
from svmqp.plots.canvas import BLUE, BOUNDARY, MARGIN, VERMILION, axes, caption, keep_angles, key
from svmqp.plots.coordinates import box, own_features, principal
from svmqp.plots.marks import ABOVE_MOST, MOST_POINTS, draw_points, draw_slack, sample
from svmqp.plots.subjects import Subject, refuse_regression, solution_of, title_of
from svmqp.problems import Classification
from svmqp.solution import Solution

# The grid is as fine as about a second of kernel values allows, within these sides.
GRID_VALUES, GRID_SIDES = 1.5e8, (60, 240)
SHADE = 0.07


def boundary(subject: Subject, *, ax: Axes | None = None) -> Axes:
    """The boundary f = 0, the margins f = ±1, the slack, and the points marked by category.

    Two features are drawn as they are. Otherwise f is the vertical axis, which shows the hyperplane edge-on.
    """
    refuse_regression(subject, "boundary")
    solution = solution_of(subject, "boundary")
    ax, rows = axes(ax), sample(solution.problem, MOST_POINTS)
    points, names = own_features(solution.problem, 2) or principal(solution.problem, 1, across=solution)
    if len(names) == 2:
        _from_above(ax, solution, rows, points)
    else:
        _edge_on(ax, solution, rows, points)
        names.append("f(x)")
    return caption(ax, title_of(solution), *names)


def _levels(solution: Solution) -> list[tuple[list[int], str, dict[str, Any]]]:
    margins = [([-1, 1], "margins, f = ±1", MARGIN)] * isinstance(solution.problem, Classification)
    return [([0], "boundary, f = 0", BOUNDARY), *margins]


def _shortfalls(solution: Solution, rows: Indices) -> Floats:
    """The change in f that would put each row with slack on its margin."""
    shortfalls: Floats = solution.slack * getattr(solution.problem, "signs", 1)
    return shortfalls[rows]


def _from_above(ax: Axes, solution: Solution, rows: Indices, points: Floats) -> None:
    draw_points(ax, solution, rows, points[rows])
    low, high = box(points[rows])
    has_w = bool(solution.optimum.squared_norm)
    if isinstance(solution.problem.kernel, Linear) and has_w:
        # Only a flat margin has a nearest point that f alone locates.
        steps = np.outer(_shortfalls(solution, rows), solution.w / (solution.w @ solution.w))
        draw_slack(ax, points[rows], steps)
    side = int(np.clip(np.sqrt(GRID_VALUES / (1 + len(solution.support))), *GRID_SIDES))
    grid = np.meshgrid(*np.linspace(low, high, side).T)
    f = solution.decision_function(np.column_stack([axis.ravel() for axis in grid])).reshape(side, side)
    f = f if has_w else np.full_like(f, solution.b)
    reach = 1 + np.abs(f).max()
    ax.contourf(*grid, f, [-reach, 0, reach], colors=[VERMILION, BLUE], alpha=SHADE)
    for levels, label, style in _levels(solution):
        if crossed := [level for level in levels if f.min() < level < f.max()]:
            lines = {"linewidths": style["linewidth"], "linestyles": style.get("linestyle", "-")}
            ax.contour(*grid, f, crossed, colors=[style["color"]], zorder=ABOVE_MOST, **lines).set_gid(label)
            key(ax, label, **style)
    if not has_w:
        key(ax, f"no boundary: f = {solution.b:.3g} everywhere", linestyle="")
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    keep_angles(ax, high - low)


def _edge_on(ax: Axes, solution: Solution, rows: Indices, across: Floats) -> None:
    points = np.column_stack([across[rows], solution.decision[rows]])
    draw_points(ax, solution, rows, points)
    draw_slack(ax, points, np.outer(_shortfalls(solution, rows), [0, 1]))
    for levels, label, style in _levels(solution):
        for level in levels:
            ax.axhline(level, zorder=ABOVE_MOST, **style)
        key(ax, label, **style)
    if own_features(solution.problem, 1):
        x = np.linspace(*box(across[rows]), 2 * GRID_SIDES[1])
        ax.plot(x, solution.decision_function(x), color=BOUNDARY["color"], linewidth=1, alpha=0.5, label="f(x)")
