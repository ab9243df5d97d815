"""No wrong answer is called right: extremes, near misses, and a solver whose sums are wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import svmqp
from svmqp import EpsilonRegression, InputError, NotCertifiedError, SoftMargin, certify, kernels, solve, solve_exactly
from svmqp.qp.dual import Block, StandardDual
from svmqp.qp.iterate import iterate_at
from svmqp.qp.iterate.kernel import KernelIterate
from svmqp.qp.polish import polish
from svmqp.runtime import Budget
from tests import extremes
from tests.routes import ALL_ROUTES, FIVE, THREE, blobs

both_kernels = pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.RBF(0.5)], ids=["linear", "rbf"])


def wild_target(size):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 5))
    y = X @ [1, -1, 0.5, 0, 2] + 0.3 * rng.normal(size=1500)
    y[0] = size
    return X, y


@both_kernels
@pytest.mark.parametrize("size", [1e11, 1e20, 1e90])
def test_a_bounded_row_pulls_no_harder_from_further_away(kernel, size):
    tame, wild = (EpsilonRegression(*wild_target(value), kernel=kernel) for value in (1e3, size))
    expected, found = solve(tame), solve(wild)
    assert_allclose(found.decision, expected.decision, atol=1e-8)
    assert list(found.categories) == list(expected.categories)
    assert certify(wild, dual_coef=expected.dual_coef).optimal
    # The wild row's loss is all of the objective, so only the other rows' own conditions can see this.
    assert not certify(wild, dual_coef=solve(tame._remade(epsilon=0.1001)).dual_coef).optimal


@both_kernels
def test_most_targets_wild_loosen_nothing_for_the_rest(kernel):
    X, y = (part[:400] for part in wild_target(0))
    pulls = np.resize([1, -1, 1, -1, 0], len(y))
    tame, wild = (EpsilonRegression(X, y + size * pulls, kernel=kernel) for size in (1e4, 1e20))
    expected, found = solve(tame), solve(wild)
    assert_allclose(found.decision, expected.decision, atol=1e-8)
    assert_allclose(found.slack[pulls == 0], expected.slack[pulls == 0], atol=1e-8)
    assert list(found.on_margin) == list(expected.categories == "free")
    assert not certify(wild, dual_coef=found.dual_coef, b=found.b + 1e-6).optimal


@both_kernels
def test_targets_that_nearly_all_coincide_do_not_set_the_scale(kernel):
    X = np.random.default_rng(0).uniform(-12, 12, (1200, 1))
    y = np.exp(-(X[:, 0] ** 2))
    peak, rounded = (solve(EpsilonRegression(X, each, kernel=kernel)) for each in (y, y.round(12)))
    assert peak.certificate.basis == "float64"
    assert_allclose(peak.decision, rounded.decision, atol=1e-7)


@pytest.mark.parametrize("C", [1, 1e-9])
def test_certify_accepts_the_end_of_an_interval_of_b(C):
    problem = svmqp.LossRegression([[0], [1], [2]], [0.1, 0.7, 0.3], svmqp.losses.HuberHinge(0.5), C)
    assert certify(problem, dual_coef=np.zeros(3)).optimal


def tiny_features(rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 4))
    return X * 1e-9, X[:, 0] + rng.normal(size=rows) > 0.8


@pytest.mark.parametrize("route", ALL_ROUTES)
def test_w_is_right_where_it_hardly_moves_f(route):
    problem = SoftMargin(*tiny_features(200))
    solution, exact = route(problem), solve_exactly(problem)
    assert_allclose(solution.w, np.array(exact.w, float), rtol=1e-7)
    assert list(solution.categories) == list(exact.categories)


def test_w_is_right_on_thousands_of_tiny_rows():
    # While the small class is all bounded, α does not depend on the features' scale.
    X, y = tiny_features(5000)
    tiny, small = solve(SoftMargin(X, y)), solve(SoftMargin(X * 1e6, y))
    assert (small.categories[y] == "bounded").all()
    assert_allclose(tiny.w * 1e6, small.w, rtol=1e-7)
    assert list(tiny.categories) == list(small.categories)


@pytest.mark.parametrize(("kernel", "rows"), [(kernels.Linear(), 30), (kernels.RBF(0.5), 10)], ids=["linear", "rbf"])
@pytest.mark.parametrize("first", range(0, 72, 12))
def test_a_certified_answer_is_the_exact_one_whatever_is_planted(kernel, rows, first):
    seeds, routes = range(first, first + 12), list(extremes.STOCK_ROUTES) * 2
    cases = (extremes.planted(seed, rows, kernel) for seed in seeds)
    outcomes = [extremes.examine(case.problem, route) for case, route in zip(cases, routes, strict=True)]
    assert not any(outcomes)
    assert outcomes.count(None) <= (0 if kernel.is_rational else 4)


@both_kernels
@pytest.mark.parametrize(("seed", "model"), list(enumerate(extremes.MODELS)))
def test_extremes_that_the_kkt_conditions_cannot_see_move_nothing(kernel, seed, model):
    assert extremes.moved(seed, 800, kernel, model, solve) <= 1e-7
    for name in ("primal-clarabel", "dual-clarabel", "smo", "newton"):
        assert extremes.moved(seed, 30, kernel, model, extremes.ROUTES[name]) <= 1e-7


@pytest.mark.parametrize(("seed", "route"), [(60072, "primal-clarabel"), (60088, "smo")])
def test_a_wild_row_on_the_margin_does_not_spoil_predictions(seed, route):
    case = extremes.planted(seed, 40, kernels.Linear())
    assert case.extreme == "row" and extremes.examine(case.problem, route) == []


def test_a_kernel_that_is_constant_to_rounding_decides_no_category():
    with pytest.raises(NotCertifiedError):
        solve(svmqp.OneClass(blobs(4100)[0] * 1e-10, 0.3, kernels.RBF(1)))
    assert solve(svmqp.OneClass(np.ones((5, 2)), 0.3, kernels.RBF(1))).objective == pytest.approx(-(1.5**2) / 2)


@pytest.mark.parametrize("error", [1e-8, 1e-6])
@pytest.mark.parametrize(
    ("C", "change", "b", "condition"),
    [
        (1, [1, 0, 1], 0, "complementarity"),
        (1, [0, 0, 0], 1, "complementarity"),
        (1, [1, 0, 0], 0, "stationarity"),
        (1, [1, -1, 0], 0, "dual_feasibility"),
        (0.25, [1, 0, 1], 0, "dual_feasibility"),
        (None, [-1, 0, -1], 0, "primal_feasibility"),
    ],
)
def test_each_condition_sees_a_near_miss(error, C, change, b, condition):
    problem = svmqp.HardMargin(*THREE) if C is None else SoftMargin(*THREE, C)
    certificate = certify(problem, [0.25, 0, 0.25] + error * np.array(change), -2 + error * b if b else None)
    assert not certificate.optimal
    assert condition in [violation.condition for violation in certificate.violations]


def test_the_gap_sees_what_the_residuals_let_pass():
    # b is off by less than the tolerance, and C multiplies that.
    problem = EpsilonRegression([[0], [2]], [0, 3], C=1e6, epsilon=0.5)
    assert certify(problem, dual_coef=[-0.5, 0.5], b=0.5).optimal
    certificate = certify(problem, dual_coef=[-0.5, 0.5], b=0.5 + 1e-10)
    assert not certificate.violations and not certificate.optimal and certificate.gap == pytest.approx(2e-4, rel=0.01)


def test_wrong_kernel_sums_are_not_certified(monkeypatch):
    problem = SoftMargin(*blobs(400), kernel=kernels.RBF(0.5))
    gram = type(problem.gram)
    monkeypatch.setattr(gram, "product", lambda *a, product=gram.product: product(*a) * (1 + 1e-6))
    monkeypatch.setattr("svmqp.pipeline.finishing.last_resort", lambda *_: None)  # it has sums of its own
    with pytest.raises(NotCertifiedError, match="stationarity") as caught:
        solve(problem, "smo")
    assert "definition" in repr(caught.value.solution)


@pytest.mark.parametrize("offset", [0, 10**6, 10**12])
def test_exact_uniqueness_does_not_depend_on_an_offset(offset):
    X = np.array([[2, 1, -1], [2, 1, 2], [0, -1, 0], [-1, 0, 0]]) + offset
    # The four points are affinely independent, so w and Σαy determine α.
    assert solve_exactly(SoftMargin(X, [-1, 1, -1, -1], C=0.5)).alpha_is_unique
    square = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) + offset
    assert not solve_exactly(svmqp.HardMargin(square, [-1, -1, 1, 1])).alpha_is_unique


def test_three_sum_constraints():
    # With K = I and no targets, each group shares its total equally.
    gram, rows = kernels.Precomputed()._gram(np.eye(9)), np.arange(9)
    dual = StandardDual.of(gram, [Block(rows % 3 == k, -5, 5, group=k) for k in range(3)], (3, -6, 1.5))
    with np.errstate(all="ignore"):
        iterate = polish(iterate_at(dual, np.zeros(9)), Budget())
    assert isinstance(iterate, KernelIterate)
    assert_allclose(dual.by_row(iterate.beta), [1, -2, 0.5] * 3)


@pytest.mark.parametrize(
    ("fields", "totals", "words"),
    [
        ({"lower": 2, "upper": 1}, (), "a range with a number"),
        ({"lower": 0, "upper": 1, "ridge": -1}, (), "ridge"),
        ({"lower": 0, "upper": 1, "group": None}, (0,), "groups"),
        ({"lower": 0, "upper": 1}, (9,), "cannot sum"),
        ({"lower": 0, "upper": 1}, (1, 1), "groups"),
    ],
)
def test_the_standard_dual_refuses_what_it_cannot_certify(fields, totals, words):
    with pytest.raises(InputError, match=words):
        StandardDual.of(SoftMargin(*FIVE).gram, [Block(np.ones(5, bool), **fields)], totals)
