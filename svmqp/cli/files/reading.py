"""Opening a file, and handing it to the reader of its format."""

from __future__ import annotations

import io
import os
import re
import warnings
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
    r"""Read two-class data from a file, as `svmqp check` does.

    It reads delimited text, .xlsx workbooks, ARFF, LIBSVM, MATLAB and .npz files. Each row is a point. Titles, a header
    and ids are left out with a note, and a column of words becomes indicators. What could be read in two ways is an
    error that names the option to settle it. The keywords are the command's options, and None means the default.

    Parameters
    ----------
    path
        The file.
    label : str or int, optional
        The column of the labels: a name in any letter case, a position from 1, or one from the end, such as −2. By
        default it is the last column that is not an id. In a MATLAB or NumPy file it may name a variable.
    ignore, keep, categorical : column or list of columns, optional
        Columns to leave out; ids or row numbers to use as features; and columns to read as categories.
    classes : pair of labels, optional
        Use only the rows of these two classes.
    drop_incomplete : bool, default False
        Leave out the rows with a missing value, which is otherwise an error.
    header : bool, optional
        Whether the first row holds the columns' names. By default the cells tell.
    skip : int, default 0
        The number of lines to pass over at the top.
    separator : str, optional
        The character between cells. With " ", any run of spaces and tabs separates.
    decimal : {".", ","}, optional
        The decimal mark. The other may then group thousands.
    encoding : str, default "utf-8"
        The encoding of a text file.
    format : {"csv", "libsvm", "xlsx", "arff", "mat", "npz"}, optional
        By default the suffix or the first lines tell.
    zero_based : bool, default False
        Whether a LIBSVM file's indices start at 0.
    sheet : str or int, optional
        A workbook's sheet, by name or by position from 1. By default it is the first visible one with a table.
    features : str, optional
        The variable that holds the features, in a MATLAB or NumPy file.
    precomputed : bool, default False
        Read a Gram matrix, which is square or in LIBSVM's form.

    Returns
    -------
    Dataset
        `X` and `y`, with the `lines` that they came from, and `notes` on all that was left out or changed.

    Raises
    ------
    InputError
        If the file cannot be read, is faulty or ambiguous, or has other than two classes, or if an option is for
        another format. The message counts lines and columns from 1.
    TooLargeError
        If indicators or an ARFF table would hold over 50,000,000 values, or a LIBSVM index is above 10,000,000.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from svmqp.cli.files import read_data
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "pets.csv")
    ...     _ = path.write_text("Pets\nKind;mass\ncat;3,5\ndog;20\n")
    ...     data = read_data(path, label="kind")
    >>> data.X.tolist(), data.y.tolist()
    ([[3.5], [20.0]], ['cat', 'dog'])
    >>> data.notes
    ("Header on line 2. Labels from column 1 ('Kind').", 'Took line 1 as a title, not as data.')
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

    file = io.BytesIO(content)
    # The libraries warn of styles and the like, and on a damaged file raise errors of a dozen types.
    try:
        with warnings.catch_warnings(action="ignore"):
            if format == "xlsx":
                grid, note = split_workbook(file, request)
            else:
                arrays = loadmat(file, simplify_cells=True) if format == "mat" else dict(np.lib.npyio.NpzFile(file))
    except (MemoryError, SvmqpError):
        raise
    except Exception:
        raise InputError(
            f"this is not {FORMAT_NAMES[format]} that can be read: it is damaged, or of another version. "
            f"Save it again {HOW_TO_SAVE[format]}, or name what it is with --format."
        ) from None
    if format != "xlsx":
        return read_arrays(arrays, request)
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


def _lines(path: Path, request: Request) -> list[str]:
    encoding = request.encoding
    try:
        # A byte that is no character becomes a surrogate, so that its line can be named.
        text = path.read_text(encoding, errors="surrogateescape")
    except (LookupError, UnicodeError) as error:
        raise InputError(f"the file cannot be read as {encoding!r} text: {error}. {NOT_TEXT}") from None
    if fault := re.search("[\0\udc80-\udcff]", text):
        line = text.count("\n", 0, fault.start()) + 1
        raise InputError(f"line {line} holds a NUL, or a byte that is not {encoding} text. {NOT_TEXT}")
    # Skipped lines are blanked, so that the rest keep their numbers.
    lines = ["" if k < request.skip else line for k, line in enumerate(text.removeprefix("\ufeff").split("\n"))]
    if not any(map(str.strip, lines)):
        raise InputError(f"there is no data: the file is empty{' below the skipped lines' if request.skip else ''}.")
    return lines
