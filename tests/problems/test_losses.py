"""Any loss, held to programs written directly in CVXPY, to closed forms and to rational arithmetic."""

import pickle
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import svmqp
from svmqp import SVDD, HardMargin, InputError, LossRegression, OneClass, SoftMargin, certify, kernels, solve
from svmqp.analysis import aggregation
from svmqp.losses import EpsilonInsensitive, Hinge, Huber, HuberHinge, Pinball, Quantile, Squared, SquaredHinge
from tests.routes import ALL_ROUTES, ENGINES, THREE, blobs

every_route = pytest.mark.parametrize("route", ALL_ROUTES)
both_kernels = pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.RBF(0.5)], ids=["linear", "rbf"])
# Each loss, beside the same function written out here.
LOSSES = {
    "squared": (Squared(), cp.square),
    "huber-hinge": (HuberHinge(0.5), lambda u: cp.huber(cp.pos(u), 0.5)),
    "huber": (Huber(0.75), lambda u: cp.huber(u, 0.75) / 2),
    "pinball": (Pinball(0.25), lambda u: cp.pos(u) + cp.neg(u) / 4),
    "quantile": (Quantile(0.75), lambda u: cp.abs(u) / 2 + u / 4),
    "tube": (EpsilonInsensitive(0.25), lambda u: cp.pos(u - 0.25) + cp.neg(u + 0.25)),
    "kinks": (Hinge() + 2 * Hinge().shifted(1), lambda u: cp.pos(u) + 2 * cp.pos(u - 1)),
    "mixed": (
        Hinge() + 0.5 * SquaredHinge().mirrored().shifted(0.5),
        lambda u: cp.pos(u) + cp.square(cp.pos(0.5 - u)) / 2,
    ),
}
every_loss = pytest.mark.parametrize("name", LOSSES)
X, y = blobs(40)
t = np.sin(X[:, 0]) + X[:, 1] + y / 2
weights = np.random.default_rng(1).integers(0, 3, 40)


def by_hand(function, task, kernel, intercept):
    """The optimum and f, from the representer theorem."""
    values, vectors = np.linalg.eigh(kernel(X))
    features = vectors[:, values > 1e-12] * np.sqrt(values[values > 1e-12])
    w = cp.Variable(features.shape[1])
    f = features @ w + (cp.Variable() if intercept else 0)
    u = 1 - cp.multiply(y, f) if task is SoftMargin else t - f
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + 2 * weights @ function(u))).solve("CLARABEL"), f.value


@every_loss
@both_kernels
@pytest.mark.parametrize(("task", "intercept"), [(SoftMargin, True), (LossRegression, True), (LossRegression, False)])
def test_every_route_gives_the_optimum_of_the_program_written_by_hand(name, kernel, task, intercept):
    loss, function = LOSSES[name]
    targets = y if task is SoftMargin else t
    problem = task(X, targets, loss=loss, C=2, kernel=kernel, sample_weight=weights, intercept=intercept)
    objective, f = by_hand(function, task, kernel, intercept)
    for route in ALL_ROUTES:
        solution = route.values[0](problem)
        assert solution.objective == pytest.approx(objective, rel=1e-6)
        assert np.ptp(solution.decision_function(X) - f) < 2e-3
        if solution.solver not in ("smo", "newton"):
            assert solution.raw.objective == pytest.approx(objective, rel=1e-5, abs=1e-7)
    assert certify(problem, dual_coef=solution.dual_coef, b=solution.b).optimal
    assert certify(problem, dual_coef=solution.dual_coef * (1 - 1e-6)).optimal == (not solution.objective)
    assert list(solution.kkt_table().category) == list(solution.categories)


@every_loss
def test_a_loss_is_the_function_that_it_names(name):
    loss, function = LOSSES[name]
    u = np.linspace(-3, 3, 49)
    assert_allclose(loss(u), function(cp.Constant(u)).value, atol=1e-15)
    assert_allclose(loss.expression(cp.Constant(u)).value, loss(u), atol=1e-15)
    assert_allclose((3 * loss.mirrored().shifted(0.5) + Hinge())(u), 3 * loss(0.5 - u) + np.maximum(u, 0))
    assert pickle.loads(pickle.dumps(loss)) == loss


@pytest.mark.parametrize(
    "make",
    [
        lambda: -1 * Hinge(),
        lambda: Hinge() - Hinge(),
        lambda: Hinge() + 1,
        lambda: Hinge() * Hinge(),
        lambda: Huber(0),
        lambda: HuberHinge(-1),
        lambda: Quantile(1),
        lambda: Pinball(-0.1),
        lambda: EpsilonInsensitive(np.nan),
        lambda: Hinge().shifted("1"),
        lambda: SoftMargin(*THREE, loss=Hinge),
        lambda: SoftMargin(*THREE, loss="log"),
        lambda: SoftMargin(*THREE, loss=0 * Hinge()),
        lambda: SoftMargin(*THREE, intercept="no"),
        lambda: SoftMargin(*THREE, positive=7),
        lambda: svmqp.regularization_path(SoftMargin(*THREE, loss=Pinball(0.5))),
        lambda: svmqp.regularization_path(SoftMargin(*THREE, intercept=False)),
    ],
)
def test_what_is_not_a_convex_loss_is_bad_input(make):
    with pytest.raises(InputError):
        make()


@given(seed=st.integers(0, 10**6), name=st.sampled_from(list(LOSSES)), route=st.sampled_from(ALL_ROUTES))
def test_categories_are_those_of_rational_arithmetic_on_data_full_of_ties(seed, name, route):
    rng = np.random.default_rng(seed)
    points, labels = rng.integers(-2, 3, (8, 2)), np.append([0, 1], rng.integers(0, 2, 6))
    task, targets = (SoftMargin, labels) if seed % 2 else (LossRegression, rng.integers(-2, 3, 8))
    problem = task(points, targets, loss=LOSSES[name][0], C=2.0 ** rng.integers(-3, 4), intercept=seed % 3 > 0)
    exact, solution = svmqp.solve_exactly(problem), route.values[0](problem)
    assert isinstance(exact.objective, Fraction)
    assert solution.objective == pytest.approx(float(exact.objective), rel=1e-9, abs=1e-14)
    assert_allclose(solution.w, np.array(exact.w, float), atol=1e-9)
    assert_allclose(solution.b_interval, np.array(exact.b_interval, float), atol=1e-9)
    assert solution.alpha_is_unique == exact.alpha_is_unique
    if exact.alpha_is_unique:
        assert list(solution.categories) == list(exact.categories)


@both_kernels
@pytest.mark.parametrize("rows", [50, 1200])
def test_least_squares_is_one_linear_system(kernel, rows):
    points, _ = blobs(rows)
    targets, K = np.sin(points[:, 0]) + 5, kernel(points) + np.eye(rows) / 6
    *coef, b = np.linalg.solve(np.block([[K, np.ones((rows, 1))], [np.ones(rows), 0]]), np.append(targets, 0))
    solution = solve(LossRegression(points, targets, Squared(), 3, kernel))
    assert_allclose(np.append(solution.dual_coef, solution.b), [*coef, b], atol=1e-7)
    through_origin = solve(LossRegression(sparse.csr_array(points), targets, Squared(), 3, kernel, intercept=False))
    assert_allclose(through_origin.dual_coef, np.linalg.solve(K, targets), atol=1e-7)
    assert through_origin.b == 0


@both_kernels
@pytest.mark.parametrize("q", [0.1, 0.5, 0.9])
def test_a_quantile_fit_leaves_its_share_of_the_points_below(kernel, q):
    points, labels = blobs(1001, 5)
    solution = solve(LossRegression(points, points[:, 0] ** 2 + labels, Quantile(q), kernel=kernel))
    places = solution.kkt_table().place
    assert (places == "below the fit").sum() <= q * 1001 <= (places != "above the fit").sum()
    assert solution.counts["free"] == (places == "on the fit").sum()
    assert kernel != kernels.Linear() or solution.counts["free"] == 6


@every_route
def test_svdd_with_rbf_is_the_one_class_model(route):
    ball, plane = (route(model(X, 0.3, kernels.RBF(0.5), weights)) for model in (SVDD, OneClass))
    assert_allclose(ball.alpha * 0.3 * weights.sum(), plane.alpha, atol=1e-8)
    assert_allclose(ball.decision_function(X + 1) * 0.15 * weights.sum(), plane.decision_function(X + 1), atol=1e-8)
    assert list(ball.predict(X)) == list(plane.predict(X)) and (ball.predict(X) < 0).any()


@every_route
@pytest.mark.parametrize("offset", [0, 1e8])
def test_svdd_finds_the_circumcircle_and_leaves_the_outlier_out(route, offset):
    points = np.array([[5, 0], [-3, 4], [-3, -4], [0, 1], [1, 0]]) + offset
    solution = route(SVDD(points, 0.1))
    assert (solution.radius, solution.objective, solution.alpha.sum()) == pytest.approx((5, 25, 1))
    assert solution.raw.objective == pytest.approx(25, rel=1e-5)
    assert_allclose(solution.centre - offset, 0, atol=1e-7)
    assert_allclose(solution.decision_function(np.array([[0, 0], [6, 8]]) + offset), [25, -75], atol=1e-6)
    assert list(solution.predict(points)) == [1] * 5
    assert svmqp.solve_exactly(SVDD(points, 0.1)).squared_radius == 25


def test_svdd_cannot_predict_from_kernel_values_alone():
    solution = solve(SVDD(X @ X.T, 0.3, kernels.Precomputed()))
    assert solution.radius == pytest.approx(solve(SVDD(X, 0.3)).radius)
    with pytest.raises(InputError, match=r"K\(x, x\)"):
        solution.predict(X @ X.T)


@every_route
def test_without_an_intercept_the_margin_passes_through_the_origin(route):
    solution = route(HardMargin([[2, 0], [0, -4], [3, 3]], [1, -1, 1], intercept=False))
    assert_allclose([*solution.w, solution.b], [0.5, 0.25, 0], atol=1e-12)
    with pytest.raises(svmqp.NotSeparableError, match="through the origin"):
        route(HardMargin([[1], [2]], [1, -1], intercept=False))


@every_loss
@both_kernels
def test_any_loss_aggregates(name, kernel, monkeypatch):
    monkeypatch.setattr(aggregation, "WHOLE_ENTRIES", 1000)
    points, labels = blobs(900, 2)
    task, targets = (SoftMargin, labels) if len(name) % 2 else (LossRegression, labels + points[:, 0])
    report = svmqp.cross_check(task(points, targets, loss=LOSSES[name][0], kernel=kernel))
    assert (report.verdict, report.aggregated) == ("agree", True)


@both_kernels
def test_svdd_aggregates(kernel, monkeypatch):
    monkeypatch.setattr(aggregation, "WHOLE_ENTRIES", 1000)
    report = svmqp.cross_check(SVDD(blobs(900, 2)[0] + 7, 0.3, kernel))
    assert (report.verdict, report.aggregated) == ("agree", True)


@every_loss
@both_kernels
@pytest.mark.parametrize("route", ENGINES)
def test_copies_of_rows_are_weights(name, kernel, route):
    loss, copies = LOSSES[name][0], np.repeat(np.arange(40), 25 * weights)
    many = route(SoftMargin(X[copies], y[copies], 0.04, kernel, loss=loss, intercept=len(name) % 2 == 0))
    few = solve(SoftMargin(X, y, 1, kernel, weights, loss=loss, intercept=len(name) % 2 == 0))
    assert many.objective == pytest.approx(few.objective, rel=1e-9)
    assert solve(many.problem.with_C(0.08), start=many).objective == pytest.approx(
        solve(few.problem.with_C(2)).objective, rel=1e-9
    )


def test_the_positive_class_can_be_named():
    solution = solve(HardMargin(THREE[0], ["正例", "正例", "负例"], positive="正例"))
    assert_allclose(solution.w, [0.5, 0.5])
    assert list(solution.predict([[9, 9]])) == ["正例"] and solution.score([[9, 9], [0, 0]], ["正例", "正例"]) == 0.5
