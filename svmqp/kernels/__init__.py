"""Kernels. Each is callable: `kernel(A, B)` is the Gram block between the rows of A and of B.

They can be added, multiplied and scaled, as in `RBF(0.5) + 2 * Linear()`.
"""

from svmqp.kernels.base import Kernel, Product, Scaled, Sum
from svmqp.kernels.formulas import RBF, Constant, Linear, Polynomial, Sigmoid
from svmqp.kernels.supplied import Clipped, Custom, Precomputed

__all__ = [
    "RBF",
    "Clipped",
    "Constant",
    "Custom",
    "Kernel",
    "Linear",
    "Polynomial",
    "Precomputed",
    "Product",
    "Scaled",
    "Sigmoid",
    "Sum",
]
