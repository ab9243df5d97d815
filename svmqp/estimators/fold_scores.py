"""Cross-validating a classifier of many classes: a series for each binary problem, and a vote on each fold."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone

from svmqp.analysis.refitting import Fold
from svmqp.analysis.tuning.grids import Grid
from svmqp.analysis.tuning.report import Scoreboard
from svmqp.analysis.tuning.series import Fit, Series, Trial
from svmqp.analysis.tuning.spreading import Job, Workers
from svmqp.errors import InputError
from svmqp.estimators.classifiers import SVC, read_classes, weightless_classes
from svmqp.estimators.kernel_choice import fixed_kernel, is_function
from svmqp.estimators.multiclass import scheme_for
from svmqp.estimators.subproblems import Subproblem
from svmqp.estimators.training import Training
from svmqp.gram.rows import spans
from svmqp.inputs import Array, Data, Floats, Lent
from svmqp.kernels import Kernel
from svmqp.problems import SoftMargin

# The part of the memory that decision values may take while they wait for the vote.
VOTING_SHARE = 0.2


class Answers(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """What a scorer sees of one fold's classifier: its answers on that fold's test rows."""

    def __init__(self, classes: Any = None, scheme: Any = None, values: Any = None) -> None:
        self.classes, self.scheme, self.values = classes, scheme, values

    @property
    def classes_(self) -> Array:
        return self.classes  # type: ignore[no-any-return]

    def fit(self, X: Data, y: Data) -> None:
        raise NotImplementedError

    def predict(self, X: Data) -> Array:
        return self.classes_.take(self.scheme.winners(self.values))  # type: ignore[no-any-return]

    def decision_function(self, X: Data) -> Floats:
        return self.scheme.scores(self.values)  # type: ignore[no-any-return]


class ClassSearch:
    def __init__(self, model: SVC, training: Training, grid: Grid, folds: list[Fold]) -> None:
        self.model, self.training, self.grid, self.folds = model, training, grid, folds
        self.classes, self.codes, class_weights = read_classes(training.y, model.class_weight)
        is_weightless = weightless_classes(self.codes, training.weights * class_weights[self.codes])
        scheme = scheme_for(model.multiclass, is_weightless, np.arange(len(self.classes)))
        self.parts = scheme.split(self.classes, self.codes, training.weights * class_weights[self.codes])
        self.weights = [self._weights(fold, class_weights) for fold in folds]

    def _weights(self, fold: Fold, class_weights: Floats) -> Floats:
        """Each row's weight in this fold's fit. Classes are "balanced" on its training rows alone."""
        if isinstance(self.model.class_weight, str):
            counts = np.bincount(self.codes[fold.train], minlength=len(self.classes))
            class_weights = len(fold.train) / (np.count_nonzero(counts) * np.maximum(counts, 1))
        return fold.weights(self.training.weights) * class_weights[self.codes]

    def run(self, workers: Workers, score: Callable[..., float], progress: bool) -> Scoreboard:
        board = Scoreboard(self.grid, len(self.folds))
        waiting: dict[tuple[int, int], dict[int, Fit]] = defaultdict(dict)
        contested = [
            [k for k, part in enumerate(self.parts) if _sides(part, weights) == {-1, 1}] for weights in self.weights
        ]
        for fold in (fold for fold, parts in enumerate(contested) if not parts):
            raise InputError(f"the training rows of fold {fold} hold one class. Use fewer folds, or stratified ones.")
        for job, fold, place, fit in workers.fits(list(self._jobs(workers, contested)), progress):
            waiting[place, fold][job.part] = fit
            if len(waiting[place, fold]) == len(contested[fold]):
                fits, test = waiting.pop((place, fold)), self.folds[fold].test
                if board.record(place, fold, list(fits.values())) and self.training.weights[test].any():
                    data = self.training.X[test], self.training.y[test], self.training.weights[test]
                    board.scores[place, fold] = score(self._answers(fold, fits), *data)
        return board

    def _jobs(self, workers: Workers, contested: list[list[int]]) -> Iterator[Job]:
        cells, lines = self.grid.cells, self.grid.lines()
        held = 8 * len(self.parts) * sum(len(fold.test) for fold in self.folds)
        most = max(1, int(VOTING_SHARE * workers.count * workers.allowance.memory / held))
        for cell, line in lines:
            kernels = self._kernels(cell)
            is_shared = all(kernel is kernels[0] or kernel == kernels[0] for kernel in kernels)
            for places in (line[span] for span in spans(len(line), most)):
                Cs = [cells[place]["C"] for place in places]
                for span in workers.shares(len(self.folds), len(lines) * len(self.parts) * is_shared):
                    for k, part in enumerate(self.parts):
                        if folds := [fold for fold in range(len(self.folds))[span] if k in contested[fold]]:
                            yield Job(partial(self._series, part, kernels[folds[0]], folds, Cs), folds, places, k)

    def _kernels(self, cell: dict[str, Any]) -> list[Kernel]:
        """Each fold's kernel. They differ where γ follows from the training rows."""
        training, model = self.training, clone(self.model).set_params(**cell)
        if is_function(training.fitted_kernel):
            if not getattr(model.kernel, "is_resolved", True):
                raise InputError(
                    f"{model.kernel!r} adapts to its training rows, so the folds cannot share its values. "
                    "Use svmqp.tune for two classes, or GridSearchCV around SVC."
                )
            return [training.kernel] * len(self.folds)
        return [fixed_kernel(model, training.X, fold.weights(training.weights))[0] for fold in self.folds]

    def _series(self, part: Subproblem, kernel: Kernel, folds: list[int], Cs: list[float]) -> Series:
        """Test rows of the problem's own classes are rows of it with no weight. The others are new points."""
        X, trials = self.training.X, []
        for fold in folds:
            test = self.folds[fold].test
            is_own = np.isin(test, part.rows)
            points = None if is_own.all() else Fold(part.rows, test).points(X, kernel.takes_gram, test[~is_own])
            trials.append(Trial(self.weights[fold][part.rows], part.rows.searchsorted(test[is_own]), points))
        return Series(SoftMargin(Lent(part.data(X, kernel)), part.targets, kernel=kernel), trials, Cs)

    def _answers(self, fold: int, fits: dict[int, Fit]) -> Answers:
        test, weights = self.folds[fold].test, self.weights[fold]
        values = np.empty((len(test), len(self.parts)))
        for k, part in enumerate(self.parts):
            if k in fits:
                values[np.argsort(~np.isin(test, part.rows), kind="stable"), k] = fits[k].decision
            else:
                values[:, k] = sum(_sides(part, weights))  # the one side that has weight wins everywhere
        is_weightless = np.bincount(self.codes, weights) == 0
        return Answers(
            self.classes, scheme_for(self.model.multiclass, is_weightless, np.arange(len(self.classes))), values
        )


def _sides(part: Subproblem, weights: Floats) -> set[int]:
    return set(np.unique(np.asarray(part.targets)[weights[part.rows] > 0]).tolist())
