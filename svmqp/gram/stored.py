"""Gram matrices held whole: the user's own, or one that has been repaired."""

from __future__ import annotations

import copy
from functools import cached_property
from typing import Self

import numpy as np

from svmqp.errors import InputError
from svmqp.gram.backends import NUMPY, fastest_backend
from svmqp.gram.centred import centred_if_definite
from svmqp.gram.definiteness import (
    ENTRY_ERROR,
    TestedGram,
    is_single_precision,
    lengths_of,
    negative_eigenvalue,
    positive_part,
)
from svmqp.gram.expansion import Expansion, support_of
from svmqp.gram.operator import DENSE_ROWS, STRIP_ENTRIES, SUM_ERROR, Definiteness, Gram
from svmqp.gram.precise import as_pair, precise_sums
from svmqp.gram.rows import sample, spans
from svmqp.inputs import Floats, Indices

# Asymmetry that rounding explains, relative to the rows' scales: half the digits of the matrix's precision.
DOUBLE_ASYMMETRY, SINGLE_ASYMMETRY = 1e-8, 1e-4
# A distance is the root of a rounded square, so a short one errs by this much more.
DISTANCE_ERROR = 100


class StoredGram(TestedGram):
    """A symmetric matrix. `source` makes the expansion, if new points are not kernel values."""

    is_held = True

    def __init__(self, K: Floats, definiteness: Definiteness | None = None, source: Gram | None = None) -> None:
        self.K, self.known, self.source, self.backend = K, definiteness, source, NUMPY
        self.diagonal = K.diagonal().copy()

    @cached_property
    def magnitude(self) -> Floats:  # type: ignore[override]
        return self.bounds()

    def block(self, rows: Indices, cols: Indices) -> Floats:
        return self.backend.pick(self.K, rows, cols)

    def plain_block(self, rows: Indices, cols: Indices) -> Floats:
        # Products add up whole rows, and the user's K may be symmetric only to rounding.
        return self.K[cols[:, None], rows].T

    def strip(self, span: slice) -> Floats:
        return self.K[span, : span.stop]

    def product(self, cols: Indices, coef: Floats, rows: Indices | None = None) -> Floats:
        values = self.backend.combine(self.K, cols, coef)
        return values if rows is None else values[rows]

    def product_error(self, cols: Indices, coef: Floats) -> Floats:
        return supplied_error(self, cols, coef)

    def precise_product(self, cols: Indices, coef: Floats, rows: Indices) -> tuple[Floats, Floats]:
        return precise_sums(lambda span: as_pair(self.plain_block(rows[span], cols)), len(rows), coef)

    def expansion(self, coef: Floats) -> Expansion:
        support = support_of(coef)
        return self.source.expansion(coef) if self.source else Expansion(None, support, coef[support])

    def whole(self) -> Floats:
        return self.K if self.size <= DENSE_ROWS else super().whole()

    def centred(self) -> Gram:
        return centred_if_definite(self)

    def compiled(self) -> Self:
        result = copy.copy(self)
        result.backend = fastest_backend()
        return result

    def repaired(self) -> StoredGram:
        """This matrix, clipped if it is indefinite only through rounding to float32."""
        eigenvalue = self.definiteness.negative_eigenvalue
        if eigenvalue is None or self.size > DENSE_ROWS or not is_single_precision(self.K):
            return self
        if negative_eigenvalue(self.K, is_rounded=True) is not None:
            return self
        lengths = lengths_of(self.diagonal)
        # Rounding makes positive eigenvalues as large as the negative ones, and they mean as little.
        values, vectors = positive_part(self.K / lengths / lengths[:, None], margin=2)
        note = f"The Gram matrix was clipped: rounding to float32 had left an eigenvalue of {eigenvalue:.3g}."
        return ClippedGram(values, vectors, lengths, self.source, note)


class ClippedGram(StoredGram):
    """DVΛVᵀD, for D = diag(lengths).

    A new point's kernel values are projected on V, which gives the training rows the same values.
    """

    def __init__(
        self, values: Floats, vectors: Floats, lengths: Floats, source: Gram | None, note: str | None = None
    ) -> None:
        self.vectors, self.lengths = vectors, lengths
        features = lengths[:, None] * vectors * np.sqrt(values)
        super().__init__(features @ features.T, Definiteness(note=note), source)

    def expansion(self, coef: Floats) -> Expansion:
        return super().expansion(((coef.T * self.lengths) @ self.vectors @ self.vectors.T / self.lengths).T)


def supplied_error(gram: Gram, cols: Indices, coef: Floats, entry_error: float = 0.0) -> Floats:
    """`product_error` for supplied values. The tests of definiteness have shown that these lengths bound them."""
    lengths = lengths_of(gram.magnitude**2)
    return (SUM_ERROR + entry_error) * float(lengths[cols] @ np.abs(coef)) * lengths


def symmetrised(K: Floats, first_row: int = 0) -> Floats:
    """K, with any asymmetry that rounding explains averaged out."""
    if K.shape[0] != K.shape[1]:
        raise InputError(
            f"a precomputed Gram matrix must be square, but X is {K.shape[0]} × {K.shape[1]}. "
            "Pass K[i, j] = K(xᵢ, xⱼ) for the training rows, or choose another kernel for raw features."
        )
    # Kv = Kᵀv for a random v shows symmetry to rounding, far sooner than comparing the entries would.
    diagonal, probe = np.abs(K.diagonal()), np.random.default_rng(0).uniform(1, 2, len(K))
    lengths = lengths_of(diagonal)
    probe[::2] *= -1
    probe /= lengths
    if (np.abs(K @ probe - probe @ K) <= ENTRY_ERROR * np.sqrt(len(K)) * lengths).all():
        return K
    # Where the diagonal does not bound the entries, as in a matrix of distances, a typical entry gives the scale.
    typical = np.median(np.abs(sample(K.T)), axis=0)
    lengths = lengths_of(np.where(typical > diagonal, DISTANCE_ERROR * typical, diagonal))
    allowed = SINGLE_ASYMMETRY if is_single_precision(K) else DOUBLE_ASYMMETRY
    result = np.empty_like(K)
    for part in spans(len(K), 1 + STRIP_ENTRIES // len(K)):
        strip, mirror = K[part], K[:, part].T
        excess = np.abs(strip - mirror) / (lengths[part, None] * lengths + np.minimum(np.abs(strip), np.abs(mirror)))
        if excess.max() > allowed:
            i, j = np.unravel_index(excess.argmax(), excess.shape)
            raise InputError(
                f"the Gram matrix is not symmetric: row {first_row + part.start + i}, column {first_row + j} is "
                f"{strip[i, j]:.10g}, but its mirror image is {mirror[i, j]:.10g}. A kernel needs K(a, b) = K(b, a).",
                cause="asymmetry",
                rows=(int(first_row + part.start + i), int(first_row + j)),
            )
        mean = (strip + mirror) / 2
        result[part] = mean.astype(np.float32) if allowed == SINGLE_ASYMMETRY else mean
    return result
