"""The boundary, the margins and the slack."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from svmqp.errors import InputError
from svmqp.inputs import Floats, Indices
from svmqp.kernels import Linear
from svmqp.plots.arrows import draw_arrows
from svmqp.plots.charges import charge_of
from svmqp.plots.coordinates import box, own_features, principal
from svmqp.plots.labels import Labels, Numbering
from svmqp.plots.marks import MOST_POINTS, draw_points, draw_slack, sample
from svmqp.plots.panel import LegendPlace, Panel
from svmqp.plots.style import ABOVE_MOST, BLUE, BOUNDARY, MARGIN, VERMILION
from svmqp.plots.subjects import Subject, refuse_regression, solution_of
from svmqp.plots.words import is_flat, number, title_of
from svmqp.problems import Classification
from svmqp.solution import Solution

# The grid is as fine as about a second of kernel values allows, within these sides.
GRID_VALUES, GRID_SIDES = 1.5e8, (60, 240)
SHADE = 0.07
# A straight margin stays in view for this share of the data's diameter, either way from its middle.
MARGIN_SHOWN = 0.3


@dataclass(frozen=True)
class Lines:
    """Curves on which f is constant."""

    levels: list[float]
    name: str
    values: str
    style: dict[str, Any]

    def label(self, panel: Panel) -> str:
        return self.values if panel.is_terse else f"{self.name}, {self.values}"


def boundary(
    subject: Subject,
    *,
    ax: Axes | None = None,
    numbers: Numbering = False,
    alphas: bool = False,
    arrow: bool = False,
    width: bool = False,
    legend: LegendPlace = True,
    title: bool | str = True,
) -> Axes:
    """The boundary f = 0, the margins f = ±1, the slack, and the points marked by category.

    Two features are drawn as they are. Otherwise f is the vertical axis, which shows the hyperplane edge-on.
    `numbers` and `alphas` label the points, `arrow` shows w's direction, and `width` measures the margin.
    """
    refuse_regression(subject, "boundary")
    solution = solution_of(subject, "boundary")
    rows = sample(solution.problem, MOST_POINTS)
    labels = Labels.of(solution, rows, numbers, alphas)
    places, names = own_features(solution.problem, 2) or principal(solution.problem, 1, across=solution)
    _check_arrows(solution, len(names) == 2, arrow, width)
    panel = Panel(ax, legend, title)
    if len(names) == 2:
        points = places[rows]
        plane = _from_above(panel, solution, rows, points)
    else:
        points, names = np.column_stack([places[rows], solution.decision[rows]]), [*names, "f(x)"]
        plane = _edge_on(panel, solution, rows, points)
    obstacles = None
    if plane is not None and (arrow or width):
        level = margin_levels(solution)[-1] if width else None
        obstacles = draw_arrows(panel, *plane, points, arrow, level, solution.margin_width)
    labels.draw(panel, rows, points, obstacles)
    return panel.caption(title_of(solution), *names)


def margin_levels(solution: Solution) -> list[float]:
    """The margins are the curves f = ± each of these, in ascending order."""
    if not isinstance(solution.problem, Classification):
        return []
    return sorted({abs(1 - knot) for knot in charge_of(solution).knots.tolist()} - {0})


def _check_arrows(solution: Solution, is_from_above: bool, arrow: bool, width: bool) -> None:
    option = "width" if width else "arrow"
    if (arrow or width) and is_flat(solution):
        raise InputError(f"w = 0 here, so there is no hyperplane to measure. Leave out {option}=True.")
    if (arrow or width) and is_from_above and not isinstance(solution.problem.kernel, Linear):
        raise InputError(
            f"with {solution.problem.kernel!r}, w and the margin's width lie in feature space, and not in this "
            f"plane. Leave out {option}=True, or use plots.hulls."
        )
    if width and not margin_levels(solution):
        raise InputError(f"this {type(solution.problem).__name__} has no pair of margins. Leave out width=True.")


def _lines(solution: Solution) -> list[Lines]:
    lines = [Lines([0], "boundary", "f = 0", BOUNDARY)]
    if levels := margin_levels(solution):
        values = "f = " + ", ".join(f"±{number(level)}" for level in levels)
        lines.append(Lines(sorted([*levels, *(-level for level in levels)]), "margins", values, MARGIN))
    return lines


def _from_above(panel: Panel, solution: Solution, rows: Indices, points: Floats) -> tuple[Floats, float] | None:
    """Draw the plane of the two features, and return f's gradient and offset there, if f is a slope."""
    draw_points(panel, solution, rows, points)
    is_slope = isinstance(solution.problem.kernel, Linear) and not is_flat(solution)
    low, high = box(points)
    if is_slope:
        # Only a flat margin has a nearest point that f alone locates.
        steps = np.outer(charge_of(solution).shortfalls[rows], solution.w / (solution.w @ solution.w))
        draw_slack(panel, points, steps)
        is_near = (np.abs(steps) <= high - low).all(axis=1)
        low, high = box(np.vstack([points, points + steps * is_near[:, None], _landmarks(solution, points)]))
    side = int(np.clip(np.sqrt(GRID_VALUES / (1 + len(solution.support))), *GRID_SIDES))
    grid = np.meshgrid(*np.linspace(low, high, side).T)
    f = solution.decision_function(np.column_stack([axis.ravel() for axis in grid])).reshape(side, side)
    f = np.full_like(f, solution.b) if is_flat(solution) else f
    reach = 1 + np.abs(f).max()
    panel.ax.contourf(*grid, f, [-reach, 0, reach], colors=[VERMILION, BLUE], alpha=SHADE)
    for lines in _lines(solution):
        if crossed := [level for level in lines.levels if f.min() < level < f.max()]:
            style = {"linewidths": lines.style["linewidth"], "linestyles": lines.style.get("linestyle", "-")}
            curves = panel.ax.contour(*grid, f, crossed, colors=[lines.style["color"]], zorder=ABOVE_MOST, **style)
            curves.set_gid(lines.name)
            panel.key(lines.label(panel), **lines.style)
    if is_flat(solution):
        panel.key(f"no boundary: f = {number(solution.b)} everywhere")
    panel.frame(low, high)
    return (solution.w, solution.b) if is_slope else None


def _landmarks(solution: Solution, points: Floats) -> Floats:
    """A stretch of the boundary and of each margin, where it passes the data. Lines far from the data get none."""
    low, high = box(points)
    # In units of the data's box, so that the features' scales do not matter.
    ranges, centre = high - low, (low + high) / 2
    slope = solution.w * ranges
    normal = slope / np.linalg.norm(slope)
    levels = np.array([level for lines in _lines(solution) for level in lines.levels])
    distances = (levels - solution.w @ centre - solution.b) / np.linalg.norm(slope)
    middles, along = np.outer(distances[np.abs(distances) <= 1.5], normal), MARGIN_SHOWN * normal[::-1] * [1, -1]
    return np.asarray(centre + ranges * np.vstack([middles - along, middles + along]))


def _edge_on(panel: Panel, solution: Solution, rows: Indices, points: Floats) -> tuple[Floats, float]:
    """Draw f against one other coordinate, and return f's gradient and offset in that picture."""
    draw_points(panel, solution, rows, points)
    draw_slack(panel, points, np.outer(charge_of(solution).shortfalls[rows], [0, 1]))
    for lines in _lines(solution):
        for level in lines.levels:
            panel.ax.axhline(level, zorder=ABOVE_MOST, **lines.style)
        panel.key(lines.label(panel), **lines.style)
    if own_features(solution.problem, 1):
        x = np.linspace(*box(points[:, :1]), 2 * GRID_SIDES[1])
        panel.ax.plot(x, solution.decision_function(x), color=BOUNDARY["color"], linewidth=1, alpha=0.5, label="f(x)")
    return np.array([0.0, 1.0]), 0.0
