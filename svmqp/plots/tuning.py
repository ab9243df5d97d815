"""The score over a grid of parameters."""

from __future__ import annotations

from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.patches import Rectangle

from svmqp.analysis.reports import score_decimals
from svmqp.errors import InputError
from svmqp.inputs import Indices
from svmqp.kernels.base import short
from svmqp.plots.panel import LegendPlace, Panel, as_plain_text
from svmqp.plots.style import (
    BLUE,
    GREY,
    SYMBOLS,
    VERMILION,
)

if TYPE_CHECKING:
    import pandas as pd

# Colours reach from the best score down to this quantile, so that the worst cells do not flatten the rest.
LOWEST_COLOURED = 0.25
# A cell shows its score if it is this many ems wide and high, and a tick needs this many.
CELL_EMS = (2.9, 1.5)
TICK_EMS = 3.2
SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def tuning(result: object, *, ax: Axes | None = None, legend: LegendPlace = True, title: bool | str = True) -> Axes:
    """Draw the cross-validated score at each cell of a grid of parameters, and mark the best.

    Two parameters make a map, whose colours span the best three quarters of the cells. One makes a curve with its
    spread over the folds. Any further ones are held at their best.

    Parameters
    ----------
    result
        What `tune` returned, or a fitted `SVCCV`, also at the end of a Pipeline.
    ax
        The Axes to draw on. By default a new pyplot figure is made.
    legend
        True places it to suit the panel, and False leaves it out. Or "right", "below", "inside", or "figure" for one
        legend under all the panels of a figure with `layout="constrained"`.
    title
        Your own text, or False for none.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes that were drawn on.

    Raises
    ------
    InputError
        If `result` holds no table of scores.

    Examples
    --------
    >>> import svmqp
    >>> from matplotlib.figure import Figure
    >>> problem = svmqp.SoftMargin([[0], [1], [2], [5], [6], [7]], [0, 0, 0, 1, 1, 1])
    >>> result = svmqp.tune(problem, C=[0.1, 1, 10], cv=3)
    >>> svmqp.plots.tuning(result, ax=Figure().add_subplot()).get_xlabel()
    'C'
    """
    result = result.steps[-1][1] if hasattr(result, "steps") else result
    table = getattr(result, "table_", getattr(result, "table", None))
    if table is None:
        raise InputError(f"tuning draws the result of svmqp.tune or a fitted SVCCV, but got {type(result).__name__}.")
    best = table.iloc[table.score.argmax()]
    names = list(table.loc[:, :"score"])[:-1]
    varying = [name for name in names if table[name].map(repr).nunique() > 1] or names[:1]
    for name in varying[2:]:
        table = table[table[name] == best[name]]
    is_map = len(varying) > 1
    panel = Panel(ax, "below" if legend is True and is_map else legend, title)
    axes = zip((panel.ax.xaxis, panel.ax.yaxis), varying, panel.room * [0.65, 1.4], strict=False)
    (_map if is_map else _curve)(panel, table, *(_places(panel, axis, table[name], room) for axis, name, room in axes))
    settings = ", ".join(f"{SYMBOLS.get(name, name)} = {_written(best[name])}" for name in names)
    labels = [SYMBOLS.get(name, name) for name in varying]
    decimals = score_decimals(best.score, 4)
    score = f"{best.score:.{decimals}f} ± {best.score_std:.{decimals}f}"
    return panel.caption(f"Best score {score}, {settings}", *labels, _score_label(table))


def _score_label(table: pd.DataFrame) -> str:
    return "cross-validated " + (table.scoring.iloc[0] if "scoring" in table else "score")


def _written(value: object, digits: int = 4) -> str:
    return value if isinstance(value, str) else f"{value:.{digits}g}" if isinstance(value, float) else short(value)


def _places(panel: Panel, axis: Axis, column: pd.Series, room: float) -> Indices:
    """Tick an axis with a parameter's values, which need not be hashable, and give each cell's place among them."""
    levels = list({repr(value): value for value in column}.values())
    if are_numbers := all(isinstance(value, Real) for value in levels):
        levels.sort()
    labels = [_written(value, 3) for value in levels]
    # Long numbers are written as powers, if all are powers of 2 or of 10.
    if are_numbers and levels[0] > 0 and max(map(len, labels)) > 4:
        for base in (2, 10):
            powers = np.emath.logn(base, np.array(levels, float)).round(9)
            if not any(powers % 1):
                labels = [str(base) + str(int(power)).translate(SUPERSCRIPTS) for power in powers]
    step = int(np.ceil(len(levels) * TICK_EMS * panel.font_size / room))
    axis.set_ticks(range(0, len(levels), step), labels[::step])
    for text in axis.get_ticklabels():
        as_plain_text(text)
    return np.array([*map(levels.index, column)])


def _map(panel: Panel, table: pd.DataFrame, x: Indices, y: Indices) -> None:
    ax = panel.ax
    score = table.score
    scores = np.full((max(y) + 1, max(x) + 1), np.nan)
    scores[y, x] = score
    top, low = score.quantile([1, LOWEST_COLOURED])
    if low == top:
        low = min(score.min(), top - 0.01)
    image = ax.imshow(scores, origin="lower", aspect="auto", vmin=low, vmax=top, cmap="viridis")
    ax.autoscale(False)
    bar = ax.figure.colorbar(image, ax=ax, extend="min" if score.min() < low else "neither")
    bar.set_label(_score_label(table), parse_math=False, fontsize=panel.font_size)
    bar.ax.tick_params(labelsize=panel.font_size)
    size = 0.8 * panel.font_size
    style = ".3f" if 0.1 <= abs(top) < 10 else ".3g"
    if all(0.7 * panel.room / scores.T.shape >= size * np.array(CELL_EMS)):
        for row, column in np.argwhere(~np.isnan(scores)):
            value = scores[row, column]
            colour = "black" if value > 0.6 * top + 0.4 * low else "white"
            ax.text(
                column,
                row,
                format(value, style),
                ha="center",
                va="center",
                fontsize=size,
                color=colour,
            )
    corner = np.c_[x, y][score.argmax()] - 0.5
    ax.add_patch(
        Rectangle(corner, 1, 1, fill=False, color=VERMILION, linewidth=2.5, label="best", clip_on=False, zorder=3)
    )
    if score.hasnans:
        ax.plot(x[score.isna()], y[score.isna()], "x", color=GREY, label="no score")


def _curve(panel: Panel, table: pd.DataFrame, x: Indices) -> None:
    ax = panel.ax
    table = table.set_index(x).sort_index()
    score = table.score
    spread = table.score_std
    ax.errorbar(score.index, score, spread, color=BLUE, marker="o", capsize=3, label="mean ± deviation over the folds")
    ax.plot(score.idxmax(), score.max(), "o", mfc="none", color=VERMILION, ms=14, mew=2, label="best")
    if failed := list(score.index[score.isna()]):
        ax.plot(failed, [(score - spread).min()] * len(failed), "x", color=GREY, label="no score")
