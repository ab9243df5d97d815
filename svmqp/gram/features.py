"""A Gram matrix known through explicit features, K = XXᵀ, where w itself can be solved for."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from svmqp.gram import rows as row_tools
from svmqp.gram.operator import ROUNDING, Expansion, Gram
from svmqp.gram.tiles import spans
from svmqp.inputs import Floats, Indices, Matrix, dense

Lift = Callable[[Matrix], Matrix]
# New points are lifted and centred this many values at a time, which stays in cache.
CHUNK_ENTRIES = 1 << 17


@dataclass(frozen=True, eq=False)
class Hyperplane:
    """x ↦ (φ(x) − centre)·w. Subtracting first keeps the digits of data far from the origin."""

    w: Floats
    centre: Floats
    lift: Lift | None = None

    def __call__(self, X: Matrix) -> Floats:
        if self.lift is None and not self.centre.any():
            return np.asarray(X @ self.w)
        width = len(self.w) if self.lift or isinstance(X, np.ndarray) else np.count_nonzero(self.centre)
        step = 1 + CHUNK_ENTRIES // int(width)
        chunks = (X[span] for span in spans(X.shape[0], step))
        lifted = chunks if self.lift is None else map(self.lift, chunks)
        return np.concatenate([row_tools.minus(chunk, self.centre) @ self.w for chunk in lifted])


class FeatureGram(Gram):
    """`features` are φ(X) − `centre`; φ is `lift`, or the identity."""

    def __init__(self, features: Matrix, centre: Floats | None = None, lift: Lift | None = None) -> None:
        self.features, self.lift = features, lift
        self.centre = np.zeros(features.shape[1]) if centre is None else centre

    def compacted(self, centring: bool) -> FeatureGram:
        """The features in their fastest format and, with `centring`, moved to the origin."""
        centre = row_tools.centre_of(self.features) if centring else self.centre
        return FeatureGram(row_tools.centred(self.features, centre), centre, self.lift)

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

    def hyperplane(self, w: Floats) -> Hyperplane:
        return Hyperplane(w, self.centre, self.lift)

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
        return FeatureGram(self.features[rows], self.centre, self.lift)
