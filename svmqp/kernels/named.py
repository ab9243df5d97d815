"""From scikit-learn's `kernel`, `gamma`, `degree` and `coef0` to a kernel."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from svmqp.gram.features import FeatureGram
from svmqp.inputs import Floats, Matrix
from svmqp.kernels.base import Kernel
from svmqp.kernels.formulas import RBF, Linear, Polynomial, Sigmoid
from svmqp.kernels.supplied import Precomputed


@dataclass(frozen=True)
class Constant(Kernel):
    """What a formula becomes at γ = 0 or degree 0. Σβ is fixed, so the value moves no multiplier."""

    value: float

    def feature_map(self, X: Matrix) -> Floats:
        return np.full((X.shape[0], 1), math.sqrt(max(self.value, 0)))

    def block(self, A: Matrix, B: Matrix) -> Floats:
        return self.feature_map(A) @ self.feature_map(B).T

    def gram(self, X: Matrix) -> FeatureGram:
        return FeatureGram(self.feature_map(X), lift=self.feature_map)


def choose_kernel(name: Any, gamma: float, degree: int, coef0: float) -> Kernel:
    """A function's values are computed once for all subproblems, so it counts as precomputed."""
    if name == "linear":
        return Linear()
    if name == "rbf":
        return RBF(gamma) if gamma else Constant(1.0)
    if name == "poly":
        return Polynomial(degree, gamma, coef0) if gamma and degree else Constant(coef0**degree)
    if name == "sigmoid":
        return Sigmoid(gamma, coef0) if gamma else Constant(math.tanh(coef0))
    return Precomputed()
