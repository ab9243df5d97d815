"""Features that a library has already read as numbers."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import sparse

from svmqp.cli.files.labels import Labels, Selection
from svmqp.cli.files.missing import DROP
from svmqp.errors import InputError
from svmqp.inputs import LARGEST_VALUE, Floats, Indices, Mask, Matrix


def select_rows(X: Matrix, labels: Labels, name: Callable[[int], str]) -> Selection:
    """The rows to use, once they are seen to be finite. NaN is a missing value, and `name` names a column."""
    gaps = np.zeros(X.shape[0], dtype=bool)
    rows, columns = _entries(X, lambda values: ~(np.abs(values) <= LARGEST_VALUE))
    gaps[_entries(X, np.isnan)[0]] = True
    selection = labels.select(gaps)
    if len(faulty := np.flatnonzero(selection.kept[rows])):
        row, column = int(rows[faulty[0]]), int(columns[faulty[0]])
        reason = (
            f"the value is missing (NaN). Fill it in, or {DROP}."
            if np.isnan(X[row, column])
            else f"{X[row, column]:g} is not a finite number of size up to {LARGEST_VALUE:g}. Correct it."
        )
        raise InputError(f"{labels.places.name(row)}, {name(column)}: {reason}")
    return selection


def _entries(X: Matrix, test: Callable[[Floats], Mask]) -> tuple[Indices, ...]:
    """The rows and the columns of the entries that pass a test that 0 fails."""
    if not sparse.issparse(X):
        return np.nonzero(test(X))
    stored = np.flatnonzero(test(X.data))
    return np.searchsorted(X.indptr, stored, side="right") - 1, X.indices[stored]
