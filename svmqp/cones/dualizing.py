"""The Lagrange dual of a convex CVXPY problem, as another CVXPY problem.

The dual of  min ½xᵀPx + cᵀx  subject to  b − Ax ∈ K  is

    max −½xᵀPx − bᵀz  subject to  Px + c + Aᵀz = 0,  z ∈ K*,

in z and in those entries of x that the quadratic term holds.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from svmqp.cones.compiling import Compiled, Placement, placements
from svmqp.cones.expressions import reserve_ids
from svmqp.cones.product import Cones, triangle
from svmqp.inputs import Floats, Indices, Mask, Matrix
from svmqp.runtime.saving import public

if TYPE_CHECKING:
    import cvxpy as cp


@public("svmqp")
@dataclass(frozen=True, eq=False, repr=False)
class LagrangeDual:
    """`cvxpy` is an ordinary cvxpy.Problem, maximised if the primal is minimised, and minimised if it is maximised.

    `multipliers[constraint]` is the expression in its variables that stands for a primal constraint's `dual_value`.
    """

    cvxpy: cp.Problem
    multipliers: Mapping[cp.Constraint, cp.Expression]

    def __setstate__(self, state: dict[str, object]) -> None:
        self.__dict__.update(state)
        reserve_ids(self.cvxpy)

    def __repr__(self) -> str:
        names = ", ".join(f"{variable.name()} ({variable.size})" for variable in self.cvxpy.variables())
        return f"<Lagrange dual in {names}: {sum(c.size for c in self.cvxpy.constraints)} constraints>"


class Blocks:
    """A long vector, some of whose entries are given by CVXPY expressions. The others are 0."""

    def __init__(self, length: int) -> None:
        self.is_open: Mask = np.ones(length, bool)
        self._blocks: list[tuple[Indices, cp.Expression]] = []

    def put(self, places: Indices, expression: cp.Expression) -> cp.Expression:
        import cvxpy as cp

        self.is_open[places] = False
        self._blocks.append((places, expression if expression.ndim == 1 else cp.vec(expression, order="F")))
        return expression

    def times(self, matrix: Matrix) -> list[cp.Expression]:
        """The terms of `matrix @ self`, without those that are zero."""
        matrix = sparse.csc_array(matrix)
        parts = ((matrix[:, places], expression) for places, expression in self._blocks)
        return [part @ expression for part, expression in parts if part.count_nonzero()]

    def squares(self, P: Matrix) -> list[cp.Expression]:
        """The terms of `self @ P @ self`: one for each block or, if P joins blocks, one for them all."""
        import cvxpy as cp

        P = sparse.csr_array(P)
        blocks = self._blocks
        if blocks and sum(P[places][:, places].count_nonzero() for places, _ in blocks) < P.count_nonzero():
            blocks = [(np.concatenate([places for places, _ in blocks]), cp.hstack([part for _, part in blocks]))]
        return [cp.quad_form(part, cp.psd_wrap(cp.Constant(P[places][:, places]))) for places, part in blocks]

    def dot(self, vector: Floats) -> list[cp.Expression]:
        return [vector[places] @ expression for places, expression in self._blocks if vector[places].any()]


def lagrange_dual(compiled: Compiled) -> LagrangeDual:
    import cvxpy as cp

    program = compiled.program
    problem = compiled.problem
    placed = placements(compiled)
    z = Blocks(len(program.b))
    multipliers = {}
    in_cones = []
    for number, (constraint, place) in enumerate(placed.items()):
        if place.rows[0] < program.cones.flat and (place.from_z.data == 1).all():
            is_free = place.rows[0] < program.cones.zero
            variable = cp.Variable(constraint.shape, name=f"{'nu' if is_free else 'lambda'}_{number}")
            multipliers[constraint] = z.put(place.from_z.indices, variable)
            in_cones += [] if is_free else [variable >= 0]
    in_cones += fill_dual_cone(z, program.cones)
    multipliers |= {
        constraint: _read(z, place) for constraint, place in placed.items() if constraint not in multipliers
    }

    x = Blocks(len(program.c))
    stationarity = []
    is_curved = program.P.diagonal() > 0
    groups = _column_groups(compiled)
    for name, columns in groups:
        if len(curved := columns[is_curved[columns]]):
            x.put(curved, cp.Variable(len(curved), name=name))
    for _, columns in groups:
        terms = x.times(program.P[columns]) + z.times(program.A[:, columns].T)
        stationarity.append(reduce(add, terms or [cp.Constant(np.zeros(len(columns)))]) == -program.c[columns])
    cost = reduce(add, [*x.squares(program.P / 2), *z.dot(program.b), cp.Constant(0.0 - program.offset)])
    objective = cp.Maximize(-cost) if isinstance(problem.objective, cp.Minimize) else cp.Minimize(cost)
    return LagrangeDual(cp.Problem(objective, stationarity + in_cones), multipliers)


def fill_dual_cone(z: Blocks, cones: Cones) -> list[cp.Constraint]:
    """Give the entries of z that are still open variables of their own. Returns the constraints for z ∈ K*."""
    import cvxpy as cp

    constraints = []
    if len(rows := np.flatnonzero(z.is_open[: cones.zero])):
        z.put(rows, cp.Variable(len(rows), name="nu"))
    if len(rows := np.flatnonzero(z.is_open[: cones.flat])):
        constraints.append(z.put(rows, cp.Variable(len(rows), name="lambda")) >= 0)
    for kind, table in cones.tables:
        if kind == "psd":
            constraints += [_semidefinite(z, rows) for rows in table]
            continue
        u = z.put(table.ravel(), cp.Variable(table.shape[::-1], name=f"{kind}_{table.shape[1]}"))
        if kind == "soc":
            constraints.append(cp.SOC(u[0], u[1:], axis=0))
        elif kind == "exp":
            constraints.append(cp.ExpCone(-u[1], -u[0], np.e * u[2]))
        else:
            a = np.array(cones.p3d)
            constraints.append(cp.PowCone3D(u[0] / a, u[1] / (1 - a), u[2], a))
    return constraints


def _semidefinite(z: Blocks, rows: Indices) -> cp.Constraint:
    import cvxpy as cp

    side, i, j, factors = triangle(len(rows))
    matrix = cp.Variable((side, side), symmetric=True, name=f"psd_{rows[0]}")
    z.put(rows, cp.multiply(factors, matrix[i, j]))
    return matrix >> 0


def _read(z: Blocks, place: Placement) -> cp.Expression:
    import cvxpy as cp

    sizes = [int(np.prod(shape)) for shape in place.shapes]
    parts = [
        cp.reshape(reduce(add, z.times(place.from_z[end - size : end])), shape, order="F")
        for shape, size, end in zip(place.shapes, sizes, np.cumsum(sizes), strict=True)
    ]
    return parts[0] if len(parts) == 1 else parts


def _column_groups(compiled: Compiled) -> list[tuple[str, Indices]]:
    """Each of the user's variables, and then all that CVXPY added."""
    owners = compiled.owners
    names = [variable.name() for variable in compiled.problem.variables()]
    return [(names[k] if k >= 0 else "auxiliary", np.flatnonzero(owners == k)) for k in dict.fromkeys(owners.tolist())]
