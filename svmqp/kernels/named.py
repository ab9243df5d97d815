"""From scikit-learn's `kernel`, `gamma`, `degree` and `coef0` to a kernel."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from svmqp.kernels import formulas
from svmqp.kernels.base import Kernel
from svmqp.kernels.formulas import RBF, Linear, Polynomial, Sigmoid
from svmqp.kernels.supplied import Precomputed
from svmqp.migration import retired_names


def choose_kernel(name: Any, gamma: float, degree: int, coef0: float) -> Kernel:
    """A function's values are computed once for all subproblems, so it counts as precomputed.

    At γ = 0 or degree 0 a formula is constant. Σβ is fixed, so a negative constant may as well be 0.
    """
    if name == "linear":
        return Linear()
    if name == "rbf":
        return RBF(gamma) if gamma else formulas.Constant(1.0)
    if name == "poly":
        return Polynomial(degree, gamma, coef0) if gamma and degree else formulas.Constant(max(coef0**degree, 0.0))
    if name == "sigmoid":
        return Sigmoid(gamma, coef0) if gamma else formulas.Constant(max(math.tanh(coef0), 0.0))
    return Precomputed()


if not TYPE_CHECKING:
    __getattr__ = retired_names(__name__)
