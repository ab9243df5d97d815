"""Kernels. Each is callable: `kernel(A, B)` is the Gram block between the rows of A and of B."""

from svmqp.kernels.base import Kernel
from svmqp.kernels.formulas import RBF, Linear, Polynomial, Sigmoid
from svmqp.kernels.supplied import Clipped, Custom, Precomputed

__all__ = ["RBF", "Clipped", "Custom", "Kernel", "Linear", "Polynomial", "Precomputed", "Sigmoid"]
