"""All of a fitted model's decision functions at once, on the expansion that solutions use too."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config

from svmqp.analysis.class_pairs import ClassPairs
from svmqp.estimators.kernel_choice import call_kernel, count_rows, is_function, take_rows
from svmqp.estimators.subproblems import Answer
from svmqp.gram.expansion import Expansion
from svmqp.inputs import Array, Data, Floats, Indices, Matrix, as_matrix, dense
from svmqp.kernels import Linear, Precomputed

# Prediction holds about this many decision values, or values of a kernel function, at a time (8 MB).
CHUNK_VALUES = 1 << 20


@dataclass(frozen=True, eq=False)
class Functions:
    """Σ `dual_coef` · K(`points`, ·) + `intercepts`, or the same from `planes`. The points come in runs of `counts`."""

    kernel: Any
    points: Data
    counts: Indices
    dual_coef: Matrix
    intercepts: Floats
    planes: tuple[Floats, Floats, Floats] | None
    pairs: ClassPairs | None
    tolerance: float | Floats  # a value this close to 0 is 0

    def evaluate(self, X: Data, read: Callable[[Floats], Array]) -> Array:
        """`read` of the values at X, which have one column a function and are never all held at once."""
        count = count_rows(X)
        step = 1 + CHUNK_VALUES // max(len(self.intercepts), self.dual_coef.shape[1] * is_function(self.kernel))
        if count <= step:
            return np.ascontiguousarray(read(self._values(X)))
        for start in range(0, count, step):
            part = read(self._values(_rows(X, start, min(start + step, count))))
            if not start:
                result = np.empty((count, *part.shape[1:]), part.dtype)
            result[start : start + step] = part
        return result

    def by_function(self) -> Matrix:
        """The coefficients, with one row a function."""
        if self.pairs is None:
            return dense(self.dual_coef)
        return self.pairs.unpacked(self.dual_coef, np.repeat(np.arange(len(self.counts)), self.counts))

    def weights(self) -> Floats:
        """The linear kernel's w, with one row a function."""
        return self.planes[0].T if self.planes else dense(self.by_function() @ self.points)

    def widened(self, width: int) -> Functions:
        """These functions, for points with more columns. The support vectors are 0 there."""
        if self.kernel.takes_gram:
            return self
        points = sparse.csr_array(self.points, copy=True)
        points.resize((points.shape[0], width))
        return replace(self, points=points)

    @cached_property
    def _expansion(self) -> Expansion:
        if self.planes:
            return Expansion.of_weights(*self.planes[:2], None if isinstance(self.kernel, Linear) else self.kernel)
        coef = self.by_function().T
        coef, runs = (coef.tocsr(), self.counts) if self.pairs else (np.ascontiguousarray(coef), None)
        if is_function(self.kernel):
            return Expansion(Precomputed(), np.arange(coef.shape[0]), coef)
        is_table = not self.kernel.takes_gram and coef.shape[0]
        return Expansion(self.kernel, as_matrix(self.points, copy=False) if is_table else self.points, coef, runs=runs)

    def _values(self, X: Data) -> Floats:
        if not self.dual_coef.shape[1]:
            return np.tile(self.intercepts, (count_rows(X), 1))
        if is_function(self.kernel):
            X = call_kernel(self.kernel, X, self.points)
        values = self._expansion(X) + (self.planes[2] if self.planes else self.intercepts)
        values[np.abs(values) <= self.tolerance] = 0
        return values


def stacked_planes(answers: Sequence[Answer]) -> tuple[Floats, Floats, Floats] | None:
    """Each answer's w as a column, one centre, and the intercepts. None if some answer has no explicit features."""
    planes = [answer.plane for answer in answers if answer.plane]
    if not planes or any(len(answer.support) and not answer.plane for answer in answers):
        return None
    centre = planes[0].centre
    w, intercepts = np.zeros((len(centre), len(answers))), np.array([answer.b for answer in answers])
    for k, answer in enumerate(answers):
        if plane := answer.plane:
            w[:, k], intercepts[k] = plane.w, plane.intercept + (centre - plane.centre) @ plane.w
    return w, centre, intercepts


def sparse_container(matrix: Any, **options: Any) -> Matrix:
    """The sparse type that scikit-learn is set to return."""
    kind = sparse.csr_array if get_config().get("sparse_interface") == "sparray" else sparse.csr_matrix
    return kind(matrix, **options)


def _rows(X: Data, start: int, stop: int) -> Data:
    return X[start:stop] if isinstance(X, np.ndarray | sparse.csr_array) else take_rows(X, np.arange(start, stop))
