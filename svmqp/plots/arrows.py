"""The arrow along w, and the measure across the margin."""

from __future__ import annotations

from typing import Any

import numpy as np

from svmqp.inputs import Floats
from svmqp.plots.labels import HALO
from svmqp.plots.panel import CHARACTER, Panel
from svmqp.plots.style import GREEN, INK
from svmqp.plots.words import number

# The arrow's length, as a share of the view. The number of places along the boundary that are tried for it.
ARROW, PLACES = 0.16, 61


def draw_arrows(
    panel: Panel, gradient: Floats, offset: float, points: Floats, arrow: bool, level: float | None, norm: float
) -> Floats:
    """Draw w's direction if `arrow`, and the way from f = −`level` to `level`. Return the places that they cover.

    In the picture f = gradient·x + offset, and `norm` is ‖w‖.
    """
    low, high = panel.view
    centre, ranges = (low + high) / 2, high - low
    step = gradient / (gradient @ gradient)  # raises f by 1
    along = gradient[::-1] * [1, -1]
    reach = np.linspace(-0.7, 0.7, PLACES) / np.linalg.norm(along / ranges)
    feet = centre - step * (gradient @ centre + offset) + np.outer(reach, along)
    covered = np.empty((0, 2))
    wanted = []
    if level is not None:
        text = f"{number(2 * level)}/‖w‖ = {number(2 * level / norm)}"
        wanted.append((-level * step, level * step, "<|-|>", INK, text))
    if arrow:
        wanted.append((0 * step, ARROW * step / np.linalg.norm(step / ranges), "-|>", GREEN, "w"))
    for start, end, heads, colour, text in wanted:
        courses = feet[:, None] + np.linspace(start, end, 9)
        to_points = np.linalg.norm((courses[:, :, None] - np.vstack([points, covered])) / ranges, axis=3).min(axis=2)
        to_edges = (0.5 - np.abs(courses - centre) / ranges).min(axis=2)
        course = courses[np.minimum(to_points, 2 * to_edges).min(axis=1).argmax()]
        _draw(panel, course, heads, colour, text)
        covered = np.vstack([covered, course])
    return covered


def _draw(panel: Panel, course: Floats, heads: str, colour: str, text: str) -> None:
    ax, size = panel.ax, panel.font_size
    look = {"arrowstyle": heads, "color": colour, "shrinkA": 0, "shrinkB": 0, "mutation_scale": 1.3 * size}
    shaft = ax.annotate("", tuple(course[-1]), tuple(course[0]), arrowprops=look | {"linewidth": 0.15 * size}, zorder=6)
    shaft.set_gid(text)
    right, up = course[-1] - course[0]
    style: dict[str, Any] = {"color": colour, "fontsize": size, "ha": "center", "va": "center", "zorder": 5.5}
    if heads == "-|>":
        words = ax.annotate(
            text, tuple(course[-1] + 0.25 * np.array([right, up])), fontweight="bold", path_effects=HALO, **style
        )
    else:
        style["bbox"] = {"facecolor": "white", "linewidth": 0, "pad": 0.5, "alpha": 0.85}
        middle = course[len(course) // 2]
        if np.linalg.norm(np.array([right, up]) * panel.points_per_unit) > CHARACTER * size * len(text):
            # As on a drawing, a measure is written along its line.
            angle = 90 - (90 - np.degrees(np.arctan2(up, right))) % 180
            style |= {"rotation": angle, "rotation_mode": "anchor", "transform_rotates_text": True, "va": "bottom"}
            words = ax.annotate(text, tuple(middle), **style)
        else:
            side = 1 if middle[0] < panel.view[:, 0].mean() else -1
            style |= {"ha": "left" if side > 0 else "right", "textcoords": "offset points"}
            words = ax.annotate(text, tuple(middle), (side * size, 0), **style)
    for artist in (shaft, words):
        artist.set_in_layout(False)
