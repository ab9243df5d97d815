"""A Gram matrix known through explicit features, K = XXᵀ, where w itself can be solved for."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from svmqp.gram import rows as row_tools
from svmqp.gram.expansion import Expansion
from svmqp.gram.operator import ROUNDING, Gram
from svmqp.inputs import Floats, Indices, Matrix, dense

if TYPE_CHECKING:
    from svmqp.kernels.base import Kernel


class FeatureGram(Gram):
    """`features` are φ(X) − `centre`; φ is `kernel.features`, or the identity."""

    def __init__(self, features: Matrix, centre: Floats | None = None, kernel: Kernel | None = None) -> None:
        self.features, self.kernel = features, kernel
        self.centre = np.zeros(features.shape[1]) if centre is None else centre

    @property
    def lift(self) -> Callable[[Matrix], Matrix] | None:
        return None if self.kernel is None else self.kernel.features

    def compacted(self, centring: bool) -> FeatureGram:
        """The features in their fastest format and, with `centring`, moved to the origin."""
        centre = row_tools.centre_of(self.features) if centring else self.centre
        return FeatureGram(row_tools.centred(self.features, centre), centre, self.kernel)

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

    def noise_of(self, w: Floats) -> Floats:
        """The rounding error to expect in `features @ w`: Σ|xₖwₖ|, bounded with each column at its scale."""
        column_scales, row_lengths = self._scales
        return ROUNDING * float(np.linalg.norm(column_scales * w)) * row_lengths

    @property
    def column_sizes(self) -> Floats:
        """Each feature's root mean square."""
        return self._scales[0] / math.sqrt(self.size)

    @cached_property
    def _scales(self) -> tuple[Floats, Floats]:
        squares = row_tools.squared(self.features)
        columns = np.ones(self.size) @ squares
        inverse = np.divide(1, columns, out=np.zeros(len(columns)), where=columns > np.finfo(float).tiny)
        return np.sqrt(columns), np.sqrt(squares @ inverse)

    def first_copies(self) -> Indices:
        return self._first_copies

    @cached_property
    def _first_copies(self) -> Indices:
        return row_tools.first_copies(self.features)

    def take(self, rows: Indices) -> FeatureGram:
        return FeatureGram(self.features[rows], self.centre, self.kernel)
