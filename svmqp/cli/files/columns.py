"""Which columns hold the label and the features."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass

from svmqp.cli.files.dataset import quoted
from svmqp.cli.files.numbers import is_number
from svmqp.errors import InputError

Row = dict[int, str]  # the cells that are not blank, by column


@dataclass(frozen=True)
class Columns:
    """Positions from 0. A column that is blank in the data is none of these, unless it is ignored."""

    label: int
    features: list[int]
    ignored: list[int]


def choose_columns(head: list[Row], label: str | None, ignore: list[str]) -> Columns:
    numbers = [sum(map(is_number, row.values())) for row in head]
    if not any(numbers):
        raise InputError("there are no rows of numbers. Give one row a point: its features, and its label.")
    # Each number votes for its row's width, so that titles and stray rows have little say.
    votes: Counter[int] = Counter()
    for row, count in zip(head, numbers, strict=True):
        votes[max(row)] += count
    last = max(votes, key=lambda column: (votes[column], column))
    used = sorted({k for row, count in zip(head, numbers, strict=True) if count and max(row) == last for k in row})
    ignored = sorted({_locate("--ignore", column, head, last) for column in ignore})
    kept = [column for column in used if column not in ignored]
    if len(kept) < 2:
        raise InputError(
            "a table needs at least two columns, a feature and the label. If it has them, name what is between "
            "them with --separator; for a LIBSVM file, use --format libsvm."
        )
    chosen = kept[-1] if label is None else _locate("--label", label, head, last)
    if chosen in ignored:
        raise InputError(f"column {chosen + 1} is both --label and --ignore. Choose one.")
    return Columns(chosen, [column for column in kept if column != chosen], ignored)


def require_named(columns: Columns, names: Row, label: str | None, ignore: list[str]) -> None:
    """Columns were located before the header was known, so check what was asked for against it."""
    last = max(columns.label, *columns.features, *columns.ignored)
    known = {folded(name): column for column, name in names.items()}
    asked = [("--ignore", wanted) for wanted in ignore] + ([] if label is None else [("--label", label)])
    for option, wanted in asked:
        if not _is_position(wanted, last, last):
            if folded(wanted) not in known:
                raise _unknown(option, wanted, names, last)
        elif (column := known.get(wanted, int(wanted) - 1)) != int(wanted) - 1:
            raise InputError(
                f"{option} {wanted} is ambiguous: it is a position, and also the name of column {column + 1}. "
                f"Count from the end instead: that column is {column - last - 1}."
            )


def folded(name: str) -> str:
    """A name, whatever its case, and with no # that makes its line a comment."""
    return unicodedata.normalize("NFC", name).lstrip("#").strip().casefold()


def _is_position(wanted: str, last: int, widest: int) -> bool:
    """Positions count from 1, or back from the data's last column as −1. A header may be wider than the data."""
    position = int(wanted) if re.fullmatch(r"-?[0-9]{1,9}", wanted) else 0
    return position != 0 and -last - 1 <= position <= widest + 1


def _locate(option: str, wanted: str, head: list[Row], last: int) -> int:
    if _is_position(wanted, last, max(map(max, head))):
        return int(wanted) + (-1 if int(wanted) > 0 else last + 1)
    # The fullest row comes first, as a title may hold the same word.
    rows = sorted(head, key=lambda row: -min(len(row), last))
    for row in rows:
        matches = [column for column, cell in row.items() if folded(cell) == folded(wanted)]
        exact = [column for column in matches if row[column] == wanted]
        if len(found := exact or matches) > 1 and not is_number(wanted):
            places = " and ".join(str(column + 1) for column in found)
            raise InputError(f"{option} {quoted(wanted)} fits columns {places}. Give the position instead.")
        if found:
            return found[0]
    raise _unknown(option, wanted, rows[0], last)


def _unknown(option: str, wanted: str, names: Row, last: int) -> InputError:
    known = f"a name from {quoted(list(names.values()))} or " * (not all(map(is_number, names.values())))
    return InputError(f"{option} {quoted(wanted)} names no column. Give {known}a position from 1 to {last + 1}.")
