"""What every kernel offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import fields, is_dataclass
from numbers import Real
from typing import ClassVar

from svmqp.errors import InputError
from svmqp.gram.exact import Reader
from svmqp.gram.operator import Gram
from svmqp.inputs import Array, Data, Floats, Matrix, as_matrix


class Kernel(ABC):
    """K(x, x′) = φ(x)·φ(x′)."""

    is_rational: ClassVar[bool] = False  # rational points give rational values
    is_supplied: ClassVar[bool] = False  # the values come from the user, and are known only to rounding
    takes_gram: ClassVar[bool] = False  # X holds kernel values, not features

    @property
    def is_always_semidefinite(self) -> bool:
        """Whether theory makes every Gram matrix positive semidefinite."""
        return False

    def __call__(self, A: Data, B: Data = None) -> Floats:
        """The Gram block between the rows of A and the rows of B, or of A with itself."""
        left = as_matrix(A, "A", copy=False)
        right = left if B is None or B is A else as_matrix(B, "B", copy=False)
        if left.shape[1] != right.shape[1]:
            raise InputError(f"A has {left.shape[1]} features and B has {right.shape[1]}. They must match.")
        return self.block(left, right)

    def __repr__(self) -> str:
        def short(value: object) -> str:
            return f"{float(value):g}" if isinstance(value, Real) else getattr(value, "__name__", None) or repr(value)

        names: list[str] = [field.name for field in fields(self) if field.repr] if is_dataclass(self) else []
        return f"{type(self).__name__}({', '.join(f'{name}={short(getattr(self, name))}' for name in names)})"

    @abstractmethod
    def block(self, A: Matrix, B: Matrix) -> Floats:
        """`self(A, B)` for matrices that are already checked."""

    @abstractmethod
    def gram(self, X: Matrix) -> Gram:
        """The Gram matrix of the training rows, as an operator."""

    def resolved(self, X: Matrix, weights: Floats) -> Kernel:
        """This kernel with whatever depends on the training rows fixed."""
        return self

    def in_fractions(self, read: Reader) -> Kernel:
        """This kernel with its parameters as Fractions."""
        return self

    def exact_block(self, X: Array, rows: Array, cols: Array) -> Array:
        """K[rows, cols] in Fractions, for X in Fractions."""
        raise NotImplementedError
