"""Opening a file, and handing it to the reader of its format."""

from __future__ import annotations

import io
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from svmqp.cli.files.dataset import Dataset, Request
from svmqp.cli.files.grids import split_arff, split_text, split_workbook
from svmqp.cli.files.layout import declared_layout, find_layout
from svmqp.cli.files.matrices import looks_like_libsvm, read_arrays, read_libsvm
from svmqp.cli.files.table import read_table
from svmqp.errors import InputError, SvmqpError, TooLargeError

SUFFIXES = {".xlsx": "xlsx", ".xlsm": "xlsx", ".arff": "arff", ".mat": "mat", ".npz": "npz"}
FORMAT_NAMES = {
    "csv": "a table of text",
    "libsvm": "a LIBSVM file",
    "xlsx": "a workbook",
    "arff": "an ARFF file",
    "mat": "a MATLAB file",
    "npz": "a NumPy archive",
}
# The options that only some formats take: what a message calls those formats, and which they are.
SCOPES = {
    "label ignore": ("tables", "csv xlsx arff mat npz"),
    "keep categorical": ("CSV, .xlsx and ARFF tables", "csv xlsx arff"),
    "header decimal": ("CSV and .xlsx tables", "csv xlsx"),
    "separator": ("tables of text", "csv"),
    "skip": ("text files and workbooks", "csv libsvm xlsx arff"),
    "zero_based": ("LIBSVM files", "libsvm"),
    "sheet": ("workbooks", "xlsx"),
    "features": ("MATLAB and NumPy files", "mat npz"),
}
HOW_TO_SAVE = {"xlsx": "as .xlsx, with no password", "mat": "with save -v7", "npz": "with numpy.savez, with no objects"}
NOT_TEXT = (
    "Name its encoding, as in --encoding cp1252 or utf-16, or its --format. Save other workbooks as .xlsx; "
    "unpack an archive."
)


def read_data(path: str | os.PathLike[str], **options: Any) -> Dataset:
    """Read a file as `svmqp check` does. The keywords are the fields of `Request`.

    A column or a class may be given as a number, and one column needs no list.
    """
    given = {name: value for name, value in options.items() if value is not None}
    for name in given.keys() & {"label", "sheet"}:
        given[name] = str(given[name])
    for name in given.keys() & {"ignore", "keep", "categorical", "classes"}:
        given[name] = tuple(map(str, [given[name]] if isinstance(given[name], str | int) else given[name]))
    request = Request(**given)
    try:
        data = _read(Path(path), request)
    except (InputError, TooLargeError) as error:
        raise type(error)(f"{os.fspath(path)}: {error}") from None
    except OSError as error:
        raise InputError(f"{os.fspath(path)}: cannot read the file: {error.strerror}. Check the path.") from None
    if request.skip:
        return replace(data, notes=(f"Skipped up to {data.places.unit} {request.skip}, as asked.", *data.notes))
    return data


def _read(path: Path, request: Request) -> Dataset:
    format = request.format or SUFFIXES.get(path.suffix.lower())
    if format not in (None, *FORMAT_NAMES):
        raise InputError(f"--format must be one of {', '.join(FORMAT_NAMES)}, but it is {format!r}.")
    if format in HOW_TO_SAVE:
        _require_fit(request, format)
        return _read_binary(path.read_bytes(), format, request)
    lines = _lines(path, request)
    first = next((line for line in lines if re.match(r"\s*[^\s%]", line)), "")
    is_arff = re.match(r"(?i)\s*@relation", first)
    format = format or ("arff" if is_arff else "libsvm" if looks_like_libsvm(lines) else "csv")
    _require_fit(request, format)
    if format == "libsvm":
        return read_libsvm(lines, request)
    if format == "arff":
        grid, attributes = split_arff(lines)
        return read_table(grid, declared_layout(attributes, request), replace(request, decimal="."))
    grid = split_text(lines, request)
    del lines
    return read_table(grid, find_layout(grid, request), request)


def _read_binary(content: bytes, format: str, request: Request) -> Dataset:
    from scipy.io import loadmat

    if format != "xlsx":
        with _explaining_damage(format):
            file = io.BytesIO(content)
            contents = loadmat(file, simplify_cells=True) if format == "mat" else dict(np.lib.npyio.NpzFile(file))
        return read_arrays(contents, request)
    with _explaining_damage(format):
        grid, note = split_workbook(content, request)
    try:
        data = read_table(grid, find_layout(grid, request), request)
    except InputError as error:
        raise InputError(f"{error} {note}") from None
    return replace(data, notes=(note, *data.notes))


def _require_fit(request: Request, format: str) -> None:
    """An option that could do nothing shows that the file is not what its user thinks."""
    for names, (scope, formats) in SCOPES.items():
        for name in names.split():
            if format not in formats and getattr(request, name) != getattr(Request, name):
                raise InputError(
                    f"--{name.replace('_', '-')} is for {scope}, but this is {FORMAT_NAMES[format]}. Leave it out."
                )


@contextmanager
def _explaining_damage(format: str) -> Iterator[None]:
    """The libraries warn of styles and the like, and on a damaged file raise errors of a dozen types."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (MemoryError, SvmqpError):
        raise
    except Exception:
        raise InputError(
            f"this is not {FORMAT_NAMES[format]} that can be read: it is damaged, or of another version. "
            f"Save it again {HOW_TO_SAVE[format]}, or name what it is with --format."
        ) from None


def _lines(path: Path, request: Request) -> list[str]:
    encoding = request.encoding
    try:
        text = path.read_text(encoding)
    except LookupError:
        raise InputError(f"unknown --encoding {encoding!r}. Use a name such as utf-8, cp1252 or gbk.") from None
    except UnicodeDecodeError as error:
        line = len((error.object[: error.start] + b".").splitlines())
        raise InputError(f"line {line} is not {encoding} text. {NOT_TEXT}") from None
    except UnicodeError:
        raise InputError(f"the file is not {encoding} text. {NOT_TEXT}") from None
    if "\0" in text:
        line = text.partition("\0")[0].count("\n") + 1
        raise InputError(f"line {line} holds a NUL character, so the file is not {encoding} text. {NOT_TEXT}")
    # Skipped lines are blanked, so that the rest keep their numbers.
    lines = ["" if k < request.skip else line for k, line in enumerate(text.removeprefix("\ufeff").split("\n"))]
    if not any(map(str.strip, lines)):
        raise InputError(f"there is no data: the file is empty{' below the skipped lines' if request.skip else ''}.")
    return lines
