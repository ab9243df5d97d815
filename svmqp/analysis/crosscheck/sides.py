"""The two sides of a duality check, in numbers: the primal's `Lagrangian`, and a `LinkedDual`.

Both are functions of z, the multipliers of the primal's linked rows, and for a right dual they are the same function.
They are made from compiled cone programs, and owe nothing to the symbolic dual, which they test.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from svmqp.cones.compiling import Compiled, compile_convex, placements
from svmqp.cones.product import Cones, triangle
from svmqp.cones.program import ConeProgram
from svmqp.inputs import Floats, Indices, Mask, Matrix

if TYPE_CHECKING:
    import cvxpy as cp

# A coefficient that cancels to this share of its terms is a zero that a solver's tolerance has blurred.
CANCELLED = 1e-8


@dataclass(frozen=True, eq=False)
class Lagrangian:
    """L(x, z) = ½xᵀPx + cᵀx − zᵀ(b − Ax), with the `linked` rows priced by z, and the others kept as constraints."""

    primal: ConeProgram
    linked: Mask

    @cached_property
    def priced(self) -> ConeProgram:
        return self.primal.among(self.linked)

    @cached_property
    def kept(self) -> ConeProgram:
        return self.primal.among(~self.linked)

    @property
    def linear_terms(self) -> Matrix:
        """For each variable without curvature, how its coefficient depends on z."""
        return sparse.csr_array(self.priced.A.T)[np.flatnonzero(self.primal.P.diagonal() == 0)]

    def coefficient_terms(self, z: Floats) -> Floats:
        """The size of the terms that are summed in each variable's coefficient."""
        return np.asarray(self.priced.absolute.c + np.abs(z) @ self.priced.absolute.A)

    def domain(self) -> LinkedDual:
        """Where the dual function is finite: Px + c + Aᵀz = 0 for some x, and some z ∈ K* in the kept rows."""
        import cvxpy as cp

        program = self.primal
        z = Blocks(len(program.b))
        constraints = fill_dual_cone(z, program.cones)
        curved = np.flatnonzero(program.P.diagonal())
        slopes = [program.P[:, curved] @ cp.Variable(len(curved))] if len(curved) else []
        constraints.append(sum(z.times(program.A.T) + slopes, cp.Constant(program.c)) == 0)
        linked = sum(z.times(sparse.eye_array(len(program.b), format="csr")[np.flatnonzero(self.linked)]))
        return LinkedDual.of(cp.Problem(cp.Minimize(0), constraints), linked)

    def at(self, z: Floats) -> ConeProgram:
        """The program whose minimum is the dual function at z."""
        c = self.primal.c + z @ self.priced.A
        is_zero = (np.abs(c) <= CANCELLED * self.coefficient_terms(z)) & (self.primal.P.diagonal() == 0)
        return replace(self.kept, c=np.where(is_zero, 0, c), offset=float(self.primal.offset - z @ self.priced.b))


@dataclass(frozen=True, eq=False)
class LinkedDual:
    """A dual, minimised as CVXPY would, in variables v that stand for the multipliers z = Mv + m."""

    compiled: Compiled
    is_own: Mask
    M: Matrix
    m: Floats

    @classmethod
    def of(cls, problem: cp.Problem, z: cp.Expression) -> LinkedDual:
        """`z` is an affine CVXPY vector. It is compiled as one more constraint, whose rows are then taken out."""
        import cvxpy as cp

        tie = z == 0
        compiled = compile_convex(cp.Problem(problem.objective, [*problem.constraints, tie]), "the dual")
        place = placements(compiled)[tie]
        program = compiled.program
        is_own = ~np.isin(np.arange(len(program.b)), place.rows)
        return cls(compiled, is_own, sparse.csr_array(place.from_z @ program.A), -(place.from_z @ program.b))

    @cached_property
    def program(self) -> ConeProgram:
        return self.compiled.program.among(self.is_own)

    def z(self, v: Floats) -> Floats:
        return np.asarray(self.M @ v[: self.M.shape[1]] + self.m)

    @property
    def normals(self) -> Matrix:
        """For each inequality, the direction of z that leads across it."""
        cones = self.program.cones
        return sparse.csr_array(self.program.A.tocsr()[cones.zero : cones.flat] @ self.M.T)

    def feasible_set(self) -> ConeProgram:
        return self.program.feasible_set()

    def nearest(self, z: Floats, units: Floats) -> ConeProgram:
        """min ½‖Mv + m − z‖² over the feasible set, with each entry in its unit. The largest slope is at most 1."""
        weights = 1 / (units**2 * max(1, np.abs(z / units).max()))
        P, c = self.M.T @ sparse.diags_array(weights) @ self.M, ((self.m - z) * weights) @ self.M
        return replace(self.program, P=P, c=c, offset=0.0)

    def at(self, z: Floats) -> ConeProgram:
        """The dual with its multipliers fixed, which leaves only its auxiliary variables to choose."""
        return self.program.with_equations(self.M, z - self.m)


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

    def dot(self, vector: Floats) -> list[cp.Expression]:
        return [vector[places] @ expression for places, expression in self._blocks if vector[places].any()]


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
