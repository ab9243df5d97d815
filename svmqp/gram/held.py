"""A Gram matrix computed once and kept, for the many fits of a cross-validation."""

from __future__ import annotations

import copy
from typing import Any, Self

import numpy as np

from svmqp.gram.backends import fastest_backend
from svmqp.gram.cached import CachedGram
from svmqp.gram.operator import Gram, SubGram
from svmqp.gram.tiled import fits_single_precision
from svmqp.inputs import Floats, Indices

# The bytes that an entry takes, in float64 and float32.
DENSE_BYTES = 12


def held(gram: Gram, memory: float) -> tuple[Gram, float]:
    """The same matrix in the form that many fits share best within `memory` bytes, and the bytes that this takes."""
    gram, entries = gram.compiled(), gram.size**2
    if DENSE_BYTES * entries <= memory:
        return DenseGram(gram), DENSE_BYTES * entries
    if gram.is_costly and memory >= 8 * gram.size:
        return (cached := CachedGram(gram, memory)), cached.memory
    return gram, 0.0


class HeldGram(SubGram):
    """Its rounding, definiteness and plain definition are the parent's."""

    def __init__(self, parent: Gram) -> None:
        super().__init__(parent, np.arange(parent.size))
        self.strictly_definite, self._first_copies = parent.strictly_definite, parent.first_copies()
        self._rough: Any = None

    def first_copies(self) -> Indices:
        return self._first_copies

    def compiled(self) -> Self:
        return self

    def rough(self) -> Self:
        return self._rough or self


class DenseGram(HeldGram):
    def __init__(self, parent: Gram) -> None:
        super().__init__(parent)
        self.K = np.empty((self.size, self.size))
        parent.write_rows(self.rows, self.K)
        if fits_single_precision(self.magnitude.max() ** 2):
            # Memory is what limits the speed, so half the bytes take half the time.
            self._rough = copy.copy(self)
            self._rough.K = self.K.astype(np.float32)

    def block(self, rows: Indices, cols: Indices) -> Floats:
        return fastest_backend().pick(self.K, rows, cols)

    def product(self, cols: Indices, coef: Floats, rows: Indices | None = None) -> Floats:
        values = fastest_backend().combine(self.K, cols, coef)
        return values if rows is None else values[rows]
