"""Cells as numbers, with a decimal point or a decimal comma."""

from __future__ import annotations

import re
from collections.abc import Callable

import numpy as np

from svmqp.cli.files.dataset import quoted
from svmqp.errors import InputError
from svmqp.inputs import LARGEST_VALUE, Array, Floats, Mask

NOT_A_NUMBER = "is not a number. Correct it, or delete that line."
_GROUPED = {mark: re.compile(rf"[-+−]?[1-9]\d{{0,2}}(\{other}\d{{3}})+(\{mark}\d*)?") for mark, other in (".,", ",.")}


def to_number(cell: str) -> float | None:
    """The cell's value, taking a comma as the decimal mark."""
    try:
        # Python alone reads 1_0 as ten.
        return None if "_" in cell else float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None


def is_number(cell: str) -> bool:
    """Whether the cell is a number by any convention."""
    return to_number(cell) is not None or any(pattern.fullmatch(cell) for pattern in _GROUPED.values())


def read_numbers(text: Array, decimal: str | None, place: Callable[[int], str]) -> Floats:
    """A flat array of cells as finite numbers. `place` names a cell, given its index."""

    def refuse(index: int, reason: str) -> InputError:
        return InputError(f"{place(index)}: {quoted(text[index])} {reason}")

    has = {mark: np.strings.find(text, mark) >= 0 for mark in ",._−"}
    if decimal is None:
        decimal = _decimal_mark(text, has[","], has["."], refuse)
    other = "," if decimal == "." else "."
    for index in np.flatnonzero(has[other]).tolist():
        if not _GROUPED[decimal].fullmatch(text[index]):
            raise refuse(index, f"is not a number with the decimal mark {decimal!r}. Correct it, or delete that line.")
    plain = text
    for old, new in ((other, ""), (",", "."), ("−", "-"), ("_", "?")):
        if has[old].any():
            plain = np.strings.replace(plain, old, new)
    try:
        with np.errstate(over="ignore"):
            values: Floats = plain.astype(np.float64)
    except ValueError:
        first = next(index for index, cell in enumerate(plain) if to_number(cell) is None)
        raise refuse(first, NOT_A_NUMBER) from None
    if not (usable := np.abs(values) <= LARGEST_VALUE).all():
        reason = f"is not a finite number of size up to {LARGEST_VALUE:g}. Correct it, or delete that line."
        raise refuse(int(np.argmin(usable)), reason)
    return values


def _decimal_mark(text: Array, commas: Mask, points: Mask, refuse: Callable[[int, str], InputError]) -> str:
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
        raise refuse(odd_one, NOT_A_NUMBER)
    cause = "the table has both commas and points" if points.any() else "its comma may mark decimals or thousands"
    raise refuse(odd_one, f"is ambiguous: {cause}. Correct it, or name the mark with --decimal ',' or --decimal '.'")
