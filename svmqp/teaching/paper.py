"""Squared paper: draw in the data's coordinates, and get a figure in SVG and in TikZ.

On the page, lengths are in points, and y runs downwards from the lower left corner of the grid.
"""

from collections.abc import Callable, Sequence
from html import escape
from itertools import pairwise

import numpy as np
from contourpy import contour_generator
from matplotlib.ticker import MaxNLocator
from scipy.spatial.distance import cdist

from svmqp.inputs import Data, Floats
from svmqp.teaching.blocks import Figure, Text
from svmqp.teaching.markup import plain_mathematics
from svmqp.teaching.notation import decimal

# Okabe and Ito's blue and vermilion. Shapes differ too, for a page printed in grey.
BLUE, VERMILION, INK, WHITE = "0072B2", "D55E00", "1A1A1A", "FFFFFF"

_DOT, _RING, _LABEL_DISTANCE, _TICK_SPACING, _DIGIT_WIDTH, _BORDER = 2.3, 4.8, 12.5, 16, 5, 26
# The greatest width of a grid, in units of its height.
ASPECT = 1.6
# Somewhat larger on a screen than on paper.
_PIXELS_PER_POINT = 1.7
# Two axes share one scale, so that right angles look right, unless their ranges differ by more than this.
_MOST_STRETCH = 3


class Pen:
    """A style in both languages. Colours are hexadecimal RGB."""

    def __init__(self, colour: str, width: float = 0.6, fill: str = "", *, dashed: bool = False) -> None:
        self.svg = f'stroke="#{colour}" stroke-width="{width}" fill="{"#" + fill if fill else "none"}"'
        self.tikz = f"draw={_tikz_colour(colour)},line width={width}pt,fill={_tikz_colour(fill) if fill else 'none'}"
        if dashed:
            self.svg += ' stroke-dasharray="3"'
            self.tikz += ",dashed"


def _tikz_colour(colour: str) -> str:
    return "{{rgb,255:red,{};green,{};blue,{}}}".format(*bytes.fromhex(colour))


SOLID, DASHED, THIN, DOT = Pen(INK, 1.1), Pen(INK, dashed=True), Pen(INK), Pen(BLUE, fill=BLUE)


class Paper:
    """A window on the plane with a grid and named axes. `square` asks for one scale on both.

    `shaded` is a polygon to tint under the grid.
    """

    def __init__(
        self, low: Data, high: Data, names: Sequence[str], *, square: bool, height: float = 160, shaded: Data = None
    ) -> None:
        self._corners = np.array([low, high], float)
        ranges = np.subtract(high, low)
        self._scale = np.array([ASPECT * height, height]) / ranges
        if square and ranges.max() <= _MOST_STRETCH * ranges.min():
            self._scale[:] = self._scale.min()
        self._size = right, top = self._on_page(high)
        self._svg = self._tikz = ""
        self._inked: list[Floats] = []
        if shaded:
            self._path(self._on_page(shaded), Pen("E8F1F8", fill="E8F1F8"))

        grid = Pen("DDDDDD", 0.4)
        for x, label in self._ticks(
            0, max(1.2 * _TICK_SPACING, 8 + _widest(self._ticks(0, 2 * _TICK_SPACING)))
        ).items():
            self._path([(x, 0), (x, top)], grid)
            self._text((x, 8), label)
        ticks = self._ticks(1, _TICK_SPACING)
        for y, label in ticks.items():
            self._path([(0, -y), (right, -y)], grid)
            self._text((-3 - _widest({y: label}) / 2, -y), label)
        self._indent = 6 + _widest(ticks)
        self.line([(low[0], high[1]), low, (high[0], low[1])], THIN)
        self._text((right + _BORDER / 2, 0), names[0])
        self._text((0, top - _BORDER / 2), names[1])

    def line(self, points: Data, pen: Pen) -> None:
        places = self._on_page(points)
        self._path(places, pen)
        for start, end in pairwise(places):
            self._inked.extend(np.linspace(start, end, 2 + int(np.hypot(*end - start) / _DOT)))

    def contours(self, f: Callable[[Floats], Floats], pens: dict[float, Pen], side: int = 2) -> None:
        """The level sets of a function of points, from a grid with `side` lines each way. Two find straight lines."""
        low, high = self._corners
        x, y = np.meshgrid(*np.linspace(low, high, side).T)
        generator = contour_generator(x, y, f(np.c_[x.flat, y.flat]).reshape(x.shape))
        for level, pen in pens.items():
            for points in generator.lines(level):
                self.line(points, pen)

    def disc(self, point: Data, pen: Pen, radius: float = _DOT) -> None:
        x, y = place = self._on_page(point)
        self._inked.append(place)
        self._svg += f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{radius}" {pen.svg}/>'
        self._tikz += f"\\path[{pen.tikz}] ({x:.1f},{y:.1f}) circle ({radius}pt);\n"

    def ring(self, point: Data) -> None:
        self.disc(point, THIN, _RING)

    def square(self, point: Data) -> None:
        self._inked.append(self._on_page(point))
        # Past the first corner again, so that it is joined like the others.
        corners = _around(np.arange(1, 12, 2), 1.3 * _DOT)
        self._path(self._inked[-1] + corners, Pen(VERMILION, 1, WHITE))

    def arrow(self, start: Data, end: Data) -> None:
        """It stops short of a dot at its end, and is left out if it has no room for its head."""
        tail, tip = self._on_page([start, end])
        if np.hypot(*tip - tail) > _LABEL_DISTANCE:
            pen = Pen(BLUE, 1.8)
            pen.svg += ' marker-end="url(#head)"'
            pen.tikz += ",-stealth,shorten >=2pt"
            self._path([tail, tip], pen)

    def label(self, point: Data, tex: str) -> None:
        """Write beside a point, on the side that is furthest from all that has been drawn."""
        places = self._on_page(point) + _around(np.r_[7:0:-2, 6:-1:-2], _LABEL_DISTANCE)  # the corners first
        best = places[cdist(places, self._inked).min(axis=1).round().argmax()]
        self._inked.append(best)
        self._text(best, tex)

    def figure(self, caption: Text) -> Figure:
        right, top = self._size
        width = self._indent + right + _BORDER
        height = 2 * _BORDER - top
        left = -self._indent
        top = top - _BORDER
        # The white ground keeps the figure readable under a dark theme.
        svg = (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_PIXELS_PER_POINT * width:.0f}" '
            f'viewBox="{left:.0f} {top:.0f} {width:.0f} {height:.0f}" style="background:#fff" font-family="serif" '
            'font-size="9.5" text-anchor="middle"><marker id="head" orient="auto" overflow="visible">'
            f'<path d="M-4.5,-1.6L-.5,0L-4.5,1.6" fill="#{BLUE}"/></marker>{self._svg}</svg>'
        )
        tikz = f"\\begin{{tikzpicture}}[x=1pt,y=-1pt,font=\\small]\n{self._tikz}\\end{{tikzpicture}}"
        return Figure(svg, tikz, caption)

    def _on_page(self, points: Data) -> Floats:
        return np.asarray((points - self._corners[0]) * self._scale * [1, -1])

    def _path(self, places: Data, pen: Pen) -> None:
        written = [f"{x:.1f},{y:.1f}" for x, y in places]
        self._svg += f'<polyline points="{" ".join(written)}" {pen.svg}/>'
        self._tikz += f"\\path[{pen.tikz}] ({')--('.join(written)});\n"

    def _text(self, place: Data, tex: str) -> None:
        x, y = place
        self._svg += f'<text x="{x:.1f}" y="{y:.1f}" dy="3">{escape(plain_mathematics(tex))}</text>'
        self._tikz += f"\\node at ({x:.1f},{y:.1f}) {{${tex}$}};\n"

    def _ticks(self, axis: int, spacing: float) -> dict[float, str]:
        """Round values, at least `spacing` apart, by their distance from the corner."""
        low, high = self._corners[:, axis]
        values = MaxNLocator(max(abs(self._size[axis]) // spacing, 1), steps=[1, 2, 5, 10]).tick_values(low, high)
        return {(value - low) * self._scale[axis]: decimal(value, 12) for value in values if low <= value <= high}


def window(points: Floats) -> tuple[Floats, Floats]:
    """The corners of a box with room around the points, also where they do not vary."""
    low = points.min(axis=0)
    high = points.max(axis=0)
    spread = np.where(high > low, high - low, (high - low).max() or 1)
    room = np.maximum(0.22 * spread, 1e-9 * np.abs(high))
    return low - room, high + room


def _around(eighths: Data, radius: float) -> Floats:
    """Places on a circle round the origin, at these eighths of a turn."""
    angles = np.pi / 4 * eighths
    return np.asarray(radius * np.c_[np.cos(angles), np.sin(angles)])


def _widest(ticks: dict[float, str]) -> int:
    """A minus sign is two digits wide."""
    return _DIGIT_WIDTH * max((len(plain_mathematics(tex)) + tex.count("-") for tex in ticks.values()), default=0)
