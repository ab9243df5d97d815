"""Checks of arrays, labels, weights and parameters. Everything past this layer trusts its input."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmqp.errors import InputError, TooLargeError

Floats: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]
Names: TypeAlias = tuple[object, ...] | None  # a frame's columns
Matrix: TypeAlias = Any  # a dense 2-D array or a SciPy CSR array
Data: TypeAlias = Any  # what a user passes: lists, NumPy, pandas or SciPy sparse

# Sums of squares of larger values, and their products with multipliers, would overflow float64.
LARGEST_VALUE = 1e100
# Even sparse data needs a few dense vectors with one entry a column: 270 MB each at this width.
MOST_COLUMNS = 2**25
# float64 holds every integer up to here, and its shortest decimal is that integer.
EXACT_INTEGERS = 2**53
# The most numbers that are ever read as Fractions.
EXACT_ENTRIES = 250_000

Value = TypeVar("Value")


@dataclass(frozen=True)
class Lent:
    """A checked matrix that will not change while the problem made from it lives, and so needs no copy."""

    matrix: Matrix


def frozen(value: Value) -> Value:
    """Make a dense or sparse array read-only. Anything else passes through."""
    if isinstance(value, np.ndarray):
        value.setflags(write=False)
    elif type(value) is sparse.csr_array:
        for name in ("data", "indices", "indptr"):
            frozen(getattr(value, name))
    return value


def dense(matrix: Matrix) -> Floats:
    result: Floats = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
    return result


def column_names(X: Data) -> Names:
    return tuple(X.columns) if hasattr(X, "columns") else None


def as_matrix(X: Data, name: str = "X", *, copy: bool = True) -> Matrix:
    """X as a finite float64 matrix: CSR if it came sparse, else dense in row order."""
    if isinstance(X, Lent):
        return X.matrix.view() if isinstance(X.matrix, np.ndarray) else X.matrix.copy()
    given = X if sparse.issparse(X) else as_array(X, name)
    if 0 in given.shape:
        raise InputError(f"{name} is empty (shape {given.shape}). Give at least one row and one column.")
    if given.ndim != 2:
        raise InputError(
            f"{name} must be a table with one row a point, but its shape is {given.shape}. "
            "Write one point as [[x1, x2]], and one feature as [[x1], [x2]]."
        )
    if isinstance(given, np.ndarray):
        return _finite_floats(given, name, column_names(X), copy)
    _require_real(given, name)
    if given.shape[1] > MOST_COLUMNS:
        raise TooLargeError(
            f"{name} has {given.shape[1]:,} columns, and the limit is {MOST_COLUMNS:,}. Drop the empty ones."
        )
    matrix = sparse.csr_array(given, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if not is_usable(matrix.data):
        entries = matrix.tocoo()
        _require_finite(entries.data, name, lambda k: _place((entries.row[k], entries.col[k])))
    return matrix


def exact_source(values: Data) -> Array | None:
    """A copy of checked input as it was given, if float64 would change the decimals that it stands for."""
    if values is None or isinstance(values, Lent) or sparse.issparse(values):
        return None
    array = np.asarray(values)
    if array.dtype.kind == "f" and isinstance(values, list | tuple) and np.abs(array).max() > EXACT_INTEGERS:
        return np.array(values, dtype=object)
    if array.dtype == np.float64 or array.dtype.kind in "bUS" or array.size > EXACT_ENTRIES:
        return None
    is_small_integers = array.dtype.kind in "iu" and -EXACT_INTEGERS <= array.min() <= array.max() <= EXACT_INTEGERS
    return None if is_small_integers else array.copy()


def as_new_points(X: Data, width: int, names: Names, unit: str = "features") -> Matrix:
    """Points to predict, checked against the columns seen in training."""
    matrix = as_matrix(X, copy=False)
    if matrix.shape[1] != width:
        raise InputError(
            f"X has {matrix.shape[1]} columns, but the model expects {width} {unit}. "
            "Pass the same columns as in training."
        )
    if names is not None and (new_names := column_names(X)) not in (None, names):
        column = next(k for k in range(width) if new_names and new_names[k] != names[k])
        raise InputError(
            f"column {column} of X is {X.columns[column]!r}, but it was {names[column]!r} in training. "
            "Pass the same columns in the same order: X[list(problem.feature_names)]."
        )
    return matrix


def as_vector(values: Data, size: int, name: str) -> Floats:
    return _finite_floats(one_per_row(values, size, name), name)


def as_weights(weights: Data, size: int) -> Floats:
    if weights is None:
        return np.ones(size)
    vector = as_vector(weights, size, "sample_weight")
    if vector.min() < 0:
        row = np.argmax(vector < 0)
        raise InputError(f"sample_weight is negative ({vector[row]:g}) at row {row}. Weights must be ≥ 0.")
    if not vector.any():
        raise InputError("every sample_weight is zero. Give some rows a positive weight.")
    return vector


def as_classes(y: Data, size: int) -> tuple[Array, Array]:
    """The labels, and their classes in ascending order. There are at least two."""
    labels = one_per_row(y, size, "y").copy()
    # NumPy turns a list that mixes text with numbers or NaN into text, which would hide the mixture.
    items = np.array(y, dtype=object).ravel() if labels.dtype.kind in "US" and isinstance(y, list) else labels
    if items.dtype.kind in "fOMm":
        missing = list(map(_is_missing, items)) if items.dtype == object else ~np.isfinite(items)
        if np.any(missing):
            row = int(np.argmax(missing))
            raise InputError(
                f"y has a missing, NaN or infinite label ({items[row]}) at row {row}. Label or drop that row."
            )
    try:
        classes = np.unique(items).astype(labels.dtype, copy=False)
    except TypeError:
        row = next((k for k, item in enumerate(items) if type(item) is not type(items[0])), 0)
        raise InputError(
            f"the labels in y cannot be sorted: row 0 is {items[0]!r} and row {row} is {items[row]!r}. "
            "Use labels of one type."
        ) from None
    if len(classes) == 1:
        raise InputError(f"y has only one class ({classes.tolist()[0]!r}). Give rows of two classes.")
    return labels, classes


def as_number(value: Data, name: str, *, positive: bool = False, remedy: str = "") -> float:
    """A finite parameter as a float."""
    is_number = isinstance(value, Real | Decimal) and not isinstance(value, bool)
    if is_number and _converts(value) and abs(number := float(value)) <= LARGEST_VALUE and (number > 0 or not positive):
        return number
    wanted = "a finite number greater than 0" if positive else "a finite number"
    raise InputError(f"{name} must be {wanted}, but it is {value!r}. {remedy}".strip())


def as_time_limit(seconds: object) -> float | None:
    if seconds is None or seconds == math.inf:
        return None
    return as_number(seconds, "time_limit", positive=True, remedy="Give seconds, or None for no limit.")


def as_array(values: Data, name: str) -> Array:
    """The values as an array of whatever type they have, if they are rectangular."""
    if np.ma.isMaskedArray(values) and values.mask.any():
        place = _place(np.argwhere(values.mask)[0])
        raise InputError(f"{name} has a masked (missing) value at {place}. Fill it in or drop that row.")
    try:
        return np.asarray(values)
    except ValueError:
        lengths = [len(row) if hasattr(row, "__len__") else 1 for row in values]
        row = next((k for k, length in enumerate(lengths) if length != lengths[0]), 0)
        raise InputError(
            f"{name} is ragged: row {row} has length {lengths[row]} and row 0 has length {lengths[0]}. "
            "Give every row the same number of plain values."
        ) from None


def one_per_row(values: Data, size: int, name: str) -> Array:
    array = as_array(values, name)
    if array.shape[1:] == (1,):
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{name} must list one value for each row of X, but its shape is {array.shape}.")
    if len(array) != size:
        raise InputError(f"X has {size} rows, but {name} has {len(array)}. Their lengths must be equal.")
    return array


def _is_missing(label: object) -> bool:
    if isinstance(label, float | np.floating):
        return not math.isfinite(label)
    return label is None or type(label).__name__ in ("NAType", "NaTType")


def _require_real(array: Matrix, name: str) -> None:
    if array.dtype.kind not in "biufOUS":
        raise InputError(f"{name} holds values of type {array.dtype}. Convert them to real numbers.")


def _finite_floats(array: Array, name: str, names: Names = None, copy: bool = True) -> Floats:
    _require_real(array, name)
    try:
        floats = array.astype(np.float64, order="C", copy=copy)
    except (TypeError, ValueError, OverflowError):
        index = next(index for index, item in np.ndenumerate(array) if not _converts(item))
        raise InputError(
            f"{name} has {array.item(*index)!r} at {_place(index, names)}, which is missing or not a number. "
            "Encode it as a number, or drop that row or column."
        ) from None
    if not is_usable(floats):
        _require_finite(floats.ravel(), name, lambda k: _place(np.unravel_index(k, floats.shape), names))
    return floats


def _converts(item: Data) -> bool:
    try:
        float(item)
    except (TypeError, ValueError, OverflowError):
        return False
    return True


def is_usable(values: Floats) -> bool:
    """One quick pass that passes all ordinary data, and nothing that holds NaN, infinity or a huge value."""
    flat = values.ravel(order="K")
    return bool(np.einsum("i,i->", flat, flat) <= LARGEST_VALUE**2)


def _require_finite(values: Floats, name: str, place: Callable[[np.intp], str]) -> None:
    for k in np.flatnonzero(~(np.abs(values) <= LARGEST_VALUE)):
        if np.isfinite(values[k]):
            raise InputError(f"{name} has {values[k]:g} at {place(k)}, too large to compute with. Rescale the data.")
        what = "NaN" if np.isnan(values[k]) else "infinity"
        raise InputError(f"{name} has {what} at {place(k)}. Replace it with a finite number or drop that row.")


def _place(index: Sequence[int | np.intp], names: Names = None) -> str:
    place = "row " + ", column ".join(map(str, index))
    return f"{place} ({names[index[1]]!r})" if names else place
