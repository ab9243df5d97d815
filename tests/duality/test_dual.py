"""What `dualize` derives, against duals that are worked out by hand."""

import pickle
import time
import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
from pytest import approx

from svmqp import InputError, SoftMargin, cross_check, dualize, solve, solve_exactly
from tests.duality.literature import D, N, U, X, plus, s, t, y

pytestmark = pytest.mark.filterwarnings("ignore:.*DPP:UserWarning")
w, b, xi = cp.Variable(D, name="w"), cp.Variable(name="b"), cp.Variable(N, name="xi")
half, margins = cp.sum_squares(w) / 2, cp.multiply(y, X @ w + b)
K = np.exp(-(((X[:, None] - X) ** 2).sum(axis=2)))
A = np.random.default_rng(0).uniform(0.1, 0.9, N)


def primal(objective, *constraints):
    return cp.Problem(cp.Minimize(objective), list(constraints))


def at(dual, alpha=A):
    """The objective of a dual whose only variable is alpha."""
    (variable,) = dual.cvxpy.variables()
    assert variable.name() == "alpha"
    variable.value = alpha
    return dual.cvxpy.objective.value


def linear_part(alpha=A):
    return alpha.sum() - np.sum((X.T @ (y * alpha)) ** 2) / 2


def test_the_soft_margin_has_the_textbooks_dual_and_steps():
    margin, sign = margins >= 1 - xi, xi >= 0
    dual = dualize(primal(half + 2 * cp.sum(xi), margin, sign))
    assert at(dual) == approx(linear_part())
    assert [np.asarray(each.expr.value) for each in dual.cvxpy.constraints] == [
        approx(-A),
        approx(A - 2),
        approx(y @ A),
    ]
    assert dual.multipliers[sign].value == approx(2 - A) and dual.recovery[w].value == approx(X.T @ (y * A))
    outcomes = {each.variable.name(): each.outcome for each in dual._steps.conditions}
    assert outcomes == {"w": "substituted", "xi": "eliminates", "b": "constraint"}
    assert [each.variable.name() for each in dual._steps.multipliers] == ["alpha", "mu"]


@pytest.mark.parametrize(
    "spelling",
    [
        lambda: (cp.sum_squares(cp.pos(1 - margins)),),
        lambda: (cp.sum(cp.neg(margins - 1) ** 2),),
        lambda: (cp.norm(cp.maximum(0, 1 - margins)) ** 2,),
        lambda: (np.full(N, 4) @ cp.square(cp.minimum(margins - 1, 0) / 2),),
        lambda: (cp.sum_squares(xi), margins >= 1 - xi, xi >= 0),
        lambda: (cp.sum_squares(xi[plus]) + cp.sum_squares(xi[~plus]), margins >= 1 - xi),
        lambda: (cp.sum_squares(xi), margins == 1 - xi),
    ],
)
def test_a_squared_slack_has_one_multiplier_in_any_spelling(spelling):
    loss, *constraints = spelling()
    assert at(dualize(primal(half + 3 * loss, *constraints))) == approx(linear_part() - A @ A / 12)


@pytest.mark.parametrize(
    "distances",
    [
        lambda: cp.sum(cp.square(X - cp.reshape(w, (1, D), order="F")), axis=1),
        lambda: cp.norm(cp.vstack([w] * N) - X, axis=1) ** 2,
        lambda: cp.hstack([cp.sum_squares(row - w) for row in X]),
        lambda: (X**2).sum(axis=1) - 2 * X @ w + cp.sum_squares(w),
    ],
)
def test_the_centre_of_a_ball_is_eliminated(distances):
    dual = dualize(primal(b + cp.sum(xi) / 4, distances() <= b + xi, xi >= 0))
    assert at(dual) == approx(A @ (X**2).sum(axis=1) - np.sum((X.T @ A) ** 2))
    assert dual.recovery[w].value == approx(X.T @ A)


def test_a_representer_primal_has_the_kernel_dual():
    beta = cp.Variable(N, name="beta")
    dual = dualize(primal(2 * cp.quad_form(beta, K) + cp.sum(cp.pos(1 - cp.multiply(y, K @ beta + b)))))
    assert at(dual) == approx(A.sum() - (y * A) @ K @ (y * A) / 8)
    assert dual.recovery[beta].value == approx(y * A / 4)


def test_a_diagonal_quadratic_form_is_a_square_and_a_pinball_loss_has_the_hinges_sign():
    loss = cp.maximum(-(margins - 1), 0.5 * (margins - 1))
    dual = dualize(primal(cp.quad_form(w, np.eye(D)) / 2 + cp.sum(loss)))
    assert at(dual) == approx(linear_part()) and dual.recovery[w].value == approx(X.T @ (y * A))


@pytest.mark.parametrize("rank", [2, D])
def test_a_quadratic_form_keeps_its_variable_which_is_recovered_only_if_the_matrix_is_regular(rank):
    problem = primal(cp.quad_form(w, cp.psd_wrap(U[:rank].T @ U[:rank])) + cp.sum(cp.pos(1 - margins)))
    dual = dualize(problem)
    assert solve(dual).objective == approx(solve(problem).objective)
    assert {variable.name() for variable in dual.cvxpy.variables()} == {"w", "alpha"}
    assert (w in dual.recovery) == (rank == D)


@pytest.mark.parametrize(
    ("objective", "constraints", "size"),
    [
        (cp.sum(cp.pos(1 - margins)), [cp.sum_squares(w) <= 2], N),
        (half + cp.sum(xi**3), [margins >= 1 - xi, xi >= 0], N),
        (half + cp.sum(cp.abs(t - X @ w) ** 1.5), [], N),
        (cp.sum(xi) + cp.sum(cp.pos(1 - margins)), [w <= xi[:D], -w <= xi[:D], xi[D:] >= 0], N),
        (
            cp.quad_over_lin(w[:2], xi[0]) + cp.quad_over_lin(w[2:], xi[1]) + cp.sum(cp.pos(1 - margins)),
            [cp.sum(xi) == 1, xi >= 0],
            N + 1,
        ),
    ],
)
def test_no_needless_variable_is_left(objective, constraints, size):
    problem = primal(objective, *constraints)
    dual = dualize(problem).cvxpy
    assert dual.solve("CLARABEL") == approx(problem.solve("CLARABEL"), rel=1e-6)
    assert sum(variable.size for variable in dual.variables()) == size


@pytest.mark.parametrize(
    ("loss", "slope"),
    [
        (cp.square, lambda r: 2 * r),
        (lambda r: cp.square(cp.neg(r)), lambda r: 2 * np.minimum(r, 0)),
        (lambda r: cp.huber(r, 0.5), lambda r: np.clip(2 * r, -1, 1)),
        (lambda r: cp.square(cp.pos(cp.abs(r) - 0.3)), lambda r: 2 * (r - np.clip(r, -0.3, 0.3))),
        (lambda r: r**4, lambda r: 4 * r**3),
        (cp.logistic, lambda r: 1 / (1 + np.exp(-r))),
    ],
)
def test_the_multiplier_of_a_smooth_term_is_its_weighted_slope(loss, slope):
    residuals = t - X @ w
    term = loss(residuals)
    problem = primal(half + s @ term)
    dual = dualize(problem)
    solve(problem), solve(dual)
    assert dual.multipliers[term].value == approx(s * slope(residuals.value), abs=1e-6)
    assert dual.multipliers[3 * cp.sum(term)] is dual.multipliers[term] and residuals not in dual.multipliers
    assert dual.multipliers[half].value == approx(w.value, abs=1e-6)


@pytest.mark.parametrize("loss", [cp.square, cp.huber, cp.logistic, lambda u: cp.pos(u) ** 1.5])
@pytest.mark.parametrize("is_parameter", [False, True])
def test_a_row_without_weight_does_not_count(loss, is_parameter):
    weights = cp.Parameter(N, nonneg=True, value=s * plus) if is_parameter else s * plus
    dual = dualize(primal(half + weights @ loss(t - X @ w)))
    assert solve(dual).objective == approx(solve(primal(half + s[plus] @ loss(t[plus] - X[plus] @ w))).objective)
    if is_parameter:
        weights.value = s
        assert solve(dual).objective == approx(solve(primal(half + s @ loss(t - X @ w))).objective)


def test_parameters_need_no_value_and_a_cost_that_falls_to_0_is_never_ignored():
    C, data = cp.Parameter(nonneg=True), cp.Parameter((N, D))
    dual = dualize(primal(half + C * cp.sum_squares(cp.pos(1 - cp.multiply(y, data @ w)))))
    C.value, data.value = 3, X
    assert at(dual) == approx(linear_part() - A @ A / 12)
    C.value = 0
    with pytest.raises(InputError):
        solve(dual)


def test_an_exponent_that_is_a_parameter_is_refused():
    with pytest.raises(InputError):
        dualize(primal(cp.sum(cp.power(cp.abs(w), cp.Parameter(pos=True, value=3)))))


def test_names_are_the_users_and_never_clash():
    hinge, fair = cp.pos(1 - margins), cp.sum(X @ w) <= 1
    alpha = cp.Parameter(name="alpha", nonneg=True, value=1)
    problem = primal(half + alpha * cp.sum(hinge), fair)

    def letters(**names):
        return sorted(variable.name() for variable in dualize(problem, names).cvxpy.variables())

    assert letters() == ["alpha_2", "lambda"]
    assert letters(a=2 * cp.sum(hinge), kappa=fair) == ["a", "kappa"]
    with pytest.raises(InputError, match="very same object"):
        letters(a=cp.pos(1 - margins))


def test_a_loaded_dual_has_its_multipliers_recovery_and_steps():
    hinge = cp.pos(1 - margins)
    dual, hinge, loaded_w = pickle.loads(pickle.dumps((dualize(primal(half + cp.sum(hinge))), hinge, w)))
    assert at(dual) == approx(linear_part()) and dual.multipliers[cp.sum(hinge)].value == approx(A)
    assert dual.recovery[loaded_w].value == approx(X.T @ (y * A)) and len(dual._steps.conditions) == 2


def test_a_large_matrix_is_not_copied():
    data = np.random.default_rng(0).normal(size=(20_000, 100))
    v = cp.Variable(100)
    problem = primal(cp.sum_squares(v) + cp.sum(cp.pos(1 - data @ v - b)))
    assert problem.is_dcp()
    tracemalloc.start()
    dualize(problem)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < data.nbytes / 4


@pytest.mark.filterwarnings("ignore:.*subexpressions:UserWarning")
def test_a_loop_that_has_no_vector_form_takes_linear_time():
    def seconds(n):
        slacks = [cp.Variable(nonneg=True) for _ in range(n)]
        problem = primal(half + cp.sum(cp.hstack(slacks)), *(w[0] + b >= k - each for k, each in enumerate(slacks)))
        start = time.process_time()
        dualize(problem)
        return time.process_time() - start

    assert seconds(400) < 20 * seconds(50)


@pytest.mark.parametrize("solver", ["clarabel", "osqp"])
def test_the_recovered_w_is_right_where_its_terms_cancel(solver):
    rng = np.random.default_rng(0)
    points = rng.integers(-9, 10, size=(30, 2))
    problem = SoftMargin(points * [10**9, 1], points.sum(axis=1) + rng.integers(-5, 6, 30) > 0)
    exact = np.array(solve_exactly(problem).w, float)
    primal = problem.primal()
    dual = dualize(primal)
    recovered = dual.recovery[primal.w]
    solve(dual, solver)
    assert recovered.value == approx(exact, rel=1e-6, abs=0) and primal.w.value is None
    assert (problem.X @ recovered).value == approx(problem.X @ exact, abs=1e-6)
    (loaded,) = pickle.loads(pickle.dumps(dual)).recovery.values()
    assert loaded.value == approx(exact, rel=1e-6, abs=0)
    # Anywhere else it is the formula.
    (alpha,) = recovered.variables()
    alpha.value = np.eye(30)[0]
    assert recovered.value == approx(problem.signs[0] * problem.X[0])


def test_a_recovery_formula_can_be_claimed_in_a_cross_check():
    primal = SoftMargin(X, y).primal()
    dual = dualize(primal)
    claims = {primal.margin: dual.multipliers[primal.margin]}
    for factor, verdict in (1, "agree"), (2, "disagree"):
        links = claims | {primal.w: factor * dual.recovery[primal.w]}
        assert cross_check(primal.cvxpy, dual=dual.cvxpy, multipliers=links).verdict == verdict
