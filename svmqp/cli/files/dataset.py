"""What a file holds, and how messages name its parts."""

from __future__ import annotations

import reprlib
import shlex
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from svmqp.inputs import Array, Indices, Mask, Matrix

# A small file can stand for a huge dense matrix, through sparse rows or indicators. This many values take 400 MB.
MOST_VALUES = 50_000_000
SHOWN_PLACES = 8

_shortener = reprlib.Repr()
_shortener.maxstring = 60


@dataclass(frozen=True, eq=False)
class Places:
    """Where some rows are in their file: on numbered lines of text, or in rows of a sheet or a matrix."""

    numbers: Indices
    unit: str = "line"

    def __getitem__(self, rows: Indices | Mask | slice) -> Places:
        return Places(self.numbers[rows], self.unit)

    def __len__(self) -> int:
        return len(self.numbers)

    def __str__(self) -> str:
        more = f" and {len(self) - SHOWN_PLACES:,} more" * (len(self) > SHOWN_PLACES)
        return f"{self.unit}{'s' * (len(self) > 1)} {', '.join(map(str, self.numbers[:SHOWN_PLACES]))}{more}"

    def name(self, row: int) -> str:
        return f"{self.unit} {self.numbers[row]}"


@dataclass(frozen=True, eq=False)
class Dataset:
    """`notes` tells of all in the file that is not data. `names` are the features', if the file gives any."""

    X: Matrix
    y: Array
    places: Places = field(repr=False)
    notes: tuple[str, ...] = ()
    names: tuple[str, ...] = ()

    @property
    def lines(self) -> Indices:
        """Row i of X and y came from line `lines[i]`."""
        return self.places.numbers

    @cached_property
    def classes(self) -> list[Any]:
        """The two labels in ascending order."""
        return list(np.unique(self.y).tolist())

    def name(self, feature: int) -> str:
        return self.names[feature] if self.names else f"feature {feature + 1}"


def quoted(value: Any) -> str:
    """A user's text for a message: short, on one line, and with no live control characters."""
    return _shortener.repr(value)


def argument(value: Any) -> str:
    """A user's text as they would type it after an option."""
    return shlex.quote(str(value)) if str(value).isprintable() else quoted(value)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
