"""Affine CVXPY expressions as sparse matrices, in which a product with the training rows is not multiplied out."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import NoReturn

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.concatenate import Concatenate
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.wraps import Wrap
from scipy import sparse

from svmqp.cones.expressions import shaped
from svmqp.cones.program import nonzero
from svmqp.duality.algebra import MOVES, REPEATS, SELECTIONS, fingerprint, numbering
from svmqp.errors import InputError
from svmqp.gram.operator import ROUNDING
from svmqp.gram.rows import row_keys, squared_norms
from svmqp.inputs import Array, Floats, Indices, Matrix, dense

# Each entry of these atoms is one entry of an argument.
REARRANGING = (*MOVES, *REPEATS, *SELECTIONS, Wrap, Concatenate)
# The most entries that a product may add. A sum over the rows that is spread over them again has rows² of them.
FILL = 5_000_000
# A row that was multiplied by a number, and a product with that number as it is read back, differ by no more.
ROUNDED_FACTOR = 8 * ROUNDING
NO_FEATURES = np.zeros((0, 0))


class Misfit(InputError):
    def __init__(self, message: str = "an expression has no form as a sparse matrix") -> None:
        super().__init__(message)


@dataclass(frozen=True, eq=False)
class Affine:
    """The vector  featuresᵀ(Bz + c) + Gz + g.  `rows` is [B, c] and `rest` is [G, g]: both act on z with a last 1."""

    rows: sparse.csr_array
    rest: sparse.csr_array

    def __add__(self, other: Affine) -> Affine:
        return Affine(_sum(self.rows, other.rows), _sum(self.rest, other.rest))


class Placeholder(sparse.csr_array):  # type: ignore[misc]
    """The identity, in place of a kernel's features. A point's entries are then its weights on the training rows."""

    def toarray(self, *_: object, **__: object) -> NoReturn:
        raise InputError("it needs the features as a dense array")


class Stack:
    """Some variables as one vector z. Arrays are flattened by columns, as CVXPY does."""

    def __init__(self, variables: list[cp.Variable], features: Matrix = NO_FEATURES) -> None:
        ends = np.cumsum([0, *(variable.size for variable in variables)])
        self.places = {variable.id: slice(*ends[k : k + 2]) for k, variable in enumerate(variables)}
        self.size = ends[-1]
        self.features = features
        self._no_rows = sparse.csr_array((features.shape[0], self.size + 1))
        self._maps: dict[Hashable, Affine] = {}

    def map(self, expression: cp.Expression) -> Affine:
        """Σαyx is in the objective, in w and in its condition, and is read only once."""
        key = fingerprint(expression)
        if key not in self._maps:
            self._maps[key] = self._read(expression)
        return self._maps[key]

    def _read(self, expression: cp.Expression) -> Affine:
        if isinstance(expression, cp.Variable):
            first = self.places[expression.id].start
            return Affine(self._no_rows, selection(first + np.arange(expression.size), self.size + 1))
        # A constant product, as from the mean of f, may still be one with the training rows.
        if expression.is_constant() and not isinstance(expression, AddExpression | NegExpression | MulExpression):
            last = np.full(expression.size, self.size)
            return Affine(self._no_rows, selection(last, self.size + 1, numbers(expression)))
        holds_points = points_in(expression) is not None
        return reduce(add, (self._times(by, self.map(part), holds_points) for by, part in linear_parts(expression)))

    def _times(self, matrix: Matrix, operand: Affine, holds_points: bool) -> Affine:
        if isinstance(matrix, float):
            return Affine(
                *(matrix * part if part.nnz and matrix != 1 else part for part in (operand.rows, operand.rest))
            )
        rows = self._no_rows
        left, right = matrix, operand.rest
        if holds_points and matrix.shape[0] == self.features.shape[1]:
            chosen = training_rows(matrix.T, self.features)
            rows = _product(chosen.T, operand.rest)
            others = np.flatnonzero(np.diff(chosen.indptr) == 0)
            left, right = matrix[:, others], right[others]
        rest = _product(left, right)
        if operand.rows.nnz:
            rest += _product(matrix @ self.features.T, operand.rows)
        return Affine(rows, rest)


def _sum(left: sparse.csr_array, right: sparse.csr_array) -> sparse.csr_array:
    return left + right if left.nnz and right.nnz else left if left.nnz else right


def _product(left: Matrix, right: sparse.csr_array) -> sparse.csr_array:
    if not right.nnz:
        return sparse.csr_array((left.shape[0], right.shape[1]))
    left = left.tocsr() if sparse.issparse(left) else sparse.csr_array(left)
    if np.diff(right.indptr)[left.indices].sum() > 2 * (left.nnz + right.nnz) + FILL:
        raise Misfit
    return left @ right


def split(matrix: sparse.csr_array) -> tuple[sparse.csr_array, Floats]:
    """A and a, from [A, a]."""
    A = matrix[:, :-1].tocsr()
    A.eliminate_zeros()
    return A, matrix @ np.append(np.zeros(A.shape[1]), 1)


def entries_of(A: sparse.csr_array) -> tuple[Indices, Indices, Floats]:
    """`sparse.find` for a matrix without repeated entries, which saves its sorting."""
    A = A.tocsr()
    is_kept = A.data != 0
    return lines_of(A)[is_kept], A.indices[is_kept], A.data[is_kept]


def lines_of(A: sparse.csr_array) -> Indices:
    """The line of each stored entry."""
    return np.repeat(np.arange(A.shape[0]), np.diff(A.indptr))


def numbers(constant: cp.Expression) -> Floats:
    return shaped(_value(constant), constant.shape).ravel("F")


def _value(constant: cp.Expression) -> Matrix:
    """CVXPY's own `value` would make a sparse matrix dense, even to transpose it."""
    if isinstance(constant, cp.transpose) and constant.ndim == 2:
        return _value(constant.args[0]).T
    if constant.args and any(sparse.issparse(leaf.value) and leaf.size > FILL for leaf in constant.constants()):
        raise Misfit
    return constant.value


def points_in(expression: cp.Expression) -> Matrix | None:
    """P, if the expression is Pᵀv for a vector v: a weighted sum of the rows of P."""
    if type(expression) is not MulExpression:
        return None
    left, right = expression.args
    if hasattr(left, "positions") or hasattr(right, "positions"):  # the adjoint of an index holds no points
        return None
    if left.is_constant() and left.ndim == 2 and right.size == left.shape[1]:
        return _value(left).T
    return _value(right) if right.is_constant() and right.ndim == 2 and left.size == right.shape[0] else None


def linear_parts(atom: cp.Expression) -> list[tuple[Matrix, cp.Expression]]:
    """A linear atom as a sum of its arguments, each times a number or a matrix. Any other is a Misfit."""
    args = atom.args
    if isinstance(atom, AddExpression) and {arg.size for arg in args} == {atom.size}:
        return [(1.0, arg) for arg in args]
    if isinstance(atom, NegExpression):
        return [(-1.0, args[0])]
    if isinstance(atom, REARRANGING):
        ends = np.cumsum([0, *(arg.size for arg in args)])
        sources = np.ravel(atom.numeric([ends[k] + numbering(arg.shape) for k, arg in enumerate(args)]), "F")
        if len(args) == 1 and np.array_equal(sources, np.arange(ends[-1])):
            return [(1.0, args[0])]
        picks = selection(sources, ends[-1])
        return [(picks[:, ends[k] : ends[k + 1]], arg) for k, arg in enumerate(args)]
    if isinstance(atom, Sum):
        totals = numbering(np.empty(args[0].shape, bool).any(atom.axis, keepdims=True).shape)
        return [(selection(np.broadcast_to(totals, args[0].shape).ravel("F"), atom.size).T, args[0])]
    if (points := points_in(atom)) is not None:
        return [(points.T, args[args[0].is_constant() and args[0].shape == points.T.shape])]
    if isinstance(atom, MulExpression | DivExpression) and any(arg.is_constant() for arg in args):
        is_left = args[0].is_constant() and not isinstance(atom, DivExpression)
        given, part = args if is_left else args[::-1]
        if type(atom) is MulExpression:
            # vec(AZ) = (I ⊗ A) vec Z,  and  vec(ZA) = (Aᵀ ⊗ I) vec Z.
            matrix = numbers(given)[None] if given.ndim < 2 else _value(given if is_left else given.T)
            if part.size == matrix.shape[1]:
                return [(matrix, part)]
            copies = sparse.eye_array(part.size // matrix.shape[1])
            return [(sparse.kron(*((copies, matrix) if is_left else (matrix, copies)), "csr"), part)]
        factors = 1 / numbers(given) if isinstance(atom, DivExpression) else numbers(given)
        if part.size == atom.size:
            return [(diagonal(factors) if np.ptp(factors) else factors[0], part)]
    raise Misfit


def selection(columns: Array, width: int, factors: Floats | float = 1.0) -> sparse.csr_array:
    """The matrix whose row i picks entry columns[i], times its factor."""
    count = len(columns)
    kind = np.int32 if max(count, width) < 2**31 else np.int64
    starts = np.arange(count + 1, dtype=kind)
    picks = sparse.csr_array((factors * np.ones(count), columns.astype(kind), starts), (count, width))
    picks.eliminate_zeros()
    return picks


def diagonal(factors: Floats) -> sparse.csr_array:
    return selection(np.arange(len(factors)), len(factors), factors)


def training_rows(points: Matrix, features: Matrix) -> sparse.csr_array:
    """S, whose row i has a ±1 at j if point i is exactly ± row j of the features, and is otherwise empty.

    Among copies of a row, it names the first, unless every point is in its own row's position. If each point is a
    rounded multiple of the row in its position, S has the factors.
    """
    if isinstance(features, Placeholder):
        return sparse.csr_array(points)
    count = features.shape[0]
    points = sparse.csr_array(points).sorted_indices() if sparse.issparse(features) else dense(points)
    if points.shape == features.shape and not (points != features).sum():
        return diagonal(np.ones(count))
    # The keys only propose a row. Negating a row negates its key exactly, if both are summed in the same order.
    ours, theirs = (
        row_keys(each if sparse.issparse(each) else np.ascontiguousarray(each)) for each in (points, features)
    )
    order = np.argsort(abs(theirs), kind="stable")
    rows = order[np.minimum(np.searchsorted(abs(theirs[order]), abs(ours)), count - 1)]
    if np.array_equal(abs(ours), abs(theirs)):
        rows = np.arange(count)
    signs = np.where(ours == theirs[rows], 1.0, -1.0)
    is_equal = (selection(rows, count, signs) @ features != points).sum(axis=1) == 0
    # With one feature, every row is a multiple of every other.
    if points.shape == features.shape and points.shape[1] > 1 and not is_equal.all():
        factors = (points * features).sum(axis=1) / nonzero(squared_norms(features))
        scaled = diagonal(factors)
        if not (abs(scaled @ features - points) > ROUNDED_FACTOR * abs(points)).sum():
            return scaled
    return selection(rows, count, signs * is_equal)
