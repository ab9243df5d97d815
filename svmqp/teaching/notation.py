"""Numbers, vectors, polynomials and long equations in TeX."""

import math
import re
from collections.abc import Collection, Iterable
from fractions import Fraction

import numpy as np
import sympy as sp

# About as many symbols as fit across an A4 page or a notebook cell, beside an equation's number.
_LINE_WIDTH = 62
DECIMAL_DIGITS = 6
# Half a line of print. Coordinates with all 17 digits of a float give fractions several times as long.
MOST_DIGITS = 40


def are_short(values: Iterable[Fraction], bound: int = 10**MOST_DIGITS) -> bool:
    return all(max(abs(value.numerator), value.denominator) < bound for value in values)


def tex(*parts: object) -> str:
    """Pieces of TeX, numbers and vectors, side by side. A float is a decimal, and a list or an array is a vector."""
    return " ".join(map(_written, parts))


def _written(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list | np.ndarray):
        return bracket(r",\ ".join(map(tex, value))) if len(value) > 1 else tex(*value)
    if isinstance(value, float) and math.isfinite(value):
        return decimal(value)
    if isinstance(value, Fraction) and not are_short([value]):
        return re.sub(r"^[-\d.]+", r"\g<0>\\ldots", decimal(value))
    if isinstance(value, sp.Symbol):
        return str(value)
    return str(sp.latex(sp.sympify(value))).replace("- ", "-")


def decimal(value: float | Fraction, digits: int = DECIMAL_DIGITS) -> str:
    mantissa, _, exponent = f"{value + 0.0:.{digits}g}".partition("e")
    return rf"{mantissa} \times 10^{{{int(exponent)}}}" if exponent else mantissa


def factor(value: Fraction) -> str:
    """A number as one factor of a product or the subject of a minus sign."""
    return bracket(tex(value)) if value < 0 else tex(value)


def signs(values: Iterable[float]) -> list[str]:
    return ["+1" if value > 0 else "-1" for value in values]


def bracket(inside: str) -> str:
    return rf"\left({inside}\right)"


def scaled(coefficient: object, symbol: str) -> str:
    """A coefficient before a symbol, with no 1 written."""
    return re.sub("^(-?)1 (?=.)", r"\1", tex(coefficient, symbol)).strip()


def terms(expression: sp.Expr, variables: Collection[sp.Symbol]) -> list[str]:
    """A polynomial's terms as a textbook orders them: by falling degree, squares before products."""
    ordered = sorted(sp.Poly(expression, *variables).terms(), key=lambda term: (-sum(term[0]), -max(term[0])))
    return [
        scaled(coefficient, tex(*(symbol**power for symbol, power in zip(variables, powers, strict=True) if power)))
        for powers, coefficient in ordered
    ]


def add(summands: Iterable[object]) -> str:
    return tex(*_signed(summands))


def equation(left: str, summands: Iterable[object], total: object = None) -> list[str]:
    """The aligned lines of `left = summands = total`, broken between terms to fit the page."""
    return _broken(left, _signed(summands) + ([] if total is None else [tex("=", total)]))


def listed(left: str, values: Iterable[object]) -> list[str]:
    """The aligned lines of `left = (values)`, broken between entries to fit the page."""
    entries = [*map(tex, values)]
    # Brackets that grow with what they hold cannot span lines.
    lines = _broken(left, (r"\Bigl(" + ",\\\n".join(entries) + r"\Bigr)").split("\n"))
    return lines if len(lines) > 1 else [tex(left, "&=", entries)]


def _signed(summands: Iterable[object]) -> list[str]:
    first, *rest = [*map(tex, summands)] or ["0"]
    return [first, *(f"- {term[1:]}" if term.startswith("-") else f"+ {term}" for term in rest)]


def _broken(left: str, pieces: list[str]) -> list[str]:
    lines = [f"&= {pieces[0]}"]
    for piece in pieces[1:]:
        if _width(left + lines[-1] + " " + piece) > _LINE_WIDTH:
            lines.append(r"&\quad {}")
        lines[-1] += f" {piece}"
    return [f"{left} {lines[0]}".lstrip(), *lines[1:]]


def _width(line: str) -> int:
    """Roughly how many characters wide it prints. An operator or a comma has a space beside it."""
    flat = re.sub(r"\\frac\{(\d+)\}\{(\d+)\}", lambda parts: max(parts.groups(), key=len), line)
    flat = re.sub(r"\\sum_\{.*?\}\^\{.*?\}", "xxx", flat)
    flat = re.sub(r"\\[a-zA-Z]+", "x", re.sub(r"\\(left|right|[bB]ig[lr])", "", flat))
    return len(re.findall(r"[^{}^_&\\ ]", flat) + re.findall("[-+=,]", flat))
