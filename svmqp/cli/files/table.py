"""A table's rows of data, as features and labels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import numpy as np

from svmqp.cli.files.cells import (
    GROUPED,
    OTHER_MARK,
    QUANTITY,
    UNSAVED,
    Label,
    as_label,
    folded,
    is_identifier,
    is_missing,
    is_number,
    is_text,
    is_unnamed,
    spelling,
    to_numbers,
    with_mark,
)
from svmqp.cli.files.dataset import DROP, MOST_VALUES, Dataset, Labels, Request, as_gram, counted, quoted
from svmqp.cli.files.grids import Grid
from svmqp.cli.files.layout import CLASS_CODES, CLASS_NAMES, LABEL_NAMES, Layout
from svmqp.errors import InputError, TooLargeError
from svmqp.inputs import LARGEST_VALUE, Array, Floats, Mask

# Fewer rows than this count 1, 2, 3 by chance.
LEAST_COUNTED = 5
# With fewer rows than this, every word may be different by chance.
LEAST_UNIQUE = 10
SHOWN_COLUMNS = 3


def read_table(grid: Grid, layout: Layout, request: Request) -> Dataset:
    table = _Table(grid, layout, request)
    label = layout.label
    labels = Labels(grid.column(label, layout.start), table.find_gaps(), table.places, request, layout.name(label))
    table.keep_rows(labels.kept)
    X, names = table.read_features()
    y = labels.read(table.advise_label)
    if request.label is None and not request.classes:
        table.require_one_candidate(y)
    data = Dataset(X, y, table.places, (*table.notes, *labels.notes), names)
    return as_gram(data, labels.kept) if request.precomputed else data


class _Table:
    """`columns` holds each feature's cells, where a blank is an empty string."""

    def __init__(self, grid: Grid, layout: Layout, request: Request) -> None:
        self.layout = layout
        self.request = request
        self.separator = grid.separator
        self.places = grid.places[layout.start :]
        self.categorical = layout.asked["--categorical"]
        self.kept = layout.asked["--keep"] + self.categorical
        self._require_rectangle(grid)
        self.notes = _describe(grid, layout)
        self.columns = {k: grid.column(k, layout.start) for k in layout.features}
        if layout.names:
            self._leave_out_ids()
        declared = {*self.categorical, *layout.nominal}
        self.words = [k for k, cells in self.columns.items() if k in declared or is_text(cells)]

    def _error(self, row: int, k: int, reason: str) -> InputError:
        return InputError(f"{self.places[row]}, {self.layout.name(k)}: {reason}")

    def _bad_cell(self, k: int, text: str, reason: str) -> InputError:
        """The error for the first cell in column k that has this text."""
        row = self.columns[k].tolist().index(text)
        if is_missing(text, among_words=k in self.words):
            shown = text and f" ({quoted(text)})"
            return self._error(row, k, f"the value is missing{shown}. Fill it in, {DROP}, or --ignore {k + 1}.")
        if not (k in self.words or is_number(text)):
            reason = (
                "is not a number, though others in its column are. Correct it, or delete that row. If the column "
                f"holds categories, use --categorical {k + 1}; to leave it out, --ignore {k + 1}."
            )
        may_be_header = not (row or self.layout.names or self.layout.start)
        return self._error(row, k, f"{quoted(text)} {reason}{' If it is a header, use --header.' * may_be_header}")

    def _empty(self, k: int) -> InputError:
        return self._error(0, k, f"the value is missing, as are all below it. Fill it in, or use --ignore {k + 1}.")

    def _require_rectangle(self, grid: Grid) -> None:
        layout = self.layout
        known = {layout.label, *layout.features, *layout.asked["--ignore"]}
        first_unknown = min(set(range(len(known) + 1)) - known)
        for row in np.flatnonzero(grid.widths[layout.start :] > first_unknown).tolist():
            for k, text in grid.row(layout.start + row).items():
                if k not in known:
                    raise self._error(
                        row,
                        k,
                        f"{quoted(text)} is in a column that other rows lack. Remove it, put quotes round a cell that "
                        f"holds the separator, or use --ignore {k + 1}. If tabs are doubled, use --separator space.",
                    )
        if unfilled := layout.names.keys() - known:
            raise self._empty(min(unfilled))

    def _leave_out_ids(self) -> None:
        layout = self.layout
        for k in sorted(self.columns.keys() - self.kept):
            name = layout.names.get(k, "")
            if is_identifier(name, self.columns[k], k == layout.features[0]):
                kind = "an unnamed index" if is_unnamed(name) else "an id or a row number"
                self.notes.append(f"Left out {layout.name(k)}, which is {kind}. To use it, add --keep {k + 1}.")
                del self.columns[k]
            elif is_unnamed(name):
                raise self._error(
                    0,
                    k,
                    "the header gives this column no name, so it may be an index or a feature. "
                    f"Use --keep {k + 1}, or leave it out with --ignore {k + 1}.",
                )
        if not self.columns:
            raise InputError(f"there is no feature. {self.notes[-1]}")

    def find_gaps(self) -> Mask:
        """The rows that lack a feature. Unless they are to be dropped, reading them finds the gap sooner."""
        gaps = np.zeros_like(self.places.numbers, dtype=bool)
        for k, cells in self.columns.items() if self.request.drop_incomplete else ():
            among_words = is_text(cells)
            # No marker ends in a digit.
            missing = [not text[-1:].isdigit() and is_missing(text, among_words) for text in cells.tolist()]
            if all(missing):
                raise self._empty(k)
            gaps |= missing
        return gaps

    def keep_rows(self, kept: Mask) -> None:
        self.places = self.places[kept]
        self.columns = {k: cells[kept] for k, cells in self.columns.items()}

    def read_features(self) -> tuple[Floats, tuple[str, ...]]:
        """X and its columns' names. A text column's indicators stand where it stood."""
        layout = self.layout
        levels = {k: self._categories(k) for k in self.words}
        if (size := len(self.places.numbers) * sum(map(len, levels.values()))) > MOST_VALUES:
            k = max(levels, key=lambda k: len(levels[k]))
            raise TooLargeError(
                f"the indicator columns would hold {size:,} values, and the limit is {MOST_VALUES:,}. Leave out "
                f"{layout.name(k)}, which has {len(levels[k]):,} categories, with --ignore {k + 1}."
            )
        decimal = self.request.decimal or self._decimal_mark()
        parts: list[Array] = []
        names = []
        for k, cells in self.columns.items():
            name = layout.names.get(k, f"column {k + 1}")
            if k in levels:
                codes = {level: code for code, level in enumerate(levels[k])}
                parts.append(np.equal.outer([codes[as_label(text)] for text in cells], range(len(codes))))
                names += [f"{name}={level}" for level in codes]
            else:
                parts.append(self._numbers(k, decimal))
                names.append(name)
        k = min(self.columns)
        if len(parts) > 1 and k not in self.kept and _counts_rows(parts[0]):
            self.notes.append(f"Used {layout.name(k)} as a feature, though it counts the rows: see --ignore {k + 1}.")
        return np.column_stack(parts).astype(float, copy=False), tuple(names)

    def _decimal_mark(self) -> str:
        """The mark that the cells prove: by standing last in 1,234.5, or where it cannot group thousands."""
        numeric = {k: cells for k, cells in self.columns.items() if k not in self.words}

        def cells_with(mark: str) -> Iterator[str]:
            for cells in numeric.values():
                yield from cells[np.strings.find(cells, mark) >= 0]

        mark = "," if any(cells_with(",")) else "."
        if mark == "," and any(cells_with(".")):
            if both := next((text for text in cells_with(",") if "." in text), None):
                return max(",.", key=both.rfind)
            doubtful = min((list(cells_with(each)) for each in ",."), key=len)[0]
            cause = "the table has both commas and points"
        else:
            doubtful = next(cells_with(mark), "")
            cause = f"its {mark!r} may mark decimals or thousands"
            if not (doubtful and all(map(GROUPED[OTHER_MARK[mark]].fullmatch, cells_with(mark)))):
                return mark
            # Those who group thousands with points do not separate cells with commas, unless a column shows it.
            if mark == "." and self.separator in (",", " ") and not any(map(_is_grouped, numeric.values())):
                return mark
        k = next(k for k in numeric if doubtful in numeric[k])
        raise self._bad_cell(
            k, doubtful, f"is ambiguous: {cause}. Correct it, or name the mark with --decimal ',' or --decimal '.'"
        )

    def _numbers(self, k: int, decimal: str) -> Floats:
        values = to_numbers(self.columns[k], decimal)
        if (usable := np.abs(values) <= LARGEST_VALUE).all():
            return values
        text = self.columns[k][usable.argmin()]
        reason = f"is not a finite number of size up to {LARGEST_VALUE:g}. Correct it, or delete that row."
        if with_mark(text, decimal) is None:
            reason = f"is not a number with the decimal mark {decimal!r}. Correct it, or name the other with --decimal."
        raise self._bad_cell(k, text, reason)

    def _categories(self, k: int) -> list[Label]:
        """A text column's values. Numbers come first, and each kind is in ascending order."""
        counts = Counter(self.columns[k].tolist())
        words = {as_label(text): text for text in counts}
        levels = sorted(words, key=lambda level: (isinstance(level, str), level))
        for text in words.values():
            # Asked for by name, a column keeps its NA or ? as a category.
            if text in ("", UNSAVED) or (is_missing(text, among_words=True) and k not in self.categorical):
                raise self._bad_cell(k, text, "")
        if k not in (*self.kept, *self.layout.nominal) and (doubt := _doubt(counts, [words[one] for one in levels])):
            remedy = f"leave it out with --ignore {k + 1}, or read it as categories with --categorical {k + 1}"
            raise self._bad_cell(k, doubt[0], f"{doubt[1]}, {remedy}.")
        self.notes.append(
            f"Read {self.layout.name(k)} as {counted(len(levels), 'indicator column')}, "
            f"for {quoted(list(map(str, levels)))}."
        )
        return levels

    def _is_two_valued(self, k: int) -> bool:
        return len({as_label(text) for text in set(self.columns[k]) if not is_missing(text, among_words=True)}) == 2

    def _named_as_labels(self) -> list[int]:
        return [k for k in self.columns if folded(self.layout.names.get(k, "")) in CLASS_NAMES]

    def advise_label(self) -> str:
        """Where else the labels may be: in columns that are called so, or that hold two values."""
        named = self._named_as_labels()
        found = dict.fromkeys([*filter(self._is_two_valued, [*named, *self.columns]), *named, *self.words])
        offers = [f"--label {self.layout.address(k)} for {self.layout.name(k)}" for k in found]
        return f"If the labels are in another column, use {', or '.join(offers[:SHOWN_COLUMNS]) or '--label'}."

    def require_one_candidate(self, y: Array) -> None:
        """The last column is the label only by default, which is not enough where another looks more like it."""
        layout = self.layout
        if folded(layout.names.get(layout.label, "")) in LABEL_NAMES:
            return
        is_like_labels = y.dtype.kind == "U" or set(y.tolist()) in CLASS_CODES
        for k in self._named_as_labels() + ([] if is_like_labels else self.words):
            if k not in self.categorical and self._is_two_valued(k):
                raise InputError(
                    f"the labels may be in {layout.name(k)} or in {layout.name(layout.label)}. "
                    f"Use --label {layout.address(k)} or --label {layout.address(layout.label)}."
                )


def _describe(grid: Grid, layout: Layout) -> list[str]:
    notes = [f"Labels from {layout.name(layout.label)}."]
    titles = layout.start
    if layout.names and layout.start:
        titles -= 1
        notes[0] = f"Header on {grid.places[titles]}. {notes[0]}"
    if titles:
        notes.append(f"Took {grid.places[:titles]} as a title, not as data.")
    return notes + [f"Left out {layout.name(k)}, as asked." for k in sorted({*layout.asked["--ignore"]})]


def _is_grouped(cells: Array) -> bool:
    """Whether a column has both 950 and 1.200. A program that writes decimals keeps the zeros of both or neither."""
    return any(map(str.isdigit, cells)) and any("." in text and text.endswith("0") for text in cells)


def _counts_rows(values: Array) -> bool:
    return len(values) >= LEAST_COUNTED and any(np.array_equal(values, np.arange(len(values)) + k) for k in (0, 1))


def _doubt(counts: Counter[str], words: list[str]) -> tuple[str, str] | None:
    """A cell that shows why a column's different `words` may be no categories at all, and what to do about it."""
    quantities = list(filter(QUANTITY.fullmatch, counts))
    if sum(counts[text] for text in quantities) > counts.total() / 2:
        return quantities[0], "is an amount, a date or a time. Write the column as plain numbers"
    if counts.total() >= LEAST_UNIQUE and len(words) > 0.9 * counts.total():
        return next(iter(counts)), "is text that differs in nearly every row, as names do. Write the column as numbers"
    spellings: dict[str, str] = {}
    for word in words:
        if (first := spellings.setdefault(spelling(word), word)) != word:
            return word, f"is nearly {quoted(first)}. Spell them alike"
    return None
