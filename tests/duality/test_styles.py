"""The many ways to write a formulation, and what is said of each."""

import pickle

import cvxpy as cp
import numpy as np
import pytest

from svmqp import HardMargin, derive, dualize
from tests.duality.literature import NAMES, C, D, N, X, half, s, t, y

K = np.exp(-((X[:, None] - X) ** 2).sum(axis=2))
w, b, p = cp.Variable(D, name="w"), cp.Variable(name="b"), cp.Variable(N, name="p")
M = cp.Variable((N, N), PSD=True, name="M")
hinge = cp.pos(1 - cp.multiply(y, X @ w + b))
loss = C * cp.sum(hinge)


def minimise(objective, *constraints):
    return cp.Problem(cp.Minimize(objective), list(constraints))


def printed(primal, **names):
    return str(dualize(primal, NAMES | names))


@pytest.mark.parametrize(
    ("primal", "variables"),
    [
        (minimise(cp.quad_form(w, np.eye(D)) + loss), N),
        (minimise(cp.quad_form(w, np.diag([1, 2, 0, 3])) + loss), N),
        (minimise(half(w) - 2 * cp.quad_form(X @ w - t, -np.diag(s))), N),
        (minimise(half(w) + C * cp.sum_largest(hinge, 2.5)), N),
        (minimise(half(w) + cp.sum_largest(cp.abs(X @ w - t), 3)), N),
        (minimise(-cp.trace(K @ M), cp.diag(M) == s), N),
    ],
)
def test_the_dual_is_right_and_has_no_needless_variable(primal, variables):
    dual = dualize(primal)
    assert dual.cvxpy.size_metrics.num_scalar_variables <= variables
    assert dual.cvxpy.solve("CLARABEL") == pytest.approx(primal.solve("CLARABEL"), rel=1e-5, abs=1e-6)


def test_a_diagonal_form_has_the_gradient_as_its_multiplier():
    form = cp.quad_form(X @ w - t, np.diag(s))
    dual = dualize(minimise(half(w) + form))
    dual.cvxpy.solve("CLARABEL")
    assert dual.multipliers[form].value == pytest.approx(2 * s * (X @ dual.recovery[w].value - t), abs=1e-6)


def test_a_solved_dual_is_saved():
    primal = minimise(half(w) + loss)
    dual = dualize(primal, NAMES)
    primal.solve("CLARABEL")
    optimum = dual.cvxpy.solve("CLARABEL")
    loaded = pickle.loads(pickle.dumps(dual))
    assert str(loaded) == str(dual)
    assert loaded.cvxpy.solve("CLARABEL") == pytest.approx(optimum)


def test_the_dual_of_the_dual_is_the_soft_margin():
    lines = str(dualize(dualize(minimise(half(w) + loss)), NAMES)).splitlines()
    assert lines[0].endswith("½‖α₂‖² + C Σᵢ μᵢ")
    assert "yᵢ⟨xᵢ, α₂⟩ + μᵢ ≥ 1" in lines[1]


def test_a_ball_has_a_kernel_form():
    squared = minimise(b, *(cp.sum_squares(x - w) <= b for x in X))
    assert "Σᵢ αᵢ K(xᵢ, xᵢ) − Σᵢ Σⱼ αᵢαⱼ K(xᵢ, xⱼ)" in printed(squared)
    assert "−Σᵢ Σⱼ γᵢⱼ K(xᵢ, xⱼ)" in printed(minimise(b, *(cp.norm(w - x) <= b for x in X)))


def test_only_data_is_asked_for_a_kernel_form():
    representer = minimise(cp.quad_form(p, K) + cp.sum(cp.pos(1 - cp.multiply(y, K @ p + b))))
    G = cp.Variable((3, 3), PSD=True)
    assert "kernel form" not in printed(representer, K=K)
    assert "kernel form" not in printed(minimise(cp.trace(G) - cp.log_det(G)))


def test_columns_print_as_vectors():
    column, offset = cp.Variable((D, 1), name="w"), cp.Variable(1, name="b")
    losses = cp.sum(cp.pos(1 - cp.multiply(y[:, None], X @ column + offset)))
    assert " ‖Σᵢ αᵢyᵢxᵢ‖∞ ≤ C" in printed(minimise(losses + C * cp.norm(column, 1)))
    assert "b is the multiplier of Σᵢ αᵢyᵢ = 0" in printed(minimise(losses + half(column)))


@pytest.mark.filterwarnings("error")
def test_an_infinite_bound_is_derived_without_a_warning():
    bounded = cp.Variable(3, bounds=[-1, np.array([1, 2, np.inf])])
    derive(minimise(half(bounded - np.arange(3))), part="general")


def test_labels_that_equal_a_row_keep_their_letter():
    assert "Σᵢ αᵢyᵢ = 0" in str(dualize(HardMargin([[1, -1], [-1, 1]], [1, -1])))


@pytest.mark.parametrize(("columns", "line"), [(1, "z = Σᵢ γᵢφ(xᵢ)"), (3, "z_{:,k} = Σᵢ γₖᵢφ(xᵢ)"), (D, "z = ")])
def test_a_dual_variable_may_have_its_features_down_the_columns(columns, line):
    W = cp.Variable((D, columns), name="W")
    assert line in printed(minimise(half(W) + cp.norm(W, "fro") + cp.sum(cp.pos(1 - X @ W))))


def test_a_semidefinite_constraint_is_readable():
    assert "diag(ν)" in printed(minimise(-cp.trace(K @ M), cp.diag(M) == 1), K=K)
