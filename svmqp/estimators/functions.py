"""All of a fitted model's decision functions at once, less their intercepts: one column a function."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from svmqp.estimators.kernel_choice import call_kernel, count_rows, take_rows
from svmqp.estimators.subproblems import Answer
from svmqp.gram import rows as row_tools
from svmqp.gram.features import Hyperplane
from svmqp.gram.tiled import TiledGram
from svmqp.gram.tiles import Tiles
from svmqp.inputs import Data, Floats, Indices, Matrix
from svmqp.runtime import own_threads

# Up to this many kernel values, one NumPy tile is quicker than starting threads, and needs no compiler.
ONE_TILE = 1 << 17


def coefficient_matrix(answers: Sequence[Answer], support: Indices) -> sparse.csr_array:
    """One row an answer, and one column for each of the training rows in `support`."""
    order = np.argsort(support)
    columns = order[np.searchsorted(support, np.concatenate([answer.support for answer in answers]), sorter=order)]
    starts = np.cumsum([0, *(len(answer.support) for answer in answers)])
    values = np.concatenate([answer.coef for answer in answers])
    return sparse.csr_array((values, columns, starts), shape=(len(answers), len(support)))


def stack_hyperplanes(answers: Sequence[Answer]) -> tuple[Hyperplane, Floats] | None:
    """The hyperplanes about one centre, and their intercepts. None if some answer has no explicit features."""
    planes = [answer.hyperplane for answer in answers if answer.hyperplane]
    if not planes or any(len(answer.support) and not answer.hyperplane for answer in answers):
        return None
    centre = planes[0].centre
    w, intercepts = np.zeros((len(centre), len(answers))), np.array([answer.b for answer in answers])
    for k, answer in enumerate(answers):
        if plane := answer.hyperplane:
            w[:, k], intercepts[k] = plane.w, answer.hyperplane_b + (centre - plane.centre) @ plane.w
    return Hyperplane(w, centre, planes[0].lift), intercepts


@dataclass(frozen=True, eq=False)
class FormulaSums:
    """Sums over the support vectors, which come in runs of `counts`: one run a class."""

    tiles: Tiles
    vectors: Matrix
    counts: Indices
    coef: sparse.csr_array

    @cached_property
    def _gram(self) -> TiledGram:
        return TiledGram(self.vectors, self.tiles)

    @cached_property
    def _runs(self) -> list[tuple[Indices, Indices, Floats]]:
        """Each run's vectors, the functions that use them, and those coefficients: k − 1 of k(k − 1)/2."""
        runs, by_vector = [], self.coef.T.tocsr()
        for start, stop in pairwise(np.cumsum([0, *self.counts[self.counts > 0]])):
            part = by_vector[start:stop]
            functions = np.unique(part.indices)
            runs.append((np.arange(start, stop), functions, part[:, functions].toarray()))
        return runs

    @own_threads()
    def __call__(self, X: Matrix) -> Floats:
        gram = self._gram
        points = self.tiles.points(row_tools.centred(X, gram.centre))
        if X.shape[0] == 1 or X.shape[0] * gram.size <= ONE_TILE:
            return np.asarray(self.coef @ self.tiles.tile(points, gram.points).T).T
        from svmqp.gram.compiled import CompiledTiles

        tiles, rows = CompiledTiles(**vars(self.tiles)), np.arange(X.shape[0])
        sums = np.zeros((self.coef.shape[0], len(rows)))
        for vectors, functions, coef in self._runs:
            sums[functions] += tiles.product(points, rows, gram.points, vectors, coef).T
        return sums.T

    def __reduce__(self) -> tuple[Any, ...]:
        return FormulaSums, tuple(getattr(self, field.name) for field in fields(self))


@dataclass(frozen=True, eq=False)
class ColumnSums:
    """Sums over the support vectors' columns of a precomputed matrix."""

    support: Indices
    coef: sparse.csr_array

    def __call__(self, X: Matrix) -> Floats:
        return np.asarray(self.coef @ X.T[self.support]).T


@dataclass(frozen=True, eq=False)
class FunctionSums:
    """Sums of a user's kernel function against the support vectors, which may be any objects."""

    function: Any
    vectors: Data
    coef: sparse.csr_array

    def __call__(self, X: Data) -> Floats:
        return np.asarray(self.coef @ call_kernel(self.function, X, self.vectors).T).T


@dataclass(frozen=True)
class NoSums:
    """Without support vectors, each function is its intercept."""

    functions: int

    def __call__(self, X: Data) -> Floats:
        return np.zeros((count_rows(X), self.functions))


def chunk_of(X: Data, start: int, stop: int) -> Data:
    is_matrix = isinstance(X, np.ndarray | sparse.csr_array)
    return X[start:stop] if is_matrix else take_rows(X, np.arange(start, min(stop, count_rows(X))))
