"""The function Σ coefᵢ K(xᵢ, ·) on new points, for solutions and estimators alike."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from svmqp.gram.rows import CACHE_ENTRIES, minus, spans
from svmqp.gram.tiles import FEWEST_LANES
from svmqp.inputs import Floats, Indices, Matrix
from svmqp.runtime import own_threads
from svmqp.runtime.saving import public

if TYPE_CHECKING:
    from svmqp.gram.computed import ComputedGram, Kernel

# With a kernel, new points are taken this many values or rows at a time, which is enough for all threads.
KERNEL_ENTRIES, CHUNK_ROWS = 1 << 21, 1 << 14
# Up to this many kernel values for each run, one NumPy tile is quicker than a call of the compiled loops.
ONE_TILE = 1 << 12
# Coefficients that cancel to this share of their size sum to zero but for rounding.
CANCELLED = 1e-13


@public("svmqp")
@dataclass(frozen=True, eq=False)
class Expansion:
    """The function x ↦ Σ coefᵢ K(pointsᵢ, x) + constant, which is the `predictor` of most solutions.

    Call it on a float64 array or a SciPy CSR array of points, which it does not check.

    Attributes
    ----------
    kernel
        The kernel K. It is None where the sum needs only x itself.
    points
        The support vectors or, where x holds kernel values, their column numbers. It is None where the sum has been
        taken already: then `coef` is w, and the function is (φ(x) − centre)·w + constant.
    coef
        One entry for each point, or a column of them for each of several functions. It may be sparse.
    centre
        Where `coef` is w, the point of feature space that f is measured from.
    constant
        What is added to each function.
    runs
        With a sparse `coef`, the lengths of runs of points that serve the same few functions, as a class does in one
        against one.
    compiled
        Whether the compiled loops evaluate it.

    Examples
    --------
    >>> import numpy as np, svmqp
    >>> f = svmqp.solve(svmqp.HardMargin([[0], [1]], [-1, 1], svmqp.kernels.RBF(1))).predictor
    >>> f.coef.round(4), f(np.array([[1.0]])).round(9)
    (array([-1.582,  1.582]), array([1.]))
    """

    kernel: Kernel | None
    points: Matrix
    coef: Matrix
    centre: Matrix = None
    constant: float | Floats = 0.0
    runs: Indices | None = None
    compiled: bool = True

    @classmethod
    def _of_weights(cls, w: Floats, centre: Floats, kernel: Kernel | None = None) -> Expansion:
        """The sum already taken: x ↦ (φ(x) − centre)·w. Subtracting first keeps the digits of distant data."""
        return cls(kernel, None, w, centre)

    @property
    def parts(self) -> dict[str, object]:
        """A public kernel and plain arrays, from which `Expansion(**parts)` makes this again."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __reduce__(self) -> tuple[object, ...]:
        return Expansion, tuple(self.parts.values())

    def __call__(self, X: Matrix) -> Floats:
        evaluate, constant = self._prepared
        count = X.shape[0]
        if count == 1 or count <= (step := self._chunk_rows(X)):
            result = evaluate(X)
        else:
            result = np.empty((count, *self.coef.shape[1:]))
            for span in spans(count, step):
                result[span] = evaluate(X[span])
        result += constant
        return result

    def _chunk_rows(self, X: Matrix) -> int:
        width: int = X.shape[1] if isinstance(X, np.ndarray) else min(X.shape[1], 1024)
        if self.centre is None:
            return min(CHUNK_ROWS, max(KERNEL_ENTRIES // width, 64 if self._takes_columns else 512))
        if self.kernel is None and not self.centre.any():
            return int(X.shape[0])
        stays_sparse = self.kernel is None and not isinstance(X, np.ndarray)
        return 1 + CACHE_ENTRIES // int(np.count_nonzero(self.centre) if stays_sparse else len(self.centre))

    @property
    def _takes_columns(self) -> bool:
        return self.kernel is None or self.kernel.takes_gram

    @cached_property
    def _prepared(self) -> tuple[Callable[[Matrix], Floats], float | Floats]:
        """What to call on each chunk, and what to add."""
        kernel = self.kernel
        points = self.points
        coef = self.coef
        centre = self.centre
        if points is None and centre is not None:
            return lambda X: minus(X if kernel is None else kernel.features(X), centre) @ coef, self.constant
        if points is None or not coef.shape[0]:
            return lambda X: np.zeros((X.shape[0], *coef.shape[1:])), self.constant
        if kernel is None or kernel.takes_gram:
            return lambda X: self._combine(X[:, points]), self.constant
        gram = kernel._operator(points)
        constant = self.constant
        if gram.level:
            # K is nearly constant. That part is multiplied by Σcoef alone, where it cannot swamp the rest.
            total = coef.sum(axis=0)
            constant = constant + gram.level * np.where(abs(total) <= CANCELLED * abs(coef).sum(axis=0), 0, total)
            gram = gram.reduced()
        return partial(self._kernel_sums, gram), constant

    def _kernel_sums(self, gram: ComputedGram, X: Matrix) -> Floats:
        count = X.shape[0]
        if count < FEWEST_LANES or count * self.coef.shape[0] <= ONE_TILE * len(self._runs):
            return self._combine(gram.values(X))
        parts = (gram.compiled() if self.compiled else gram).sums(X, [(run, coef) for run, _, coef in self._runs])
        sums = np.zeros((math.prod(self.coef.shape[1:]), count))
        with own_threads():
            for (_, functions, _), part in zip(self._runs, parts, strict=True):
                sums[functions] += part.T
        return sums.T.reshape(count, *self.coef.shape[1:])

    def _combine(self, values: Matrix) -> Floats:
        """values @ coef. SciPy is far quicker with the sparse matrix on the left."""
        result = values @ self.coef if isinstance(self.coef, np.ndarray) else (self._by_function @ values.T).T
        return result if isinstance(result, np.ndarray) else result.toarray()

    @cached_property
    def _by_function(self) -> Matrix:
        return self.coef.T.tocsr()

    @cached_property
    def _runs(self) -> list[tuple[Indices, Indices | slice, Floats]]:
        """Each run's points, the functions that use them, and those coefficients."""
        count = self.coef.shape[0]
        if isinstance(self.coef, np.ndarray):
            return [(np.arange(count), slice(None), self.coef.reshape(count, -1))]
        runs: list[tuple[Indices, Indices | slice, Floats]] = []
        for start, stop in pairwise([0, count] if self.runs is None else np.cumsum([0, *self.runs])):
            part = self.coef.tocsr()[start:stop]
            if len(functions := np.unique(part.indices)):
                runs.append((np.arange(start, stop), functions, part[:, functions].toarray()))
        return runs


def support_of(coef: Floats) -> Indices:
    """The rows with a coefficient other than zero."""
    return np.flatnonzero(coef if coef.ndim == 1 else coef.any(axis=1))
