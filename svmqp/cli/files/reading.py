"""Opening a file, and handing it to the reader of its format."""

from __future__ import annotations

import io
import os
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from svmqp.cli.files import arrays, workbook
from svmqp.cli.files.arff import looks_like_arff, read_arff
from svmqp.cli.files.cells import Cells, split_cells
from svmqp.cli.files.dataset import Dataset
from svmqp.cli.files.layout import find_layout
from svmqp.cli.files.libsvm import looks_like_libsvm, read_libsvm
from svmqp.cli.files.request import FORMAT_NAMES, Request
from svmqp.cli.files.table import read_table
from svmqp.errors import InputError, TooLargeError

SUFFIXES = {".xlsx": "xlsx", ".xlsm": "xlsx", ".arff": "arff", ".mat": "mat", ".npz": "npz"}
HOW_TO_SAVE = {"xlsx": "as .xlsx, with no password", "mat": "with save -v7", "npz": "with numpy.savez, with no objects"}
NOT_TEXT = (
    "Name its encoding, as in --encoding cp1252 or utf-16, or its --format. Save other workbooks as .xlsx; "
    "unpack an archive."
)

Loaded = TypeVar("Loaded")


def read_data(path: str | os.PathLike[str], **options: Any) -> Dataset:
    """Read a file as `svmqp check` does. The keywords are the fields of `Request`."""
    request = Request.of(**options)
    try:
        data = _read(Path(path), request)
    except (InputError, TooLargeError) as error:
        raise type(error)(f"{os.fspath(path)}: {error}") from None
    skipped = f"Skipped up to {data.places.unit} {request.skip}, as asked."
    return replace(data, notes=(skipped,) * (request.skip > 0) + data.notes)


def _read(path: Path, request: Request) -> Dataset:
    format = request.format or SUFFIXES.get(path.suffix.lower())
    if format == "xlsx":
        sheet, note = workbook.choose_sheet(_load(workbook.load_sheets, path, format, request), request.sheet)
        try:
            data = _table(workbook.cells_of(sheet, request), request)
        except InputError as error:
            raise InputError(f"{error} {note}") from None
        return replace(data, notes=(note, *data.notes))
    if format in ("mat", "npz"):
        loader = arrays.load_matlab if format == "mat" else arrays.load_numpy
        return arrays.read_arrays(_load(loader, path, format, request), request)
    lines = _lines(path, request)
    format = format or ("arff" if looks_like_arff(lines) else "libsvm" if looks_like_libsvm(lines) else "csv")
    request.require_fit(format)
    if format != "csv":
        return read_arff(lines, request) if format == "arff" else read_libsvm(lines, request)
    cells = split_cells(lines, request.separator)
    del lines
    return _table(cells, request)


def _table(cells: Cells, request: Request) -> Dataset:
    return read_table(cells, find_layout(cells, request), request)


def _bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}. Check the path.") from None


def _load(loader: Callable[[bytes], Loaded], path: Path, format: str, request: Request) -> Loaded:
    request.require_fit(format)
    content = _bytes(path)
    try:
        # The libraries warn of styles and the like, and on a damaged file raise errors of a dozen types.
        with warnings.catch_warnings(action="ignore"):
            return loader(content)
    except MemoryError:
        raise
    except Exception:
        raise InputError(
            f"this is not {FORMAT_NAMES[format]} that can be read: it is damaged, or of another version. "
            f"Save it again {HOW_TO_SAVE[format]}, or name what it is with --format."
        ) from None


def _lines(path: Path, request: Request) -> list[str]:
    encoding, skip = request.encoding, request.skip
    try:
        text = io.TextIOWrapper(io.BytesIO(_bytes(path)), encoding).read()
    except LookupError:
        raise InputError(f"unknown --encoding {encoding!r}. Use a name such as utf-8, cp1252 or gbk.") from None
    except UnicodeDecodeError as error:
        line = len((error.object[: error.start] + b".").splitlines())
        raise InputError(f"line {line} is not {encoding} text. {NOT_TEXT}") from None
    except UnicodeError:
        raise InputError(f"the file is not {encoding} text. {NOT_TEXT}") from None
    if (position := text.find("\0")) >= 0:
        line = text.count("\n", 0, position) + 1
        raise InputError(f"line {line} holds a NUL character, so the file is not {encoding} text. {NOT_TEXT}")
    lines = text.removeprefix("\ufeff").split("\n")
    # Blanked, not removed, so that the rest keep their numbers.
    lines[:skip] = [""] * min(skip, len(lines))
    if not any(map(str.strip, lines)):
        raise InputError("there is no data: the file is empty" + " below the skipped lines" * (skip > 0) + ".")
    return lines
