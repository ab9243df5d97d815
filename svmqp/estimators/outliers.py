"""OneClassSVM."""

from __future__ import annotations

from typing import Self

import numpy as np
from sklearn.base import OutlierMixin

from svmqp.estimators.base import BaseSVM
from svmqp.estimators.training import KernelFunction
from svmqp.inputs import Data, Floats, Indices
from svmqp.kernels import Kernel
from svmqp.problems import OneClass
from svmqp.runtime.saving import public


@public("svmqp.estimators")
class OneClassSVM(OutlierMixin, BaseSVM):  # type: ignore[misc]
    """Outlier detection as a scikit-learn estimator, with a certificate for every fit.

    It solves a `OneClass`. Unlike `sklearn.svm.OneClassSVM`, it runs to the optimum whatever `tol` is, always calls a
    point on the boundary an inlier, and refuses a model with w = 0. It takes kernel objects, and adds `certificates_`,
    `categories_` and `to_sklearn`.

    Parameters
    ----------
    nu
        At most this share of the training weight is called outliers, and at least this share is on support vectors.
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
    offset_
        ρ, which is minus `intercept_`.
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
    >>> from svmqp.estimators import OneClassSVM
    >>> OneClassSVM(nu=0.2, gamma=0.1).fit([[0], [1], [2], [3]]).predict([[1.5], [9]]).tolist()
    [1, -1]
    """

    def __init__(
        self,
        *,
        kernel: str | KernelFunction = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Solve and certify the problem.

        Parameters
        ----------
        X
            The training points, dense or sparse. With a precomputed kernel, their Gram matrix.
        y
            Ignored.
        sample_weight
            A weight ≥ 0 for each row. A weight of 3 equals three copies of the row.

        Returns
        -------
        Self
            This estimator, fitted.

        Raises
        ------
        InputError
            If the data or a parameter is invalid, or if w = 0, as with a linear kernel on centred data.
        NotCertifiedError
            If float64 cannot settle a problem. The message says how to rescale it.

        Warns
        -----
        IndefiniteKernelWarning
            If the kernel is indefinite on this data. The fit is then a KKT point, and is not certified.
        sklearn.exceptions.ConvergenceWarning
            If a problem stops at `max_iter`.
        """
        training = self._begin(X, None, sample_weight)
        self._fit_single(self._model_of(_one_class, nu=self.nu), training, np.ones(len(training.weights)))
        self.offset_: Floats = -self.intercept_
        return self

    def decision_function(self, X: Data) -> Floats:
        """f at each point, which is negative for an outlier. Within rounding of the boundary it is exactly 0.

        Parameters
        ----------
        X
            The points. With a precomputed kernel, their kernel values against the training rows.
        """
        return self._evaluate(X)[:, 0]

    def score_samples(self, X: Data) -> Floats:
        """f without its offset, Σ dual_coef·K, at each point. The lower it is, the more unusual the point.

        Parameters
        ----------
        X
            The points. With a precomputed kernel, their kernel values against the training rows.
        """
        return self.decision_function(X) + self.offset_

    def predict(self, X: Data) -> Indices:
        """+1 for each inlier and −1 for each outlier.

        Parameters
        ----------
        X
            The points. With a precomputed kernel, their kernel values against the training rows.
        """
        return np.where(self.decision_function(X) >= 0, 1, -1)


def _one_class(X: Data, labels: Data, nu: float, kernel: Kernel, sample_weight: Floats) -> OneClass:
    """The problem, called as those with labels are. Every label is +1."""
    return OneClass(X, nu, kernel, sample_weight)
