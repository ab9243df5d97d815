"""A Gram matrix that keeps the rows it has computed."""

from __future__ import annotations

import copy
from typing import Self

import numpy as np

from svmqp.gram.backends import fastest_backend
from svmqp.gram.operator import STRIP_ENTRIES, Gram, SubGram
from svmqp.gram.rows import spans
from svmqp.inputs import Floats, Indices

# Whole rows cost a pass over all the data however few they are, so they are made only in batches this large.
FEWEST_NEW_ROWS = 100
# From this many multiplications an entry, looking up Kⱼᵢ in a held row beats computing Kᵢⱼ.
MIRRORED_WORK = 256


class CachedGram(SubGram):
    """Keeps the float64 rows that products have needed, for kernels that are costly to evaluate.

    SMO returns to the same support vectors again and again, and the certificate needs them once more. So the
    first rows to come stay, until the memory is full; `spare` computes whatever is not held.
    """

    def __init__(self, parent: Gram, memory: float) -> None:
        super().__init__(parent, np.arange(parent.size))
        self._lines = np.empty((int(min(parent.size, memory / (8 * parent.size))), parent.size))
        self._line_of, self.spare, self.memory = np.full(parent.size, -1), parent, self._lines.nbytes
        self._mirrors = parent.work >= MIRRORED_WORK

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
        new = np.unique(cols[self._line_of[cols] < 0])[: len(self._lines) - self._line_of.max() - 1]
        if len(new) >= (FEWEST_NEW_ROWS if rows is not None else 1):
            self._hold(new)
        is_held, used = self._line_of[cols] >= 0, self._lines[: self._line_of.max() + 1]
        values = fastest_backend().combine(used, self._line_of[cols[is_held]], coef[is_held])
        rows = np.arange(self.size) if rows is None else rows
        return values[rows] if is_held.all() else values[rows] + self._of_others(cols[~is_held], coef[~is_held], rows)

    def _of_others(self, cols: Indices, coef: Floats, rows: Indices) -> Floats:
        """`product`, for columns that are not held."""
        values, is_held = np.empty(len(rows)), (self._line_of[rows] >= 0) & self._mirrors
        values[~is_held] = self.spare.product(cols, coef, rows[~is_held])
        held = np.flatnonzero(is_held)
        for span in spans(len(held), 1 + STRIP_ENTRIES // len(cols)):
            values[held[span]] = fastest_backend().pick(self._lines, self._line_of[rows[held[span]]], cols) @ coef
        return values

    def _hold(self, new: Indices) -> None:
        backend, used = fastest_backend(), self._line_of.max() + 1
        out, step = self._lines[used : used + len(new)], 1 + STRIP_ENTRIES // len(new)
        if self._mirrors and 16 * used > self.size:
            held, rest = np.flatnonzero(self._line_of >= 0), np.flatnonzero(self._line_of < 0)
            for span in spans(len(rest), step):
                backend.place(out, rest[span], self.parent.block(new, rest[span]))
            for span in spans(len(held), step):
                backend.place(out, held[span], backend.pick(self._lines, self._line_of[held[span]], new).T)
        else:
            self.parent.write_rows(new, out)
        self._line_of[new] = used + np.arange(len(new))
