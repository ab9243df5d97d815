"""A table's block of data, as features and labels."""

from __future__ import annotations

import numpy as np
from numpy.dtypes import StringDType

from svmqp.cli.files.categories import Categories, is_text
from svmqp.cli.files.cells import Cells
from svmqp.cli.files.columns import folded
from svmqp.cli.files.dataset import MOST_VALUES, Dataset, Places, counted, quoted
from svmqp.cli.files.gram import as_gram
from svmqp.cli.files.identifiers import is_identifier, is_unnamed
from svmqp.cli.files.labels import Label, Labels, as_label
from svmqp.cli.files.layout import CLASS_CODES, CLASS_NAMES, LABEL_NAMES, Layout
from svmqp.cli.files.missing import DROP, is_missing
from svmqp.cli.files.numbers import read_numbers
from svmqp.cli.files.request import Request
from svmqp.errors import InputError, TooLargeError
from svmqp.inputs import Array, Floats, Mask

# Fewer rows than this count 1, 2, 3 by chance.
LEAST_COUNTED = 5
SHOWN_COLUMNS = 3


def read_table(cells: Cells, layout: Layout, request: Request) -> Dataset:
    table = _Table(cells, layout, request)
    label = layout.columns.label
    labels = Labels(table.text[label].tolist(), table.places, request, layout.name(label))
    selection = labels.select(table.find_gaps())
    X, names = table.read_features(selection.kept)
    y = labels.read(selection.kept, table.advise_label)
    table.require_one_candidate(y)
    data = Dataset(X, y, table.places[selection.kept], (*table.notes, *selection.notes), names)
    return as_gram(data, selection.kept) if request.precomputed else data


class _Table:
    """The cells of the data by column, where a blank is an empty string."""

    def __init__(self, cells: Cells, layout: Layout, request: Request) -> None:
        self.layout, self.request, self.places = layout, request, cells.places[layout.start :]
        self.text, self.notes = _block(cells, layout), _describe(cells, layout)
        self.features = self._without_ids()
        declared = {*layout.columns.categorical, *layout.columns.nominal}
        self.words = [k for k in self.features if k in declared or is_text(_head_or_all(self.text[k]))]

    def _without_ids(self) -> list[int]:
        layout, columns = self.layout, self.layout.columns
        doubted = [k for k in columns.features if layout.names and k not in (*columns.kept, *columns.categorical)]
        ids = [k for k in doubted if is_identifier(layout.names.get(k, ""), self.text[k], k == columns.features[0])]
        for k in doubted:
            nameless = is_unnamed(layout.names.get(k, ""))
            if k in ids:
                kind = "an unnamed index" if nameless else "an id or a row number"
                self.notes.append(f"Left out {layout.name(k)}, which is {kind}. To use it, add --keep {k + 1}.")
            elif nameless:
                raise InputError(
                    f"{self.places.name(0)}, {layout.name(k)}: the header gives this column no name, so it may be an "
                    f"index or a feature. Use --keep {k + 1}, or leave it out with --ignore {k + 1}."
                )
        if ids == columns.features:
            raise InputError(
                f"{layout.name(ids[0])} is an id or a row number, and there is no other feature. "
                f"To use it, add --keep {ids[0] + 1}."
            )
        return [k for k in columns.features if k not in ids]

    def find_gaps(self) -> Mask:
        """The rows that lack a feature. Unless they are to be dropped, reading them finds the gap sooner."""
        gaps = np.zeros(len(self.places), dtype=bool)
        for k in self.features if self.request.drop_incomplete else ():
            cells = self.text[k].tolist()
            among_words = is_text(cells)
            markers = {cell for cell in set(cells) if is_missing(cell, among_words)}
            missing = np.fromiter(map(markers.__contains__, cells), dtype=bool)
            if missing.all():
                raise _empty(self.layout, self.places, k)
            gaps |= missing
        return gaps

    def read_features(self, kept: Mask) -> tuple[Floats, tuple[str, ...]]:
        """X and its columns' names. A text column's indicators stand where it stood."""
        places, layout = self.places[kept], self.layout
        rows = slice(None) if kept.all() else kept
        categories = {k: self._categories(k, self.text[k][rows], places) for k in self.words}
        self._require_room(categories, len(places))
        numbers = self._numbers([k for k in self.features if k not in categories], rows)
        parts, names = [], []
        for k in self.features:
            name = layout.names.get(k, f"column {k + 1}")
            parts.append(categories[k].indicators() if k in categories else numbers[k])
            names += [f"{name}={level}" for level in categories[k].levels] if k in categories else [name]
        first = self.features[0]
        if len(parts) > 1 and first in numbers and first not in layout.columns.kept and _counts_rows(numbers[first]):
            self.notes.append(
                f"Used {layout.name(first)} as a feature, though it counts the rows: see --ignore {first + 1}."
            )
        return np.column_stack(parts), tuple(names)

    def _numbers(self, columns: list[int], rows: Mask | slice) -> dict[int, Floats]:
        """Read together, as one column's cells can prove the decimal mark of all."""
        if not columns:
            return {}
        flat, places = np.concatenate([self.text[k][rows] for k in columns]), self.places[rows]

        def refuse(index: int, reason: str | None) -> InputError:
            k, cell = columns[index // len(places)], flat[index]
            place = f"{places.name(index % len(places))}, {self.layout.name(k)}"
            if is_missing(cell):
                return _gap(place, cell, k)
            reason = reason or (
                f"is not a number, though others in its column are. Correct it, or delete that row. If the column "
                f"holds categories, use --categorical {k + 1}; to leave it out, --ignore {k + 1}."
            )
            may_be_header = index % len(places) == 0 and not (self.layout.names or self.layout.start)
            return InputError(f"{place}: {quoted(cell)} {reason}{' If it is a header, use --header.' * may_be_header}")

        values = read_numbers(flat, self.request.decimal, refuse)
        return dict(zip(columns, values.reshape(len(columns), -1), strict=True))

    def _categories(self, k: int, text: Array, places: Places) -> Categories:
        categories, name, columns = Categories.of(text), self.layout.name(k), self.layout.columns
        for code, level in enumerate(categories.levels):
            # Asked for by name, a column keeps its NA or ? as a category.
            if is_missing(level, among_words=True) and not (level and k in columns.categorical):
                raise _gap(f"{places.name(int(np.argmax(categories.codes == code)))}, {name}", level, k)
        if k not in (*columns.kept, *columns.categorical, *columns.nominal) and (doubt := categories.doubt()):
            row, reason = doubt
            raise InputError(
                f"{places.name(row)}, {name}: {quoted(text[row])} {reason}, leave it out with --ignore {k + 1}, or "
                f"read it as categories with --categorical {k + 1}."
            )
        self.notes.append(
            f"Read {name} as {counted(len(categories.levels), 'indicator column')}, for {quoted(categories.levels)}."
        )
        return categories

    def _require_room(self, categories: dict[int, Categories], rows: int) -> None:
        if (size := rows * sum(len(each.levels) for each in categories.values())) > MOST_VALUES:
            k = max(categories, key=lambda k: len(categories[k].levels))
            raise TooLargeError(
                f"the indicator columns would hold {size:,} values, and the limit is {MOST_VALUES:,}. Leave out "
                f"{self.layout.name(k)}, which has {len(categories[k].levels):,} categories, with --ignore {k + 1}."
            )

    def _values(self, k: int) -> set[Label]:
        return {as_label(cell) for cell in set(self.text[k].tolist()) if not is_missing(cell, among_words=True)}

    def _header(self, k: int) -> str:
        return folded(self.layout.names.get(k, ""))

    def advise_label(self) -> str:
        """Where else the labels may be: in columns that are called so, or that hold two values."""
        named = [k for k in self.features if self._header(k) in CLASS_NAMES]
        two_valued = [k for k in named + self.features if len(self._values(k)) == 2]
        found = list(dict.fromkeys(two_valued + named + self.words))[:SHOWN_COLUMNS]
        offers = [f"--label {self.layout.address(k)} for {self.layout.name(k)}" for k in found]
        return f"If the labels are in another column, use {', or '.join(offers) or '--label'}."

    def require_one_candidate(self, y: Array) -> None:
        """The last column is the label only by default, which is not enough where another looks more like it."""
        layout, label = self.layout, self.layout.columns.label
        if self.request.label is not None or self.request.classes or self._header(label) in LABEL_NAMES:
            return
        like_a_feature = y.dtype.kind != "U" and set(np.unique(y).tolist()) not in CLASS_CODES
        for k in self.features:
            like_labels = self._header(k) in CLASS_NAMES or (like_a_feature and k in self.words)
            if like_labels and k not in layout.columns.categorical and len(self._values(k)) == 2:
                raise InputError(
                    f"the labels may be in {layout.name(k)} or in {layout.name(label)}. "
                    f"Use --label {layout.address(k)} or --label {layout.address(label)}."
                )


def _block(cells: Cells, layout: Layout) -> dict[int, Array]:
    """The label's and the features' cells by column, once no row is seen to have others."""
    columns, starts, places = layout.columns, cells.starts[layout.start :], cells.places[layout.start :]
    wanted = sorted([columns.label, *columns.features])
    text, positions = cells.text[starts[0] :], cells.columns[starts[0] :]
    rows = np.repeat(np.arange(len(places)), np.diff(starts))
    is_wanted = np.isin(positions, wanted)
    if (is_stray := ~is_wanted & ~np.isin(positions, columns.ignored)).any():
        index = int(is_stray.argmax())
        k = int(positions[index])
        raise InputError(
            f"{places.name(rows[index])}, {layout.name(k)}: {quoted(text[index])} is in a column that other rows lack. "
            f"Remove it, put quotes round a cell that holds the separator, or use --ignore {k + 1}."
        )
    if (column := min(layout.names.keys() - {*wanted, *columns.ignored}, default=None)) is not None:
        raise _empty(layout, places, column)
    if is_wanted.sum() == len(places) * len(wanted):
        block = (text if is_wanted.all() else text[is_wanted]).reshape(-1, len(wanted))
    else:
        block = np.zeros((len(places), len(wanted)), dtype=StringDType())
        block[rows[is_wanted], np.searchsorted(wanted, positions[is_wanted])] = text[is_wanted]
    return dict(zip(wanted, block.T, strict=True))


def _head_or_all(text: Array) -> list[str]:
    """Enough cells to tell words from numbers: the first alone, if it is a number."""
    first = text[:1].tolist()
    return list(text.tolist() if is_text(first) or is_missing(first[0]) else first)


def _counts_rows(values: Floats) -> bool:
    return len(values) >= LEAST_COUNTED and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _gap(place: str, cell: str, column: int) -> InputError:
    shown = f" ({quoted(cell)})" * bool(cell)
    return InputError(f"{place}: the value is missing{shown}. Fill it in, {DROP}, or --ignore {column + 1}.")


def _empty(layout: Layout, places: Places, column: int) -> InputError:
    return InputError(
        f"{places.name(0)}, {layout.name(column)}: the value is missing, as are all below it. Fill in that column, "
        f"or leave it out with --ignore {column + 1}."
    )


def _describe(cells: Cells, layout: Layout) -> list[str]:
    notes = [f"Labels from {layout.name(layout.columns.label)}."]
    if layout.has_header_row:
        notes[0] = f"Header on {cells.places.name(layout.start - 1)}. {notes[0]}"
    if len(titles := cells.places[: layout.start - layout.has_header_row]):
        notes.append(f"Took {titles} as a title, not as data.")
    return notes + [f"Left out {layout.name(column)}, as asked." for column in layout.columns.ignored]
