"""The certificate of a cone program, from its data alone.

Each residual is divided by the terms that were summed in its own row or column, never by a norm of the
whole. So no choice of units can hide it, and it is the relative change in the data that would cancel it.
"""

from __future__ import annotations

import numpy as np

from svmqp.cones.program import ConeProgram, Pair, nonzero
from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Floats
from svmqp.qp.certificate import CONDITIONS, ROUNDING_LIMIT, TOLERANCE, Certificate, Violation

BASIS = "cone program"
# Residuals this small are what a long float64 sum leaves, and no refinement lowers them.
SETTLED = 16 * ROUNDING


def judge_cone(program: ConeProgram, pair: Pair) -> Certificate:
    """The certificate of a pair, for the minimisation."""
    if not pair.is_finite:
        unknown = dict.fromkeys(("gap", "rounding", *CONDITIONS), np.inf)
        return Certificate(False, np.inf, -np.inf, basis=BASIS, **unknown)  # type: ignore[arg-type]
    x, z, cones = pair.x, pair.z, program.cones
    slack, gradient = program.slack(x), program.gradient(pair)
    row_terms, column_terms = program.slack_terms(x), program.gradient_terms(pair)
    unit_slack, unit_z = slack / nonzero(row_terms), z / nonzero(cones.largest(np.abs(z)))
    outside = np.abs(cones.project_dual(-unit_slack))
    residuals = {
        "stationarity": _worst(gradient / nonzero(column_terms)),
        "primal_feasibility": _worst(outside),
        "dual_feasibility": _worst(unit_z - cones.project_dual(unit_z)),
        "complementarity": _worst((unit_z - cones.project_dual(unit_z - unit_slack)) * (unit_z != 0)),
    }
    # The objectives differ by zᵀs + xᵀ(gradient). Summing sizes lets no error cancel another.
    gap = np.abs(cones.sums(z * slack)).sum() + np.abs(z) @ (outside * row_terms) + np.abs(x) @ np.abs(gradient)
    curvature = program.P.diagonal()
    reach = _reach(program, row_terms, column_terms)
    square = curvature @ reach**2 / 2
    gap += max(residuals["stationarity"], residuals["primal_feasibility"]) ** 2 * square

    objective = program.objective(x)
    scale = max(abs(objective), abs(objective - program.offset), x @ (program.P @ x) / 2)
    scale = scale or ROUNDING * square or np.finfo(float).tiny  # an objective of exactly 0 has no size of its own
    first_order = np.abs(z) @ row_terms + np.abs(x) @ column_terms
    gap_noise = (ROUNDING * first_order + ROUNDING**2 * square) / scale if gap else 0.0
    rounding = float(max(gap_noise, ROUNDING))
    violations = tuple(Violation(name, (), size) for name, size in residuals.items() if not size <= TOLERANCE)
    return Certificate(
        optimal=bool(not violations and gap / scale <= max(TOLERANCE, gap_noise) and rounding <= ROUNDING_LIMIT),
        primal_objective=objective,
        dual_objective=float(objective - gap),
        gap=float(gap / scale),
        rounding=rounding,
        violations=violations,
        basis=BASIS,
        **residuals,  # type: ignore[arg-type]
    )


def _worst(residuals: Floats) -> float:
    return float(np.abs(residuals).max(initial=0))


def _reach(program: ConeProgram, row_terms: Floats, column_terms: Floats) -> Floats:
    """How far each variable of the quadratic term moves for a unit relative residual.

    It is set by its own column, as w is by w = Σαyx in a primal, or by an equation, as in a dual. Data far
    from the origin makes those sums cancel, and then a tiny residual can stand for a wholly different w.
    """
    curvature = program.P.diagonal()
    reach: Floats = np.where(curvature > 0, column_terms / nonzero(curvature), 0)
    curved = np.flatnonzero(curvature > 0)
    equations = program.absolute.A[: program.cones.zero][:, curved].tocsr()
    equations.eliminate_zeros()
    rows = np.flatnonzero(np.diff(equations.indptr) == 1)
    entries = equations.indptr[rows]
    np.maximum.at(reach, curved[equations.indices[entries]], row_terms[rows] / equations.data[entries])
    return reach


def proves_infeasible(program: ConeProgram, z: Floats) -> bool:
    """Farkas: z in the dual cone with Aᵀz = 0 and bᵀz < 0 adds the constraints up to 0 ≤ bᵀz."""
    falls = program.b @ z < -TOLERANCE * (program.absolute.b @ np.abs(z))
    return bool(falls) and _is_ray(program, Pair(0 * program.c, z))


def proves_unbounded(program: ConeProgram, x: Floats) -> bool:
    """A direction that keeps every constraint, meets no curvature, and lowers the objective."""
    falls = program.c @ x < -TOLERANCE * (program.absolute.c @ np.abs(x))
    is_straight = (np.abs(program.P @ x) <= SETTLED * (program.absolute.P @ np.abs(x))).all()
    return bool(falls and is_straight) and _is_ray(program, Pair(x, 0 * program.b))


def _is_ray(program: ConeProgram, ray: Pair) -> bool:
    return worst_residual(judge_cone(program.homogeneous(), ray)) <= SETTLED


def worst_residual(certificate: Certificate) -> float:
    return float(np.max([getattr(certificate, name) for name in CONDITIONS]))
