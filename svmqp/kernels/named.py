"""From scikit-learn's `kernel`, `gamma`, `degree` and `coef0` to a kernel."""

from __future__ import annotations

import math
from typing import Any

from svmqp.kernels.base import Kernel
from svmqp.kernels.formulas import RBF, Constant, Linear, Polynomial, Sigmoid
from svmqp.kernels.supplied import Precomputed


def choose_kernel(name: Any, gamma: float, degree: int, coef0: float) -> Kernel:
    """A function's values are computed once for all subproblems, so it counts as precomputed.

    At γ = 0 or degree 0 a formula is constant. Σβ is fixed, so a negative constant may as well be 0.
    """
    if name == "linear":
        return Linear()
    if name == "rbf":
        return RBF(gamma) if gamma else Constant(1.0)
    if name == "poly":
        return Polynomial(degree, gamma, coef0) if gamma and degree else Constant(max(coef0**degree, 0.0))
    if name == "sigmoid":
        return Sigmoid(gamma, coef0) if gamma else Constant(max(math.tanh(coef0), 0.0))
    return Precomputed()
