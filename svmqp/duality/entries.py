"""A CVXPY expression in a textbook's index notation.

Each rule writes one entry of an atom from entries of its arguments. An axis may also be left whole, as that of the
features is, so that X.T @ multiply(y, alpha) becomes Σᵢ αᵢyᵢxᵢ. An atom without a rule is written as a function call.
"""

from __future__ import annotations

import cvxpy as cp
import numpy as np
from cvxpy.atoms.axis_atom import AxisAtom
from cvxpy.atoms.elementwise.elementwise import Elementwise

from svmqp.cones.expressions import UNSEEN
from svmqp.duality.letters import Rows, is_uniform, kind
from svmqp.duality.notation import FORMS, Letter
from svmqp.duality.subscripts import INDICES, POINT, UNIT, WHOLE, At, Axis, Subscripts, wholes
from svmqp.duality.typesetting import Place, Sum, alone, scaled
from svmqp.inputs import Indices

PASSED_ON = {*map(str.lower, UNSEEN), "conj", "real", "nonneg_wrap", "nonpos_wrap", "symmetric_wrap", "hermitian_wrap"}


class Inners(cp.Parameter):  # type: ignore[misc]
    """Stands for the matrix of K(aᵢ, bⱼ), over the rows of two data matrices."""

    def __init__(self, left: cp.Expression, right: cp.Expression) -> None:
        super().__init__((left.shape[0], right.shape[0]))
        self.sides = left, right


class Lifted(cp.Parameter):  # type: ignore[misc]
    """Stands for the matrix of φ(aᵢ), over the rows of a data matrix."""

    def __init__(self, points: cp.Expression) -> None:
        super().__init__(points.shape)
        self.points = points


class Entries(Subscripts):
    def _terms(self, e: cp.Expression, at: At) -> Sum:
        """`e` at a place in the array that it is broadcast to."""
        e = self.letters.meaning(e)
        own = tuple(UNIT if size == 1 else axis for size, axis in zip(e.shape, at[len(at) - e.ndim :], strict=True))
        if kind(e) == "constant" and is_uniform(e.value):
            # Equal entries are one number, also where it has a letter, such as C.
            own = (UNIT,) * e.ndim
        terms = self._by_rule(e, own)
        if wholes(own) == wholes(at):
            return terms
        ones = self.form("ones")
        if wholes(at) == 1:
            return self._times(terms, alone(ones, Place.ONES, True))
        if wholes(at) > 2:
            return alone(self.form("call", self.notation.word("repeated"), self._written(terms)), Place.FUNCTION, True)
        if not wholes(own):
            return self._times(terms, alone(ones + self.form("transposed", ones), Place.ONES, True, False))
        pair = [terms, alone(ones, Place.DATA)]
        return self._outer(*(pair[::-1] if own[-1].is_whole else pair))

    def _text(self, e: cp.Expression, at: At) -> str:
        return self._written(self._terms(e, at))

    def _whole(self, e: cp.Expression) -> Sum:
        return self._terms(e, tuple(UNIT if size == 1 else WHOLE for size in e.shape))

    def _by_rule(self, e: cp.Expression, at: At) -> Sum:
        name = kind(e)
        if name in PASSED_ON:
            return self._terms(e.args[0], at)
        if isinstance(e, AxisAtom) and e.size < e.args[0].size and (terms := self._reduction(e, at)) is not None:
            return terms
        match name, e.args:
            case "rows", _:
                return self._terms(e.whole, (self._through(e.rows, at[0]), *at[1:]))
            case "inners", _ if not wholes(at):
                kernel = self.notation.scripts(self.kernel, self.notation.word(self.letters.feature_map(e.sides[0])))
                points = (self._point(A, axis) for A, axis in zip(e.sides, at, strict=True))
                return alone(self.form("call", kernel, ", ".join(points)), Place.FUNCTION, is_word=True)
            case "lifted", _ if not at[0].is_whole:
                lifted = self.form("call", self.notation.word("φ"), self._point(e.points, at[0]))
                return self._subscripted(alone(lifted, Place.DATA, True), at[1:])
            case (("inners" | "lifted"), _):
                return self._by_entries(e, at)
            case "identity", _:
                labels = self._labels(e.name(), list(at))
                if wholes(at):
                    return alone(self.notation.letter(Letter("Id"), *labels), Place.DATA, True, is_word=True)
                return alone(self.form("equal", *(axis.label or 0 for axis in at)), Place.FUNCTION)
            case _, []:
                return self._leaf(e, at)
            case "addexpression", parts:
                return [term for part in parts for term in self._terms(part, at)]
            case "negexpression", [u]:
                return scaled(-1, self._terms(u, at))
            case "multiply", [u, v]:
                return self._times(self._terms(u, at), self._terms(v, at))
            case "divexpression", [u, v]:
                return self._over(self._terms(u, at), self._terms(v, at))
            case "mulexpression", [A, B] if A.ndim <= 2 >= B.ndim:
                return self._matrix_product(A, B, at)
            case "transpose", [A] if A.ndim == 2:
                return self._transposed(A, at[::-1])
            case (("reshape" | "sum" | "max" | "min"), [u]) if _lengths(u) == _lengths(e):
                axes = iter(axis for axis in at if axis is not UNIT)
                return self._terms(u, tuple(UNIT if size == 1 else next(axes) for size in u.shape))
            case (("norm1" | "norm_inf"), [u]) if u.size == e.size:
                return self._terms(cp.reshape(u if u.is_nonneg() else cp.abs(u), e.shape, "F"), at)
            case (("index" | "special_index"), [u]) if u.ndim <= 2 and (inner := self._selected(e, at)):
                return self._terms(u, inner)
            case "power", [u] if e.p.value is not None and not e.p.parameters():
                return self._raised(self._terms(u, at), float(e.p.value))
            case "entr", [u]:
                return scaled(-1, self._terms(cp.multiply(u, cp.log(u)), at))
            case "rel_entr", [u, v]:
                return self._terms(cp.multiply(u, cp.log(u / v)), at)
            case "quad_over_lin", [u, v] if u.size == 1:
                return self._over(self._raised(self._whole(u), 2), self._whole(v))
            case "quadform", [u, P]:
                vector = self._whole(u)
                (term,) = self._chain(self._flipped(vector), self._whole(P), vector)
                return alone(term.factors[0].text, Place.FUNCTION, False, False, True)
            case "diag_mat", [u] if not e.k and not wholes(at):
                return self._terms(u, at * 2)
        if isinstance(e, Elementwise):
            return self._call(e, [self._terms(part, at[len(at) - part.ndim :]) for part in e.args], at)
        return self._subscripted(self._call(e, list(map(self._whole, e.args)), at), at)

    @property
    def kernel(self) -> str:
        return self.notation.letter(self.letters.unused("Kκ"))

    def _call(self, e: cp.Expression, arguments: list[Sum], at: At) -> Sum:
        name = kind(e)
        if name in ("maximum", "minimum"):
            arguments = sorted(arguments, key=bool)
        written = list(map(self._written, arguments))
        for setting in e.get_data() or ():
            if isinstance(setting, cp.Expression):
                written.append(self._written(self._whole(setting)))
            elif type(setting) in (int, float, tuple, str) and setting:
                written.append(self.notation.word(str(setting)))
        listed = ", ".join(written)
        text = self.form(name, listed) if name in FORMS else self.form("call", self.notation.word(name), listed)
        return alone(text, Place.FUNCTION, bool(wholes(at)), name != "normnuc", name not in ("abs", "normnuc"))

    def _point(self, matrix: cp.Expression, row: Axis) -> str:
        return self._text(matrix, (row, POINT if matrix.shape[1] > 1 else UNIT))

    def _by_entries(self, e: cp.Expression, at: At) -> Sum:
        """A whole array that can only be written entry by entry."""
        k = [axis.is_whole for axis in at].index(True)
        terms, index = self._for_each(e.shape[k], lambda axis: self._terms(e, (*at[:k], axis, *at[k + 1 :])))
        whole = alone(self.form("entries", self._written(terms), index or INDICES[0]), Place.BRACKETS, True)
        return self._subscripted(whole, (at[k],))

    def _reduction(self, e: cp.Expression, at: At) -> Sum | None:
        """An atom that takes an axis, or None if it has no rule."""
        name = kind(e)
        u = e.args[0]
        if name not in ("sum", "max", "min", "log_sum_exp", "pnorm", "norm1", "norm_inf", "quad_over_lin"):
            return None
        gone = range(u.ndim) if e.axis is None else np.atleast_1d(e.axis) % u.ndim
        kept = iter(at)
        inner = tuple(WHOLE if k in gone and (not e.keepdims or next(kept)) else next(kept) for k in range(u.ndim))
        if name != "sum" and wholes(at):
            return self._by_entries(e, at)

        def across(operator: str, part: cp.Expression, place: At = inner, left: tuple[int, ...] = tuple(gone)) -> Sum:
            if not left:
                return self._terms(part, place)
            k = left[0]
            return self._across(
                operator, u.shape[k], lambda axis: across(operator, part, (*place[:k], axis, *place[k + 1 :]), left[1:])
            )

        lengths = [u.shape[k] for k in gone if u.shape[k] > 1]
        is_vector = len(lengths) == 1 and u.is_affine()
        match name:
            case "sum" if kind(u) == "multiply" and e.size == 1 and self.letters.has_features(u) and u.is_affine():
                return self._inner(*map(self._whole, u.args))
            case "sum" if kind(u) == "addexpression" and len(set(map(self._domain_of, u.variables()))) > 1:
                return [term for part in u.args for term in across(name, part)]
            case "sum" | "max" | "min":
                return across(name, u)
            case "log_sum_exp":
                return alone(self.form("log", self._written(across("sum", cp.exp(u)))), Place.FUNCTION, is_word=True)
            case "norm1" | "norm_inf" if not is_vector:
                return across("sum" if name == "norm1" else "max", u if u.is_nonneg() else cp.abs(u))
            case "quad_over_lin" if u.args and len(lengths) == u.ndim == 2 and lengths.count(self.letters.width) == 1:
                norms = cp.norm(u, axis=lengths.index(self.letters.width))
                return self._terms(cp.sum(cp.square(norms)) / e.args[1], ())
            case "quad_over_lin" if (
                not u.is_affine() or u.ndim > 2 or (self.letters.data and not self.letters.has_features(u))
            ):
                return self._over(across("sum", cp.square(u)), self._whole(e.args[1]))
        if kind(u) == "reshape" and len(lengths) == u.ndim == 1 and getattr(e, "p", 0) == 2:
            u = u.args[0]
            lengths = _lengths(u)
            inner = (WHOLE,) * u.ndim
        order = {"norm1": "1", "norm_inf": self.form("infinity")}.get(name) or self._exponent(float(getattr(e, "p", 2)))
        inner = tuple(UNIT if size == 1 else axis for size, axis in zip(u.shape, inner, strict=True))
        terms = self._terms(u, inner)
        number = terms[0].number if len(terms) == 1 else 1
        bars = self.form("norm", self._written(scaled(1 / number, terms)))
        below = "F" * (len(lengths) > 1) if order == "2" else order
        norm = scaled(abs(number), alone(self.notation.scripts(bars, below), Place.BRACKETS))
        return self._over(self._raised(norm, 2), self._whole(e.args[1])) if name == "quad_over_lin" else norm

    # Products.

    def _matrix_product(self, A: cp.Expression, B: cp.Expression, at: At) -> Sum:
        A, B = self.letters.meaning(A), self.letters.meaning(B)
        row = at[0] if A.ndim == 2 else UNIT
        column = at[-1] if B.ndim == 2 else UNIT
        size = B.shape[0]

        def left(axis: Axis) -> Sum:
            return self._terms(A, (row, axis)[-A.ndim :])

        def right(axis: Axis) -> Sum:
            return self._terms(B, (axis, column)[: B.ndim])

        if row.is_whole and column.is_whole:
            return self._outer(left(UNIT), right(UNIT)) if size == 1 else self._chain(left(WHOLE), right(WHOLE))
        if kind(B) == "promote" and row.running and not row.through and (places := _places(A)) is not None:
            sides = *self._labels(A.args[0].name(), [row]), self._through(places, WHOLE).label
            test = f"[{self.form('in', *sides)}]" if places.size > 1 else self.form("equal", *sides)
            return self._times(self._whole(B.args[0]), alone(test, Place.FUNCTION))
        if (d := self._diagonal(A)) is not None:
            return self._times(self._terms(d, (row,)), right(row))
        if (d := self._diagonal(B)) is not None:
            return self._times(left(column), self._terms(d, (column,)))
        if self._is_written_out(A, B, row):
            return self._across("sum", size, lambda axis: self._times(left(axis), right(axis)))
        if row.is_whole:
            return self._chain(left(WHOLE), right(WHOLE))
        if column.is_whole:
            return self._chain(self._transposed(B, (WHOLE, column)), left(WHOLE))
        return self._inner(left(WHOLE), right(WHOLE))

    def _is_written_out(self, A: cp.Expression, B: cp.Expression, row: Axis) -> bool:
        """Whether A @ B is a Σ, as one over the rows of the data is. One over the features is an inner product."""
        size = B.shape[0]
        if size == 1 or kind(B) in ("inners", "lifted") or (kind(A) == "transpose" and A.is_constant()):
            return True
        if A.ndim == 2:
            return size not in self.letters.widths and not (row.is_whole and A.is_constant())
        if B.ndim == 2 and B.is_constant() and kind(B) != "transpose":
            return True
        return size != self.letters.width or not any(map(self.letters.has_features, (A, B))) or not B.is_affine()

    def _diagonal(self, A: cp.Expression) -> cp.Expression | None:
        if kind(A) == "transpose":
            return self._diagonal(self.letters.meaning(A.args[0]))
        return A.args[0] if kind(A) == "diag_vec" and not A.k else None

    def _inner(self, left: Sum, right: Sum) -> Sum:
        return alone(self.form("inner", self._written(left), self._written(right)), Place.BRACKETS)

    def _chain(self, *matrices: Sum) -> Sum:
        text = self.form("gap").join(self._tight(terms, Place.MATRIX_PRODUCT) for terms in matrices)
        return alone(text, Place.MATRIX_PRODUCT, True, False)

    def _transposed(self, A: cp.Expression, at: At) -> Sum:
        terms = self._terms(A, at)
        return self._flipped(terms) if wholes(at) == 2 else terms

    def _flipped(self, terms: Sum) -> Sum:
        return alone(self.form("transposed", self._tight(terms)), Place.MATRIX_PRODUCT, True, False)

    def _outer(self, left: Sum, right: Sum) -> Sum:
        return self._chain(left, self._flipped(right))


def _places(A: cp.Expression) -> Indices | None:
    """The set of positions at which the matrix puts a vector's entries, if that is all it does."""
    picked = A.args[0] if kind(A) == "transpose" else A
    if picked is not A and isinstance(picked, Rows) and kind(picked.whole) == "identity":
        return picked.rows if (np.diff(picked.rows) > 0).all() else None
    return None


def _lengths(e: cp.Expression) -> list[int]:
    return [size for size in e.shape if size > 1]
