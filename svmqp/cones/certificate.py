"""The certificate of a cone program, from its data alone.

For  min ½xᵀPx + cᵀx  subject to  s = b − Ax ∈ K,  a pair (x, z) is optimal when

    g = Px + c + Aᵀz = 0,    s ∈ K,    z ∈ K*,    zᵀs = 0.

Each residual is divided by the terms that were summed in its own row or column, never by a norm of the
whole. So no choice of units can hide it, and it is the relative change in the data that would cancel it.
"""

from __future__ import annotations

import numpy as np

from svmqp.cones.program import ConeProgram, Pair, nonzero
from svmqp.cones.terms import SETTLED, Terms
from svmqp.inputs import Floats
from svmqp.qp.certificate import CONDITIONS, ROUNDING_LIMIT, TOLERANCE, Certificate, Violation

BASIS = "cone program"


def judge_cone(program: ConeProgram, pair: Pair) -> Certificate:
    """The certificate of a pair, for the minimisation."""
    return judge(Terms(program, pair)) if pair.is_finite else Certificate.of_nothing(BASIS)


def judge(terms: Terms) -> Certificate:
    in_rows, in_columns = _primal_feasibility(terms), _stationarity(terms)
    residuals = {
        "stationarity": _worst(in_columns),
        "primal_feasibility": _worst(in_rows),
        "dual_feasibility": _worst(_dual_feasibility(terms)),
        "complementarity": _worst(_complementarity(terms)),
    }
    violations = tuple(Violation(name, (), size) for name, size in residuals.items() if not size <= TOLERANCE)
    shares = _gap_shares(terms, np.abs(np.concatenate([in_rows, in_columns])))
    gap, gap_rounding = terms.relative(shares), terms.relative(terms.rounding_shares) if shares.any() else 0.0
    objective, noise = (terms.program.objective(terms.pair.x), 0.0) if violations else terms.optimal_value
    rounding = max(gap_rounding, terms.cancellation, noise / terms.objective_size)
    return Certificate(
        optimal=not violations and gap <= max(TOLERANCE, gap_rounding) and rounding <= ROUNDING_LIMIT,
        primal_objective=objective,
        dual_objective=float(objective - shares.sum()),
        gap=gap,
        rounding=rounding,
        violations=violations,
        basis=BASIS,
        **residuals,  # type: ignore[arg-type]
    )


def _stationarity(terms: Terms) -> Floats:
    """Px + c + Aᵀz = 0."""
    return terms.gradient / nonzero(terms.column_scale)


def _primal_feasibility(terms: Terms) -> Floats:
    """s ∈ K. By Moreau's identity, the part of s outside K is minus the projection of −s on K*."""
    return terms.program.cones.project_dual(-terms.unit_slack)


def _dual_feasibility(terms: Terms) -> Floats:
    """z ∈ K*."""
    return terms.unit_z - terms.program.cones.project_dual(terms.unit_z)


def _complementarity(terms: Terms) -> Floats:
    """z = Π(z − s), with Π the projection on K*. For an inequality this says that z or s is 0."""
    z = terms.unit_z
    return np.where(z != 0, z - terms.program.cones.project_dual(z - terms.unit_slack), 0)


def _gap_shares(terms: Terms, residuals: Floats) -> Floats:
    """The two objectives differ by zᵀs + xᵀg, and by what it would cost to bring s into K and to follow g along the
    curvature. This is each row's share and each column's, as sizes, so that none cancels another."""
    complementary = np.abs(terms.program.cones.means(terms.pair.z * terms.slack))
    in_rows = np.append(complementary, 0 * terms.pair.x)
    return np.asarray(terms.prices * residuals + in_rows + terms.second_order(terms.residuals))


def _worst(residuals: Floats) -> float:
    return float(np.abs(residuals).max(initial=0))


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
