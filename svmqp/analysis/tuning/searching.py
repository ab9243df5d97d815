"""`tune`: from a problem and a grid to series of fits, and from those to scores."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from svmqp.analysis.refitting import Fold, folds_for, is_stock, problem_of, rebuilt, require_arguments
from svmqp.analysis.tuning.grids import DEFAULT_C, DEFAULT_GAMMA_FACTORS, Grid
from svmqp.analysis.tuning.report import Scoreboard, Tuning
from svmqp.analysis.tuning.series import Fit, Series, Trial
from svmqp.analysis.tuning.spreading import Job, Workers, repays_processes
from svmqp.errors import InputError, SvmqpError
from svmqp.inputs import Data
from svmqp.kernels import Clipped, Kernel
from svmqp.pipeline import solve
from svmqp.problems import Problem
from svmqp.runtime import DEFAULT_MEMORY


def tune(
    problem: Any,
    C: Any = None,
    gamma: Any = None,
    cv: Any = 5,
    *,
    groups: Data = None,
    n_jobs: int | None = None,
    memory_limit: float = DEFAULT_MEMORY,
    time_limit: float | None = None,
    progress: bool = False,
    **others: Any,
) -> Tuning:
    """Cross-validate the problem at each C and γ, and solve it on all rows at the best. Every fit is certified.

    `cv` and `groups` are scikit-learn's. `others` lists values for any other argument of the model, such as `nu`.
    What is left out stays as in the problem, and with nothing given there is a default grid. `time_limit` is the
    seconds for each fit. A cell with a fit that fails has no score, and its `error` says why.

    >>> from svmqp import SoftMargin, kernels
    >>> X, y = [[x] for x in range(-6, 7)], [abs(x) < 3 for x in range(-6, 7)]
    >>> result = tune(SoftMargin(X * 3, y * 3, kernel=kernels.RBF()), C=[0.01, 10], gamma=[0.1, 1], cv=3)
    >>> result.best_params, result.best_score
    ({'C': 10, 'gamma': 0.1}, 1.0)
    """
    problem = problem_of(problem, "tune")
    grid = Grid.of(C=C, gamma=gamma, **others)
    grid = grid if grid.values else _default_grid(problem)
    require_arguments(problem, ("kernel" if name == "gamma" else name for name in grid.values))
    folds = folds_for(problem, cv, groups)
    # A user's own code goes to other processes only if they ask for it.
    is_long = repays_processes(len(grid.cells) * len(folds), problem.size)
    workers = Workers(
        n_jobs, memory_limit, time_limit, is_long and is_stock(problem) and not problem.kernel.is_supplied
    )
    board = cross_validate(problem, grid, folds, workers, progress)
    while True:
        cell = board.best
        try:
            best = solve(_on_all_rows(problem, _arguments(problem, grid.cells[cell])), memory_limit=memory_limit)
        except SvmqpError as error:
            board.errors[cell] = f"all rows: {Fit.of_failure(error).error}"
        else:
            return Tuning(board.table(), board.scores, grid.values, cell, best)


def cross_validate(problem: Problem, grid: Grid, folds: list[Fold], workers: Workers, progress: bool) -> Scoreboard:
    board, cells = Scoreboard(grid, len(folds)), grid.cells
    # A model of the user's may derive anything from C, so it is made anew for each.
    lines = grid.lines(along_C=is_stock(problem))
    jobs = []
    for cell, places in lines:
        changes, Cs = _arguments(problem, cell), [None if "C" in cell else cells[place].get("C") for place in places]
        kernel = changes.get("kernel", problem.given_kernel)
        is_shared = is_stock(problem) and kernel.is_resolved and not isinstance(kernel, Clipped)
        for numbers in workers.shares(len(folds), len(lines) if is_shared else 0):
            make = partial(_shared_series if is_shared else _own_series, problem, changes, folds[numbers], Cs)
            jobs.append(Job(make, range(len(folds))[numbers], places))
    for _, fold, place, fit in workers.fits(jobs, progress):
        if board.record(place, fold, [fit]) and (weights := problem.sample_weight[folds[fold].test]).any():
            board.scores[place, fold] = problem.score(fit.predictions, problem.y[folds[fold].test], weights)  # type: ignore[attr-defined, arg-type]
    return board


def _shared_series(problem: Problem, changes: dict[str, Any], folds: list[Fold], Cs: list[Any]) -> Series:
    """One Gram matrix serves all folds: a row that is held out has no weight."""
    trials = [Trial(fold.weights(problem.sample_weight), fold.test) for fold in folds]
    return Series(_on_all_rows(problem, changes), trials, Cs)


def _own_series(problem: Problem, changes: dict[str, Any], folds: list[Fold], Cs: list[Any]) -> Series:
    """The kernel or the model depends on the training rows, so it is made from those of this one fold."""
    (fold,) = folds
    trial = Trial(points=fold.points(problem.X, problem.kernel.takes_gram, fold.test))
    return Series(rebuilt(problem, fold.train, **changes), [trial], Cs)


def _on_all_rows(problem: Any, changes: dict[str, Any]) -> Any:
    if not changes:
        return problem
    if is_stock(problem) and set(changes) == {"C"}:
        return problem.with_C(changes["C"])
    result = rebuilt(problem, np.arange(problem.size), **changes)
    return result.altered(feature_names=problem.feature_names)


def _arguments(problem: Problem, cell: dict[str, Any]) -> dict[str, Any]:
    """A cell as arguments of the model, where γ is part of the kernel."""
    changes, kernel = dict(cell), cell.get("kernel", problem.given_kernel)
    if not isinstance(kernel, Kernel):
        raise InputError(f"each kernel must be an object from svmqp.kernels, such as RBF(), but one is {kernel!r}.")
    if "gamma" in changes:
        changes["kernel"] = _with_gamma(kernel, changes.pop("gamma"))
    return changes


def _with_gamma(kernel: Any, gamma: Any) -> Kernel:
    if isinstance(kernel, Clipped):
        return Clipped(_with_gamma(kernel.kernel, gamma))
    if not hasattr(kernel, "gamma"):
        raise InputError(
            f"{kernel!r} has no gamma of its own. Give the problem a kernel such as kernels.RBF(), leave gamma out, "
            "or list whole kernels as kernel=[...]."
        )
    return replace(kernel, gamma=gamma)  # type: ignore[no-any-return]


def _default_grid(problem: Problem) -> Grid:
    own = getattr(problem.kernel, "gamma", None)
    gamma = None if own is None else [float(own) * factor for factor in DEFAULT_GAMMA_FACTORS]
    if not (grid := Grid.of(C=DEFAULT_C if hasattr(problem, "C") else None, gamma=gamma)).values:
        raise InputError(f"{problem!r} has neither C nor gamma. Name what to tune, as in nu=[0.1, 0.3, 0.5].")
    return grid
