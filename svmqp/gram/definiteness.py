"""Whether a Gram matrix is positive semidefinite.

Every test scales the matrix to about a unit diagonal first, so that one huge row hides nothing in the others.
"""

from __future__ import annotations

import math
from contextvars import copy_context
from functools import cached_property, partial

import numpy as np
from scipy import linalg

from svmqp.gram.cholesky import try_cholesky
from svmqp.gram.operator import DENSE_ROWS, ROUNDING, Definiteness, Gram
from svmqp.gram.rows import sample, strips
from svmqp.inputs import Floats, Indices
from svmqp.runtime import own_threads, spread
from svmqp.runtime.budget import is_out_of_time

# Other programs lose a few digits in a kernel value, as when they expand ‖a − b‖². Relative to the diagonal.
ENTRY_ERROR = 1e-12
SINGLE_ROUNDING = float(np.finfo(np.float32).eps)
# Blocks of this many evenly spaced rows are tested first, which exposes most indefinite kernels at once.
SAMPLES = 32, 1000
# The search for a negative direction spans this many, built in 2 to 8 passes over the matrix.
DIRECTIONS, FEWEST_PASSES, MOST_PASSES = 256, 2, 8
# A pass over values that are computed takes at most this many of them.
PASS_ENTRIES = 2**28
UNFINISHED = Definiteness(note="Time ran out while the Gram matrix's definiteness was tested.", is_unfinished=True)


class TestedGram(Gram):
    """A matrix that is tested, unless its definiteness is `known`."""

    known: Definiteness | None = None
    _found: Definiteness | None = None

    @property
    def definiteness(self) -> Definiteness:
        found = self.known or self._found or examine(self, np.arange(self.size))
        self._found = None if found.is_unfinished else found
        return found

    def definiteness_on(self, rows: Indices) -> Definiteness:
        overall = self.definiteness
        if not overall.is_assumed or len(rows := np.unique(rows)) in (0, self.size):
            return overall
        found = examine(self, rows, _is_rounded(self))
        if found.negative_eigenvalue is not None or found.is_unfinished:
            return found
        passed = "the same tests" if found.is_assumed else "a complete test"
        return Definiteness(None, f"{overall.note} The {len(rows):,} support vectors' block passed {passed}.", True)

    def absolute_product(self, cols: Indices, coef: Floats) -> Floats:
        """A bound on |K| @ |coef|. The tests allow an entry to exceed its `magnitude` a little, but not its length."""
        lengths = lengths_of(self.magnitude**2)
        return float(lengths[cols] @ np.abs(coef)) * lengths

    @cached_property
    def magnitude(self) -> Floats:
        """For a matrix known only through its entries. Only in a PSD one does the diagonal bound them."""
        if self.definiteness.negative_eigenvalue is None:
            return super().magnitude
        # Some columns stand for all only in a function's matrix that is too large to test whole.
        rows = np.arange(self.size)
        cols = rows if self.is_held else _evenly(rows, SAMPLES[1])
        largest = [np.abs(self.block(rows[part], cols)).max(axis=1) for part in strips(self.size, len(cols))]
        lengths: Floats = np.sqrt(np.concatenate(largest) + np.abs(self.diagonal))
        return lengths


def examine(gram: Gram, rows: Indices, is_rounded: bool = False) -> Definiteness:
    """Test all of a small block. In a large one, look for a proof that it is indefinite, and say where."""
    size = len(rows)
    if size > SAMPLES[1] and is_out_of_time():
        return UNFINISHED
    for count in SAMPLES[: (size > SAMPLES[0]) + (size > DENSE_ROWS)]:
        K = gram.block(few := _evenly(rows, count), few)
        if (eigenvalue := negative_eigenvalue(K, is_rounded or is_single_precision(K))) is not None:
            return Definiteness(eigenvalue)
    if size <= DENSE_ROWS:
        K = gram.whole() if size == gram.size else gram.block(rows, rows)
        return Definiteness(negative_eigenvalue(K, is_rounded))
    is_rounded = is_rounded or _is_rounded(gram)
    count = size if gram.is_held else min(size, math.isqrt(PASS_ENTRIES))
    passes = MOST_PASSES if gram.is_held else int(np.clip(PASS_ENTRIES / count**2 / 2, FEWEST_PASSES, MOST_PASSES))
    eigenvalue = _search(gram, _evenly(rows, count), passes, is_rounded)
    if eigenvalue is not None:
        return Definiteness(eigenvalue)
    if is_out_of_time():
        return UNFINISHED
    return Definiteness(
        note=f"The Gram matrix is assumed positive semidefinite{', to float32 rounding' * is_rounded}: with "
        f"{size:,} rows it is too large to test whole. Every 2 × 2 minor and a search of {DIRECTIONS} directions"
        f"{f', on {count:,} of the rows,' * (count < size)} showed nothing negative.",
        is_assumed=True,
    )


def negative_eigenvalue(K: Floats, is_rounded: bool = False) -> float | None:
    """K's lowest eigenvalue, if rounding cannot explain it: that of float64, or with `is_rounded` of float32."""
    lengths = lengths_of(K.diagonal())
    padded = K / lengths
    padded /= lengths[:, None]
    padded.flat[:: len(K) + 1] += _allowance(padded, len(K), is_rounded)
    with own_threads():
        if not try_cholesky(padded)[1]:
            return None
    lowest = float(linalg.eigvalsh(K, subset_by_index=(0, 0), check_finite=False)[0])
    # Where a huge row has drowned it, settle for an upper bound.
    return lowest if lowest < -len(K) * ROUNDING * max(K.max(), -K.min()) else _rayleigh_quotient(K, lengths)


def _rayleigh_quotient(K: Floats, lengths: Floats) -> float:
    """K's Rayleigh quotient at the lowest eigenvector of the scaled matrix."""
    values, vectors = linalg.eigh(K / lengths / lengths[:, None], subset_by_index=(0, 0), check_finite=False)
    return float(values[0] / np.sum((vectors[:, 0] / lengths) ** 2))


@own_threads()
def _search(gram: Gram, rows: Indices, passes: int, is_rounded: bool) -> float | None:
    """Block Lanczos (Golub and Underwood, 1977) for a negative Rayleigh quotient, and a test of every 2 × 2 minor.

    SciPy's Lanczos takes one pass over the matrix for each direction, which is seven times slower, and
    its LOBPCG keeps too few directions.
    """
    size = len(rows)
    lengths = lengths_of(gram.diagonal[rows])
    roots = np.sqrt(np.maximum(gram.diagonal[rows] + _allowance(np.ones(4), size, is_rounded) * lengths**2, 0))
    images = np.random.default_rng(0).standard_normal((size, DIRECTIONS // passes))
    basis = all_images = images[:, :0]
    broken: list[Indices] = []
    context = copy_context()

    def multiply(directions: Floats, span: slice) -> None:
        if len(broken) > 0 or context.copy().run(is_out_of_time):
            return
        if gram.is_held:
            strip = gram.block(rows[span], rows) if size < gram.size else gram.lines(span)
        else:  # the strips come in order, so one triangle of the costly values will do
            strip = gram.block(rows[span], rows[: span.stop])
            images[: span.start] += strip[:, : span.start].T @ directions[span]
        width = strip.shape[1]
        images[span] = strip @ directions[:width]
        if not all_images.size and (excess := np.abs(strip) - roots[span, None] * roots[:width]).max() > 0:
            i, j = divmod(int(excess.argmax()), width)
            broken.append(np.unique([span.start + i, j]))

    for _ in range(passes):
        for _ in range(2):  # once more, as a matrix of low rank leaves nothing but rounding
            images = np.linalg.qr(images - basis @ (basis.T @ images))[0]
        basis = np.hstack([basis, images])
        # A user's function may not be safe on several threads.
        spread(partial(multiply, images / lengths[:, None]), strips(size, size), alone=not gram.is_held)
        images /= lengths[:, None]
        all_images = np.hstack([all_images, images])
    if broken:
        minor = gram.block(rows[broken[0]], rows[broken[0]])
        return negative_eigenvalue(minor) or _rayleigh_quotient(minor, lengths[broken[0]])
    values, vectors = linalg.eigh(basis.T @ all_images, check_finite=False)
    if is_out_of_time() or values[0] >= -4 * _allowance(values, size, is_rounded):
        return None
    return float(values[0] / np.sum((basis @ vectors[:, 0] / lengths) ** 2))


def _allowance(entries: Floats, size: int, is_rounded: bool) -> float:
    """How far rounding can lower an eigenvalue of a scaled matrix with this Frobenius norm."""
    return ENTRY_ERROR + size * ROUNDING + (8 * SINGLE_ROUNDING * float(np.linalg.norm(entries)) if is_rounded else 0)


def lengths_of(diagonal: Floats) -> Floats:
    """Each row's scale: its own length, but no less than a typical one, as other programs err relative to that."""
    sizes = np.abs(diagonal)
    used = np.sort(sizes[sizes > 0])
    return np.sqrt(sizes + (used[(len(used) - 1) // 2] if len(used) else 1e-100))


def _evenly(rows: Indices, count: int) -> Indices:
    return rows[np.linspace(0, len(rows) - 1, count).astype(np.intp)]


def _is_rounded(gram: Gram) -> bool:
    few = sample(np.arange(gram.size))
    return is_single_precision(gram.block(few, few))


def is_single_precision(K: Floats) -> bool:
    with np.errstate(over="ignore"):
        return all(np.array_equal(row, row.astype(np.float32)) for row in K)
