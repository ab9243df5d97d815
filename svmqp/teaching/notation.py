"""Numbers, vectors, matrices and polynomials in TeX."""

import re
from collections.abc import Iterable, Sequence

import sympy as sp

# About as many symbols as fit across an A4 page or a notebook cell.
_LINE_WIDTH = 68
DECIMAL_DIGITS = 6


def number(value: sp.Expr) -> str:
    return str(sp.latex(value)).replace("- ", "-")


def factor(value: sp.Expr) -> str:
    """A number as one factor of a product or the subject of a minus sign."""
    return bracket(number(value)) if value < 0 else number(value)


def decimal(value: float, digits: int = DECIMAL_DIGITS) -> str:
    mantissa, _, exponent = f"{value + 0.0:.{digits}g}".partition("e")
    return rf"{mantissa} \times 10^{{{int(exponent)}}}" if exponent else mantissa


def sign(value: sp.Expr) -> str:
    return "+1" if value > 0 else "-1"


def bracket(tex: str) -> str:
    return rf"\left({tex}\right)"


def vector(values: Iterable[sp.Expr]) -> str:
    entries = [number(value) for value in values]
    return entries[0] if len(entries) == 1 else bracket(r",\ ".join(entries))


def matrix(entries: sp.Matrix) -> str:
    rows = r" \\ ".join(" & ".join(map(number, row)) for row in entries.tolist())
    return rf"\left(\begin{{array}}{{{'r' * entries.cols}}} {rows} \end{{array}}\right)"


def scaled(coefficient: sp.Expr, tex: str) -> str:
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


def _signed(term: str) -> str:
    return f"- {term[1:]}" if term.startswith("-") else f"+ {term}"


def _width(tex: str) -> int:
    flat = re.sub(r"\\frac\{(\d+)\}\{(\d+)\}", lambda parts: max(parts.groups(), key=len), tex)
    flat = re.sub(r"\\[a-zA-Z]+", "x", re.sub(r"\\left|\\right", "", flat))
    return len(re.sub(r"[{}^_&\\ ]", "", flat)) + len(re.findall("[-+=]", flat))
