"""A file that holds a Gram matrix."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from svmqp.cli.files.dataset import Dataset
from svmqp.errors import InputError
from svmqp.inputs import dense


def without_serial_numbers(data: Dataset) -> Dataset:
    """LIBSVM starts each row of a Gram matrix with its number, as 0:i."""
    rows, columns = data.X.shape
    if columns != rows + 1 or not np.array_equal(dense(data.X[:, :1]).ravel(), np.arange(1, rows + 1)):
        return data
    return replace(data, X=data.X[:, 1:], notes=(*data.notes, "The Gram matrix starts after each row's number."))


def in_lines(error: InputError, data: Dataset) -> InputError:
    """A complaint about an entry of X, with the entry named as the file has it."""

    def place(match: re.Match[str]) -> str:
        return f"line {data.lines[int(match[1])]}, kernel value {int(match[2]) + 1}"

    return InputError(re.sub(r"row (\d+), column (\d+)", place, str(error)))
