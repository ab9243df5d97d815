"""Print the expressions of the general argument as a textbook would, with inner products and norms."""

import re
from collections.abc import Iterable

import sympy as sp

from svmqp.teaching import notation
from svmqp.teaching.argument.models import K, b, centre, point, squared_radius, w, x

# By letter. "(" stands for a bracket, and "Σ" for a sum over the points.
_FACTOR_ORDER = r"C s \nu n S b \rho \varepsilon R \alpha \beta \mu y f(x_i) ( \xi \zeta w c Σ x K"
# A term's place is that of its first letter here, and "1" stands for a number.
_TERM_ORDER = r"f(x_i) w c K b u y 1 \rho R \nu \varepsilon \xi \zeta C s \alpha \mu"


def typeset(*parts: sp.Expr | str) -> str:
    """Expressions and pieces of TeX, side by side."""
    return " ".join(part if isinstance(part, str) else _expression(part) for part in parts)


def equation(left: str, summands: Iterable[sp.Expr]) -> list[str]:
    return notation.equation(left, map(typeset, summands))


def _expression(expression: sp.Expr) -> str:
    if expression.is_Add:
        return notation.add(map(typeset, ordered_terms(expression)))
    if expression.is_Mul:
        return _product(expression)
    if expression.is_Pow:
        return _power(*expression.args)
    match expression:
        case sp.Sum(function=term, variables=indices):
            return "".join(rf"\sum_{{{index}=1}}^{{n}} " for index in indices) + _factor(term)
        case sp.Indexed(base=base, indices=indices) if base == K:
            return f"K({', '.join(typeset(k if k == point else x[k]) for k in indices)})"
        case sp.Indexed(base=base, indices=[index]):
            letter, caret, mark = base.name.partition("^")
            return f"{letter}_{index}{caret}{mark}"
    return str(expression) if expression.is_Symbol else notation.tex(expression)


def ordered_terms(expression: sp.Expr) -> list[sp.Expr]:
    """The terms of a sum in the textbook's order, but with a positive one first."""
    ordered = sorted(sp.Add.make_args(expression), key=_term_order)
    first = min(ordered, key=lambda term: term.could_extract_minus_sign())
    return sorted(ordered, key=lambda term: term != first)


def _power(base: sp.Expr, exponent: sp.Expr) -> str:
    if exponent < 0:
        return rf"\frac{{1}}{{{typeset(base**-exponent)}}}"
    tex = typeset(base)
    if _is_vector(base):
        tex = rf"\Bigl\lVert {tex} \Bigr\rVert" if base.has(sp.Sum) else rf"\lVert {tex} \rVert"
    elif "^" in tex:
        tex = rf"\bigl({tex}\bigr)"
    return f"{tex}^{exponent}"


def _product(expression: sp.Expr) -> str:
    coefficient, factors = expression.as_coeff_mul()
    if coefficient < 0:
        return "-" + _factor(-expression)
    sums = expression.atoms(sp.Sum)
    above, below = sp.fraction(expression / sp.Mul(*sums & set(factors)))
    if not below.is_Integer:
        return typeset(rf"\frac{{{typeset(above)}}}{{{typeset(below)}}}", *sums)

    vectors, scalars = sp.sift(sorted(factors, key=_factor_order), _is_vector, binary=True)
    inner = r" \cdot ".join(map(typeset, vectors))
    if scalars and len(vectors) == 2:
        inner = f"({inner})"
    return notation.scaled(coefficient, typeset(*map(_factor, scalars), inner).strip())


def _factor(expression: sp.Expr) -> str:
    if not expression.is_Add:
        return typeset(expression)
    return rf"\Bigl({typeset(expression)}\Bigr)" if expression.has(sp.Sum) else notation.bracket(typeset(expression))


def _is_vector(expression: sp.Expr) -> bool:
    if isinstance(expression, sp.Sum):
        return _is_vector(expression.function)
    if expression.is_Add or expression.is_Mul:
        return sum(map(_is_vector, expression.args)) == (len(expression.args) if expression.is_Add else 1)
    return expression in (w, centre, point) or (isinstance(expression, sp.Indexed) and expression.base == x)


def _letter(atom: sp.Expr) -> str:
    return re.split(r"[\[^]", str(atom))[0]


def _place(letter: str, order: str) -> int:
    return [*order.split(), letter].index(letter)


def _factor_order(factor: sp.Expr) -> tuple[int, str]:
    core, exponent = factor.as_base_exp()
    letter = "(" if core.is_Add else "Σ" if isinstance(core, sp.Sum) else _letter(core)
    if exponent != 1 and _is_vector(core):
        letter = "K" if core.has(x) else "w"
    return _place(letter, _FACTOR_ORDER), str(factor)


def _term_order(term: sp.Expr) -> tuple[int, bool, str]:
    unsigned = term.as_coeff_Mul()[1]
    place = min(_place(_letter(atom), _TERM_ORDER) for atom in unsigned.atoms(sp.Symbol) or ["1"])
    if isinstance(unsigned, sp.Sum) and not term.has(K):
        place = _place("Σ", _TERM_ORDER)
    return -1 if unsigned == squared_radius else place, unsigned == b, str(unsigned).replace("^", "~")
