"""Gram matrices that are in memory: as explicit features, whole, or as the rows that have been needed so far."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy import linalg, sparse

from svmqp.errors import InputError
from svmqp.gram import precise
from svmqp.gram import rows as row_tools
from svmqp.gram.centred import centred_if_definite
from svmqp.gram.definiteness import TestedGram, is_single_precision, lengths_of, negative_eigenvalue
from svmqp.gram.expansion import Expansion, support_of
from svmqp.gram.operator import DENSE_ROWS, ROUNDING, SUM_ERROR, UNIT, Definiteness, Gram, SubGram
from svmqp.gram.tiles import NUMPY, Backend, fastest_backend
from svmqp.inputs import Floats, Indices, Matrix, dense

if TYPE_CHECKING:
    from svmqp.gram.computed import Kernel

# A row is an outlier if it is this many times as long as the typical one.
OUTLIER_LENGTH = 16
# A matrix that is symmetric to this share of √(KᵢᵢKⱼⱼ) is used without a copy, and stands for its symmetric part.
KEPT_ASYMMETRY = 32 * UNIT
# Asymmetry that rounding explains, relative to the rows' scales: half the digits of the matrix's precision.
DOUBLE_ASYMMETRY, SINGLE_ASYMMETRY = 1e-8, 1e-4
# A distance is the root of a rounded square, so a short one errs by this much more.
DISTANCE_ERROR = 100
# An asymmetry that is not clipped away may move f by this share of the margin plus f's own spread.
PREDICTION_ERROR = 1e-3
# That is tried on all the rows at once, and on this many alone.
SINGLE_CALLS = 8

# Makes the function Σ coef·K(xᵢ, ·) from the coefficients.
Expander = Callable[[Floats], Expansion]


class FeatureGram(Gram):
    """`features` are φ(X) − `centre`; φ is `kernel.features`, or the identity.

    An entry differs from that by at most `feature_error` times its size, plus its column's `centre_error`.
    """

    is_held = True
    strictly_definite = False
    work = 0
    definiteness = Definiteness()

    def __init__(self, features: Matrix, centre: Floats | None = None, kernel: Kernel | None = None) -> None:
        self.features = features
        self.kernel = kernel
        self.feature_count = features.shape[1]
        self.centre = np.zeros(features.shape[1]) if centre is None else centre
        lifting_error = UNIT * kernel._feature_roundings if kernel else 0.0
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

    def compiled(self) -> Self:
        return self

    def at_centre(self, coef: Floats, w: Floats) -> Floats | float:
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

    def of_means(self, means: sparse.csr_array) -> Matrix:
        return means @ self.features

    @property
    def size(self) -> int:
        return int(self.features.shape[0])

    @cached_property
    def diagonal(self) -> Floats:  # type: ignore[override]
        return row_tools.squared_norms(self.features)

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
        X = self.features[support]
        coef = coef[support]
        roundings = row_tools.SUMMED_ROWS + 2 if isinstance(X, np.ndarray) else 3
        return row_tools.blocked_sum(coef, X), roundings * UNIT * (np.abs(coef) @ abs(X))

    def product(self, cols: Indices, coef: Floats, rows: Indices | None = None) -> Floats:
        values: Floats = self.features @ row_tools.blocked_sum(coef, self.features[cols])
        return values if rows is None else values[rows]

    def product_error(self, cols: Indices, coef: Floats) -> Floats:
        sizes = np.abs(coef)
        of_rows, of_cols = self._errors
        return of_rows * float((self.magnitude + of_cols)[cols] @ sizes) + self.magnitude * float(of_cols[cols] @ sizes)

    @property
    def diagonal_error(self) -> Floats:
        return (self.magnitude + self._errors[1]) * np.add(*self._errors)

    @cached_property
    def _errors(self) -> tuple[Floats, Floats]:
        """The length of each row's error, with and without the share that the arithmetic of a product adds."""
        errors = self.feature_error * self.magnitude + np.linalg.norm(self.centre_error)
        return errors + ((row_tools.nonzeros(self.features) + 1) * UNIT + SUM_ERROR) * self.magnitude, errors

    def expansion(self, coef: Floats) -> Expansion:
        return Expansion._of_weights(self.features.T @ coef, self.centre, self.kernel)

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
        """Each feature's mean size, with any outlier scaled down first."""
        lengths = self.magnitude
        longest = OUTLIER_LENGTH * float(np.median(row_tools.sample(lengths[lengths > 0]))) if lengths.any() else 1.0
        return self.absolute_weights(longest / self.size / np.maximum(lengths, longest))

    def first_copies(self) -> Indices:
        return row_tools.first_copies(self.features)

    def take(self, rows: Indices) -> FeatureGram:
        return FeatureGram(self.features[rows], self.centre, self.kernel)


class StoredGram(TestedGram):
    """A symmetric matrix. `expand` makes the expansion, if new points are not simply its kernel values."""

    is_held = True
    strictly_definite = False
    work = 0

    def __init__(self, K: Floats, known: Definiteness | None = None, expand: Expander | None = None) -> None:
        self.K = K
        self.known = known
        self.expand = expand or of_columns
        self.backend = NUMPY
        self.diagonal = K.diagonal().copy()

    def block(self, rows: Indices, cols: Indices) -> Floats:
        return self.backend.pick(self.K, rows, cols)

    def lines(self, span: slice) -> Floats:
        return self.K[span]

    def whole(self) -> Floats:
        return self.K if self.size <= DENSE_ROWS else super().whole()

    def product(self, cols: Indices, coef: Floats, rows: Indices | None = None) -> Floats:
        values = self.backend.combine(self.K, cols, coef)
        return values if rows is None else values[rows]

    def product_error(self, cols: Indices, coef: Floats) -> Floats:
        return (SUM_ERROR + KEPT_ASYMMETRY / 2) * self.absolute_product(cols, coef)

    @property
    def diagonal_error(self) -> Floats:
        return np.zeros(self.size)

    def precise_product(self, cols: Indices, coef: Floats, rows: Indices) -> tuple[Floats, Floats]:
        def twice(span: slice) -> precise.Pair:
            return precise.two_sum(self.block(rows[span], cols), self.block(cols, rows[span]).T)

        return precise.precise_sums(twice, len(rows), coef / 2)

    def expansion(self, coef: Floats) -> Expansion:
        return self.expand(coef)

    def first_copies(self) -> Indices:
        """There are no points to compare."""
        return np.arange(self.size)

    def centred(self) -> Gram:
        return centred_if_definite(self)

    def on(self, backend: Backend) -> Self:
        return self._but(backend=backend)


def of_columns(coef: Floats) -> Expansion:
    """The expansion for new points that are given as kernel values."""
    support = support_of(coef)
    return Expansion(None, support, coef[support])


def stored(K: Floats, X: Matrix, expand: Expander = of_columns) -> StoredGram:
    """The supplied matrix of the rows X, clipped if only rounding to float32 makes it indefinite or unsymmetric."""
    gram = StoredGram(symmetrised(K), expand=expand)
    eigenvalue = gram.definiteness.negative_eigenvalue
    is_averaged = gram.K is not K
    may_clip = (is_averaged or eigenvalue is not None) and gram.size <= DENSE_ROWS and is_single_precision(K)
    if may_clip and negative_eigenvalue(gram.K, is_rounded=True) is None:
        lengths = lengths_of(gram.diagonal)[:, None]
        # Rounding makes positive eigenvalues as large as the negative ones, and they mean as little.
        values, vectors = positive_part(K, lengths * lengths.T, margin=2)
        flaw = "it unsymmetric" if eigenvalue is None else f"an eigenvalue of {eigenvalue:.3g}"
        note = f"The Gram matrix was clipped: rounding to float32 had left {flaw}."
        gram = clipped(K, vectors / lengths / np.sqrt(values), expand, note)
    elif not is_averaged:
        return gram
    gram.expand = partial(_faithful, gram.expand, X, gram.K)
    return gram


def _faithful(expand: Expander, X: Matrix, K: Floats, coef: Floats) -> Expansion:
    """`expand(coef)`, if at the training rows X it gives the K @ coef that was certified."""
    function = expand(coef)
    certified = of_columns(coef)(K)
    # A function may round one row otherwise than a block.
    calls = [slice(None), *row_tools.spans(min(len(K), SINGLE_CALLS), 1)]
    error = max(np.abs(function(X[rows]) - certified[rows]).max() for rows in calls)
    if error > PREDICTION_ERROR * (1 + certified.std()):
        raise InputError(
            f"rounding in the kernel's values would move f by {error:.3g} from the function that was certified: "
            "K(a, b) differs from K(b, a), or from call to call. Compute them in float64, or pass (K + K.T) / 2.",
            cause="asymmetry",
        )
    return function


def positive_part(K: Floats, scales: Floats | float = 1.0, margin: float = 0.0) -> tuple[Floats, Floats]:
    """Λ and V of K / scales, for the eigenvalues above rounding, asymmetry and `margin` times the most negative."""
    mean = symmetrised(K)
    # A matrix of rounding errors has about twice the norm of its longest row.
    asymmetry = 2 * np.linalg.norm((K - mean) / scales, axis=1).max()
    values, vectors = linalg.eigh(mean / scales, driver="evd", check_finite=False)
    kept = values > max(-margin * values[0], ROUNDING * np.abs(values).max(), 2 * asymmetry)
    return values[kept], vectors[:, kept]


def clipped(K: Floats, projection: Floats, expand: Expander, note: str | None = None) -> StoredGram:
    """The Gram matrix of the features k·VΛ^(−½), for each row k of K, as in Nyström's method.

    New points have their features by the same `projection`. So the training rows predict as they were fitted,
    even if K is not quite symmetric.
    """
    features = K @ projection
    return StoredGram(
        features @ features.T, Definiteness(note=note), lambda coef: expand(projection @ (features.T @ coef))
    )


def symmetrised(K: Floats, first_row: int = 0) -> Floats:
    """K, with any asymmetry that rounding explains averaged out."""
    if K.shape[0] != K.shape[1]:
        raise InputError(
            f"a precomputed Gram matrix must be square, but X is {K.shape[0]} × {K.shape[1]}. "
            "Pass K[i, j] = K(xᵢ, xⱼ) for the training rows, or choose another kernel for raw features."
        )
    diagonal = np.abs(K.diagonal())
    roots = np.sqrt(KEPT_ASYMMETRY * diagonal)
    parts = row_tools.strips(len(K), len(K))
    if all((np.abs(K[s, : s.stop] - K[: s.stop, s].T) <= np.outer(roots[s], roots[: s.stop])).all() for s in parts):
        return K
    # Where the diagonal does not bound the entries, as in a matrix of distances, a typical entry gives the scale.
    typical = np.median(np.abs(row_tools.sample(K.T)), axis=0)
    lengths = lengths_of(np.where(typical > diagonal, DISTANCE_ERROR * typical, diagonal))
    allowed = SINGLE_ASYMMETRY if is_single_precision(K) else DOUBLE_ASYMMETRY
    result = np.empty_like(K)
    for part in parts:
        strip = K[part]
        mirror = K[:, part].T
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


class CachedGram(SubGram):
    """Keeps the float64 rows that products have needed, for kernels that are costly or are used again and again.

    SMO returns to the same support vectors, and the certificate needs them once more. So the first rows to come
    stay, until the memory is full; `spare` computes whatever is not held.
    """

    def __init__(self, parent: Gram, memory: float) -> None:
        super().__init__(parent, np.arange(parent.size))
        self._lines = np.empty((int(min(parent.size, memory / (8 * parent.size))), parent.size))
        self._line_of = np.full(parent.size, -1)
        self.spare = parent
        self.memory = self._lines.nbytes
        self.work = 0

    def on(self, backend: Backend) -> Gram:  # type: ignore[override]
        """The rows that it keeps are from compiled code, so NumPy's values must be computed anew."""
        return self.parent.on(NUMPY) if backend is NUMPY else self

    def approximate(self) -> Self:
        return self._but(spare=self.parent.approximate())

    def block(self, rows: Indices, cols: Indices) -> Floats:
        lines = self._line_of[rows]
        return fastest_backend().pick(self._lines, lines, cols) if (lines >= 0).all() else self.spare.block(rows, cols)

    def keep(self, rows: Indices) -> None:
        """Compute and keep as many of these rows as there is room for."""
        used = self._line_of.max() + 1
        if len(new := np.unique(rows[self._line_of[rows] < 0])[: len(self._lines) - used]):
            self.parent.write_rows(new, self._lines[used : used + len(new)])
            self._line_of[new] = used + np.arange(len(new))

    def product(self, cols: Indices, coef: Floats, rows: Indices | None = None) -> Floats:
        self.keep(cols)
        rows = self.rows if rows is None else rows
        is_kept = self._line_of[cols] >= 0
        values = fastest_backend().combine(self._lines, self._line_of[cols[is_kept]], coef[is_kept])[rows]
        return values if is_kept.all() else values + self.spare.product(cols[~is_kept], coef[~is_kept], rows)


def held(gram: Gram, memory: float) -> tuple[Gram, float]:
    """The same matrix in the form that many fits share best within `memory` bytes, and the bytes that this takes."""
    cached = CachedGram(gram.compiled(), memory)
    if cached.memory == 8 * gram.size**2:
        cached.keep(cached.rows)
    elif not gram.is_costly:
        return cached.parent, 0.0
    return cached, cached.memory
