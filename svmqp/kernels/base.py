"""What every kernel offers, and sums, products and multiples, which are semidefinite wherever their parts are."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, fields, is_dataclass, replace
from fractions import Fraction
from numbers import Real
from typing import Self

import numpy as np

from svmqp.errors import InputError
from svmqp.gram.computed import ComputedGram, ProductGram, SumGram
from svmqp.gram.exact import Reader
from svmqp.gram.held import stored
from svmqp.gram.operator import DENSE_ROWS, Gram
from svmqp.inputs import LARGEST_VALUE, Data, Floats, Matrix, as_matrix, as_number, dense
from svmqp.runtime.saving import public

# A kernel with this few features is solved on them, which is faster and keeps digits.
# With many rows for each, more features still pay.
FEW_FEATURES, ROWS_A_FEATURE = 64, 40
LIFTED_FEATURES, LIFTED_ENTRIES = 500, 20_000_000
# Up to this many, Newton's steps on the features cost about as much as SMO on an easy problem.
CHEAP_FEATURES = 200
# A solve holds up to three float64 copies of the features.
BYTES_A_FEATURE = 24

_inside_function = ContextVar("inside_function", default=False)


@public("svmqp.kernels")
class Kernel(ABC):
    """The base of all kernels K(x, x′) = φ(x)·φ(x′). For a function of your own, use `Custom`.

    `kernel(A, B)` is the block of values between the rows of A and of B. `a + b`, `a * b`, `2 * a`, `a / 2`, `a + 1`
    and `sum(kernels)` are kernels too, which are positive semidefinite if their parts are, and rational if they are.
    A kernel is immutable, and pickles. Its other methods take float64 arrays or SciPy CSR arrays, and check nothing.

    Examples
    --------
    >>> from svmqp.kernels import RBF, Linear
    >>> kernel = RBF(0.5) + 2 * Linear()
    >>> kernel([[1, 0]], [[1, 0], [0, 1]]).round(4)
    array([[3.    , 0.3679]])
    """

    # So that a NumPy number times a kernel reaches __rmul__.
    __array_ufunc__ = None

    @property
    def is_rational(self) -> bool:
        """Whether rational points give rational values, so that `solve_exactly` takes it."""
        return False

    @property
    def is_supplied(self) -> bool:
        """Whether the values come from you and are known only to rounding, as in `Precomputed`, `Custom`, `Clipped`."""
        return False

    @property
    def takes_gram(self) -> bool:
        """Whether X holds kernel values, and not features."""
        return False

    @property
    def is_always_semidefinite(self) -> bool:
        """Whether it is positive semidefinite by theory, on any points. Any other kernel's Gram matrix is tested."""
        return False

    @property
    def is_resolved(self) -> bool:
        """Whether nothing in it waits for the training rows."""
        return True

    @property
    def _feature_roundings(self) -> int:
        """At most this many roundings, with one to spare, make an entry of `features`."""
        return 0

    @abstractmethod
    def block(self, A: Matrix, B: Matrix) -> Floats:
        """`self(A, B)` for a resolved kernel, without checking the input.

        Parameters
        ----------
        A, B
            Points, one a row.
        """

    def _operator(self, X: Matrix) -> ComputedGram:
        """The Gram matrix of checked rows, computed on demand."""
        return ComputedGram(self, X)

    def _gram(self, X: Matrix, memory: float = math.inf) -> Gram:
        """The Gram matrix of the training rows, in the form that solves best within this many bytes."""
        rows, width = X.shape
        operator = self._operator(X)
        if self.is_supplied and rows <= DENSE_ROWS:
            return stored(operator.values(X), X, operator.expansion)
        if not operator.magnitude.max() <= LARGEST_VALUE * width:
            row = int(operator.magnitude.argmax())
            raise InputError(
                f"{self!r} overflows at row {row}. Rescale the features or the kernel.", "overflow", (row,)
            )
        if self.feature_count(width) <= max(FEW_FEATURES, rows // ROWS_A_FEATURE) and can_lift(self, X, memory):
            return operator.lifted()
        return operator

    def __call__(self, A: Data, B: Data = None) -> Floats:
        """The block of kernel values, with a row for each row of A and a column for each row of B.

        Parameters
        ----------
        A
            Points, one a row: a list of rows, a NumPy array, a pandas frame or a SciPy sparse matrix.
        B
            Likewise, and A by default. It stands for the training rows, so γ = "scale" is resolved on it.

        Raises
        ------
        InputError
            If either is no table of finite numbers, or their widths differ.
        """
        left = as_matrix(A, "A", copy=False)
        right = left if B is None or B is A else as_matrix(B, "B", copy=False)
        if left.shape[1] != right.shape[1]:
            raise InputError(f"A has {left.shape[1]} features and B has {right.shape[1]}. They must match.")
        return self._resolved_on(right).block(left, right)

    def diagonal(self, X: Matrix) -> Floats:
        """K(x, x) for each row.

        Parameters
        ----------
        X
            Points, one a row.

        Raises
        ------
        InputError
            If the kernel is precomputed, and so does not give these values.
        """
        if self.takes_gram:
            raise InputError(
                f"this needs K(x, x) for each new point, and with {self!r} X holds only its kernel values against "
                "the training rows. Give the kernel as a formula, or as a function in kernels.Custom."
            )
        return self._resolved_on(X)._operator(X).diagonal

    def resolved(self, X: Matrix, weights: Floats) -> Kernel:
        """This kernel with whatever depends on the training rows fixed, such as γ = "scale".

        Parameters
        ----------
        X
            The training rows.
        weights
            The weight of each.
        """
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
        """The length of φ(x), or `inf` if it cannot be written out.

        Parameters
        ----------
        dimension
            The length of x.
        """
        return math.inf

    def features(self, X: Matrix) -> Matrix:
        """φ of each row, where `feature_count` is finite.

        Parameters
        ----------
        X
            Points, one a row.
        """
        raise NotImplementedError

    def _in_fractions(self, read: Reader) -> Kernel:
        """This kernel with its parameters as Fractions."""
        return self

    @property
    def _settings(self) -> dict[str, object]:
        """Its parameters, and those of its parts under names such as "left__gamma"."""
        names: list[str] = [field.name for field in fields(self) if field.repr] if is_dataclass(self) else []
        own = {name: getattr(self, name) for name in names}
        parts = {name: part for name, part in own.items() if isinstance(part, Kernel)}
        return own | {f"{name}__{key}": value for name in parts for key, value in parts[name]._settings.items()}

    def _with_setting(self, name: str, value: object) -> Kernel:
        if name not in self._settings:
            raise InputError(
                f"{self!r} has no {name} of its own, and its parameters are: {', '.join(self._settings) or 'none'}. "
                "Use a kernel such as kernels.RBF(), or list whole kernels to try."
            )
        part, _, inner = name.partition("__")
        changed = getattr(self, part)._with_setting(inner, value) if inner else value
        return replace(self, **{part: changed})  # type: ignore[type-var]

    def __add__(self, other: Kernel | float) -> Kernel:
        from svmqp.kernels.formulas import Constant

        if isinstance(other, Real):
            return Sum(self, Constant(other)) if other else self  # the built-in sum starts from 0
        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, other: Kernel | float | Fraction) -> Kernel:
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
        own = (f"{name}={short(value)}" for name, value in self._settings.items() if "__" not in name)
        return f"{type(self).__name__}({', '.join(own)})"


def can_lift(kernel: Kernel, X: Matrix, memory: float) -> bool:
    """Whether the kernel's features can be written out, within this many bytes."""
    rows, width = X.shape
    count = kernel.feature_count(width)
    # Features that are no wider than X count as copies of it, which the memory limit leaves out.
    fits = count <= width or BYTES_A_FEATURE * rows * count <= memory
    return bool(fits and count <= min(LIFTED_FEATURES, LIFTED_ENTRIES // rows))


def short(value: object) -> str:
    return f"{float(value):g}" if isinstance(value, Real) else getattr(value, "__name__", None) or repr(value)


def call_function(function: Callable[[Data, Data], Data], A: Data, B: Data) -> Data:
    """A user's kernel function. Any kernel of ours that it calls must be the same kernel in every call."""
    token = _inside_function.set(True)
    try:
        return function(A, B)
    finally:
        _inside_function.reset(token)


@dataclass(frozen=True, repr=False)
class _Combination(Kernel):
    def __post_init__(self) -> None:
        for part in self._parts:
            if not isinstance(part, Kernel):
                raise InputError(f"{type(self).__name__} combines kernels, such as RBF(), but got {part!r}.")
            if part.takes_gram:
                raise InputError(
                    f"{part!r} cannot be added, multiplied or scaled, as X then holds kernel values and not features. "
                    "Combine the matrices themselves, and pass the result as Precomputed()."
                )

    @property
    def _named_parts(self) -> dict[str, Kernel]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.name != "factor"}

    @property
    def _parts(self) -> tuple[Kernel, ...]:
        return tuple(self._named_parts.values())

    def _with_parts(self, change: Callable[[Kernel], Kernel]) -> Self:
        return replace(self, **{name: change(part) for name, part in self._named_parts.items()})

    @property
    def is_rational(self) -> bool:
        return all(part.is_rational for part in self._parts)

    @property
    def is_supplied(self) -> bool:
        return any(part.is_supplied for part in self._parts)

    @property
    def is_always_semidefinite(self) -> bool:
        return all(part.is_always_semidefinite for part in self._parts)

    @property
    def is_resolved(self) -> bool:
        return all(part.is_resolved for part in self._parts)

    @property
    def _feature_roundings(self) -> int:
        return 3 + sum(part._feature_roundings for part in self._parts)

    def resolved(self, X: Matrix, weights: Floats) -> Kernel:
        return self._with_parts(lambda part: part.resolved(X, weights))

    def _in_fractions(self, read: Reader) -> Kernel:
        return self._with_parts(lambda part: part._in_fractions(read))

    def block(self, A: Matrix, B: Matrix) -> Floats:
        return self._operator(B).values(A)


@public("svmqp.kernels")
@dataclass(frozen=True, repr=False)
class Sum(_Combination):
    """`left + right`: the sum of two kernels' values. Its features are those of both.

    Parameters
    ----------
    left, right
        Any kernels that are not precomputed.

    Raises
    ------
    InputError
        If a part is no such kernel.

    Examples
    --------
    >>> from svmqp.kernels import Linear, Polynomial
    >>> (Linear() + Polynomial(2))([[1, 2]], [[3, 4]])
    array([[132.]])
    """

    left: Kernel
    right: Kernel

    def _operator(self, X: Matrix) -> ComputedGram:
        return SumGram(self, [part._operator(X) for part in self._parts])

    def feature_count(self, dimension: int) -> float:
        return sum(part.feature_count(dimension) for part in self._parts)

    def features(self, X: Matrix) -> Matrix:
        return np.hstack([dense(part.features(X)) for part in self._parts])

    def __repr__(self) -> str:
        return f"{self.left!r} + {self.right!r}"


@public("svmqp.kernels")
@dataclass(frozen=True, repr=False)
class Product(_Combination):
    """`left * right`: the product of two kernels' values. Its features are all products of one feature of each.

    Parameters
    ----------
    left, right
        Any kernels that are not precomputed.

    Raises
    ------
    InputError
        If a part is no such kernel.

    Examples
    --------
    >>> from svmqp.kernels import Linear
    >>> (Linear() * (Linear() + 1))([[1, 2]], [[3, 4]])
    array([[132.]])
    """

    left: Kernel
    right: Kernel

    def _operator(self, X: Matrix) -> ComputedGram:
        return ProductGram(self, [part._operator(X) for part in self._parts])

    def feature_count(self, dimension: int) -> float:
        return math.prod(part.feature_count(dimension) for part in self._parts)

    def features(self, X: Matrix) -> Matrix:
        left, right = (dense(part.features(X)) for part in self._parts)
        return (left[:, :, None] * right[:, None]).reshape(len(left), -1)

    def __repr__(self) -> str:
        return f"{_as_factor(self.left)} * {_as_factor(self.right)}"


@public("svmqp.kernels")
@dataclass(frozen=True, repr=False)
class Scaled(_Combination):
    """`factor * kernel`: a multiple of a kernel's values.

    Parameters
    ----------
    factor
        At least 0, as a negative multiple is not positive semidefinite.
    kernel
        Any kernel that is not precomputed.

    Raises
    ------
    InputError
        If the factor is negative, or the part is no such kernel.

    Examples
    --------
    >>> from svmqp.kernels import Linear
    >>> (Linear() / 2)([[1, 2]], [[3, 4]])
    array([[5.5]])
    """

    factor: float | Fraction
    kernel: Kernel

    def __post_init__(self) -> None:
        super().__post_init__()
        if as_number(self.factor, "a kernel's multiple") < 0:
            raise InputError(
                f"a kernel's multiple must be ≥ 0, but {self.kernel!r} is multiplied by {short(self.factor)}. "
                "A negative multiple is not positive semidefinite, so add kernels and do not subtract them."
            )

    def _operator(self, X: Matrix) -> ComputedGram:
        return SumGram(self, [self.kernel._operator(X)], float(self.factor))

    def _in_fractions(self, read: Reader) -> Kernel:
        return Scaled(read(self.factor), self.kernel._in_fractions(read))

    def feature_count(self, dimension: int) -> float:
        return self.kernel.feature_count(dimension)

    def features(self, X: Matrix) -> Matrix:
        return math.sqrt(self.factor) * dense(self.kernel.features(X))

    def __repr__(self) -> str:
        return f"{short(self.factor)} * {_as_factor(self.kernel)}"


def _as_factor(kernel: Kernel) -> str:
    return f"({kernel!r})" if isinstance(kernel, Sum) else repr(kernel)
