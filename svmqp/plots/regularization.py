"""The regularization path."""

from __future__ import annotations

from itertools import cycle
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from scipy.interpolate import make_interp_spline

from svmqp.analysis.path import RegularizationPath, regularization_path
from svmqp.errors import InputError
from svmqp.inputs import Floats
from svmqp.kernels import Linear
from svmqp.plots.canvas import BLUE, GREEN, GREY, INK, MARGIN, ORANGE, PURPLE, SKY, VERMILION, axes, caption, key
from svmqp.plots.marks import groups, marker_area, note_sample, sample
from svmqp.plots.subjects import Subject, feature_name, problem_of, with_kernel

MOST_CURVES, CURVE_POINTS = 200, 600
COLOURS = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY)
# The view reaches this factor beyond the first and the last breakpoint.
OVERHANG = 4


def path(
    subject: RegularizationPath | Subject, *, show: Literal["alpha", "w", "b"] = "alpha", ax: Axes | None = None
) -> Axes:
    """Each α, the components of w, or b with its interval, against C, with the breakpoints marked."""
    if show not in ("alpha", "w", "b"):
        raise InputError(f'show must be "alpha", "w" or "b", but it is {show!r}.')
    problem = subject.problem if isinstance(subject, RegularizationPath) else problem_of(subject, "path")
    if show == "w" and not isinstance(problem.kernel, Linear):
        raise InputError(f'with {problem.kernel!r}, w lies in feature space. Use show="alpha" or show="b".')
    traced = subject if isinstance(subject, RegularizationPath) else regularization_path(problem)  # type: ignore[arg-type]
    ax, breakpoints = axes(ax), traced.breakpoints
    right = traced.C[-1] if traced.C_max < np.inf else OVERHANG * traced.C[-2] or 100.0
    left = breakpoints[0] / OVERHANG if len(breakpoints) else right / 1e4
    C = np.union1d(np.geomspace(left, right, CURVE_POINTS), breakpoints)
    name = {"alpha": _alpha, "w": _w, "b": _b}[show](ax, traced, C)
    if len(breakpoints):
        label = f"breakpoints ({len(breakpoints):,})"
        rug = np.full(len(breakpoints), 0.015)
        ax.plot(breakpoints, rug, "|", color=INK, markeredgewidth=0.6, transform=ax.get_xaxis_transform(), label=label)
    if traced.hard_margin_from is not None:
        ax.axvline(traced.hard_margin_from, label=f"hard margin from\nC = {traced.hard_margin_from:.4g}", **MARGIN)
    ax.set(xscale="log", xlim=(left, right))
    return caption(ax, with_kernel("Regularization path", problem.kernel), "C", name)


def _read(traced: RegularizationPath, table: Floats, C: Floats) -> Floats:
    """The table's rows at each C. The last stretch goes on past the last row."""
    return np.asarray(make_interp_spline(traced.C, table, k=1)(C))


def _alpha(ax: Axes, traced: RegularizationPath, C: Floats) -> str:
    problem = traced.problem
    rows = sample(problem, MOST_CURVES)
    weights = problem.sample_weight[rows]
    alpha = _read(traced, traced.alpha[:, rows], C) / weights
    floor = C[0] / OVERHANG
    width = 1.8 * marker_area(4 * len(rows)) / marker_area(1)
    for group, dashes in zip(groups(problem), ("-", "--"), strict=True):
        # A logarithmic axis has no zero, so such an α leaves through the bottom.
        curves = alpha[:, group.members[rows]].clip(floor / 2)
        ax.plot(C, curves, color=group.colour, linestyle=dashes, linewidth=width, alpha=0.8)
        key(ax, str(group.label), color=group.colour, linestyle=dashes)
    ax.plot(C, C, color=GREY, linewidth=1, zorder=1, label="the bound, α = C")
    note_sample(ax, problem, rows)
    ax.set(yscale="log", ylim=(floor, OVERHANG * alpha.max()))
    return "α" + " per unit of sample weight" * bool((weights != 1).any())


def _w(ax: Axes, traced: RegularizationPath, C: Floats) -> str:
    ranked = np.argsort(-np.abs(traced.w).max(axis=0), kind="stable")
    named, others = np.sort(ranked[: len(COLOURS)]), ranked[len(COLOURS) : MOST_CURVES]
    for column, colour, dashes in zip(named, COLOURS, cycle(("-", "--", "-.")), strict=False):
        label = f"weight of {feature_name(traced.problem, column)}"
        ax.plot(C, _read(traced, traced.w[:, column], C), color=colour, linestyle=dashes, linewidth=1.8, label=label)
    if len(others):
        ax.plot(C, _read(traced, traced.w[:, others], C), color="0.75", linewidth=0.7, zorder=1)
        key(ax, f"the next {len(others)} in size", color="0.75")
    return "w"


def _b(ax: Axes, traced: RegularizationPath, C: Floats) -> str:
    low, high = _read(traced, traced.b_interval, C).T
    ax.plot(C, (low + high) / 2, color=BLUE, linewidth=1.8, label="b")
    if (high > low).any():
        ax.fill_between(C, low, high, color=BLUE, alpha=0.2, linewidth=0, label="every optimal b")
    return "b"
