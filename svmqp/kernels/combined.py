"""Sums, products and multiples of kernels. Each is positive semidefinite wherever its parts are."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from fractions import Fraction
from typing import Any

import numpy as np

from svmqp.errors import InputError
from svmqp.gram.combined import ProductGram, SumGram
from svmqp.gram.computed import ComputedGram
from svmqp.gram.exact import Reader
from svmqp.inputs import Array, Floats, Matrix, as_number, dense
from svmqp.kernels.base import Kernel, short
from svmqp.migration import public


@dataclass(frozen=True, repr=False)
class _Combination(Kernel):
    def __post_init__(self) -> None:
        for part in self.parts:
            if not isinstance(part, Kernel):
                raise InputError(f"{type(self).__name__} combines kernels, such as RBF(), but got {part!r}.")
            if part.takes_gram:
                raise InputError(
                    f"{part!r} cannot be added, multiplied or scaled, as X then holds kernel values and not features. "
                    "Combine the matrices themselves, and pass the result as Precomputed()."
                )

    @abstractmethod
    def _join(self, *values: Any) -> Any:
        """The kernel's value, from those of its parts."""

    @property
    def _named_parts(self) -> dict[str, Kernel]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.name != "factor"}

    @property
    def parts(self) -> tuple[Kernel, ...]:
        return tuple(self._named_parts.values())

    def _with_parts(self, change: Callable[[Kernel], Kernel]) -> Any:
        return replace(self, **{name: change(part) for name, part in self._named_parts.items()})

    @property
    def is_rational(self) -> bool:  # type: ignore[override]
        return all(part.is_rational for part in self.parts)

    @property
    def is_supplied(self) -> bool:  # type: ignore[override]
        return any(part.is_supplied for part in self.parts)

    @property
    def is_always_semidefinite(self) -> bool:  # type: ignore[override]
        return all(part.is_always_semidefinite for part in self.parts)

    @property
    def is_resolved(self) -> bool:  # type: ignore[override]
        return all(part.is_resolved for part in self.parts)

    @property
    def feature_roundings(self) -> int:  # type: ignore[override]
        return 3 + sum(part.feature_roundings for part in self.parts)

    def resolved(self, X: Matrix, weights: Floats) -> Kernel:
        return self._with_parts(lambda part: part.resolved(X, weights))  # type: ignore[no-any-return]

    def in_fractions(self, read: Reader) -> Kernel:
        return self._with_parts(lambda part: part.in_fractions(read))  # type: ignore[no-any-return]

    def definition(self, A: Matrix, B: Matrix) -> Floats:
        return np.asarray(self._join(*(part.definition(A, B) for part in self.parts)), float)

    def exact_block(self, X: Array, rows: Array, cols: Array) -> Array:
        return np.asarray(self._join(*(part.exact_block(X, rows, cols) for part in self.parts)))


@public("svmqp.kernels")
@dataclass(frozen=True, repr=False)
class Sum(_Combination):
    """`left + right`. Its features are those of both."""

    left: Kernel
    right: Kernel

    def _join(self, *values: Any) -> Any:
        return values[0] + values[1]

    def operator(self, X: Matrix) -> ComputedGram:
        return SumGram(self, [part.operator(X) for part in self.parts])

    def feature_count(self, dimension: int) -> float:
        return sum(part.feature_count(dimension) for part in self.parts)

    def features(self, X: Matrix) -> Matrix:
        return np.hstack([dense(part.features(X)) for part in self.parts])

    def __repr__(self) -> str:
        return f"{self.left!r} + {self.right!r}"


@public("svmqp.kernels")
@dataclass(frozen=True, repr=False)
class Product(_Combination):
    """`left * right`. Its features are all products of one feature of each."""

    left: Kernel
    right: Kernel

    def _join(self, *values: Any) -> Any:
        return values[0] * values[1]

    def operator(self, X: Matrix) -> ComputedGram:
        return ProductGram(self, [part.operator(X) for part in self.parts])

    def feature_count(self, dimension: int) -> float:
        return math.prod(part.feature_count(dimension) for part in self.parts)

    def features(self, X: Matrix) -> Matrix:
        left, right = (dense(part.features(X)) for part in self.parts)
        return (left[:, :, None] * right[:, None]).reshape(len(left), -1)

    def __repr__(self) -> str:
        return f"{_as_factor(self.left)} * {_as_factor(self.right)}"


@public("svmqp.kernels")
@dataclass(frozen=True, repr=False)
class Scaled(_Combination):
    """`factor * kernel`, for a factor ≥ 0."""

    factor: float | Fraction
    kernel: Kernel

    def __post_init__(self) -> None:
        super().__post_init__()
        if as_number(self.factor, "a kernel's multiple") < 0:
            raise InputError(
                f"a kernel's multiple must be ≥ 0, but {self.kernel!r} is multiplied by {short(self.factor)}. "
                "A negative multiple is not positive semidefinite, so add kernels and do not subtract them."
            )

    def _join(self, *values: Any) -> Any:
        return values[0] * (self.factor if values[0].dtype == object else float(self.factor))

    def operator(self, X: Matrix) -> ComputedGram:
        return SumGram(self, [self.kernel.operator(X)], float(self.factor))

    def in_fractions(self, read: Reader) -> Kernel:
        return Scaled(read(self.factor), self.kernel.in_fractions(read))

    def feature_count(self, dimension: int) -> float:
        return self.kernel.feature_count(dimension)

    def features(self, X: Matrix) -> Matrix:
        return math.sqrt(self.factor) * dense(self.kernel.features(X))

    def __repr__(self) -> str:
        return f"{short(self.factor)} * {_as_factor(self.kernel)}"


def _as_factor(kernel: Kernel) -> str:
    return f"({kernel!r})" if isinstance(kernel, Sum) else repr(kernel)
