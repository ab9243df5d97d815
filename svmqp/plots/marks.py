"""Training points: colour and shape tell the class, and size and outline the multiplier's category."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba

from svmqp.inputs import Floats, Indices, Mask
from svmqp.plots.canvas import BLUE, GREY, INK, VERMILION, key
from svmqp.problems import Classification, Problem
from svmqp.solution import Solution

# More points than this only hide one another, and more slack segments hide the points.
MOST_POINTS, MOST_SEGMENTS = 2000, 300
# Markers keep their full size up to this many points, and then shrink.
ROOMY = 60
# Lines at this zorder cover all points but the free ones, so that no crowd hides them.
ABOVE_MOST = 4.5


@dataclass(frozen=True, eq=False)
class Group:
    label: str | None
    members: Mask
    colour: str
    marker: str


def groups(problem: Problem) -> list[Group]:
    """The classes, or all rows as one. Rows of weight 0 take no part in a problem, and so none in its pictures."""
    kept = problem.sample_weight > 0
    if not isinstance(problem, Classification):
        return [Group(None, kept, BLUE, "o")]
    negative, positive = problem.classes.tolist()
    return [
        Group(f"class {positive}", kept & (problem.signs > 0), BLUE, "o"),
        Group(f"class {negative}", kept & (problem.signs < 0), VERMILION, "s"),
    ]


def sample(problem: Problem, most: int) -> Indices:
    """At most about `most` rows, the same each time: each group's share, but a tenth or all of a rare one."""
    rng, total = np.random.default_rng(0), np.count_nonzero(problem.sample_weight)
    members = [np.flatnonzero(group.members) for group in groups(problem)]
    return np.sort(np.concatenate([rng.permutation(m)[: max(most * len(m) // total, most // 10)] for m in members]))


def note_sample(ax: Axes, problem: Problem, rows: Indices) -> None:
    if len(rows) < (total := np.count_nonzero(problem.sample_weight)):
        key(ax, f"{len(rows):,} of {total:,} rows drawn", linestyle="")


def marker_area(count: int) -> float:
    return 50 * min(1.0, float(np.sqrt(ROOMY / count)))


def _look(category: str, colour: str, area: float) -> dict[str, Any]:
    size, face, edge, width = {
        "zero": (0.6, to_rgba(colour, 0.4), "none", 0.0),
        "free": (1.7, colour, INK, 1.5),
        "bounded": (1.0, "white", colour, 1.3),
    }[category]
    return {"s": size * area, "facecolor": face, "edgecolor": edge, "linewidth": width * np.sqrt(area / 50)}


def draw_points(ax: Axes, solution: Solution, rows: Indices, points: Floats) -> None:
    """Draw `rows` at `points`, which has one row for each, and put their key in the legend."""
    problem, area = solution.problem, marker_area(len(rows))
    flat: dict[str, Any] = {"depthshade": False} if ax.name == "3d" else {}
    for group in groups(problem):
        for layer, category in enumerate(("zero", "bounded", "free")):
            chosen = points[group.members[rows] & (solution.categories[rows] == category)]
            look = _look(category, group.colour, area) | flat
            ax.scatter(*chosen.T, marker=group.marker, zorder=3 + layer, gid=category, **look)
        if group.label:
            key(ax, group.label, color=group.colour, marker=group.marker, linestyle="")
    has_cap = problem.caps[0] < np.inf
    cap = "C" if "C" in problem.parameters else "cap"
    ranges = {"zero": "α = 0", "free": f"0 < α < {cap}" if has_cap else "α > 0", "bounded": f"α = {cap}"}
    for category in list(ranges)[: 2 + has_cap]:
        count = np.count_nonzero((solution.categories == category) & (problem.sample_weight > 0))
        look = _look(category, GREY if isinstance(problem, Classification) else BLUE, 50)
        ax.scatter([], [], label=f"{category}, {ranges[category]} ({count:,})", **look, **flat)
    note_sample(ax, problem, rows)


def draw_slack(ax: Axes, points: Floats, steps: Floats) -> None:
    """Join each point that has slack to its margin, which is one step away."""
    has_slack = steps.any(axis=1)
    if 0 < np.count_nonzero(has_slack) <= MOST_SEGMENTS:
        segments = np.stack([points, points + steps], axis=1)[has_slack]
        width = np.sqrt(marker_area(len(points)) / 50)
        ax.add_collection(LineCollection(list(segments), color=GREY, linewidth=width, label="slack ξ", zorder=2))
