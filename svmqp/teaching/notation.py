"""Numbers, vectors, polynomials and long equations in TeX."""

import math
import re
from collections.abc import Collection, Iterable
from fractions import Fraction

import numpy as np
import sympy as sp

from svmqp import kernels

# About as many symbols as fit across an A4 page or a notebook cell, beside an equation's number.
LINE_WIDTH = 62
DECIMAL_DIGITS = 6
# Enough for an inner product of points with three decimals.
_EXACT_DIGITS = 9
# It follows the digits of a fraction that was rounded.
_ROUNDED = r"\ldots"
# A fraction, unless it is the coefficient of a sum or a norm.
_FRACTION = re.compile(r"\\frac\{(\d+)\}\{(\d+)\}(?! \\sum| \\lVert)")


def are_short(values: Iterable[Fraction], bound: int = 10**DECIMAL_DIGITS) -> bool:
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
    if isinstance(value, Fraction | sp.Rational) and not are_short([value]):
        return _as_decimal(Fraction(value))
    if isinstance(value, sp.Symbol):
        return str(value)
    return str(sp.latex(sp.sympify(value))).replace("- ", "-")


def decimal(value: float | Fraction, digits: int = DECIMAL_DIGITS) -> str:
    mantissa, _, exponent = f"{value + 0.0:.{digits}g}".partition("e")
    return rf"{mantissa} \times 10^{{{int(exponent)}}}" if exponent else mantissa


def _as_decimal(value: Fraction) -> str:
    if Fraction(f"{float(value):.{_EXACT_DIGITS}g}") == value:
        return decimal(value, _EXACT_DIGITS)
    mantissa, space, power = decimal(value).partition(" ")
    return mantissa + _ROUNDED + space + power


def with_decimals(formula: str) -> str:
    """With its short fractions as decimals too, except those like ⅓, which would lose more than they gain."""

    def convert(fraction: re.Match[str]) -> str:
        value = Fraction(*map(int, fraction.groups()))
        written = _as_decimal(value)
        return fraction[0] if _ROUNDED in written and are_short([value], 100) else written

    return _FRACTION.sub(convert, formula)


def with_approx(chain: str) -> str:
    """A chain of equations, with ≈ beside each side that holds a rounded number, or before such a number alone."""
    first, *rest = sides = re.split("(?<=[ &])=", chain)
    if _ROUNDED in chain and not re.search(r"=|\\[lg]e\b", chain):
        first = rf"\approx {first}"
    for left, right in zip(sides, rest, strict=False):
        is_boundary = chain.startswith("f(x)") and right == " 0"  # a definition, which rounding does not touch
        first += (r"\approx" if _ROUNDED in left + right and not is_boundary else "=") + right
    return first.replace(_ROUNDED, "")


def factor(value: Fraction) -> str:
    """A number as one factor of a product or the subject of a minus sign."""
    return bracket(tex(value)) if value < 0 else tex(value)


def signs(values: Iterable[float]) -> list[str]:
    return ["+1" if value > 0 else "-1" for value in values]


def bracket(inside: str) -> str:
    return rf"\left({inside}\right)"


def scaled(coefficient: object, symbol: str) -> str:
    """A coefficient before a symbol, with no 1 written."""
    return re.sub(r"^(-?)1 (?!$|\\times)", r"\1", tex(coefficient, symbol)).strip()


def kernel(function: kernels.Kernel) -> str:
    """Its value at xᵢ and xⱼ. One that has no formula is called k."""
    match function:
        case kernels.Linear():
            return r"x_i \cdot x_j"
        case kernels.Polynomial(degree, gamma, offset):
            inner = add(filter(None, [scaled(gamma, r"x_i \cdot x_j"), offset]))
            return f"{bracket(inner)}^{{{int(degree)}}}"
        case kernels.RBF(gamma):
            return r"\exp" + bracket("-" + scaled(gamma, r"\lVert x_i - x_j \rVert^2"))
        case kernels.Constant(value):
            return tex(value)
        case kernels.Sum(left, right):
            return add(map(kernel, [left, right]))
        case kernels.Product(left, right):
            return bracket(kernel(left)) + bracket(kernel(right))
        case kernels.Scaled(number, inner_kernel):
            return scaled(number, bracket(kernel(inner_kernel)))
    return "k(x_i, x_j)"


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


def unaligned(lines: list[str]) -> list[str]:
    """The lines of an `equation`, without its first equals sign."""
    return [lines[0].replace("&=", "&", 1), *lines[1:]]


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
        if width(left + lines[-1] + " " + piece) > LINE_WIDTH:
            lines.append(r"&\quad {}")
        lines[-1] += f" {piece}"
    return [f"{left} {lines[0]}".lstrip(), *lines[1:]]


def width(line: str) -> int:
    """Roughly how many characters wide it prints. An operator or a comma has a space beside it."""
    flat = re.sub(r"\\frac\{(\d+)\}\{(\d+)\}", lambda parts: max(parts.groups(), key=len), line)
    flat = re.sub(r"\\sum_\{.*?\}\^\{.*?\}", "xxx", flat)
    flat = re.sub(r"\\[a-zA-Z]+", "x", re.sub(r"\\(left|right|[bB]ig[lr]|ldots)", "", flat))
    return len(re.findall(r"[^{}^_&\\ ]", flat) + re.findall("[-+=,]", flat))
