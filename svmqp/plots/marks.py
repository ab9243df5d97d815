"""Training points: colour and shape tell the class, and size and outline the multiplier's category."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba

from svmqp.inputs import Floats, Indices, Mask
from svmqp.plots.charges import Charge, charge_of
from svmqp.plots.panel import Panel
from svmqp.plots.style import BLUE, GREY, INK, VERMILION
from svmqp.plots.words import number
from svmqp.problems import Classification, Problem, Regression
from svmqp.solution import Solution

# More points than this only hide one another, and more slack segments hide the points.
MOST_POINTS, MOST_SEGMENTS = 2000, 300
# Markers keep this area up to this many points, and then shrink. In a narrow panel they have this share of it.
AREA, ROOMY, NARROW_SHARE = 50, 60, 0.36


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


def note_sample(panel: Panel, problem: Problem, rows: Indices) -> None:
    if len(rows) < (total := np.count_nonzero(problem.sample_weight)):
        panel.key(f"{len(rows):,} of {total:,} rows drawn")


def marker_area(panel: Panel, count: int = 1) -> float:
    return AREA * min(1.0, float(np.sqrt(ROOMY / count))) * (NARROW_SHARE if panel.is_narrow else 1)


def _look(category: str, colour: str, area: float) -> dict[str, Any]:
    size, face, edge, width = {
        "zero": (0.6, to_rgba(colour, 0.4), "none", 0.0),
        "free": (1.7, colour, INK, 1.5),
        "bounded": (1.0, "white", colour, 1.3),
    }[category]
    return {"s": size * area, "facecolor": face, "edgecolor": edge, "linewidth": width * np.sqrt(area / AREA)}


def draw_points(panel: Panel, solution: Solution, rows: Indices, points: Floats) -> None:
    """Draw `rows` at `points`, which has one row for each, and put their key in the legend."""
    ax, problem, area = panel.ax, solution.problem, marker_area(panel, len(rows))
    flat: dict[str, Any] = {"depthshade": False} if ax.name == "3d" else {}
    for group in groups(problem):
        for layer, category in enumerate(("zero", "bounded", "free")):
            chosen = points[group.members[rows] & (solution.categories[rows] == category)]
            look = _look(category, group.colour, area) | flat
            ax.scatter(*chosen.T, marker=group.marker, zorder=3 + layer, gid=category, **look)
        if group.label:
            size = np.sqrt(0.72 * marker_area(panel))
            panel.key(group.label, color=group.colour, marker=group.marker, markersize=size, linestyle="")
    for category, values in category_ranges(charge_of(solution)).items():
        count = np.count_nonzero((solution.categories == category) & (problem.sample_weight > 0))
        look = _look(category, GREY if isinstance(problem, Classification) else BLUE, marker_area(panel))
        ax.scatter([], [], label=values if panel.is_terse else f"{category}, {values} ({count:,})", **look, **flat)
    note_sample(panel, problem, rows)


def category_ranges(charge: Charge) -> dict[str, str]:
    """The values of α in each category that the model has."""
    low, high = charge.slopes
    if low == -high and isinstance(charge.solution.problem, Regression):
        low = 0  # α is the size of the signed multiplier
    below, above = (_multiple(end, charge.price_name) for end in (low, high))
    free = {
        (True, True): f"{below} < α < {above}",
        (True, False): f"α > {below}",
        (False, True): f"α < {above}",
        (False, False): "α ≠ 0",
    }[low > -np.inf, high < np.inf]
    ends = [name for name, end in ((below, low), (above, high)) if 0 < abs(end) < np.inf]
    return {"zero": "α = 0", "free": free} | ({"bounded": f"α = {' or '.join(ends)}"} if ends else {})


def _multiple(factor: float, name: str) -> str:
    return {0: "0", 1: name, -1: f"−{name}"}.get(factor, f"{number(factor)}{name}")  # type: ignore[call-overload,no-any-return]


def draw_slack(panel: Panel, points: Floats, steps: Floats) -> None:
    """Join each point that has slack to its margin, which is one step away."""
    has_slack = steps.any(axis=1)
    if 0 < np.count_nonzero(has_slack) <= MOST_SEGMENTS:
        segments = list(np.stack([points, points + steps], axis=1)[has_slack])
        width = np.sqrt(marker_area(panel, len(points)) / AREA)
        panel.ax.add_collection(LineCollection(segments, color=GREY, linewidth=width, label="slack ξ", zorder=2))
