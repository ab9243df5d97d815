"""Where a table's titles, header and data lie."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from svmqp.cli.files.cells import HEAD_ROWS, Cells
from svmqp.cli.files.columns import Columns, Row, choose_columns, folded, require_named
from svmqp.cli.files.dataset import quoted
from svmqp.cli.files.labels import MISSING, Label, as_label
from svmqp.cli.files.numbers import is_number
from svmqp.errors import InputError

# These show a header for what it is, even where all the other names are numbers.
LABEL_NAMES = frozenset({"label", "labels", "class", "target", "y", "outcome", "category"})
# Where numbers that name columns begin: pandas' 0, or a year.
FIRST_NAMES = frozenset({0, *range(1900, 2100)})


@dataclass(frozen=True)
class Layout:
    """The data starts at row `start`. If there are `names`, they are the row above it. The rest is titles."""

    columns: Columns
    start: int
    names: Row

    def name(self, column: int) -> str:
        return f"column {column + 1}" + (f" ({quoted(self.names[column])})" if column in self.names else "")


def find_layout(cells: Cells, label: str | None, ignore: list[str], header: bool | None) -> Layout:
    head = [cells.row(index) for index in range(min(len(cells.lines), HEAD_ROWS))]
    columns = choose_columns(head, label, ignore)
    if header is None:
        label_names = LABEL_NAMES if label is None or is_number(label) else LABEL_NAMES | {folded(label)}
        start, header = _Top(cells, head, columns).find_data(label_names)
    else:
        start = int(header)
    if start == len(cells.lines):
        raise InputError(f"there is no data below line {cells.lines[-1]}. Give one row a point.")
    names = head[start - 1] if header else {}
    require_named(columns, names, label, ignore)
    return Layout(columns, start, names)


def _counts_from(cells: list[str]) -> int | None:
    """The first of several whole numbers that rise by one, if the cells are that."""
    first = as_label(cells[0]) if len(cells) > 1 else None
    if not isinstance(first, int):
        return None
    return first if cells == [str(first + step) for step in range(len(cells))] else None


class _Top:
    """The first rows of a table. A row that might be data is never taken for anything else."""

    def __init__(self, cells: Cells, head: list[Row], columns: Columns) -> None:
        self.rows, self.lines, self.columns = head, cells.lines, columns
        self.labels: Counter[Label] = Counter()
        for cell, count in Counter(cells.text[cells.columns == columns.label].tolist()).items():
            self.labels[as_label(cell)] += count

    def find_data(self, label_names: frozenset[str]) -> tuple[int, bool]:
        """The first row of data, and whether the one above it is a header."""
        rows = self.rows
        start = next((index for index, row in enumerate(rows) if self._is_data(row)), len(rows) - 1)
        below_names = any(self._spans(row) and self._is_names(row) for row in rows[:start])
        if all(map(is_number, self._features(rows[start]))) and self._is_header(start, label_names, below_names):
            return start + 1, True
        # A damaged first row is data, so that its fault is reported.
        while start and self._has_number(rows[start - 1]) and self._is_needed(start - 1):
            start -= 1
        if start and self._spans(rows[start - 1]):
            return start, True
        for index in reversed(range(start)):
            self._require_title(index, start)
        return start, False

    def _features(self, row: Row) -> list[str]:
        return [row[column] for column in self.columns.features if column in row]

    def _has_number(self, row: Row) -> bool:
        return any(map(is_number, self._features(row)))

    def _spans(self, row: Row) -> bool:
        """Whether it has a cell over every column but the first, which may be an index."""
        return all(column in row for column in sorted([self.columns.label, *self.columns.features])[1:])

    def _is_names(self, row: Row) -> bool:
        names = [folded(cell) for cell in self._features(row)]
        return len(set(names)) > 1 and all(name[:1].isalpha() and name not in MISSING for name in names)

    def _is_data(self, row: Row) -> bool:
        if self.columns.label not in row:
            return False
        is_numbers = self._spans(row) and self._has_number(row) and all(map(is_number, self._features(row)))
        return is_numbers or (self.labels[as_label(row[self.columns.label])] > 1 and not self._is_names(row))

    def _classes_below(self, index: int) -> Counter[Label]:
        above = (row[self.columns.label] for row in self.rows[: index + 1] if self.columns.label in row)
        return self.labels - Counter(map(as_label, above))

    def _is_needed(self, index: int) -> bool:
        """Whether a row cannot be the header: one stands above it, or it holds the second class."""
        has_header = any(map(self._spans, self.rows[:index]))
        return has_header or (self._spans(self.rows[index]) and len(self._classes_below(index)) < 2)

    def _is_header(self, index: int, label_names: frozenset[str], below_names: bool) -> bool:
        """Whether a row of numbers names the columns, as years and pandas' 0, 1, 2 do."""
        row, classes = self.rows[index], self._classes_below(index)
        label = row.get(self.columns.label)
        if label is None or len(classes) < 2:
            return False
        is_class = as_label(label) in classes
        if not is_class and folded(label) in label_names:
            return True
        if below_names or len(classes) > 2:
            return False
        counted = list(row.values()) if is_number(label) else self._features(row)
        first = _counts_from(counted)
        stands_out = label.isalpha() and not any(isinstance(other, str) for other in classes)
        if first is not None and not is_class and min(classes.values()) > 1 and (stands_out or first in FIRST_NAMES):
            return True
        if is_class and not (first == 0 and len(row) > 2 and is_number(label)):
            return False
        raise InputError(
            f"line {self.lines[index]} may be a header, or data of {'the' if is_class else 'a third'} class "
            f"{quoted(label)}. If it is {'data, use --no-header; if it is ' * is_class}a header, "
            f"use {self._skipping(index)}--header.{' Otherwise keep exactly two classes.' * (not is_class)}"
        )

    def _skipping(self, index: int) -> str:
        return f"--skip {self.lines[index] - 1} " * (index > 0)

    def _require_title(self, index: int, start: int) -> None:
        """With no header to end them, only words that stand apart from the table are titles."""
        row, line = self.rows[index], self.lines[index]
        first = next(iter(row.values()))
        stands_apart = len(row) == 1 or first.startswith("#") or self.lines[start] - line > start - index
        if any(map(self._spans, self.rows[:index])) or first.lstrip("+-−.")[:1].isdigit() or not stands_apart:
            raise InputError(
                f"line {line}, {quoted(list(row.values()))}, fits neither as the header nor as a row of the "
                f"table below it. Give it a cell for every column, or if it is a title use --skip {line}."
            )
