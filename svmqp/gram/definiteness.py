"""Whether a Gram matrix is positive semidefinite, and the nearest one that is."""

from __future__ import annotations

import numpy as np
from scipy import linalg

from svmqp.gram.operator import DENSE_ROWS, ROUNDING, Definiteness, Gram
from svmqp.inputs import Floats

# Other programs lose a few digits in a kernel value, as when they expand ‖a − b‖². Relative to the diagonal.
ENTRY_ERROR = 1e-12
SINGLE_ROUNDING = float(np.finfo(np.float32).eps)
# The rows in the first test, and in the last one of a matrix too large to test whole.
QUICK_ROWS, TESTED_ROWS = 32, 1000


def examine(gram: Gram) -> Definiteness:
    """Test a few rows, which exposes most indefinite kernels at once; then all rows, or as many as we can."""
    for rows in (QUICK_ROWS, gram.size if gram.size <= DENSE_ROWS else TESTED_ROWS):
        if rows >= gram.size:
            return Definiteness(negative_eigenvalue(gram.whole()))
        sample = np.linspace(0, gram.size - 1, rows).astype(np.intp)
        K = gram.block(sample, sample)
        eigenvalue = negative_eigenvalue(K)
        if eigenvalue is not None and not is_single_precision_error(K, eigenvalue):
            return Definiteness(eigenvalue)
    return Definiteness(
        note=f"The Gram matrix is assumed positive semidefinite: only {rows:,} of its {gram.size:,} rows were tested."
    )


def negative_eigenvalue(K: Floats) -> float | None:
    """K's lowest eigenvalue, if float64 rounding cannot explain it."""
    diagonal = np.abs(K.diagonal())
    padded = K.copy()
    padding = (ENTRY_ERROR + len(K) * ROUNDING) * (diagonal + diagonal.mean()) + np.finfo(float).tiny
    padded.flat[:: len(K) + 1] += padding
    if linalg.lapack.dpotrf(padded.T, lower=1, overwrite_a=1, clean=0)[1] == 0:
        return None
    return float(linalg.eigvalsh(K, subset_by_index=(0, 0), check_finite=False)[0])


def is_single_precision(K: Floats) -> bool:
    with np.errstate(over="ignore"):
        return all(np.array_equal(row, row.astype(np.float32)) for row in K)


def is_single_precision_error(K: Floats, eigenvalue: float) -> bool:
    """Whether K holds float32 values, and a few roundings of each could cause this eigenvalue."""
    return -eigenvalue <= 8 * SINGLE_ROUNDING * float(np.linalg.norm(K)) and is_single_precision(K)


def positive_part(K: Floats, floor: float = 0.0) -> tuple[Floats, Floats]:
    """K's eigenvalues that are above rounding and above `floor`, and their eigenvectors."""
    values, vectors = linalg.eigh(K, driver="evd", check_finite=False)
    kept = values > max(floor, ROUNDING * np.abs(values).max())
    return values[kept], vectors[:, kept]
