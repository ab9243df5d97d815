"""What every format shares: the options, the choice of rows by their labels, and the data that results."""

from __future__ import annotations

import re
import reprlib
import shlex
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from svmqp.cli.files.cells import Label, as_label, is_missing
from svmqp.errors import InputError, name_rows
from svmqp.inputs import Array, Indices, Mask, Matrix, dense

# A small file can stand for a huge dense matrix, through sparse rows or indicators. This many values take 400 MB.
MOST_VALUES = 50_000_000
SHOWN_CLASSES = 4
DROP = "use --drop-incomplete to leave such rows out"

# A user's text for a message: short, on one line, and with no live control characters.
_shortener = reprlib.Repr()
_shortener.maxstring = 60
quoted = _shortener.repr


def argument(value: object) -> str:
    """A user's text as they would type it after an option."""
    return shlex.quote(str(value)) if str(value).isprintable() else quoted(value)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def position(wanted: str, width: int) -> int | None:
    """The column, from 0, that an option gives by counting from 1, or back from the last of `width` as −1."""
    if not re.fullmatch(r"-?[1-9][0-9]{0,8}", wanted) or abs(number := int(wanted)) > width:
        return None
    return number - 1 if number > 0 else width + number


@dataclass(frozen=True)
class Request:
    """Each field is the command's option of that name, but `precomputed`, which is --kernel precomputed."""

    label: str | None = None
    ignore: Sequence[str] = ()
    keep: Sequence[str] = ()
    categorical: Sequence[str] = ()
    classes: Sequence[str] = ()
    drop_incomplete: bool = False
    header: bool | None = None
    skip: int = 0
    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    format: str | None = None
    zero_based: bool = False
    sheet: str | None = None
    features: str | None = None
    precomputed: bool = False

    def __post_init__(self) -> None:
        if self.skip < 0:
            raise InputError(f"--skip counts lines, so it cannot be {self.skip}.")
        if self.separator is not None and not re.fullmatch('[^"\r\n]', self.separator):
            raise InputError(
                f"--separator must be one character, and no quote or line end, but it is {self.separator!r}."
            )
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be '.' or ',', but it is {self.decimal!r}.")

    def columns(self) -> dict[str, Sequence[str]]:
        """The columns that each option asks for, as the user gave them."""
        label = () if self.label is None else (self.label,)
        return {"--label": label, "--ignore": self.ignore, "--keep": self.keep, "--categorical": self.categorical}


@dataclass(frozen=True, eq=False)
class Places:
    """Where some rows are in their file: on numbered lines of text, or in rows of a sheet or a matrix."""

    numbers: Indices
    unit: str = "line"

    def __getitem__(self, rows: int | Indices | Mask | slice) -> Places:
        return Places(np.atleast_1d(self.numbers[rows]), self.unit)

    def __str__(self) -> str:
        return name_rows(self.numbers.tolist(), self.unit)


@dataclass(frozen=True, eq=False)
class Dataset:
    r"""What `read_data` found in a file.

    Attributes
    ----------
    X
        The features, one row a point. It is sparse for a LIBSVM file or a sparse MATLAB matrix.
    y
        The labels: numbers if both classes are, and otherwise text.
    places
        Where the rows are in the file. `str(places[rows])` names them as messages do, such as "lines 3, 5".
    notes
        Sentences on all that was left out or changed.
    names
        The features' names, or none if the file gives none. An indicator is named as in "colour=red".

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from svmqp.cli.files import read_data
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "pets.csv")
    ...     _ = path.write_text("mass,coat,kind\n20,long,dog\n3.5,short,cat\n")
    ...     data = read_data(path)
    >>> data.names, data.classes, data.lines.tolist()
    (('mass', 'coat=long', 'coat=short'), ['cat', 'dog'], [2, 3])
    """

    X: Matrix
    y: Array
    places: Places = field(repr=False)
    notes: tuple[str, ...] = ()
    names: tuple[str, ...] = ()

    @property
    def lines(self) -> Indices:
        """Row i of X and y came from line `lines[i]`."""
        return self.places.numbers

    @property
    def classes(self) -> list[Label]:
        """The two labels in ascending order."""
        return sorted(set(self.y.tolist()))

    def name(self, feature: int) -> str:
        """A feature's name, or "feature 1" and so on if the file gives none.

        Parameters
        ----------
        feature
            A column of X, counting from 0.
        """
        return self.names[feature] if self.names else f"feature {feature + 1}"


class Labels:
    """The label of every row in a file. `column` says where they are, after a row's place in a message.

    --classes and then --drop-incomplete choose the rows that are `kept`, and `notes` counts the others.
    """

    def __init__(self, cells: Iterable[str], has_gap: Mask, places: Places, request: Request, column: str = "") -> None:
        self.values = np.fromiter(map(as_label, cells), object)
        self.places = places
        self.column = column and f", {column}"
        self.all = set(self.values)
        chosen = [name if name in self.all else as_label(name.strip()) for name in request.classes]
        self.absent = self._absent().difference(chosen)
        self.kept = np.ones(len(self.values), dtype=bool)
        self.notes: list[str] = []
        if chosen:
            self._keep_classes(chosen)
        if request.drop_incomplete:
            self._drop(self.kept & (has_gap | self._rows(self.absent)))

    def _absent(self) -> set[Label]:
        """The labels that mean that there is none. As one of only two words, NA is a region."""
        among_words = all(isinstance(label, str) for label in self.all)
        markers = {label for label in self.all if is_missing(label, among_words)}
        return markers - {"NA"} if among_words and len(self.all - markers) < 2 else markers

    def _rows(self, labels: Container[Label]) -> Mask:
        return np.array([label in labels for label in self.values])

    def _keep_classes(self, chosen: list[Label]) -> None:
        if not len(set(chosen)) == len(chosen) == 2:
            raise InputError(f"--classes needs two different labels, but it has {quoted(chosen)}.")
        for label in chosen:
            if label not in self.all:
                common = [label for label, _ in Counter(self.values).most_common()]
                raise InputError(
                    f"--classes {argument(label)}: no row has that label{self.column.replace(',', ' in', 1)}. "
                    f"Choose from {quoted(common)}{self.column and ', or name another column with --label'}."
                )
        self.kept = self._rows(self.absent.union(chosen))
        names = " and ".join(map(quoted, chosen))
        self.notes.append(f"Kept the classes {names}, and left out {counted((~self.kept).sum(), 'row')} of others.")

    def _drop(self, dropped: Mask) -> None:
        where = f": {self.places[dropped]}" if dropped.any() else ""
        self.notes.append(f"Dropped {counted(dropped.sum(), 'incomplete row')} of {self.kept.sum():,}{where}.")
        self.kept &= ~dropped
        if not self.kept.any():
            raise InputError("every row is incomplete. Leave out the columns that have the gaps with --ignore.")

    def read(self, elsewhere: Callable[[], str] = str) -> Array:
        """Two classes, as numbers if both are. `elsewhere` gives advice on where else the labels may be."""
        y = self.values[self.kept].tolist()
        counts = Counter(y)

        def first(label: Label) -> Places:
            return self.places[self.kept][y.index(label)]

        def refuse(label: Label, reason: str) -> InputError:
            return InputError(f"{first(label)}{self.column}: {reason}".rstrip())

        for label in counts:
            if label in self.absent:
                raise refuse(label, f"the label is missing ({quoted(label)}). Fill it in, or {DROP}.")
            if type(label) is str and re.fullmatch(r"(?i)[-+]?(inf|infinity|nan|[\d.]+e\+?\d+)", label):
                raise refuse(label, f"the label {quoted(label)} is not finite. Correct it, or delete that row.")
        if len(counts) == 1:
            lost = len(self.all - self.absent) > 1
            remedy = "The other's rows are all incomplete: --ignore the columns with the gaps." if lost else elsewhere()
            raise refuse(y[0], f"there is only one class, {quoted(y[0])}, and two are needed. {remedy}")
        if len(counts) > 2:
            common = [label for label, _ in counts.most_common(SHOWN_CLASSES)]
            shown = ", ".join(f"{quoted(c)} ({counted(counts[c], 'row')} from {first(c)})" for c in common)
            raise refuse(
                common[2],
                f"there are {len(counts):,} classes, and exactly two are needed. The commonest are {shown}. Correct "
                f"the labels, or choose two, as in --classes {' '.join(map(argument, common[:2]))}. {elsewhere()}",
            )
        return np.array(y)


def as_gram(data: Dataset, kept: Mask, is_numbered: bool = False) -> Dataset:
    """The kernel values among the rows that are kept, where each of the file's rows has one for every row.

    In LIBSVM's form a row starts with its number i, and K(·, xᵢ) is the column after that by i.
    So the rows may be any of the whole matrix's, in any order.
    """
    width = data.X.shape[1]
    numbers = dense(data.X[:, :1]).ravel()
    valid = np.isin(numbers, np.arange(1, width))
    if is_numbered or (width == len(kept) + 1 and valid.all() and len(set(numbers)) == len(numbers)):
        if not valid.all():
            raise InputError(
                f"{data.places[int(valid.argmin())]}: a row of a Gram matrix starts with 0:i, where i is its number "
                f"from 1 to {width - 1:,}. Correct it, or use --zero-based if index 0 holds kernel values."
            )
        data = replace(data, X=data.X[:, 1:], notes=(*data.notes, "The Gram matrix starts after each row's number."))
        points = numbers.astype(np.intp) - 1
    elif width == len(kept):
        points = np.flatnonzero(kept)
    else:
        raise InputError(
            f"a Gram matrix must be square, but the file has {counted(len(kept), 'row')} of {counted(width, 'value')}. "
            "Leave out other columns with --ignore, or choose another --kernel if these are features."
        )
    return replace(data, X=data.X[:, points], names=tuple(f"kernel value {point + 1}" for point in points))
