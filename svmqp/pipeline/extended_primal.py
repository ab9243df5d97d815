"""The dual's point, from a cone program's answer to the primal. CVXPY reports the multipliers of constraints only."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import MulExpression
from scipy import sparse

from svmqp.cones.answering import ConicAnswer
from svmqp.cones.certificate import worst_residual
from svmqp.cones.compiling import ConicRun
from svmqp.cones.expressions import as_meant, parts_of, with_args
from svmqp.duality.affine import Misfit, split
from svmqp.duality.dual import lagrange_dual
from svmqp.duality.reading import Reading
from svmqp.duality.stacking import Stacking
from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Floats
from svmqp.pipeline.extended_solution import Rows
from svmqp.pipeline.members import PrimalRows
from svmqp.problems.formulation import Primal
from svmqp.qp.certificate import TOLERANCE

if TYPE_CHECKING:
    from svmqp.cones.expressions import Part


def with_losses_tied(primal: Primal, name: str) -> cp.Problem:
    """Each loss(u) of the rows becomes loss(v) with u = v, whose multiplier is the term's."""
    program = primal.cvxpy
    as_meant(program, name)
    ties = []

    def holds_rows(part: Part) -> bool:
        return (
            type(part) is MulExpression and part.ndim > 0 and not set(part.variables()).isdisjoint(primal.w.variables())
        )

    def tied(part: Part, is_argument: bool = False) -> Part:
        if is_argument and part.is_affine() and any(map(holds_rows, parts_of(part))):
            ties.append(part == cp.Variable(part.shape))
            return ties[-1].args[1]
        is_curved = isinstance(part, cp.Expression) and not isinstance(part, AffAtom)
        return with_args(part, [tied(arg, is_curved) for arg in part.args])

    objective = tied(Stacking(cp.Problem(program.objective)).problem.objective)
    result = cp.Problem(objective, [*map(tied, program.constraints), *ties])
    return result if ties and primal.w.size == primal.problem.features.shape[1] and result.is_dcp() else program


def primal_rows(primal: Primal, found: ConicAnswer) -> Rows:
    run, program = found.final, found.compiled.problem
    why = "the solver found no point"
    if run.variables:
        # An added constraint that does not bind leaves each α's range as it was.
        idle = {each.id for each in primal.added_constraints if not run._binds(each)}
        idle -= {getattr(part, "id", None) for part in primal.parts.values()}
        binding = [each for each in program.constraints if each.id not in idle]
        why = "the primal's dual cannot be read"
        with suppress(Misfit):
            reading = Reading(lagrange_dual(cp.Problem(program.objective, binding)), primal.problem.features)
            z = _point(reading, binding, run)
            return PrimalRows(primal, reading, run, z, np.clip(worst_residual(found.certificate), ROUNDING, TOLERANCE))
    rows = Rows(primal, run, primal._read(run))
    rows.lacking = dict.fromkeys(("alpha", "slack", "support", "categories"), why)
    return rows


def _point(reading: Reading, constraints: list[cp.Constraint], run: ConicRun) -> Floats:
    """The z at which the constraints have these multipliers. It is NaN where they do not say."""
    maps = [sparse.csr_array((0, reading.size + 1))]
    values: list[Floats] = [np.zeros(0)]
    for constraint in constraints:
        found = reading.dual.multipliers[constraint]
        for multiplier, value in zip(
            found if isinstance(found, list) else [found], run._multiplier_parts(constraint), strict=False
        ):
            if multiplier.is_affine() and multiplier.size == value.size:
                maps.append(reading.map(multiplier).rest)
                values.append(value.ravel("F"))
    A, a = split(sparse.vstack(maps, "csr"))
    counts = np.diff(A.indptr)
    z = np.full(reading.size, np.nan)
    # Of multipliers that are known only by their sum, the first takes it all.
    for is_wanted in (counts == 1, counts > 1):
        is_used = is_wanted & (a == 0) & (abs(A) @ ~np.isnan(z) == 0)
        first = A.indptr[:-1][is_used]
        z[A[is_used].indices] = 0
        z[A.indices[first]] = np.concatenate(values)[is_used] / A.data[first]
    return z
