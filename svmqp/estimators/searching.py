"""SVCCV: an SVC that chooses its own C and γ."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, clone
from sklearn.metrics import check_scoring
from sklearn.utils.metaestimators import available_if

from svmqp.analysis.refitting import folds_of
from svmqp.analysis.tuning.grids import DEFAULT_C, DEFAULT_GAMMA_FACTORS, Grid
from svmqp.analysis.tuning.report import Scoreboard
from svmqp.analysis.tuning.spreading import Workers, repays_processes
from svmqp.errors import InputError
from svmqp.estimators.base import Estimator
from svmqp.estimators.checks import as_input_errors, check_parameters
from svmqp.estimators.classifiers import SVC
from svmqp.estimators.fold_scores import Answers, ClassSearch
from svmqp.estimators.kernel_choice import resolve_gamma, takes_gram
from svmqp.estimators.training import Training
from svmqp.inputs import Array, Data, Floats, Matrix
from svmqp.migration import public
from svmqp.runtime import DEFAULT_MEMORY

# The parameters that each SVC takes over as they are.
PASSED_ON = ("kernel", "degree", "coef0", "class_weight", "multiclass", "probability", "random_state")


@public("svmqp.estimators")
class SVCCV(ClassifierMixin, Estimator):  # type: ignore[misc]
    """`GridSearchCV(SVC(), {"C": C, "gamma": gamma})`, with every fit certified and the work shared between them.

    By default C runs from 4⁻² to 4⁵, and γ from 4⁻³ to 4² times "scale". `scoring` is any of scikit-learn's that
    needs no probabilities. `best_estimator_` is the SVC that predicts, and `table_` is as `svmqp.tune` gives it.

    >>> from sklearn.datasets import load_iris
    >>> model = SVCCV(C=[0.1, 10], gamma=[0.01, 0.1]).fit(*load_iris(return_X_y=True))
    >>> model.best_params_, round(model.best_score_, 2)
    ({'C': 10, 'gamma': 0.01}, 0.98)
    """

    best_estimator_: SVC

    def __init__(
        self,
        *,
        C: Any = None,
        gamma: Any = None,
        cv: Any = 5,
        scoring: Any = None,
        kernel: Any = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        class_weight: Any = None,
        multiclass: str = "ovo",
        probability: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        memory_limit: float = DEFAULT_MEMORY,
        time_limit: float | None = None,
        verbose: bool | int = False,
    ) -> None:
        self._keep_parameters(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise, tags.input_tags.sparse = takes_gram(self.kernel), not takes_gram(self.kernel)
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "best_estimator_" in self.__dict__

    def fit(self, X: Data, y: Data, sample_weight: Data = None, groups: Data = None) -> Self:
        """Score every cell on every fold, and fit the best on all rows. Weights count in the scores too."""
        self._forget_fit()
        model = SVC(**{name: getattr(self, name) for name in PASSED_ON}, n_jobs=self.n_jobs)
        check_parameters(model)
        training = Training.of(clone(model), X, y, sample_weight)
        grid = self._grid(model, training)
        search = ClassSearch(model, training, grid, folds_of(self.cv, training.X, training.y, True, groups))
        fits, rows = len(grid.cells) * len(search.folds) * len(search.parts), len(search.parts[0].rows)
        workers = Workers(self.n_jobs, self.memory_limit, self.time_limit, repays_processes(fits, rows))
        board = search.run(workers, self._scorer(sample_weight is not None), bool(self.verbose))

        best = model.set_params(**grid.cells[board.best]).fit(X, y, sample_weight)
        self.best_index_, self.best_params_ = board.best, grid.cells[board.best]
        self.best_score_, self.C_, self.gamma_ = float(board.scores[board.best].mean()), best.C, best._gamma
        self.table_, self.n_splits_, self.best_estimator_ = board.table(), board.scores.shape[1], best
        self.cv_results_ = _results(board, self.table_)
        for name in ("classes_", "certificates_", "n_features_in_", "feature_names_in_"):
            if hasattr(best, name):
                setattr(self, name, getattr(best, name))
        return self

    def _grid(self, model: SVC, training: Training) -> Grid:
        gamma, has_gamma = self.gamma, isinstance(self.kernel, str) and self.kernel in ("rbf", "poly", "sigmoid")
        if gamma is not None and not has_gamma:
            raise InputError(f'the kernel {self.kernel!r} takes no gamma. Leave gamma out, or use kernel="rbf".')
        if gamma is None and has_gamma:
            # Beside a polynomial's degree and C, its γ only matters through coef0.
            factors = DEFAULT_GAMMA_FACTORS if self.kernel != "poly" else (1.0,)
            gamma = [resolve_gamma(self.kernel, "scale", training.X, training.weights) * factor for factor in factors]
        grid = Grid.of(C=DEFAULT_C if self.C is None else self.C, gamma=gamma)
        for value in grid.values.get("gamma", ()):
            check_parameters(clone(model).set_params(gamma=value))
        return grid

    def _scorer(self, is_weighted: bool) -> Any:
        if not (self.scoring is None or isinstance(self.scoring, str) or callable(self.scoring)):
            raise InputError(f"scoring must be one name or one scorer, but it is {self.scoring!r}.")
        with as_input_errors():
            scorer = None if self.scoring is None else check_scoring(Answers(), self.scoring)

        def score(answers: Answers, X: Matrix, y: Array, weights: Floats) -> float:
            if scorer is None:
                return float(np.average(answers.predict(X) == y, weights=weights))
            try:
                return float(scorer(answers, X, y, **{"sample_weight": weights} if is_weighted else {}))
            except AttributeError as error:
                raise InputError(
                    f"scoring={self.scoring!r} needs more than predict and decision_function ({error}). "
                    "Choose another, or use GridSearchCV around SVC."
                ) from None

        return score

    def _best(self) -> SVC:
        self._require_fitted()
        return self.best_estimator_

    def predict(self, X: Data) -> Array:
        return self._best().predict(X)

    def decision_function(self, X: Data) -> Floats:
        return self._best().decision_function(X)

    @available_if(lambda self: self.probability)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Data) -> Floats:
        return self._best().predict_proba(X)  # type: ignore[no-any-return]

    @available_if(lambda self: self.probability)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Data) -> Floats:
        return self._best().predict_log_proba(X)  # type: ignore[no-any-return]

    def to_sklearn(self) -> Any:
        """scikit-learn's SVC, fitted with the best model's coefficients."""
        return self._best().to_sklearn()


def _results(board: Scoreboard, table: Any) -> dict[str, Any]:
    """As GridSearchCV's `cv_results_`."""
    names = {"mean_test_score": "score", "std_test_score": "score_std", "rank_test_score": "rank"}
    return {
        "params": board.grid.cells,
        **{f"param_{name}": table[name].to_numpy() for name in board.grid.values},
        **{f"split{fold}_test_score": scores for fold, scores in enumerate(board.scores.T)},
        **{key: table[name].to_numpy() for key, name in names.items()},
        "mean_fit_time": board.seconds / board.scores.shape[1],
        **{name: table[name].to_numpy() for name in ("certified", "gap", "error")},
    }
