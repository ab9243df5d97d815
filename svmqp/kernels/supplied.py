"""Kernels that the user supplies or repairs: a matrix, a function, or another kernel clipped."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

import numpy as np

from svmqp.errors import InputError
from svmqp.gram.definiteness import positive_part
from svmqp.gram.operator import DENSE_ROWS, Gram
from svmqp.gram.stored import ColumnSum, FunctionGram, StoredGram, clipped_gram, function_sum, symmetrised
from svmqp.inputs import Array, Floats, Matrix, as_array, as_matrix, dense
from svmqp.kernels.base import Kernel


@dataclass(frozen=True)
class Precomputed(Kernel):
    """X is the Gram matrix. To predict, pass each new point's kernel values against the training rows."""

    is_rational: ClassVar[bool] = True
    is_supplied: ClassVar[bool] = True
    takes_gram: ClassVar[bool] = True

    def block(self, A: Matrix, B: Matrix) -> Floats:
        return dense(A).copy()

    def gram(self, X: Matrix) -> Gram:
        return StoredGram(symmetrised(dense(X))).repaired()

    def exact_block(self, X: Array, rows: Array, cols: Array) -> Array:
        block: Array = X[np.ix_(rows, cols)]
        mirror = X[np.ix_(cols, rows)].T
        return block if np.array_equal(block, mirror) else (block + mirror) / 2


@dataclass(frozen=True, repr=False)
class Custom(Kernel):
    """`function(A, B)` returns the Gram block between the rows of two matrices."""

    function: Callable[[Any, Any], Any]
    is_supplied: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"Custom needs a function of two matrices, but got {self.function!r}.")

    def block(self, A: Matrix, B: Matrix) -> Floats:
        name = "the custom kernel's result"
        try:
            values = self.function(A, B)
        except ValueError as error:
            raise InputError(
                f"the custom kernel failed on matrices of shapes {A.shape} and {B.shape}: {error}. "
                "It takes two read-only matrices and returns one value for each pair of their rows."
            ) from error
        values = values if hasattr(values, "toarray") else as_array(values, name)
        if values.shape != (A.shape[0], B.shape[0]):
            raise InputError(
                f"{name} has shape {values.shape}, but {(A.shape[0], B.shape[0])} is needed. "
                "Return one value for each pair of a row of A and a row of B."
            )
        return dense(as_matrix(values, name))

    def gram(self, X: Matrix) -> Gram:
        if X.shape[0] > DENSE_ROWS:
            return FunctionGram(X, self.block)
        return StoredGram(symmetrised(self.block(X, X)), partial(function_sum, self.block, X)).repaired()


@dataclass(frozen=True, eq=False)
class _Spectrum:
    """The training rows, and the positive eigenvalues of their Gram matrix with their eigenvectors."""

    X: Matrix
    values: Floats
    vectors: Floats


@dataclass(frozen=True)
class Clipped(Kernel):
    """Another kernel, with the negative eigenvalues of its training Gram matrix set to zero.

    With the rest as VΛVᵀ and k(x) a point's kernel values against the training rows, the features are
    φ(x) = Λ^(−½) Vᵀ k(x), for new points too. Outside a problem, B stands for the training rows.
    """

    kernel: Kernel
    spectrum: _Spectrum | None = field(default=None, repr=False, compare=False, kw_only=True)
    is_supplied: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if not isinstance(self.kernel, Kernel):
            raise InputError(f"Clipped needs a kernel, such as Sigmoid(1, 0), but got {self.kernel!r}.")

    @property
    def takes_gram(self) -> bool:  # type: ignore[override]
        return self.kernel.takes_gram

    def resolved(self, X: Matrix, weights: Floats) -> Clipped:
        kernel = self.kernel.resolved(X, weights)
        return Clipped(kernel, spectrum=_spectrum(kernel, X))

    def block(self, A: Matrix, B: Matrix) -> Floats:
        spectrum = self.spectrum or _spectrum(self.kernel, B)
        to_features = spectrum.vectors / np.sqrt(spectrum.values)
        left, right = (self.kernel.block(points, spectrum.X) @ to_features for points in (A, B))
        return left @ right.T

    def gram(self, X: Matrix) -> Gram:
        spectrum = self.spectrum or _spectrum(self.kernel, X)
        source = ColumnSum if self.takes_gram else partial(function_sum, self.kernel.block, X)
        return clipped_gram(spectrum.values, spectrum.vectors, source)


def _spectrum(kernel: Kernel, X: Matrix) -> _Spectrum:
    return _Spectrum(X, *positive_part(kernel.gram(X).whole()))
