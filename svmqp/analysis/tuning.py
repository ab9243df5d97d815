"""`tune`: cross-validation over a grid, with kernel values and starting points shared, and every fit certified."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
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
    Scoring,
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
from svmqp.analysis.reports import score_decimals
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

    from svmqp.analysis.scoring import Scorer


@public("svmqp.analysis")
@dataclass(frozen=True, eq=False, repr=False)
class Tuning:
    """What `tune` found. `plots.tuning` draws it.

    Attributes
    ----------
    table
        One row a cell, in the order of `GridSearchCV`: the parameters, `score`, `score_std` over the folds, `rank`,
        `certified`, the worst `gap`, the mean `support`, `seconds` and `error`. With a scorer, `scoring` names it.
    scores
        Each cell's score on each fold.
    grid
        Each parameter's values.
    best_index
        The place of the first cell with the highest mean score.
    best
        The certified solution on all rows, at that cell.

    Examples
    --------
    >>> import svmqp
    >>> problem = svmqp.SoftMargin([[0], [1], [2], [5], [6], [7]], [0, 0, 0, 1, 1, 1])
    >>> result = svmqp.tune(problem, C=[1, 10], cv=3)
    >>> result.scores.shape, result.best.problem
    ((2, 3), SoftMargin(6 × 1, C=1, kernel=Linear()))
    """

    table: pd.DataFrame
    scores: Floats
    grid: dict[str, list[Any]]
    best_index: int
    best: Solution

    @property
    def best_params(self) -> dict[str, Any]:
        """The best cell's parameters, by name."""
        return Grid(self.grid).cells[self.best_index]

    @property
    def best_score(self) -> float:
        """Its mean score. The best of many scores is a little too high, so judge the model on other rows."""
        return float(self.scores[self.best_index].mean())

    def __repr__(self) -> str:
        cells, folds = self.scores.shape
        certified = self.table["certified"].sum()
        decimals = score_decimals(self.best_score, 4)
        score = f"{self.best_score:.{decimals}f} ± {self.scores[self.best_index].std():.{decimals}f}"
        lines = {
            "best": ", ".join(f"{name} = {short(value)}" for name, value in self.best_params.items()),
            "score": f"{self.table.get('scoring', [''])[0]} {score} over {folds} folds".lstrip(),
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
    scoring: Scoring = None,
    groups: Data = None,
    n_jobs: int | None = None,
    memory_limit: float = DEFAULT_MEMORY,
    time_limit: float | None = None,
    progress: bool = False,
    **others: object,
) -> Tuning:
    """Cross-validate a problem over a grid of parameters, and solve it on all rows at the best cell.

    Every fit is certified. A cell with a fit that fails has no score, and its `error` in the table says why. Scores
    count each row by its weight. γ = "scale" and `Clipped` are worked out on each fold's training rows.

    A parameter that is left out stays as in the problem. If all are, C runs from 4⁻² to 4⁵, and γ from 4⁻³ to 4² times
    the problem's own.

    Parameters
    ----------
    problem
        Any model with labels. One of your own is made anew on each fold, so its `__init__` must take the data as X and
        y, and keep each argument unchanged in an attribute of the same name. An array or list with one entry a row is
        cut to the fold's rows.
    C
        The values to try.
    gamma
        The values to try for the γ of an RBF, polynomial or sigmoid kernel. RBF also takes "scale".
    cv
        A number of folds, a scikit-learn splitter, or pairs of training and test rows. A number means stratified folds
        for classes, and no shuffling.
    scoring
        A scikit-learn scorer or its name; by default the accuracy, or R². Higher is better. The estimator that it is
        given has `predict`, `solution_` and, for classes, `classes_` and `decision_function`, but no probabilities.
        Labels follow scikit-learn, so "f1" is of the label 1. Weights other than 1 are passed as `sample_weight`.
    groups
        Each row's group, for a splitter such as `GroupKFold`.
    n_jobs
        The number of joblib workers, on whatever backend is active. By default a long search has a process for each
        core, unless the model, the kernel or the scorer is your own code.
    memory_limit
        Bytes beyond the data, shared between the workers.
    time_limit
        Seconds for each fit on a fold.
    progress
        Show a bar over the fits, on standard error.
    **others
        Values for any other argument of the model, such as `nu`, `loss` or `kernel`, or of its kernel, such as
        `kernel__degree`.

    Returns
    -------
    Tuning
        The table of scores, and the best solution.

    Raises
    ------
    InputError
        If the model has no labels, lacks a parameter or cannot be made on other rows, as an extended formulation
        cannot. Also if no cell has a score.

    Examples
    --------
    >>> import svmqp
    >>> X, y = [[x] for x in range(-6, 7)], [abs(x) < 3 for x in range(-6, 7)]
    >>> problem = svmqp.SoftMargin(X * 3, y * 3, kernel=svmqp.kernels.RBF())
    >>> result = svmqp.tune(problem, C=[0.01, 10], gamma=[0.1, 1], cv=3)
    >>> result.best_params, result.best_score
    ({'C': 10, 'gamma': 0.1}, 1.0)
    """
    problem = problem_of(problem, "tune")
    grid = Grid.of(C=C, gamma=gamma, **others)
    grid = grid if grid.values else _default_grid(problem)
    require_arguments(problem, ("kernel" if _kernel_setting(name) else name for name in grid.values))
    folds = folds_for(problem, cv, groups)
    # A user's own code goes to other processes only if they ask for it.
    is_ours = is_stock(problem) and not problem.kernel.is_supplied and not callable(scoring)
    is_long = is_ours and repays_processes(len(grid.cells) * len(folds), problem.size)
    workers = Workers(n_jobs, memory_limit, time_limit, is_long)
    board = cross_validate(problem, grid, folds, workers, scorer_of(scoring), progress)
    while True:
        cell = board.best
        try:
            best = solve(_on_all_rows(problem, _arguments(problem, grid.cells[cell])), memory_limit=memory_limit)
        except SvmqpError as error:
            board.errors[cell] = f"all rows: {described(error)}"
        else:
            return Tuning(board.table(), board.scores, grid.values, cell, best)


def scorer_of(scoring: Scoring) -> Scorer | None:
    from svmqp.analysis.scoring import Scorer

    return None if scoring is None else Scorer(scoring)


def cross_validate(
    problem: Problem, grid: Grid, folds: list[Fold], workers: Workers, scorer: Scorer | None, progress: bool = False
) -> Scoreboard:
    cells = [_arguments(problem, cell) for cell in grid.cells]
    lines = grid.lines()
    tasks = [
        partial(
            _fits, problem, {place: cells[place] for place in line}, {k: folds[k] for k in numbers}, workers, scorer
        )
        for line in lines
        for numbers in workers.shares(len(folds), len(lines))
    ]
    return Scoreboard(grid, workers.run(tasks, len(cells) * len(folds), progress), scorer.name if scorer else "")


def _fits(
    problem: Problem, cells: dict[int, dict[str, Any]], folds: dict[int, Fold], workers: Workers, scorer: Scorer | None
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
        y = labels_of(problem)[fold.test]
        for place, cell in cells.items():
            began = time.perf_counter()
            try:
                is_shared = may_share and not _is_clipped(made(None)[0])
                model, memory = made(None if is_shared else fold)
                if is_shared:  # a row that is held out has no weight, and its f comes with the fit
                    model = model._reweighted(fold.weights(problem.sample_weight))
                if cell is not first:  # a model of the user's may derive anything from C, so it is made anew
                    model = model.with_C(cell["C"]) if is_stock(problem) else rebuilt(problem, fold.train, **cell)
                solution = refit(model, solution, memory_limit=memory, time_limit=workers.time_limit)
                points = partial(fold.points, problem.X, problem.kernel.takes_gram and not is_shared, fold.test)
                f = solution.decision[fold.test] if is_shared else solution.decision_function(points())
            except SvmqpError as error:
                yield Fit.failed(place, number, time.perf_counter() - began, error)
                continue
            if scorer:
                score = scorer.of_solution(solution, points(), y, weights, f)
            else:
                score = problem._score(model._predictions(f), y, weights) if weights.any() else math.nan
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
    for name in filter(_kernel_setting, cell):
        kernel = changes["kernel"] = kernel._with_setting(_kernel_setting(name), changes.pop(name))
    return changes


def _kernel_setting(name: str) -> str:
    """The kernel's parameter that a name of the grid stands for, if any."""
    return name.removeprefix("kernel__") if name == "gamma" or name.startswith("kernel__") else ""


def _default_grid(problem: Problem) -> Grid:
    own = getattr(problem.kernel, "gamma", None)
    gamma = None if own is None else [float(own) * factor for factor in DEFAULT_GAMMA_FACTORS]
    if not (grid := Grid.of(C=DEFAULT_C if hasattr(problem, "C") else None, gamma=gamma)).values:
        raise InputError(f"{problem!r} has neither C nor gamma. Name what to tune, as in nu=[0.1, 0.3, 0.5].")
    return grid
