"""The points as a declaration sees them: always through features, which for a kernel are a factor of K."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from svmqp.errors import TooLargeError
from svmqp.gram.operator import ROUNDING, Gram, factor
from svmqp.gram.rows import typical_squared_norm
from svmqp.inputs import Floats, Indices, Mask, Matrix, dense
from svmqp.qp.scales import typical

if TYPE_CHECKING:
    import cvxpy as cp

# The most feature values in a declaration. CVXPY and Clarabel need about 300 bytes for each.
DECLARED_ENTRIES = 10_000_000
# A dense factor with fewer columns than this share of its rows makes a faster dual than the Gram matrix.
LOW_RANK_SHARE = 0.2
# With this few features the factor costs nothing, and it keeps the digits that squaring would lose.
FEW_FEATURES = 32


def require_declarable(size: int, remedy: str) -> None:
    if size > DECLARED_ENTRIES:
        raise TooLargeError(
            f"this declaration would hold {size:,} feature values, and the limit is {DECLARED_ENTRIES:,}. {remedy}",
            size=size,
            limit=DECLARED_ENTRIES,
            unit="feature values",
        )


def geometry_of(gram: Gram) -> Geometry:
    return (Geometry if gram.feature_count < np.inf else KernelGeometry).of(gram)


@dataclass(frozen=True, eq=False)
class Geometry:
    """For explicit features."""

    features: Matrix

    @classmethod
    def of(cls, gram: Gram) -> Self:
        features = gram.root()
        require_declarable(
            features.size,
            'A stock model can use solve(problem) or solver="newton", and cross_check(problem), which aggregates the '
            "rows first. Any other needs fewer rows.",
        )
        return cls(features)

    @property
    def X(self) -> Matrix:
        """The points as `Problem.on_points` takes them."""
        return self.features

    def matrix(self) -> Floats:
        return dense(self.features @ self.features.T)

    def take(self, rows: Indices, scale: float) -> Self:
        """Some of the points, with their features divided by `scale`."""
        return type(self)(self.features[rows] / scale)

    def typical_diagonal(self, rows: Mask) -> float:
        return typical_squared_norm(self.features[rows])

    def explicit(self, w: Floats) -> Floats:
        """A declaration's w in the kernel's explicit features. It is empty if those were not used."""
        return w

    def squared_norm(self, alpha: cp.Expression, signs: Floats | None = None) -> cp.Expression:
        """‖Σ αᵢyᵢφ(xᵢ)‖² = Σᵢⱼ αᵢαⱼyᵢyⱼKᵢⱼ, where y is `signs` or else 1."""
        import cvxpy as cp

        rows, width = self.features.shape
        entries = self.features.size  # for a sparse matrix, the stored ones
        if width <= FEW_FEATURES or entries <= LOW_RANK_SHARE * rows**2:
            return cp.sum_squares(self.features.T @ (alpha if signs is None else cp.multiply(signs, alpha)))
        K = self.matrix()
        # The problem has tested definiteness already, and CVXPY's own test rejects valid matrices.
        return cp.quad_form(alpha, cp.psd_wrap(K if signs is None else K * np.outer(signs, signs)))


@dataclass(frozen=True, eq=False)
class KernelGeometry(Geometry):
    """`features` is a pivoted Cholesky factor of `K`."""

    K: Floats

    @classmethod
    def of(cls, gram: Gram) -> Self:
        # A narrow kernel's entries are mostly below its rounding. As zeros, they leave the solver a sparse problem.
        L, lengths = factor(K := gram.whole()), np.sqrt(np.abs(K.diagonal()))[:, None]
        L[np.abs(L) < ROUNDING * lengths] = 0
        return cls(L, np.where(np.abs(K) < ROUNDING * lengths * lengths.T, 0, K))

    @property
    def X(self) -> Matrix:
        return self.K

    def matrix(self) -> Floats:
        return self.K

    def take(self, rows: Indices, scale: float) -> Self:
        return type(self)(self.features[rows] / scale, self.K[np.ix_(rows, rows)] / scale**2)

    def typical_diagonal(self, rows: Mask) -> float:
        return float(typical(self.K.diagonal()[rows])[0])

    def explicit(self, w: Floats) -> Floats:
        return w[:0]
