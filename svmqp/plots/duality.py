"""Weak and strong duality: the two objectives at feasible points that lead to the optimum."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from svmqp.inputs import Data
from svmqp.pipeline import certify
from svmqp.pipeline.solution import Solution
from svmqp.plots.iterates import Iterates, Steps, iterates_of
from svmqp.plots.panel import LegendPlace, Panel
from svmqp.plots.style import BLUE, GREY, INK, MARGIN, VERMILION
from svmqp.plots.subjects import Subject, read, solution_of, stock_problem_of
from svmqp.plots.words import title_of

# The primal can start far higher than the dual starts low. The view reaches this many times as far up as down.
HEADROOM = 3
# Up to this many steps each get a marker.
MOST_MARKERS = 40


def duality(
    subject: Subject,
    X: Data = None,
    y: Data = None,
    *,
    sample_weight: Data = None,
    part: int | None = None,
    solver: str | None = None,
    iterates: Data = None,
    ax: Axes | None = None,
    legend: LegendPlace = True,
    title: bool | str = True,
) -> Axes:
    """The primal and the dual objective, as `certify` finds them, at multipliers that lead to the optimum.

    By default these lie on the straight way from a simple feasible α. Real steps come from `smo_steps(problem)` as
    the subject, from `solver="smo"` or `"newton"`, or from your own `iterates`, one α a row.
    """
    model = read("duality", subject.problem if isinstance(subject, Steps) else subject, X, y, sample_weight, part)
    stock_problem_of(model, "duality").require_definite()
    solution = solution_of(model, "duality")
    way = iterates_of(solution, subject if isinstance(subject, Steps) else None, solver, iterates)
    panel = Panel(ax, legend, title)
    _draw(panel, solution, way)
    heading = title_of(solution.problem, *["NOT certified"] * (not solution.certificate.optimal))
    return panel.caption(heading, way.short_name if panel.is_narrow else way.name, "objective")


def _draw(panel: Panel, solution: Solution, way: Iterates) -> None:
    ax, places, optimum = panel.ax, way.places, solution.objective
    certificates = [certify(solution.problem, dual_coef=coef) for coef in way.dual_coef]
    values = np.array([(each.primal_objective, each.dual_objective) for each in certificates])
    primal, dual = np.where(np.isfinite(values), values, np.nan).T
    has_markers = way.are_steps and places[-1] <= MOST_MARKERS
    look: dict[str, Any] = {"linewidth": 0.2 * panel.font_size, "markersize": 0.5 * panel.font_size}
    word = "" if panel.is_terse else " objective"
    ax.plot(places, primal, "o-" if has_markers else "-", color=VERMILION, label=f"primal{word}", **look)
    ax.plot(places, dual, "s-." if has_markers else "-.", color=BLUE, label=f"dual{word}", **look)
    depth = max(optimum - np.nanmin(dual, initial=optimum), 1e-3 * abs(optimum)) or 1.0
    if way.are_steps:  # a poor first step must not flatten all the others
        depth = min(depth, HEADROOM * abs(optimum) or depth)
    top = optimum + np.clip(np.nan_to_num(primal, nan=np.inf).max() - optimum, depth / 4, HEADROOM * depth)
    ceiling = np.nan_to_num(primal, nan=top + depth)
    ax.fill_between(places, dual, ceiling, color=GREY, alpha=0.13, linewidth=0, label="duality gap")
    name = "optimum" if solution.certificate.optimal else "best so far"
    ax.axhline(optimum, zorder=1, label=f"{name}, {optimum:.{4 if panel.is_terse else 6}g}", **MARGIN)
    if certificates[-1].optimal:
        ax.plot(places[-1], optimum, "o", color=INK, markersize=0.6 * panel.font_size)
    if np.isnan(primal).any():
        panel.key("no primal value until\nw separates the classes")
    if way.are_steps and places[-1] > MOST_MARKERS:
        # Most of the gap closes in the first few steps.
        ax.set_xscale("symlog", linthresh=1, linscale=0.3)
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.set_xlim(0, 1.3 * places[-1])
    elif way.are_steps:
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    ax.set_ylim(optimum - 1.1 * depth, top + 0.1 * depth)
