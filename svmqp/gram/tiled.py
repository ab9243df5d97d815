"""The Gram matrix of a kernel given by a formula, computed from the points on demand."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from svmqp.errors import InputError
from svmqp.gram import rows as row_tools
from svmqp.gram.definiteness import examine
from svmqp.gram.operator import ROUNDING, Definiteness, Expansion, Gram, support_of
from svmqp.gram.tiles import FAR, Link, Points, Tiles, spans
from svmqp.inputs import LARGEST_VALUE, Floats, Indices, Matrix, dense

# New points are centred this many rows at a time, so that prediction needs no second copy of them.
CHUNK_ROWS = 1 << 14
# float32 leaves an error of about 1e-7 · γ‖x‖² in an RBF value; this keeps it near 1e-5.
SINGLE_PRECISION_REACH = 256.0
# Kernel values within this range, and their squares, are normal float32 numbers.
SINGLE_PRECISION_RANGE = 1e12
# With this many stored values a point, reading a kernel value from memory beats computing it.
COSTLY_ENTRIES = 128


@dataclass(frozen=True, eq=False)
class KernelSum:
    """x ↦ Σ coefᵢ K(xᵢ, x) over the support vectors."""

    tiles: Tiles
    centre: Floats
    support: Points
    coef: Floats

    def __call__(self, X: Matrix) -> Floats:
        if X.shape[0] > CHUNK_ROWS:
            return np.concatenate([self(X[span]) for span in spans(X.shape[0], CHUNK_ROWS)])
        points = self.tiles.points(row_tools.centred(X, self.centre))
        rows, cols = np.arange(X.shape[0]), np.arange(len(self.coef))
        return self.tiles.product(points, rows, self.support, cols, self.coef)


class TiledGram(Gram):
    def __init__(self, X: Matrix, tiles: Tiles) -> None:
        self.tiles = tiles
        self.strictly_definite = tiles.link is Link.EXP
        self.centre = row_tools.centre_of(X) if self.strictly_definite else np.zeros(X.shape[1])
        self.points = tiles.points(row_tools.centred(X, self.centre))
        if isinstance(X, np.ndarray) and tiles.reaches_far(self.points):
            self.points = Points(dense(self.points.X), self.points.shift)  # only the dense loop can subtract
        self.is_costly = self.points.X.size >= COSTLY_ENTRIES * X.shape[0]
        self.diagonal = self.magnitude = np.ones(X.shape[0])
        if not self.strictly_definite:
            inner = tiles.scale * row_tools.squared_norms(self.points.X)
            if tiles.link is Link.POWER:
                self.magnitude = _power_bound(inner + abs(tiles.constant), tiles.degree)
            self.diagonal = tiles.apply_link(inner + tiles.constant)

    def block(self, rows: Indices, cols: Indices) -> Floats:
        return self.tiles.block(self.points, rows, self.points, cols)

    def write_rows(self, rows: Indices, out: Floats) -> None:
        self.tiles.block(self.points, rows, self.points, np.arange(self.size), out)

    def product(self, cols: Indices, coef: Floats, rows: Indices | None = None) -> Floats:
        rows = np.arange(self.size) if rows is None else rows
        return self.tiles.product(self.points, rows, self.points, cols, coef)

    def expansion(self, coef: Floats) -> Expansion:
        support = support_of(coef)
        return KernelSum(self.tiles, self.centre, self.points[support], coef[support])

    def noise(self, cols: Indices, coef: Floats) -> Floats:
        if not self.strictly_definite:
            return self.tiles.degree * super().noise(cols, coef)
        # Each exponent also errs in proportion to γ‖x‖², with signs that differ from term to term.
        reach = np.minimum(-self.points.shift, FAR)
        return ROUNDING * (np.abs(coef).sum() + np.sqrt(coef @ coef) * reach)  # type: ignore[no-any-return]

    @cached_property
    def definiteness(self) -> Definiteness:
        return examine(self)

    def first_copies(self) -> Indices:
        return row_tools.first_copies(self.points.X)

    def compiled(self) -> Gram:
        from svmqp.gram.compiled import CompiledTiles

        result = copy.copy(self)
        result.tiles = CompiledTiles(**vars(self.tiles))
        return result

    def rough(self) -> Gram:
        if self.strictly_definite:
            # Outliers have few neighbours, so their errors matter little.
            suits = np.count_nonzero(self.points.shift < -SINGLE_PRECISION_REACH) <= self.size // 100
        else:
            suits = 1 / SINGLE_PRECISION_RANGE < self.magnitude.max() ** 2 < SINGLE_PRECISION_RANGE
        if not suits or not 1 / SINGLE_PRECISION_RANGE < self.tiles.scale < SINGLE_PRECISION_RANGE:
            return self
        result = copy.copy(self)
        result.points = self.points.astype(np.float32)
        return result


def _power_bound(inner: Floats, degree: int) -> Floats:
    require_no_overflow(inner, degree)
    return inner ** (degree / 2)


def require_no_overflow(inner: Floats, degree: int) -> None:
    if inner.max() > LARGEST_VALUE ** (2 / degree):
        raise InputError(
            f"the polynomial kernel of degree {degree} overflows at row {inner.argmax()}. "
            "Rescale the features, or lower gamma or the degree.",
            cause="overflow",
            rows=(int(inner.argmax()),),
        )
