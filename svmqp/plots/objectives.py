"""Weak and strong duality: the two objectives at feasible points that lead to the optimum."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from svmqp.inputs import Floats
from svmqp.plots.canvas import BLUE, GREY, INK, MARGIN, VERMILION, axes, caption
from svmqp.plots.subjects import Subject, problem_of, solution_of, title_of
from svmqp.qp.dual import StandardDual
from svmqp.qp.iterate import Point
from svmqp.runtime import own_threads
from svmqp.solution import Solution

STOPS = 201
# The primal can start far higher than the dual starts low. The view reaches this many times as far up as down.
HEADROOM = 3


def duality(subject: Subject, *, ax: Axes | None = None) -> Axes:
    """The primal and the dual objective, along the straight way from a simple feasible α to the optimal one.

    At each stop the primal takes that α's w and the least slack, so every value bounds the optimum.
    """
    problem_of(subject, "duality").require_definite()
    solution = solution_of(subject, "duality")
    ax, shares = axes(ax), np.linspace(0, 1, STOPS)
    with own_threads():
        primal, dual = _objectives(solution, shares)
    optimum = solution.objective
    ax.plot(shares, primal, color=VERMILION, linewidth=2.2, label="primal objective")
    ax.plot(shares, dual, color=BLUE, linewidth=2.2, linestyle="-.", label="dual objective")
    depth = max(optimum - dual.min(), 1e-3 * abs(optimum)) or 1.0
    top = optimum + np.clip(np.nan_to_num(primal, nan=np.inf).max() - optimum, depth / 4, HEADROOM * depth)
    ceiling = np.nan_to_num(primal, nan=top + depth)
    ax.fill_between(shares, dual, ceiling, color=GREY, alpha=0.13, linewidth=0, label="duality gap")
    ax.axhline(optimum, zorder=1, **MARGIN)
    name = "optimum" if solution.certificate.optimal else "best so far"
    ax.plot(1, optimum, "o", color=INK, label=f"{name}, {optimum:.6g}")
    if np.isnan(primal).any():
        ax.plot([], [], linestyle="", label="no primal value until\nw separates the classes")
    ax.set_ylim(optimum - 1.1 * depth, top + 0.1 * depth)
    return caption(ax, title_of(solution), "share of the way from a feasible start to the solution", "objective")


def _start(dual: StandardDual) -> Point:
    """Each group's total spread evenly. That is 0 in most models, from which a hard margin could not start."""
    beta = np.zeros(dual.size)
    if not dual.may_be_unbounded:
        for group, total in zip(dual.groups, dual.totals, strict=True):
            beta[group] = total and total * dual.caps[group] / dual.caps[group].sum()
        return Point.at(dual, beta)
    # The difference of the class means, at half the length that is best for the dual.
    classes = (dual.signs > 0).astype(np.intp)
    means = Point.at(dual, dual.signs / np.bincount(classes)[classes])
    return Point(dual, means.beta / means.squared_norm(), means.values / means.squared_norm())


def _objectives(solution: Solution, shares: Floats) -> Floats:
    """The primal's values and the dual's. β, f and the offsets are all linear in the share."""
    dual = solution.problem.standard_dual
    start, optimum = _start(dual), solution.optimum
    end = Point(dual, optimum.beta, optimum.decision - optimum.intercept)
    first = np.array([start.gradient()[group].mean() for group in dual.groups])
    last = end.offsets(end.gradient(), np.ones(dual.size))[0]
    values = []
    for share in shares:
        point = Point(
            dual, *((1 - share) * a + share * b for a, b in ((start.beta, end.beta), (start.values, end.values)))
        )
        offsets = (1 - share) * first + share * last
        norm, beta = point.squared_norm(), point.beta
        excess = dual.signs * (dual.target - point.values[dual.rows] - offsets[dual.group_of])
        slack = np.maximum(excess, 0)
        if dual.may_be_unbounded:
            # Scaling (w, b) meets every constraint, provided that it separates the classes.
            primal = norm / 2 / (1 - excess.max()) ** 2 if excess.max() < 1 else np.nan
        else:
            loss = slack**2 @ (0.5 / dual.ridge) if dual.has_ridge else dual.caps @ slack
            primal = norm / 2 + loss + offsets @ dual.totals
        values.append((primal, dual.target @ beta - (norm + dual.ridge @ beta**2) / 2))
    return np.array(values).T
