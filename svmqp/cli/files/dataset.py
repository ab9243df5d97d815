"""What a file holds, and how messages name its parts."""

from __future__ import annotations

import reprlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from svmqp.inputs import Array, Indices, Matrix
from svmqp.qp.certificate import name_rows

_shortener = reprlib.Repr()
_shortener.maxstring = 60


@dataclass(frozen=True, eq=False)
class Dataset:
    """Row i of X and y came from line `lines[i]`. `notes` tells of all in the file that is not data."""

    X: Matrix
    y: Array
    lines: Indices = field(repr=False)
    notes: tuple[str, ...] = ()

    @cached_property
    def classes(self) -> list[Any]:
        """The two labels in ascending order."""
        return list(np.unique(self.y).tolist())


def quoted(value: Any) -> str:
    """A user's text for a message: short, on one line, and with no live control characters."""
    return _shortener.repr(value)


def name_lines(lines: Indices) -> str:
    return name_rows(lines.tolist()).replace("row", "line")
