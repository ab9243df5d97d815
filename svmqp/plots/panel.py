"""The Axes that a picture is drawn on, with a title and a legend that fit the room."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.layout_engine import ConstrainedLayoutEngine, TightLayoutEngine
from matplotlib.legend import Legend
from matplotlib.transforms import ScaledTranslation

from svmqp.errors import InputError
from svmqp.inputs import Floats
from svmqp.plots.fonts import as_plain_text
from svmqp.plots.words import Title

LegendPlace: TypeAlias = bool | Literal["right", "below", "inside", "figure"]
# In ems of Matplotlib's font size: a panel this wide has room for a legend at its side, and a narrower one than
# that has its type scaled down with it, but by no more than this, which is to 7 points by default.
WIDE, NARROW, SMALL_TYPE = 42, 27, 0.7
# Titles are this much larger than other type.
TITLE = 1.15
# The mean width of a character, in ems.
CHARACTER = 0.56
# Matplotlib's default gap between Axes is a fifth of their size.
WITH_GAPS = 1.2
# Two axes share one scale, so that right angles look right, unless their ranges differ by more than this.
MOST_STRETCH = 4
TIGHT_LEGEND: dict[str, Any] = {
    "borderaxespad": 0,
    "borderpad": 0.1,
    "columnspacing": 0.8,
    "frameon": False,
    "handlelength": 1.4,
    "handletextpad": 0.4,
    "labelspacing": 0.2,
}


class Panel:
    """The user's Axes, or those of a new figure. Draw on `ax`, and finish with `caption`."""

    def __init__(
        self, ax: Axes | None, legend: LegendPlace = True, title: bool | str = True, projection: str = "rectilinear"
    ) -> None:
        if legend not in (True, False, "right", "below", "inside", "figure"):
            raise InputError(
                f'legend must be True, False, "right", "below", "inside" or "figure", but it is {legend!r}.'
            )
        if not isinstance(title, bool | str):
            raise InputError(f"title must be True, False or a string, but it is {title!r}.")
        self.ax, self._title = _axes(ax, projection), title
        engine = self.ax.figure.figure.get_layout_engine()
        if legend == "figure" and not isinstance(engine, ConstrainedLayoutEngine):
            raise InputError('legend="figure" needs room under the panels. Make the figure with layout="constrained".')
        self._is_laid_out = isinstance(engine, ConstrainedLayoutEngine | TightLayoutEngine)
        self._em = float(rcParams["font.size"])
        self.room = _room(self.ax, self._is_laid_out)
        self.is_narrow = bool(self.room[0] < NARROW * self._em)
        self.scale = float(np.clip(self.room[0] / (NARROW * self._em), SMALL_TYPE, 1))
        self.font_size = self._em * self.scale
        self._place = self._best_place() if legend is True else legend

    @property
    def is_terse(self) -> bool:
        """Whether the legend has no room for this panel's own counts."""
        return self.is_narrow or self._place == "figure"

    def key(self, label: str, **style: Any) -> None:
        """A legend entry that draws nothing. Without a style it is a remark."""
        self.ax.plot([], [], label=label, **style or {"linestyle": ""})

    def frame(self, low: Floats, high: Floats) -> None:
        """Show this box of the plane."""
        self.ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
        if (high - low).max() <= MOST_STRETCH * (high - low).min():
            self.ax.set_aspect("equal")

    @property
    def view(self) -> Floats:
        """The lower and the upper corner of what is on show."""
        return np.transpose([self.ax.get_xlim(), self.ax.get_ylim()])

    @property
    def points_per_unit(self) -> Floats:
        """Along each axis. It is an estimate, because the layout is not final until the figure is drawn."""
        scales = np.minimum(0.62 * self.room, self.room - 9 * self.font_size).clip(1) / np.ptp(self.view, axis=0)
        return np.full(2, scales.min()) if self.ax.get_aspect() == 1 else scales

    def caption(self, title: Title, *labels: str) -> Axes:
        """Add the title, which is lines of phrases, one label an axis, and the legend, all as plain text."""
        ax = self.ax
        small: dict[str, Any] = {"fontsize": TITLE * self.font_size} if self.is_narrow else {}
        texts = [getattr(ax, f"set_{axis}label")(label, **small) for axis, label in zip("xyz", labels, strict=False)]
        if self._title:
            texts.append(ax.set_title(self._wrapped(title) if self._title is True else self._title, **small))
        if self.is_narrow:
            self._shrink_axes()
        if self._place and ax.get_legend_handles_labels()[1]:
            texts += self._legend().get_texts()
        for text in texts:
            as_plain_text(text)
        return ax

    def _wrapped(self, title: Title) -> str:
        size = TITLE * self.font_size
        lines = []
        for first, *others in title:
            lines.append(first)
            for phrase in others:
                if len(joined := f"{lines[-1]}, {phrase}") * CHARACTER * size <= 0.95 * self.room[0]:
                    lines[-1] = joined
                else:
                    lines.append(phrase)
        return "\n".join(lines)

    def _shrink_axes(self) -> None:
        ax = self.ax
        ax.tick_params(which="both", labelsize=self.font_size, pad=-2 if ax.name == "3d" else 2)
        for name in "xyz"[: 2 + (ax.name == "3d")]:
            axis = getattr(ax, f"{name}axis")
            axis.labelpad = -6 if ax.name == "3d" else 1
            axis.get_offset_text().set_fontsize(self.font_size)

    def _best_place(self) -> str:
        is_wide = self.room[0] >= WIDE * self._em
        if self.ax.name == "3d" or self.is_narrow or (self._is_laid_out and not is_wide):
            return "below"
        return "right" if self._is_laid_out else "inside"

    def _legend(self) -> Legend:
        if self._place == "right":
            size = {"fontsize": self.font_size} if self.is_narrow else {}
            return self.ax.legend(loc="center left", bbox_to_anchor=(1.02, 0.5), borderaxespad=0, frameon=False, **size)
        if self._place == "inside":
            return self.ax.legend(loc="best", fontsize=SMALL_TYPE * self._em, framealpha=0.85)
        return self._shared_legend() if self._place == "figure" else self._legend_below()

    def _legend_below(self) -> Legend:
        ax, size = self.ax, min(self.font_size, 0.85 * self._em)
        labels = ax.get_legend_handles_labels()[1]
        columns = _columns(labels, 0.97 * self.room[0] / size)
        drop = 3.3 * self.font_size + 3 * (not self.is_narrow)  # past the ticks and the axis's label
        under = ax.transAxes + ScaledTranslation(0, -drop / 72, ax.figure.dpi_scale_trans)
        place: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": under}
        legend = ax.legend(ncols=columns, fontsize=size, **place, **TIGHT_LEGEND)
        if not self._is_laid_out:
            self._make_room(drop + 1.35 * size * np.ceil(len(labels) / columns))
        return legend

    def _make_room(self, depth: float) -> None:
        """With no layout engine, the Axes give up this many points below them, as they would for a colour bar."""
        ax, spec = self.ax, self.ax.get_subplotspec()
        if spec is None:
            return
        box, height = spec.get_position(ax.figure), 72 * ax.figure.bbox.height / ax.figure.dpi  # type: ignore[arg-type]
        below = box.y0 if spec.is_last_row() else 0
        above = 1 - box.y1 if spec.is_first_row() else 0
        bottom = max(0, depth / height - below)
        top = max(0, (ax.get_title().count("\n") + 1.8) * self._em / height - above)
        if bottom + top < box.height * 3 / 4:
            ax.set_position((box.x0, box.y0 + bottom, box.width, box.height - bottom - top))
            ax.set_in_layout(True)

    def _shared_legend(self) -> Legend:
        """One legend under the figure, for the panels drawn so far."""
        figure = self.ax.figure.figure
        entries: dict[str, Any] = {}
        for earlier in [legend for legend in figure.legends if legend.get_gid() == __name__]:
            earlier.remove()
        for ax in figure.axes:
            if ax.get_legend() is None:
                handles, labels = ax.get_legend_handles_labels()
                entries |= dict(zip(labels, handles, strict=True))
        columns = _columns(list(entries), 0.97 * 72 * figure.get_figwidth() / self.font_size)
        place: dict[str, Any] = {"loc": "outside lower center", "ncols": columns, "fontsize": self.font_size}
        place["borderaxespad"] = 0.3
        legend = figure.legend(list(entries.values()), list(entries), **TIGHT_LEGEND | place)
        legend.set_gid(__name__)
        return legend


def _axes(ax: Axes | None, projection: str) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        size = (7, 6.5) if projection == "3d" else (8, 5)
        return pyplot.figure(figsize=size, layout="compressed").add_subplot(projection=projection)
    if not isinstance(ax, Axes) or ax.name != projection:
        remedy = 'projection="3d"' * (projection == "3d")
        raise InputError(
            f"ax must be {projection} Matplotlib Axes, from figure.add_subplot({remedy}), but it is {ax!r}."
        )
    return ax


def _room(ax: Axes, is_laid_out: bool) -> Floats:
    """The width and height, in points, that the Axes and their captions may fill."""
    shares, spec = np.multiply(ax.get_position(original=True).size, WITH_GAPS), ax.get_subplotspec()
    if is_laid_out and spec is not None and spec.get_topmost_subplotspec() == spec:
        grid = spec.get_gridspec()
        spans = (grid.get_width_ratios(), spec.colspan), (grid.get_height_ratios(), spec.rowspan)
        shares = np.array([np.take(ratios, span).sum() / np.sum(ratios) for ratios, span in spans])
    return np.asarray(shares * 72 * ax.figure.bbox.size / ax.figure.dpi)


def _columns(labels: list[str], ems: float) -> int:
    """The fewest columns that make a legend as low as it can be within this width."""
    lengths = np.array([max(map(len, label.splitlines())) for label in labels])
    for rows in range(1, len(labels)):
        columns = -(-len(labels) // rows)
        if sum(2.4 + CHARACTER * column.max() for column in np.array_split(lengths, columns)) <= ems:
            return columns
    return 1
