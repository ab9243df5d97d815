"""The boundary, the margins and the slack."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from svmqp.errors import InputError
from svmqp.inputs import Data, Floats, Indices
from svmqp.plots.arrows import draw_arrows
from svmqp.plots.coordinates import box, principal
from svmqp.plots.fits import Fit
from svmqp.plots.fitted import Fitted
from svmqp.plots.labels import Labels, Numbering
from svmqp.plots.marks import MOST_POINTS, draw_points, draw_slack, sample
from svmqp.plots.panel import LegendPlace, Panel
from svmqp.plots.regions import regions_of_estimator, regions_of_solution
from svmqp.plots.style import ABOVE_MOST, BLUE, BOUNDARY, MARGIN, VERMILION
from svmqp.plots.subjects import Subject, fit_of, has_many_functions, read, refuse_regression, solution_of
from svmqp.plots.words import number

# The grid is as fine as about a second of kernel values allows, within these sides.
GRID_VALUES, GRID_SIDES = 1.5e8, (60, 240)
SHADE = 0.07
# In units of the data's box: a straight margin this near its centre stays in view for this far either way.
NEAR, MARGIN_SHOWN = 1.5, 0.3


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
    """The boundary f = 0, the margins f = ±1, the slack, and the points marked by category.

    Two features are drawn as they are. Otherwise f is the vertical axis, which shows the hyperplane edge-on.
    `numbers` and `alphas` label the points, `arrow` shows w's direction, and `width` measures the margin.
    A classifier of many classes gets its regions, unless `part` chooses one of its problems.
    """
    source = read("boundary", subject, X, y, sample_weight, part)
    if has_many_functions(source):
        if numbers or alphas or arrow or width:
            raise InputError("numbers, alphas, arrow and width need two classes. Leave them out, or choose a part=.")
        if isinstance(source, Fitted):
            return regions_of_estimator(source).draw(Panel(ax, legend, title))
        return regions_of_solution(solution_of(source, "boundary")).draw(Panel(ax, legend, title))
    refuse_regression(source, "boundary")
    fit = fit_of(source, "boundary")
    rows, features = sample(fit.problem, MOST_POINTS), fit.features
    labels = Labels.of(fit, rows, numbers, alphas)
    places, names = (features.points, features.names) if features else principal(fit.problem, 1, across=fit)
    _check_arrows(fit, len(names) == 2, arrow, width)
    panel = Panel(ax, legend, title)
    if len(names) == 2:
        assert features
        points, gradient = places[rows], features.w
        _from_above(panel, fit, rows, points, gradient)
    else:
        points, gradient = np.column_stack([places[rows], fit.heights[rows]]), np.array([0.0, 1.0])
        _edge_on(panel, fit, rows, points)
    obstacles = None
    if gradient is not None and (arrow or width):
        offset = fit.decision[rows[0]] - points[0] @ gradient
        norm = float(np.linalg.norm(features.w)) if features and features.w is not None else fit.norm
        obstacles = draw_arrows(panel, gradient, offset, points, arrow, fit.margin_levels[-1] if width else None, norm)
    labels.draw(panel, rows, points, obstacles)
    return panel.caption(fit.title, *[*names, "f(x)"][:2])


def _check_arrows(fit: Fit, is_from_above: bool, arrow: bool, width: bool) -> None:
    if not (arrow or width):
        return
    remedy = f"Leave out {'width' if width else 'arrow'}=True"
    if not fit.norm > 0:
        raise InputError(f"{'w = 0' if fit.is_flat else 'the boundary is no hyperplane'} here. {remedy}.")
    if is_from_above and fit.features and fit.features.w is None:
        raise InputError(f"w and the margin lie in feature space, and not in this plane. {remedy}, or use plots.hulls.")
    if width and not fit.margin_levels:
        raise InputError(f"this {type(fit.problem).__name__} has no pair of margins. {remedy}.")


def _lines(fit: Fit) -> list[Lines]:
    lines = [Lines([0], "boundary", "f = 0", BOUNDARY)]
    if levels := fit.margin_levels:
        values = "f = " + ", ".join(f"±{number(level)}" for level in levels)
        lines.append(Lines(sorted([*levels, *(-level for level in levels)]), "margins", values, MARGIN))
    return lines


def _from_above(panel: Panel, fit: Fit, rows: Indices, points: Floats, w: Floats | None) -> None:
    draw_points(panel, fit, rows, points)
    low, high = box(points)
    if w is not None:
        # Only a flat margin has a nearest point that f alone locates.
        steps = np.outer(fit.shortfalls[rows], w / (w @ w))
        draw_slack(panel, points, steps)
        ends = (points + steps)[(np.abs(steps) <= high - low).all(axis=1)]
        low, high = box(np.vstack([points, ends, _landmarks(fit, w, low, high)]))
    side = int(np.clip(np.sqrt(GRID_VALUES / (1 + np.count_nonzero(fit.categories != "zero"))), *GRID_SIDES))
    grid = np.meshgrid(*np.linspace(low, high, side).T)
    f = fit.at(np.column_stack([axis.ravel() for axis in grid])).reshape(side, side)
    reach = 1 + np.abs(f).max()
    panel.ax.contourf(*grid, f, [-reach, 0, reach], colors=[VERMILION, BLUE], alpha=SHADE)
    for lines in _lines(fit):
        if crossed := [level for level in lines.levels if f.min() < level < f.max()]:
            style = {"linewidths": lines.style["linewidth"], "linestyles": lines.style.get("linestyle", "-")}
            curves = panel.ax.contour(*grid, f, crossed, colors=[lines.style["color"]], zorder=ABOVE_MOST, **style)
            curves.set_gid(lines.name)
            panel.key(lines.label(panel), **lines.style)
    if fit.is_flat:
        panel.key(f"no boundary: f = {number(round(fit.heights[0], 12))} everywhere")
    panel.frame(low, high)


def _landmarks(fit: Fit, w: Floats, low: Floats, high: Floats) -> Floats:
    """A stretch of the boundary and of each margin, where it passes this box. Lines far from it get none."""
    # In units of the box, so that the features' scales do not matter.
    ranges, centre = high - low, (low + high) / 2
    slope = w * ranges
    normal = slope / np.linalg.norm(slope)
    levels = np.array([level for lines in _lines(fit) for level in lines.levels])
    distances = (levels - fit.at(centre[None])) / np.linalg.norm(slope)
    middles, along = np.outer(distances[np.abs(distances) <= NEAR], normal), MARGIN_SHOWN * normal[::-1] * [1, -1]
    return np.asarray(centre + ranges * np.vstack([middles - along, middles + along]))


def _edge_on(panel: Panel, fit: Fit, rows: Indices, points: Floats) -> None:
    draw_points(panel, fit, rows, points)
    draw_slack(panel, points, np.outer(fit.shortfalls[rows], [0, 1]))
    for lines in _lines(fit):
        for level in lines.levels:
            panel.ax.axhline(level, zorder=ABOVE_MOST, **lines.style)
        panel.key(lines.label(panel), **lines.style)
    if fit.features:
        x = np.linspace(*box(points[:, :1]), 2 * GRID_SIDES[1])
        panel.ax.plot(x, fit.at(x), color=BOUNDARY["color"], linewidth=1, alpha=0.5, label="f(x)")
