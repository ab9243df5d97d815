"""SVCCV: an SVC that chooses its own C and γ."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from svmqp.analysis.class_pairs import Subproblem
from svmqp.analysis.grid_search import (
    DEFAULT_C,
    DEFAULT_GAMMA_FACTORS,
    Fit,
    Grid,
    Scoreboard,
    Scoring,
    Workers,
    holding_kernel,
    repays_processes,
)
from svmqp.analysis.refitting import Fold, folds_of, refit
from svmqp.analysis.scoring import Scorer
from svmqp.errors import InputError, SvmqpError
from svmqp.estimators.base import Estimator, available_if
from svmqp.estimators.classifiers import SVC, ClassWeight, Seed
from svmqp.estimators.exporting import check_parameters
from svmqp.estimators.subproblems import Model
from svmqp.estimators.training import (
    KERNELS_WITH_GAMMA,
    KernelFunction,
    read_classes,
    take_rows,
    takes_gram,
)
from svmqp.inputs import Array, Data, Floats, Indices
from svmqp.kernels import Kernel
from svmqp.pipeline.engines import engine_for
from svmqp.pipeline.solution import Solution
from svmqp.problems import Problem, SoftMargin
from svmqp.runtime import DEFAULT_MEMORY
from svmqp.runtime.saving import public

if TYPE_CHECKING:
    import pandas as pd

# Processes take seconds to start, so they are used only if this long in place has not done half of the search.
PATIENCE = 4.0
# The parameters that each SVC takes over as they are.
PASSED_ON = ("kernel", "degree", "coef0", "class_weight", "multiclass", "probability", "random_state", "n_jobs")


@public("svmqp.estimators")
class SVCCV(ClassifierMixin, Estimator):  # type: ignore[misc]
    """An `SVC` that chooses its own C and γ by cross-validation.

    It does the job of `GridSearchCV(SVC(), {"C": C, "gamma": gamma})`, with every fit certified and the work shared
    between them. A cell with a fit that fails, as where the kernel is indefinite on a fold, gets no score. In a
    pipeline, the steps before it are fitted once, on all rows. `plots.tuning`, `audit` and `save_libsvm` take it as it
    is.

    Parameters
    ----------
    C
        The values to try. By default 4⁻², 4⁻¹, …, 4⁵.
    gamma
        The values to try. By default 4⁻³, …, 4² times "scale", or "scale" alone for the polynomial kernel.
    cv
        A number of stratified folds, a scikit-learn splitter, or pairs of training and test rows.
    scoring
        A scikit-learn scorer that needs no probabilities, or its name. By default the accuracy.
    kernel, degree, coef0, class_weight, multiclass, probability, random_state
        As in `SVC`. Only the final fit is calibrated.
    n_jobs
        The number of joblib workers. By default a long search has a process for each core.
    memory_limit
        Bytes beyond the data, shared between the workers.
    time_limit
        Seconds for each fit of the search.
    verbose
        Show a bar over the fits, on standard error.

    Attributes
    ----------
    best_estimator_
        The `SVC` that predicts, fitted on all rows.
    best_params_, best_score_, best_index_
        The first cell with the highest mean score, that score, and the cell's place in the grid.
    C_, gamma_
        The best C, and the best γ as a number.
    table_
        One row a cell, as in `Tuning.table`. Its `support` counts a row once, however many pairs of classes use it.
    cv_results_
        The same figures and each fold's score, under the keys of `GridSearchCV`.
    n_splits_
        The number of folds.
    classes_, certificates_, n_features_in_, feature_names_in_
        Those of `best_estimator_`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from svmqp.estimators import SVCCV
    >>> model = SVCCV(C=[0.1, 10], gamma=[0.01, 0.1]).fit(*load_iris(return_X_y=True))
    >>> model.best_params_, round(model.best_score_, 2)
    ({'C': 10, 'gamma': 0.01}, 0.98)
    """

    best_estimator_: SVC

    def __init__(
        self,
        *,
        C: float | Iterable[float] | None = None,
        gamma: float | str | Iterable[float | str] | None = None,
        cv: object = 5,
        scoring: Scoring = None,
        kernel: str | KernelFunction = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        class_weight: ClassWeight = None,
        multiclass: str = "ovo",
        probability: bool = False,
        random_state: Seed = None,
        n_jobs: int | None = None,
        memory_limit: float = DEFAULT_MEMORY,
        time_limit: float | None = None,
        verbose: bool | int = False,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Data, y: Data, sample_weight: Data = None, groups: Data = None) -> Self:
        """Score every cell on every fold, and fit the best on all rows.

        Parameters
        ----------
        X
            The training points, dense or sparse. With a precomputed kernel, their Gram matrix.
        y
            The labels, of two or more classes.
        sample_weight
            A weight ≥ 0 for each row, which counts in the fits and in the scores.
        groups
            Each row's group, for a splitter such as `GroupKFold`.

        Returns
        -------
        Self
            This estimator, fitted.

        Raises
        ------
        InputError
            If the data or a parameter is invalid, or no cell has a score on every fold.
        """
        self._forget_fit()
        settings = {name: getattr(self, name) for name in PASSED_ON}
        model = SVC(**settings)
        training = model._begin(X, y, sample_weight)
        read_classes(training.y, self.class_weight)  # so that a fault in y is not reported as one of each fit
        grid = self._grid(training.kernel)
        folds = folds_of(self.cv, training.X, training.y, True, groups)
        count = len(grid.cells) * len(folds)
        # The user's own code goes to other processes only if they ask for it.
        is_long = repays_processes(count, len(training.y)) and not (callable(self.kernel) or callable(self.scoring))
        workers = Workers(self.n_jobs, self.memory_limit, self.time_limit, is_long)
        points = training.X if takes_gram(self.kernel) else X
        weights = None if sample_weight is None else training.weights
        scorer = Scorer(_accuracy if self.scoring is None else self.scoring)
        search = _Search(settings, points, training.y, weights, scorer, grid, workers)
        tasks = [partial(search.fits, line, *fold) for line in grid.lines() for fold in enumerate(folds)]
        fits = workers.run(tasks, count, bool(self.verbose), PATIENCE * workers.is_by_default)
        board = Scoreboard(grid, fits, scorer.name if self.scoring else "")

        self.best_index_ = board.best
        self.best_params_ = grid.cells[self.best_index_]
        self.best_score_ = float(board.scores[self.best_index_].mean())
        self.best_estimator_ = model.set_params(**self.best_params_).fit(X, y, sample_weight)
        self.C_ = model.C
        self.gamma_ = model._gamma
        self.n_splits_ = len(folds)
        self.table_ = board.table()
        self.cv_results_ = _results(board, self.table_)
        for name in vars(model).keys() & {"classes_", "certificates_", "n_features_in_", "feature_names_in_"}:
            setattr(self, name, getattr(model, name))
        return self

    def _grid(self, kernel: Kernel) -> Grid:
        """`kernel` has γ at "scale"."""
        gamma = self.gamma
        has_gamma = self.kernel in KERNELS_WITH_GAMMA
        if gamma is not None and not has_gamma:
            raise InputError(f'the kernel {self.kernel!r} takes no gamma. Leave gamma out, or use kernel="rbf".')
        if gamma is None and has_gamma:
            # Beside a polynomial's degree and C, its γ only matters through coef0.
            gamma = np.multiply(getattr(kernel, "gamma", 0), [1] if self.kernel == "poly" else DEFAULT_GAMMA_FACTORS)
        grid = Grid.of(C=DEFAULT_C if self.C is None else self.C, gamma=gamma)
        for value in grid.values.get("gamma", ()):
            check_parameters(SVC(gamma=value))
        return grid

    def _best(self) -> SVC:
        self._require_fitted()
        return self.best_estimator_

    def predict(self, X: Data) -> Array:
        """The best model's class for each point.

        Parameters
        ----------
        X
            The points, as `fit` took them.
        """
        return self._best().predict(X)

    def decision_function(self, X: Data) -> Floats:
        """The best model's decision values, as `SVC.decision_function` gives them.

        Parameters
        ----------
        X
            The points, as `fit` took them.
        """
        return self._best().decision_function(X)

    @available_if(lambda self: self.probability)
    def predict_proba(self, X: Data) -> Floats:
        """The best model's probability of each class. It needs `probability=True`.

        Parameters
        ----------
        X
            The points, as `fit` took them.
        """
        return self._best().predict_proba(X)

    @available_if(lambda self: self.probability)
    def predict_log_proba(self, X: Data) -> Floats:
        """The logarithm of `predict_proba`.

        Parameters
        ----------
        X
            The points, as `fit` took them.
        """
        return self._best().predict_log_proba(X)

    def to_sklearn(self) -> BaseEstimator:
        """scikit-learn's SVC, fitted with the best model's coefficients."""
        return self._best().to_sklearn()


@dataclass(frozen=True, eq=False)
class _Search:
    """What each worker needs. A fold's model is an SVC like any other, so a scorer may do with it what it likes."""

    settings: dict[str, Any]
    X: Data
    y: Array
    weights: Floats | None
    scorer: Scorer
    grid: Grid
    workers: Workers

    def fits(self, line: list[int], number: int, fold: Fold) -> Iterator[Fit]:
        """The fits on one fold at these cells, which differ only in C."""
        cells = self.grid.cells
        settings: dict[str, Any] = self.settings | cells[line[0]] | {"probability": False, "n_jobs": 1}
        model = SVC(**settings)
        method = _WarmStarts(
            SoftMargin, {}, time_limit=self.workers.time_limit, fits=len(line), memory=self.workers.memory
        )
        test = self._rows(fold, fold.test)
        training = None
        for cell in line:
            method.settings["C"] = model.C = cells[cell]["C"]
            began = time.perf_counter()
            try:
                training = training or model._begin(*self._rows(fold, fold.train))
                model._fit(training, method)
            except SvmqpError as error:
                yield Fit.failed(cell, number, time.perf_counter() - began, error)
            else:
                gap = max(certificate.gap for certificate in model.certificates_)
                seconds = time.perf_counter() - began
                yield Fit(cell, number, seconds, self.scorer.of_estimator(model, *test), gap, len(model.support_))

    def _rows(self, fold: Fold, rows: Indices) -> tuple[Data, Array, Floats | None]:
        X = fold.points(self.X, True, rows) if takes_gram(self.settings["kernel"]) else take_rows(self.X, rows)
        return X, self.y[rows], None if self.weights is None else self.weights[rows]


def _accuracy(model: SVC, X: Data, y: Array, sample_weight: Floats | None = None) -> float:
    """scikit-learn's takes as long as a small fit."""
    return float(np.average(model.predict(X) == y, weights=sample_weight))


@dataclass(eq=False, kw_only=True)
class _WarmStarts(Model):
    """Each problem starts from its own solution at the last C, and keeps its kernel values for `fits` fits."""

    fits: int
    memory: float  # what the kept values leave for each solve
    starts: dict[str, Solution] = field(default_factory=dict)

    def solve(self, problem: Problem, subproblem: Subproblem) -> tuple[Solution, bool]:
        if start := self.starts.get(subproblem.name):
            problem = start.problem.with_C(problem.C)
        elif not self.starts or self.memory > DEFAULT_MEMORY / 2:
            problem, self.memory = holding_kernel(problem, self.fits, self.memory)
        solution = refit(problem, start, memory_limit=self.memory, time_limit=self.time_limit)
        if engine_for(problem) == "smo":  # Newton's method is as quick from its own start
            self.starts[subproblem.name] = solution
        return solution, False


def _results(board: Scoreboard, table: pd.DataFrame) -> dict[str, object]:
    """As GridSearchCV's `cv_results_`."""
    names = {"score": "mean_test_score", "score_std": "std_test_score", "rank": "rank_test_score"}
    names |= {name: f"param_{name}" for name in board.grid.values}
    return {
        "params": board.grid.cells,
        **{f"split{fold}_test_score": scores for fold, scores in enumerate(board.scores.T)},
        **{names.get(name, name): column.to_numpy() for name, column in table.items()},
        "mean_fit_time": table["seconds"].to_numpy() / board.scores.shape[1],
    }
