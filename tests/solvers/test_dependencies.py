"""Behaviour of CVXPY and its solvers that the conic route relies on."""

import cvxpy as cp
import numpy as np
import pytest

from svmqp import HardMargin, SoftMargin
from svmqp.cones.compiling import CONIC_SOLVERS, run_conic
from svmqp.runtime import Budget
from tests.routes import THREE, XOR

pytestmark = pytest.mark.parametrize("solver", CONIC_SOLVERS)


def test_multiplier_of_the_balance_is_plus_b(solver):
    dual = HardMargin(*THREE).dual()
    assert run_conic(dual.cvxpy, solver, Budget()).multiplier(dual.balance) == pytest.approx(-2, abs=1e-5)


def test_non_separable_data_is_a_status_and_not_an_exception(solver):
    problem = HardMargin(*XOR)
    assert run_conic(problem.primal().cvxpy, solver, Budget()).status == "infeasible"
    assert run_conic(problem.dual().cvxpy, solver, Budget()).status == "unbounded"


def test_a_run_leaves_the_users_problem_untouched(solver):
    primal = SoftMargin(*THREE).primal()
    assert run_conic(primal.cvxpy, solver, Budget()).objective == pytest.approx(0.25)
    assert primal.cvxpy.status is None and primal.w.value is None


def test_psd_wrap_skips_cvxpys_own_test(solver):
    x, K = cp.Variable(2), np.array([[1, 1], [1, 1 - 1e-7]])
    assert not cp.quad_form(x, K).is_convex()
    program = cp.Problem(cp.Minimize(cp.quad_form(x, cp.psd_wrap(K))), [x == 1])
    assert run_conic(program, solver, Budget()).objective == pytest.approx(4)
