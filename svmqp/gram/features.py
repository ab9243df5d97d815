"""A Gram matrix known through explicit features, K = XXᵀ, where w itself can be solved for."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from svmqp.gram import rows as row_tools
from svmqp.gram.expansion import Expansion
from svmqp.gram.operator import SUM_ERROR, UNIT, Gram
from svmqp.inputs import Floats, Indices, Matrix, dense

if TYPE_CHECKING:
    from svmqp.kernels.base import Kernel

# A row is wild if it is this many times as long as the typical one.
WILD_LENGTH = 16


class FeatureGram(Gram):
    """`features` are φ(X) − `centre`; φ is `kernel.features`, or the identity.

    An entry differs from that by at most `feature_error` times its size, plus its column's `centre_error`.
    """

    is_held = True

    def __init__(self, features: Matrix, centre: Floats | None = None, kernel: Kernel | None = None) -> None:
        self.features, self.kernel, self.feature_count = features, kernel, features.shape[1]
        self.centre = np.zeros(features.shape[1]) if centre is None else centre
        lifting_error = UNIT * kernel.feature_roundings if kernel else 0.0
        self.feature_error = UNIT + lifting_error
        self.centre_error = lifting_error * np.abs(self.centre)

    def compacted(self) -> FeatureGram:
        return FeatureGram(row_tools.centred(self.features, 0 * self.centre), self.centre, self.kernel)

    def centred(self) -> FeatureGram:
        if self.centre.any():
            return self
        centre = row_tools.centre_of(self.features)
        return FeatureGram(row_tools.centred(self.features, centre), centre, self.kernel)

    translated = centred

    def at_centre(self, coef: Floats, w: Floats) -> Any:
        return self.centre @ w if len(w) else self.features @ self.centre @ coef

    def centre_size(self, coef: Floats, w: Floats) -> float:
        return float(np.abs(self.centre) @ np.abs(w))

    def centre_vector(self, w: Floats) -> Floats:
        return self.centre

    def at_rows(self, coef: Floats, w: Floats) -> Floats:
        return np.asarray(self.features @ w)

    def diagonal_at(self, kernel: Kernel, X: Matrix) -> Floats:
        return row_tools.squared_norms(row_tools.minus(kernel.features(X), self.centre))

    def root(self, rows: Indices | None = None) -> Matrix:
        return self.features if rows is None else self.features[rows]

    def of_means(self, means: Any) -> Matrix:
        return means @ self.features

    @property
    def size(self) -> int:
        return int(self.features.shape[0])

    @cached_property
    def diagonal(self) -> Floats:  # type: ignore[override]
        return row_tools.squared_norms(self.features)

    @cached_property
    def magnitude(self) -> Floats:  # type: ignore[override]
        return np.sqrt(self.diagonal)

    def block(self, rows: Indices, cols: Indices) -> Floats:
        left = self.features[rows]
        return np.ascontiguousarray(dense(left @ (left if rows is cols else self.features[cols]).T))

    def weights(self, cols: Indices, coef: Floats) -> Floats:
        """Σ coef · φ over the rows `cols`."""
        if 4 * len(cols) < self.size:
            return np.asarray(coef @ self.features[cols])
        return np.asarray(np.bincount(cols, coef, self.size) @ self.features)

    def precise_weights(self, coef: Floats) -> tuple[Floats, Floats]:
        """Σ coef · features over all rows, and a proven bound on each column's error."""
        support = np.flatnonzero(coef)
        X, coef = self.features[support], coef[support]
        roundings = row_tools.SUMMED_ROWS + 2 if isinstance(X, np.ndarray) else 3
        return row_tools.blocked_sum(coef, X), roundings * UNIT * (np.abs(coef) @ abs(X))

    def product(self, cols: Indices, coef: Floats, rows: Indices | None = None) -> Floats:
        values: Floats = self.features @ row_tools.blocked_sum(coef, self.features[cols])
        return values if rows is None else values[rows]

    def product_error(self, cols: Indices, coef: Floats) -> Floats:
        sizes, lengths = np.abs(coef), self.magnitude
        errors = self.feature_error * lengths + np.linalg.norm(self.centre_error)
        arithmetic = ((row_tools.nonzeros(self.features) + 1) * UNIT + SUM_ERROR) * lengths
        return np.asarray((arithmetic + errors) * ((lengths + errors)[cols] @ sizes) + lengths * (errors[cols] @ sizes))

    def expansion(self, coef: Floats) -> Expansion:
        return Expansion.of_weights(self.features.T @ coef, self.centre, self.kernel)

    def _absolute_parts(self) -> Iterator[tuple[slice, Matrix]]:
        """|features|, which bounds the rounding in products with them. Dense rows come a few at a time."""
        X = self.features
        if isinstance(X, np.ndarray):
            return (
                (span, np.abs(X[span])) for span in row_tools.spans(len(X), 1 + row_tools.CACHE_ENTRIES // X.shape[1])
            )
        return iter([(slice(None), self._sparse_absolute)])

    @cached_property
    def _sparse_absolute(self) -> Matrix:
        X = self.features
        return X if X.data.min(initial=0) == 0 else sparse.csr_array((np.abs(X.data), X.indices, X.indptr), X.shape)

    def absolute_values(self, w: Floats) -> Floats:
        """|φ|·|w| at each row."""
        return np.concatenate([part @ np.abs(w) for _, part in self._absolute_parts()])

    def absolute_weights(self, coef: Floats) -> Floats:
        """Σ |coef|·|φ| over all rows."""
        return np.asarray(sum(np.abs(coef[span]) @ part for span, part in self._absolute_parts()))

    @cached_property
    def column_sizes(self) -> Floats:
        """Each feature's mean size, with any wild row scaled down first."""
        lengths = self.magnitude
        longest = WILD_LENGTH * float(np.median(row_tools.sample(lengths[lengths > 0]))) if lengths.any() else 1.0
        return self.absolute_weights(longest / self.size / np.maximum(lengths, longest))

    def copy_share(self) -> float:
        return float(np.mean(np.diff(np.sort(row_tools.row_keys(self.features))) == 0))

    def first_copies(self) -> Indices:
        return self._first_copies

    @cached_property
    def _first_copies(self) -> Indices:
        return row_tools.first_copies(self.features)

    def take(self, rows: Indices) -> FeatureGram:
        return FeatureGram(self.features[rows], self.centre, self.kernel)
