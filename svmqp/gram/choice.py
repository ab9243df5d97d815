"""Which form a kernel's Gram matrix takes: explicit features, a stored matrix, or values computed on demand."""

from __future__ import annotations

from typing import TYPE_CHECKING

from svmqp.errors import InputError
from svmqp.gram.operator import DENSE_ROWS, Gram
from svmqp.gram.stored import StoredGram, symmetrised
from svmqp.inputs import LARGEST_VALUE, Matrix

if TYPE_CHECKING:
    from svmqp.kernels.base import Kernel

# A kernel with this few features is solved on them, which is faster and keeps digits.
# With many rows for each, more features still pay.
FEW_FEATURES, ROWS_A_FEATURE = 64, 40
LIFTED_FEATURES, LIFTED_ENTRIES = 500, 20_000_000
# Up to this many, Newton's steps on the features cost about as much as SMO on an easy problem.
CHEAP_FEATURES = 200
# A solve holds up to three float64 copies of the features.
BYTES_A_FEATURE = 24


def gram_of(kernel: Kernel, X: Matrix, memory: float) -> Gram:
    rows, width = X.shape
    operator = kernel.operator(X)
    if kernel.is_supplied and rows <= DENSE_ROWS:
        return StoredGram(symmetrised(operator.values(X)), source=operator).repaired()
    if not operator.magnitude.max() <= LARGEST_VALUE * width:
        row = int(operator.magnitude.argmax())
        raise InputError(f"{kernel!r} overflows at row {row}. Rescale the features or the kernel.", "overflow", (row,))
    if kernel.feature_count(width) <= max(FEW_FEATURES, rows // ROWS_A_FEATURE) and can_lift(kernel, X, memory):
        return operator.lifted()
    return operator


def can_lift(kernel: Kernel, X: Matrix, memory: float) -> bool:
    """Whether the kernel's features can be written out, within this many bytes."""
    rows, width = X.shape
    count = kernel.feature_count(width)
    # Features that are no wider than X count as copies of it, which the memory limit leaves out.
    fits = count <= width or BYTES_A_FEATURE * rows * count <= memory
    return bool(fits and count <= min(LIFTED_FEATURES, LIFTED_ENTRIES // rows))
