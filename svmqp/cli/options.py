"""The command's arguments."""

from __future__ import annotations

import argparse
import contextlib
import io
from importlib.metadata import version
from typing import NoReturn

from svmqp.errors import InputError

# The options that each kernel takes.
KERNEL_PARAMETERS = {
    "linear": (),
    "polynomial": ("degree", "gamma", "coef0"),
    "rbf": ("gamma",),
    "sigmoid": ("gamma", "coef0"),
    "precomputed": (),
}
# The library's own limit, which is not imported, so that help loads no NumPy.
LARGEST_NUMBER = 1e100
FORMATS = ("csv", "libsvm", "xlsx", "arff", "mat", "npz")
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
STATUSES = "Exit status: 0 primal and dual agree; 1 they do not, or there is no solution; 2 bad input."


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")


def parse(arguments: list[str]) -> argparse.Namespace | str:
    """The options, or the text that --help or --version asks for."""
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        return _parser().parse_args(arguments)
    return text.getvalue().rstrip()


def _parser() -> argparse.ArgumentParser:
    description = "Solve a support vector machine's primal and dual independently, and cross-check them."
    parser = _Parser(prog="svmqp", description=description, epilog=STATUSES, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"svmqp {version('svmqp')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="{demo,check,verify}")

    def add_command(name: str, purpose: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=purpose, description=purpose, epilog=STATUSES, allow_abbrev=False)
        add = command.add_argument
        add("--solver", type=str.lower, choices=("clarabel", "osqp"), default="clarabel", help="default: clarabel")
        add("--time-limit", type=_positive, metavar="SECONDS", help="give up a cross-check after this long")
        add("--json", action="store_true", help="print one JSON object, whatever the outcome")
        add("--progress", action=argparse.BooleanOptionalAction, help="a bar on stderr (default: in a terminal)")
        return command

    demo = add_command("demo", "Cross-check a three-point example and a real data set.")
    # Advice asks what these are, and the demo has none of them to change.
    demo.set_defaults(C=1, hard=False, clip=False, standardize=True)
    check = add_command("check", "Cross-check a two-class problem read from a file.")
    check.add_argument("file", metavar="FILE", help="CSV, .xlsx, ARFF, LIBSVM, MATLAB or .npz, with one row a point")
    _add_model_options(check)
    _add_data_options(check)
    _add_file_options(check)
    purpose = "Check a proof that svmqp.prove saved. Exit status: 0 proved; 1 not proved."
    verify = commands.add_parser("verify", help=purpose, description=purpose)
    verify.add_argument("file", metavar="FILE", help="such as proof.json")
    return parser


def _add_model_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("model")
    margin = group.add_mutually_exclusive_group()
    margin.add_argument("--C", "-C", type=_positive, default=1.0, help="the price of slack (default: 1)")
    margin.add_argument("--hard", action="store_true", help="hard margin: allow no slack")
    add = group.add_argument
    add("--kernel", type=_kernel_name, choices=KERNEL_PARAMETERS, default="linear", help="default: linear")
    add("--gamma", type=_gamma, help="such as 0.5 or 1/13 (default: scale for rbf, else 1)")
    add("--degree", type=_degree, help="of the polynomial (default: 3)")
    add("--coef0", type=_number, help="the constant in the polynomial or sigmoid (default: 0)")
    add("--clip", action="store_true", help="set the Gram matrix's negative eigenvalues to zero")


def _add_data_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("data").add_argument
    add("--label", metavar="COLUMN", help="a name, or a position from 1 (default: the last column)")
    add("--ignore", metavar="COLUMN", action="append", help="leave a column out; may be repeated")
    add("--keep", metavar="COLUMN", action="append", help="use an id or a row number as a feature; may be repeated")
    add("--categorical", metavar="COLUMN", action="append", help="read a column as categories; may be repeated")
    add("--classes", nargs=2, metavar=("A", "B"), help="use only the rows of these two classes")
    add("--drop-incomplete", action="store_true", help="leave out rows with a missing value, and count them")
    add("--standardize", "--standardise", action="store_true", help="give each feature mean 0 and deviation 1")


def _add_file_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("file").add_argument
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row holds the column names")
    add("--skip", type=int, default=0, metavar="LINES", help="pass over this many lines at the top")
    add("--separator", type=lambda text: SEPARATOR_NAMES.get(text, text), help="one character, tab or space")
    add("--decimal", metavar="MARK", help="the decimal mark, '.' or ','; the other may then group thousands")
    add("--encoding", default="utf-8", help="default: utf-8")
    add("--format", type=str.lower, choices=FORMATS, help="default: told from the suffix or the first lines")
    add("--zero-based", action="store_true", help="a LIBSVM file's indices start at 0, not 1")
    add("--sheet", help="a workbook's sheet, by name or position (default: the first with a table)")
    add("--features", metavar="VARIABLE", help="the matrix in a MATLAB or NumPy file, where --label names the labels")


def _kernel_name(text: str) -> str:
    return "polynomial" if text.lower() == "poly" else text.lower()


def _number(text: str) -> float:
    numerator, slash, denominator = text.partition("/")
    with contextlib.suppress(ValueError, ZeroDivisionError):
        if abs(value := float(numerator) / (float(denominator) if slash else 1)) <= LARGEST_NUMBER:
            return value
    raise argparse.ArgumentTypeError(f"{text!r} is not a number such as 0.5 or 1/13, of size up to {LARGEST_NUMBER:g}")


def _positive(text: str) -> float:
    if (value := _number(text)) <= 0:
        raise argparse.ArgumentTypeError(f"must be greater than 0, but it is {text}")
    return value


def _degree(text: str) -> int:
    if not (value := _positive(text)).is_integer():
        raise argparse.ArgumentTypeError(f"must be a whole number, but it is {text}")
    return int(value)


def _gamma(text: str) -> float | str:
    return "scale" if text.lower() == "scale" else _positive(text)
