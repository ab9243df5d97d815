"""Each point's number and its α, written where they hide the least."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from matplotlib.patheffects import withStroke

from svmqp.errors import InputError
from svmqp.inputs import Floats, Indices
from svmqp.plots.fits import Fit
from svmqp.plots.marks import marker_area
from svmqp.plots.panel import CHARACTER, Panel
from svmqp.plots.style import INK
from svmqp.plots.words import fraction_or_number, subscript

Numbering: TypeAlias = bool | Literal["rows"]
# More labels than this cover one another in any figure.
MOST_LABELS = 100
DIRECTIONS = np.array([(1, 1), (-1, 1), (1, -1), (-1, -1), (1, 0), (-1, 0), (0, 1), (0, -1)])
HALO = [withStroke(linewidth=2.5, foreground="white")]


@dataclass(frozen=True, eq=False)
class Labels:
    """`texts` has a label for some of the problem's rows."""

    texts: dict[int, str]

    @classmethod
    def of(cls, fit: Fit, rows: Indices, numbers: Numbering, alphas: bool) -> Labels:
        if numbers not in (True, False, "rows"):
            raise InputError(f'numbers must be True (from 1), "rows" (from 0) or False, but it is {numbers!r}.')
        first = int(numbers != "rows")
        texts = {row: str(row + first) for row in rows.tolist()} if numbers else {}
        if alphas:
            if (values := fit.alpha) is None:
                raise InputError("this model keeps no multipliers. Leave out alphas=True.")
            for row in rows.tolist() if numbers else rows[values[rows] != 0].tolist():
                texts[row] = f"α{subscript(row + first) * bool(numbers)} = {fraction_or_number(values[row])}"
        if len(texts) > MOST_LABELS:
            raise InputError(
                f"at most {MOST_LABELS} points can be labelled, and this picture has {len(texts):,} to label. "
                "Leave out numbers= and alphas=, and read them from kkt_table()."
            )
        return cls(texts)

    def draw(self, panel: Panel, rows: Indices, points: Floats, obstacles: Floats | None = None) -> None:
        """Call it once the view is final. `obstacles` are places other than the points that should stay clear."""
        if not self.texts:
            return
        ax, size = panel.ax, panel.font_size * (1 if panel.is_narrow else 0.9)
        (low, high), scales = panel.view, panel.points_per_unit
        places, radius = (points - low) * scales, np.sqrt(marker_area(panel, len(rows))) * 0.7
        centres = places if obstacles is None else np.vstack([places, (obstacles - low) * scales])
        taken = np.hstack([centres - radius, centres + radius])
        for text, index in self._merged(rows, points):
            extent = size * np.array([CHARACTER * len(text), 1])
            offsets = DIRECTIONS * (radius + 1) * np.where(DIRECTIONS.all(axis=1, keepdims=True), 0.85, 1.2)
            corners = places[index] + offsets + (DIRECTIONS - 1) / 2 * extent
            boxes = np.hstack([corners, corners + extent])
            outside = extent.prod() - _overlaps(boxes, np.array([[0, 0, *(high - low) * scales]]))
            best = int(np.round(_overlaps(boxes, taken) + 2 * outside).argmin())
            taken = np.vstack([taken, boxes[best]])
            right, up = DIRECTIONS[best]
            ax.annotate(
                text,
                tuple(points[index]),
                tuple(offsets[best]),
                textcoords="offset points",
                horizontalalignment=("center", "left", "right")[right],
                verticalalignment=("center", "bottom", "top")[up],
                color=INK,
                fontsize=size,
                path_effects=HALO,
                zorder=7,
            ).set_in_layout(False)

    def _merged(self, rows: Indices, points: Floats) -> list[tuple[str, int]]:
        """Points in one place share one label."""
        together: dict[tuple[float, ...], list[int]] = {}
        for index, place in enumerate(np.round(points / (np.ptp(points, axis=0) + (np.ptp(points, axis=0) == 0)), 6)):
            if rows[index] in self.texts:
                together.setdefault(tuple(place), []).append(index)
        return [(", ".join(self.texts[rows[k]] for k in indices), indices[0]) for indices in together.values()]


def _overlaps(boxes: Floats, others: Floats) -> Floats:
    """The area that each box shares with the others. A box is its lower corner and then its upper one."""
    sides = np.minimum(boxes[:, None, 2:], others[:, 2:]) - np.maximum(boxes[:, None, :2], others[:, :2])
    return np.asarray(sides.clip(0).prod(axis=2).sum(axis=1))
