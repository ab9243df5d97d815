"""Gram matrices whose values come from the user: as a matrix, or from a function."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from svmqp.errors import InputError
from svmqp.gram import definiteness
from svmqp.gram.operator import DENSE_ROWS, Definiteness, Expansion, Gram, support_of
from svmqp.gram.tiles import spans
from svmqp.inputs import Floats, Indices, Matrix

Function = Callable[[Matrix, Matrix], Floats]
# A user's kernel function is asked for at most this many values at a time (32 MB).
CALL_ENTRIES = 1 << 22
# A function's diagonal is read from squares of this side, and a matrix's rows this many values at a time.
SQUARE_SIDE, CHUNK_ENTRIES = 128, 1 << 16
# Asymmetry that rounding explains, relative to the diagonal: half the digits of the matrix's precision.
DOUBLE_ASYMMETRY, SINGLE_ASYMMETRY = 1e-8, 1e-4


@dataclass(frozen=True, eq=False)
class ColumnSum:
    """Maps rows of kernel values against all training points to Σ coefᵢ K(xᵢ, ·)."""

    coef: Floats

    def __call__(self, X: Matrix) -> Floats:
        return np.asarray(X @ self.coef)


@dataclass(frozen=True, eq=False)
class FunctionSum:
    """x ↦ Σ coefᵢ function(x, xᵢ)."""

    function: Function
    support: Matrix
    coef: Floats

    def __call__(self, X: Matrix) -> Floats:
        if not len(self.coef):
            return np.zeros((X.shape[0], *self.coef.shape[1:]))
        chunks = spans(X.shape[0], 1 + CALL_ENTRIES // len(self.coef))
        return np.concatenate([self.function(X[chunk], self.support) @ self.coef for chunk in chunks])


class StoredGram(Gram):
    """A symmetric matrix held whole. `source` makes the expansion, if new points are not kernel values."""

    def __init__(self, K: Floats, source: Callable[[Floats], Expansion] = ColumnSum) -> None:
        self.K, self.source = K, source
        self.diagonal = K.diagonal().copy()
        self.magnitude = np.sqrt(np.abs(self.diagonal))

    def block(self, rows: Indices, cols: Indices) -> Floats:
        return self.K[rows[:, None], cols]

    def product(self, cols: Indices, coef: Floats, rows: Indices | None = None) -> Floats:
        if 3 * len(cols) > self.size:
            values = self.K @ np.bincount(cols, coef, self.size)
        else:
            values = np.zeros(self.size)
            for chunk in spans(len(cols), 1 + CHUNK_ENTRIES // self.size):
                values += coef[chunk] @ self.K[cols[chunk]]
        return values if rows is None else values[rows]

    def expansion(self, coef: Floats) -> Expansion:
        return self.source(coef)

    @cached_property
    def definiteness(self) -> Definiteness:
        return definiteness.examine(self)

    def whole(self) -> Floats:
        return self.K if self.size <= DENSE_ROWS else super().whole()

    def compiled(self) -> Gram:
        from svmqp.gram.cached import HeldGram

        return HeldGram(self, self.K)

    def repaired(self) -> StoredGram:
        """This matrix, clipped if it is indefinite only through rounding to float32."""
        eigenvalue = self.definiteness.negative_eigenvalue
        if eigenvalue is None or not definiteness.is_single_precision_error(self.K, eigenvalue):
            return self
        # Rounding makes positive eigenvalues as large as the negative ones, and they mean as little.
        values, vectors = definiteness.positive_part(self.K, floor=-2 * eigenvalue)
        note = f"The Gram matrix was clipped: rounding to float32 had left an eigenvalue of {eigenvalue:.3g}."
        return clipped_gram(values, vectors, self.source, note)


def clipped_gram(
    values: Floats, vectors: Floats, source: Callable[[Floats], Expansion], note: str | None = None
) -> StoredGram:
    """VΛVᵀ. A new point's kernel values are projected on V, which gives the training rows the same values."""
    features = vectors * np.sqrt(values)
    gram = StoredGram(features @ features.T, lambda coef: source(vectors @ (vectors.T @ coef)))
    gram.definiteness = Definiteness(note=note)
    return gram


class FunctionGram(Gram):
    """A user's kernel function, called for one block at a time."""

    is_costly = True

    def __init__(self, X: Matrix, function: Function) -> None:
        self.X, self.function = X, function
        squares = (symmetrised(function(X[s], X[s]), s.start) for s in spans(X.shape[0], SQUARE_SIDE))
        self.diagonal = np.concatenate([square.diagonal().copy() for square in squares])
        self.magnitude = np.sqrt(np.abs(self.diagonal))

    def block(self, rows: Indices, cols: Indices) -> Floats:
        return self.function(self.X[rows], self.X[cols])

    def product(self, cols: Indices, coef: Floats, rows: Indices | None = None) -> Floats:
        return FunctionSum(self.function, self.X[cols], coef)(self.X if rows is None else self.X[rows])

    def expansion(self, coef: Floats) -> Expansion:
        return function_sum(self.function, self.X, coef)

    @cached_property
    def definiteness(self) -> Definiteness:
        return definiteness.examine(self)


def function_sum(function: Function, X: Matrix, coef: Floats) -> FunctionSum:
    support = support_of(coef)
    return FunctionSum(function, X[support], coef[support])


def symmetrised(K: Floats, first_row: int = 0) -> Floats:
    """K, with any asymmetry that rounding explains averaged out."""
    if K.shape[0] != K.shape[1]:
        raise InputError(
            f"a precomputed Gram matrix must be square, but X is {K.shape[0]} × {K.shape[1]}. "
            "Pass K[i, j] = K(xᵢ, xⱼ) for the training rows, or choose another kernel for raw features."
        )
    # Kv = Kᵀv for a random v shows symmetry to rounding, far sooner than comparing the entries would.
    probe, lengths = np.random.default_rng(0).uniform(1, 2, len(K)), np.sqrt(np.abs(K.diagonal()))
    probe[::2] *= -1
    if (np.abs(K @ probe - probe @ K) <= definiteness.ENTRY_ERROR * np.linalg.norm(lengths) * lengths).all():
        return K
    difference = np.abs(K - K.T)
    allowed = SINGLE_ASYMMETRY if definiteness.is_single_precision(K) else DOUBLE_ASYMMETRY
    lengths = np.sqrt(np.abs(K.diagonal()) + allowed * np.abs(K).max())
    difference /= lengths * lengths[:, None]
    i, j = np.unravel_index(difference.argmax(), K.shape)
    if difference[i, j] > allowed:
        raise InputError(
            f"the Gram matrix is not symmetric: row {first_row + i}, column {first_row + j} is {K[i, j]:g}, "
            f"but its mirror image is {K[j, i]:g}. A kernel needs K(a, b) = K(b, a).",
            cause="asymmetry",
            rows=(int(first_row + i), int(first_row + j)),
        )
    mean = (K + K.T) / 2
    return mean.astype(np.float32).astype(np.float64) if allowed == SINGLE_ASYMMETRY else mean
