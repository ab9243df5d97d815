"""LIBSVM files: a label, then index:value pairs. scikit-learn reads them, and we find the place of a fault."""

from __future__ import annotations

import io
import re
from bisect import bisect_left
from itertools import islice

import numpy as np
from scipy import sparse

from svmqp.cli.files.cells import HEAD_ROWS
from svmqp.cli.files.dataset import Dataset, Places, quoted
from svmqp.cli.files.gram import as_gram, by_serial_numbers
from svmqp.cli.files.labels import Labels
from svmqp.cli.files.matrices import select_rows
from svmqp.cli.files.request import Request
from svmqp.errors import InputError, SvmqpError, TooLargeError
from svmqp.inputs import LARGEST_VALUE, Floats, Matrix

# w has an entry for every index up to the largest, used or not.
LARGEST_INDEX = 10_000_000
_PAIRS = re.compile(r"[^\s,;]+\s+(qid|-?\d+):[^\s,;:]*(,\d+)?(\s+\S+:|\s*$)")
_SERIAL_NUMBER = re.compile(r"\S+\s+0:")
_BARE_LABEL = re.compile(r"[^\s,;|]+")


def looks_like_libsvm(lines: list[str]) -> bool:
    """Whether at least half of the first rows that have more than a label go on with index:value."""
    head = [row for row in islice(filter(None, map(_content, lines)), HEAD_ROWS) if not _BARE_LABEL.fullmatch(row)]
    return bool(head) and 2 * sum(bool(_PAIRS.match(row)) for row in head) >= len(head)


def read_libsvm(lines: list[str], request: Request) -> Dataset:
    numbers = np.flatnonzero([bool(_content(line)) for line in lines]) + 1
    rows = [_content(lines[number - 1]) for number in numbers]
    if not rows:
        raise InputError("there is no data, only comments.")
    has_serials = request.precomputed and any(map(_SERIAL_NUMBER.match, rows))
    zero_based = request.zero_based or has_serials
    parsed = _parse(rows, zero_based)
    if parsed is None:
        row = _first_faulty(rows, zero_based)
        raise _explain(rows[row].split(), int(numbers[row]), zero_based)
    X, places = sparse.csr_array(parsed[0]), Places(numbers)
    labels = Labels(list(map(repr, parsed[1].tolist())), places, request)
    selection = select_rows(X, labels, lambda column: f"index {column + (not zero_based)}")
    kept = selection.kept
    data = Dataset(X[kept], labels.read(kept), places[kept], selection.notes)
    # A square matrix whose indices are said to start at 0 has no room for its rows' numbers.
    if has_serials and not (request.zero_based and X.shape[0] == X.shape[1]):
        return by_serial_numbers(data)
    return as_gram(data, kept) if request.precomputed else data


def _content(line: str) -> str:
    return line.partition("#")[0].strip()


def _parse(rows: list[str], zero_based: bool) -> tuple[Matrix, Floats] | None:
    from sklearn.datasets import load_svmlight_file

    # The reader takes ASCII alone, and would read 1_0 as ten.
    text = "\n".join(rows)
    if not text.isascii() or "_" in text:
        return None
    try:
        X, labels = load_svmlight_file(io.BytesIO(text.encode()), zero_based=zero_based)
    except (ValueError, OverflowError):
        return None
    is_usable = X.shape[1] - zero_based <= LARGEST_INDEX and not (np.abs(X.data) > LARGEST_VALUE).any()
    return (X, labels) if is_usable else None


def _first_faulty(rows: list[str], zero_based: bool) -> int:
    """Halving reads the file only once more."""
    low, high = 0, len(rows)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if _parse(rows[low:middle], zero_based) is None else (middle, high)
    return low


def _explain(items: list[str], line: int, zero_based: bool) -> SvmqpError:
    def is_faulty(last: int) -> bool:
        return _parse([" ".join(items[: last + 1])], zero_based) is None

    position = bisect_left(range(len(items)), True, key=is_faulty)
    if position == len(items):
        return InputError(f"line {line} has an unusual space between its items. Use plain spaces.")
    item = items[position]
    place = f"line {line}, item {position + 1}: {quoted(item)}"
    if position == 0:
        return InputError(f"{place} is not a number. A LIBSVM line starts with one numeric label.")
    index = float(match[1]) if (match := re.match(r"(\d+):", item)) else None
    if index == 0 and position == 1 and not zero_based:
        return InputError(
            f"{place} has the index 0, but LIBSVM indices start at 1. Use --zero-based if these do not, or "
            "--kernel precomputed if it is the row's number in a Gram matrix."
        )
    if index is not None and index > LARGEST_INDEX:
        return TooLargeError(f"{place} has an index above the limit of {LARGEST_INDEX:,}. Renumber the features.")
    if position > 1 and _parse([f"1 {item}"], zero_based=True) is not None:
        return InputError(f"{place} is out of order. A line's indices must ascend, with none repeated.")
    return InputError(f"{place} is not index:value with a whole index and a finite value, such as 3:0.5. Correct it.")
