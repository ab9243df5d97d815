"""A Gram matrix computed once and kept, for the many fits of a cross-validation. Importing this imports Numba."""

from __future__ import annotations

import copy
from typing import Any, Self

import numpy as np
from scipy import sparse

from svmqp.gram.backends import fastest_backend
from svmqp.gram.cached import CachedGram
from svmqp.gram.operator import ROUNDING, STRIP_ENTRIES, Gram, SubGram
from svmqp.gram.rows import row_arrays, sample, spans
from svmqp.gram.tiled import fits_single_precision
from svmqp.inputs import Array, Floats, Indices, Mask
from svmqp.runtime.jit import IS_ENABLED, compiled

# With fewer entries than this share that matter, a matrix is quicker to use as a sparse one.
SPARSE_SHARE = 0.3
# Entries below this share of their bound add less to a product, all together, than a hundredth of its `noise`.
NEGLIGIBLE_ENTRY = ROUNDING / 100
# Those below this share are lost in a float32 sum.
ROUGH_ENTRY = 1e-7
# The bytes that an entry takes, with its copies: in float64 and float32, or with its column in three sparse matrices.
DENSE_BYTES, SPARSE_BYTES = 12, 48


def held(gram: Gram, memory: float) -> tuple[Gram, float]:
    """The same matrix in the form that many fits share best within `memory` bytes, and the bytes that this takes."""
    gram, few, entries = gram.compiled(), sample(np.arange(gram.size)), gram.size**2
    some = np.arange(0, gram.size, 1 + gram.size * len(few) // (STRIP_ENTRIES // 4))
    share = float(_above(NEGLIGIBLE_ENTRY, gram, few, some, gram.block(few, some)).mean()) + 1 / gram.size
    if IS_ENABLED and share < SPARSE_SHARE and SPARSE_BYTES * share * entries <= memory:
        return SparseGram(gram), SPARSE_BYTES * share * entries
    if DENSE_BYTES * entries <= memory:
        return DenseGram(gram), DENSE_BYTES * entries
    if gram.is_costly and memory >= 8 * gram.size:
        return (cached := CachedGram(gram, memory)), cached.memory
    return gram, 0.0


def _above(share: float, gram: Gram, rows: Indices, cols: Indices, block: Floats) -> Mask:
    return np.abs(block) > np.outer(share * gram.magnitude[rows], gram.magnitude[cols])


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


class SparseGram(HeldGram):
    """Under a narrow kernel, most entries are far below the rounding of the rest."""

    def __init__(self, parent: Gram) -> None:
        super().__init__(parent)
        exact: list[Any] = []
        rough: list[Any] = []
        for span in spans(self.size, 1 + STRIP_ENTRIES // 4 // self.size):
            rows = self.rows[span]
            strip = parent.block(rows, self.rows)
            kept = np.flatnonzero(_above(NEGLIGIBLE_ENTRY, parent, rows, self.rows, strip))
            (lines, columns), values = np.divmod(kept, self.size), strip.ravel()[kept]
            is_large = np.abs(values) > ROUGH_ENTRY * self.magnitude[rows][lines] * self.magnitude[columns]
            for strips, chosen in ((exact, slice(None)), (rough, is_large)):
                starts = lines[chosen].searchsorted(np.arange(len(rows) + 1)).astype(np.int32)
                strips.append(sparse.csr_array((values[chosen], columns[chosen].astype(np.int32), starts), strip.shape))
        self._arrays, self._large = row_arrays(sparse.vstack(exact, "csr")), sparse.vstack(rough, "csr")
        self._last: tuple[Indices, Any] = self.rows, self._large

    def neighbours(self, rows: Indices) -> Any:
        # A fold asks for the same rows at each C.
        if not np.array_equal(rows, self._last[0]):
            self._last = rows, self._large[rows][:, rows]
        return self._last[1]

    def block(self, rows: Indices, cols: Indices) -> Floats:
        result = np.empty((len(rows), len(cols)))
        _pick(*self._arrays, rows, cols, result)
        return result

    def product(self, cols: Indices, coef: Floats, rows: Indices | None = None) -> Floats:
        values = np.zeros(self.size)
        _combine(*self._arrays, cols, coef, values)
        return values if rows is None else values[rows]


@compiled
def _pick(starts: Indices, columns: Array, values: Floats, rows: Indices, cols: Indices, result: Floats) -> None:
    line = np.zeros(len(starts) - 1)
    for i, row in enumerate(rows):
        for k in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
            line[columns[k]] = values[k]
        for j in range(len(cols)):
            result[i, j] = line[np.uintp(cols[j])]
        line[:] = 0


@compiled
def _combine(starts: Indices, columns: Array, values: Floats, rows: Indices, coef: Floats, result: Floats) -> None:
    for i, row in enumerate(rows):
        for k in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
            result[columns[k]] += coef[i] * values[k]
