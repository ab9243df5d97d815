"""Print the expressions of the general argument as a textbook would, with inner products and norms."""

import sympy as sp

from svmqp.teaching import notation
from svmqp.teaching.argument.symbols import K, b, centre, point, squared_radius, w, x

# By letter. "(" stands for a bracket, and "Σ" for a sum over the points.
_FACTOR_ORDER = ["t", "C", "s", r"\nu", "n", "S", "b", r"\rho", r"\varepsilon", "R", r"\alpha", r"\beta", r"\mu", "y"]
_FACTOR_ORDER += ["(", r"\xi", r"\zeta", "w", "c", "Σ", "x", "K"]
# A term's place is that of its first letter here, and "1" stands for a number.
_TERM_ORDER = ["f(x)", "w", "c", "K", "b", "u", "y", "1", r"\rho", "R", r"\nu", r"\varepsilon", r"\xi", r"\zeta"]
_TERM_ORDER += ["C", "s", r"\alpha", r"\mu"]


def typeset(expression: sp.Expr) -> str:
    if expression.is_Add:
        return notation.add(terms(expression))
    if expression.is_Mul:
        return _product(expression)
    if isinstance(expression, sp.Sum):
        signs = "".join(rf"\sum_{{{index}={first}}}^{{{last}}} " for index, first, last in expression.limits)
        return signs + _factor(expression.function)
    if isinstance(expression, sp.Indexed):
        if expression.base == K:
            return f"K({', '.join(typeset(k if k == point else x[k]) for k in expression.indices)})"
        letter, caret, mark = expression.base.name.partition("^")
        return f"{letter}_{expression.indices[0]}{caret}{mark}"
    if expression.is_Pow:
        return _power(expression)
    if isinstance(expression, sp.Abs):
        return rf"\lvert {typeset(expression.args[0])} \rvert"
    return str(expression.name) if expression.is_Symbol else notation.number(expression)


def terms(expression: sp.Expr) -> list[str]:
    """The terms of a sum in the textbook's order, but with a positive one first."""
    ordered = sorted(sp.Add.make_args(expression), key=_term_order)
    first = next((term for term in ordered if not term.could_extract_minus_sign()), ordered[0])
    return [typeset(term) for term in (first, *(term for term in ordered if term != first))]


def _power(expression: sp.Expr) -> str:
    if expression.exp < 0:
        return rf"\frac{{1}}{{{typeset(1 / expression)}}}"
    base = typeset(expression.base)
    if _is_vector(expression.base):
        base = rf"\Bigl\lVert {base} \Bigr\rVert" if expression.has(sp.Sum) else rf"\lVert {base} \rVert"
    elif "^" in base:
        base = rf"\bigl({base}\bigr)"
    return f"{base}^{expression.exp}"


def _product(expression: sp.Expr) -> str:
    if expression.as_coeff_Mul()[0] < 0:
        return "-" + _factor(-expression)
    sums, plain = sp.sift(expression.args, lambda factor: isinstance(factor, sp.Sum), binary=True)
    above, below = sp.fraction(sp.Mul(*plain))
    if not below.is_Integer:
        return " ".join([rf"\frac{{{typeset(above)}}}{{{typeset(below)}}}", *map(typeset, sums)])

    coefficient, factors = expression.as_coeff_mul()
    vectors, scalars = sp.sift(sorted(factors, key=_factor_order), _is_vector, binary=True)
    inner, parts = r" \cdot ".join(map(typeset, vectors)), list(map(_factor, scalars))
    if vectors:
        parts.append(f"({inner})" if scalars and len(vectors) == 2 else inner)
    return notation.scaled(coefficient, " ".join(parts))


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
    return str(atom.name if atom.is_Symbol and not atom.is_Indexed else atom.base.name).partition("^")[0]


def _factor_order(factor: sp.Expr) -> tuple[int, str]:
    core = factor.base if factor.is_Pow else factor
    letter = "(" if core.is_Add else "Σ" if isinstance(core, sp.Sum) else _letter(core)
    if factor.is_Pow and _is_vector(core):
        letter = "K" if core.has(x) else "w"
    return _FACTOR_ORDER.index(letter) if letter in _FACTOR_ORDER else len(_FACTOR_ORDER), str(factor)


def _term_order(term: sp.Expr) -> tuple[int, bool, str]:
    letters = {_letter(atom) for atom in term.atoms(sp.Symbol)} if term.free_symbols else {"1"}
    place = next((k for k, letter in enumerate(_TERM_ORDER) if letter in letters), len(_TERM_ORDER))
    if isinstance(term.as_coeff_Mul()[1], sp.Sum) and not term.has(K):
        place = len(_TERM_ORDER)
    unsigned = term.as_coeff_Mul()[1]
    return -1 if unsigned == squared_radius else place, unsigned == b, str(unsigned).replace("^", "~")
