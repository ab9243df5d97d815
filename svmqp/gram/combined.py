"""The Gram matrices of sums, multiples and products of kernels, from those of their parts."""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Self

import numpy as np

from svmqp.gram.computed import ComputedGram, Runs
from svmqp.gram.operator import UNIT
from svmqp.gram.tiled import fits_single_precision
from svmqp.inputs import Floats, Indices, Matrix

if TYPE_CHECKING:
    from svmqp.kernels.base import Kernel


class _Combined(ComputedGram):
    """`factor` times the sum or the product of the parts."""

    def __init__(self, kernel: Kernel, parts: Sequence[ComputedGram], factor: float = 1.0) -> None:
        super().__init__(kernel, parts[0].X)
        self.parts, self.factor = parts, factor
        self.work = sum(part.work for part in parts)

    @property
    def is_compiled(self) -> bool:
        return any(part.is_compiled for part in self.parts)

    @abstractmethod
    def _join(self, values: Iterable[Floats]) -> Floats: ...

    @cached_property
    def diagonal(self) -> Floats:  # type: ignore[override]
        return self._join(part.diagonal for part in self.parts)

    def block(self, rows: Indices, cols: Indices) -> Floats:
        return self._join(part.block(rows, cols) for part in self.parts)

    def values(self, X: Matrix) -> Floats:
        return self._join(part.values(X) for part in self.parts)

    def definition(self, A: Matrix, B: Matrix) -> Floats:
        return self._join(part.definition(A, B) for part in self.parts)

    def compiled(self) -> Self:
        return self._of([part.compiled() for part in self.parts])

    def rough(self) -> Self:
        suits = fits_single_precision(self.factor) and fits_single_precision(self.magnitude.max() ** 2)
        return self._of([part.rough() for part in self.parts]) if suits else self

    def _of(self, parts: Sequence[ComputedGram]) -> Self:
        if all(new is old for new, old in zip(parts, self.parts, strict=True)):
            return self
        result = copy.copy(self)
        result.parts = parts
        return result


class SumGram(_Combined):
    def __init__(self, kernel: Kernel, parts: Sequence[ComputedGram], factor: float = 1.0) -> None:
        super().__init__(kernel, parts, factor)
        self.strictly_definite = bool(factor and kernel.is_always_semidefinite) and any(
            part.strictly_definite for part in parts
        )

    def _join(self, values: Iterable[Floats]) -> Floats:
        total: Floats = reduce(np.add, values)
        return total if self.factor == 1 else self.factor * total

    @cached_property
    def magnitude(self) -> Floats:  # type: ignore[override]
        return np.sqrt(self._join(part.magnitude**2 for part in self.parts))

    @cached_property
    def level(self) -> float:  # type: ignore[override]
        return self.factor * sum(part.level for part in self.parts)

    def reduced(self) -> Self:
        return type(self)(self.kernel, [part.reduced() for part in self.parts], self.factor)

    def product(self, cols: Indices, coef: Floats, rows: Indices | None = None) -> Floats:
        return self._join(part.product(cols, coef, rows) for part in self.parts)

    def sums(self, X: Matrix, runs: Runs) -> Iterator[Floats]:
        return map(self._join, zip(*(part.sums(X, runs) for part in self.parts), strict=True))

    def noise(self, cols: Indices, coef: Floats) -> Floats:
        return self._join(part.noise(cols, coef) for part in self.parts)

    def product_error(self, cols: Indices, coef: Floats) -> Floats:
        # Joining rounds once more, which is a twentieth of SUM_ERROR.
        return 1.1 * self._join(part.product_error(cols, coef) for part in self.parts)

    def precise_product(self, cols: Indices, coef: Floats, rows: Indices) -> tuple[Floats, Floats]:
        values, errors = zip(*(part.precise_product(cols, coef, rows) for part in self.parts), strict=True)
        return self._join(values), self._join(errors) + 2 * UNIT * self._join(map(np.abs, values))


class ProductGram(_Combined):
    """The entrywise product of two matrices."""

    def __init__(self, kernel: Kernel, parts: Sequence[ComputedGram], factor: float = 1.0) -> None:
        super().__init__(kernel, parts, factor)
        self.strictly_definite = all(part.strictly_definite for part in parts)

    def _join(self, values: Iterable[Floats]) -> Floats:
        result: Floats = reduce(np.multiply, values)
        return result

    @cached_property
    def magnitude(self) -> Floats:  # type: ignore[override]
        return self._join(part.magnitude for part in self.parts)

    def block(self, rows: Indices, cols: Indices) -> Floats:
        first, second = sorted((part.block(rows, cols) for part in self.parts), key=lambda block: -block.itemsize)
        return np.multiply(first, second, out=first)

    def noise(self, cols: Indices, coef: Floats) -> Floats:
        first, second = (
            part.noise(cols, coef * other.magnitude[cols]) * other.magnitude
            for part, other in zip(self.parts, reversed(self.parts), strict=True)
        )
        return first + second

    def product_error(self, cols: Indices, coef: Floats) -> Floats:
        first, second = (
            part.product_error(cols, coef * other.magnitude[cols]) * other.magnitude
            for part, other in zip(self.parts, reversed(self.parts), strict=True)
        )
        return first + second
