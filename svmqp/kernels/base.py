"""What every kernel offers."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import fields, is_dataclass
from fractions import Fraction
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from svmqp.errors import InputError
from svmqp.gram.choice import gram_of
from svmqp.gram.computed import ComputedGram, FunctionGram
from svmqp.gram.exact import Reader
from svmqp.gram.operator import Gram
from svmqp.inputs import Array, Data, Floats, Matrix, as_matrix, as_number
from svmqp.migration import public

_inside_function = ContextVar("inside_function", default=False)


@public("svmqp.kernels")
class Kernel(ABC):
    """K(x, x′) = φ(x)·φ(x′)."""

    is_rational: ClassVar[bool] = False  # rational points give rational values
    is_supplied: ClassVar[bool] = False  # the values come from the user, and are known only to rounding
    takes_gram: ClassVar[bool] = False  # X holds kernel values, not features
    is_always_semidefinite: ClassVar[bool] = False  # by theory, on any points
    is_resolved: ClassVar[bool] = True  # nothing in it waits for the training rows
    # At most this many roundings, with one to spare, make an entry of `features`.
    feature_roundings: ClassVar[int] = 0
    # So that a NumPy number times a kernel reaches __rmul__.
    __array_ufunc__ = None

    @abstractmethod
    def definition(self, A: Matrix, B: Matrix) -> Floats:
        """The kernel between checked rows, as the textbook writes it. Faster code is checked against this."""

    def operator(self, X: Matrix) -> ComputedGram:
        """The Gram matrix of checked rows, computed on demand."""
        return FunctionGram(self, X)

    def gram(self, X: Matrix, memory: float = math.inf) -> Gram:
        """The Gram matrix of the training rows, in the form that solves best within this many bytes."""
        return gram_of(self, X, memory)

    def __call__(self, A: Data, B: Data = None) -> Floats:
        """The Gram block between the rows of A and the rows of B, or of A with itself.

        Outside a problem, B stands for the training rows: γ = "scale" is resolved on it.
        """
        left = as_matrix(A, "A", copy=False)
        right = left if B is None or B is A else as_matrix(B, "B", copy=False)
        if left.shape[1] != right.shape[1]:
            raise InputError(f"A has {left.shape[1]} features and B has {right.shape[1]}. They must match.")
        return self._resolved_on(right).block(left, right)

    def block(self, A: Matrix, B: Matrix) -> Floats:
        """`self(A, B)` for a resolved kernel and matrices that are already checked."""
        return self.operator(B).values(A)

    def diagonal(self, X: Matrix) -> Floats:
        """K(x, x) for each checked row."""
        if self.takes_gram:
            raise InputError(
                f"this needs K(x, x) for each new point, and with {self!r} X holds only its kernel values against "
                "the training rows. Give the kernel as a formula, or as a function in kernels.Custom."
            )
        return self._resolved_on(X).operator(X).diagonal

    def resolved(self, X: Matrix, weights: Floats) -> Kernel:
        """This kernel with whatever depends on the training rows fixed."""
        return self

    def _resolved_on(self, X: Matrix) -> Kernel:
        if self.is_resolved:
            return self
        if _inside_function.get():
            raise InputError(
                f"{self!r} is called inside a kernel function, where it would adapt itself to the rows of each "
                "call, so that prediction would use another kernel than training. Give gamma as a number, or pass "
                "the kernel itself: kernels can be added, multiplied and scaled."
            )
        return self.resolved(X, np.ones(X.shape[0]))

    def feature_count(self, dimension: int) -> float:
        """The length of φ(x) for x of this dimension: infinite if it cannot be written out."""
        return math.inf

    def features(self, X: Matrix) -> Matrix:
        """φ of each checked row, if `feature_count` is finite."""
        raise NotImplementedError

    def in_fractions(self, read: Reader) -> Kernel:
        """This kernel with its parameters as Fractions."""
        return self

    def exact_block(self, X: Array, rows: Array, cols: Array) -> Array:
        """K[rows, cols] in Fractions, for X in Fractions."""
        raise NotImplementedError

    def __add__(self, other: Kernel | float) -> Kernel:
        from svmqp.kernels import Constant, Sum

        if isinstance(other, Real):
            return Sum(self, Constant(other)) if other else self  # the built-in sum starts from 0
        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, other: Kernel | float | Fraction) -> Kernel:
        from svmqp.kernels import Product, Scaled

        if isinstance(other, Real):
            return Scaled(other, self)
        return Product(self, other) if isinstance(other, Kernel) else NotImplemented

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, divisor: float) -> Kernel:
        as_number(divisor, "a kernel's divisor", positive=True)
        return self * (Fraction(1) / divisor)

    def __neg__(self) -> Kernel:
        return self * -1

    def __sub__(self, other: Kernel | float) -> Kernel:
        return self + -other

    def __repr__(self) -> str:
        names: list[str] = [field.name for field in fields(self) if field.repr] if is_dataclass(self) else []
        return f"{type(self).__name__}({', '.join(f'{name}={short(getattr(self, name))}' for name in names)})"


def short(value: object) -> str:
    return f"{float(value):g}" if isinstance(value, Real) else getattr(value, "__name__", None) or repr(value)


def call_function(function: Callable[[Any, Any], Any], A: Data, B: Data) -> Any:
    """A user's kernel function. Any kernel of ours that it calls must be the same kernel in every call."""
    token = _inside_function.set(True)
    try:
        return function(A, B)
    finally:
        _inside_function.reset(token)
