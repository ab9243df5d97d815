"""The score over a grid of parameters."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from svmqp.errors import InputError
from svmqp.inputs import Floats
from svmqp.kernels.base import short
from svmqp.plots.fonts import as_plain_text
from svmqp.plots.panel import LegendPlace, Panel
from svmqp.plots.style import BLUE, GREY, VERMILION

SYMBOLS = {"gamma": "γ", "nu": "ν", "epsilon": "ε"}
# Colours reach from the best score down to this quantile, so that the worst cells do not flatten the rest.
LOWEST_COLOURED = 0.25
# A cell shows its score if it is this many ems wide, and a tick needs this many.
SCORE_EMS, TICK_EMS = 2.9, 3.2


def tuning(result: Any, *, ax: Axes | None = None, legend: LegendPlace = True, title: bool | str = True) -> Axes:
    """The cross-validated score at each cell of `tune`'s result, or of a fitted SVCCV, with the best one marked.

    Two parameters make a map, and one a curve with its spread. Any further ones are held at their best.
    """
    result = result.steps[-1][1] if hasattr(result, "steps") else result
    table = getattr(result, "table_", getattr(result, "table", None))
    if table is None:
        raise InputError(f"tuning draws the result of svmqp.tune or a fitted SVCCV, but got {type(result).__name__}.")
    best = table.iloc[int(table["score"].argmax())]
    names = list(table.columns[: table.columns.get_loc("score")])
    varying = [name for name in names if len(_levels(table[name])) > 1] or names[:1]
    for name in varying[2:]:
        table = table[table[name] == best[name]]
    panel = Panel(ax, "below" if legend is True and len(varying) > 1 else legend, title)
    if len(varying) > 1:
        _map(panel, table, best, *varying[:2])
    else:
        _curve(panel, table, best, varying[0])
    settings = [f"{SYMBOLS.get(name, name)} = {_written(best[name])}" for name in names]
    heading = [[f"Best score {best['score']:.4f} ± {best['score_std']:.4f}", *settings]]
    return panel.caption(heading, *[*(SYMBOLS.get(name, name) for name in varying[:2]), "cross-validated score"][:2])


def _levels(column: Any) -> list[Any]:
    values = column.tolist()
    distinct = [value for k, value in enumerate(values) if value not in values[:k]]
    return sorted(distinct) if all(isinstance(value, Real) for value in distinct) else distinct


def _written(value: Any) -> str:
    return value if isinstance(value, str) else f"{value:.4g}" if isinstance(value, float) else short(value)


def _labels(levels: list[Any]) -> list[str]:
    """As powers, if the levels are all powers of 10 or of 2 and some would be long."""
    if (
        all(isinstance(value, int | float) and value > 0 for value in levels)
        and max(map(len, map(_written, levels))) > 4
    ):
        for base in (10, 2):
            powers = [round(math.log(value, base)) for value in levels]
            if np.allclose(np.power(float(base), powers), levels, rtol=1e-12, atol=0):
                return [
                    f"{base}{str(power).translate(str.maketrans('-0123456789', '⁻⁰¹²³⁴⁵⁶⁷⁸⁹'))}" for power in powers
                ]
    return [f"{value:.3g}" if isinstance(value, float) else _written(value) for value in levels]


def _ticks(panel: Panel, axis: Any, levels: list[Any], room: float) -> None:
    step = math.ceil(len(levels) * TICK_EMS * panel.font_size / room)
    axis.set_ticks(range(len(levels))[::step], _labels(levels)[::step])
    for text in axis.get_ticklabels():
        as_plain_text(text)


def _places(column: Any) -> tuple[list[Any], Any]:
    levels = _levels(column)
    return levels, np.array([levels.index(value) for value in column.tolist()])


def _map(panel: Panel, table: Any, best: Any, across: str, up: str) -> None:
    ax, (columns, x), (rows, y) = panel.ax, _places(table[across]), _places(table[up])
    scores: Floats = np.full((len(rows), len(columns)), np.nan)
    scores[y, x] = table["score"]
    top, low = float(np.nanmax(scores)), float(np.nanquantile(scores, LOWEST_COLOURED))
    low = low if low < top else min(float(np.nanmin(scores)), top - 0.01)
    image = ax.imshow(scores, origin="lower", aspect="auto", vmin=low, vmax=top, cmap="viridis")
    bar = ax.figure.colorbar(image, ax=ax, extend="min" if np.nanmin(scores) < low else "neither")
    bar.set_label("cross-validated score", fontsize=panel.font_size)
    bar.ax.tick_params(labelsize=panel.font_size)
    width, height = 0.7 * panel.room
    _ticks(panel, ax.xaxis, columns, width)
    _ticks(panel, ax.yaxis, rows, 2 * height)
    size = 0.8 * panel.font_size
    if width / len(columns) >= SCORE_EMS * size and height / len(rows) >= 1.5 * size:
        for row, column in np.argwhere(~np.isnan(scores)):
            colour = "black" if scores[row, column] > low + 0.6 * (top - low) else "white"
            ax.text(column, row, f"{scores[row, column]:.3f}", ha="center", va="center", fontsize=size, color=colour)
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]]) / 2
    outline = corners + np.array([columns.index(best[across]), rows.index(best[up])])
    ax.plot(*outline.T, color=VERMILION, linewidth=2.5, label="best", clip_on=False)
    if len(failed := np.argwhere(np.isnan(scores))):
        ax.plot(*failed.T[::-1], "x", color=GREY, label="no score")
    ax.set(xlim=(-0.5, len(columns) - 0.5), ylim=(-0.5, len(rows) - 0.5))


def _curve(panel: Panel, table: Any, best: Any, name: str) -> None:
    ax, (levels, x) = panel.ax, _places(table[name])
    order = np.argsort(x)
    x, scores, spread = x[order], *(table[column].to_numpy()[order] for column in ("score", "score_std"))
    ax.errorbar(x, scores, spread, color=BLUE, marker="o", capsize=3, label="mean ± deviation over the folds")
    ax.plot(levels.index(best[name]), best["score"], "o", mfc="none", color=VERMILION, ms=14, mew=2, label="best")
    if np.isnan(scores).any():
        ax.plot(
            x[np.isnan(scores)],
            np.full(np.isnan(scores).sum(), np.nanmin(scores - spread)),
            "x",
            color=GREY,
            label="no score",
        )
    _ticks(panel, ax.xaxis, levels, 0.6 * panel.room[0])
