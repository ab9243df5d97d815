"""A check of an answer against the user's own expressions.

CVXPY writes u² ≤ t as ‖(1 − t, 2u)‖ ≤ 1 + t, which loses a tiny t. An answer can then be optimal for
the cone program to the last digit, and still break the constraint that was written.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from svmqp.cones.program import nonzero
from svmqp.inputs import Floats
from svmqp.qp.certificate import ROUNDING_LIMIT, TOLERANCE, Certificate, Violation

# These divide by an argument, and are 0 where both are.
PERSPECTIVES = ("quad_over_lin", "rel_entr", "kl_div")


@np.errstate(all="ignore")
def held_to_expressions(certificate: Certificate, program: Any, values: dict[int, Any], value: float) -> Certificate:
    """The certificate, failed if `values` break a curved constraint of the CVXPY problem or miss its `value`."""
    import cvxpy as cp

    inequalities = (cp.constraints.Inequality, cp.constraints.NonNeg)
    for constraint in program.constraints:
        if isinstance(constraint, inequalities) and not constraint.expr.is_pwl():
            excess = -constraint.expr if isinstance(constraint, cp.constraints.NonNeg) else constraint.expr
            size = float(np.max(value_at(excess, values) / nonzero(_terms(excess, values))))
            if not size <= TOLERANCE:
                certificate = certificate.with_violation(Violation("primal_feasibility", (), size))
    objective = program.objective.expr
    if not objective.is_qpwa():
        error = np.abs(value_at(objective, values) - value)
        if not (size := float(np.max(error / nonzero(_terms(objective, values))))) <= TOLERANCE:
            certificate = certificate.with_violation(Violation("primal_feasibility", (), size))
    return certificate


def _terms(expression: Any, values: dict[int, Any]) -> Floats:
    """The expression's size: its value, and its response to a relative change of the variables."""
    value, rng = value_at(expression, values), np.random.default_rng(0)
    size = np.abs(value)
    for lowest in (1, -1):  # all entries alike, then each its own way
        moved = {key: x * (1 + ROUNDING_LIMIT * rng.uniform(lowest, 1, np.shape(x))) for key, x in values.items()}
        size = size + np.nan_to_num(np.abs(value_at(expression, moved) - value) / ROUNDING_LIMIT, posinf=0)
    return size


def value_at(expression: Any, values: dict[int, Any]) -> Floats:
    """The expression's value, without setting its variables, which other formulations share."""
    import cvxpy as cp

    def substituted(part: Any) -> Any:
        if isinstance(part, cp.Variable):
            return cp.Constant(values[part.id])
        if not part.args:
            return part
        copy = part.copy([substituted(arg) for arg in part.args])
        if part.is_atom_affine() or np.isfinite(copy.value).all():
            return copy
        # The certificate has bounded how far an argument can be outside its domain, as in entr(−1e-30).
        value = part.copy([cp.Constant(np.maximum(arg.value, 0)) for arg in copy.args]).value
        return cp.Constant(np.where(np.isfinite(value) | (type(part).__name__ not in PERSPECTIVES), value, 0))

    return np.asarray(substituted(expression).value, float)
