"""MATLAB and NumPy files: named arrays, of which one holds the features and one the labels."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from svmqp.cli.files.dataset import Dataset, Places, argument, quoted
from svmqp.cli.files.gram import as_gram
from svmqp.cli.files.labels import Labels
from svmqp.cli.files.matrices import select_rows
from svmqp.cli.files.request import Request
from svmqp.errors import InputError, TooLargeError
from svmqp.inputs import MOST_COLUMNS, Matrix, dense

Variables = dict[str, Matrix]


def load_matlab(content: bytes) -> dict[str, Any]:
    from scipy.io import loadmat

    return dict(loadmat(io.BytesIO(content), simplify_cells=True))


def load_numpy(content: bytes) -> dict[str, Any]:
    return dict(np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False))


def read_arrays(contents: dict[str, Any], request: Request) -> Dataset:
    variables = dict(_variables(contents))
    features, label = _choose(variables, request)
    X, notes = variables[features], [f"Features from {quoted(features)}."]
    X = X.reshape(-1, 1) if X.ndim == 1 else X
    if label is not None and X.shape[0] != len(variables[label]):
        X = X.T
        notes.append(f"Took each column of {quoted(features)} as a point, as it has one for each label.")
    if X.shape[1] > MOST_COLUMNS:
        raise TooLargeError(f"{quoted(features)} has {X.shape[1]:,} columns, and the limit is {MOST_COLUMNS:,}.")
    X = sparse.csr_array(X, dtype=float) if sparse.issparse(X) else X.astype(float)
    ignored = [_position("--ignore", wanted, X.shape[1]) for wanted in request.ignore]
    notes += [f"Left out column {k + 1}, as asked." for k in ignored]
    if label is None:
        k = _position("--label", request.label or "-1", X.shape[1])
        values, source = dense(X[:, [k]]).ravel(), f"column {k + 1}"
        ignored.append(k)
    else:
        values, source = variables[label], quoted(label)
    notes[0] += f" Labels from {source}."
    if not len(columns := np.delete(np.arange(X.shape[1]), ignored)):
        raise InputError("no feature is left. Leave out fewer columns with --ignore.")
    X, places = X[:, columns] if ignored else X, Places(np.arange(1, X.shape[0] + 1), "row")
    labels = Labels(list(map(_cell, values.tolist())), places, request, source)
    selection = select_rows(X, labels, lambda k: f"column {columns[k] + 1} of {quoted(features)}")
    kept = selection.kept
    y = labels.read(kept, lambda: "If the labels are elsewhere, use --label.")
    names = tuple(f"column {k + 1}" for k in columns) if ignored else ()
    data = Dataset(X[kept], y, places[kept], (*notes, *selection.notes), names)
    return as_gram(data, kept) if request.precomputed else data


def _variables(contents: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Matrix]]:
    """The matrices and vectors, with a struct's fields as struct.field. A vector has one dimension."""
    for name, value in contents.items():
        if isinstance(value, dict):
            yield from _variables(value, f"{prefix}{name}.")
        elif not name.startswith("__") and (isinstance(value, np.ndarray) or sparse.issparse(value)):
            if value.ndim == 2 and min(value.shape) == 1:
                value = dense(value).ravel()
            is_list = value.ndim == 1 and value.dtype.kind in "OUS"
            if value.ndim in (1, 2) and min(value.shape) > 1 and (is_list or _is_numeric(value)):
                yield prefix + name, value


def _is_numeric(value: Matrix) -> bool:
    return value.dtype.kind in "biuf"


def _choose(variables: Variables, request: Request) -> tuple[str, str | None]:
    """The names of the features and the labels. With no second name, the labels are a column of the first."""
    if not (numeric := [name for name, value in variables.items() if _is_numeric(value)]):
        raise InputError("there is no matrix of real numbers. Save the features as X and the labels as y, not a table.")
    held = ", ".join(f"{quoted(name)} ({' × '.join(map(str, value.shape))})" for name, value in variables.items())
    vectors = [name for name, value in variables.items() if value.ndim == 1]

    def named(option: str, wanted: str, names: list[str]) -> list[str]:
        if found := [wanted] * (wanted in names) or [name for name in names if name.casefold() == wanted.casefold()]:
            return found
        raise InputError(f"{option} {quoted(wanted)} names no variable that fits. The file holds {held}.")

    matrices = numeric if request.features is None else named("--features", request.features, numeric)
    by_position = request.label is not None and _is_position(request.label)
    if request.label is not None:
        vectors = [] if by_position else named("--label", request.label, vectors)
    pairs: list[tuple[str, str | None]] = [
        (X, y) for X in matrices for y in vectors if y != X and len(variables[y]) in variables[X].shape
    ]
    # Labels of the wrong length are a fault, and no reason to look for others in the matrix.
    if not pairs and (by_position or not any(name.casefold() in ("y", "labels") for name in vectors)):
        pairs = [(X, None) for X in matrices if variables[X].ndim == 2 and (by_position or request.label is None)]
    usual = [(X, y) for X, y in pairs if (X.casefold(), str(y).casefold()) == ("x", "y")]
    tables = [(X, y) for X, y in pairs if variables[X].ndim == 2]
    by_row = [(X, y) for X, y in tables if y is None or len(variables[y]) == variables[X].shape[0]]
    if len(found := usual or by_row or tables or pairs) == 1:
        return found[0]
    if not found:
        raise InputError(
            f"no variable has one label for each point. The file holds {held}. Use --features and --label."
        )
    offers = [f"--features {argument(X)}" + f" --label {argument(y)}" * (y is not None) for X, y in found[:4]]
    raise InputError(f"the file holds {held}, so the data is not plain to see. Use {', or '.join(offers)}.")


def _is_position(wanted: str) -> bool:
    return bool(re.fullmatch(r"-?[0-9]{1,9}", wanted))


def _position(option: str, wanted: str, width: int) -> int:
    if not (_is_position(wanted) and 0 < abs(int(wanted)) <= width):
        raise InputError(f"{option} {quoted(wanted)} names no column. Give a position from 1 to {width}.")
    return int(wanted) - 1 if int(wanted) > 0 else width + int(wanted)


def _cell(label: Any) -> str:
    """A label as a table would spell it. MATLAB pads its strings, and an empty one arrives as an array."""
    if isinstance(label, bytes):
        return label.decode(errors="backslashreplace")
    return str(int(label) if isinstance(label, bool) else label).strip() if np.size(label) else ""
