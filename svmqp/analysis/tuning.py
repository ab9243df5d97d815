"""`tune`: cross-validation over a grid, with kernel values and starting points shared, and every fit certified."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from svmqp.analysis.grid_search import (
    DEFAULT_C,
    DEFAULT_GAMMA_FACTORS,
    Fit,
    Grid,
    Scoreboard,
    Workers,
    described,
    holding_kernel,
    repays_processes,
)
from svmqp.analysis.refitting import (
    Fold,
    Folds,
    folds_for,
    is_stock,
    labels_of,
    problem_of,
    rebuilt,
    refit,
    require_arguments,
)
from svmqp.errors import InputError, SvmqpError
from svmqp.inputs import Data, Floats
from svmqp.kernels import Clipped, Kernel
from svmqp.kernels.base import short
from svmqp.pipeline import solve
from svmqp.pipeline.answer import listing
from svmqp.pipeline.solution import Solution
from svmqp.problems import Problem
from svmqp.problems.formulation import Formulation
from svmqp.runtime import DEFAULT_MEMORY
from svmqp.runtime.saving import public

if TYPE_CHECKING:
    import pandas as pd


@public("svmqp.analysis")
@dataclass(frozen=True, eq=False, repr=False)
class Tuning:
    """`table` has one row a cell, and `scores` that cell's score on each fold. `grid` has each parameter's values.

    `best` is the solution on all rows, at the cell `best_index`.
    """

    table: pd.DataFrame
    scores: Floats
    grid: dict[str, list[Any]]
    best_index: int
    best: Solution

    @property
    def best_params(self) -> dict[str, Any]:
        return Grid(self.grid).cells[self.best_index]

    @property
    def best_score(self) -> float:
        return float(self.scores[self.best_index].mean())

    def __repr__(self) -> str:
        cells, folds = self.scores.shape
        certified = self.table["certified"].sum()
        lines = {
            "best": ", ".join(f"{name} = {short(value)}" for name, value in self.best_params.items()),
            "score": f"{self.best_score:.4f} ± {self.scores[self.best_index].std():.4f} over {folds} folds",
            "solution": self.best.certificate.summary,
            "certified": f"{certified} of {cells} cells"
            + ("; see table.error for the rest" if certified < cells else ""),
        }
        if edges := [name for name, value in self.best_params.items() if _is_at_edge(value, self.grid[name])]:
            lines["note"] = f"The best {' and '.join(edges)} {'are' if edges[1:] else 'is'} at the edge of the grid."
        return listing(f"Tuning of {type(self.best.problem).__name__}", lines)


def _is_at_edge(value: object, values: list[float]) -> bool:
    return len(values) > 2 and all(isinstance(each, Real) for each in values) and value in (min(values), max(values))


def tune(
    problem: Problem | Formulation,
    C: float | Iterable[float] | None = None,
    gamma: float | str | Iterable[float | str] | None = None,
    cv: Folds = 5,
    *,
    groups: Data = None,
    n_jobs: int | None = None,
    memory_limit: float = DEFAULT_MEMORY,
    time_limit: float | None = None,
    progress: bool = False,
    **others: object,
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
    is_ours = is_stock(problem) and not problem.kernel.is_supplied
    is_long = is_ours and repays_processes(len(grid.cells) * len(folds), problem.size)
    board = cross_validate(problem, grid, folds, Workers(n_jobs, memory_limit, time_limit, is_long), progress)
    while True:
        cell = board.best
        try:
            best = solve(_on_all_rows(problem, _arguments(problem, grid.cells[cell])), memory_limit=memory_limit)
        except SvmqpError as error:
            board.errors[cell] = f"all rows: {described(error)}"
        else:
            return Tuning(board.table(), board.scores, grid.values, cell, best)


def cross_validate(problem: Problem, grid: Grid, folds: list[Fold], workers: Workers, progress: bool) -> Scoreboard:
    cells = [_arguments(problem, cell) for cell in grid.cells]
    # A model of the user's may derive anything from C, so it is made anew for each.
    lines = grid.lines() if is_stock(problem) else [[place] for place in range(len(cells))]
    tasks = [
        partial(_fits, problem, {place: cells[place] for place in line}, {k: folds[k] for k in numbers}, workers)
        for line in lines
        for numbers in workers.shares(len(folds), len(lines))
    ]
    return Scoreboard(grid, workers.run(tasks, len(cells) * len(folds), progress))


def _fits(
    problem: Problem, cells: dict[int, dict[str, Any]], folds: dict[int, Fold], workers: Workers
) -> Iterator[Fit]:
    """Each fold in turn, at each of these cells in turn. They differ only in C."""
    first = next(iter(cells.values()))
    kernel = first.get("kernel", problem._given_kernel)
    # One Gram matrix serves all folds, unless it or the model depends on the training rows.
    may_share = is_stock(problem) and kernel.is_resolved and not isinstance(kernel, Clipped)

    @lru_cache(2 if may_share else 1)
    def made(fold: Fold | None) -> tuple[Problem, float]:
        model = rebuilt(problem, fold.train, **first) if fold else _on_all_rows(problem, first)
        return holding_kernel(model, len(cells) * (1 if fold else len(folds)), workers.memory)

    for number, fold in folds.items():
        solution = None
        weights = problem.sample_weight[fold.test]
        for place, cell in cells.items():
            began = time.perf_counter()
            try:
                is_shared = may_share and not _is_clipped(made(None)[0])
                model, memory = made(None if is_shared else fold)
                if is_shared:  # a row that is held out has no weight, and its f comes with the fit
                    model = model._reweighted(fold.weights(problem.sample_weight))
                model = model if cell is first else model.with_C(cell["C"])
                solution = refit(model, solution, memory_limit=memory, time_limit=workers.time_limit)
                if is_shared:
                    predictions = model._predictions(solution.decision[fold.test])
                else:
                    predictions = solution.predict(fold.points(problem.X, problem.kernel.takes_gram, fold.test))
            except SvmqpError as error:
                yield Fit.failed(place, number, time.perf_counter() - began, error)
                continue
            score = problem._score(predictions, labels_of(problem)[fold.test], weights) if weights.any() else math.nan
            support = len(solution.support) if hasattr(solution, "support") else math.nan
            yield Fit(place, number, time.perf_counter() - began, score, solution.certificate.gap, support)


def _is_clipped(problem: Problem) -> bool:
    """Whether its Gram matrix was repaired, as one that was rounded to float32 may be."""
    definiteness = problem.gram.definiteness
    return bool(definiteness.note) and not definiteness.is_assumed


def _on_all_rows(problem: Problem, changes: dict[str, Any]) -> Problem:
    if not changes:
        return problem
    if is_stock(problem) and set(changes) == {"C"}:
        return problem.with_C(changes["C"])
    return rebuilt(problem, np.arange(problem.size), **changes)._remade(feature_names=problem.feature_names)


def _arguments(problem: Problem, cell: dict[str, Any]) -> dict[str, Any]:
    """A cell as arguments of the model, where γ is part of the kernel."""
    changes = dict(cell)
    kernel = cell.get("kernel", problem._given_kernel)
    if not isinstance(kernel, Kernel):
        raise InputError(f"each kernel must be an object from svmqp.kernels, such as RBF(), but one is {kernel!r}.")
    if "gamma" in changes:
        changes["kernel"] = _with_gamma(kernel, changes.pop("gamma"))
    return changes


def _with_gamma(kernel: Kernel, gamma: float | str) -> Kernel:
    if isinstance(kernel, Clipped):
        return Clipped(_with_gamma(kernel.kernel, gamma))
    if not hasattr(kernel, "gamma"):
        raise InputError(
            f"{kernel!r} has no gamma of its own. Give the problem a kernel such as kernels.RBF(), leave gamma out, "
            "or list whole kernels as kernel=[...]."
        )
    return replace(kernel, gamma=gamma)  # type: ignore[type-var]


def _default_grid(problem: Problem) -> Grid:
    own = getattr(problem.kernel, "gamma", None)
    gamma = None if own is None else [float(own) * factor for factor in DEFAULT_GAMMA_FACTORS]
    if not (grid := Grid.of(C=DEFAULT_C if hasattr(problem, "C") else None, gamma=gamma)).values:
        raise InputError(f"{problem!r} has neither C nor gamma. Name what to tune, as in nu=[0.1, 0.3, 0.5].")
    return grid
