"""The formats that hold a table, each read as rows of cells: delimited text, workbooks and ARFF."""

from __future__ import annotations

import csv
import io
import re
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import TYPE_CHECKING

import numpy as np

from svmqp.cli.files.cells import GROUPED, UNSAVED, Verbatim, as_label, is_missing, is_number, is_text
from svmqp.cli.files.dataset import MOST_VALUES, Places, Request, argument, quoted
from svmqp.errors import InputError, TooLargeError
from svmqp.inputs import Array, Indices

if TYPE_CHECKING:
    from openpyxl.cell.read_only import ReadOnlyCell
    from openpyxl.worksheet._read_only import ReadOnlyWorksheet

# On a tie the earlier wins: 1,5;cat holds a decimal comma.
SEPARATORS = "\t;,| "
# The format, the separator and the layout are told from this many rows at the top.
HEAD_ROWS = 200

NumberedRow = tuple[int, list[str]]
Row = dict[int, str]  # the cells that are not blank, by column


@dataclass(frozen=True, eq=False)
class Grid:
    """The rows that are not blank, each up to its last cell that is not. Row i is `cells[starts[i]:starts[i + 1]]`."""

    cells: Array
    starts: Indices
    places: Places
    separator: str = ""

    @classmethod
    def of(cls, numbered: Iterable[NumberedRow], unit: str = "line", separator: str = "", dtype: str = "T") -> Grid:
        """NumPy's strings, of type "T", take a quarter of the room of Python's."""
        widths = {}

        def rows() -> Iterator[list[str]]:
            for number, row in numbered:
                while row and not row[-1]:
                    row.pop()
                if row:
                    widths[number] = len(row)
                    yield row

        cells = np.fromiter(chain.from_iterable(rows()), dtype)
        if not widths:
            raise InputError("there is no data. Give one row a point: its features, and its label.")
        return cls(cells, np.cumsum([0, *widths.values()]), Places(np.array(list(widths)), unit), separator)

    @property
    def widths(self) -> Indices:
        return np.diff(self.starts)

    def row(self, index: int) -> Row:
        return {k: cell for k, cell in enumerate(self.cells[self.starts[index] : self.starts[index + 1]]) if cell}

    def column(self, k: int, start: int = 0) -> Array:
        cells = self.cells.take(self.starts[start:-1] + k, mode="clip")
        cells[self.widths[start:] <= k] = ""
        return cells


# Delimited text.


def split_text(lines: list[str], request: Request) -> Grid:
    head = list(islice(filter(str.strip, lines), HEAD_ROWS))
    separator = request.separator or max(SEPARATORS, key=lambda candidate: _fitness(head, candidate))
    grid = Grid.of(_split(lines, separator), separator=separator)
    if request.header is not False and _has_row_names(grid, lines):
        return replace(grid, cells=np.append([""], grid.cells), starts=grid.starts + np.sign(grid.starts))
    return grid


def _fitness(lines: list[str], separator: str) -> tuple[float, ...]:
    """The share of numbers among a typical row's cells, or in a table of words how many rows split alike.

    Spaces are a last resort.
    """
    is_mark = separator != " "
    parts = (line.split(separator if is_mark else None) for line in lines)
    rows = [[cell for part in row if (cell := part.strip().strip('"'))] for row in parts]
    shares = [statistics.fmean(map(is_number, row)) if len(row) > 1 else 0 for row in rows]
    typical = statistics.median_high(shares)
    alike = max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0) / len(rows)
    failing_that = () if typical else (alike + sum(shares), is_mark * "".join(lines).count(separator))
    return is_mark and typical > 0, is_mark and alike > 0.5, typical, *failing_that


def _split(lines: list[str], separator: str) -> Iterator[NumberedRow]:
    # Where spaces separate, any run of them and of tabs does.
    source = ((line.expandtabs(1) if separator == " " else line) + "\n" for line in lines)
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True)
    number = 1
    try:
        for row in reader:
            # An open quote swallows the lines below it, and they would be lost in a title or an ignored cell.
            if reader.line_num > number and _swallows_rows(row, separator):
                raise csv.Error("a quoted cell runs on over other rows")
            yield number, list(map(str.strip, row))
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {number} cannot be split into cells: {error}. Look for an unclosed quote.") from None


def _swallows_rows(row: list[str], separator: str) -> bool:
    inner_lines = (line.split(separator) for cell in row for line in cell.split("\n")[1:])
    return any(len(parts) > 1 and (len(parts) >= len(row) or any(map(is_number, parts))) for parts in inner_lines)


def _has_row_names(grid: Grid, lines: list[str]) -> bool:
    """R writes no header cell over its row names. They all differ, and are quoted, or text, or count from 1."""
    widths = grid.widths
    if not (widths[0] > 1 and widths.max() == widths[0] + 1 and is_text(grid.row(0).values())):
        return False
    names = grid.column(0, start=1).tolist()
    first = lines[grid.places.numbers[1] - 1]
    only_text_is_quoted = first.startswith('"') and first.count('"') < 2 * widths[1]
    counts = names == [str(k + 1) for k in range(len(names))]
    return len(set(names)) == len(names) and (only_text_is_quoted or counts or is_text(names))


# Workbooks.


def split_workbook(file: io.BytesIO, request: Request) -> tuple[Grid, str]:
    """One sheet's cells, and a note that says which. Sheets after it are not read."""
    from openpyxl import load_workbook

    # openpyxl gives either the formulas or the values that were saved with them.
    written, saved = (load_workbook(file, read_only=True, data_only=only) for only in (False, True))
    for sheet in written.worksheets + saved.worksheets:
        # Some programs record a wrong size, which would cut the table short.
        sheet.reset_dimensions()
    sheet, note = _choose_sheet(written.worksheets, request.sheet)
    rows = []
    for entries, cells in zip(sheet.values, saved[sheet.title].rows, strict=True):
        # A row runs on to its last styled cell, which may be thousands of columns away.
        width = max((k + 1 for k, entry in enumerate(entries) if entry is not None), default=0)
        rows.append([_spelt(cells[k], entries[k], request.decimal) for k in range(width)])
    return Grid.of(islice(enumerate(rows, 1), request.skip, None), "row"), note


def _choose_sheet(sheets: list[ReadOnlyWorksheet], wanted: str | None) -> tuple[ReadOnlyWorksheet, str]:
    if wanted is not None:
        by_name = {sheet.title.casefold(): sheet for sheet in sheets}
        if found := ({str(number): sheet for number, sheet in enumerate(sheets, 1)} | by_name).get(wanted.casefold()):
            return found, f"Read the sheet {quoted(found.title)}."
        raise InputError(f"--sheet {quoted(wanted)} names no sheet. Choose from {quoted([s.title for s in sheets])}.")
    visible = (sheet for sheet in sheets if sheet.sheet_state == "visible")
    for sheet in visible:
        wide_rows = (row for row in sheet.values if len(row) - row.count(None) > 1)
        if next(wide_rows, None) and next(wide_rows, None):
            note = f"Read the sheet {quoted(sheet.title)}."
            if others := [other.title for other in visible]:
                note += f" There are also {quoted(others)}: use --sheet {argument(others[0])}."
            return sheet, note
    raise InputError("no sheet holds a table. Give one row a point, with each value in a cell of its own.")


def _spelt(cell: ReadOnlyCell, entry: object, decimal: str | None) -> str:
    """A number is spelt so that it reads back exactly, whatever mark the cells of text have."""
    if cell.value is None:
        # A formula whose saved value is the empty text has the type "str".
        return "" if entry is None or cell.data_type == "str" else UNSAVED
    text = str(cell.value).strip()
    if isinstance(cell.value, float):
        return (text + "0" if GROUPED[","].fullmatch(text) else text).replace(".", decimal or ".")
    return text.upper() if isinstance(cell.value, bool) else text


# Weka's ARFF. The libraries that read it round integers down, and refuse the tabs and last commas that Weka takes.

# A quoted value, a comment, a bare value, a brace or a lone quote, or the nothing between two commas.
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|%.*|[^\s,'"{}]+|[{}'"]|(?<=,)\s*(?=,)""")
_NUMERIC = ("numeric", "real", "integer")


@dataclass(frozen=True)
class Attribute:
    """`values` are the cells for those that a nominal attribute declares."""

    name: str
    is_numeric: bool
    values: dict[str, str]

    def cell(self, token: str | None) -> str:
        """A sparse row has no token for a zero, or for a nominal attribute's first value."""
        if token is None:
            return next(iter(self.values.values()), "0")
        if token in ("", "?"):
            return token
        text = _unquoted(token)
        if (self.is_numeric and not is_number(text)) or (self.values and text not in self.values):
            raise InputError(
                f"has {quoted(text)}, which the attribute {quoted(self.name)} does not allow. "
                "Correct it, or write ? and use --drop-incomplete"
            )
        return self.values.get(text, text)


def split_arff(lines: list[str]) -> tuple[Grid, list[Attribute]]:
    attributes: list[Attribute] = []
    rows: list[NumberedRow] = []
    in_data = False
    for number, line in enumerate(lines, 1):
        if not (tokens := [token.strip() for token in _TOKEN.findall(line) if not token.startswith("%")]):
            continue
        keyword = tokens[0].lower()
        try:
            if in_data:
                rows.append((number, _arff_row(tokens, attributes)))
            elif keyword == "@data":
                in_data = True
            elif keyword != "@relation":
                attributes.append(_attribute(tokens))
        except InputError as error:
            raise InputError(f"line {number} {error}.") from None
        if len(rows) * len(attributes) > MOST_VALUES:
            raise TooLargeError(f"the table has more than the limit of {MOST_VALUES:,} cells. Save it as LIBSVM.")
    return Grid.of(rows, dtype="O"), attributes  # as objects, cells stay Verbatim


def _unquoted(token: str) -> str:
    return re.sub(r"\\(\W)", r"\1", token[1:-1]) if token.startswith(("'", '"')) else token


def _attribute(tokens: list[str]) -> Attribute:
    match [token.lower() for token in tokens]:
        case ["@attribute", _, "{", _, *_, "}"]:
            values = list(map(_unquoted, tokens[3:-1]))
            # Declared, NA is a category and 1.10 is not 1.1.
            is_plain = len(set(map(as_label, values))) == len(values) and not any(map(is_missing, values))
            cells = values if is_plain else map(Verbatim, values)
            return Attribute(_unquoted(tokens[1]), False, dict(zip(values, cells, strict=True)))
        case ["@attribute", _, kind, *_] if kind in (*_NUMERIC, "string", "date"):
            return Attribute(_unquoted(tokens[1]), kind in _NUMERIC, {})
    raise InputError(
        "does not fit ARFF, which is @relation, each @attribute with its type, @data, and rows of values. "
        "Put quotes round a value with a space, or name another --format"
    )


def _arff_row(tokens: list[str], attributes: list[Attribute]) -> list[str]:
    is_sparse = tokens[0] == "{" and tokens[-1] == "}"
    # A sparse row is {position value, position value}.
    positions, values = (tokens[1:-1:2], tokens[2:-1:2]) if is_sparse else (map(str, range(len(attributes))), tokens)
    try:
        given = dict(zip(positions, values, strict=True))
    except ValueError:
        raise InputError("does not have one value for each attribute. Correct it, or delete that line") from None
    cells = [attribute.cell(given.pop(str(k), None)) for k, attribute in enumerate(attributes)]
    if given or "'" in values or '"' in values:
        raise InputError("has an unclosed quote, or a position that no attribute has. Correct it, or delete that line")
    return cells
