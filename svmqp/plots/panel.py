"""The Axes that a picture is drawn on, with a title and a legend that fit the room, in fonts that have the letters."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any, Literal, TypeAlias

import numpy as np
from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes
from matplotlib.font_manager import FontEntry, fontManager
from matplotlib.layout_engine import ConstrainedLayoutEngine, TightLayoutEngine
from matplotlib.legend import Legend
from matplotlib.text import Text
from matplotlib.transforms import offset_copy

from svmqp.errors import InputError
from svmqp.inputs import Floats
from svmqp.plots.style import Style

LegendPlace: TypeAlias = bool | Literal["right", "below", "inside", "figure"]
# In ems of Matplotlib's font size: a panel this wide has room for a legend at its side, and a narrower one than
# that has its type scaled down with it, but by no more than this, which is to 7 points by default.
WIDE, NARROW, SMALL_TYPE = 42, 27, 0.7
# Titles are this much larger than other type.
TITLE = 1.15
# The mean width of a character, in ems.
CHARACTER = 0.56
# A panel is this much larger than its Axes. Matplotlib's gap between Axes is a fifth of their size, and a layout
# engine also uses the figure's border.
WITH_GAPS, WITH_BORDER = 1.2, 1.4
# Two axes share one scale, so that right angles look right, unless their ranges differ by more than this.
MOST_STRETCH = 4
TIGHT_LEGEND: Style = {
    "borderpad": 0.1,
    "columnspacing": 0.8,
    "frameon": False,
    "handlelength": 1.4,
    "handletextpad": 0.4,
    "labelspacing": 0.2,
}
# Tried first: Matplotlib's own, and the usual Chinese fonts of Linux, macOS and Windows.
PREFERRED_FONTS = ("DejaVu Sans", "Noto Sans CJK SC", "Source Han Sans SC", "PingFang SC", "Microsoft YaHei", "SimHei")
NO_CHARACTER = 0x378


class Panel:
    """The user's Axes, or those of a new figure. Draw on `ax`, and finish with `caption`.

    `room` is the width and height, in points, that the Axes and their captions may fill. A terse panel's legend has
    no room for its own counts.
    """

    def __init__(
        self, ax: Axes | None, legend: LegendPlace, title: bool | str, projection: str = "rectilinear"
    ) -> None:
        if legend not in (True, False, "right", "below", "inside", "figure"):
            raise InputError(
                f'legend must be True, False, "right", "below", "inside" or "figure", but it is {legend!r}.'
            )
        if not isinstance(title, bool | str):
            raise InputError(f"title must be True, False or a string, but it is {title!r}.")
        self.ax = ax = _axes(ax, projection)
        engine = ax.figure.figure.get_layout_engine()
        if legend == "figure" and not isinstance(engine, ConstrainedLayoutEngine):
            raise InputError('legend="figure" needs room under the panels. Make the figure with layout="constrained".')
        self._is_laid_out = is_laid_out = isinstance(engine, ConstrainedLayoutEngine | TightLayoutEngine)
        self._figure_size = np.multiply(72, ax.figure.bbox.size) / ax.figure.dpi
        shares = np.multiply(ax.get_position(original=True).size, WITH_BORDER if is_laid_out else WITH_GAPS)
        self.room = self._figure_size * np.minimum(shares, 1)
        self._em = em = rcParams["font.size"]
        width = self.room[0] / em
        self.is_narrow = width < NARROW
        self.is_terse = self.is_narrow or legend == "figure"
        self.scale = np.clip(width / NARROW, SMALL_TYPE, 1)
        self.font_size = em * self.scale
        if legend is True:
            is_below = projection == "3d" or width < (WIDE if is_laid_out else NARROW)
            legend = "below" if is_below else "right" if is_laid_out else "inside"
        self._place = legend
        self._title = title

    def key(self, label: str, **style: Any) -> None:
        """A legend entry that draws nothing. Without a style it is a remark."""
        self.ax.plot([], [], label=label, **style or {"linestyle": ""})

    def scatter(self, points: Floats, **style: Any) -> None:
        flat: Style = {"depthshade": False} if self.ax.name == "3d" else {}
        self.ax.scatter(*points.T, **style, **flat)  # type: ignore[misc]

    def frame(self, low: Floats, high: Floats, is_plane: bool = True) -> None:
        """Show this box. The axes of a plane measure the same kind of thing."""
        self.ax.axis(np.c_[low, high].ravel())
        if is_plane and max(high - low) <= MOST_STRETCH * min(high - low):
            self.ax.set_aspect("equal")

    def caption(self, title: str, *labels: str) -> Axes:
        """Add the title, broken at commas to fit, one label an axis, and the legend, all as plain text."""
        ax = self.ax
        small: Style = {"fontsize": TITLE * self.font_size} if self.is_narrow else {}
        axes = [getattr(ax, f"{name}axis") for name in ("xyz" if ax.name == "3d" else "xy")]
        texts = [axis.set_label_text(label, **small) for axis, label in zip(axes, labels, strict=False)]
        if self._title:
            most = max(int(self.room[0] / (CHARACTER * TITLE * self.font_size)), 1)
            lines = re.findall(rf"(?m)(.{{1,{most}}}|.+?)(?:, |$)", title)
            texts.append(ax.set_title("\n".join(lines) if self._title is True else self._title, **small))
        if self.is_narrow:
            tick_pad, label_pad = (-2, -6) if ax.name == "3d" else (2, 1)
            ax.tick_params(which="both", labelsize=self.font_size, pad=tick_pad)
            for axis in axes:
                axis.labelpad = label_pad
                axis.offsetText.set_fontsize(self.font_size)
        if self._place and (entries := ax.get_legend_handles_labels()[1]):
            texts += self._legend(entries).get_texts()
        for text in texts:
            as_plain_text(text)
        return ax

    def _legend(self, labels: list[str]) -> Legend:
        ax = self.ax
        if self._place == "right":
            return ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=self.font_size)
        if self._place == "inside":
            return ax.legend(loc="best", fontsize=SMALL_TYPE * self._em, framealpha=0.85)
        if self._place == "figure":
            return self._shared_legend()
        size = min(self.font_size, 0.85 * self._em)
        columns = _columns(labels, self.room[0] / size)
        drop = (2.8 if self.is_narrow else 3.2) * self.font_size  # past the ticks and the axis's label
        if not self._is_laid_out:
            self._make_room(drop + size * (0.5 + 1.35 * np.ceil(len(labels) / columns)))
        under = offset_copy(ax.transAxes, ax.figure.figure, y=-drop, units="points")
        return ax.legend(
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            bbox_transform=under,
            ncols=columns,
            fontsize=size,
            **TIGHT_LEGEND,
        )

    def _make_room(self, depth: float) -> None:
        """With no layout engine, the Axes give up this many points below them, as they would for a colour bar."""
        ax = self.ax
        if spec := ax.get_subplotspec():
            box = spec.get_position(ax.figure)  # type: ignore[arg-type]
            needed = np.array([depth, (ax.get_title().count("\n") + 1.8) * self._em]) / self._figure_size[1]
            bottom, top = (needed - [box.y0 * spec.is_last_row(), (1 - box.y1) * spec.is_first_row()]).clip(0)
            if bottom + top < 0.75 * box.height:
                ax.set_position((box.x0, box.y0 + bottom, box.width, box.height - bottom - top))
                ax.set_in_layout(True)

    def _shared_legend(self) -> Legend:
        """One legend under the figure, for the panels drawn so far."""
        figure = self.ax.figure.figure
        figure.legends = [legend for legend in figure.legends if legend.get_gid() != __name__]
        entries = {
            label: handle
            for ax in figure.axes
            if ax.get_legend() is None
            for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
        }
        columns = _columns(list(entries), 72 * figure.get_figwidth() / self.font_size)
        legend = figure.legend(
            entries.values(),
            entries,
            loc="outside lower center",
            ncols=columns,
            fontsize=self.font_size,
            **TIGHT_LEGEND,
        )
        legend.set_gid(__name__)
        return legend


def _axes(ax: Axes | None, projection: str) -> Axes:
    is_3d = projection == "3d"
    if ax is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=(7, 6.5) if is_3d else (8, 5), layout="compressed")
        return figure.add_subplot(projection=projection)
    if not isinstance(ax, Axes) or ax.name != projection:
        remedy = 'projection="3d"' * is_3d
        raise InputError(
            f"ax must be {projection} Matplotlib Axes, from figure.add_subplot({remedy}), but it is {ax!r}."
        )
    return ax


def _columns(labels: list[str], ems: float) -> int:
    """The fewest columns that make a legend as low as it can be within this width."""
    widths = [2.5 + CHARACTER * len(label) for label in labels]
    counts = (-(-len(labels) // rows) for rows in range(1, len(labels)))
    return next((count for count in counts if sum(map(max, np.array_split(widths, count))) <= ems), 1)


def as_plain_text(text: Text) -> None:
    """Show every character as itself: `$` starts no mathematics, and other fonts supply missing glyphs."""
    text.set_parse_math(False)
    own = font_manager.findfont(text.get_fontproperties())
    if missing := _lacking(own, frozenset(filter(str.isprintable, text.get_text()))):
        text.set_fontfamily([*text.get_fontfamily(), *families_for(missing)])


@cache
def families_for(characters: frozenset[str]) -> tuple[str, ...]:
    """Installed font families that together draw as many of these characters as any can."""
    for font in _installed_fonts():
        if (left := _lacking(font.fname, characters)) != characters:
            return (font.name, *families_for(left)) if left else (font.name,)
    return ()


def _lacking(file: str, characters: frozenset[str]) -> frozenset[str]:
    with suppress(OSError, RuntimeError):  # removed or damaged since Matplotlib listed it
        glyph_of = font_manager.get_font(file).get_char_index
        # A font of last resort has a box for every code point, even one that is no character.
        if not glyph_of(NO_CHARACTER):
            return frozenset(character for character in characters if not glyph_of(ord(character)))
    return characters


def _installed_fonts() -> Iterator[FontEntry]:
    def rank(font: FontEntry) -> tuple[int, bool, str]:
        return (*PREFERRED_FONTS, font.name).index(font.name), "Sans" not in font.name, font.name

    yield from sorted(fontManager.ttflist, key=rank)
    # Matplotlib lists the system's fonts once, and so knows none that was installed after its first run.
    for file in set(font_manager.findSystemFonts()) - {font.fname for font in fontManager.ttflist}:
        with suppress(OSError, RuntimeError):  # a format that Matplotlib cannot draw
            fontManager.addfont(file)
    yield from sorted(fontManager.ttflist, key=rank)
