"""The formats that a library reads as numbers: LIBSVM's, MATLAB's and NumPy's."""

from __future__ import annotations

import io
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import islice

import numpy as np
from scipy import sparse

from svmqp.cli.files.dataset import DROP, Dataset, Labels, Places, Request, argument, as_gram, position, quoted
from svmqp.cli.files.grids import HEAD_ROWS
from svmqp.errors import InputError, SvmqpError, TooLargeError
from svmqp.inputs import LARGEST_VALUE, MOST_COLUMNS, Array, Floats, Mask, Matrix, dense


def _choose_rows(
    X: Matrix, y: Array, places: Places, request: Request, name: Callable[[int], str], source: str = ""
) -> tuple[Dataset, Mask]:
    """The data, and which of the file's rows it has. NaN is a missing value, and `name` names a column."""
    largest = dense(abs(X).max(axis=1)).ravel()
    labels = Labels(map(_spelt, y.tolist()), np.isnan(largest), places, request, source)
    kept = labels.kept
    for row in np.flatnonzero(kept & ~(largest <= LARGEST_VALUE)).tolist():
        column = int(abs(dense(X[[row]])).argmax())
        reason = f"{X[row, column]:g} is not a finite number of size up to {LARGEST_VALUE:g}. Correct it."
        if np.isnan(largest[row]):
            reason = f"the value is missing (NaN). Fill it in, or {DROP}."
        raise InputError(f"{places[row]}, {name(column)}: {reason}")
    y = labels.read(lambda: source and "If the labels are elsewhere, use --label.")
    return Dataset(X[kept], y, places[kept], tuple(labels.notes)), kept


def _spelt(label: object) -> str:
    """A label as a table would spell it. MATLAB pads its strings, and an empty one arrives as an array."""
    if isinstance(label, bytes):
        return label.decode(errors="backslashreplace")
    return "" if isinstance(label, np.ndarray) else str(int(label) if isinstance(label, bool) else label).strip()


# LIBSVM: a label, then index:value pairs. scikit-learn reads them, and we find the place of a fault.

# w has an entry for every index up to the largest, used or not.
LARGEST_INDEX = 10_000_000
_PAIRS = re.compile(r"[^\s,;]+\s+(qid|-?\d+):[^\s,;:]*(,\d+)?(\s+\S+:|\s*$)")


def looks_like_libsvm(lines: list[str]) -> bool:
    """Whether at least half of the first rows that have more than a label go on with index:value."""
    head = [row for row in islice(filter(None, map(_content, lines)), HEAD_ROWS) if re.search(r"[\s,;|]", row)]
    return 2 * len(list(filter(_PAIRS.match, head))) >= len(head) > 0


def read_libsvm(lines: list[str], request: Request) -> Dataset:
    contents = list(map(_content, lines))
    places = Places(np.flatnonzero(list(map(len, contents))) + 1)
    if not (rows := list(filter(None, contents))):
        raise InputError("there is no data, only comments.")
    is_numbered = request.precomputed and any(re.match(r"\S+\s+0:", row) for row in rows)
    zero_based = request.zero_based or is_numbered
    if (parsed := _parse(rows, zero_based)) is None:
        row = _first_faulty(rows, zero_based)
        raise _explain(rows[row].split(), places[row], zero_based)
    X = sparse.csr_array(parsed[0])
    data, kept = _choose_rows(X, parsed[1], places, request, lambda k: f"index {k + (not zero_based)}")
    # A square matrix whose indices are said to start at 0 has no room for its rows' numbers.
    is_square = request.zero_based and X.shape[0] == X.shape[1]
    return as_gram(data, kept, is_numbered and not is_square) if request.precomputed else data


def _content(line: str) -> str:
    return line.partition("#")[0].strip()


def _parse(rows: list[str], zero_based: bool) -> tuple[Matrix, Floats] | None:
    from sklearn.datasets import load_svmlight_file

    try:
        # The reader takes ASCII alone, and would read 1_0 as ten.
        content = "\n".join(rows).replace("_", "?").encode("ascii")
        X, labels = load_svmlight_file(io.BytesIO(content), zero_based=zero_based)
    except (ValueError, OverflowError):
        return None
    return None if X.shape[1] - zero_based > LARGEST_INDEX or (abs(X.data) > LARGEST_VALUE).any() else (X, labels)


def _first_faulty(rows: list[str], zero_based: bool) -> int:
    """Halving reads the file only once more."""
    if not (half := len(rows) // 2):
        return 0
    if _parse(rows[:half], zero_based):
        return half + _first_faulty(rows[half:], zero_based)
    return _first_faulty(rows[:half], zero_based)


def _explain(items: list[str], line: Places, zero_based: bool) -> SvmqpError:
    k = bisect_left(range(len(items)), True, key=lambda last: not _parse([" ".join(items[: last + 1])], zero_based))
    if k == len(items):
        return InputError(f"{line} has an unusual space between its items. Use plain spaces.")
    place = f"{line}, item {k + 1}: {quoted(items[k])}"
    if k == 0:
        return InputError(f"{place} is not a number. A LIBSVM line starts with one numeric label.")
    if k == 1 and items[k].startswith("0:") and not zero_based:
        return InputError(
            f"{place} has the index 0, but LIBSVM indices start at 1. Use --zero-based if these do not, or "
            "--kernel precomputed if it is the row's number in a Gram matrix."
        )
    if (index := re.match(r"\d+(?=:)", items[k])) and float(index[0]) > LARGEST_INDEX:
        return TooLargeError(f"{place} has an index above the limit of {LARGEST_INDEX:,}. Renumber the features.")
    if _parse([f"1 {items[k]}"], zero_based=True):
        return InputError(f"{place} is out of order. A line's indices must ascend, with none repeated.")
    return InputError(f"{place} is not index:value with a whole index and a finite value, such as 3:0.5. Correct it.")


# MATLAB and NumPy: named arrays, of which one holds the features and one the labels.


def read_arrays(contents: Mapping[str, object], request: Request) -> Dataset:
    variables = dict(_variables(contents))
    features, label = _choose_variables(variables, request)
    X = variables[features]
    X = X.reshape(X.shape[0], -1)
    notes = []
    if label and X.shape[0] != len(variables[label]):
        X = X.T
        notes.append(f"Took each column of {quoted(features)} as a point, as it has one for each label.")
    width = X.shape[1]
    if width > MOST_COLUMNS:
        raise TooLargeError(f"{quoted(features)} has {width:,} columns, and the limit is {MOST_COLUMNS:,}.")
    X = (sparse.csr_array(X) if sparse.issparse(X) else X).astype(float)

    def locate(option: str, wanted: str) -> int:
        if (column := position(wanted, width)) is None:
            raise InputError(f"{option} {quoted(wanted)} names no column. Give a position from 1 to {width}.")
        return column

    left_out = [locate("--ignore", wanted) for wanted in request.ignore]
    notes += [f"Left out column {k + 1}, as asked." for k in left_out]
    if label:
        y = variables[label]
        source = quoted(label)
    else:
        left_out.append(k := locate("--label", request.label or "-1"))
        y = dense(X[:, [k]]).ravel()
        source = f"column {k + 1}"
    if not len(columns := np.delete(np.arange(width), left_out)):
        raise InputError("no feature is left. Leave out fewer columns with --ignore.")
    places = Places(np.arange(len(y)) + 1, "row")
    data, kept = _choose_rows(
        X[:, columns], y, places, request, lambda k: f"column {columns[k] + 1} of {quoted(features)}", source
    )
    names = tuple(f"column {k + 1}" for k in columns) if left_out else ()
    origin = f"Features from {quoted(features)}. Labels from {source}."
    data = replace(data, notes=(origin, *notes, *data.notes), names=names)
    return as_gram(data, kept) if request.precomputed else data


def _variables(contents: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, Matrix]]:
    """The matrices and vectors, with a struct's fields as struct.field. A vector has one dimension."""
    value: Matrix
    for name, value in contents.items():
        if isinstance(value, dict):
            yield from _variables(value, f"{prefix}{name}.")
        elif getattr(value, "ndim", 0) in (1, 2) and not name.startswith("__"):
            if min(value.shape) == 1:
                value = dense(value).ravel()
            if min(value.shape) > 1 and value.dtype.kind in ("biufOUS" if value.ndim == 1 else "biuf"):
                yield prefix + name, value


def _choose_variables(variables: dict[str, Matrix], request: Request) -> tuple[str, str]:
    """The names of the features and the labels. With no second name, the labels are a column of the first."""
    if not (numeric := [name for name, value in variables.items() if value.dtype.kind in "biuf"]):
        raise InputError("there is no matrix of real numbers. Save the features as X and the labels as y, not a table.")
    held = ", ".join(f"{quoted(name)} ({' × '.join(map(str, value.shape))})" for name, value in variables.items())

    def named(option: str, wanted: str | None, names: list[str]) -> list[str]:
        if wanted is None:
            return names
        if found := [wanted] if wanted in names else [name for name in names if name.casefold() == wanted.casefold()]:
            return found
        raise InputError(f"{option} {quoted(wanted)} names no variable that fits. The file holds {held}.")

    def plausibility(pair: tuple[str, str]) -> tuple[bool, ...]:
        """The usual names come first, and then a matrix, best with one row a point."""
        X, y = map(variables.__getitem__, pair)
        return tuple(map(str.casefold, pair)) == ("x", "y"), X.ndim == 2, X.shape[0] == len(y)

    candidates = named("--features", request.features, numeric)
    by_position = re.fullmatch(r"-?\d+", request.label or "")
    vectors = [] if by_position else named("--label", request.label, [y for y in variables if variables[y].ndim == 1])
    pairs = [(X, y) for X in candidates for y in vectors if y != X and len(variables[y]) in variables[X].shape]
    best = max(map(plausibility, pairs), default=None)
    found = [pair for pair in pairs if plausibility(pair) == best]
    # Labels of the wrong length are a fault, and no reason to look for others in the matrix.
    if not found and not any(request.label or y.casefold() in ("y", "labels") for y in vectors):
        found = [(X, "") for X in candidates if variables[X].ndim == 2]
    if len(found) == 1:
        return found[0]
    if not found:
        raise InputError(
            f"no variable has one label for each point. The file holds {held}. Use --features and --label."
        )
    offers = [f"--features {argument(X)}{y and f' --label {argument(y)}'}" for X, y in found[:4]]
    raise InputError(f"the file holds {held}, so the data is not plain to see. Use {', or '.join(offers)}.")
