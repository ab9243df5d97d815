"""Plain CVXPY problems: `solve` and `dualize`."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from pytest import approx
from scipy import sparse

from svmqp import (
    HardMargin,
    InputError,
    NotCertifiedError,
    SoftMargin,
    cross_check,
    dualize,
    kernels,
    solve,
    solve_exactly,
)
from tests.routes import THREE, blobs

S = np.array([[2.0, 1], [1, 2]])  # its eigenvalues are 1 and 3


def known():
    """Problems whose optimum follows from a line of algebra."""
    x, t, M = cp.Variable(2, name="x"), cp.Variable(name="t"), cp.Variable((2, 2), name="M")
    Y, p, box = cp.Variable((2, 2), PSD=True), cp.Variable(3, nonneg=True), cp.Variable(2, bounds=[-1, 2])
    low, high, twice = cp.Minimize, cp.Maximize, x >= 1
    return {
        "linear": (high(x[0] + 2 * x[1] + 5), [x >= 0, cp.sum(x) <= 1], 7),
        "no constraints": (low(cp.quad_form(x, S) - 6 * cp.sum(x)), [], -6),
        "matrix": (low(cp.sum_squares(M)), [M[:1] >= np.array([[1, 2]]), M[1] == [3, -4]], 30),
        "repeated": (low(cp.sum_squares(x)), [twice, twice, x <= np.inf], 2),
        "zero": (low(cp.norm1(S @ x - [0.1, 0.7])), [], 0),
        "cancelling": (low(x[0] - x[1]), [x[0] >= x[1], x >= 0.1, x <= 3], 0),
        "attributes": (high(box[0] - box[1] - cp.sum(p)), [], 3),
        "second-order": (low(t), [cp.SOC(t, x), x == [3, 4]], 5),
        "cones by row": (low(cp.sum(x)), [cp.SOC(x, M, axis=1), np.array([[3, 4], [5, 12]]) == M], 18),
        "exponential": (low(t), [cp.ExpCone(x[0], x[1], t), x == [2, 1]], np.exp(2)),
        "entropy": (high(cp.sum(cp.entr(p))), [cp.sum(p) == 1], np.log(3)),
        "power": (high(t), [cp.PowCone3D(x[0], x[1], t, 1 / 3), x == [8, 27]], 18),
        "wide power": (high(t), [cp.PowConeND(p, t, np.full(3, 1 / 3)), p == [1, 8, 27]], 6),
        "semidefinite": (low(t), [t * np.eye(2) >> S], 3),
        "semidefinite variable": (low(cp.trace(S @ Y)), [cp.trace(Y) == 1], 1),
        "log det": (high(cp.log_det(Y) - cp.trace(S @ Y)), [], -np.log(3) - 2),
    }


@pytest.mark.parametrize("name", known())
def test_problem_its_dual_and_the_dual_of_that_have_the_known_optimum(name):
    objective, constraints, optimum = known()[name]
    problem = cp.Problem(objective, constraints)
    dual = dualize(problem)
    for side in (problem, dual, dualize(dual).cvxpy):
        solution = solve(side)
        certificate = solution.certificate
        assert solution.objective == approx(optimum, abs=1e-9) and certificate.optimal
        assert certificate.dual_objective <= solution.objective <= certificate.primal_objective
    assert type(dual.cvxpy.objective) is not type(objective)
    assert problem.value == approx(optimum, abs=1e-9) and problem.status == "optimal"
    for constraint in constraints if name not in ("cancelling", "wide power") else []:
        ours, theirs = dual.multipliers[constraint], constraint.dual_value
        for part, value in zip(ours, theirs, strict=True) if isinstance(ours, list) else [(ours, theirs)]:
            assert part.value == approx(value, abs=1e-7)
    assert cross_check(problem).ok


@pytest.mark.parametrize("solver", ["clarabel", "osqp"])
def test_dual_of_the_hard_margin_has_the_textbook_multipliers(solver):
    primal = HardMargin(*THREE).primal()
    dual = dualize(primal)
    solution = pickle.loads(pickle.dumps(solve(dual, solver)))
    alpha = dual.multipliers[primal.margin]
    assert alpha.value == approx([0.25, 0, 0.25], abs=1e-12) == solution.value(alpha)
    assert solution.objective == approx(0.25) and "certified" in repr(solution)
    with pytest.raises(InputError, match="not a variable"):
        solution.value(primal.w)


@pytest.mark.parametrize("wild", [1e7, 1e20])
def test_huge_target_gives_the_model_of_a_moderate_one(wild):
    X, y = blobs(20, 2)

    def weights(first):
        w, b, targets = cp.Variable(2), cp.Variable(), np.append(first, y[1:])
        return solve(cp.Problem(cp.Minimize(cp.sum_squares(w) + cp.norm1(targets - X @ w - b)))).value(w)

    assert weights(wild) == approx(weights(100), abs=1e-9)


def test_what_is_not_convex_is_named():
    w, k, v = cp.Variable(5, name="w"), cp.Variable(integer=True, name="k"), cp.Variable(complex=True, name="v")
    low, saddle = cp.Minimize, np.eye(5)[::-1] * 2 + np.eye(5)
    for objective, constraints, message in [
        (low(cp.sum_squares(w) - cp.norm1(w)), [], r"the term -\(?norm1\(w\)\)? is not convex"),
        (cp.Maximize(cp.sum(w) + cp.max(w)), [], r"the term max\(w\) is not concave"),
        (low(cp.abs(w[2] + w[0] * w[1])), [], r"the term w\[0\] . w\[1\] is"),
        (low(0), [cp.norm(w) >= 1], r"the term norm\(w, 2\) is not concave"),
        (low(0), [cp.sum_squares(w) == 1], r"the term sum_squares\(w\) is not affine"),
        (low(k), [k >= 0], "k must be whole"),
        (low(cp.abs(v)), [], "v is complex"),
        (low(cp.quad_form(w, cp.psd_wrap(saddle))), [cp.abs(w) <= 1], "5 × 5 matrix in cp.psd_wrap"),
        (low(cp.quad_form(w, cp.psd_wrap(sparse.csr_array(saddle)))), [], "5 × 5 matrix in cp.psd_wrap"),
    ]:
        for function in (solve, dualize, cross_check):
            with pytest.raises(InputError, match=message):
                function(cp.Problem(objective, constraints))


def test_problem_without_a_certified_optimum_says_why():
    x = cp.Variable(2)
    with pytest.raises(InputError, match="infeasible"):
        solve(cp.Problem(cp.Minimize(0), [cp.norm(x) <= 1, x >= 1]))
    with pytest.raises(InputError, match="unbounded"):
        solve(cp.Problem(cp.Maximize(x[0] - cp.square(x[0] - x[1]))))
    easy = cp.Problem(cp.Minimize(cp.sum_squares(x)), [x >= 1])
    with pytest.raises(NotCertifiedError, match="time limit") as caught:
        solve(easy, time_limit=1e-6)
    assert caught.value.cause == "time" and "NOT certified" in repr(caught.value.solution)
    with pytest.raises(NotCertifiedError, match="max_iter") as caught:
        solve(easy, max_iter=0)
    assert caught.value.cause == "iterations" and x.value is None
    with pytest.raises(InputError, match="engines cannot take"):
        solve(easy, "smo")


@pytest.mark.parametrize("kind", ["primal", "dual"])
def test_tiny_features_give_the_right_w(kind):
    X, y = blobs(15, 2)
    problem = SoftMargin(X * 1e-10, y)
    declared = getattr(problem, kind)()
    solve(declared.cvxpy)
    w = declared.w.value if kind == "primal" else (declared.alpha.value * y) @ problem.X
    assert w == approx(np.array(solve_exactly(problem).w, float), rel=1e-6, abs=0)


def test_variables_that_are_not_unique_do_not_bar_the_objective():
    R = cp.Variable((4, 4), symmetric=True)
    ranges = {(0, 1): (0.6, 0.9), (0, 2): (0.8, 0.9), (1, 3): (0.5, 0.7), (2, 3): (-0.8, -0.4)}
    bounds = [side for place, (low, high) in ranges.items() for side in (R[place] >= low, R[place] <= high)]
    solution = solve(cp.Problem(cp.Minimize(R[0, 3]), [R >> 0, cp.diag(R) == 1, *bounds]))
    # Correlations are cosines, and the angle from 1 to 4 is at most that by way of 2.
    assert solution.objective == approx(np.cos(np.arccos(0.6) + np.arccos(0.5)), rel=1e-9)


@pytest.mark.parametrize("C", [1, 100])
def test_kernel_expansion_as_the_variable_has_the_soft_margins_optimum(C):
    X, y = blobs(90, 2)
    problem = SoftMargin(X, y, C=C, kernel=kernels.RBF(0.3))
    K, c, b = problem.kernel(X), cp.Variable(90), cp.Variable()
    loss = cp.sum(cp.pos(1 - cp.multiply(problem.signs, K @ c + b)))
    solution = solve(cp.Problem(cp.Minimize(cp.quad_form(c, cp.psd_wrap(K)) / 2 + C * loss)))
    stock = solve(problem)
    assert solution.objective == approx(stock.objective, rel=1e-9)
    assert K @ c.value + b.value == approx(stock.decision, abs=1e-6)


@pytest.mark.parametrize("p", [1.2, 1.5, 3])
def test_p_norm_margin_on_spam_has_the_optimum_of_its_dual(p, shared):
    data = np.load(shared / "spam.npz")
    X, y = ((data["X"] - data["X"].mean(axis=0)) / data["X"].std(axis=0))[::23], np.where(data["y"][::23] > 0, 1, -1)
    w, b, alpha = cp.Variable(57), cp.Variable(), cp.Variable(len(y), bounds=[0, 1])
    solution = solve(cp.Problem(cp.Minimize(cp.pnorm(w, p) + cp.sum(cp.pos(1 - cp.multiply(y, X @ w + b))))))
    in_dual_ball = cp.pnorm((X.T * y) @ alpha, p / (p - 1), approx=False) <= 1
    expected = cp.Problem(cp.Maximize(cp.sum(alpha)), [y @ alpha == 0, in_dual_ball]).solve("CLARABEL")
    assert solution.objective == approx(expected, rel=1e-6)


@pytest.mark.parametrize("kind", ["primal", "dual"])
@pytest.mark.parametrize("steps", [0, 1, 2, 4, 6, None])
def test_the_objectives_enclose_the_optimum_wherever_the_solver_stops(steps, kind):
    problem = SoftMargin(*blobs(12, 2), C=3)
    try:
        certificate = solve(getattr(problem, kind)().cvxpy, max_iter=steps).certificate
    except NotCertifiedError as error:
        certificate = error.solution.certificate
    assert certificate.dual_objective <= solve_exactly(problem).objective <= certificate.primal_objective
    assert steps is not None or "estimates" in certificate.notes[0]


def test_a_semidefinite_term_on_columns_of_very_different_sizes_is_certified():
    rng = np.random.default_rng(58)
    X = rng.normal(size=(25, 3))
    y = np.sign(X[:, 0] + 0.5 * rng.normal(size=25))
    X, C = X * 10.0 ** rng.integers(-3, 5, 3), 10.0 ** rng.integers(-3, 7)
    w, b = cp.Variable(3), cp.Variable()
    loss = C * cp.sum(cp.pos(1 - cp.multiply(y, X @ w + b)))
    size = cp.lambda_max(cp.bmat([[w[0], w[1]], [w[1], -w[0]]])) + w[2] ** 2
    assert solve(cp.Problem(cp.Minimize(size + loss))).certificate.optimal
