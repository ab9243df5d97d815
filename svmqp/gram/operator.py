"""The Gram matrix of the training rows as an operator, so that no caller needs all n × n entries."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from svmqp.errors import TooLargeError
from svmqp.gram.rows import spans
from svmqp.gram.tiles import Backend, fastest_backend
from svmqp.inputs import Floats, Indices, Matrix

if TYPE_CHECKING:
    from svmqp.gram.computed import Kernel
    from svmqp.gram.expansion import Expansion

# The unit roundoff u: one float64 operation errs by at most this share of its result, barring underflow.
UNIT = 2.0**-53
# Every back end sums coef·K to within this share of Σ|coef·K|, however many terms there are. The worst of them
# makes 18 roundings, which leaves room for one more addition and for the terms in u².
SUM_ERROR = 20 * UNIT
# The relative error that we allow one float64 inner product: a few units in the last place.
ROUNDING = 4 * float(np.finfo(np.float64).eps)
# Roundings of either sign cancel, so an error is seldom more than this share of its worst case.
USUAL_SHARE = 1 / 32
# The most rows for which a whole Gram matrix is built. Clarabel needs about 2 GB and a minute at this size.
DENSE_ROWS = 4000
# From this many multiplications, reading a kernel value from memory beats computing it.
COSTLY_WORK = 128
# A matrix that is never held whole is gone through this many entries at a time (8 MB).
STRIP_ENTRIES = 1 << 20


@dataclass(frozen=True)
class Definiteness:
    """`negative_eigenvalue` is None for a PSD matrix, and else an upper bound on the lowest eigenvalue.

    `is_assumed` says that the matrix was too large to test whole. `note` then says what was tested.
    `is_unfinished` says that time ran out first, and then nothing is certified.
    """

    negative_eigenvalue: float | None = None
    note: str | None = None
    is_assumed: bool = False
    is_unfinished: bool = False


class Gram(ABC):
    """Kᵢⱼ = φᵢ·φⱼ on the training rows.

    Some methods take w = Σ coef·φ both ways: as `coef`, with one entry a row, and as `w` itself, which is empty
    unless the features are explicit.
    """

    diagonal: Floats
    # Distinct points have independent features, as with the RBF kernel.
    strictly_definite: bool
    # About how many multiplications an entry takes, if it is computed from the points.
    work: int
    # Whether the entries, or features that give them, are in memory.
    is_held: bool
    # How many explicit features it is known through.
    feature_count: float = math.inf

    @property
    def size(self) -> int:
        return len(self.diagonal)

    @cached_property
    def magnitude(self) -> Floats:
        """|Kᵢⱼ| ≤ magnitudeᵢ · magnitudeⱼ. In a semidefinite matrix the diagonal gives it."""
        return np.sqrt(np.abs(self.diagonal))

    @property
    def is_costly(self) -> bool:
        """Whether an entry takes longer to compute than to read from memory."""
        return self.work >= COSTLY_WORK

    @abstractmethod
    def block(self, rows: Indices, cols: Indices) -> Floats:
        """K[rows, cols], as a new array."""

    @abstractmethod
    def product(self, cols: Indices, coef: Floats, rows: Indices | None = None) -> Floats:
        """K[rows, cols] @ coef, for all rows by default. `cols` may repeat."""

    @abstractmethod
    def product_error(self, cols: Indices, coef: Floats) -> Floats:
        """For each row, a proven bound on the error of `product(cols, coef)`, in O(n). `approximate()` has none.

        It is at least Σⱼ |coefⱼ| (|blockᵢⱼ − Kᵢⱼ| + SUM_ERROR·|Kᵢⱼ|), where K is the kernel's definition on the
        float64 points and parameters, or the values that were supplied. The analysis is the standard one, without
        underflow (Higham, "Accuracy and Stability of Numerical Algorithms", 2002).
        """

    @property
    @abstractmethod
    def diagonal_error(self) -> Floats:
        """A proven bound on the error of each entry of `diagonal`."""

    def precise_product(self, cols: Indices, coef: Floats, rows: Indices) -> tuple[Floats, Floats]:
        """`product` on some rows, with five or more further digits where that can be done, and its proven error."""
        return self.product(cols, coef, rows), self.product_error(cols, coef)[rows]

    @abstractmethod
    def expansion(self, coef: Floats) -> Expansion:
        """The function Σ coefᵢ K(xᵢ, ·). `coef` has one entry a row, or one column a function."""

    @abstractmethod
    def first_copies(self) -> Indices:
        """For each row, the first row known to be the same point."""

    @property
    @abstractmethod
    def definiteness(self) -> Definiteness: ...

    def definiteness_on(self, rows: Indices) -> Definiteness:
        """`definiteness`, after a further test of these rows' block wherever it was only assumed."""
        return self.definiteness

    def noise(self, cols: Indices, coef: Floats) -> Floats:
        """The rounding error to expect in each row of `product(cols, coef)`, where solvers stop. It is no bound."""
        summing = ROUNDING * float(self.magnitude[cols] @ np.abs(coef)) * self.magnitude
        return summing + USUAL_SHARE * self.product_error(cols, coef)

    def compacted(self) -> Gram:
        """The same matrix, in the format that solves fastest."""
        return self

    def centred(self) -> Gram:
        """The Gram matrix of the features less a centre, where that keeps digits. With Σβ = 0 only b changes."""
        return self

    def translated(self) -> Gram:
        """`centred`, but only where the centre is a vector that can be written out."""
        return self

    def at_centre(self, coef: Floats, w: Floats) -> Floats | float:
        """w·centre: what centring took out of every value of f. Any further axis counts functions."""
        return 0.0

    def centre_size(self, coef: Floats, w: Floats) -> float:
        """The size of the terms that are summed in `at_centre`."""
        return abs(float(self.at_centre(coef, w)))

    def centre_vector(self, w: Floats) -> Floats:
        """The centre, in the coordinates of this w."""
        return np.zeros(len(w))

    def at_rows(self, coef: Floats, w: Floats) -> Floats:
        """w·φ at each row."""
        support = np.flatnonzero(coef)
        return self.compiled().product(support, coef[support])

    def diagonal_at(self, kernel: Kernel, X: Matrix) -> Floats:
        """`diagonal`, for new points."""
        return kernel.diagonal(X)

    def root(self, rows: Indices | None = None) -> Matrix:
        """Features L with LLᵀ = K[rows, rows], for all rows by default."""
        return factor((self if rows is None else self.take(rows)).whole())

    def of_means(self, means: sparse.csr_array) -> Matrix:
        """Weighted means of the points, one for each row of the CSR `means`: as their Gram matrix, or as features."""
        gram = self.compiled()
        members = np.unique(means.indices).astype(np.intp)
        is_single = np.diff(means.indptr) == 1
        singles = means[is_single].indices.astype(np.intp)
        K = np.empty((len(is_single),) * 2)
        K[np.ix_(is_single, is_single)] = gram.block(singles, singles)
        for k in np.flatnonzero(~is_single):
            mean = means[[k]]
            K[k] = K[:, k] = means[:, members] @ gram.product(mean.indices.astype(np.intp), mean.data, members)
        return (K + K.T) / 2

    def lifted(self) -> Gram:
        """The same matrix on the kernel's explicit features. `kernels.base.can_lift` says whether it has them."""
        return self

    def take(self, rows: Indices) -> Gram:
        """The Gram matrix of some of the rows."""
        return SubGram(self, rows)

    def on(self, backend: Backend) -> Self:
        """The same matrix, with its kernel values from this back end."""
        return self

    def compiled(self) -> Self:
        """The same matrix, evaluated by compiled code where that is faster. It may import Numba."""
        return self.on(fastest_backend())

    def approximate(self) -> Self:
        """The same matrix to about six digits, where that is faster."""
        return self

    def _but(self, **changes: object) -> Self:
        result = object.__new__(type(self))
        vars(result).update(vars(self), **changes)
        return result

    def write_rows(self, rows: Indices, out: Floats) -> None:
        """out[:] = K[rows]."""
        for span in spans(len(rows), 1 + STRIP_ENTRIES // self.size):
            out[span] = self.block(rows[span], np.arange(self.size))

    def lines(self, span: slice) -> Floats:
        """K[span], only to be read."""
        rows = np.arange(self.size)
        return self.block(rows[span], rows)

    def whole(self) -> Floats:
        if self.size > DENSE_ROWS:
            raise TooLargeError(
                f"this needs the whole {self.size:,} × {self.size:,} Gram matrix, and the limit is "
                f'{DENSE_ROWS:,} rows. Use solve(problem) or solver="smo", which never hold it, '
                "and cross_check(problem), which aggregates the rows first.",
                size=self.size,
                limit=DENSE_ROWS,
                unit="rows",
            )
        rows = np.arange(self.size)
        return self.block(rows, rows)


class DerivedGram(Gram):
    """A matrix whose entries come from another's."""

    def __init__(self, parent: Gram) -> None:
        self.parent = parent
        self.strictly_definite = parent.strictly_definite
        self.is_held = parent.is_held
        self.work = parent.work

    def on(self, backend: Backend) -> Self:
        return self._but(parent=self.parent.on(backend))

    def approximate(self) -> Self:
        return self._but(parent=self.parent.approximate())

    @property
    def definiteness(self) -> Definiteness:
        return self.parent.definiteness


class SubGram(DerivedGram):
    """Some rows of another Gram matrix, without a copy."""

    def __init__(self, parent: Gram, rows: Indices) -> None:
        super().__init__(parent)
        self.rows = rows
        self.diagonal = parent.diagonal[rows]
        self.magnitude = parent.magnitude[rows]

    def block(self, rows: Indices, cols: Indices) -> Floats:
        return self.parent.block(self.rows[rows], self.rows[cols])

    def product(self, cols: Indices, coef: Floats, rows: Indices | None = None) -> Floats:
        return self.parent.product(self.rows[cols], coef, self.rows if rows is None else self.rows[rows])

    def product_error(self, cols: Indices, coef: Floats) -> Floats:
        return self.parent.product_error(self.rows[cols], coef)[self.rows]

    def precise_product(self, cols: Indices, coef: Floats, rows: Indices) -> tuple[Floats, Floats]:
        return self.parent.precise_product(self.rows[cols], coef, self.rows[rows])

    @property
    def diagonal_error(self) -> Floats:
        return self.parent.diagonal_error[self.rows]

    def expansion(self, coef: Floats) -> Expansion:
        return self.parent.expansion(self._on_parent(coef))

    def at_centre(self, coef: Floats, w: Floats) -> Floats | float:
        return self.parent.at_centre(self._on_parent(coef), w)

    def _on_parent(self, coef: Floats) -> Floats:
        every = np.zeros((self.parent.size, *coef.shape[1:]))
        np.add.at(every, self.rows, coef)
        return every

    def first_copies(self) -> Indices:
        _, first, kinds = np.unique(self.parent.first_copies()[self.rows], return_index=True, return_inverse=True)
        return first[kinds]

    def definiteness_on(self, rows: Indices) -> Definiteness:
        return self.parent.definiteness_on(self.rows[rows])


def factor(K: Floats) -> Floats:
    """Features L with K = LLᵀ and as few columns as K's numerical rank, by pivoted Cholesky."""
    # On a unit diagonal, a point of small norm keeps its digits beside a point of large norm.
    lengths = np.sqrt(np.maximum(K.diagonal(), 0))
    inverse = np.divide(1, lengths, out=np.zeros(len(K)), where=lengths > 0)
    scaled = K * inverse * inverse[:, None]
    triangle, order, rank, _ = lapack.dpstrf(scaled.T, tol=len(K) * ROUNDING, lower=1, overwrite_a=1)
    features = np.zeros((len(K), max(rank, 1)))
    features[order - 1, :rank] = np.tril(triangle[:, :rank])
    return features * lengths[:, None]
