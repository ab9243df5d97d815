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
from svmqp.inputs import Floats, Mask, Matrix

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

    @cached_property
    def domain(self) -> LinkedDual:
        """Where the dual function is finite: Px + c + Aᵀz = 0 for some x, and some z ∈ K* in the kept rows."""
        import cvxpy as cp

        program = self.primal
        z = cp.Variable(len(program.b))
        curved = np.flatnonzero(program.P.diagonal())
        slope = program.P[:, curved] @ cp.Variable(len(curved)) if len(curved) else 0
        constraints = [slope + program.c + program.A.T @ z == 0, *in_dual_cone(z, program.cones)]
        return LinkedDual.of(cp.Problem(cp.Minimize(0), constraints), z[self.linked])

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


def in_dual_cone(z: cp.Expression, cones: Cones) -> list[cp.Constraint]:
    import cvxpy as cp

    constraints = [z[cones.zero : cones.flat] >= 0] if cones.nonneg else []
    for kind, table in cones.tables:
        u = z[table.T]
        if kind == "soc":
            constraints.append(cp.SOC(u[0], u[1:], axis=0))
        elif kind == "exp":
            constraints.append(cp.ExpCone(-u[1], -u[0], np.e * u[2]))
        elif kind == "p3d":
            a = np.array(cones.p3d)
            constraints.append(cp.PowCone3D(u[0] / a, u[1] / (1 - a), u[2], a))
        else:
            side, i, j, factors = triangle(table.shape[1])
            constraints += [
                z[rows] == cp.multiply(factors, cp.Variable((side, side), PSD=True)[i, j]) for rows in table
            ]
    return constraints
