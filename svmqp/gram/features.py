"""A Gram matrix known through explicit features, K = XXᵀ, where w itself can be solved for."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from svmqp.gram import rows as row_tools
from svmqp.gram.expansion import Expansion
from svmqp.gram.operator import Gram
from svmqp.inputs import Floats, Indices, Matrix, dense

if TYPE_CHECKING:
    from svmqp.kernels.base import Kernel

# A row is wild if it is this many times as long as the typical one.
WILD_LENGTH = 16


class FeatureGram(Gram):
    """`features` are φ(X) − `centre`; φ is `kernel.features`, or the identity."""

    def __init__(self, features: Matrix, centre: Floats | None = None, kernel: Kernel | None = None) -> None:
        self.features, self.kernel = features, kernel
        self.centre = np.zeros(features.shape[1]) if centre is None else centre

    def compacted(self) -> FeatureGram:
        return FeatureGram(row_tools.centred(self.features, 0 * self.centre), self.centre, self.kernel)

    def centred(self) -> FeatureGram:
        centre = row_tools.centre_of(self.features)
        return FeatureGram(row_tools.centred(self.features, centre), self.centre + centre, self.kernel)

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

    def product(self, cols: Indices, coef: Floats, rows: Indices | None = None) -> Floats:
        values: Floats = self.features @ self.weights(cols, coef)
        return values if rows is None else values[rows]

    def expansion(self, coef: Floats) -> Expansion:
        return self.hyperplane(self.features.T @ coef)

    def hyperplane(self, w: Floats) -> Expansion:
        return Expansion.of_weights(w, self.centre, self.kernel)

    @cached_property
    def absolute(self) -> Matrix:
        """|features|, which bounds the rounding in products with them."""
        return abs(self.features)

    @cached_property
    def column_sizes(self) -> Floats:
        """Each feature's mean size, with any wild row scaled down first."""
        lengths = self.magnitude
        longest = WILD_LENGTH * float(np.median(row_tools.sample(lengths[lengths > 0]))) if lengths.any() else 1.0
        return np.asarray((longest / self.size / np.maximum(lengths, longest)) @ self.absolute)

    def first_copies(self) -> Indices:
        return self._first_copies

    @cached_property
    def _first_copies(self) -> Indices:
        return row_tools.first_copies(self.features)

    def take(self, rows: Indices) -> FeatureGram:
        return FeatureGram(self.features[rows], self.centre, self.kernel)
