"""Whether a Gram matrix is positive semidefinite.

Every test scales the matrix to about a unit diagonal first, so that one huge row hides nothing in the others.
"""

from __future__ import annotations

import math
from contextvars import copy_context

import numpy as np
from scipy import linalg

from svmqp.gram.cholesky import try_cholesky
from svmqp.gram.operator import DENSE_ROWS, ROUNDING, STRIP_ENTRIES, Definiteness, Gram
from svmqp.gram.rows import spans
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
# Each pass is summed in this many parts, however many threads there are, so that they do not change the result.
SHARES = 4
UNFINISHED = Definiteness(note="Time ran out while the Gram matrix's definiteness was tested.", is_unfinished=True)


class TestedGram(Gram):
    """A matrix that is tested, unless its definiteness is `known`."""

    known: Definiteness | None = None
    # The most entries that the search for a negative direction may ask for.
    affordable_entries = math.inf
    _found: Definiteness | None = None

    @property
    def definiteness(self) -> Definiteness:
        found = self.known or self._found or examine(self, self.affordable_entries)
        self._found = None if found.is_unfinished else found
        return found

    def definiteness_on(self, rows: Indices) -> Definiteness:
        overall = self.definiteness
        if not overall.is_assumed or len(rows := np.unique(rows)) in (0, self.size):
            return overall
        found = examine(self.take(rows), self.affordable_entries, _is_rounded(self))
        if found.negative_eigenvalue is not None or found.is_unfinished:
            return found
        passed = "the same tests" if found.is_assumed else "a complete test"
        return Definiteness(None, f"{overall.note} The {len(rows):,} support vectors' block passed {passed}.", True)

    def bounds(self) -> Floats:
        """A `magnitude` for a matrix known only through its entries. Only in a PSD one does the diagonal bound them."""
        if self.definiteness.negative_eigenvalue is None:
            return np.sqrt(np.abs(self.diagonal))
        # Some columns stand for all only in a function's matrix that is too large to test whole.
        rows, cols = np.arange(self.size), _evenly(self.size, self.size if self.is_held else min(self.size, SAMPLES[1]))
        blocks = (self.block(rows[part], cols) for part in spans(self.size, STRIP_ENTRIES // len(cols)))
        largest: Floats = np.concatenate([np.abs(K).max(axis=1) for K in blocks])
        return np.sqrt(largest + np.abs(self.diagonal))


def examine(gram: Gram, affordable_entries: float = math.inf, is_rounded: bool = False) -> Definiteness:
    """Test all of a small matrix. In a large one, look for a proof that it is indefinite, and say where."""
    size = gram.size
    if size > SAMPLES[1] and is_out_of_time():
        return UNFINISHED
    for count in SAMPLES[: (size > SAMPLES[0]) + (size > DENSE_ROWS)]:
        sample = _evenly(size, count)
        K = gram.block(sample, sample)
        if (eigenvalue := negative_eigenvalue(K, is_rounded or is_single_precision(K))) is not None:
            return Definiteness(eigenvalue)
    if size <= DENSE_ROWS:
        return Definiteness(negative_eigenvalue(gram.whole(), is_rounded))
    is_rounded = is_rounded or _is_rounded(gram)
    count = int(min(size, math.sqrt(2 * affordable_entries / FEWEST_PASSES)))
    passes = int(min(MOST_PASSES, 2 * affordable_entries / count**2))
    eigenvalue = _search(gram if count == size else gram.take(_evenly(size, count)), passes, is_rounded)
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
    if lowest < -len(K) * ROUNDING * max(K.max(), -K.min()):
        return lowest
    # A huge row has drowned it, so settle for a Rayleigh quotient.
    values, vectors = linalg.eigh(K / lengths / lengths[:, None], subset_by_index=(0, 0), check_finite=False)
    return float(values[0] / np.sum((vectors[:, 0] / lengths) ** 2))


def _search(gram: Gram, passes: int, is_rounded: bool) -> float | None:
    """Block Lanczos for a negative Rayleigh quotient. Its first pass also checks every 2 × 2 minor."""
    size, width, lengths = gram.size, DIRECTIONS // passes, lengths_of(gram.diagonal)
    roots = np.sqrt(np.abs(gram.diagonal) + _allowance(np.ones(4), size, is_rounded) * lengths**2)
    if (lowest := float((gram.diagonal / lengths**2).min())) < -_allowance(np.ones(1), size, is_rounded):
        return min(float(gram.diagonal.min()), lowest * np.finfo(float).tiny)
    basis, projected = np.empty((passes * width, size)), np.zeros((passes * width,) * 2)
    images: Floats = np.random.default_rng(0).standard_normal((width, size))
    for done in range(0, passes * width, width):
        for _ in range(2):  # once more, as a matrix of low rank leaves nothing but rounding
            images = np.linalg.qr((images - images @ basis[:done].T @ basis[:done]).T)[0].T
        basis[done : done + width] = images
        images, eigenvalue = _multiply(gram, images / lengths, None if done else roots)
        if eigenvalue is not None or is_out_of_time():
            return eigenvalue
        images /= lengths
        projected[done : done + width, : done + width] = images @ basis[: done + width].T
    values, vectors = linalg.eigh(projected, lower=True, check_finite=False)
    if values[0] >= -4 * _allowance(values, size, is_rounded):
        return None
    return float(values[0] / np.sum((vectors[:, 0] @ basis / lengths) ** 2))


def _multiply(gram: Gram, directions: Floats, roots: Floats | None) -> tuple[Floats, float | None]:
    """directions @ K from K's lower triangle. With `roots`, also the negative eigenvalue of any 2 × 2 block."""
    parts, context = spans(gram.size, 1 + STRIP_ENTRIES // gram.size), copy_context()
    images = np.zeros((SHARES, *directions.shape))
    eigenvalues: list[float] = []

    def work(share: int) -> None:
        for part in parts[share::SHARES]:
            if len(eigenvalues) > 0 or context.copy().run(is_out_of_time):
                return
            strip = gram.strip(part)
            images[share, :, part] += directions[:, : part.stop] @ strip.T
            images[share, :, : part.start] += directions[:, part] @ strip[:, : part.start]
            if roots is not None and (eigenvalue := _broken_minor(gram, strip, part.start, roots)) is not None:
                eigenvalues.append(eigenvalue)

    # A user's function may not be safe on several threads.
    spread(work, range(SHARES), alone=not gram.is_held)
    return images.sum(axis=0), min(eigenvalues, default=None)


def _broken_minor(gram: Gram, strip: Floats, first: int, roots: Floats) -> float | None:
    """The negative eigenvalue of a 2 × 2 block with Kᵢⱼ² > KᵢᵢKⱼⱼ, if these rows have one."""
    shares = strip / roots[: strip.shape[1]]
    broken = np.flatnonzero(np.maximum(shares.max(axis=1), -shares.min(axis=1)) > roots[first : first + len(strip)])
    if not len(broken):
        return None
    i, j = broken[0], np.abs(shares[broken[0]]).argmax()
    a, b, c = gram.diagonal[first + i], strip[i, j], gram.diagonal[j]
    return float((a * c - b * b) / ((a + c) / 2 + math.hypot((a - c) / 2, b)))


def _allowance(entries: Floats, size: int, is_rounded: bool) -> float:
    """How far rounding can lower an eigenvalue of a scaled matrix with this Frobenius norm."""
    return ENTRY_ERROR + size * ROUNDING + (8 * SINGLE_ROUNDING * float(np.linalg.norm(entries)) if is_rounded else 0)


def lengths_of(diagonal: Floats) -> Floats:
    """Each row's scale: its own length, but no less than a typical one, as other programs err relative to that."""
    sizes = np.abs(diagonal)
    used = np.sort(sizes[sizes > 0])
    return np.sqrt(sizes + (used[(len(used) - 1) // 2] if len(used) else 1e-100))


def _evenly(size: int, count: int) -> Indices:
    return np.linspace(0, size - 1, count).astype(np.intp)


def _is_rounded(gram: Gram) -> bool:
    sample = _evenly(gram.size, 4 * SAMPLES[0])
    return is_single_precision(gram.block(sample, sample))


def is_single_precision(K: Floats) -> bool:
    with np.errstate(over="ignore"):
        return all(np.array_equal(row, row.astype(np.float32)) for row in K)


def positive_part(K: Floats, margin: float = 0.0) -> tuple[Floats, Floats]:
    """K's eigenvalues above rounding and above `margin` times the most negative one's size, and their vectors."""
    values, vectors = linalg.eigh(K, driver="evd", check_finite=False)
    kept = values > max(-margin * values[0], ROUNDING * np.abs(values).max())
    return values[kept], vectors[:, kept]
