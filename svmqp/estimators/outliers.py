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
    """Outlier detection, with the parameters and fitted attributes of `sklearn.svm.OneClassSVM`.

    It adds `certificates_` and `categories_`. A point on the boundary is an inlier, so at most a fraction
    `nu` of the training weight is called outliers.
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
        """Solve and certify the problem. `y` is ignored."""
        training = self._begin(X, None, sample_weight)
        self._fit_single(self._model_of(_one_class, nu=self.nu), training, np.ones(len(training.weights)))
        self.offset_: Floats = -self.intercept_
        return self

    def decision_function(self, X: Data) -> Floats:
        """f, which is negative for an outlier. Within rounding of the boundary it is exactly 0."""
        return self._evaluate(X)[:, 0]

    def score_samples(self, X: Data) -> Floats:
        return self.decision_function(X) + self.offset_

    def predict(self, X: Data) -> Indices:
        """+1 for an inlier and −1 for an outlier."""
        return np.where(self.decision_function(X) >= 0, 1, -1)


def _one_class(X: Data, labels: Data, nu: float, kernel: Kernel, sample_weight: Floats) -> OneClass:
    """The problem, called as those with labels are. Every label is +1."""
    return OneClass(X, nu, kernel, sample_weight)
