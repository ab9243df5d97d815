"""A file that holds a Gram matrix."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from svmqp.cli.files.dataset import Dataset, counted
from svmqp.errors import InputError
from svmqp.inputs import Floats, Indices, Mask, dense


def as_gram(data: Dataset, kept: Mask) -> Dataset:
    """The values among the rows that are kept, where each of the file's rows has one for every row."""
    width = data.X.shape[1]
    if width == len(kept):
        return _among(data, np.flatnonzero(kept), first=0)
    serials = _first_column(data)
    if width == len(kept) + 1 and _are_serial(serials, width).all() and len(set(serials)) == len(serials):
        return by_serial_numbers(data)
    raise InputError(
        f"a Gram matrix must be square, but the file has {counted(len(kept), 'row')} of {counted(width, 'value')}. "
        "Leave out other columns with --ignore, or choose another --kernel if these are features."
    )


def by_serial_numbers(data: Dataset) -> Dataset:
    """In LIBSVM's form a row starts with its number i, and K(·, xᵢ) is the column after that by i.

    So the rows may be any of the whole matrix's, in any order.
    """
    serials, width = _first_column(data), data.X.shape[1]
    if not (valid := _are_serial(serials, width)).all():
        raise InputError(
            f"{data.places.name(int(valid.argmin()))}: a row of a Gram matrix starts with 0:i, where i is its number "
            f"from 1 to {width - 1:,}. Correct it, or use --zero-based if index 0 holds kernel values."
        )
    noted = replace(data, notes=(*data.notes, "The Gram matrix starts after each row's number."))
    return _among(noted, serials.astype(np.intp) - 1, first=1)


def _first_column(data: Dataset) -> Floats:
    return dense(data.X[:, :1]).ravel()


def _are_serial(numbers: Floats, width: int) -> Mask:
    return np.isin(numbers, np.arange(1, width))


def _among(data: Dataset, points: Indices, first: int) -> Dataset:
    names = tuple(f"kernel value {point + 1}" for point in points)
    return replace(data, X=data.X[:, points + first], names=names)
