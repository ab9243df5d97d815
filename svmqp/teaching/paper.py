"""Squared paper: draw in the data's coordinates, and get a figure."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from contourpy import contour_generator

from svmqp.inputs import Data, Floats
from svmqp.teaching import notation
from svmqp.teaching.blocks import Circle, Figure, Label, Pen, Place, Shape, Stroke, Text

# Okabe and Ito's blue and vermilion. Shapes differ too, for a page printed in grey.
BLUE, VERMILION, INK, WHITE = "0072B2", "D55E00", "1A1A1A", "FFFFFF"
SOLID, DASHED, THIN = Pen(INK, 1.1), Pen(INK, dashed=True), Pen(INK)
_GRID, _TINT = Pen("DDDDDD", 0.4), Pen("E8F1F8", fill="E8F1F8")

# Lengths on the page, in centimetres.
_DOT, _RING, _LABEL_DISTANCE, _ARROW_HEAD = 0.08, 0.17, 0.44, 0.22
_TICK_SPACING, _DIGIT_WIDTH = 0.6, 0.17
_BELOW, _ABOVE, _RIGHT = 0.55, 0.85, 0.95
# Two axes share one scale, so that right angles look right, unless their ranges differ by more than this.
_MOST_STRETCH = 3


class Paper:
    """A window on the plane with a grid and named axes. `square` asks for one scale on both."""

    def __init__(self, low: Data, high: Data, names: Sequence[str], *, square: bool, height: float = 5.6) -> None:
        self.low, self.high = np.asarray(low, float), np.asarray(high, float)
        ranges = self.high - self.low
        self._scale = np.array([1.6 * height, height]) / ranges
        if square and ranges.max() <= _MOST_STRETCH * ranges.min():
            self._scale[:] = self._scale.min()
        ticks = [self._ticks(axis) for axis in (0, 1)]
        self._indent = 0.15 + max(map(_half_width, ticks[1].values()), default=0)
        self._origin = np.array([2 * self._indent, _BELOW])
        self._shapes: list[Shape] = []
        self._labels: list[tuple[Floats, str]] = []
        self._inked: list[Floats] = []
        self._rule(ticks, names)

    def line(self, points: Data, pen: Pen) -> None:
        places = self._on_page(points)
        self._shapes.append(Stroke(tuple(map(_place, places)), pen))
        for start, end in pairwise(places):
            self._inked.extend(np.linspace(start, end, 2 + int(np.linalg.norm(end - start) / _DOT)))

    def region(self, corners: Data) -> None:
        """A tinted polygon, under the grid."""
        self._shapes.insert(0, Stroke(tuple(map(_place, self._on_page(corners))), _TINT))

    def contours(self, f: Callable[[Floats], Floats], pens: dict[float, Pen], side: int) -> None:
        """The level sets of a function of points, from a grid with `side` lines each way."""
        grid = np.meshgrid(*np.linspace(self.low, self.high, side).T)
        values = f(np.column_stack([axis.ravel() for axis in grid])).reshape(side, side)
        generator = contour_generator(grid[0], grid[1], values, line_type="Separate")
        for level, pen in pens.items():
            for points in generator.lines(level):
                self.line(points, pen)

    def disc(self, point: Data, pen: Pen) -> None:
        self._shapes.append(Circle(_place(self._mark(point)), _DOT, pen))

    def square(self, point: Data, pen: Pen) -> None:
        corners = self._mark(point) + 0.9 * _DOT * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
        self._shapes.append(Stroke(tuple(map(_place, corners)), pen))

    def ring(self, point: Data) -> None:
        self._shapes.append(Circle(_place(self._mark(point)), _RING, THIN))

    def arrow(self, start: Data, end: Data, colour: str) -> None:
        tail, tip = self._on_page([start, end])
        if (length := np.linalg.norm(tip - tail)) > 2 * _ARROW_HEAD:
            along = (tip - tail) / length
            tip, across = tip - _DOT * along, np.array([-along[1], along[0]]) * _ARROW_HEAD / 2.5
            base = tip - _ARROW_HEAD * along
            self._shapes.append(Stroke((_place(tail), _place(base)), Pen(colour, 1.8)))
            self._shapes.append(
                Stroke(tuple(map(_place, [tip, base + across, base - across])), Pen(colour, fill=colour))
            )

    def label(self, point: Data, tex: str) -> None:
        """Write beside a point, on whichever side is emptiest once everything is drawn."""
        self._labels.append((self._on_page(point), tex))

    def figure(self, caption: Text) -> Figure:
        angles = np.pi / 4 * np.array([1, 3, 7, 5, 2, 0, 4, 6])
        around = _LABEL_DISTANCE * np.column_stack([np.cos(angles), np.sin(angles)])
        inked, labels = list(self._inked), []
        for place, tex in self._labels:
            distances = np.linalg.norm((place + around)[:, None] - np.array(inked), axis=2)
            inked.append(place + around[np.argmax(distances.min(axis=1).round(2))])
            labels.append(Label(_place(inked[-1]), tex))
        size = self._on_page(self.high) + np.array([_RIGHT, _ABOVE])
        return Figure(_place(size), (*self._shapes, *labels), caption)

    def _on_page(self, points: Data) -> Floats:
        places: Floats = (np.asarray(points, float) - self.low) * self._scale + self._origin
        return places

    def _mark(self, point: Data) -> Floats:
        self._inked.append(self._on_page(point))
        return self._inked[-1]

    def _ticks(self, axis: int) -> dict[float, str]:
        """Round values, as close together as their labels allow."""
        low, high, scale = self.low[axis], self.high[axis], self._scale[axis]
        decade = 10 ** np.floor(np.log10(_TICK_SPACING / scale))
        for step in decade * np.array([1, 2, 5, 10, 20, 50, 100]):
            values = step * np.arange(np.ceil(low / step), np.floor(high / step) + 1)
            digits = 2 + int(np.log10(max(-low, high, step) / step))
            ticks = {float(value): notation.decimal(value, max(digits, notation.DECIMAL_DIGITS)) for value in values}
            widest = 2 * max(map(_half_width, ticks.values()), default=0) if axis == 0 else 0
            if step * scale >= _TICK_SPACING + widest / 3 and step * scale > 1.2 * widest:
                break
        return ticks

    def _rule(self, ticks: list[dict[float, str]], names: Sequence[str]) -> None:
        (left, bottom), (right, top) = self._on_page([self.low, self.high]).tolist()
        for value, tex in ticks[0].items():
            x = float(self._on_page([value, 0])[0])
            self._shapes += [Stroke(((x, bottom), (x, top)), _GRID), Label((x, bottom - _BELOW / 2), tex)]
        for value, tex in ticks[1].items():
            y = float(self._on_page([0, value])[1])
            self._shapes += [Stroke(((left, y), (right, y)), _GRID), Label((left - 0.12 - _half_width(tex), y), tex)]
        self.line([[self.low[0], self.high[1]], self.low, [self.high[0], self.low[1]]], THIN)
        self._shapes += [Label((right + _RIGHT / 2, bottom), names[0]), Label((left, top + 0.6 * _ABOVE), names[1])]


def window(points: Floats) -> tuple[Floats, Floats]:
    """The corners of a box with room around the points, also where they do not vary."""
    low, high = points.min(axis=0), points.max(axis=0)
    spread = np.where(high > low, high - low, (high - low).max() or 1)
    room = np.maximum(0.22 * spread, 1e-9 * np.abs(points).max(axis=0))
    return low - room, high + room


def _half_width(tex: str) -> float:
    return _DIGIT_WIDTH * len(tex.replace(r"\times", "").replace("^{", "").replace("-", "--")) / 2


def _place(coordinates: Floats) -> Place:
    return float(coordinates[0]), float(coordinates[1])
