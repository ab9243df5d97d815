"""Gram matrices computed from the points on demand, and the plainest of them: by calls of a function."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from svmqp.gram.centred import CentredGram, centred_if_definite
from svmqp.gram.definiteness import TestedGram
from svmqp.gram.expansion import Expansion, support_of
from svmqp.gram.features import FeatureGram
from svmqp.gram.operator import ROUNDING, STRIP_ENTRIES, Definiteness, Gram
from svmqp.gram.precise import as_pair, precise_sums
from svmqp.gram.rows import CACHE_ENTRIES, accurate_sum, blocked_sum, first_copies, sample, spans
from svmqp.gram.stored import supplied_error, symmetrised
from svmqp.inputs import Floats, Indices, Matrix
from svmqp.runtime import spread

if TYPE_CHECKING:
    from svmqp.kernels.base import Kernel

# Some of a Gram matrix's rows, and their coefficients: one column a function.
Runs = Sequence[tuple[Indices, Floats]]
# A function's diagonal is read from squares of this side.
SQUARE_SIDE = 128


class ComputedGram(TestedGram):
    """The Gram matrix of `kernel` on the rows of X. It can also take new points against those rows."""

    affordable_entries = 2.0**28
    # If not 0, a constant in K that swamps the rest of it. `reduced()` is K without it.
    level = 0.0

    def __init__(self, kernel: Kernel, X: Matrix) -> None:
        self.kernel, self.X = kernel, X
        self.known = Definiteness() if kernel.is_always_semidefinite else None

    @property
    def size(self) -> int:
        return int(self.X.shape[0])

    @property
    def is_compiled(self) -> bool:
        return False

    @abstractmethod
    def values(self, X: Matrix) -> Floats:
        """The kernel between new points and all rows, as a new array."""

    def sums(self, X: Matrix, runs: Runs) -> Iterator[Floats]:
        """`values(X)[:, rows] @ coef` for each run."""
        results = [np.empty((X.shape[0], coef.shape[1])) for _, coef in runs]
        for span in spans(X.shape[0], 1 + STRIP_ENTRIES // self.size):
            values = self.values(X[span])
            for result, (rows, coef) in zip(results, runs, strict=True):
                result[span] = values[:, rows[0] : rows[-1] + 1] @ coef
        return iter(results)

    def product(self, cols: Indices, coef: Floats, rows: Indices | None = None) -> Floats:
        rows = np.arange(self.size) if rows is None else rows
        result = np.zeros(len(rows))
        # A user's function prefers few calls, and may not be safe on several threads.
        entries = STRIP_ENTRIES if self.kernel.is_supplied else 2 * CACHE_ENTRIES
        width = min(max(len(cols), 1), math.isqrt(entries) // 2)

        def fill(span: slice) -> None:
            parts = [blocked_sum(coef[part], self.block(cols[part], rows[span])) for part in spans(len(cols), width)]
            result[span] = accurate_sum(np.array(parts))

        spread(fill, spans(len(rows), entries // width), alone=self.kernel.is_supplied)
        return result

    def plain_block(self, rows: Indices, cols: Indices) -> Floats:
        result, left = np.empty((len(rows), len(cols))), self.X[rows]
        for part in spans(len(cols) if len(rows) else 0, 1 + CACHE_ENTRIES * self.size // (self.X.size + self.size)):
            result[:, part] = self.definition(left, self.X[cols[part]])
        return result

    def definition(self, A: Matrix, B: Matrix) -> Floats:
        return self.kernel.definition(A, B)

    def expansion(self, coef: Floats) -> Expansion:
        support = support_of(coef)
        return Expansion(self.kernel, self.X[support], coef[support], compiled=self.is_compiled)

    def first_copies(self) -> Indices:
        return first_copies(self.X)

    def lifted(self) -> Gram:
        return FeatureGram(self.kernel.features(self.X), kernel=self.kernel)

    def reduced(self) -> Self:
        return self

    def centred(self) -> Gram:
        if self.kernel.is_supplied:
            return centred_if_definite(self)
        return CentredGram(self.reduced(), self.known) if self.level and self.known else self


class FunctionGram(ComputedGram):
    """The kernel's definition, such as a user's function, called for one block at a time and on one thread."""

    work = 1000  # nobody knows, and each call costs much

    @cached_property
    def diagonal(self) -> Floats:  # type: ignore[override]
        X, parts = self.X, spans(self.size, SQUARE_SIDE)
        return np.concatenate([symmetrised(self.definition(X[s], X[s]), s.start).diagonal().copy() for s in parts])

    @cached_property
    def magnitude(self) -> Floats:  # type: ignore[override]
        return self.bounds()

    def block(self, rows: Indices, cols: Indices) -> Floats:
        if not len(rows) or not len(cols):
            return np.zeros((len(rows), len(cols)))
        return self.definition(self.X[rows], self.X[cols])

    def values(self, X: Matrix) -> Floats:
        return self.definition(X, self.X)

    def product_error(self, cols: Indices, coef: Floats) -> Floats:
        return supplied_error(self, cols, coef, self._entry_error)

    def precise_product(self, cols: Indices, coef: Floats, rows: Indices) -> tuple[Floats, Floats]:
        return precise_sums(lambda span: as_pair(self.block(cols, rows[span]).T), len(rows), coef)

    def noise(self, cols: Indices, coef: Floats) -> Floats:
        scatter = self._entry_error * float(np.linalg.norm(self.magnitude[cols] * coef))
        return super().noise(cols, coef) + scatter * self.magnitude

    @cached_property
    def _entry_error(self) -> float:
        """How much the function's value for a pair varies with the call that asks for it, relative to `magnitude`."""
        few = sample(np.arange(self.size))
        some = few[::16]
        differences = np.vstack([self.block(row[None], few) for row in some]) - self.block(few, some).T
        scales = self.magnitude[some, None] * self.magnitude[few]
        return ROUNDING + 4 * float(np.max(np.abs(differences[scales > 0]) / scales[scales > 0], initial=0))
