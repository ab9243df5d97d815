"""α, the categories, the support and f follow from what a formulation says, however it is spelt."""

import cvxpy as cp
import numpy as np
import pytest
from pytest import approx
from scipy import sparse

import svmqp
from svmqp import EpsilonRegression, InputError, NoMeaningError, SoftMargin, kernels, losses, solve
from tests.routes import blobs

X, labels = blobs(24)
y = SoftMargin(X, labels).signs
NEW, TARGETS, WEIGHTS = blobs(10, seed=1)[0], np.sin(X[:, 0]) + X[:, 1], np.arange(24) % 3
ORDER = np.random.default_rng(0).permutation(24)


def model(loss, base=svmqp.Classification):
    """`loss` takes the problem, w and b, and gives its term, and then any constraints."""

    class Mine(base):
        def primal(self):
            w, b = cp.Variable(self.features.shape[1]), cp.Variable()
            term, *constraints = loss(self, w, b)
            return svmqp.Primal(self, cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + term), constraints), w, b)

    return Mine


def hinge(p, w, b, rows=slice(None)):
    return p.costs[rows] @ cp.pos(1 - cp.multiply(p.signs[rows], p.features[rows] @ w + b))


def unnamed_slack(p, w, b):
    slack = cp.Variable(p.size, nonneg=True)
    return p.costs @ slack, cp.multiply(p.signs, p.features @ w + b) + slack >= 1


def leads(p, w, b):
    return cp.multiply(p.signs, p.features @ w + b)


HINGES = {
    "pos": lambda p, w, b: [hinge(p, w, b)],
    "shuffled": lambda p, w, b: [hinge(p, w, b, ORDER)],
    "by class": lambda p, w, b: [hinge(p, w, b, p.signs > 0) + hinge(p, w, b, p.signs < 0)],
    "signed rows": lambda p, w, b: [p.costs @ cp.maximum(1 - (p.signs[:, None] * p.features) @ w - p.signs * b, 0)],
    "weighted rows": lambda p, w, b: [
        cp.sum(cp.pos(p.costs - ((p.costs * p.signs)[:, None] * p.features) @ w - p.costs * p.signs * b))
    ],
    "minimum": lambda p, w, b: [p.costs @ (1 - cp.minimum(leads(p, w, b), 1))],
    "loop": lambda p, w, b: [sum(p.costs[i] * cp.pos(1 - p.signs[i] * (p.features[i] @ w + b)) for i in range(24))],
    "slack": unnamed_slack,
}


def assert_same_rows(ours, stock):
    assert ours.alpha == approx(stock.alpha, abs=1e-7) and ours.dual_coef == approx(stock.dual_coef, abs=1e-7)
    assert list(ours.support) == list(stock.support) and list(ours.categories) == list(stock.categories)
    assert ours.slack[ours.problem.has_weight] == approx(stock.slack[ours.problem.has_weight], abs=1e-7)
    assert ours.decision_function(NEW) == approx(stock.decision_function(NEW), abs=1e-7)


@pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.RBF()], ids=repr)
@pytest.mark.parametrize("spelling", HINGES)
def test_a_hinge_in_any_spelling_has_the_soft_margins_rows(spelling, kernel):
    ours = solve(model(HINGES[spelling])(X, y, kernel, WEIGHTS + 1, C=0.5))
    stock = solve(SoftMargin(X, y, 0.5, kernel=kernel, sample_weight=WEIGHTS + 1))
    assert_same_rows(ours, stock)
    assert ours.caps == approx((WEIGHTS + 1) / 2) and list(ours.kkt_table().place) == list(stock.kkt_table().place)


@pytest.mark.parametrize(
    ("term", "loss"),
    [
        (lambda r: cp.pos(cp.abs(r) - 0.2), losses.EpsilonInsensitive(0.2)),
        (lambda r: cp.pos(r - 0.2) + cp.neg(r + 0.2), losses.EpsilonInsensitive(0.2)),
        (lambda r: cp.abs(r) / 2 + 0.3 * r, losses.Quantile(0.8)),
        (lambda r: cp.maximum(0.8 * r, -0.2 * r), losses.Quantile(0.8)),
    ],
)
def test_a_regression_loss_as_a_term_has_the_stock_rows(term, loss):
    mine = model(lambda p, w, b: [p.costs @ term(p.y - p.features @ w - b)], svmqp.Regression)
    ours = solve(mine(sparse.csr_array(X), TARGETS, sample_weight=WEIGHTS))
    assert_same_rows(ours, solve(svmqp.LossRegression(X, TARGETS, loss, sample_weight=WEIGHTS)))


def test_a_smooth_loss_has_its_slope_as_alpha():
    solution = solve(model(lambda p, w, b: [cp.sum(cp.logistic(-leads(p, w, b)))])(X, y))
    assert solution.alpha == approx(1 / (1 + np.exp(y * solution.decision)), abs=1e-7)


class Reordered(svmqp.Classification):
    order = ORDER

    def primal(self):
        w, b, slack = cp.Variable(self.features.shape[1]), cp.Variable(), cp.Variable(self.size)
        margin = cp.multiply(self.signs[self.order], self.features[self.order] @ w + b) >= 1 - slack
        program = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(slack)), [margin, slack >= 0])
        return svmqp.Primal(self, program, w, b, margin, slack)


def swapping(points, signs, i, j):
    order = np.arange(len(points))
    order[[i, j]] = j, i
    return solve(type("Swapped", (Reordered,), {"order": order})(points, signs))


def test_a_margin_with_two_rows_swapped_has_the_categories_of_the_right_rows():
    points, signs = blobs(60)
    stock = solve(SoftMargin(points, signs))
    assert_same_rows(swapping(points, signs, stock.alpha.argmin(), stock.alpha.argmax()), stock)
    assert_same_rows(solve(Reordered(X, y)), solve(SoftMargin(X, y)))


@pytest.mark.parametrize("factor", [1, -1, 2, 0])
def test_copies_and_multiples_of_a_point_get_their_own_alpha_or_none(factor):
    far = solve(SoftMargin(X, y)).decision.argmax()
    points, signs = np.vstack([X, factor * X[far]]), np.append(y, -1)
    ours, stock = swapping(points, signs, far, 24), solve(SoftMargin(points, signs))
    assert hasattr(ours, "categories") or abs(factor) == 1
    if hasattr(ours, "categories"):
        assert_same_rows(ours, stock)
    assert_same_rows(solve(model(HINGES["signed rows" if factor else "pos"])(points, signs)), stock)


def test_points_that_are_not_the_training_rows_give_no_alpha():
    solution = solve(model(lambda p, w, b: [cp.sum(cp.pos(1 - cp.multiply(y, (X + 0.1) @ w + b)))])(X, y))
    for name in ("alpha", "support", "categories"):
        with pytest.raises(NoMeaningError, match="which multiplier prices which row"):
            getattr(solution, name)


@pytest.mark.parametrize(
    "term",
    [
        lambda primal, m: -cp.sum(m) / 100,
        lambda primal, m: cp.sum_squares(m - cp.sum(m) / 100) / 100,
        lambda primal, m: -(primal.problem.signs @ primal.problem.features) @ primal.w / 100,
    ],
)
def test_support_has_every_term_of_f(term):
    points, signs = blobs(100)
    primal = SoftMargin(points, signs, kernel=kernels.RBF(1)).primal()
    extended = primal.plus(term(primal, leads(primal.problem, primal.w, primal.b)))
    solution = solve(extended)
    assert np.count_nonzero(solution.alpha) < len(solution.support) == 100
    assert kernels.RBF(1)(NEW, points) @ solution.dual_coef + solution.b == approx(solution.decision_function(NEW))
    assert set(solution.categories[solution.alpha == 0]) == {"zero"}
    assert "& $100$ &" in svmqp.compare({"mine": extended}).to_latex()


@pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.RBF()], ids=repr)
def test_dual_coef_is_not_alpha_when_the_regulariser_has_a_factor(kernel):
    primal = SoftMargin(X, y, kernel=kernel).primal()
    ours, stock = solve(primal.plus(cp.sum_squares(primal.w) / 2)), solve(SoftMargin(X, y, 0.5, kernel=kernel))
    assert ours.dual_coef == approx(stock.dual_coef, abs=1e-7) and ours.alpha == approx(2 * stock.alpha, abs=1e-7)
    assert list(ours.support) == list(stock.support)


@pytest.mark.parametrize("spelling", ["loop", "product", "matrix"])
def test_a_square_of_one_features_sum_in_the_dual_rescales_that_feature(spelling):
    dual, v = SoftMargin(X, y).dual(), y * X[:, 0]
    square = {
        "loop": cp.square(sum(v[i] * dual.alpha[i] for i in range(24))),
        "product": cp.square(v @ dual.alpha),
        "matrix": cp.quad_form(dual.alpha, cp.psd_wrap(np.outer(v, v))),
    }[spelling]
    ours, stock = solve(dual.plus(-3 * square / 2)), solve(SoftMargin(X * [2, 1, 1], y))
    assert (*ours.w, ours.b) == approx((*stock.w * [2, 1, 1], stock.b))


def test_a_dual_with_a_features_sum_held_at_zero_leaves_its_weight_unpenalised():
    problem = EpsilonRegression(X, TARGETS)
    dual, primal = problem.dual(), problem.primal()
    ours = solve(dual.subject_to(X[:, 1] @ (dual.alpha - dual.alpha_star) == 0))
    loss = cp.sum(primal.slack + primal.slack_star)
    theirs = solve(primal.with_objective(cp.sum_squares(primal.w[::2]) / 2 + loss))
    assert (*ours.w, ours.b) == approx((*theirs.w, theirs.b))


@pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.RBF()], ids=repr)
def test_a_square_of_the_balance_in_the_dual_is_a_penalised_intercept(kernel):
    dual, primal = (
        SoftMargin(X + 1, y, kernel=kernel, intercept=False).dual(),
        SoftMargin(X + 1, y, kernel=kernel).primal(),
    )
    ours, theirs = solve(dual.plus(-cp.square(y @ dual.alpha) / 2)), solve(primal.plus(cp.square(primal.b) / 2))
    assert ours.decision_function(NEW) == approx(theirs.decision_function(NEW), abs=1e-7)


def test_plain_sums_in_the_dual_keep_the_stock_rule():
    dual = SoftMargin(X, y, kernel=kernels.RBF()).dual()
    for limit in (cp.sum(dual.alpha) <= 3, cp.sum(dual.alpha[:5]) <= 0.1, cp.norm(dual.alpha) <= 1):
        solution = solve(dual.subject_to(limit))
        assert solution.multipliers[0] > 0 and solution.dual_coef == approx(y * solution.alpha)
        assert solution.b == approx(dual.balance.dual_value)


def test_extra_points_with_a_kernel_are_rows_of_weight_zero():
    def universum(values):
        return lambda p, w, b: [hinge(p, w, b) + cp.sum(cp.pos(cp.abs(values(p) @ w + b) - 0.1))]

    with pytest.raises(InputError, match="rows of weight 0"):
        solve(model(universum(lambda p: NEW))(X, y, kernels.RBF()))
    points, signs, weights = np.vstack([X, NEW]), np.append(y, np.ones(10)), np.arange(34) < 24
    remedied = model(universum(lambda p: p.features[24:]))
    solution = solve(remedied(points @ points.T, signs, kernels.Precomputed(), weights))
    assert solution.decision[:24] == approx(solve(model(universum(lambda p: NEW))(X, y)).decision, abs=1e-7)
    assert solution.support.max() >= 24


def one_norm(margin_of):
    """The 1-norm model on v = (w, b). `margin_of` takes v and the slack."""
    v, slack = cp.Variable(4), cp.Variable(24, nonneg=True)
    margin = margin_of(v, slack)
    program = cp.Problem(cp.Minimize(cp.norm1(v[:3]) + cp.sum(slack)), [margin])
    return solve(svmqp.Primal(SoftMargin(X, y), program, v[:3], v[3], margin, slack))


def test_a_named_margin_on_multiples_of_the_rows_is_read_only_in_their_own_order():
    expected, signed, k = solve(svmqp.SparseMargin(X, y)), y[:, None] * np.c_[X, np.ones(24)], 0.1 + WEIGHTS
    ours = one_norm(lambda v, slack: (k[:, None] * signed) @ v >= cp.multiply(k, 1 - slack))
    assert list(ours.categories) == list(expected.categories) and ours.alpha * k == approx(expected.alpha)
    assert ours.caps == approx(1 / k) and list(ours.on_margin) == list(expected.on_margin)
    assert not hasattr(one_norm(lambda v, slack: signed[ORDER] @ v >= 1 - slack), "categories")


def test_a_hard_tube_written_with_abs_has_signed_multipliers():
    # The flattest line within 1 of (−1, −3), (0, 0) and (1, 3) has w = 2, which the two ends hold.
    problem, w, b = EpsilonRegression([[-1], [0], [1]], [-3, 0, 3]), cp.Variable(1), cp.Variable()
    margin = cp.abs(problem.features @ w + b - problem.y) <= 1
    solution = solve(svmqp.Primal(problem, cp.Problem(cp.Minimize(cp.sum_squares(w) / 2), [margin]), w, b, margin))
    assert solution.signed_alpha == approx([-1, 0, 1]) and margin.dual_value == approx([1, 0, 1])
    assert list(solution.categories) == ["free", "zero", "free"] and solution.margin_level == approx(1)


def test_with_many_classes_a_row_with_slack_is_bounded():
    solution = solve(svmqp.CrammerSinger(X, np.arange(24) % 3, C=2))
    assert set(solution.categories[solution.slack > 0]) == {"bounded"} and solution.caps == approx(2)
    assert solution.alpha.max(axis=1)[solution.categories == "free"].max(initial=0) < 2
