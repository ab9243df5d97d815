"""Gram matrices read from rows held in memory, by compiled loops that copy nothing."""

from __future__ import annotations

import copy

import numpy as np

from svmqp.gram.operator import Gram, SubGram
from svmqp.gram.tiles import spans
from svmqp.inputs import Array, Floats, Indices, frozen
from svmqp.runtime import spread
from svmqp.runtime.jit import compiled

# Entries read in one job: enough to repay a thread's start.
JOB_ENTRIES = 1 << 20
# Whole rows cost a pass over all the data however few they are, so they are made only in batches this large.
FEWEST_NEW_ROWS = 100


@compiled
def _add_rows(matrix: Array, lines: Indices, coef: Floats, start: int, result: Floats) -> None:
    for k, line in enumerate(lines):
        row = matrix[line, start : start + len(result)]
        for column in range(len(result)):
            result[column] += coef[k] * row[column]


@compiled
def _gather(matrix: Array, rows: Indices, cols: Indices, result: Array) -> None:
    for i, line in enumerate(rows):
        row = matrix[line]
        for j, column in enumerate(cols):
            result[i, j] = row[np.uintp(column)]


def _combine(matrix: Array, lines: Indices, coef: Floats) -> Floats:
    """coef @ matrix[lines]."""
    result = np.zeros(matrix.shape[1])
    parts = spans(len(result), max(len(result) // 4 + 1, JOB_ENTRIES // (len(lines) + 1)))
    spread(lambda part: _add_rows(matrix, lines, coef, part.start, result[part]), parts)
    return result


def _pick(matrix: Array, lines: Indices, cols: Indices) -> Floats:
    """matrix[lines][:, cols]."""
    result = np.empty((len(lines), len(cols)))
    parts = spans(len(lines), 1 + JOB_ENTRIES // (8 * len(cols) + 1))
    spread(lambda part: _gather(matrix, lines[part], cols, result[part]), parts)
    return result


def _read_only(matrix: Array) -> Array:
    """One type for the compiler, whoever owns the matrix."""
    return frozen(matrix.view())


class HeldGram(SubGram):
    """A Gram matrix whose entries are all in `K`."""

    def __init__(self, parent: Gram, K: Floats) -> None:
        super().__init__(parent, np.arange(parent.size))
        self.K = _read_only(K)

    def block(self, rows: Indices, cols: Indices) -> Floats:
        return _pick(self.K, rows, cols)

    def product(self, cols: Indices, coef: Floats, rows: Indices | None = None) -> Floats:
        values = _combine(self.K, cols, coef)
        return values if rows is None else values[rows]

    def rough(self) -> Gram:
        return self


class CachedGram(SubGram):
    """Keeps the float64 rows that products have needed, for kernels that are costly to evaluate.

    SMO returns to the same support vectors again and again, and the certificate needs them once more. So the
    first rows to come stay, until the memory is full; `spare` computes whatever is not held.
    """

    def __init__(self, parent: Gram, memory: float) -> None:
        super().__init__(parent, np.arange(parent.size))
        self._lines = np.empty((min(parent.size, int(memory) // (8 * parent.size)), parent.size))
        self._line_of, self.spare, self.memory = np.full(parent.size, -1), parent, self._lines.nbytes

    def rough(self) -> Gram:
        sharing = copy.copy(self)
        sharing.spare = self.parent.rough()
        return sharing

    def block(self, rows: Indices, cols: Indices) -> Floats:
        lines = self._line_of[rows]
        return _pick(_read_only(self._lines), lines, cols) if lines.min() >= 0 else self.spare.block(rows, cols)

    def product(self, cols: Indices, coef: Floats, rows: Indices | None = None) -> Floats:
        used = self._line_of.max() + 1
        new = np.unique(cols[self._line_of[cols] < 0])[: len(self._lines) - used]
        if len(new) >= (FEWEST_NEW_ROWS if rows is not None else 1):
            self.parent.write_rows(new, self._lines[used : used + len(new)])
            self._line_of[new] = used + np.arange(len(new))
        is_held = self._line_of[cols] >= 0
        values = _combine(_read_only(self._lines), self._line_of[cols[is_held]], coef[is_held])
        values = values if rows is None else values[rows]
        return values if is_held.all() else values + self.spare.product(cols[~is_held], coef[~is_held], rows)
