"""The two sides of a duality check, as cone programs: a primal's Lagrangian, and a dual with its multipliers.

Both are functions of z, the multipliers of the primal's linked rows. For a right dual they are the same function.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from svmqp.cones.compiling import Compiled
from svmqp.cones.multipliers import placements
from svmqp.cones.program import ConeProgram
from svmqp.inputs import Floats, Mask, Matrix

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
    def of(cls, problem: Any, z: Any) -> LinkedDual:
        """`z` is an affine CVXPY vector. It is compiled as one more constraint, whose rows are then taken out."""
        import cvxpy as cp

        tie = z == 0
        compiled = Compiled(cp.Problem(problem.objective, [*problem.constraints, tie]))
        place, program = placements(compiled)[tie], compiled.program
        is_own = ~np.isin(np.arange(len(program.b)), place.rows)
        return cls(compiled, is_own, sparse.csr_array(place.from_z @ program.A), -(place.from_z @ program.b))

    @cached_property
    def program(self) -> ConeProgram:
        return self.compiled.program.among(self.is_own)

    def signed(self, signs: Floats) -> LinkedDual:
        return replace(self, M=sparse.diags_array(signs) @ self.M, m=signs * self.m)

    def z(self, v: Floats) -> Floats:
        return np.asarray(self.M @ v[: self.M.shape[1]] + self.m)

    @property
    def normals(self) -> Matrix:
        """For each inequality, the direction of z that leads across it."""
        cones = self.program.cones
        return sparse.csr_array(self.program.A.tocsr()[cones.zero : cones.flat] @ self.M.T)

    def feasible_set(self) -> ConeProgram:
        """With nothing to minimise, an interior-point method ends well inside the set."""
        return replace(self.program, P=sparse.csc_array(self.program.P.shape), c=0 * self.program.c, offset=0.0)

    def nearest(self, z: Floats, units: Floats) -> ConeProgram:
        """min ½‖Mv + m − z‖² over the feasible set, with each entry in its unit. The largest slope is at most 1."""
        weights = 1 / (units**2 * max(1, np.abs(z / units).max()))
        P, c = self.M.T @ sparse.diags_array(weights) @ self.M, ((self.m - z) * weights) @ self.M
        return replace(self.program, P=P, c=c, offset=0.0)

    def at(self, z: Floats) -> ConeProgram:
        """The dual with its multipliers fixed, which leaves only its auxiliary variables to choose."""
        return self.program.with_rows(self.M, z - self.m, are_equations=True)

    def distance(self, z: Floats, units: Floats) -> ConeProgram:
        """min t over the feasible set, with |Mv + m − z| ≤ t · units. Those rows follow the equations."""
        program, count = self.program, len(self.program.c) + 1
        A = sparse.hstack([program.A, sparse.csc_array((len(program.b), 1))])
        widened = ConeProgram(
            sparse.csc_array((count, count)), np.eye(1, count, count - 1)[0], 0, A, program.b, program.cones
        )
        rows = sparse.hstack([sparse.vstack([self.M, -self.M]), -np.tile(units, 2)[:, None]])
        return widened.with_rows(rows, np.concatenate([z - self.m, self.m - z]), are_equations=False)
