"""A Gram matrix that keeps the rows it has computed."""

from __future__ import annotations

import copy
from typing import Self

import numpy as np

from svmqp.gram.backends import fastest_backend
from svmqp.gram.operator import Gram, SubGram
from svmqp.inputs import Floats, Indices


class CachedGram(SubGram):
    """Keeps the float64 rows that products have needed, for kernels that are costly to evaluate.

    SMO returns to the same support vectors again and again, and the certificate needs them once more. So the
    first rows to come stay, until the memory is full; `spare` computes whatever is not held.
    """

    def __init__(self, parent: Gram, memory: float) -> None:
        super().__init__(parent, np.arange(parent.size))
        self._lines = np.empty((int(min(parent.size, memory / (8 * parent.size))), parent.size))
        self._line_of, self.spare, self.memory = np.full(parent.size, -1), parent, self._lines.nbytes

    def compiled(self) -> Self:
        return self

    def rough(self) -> Self:
        sharing = copy.copy(self)
        sharing.spare = self.parent.rough()
        return sharing

    def block(self, rows: Indices, cols: Indices) -> Floats:
        lines = self._line_of[rows]
        return fastest_backend().pick(self._lines, lines, cols) if (lines >= 0).all() else self.spare.block(rows, cols)

    def product(self, cols: Indices, coef: Floats, rows: Indices | None = None) -> Floats:
        used = self._line_of.max() + 1
        if len(new := np.unique(cols[self._line_of[cols] < 0])[: len(self._lines) - used]):
            self.parent.write_rows(new, self._lines[used : used + len(new)])
            self._line_of[new] = used + np.arange(len(new))
        is_held, rows = self._line_of[cols] >= 0, np.arange(self.size) if rows is None else rows
        values = fastest_backend().combine(self._lines[: used + len(new)], self._line_of[cols[is_held]], coef[is_held])
        return (
            values[rows] if is_held.all() else values[rows] + self.spare.product(cols[~is_held], coef[~is_held], rows)
        )
