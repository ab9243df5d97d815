"""SVR and NuSVR."""

from __future__ import annotations

import contextlib
import math
from abc import ABC, abstractmethod
from typing import Self

import numpy as np
from sklearn.base import RegressorMixin

from svmqp.analysis.class_pairs import Subproblem
from svmqp.errors import InputError, NotCertifiedError
from svmqp.estimators.base import BaseSVM
from svmqp.estimators.subproblems import Model
from svmqp.estimators.training import KernelFunction
from svmqp.inputs import Data, Floats, as_vector
from svmqp.pipeline.solution import Solution
from svmqp.problems import EpsilonRegression, NuRegression, Problem
from svmqp.runtime.saving import public

# Multiples of the natural size of α to try as C for a hard tube. Past the last, float64 certifies nothing.
HARD_TUBE_STEPS = (1e2, 1e4, 1e6, 1e8, 1e10)


class _Regressor(RegressorMixin, BaseSVM, ABC):  # type: ignore[misc]
    @abstractmethod
    def _model(self) -> Model: ...

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Solve and certify the problem.

        Parameters
        ----------
        X
            The training points, dense or sparse. With a precomputed kernel, their Gram matrix.
        y
            A number for each row.
        sample_weight
            A weight ≥ 0 for each row. A weight of 3 equals three copies of the row.

        Returns
        -------
        Self
            This estimator, fitted.

        Raises
        ------
        InputError
            If the data or a parameter is invalid, a weight is negative, or C is infinite and no tube holds the targets.
        NotCertifiedError
            If float64 cannot settle a problem. The message says how to rescale it.

        Warns
        -----
        IndefiniteKernelWarning
            If the kernel is indefinite on this data. The fit is then a KKT point, and is not certified.
        sklearn.exceptions.ConvergenceWarning
            If a problem stops at `max_iter`.
        """
        training = self._begin(X, y, sample_weight)
        self._fit_single(self._model(), training, as_vector(training.y, len(training.weights), "y"))
        return self

    def predict(self, X: Data) -> Floats:
        """The certified f at each point.

        Parameters
        ----------
        X
            The points. With a precomputed kernel, their kernel values against the training rows.
        """
        return self._evaluate(X)[:, 0]


@public("svmqp.estimators")
class SVR(_Regressor):
    """ε-regression as a scikit-learn estimator, with a certificate for every fit.

    It solves an `EpsilonRegression`. Unlike `sklearn.svm.SVR`, it runs to the optimum whatever `tol` is, takes
    `C=math.inf` and kernel objects, and refuses negative weights. It adds `certificates_`, `categories_` and
    `to_sklearn`.

    Parameters
    ----------
    C
        The price of a unit of error beyond the tube. With `math.inf` every target must lie in the tube: C rises until
        no multiplier reaches it, which proves the answer for every greater C.
    epsilon
        The tube's half-width. A smaller error costs nothing.
    kernel
        "linear", "poly", "rbf", "sigmoid", "precomputed", a function, or an object from `svmqp.kernels`. A precomputed
        or callable kernel must be symmetric. A function takes two sets of points and returns every pair's value; in
        prediction the second set is the rows that the model kept. An object takes the place of `gamma`, `degree` and
        `coef0`, and its "scale" and any `Clipped` are settled once, on all the training rows.
    degree
        The power in the polynomial kernel (γ x·z + coef0)ᵈ.
    gamma
        γ in the RBF, polynomial and sigmoid kernels. "scale" is 1 / (features · variance of X), with each row counted
        by its weight, and "auto" is 1 / features.
    coef0
        The constant in the polynomial and sigmoid kernels.
    tol, shrinking, cache_size
        Checked and otherwise ignored, as the fit runs to the optimum.
    verbose
        Show progress bars on standard error.
    max_iter
        The most steps of the engine in each problem, or −1 for no limit. They do not compare with LIBSVM's steps. A fit
        that reaches the limit warns, and is not certified.

    Attributes
    ----------
    certificates_
        A list of one `Certificate`.
    dual_coef_, intercept_
        The support vectors' coefficients in f, as one row, and b, as an array of one entry.
    n_support_
        The number of support vectors, as an array of one entry.
    n_iter_
        The engine's steps.
    support_, support_vectors_
        The support vectors' row numbers and their points. The numbers count all the training rows, also those of weight
        0, which scikit-learn skips.
    fit_status_
        1 if a problem stopped at `max_iter`, and otherwise 0.
    shape_fit_
        The shape of the training data.
    n_features_in_, feature_names_in_
        The number of columns in X and, if it was a frame, their names.

    Examples
    --------
    >>> from svmqp.estimators import SVR
    >>> SVR(kernel="linear", C=10, epsilon=0.5).fit([[0], [1], [2]], [0, 2, 4]).coef_.round(9)
    array([[1.5]])
    """

    def __init__(
        self,
        *,
        kernel: str | KernelFunction = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
    ) -> None:
        self._keep_parameters(locals())

    def _model(self) -> Model:
        if math.isinf(self.C):
            return self._model_of(EpsilonRegression, _HardTube, epsilon=self.epsilon)
        return self._model_of(EpsilonRegression, C=self.C, epsilon=self.epsilon)


@public("svmqp.estimators")
class NuSVR(_Regressor):
    """ν-regression, which finds its tube's width, as a scikit-learn estimator with a certificate for every fit.

    It solves a `NuRegression`, and differs from `sklearn.svm.NuSVR` as `SVR` does from its namesake.

    Parameters
    ----------
    nu
        At most this share of the weight lies outside the tube and, if the tube has any width, at least this share is on
        support vectors.
    C
        The price of a unit of error beyond the tube. It must be finite.
    kernel
        "linear", "poly", "rbf", "sigmoid", "precomputed", a function, or an object from `svmqp.kernels`. A precomputed
        or callable kernel must be symmetric. A function takes two sets of points and returns every pair's value; in
        prediction the second set is the rows that the model kept. An object takes the place of `gamma`, `degree` and
        `coef0`, and its "scale" and any `Clipped` are settled once, on all the training rows.
    degree
        The power in the polynomial kernel (γ x·z + coef0)ᵈ.
    gamma
        γ in the RBF, polynomial and sigmoid kernels. "scale" is 1 / (features · variance of X), with each row counted
        by its weight, and "auto" is 1 / features.
    coef0
        The constant in the polynomial and sigmoid kernels.
    tol, shrinking, cache_size
        Checked and otherwise ignored, as the fit runs to the optimum.
    verbose
        Show progress bars on standard error.
    max_iter
        The most steps of the engine in each problem, or −1 for no limit. They do not compare with LIBSVM's steps. A fit
        that reaches the limit warns, and is not certified.

    Attributes
    ----------
    certificates_
        A list of one `Certificate`.
    dual_coef_, intercept_
        The support vectors' coefficients in f, as one row, and b, as an array of one entry.
    n_support_
        The number of support vectors, as an array of one entry.
    n_iter_
        The engine's steps.
    support_, support_vectors_
        The support vectors' row numbers and their points. The numbers count all the training rows, also those of weight
        0, which scikit-learn skips.
    fit_status_
        1 if a problem stopped at `max_iter`, and otherwise 0.
    shape_fit_
        The shape of the training data.
    n_features_in_, feature_names_in_
        The number of columns in X and, if it was a frame, their names.

    Examples
    --------
    >>> from svmqp.estimators import NuSVR
    >>> NuSVR(kernel="linear", C=10).fit([[0], [1], [2]], [1, 3, 5]).predict([[3]]).round(9)
    array([7.])
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: str | KernelFunction = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
    ) -> None:
        self._keep_parameters(locals())

    def _model(self) -> Model:
        if math.isinf(self.C):
            raise InputError("NuSVR needs a finite C, as the tube's width costs νC. For a hard tube use SVR.")
        return self._model_of(NuRegression, C=self.C, nu=self.nu)


class _HardTube(Model):
    def solve(self, problem: Problem, subproblem: Subproblem) -> tuple[Solution, bool]:
        """An optimum with no multiplier at C is optimal at every greater C, and so at C = ∞."""
        natural = (np.ptp(subproblem.targets) or 1) / (np.abs(problem.gram.diagonal).mean() or 1)
        with contextlib.suppress(NotCertifiedError):
            for step in HARD_TUBE_STEPS:
                solution, has_stopped_early = super().solve(problem.with_C(natural * step), subproblem)
                if has_stopped_early or not solution.counts["bounded"]:
                    return solution, has_stopped_early
        raise InputError(
            f"C = inf needs every target within epsilon = {self.settings['epsilon']:g} of the function, and no such "
            "function was found in float64. Use a finite C, a larger epsilon or a more flexible kernel."
        )
