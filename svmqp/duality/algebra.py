"""Sums of CVXPY expressions, multiplied out so that like terms merge, and factored again to be read.

No product of constants is ever evaluated, so the data is not copied and parameters stay symbolic.
"""

from __future__ import annotations

import pickle
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping
from functools import partial
from math import copysign, prod
from typing import TYPE_CHECKING

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.sum import Sum as Total
from cvxpy.atoms.affine.transpose import transpose
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.vstack import Vstack
from cvxpy.atoms.elementwise.power import Power
from scipy import sparse

from svmqp.inputs import Indices

if TYPE_CHECKING:
    from typing import TypeAlias

    Shape: TypeAlias = tuple[int, ...]
    Term: TypeAlias = tuple[float, cp.Expression]
    Map: TypeAlias = Callable[[cp.Expression], cp.Expression]

ONE = cp.Constant(1.0)
# These only move, repeat or select entries, so they commute with a function of each entry.
MOVES = (cp.reshape, transpose, Hstack, Vstack)
REPEATS = (Promote, cp.broadcast_to)
SELECTIONS = (index, special_index)
# Functions that do not notice the sign of their first argument.
EVEN = (cp.abs, cp.norm1, cp.norm_inf, cp.normNuc, cp.sigma_max, cp.quad_over_lin, cp.QuadForm)


class Sum:
    """Σ number · expression. Each expression has the sum's shape, or is a scalar that stands for all entries."""

    def __init__(self, shape: Shape, terms: Iterable[Term] = ()) -> None:
        self.shape = shape
        merged: dict[Hashable, Term] = {}
        terms = list(terms)
        for c, e in terms:
            key = len(terms) > 1 and fingerprint(e)
            merged[key] = c + merged.get(key, (0,))[0], e
        self.terms = [term for term in merged.values() if term[0]]

    @staticmethod
    def of(e: cp.Expression, values: Mapping[cp.Variable, cp.Expression] = {}) -> Sum:
        """The expression multiplied out, with `values` in place of some variables."""
        of = partial(Sum.of, values=values)
        if e in values:
            return of(values[e]).spread(e.shape)
        if (c := number(e)) is not None:
            return Sum(e.shape, [(c, ONE)])
        if isinstance(e, AddExpression | Promote | cp.broadcast_to):
            return Sum(e.shape, [term for arg in e.args for term in of(arg).spread(e.shape)])
        if isinstance(e, NegExpression):
            return -of(e.args[0])
        if isinstance(e, cp.multiply | DivExpression):
            left, right = (of(arg).spread(e.shape) for arg in e.args)
            return left.times(right if isinstance(e, cp.multiply) else right.reciprocal())
        if isinstance(e, cp.quad_over_lin) and (divisor := of(e.args[1])).is_constant:
            top = of(e.args[0])
            squares = e.copy([(top * (1 / top.factor)).expression(), ONE])
            return Sum(e.shape, [(top.factor**2, squares)]).times(divisor.reshaped(()).reciprocal())
        if e.args and not e.is_constant():
            if isinstance(e, Total):
                return of(e.args[0]).summed(e.axis).reshaped(e.shape)
            if is_reshape(e):
                return of(e.args[0]).reshaped(e.shape)
            if isinstance(e, (MulExpression, transpose, *SELECTIONS)):
                return of(operand(e)).mapped(partial(with_operand, e), e.shape, len(e.args) == 1)
            if any(variable in values for variable in e.variables()):
                args = list(map(of, e.args))
                if isinstance(e, EVEN) or is_two_norm(e) or is_square(e):
                    args[0] = args[0].unsigned()
                e = e.copy(
                    [old if old.is_constant() else new.expression() for old, new in zip(e.args, args, strict=True)]
                )
        return Sum(e.shape, [(1, e)])

    def __iter__(self) -> Iterator[Term]:
        return iter(self.terms)

    def __len__(self) -> int:
        return len(self.terms)

    def __add__(self, other: Sum) -> Sum:
        return Sum(self.shape, [*self, *other])

    def __mul__(self, factor: float) -> Sum:
        return Sum(self.shape, [(factor * c, e) for c, e in self])

    def __neg__(self) -> Sum:
        return self * -1

    def __sub__(self, other: Sum) -> Sum:
        return self + -other

    @property
    def is_constant(self) -> bool:
        return all(e.is_constant() for _, e in self)

    @property
    def is_uniform(self) -> bool:
        return not any(e.shape for _, e in self)

    def is_nonpos(self, nonneg: Container[cp.Variable]) -> bool:
        """Whether the signs of its terms show it, given the variables that are at least 0."""
        return all(_is_nonneg(e, nonneg) if c < 0 else e.is_nonpos() for c, e in self)

    def where(self, test: Callable[[float, cp.Expression], bool]) -> Sum:
        return Sum(self.shape, [term for term in self if test(*term)])

    @property
    def factor(self) -> float:
        """The number that its terms with variables share, up to sign, or else 1. It has the sign of the first."""
        numbers = [c for c, e in self if not e.is_constant()] or [c for c, _ in self] or [1]
        return numbers[0] if len(set(map(abs, numbers))) == 1 else copysign(1, numbers[0])

    def unsigned(self) -> Sum:
        return self * copysign(1, self.factor)

    def mapped(self, linear: Map, shape: Shape, only_moves: bool = False) -> Sum:
        """A linear map of it. One that `only_moves` entries leaves a uniform array as it is."""

        def image(e: cp.Expression) -> cp.Expression:
            factor, body = _scaled(e)
            return e if only_moves and not e.shape else _product(factor, linear(_promoted(body, self.shape)))

        return Sum(shape, [(c, image(e)) for c, e in self])

    def times(self, other: Sum) -> Sum:
        """Entry by entry. The other has the same shape, or is a scalar."""
        return Sum(self.shape, [(a * b, _product(u, v)) for a, u in self for b, v in other])

    def as_term(self) -> Term:
        return self.terms[0] if len(self) == 1 else (1, self.compact())

    def reciprocal(self) -> Sum:
        c, e = self.as_term()
        is_quotient = isinstance(e, DivExpression) and e.args[0] is ONE
        return Sum(self.shape, [(1 / c, e if e is ONE else e.args[1] if is_quotient else ONE / e)])

    def reshaped(self, shape: Shape) -> Sum:
        return self if shape == self.shape else self.mapped(partial(reshaped, shape=shape), shape, True)

    def spread(self, shape: Shape) -> Sum:
        """Broadcast, as NumPy does."""
        if prod(self.shape) == prod(shape):
            return self.reshaped(shape)
        if prod(self.shape) == 1:
            return Sum(shape, self.reshaped(()))
        return self.mapped(partial(_repeated, shape=shape), shape, True)

    def summed(self, axis: int | Shape | None = None) -> Sum:
        if not self.shape:
            return self
        shape = np.broadcast_to(False, self.shape).any(axis).shape
        count = prod(self.shape) // prod(shape)
        terms = [(c if e.shape else c * count, e) for c, e in self]
        return Sum(self.shape, terms).mapped(partial(_total, axis=axis if prod(shape) > 1 else None), shape, True)

    def compact(self) -> cp.Expression:
        """Factored, with the positive terms first. It is a scalar if all its entries are the same."""
        groups = defaultdict(list)
        for position, (c, e) in enumerate(sorted(self, key=lambda term: term[0] < 0)):
            groups[(len(self) > 1 and _operator(e, abs(c))) or position].append((c, e))
        parts = []
        for group in groups.values():
            c, e = group[0]
            if len(group) > 1:
                inside = Sum(operand(e).shape, [(each / c, operand(term)) for each, term in group])
                e = with_operand(e, inside.expression())
            parts.append(cp.Constant(c) if e is ONE else e if c == 1 else -e if c == -1 else c * e)
        if len(parts) > 1:
            shape = () if self.is_uniform else self.shape
            return AddExpression([_promoted(part, shape) for part in parts])
        return parts[0] if parts else cp.Constant(0.0)

    def expression(self) -> cp.Expression:
        return _promoted(self.compact(), self.shape)


def fingerprint(e: cp.Expression) -> Hashable:
    """Equal for two expressions that are written alike."""
    if isinstance(e, cp.Constant):
        return _Numbers(e)
    return (settings(e), *map(fingerprint, e.args)) if e.args else e.id


def settings(atom: cp.Expression) -> Hashable:
    """All but its arguments, such as a norm's p. Arrays and slices have no hash."""
    data = atom.get_data() or ()
    return type(atom), *(fingerprint(each) if isinstance(each, cp.Expression) else pickle.dumps(each) for each in data)


class _Numbers:
    """A constant as a key. CVXPY copies an array for each use, so only the entries tell that two are the same."""

    def __init__(self, constant: cp.Constant) -> None:
        self.value = constant.value
        self.label = constant.shape, constant._name, type(self.value)

    def __hash__(self) -> int:
        entries = getattr(self.value, "indices", self.value.data) if sparse.issparse(self.value) else self.value
        return hash(entries.flat[:: 1 + entries.size // 100].tobytes())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Numbers) or self.label != other.label:
            return False
        return self.value is other.value or not (self.value != other.value).sum()


def number(e: cp.Expression) -> float | None:
    """The one value of all the entries of a constant that has no name."""
    if isinstance(e, cp.Constant) and e._name is None and e.size and not sparse.issparse(e.value):
        first = e.value.flat[0]
        if first == e.value.flat[e.size // 2] == e.value.flat[-1] and (e.value == first).all():
            return float(first)
    return None


def has_data(e: cp.Expression) -> bool:
    """Whether a variable in it is multiplied by an array."""
    if isinstance(e, MulExpression) and any(_scalar(arg).size > 1 and arg.is_constant() for arg in e.args):
        return not e.is_constant()
    return any(map(has_data, e.args))


def multiple(e: cp.Expression) -> Term:
    """A number, and what it multiplies."""
    if isinstance(e, NegExpression):
        c, body = multiple(e.args[0])
        return -c, body
    for factor, body in (e.args, e.args[::-1]) if isinstance(e, cp.multiply) else ():
        if (value := number(_scalar(factor))) is not None and body.shape == e.shape:
            return value, body
    return 1, e


def data_sign(e: cp.Expression) -> float:
    """The sign of the first term that holds data, or 0."""
    c, body = multiple(e)
    inside = map(data_sign, body.args if isinstance(body, AddExpression | cp.multiply) else ())
    return c * next(filter(None, inside), has_data(body))


def is_tied(x: cp.Variable) -> bool:
    """Whether its entries are not free of each other, as in a symmetric matrix."""
    return x.size > 1 and (x.is_symmetric() or x.sparse_idx is not None)


def numbering(shape: Shape) -> Indices:
    """The position of each entry in CVXPY's column-major order."""
    return np.arange(prod(shape)).reshape(shape, order="F")


def is_square(e: cp.Expression) -> bool:
    return isinstance(e, Power) and number(e.p) == 2


def is_two_norm(e: cp.Expression) -> bool:
    return isinstance(e, cp.Pnorm) and e.original_p == 2


def is_reshape(e: cp.Expression) -> bool:
    """Whether it keeps the entries in their column-major order."""
    return isinstance(e, cp.reshape) and (e.order == "F" or e.size in set(e.shape) & set(e.args[0].shape))


def unshaped(e: cp.Expression) -> cp.Expression:
    return unshaped(e.args[0]) if is_reshape(e) else e


def reshaped(e: cp.Expression, shape: Shape) -> cp.Expression:
    e = e if e.shape == shape else unshaped(e)
    return e if e.shape == shape else cp.reshape(e, shape, order="F")


def transposed(e: cp.Expression) -> cp.Expression:
    if isinstance(e, transpose) and e.ndim == 2 and e.axes is None:
        return e.args[0]
    return e if isinstance(e, cp.Variable | cp.Parameter) and e.ndim == 2 and e.is_symmetric() else e.T


def operand(e: cp.Expression) -> cp.Expression:
    """What a linear operator acts on."""
    return e.args[-1 if e.args[0].is_constant() else 0]


def with_operand(e: cp.Expression, new: cp.Expression) -> cp.Expression:
    return e.copy([new if arg is operand(e) else arg for arg in e.args])


def repetition(e: cp.Expression) -> tuple[cp.Expression, int] | None:
    """The row or column that a matrix repeats, and the axis along which. CVXPY writes that as a product with ones."""
    if type(e) is MulExpression and e.args[0].shape[1:] == (1,) and e.ndim == 2:
        for axis in (0, 1):
            if number(unshaped(e.args[axis])) == 1:
                return e.args[1 - axis], axis
    if isinstance(e, Hstack | Vstack) and e.ndim == 2 and len(set(e.args)) == 1:
        axis = int(isinstance(e, Hstack))
        return (e.args[0], axis) if e.shape[axis] == len(e.args) else None
    return None


def _repeated(e: cp.Expression, shape: Shape) -> cp.Expression:
    if len(shape) > 2:
        return cp.broadcast_to(e, shape)
    if e.shape == (shape[0], 1):
        return e @ np.ones((1, shape[1]))
    return np.ones((shape[0], 1)) @ reshaped(e, (1, shape[1]))


def _total(e: cp.Expression, axis: int | Shape | None) -> cp.Expression:
    """The sum along an axis, as a product with a vector where it is one."""
    if e.size == 1:
        return reshaped(e, ())
    factor, body = e.args if isinstance(e, cp.multiply) else (ONE, e)
    if e.ndim == 1 and factor is not ONE:
        return factor @ body
    if (repeated := repetition(body)) and axis in (None, 1 - repeated[1]):
        line = reshaped(repeated[0], (repeated[0].size,))
        if factor is not ONE:
            return cp.sum(factor, repeated[1]) @ line if axis is None else (factor if axis else factor.T) @ line
        if axis is not None:
            return cp.sum(line)
    return cp.sum(unshaped(e) if axis is None else e, axis)


def _promoted(e: cp.Expression, shape: Shape) -> cp.Expression:
    return e if e.shape == shape else Promote(e, shape)


def _scalar(e: cp.Expression) -> cp.Expression:
    return e.args[0] if isinstance(e, Promote) else e


def _scaled(e: cp.Expression) -> tuple[cp.Expression, cp.Expression]:
    """A scalar factor, such as a parameter, and the rest."""
    if isinstance(e, cp.multiply) and not _scalar(e.args[0]).shape:
        return _scalar(e.args[0]), e.args[1]
    return ONE, e


def _product(u: cp.Expression, v: cp.Expression) -> cp.Expression:
    """With scalars first, and then constants."""
    u, v = sorted((u, v), key=lambda e: (e is not ONE, e.ndim, not e.is_constant()))
    if u is ONE:
        return v
    if not u.shape:
        return cp.multiply(_promoted(u, v.shape), v)
    (a, u), (b, v) = _scaled(u), _scaled(v)
    return _product(_product(a, b), cp.multiply(u, v))


def _operator(e: cp.Expression, size: float) -> Hashable:
    """Equal for terms that a linear operator can be taken out of. Scalars must also have numbers of the same size."""
    if isinstance(e, MulExpression | Total) and not e.is_constant() and e.is_affine():
        args = (arg.shape if arg is operand(e) else fingerprint(arg) for arg in e.args)
        return settings(e), bool(e.shape) or size, *args
    return None


def _is_nonneg(e: cp.Expression, nonneg: Container[cp.Variable]) -> bool:
    if isinstance(e, AffAtom) and not e.is_constant():
        return not isinstance(e, NegExpression) and all(_is_nonneg(arg, nonneg) for arg in e.args)
    return e in nonneg or bool(e.is_nonneg())
