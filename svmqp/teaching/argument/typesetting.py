"""Print the expressions of the general argument as a textbook would, with inner products and norms."""

import sympy as sp

from svmqp.teaching import notation
from svmqp.teaching.argument import algebra
from svmqp.teaching.argument.algebra import K, alpha, b, mu, w, x, xi, y

_FACTOR_ORDER = (algebra.t, algebra.C, algebra.costs, b, alpha, mu, y, sp.Add, xi, w, x, algebra.point, K)


def typeset(expression: sp.Expr) -> str:
    if expression.is_Add:
        return notation.add(map(typeset, sorted(expression.args, key=_term_order)))
    if expression.is_Mul:
        return _product(expression)
    if isinstance(expression, sp.Sum):
        signs = "".join(rf"\sum_{{{index}={first}}}^{{{last}}} " for index, first, last in expression.limits)
        return signs + typeset(expression.function)
    if isinstance(expression, sp.Indexed):
        if expression.base == K:
            points = (typeset(k if k == algebra.point else x[k]) for k in expression.indices)
            return f"K({', '.join(points)})"
        return f"{expression.base.name}_{expression.indices[0]}"
    if expression.is_Pow:
        base = typeset(expression.base)
        if _is_vector(expression.base):
            base = rf"\Bigl\lVert {base} \Bigr\rVert" if expression.has(sp.Sum) else rf"\lVert {base} \rVert"
        return f"{base}^{expression.exp}"
    if isinstance(expression, sp.Abs):
        return rf"\lvert {typeset(expression.args[0])} \rvert"
    return str(expression.name) if expression.is_Symbol else notation.number(expression)


def _product(expression: sp.Expr) -> str:
    if expression.as_coeff_Mul()[0] < 0:
        return "-" + typeset(-expression)
    sums, plain = sp.sift(expression.args, lambda factor: isinstance(factor, sp.Sum), binary=True)
    above, below = sp.fraction(sp.Mul(*plain))
    if not below.is_Integer:
        return " ".join([rf"\frac{{{typeset(above)}}}{{{typeset(below)}}}", *map(typeset, sums)])

    coefficient, factors = expression.as_coeff_mul()
    vectors, scalars = sp.sift(sorted(factors, key=_factor_order), _is_vector, binary=True)
    inner = r" \cdot ".join(map(typeset, vectors))
    parts = [notation.bracket(typeset(s)) if s.is_Add else typeset(s) for s in scalars]
    if vectors:
        parts.append(f"({inner})" if scalars and len(vectors) == 2 else inner)
    return notation.scaled(coefficient, " ".join(parts))


def _is_vector(expression: sp.Expr) -> bool:
    if isinstance(expression, sp.Sum):
        return sum(map(_is_vector, sp.Mul.make_args(expression.function))) == 1
    return expression in (w, algebra.point) or getattr(expression, "base", None) == x


def _factor_order(factor: sp.Expr) -> tuple[int, str]:
    core = factor.base if factor.is_Pow else factor
    kind = sp.Add if core.is_Add else getattr(core, "base", core)
    return _FACTOR_ORDER.index(kind) if kind in _FACTOR_ORDER else len(_FACTOR_ORDER), str(factor)


def _term_order(term: sp.Expr) -> tuple[bool, ...]:
    first = (term.has(w**2), term.has(w), term.has(algebra.f), term.is_number)
    last = (term == b, term.has(x, K) and not term.has(w), not term.has(b), term.has(mu), term.has(xi))
    negative = term.could_extract_minus_sign()
    return (*(not holds for holds in first), *last, negative)
