"""Training points: which are drawn, where, and how.

Colour and shape tell the class, and size and outline the multiplier's category.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from matplotlib.collections import LineCollection

from svmqp.inputs import Array, Floats, Indices, Mask
from svmqp.kernels import Linear
from svmqp.plots.panel import Panel
from svmqp.plots.style import BLUE, GREY, INK, VERMILION, Style, number
from svmqp.plots.subjects import Features, Fit
from svmqp.problems import Classification, Problem, Regression

# More points than this only hide one another, and more slack segments hide the points.
MOST_POINTS, MOST_SEGMENTS = 2000, 300
# Markers keep this area up to this many points, and then shrink. They shrink with the panel too.
AREA, ROOMY = 50, 60
FEW_FREE = 12
# This many rows settle the leading principal axes well enough for a picture.
LANDMARKS = 200
# An axis with less than this share of the variance holds only rounding.
LEAST_VARIANCE = 1e-12
# The blank border round the data, as a share of its range.
BORDER = 0.08
# A function is timed on a grid with this many lines each way, which is also the coarsest that is drawn.
COARSEST = 20


class Group(NamedTuple):
    label: str | None
    members: Mask
    colour: str
    marker: str


def groups(problem: Problem) -> list[Group]:
    """The classes, or all rows as one. Rows of weight 0 take no part in a problem, and so none in its pictures."""
    kept = problem.has_weight
    if not isinstance(problem, Classification):
        return [Group(None, kept, BLUE, "o")]
    negative, positive = problem.classes.tolist()
    return [
        Group(f"class {positive}", kept & (problem.signs > 0), BLUE, "o"),
        Group(f"class {negative}", kept & (problem.signs < 0), VERMILION, "s"),
    ]


def sample(classes: list[Group], most: int = MOST_POINTS) -> Indices:
    """At most about `most` rows, the same each time: each class's share, but enough of a rare one to be seen."""
    rng = np.random.default_rng(0)
    shuffled = [rng.permutation(np.flatnonzero(group.members)) for group in classes]
    total = sum(map(len, shuffled))
    least = most // (5 * len(classes))
    return np.sort(np.concatenate([rows[: max(most * len(rows) // total, least)] for rows in shuffled]))


def note_sample(panel: Panel, rows: Indices, classes: list[Group]) -> None:
    if len(rows) < (total := sum(group.members.sum() for group in classes)):
        panel.key(f"{len(rows):,} of {total:,} rows drawn")


def principal(problem: Problem, count: int, across: Fit | None = None) -> Features:
    """The rows' φ projected on its leading principal axes, and their names. They are at right angles to a fit's w."""
    landmarks = sample(groups(problem), LANDMARKS)
    K = np.array(problem.gram.block(np.arange(problem.size), landmarks))
    floor = LEAST_VARIANCE * abs(K[landmarks]).max() * len(landmarks)
    K -= K.mean(axis=1, keepdims=True)
    K -= K[landmarks].mean(axis=0)
    name = "" if isinstance(problem.kernel, Linear) else " of φ(x)"
    if across is not None and across.norm > 0:
        along = (across.decision - across.decision[landmarks].mean()) / across.norm
        K -= np.outer(along, along[landmarks])
        name += " across w"
    values, vectors = np.linalg.eigh(K[landmarks])
    leading = np.flatnonzero(values > floor)[::-1][:count]
    points = np.zeros((problem.size, count))
    points[:, : len(leading)] = K @ (vectors[:, leading] / np.sqrt(values[leading]))
    return Features(points, [f"principal axis {k + 1}{name}" for k in range(count)])


def box(points: Floats) -> tuple[Floats, Floats]:
    """The lower and the upper corner of a box round the points, with some extent along every axis."""
    low = points.min(axis=0)
    high = points.max(axis=0)
    ranges = high - low
    border = np.where(ranges > 0, BORDER * ranges, ranges.max() / 2 or max(1.0, BORDER * abs(high).max()))
    return low - border, high + border


def on_grid(
    f: Callable[[Floats], Array], low: Floats, high: Floats, finest: int = 240, seconds: float = 2
) -> tuple[Floats, Floats, Array]:
    """The x, the y and f of a grid over a box, as fine as about this much processor time allows.

    A predictor in rationals or in high precision is thousands of times slower than one in floats, so f is timed.
    """

    def evaluate(side: int) -> tuple[Floats, Floats, Array]:
        x, y = np.meshgrid(*np.linspace(low, high, side).T)
        return x, y, np.reshape(f(np.c_[x.ravel(), y.ravel()]), x.shape)

    evaluate(1)  # the first call may have to compile
    start = time.thread_time()
    evaluate(COARSEST)
    growth = np.sqrt(seconds / (time.thread_time() - start + 1e-9))
    return evaluate(int(np.clip(growth * COARSEST, COARSEST, finest)))


def marker_area(panel: Panel, count: int = 1) -> float:
    return float(AREA * min(1, (ROOMY / count) ** 0.5) * panel.scale**2.5)


def _look(category: str, colour: str, area: float) -> Style:
    size, face, edge, width, layer = {
        "zero": (0.6, f"{colour}66", "none", 0, 3),
        "free": (1.7, colour, INK, 1.5, 5),
        "bounded": (1, "white", colour, 1.3, 4),
        "support": (1, colour, INK, 0.8, 4),
        "unknown": (0.8, colour, "none", 0, 3),
    }[category]
    return {"s": size * area, "fc": face, "ec": edge, "lw": width * (area / AREA) ** 0.5, "zorder": layer}


def draw_classes(panel: Panel, classes: list[Group], categories: Array, rows: Indices, points: Floats) -> None:
    """Draw `rows` at `points`, and put the classes in the legend. Each of `rows` has a point and a category."""
    # Free points stand out where they are few. Under a smooth loss they are most, and would hide the curves.
    emphasis = np.clip(FEW_FREE / max(1, sum(categories == "free")), 0.35, 1)
    for label, members, colour, marker in classes:
        for category in np.unique(categories[members[rows]]):
            look = _look(category, colour, marker_area(panel, len(rows)) * (emphasis if category == "free" else 1))
            panel.scatter(points[members[rows] & (categories == category)], marker=marker, gid=category, **look)
        if label:
            panel.key(label, color=colour, marker=marker, markersize=6 * panel.scale, linestyle="")
    note_sample(panel, rows, classes)


def draw_points(panel: Panel, fit: Fit, rows: Indices, points: Floats) -> None:
    """Draw a fit's `rows` at `points`, with a key to its categories."""
    problem = fit.problem
    draw_classes(panel, groups(problem), fit.categories[rows], rows, points)
    for category, values in category_ranges(fit).items():
        count = np.count_nonzero(fit.categories[problem.has_weight] == category)
        look = _look(category, GREY if isinstance(problem, Classification) else BLUE, marker_area(panel))
        panel.scatter(points[:0], label=values if panel.is_terse else f"{category}, {values} ({count:,})", **look)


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
    unit = "C" if np.isclose(getattr(fit.problem, "C", 0), fit.charge.price, atol=0) else "cap"
    below, above = (
        "" if np.isinf(end) else {0: "0", 1: unit, -1: f"−{unit}"}.get(end, number(end) + unit) for end in (low, high)
    )
    free = " < ".join(filter(None, [below, "α", above])) if below or above else "α ≠ 0"
    ends = " or ".join(end for end in (below, above) if end not in ("", "0"))
    return {"zero": "α = 0", "free": free} | ({"bounded": f"α = {ends}"} if ends else {})


def draw_slack(panel: Panel, points: Floats, steps: Floats, label: str = "slack ξ") -> None:
    """Join each point that has slack to its margin, which is one step away."""
    segments = list(np.stack([points, points + steps], axis=1)[steps.any(axis=1)])
    if 0 < len(segments) <= MOST_SEGMENTS:
        width = (marker_area(panel, len(points)) / AREA) ** 0.5
        panel.ax.add_collection(LineCollection(segments, color=GREY, linewidth=width, label=label, zorder=2))
