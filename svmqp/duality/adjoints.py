"""The adjoint of each affine atom: ⟨t, A(u)⟩ = ⟨Aᵀ(t), u⟩, written as a person would."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from operator import itemgetter
from typing import TYPE_CHECKING

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.diag import diag_mat, diag_vec
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.sum import Sum as Total
from cvxpy.atoms.affine.transpose import transpose
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.vstack import Vstack
from cvxpy.atoms.affine.wraps import Wrap
from scipy import sparse

from svmqp.duality.affine import selection
from svmqp.duality.algebra import (
    SELECTIONS,
    Sum,
    is_reshape,
    numbering,
    operand,
    repetition,
    reshaped,
    transposed,
    unshaped,
)
from svmqp.inputs import Indices

if TYPE_CHECKING:
    from svmqp.duality.algebra import Shape, Term


def adjoint(e: cp.Expression, t: Sum) -> Iterator[tuple[cp.Expression, Sum]]:
    """Parts of `e` and their weights, whose inner products add up to ⟨t, e⟩."""
    u = operand(e)
    if isinstance(e, AddExpression | Promote | cp.broadcast_to | Wrap):
        yield from ((arg, reduced(t, arg.shape)) for arg in e.args)
    elif isinstance(e, NegExpression):
        yield u, -t
    elif isinstance(e, cp.multiply | DivExpression):
        yield u, reduced(t.times(factor_in(e)), u.shape)
    elif repeated := repetition(e):
        yield repeated[0], reduced(t, repeated[0].shape)
    elif isinstance(e, MulExpression) and max(arg.ndim for arg in e.args) <= 2:
        yield u, _through_product(e, t)
    elif isinstance(e, Total):
        yield u, along(t, e)
    elif is_reshape(e):
        yield u, t.reshaped(u.shape)
    elif isinstance(e, cp.reshape):
        yield u, t.mapped(lambda z: cp.reshape(z, u.shape, order="C"), u.shape, True)
    elif isinstance(e, transpose) and (e.axes is None or tuple(e.axes) == (1, 0)):
        yield u, t.mapped(transposed, u.shape, True)
    elif isinstance(e, SELECTIONS):
        yield u, scattered(t, e.numeric([numbering(u.shape)]), u.shape)
    elif isinstance(e, Hstack | Vstack) and e.ndim <= 2:
        yield from _pieces(e, t)
    elif isinstance(e, diag_mat | diag_vec) and not e.k and u.size > 1:
        yield u, t.mapped(cp.diag, u.shape)
    elif isinstance(e, cp.Trace) and u.ndim == 2:
        yield u, Sum.of(cp.Constant(sparse.eye_array(u.shape[0], format="csc"), "I")).times(t)
    else:
        yield from _by_jacobian(e, t)


def factor_in(e: cp.multiply | DivExpression) -> Sum:
    """The constant that multiplies each entry of the operand."""
    given = Sum.of(e.args[operand(e) is e.args[0]]).spread(e.shape)
    return given if isinstance(e, cp.multiply) else given.reciprocal()


def reduced(t: Sum, shape: Shape) -> Sum:
    """The adjoint of broadcasting from this shape."""
    padded = (1,) * (len(t.shape) - len(shape)) + shape
    axes = tuple(axis for axis, length in enumerate(padded) if length != t.shape[axis])
    return (t.summed(axes if len(axes) > 1 else axes[0]) if axes else t).reshaped(shape)


def along(t: Sum, e: cp.Expression) -> Sum:
    """The weight of a sum, norm or maximum along an axis, repeated for each entry of its argument."""
    shape = e.args[0].shape
    return t.reshaped(np.broadcast_to(False, shape).any(e.axis, keepdims=True).shape).spread(shape)


def _through_product(e: MulExpression, t: Sum) -> Sum:
    u = operand(e)
    is_right = u is e.args[1]
    given = e.args[not is_right]
    if given.ndim == u.ndim == 1:
        return Sum.of(given).times(t)
    if given.ndim == 1:
        return t.mapped(lambda z: cp.outer(given, z) if is_right else cp.outer(z, given), u.shape)
    if u.ndim == 1 and not is_right:
        return t.mapped(lambda z: given @ z, u.shape)
    return t.mapped(lambda z: transposed(given) @ z if is_right else z @ transposed(given), u.shape)


def _pieces(e: Hstack | Vstack, t: Sum) -> Iterator[tuple[cp.Expression, Sum]]:
    axis = int(isinstance(e, Hstack) and e.ndim == 2)
    start = 0
    for arg in e.args:
        length = arg.size * e.shape[axis] // e.size
        key = (slice(None),) * axis + (slice(start, start + length) if length > 1 else start,)
        piece = t.mapped(lambda z, key=key: z[key], np.broadcast_to(0, e.shape)[key].shape, True)  # type: ignore[misc]
        yield arg, piece.reshaped(arg.shape)
        start += length


def _by_jacobian(e: cp.Expression, t: Sum) -> Iterator[tuple[cp.Expression, Sum]]:
    """Any other affine atom, such as cumsum or kron."""
    at_zero = [arg if arg.is_constant() else cp.Constant(np.zeros(arg.shape)) for arg in e.args]
    if any(arg.is_constant() for arg in e.args):
        yield e.copy(at_zero), t
    for position, arg in enumerate(e.args):
        if arg.is_constant():
            continue
        x = cp.Variable(arg.shape, value=np.zeros(arg.shape))
        points = [x]
        if is_symbolic := any(each.parameters() for each in at_zero):
            points = [cp.Constant(unit.reshape(x.shape, order="F")) for unit in np.eye(x.size)]
        images = [e.copy([*at_zero[:position], point, *at_zero[position + 1 :]]) for point in points]
        if is_symbolic:
            jacobian = cp.vstack([reshaped(image - e.copy(at_zero), (e.size,)) for image in images])
        else:
            jacobian = cp.Constant(images[0].grad[x] if e.size * x.size > 1 else np.reshape(images[0].grad[x], (1, 1)))
        yield arg, t.reshaped((e.size,)).mapped(jacobian.__matmul__, (x.size,)).reshaped(x.shape)


def scattered(t: Sum, positions: Indices, shape: Shape) -> Sum:
    """An array of this shape, with t at these column-major positions: E t, for a matrix E of zeros and ones."""
    flat = np.ravel(positions, order="F")
    if np.array_equal(flat, np.arange(prod(shape))):
        return t.reshaped(shape)
    height, width = (*shape, 1, 1)[:2]
    if len(shape) == 2 and flat.size % height == 0:
        columns = flat[::height] // height
        if np.array_equal(flat, numbering(shape)[:, columns].ravel(order="F")):
            E = _selection(columns, width, flat, True)
            return Sum(shape, [(c, z @ E) for c, z in _in_full(t, (height, len(columns)))])
    rows = flat[: flat.size // width] % height
    if len(shape) != 2 or not np.array_equal(flat, numbering(shape)[rows].ravel(order="F")):
        rows, height = flat, prod(shape)
    E = _selection(rows, height, flat, False)
    block = (len(rows),) if rows is flat else (len(rows), width)
    return Sum(shape, [(c, reshaped(E @ z, shape)) for c, z in _in_full(t, block)])


def _in_full(t: Sum, shape: Shape) -> list[tuple[float, cp.Expression]]:
    return [(c, z if z.shape else Promote(z, shape)) for c, z in t.reshaped(shape)]


def _selection(chosen: Indices, length: int, positions: Indices, is_transposed: bool) -> cp.Constant:
    picks = selection(chosen, length)
    E = cp.Constant(picks if is_transposed else picks.T)
    E.positions = positions
    return E


def entries(whole: Sum, positions: Indices) -> Sum:
    """The vector of those at these column-major positions."""
    return whole.reshaped((prod(whole.shape),)).mapped(itemgetter(positions), positions.shape, True)


def split(whole: Sum, *others: Sum) -> list[list[Sum]]:
    """Their entries in each set that terms of the first are scattered to, and the rest, unless those sets overlap."""
    parts = [*dict.fromkeys(filter(None, (_destination(e) for _, e in whole)))]
    counts = np.bincount([position for part in parts for position in part], minlength=prod(whole.shape))
    if counts.max() != 1:
        return [[whole, *others]]
    parts += filter(None, [tuple(np.flatnonzero(counts == 0).tolist())])
    columns = []
    for each in (whole, *others):
        terms: dict[tuple[int, ...], list[Term]] = {part: [] for part in parts}
        shared = Sum(each.shape, [(c, e) for c, e in each if _destination(e) not in terms])
        for c, e in each:
            if (part := _destination(e)) in terms:
                z = next(side for side in unshaped(e).args if not hasattr(side, "positions"))
                terms[part] += Sum.of(z).reshaped((len(part),)) * c
        columns.append([Sum((len(part),), terms[part]) + entries(shared, np.array(part)) for part in parts])
    return list(map(list, zip(*columns, strict=True)))


def _destination(e: cp.Expression) -> tuple[int, ...]:
    """The positions that a term is scattered to, if it is."""
    sides = unshaped(e).args if type(unshaped(e)) is MulExpression else []
    return next((tuple(side.positions.tolist()) for side in sides if hasattr(side, "positions")), ())
