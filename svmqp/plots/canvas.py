"""The Axes, colours and captions that all pictures share."""

from __future__ import annotations

from typing import Any

from matplotlib.axes import Axes

from svmqp.errors import InputError
from svmqp.inputs import Floats

# From Okabe and Ito's palette, which stays distinct under every common colour blindness.
BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
INK, GREY = "#1A1A1A", "#777777"
BOUNDARY: dict[str, Any] = {"color": INK, "linewidth": 1.8}
MARGIN: dict[str, Any] = {"color": INK, "linewidth": 1.0, "linestyle": "--"}
# Two axes share one scale, so that right angles look right, unless their ranges differ by more than this.
MOST_STRETCH = 4


def axes(ax: Axes | None, projection: str = "rectilinear") -> Axes:
    """The user's Axes, or those of a new figure."""
    if ax is None:
        from matplotlib import pyplot

        return pyplot.figure(figsize=(8, 5), layout="compressed").add_subplot(projection=projection)
    if not isinstance(ax, Axes) or ax.name != projection:
        remedy = 'projection="3d"' * (projection == "3d")
        raise InputError(
            f"ax must be {projection} Matplotlib Axes, from figure.add_subplot({remedy}), but it is {ax!r}."
        )
    return ax


def keep_angles(ax: Axes, ranges: Floats) -> None:
    if ranges.max() <= MOST_STRETCH * ranges.min():
        ax.set_aspect("equal")


def key(ax: Axes, label: str, **style: Any) -> None:
    """A legend entry that draws nothing."""
    ax.plot([], [], label=label, **style)


def caption(ax: Axes, title: str, *labels: str) -> Axes:
    """Add the title, one label an axis, and the legend, all as plain text."""
    texts = [ax.set_title(title)]
    texts += [getattr(ax, f"set_{name}label")(label) for name, label in zip("xyz", labels, strict=False)]
    layout = ax.figure.figure.get_layout_engine()
    if ax.name == "3d":
        legend = ax.legend(loc="upper center", ncols=3, fontsize="small", frameon=False, borderaxespad=0)
    elif layout is None:
        legend = ax.legend(loc="best", fontsize="x-small", framealpha=0.85)
    else:
        # A layout engine makes room beside the Axes, where the legend hides no point.
        legend = ax.legend(loc="center left", bbox_to_anchor=(1.02, 0.5), borderaxespad=0, frameon=False)
    for text in (*texts, legend.get_title(), *legend.get_texts()):
        text.set_parse_math(False)
    return ax
