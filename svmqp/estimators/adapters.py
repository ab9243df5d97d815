"""Classifier and Regressor: any model of your own, or any stock one, as a scikit-learn estimator."""

from __future__ import annotations

from collections.abc import Callable
from inspect import Parameter, signature
from typing import Any, Self, TypeAlias

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from svmqp.analysis.class_pairs import ClassPairs, Subproblem, on_rows, splits
from svmqp.analysis.scoring import towards_last
from svmqp.errors import InputError, SvmqpError
from svmqp.estimators.base import Estimator
from svmqp.estimators.classifiers import require_few_classes
from svmqp.estimators.training import (
    read_classes,
    read_points,
    read_table,
    read_weights,
    takes_gram,
    weightless_classes,
)
from svmqp.inputs import Array, Data, Floats, Matrix
from svmqp.kernels import Kernel
from svmqp.pipeline.solution import Solution
from svmqp.pipeline.solving import solve
from svmqp.problems import Multiclass, Problem, Regression
from svmqp.problems.families import Labelled
from svmqp.problems.formulation import Formulation
from svmqp.runtime.saving import public

Declare: TypeAlias = Callable[..., Problem | Formulation]


class _Adapter(Estimator):
    """The keyword parameters are attributes like any estimator's. Each that the model takes can be set later."""

    _base: type[Problem]

    def __init__(self, model: Declare, **parameters: object) -> None:
        self.model = model
        self._parameters = parameters

    def __getattr__(self, name: str) -> Any:
        if name in self.__dict__.get("_parameters", ()):
            return self._parameters[name]
        return object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: object) -> None:
        if name in self.__dict__.get("_parameters", ()):
            name, value = "_parameters", self._parameters | {name: value}
        super().__setattr__(name, value)

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """The model and its arguments, by name.

        Parameters
        ----------
        deep
            Also list each kernel's parameters, such as `kernel__gamma`.
        """
        kernels = {name: each for name, each in self._parameters.items() if deep and isinstance(each, Kernel)}
        nested = {f"{name}__{key}": value for name in kernels for key, value in kernels[name]._settings.items()}
        return {"model": self.model, **self._parameters, **nested}

    def set_params(self, **parameters: Any) -> Self:
        """Change the model or its arguments, and return this estimator.

        Parameters
        ----------
        **parameters
            The new values. A name such as `kernel__gamma` replaces the kernel by one that differs in that parameter.

        Raises
        ------
        InputError
            If the model takes no argument of some name.
        """
        model = parameters.pop("model", self.model)
        changed = dict(self._parameters)
        for key in sorted(parameters, key=lambda key: key.count("__")):
            name, _, setting = key.partition("__")
            if name not in changed and not _takes(model, name):
                raise InputError(f"Invalid parameter {name!r} for {self!r}: the model takes no argument of that name.")
            if not setting:
                changed[name] = parameters[key]
            elif isinstance(kernel := changed.get(name), Kernel):
                changed[name] = kernel._with_setting(setting, parameters[key])
            else:
                raise InputError(f"Invalid parameter {key!r} for {self!r}: give it a kernel, as in {name}=RBF().")
        self.model = model
        self._parameters = changed
        return self

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        settings = "".join(f", {name}={value!r}" for name, value in self._parameters.items())
        return f"{type(self).__name__}({getattr(self.model, '__name__', repr(self.model))}{settings})"

    @property
    def solution_(self) -> Solution:
        """The certified answer, where there is one problem."""
        self._require_fitted()
        if len(self.solutions_) > 1:
            raise AttributeError("there is one problem for each pair of classes, so use solutions_.")
        return self.solutions_[0]

    @property
    def coef_(self) -> Floats:
        """w, one row for each function. It exists only for the linear kernel."""
        self._require_fitted()
        return np.vstack([solution.w for solution in self.solutions_])

    @property
    def intercept_(self) -> Floats:
        """b, one entry for each function."""
        self._require_fitted()
        return np.hstack([solution.b for solution in self.solutions_])

    def declaration(self, index: int = 0) -> Problem | Formulation:
        """The problem or formulation that was solved, made anew by the model.

        Parameters
        ----------
        index
            Its place in `solutions_`.
        """
        self._require_fitted()
        return self.model(self.solutions_[index].problem.X, self.targets_[index], **self._arguments[index])

    def _begin(self, X: Data, y: Data, sample_weight: Data) -> tuple[Matrix, Data, Floats | None, dict[str, object]]:
        """The checked data, and the model's arguments."""
        self._forget_fit()
        parameters = dict(self._parameters)
        self._arguments: list[dict[str, object]] = []
        self.targets_: list[Array] = []
        if not callable(self.model):
            raise InputError(
                f"model must be a class or a function of X and y, such as SoftMargin, but it is {self.model!r}."
            )
        for name in (*parameters, *["sample_weight"] * (sample_weight is not None)):
            if not _takes(self.model, name):
                raise InputError(f"the model of {self!r} takes no {name}. Leave it out, or add that argument to it.")
        X, y = read_table(self, X, y)
        weights = None if sample_weight is None else read_weights(sample_weight, X.shape[0])
        if isinstance(kernel := parameters.get("kernel"), Kernel) and not kernel.is_supplied:
            # Every pair of classes must have the same γ.
            parameters["kernel"] = kernel.resolved(X, read_weights(weights, X.shape[0]))
        return X, y, weights, parameters

    def _solve(self, X: Matrix, y: Data, weights: Floats | None, parameters: dict[str, object]) -> Solution:
        arguments = parameters if weights is None else parameters | {"sample_weight": weights}
        self._arguments.append(arguments)
        self.targets_.append(np.array(y))
        declared = self.model(X, y, **arguments)
        problem = declared.problem if isinstance(declared, Formulation) else declared
        if not isinstance(problem, self._base):
            wanted = "a regression" if self._base is Regression else "a classification"
            raise InputError(
                f"{type(self).__name__} needs a model that gives {wanted} problem or its formulation, "
                f"but it gave {type(problem).__name__}."
            )
        if problem.X.shape[1] != X.shape[1] or (problem.X.shape == X.shape and (problem.X != X).sum()):
            raise InputError("the model transforms X, which it could not do for new points. Use a Pipeline for that.")
        if isinstance(problem, Regression) and not np.array_equal(problem.y, np.asarray(y, float)):
            raise InputError("the model transforms y, which predict could not undo. Use a TransformedTargetRegressor.")
        return solve(declared)

    def _keep(self, solutions: list[Solution]) -> Self:
        self.certificates_ = [solution.certificate for solution in solutions]
        self.solutions_ = solutions
        return self


@public("svmqp.estimators")
class Classifier(ClassifierMixin, _Adapter):  # type: ignore[misc]
    """Any classification model, your own or a stock one, as a scikit-learn estimator.

    With many classes, a two-class model is fitted on each pair with the labels −1 and +1, and the pairs vote as in
    `SVC` with `break_ties`. A `Multiclass` model is one problem. The estimator keeps whole solutions, and so its
    training rows.

    Parameters
    ----------
    model
        A class or a function. `model(X, y, **parameters)` must give a problem or a formulation, and must not transform
        X: a `Pipeline` does that.
    **parameters
        The model's other arguments. A search can set any argument that the model takes, and any parameter of a kernel
        that is given here, such as `kernel__gamma`, or `kernel__left__gamma` in a sum.

    Attributes
    ----------
    solutions_, certificates_
        Each problem's solution and certificate.
    rows_, targets_
        Each problem's training rows, and the y that the model was given.
    classes_
        The labels, ascending.
    n_features_in_, feature_names_in_
        The number of columns in X and, if it was a frame, their names.

    Examples
    --------
    >>> from svmqp import SparseMargin
    >>> from svmqp.estimators import Classifier
    >>> Classifier(SparseMargin, C=10).fit([[0], [2], [4]], ["a", "b", "c"]).predict([[0.5], [5]]).tolist()
    ['a', 'c']
    """

    _base = Labelled

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Declare, solve and certify every problem.

        Parameters
        ----------
        X
            The training points, dense or sparse. With a precomputed kernel, their Gram matrix.
        y
            The labels, of two or more classes.
        sample_weight
            A weight for each row, which is passed on to the model.

        Returns
        -------
        Self
            This estimator, fitted.

        Raises
        ------
        InputError
            If the model does not take one of the arguments, gives another kind of problem, or transforms the data.
        SvmqpError
            Whatever `solve` raises.
        """
        X, y, weights, parameters = self._begin(X, y, sample_weight)
        classes, codes, _ = read_classes(y)
        row_weights = read_weights(weights, len(codes))
        has_weight = ~weightless_classes(codes, row_weights)
        if len(classes) == 2 or _is_multiclass(self.model, X, y, parameters):
            self.rows_ = [np.arange(len(codes))]
            solutions = [self._solve(X, y, weights, parameters)]
        else:
            # A class of no weight takes no part, and is never predicted.
            self._voters = np.flatnonzero(has_weight)
            require_few_classes(len(self._voters))
            pairs = [pair for pair in splits(classes, codes, row_weights, is_paired=True) if pair.has_both_sides]
            self.rows_ = [pair.rows for pair in pairs]
            solutions = [self._solve_pair(pair, X, weights, parameters) for pair in pairs]
        self.classes_ = classes
        return self._keep(solutions)

    def _solve_pair(
        self, pair: Subproblem, X: Matrix, weights: Floats | None, parameters: dict[str, object]
    ) -> Solution:
        points = on_rows(X, takes_gram(parameters.get("kernel")), pair.rows)
        try:
            return self._solve(points, pair.targets.astype(int), None if weights is None else pair.weights, parameters)
        except SvmqpError as error:
            error.add_note(f"This is {pair.name}, with only their rows.")
            raise

    def decision_function(self, X: Data) -> Floats:
        """f, which is positive for `classes_[1]`. With many classes, a score for each: the largest wins.

        Parameters
        ----------
        X
            The points. With a precomputed kernel, their kernel values against the training rows.
        """
        self._require_fitted()
        points = read_points(self, X)
        first = self.solutions_[0]
        columns = self.rows_ if first.problem.kernel.takes_gram else [slice(None)] * len(self.rows_)
        values = [
            towards_last(each, each.decision_function(points[:, kept]))
            for each, kept in zip(self.solutions_, columns, strict=True)
        ]
        if len(self.classes_) == 2 or isinstance(first.problem, Multiclass):
            return values[0]
        scores = np.full((points.shape[0], len(self.classes_)), -1.0)
        scores[:, self._voters] = ClassPairs(len(self._voters)).scores(np.column_stack(values))
        return scores

    def predict(self, X: Data) -> Array:
        """The class with the highest score at each point.

        Parameters
        ----------
        X
            The points. With a precomputed kernel, their kernel values against the training rows.
        """
        scores = self.decision_function(X)
        return self.classes_[scores.argmax(axis=1) if scores.ndim > 1 else (scores > 0).astype(np.intp)]


@public("svmqp.estimators")
class Regressor(RegressorMixin, _Adapter):  # type: ignore[misc]
    """Any regression model, your own or a stock one, as a scikit-learn estimator.

    Parameters
    ----------
    model
        A class or a function. `model(X, y, **parameters)` must give a regression problem or its formulation, and must
        not transform X or y: a `Pipeline` and a `TransformedTargetRegressor` do that.
    **parameters
        The model's other arguments. A search can set any argument that the model takes, and any parameter of a kernel
        that is given here, such as `kernel__gamma`, or `kernel__left__gamma` in a sum.

    Attributes
    ----------
    solutions_, certificates_, targets_
        Lists of one entry: the solution, its certificate, and the y that the model was given.
    n_features_in_, feature_names_in_
        The number of columns in X and, if it was a frame, their names.

    Examples
    --------
    >>> from svmqp import LossRegression, losses
    >>> from svmqp.estimators import Regressor
    >>> median = Regressor(LossRegression, loss=losses.Quantile(0.5), C=10)
    >>> median.fit([[0], [1], [2], [3], [4]], [1, 2, 30, 4, 5]).predict([[5]]).round(9)
    array([6.])
    """

    _base = Regression

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Declare, solve and certify the problem.

        Parameters
        ----------
        X
            The training points, dense or sparse. With a precomputed kernel, their Gram matrix.
        y
            A number for each row.
        sample_weight
            A weight for each row, which is passed on to the model.

        Returns
        -------
        Self
            This estimator, fitted.

        Raises
        ------
        InputError
            If the model does not take one of the arguments, gives another kind of problem, or transforms the data.
        SvmqpError
            Whatever `solve` raises.
        """
        return self._keep([self._solve(*self._begin(X, y, sample_weight))])

    def predict(self, X: Data) -> Floats:
        """The certified f at each point.

        Parameters
        ----------
        X
            The points. With a precomputed kernel, their kernel values against the training rows.
        """
        self._require_fitted()
        return self.solutions_[0].predict(read_points(self, X))


def _takes(model: Declare, name: str) -> bool:
    parameters = list(signature(model).parameters.values()) if callable(model) else []
    return any(each.kind is Parameter.VAR_KEYWORD for each in parameters) or name in [p.name for p in parameters[2:]]


def _is_multiclass(model: Declare, X: Matrix, y: Data, parameters: dict[str, object]) -> bool:
    """Whether the model takes all classes at once. A function shows that only by being called."""
    if isinstance(model, type):
        return issubclass(model, Multiclass)
    try:
        declared = model(X, y, **parameters)
    except (ValueError, TypeError):  # any fault but the number of classes comes up again in the first pair
        return False
    return isinstance(getattr(declared, "problem", declared), Multiclass)
