"""Cells as numbers, with a decimal point or a decimal comma."""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import takewhile

import numpy as np

from svmqp.errors import InputError
from svmqp.inputs import LARGEST_VALUE, Array, Floats, Mask

# The error for the cell at an index, given the reason, or None if the cell is simply no number.
Refusal = Callable[[int, str | None], InputError]

_GROUPED = {mark: re.compile(rf"[-+−]?[1-9]\d{{0,2}}(\{other}\d{{3}})+(\{mark}\d*)?") for mark, other in (".,", ",.")}
_THOUSANDS_SPACE = re.compile(r"(?<=\d)[\u00a0\u2009\u202f’](?=\d{3}(?!\d))")
_TYPOGRAPHY = str.maketrans("−－＋．", "--+.")


def to_number(cell: str) -> float | None:
    """The cell's value, taking a comma as the decimal mark."""
    try:
        # Python alone reads 1_0 as ten.
        return None if "_" in cell else float(_plain(cell).replace(",", "."))
    except ValueError:
        return None


def _plain(cell: str) -> str:
    """Without typography: a true minus, full-width digits, or no-break spaces between thousands."""
    return cell if cell.isascii() else _THOUSANDS_SPACE.sub("", cell).translate(_TYPOGRAPHY)


def is_number(cell: str) -> bool:
    """Whether the cell is a number by any convention."""
    return to_number(cell) is not None or any(pattern.fullmatch(cell) for pattern in _GROUPED.values())


def read_numbers(text: Array, decimal: str | None, refuse: Refusal) -> Floats:
    """A flat array of cells as finite numbers."""
    has = {mark: np.strings.find(text, mark) >= 0 for mark in ",._"}
    if decimal is None:
        decimal = _decimal_mark(text, has[","], has["."], refuse)
    other = "," if decimal == "." else "."
    reason = f"is not a number with the decimal mark {decimal!r}. Correct it, or use --decimal {other!r}."
    for index in np.flatnonzero(has[other]).tolist():
        if not _GROUPED[decimal].fullmatch(text[index]):
            raise refuse(index, reason if is_number(text[index]) else None)
    plain = text
    for old, new in ((other, ""), (",", "."), ("_", "?")):
        if has[old].any():
            plain = np.strings.replace(plain, old, new)
    try:
        with np.errstate(over="ignore"):
            values: Floats = plain.astype(np.float64)
    except ValueError:
        numbers = list(takewhile(lambda number: number is not None, map(to_number, plain)))
        if len(numbers) < len(plain):
            raise refuse(len(numbers), None) from None
        values = np.array(numbers)
    if not (usable := np.abs(values) <= LARGEST_VALUE).all():
        reason = f"is not a finite number of size up to {LARGEST_VALUE:g}. Correct it, or delete that row."
        raise refuse(int(np.argmin(usable)), reason)
    return values


def _decimal_mark(text: Array, commas: Mask, points: Mask, refuse: Refusal) -> str:
    """The mark that the cells prove: by standing last in 1,234.5, or by a comma that cannot group thousands."""
    if not commas.any():
        return "."
    if (both := commas & points).any():
        cell = text[np.argmax(both)]
        return "," if cell.rfind(",") > cell.rfind(".") else "."
    if not points.any() and not all(map(_GROUPED["."].fullmatch, text[commas])):
        return ","
    odd_one = int(np.argmax(points if 0 < points.sum() < commas.sum() else commas))
    if not is_number(text[odd_one]):
        raise refuse(odd_one, None)
    cause = "the table has both commas and points" if points.any() else "its comma may mark decimals or thousands"
    raise refuse(odd_one, f"is ambiguous: {cause}. Correct it, or name the mark with --decimal ',' or --decimal '.'")
