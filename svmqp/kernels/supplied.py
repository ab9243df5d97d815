"""Kernels that the user supplies or repairs: a matrix, a function, or another kernel clipped."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from svmqp.errors import InputError, SvmqpError
from svmqp.gram.held import clipped, of_columns, positive_part, stored
from svmqp.gram.operator import Gram
from svmqp.inputs import Data, Floats, Matrix, as_array, as_matrix, dense
from svmqp.kernels.base import Kernel, call_function
from svmqp.runtime.saving import public, retired_names, upgraded


@public("svmqp.kernels")
@dataclass(frozen=True)
class Precomputed(Kernel):
    """X is the Gram matrix. To predict, pass each new point's kernel values against all the training rows.

    The matrix must be symmetric and positive semidefinite, which is tested. An asymmetry of up to 10⁻⁸ of the rows'
    scale (10⁻⁴ in float32) is averaged out, and a larger one is an `InputError`. Where the model has Σβ = 0, it need be
    semidefinite only there, as negated distances are. It cannot be part of a sum or product: combine the matrices.

    Examples
    --------
    >>> import numpy as np, svmqp
    >>> X, new = np.array([[3, 3], [4, 3], [1, 1]]), np.array([[0, 0], [5, 5]])
    >>> solution = svmqp.solve(svmqp.HardMargin(X @ X.T, [1, 1, -1], svmqp.kernels.Precomputed()))
    >>> solution.predict(new @ X.T)
    array([-1,  1])
    """

    is_rational = True
    is_supplied = True
    takes_gram = True

    def block(self, A: Matrix, B: Matrix) -> Floats:
        return dense(A).copy()

    def _gram(self, X: Matrix, memory: float = math.inf) -> Gram:
        return stored(dense(X), X)


@public("svmqp.kernels")
@dataclass(frozen=True, repr=False)
class Custom(Kernel):
    """A kernel from a function of your own. Its Gram matrix is tested like that of `Precomputed`.

    Parameters
    ----------
    function
        `function(A, B)` takes two read-only matrices, and returns one value for each row of A and each row of B.
        To be pickled, it must be importable by name.

    Raises
    ------
    InputError
        If it is not callable or, when it is used, gives the wrong shape or a value that is not finite.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.spatial.distance import cdist
    >>> from svmqp.kernels import Custom
    >>> laplacian = Custom(lambda A, B: np.exp(-cdist(A, B, "cityblock")))
    >>> laplacian([[0, 0]], [[0, 0], [1, 1]]).round(4)
    array([[1.    , 0.1353]])
    """

    function: Callable[[Data, Data], Data]
    is_supplied = True

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"Custom needs a function of two matrices, but got {self.function!r}.")

    @property
    def is_resolved(self) -> bool:
        return not isinstance(self.function, Kernel) or self.function.is_resolved

    def resolved(self, X: Matrix, weights: Floats) -> Custom:
        return Custom(self.function.resolved(X, weights)) if isinstance(self.function, Kernel) else self

    def block(self, A: Matrix, B: Matrix) -> Floats:
        name = "the custom kernel's result"
        try:
            values = call_function(self.function, A, B)
        except SvmqpError:
            raise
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


@public("svmqp.kernels")
@dataclass(frozen=True)
class Clipped(Kernel):
    """Another kernel, with the negative eigenvalues of its training Gram matrix set to zero. It takes 4,000 rows.

    With the rest as VΛVᵀ and k(x) a point's kernel values against the training rows, the features are
    φ(x) = Λ^(−½) Vᵀ k(x), for new points too. In a direct call `kernel(A, B)`, B stands for the training rows.

    Parameters
    ----------
    kernel
        The kernel to repair, such as `Sigmoid()` or `Precomputed()`.
    spectrum
        The training rows, Λ and V. A problem fills it in, so leave it out.

    Raises
    ------
    InputError
        If `kernel` is no kernel.

    Examples
    --------
    The eigenvalues of this matrix are 3 and −1:

    >>> from svmqp.kernels import Clipped, Precomputed
    >>> Clipped(Precomputed())([[1, 2], [2, 1]]).round(9)
    array([[1.5, 1.5],
           [1.5, 1.5]])
    """

    kernel: Kernel
    # Once resolved: the training rows, Λ and V.
    spectrum: tuple[Matrix, Floats, Floats] | None = field(default=None, repr=False, compare=False, kw_only=True)
    is_supplied = True

    def __post_init__(self) -> None:
        if not isinstance(self.kernel, Kernel):
            raise InputError(f"Clipped needs a kernel, such as Sigmoid(1, 0), but got {self.kernel!r}.")

    def __setstate__(self, state: dict[str, object]) -> None:
        self.__dict__.update(upgraded(self, state))

    @property
    def takes_gram(self) -> bool:
        return self.kernel.takes_gram

    @property
    def is_resolved(self) -> bool:
        return self.spectrum is not None

    def resolved(self, X: Matrix, weights: Floats) -> Clipped:
        kernel = self.kernel.resolved(X, weights)
        return Clipped(kernel, spectrum=Clipped(kernel)._spectrum_on(X))

    @property
    def _settings(self) -> dict[str, object]:
        return self.kernel._settings

    def _with_setting(self, name: str, value: object) -> Clipped:
        return Clipped(self.kernel._with_setting(name, value))

    def _spectrum_on(self, X: Matrix) -> tuple[Matrix, Floats, Floats]:
        return self.spectrum or (X, *positive_part(self.kernel._operator(X).whole()))

    def block(self, A: Matrix, B: Matrix) -> Floats:
        X, values, vectors = self._spectrum_on(B)
        left, right = (self.kernel.block(points, X) @ vectors for points in (A, B))
        return left / values @ right.T

    def _gram(self, X: Matrix, memory: float = math.inf) -> Gram:
        _, values, vectors = self._spectrum_on(X)
        operator = self.kernel._operator(X)
        return clipped(
            operator.whole(), vectors / np.sqrt(values), of_columns if self.takes_gram else operator.expansion
        )


if not TYPE_CHECKING:
    __getattr__ = retired_names(__name__)
