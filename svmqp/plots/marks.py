"""Training points: colour and shape tell the class, and size and outline the multiplier's category."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba

from svmqp.inputs import Floats, Indices, Mask
from svmqp.plots.fits import Fit
from svmqp.plots.panel import Panel
from svmqp.plots.style import BLUE, GREY, INK, VERMILION
from svmqp.plots.words import number
from svmqp.problems import Classification, Problem, Regression

# More points than this only hide one another, and more slack segments hide the points.
MOST_POINTS, MOST_SEGMENTS = 2000, 300
# Markers keep this area up to this many points, and then shrink. They shrink with the panel too.
AREA, ROOMY = 50, 60
FEW_FREE = 12
LAYERS = {"zero": 3, "unknown": 3, "bounded": 4, "support": 4, "free": 5}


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
    return sample_of([group.members for group in groups(problem)], most)


def sample_of(masks: list[Mask], most: int) -> Indices:
    """At most about `most` rows, the same each time: each group's share, but enough of a rare one to be seen."""
    rng, members = np.random.default_rng(0), [np.flatnonzero(mask) for mask in masks]
    total, least = sum(map(len, members)), most // (5 * len(members))
    return np.sort(np.concatenate([rng.permutation(m)[: max(most * len(m) // total, least)] for m in members]))


def note_sample(panel: Panel, drawn: int, total: int) -> None:
    if drawn < total:
        panel.key(f"{drawn:,} of {total:,} rows drawn")


def marker_area(panel: Panel, count: int = 1) -> float:
    return float(AREA * min(1.0, np.sqrt(ROOMY / count)) * panel.scale**2.5)


def _look(category: str, colour: str, area: float) -> dict[str, Any]:
    size, face, edge, width = {
        "zero": (0.6, to_rgba(colour, 0.4), "none", 0.0),
        "free": (1.7, colour, INK, 1.5),
        "bounded": (1.0, "white", colour, 1.3),
        "support": (1.0, colour, INK, 0.8),
        "unknown": (0.8, colour, "none", 0.0),
    }[category]
    return {"s": size * area, "facecolor": face, "edgecolor": edge, "linewidth": width * np.sqrt(area / AREA)}


def draw_points(panel: Panel, fit: Fit, rows: Indices, points: Floats) -> None:
    """Draw `rows` at `points`, which has one row for each, and put their key in the legend."""
    ax, problem, area = panel.ax, fit.problem, marker_area(panel, len(rows))
    flat: dict[str, Any] = {"depthshade": False} if ax.name == "3d" else {}
    # Free points stand out where they are few. Under a smooth loss they are most, and would hide the curves.
    emphasis = np.clip(FEW_FREE / max(1, int(np.sum(fit.categories[rows] == "free"))), 0.35, 1)
    for group in groups(problem):
        for category, layer in LAYERS.items():
            chosen = points[group.members[rows] & (fit.categories[rows] == category)]
            look = _look(category, group.colour, area * (emphasis if category == "free" else 1)) | flat
            if len(chosen):
                ax.scatter(*chosen.T, marker=group.marker, zorder=layer, gid=category, **look)
        if group.label:
            size = np.sqrt(0.72 * marker_area(panel))
            panel.key(group.label, color=group.colour, marker=group.marker, markersize=size, linestyle="")
    for category, values in category_ranges(fit).items():
        count = np.count_nonzero((fit.categories == category) & (problem.sample_weight > 0))
        look = _look(category, GREY if isinstance(problem, Classification) else BLUE, marker_area(panel))
        ax.scatter([], [], label=values if panel.is_terse else f"{category}, {values} ({count:,})", **look, **flat)
    note_sample(panel, len(rows), int(problem.has_weight.sum()))


def category_ranges(fit: Fit) -> dict[str, str]:
    """The values of α in each category that the model has."""
    if fit.alpha is None:
        return {}
    if "support" in fit.categories:
        return {"zero": "α = 0", "support": "α ≠ 0"}
    if not (fit.charge and fit.charge.is_priced):
        return {"zero": "α = 0", "free": "α inside its range", "bounded": "α at its bound"}
    low, high = fit.charge.slopes
    if low == -high and isinstance(fit.problem, Regression):
        low = 0  # α is the size of the signed multiplier
    below, above = (
        _multiple(end, "C" if np.isclose(getattr(fit.problem, "C", 0), fit.charge.price, atol=0) else "cap")
        for end in (low, high)
    )
    free = {
        (True, True): f"{below} < α < {above}",
        (True, False): f"α > {below}",
        (False, True): f"α < {above}",
        (False, False): "α ≠ 0",
    }[low > -np.inf, high < np.inf]
    ends = [name for name, end in ((below, low), (above, high)) if 0 < abs(end) < np.inf]
    return {"zero": "α = 0", "free": free} | ({"bounded": f"α = {' or '.join(ends)}"} if ends else {})


def _multiple(factor: float, name: str) -> str:
    return f"{number(factor).removesuffix('1') if abs(factor) == 1 else number(factor)}{name}" if factor else "0"


def draw_slack(panel: Panel, points: Floats, steps: Floats) -> None:
    """Join each point that has slack to its margin, which is one step away."""
    has_slack = steps.any(axis=1)
    if 0 < np.count_nonzero(has_slack) <= MOST_SEGMENTS:
        segments = list(np.stack([points, points + steps], axis=1)[has_slack])
        width = np.sqrt(marker_area(panel, len(points)) / AREA)
        panel.ax.add_collection(LineCollection(segments, color=GREY, linewidth=width, label="slack ξ", zorder=2))
