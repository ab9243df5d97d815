"""From a model file's text to its contents, with the line at fault if it is damaged."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from svmqp.errors import InputError, TooLargeError
from svmqp.estimators.libsvm.contents import ESTIMATORS, KERNELS, LARGEST_INTEGER, Contents
from svmqp.inputs import LARGEST_VALUE, MOST_COLUMNS

# The last of these, and probA in regression, describe a spread of f that no estimator here reports.
HEADINGS = "svm_type kernel_type degree gamma coef0 nr_class total_sv rho label probA probB nr_sv prob_density_marks"


class ModelFile:
    """`kind` and `kernel` are the file's names for them, and `settings` the kernel's numbers.

    Column k of the vectors in `contents` is the file's index k.
    """

    def __init__(self, name: str, text: str) -> None:
        self._name, self._lines = name, text.split("\n")
        self._header: dict[str, tuple[int, list[str]]] = {}
        first_vector = self._read_header()
        self.kind, self.kernel = self._choice("svm_type", ESTIMATORS), self._choice("kernel_type", KERNELS)
        readers: dict[str, Any] = {"degree": _count, "gamma": _not_negative, "coef0": _number}
        self.settings = {line: self._values(line, 1, readers[line])[0] for line in KERNELS[self.kernel][1]}
        self.contents = self._read_contents(first_vector)

    def _read_header(self) -> int:
        for number, line in enumerate(self._lines, 1):
            heading, *words = line.split() or [""]
            if heading == "SV" and not words:
                return number + 1
            if heading == "solver_type":
                raise InputError(f"{self._name} is a model of LIBLINEAR, not of LIBSVM. Load it with LIBLINEAR.")
            if heading and not self._header and heading not in HEADINGS.split():
                raise InputError(
                    f"{self._name} is not a LIBSVM model: those begin with svm_type, and it begins with "
                    f"{heading[:20]!r}. Pass the file that svm-train wrote, not the data."
                )
            if heading in self._header or (heading and heading not in HEADINGS.split()):
                raise self._damaged(number, f"{heading[:20]!r} is an unknown or repeated heading")
            if heading:
                self._header[heading] = number, words
        raise self._damaged(None, "it ends before the line SV")

    def _read_contents(self, first_vector: int) -> Contents:
        (classes,), (total,) = self._values("nr_class", 1, _count), self._values("total_sv", 1, _count)
        has_classes = self.kind.endswith("svc")
        if classes < 2 or (classes > 2 and not has_classes):
            wanted = "two or more classes, so train it on more" if has_classes else "nr_class 2"
            raise InputError(f"{self._name} has nr_class {classes}, and a {self.kind} model needs {wanted}.")
        pairs = classes * (classes - 1) // 2
        rho, labels, counts, sigmoids = self._values("rho", pairs, _number), [], [total], None
        if has_classes:
            labels, counts = self._values("label", classes, _integer), self._values("nr_sv", classes, _count)
            if len(set(labels)) < classes:
                raise self._damaged(self._header["label"][0], "a label stands twice")
            if sum(counts) != total:
                raise self._damaged(self._header["nr_sv"][0], f"these add up to {sum(counts)}, not total_sv {total}")
            if "probA" in self._header or "probB" in self._header:
                sigmoids = np.array([self._values(line, pairs, _number) for line in ("probA", "probB")])
        coef, vectors = self._read_vectors(first_vector, total, classes - 1)
        return Contents(np.array(labels, np.intp), np.array(counts), vectors, coef, np.array(rho), sigmoids)

    def _read_vectors(self, first: int, total: int, depth: int) -> tuple[Any, sparse.csr_array]:
        lines = [(number, line) for number, line in enumerate(self._lines[first - 1 :], first) if line.strip()]
        if len(lines) != total:
            raise self._damaged(None, f"it has {len(lines):,} support vectors, and total_sv is {total:,}")
        if lines and lines[-1][0] == len(self._lines):
            raise self._damaged(len(self._lines), "there is no line break at its end, so the file may be cut short")
        coef, starts = [], [0]
        columns: list[int] = []
        values: list[float] = []
        for number, line in lines:
            words = line.split()
            entries = [word.partition(":") for word in words[depth:]]
            coef.append(self._read(number, words[:depth], depth, _number, "a support vector's coefficients"))
            indices = self._read(number, [entry[0] for entry in entries], len(entries), _count, "index:value")
            values += self._read(number, [entry[2] for entry in entries], len(entries), _number, "index:value")
            if indices != sorted(set(indices)):
                raise self._damaged(number, "the indices do not ascend")
            if self.kernel == "precomputed" and not (indices == [0] and _is_row_number(values[-1])):
                raise self._damaged(number, "a precomputed kernel's support vector must be 0:row, counted from 1")
            columns += indices
            starts.append(len(columns))
        if (width := max(columns, default=0) + 1) > MOST_COLUMNS:
            raise TooLargeError(
                f"{self._name} uses the index {width - 1:,}, and the limit is {MOST_COLUMNS:,} columns."
            )
        parts = np.array(values), np.array(columns, np.int32), starts
        return np.array(coef).reshape(total, depth).T.copy(), sparse.csr_array(parts, shape=(total, width))

    def _choice(self, heading: str, choices: dict[str, Any]) -> str:
        (word,) = self._values(heading, 1, str)
        if word not in choices:
            raise self._damaged(self._header[heading][0], f"{word[:20]!r} is none of {', '.join(choices)}")
        return str(word)

    def _values(self, heading: str, count: int, reader: Callable[[str], Any]) -> list[Any]:
        if heading not in self._header:
            raise self._damaged(None, f"it has no line {heading}")
        return self._read(*self._header[heading], count, reader, heading)

    def _read(self, number: int, words: list[str], count: int, reader: Callable[[str], Any], what: str) -> list[Any]:
        if len(words) != count:
            raise self._damaged(number, f"there are {len(words):,} values for {what}, where {count:,} belong")
        try:
            return list(map(reader, words))
        except ValueError as error:
            raise self._damaged(number, f"{what} cannot be read ({str(error)[:80]})") from None

    def _damaged(self, number: int | None, fault: str) -> InputError:
        place = f" at line {number:,}" if number else ""
        return InputError(f"{self._name} is damaged{place}: {fault}. Copy or save the model again.")


def _checked(read: Callable[[str], Any], low: float, high: float) -> Callable[[str], Any]:
    def reader(word: str) -> Any:
        if not low <= (value := read(word)) <= high:
            raise ValueError(f"{word} is out of range")
        return value

    return reader


def _is_row_number(value: float) -> bool:
    return 1 <= value <= LARGEST_INTEGER and value == math.floor(value)


_number, _not_negative = _checked(float, -LARGEST_VALUE, LARGEST_VALUE), _checked(float, 0, LARGEST_VALUE)
_integer, _count = _checked(int, -LARGEST_INTEGER - 1, LARGEST_INTEGER), _checked(int, 0, LARGEST_INTEGER)
