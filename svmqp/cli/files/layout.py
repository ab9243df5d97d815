"""Where a table's titles, header and data lie."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace

from svmqp.cli.files.categories import is_text
from svmqp.cli.files.cells import HEAD_ROWS, Cells
from svmqp.cli.files.columns import Columns, Row, choose_columns, folded, require_named
from svmqp.cli.files.dataset import quoted
from svmqp.cli.files.identifiers import names_an_id
from svmqp.cli.files.labels import Label, as_label
from svmqp.cli.files.missing import is_missing
from svmqp.cli.files.numbers import is_number
from svmqp.cli.files.request import Request
from svmqp.errors import InputError

# Headers that name the labels, and seldom a feature.
CLASS_NAMES = frozenset({"label", "labels", "class", "target", "outcome", "kind", "species", "diagnosis"})
# These show a header for what it is, even where all the other names are numbers.
LABEL_NAMES = CLASS_NAMES | {"y", "category"}
# The numbers that two classes are commonly coded as.
CLASS_CODES = ({0, 1}, {-1, 1}, {1, 2})
# Above this many rows of one class, the only row of another is more likely a header.
LEAST_ALIKE = 3
# Where numbers that name columns begin, besides pandas' 0.
YEARS = range(1900, 2100)


@dataclass(frozen=True)
class Layout:
    """The data starts at row `start`. Any `names` are the row above it, or were declared. The rest is titles."""

    columns: Columns
    start: int
    names: Row

    @property
    def has_header_row(self) -> bool:
        return bool(self.names and self.start)

    def name(self, column: int) -> str:
        return f"column {column + 1}" + (f" ({quoted(self.names[column])})" if column in self.names else "")

    def address(self, column: int) -> int:
        """A position that no name can be mistaken for."""
        is_name = any(name == str(column + 1) for k, name in self.names.items() if k != column)
        return column - self.columns.last - 1 if is_name else column + 1


def find_layout(cells: Cells, request: Request) -> Layout:
    head = [cells.row(index) for index in range(min(len(cells.places), HEAD_ROWS))]
    columns = label_before_ids(choose_columns(head, request), head, request)
    if request.header is None:
        label = request.label
        label_names = LABEL_NAMES if label is None or is_number(label) else LABEL_NAMES | {folded(label)}
        start, header = _Top(cells, head, columns, label_names).find_data()
    else:
        start, header = int(request.header), request.header
    if start == len(cells.places):
        raise InputError(f"there is no data below {cells.places.name(-1)}. Give one row a point.")
    names = head[start - 1] if header else {}
    skip = cells.places.numbers[start - 2] if start > 1 else request.skip
    require_named(columns, names, request, f" --skip {skip}" * bool(skip) + " --header")
    return Layout(columns, start, names)


def label_before_ids(columns: Columns, head: list[Row], request: Request) -> Columns:
    """By default the label is the last column that is not an id."""
    names = next((row for row in head if columns.label in row and columns.features[-1] in row), {})
    candidates = [k for k in sorted([*columns.features, columns.label]) if not names_an_id(names.get(k, ""))]
    if request.label is not None or columns.label in candidates or len(candidates) < 2:
        return columns
    label = candidates[-1]
    return replace(columns, label=label, features=sorted({*columns.features, columns.label} - {label}))


def _counts_from(cells: list[str]) -> int | None:
    """The first of several whole numbers that rise by one, if the cells are that."""
    first = as_label(cells[0]) if len(cells) > 1 else None
    if not isinstance(first, int):
        return None
    return first if cells == [str(first + step) for step in range(len(cells))] else None


class _Top:
    """The first rows of a table. A row that might be data, or might be a header, is never taken for the other."""

    def __init__(self, cells: Cells, head: list[Row], columns: Columns, label_names: frozenset[str]) -> None:
        self.cells, self.rows, self.columns, self.label_names = cells, head, columns, label_names
        self.labels: Counter[Label] = Counter()
        for cell, count in Counter(cells.text[cells.columns == columns.label].tolist()).items():
            self.labels[as_label(cell)] += count
        full = [row for row in head if self._spans(row)]
        lower = full[len(full) // 2 :]
        self.numeric = [k for k in columns.features if not is_text([row.get(k, "") for row in lower])]

    def find_data(self) -> tuple[int, bool]:
        """The first row of data, and whether the one above it is a header."""
        rows = self.rows
        if self.numeric:
            start = next((index for index, row in enumerate(rows) if self._is_data(row)), len(rows) - 1)
            below_names = any(self._spans(row) and self._count_names(row) for row in rows[:start])
            is_header = all(map(is_number, self._features(rows[start]))) and self._is_header(start, below_names)
        else:
            start = next(index for index, row in enumerate(rows) if self._spans(row))
            is_header = self._heads_words(start)
        if is_header:
            return start + 1, True
        # A damaged first row is data, so that its fault is reported.
        while start and self._has_value(rows[start - 1]) and self._is_needed(start - 1):
            start -= 1
        if start and self._spans(rows[start - 1]):
            return start, True
        for index in reversed(range(start)):
            self._require_title(index, start)
        return start, False

    def _features(self, row: Row) -> list[str]:
        """The row's cells in the columns of numbers."""
        return [row[column] for column in self.numeric if column in row]

    def _has_value(self, row: Row) -> bool:
        return any(is_number(cell) or is_missing(cell) for cell in self._features(row))

    def _spans(self, row: Row) -> bool:
        """Whether it has a cell over every column but the first, which may be an index."""
        return all(column in row for column in sorted([self.columns.label, *self.columns.features])[1:])

    def _count_names(self, row: Row) -> int:
        """How many different names stand over the columns of numbers, if nothing else does."""
        names = {folded(cell) for cell in self._features(row)}
        return len(names) * all(name[:1].isalpha() and not is_missing(name) for name in names)

    def _is_data(self, row: Row) -> bool:
        cells = self._features(row)
        is_numbers = bool(cells) and all(map(is_number, cells))
        if self.columns.label not in row:
            return False
        recurs = self.labels[as_label(row[self.columns.label])] > 1
        return (is_numbers and self._spans(row)) or (recurs and self._count_names(row) < 2)

    def _classes_below(self, index: int) -> Counter[Label]:
        above = (row[self.columns.label] for row in self.rows[: index + 1] if self.columns.label in row)
        return self.labels - Counter(map(as_label, above))

    def _is_needed(self, index: int) -> bool:
        """Whether a row cannot be the header: one stands above it, it holds the second class, or it has no label."""
        row = self.rows[index]
        if any(map(self._spans, self.rows[:index])):
            return True
        if self.columns.label not in row:
            return 1 < len(row) == len(self.columns.features) and all(map(is_number, self._features(row)))
        return self._spans(row) and (len(self._classes_below(index)) < 2 or is_missing(row[self.columns.label]))

    def _is_header(self, index: int, below_names: bool) -> bool:
        """Whether a row of numbers names the columns, as years and pandas' 0, 1, 2 do."""
        row, classes = self.rows[index], self._classes_below(index)
        label = row.get(self.columns.label, "")
        if is_missing(label) or not classes:
            return False
        is_class = as_label(label) in classes
        is_named = folded(label) in self.label_names or any(map(names_an_id, self._cells(row)))
        if is_named and not is_class and len(classes) > 1:
            return True
        if below_names:
            return False
        stands_out = label.isalpha() and not any(isinstance(other, str) for other in classes)
        if is_class or len(classes) == 1:
            is_alone = classes.total() >= LEAST_ALIKE and {as_label(label), *classes} not in CLASS_CODES
            if self._is_numbering(index) or (
                not is_class and (stands_out or is_alone or (is_named and len(label) > 1))
            ):
                raise self._doubt(index, "the")
            return False
        first = _counts_from(list(row.values()) if is_number(label) else self._cells(row))
        is_counted = first is not None and (stands_out or first == 0 or first in YEARS)
        if len(classes) > 2:
            # Taken for data, it would be one class more, which is an error or is counted among the others.
            return is_counted and min(classes.values()) > 1
        if is_counted and min(classes.values()) > 1:
            return True
        raise self._doubt(index, "a third")

    def _cells(self, row: Row) -> list[str]:
        return [row[column] for column in self.columns.features if column in row]

    def _is_numbering(self, index: int) -> bool:
        """Whether a row counts the columns, all of them or the features, as data seldom does."""
        row = self.rows[index]
        label, first, features = row[self.columns.label], _counts_from(list(row.values())), self._cells(row)
        start = _counts_from(features)
        # pandas numbers features and labels apart, when they are joined.
        if (len(row) > 2 and first in (0, 1)) or (start == 0 and label == "0") or start in YEARS:
            return True
        below = [cell for other in self.rows[index + 1 :] for cell in self._features(other)]
        over_fractions = not any(cell.lstrip("+-−").isdigit() for cell in below) and len(below) > 2
        return over_fractions and (first in (0, 1) or (start in (0, 1) and is_number(label)))

    def _heads_words(self, index: int) -> bool:
        """Where every feature is text, a header is a row whose cells do not come again in their columns."""
        row, cells = self.rows[index], self.cells
        below = slice(cells.starts[index + 1], None)

        def recurs(k: int) -> bool:
            return k in row and bool((cells.text[below][cells.columns[below] == k] == row[k]).any())

        classes, label = self._classes_below(index), row.get(self.columns.label, "")
        is_class, again = as_label(label) in classes, [recurs(k) for k in self.columns.features]
        if not classes or (not is_class and len(classes) > 1 and not all(again)):
            return True
        if any(again) and (is_class or all(again)):
            return False
        raise self._doubt(index, "the")

    def _doubt(self, index: int, which: str) -> InputError:
        label = self.rows[index].get(self.columns.label, "")
        skip = f"--skip {self.cells.places.numbers[index] - 1} " * (index > 0)
        as_data = (
            f"Otherwise use {skip}--no-header and choose two --classes"
            if which != "the"
            else f"If it is data, use {skip}--no-header"
        )
        return InputError(
            f"{self.cells.places.name(index)} may be a header, or data of {which} class {quoted(label)}. "
            f"If it is a header, use {skip}--header. {as_data}."
        )

    def _require_title(self, index: int, start: int) -> None:
        """With no header to end them, only words that stand apart from the table are titles."""
        row, places = self.rows[index], self.cells.places
        line = places.numbers[index]
        first = next(iter(row.values()))
        stands_apart = len(row) == 1 or first.startswith("#") or places.numbers[start] - line > start - index
        if any(map(self._spans, self.rows[:index])) or first.lstrip("+-−.")[:1].isdigit() or not stands_apart:
            raise InputError(
                f"{places.name(index)}, {quoted(list(row.values()))}, fits neither as the header nor as a row of the "
                f"table below it. Give it a cell for every column, or if it is a title use --skip {line}."
                + " Add --ignore 1 if the first column holds row names."
                * (len(row) == self.columns.last)
            )
