"""Numbers, vectors, matrices and polynomials in TeX."""

import math
import re
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any

import sympy as sp

# A Fraction, an int, infinity, or an expression of SymPy's.
Number = Any

# About as many symbols as fit across an A4 page or a notebook cell, beside an equation's number.
_LINE_WIDTH = 62
DECIMAL_DIGITS = 6
# Half a line of print. Coordinates with all 17 digits of a float give fractions several times as long.
MOST_DIGITS = 40


def are_short(values: Iterable[Fraction]) -> bool:
    return all(max(abs(value.numerator), value.denominator) < 10**MOST_DIGITS for value in values)


def number(value: Number) -> str:
    """A fraction that is too long to print gives its first digits."""
    if isinstance(value, Fraction) and not are_short([value]):
        return re.sub(r"^[-\d.]+", r"\g<0>\\ldots", decimal(float(value)))
    return str(sp.latex(sp.sympify(value))).replace("- ", "-")


def factor(value: Number) -> str:
    """A number as one factor of a product or the subject of a minus sign."""
    return bracket(number(value)) if value < 0 else number(value)


def decimal(value: float, digits: int = DECIMAL_DIGITS) -> str:
    if math.isinf(value):
        return number(value)
    mantissa, _, exponent = f"{value + 0.0:.{digits}g}".partition("e")
    return rf"{mantissa} \times 10^{{{int(exponent)}}}" if exponent else mantissa


def sign(value: Number) -> str:
    return "+1" if value > 0 else "-1"


def bracket(tex: str) -> str:
    return rf"\left({tex}\right)"


def vector(values: Iterable[Number]) -> str:
    entries = [number(value) for value in values]
    return entries[0] if len(entries) == 1 else bracket(r",\ ".join(entries))


def flat(values: Sequence[Fraction]) -> str:
    """A number or a vector with its fractions on the line, for a long table."""
    entries = r",\ ".join(map(str, values))
    return entries if len(values) == 1 else f"({entries})"


def matrix(entries: Number) -> str:
    rows = r" \\ ".join(" & ".join(map(number, row)) for row in entries.tolist())
    return rf"\left(\begin{{array}}{{{'r' * entries.shape[1]}}} {rows} \end{{array}}\right)"


def scaled(coefficient: Number, tex: str) -> str:
    """A coefficient before a symbol, with no 1 written."""
    if not tex:
        return number(coefficient)
    return {1: "", -1: "-"}.get(coefficient, number(coefficient) + " ") + tex


def terms(expression: sp.Expr, variables: Sequence[sp.Symbol]) -> list[str]:
    """A polynomial's terms as a textbook orders them: by falling degree, squares before products."""

    def monomial(powers: tuple[int, ...]) -> str:
        def power(name: str, exponent: int) -> str:
            base = f"({name})" if "^" in name else name
            return name if exponent == 1 else f"{base}^{{{exponent}}}"

        return " ".join(power(v.name, p) for v, p in zip(variables, powers, strict=True) if p)

    ordered = sorted(sp.Poly(expression, *variables).terms(), key=lambda t: (-sum(t[0]), -max(t[0])))
    return [scaled(coefficient, monomial(powers)) for powers, coefficient in ordered]


def add(summands: Iterable[str]) -> str:
    first, *rest = list(summands) or ["0"]
    return " ".join([first, *map(_signed, rest)])


def polynomial(expression: sp.Expr, variables: Sequence[sp.Symbol]) -> str:
    return add(terms(expression, variables))


def equation(left: str, summands: Sequence[str], ending: str = "") -> list[str]:
    """The aligned lines of `left = summands ending`, broken between terms to fit the page."""
    first, *rest = summands or ["0"]
    lines, room = [f"&= {first}"], _LINE_WIDTH - _width(left)
    for piece in filter(None, [*map(_signed, rest), ending]):
        if _width(lines[-1]) + _width(piece) > room:
            lines.append(r"&\quad {}")
        lines[-1] += f" {piece}"
    return [f"{left} {lines[0]}".lstrip(), *lines[1:]]


def listed(left: str, values: Sequence[Number]) -> list[str]:
    """The aligned lines of `left = (values)`, broken between entries to fit the page."""
    rows: list[list[str]] = [[]]
    for entry in map(number, values):
        if _width(", ".join([left, *rows[-1], entry])) + len(rows[-1]) > _LINE_WIDTH and rows[-1]:
            rows.append([])
        rows[-1].append(entry)
    if len(rows) == 1:
        return [f"{left} &= {vector(values)}"]
    joined = ",\n&\\qquad ".join(r",\ ".join(row) for row in rows)
    return rf"{left} &= \Bigl({joined}\Bigr)".split("\n")


def _signed(term: str) -> str:
    return f"- {term[1:]}" if term.startswith("-") else f"+ {term}"


def _width(tex: str) -> int:
    flat = re.sub(r"\\frac\{(\d+)\}\{(\d+)\}", lambda parts: max(parts.groups(), key=len), tex)
    flat = re.sub(r"\\sum_\{.*?\}\^\{.*?\}", "xxx", re.sub(r"\\[bB]ig[lr]", "", flat))
    flat = re.sub(r"\\[a-zA-Z]+", "x", re.sub(r"\\left|\\right", "", flat))
    return len(re.sub(r"[{}^_&\\ ]", "", flat)) + len(re.findall("[-+=]", flat))
