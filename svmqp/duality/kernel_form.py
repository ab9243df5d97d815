"""The dual with K in place of the inner products of the data, where it has such a form.

A vector among the features is written as a combination of rows of the data matrices. The inner product of two is then
a sum over K. A dual variable among the features is taken to be such a combination too. That loses nothing if it enters
only 2-norms, equations and inner products with the rows: projecting it onto their span keeps each inner product and
equation, and makes no norm longer. Anything else that the data or such a variable enters prevents a kernel form.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from itertools import combinations_with_replacement
from operator import add, mul

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.binary_operators import MulExpression

from svmqp.duality.algebra import Sum, is_square, is_two_norm, repetition, unshaped
from svmqp.duality.entries import PASSED_ON, Inners, Lifted
from svmqp.duality.letters import Identity, Letters, Rows, kind, parts_within

# Σ coefficients @ rows, with the features along the last axis. The rows themselves have no coefficients.
Combination = list[tuple[cp.Expression | None, cp.Expression]]


@dataclass(frozen=True)
class KernelForm:
    """The `matrices` enter `problem` only through K.

    `combinations` has what each dual variable among the features stands for. Each of `functions` is a chain of equal
    things, such as ⟨w, x⟩ + b and Σ αᵢyᵢK(xᵢ, x) + b, with whether it is f(x).
    """

    problem: cp.Problem
    matrices: list[cp.Expression]
    combinations: dict[cp.Variable, cp.Expression]
    functions: list[tuple[cp.Expression, cp.Expression, bool]]
    point: cp.Parameter


class Obstacle(Exception):
    """The `part` of the dual that needs coordinates. `unnamed` is a matrix in it whose rows may not be points."""

    def __init__(self, part: cp.Expression | cp.Constraint, unnamed: cp.Expression | None = None) -> None:
        self.part = part
        self.unnamed = unnamed


def kernel_form(
    dual: cp.Problem, primal: object, recovery: Mapping[cp.Variable, cp.Expression], letters: Letters
) -> KernelForm | Obstacle | None:
    """`primal` is a problem or a list of its parts. The result is None if the dual holds no data matrix."""
    space = _FeatureSpace(dual, letters)
    if not space.members:
        return None
    total = dual.objective.expr
    known = 0
    # A pass may find more that lies among the features, which then bears on the parts before it.
    while known < len(space.members):
        known = len(space.members)
        space.coefficients.clear()
        try:
            objective = reduce(
                add, map(space.rewritten_part, total.args if kind(total) == "addexpression" else [total])
            )
            constraints = list(map(space.rewritten_part, dual.constraints))
        except Obstacle as obstacle:
            return obstacle
    combinations = {}
    for z, each in space.coefficients.items():
        rows = reduce(add, [c @ Lifted(P) for c, P in each])
        combinations[z] = cp.reshape(rows if space.axes.get(z) else rows.T, z.shape, "F")
    point = letters.point()
    functions = []
    has_maps = any(map(letters.feature_map, space.matrices))
    for w, value in recovery.items():
        with suppress(Obstacle):
            axis = space.axis_of(value)
            at_point = space.inner(space.combination(value, axis), [(None, point)])
            if len(space.members) == known and value.shape[axis] == letters.width and not has_maps:
                plain = _rows(w, axis) @ Lifted(point).T
                b = _intercept(primal, w, letters)
                functions.append((plain, at_point, False) if b is None else (plain + b, at_point + b, True))
    return KernelForm(
        cp.Problem(type(dual.objective)(objective), constraints), space.matrices, combinations, functions, point
    )


class _FeatureSpace:
    """`members` are the data matrices and the dual variables that are known to have an axis of features."""

    def __init__(self, dual: cp.Problem, letters: Letters) -> None:
        self.letters = letters
        self.members = dict.fromkeys(X for X in letters.leaves(dual) if X in set(letters.data))
        self._is_named = not letters.fresh.issuperset(self.members)
        self.coefficients: dict[cp.Variable, list[tuple[cp.Variable, cp.Expression]]] = {}
        # The axis of each such variable along which the features lie.
        self.axes: dict[cp.Variable, int] = {}
        self._row_sets: dict[object, cp.Expression] = {}

    @property
    def matrices(self) -> list[cp.Expression]:
        return [member for member in self.members if not member.variables()]

    def meets(self, part: cp.Expression | cp.Constraint) -> bool:
        return any(leaf in self.members for leaf in self.letters.leaves(part))

    def axis_of(self, e: cp.Expression) -> int:
        """The axis along which `e` is a combination of rows."""
        for axis in reversed(range(e.ndim)):
            before = dict(self.axes)
            with suppress(Obstacle):
                if self.meets(e) and self.combination(e, axis):
                    return axis
            self.axes = before
        raise Obstacle(e)

    def rewritten_part(self, part: cp.Expression | cp.Constraint) -> cp.Expression | cp.Constraint:
        try:
            return self._rewritten(part)
        except Obstacle:
            strangers = (A for A in self.letters.leaves(part) if A.shape[1:] == (self.letters.width,))
            raise Obstacle(part, next(filter(self._is_doubtful, strangers), None)) from None

    def _rewritten(self, e: cp.Expression) -> cp.Expression:
        if not self.meets(e):
            return e
        e = self.letters.meaning(e)
        with suppress(Obstacle):
            match kind(e), e.args:
                case "rows", _:
                    return Rows(self._rewritten(e.whole), e.rows)
                case "equality", _:
                    return self._squares(e.expr) == 0
                case "quad_over_lin", [u, divisor] if e.axis is None:
                    return self._squares(u) / self._rewritten(divisor)
                case "power", [u] if is_square(e) and is_two_norm(u):
                    return self._squares(u.args[0], u)
                case "sum", [u] if is_square(u):
                    return self._squares(u.args[0], e)
                case "sum", [u] if kind(u) == "multiply" and not e.shape and any(map(self._is_data, u.args)):
                    return cp.sum(cp.diag(self.inner(*(self.combination(side, 1) for side in u.args))))
                case "pnorm", [u] if e.p == 2:
                    return cp.sqrt(self._squares(u, e))
                case "mulexpression", [A, B]:
                    return cp.reshape(self.inner(self.combination(A, A.ndim - 1), self.combination(B, 0)), e.shape, "F")
        if not e.args:
            raise Obstacle(e)
        return e.copy(list(map(self._rewritten, e.args)))

    def _squares(self, u: cp.Expression, norm: cp.Expression | None = None) -> cp.Expression:
        """The sum of the squares of `u`, or the square of each 2-norm that `norm` takes of it."""
        if norm is not None and norm.size > 1:
            terms = self.combination(u, norm.axis)
            return cp.reshape(cp.diag(self.inner(terms, terms)), norm.shape, "F")
        u = u.args[0] if kind(u) == "reshape" and u.ndim == 1 else u
        if kind(u) == "hstack":
            return reduce(add, [self._rewritten(cp.sum_squares(part)) for part in u.args])
        terms = self.combination(u, self.axis_of(u))
        sums = []
        for (a, A), (b, B) in combinations_with_replacement(terms, 2):
            if a is None or b is None:
                raise Obstacle(u)
            sums.append((1 if A is B else 2) * cp.sum(cp.multiply(MulExpression(a.T, b), Inners(A, B))))
        return reduce(add, sums)

    def inner(self, left: Combination, right: Combination) -> cp.Expression:
        """The matrix of inner products of two lists of vectors."""
        terms = [(_after(a, Inners(A, B)), b) for a, A in left for b, B in right]
        return reduce(add, [half if b is None else MulExpression(half, b.T) for half, b in terms])

    def combination(self, e: cp.Expression, axis: int) -> Combination:
        """`e`, whose features lie along `axis`, with one term for each set of rows."""
        grouped = defaultdict(list)
        for coefficients, rows in self._spread(e, axis, None):
            grouped[rows].append(coefficients)
        has_bare_sum = any(len(terms) > 1 and None in set(terms) for terms in grouped.values())
        if has_bare_sum or len(set(map(self.letters.feature_map, grouped))) != 1:
            raise Obstacle(e)
        return [(reduce(add, terms), rows) for rows, terms in grouped.items()]

    def _spread(self, e: cp.Expression, axis: int, weights: cp.Expression | None) -> Combination:
        """The terms of `weights` @ the vectors in `e`."""
        e = self.letters.meaning(e)
        if e.is_zero():
            return []
        if e.ndim > 2 or self.letters.widths.isdisjoint(e.shape[axis : axis + 1]):
            raise Obstacle(e)
        match kind(e), e.args:
            case "addexpression", parts:
                return [term for part in parts for term in self._spread(part, axis - e.ndim + part.ndim, weights)]
            case "transpose", [u]:
                return self._spread(u, u.ndim - 1 - axis, weights)
            case "reshape", [u] if e.shape[axis] == u.size in u.shape:
                return self._spread(u, u.shape.index(u.size), weights)
            case "negexpression", [u]:
                return self._scaled(cp.Constant(-1), u, axis, weights)
            case "divexpression", [u, divisor]:
                return self._scaled(1 / self._factor(divisor, axis), u, axis, weights)
            case "multiply", [u, v]:
                with suppress(Obstacle):
                    return self._scaled(self._factor(u, axis), v, axis, weights)
                return self._scaled(self._factor(v, axis), u, axis, weights)
            case "mulexpression", [A, B] if B.ndim == 2 and axis == e.ndim - 1:
                return self._spread(B, 1, _after(weights, _rows(self._rewritten(A), A.ndim - 1)))
            case "mulexpression", [A, B]:
                return self._spread(A, 0, _after(weights, _rows(self._rewritten(B), 0)))
            case "sum", [u] if u.ndim == 2 and e.ndim == 1:
                return self._spread(u, 1 - e.axis % 2, _after(weights, cp.Constant(np.ones((1, u.shape[e.axis])))))
            case "rows", _ if axis == 1 and kind(e.whole) == "multiply":
                scales, X = e.whole.args
                return self._scaled(Rows(self._factor(scales, 1), e.rows), Rows(X, e.rows), 1, weights)
            case "rows", _ if axis == 1 and self._admits(e.whole):
                return [(weights, self._row_sets.setdefault((e.whole, e.rows.tobytes()), e))]
            case "variable", _ if not any(e.attributes.values()) and self.axes.setdefault(e, axis) == axis:
                self.members[e] = None
                return [(_after(weights, c), X) for c, X in self._coefficients_of(e, e.shape[axis])]
            case _, [] if axis == 1 and self._admits(e):
                return [(weights, e)]
        raise Obstacle(e)

    def _factor(self, e: cp.Expression, axis: int) -> cp.Expression:
        """A scalar, or a vector with a factor for each row, from what does not vary along the features."""
        e = self.letters.meaning(Sum.of(e).compact())
        if kind(e) in PASSED_ON:
            e = e.args[0] if e.args[0].ndim in (0, e.ndim) else cp.reshape(e.args[0], (1, e.shape[1]), "F")
        e = (repetition(e) or [e])[0]
        if e.shape[axis : axis + 1] in ((), (1,)):
            return cp.reshape(self._rewritten(e), (e.size,) * (e.size > 1), "F")
        raise Obstacle(e)

    def _scaled(self, factor: cp.Expression, e: cp.Expression, axis: int, weights: cp.Expression | None) -> Combination:
        if factor.size > 1:
            return self._spread(e, axis, cp.diag(factor) if weights is None else cp.multiply(weights, factor))
        terms = self._spread(e, axis, weights)
        return [(cp.multiply(factor, Identity(X.shape[:1] * 2) if c is None else c), X) for c, X in terms]

    def _is_data(self, e: cp.Expression) -> bool:
        return self.letters.meaning(e) in set(self.matrices)

    def _is_doubtful(self, matrix: cp.Expression) -> bool:
        """Beside named data, an unnamed matrix may as well act on the coordinates."""
        return matrix in self.letters.fresh and self._is_named

    def _admits(self, matrix: cp.Expression) -> bool:
        if kind(matrix) not in ("constant", "parameter") or self.letters.is_number(matrix) or self._is_doubtful(matrix):
            return False
        self.members[matrix] = None
        return True

    def _coefficients_of(self, z: cp.Variable, width: int) -> Combination:
        if z not in self.coefficients:
            count = z.size // width
            letter = self.letters.unused("γδθ").base
            shapes = [
                ((count, X.shape[0]) if count > 1 else X.shape[:1], X) for X in self.matrices if X.shape[1] == width
            ]
            self.coefficients[z] = [(cp.Variable(shape, name=letter), X) for shape, X in shapes]
        return [(_rows(c, c.ndim - 1), X) for c, X in self.coefficients[z]]


def _rows(e: cp.Expression, axis: int) -> cp.Expression:
    """A matrix whose rows run along that axis of `e`."""
    return cp.reshape(e, (1, e.size), "F") if e.ndim < 2 else e if axis else e.T


def _after(weights: cp.Expression | None, matrix: cp.Expression) -> cp.Expression:
    return matrix if weights is None else MulExpression(weights, matrix)


def _intercept(primal: object, w: cp.Variable, letters: Letters) -> cp.Expression | None:
    """The one scalar variable that the primal adds to X @ w, with its sign, if it is the same everywhere."""
    found = set()
    for terms in (Sum.of(part) for part in parts_within(primal) if kind(part) == "addexpression"):
        for c, e in terms:
            if kind(e) == "mulexpression" and e.args[1] is w and letters.is_plain(e.args[0]):
                found |= {
                    (other / c, b)
                    for other, b in terms
                    if kind(unshaped(b)) == "variable" and b.size == 1 and abs(other) == abs(c)
                }
    return mul(*found.pop()) if len(found) == 1 else None
