"""A symbolic dual as numbers. With all its variables in one vector z, it is read as

    maximise  constant + gain·z − ½ Σ ridge·z² − Σ kink·|z| − ½ Σ over squares and their entries of weight·map(z)²

subject to  lower ≤ z ≤ upper  and linear constraints. The dual of a maximised primal is read as that of its negative.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.elementwise.power import Power
from cvxpy.constraints import Equality, Inequality
from scipy import sparse

from svmqp.cones.expressions import parts_of
from svmqp.duality.affine import NO_FEATURES, Affine, Misfit, Stack, entries_of, linear_parts, numbers, points_in, split
from svmqp.inputs import Floats, Indices, Matrix

if TYPE_CHECKING:
    from svmqp.duality.dual import LagrangeDual


@dataclass(frozen=True, eq=False)
class Square:
    weights: Floats
    map: Affine
    term: cp.Expression


@dataclass(frozen=True, eq=False)
class LinearConstraint:
    """Az + a = 0, or ≤ 0. In  objective − λ·(Az + a),  its multiplier λ is the `dual_value` of `source`.

    A bound on an absolute value has its upper side first, and then its lower one.
    """

    A: sparse.csr_array
    a: Floats
    source: cp.Constraint


class Reading(Stack):
    """`bounds` are the constraints that `lower` and `upper` come from, and `constraints` the others.

    `misfits` are the terms and constraints that have none of these forms, and are left out.
    """

    def __init__(self, dual: LagrangeDual, features: Matrix | None = None) -> None:
        program = dual.cvxpy
        super().__init__(program.variables(), _largest_matrix(program) if features is None else features)
        self.dual = dual
        self.constant: Any = 0.0
        self.gain, self.ridge, self.kink = np.zeros((3, self.size))
        self.lower = np.full(self.size, -np.inf)
        self.upper = -self.lower
        self.squares: list[Square] = []
        self.constraints: list[LinearConstraint] = []
        self.bounds: list[LinearConstraint] = []
        self.misfits: list[cp.Expression | cp.Constraint] = []
        self._add(program.objective.expr, np.array([1.0 if isinstance(program.objective, cp.Maximize) else -1.0]))
        for constraint in program.constraints:
            try:
                self._require(constraint)
            except Misfit:
                self.misfits.append(constraint)

    def _read(self, expression: cp.Expression) -> Affine:
        """A multiplier that was eliminated stands for its value. That of a term in w prices no row, so it has none."""
        if isinstance(expression, cp.Variable) and expression.id not in self.places:
            solved = {z: value for each in self.dual._steps.conditions for z, value in each.solved}
            return Affine(self._no_rows, self.map(solved.get(expression, cp.Constant(np.zeros(expression.shape)))).rest)
        return super()._read(expression)

    def _add(self, term: cp.Expression, weights: Floats) -> None:
        """Add  weights·term  to the objective."""
        try:
            if term.is_constant():
                self.constant += weights @ numbers(term)
            elif isinstance(term, cp.Variable):
                self.gain[self.places[term.id]] += weights
            elif isinstance(term, cp.quad_over_lin) and term.args[1].is_constant() and term.size == 1:
                self._add_square(term, -2 * weights / numbers(term.args[1]))
            elif isinstance(term, Power) and term.p.value == 2:
                self._add_square(term, -2 * weights)
            elif isinstance(term, cp.abs | cp.norm1) and term.size in (1, term.args[0].size):
                A, a = self._linear(term.args[0])
                if a.any() or not _is_entrywise(A):
                    raise Misfit
                self.kink -= (weights + 0 * a) @ abs(A)
            else:
                for by, part in linear_parts(term):
                    self._add(part, weights * by if isinstance(by, float) else weights @ by)
        except Misfit:
            self.misfits.append(term)

    def _add_square(self, term: cp.Expression, weights: Floats) -> None:
        inside = self.map(term.args[0])
        A, a = split(inside.rest)
        weights = weights + 0 * a
        if inside.rows.nnz or not _is_entrywise(A):
            self.squares.append(Square(weights, inside, term))
            return
        self.ridge += weights @ A**2
        self.gain -= (weights * a) @ A
        self.constant -= weights @ a**2 / 2

    def _require(self, constraint: cp.Constraint) -> None:
        if not isinstance(constraint, Equality | Inequality):
            raise Misfit
        left, right = constraint.args
        is_absolute = isinstance(left, cp.abs) or (isinstance(left, cp.norm_inf) and left.size == 1)
        sides = [left.args[0] - right, -left.args[0] - right] if is_absolute else [constraint.expr]
        A, a = self._linear(*sides)
        is_bound = _is_entrywise(A) and (np.diff(A.indptr) | (a <= 0)).all()
        (self.bounds if is_bound else self.constraints).append(LinearConstraint(A, a, constraint))
        if is_bound:
            for sign in signs_of(constraint):
                tighten(sign * A, sign * a, self.lower, self.upper)

    def _linear(self, *expressions: cp.Expression) -> tuple[sparse.csr_array, Floats]:
        """A and a of  Az + a,  one below the other, for expressions that do not hold the training rows."""
        maps = list(map(self.map, expressions))
        if any(each.rows.nnz for each in maps):
            raise Misfit
        return split(sparse.vstack([each.rest for each in maps], "csr") if len(maps) > 1 else maps[0].rest)


def signs_of(constraint: cp.Constraint) -> tuple[int, ...]:
    """An equation is two inequalities."""
    return (1, -1) if isinstance(constraint, Equality) else (1,)


def tighten(A: sparse.csr_array, a: Floats, lower: Floats, upper: Floats) -> None:
    """Narrow the bounds to what each line of  Az + a ≤ 0  leaves a variable, when the others take the least."""
    lines, columns, factors = entries_of(A)
    least = factors * np.where(factors > 0, lower[columns], upper[columns])
    is_open = np.isinf(least)
    least[is_open] = 0
    others = np.bincount(lines, least)[lines] - least
    others[np.bincount(lines, is_open)[lines] > is_open] = -np.inf
    narrow(lower, upper, columns, factors, -(a[lines] + others))


def narrow(lower: Floats, upper: Floats, columns: Indices, factors: Floats, caps: Floats) -> None:
    """Narrow the bounds so that each  factor · z[column] ≤ cap."""
    ends = caps / factors
    np.minimum.at(upper, columns, np.where(factors > 0, ends, np.inf))
    np.maximum.at(lower, columns, np.where(factors < 0, ends, -np.inf))


def _is_entrywise(A: sparse.csr_array) -> bool:
    return bool((np.diff(A.indptr) <= 1).all())


def _largest_matrix(program: cp.Problem) -> Matrix:
    """What stands for the features in a problem that has no model."""
    found = (points for part in parts_of(program.objective) if (points := points_in(part)) is not None)
    return max(found, key=lambda points: points.size, default=NO_FEATURES)
