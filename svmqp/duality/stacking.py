"""Loops of scalar constraints and terms, written again as one vector constraint or term.

`y[i] * (X[i] @ w + b) >= 1 - xi[i]` for each i becomes `y∘(Xw + b) >= 1 − xi`, whose multiplier is one vector.
The parts of a loop have the same tree, and differ in their numbers and indices. A loop that has no vector form here
stays as it is, which is longer to read and just as right.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.axis_atom import AxisAtom
from cvxpy.atoms.elementwise.elementwise import Elementwise
from cvxpy.constraints import Equality, Inequality
from scipy import sparse

from svmqp.cones.expressions import with_args
from svmqp.duality.algebra import SELECTIONS, fingerprint, reshaped, settings
from svmqp.inputs import dense

if TYPE_CHECKING:
    from svmqp.cones.expressions import Part

# Two parts that look alike are more often a pair, such as the sides of an interval.
SHORTEST_LOOP = 3
ENTRYWISE = (Elementwise, AddExpression, NegExpression, cp.multiply, DivExpression, Equality, Inequality)


class NoVectorForm(Exception):
    """The parts of a loop differ in a way that no vector expression here can state."""


class Stacking:
    """`problem` is the given one without its loops, in the same variables.

    `places[part]` is what became of a constraint or term that changed: the new one, and the entry of that if it was
    part of a loop. Parts with different `letters` are never joined.
    """

    def __init__(self, problem: cp.Problem, letters: Mapping[Part, str] | None = None) -> None:
        self.places: dict[Part, tuple[Part, int | None]] = {}
        self._letters = letters or {}
        self._trees: dict[Part, object] = {}
        constraints = self._joined(problem.constraints, lambda stack: stack)
        self.problem = cp.Problem(self._rewritten(problem.objective), constraints)

    def _rewritten(self, part: Part) -> Part:
        """The part, with each loop of terms inside it as the sum of a vector."""
        if isinstance(part, AddExpression) and part.size == 1:
            args = self._joined(part.args, cp.sum)
        elif isinstance(part, Hstack) and len({self._tree(arg) for arg in part.args}) == 1:
            args = self._joined(part.args, lambda stack: stack) if part.ndim == 1 else part.args
        else:
            args = [self._rewritten(arg) for arg in part.args]
        new = with_args(part, args) if len(args) == len(part.args) else reshaped(sum(args[1:], args[0]), part.shape)
        if new is not part:
            self.places[part] = new, None
        return new

    def _joined(self, parts: Iterable[Part], whole: Callable[[Part], Part]) -> list[Part]:
        loops = defaultdict(list)
        for position, part in enumerate(parts):
            loops[(self._tree(part), self._letters.get(part)) if part.size == 1 else position].append(part)
        return [new for loop in loops.values() for new in self._loop(loop, whole)]

    def _loop(self, parts: list[Part], whole: Callable[[Part], Part]) -> list[Part]:
        if len(parts) >= SHORTEST_LOOP and not _are_same(parts):
            places: dict[Part, tuple[Part, int | None]] = {}
            with suppress(NoVectorForm):
                stack = self._stack(parts, places)
                # Numbers of both signs can hide a curvature that each part had.
                if stack.is_dcp():
                    self.places |= places
                    return [whole(stack)]
        return [self._rewritten(part) for part in parts]

    def _tree(self, part: Part) -> object:
        """What the parts of a loop have in common: all but their numbers and indices."""
        if part not in self._trees:
            is_leaf = isinstance(part, cp.Variable | cp.Parameter)
            self._trees[part] = part.id if is_leaf else (type(part), part.shape, *map(self._tree, part.args))
        return self._trees[part]

    def _stack(self, parts: list[Part], places: dict[Part, tuple[Part, int | None]]) -> Part:
        """A vector of scalar parts, or a matrix whose rows are vector parts. What they all share has one such row."""
        first = parts[0]
        if first.size not in (1, *first.shape):
            raise NoVectorForm
        shape = (len(parts), first.size) if first.size > 1 else (len(parts),)
        if _are_same(parts):
            if first.size > 1 and first.variables() and (first.constants() or first.parameters()):
                raise NoVectorForm  # several losses of one vector, such as f, read better apart than as a matrix
            return reshaped(self._rewritten(first), (1, first.size) if first.size > 1 else ())
        if isinstance(first, cp.Constant):
            values = [part.value for part in parts]
            if sparse.issparse(first.value) and first.size > 1:
                return cp.Constant(sparse.vstack([value.reshape(1, -1) for value in values], "csr"))
            return cp.Constant(np.reshape([dense(value) for value in values], shape))
        columns = _arguments(parts)
        if isinstance(first, SELECTIONS) and _are_same(columns[0]):
            return _selected(self._rewritten(first.args[0]), np.array([_positions(part) for part in parts]))
        if type(first) is MulExpression:
            stack = self._product(columns, places)
        elif isinstance(first, cp.reshape | cp.transpose | Promote):
            stack = self._stack(columns[0], places)
            stack = stack if first.args[0].size == first.size else cp.outer(stack, np.ones(first.size))
        elif isinstance(first, cp.Expression) and not _are_same(parts, settings):
            raise NoVectorForm
        elif isinstance(first, ENTRYWISE):
            stack = _entrywise(first, [self._stack(column, places) for column in columns])
        elif isinstance(first, AxisAtom) and first.size == 1 and all(map(_are_same, columns[1:])):
            rows = reshaped(self._stack(columns[0], places), (len(parts), first.args[0].size))
            stack = _by_row(first, rows)
        else:
            raise NoVectorForm
        if stack.shape != shape:
            raise NoVectorForm
        places.update({part: (stack, position) for position, part in enumerate(parts)})
        return stack

    def _product(self, columns: list[list[Part]], places: dict[Part, tuple[Part, int | None]]) -> cp.Expression:
        """The stack of `left @ right`, where a side that varies is a vector along the sum."""
        left, right = columns
        is_shared = [_are_same(column) for column in columns]
        length = right[0].shape[0]
        if any(column[0].size != length for column, shared in zip(columns, is_shared, strict=True) if not shared):
            raise NoVectorForm
        if not any(is_shared):
            products = cp.multiply(self._stack(left, places), self._stack(right, places))
            return cp.sum(products, axis=1) if length > 1 else products
        varying, factor = (right, left[0].T) if is_shared[0] else (left, right[0])
        factor = self._rewritten(factor)
        rows = reshaped(self._stack(varying, places), (len(varying), length))
        return rows @ (factor if factor.size > length else reshaped(factor, (length,)))


def _arguments(parts: list[Part]) -> list[list[Part]]:
    """For each argument, what it is in each part."""
    return list(map(list, zip(*(part.args for part in parts), strict=True)))


def _are_same(parts: list[Part], key: Callable[[Part], object] = fingerprint) -> bool:
    first = key(parts[0])
    return all(part is parts[0] or key(part) == first for part in parts)


def _positions(part: index | special_index) -> np.ndarray:
    """For each entry that is selected, its index along each axis. No array of the whole argument's size is made."""
    grids = np.broadcast_arrays(*np.indices(part.args[0].shape, sparse=True))
    return np.array([part.numeric([axis]) for axis in grids]).reshape(-1, part.size)


def _selected(whole: cp.Expression, positions: np.ndarray) -> cp.Expression:
    """`positions[k, axis]` are the indices that part k selects: one entry, a whole row or a whole column."""
    size = positions.shape[-1]
    if size == 1:
        if whole.size in whole.shape:
            return _rows(reshaped(whole, (whole.size,)), positions.sum(axis=(1, 2)))
        return whole[tuple(positions[:, :, 0].T)]
    for matrix, (chosen, along) in ((whole, (0, -1)), (whole.T, (-1, 0))):
        is_line = (positions[:, along] == np.arange(size)).all() and not np.ptp(positions[:, chosen], axis=1).any()
        if matrix.shape[1:] == (size,) and is_line:
            return _rows(matrix, positions[:, chosen, 0])
    raise NoVectorForm


def _rows(whole: cp.Expression, rows: np.ndarray) -> cp.Expression:
    return whole if np.array_equal(rows, np.arange(whole.shape[0])) else whole[rows]


def _entrywise(atom: Part, args: list[cp.Expression]) -> Part:
    """The atom of stacks. Where some have a row for each part, a scalar for each part becomes a column."""
    if atom.size > 1:
        args = [reshaped(arg, (arg.size, 1)) if arg.ndim == 1 else arg for arg in args]
    if isinstance(atom, Equality | Inequality):
        return type(atom)(*args)
    if isinstance(atom, AddExpression):
        return sum(args[1:], args[0])
    return args[0] / args[1] if isinstance(atom, DivExpression) else atom.copy(args)


def _by_row(atom: AxisAtom, rows: cp.Expression) -> cp.Expression:
    """A sum, norm or maximum of a vector, for each of these rows."""
    if isinstance(atom, cp.quad_over_lin):
        return cp.sum(cp.square(rows), axis=1) / atom.args[1]
    if isinstance(atom, cp.Pnorm) and atom.p == 2:
        return cp.norm(rows, 2, axis=1)
    if type(atom) in (Sum, cp.max, cp.min, cp.norm1, cp.norm_inf, cp.log_sum_exp):
        return type(atom)(rows, axis=1)
    raise NoVectorForm
