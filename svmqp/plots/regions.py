"""A classifier of many classes: where it predicts each."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from svmqp.inputs import Array, Floats, Indices, as_array
from svmqp.pipeline.solution import Solution
from svmqp.plots.coordinates import box
from svmqp.plots.fits import own_columns
from svmqp.plots.fitted import Fitted
from svmqp.plots.marks import MOST_POINTS, marker_area, note_sample, sample_of
from svmqp.plots.panel import Panel
from svmqp.plots.style import BOUNDARY, COLOURS, INK
from svmqp.plots.words import Title, title_of
from svmqp.problems import Multiclass

SIDE, SHADE = 240, 0.12
# One more shape than colours, so that 42 classes each get a pair of their own.
MARKERS = "os^DvP<"
PRINCIPAL_NAMES = [f"principal axis {k} of the decision values" for k in (1, 2)]


@dataclass(frozen=True, eq=False)
class Regions:
    """`predict` labels any of the picture's points. It is None where those are only a projection of the data."""

    title: Title
    points: Floats
    names: list[str]
    labels: Array
    predicted: Array
    kept: Indices
    support: Indices
    predict: Callable[[Floats], Array] | None

    def draw(self, panel: Panel) -> Axes:
        ax, (classes, codes) = panel.ax, np.unique(self.labels, return_inverse=True)
        is_line = len(self.names) == 1
        # With one feature, each class has a line of its own.
        points = np.column_stack([self.points, codes]) if is_line else self.points
        rows = self.kept[sample_of([codes[self.kept] == code for code in range(len(classes))], MOST_POINTS)]
        low, high = box(points[rows])
        grid = np.meshgrid(*np.linspace(low, high, SIDE).T)
        if self.predict:
            places = np.column_stack([axis.ravel() for axis in grid[: len(self.names)]])
            predicted = np.asarray(self.predict(places)).reshape(SIDE, SIDE)
        area, is_support = marker_area(panel, len(rows)), np.isin(rows, self.support)
        for code, (label, colour, marker) in enumerate(zip(classes.tolist(), cycle(COLOURS), cycle(MARKERS))):
            if self.predict and (is_here := (predicted == label).astype(float)).any():
                ax.contourf(*grid, is_here, [0.5, 1.5], colors=[colour], alpha=SHADE).set_gid(f"region {label}")
                if not is_here.all():
                    ax.contour(*grid, is_here, [0.5], colors=[INK], linewidths=BOUNDARY["linewidth"] / 2)
            members = codes[rows] == code
            look: dict[str, Any] = {"marker": marker, "facecolor": colour, "zorder": 3}
            x, y = points[rows[members & ~is_support]].T
            ax.scatter(x, y, s=0.6 * area, linewidth=0, label=f"class {label}", **look)
            x, y = points[rows[members & is_support]].T
            ax.scatter(x, y, s=area, edgecolor=INK, linewidth=1, gid="support", **look)
        if is_support.any():
            ax.scatter([], [], s=marker_area(panel), facecolor="white", edgecolor=INK, label="support vector")
        if len(wrong := rows[(self.predicted != self.labels)[rows]]):
            x, y = points[wrong].T
            ax.scatter(x, y, s=2 * area, c=INK, marker="x", linewidth=0.8, zorder=4, label="misclassified")
        note_sample(panel, len(rows), len(self.kept))
        if is_line:
            ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), yticks=[])
        else:
            panel.frame(low, high)
        return panel.caption(self.title, *self.names)


def regions_of_estimator(fitted: Fitted) -> Regions:
    model, labels = fitted.model, as_array(fitted.y, "y").ravel()
    title = title_of(fitted.parts[0].problem, f"{len(model.classes_)} classes", name=fitted.name)
    points, names = fitted.columns or (_principal(model.decision_function(fitted.X)), PRINCIPAL_NAMES)
    predict = (lambda at: model.predict(fitted.like_X(at))) if fitted.columns else None
    return Regions(title, points, names, labels, model.predict(fitted.X), fitted.kept, fitted.support, predict)


def regions_of_solution(solution: Solution) -> Regions:
    problem = solution.problem
    assert isinstance(problem, Multiclass)
    title, columns = title_of(problem, f"{len(problem.classes)} classes"), own_columns(problem)
    points, names = columns or (_principal(solution.decision), PRINCIPAL_NAMES)
    kept, support = np.flatnonzero(problem.has_weight), getattr(solution, "support", np.zeros(0, np.intp))
    predict = solution.predict if columns else None
    return Regions(title, points, names, problem.y, problem.predictions(solution.decision), kept, support, predict)


def _principal(values: Floats) -> Floats:
    centred = values - values.mean(axis=0)
    return np.asarray(centred @ np.linalg.eigh(centred.T @ centred)[1][:, :-3:-1])
