"""A table's lines, split into cells."""

from __future__ import annotations

import csv
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.dtypes import StringDType

from svmqp.cli.files.dataset import Places
from svmqp.cli.files.numbers import is_number
from svmqp.errors import InputError
from svmqp.inputs import Array, Indices

# On a tie the earlier wins: 1,5;cat holds a decimal comma.
SEPARATORS = "\t;,| "
# The separator and the layout are told from this many rows at the top.
HEAD_ROWS = 200
# Python's strings take four times the room of NumPy's, so only this many are held at once.
CHUNK_CELLS = 100_000


@dataclass(frozen=True, eq=False)
class Cells:
    """The cells that are not blank, in reading order. Row i starts at `starts[i]`."""

    text: Array
    columns: Indices
    starts: Indices
    places: Places

    def row(self, index: int) -> dict[int, str]:
        part = slice(self.starts[index], self.starts[index + 1])
        return dict(zip(self.columns[part].tolist(), self.text[part].tolist(), strict=True))


def split_cells(lines: list[str], separator: str | None) -> Cells:
    head = list(islice(filter(str.strip, lines), HEAD_ROWS))
    separator = separator or max(SEPARATORS, key=lambda candidate: _fitness(head, candidate))
    return gather_cells(_rows(lines, separator), "line")


def gather_cells(rows: Iterable[tuple[int, list[str]]], unit: str) -> Cells:
    """From rows of cells, each after its number in the file."""
    text, columns, numbers = (np.concatenate(parts) for parts in zip(*_chunks(rows), strict=True))
    if not len(text):
        raise InputError("there is no data. Give one row a point: its features, and its label.")
    starts = np.flatnonzero(np.diff(numbers, prepend=0, append=0))
    return Cells(text, columns, starts, Places(numbers[starts[:-1]], unit))


def _fitness(lines: list[str], separator: str) -> tuple[float, ...]:
    """The share of numbers among a typical row's cells, or in a table of words how many rows split alike.

    Spaces are a last resort.
    """
    rows = [[cell for part in line.split(separator) if (cell := part.strip().strip('"'))] for line in lines]
    shares = [statistics.fmean(map(is_number, row)) if len(row) > 1 else 0.0 for row in rows]
    typical = statistics.median_high(shares)
    alike = max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0) / len(rows)
    is_mark = separator != " "
    failing_that = (0, 0) if typical else (alike + sum(shares), sum(line.count(separator) for line in lines) * is_mark)
    return is_mark and typical > 0, is_mark and alike > 0.5, typical, *failing_that


def _rows(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            # An open quote swallows the lines below it, and they would be lost in a title or an ignored cell.
            if reader.line_num > line and _swallows_rows(row, separator):
                raise csv.Error("a quoted cell runs on over other rows")
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {line} cannot be split into cells: {error}. Look for an unclosed quote.") from None


def _chunks(rows: Iterable[tuple[int, list[str]]]) -> Iterator[tuple[Array, Indices, Indices]]:
    cells: list[str] = []
    widths: list[int] = []
    numbers: list[int] = []
    for number, row in rows:
        cells += row
        widths.append(len(row))
        numbers.append(number)
        if len(cells) >= CHUNK_CELLS:
            yield _filled(cells, widths, numbers)
            cells, widths, numbers = [], [], []
    yield _filled(cells, widths, numbers)


def _swallows_rows(row: list[str], separator: str) -> bool:
    inner_lines = (line.split(separator) for cell in row for line in cell.split("\n")[1:])
    return any(len(parts) > 1 and (len(parts) >= len(row) or any(map(is_number, parts))) for parts in inner_lines)


def _filled(cells: list[str], widths: list[int], numbers: list[int]) -> tuple[Array, Indices, Indices]:
    """The cells that are not blank, with the column and the line of each."""
    text = np.array(list(map(str.strip, cells)), dtype=StringDType())
    counts = np.array(widths, dtype=np.intp)
    columns = np.arange(len(text)) - np.repeat(np.cumsum(counts) - counts, counts)
    parts = text, columns, np.repeat(np.array(numbers, dtype=np.intp), counts)
    return parts if (filled := text != "").all() else (text[filled], columns[filled], parts[2][filled])
