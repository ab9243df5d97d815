from fractions import Fraction

import numpy as np
import pytest

from svmqp.kernels import RBF, Clipped, Custom, Polynomial, Sigmoid


@pytest.mark.parametrize(
    ("kernel", "text"),
    [
        (RBF(), "RBF(gamma='scale')"),
        (RBF(np.float64(1 / 30)), "RBF(gamma=0.0333333)"),
        (Polynomial(2, Fraction(1), Fraction(1, 2)), "Polynomial(degree=2, gamma=1, coef0=0.5)"),
        (Clipped(Sigmoid(1 / 3)), "Clipped(kernel=Sigmoid(gamma=0.333333, coef0=0))"),
        (Custom(np.inner), "Custom(function=inner)"),
    ],
)
def test_repr_is_short(kernel, text):
    assert repr(kernel) == text
