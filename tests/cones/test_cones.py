from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

from svmqp.cones.answering import answer
from svmqp.cones.certificate import judge, proves_no_optimum, variable_error
from svmqp.cones.expressions import miss
from svmqp.cones.product import Cones
from svmqp.cones.program import ConeProgram, Pair
from svmqp.cones.terms import Terms
from svmqp.runtime import Budget
from tests.routes import blobs

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # `solve` silences the unused branches


def smallest_eigenvalue(v):
    a, b, c, d, e, f = v / np.sqrt([1, 2, 1, 2, 2, 1])
    return np.linalg.eigvalsh([[a, b, d], [b, c, e], [d, e, f]])[0]


def in_exponential(x, y, z):
    return z - y * np.exp(x / y) if y > 1e-9 else min(-x, y, z)


def in_power(x, y, z):
    return min(x, y, (abs(x) + 1e-14) ** 0.3 * (abs(y) + 1e-14) ** 0.7 - abs(z))


# Each kind, its size, and functions that are ≥ 0 on the cone and on its dual.
KINDS = {
    "second-order": ({"soc": [4]}, 4, *[lambda v: v[0] - np.linalg.norm(v[1:])] * 2),
    "semidefinite": ({"psd": [3]}, 6, smallest_eigenvalue, smallest_eigenvalue),
    "exponential": ({"exp": 1}, 3, lambda v: in_exponential(*v), lambda v: in_exponential(-v[1], -v[0], np.e * v[2])),
    "power": ({"p3d": [0.3]}, 3, lambda v: in_power(*v), lambda v: in_power(*(v / [0.3, 0.7, 1]))),
}


@pytest.mark.parametrize("kind", KINDS)
def test_projection_is_moreaus_decomposition_and_has_the_stated_derivative(kind):
    counts, size, in_cone, in_dual = KINDS[kind]
    product = Cones(**{name: count * 200 for name, count in counts.items()})
    v, direction = np.random.default_rng(0).standard_normal((2, 200 * size))
    z = product.project_dual(v)
    assert min(map(in_dual, z.reshape(-1, size))) > -1e-6
    assert min(map(in_cone, (z - v).reshape(-1, size))) > -1e-6
    assert np.abs(product.means(z * (z - v))).max() < 1e-12
    difference = (product.project_dual(v + 1e-6 * direction) - product.project_dual(v - 1e-6 * direction)) / 2e-6
    assert product.derivative(v)[0] @ direction == pytest.approx(difference, abs=1e-6)


def judge_cone(given, pair):
    return judge(Terms(given, pair))


def program(curvature, c, A, b):
    P, A = sparse.csr_array([[float(curvature)]]), sparse.csr_array(np.array(A, float)[:, None])
    return ConeProgram(P, np.array([float(c)]), 0.0, A, np.array(b, float), Cones(nonneg=len(b)))


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
@pytest.mark.parametrize(
    ("x", "z", "broken"),
    [
        (1, [1, 0], None),
        (1, [1.001, 0], "stationarity"),
        (0.999, [0.999, 0], "primal_feasibility"),
        (2, [2, 0], "complementarity"),
        (3, [0, -3], "dual_feasibility"),
    ],
)
def test_certificate_names_the_broken_condition_in_any_units(unit, x, z, broken):
    between_one_and_three = program(1, 0, [-1, 1], [-unit, 3 * unit])
    certificate = judge_cone(between_one_and_three, Pair(unit * np.array([x], float), unit * np.array(z, float)))
    assert certificate.optimal == (broken is None)
    assert broken is None or broken in [violation.condition for violation in certificate.violations]


@pytest.mark.parametrize(("excess", "optimal"), [(1e-10, True), (1e-8, False)])
def test_gap_alone_can_fail_the_certificate(excess, optimal):
    # min t  subject to  t + u ≥ 1001,  u ≤ 1000. Beside 1000, t's excess is too small for any residual to see.
    A, b = sparse.csr_array([[-1.0, -1], [0, 1]]), np.array([-1001.0, 1000])
    far = ConeProgram(sparse.csr_array((2, 2)), np.array([1.0, 0]), 1e9, A, b, Cones(nonneg=2))
    certificate = judge_cone(far, Pair(np.array([1 + excess, 1000]), np.ones(2)))
    assert (certificate.optimal, certificate.violations) == (optimal, ())
    assert certificate.gap == pytest.approx(excess, rel=0.01)


def test_broken_constraint_without_a_multiplier_still_counts():
    # min t  subject to  t + u ≥ 10⁸ + 1,  u ≤ 10⁸,  t + u ≥ 10⁸ + 1.01. The pair ignores the last.
    A, b = sparse.csr_array([[-1.0, -1], [0, 1], [-1, -1]]), np.array([-1e8 - 1, 1e8, -1e8 - 1.01])
    far = ConeProgram(sparse.csr_array((2, 2)), np.array([1.0, 0]), 0.0, A, b, Cones(nonneg=3))
    assert not judge_cone(far, Pair(np.array([1, 1e8]), np.array([1.0, 1, 0]))).optimal


@pytest.mark.parametrize("regulariser", [cp.sum_squares, cp.norm1])
def test_huge_weights_loosen_nothing_for_the_other_rows(regulariser):
    X, y = blobs(20, 2)
    X[1], y[1], costs = X[0], -y[0], np.array([1e8] * 2 + [1] * 18)
    w, b = cp.Variable(2), cp.Variable()
    loss = costs @ cp.pos(1 - cp.multiply(y, X @ w + b))
    found = answer(cp.Problem(cp.Minimize(regulariser(w) + loss)), "clarabel", Budget())
    program = found.compiled.program
    assert found.certificate.optimal
    # The two heavy rows' terms in w's gradient cancel, and beside them a term of 0.001 is below any relative tolerance.
    tilted = replace(program, c=program.c + 1e-3 * (found.compiled.owners == 0))
    assert variable_error(Terms(tilted, found.found.pair), found.compiled.variables) > 1e-4


@pytest.mark.parametrize(
    ("wild", "error", "optimal"), [(2.0**28, 0, True), (2.0**28, 0.25, False), (2.0**40, 0, False)]
)
def test_huge_terms_that_cancel_hide_nothing_of_their_row(wild, error, optimal):
    # min u + v + t  subject to  u, v, t ≥ 1,  and  wild·(u − v) + t ≥ 1 + error,  at u = v = t = 1.
    A = -sparse.csr_array(np.vstack([np.eye(3)] * 3 + [[wild, -wild, 1]]))
    b, z = -np.append(np.ones(9), 1 + error), np.append(np.full(9, 1 / 3), 0)
    rows = ConeProgram(sparse.csr_array((3, 3)), np.ones(3), 0.0, A, b, Cones(nonneg=10))
    assert judge_cone(rows, Pair(np.ones(3), z)).optimal == optimal


def test_only_a_true_ray_is_a_proof():
    def proves_infeasible(given):
        return proves_no_optimum(given, Pair(np.zeros(1), np.ones(len(given.b))))

    def proves_unbounded(given):
        return proves_no_optimum(given, Pair(np.ones(1), np.zeros(1)))

    assert proves_infeasible(program(1, 0, [-1, 1], [-3, 1]))
    assert not proves_infeasible(program(1, 0, [-1, 1], [-1, 3]))
    assert not proves_infeasible(program(1, 0, [-1e-12], [-1]))
    assert proves_unbounded(program(0, -1, [-1], [0]))
    assert not proves_unbounded(program(1e-20, -1, [-1], [0]))
    assert not proves_unbounded(program(0, -1, [1e-20], [1]))


@pytest.mark.parametrize(("value", "holds"), [(1e-8, True), (2e-8, False)])
def test_tiny_terms_are_checked_as_written(value, holds):
    u = cp.Variable()
    for written in (
        cp.Problem(cp.Minimize(0), [u**2 - 1e-16 <= 0]),
        cp.Problem(cp.Minimize(0), [2e-8 - u == 1e-8]),
        cp.Problem(cp.Minimize(u**4 - 1e-32)),
        cp.Problem(cp.Minimize(u - 1e-8)),
    ):
        assert (miss(written, {u.id: value}, 0.0) <= 1e-9) == holds
