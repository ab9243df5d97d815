"""Weak and strong duality: the two objectives at feasible points that lead to the optimum."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np
from matplotlib.axes import Axes

from svmqp.errors import InputError, NotCertifiedError
from svmqp.inputs import Data, Floats, as_matrix, dense
from svmqp.pipeline import certify, solve
from svmqp.pipeline.solution import Solution
from svmqp.plots.marks import (
    groups,
)
from svmqp.plots.panel import LegendPlace, Panel
from svmqp.plots.style import (
    BLUE,
    GREY,
    INK,
    MARGIN,
    VERMILION,
    Style,
    title_of,
)
from svmqp.plots.subjects import Drawable, read
from svmqp.problems import Classification, HardMargin, NuClassification, Problem, Regression
from svmqp.solvers import ENGINES

# The primal can start far higher than the dual starts low. The view reaches this many times as far up as down.
HEADROOM = 3
# Up to this many steps each get a marker.
MOST_MARKERS = 40
# Each stop costs a product with the Gram matrix. There are as many as this number of its entries allows.
STOPS = (11, 101)
STOP_ENTRIES = 1e9
MOST_RUNS = 40


@runtime_checkable
class Steps(Protocol):
    """What `smo_steps` returns. Each step has its `alpha`."""

    @property
    def problem(self) -> Problem: ...

    @property
    def steps(self) -> Sequence[Data]: ...


def duality(
    subject: Drawable,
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
    """Draw the primal and the dual objective as they close in on the optimum.

    Each value comes from `certify`, and so bounds the optimum: the dual at an α, and the primal at that α's w with the
    best b and the least slack. A hard margin has a primal value only once w separates the classes.

    By default the α lie on the straight line from a simple feasible α to the optimal one, which is no solver's path.
    Real steps come from `smo_steps`, `solver` or `iterates`, and more than 40 go on a logarithmic axis. Each point
    drawn costs a product with the Gram matrix, so large problems get fewer.

    Parameters
    ----------
    subject
        A stock problem, its Solution, the result of `smo_steps`, or a fitted estimator, which stands for the problem
        that it was meant to solve.
    X, y, sample_weight
        With an estimator, and only then: the data that its `fit` was given.
    part
        Which binary problem of a many-class estimator to draw, counting from 0.
    solver
        "smo" or "newton": draw that engine's own multipliers, unpolished, after each step. The engine is run anew for
        each of up to 40 points.
    iterates
        Your own solver's multipliers, one α a row. In regression give `α − α*`.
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
        For an extended or user-written model, or more than one source of steps.

    Examples
    --------
    >>> import svmqp
    >>> from matplotlib.figure import Figure
    >>> problem = svmqp.HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> ax = svmqp.plots.duality(problem, ax=Figure().add_subplot())
    >>> ax.get_legend_handles_labels()[1][:4]
    ['primal objective', 'dual objective', 'duality gap', 'optimum, 0.25']
    """
    run = subject if isinstance(subject, Steps) else None
    source = read("duality", run.problem if run else subject, X, y, sample_weight, part)
    source.require_stock()
    problem = source.problem
    problem._require_definite()
    if sum(given is not None for given in (run, solver, iterates)) > 1:
        raise InputError("duality draws one sequence of steps. Give only one of smo_steps, solver= and iterates=.")
    solution = source.solution
    stops = int(np.clip(STOP_ENTRIES / problem.size**2, *STOPS))
    if run:
        name = "SMO step"
        way = _counted(problem, [np.zeros(problem.size), *(step.alpha for step in run.steps)])
    elif iterates is not None:
        name = "step"
        way = _counted(problem, iterates)
    elif solver is not None:
        name = "SMO step" if solver == "smo" else "Newton step"
        way = _of_engine(problem, solver, stops)
    else:
        start = _start(solution)
        name = ""
        way = {t: (1 - t) * start + t * solution.dual_coef for t in np.linspace(0, 1, stops)}
    panel = Panel(ax, legend, title)
    _draw(panel, solution, way, are_steps=bool(name))
    name = name or "share of the way" + " from a feasible start to the solution" * (not panel.is_narrow)
    return panel.caption(title_of(problem, "NOT certified" * (not solution.certificate.optimal)), name, "objective")


def _counted(problem: Problem, iterates: Data) -> dict[float, Floats]:
    """The `dual_coef` after each number of steps."""
    alphas = dense(as_matrix(iterates, "iterates"))
    if alphas.shape[1] != problem.size:
        raise InputError(
            f"each row of iterates needs one multiplier for each of the {problem.size:,} points, "
            f"but has {alphas.shape[1]:,}."
        )
    return dict(enumerate(map(problem._coef_of, alphas)))


def _of_engine(problem: Problem, solver: str, stops: int) -> dict[float, Floats]:
    """The engine's own answers, unpolished, when it is stopped after 0, 1, 2, … steps."""
    if solver not in ENGINES:
        raise InputError(f"solver must be one of the engines, {' or '.join(ENGINES)}, but it is {solver!r}.")
    total = solve(problem, solver).raw.iterations
    # Each stop is a new run, so a long one is sampled, most closely at its start.
    most = min(MOST_RUNS, stops)
    way: dict[float, Data] = {}
    for limit in np.unique(np.geomspace(1, total + 1, most).round() - 1) if total > most else range(total + 1):
        try:
            raw = solve(problem, solver, max_iter=int(limit)).raw
        except NotCertifiedError as error:
            raw = error.solution.raw
        way[raw.iterations] = raw.dual_coef
    return way


def _start(solution: Solution) -> Floats:
    """0 where that is feasible and has a primal value. Otherwise a share of each class's total, spread evenly."""
    problem = solution.problem
    even = np.zeros(problem.size)
    if isinstance(problem, Regression | Classification) and not isinstance(problem, HardMargin | NuClassification):
        return even
    for group in groups(problem):
        weights = problem.sample_weight * group.members
        even += weights / weights.sum() * (solution.dual_coef @ group.members)
    if isinstance(problem, HardMargin):
        # Half the length that is best for the dual along this direction.
        even *= abs(even).sum() / (2 * even @ problem.gram.product(np.arange(problem.size), even))
    return even


def _draw(panel: Panel, solution: Solution, way: dict[float, Floats], *, are_steps: bool) -> None:
    ax = panel.ax
    places = list(way)
    optimum = solution.objective
    certificates = [certify(solution.problem, dual_coef=coef) for coef in way.values()]
    values = np.array([(each.primal_objective, each.dual_objective) for each in certificates])
    primal, dual = np.where(np.isfinite(values), values, np.nan).T
    has_markers = are_steps and places[-1] <= MOST_MARKERS
    look: Style = {"linewidth": 0.2 * panel.font_size, "markersize": 0.5 * panel.font_size * has_markers}
    word = "" if panel.is_terse else " objective"
    ax.plot(places, primal, "o-", color=VERMILION, label=f"primal{word}", **look)
    ax.plot(places, dual, "s-.", color=BLUE, label=f"dual{word}", **look)
    depth = max(optimum - np.nanmin(dual, initial=optimum), 1e-3 * abs(optimum)) or 1.0
    if are_steps:  # a poor first step must not flatten all the others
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
    if has_markers:
        ax.locator_params("x", integer=True)
    elif are_steps:
        # Most of the gap closes in the first few steps.
        ax.set_xscale("symlog", linthresh=1, linscale=0.3)
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.set_xlim(0, 1.3 * places[-1])
    ax.set_ylim(optimum - 1.1 * depth, top + 0.1 * depth)
