"""OneClassSVM."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from svmqp.estimators.base import BaseSVM, only_column
from svmqp.inputs import Data, Floats, Indices
from svmqp.migration import public
from svmqp.problems import OneClass


@public("svmqp.estimators")
class OneClassSVM(OutlierMixin, BaseSVM):  # type: ignore[misc]
    """Outlier detection, with the parameters and fitted attributes of `sklearn.svm.OneClassSVM`.

    It adds `certificates_` and `categories_`. A point on the boundary is an inlier, so at most a fraction
    `nu` of the training weight is called outliers.
    """

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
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
        self._fit_single(self._model_of(OneClass, nu=self.nu), training, None)
        self.offset_: Floats = -self.intercept_
        return self

    def decision_function(self, X: Data) -> Floats:
        """f, which is negative for an outlier. Within rounding of the boundary it is exactly 0."""
        return self._evaluate(X, only_column)

    def score_samples(self, X: Data) -> Floats:
        return self.decision_function(X) + self.offset_

    def predict(self, X: Data) -> Indices:
        """+1 for an inlier and −1 for an outlier."""
        return np.where(self.decision_function(X) >= 0, 1, -1)

    def _adopt(self, stored: Any) -> None:
        self.offset_ = -stored.intercept
        super()._adopt(stored)
