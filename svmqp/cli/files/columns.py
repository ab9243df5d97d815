"""Which columns hold the label and the features."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field

from svmqp.cli.files.dataset import quoted
from svmqp.cli.files.numbers import is_number
from svmqp.cli.files.request import Request
from svmqp.errors import InputError

Row = dict[int, str]  # the cells that are not blank, by column


@dataclass(frozen=True)
class Columns:
    """Positions from 0. A column that is blank in the data is none of these, unless it is ignored.

    Of the features, options have named those that are `kept` and `categorical`, and the file those that are `nominal`.
    """

    label: int
    features: list[int]
    ignored: list[int]
    kept: list[int]
    categorical: list[int]
    last: int
    nominal: list[int] = field(default_factory=list)


def choose_columns(head: list[Row], request: Request) -> Columns:
    # Each number votes for its row's width, so that titles and stray rows have little say.
    weights = [sum(map(is_number, row.values())) for row in head]
    if sum(map(bool, weights)) <= max(1, len(head) / 10):
        # In a table of words, each cell does.
        weights = list(map(len, head))
    votes: Counter[int] = Counter()
    for row, weight in zip(head, weights, strict=True):
        votes[max(row)] += weight
    last = max(votes, key=lambda column: (votes[column], column))
    # A header vouches for a last column that most rows leave blank.
    ends = {last, *(max(row) for row in head if len(row) > last + 1 and not any(map(is_number, row.values())))}
    used = {k for row, weight in zip(head, weights, strict=True) if weight and max(row) in ends for k in row}
    return columns_among(sorted(used), head, request)


def columns_among(used: list[int], head: list[Row], request: Request) -> Columns:
    """What the options make of the columns in use. Their names are somewhere in `head`."""
    asked: dict[str, list[int]] = {"--label": [], "--ignore": [], "--keep": [], "--categorical": []}
    owners: dict[int, str] = {}
    for option, wanted in request.columns():
        asked[option].append(column := _locate(option, wanted, head, used[-1]))
        if (other := owners.setdefault(column, option)) != option and other != "--keep":
            raise InputError(f"column {column + 1} is both {other} and {option}. Choose one.")
    ignored = sorted(set(asked["--ignore"]))
    remaining = [column for column in used if column not in ignored]
    if len(remaining) < 2:
        raise InputError(
            "a table needs at least two columns, a feature and the label. If it has them, name what is between "
            "them with --separator; for a LIBSVM file, use --format libsvm."
        )
    features = {*asked["--keep"], *asked["--categorical"]}
    label = asked["--label"][0] if asked["--label"] else max({*remaining} - features or remaining)
    others = [column for column in remaining if column != label]
    return Columns(label, others, ignored, asked["--keep"], asked["--categorical"], used[-1])


def require_named(columns: Columns, names: Row, request: Request, header: str = "") -> None:
    """Columns were located before the header was known, so check what was asked for against it.

    `header` is the options that fix the header, which may be in doubt once the label is another column.
    """
    last = columns.last
    known = {folded(name): column for column, name in names.items()}
    for option, wanted in request.columns():
        if not _is_position(wanted, last, max([last, *columns.ignored])):
            if folded(wanted) not in known:
                raise _unknown(option, wanted, names, last)
        elif 0 <= (position := int(wanted) - 1) != (column := known.get(wanted, position)):
            raise InputError(
                f"{option} {wanted} is ambiguous: it is a position, and also the name of column {column + 1}. Count "
                f"from the end instead: {option} {position - last - 1}{header} for column {wanted}, or "
                f"{option} {column - last - 1}{header} for the column named {quoted(wanted)}."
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
