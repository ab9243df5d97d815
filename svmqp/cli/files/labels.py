"""Labels: which spellings are one class, and whether there are two."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Callable

import numpy as np

from svmqp.cli.files.dataset import quoted
from svmqp.cli.files.numbers import to_number
from svmqp.errors import InputError
from svmqp.inputs import EXACT_INTEGERS, Array, Indices

MISSING = frozenset({"?", "-", ".", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"})
SHOWN_CLASSES = 4

Label = int | float | str


def as_label(cell: str) -> Label:
    """1, 1.0 and +1 are one label, and so are the two ways to encode an accent."""
    number = to_number(cell)
    if number is None or not math.isfinite(number):
        return unicodedata.normalize("NFC", cell)
    return int(number) if number.is_integer() and abs(number) <= EXACT_INTEGERS else number


def read_labels(cells: list[str], lines: Indices, place: Callable[[int], str], remedy: str) -> Array:
    """Two classes, as numbers if both are. `place` names a row's label, and `remedy` ends a complaint."""
    spellings = {cell: as_label(cell) for cell in dict.fromkeys(cells)}
    codes_of = {label: code for code, label in enumerate(dict.fromkeys(spellings.values()))}
    classes, codes = list(codes_of), np.array([codes_of[spellings[cell]] for cell in cells])
    _, firsts, counts = np.unique(codes, return_index=True, return_counts=True)
    words = [label for label in classes if isinstance(label, str)]
    for word in words:
        # Among words, NA may be a region and none a diagnosis.
        if to_number(word) is not None or (word.casefold() in MISSING and len(words) < len(classes)):
            row = firsts[codes_of[word]]
            raise InputError(f"{place(row)}: the label {quoted(word)} is missing or not finite. Label or delete it.")
    if len(classes) == 1:
        raise InputError(f"{place(0)}: there is only one class, {quoted(classes[0])}, and two are needed. {remedy}")
    if len(classes) > 2:
        order = np.argsort(-counts, kind="stable")
        shown = ", ".join(
            f"{quoted(classes[code])} {'on' if counts[code] == 1 else f'{counts[code]:,} times from'} "
            f"line {lines[firsts[code]]}"
            for code in order[:SHOWN_CLASSES]
        )
        raise InputError(
            f"{place(firsts[order[2]])}: there are {len(classes):,} classes, and exactly two are needed: "
            f"{shown}{' and more' * (len(classes) > SHOWN_CLASSES)}. {remedy}"
        )
    return np.take([str(label) for label in classes] if words else classes, codes)
