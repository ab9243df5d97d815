"""Weka's ARFF files: declared columns, then a table."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from svmqp.cli.files.cells import Cells, gather_cells
from svmqp.cli.files.columns import Row, columns_among, require_named
from svmqp.cli.files.dataset import MOST_VALUES, Dataset
from svmqp.cli.files.layout import Layout, label_before_ids
from svmqp.cli.files.request import Request
from svmqp.cli.files.table import read_table
from svmqp.errors import InputError, TooLargeError

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_VALUE = rf"""\s*(?:{_QUOTED}|[^\s,'"{{}}]+)\s*"""
_ATTRIBUTE = re.compile(
    rf"@attribute\s+(?P<name>{_QUOTED}|[^\s{{]+)\s*"
    rf"(?:(?P<values>\{{{_VALUE}(?:,{_VALUE})*\}})\s*(?:%.*)?|(?P<number>integer|real|numeric)\b.*|(?:string|date)\b.*)",
    re.IGNORECASE,
)


def looks_like_arff(lines: list[str]) -> bool:
    return next(filter(_has_content, lines), "").lstrip().lower().startswith("@relation")


def read_arff(lines: list[str], request: Request) -> Dataset:
    attributes, cells = _parse(lines)
    names: Row = {k: name for k, (name, _) in enumerate(attributes)}
    # A declared set of codes is categories, unless it is an indicator already.
    nominal = [k for k, (_, kind) in enumerate(attributes) if isinstance(kind, list) and not {*kind} <= {"0", "1"}]
    columns = label_before_ids(columns_among(list(names), [names], request), [names], request)
    require_named(columns, names, request)
    return read_table(cells, Layout(replace(columns, nominal=nominal), 0, names), replace(request, decimal="."))


def _has_content(line: str) -> bool:
    return line.lstrip()[:1] not in ("", "%")


def _parse(lines: list[str]) -> tuple[list[tuple[str, Any]], Cells]:
    import arff

    number = 0

    def fed() -> Iterator[str]:
        """The library takes a line only when it needs one, so `number` is that of its current row."""
        nonlocal number
        for line in lines:
            number += 1
            yield _declaration(line.strip()) if line.lstrip().startswith("@") else line

    try:
        parsed = arff.load(fed(), return_type=arff.DENSE_GEN)
        size = len(parsed["attributes"]) * sum(map(_has_content, lines[number:]))
        if size > MOST_VALUES:
            raise TooLargeError(f"the table has {size:,} cells, and the limit is {MOST_VALUES:,}. Save it as LIBSVM.")
        rows = ((number, ["?" if value is None else str(value) for value in row]) for row in parsed["data"])
        return parsed["attributes"], gather_cells(rows, "line")
    except (arff.BadNumericalValue, arff.BadNominalValue):
        fault = "has a value that its attribute does not allow. Correct it, or write ? and use --drop-incomplete"
    except arff.BadDataFormat:
        fault = "does not have one value for each attribute. Correct it, or delete that line"
    except InputError:
        raise
    except (arff.ArffException, ValueError, TypeError, IndexError):
        fault = (
            "does not fit ARFF, which is @relation, each @attribute with its type, @data, and rows of values. "
            "Put quotes round a value with a space, or name another --format"
        )
    raise InputError(f"line {number} {fault}.")


def _declaration(line: str) -> str:
    """A line of the header in the form that the library reads rightly.

    It rounds integer attributes down, which Weka does not, has no dates, and hangs on a faulty list of values.
    """
    if not line.lower().startswith("@attribute"):
        return "@relation data" if line.lower().startswith("@relation") else line
    if (match := _ATTRIBUTE.fullmatch(line)) is None:
        raise ValueError(line)
    values = match["values"] and "{" + ",".join(map(str.strip, re.findall(_VALUE, match["values"]))) + "}"
    return f"@attribute {match['name']} {values or ('real' if match['number'] else 'string')}"
