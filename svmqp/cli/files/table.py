"""A table's block of data, as features and labels."""

from __future__ import annotations

import re

import numpy as np

from svmqp.cli.files.cells import HEAD_ROWS, Cells
from svmqp.cli.files.columns import folded
from svmqp.cli.files.dataset import Dataset, name_lines, quoted
from svmqp.cli.files.labels import read_labels
from svmqp.cli.files.layout import Layout
from svmqp.cli.files.numbers import is_number, read_numbers
from svmqp.errors import InputError
from svmqp.inputs import Array

# What pandas calls an index that it has read back as a column, and nothing at all.
UNNAMED = re.compile(r"(unnamed: \d+(\.\d+)?)?")
# Fewer rows than this count 1, 2, 3 by chance.
LEAST_COUNTED = 5


def read_table(cells: Cells, layout: Layout, decimal: str | None) -> Dataset:
    label, lines = layout.columns.label, cells.lines[layout.start :]
    text = _block(cells, layout)
    notes = _describe(cells, layout)
    features = list(layout.columns.features)
    if layout.names and len(features) > 1 and _is_unnamed(layout, features[0]) and _is_index(text[features[0]]):
        notes.append(f"Left out {layout.name(features.pop(0))}, which is an unnamed index.")
    for column in features:
        _require_feature(text[column], column, layout, lines[0])

    def place(row: int, column: int = label) -> str:
        return f"line {lines[row]}, {layout.name(column)}"

    flat = np.concatenate([text[column] for column in features])
    values = read_numbers(flat, decimal, lambda index: place(index % len(lines), features[index // len(lines)]))
    X = np.ascontiguousarray(values.reshape(len(features), -1).T)
    y = read_labels(text[label].tolist(), lines, place, "Correct the labels, or name their column with --label.")
    if len(features) > 1 and len(X) >= LEAST_COUNTED and X[0, 0] in (0, 1) and (np.diff(X[:, 0]) == 1).all():
        first = features[0]
        notes.append(f"Used {layout.name(first)} as a feature, though it counts the rows: see --ignore {first + 1}.")
    return Dataset(X, y, lines, tuple(notes))


def _block(cells: Cells, layout: Layout) -> dict[int, Array]:
    """The label's and the features' cells by column, once every row is seen to have those and no others."""
    columns, starts = layout.columns, cells.starts[layout.start :]
    wanted = sorted([columns.label, *columns.features])
    if (column := min(layout.names.keys() - {*wanted, *columns.ignored}, default=None)) is not None:
        raise InputError(
            f"line {cells.lines[layout.start]}, {layout.name(column)}: the value is missing. Fill in that "
            f"column, or leave it out with --ignore {column + 1}."
        )
    text, positions = cells.text[starts[0] :], cells.columns[starts[0] :]
    is_wanted = np.isin(positions, wanted)
    is_stray = ~is_wanted & ~np.isin(positions, columns.ignored)
    offsets = starts[:-1] - starts[0]
    is_faulty = (np.add.reduceat(is_wanted, offsets) != len(wanted)) | np.logical_or.reduceat(is_stray, offsets)
    if is_faulty.any():
        raise _ragged(cells, layout, layout.start + int(np.argmax(is_faulty)), wanted)
    block = (text if is_wanted.all() else text[is_wanted]).reshape(-1, len(wanted))
    return dict(zip(wanted, block.T, strict=True))


def _ragged(cells: Cells, layout: Layout, index: int, wanted: list[int]) -> InputError:
    row, line = cells.row(index), cells.lines[index]
    if missing := [column for column in wanted if column not in row]:
        return InputError(
            f"line {line}, {layout.name(missing[0])}: the value is missing, in the row "
            f"{quoted(list(row.values()))}. Fill it in, or delete that line."
        )
    stray = min(row.keys() - {*wanted, *layout.columns.ignored})
    return InputError(
        f"line {line}, {layout.name(stray)}: {quoted(row[stray])} is in a column that other rows lack. "
        "Remove it, or put quotes round a cell that holds the separator."
    )


def _describe(cells: Cells, layout: Layout) -> list[str]:
    notes = [f"Labels from {layout.name(layout.columns.label)}."]
    if layout.names:
        notes[0] = f"Header on line {cells.lines[layout.start - 1]}. {notes[0]}"
    if len(titles := cells.lines[: layout.start - bool(layout.names)]):
        notes.append(f"Took {name_lines(titles)} as a title, not as data.")
    return notes + [f"Left out {layout.name(column)}, as asked." for column in layout.columns.ignored]


def _is_unnamed(layout: Layout, column: int) -> bool:
    return bool(UNNAMED.fullmatch(folded(layout.names.get(column, ""))))


def _is_index(text: Array) -> bool:
    """Row numbers or row names, each different."""
    cells = text.tolist()
    return len(set(cells)) == len(cells) and all(cell.isdigit() or not is_number(cell) for cell in cells)


def _require_feature(text: Array, column: int, layout: Layout, line: int) -> None:
    leave_out = f"leave it out with --ignore {column + 1}"
    if not any(map(is_number, text[:HEAD_ROWS])):
        raise InputError(
            f"line {line}, {layout.name(column)}: {quoted(text[0])} is not a number, nor are the cells below it. "
            f"If that column holds the labels, use --label {column + 1}; otherwise write it as numbers or {leave_out}."
        )
    if layout.names and _is_unnamed(layout, column):
        raise InputError(
            f"line {line}, {layout.name(column)}: the header gives this column no name, so it may be an index "
            f"or a feature. Name it, or {leave_out}."
        )
