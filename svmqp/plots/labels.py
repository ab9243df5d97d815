"""Each point's number and its α, the arrow along w and the measure of the margin, put where they hide the least."""

from collections.abc import Callable
from fractions import Fraction
from typing import Literal, TypeAlias

import numpy as np
from matplotlib.patheffects import withStroke
from scipy.spatial import KDTree

from svmqp.errors import InputError
from svmqp.inputs import Data, Floats, Indices
from svmqp.plots.marks import marker_area
from svmqp.plots.panel import CHARACTER, Panel
from svmqp.plots.style import GREEN, INK, Style, number, subscript
from svmqp.plots.subjects import Fit

Numbering: TypeAlias = bool | Literal["rows"]
# More labels than this cover one another in any figure.
MOST_LABELS = 100
# A value within rounding of a fraction with a denominator up to this is shown as that fraction.
LARGEST_DENOMINATOR = 30
# The arrow's length, as a share of the view, and the number of places along the boundary that are tried for it.
ARROW, PLACES = 0.16, 61
DIRECTIONS = np.array([(1, 1), (-1, 1), (1, -1), (-1, -1), (1, 0), (-1, 0), (0, 1), (0, -1)])


def label_texts(fit: Fit, rows: Indices, numbers: Numbering, alphas: bool = False) -> dict[int, str]:
    """A label for some of the rows, by their places in `rows`."""
    if numbers not in (True, False, "rows"):
        raise InputError(f'numbers must be True (from 1), "rows" (from 0) or False, but it is {numbers!r}.')
    names = rows + (numbers != "rows")
    texts = dict(enumerate(map(str, names))) if numbers else {}
    if alphas:
        if fit.alpha is None:
            raise InputError("this model keeps no multipliers. Leave out alphas=True.")
        for k, alpha in enumerate(fit.alpha[rows]):
            if numbers or alpha:
                texts[k] = f"α{subscript(names[k]) if numbers else ''} = {_fraction_or_number(alpha)}"
    if len(texts) > MOST_LABELS:
        raise InputError(
            f"at most {MOST_LABELS} points can be labelled, and this picture has {len(texts):,} to label. "
            "Leave out numbers= and alphas=, and read them from kkt_table()."
        )
    return texts


def _fraction_or_number(value: float) -> str:
    fraction = Fraction(value).limit_denominator(LARGEST_DENOMINATOR)
    is_simple = abs(value) < 100 and abs(fraction - value) <= 1e-12 * abs(value)
    return str(fraction).replace("-", "−") if is_simple else number(value)


def along_level(
    f: Callable[[Floats], Floats], gradient: Floats, level: float, low: Floats, high: Floats, offsets: Data
) -> Floats:
    """Points on the line where a linear f is `level`, at these offsets from the one nearest to a box's centre.

    Lengths are in units of the box, so that the features' scales do not matter.
    """
    centre = (low + high) / 2
    slope = gradient * (high - low)
    normal = slope / np.hypot(*slope)
    distance = (level - f(centre[None])) / np.hypot(*slope)
    return np.asarray(centre + (high - low) * (distance * normal + np.outer(offsets, normal[::-1] * [1, -1])))


class Annotator:
    """It writes on a panel whose view is final, clear of the points and of what it has written before."""

    def __init__(self, panel: Panel, points: Floats) -> None:
        self._panel = panel
        self._points = self._taken = points
        self._low, self._high = np.reshape(panel.ax.axis(), (2, 2)).T
        # Points of type to a unit of each axis. It is an estimate: the layout is not final until the figure is drawn.
        self._scale = np.minimum(0.62 * panel.room, panel.room - 9 * panel.font_size).clip(1) / (self._high - self._low)
        if panel.ax.get_aspect() == 1:
            self._scale[:] = min(self._scale)

    def label(self, texts: dict[int, str]) -> None:
        """Points in one place share one label."""
        together: dict[tuple[float, ...], list[int]] = {}
        for k in texts:
            together.setdefault(tuple(((self._points[k] - self._low) * self._scale).round(3)), []).append(k)
        radius = 0.7 * marker_area(self._panel, len(self._points)) ** 0.5 + 1
        for indices in together.values():
            self._write(", ".join(texts[k] for k in indices), self._points[indices[:1]], radius)

    def arrows(
        self, f: Callable[[Floats], Floats], gradient: Floats, arrow: bool, level: float | None, norm: float
    ) -> None:
        """Draw the way from f = −`level` to `level`, and w's direction if `arrow`. `norm` is ‖w‖."""
        ranges = self._high - self._low
        step = gradient / (gradient @ gradient)  # raises f by 1
        feet = along_level(f, gradient, 0, self._low, self._high, np.linspace(-0.7, 0.7, PLACES))[:, None]
        if level:
            text = f"{number(2 * level)}/‖w‖ = {number(2 * level / norm)}"
            course = self._shaft(feet + np.linspace(-level * step, level * step, 9), "<|-|>", INK, text)
            self._write(text, course[[2, 6]], 5, feet[:, 0], bbox={"color": "white", "alpha": 0.8, "pad": 0})
        if arrow:
            course = self._shaft(feet + np.linspace(0, ARROW * step / np.hypot(*step / ranges), 9), "-|>", GREEN, "w")
            self._write("w", course[-1:], 2, color=GREEN, fontweight="bold")

    def _shaft(self, courses: Floats, heads: str, colour: str, name: str) -> Floats:
        course: Floats = courses[self._clearest(courses)]
        size = self._panel.font_size
        look: Style = {"arrowstyle": heads, "color": colour, "shrinkA": 0, "shrinkB": 0, "mutation_scale": 1.3 * size}
        look["linewidth"] = 0.15 * size
        self._panel.ax.annotate("", course[-1], course[0], arrowprops=look, zorder=6, gid=name, in_layout=False)
        return course

    def _write(self, text: str, points: Floats, distance: float, *avoid: Floats, **style: object) -> None:
        """Write on the clearest of the eight sides of any of the points, keeping off the places in `avoid` too."""
        size = self._panel.font_size
        half = size / 2 * np.array([CHARACTER * len(text), 1])
        offsets = DIRECTIONS * (half + distance / np.hypot(*DIRECTIONS.T)[:, None])
        midlines = offsets[:, None] + np.outer(np.linspace(-1, 1, 5), [max(half[0] - half[1], 0), 0])
        candidates = np.vstack([point + midlines / self._scale for point in points])
        best, side = divmod(self._clearest(candidates, *avoid), len(DIRECTIONS))
        look: Style = {"color": INK, "fontsize": size, "ha": "center", "va": "center", "zorder": 7, "in_layout": False}
        look.update(style, path_effects=[withStroke(linewidth=3, foreground="white")])
        self._panel.ax.annotate(text, tuple(points[best]), offsets[side], textcoords="offset points", **look)

    def _clearest(self, candidates: Floats, *avoid: Floats) -> int:
        """Of some sets of places, the one that keeps furthest from all else and from the edges. It is then taken."""
        to_taken = KDTree(np.vstack([self._taken, *avoid]) * self._scale).query(candidates * self._scale)[0]
        to_edges = (np.minimum(candidates - self._low, self._high - candidates) * self._scale).min(axis=2)
        best = np.minimum(to_taken, to_edges).min(axis=1).round().argmax()
        self._taken = np.r_[self._taken, candidates[best]]
        return int(best)
