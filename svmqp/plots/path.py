"""The regularization path."""

from __future__ import annotations

from itertools import cycle
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from scipy.interpolate import make_interp_spline

from svmqp.analysis.path import RegularizationPath, regularization_path
from svmqp.errors import InputError
from svmqp.inputs import Data, Floats
from svmqp.kernels import Linear
from svmqp.plots.marks import groups, marker_area, note_sample, sample
from svmqp.plots.panel import LegendPlace, Panel
from svmqp.plots.style import BLUE, COLOURS, DASHES, GREY, INK, MARGIN, feature_names, with_kernel
from svmqp.plots.subjects import Drawable, read

MOST_CURVES, CURVE_POINTS = 200, 600
# The view reaches this factor beyond the first and the last breakpoint.
OVERHANG = {"log": 4, "linear": 1.2}


def path(
    subject: Drawable | RegularizationPath,
    X: Data = None,
    y: Data = None,
    *,
    sample_weight: Data = None,
    part: int | None = None,
    show: Literal["alpha", "w", "b"] = "alpha",
    scale: Literal["log", "linear"] = "log",
    ax: Axes | None = None,
    legend: LegendPlace = True,
    title: bool | str = True,
) -> Axes:
    """Draw the regularization path: each α, the components of w, or b, against C, with the breakpoints marked.

    Parameters
    ----------
    subject
        The result of `regularization_path`, or a problem, Solution or fitted estimator whose whole path is traced.
    X, y, sample_weight
        With an estimator, and only then: the data that its `fit` was given.
    part
        Which binary problem of a many-class estimator to draw, counting from 0.
    show
        "alpha" draws up to about 200 rows. On logarithmic axes a bounded α follows the diagonal, and a zero one leaves
        through the bottom. "w" draws the components of w, and "b" draws b with its interval.
    scale
        "log" or "linear". On linear axes the pieces between breakpoints are straight.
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
        Unless the model is a hard margin or a soft margin with the hinge loss, and has an intercept; or for
        `show="w"` with a nonlinear kernel.

    Examples
    --------
    >>> import svmqp
    >>> from matplotlib.figure import Figure
    >>> problem = svmqp.HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> ax = svmqp.plots.path(problem, show="b", ax=Figure().add_subplot())
    >>> ax.get_legend_handles_labels()[1][-1]
    'hard margin, C ≥ 0.25'
    """
    if scale not in ("log", "linear"):
        raise InputError(f'scale must be "log" or "linear", but it is {scale!r}.')
    if show not in ("alpha", "w", "b"):
        raise InputError(f'show must be "alpha", "w" or "b", but it is {show!r}.')
    model = subject.problem if isinstance(subject, RegularizationPath) else subject
    source = read("path", model, X, y, sample_weight, part)
    source.require_stock()
    problem = source.problem
    if show == "w" and not isinstance(problem.kernel, Linear):
        raise InputError(f'with {problem.kernel!r}, w lies in feature space. Use show="alpha" or show="b".')
    traced = subject if isinstance(subject, RegularizationPath) else regularization_path(problem)  # type: ignore[arg-type]
    panel = Panel(ax, legend, title)
    ax = panel.ax
    breakpoints = traced.breakpoints
    C = _values_of_C(traced, scale)
    ax.set(xscale=scale, xlim=(C[0], C[-1]))
    name = {"alpha": _alpha, "w": _w, "b": _b}[show](panel, traced, C)
    if len(breakpoints):
        label = "breakpoints" + f" ({len(breakpoints):,})" * (not panel.is_terse)
        rug = [0.015] * len(breakpoints)
        ax.plot(breakpoints, rug, "|", color=INK, markeredgewidth=0.6, transform=ax.get_xaxis_transform(), label=label)
    if traced.hard_margin_from is not None:
        ax.axvline(traced.hard_margin_from, label=f"hard margin, C ≥ {traced.hard_margin_from:.4g}", **MARGIN)
    return panel.caption(with_kernel("Regularization path", problem.kernel), "C", name)


def _values_of_C(traced: RegularizationPath, scale: str) -> Floats:
    breakpoints = traced.breakpoints
    right = traced.C[-1] if traced.C_max < np.inf else OVERHANG[scale] * traced.C[-2] or 100.0
    if scale == "linear":
        return np.union1d([0, right], breakpoints)
    left = breakpoints[0] / OVERHANG[scale] if len(breakpoints) else right / 1e4
    return np.union1d(np.geomspace(left, right, CURVE_POINTS), breakpoints)


def _read(traced: RegularizationPath, table: Floats, C: Floats) -> Floats:
    """The table's rows at each C. The last stretch goes on past the last row."""
    return np.asarray(make_interp_spline(traced.C, table, k=1)(C))


def _alpha(panel: Panel, traced: RegularizationPath, C: Floats) -> str:
    ax = panel.ax
    problem = traced.problem
    scale = ax.get_xscale()
    rows = sample(groups(problem), MOST_CURVES)
    weights = problem.sample_weight[rows]
    alpha = _read(traced, traced.alpha[:, rows], C) / weights
    floor = C[0] / OVERHANG[scale]
    width = 1.8 * marker_area(panel, 4 * len(rows)) / marker_area(panel)
    for (label, members, colour, _), dashes in zip(groups(problem), DASHES, strict=False):
        # A logarithmic axis has no zero, so such an α leaves through the bottom.
        curves = alpha[:, members[rows]].clip(floor / 2)
        ax.plot(C, curves, color=colour, linestyle=dashes, linewidth=width, alpha=0.8)
        panel.key(str(label), color=colour, linestyle=dashes)
    ax.plot(C, C, color=GREY, linewidth=1, zorder=1, label="the bound, " * (not panel.is_terse) + "α = C")
    note_sample(panel, rows, groups(problem))
    top = OVERHANG[scale] * alpha.max()
    ax.set(yscale=scale, ylim=(floor or -0.06 * top, top))
    return "α" + " per unit of sample weight" * any(weights != 1)


def _w(panel: Panel, traced: RegularizationPath, C: Floats) -> str:
    ax = panel.ax
    ranked = np.argsort(-abs(traced.w).max(axis=0), kind="stable")
    names = feature_names(traced.problem.feature_names, len(ranked))
    named = np.sort(ranked[: len(COLOURS)])
    others = ranked[len(COLOURS) : MOST_CURVES]
    for column, colour, dashes in zip(named, COLOURS, cycle(DASHES), strict=False):
        label = f"weight of {names[column]}"
        ax.plot(C, _read(traced, traced.w[:, column], C), color=colour, linestyle=dashes, linewidth=1.8, label=label)
    if len(others):
        ax.plot(C, _read(traced, traced.w[:, others], C), color="0.75", linewidth=0.7, zorder=1)
        panel.key(f"the next {len(others)} in size", color="0.75")
    return "w"


def _b(panel: Panel, traced: RegularizationPath, C: Floats) -> str:
    ax = panel.ax
    low, high = _read(traced, traced.b_interval, C).T
    ax.plot(C, (low + high) / 2, color=BLUE, linewidth=1.8, label="b")
    if (high > low).any():
        ax.fill_between(C, low, high, color=BLUE, alpha=0.2, linewidth=0, label="every optimal b")
    return "b"
