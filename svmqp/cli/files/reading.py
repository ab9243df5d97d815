"""Decoding a file, and handing it to the reader of its format."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from svmqp.cli.files.cells import split_cells
from svmqp.cli.files.dataset import Dataset
from svmqp.cli.files.layout import find_layout
from svmqp.cli.files.libsvm import looks_like_libsvm, read_libsvm
from svmqp.cli.files.table import read_table
from svmqp.errors import InputError, TooLargeError

NOT_TEXT = "Name its encoding, as in --encoding cp1252 or utf-16. Export a workbook as CSV; unpack an archive."


def read_data(
    path: str | os.PathLike[str],
    *,
    label: str | int | None = None,
    ignore: Sequence[str | int] = (),
    header: bool | None = None,
    skip: int = 0,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    format: str | None = None,
    zero_based: bool = False,
) -> Dataset:
    """Read a file as `svmqp check` does. The keywords are that command's options."""
    if skip < 0:
        raise InputError(f"--skip counts lines, so it cannot be {skip}.")
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise InputError(f"--separator must be one character, and no quote or line end, but it is {separator!r}.")
    if decimal not in (None, ".", ","):
        raise InputError(f"--decimal must be '.' or ',', but it is {decimal!r}.")
    if format not in (None, "csv", "libsvm"):
        raise InputError(f"--format must be csv or libsvm, but it is {format!r}.")
    ignored = [ignore] if isinstance(ignore, str) else [str(column) for column in ignore]
    try:
        lines = _lines(Path(path), encoding)
        # Blanked, not removed, so that the rest keep their numbers.
        lines[:skip] = [""] * min(skip, len(lines))
        if not any(map(str.strip, lines)):
            raise InputError("there is no data: the file is empty" + " below the skipped lines" * (skip > 0) + ".")
        if format == "libsvm" or (format is None and looks_like_libsvm(lines)):
            for_tables = {"label": label, "header": header, "separator": separator, "decimal": decimal}
            for name, value in (for_tables | {"ignore": ignored or None}).items():
                if value is not None:
                    raise InputError(f"--{name} is for tables, but this is a LIBSVM file. Leave it out.")
            data = read_libsvm(lines, zero_based)
        elif zero_based:
            raise InputError("--zero-based is for LIBSVM files, but this is a table. Leave it out.")
        else:
            cells = split_cells(lines, separator)
            del lines
            data = read_table(
                cells, find_layout(cells, None if label is None else str(label), ignored, header), decimal
            )
    except (InputError, TooLargeError) as error:
        raise type(error)(f"{os.fspath(path)}: {error}") from None
    return replace(data, notes=(f"Skipped up to line {skip}, as asked.",) * (skip > 0) + data.notes)


def _lines(path: Path, encoding: str) -> list[str]:
    try:
        text = path.read_text(encoding=encoding)
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}. Check the path.") from None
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
    return text.removeprefix("\ufeff").split("\n")
