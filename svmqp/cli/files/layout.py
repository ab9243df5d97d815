"""Where a table's parts lie: the columns of the label and the features, and the rows of titles, header and data.

From the top, a table is any titles, at most one header, and the data. Nothing below the first row of data is skipped.
A row that could be either the header or data is never taken for one of them: the error asks which it is.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from svmqp.cli.files.cells import Label, as_label, folded, is_missing, is_number, is_text, names_an_id
from svmqp.cli.files.dataset import Request, position, quoted
from svmqp.cli.files.grids import HEAD_ROWS, Attribute, Grid, Row
from svmqp.errors import InputError

# Headers that name the labels, and seldom a feature.
CLASS_NAMES = {"label", "labels", "class", "target", "outcome", "kind", "species", "diagnosis"}
# These show a header for what it is, even where all the other names are numbers.
LABEL_NAMES = CLASS_NAMES | {"y", "category"}
# The numbers that two classes are commonly coded as.
CLASS_CODES = ({0, 1}, {-1, 1}, {1, 2})
# Above this many rows of one class, the only row of another is more likely a header.
LEAST_ALIKE = 3
# Where numbers that name columns begin, besides pandas' 0.
YEARS = range(1900, 2100)


@dataclass
class Layout:
    """Columns and rows count from 0. A column that is blank in the data is neither the label nor a feature."""

    label: int
    features: list[int]
    width: int
    # The columns that each option names, such as "--keep".
    asked: dict[str, list[int]]
    # The first row of data. Any `names` are the row above it, or were declared, like the `nominal` columns.
    start: int = 0
    names: Row = field(default_factory=dict)
    nominal: tuple[int, ...] = ()

    def name(self, column: int) -> str:
        return f"column {column + 1}" + (f" ({quoted(self.names[column])})" if column in self.names else "")

    def address(self, column: int) -> int:
        """A position that no name can be mistaken for."""
        is_name = any(name == str(column + 1) for k, name in self.names.items() if k != column)
        return column - self.width if is_name else column + 1


def find_layout(grid: Grid, request: Request) -> Layout:
    head = [grid.row(index) for index in range(len(grid.widths))[:HEAD_ROWS]]
    layout = _assign_columns(_columns_in_use(head), head, request)
    if request.header is None:
        layout.start, has_header = _Top(grid, head, layout, request).find_data()
    else:
        layout.start = has_header = request.header
    if layout.start == len(grid.widths):
        raise InputError(f"there is no data below {grid.places[-1]}. Give one row a point.")
    if has_header:
        layout.names = head[layout.start - 1]
    skip = grid.places.numbers[layout.start - 2] if layout.start > 1 else request.skip
    _require_named(layout, request, f" --skip {skip} --header" if skip else " --header")
    return layout


def declared_layout(attributes: list[Attribute], request: Request) -> Layout:
    names = {k: attribute.name for k, attribute in enumerate(attributes)}
    layout = _assign_columns(list(names), [names], request)
    layout.names = names
    # A declared set of codes is categories, unless it is an indicator already.
    layout.nominal = tuple(k for k in names if attributes[k].values.keys() - {"0", "1"})
    _require_named(layout, request)
    return layout


# The columns.


def _columns_in_use(head: list[Row]) -> list[int]:
    """Those that the widest rows fill. A width does not count if only titles have it, or only one stray row."""
    ends = list(map(max, head))
    last = max(ends[len(ends) // 2 :], key=lambda end: (ends.count(end) > 1, end))
    return sorted({k for row in head if max(row) == last for k in row})


def _assign_columns(used: list[int], head: list[Row], request: Request) -> Layout:
    """What the options make of the columns in use. The header is not known yet, but it is somewhere in `head`."""
    width = used[-1] + 1
    asked = {
        option: [_locate(option, one, head, width) for one in wanted] for option, wanted in request.columns().items()
    }
    named_features = asked["--keep"] + asked["--categorical"]
    for column in asked["--label"] + asked["--ignore"]:
        if len(options := [option for option in asked if column in asked[option]]) > 1:
            raise InputError(f"column {column + 1} is both {options[0]} and {options[1]}. Choose one.")
    remaining = [k for k in used if k not in asked["--ignore"]]
    if len(remaining) < 2:
        raise InputError(
            "a table needs at least two columns, a feature and the label. If it has them, name what is between "
            "them with --separator; for a LIBSVM file, use --format libsvm."
        )
    # By default the label is the last column that is not an id, and leaves a feature.
    names = next((row for row in head if row.keys() >= {*remaining[-2:]}), {})
    no_ids = [k for k in remaining if not names_an_id(names.get(k, ""))]
    candidates = [k for k in (no_ids if len(no_ids) > 1 else remaining) if k not in named_features]
    label = (asked["--label"] or candidates or remaining)[-1]
    return Layout(label, [k for k in remaining if k != label], width, asked)


def _locate(option: str, wanted: str, head: list[Row], width: int) -> int:
    # A header may be wider than the data, from whose end negative positions count.
    column = position(wanted, width if wanted.startswith("-") else max(map(max, head)) + 1)
    if column is not None:
        return column
    # The fullest row comes first, as a title may hold the same word.
    rows = sorted(head, key=lambda row: -min(len(row), width - 1))
    for row in rows:
        found = [k for k in row if row[k] == wanted] or [k for k in row if folded(row[k]) == folded(wanted)]
        if len(found) > 1 and not is_number(wanted):
            places = " and ".join(str(k + 1) for k in found)
            raise InputError(f"{option} {quoted(wanted)} fits columns {places}. Give the position instead.")
        if found:
            return found[0]
    raise _unknown(option, wanted, rows[0], width)


def _require_named(layout: Layout, request: Request, header_options: str = "") -> None:
    """Now that the header is known, check that what the options found were its names, or plain positions.

    `header_options` fix the header, which may be in doubt once the label is another column.
    """
    known = {folded(name): column for column, name in layout.names.items()}
    width = max([layout.width, *(k + 1 for k in layout.asked["--ignore"])])
    for option, wanted in request.columns().items():
        for one, column in zip(wanted, layout.asked[option], strict=True):
            if position(one, width) is None:
                if folded(one) not in known:
                    raise _unknown(option, one, layout.names, layout.width)
            elif int(one) > 0 and known.get(one, column) != column:
                raise InputError(
                    f"{option} {one} is ambiguous: it is a position, and also the name of column {known[one] + 1}. "
                    f"Count from the end instead: {option} {column - layout.width}{header_options} for column {one}, "
                    f"or {option} {known[one] - layout.width}{header_options} for the column named {quoted(one)}."
                )


def _unknown(option: str, wanted: str, names: Row, width: int) -> InputError:
    known = "" if all(map(is_number, names.values())) else f"a name from {quoted(list(names.values()))} or "
    return InputError(f"{option} {quoted(wanted)} names no column. Give {known}a position from 1 to {width}.")


# The rows.


class _Top:
    """The first rows of a table, among which the data starts.

    Two things tell data from the rest: it has numbers in the columns of numbers, and its label comes again below.
    """

    def __init__(self, grid: Grid, head: list[Row], layout: Layout, request: Request) -> None:
        self.grid = grid
        self.rows = head
        self.layout = layout
        self.label_names = LABEL_NAMES | {folded(name) for name in request.columns()["--label"] if not is_number(name)}
        self.labels = grid.column(layout.label).tolist()
        self.classes = list(map(as_label, self.labels))
        # A full row has a cell in every column but the first, which may be an index.
        needed = set(sorted([layout.label, *layout.features])[1:])
        self.is_full = [row.keys() >= needed for row in head]
        full = [row for row in head if row.keys() >= needed]
        surely_data = full[len(full) // 2 :]
        self.numeric = [k for k in layout.features if not is_text([row.get(k, "") for row in surely_data])]

    def find_data(self) -> tuple[int, bool]:
        """The first row of data, and whether the one above it is a header."""
        if self.numeric:
            start = next(filter(self._looks_like_data, range(len(self.rows))), len(self.rows) - 1)
            is_header = self._is_header_of_numbers(start)
        else:
            start = self.is_full.index(True)
            is_header = self._is_header_over_words(start)
        if is_header:
            return start + 1, True
        while start and self._is_damaged_data(start - 1):
            start -= 1
        if start and self.is_full[start - 1]:
            return start, True
        for index in reversed(range(start)):
            self._require_title(index, start)
        return start, False

    def _cells(self, index: int, columns: list[int]) -> list[str]:
        return [self.rows[index][k] for k in columns if k in self.rows[index]]

    def _has_only_numbers(self, index: int) -> bool:
        return all(map(is_number, self._cells(index, self.numeric)))

    def _count_names(self, index: int) -> int:
        """How many different names stand over the columns of numbers, if nothing else does."""
        names = set(map(folded, self._cells(index, self.numeric)))
        return len(names) if all(name[:1].isalpha() and not is_missing(name) for name in names) else 0

    def _classes_below(self, index: int) -> Counter[Label]:
        return Counter(label for label in self.classes[index + 1 :] if label != "")

    def _looks_like_data(self, index: int) -> bool:
        if not self.labels[index]:
            return False
        if self.is_full[index] and self._cells(index, self.numeric) and self._has_only_numbers(index):
            return True
        return self.classes.count(self.classes[index]) > 1 and self._count_names(index) < 2

    def _is_damaged_data(self, index: int) -> bool:
        """Whether a row with some values cannot be the header. It is then data, so that its fault is reported."""
        if not any(is_number(cell) or is_missing(cell) for cell in self._cells(index, self.numeric)):
            return False
        if any(self.is_full[:index]):
            return True
        if not self.labels[index]:
            return 1 < len(self.rows[index]) == len(self.layout.features) and self._has_only_numbers(index)
        holds_second_class = len(self._classes_below(index)) < 2
        return self.is_full[index] and (holds_second_class or is_missing(self.labels[index]))

    def _is_header_of_numbers(self, index: int) -> bool:
        """Whether a row of numbers names the columns, as years and pandas' 0, 1, 2 do."""
        label = self.labels[index]
        classes = self._classes_below(index)
        if is_missing(label) or not classes or not self._has_only_numbers(index):
            return False
        features = self._cells(index, self.layout.features)
        is_new = as_label(label) not in classes
        is_extra = is_new and len(classes) > 1
        has_name = folded(label) in self.label_names or any(map(names_an_id, features))
        if is_extra and has_name:
            return True
        if any(self.is_full[above] and self._count_names(above) for above in range(index)):
            return False
        is_word_over_numbers = label.isalpha() and str not in map(type, classes)
        first = _counts_from(features)
        first_of_all = _counts_from(list(self.rows[index].values())) if is_number(label) else first
        if is_extra:
            is_counted = first_of_all in (0, *YEARS) or (first is not None and is_word_over_numbers)
            if is_counted and min(classes.values()) > 1:
                return True
            # Among many classes it is one more, which is an error or is counted among those left out.
            is_doubtful = len(classes) == 2
        else:
            is_alone = classes.total() >= LEAST_ALIKE and {as_label(label), *classes} not in CLASS_CODES
            is_odd = is_alone or is_word_over_numbers or (has_name and len(label) > 1)
            is_doubtful = (is_new and is_odd) or self._may_number_columns(index, first)
        if is_doubtful:
            raise self._doubt(index, is_extra)
        return False

    def _may_number_columns(self, index: int, first: int | None) -> bool:
        """Whether a row counts the columns, as data seldom does. Its features count from `first`."""
        label = self.labels[index]
        counts_all = _counts_from(list(self.rows[index].values())) in (0, 1)
        # pandas numbers features and labels apart, when they are joined.
        if (counts_all and len(self.rows[index]) > 2) or (first, label) == (0, "0") or first in YEARS:
            return True
        below = [row.get(k, "") for row in self.rows[index + 1 :] for k in self.numeric]
        over_fractions = len(below) > 2 and not any(cell.lstrip("+-−").isdigit() for cell in below)
        return over_fractions and (counts_all or (first in (0, 1) and is_number(label)))

    def _is_header_over_words(self, index: int) -> bool:
        """Where every feature is text, a header is a row whose cells do not come again in their columns."""
        classes = self._classes_below(index)
        is_class = as_label(self.labels[index]) in classes
        recurs = [self.rows[index].get(k) in self.grid.column(k, index + 1).tolist() for k in self.layout.features]
        if not classes or (not is_class and len(classes) > 1 and not all(recurs)):
            return True
        if all(recurs) or (is_class and any(recurs)):
            return False
        raise self._doubt(index)

    def _doubt(self, index: int, is_third_class: bool = False) -> InputError:
        place = self.grid.places[index]
        skip = f"--skip {place.numbers[0] - 1} " if index else ""
        which, choose = ("a third", " and choose two --classes") if is_third_class else ("the", "")
        return InputError(
            f"{place} may be a header, or data of {which} class {quoted(self.labels[index])}. "
            f"If it is a header, use {skip}--header. If it is data, use {skip}--no-header{choose}."
        )

    def _require_title(self, index: int, start: int) -> None:
        """With no header to end them, only words that stand apart from the table are titles."""
        cells = list(self.rows[index].values())
        lines = self.grid.places.numbers
        has_blank_line_below = lines[start] - lines[index] > start - index
        stands_apart = len(cells) == 1 or cells[0].startswith("#") or has_blank_line_below
        if any(self.is_full[:index]) or cells[0].lstrip("+-−.")[:1].isdigit() or not stands_apart:
            raise InputError(
                f"{self.grid.places[index]}, {quoted(cells)}, fits neither as the header nor as a row of the table "
                f"below it. Give it a cell for every column, or if it is a title use --skip {lines[index]}. "
                "If tabs are doubled, use --separator space."
            )


def _counts_from(cells: list[str]) -> int | None:
    """The first of several whole numbers that rise by one, if the cells are that."""
    first = as_label(cells[0]) if len(cells) > 1 else None
    return first if isinstance(first, int) and cells == [str(first + k) for k in range(len(cells))] else None
