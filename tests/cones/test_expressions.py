"""What CVXPY would alter is solved as it was meant, or refused by name."""

import contextlib

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.transforms import indicator, suppfunc
from cvxpy.transforms.partial_optimize import partial_optimize
from pytest import approx
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_wine

from svmqp import InputError, NotCertifiedError, cross_check, dualize, solve
from svmqp.cones import compiling
from svmqp.cones.expressions import miss

SADDLE = np.array([[1.0, 2], [2, 1]])


def optimum(objective, *constraints):
    return solve(cp.Problem(objective, list(constraints))).objective


@pytest.mark.parametrize("wrap", [cp.psd_wrap, lambda M: cp.psd_wrap(sparse.csr_array(M))])
def test_quad_form_reads_the_symmetric_part_of_its_matrix(wrap):
    x = cp.Variable(2)
    form = cp.quad_form(x, wrap(np.array([[2.0, 2], [0, 2]])))
    # At x = (t, t) the form is 6t².
    assert optimum(cp.Minimize(form - cp.sum(x))) == approx(-1 / 6, rel=1e-12)
    assert optimum(cp.Maximize(cp.sum(x)), form <= 6) == approx(2, rel=1e-12)


def test_a_slightly_unsymmetric_matrix_moves_the_optimum():
    x, skew = cp.Variable(2), 5e-6
    form = cp.quad_form(x, np.array([[2, 1 + skew], [1, 2]]))
    assert optimum(cp.Minimize(form - cp.sum(x))) == approx(-1 / (6 + skew), rel=1e-12)


@pytest.mark.parametrize("size", [1e-30, 1e-11, 1e11])
def test_an_indefinite_matrix_is_refused_at_any_size(size):
    x, y = cp.Variable(2), cp.Variable(40)
    scattered = sparse.block_diag([SADDLE, sparse.eye_array(38)], format="csr")
    for form in (cp.quad_form(x, size * SADDLE), cp.quad_form(y, cp.psd_wrap(size * scattered))):
        for objective, bound in [(form / size, []), (0, [form <= size])]:
            with pytest.raises(InputError, match="eigenvalues of both signs"):
                optimum(cp.Minimize(objective), cp.abs(x) <= 1, *bound)


def test_a_sparse_singular_matrix_is_semidefinite():
    x, steps = cp.Variable(50), sparse.csr_array(np.diff(np.eye(50), axis=0))
    # 49 equal steps lead from 0 to 7.
    assert optimum(cp.Minimize(cp.quad_form(x, steps.T @ steps)), x[0] == 0, x[-1] == 7) == approx(1)


def test_a_textbook_dual_on_unscaled_data_is_concave():
    X, classes = (part[::4] for part in load_wine(return_X_y=True))
    y = np.where(classes == 1, 1.0, -1.0)
    Z, alpha = y[:, None] * X, cp.Variable(len(y))
    w, b, slack = cp.Variable(13), cp.Variable(), cp.Variable(len(y))
    margin = Z @ w + y * b >= 1 - slack
    primal = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(slack)), [margin, slack >= 0])
    value = cp.sum(alpha) - cp.quad_form(alpha, Z @ Z.T) / 2
    dual = cp.Problem(cp.Maximize(value), [y @ alpha == 0, alpha >= 0, alpha <= 1])
    assert cross_check(primal, dual=dual, multipliers={margin: alpha}).verdict == "agree"


@pytest.mark.parametrize(
    "matrix", [np.diag([1e10, 1]), np.cov(load_breast_cancer().data.T)], ids=["diagonal", "cancer"]
)
def test_an_ellipsoid_keeps_its_long_axes(matrix):
    w, ones = cp.Variable(len(matrix)), np.ones(len(matrix))
    expected = np.sqrt(ones @ np.linalg.solve(matrix, ones))
    assert optimum(cp.Maximize(cp.sum(w)), cp.quad_form(w, matrix) <= 1) == approx(expected, rel=1e-8)
    assert optimum(cp.Maximize(cp.sum(w)), cp.quad_form(w, -matrix) >= -1) == approx(expected, rel=1e-8)


def test_a_ray_that_breaks_the_constraint_as_written_proves_nothing(monkeypatch):
    # Left to itself, CVXPY drops the second pivot.
    monkeypatch.setattr(compiling, "as_meant", lambda problem, name: problem)
    w = cp.Variable(2)
    with pytest.raises(NotCertifiedError):
        optimum(cp.Maximize(cp.sum(w)), cp.quad_form(w, np.diag([1e10, 1])) <= 1)


def test_an_infeasible_problem_with_a_ray_is_not_called_unbounded():
    x = cp.Variable(2)
    with pytest.raises(InputError, match="infeasible"):
        optimum(cp.Maximize(1e6 * x[0]), x[1] >= 1e-3, x[1] <= 0)
    with pytest.raises(InputError, match="unbounded"):
        optimum(cp.Maximize(x[0]), cp.log(x[1]) >= 1, cp.quad_form(x, np.diag([0, 1])) <= 9)


def test_exponents_are_not_rounded():
    t, x, p = cp.Variable(), cp.Variable(2), 1.0004
    assert optimum(cp.Maximize(t), cp.power(t, p) <= 0.001) == approx(0.001 ** (1 / p), rel=1e-9)
    assert optimum(cp.Maximize(cp.sum(x)), cp.pnorm(x, p) <= 1) == approx(2 ** (1 - 1 / p), rel=1e-9)
    shares = np.array([1, p]) / (1 + p)
    expected = np.prod((shares / [1, 100]) ** shares)
    assert optimum(cp.Maximize(cp.geo_mean(x, [1, p])), x[0] + 100 * x[1] <= 1) == approx(expected, rel=1e-9)


def test_infinity_bounds_an_inequality_and_no_curved_cone():
    x = cp.Variable(2)
    assert optimum(cp.Maximize(cp.sum(x)), cp.norm(x) <= np.inf, x <= 5) == approx(10)
    for cone in (cp.SOC(cp.Constant(np.inf), x), cp.ExpCone(x[0], x[1], cp.Constant(np.inf))):
        with pytest.raises(InputError, match="infinity"):
            optimum(cp.Maximize(cp.sum(x)), cone, x <= 5)


def test_what_cannot_be_evaluated_is_refused_by_name():
    x, s = cp.Variable(), cp.Variable(nonneg=True)
    y = cp.Variable(1)
    for term, name in [
        (cp.perspective(cp.square(x), s), "cp.perspective"),
        (indicator([x >= 1]), "indicator"),
        (partial_optimize(cp.Problem(cp.Minimize(cp.abs(x - s))), [s]), "partial_optimize"),
        (suppfunc(y, [cp.abs(y) <= 1])(cp.hstack([x])), "support function"),
    ]:
        for function in (solve, dualize, cross_check):
            with pytest.raises(InputError, match=name):
                function(cp.Problem(cp.Minimize(term + x**2), [s <= 1]))


# In (u, v, t), with a point on each one's boundary. A lower t leaves the cone.
CONES = {
    "second-order": (lambda x: cp.SOC(x[2], x[:2]), [3, 4, 5]),
    "by row": (lambda x: cp.SOC(cp.hstack([x[2], 2 * x[2]]), cp.vstack([x[:2], [0, 9]]), axis=1), [3, 4, 5]),
    "rotated": (lambda x: cp.RSOC(x[2], x[0], x[1:2]), [2, 4, 4]),
    "exponential": (lambda x: cp.ExpCone(*x), [4, 2, 2 * np.exp(2)]),
    "power": (lambda x: cp.PowCone3D(x[2], x[0], x[1], 1 / 3), [27, -18, 8]),
    "wide power": (lambda x: cp.PowConeND(x[::2], x[1], np.array([2 / 3, 1 / 3])), [27, 18, 8]),
    "semidefinite": (lambda x: cp.bmat([[x[0], 2 * x[1]], [0, x[2]]]) >> 0, [2, 4, 8]),
    "beside a huge constant": (lambda x: cp.diag(cp.hstack([1e20, x[2] - x[0]])) >> 0, [1, 0, 1]),
}


@pytest.mark.parametrize("kind", CONES)
@pytest.mark.parametrize(("change", "holds"), [(1, True), (-1e-12, True), (-1e-7, False), (-2, False)])
def test_a_cone_is_evaluated_by_its_definition(kind, change, holds):
    x, (cone, point) = cp.Variable(3), CONES[kind]
    problem = cp.Problem(cp.Minimize(0), [cone(x)])
    assert (miss(problem, {x.id: np.multiply(point, [1, 1, 1 + change])}) <= 1e-9) == holds


@pytest.mark.parametrize("kind", CONES)
def test_a_cone_that_was_lost_in_compiling_passes_neither_an_answer_nor_a_ray(kind, monkeypatch):
    x, (cone, point) = cp.Variable(3), CONES[kind]
    constraints = [cone(x), x[:2] == point[:2]]
    if kind != "beside a huge constant":
        assert optimum(cp.Minimize(x[2]), *constraints) == approx(point[2])
    monkeypatch.setattr(compiling, "as_meant", lambda problem, _: cp.Problem(problem.objective, constraints[1:]))
    for objective in (x[2], x[2] ** 2):
        with pytest.raises(NotCertifiedError):
            optimum(cp.Minimize(objective), *constraints)


def test_a_cone_whose_interior_is_lost_in_rounding_certifies_no_objective_of_zero():
    x = cp.Variable(1)
    # It says x² ≤ 1. CVXPY writes it with the sum and the difference of the two constants, which are the same float.
    with contextlib.suppress(NotCertifiedError):
        assert optimum(cp.Maximize(x[0]), cp.RSOC(cp.Constant(1e9), cp.Constant(0.5e-9), x)) == approx(1)
    assert optimum(cp.Minimize(x[0]), cp.SOC(cp.Constant(5.0), cp.hstack([x - 4, 3]))) == approx(0, abs=1e-12)


def test_an_atom_with_no_value_at_the_answer_is_not_certified():
    w, u = cp.Variable(2), cp.Variable(2, nonneg=True)
    # The infimum has u = (1, 0), where the matrix has no inverse.
    with pytest.raises(NotCertifiedError):
        optimum(cp.Minimize(cp.matrix_frac(w, cp.diag(u))), cp.sum(u) == 1, w[0] >= 1, w[1] == 0)
