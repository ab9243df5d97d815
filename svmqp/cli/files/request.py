"""The options that say how to read a file."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from svmqp.errors import InputError

FORMAT_NAMES = {
    "csv": "a table of text",
    "libsvm": "a LIBSVM file",
    "xlsx": "a workbook",
    "arff": "an ARFF file",
    "mat": "a MATLAB file",
    "npz": "a NumPy archive",
}
# The formats that an option applies to, and what a message calls them. Other options apply to all.
_SCOPES = {
    ("label", "ignore"): ("tables", ("csv", "xlsx", "arff", "mat", "npz")),
    ("keep", "categorical"): ("CSV, .xlsx and ARFF tables", ("csv", "xlsx", "arff")),
    ("header", "decimal"): ("CSV and .xlsx tables", ("csv", "xlsx")),
    ("separator",): ("tables of text", ("csv",)),
    ("skip",): ("text files and workbooks", ("csv", "libsvm", "xlsx", "arff")),
    ("zero_based",): ("LIBSVM files", ("libsvm",)),
    ("sheet",): ("workbooks", ("xlsx",)),
    ("features",): ("MATLAB and NumPy files", ("mat", "npz")),
}


@dataclass(frozen=True)
class Request:
    """Each field is the command's option of that name, but `precomputed`, which is --kernel precomputed."""

    label: str | None = None
    ignore: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()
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

    @classmethod
    def of(cls, **options: Any) -> Request:
        """From Python's values, where a column or a class may be a number, and one column needs no list."""
        given = {name: value for name, value in options.items() if value is not None}
        for name in given.keys() & {"label", "sheet"}:
            given[name] = str(given[name])
        for name in given.keys() & {"ignore", "keep", "categorical", "classes"}:
            given[name] = tuple(map(str, [given[name]] if isinstance(given[name], str | int) else given[name]))
        return cls(**given)

    def __post_init__(self) -> None:
        if self.skip < 0:
            raise InputError(f"--skip counts lines, so it cannot be {self.skip}.")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise InputError(
                f"--separator must be one character, and no quote or line end, but it is {self.separator!r}."
            )
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be '.' or ',', but it is {self.decimal!r}.")
        if self.format not in (None, *FORMAT_NAMES):
            raise InputError(f"--format must be one of {', '.join(FORMAT_NAMES)}, but it is {self.format!r}.")

    def require_fit(self, format: str) -> None:
        """An option that could do nothing shows that the file is not what its user thinks."""
        for names, (scope, formats) in _SCOPES.items():
            for name in names:
                if format not in formats and getattr(self, name) != getattr(Request, name):
                    raise InputError(
                        f"--{name.replace('_', '-')} is for {scope}, but this is {FORMAT_NAMES[format]}. Leave it out."
                    )

    def columns(self) -> list[tuple[str, str]]:
        """Every column that an option asks for, after that option."""
        asked = [] if self.label is None else [("--label", self.label)]
        return asked + [(f"--{name}", one) for name in ("ignore", "keep", "categorical") for one in getattr(self, name)]
