"""Excel workbooks: one sheet's cells, which are then a table like any other."""

from __future__ import annotations

import io
import re
from dataclasses import dataclass
from typing import Any

from svmqp.cli.files.cells import Cells, gather_cells
from svmqp.cli.files.dataset import argument, quoted
from svmqp.cli.files.request import Request
from svmqp.errors import InputError

_LIKE_THOUSANDS = re.compile(r"-?\d{1,3}\.\d{3}")


@dataclass(frozen=True, eq=False)
class Sheet:
    name: str
    is_visible: bool
    rows: list[tuple[Any, ...]]

    @property
    def is_table(self) -> bool:
        return sum(len(row) - row.count(None) > 1 for row in self.rows) > 1


def load_sheets(content: bytes) -> list[Sheet]:
    """A formula gives the value that was saved with it."""
    from openpyxl import load_workbook

    sheets = load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets
    for sheet in sheets:
        # Some programs record a wrong size, which would cut the table short.
        sheet.reset_dimensions()
    return [Sheet(sheet.title, sheet.sheet_state == "visible", list(map(tuple, sheet.values))) for sheet in sheets]


def choose_sheet(sheets: list[Sheet], wanted: str | None) -> tuple[Sheet, str]:
    """The sheet that is asked for or the first table, and a note that says which."""
    tables = [sheet for sheet in sheets if sheet.is_visible and sheet.is_table]
    if wanted is None:
        if not tables:
            raise InputError("no sheet holds a table. Give one row a point, with each value in a cell of its own.")
        note = f"Read the sheet {quoted(tables[0].name)}."
        if others := [sheet.name for sheet in tables[1:]]:
            note += f" There are also {quoted(others)}: use --sheet {argument(others[0])}."
        return tables[0], note
    by_name = {sheet.name.casefold(): sheet for sheet in sheets}
    found = ({str(number): sheet for number, sheet in enumerate(sheets, 1)} | by_name).get(wanted.casefold())
    if found is None:
        raise InputError(f"--sheet {quoted(wanted)} names no sheet. Choose from {quoted([s.name for s in sheets])}.")
    return found, f"Read the sheet {quoted(found.name)}."


def cells_of(sheet: Sheet, request: Request) -> Cells:
    rows = enumerate(sheet.rows[request.skip :], request.skip + 1)
    return gather_cells(((number, [_spelt(value, request.decimal) for value in row]) for number, row in rows), "row")


def _spelt(value: Any, decimal: str | None) -> str:
    """A number is spelt so that it reads back exactly, whatever mark the cells of text have."""
    if isinstance(value, float):
        return (repr(value) + "0" * bool(_LIKE_THOUSANDS.fullmatch(repr(value)))).replace(".", decimal or ".")
    return "" if value is None else str(value).upper() if isinstance(value, bool) else str(value)
