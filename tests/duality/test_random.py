"""The derived dual of a random convex program, held against the primal's own solution."""

import cvxpy as cp
import numpy as np
import pytest
from pytest import approx

from svmqp import dualize
from tests.duality.programs import Program, Thin

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")


def optimum(problem):
    # Clarabel's decomposition panics beside an infinite bound.
    return problem.solve("CLARABEL", ignore_dpp=True, chordal_decomposition_enable=False)


def priced(constraint, multiplier):
    """The constraint's term in the Lagrangian, with CVXPY's signs."""
    if isinstance(multiplier, list):
        return -sum(cp.vdot(z.value, part) for z, part in zip(multiplier, constraint.args, strict=True))
    assert multiplier.shape == constraint.shape
    if isinstance(constraint, cp.PSD | cp.NonNeg):
        return -cp.vdot(multiplier.value, constraint.args[0])
    if isinstance(constraint, cp.constraints.Equality):
        return cp.vdot(multiplier.value, constraint.expr)
    left, right = constraint.args
    right = np.minimum(right.value, 1e3) if right.is_constant() else right
    assert np.min(multiplier.value) >= -1e-6
    return cp.vdot(np.maximum(multiplier.value, 0), left - right)


@pytest.mark.parametrize(
    ("kind", "seed"), [(Program, seed) for seed in range(50)] + [(Thin, seed) for seed in range(50)]
)
def test_strong_duality_recovery_and_multipliers(kind, seed):
    program = kind(seed)
    primal = program.problem
    dual = dualize(primal)
    program.change_parameters()
    best = optimum(primal)
    assert optimum(dual.cvxpy) == approx(best, rel=1e-5, abs=1e-5)
    if primal.status == "infeasible":
        return
    for variable, formula in dual.recovery.items():
        assert formula.shape == variable.shape and formula.value == approx(variable.value, abs=5e-3)
    for variable in set(primal.variables()).intersection(dual._prices):
        constraint, factor = dual._prices[variable]
        assert factor * np.asarray(constraint.dual_value) == approx(variable.value, abs=5e-3)

    # Multipliers need not be unique. They are right if the Lagrangian's minimum at them is the optimum.
    sense = 1 if isinstance(primal.objective, cp.Minimize) else -1
    terms = (priced(constraint, dual.multipliers[constraint]) for constraint in primal.constraints)
    nearby = [cp.abs(variable - variable.value) <= 1 for variable in primal.variables()]
    lagrangian = cp.Problem(cp.Minimize(sum(terms, sense * primal.objective.expr)), nearby)
    assert sense * optimum(lagrangian) == approx(best, rel=1e-3, abs=1e-3)
