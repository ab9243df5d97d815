import pickle
from fractions import Fraction

import numpy as np
import pytest
from pytest import approx
from scipy import sparse

import svmqp
from svmqp import InputError, LossRegression, SoftMargin, certify, cross_check, kernels, losses, solve
from svmqp.qp.dual import Block, StandardDual
from tests.problems.own_duals import Fuzzy, HalfCapped, Huberised, Quantile, ThroughOrigin, Tube

KERNELS = [kernels.Linear(), kernels.RBF(0.01), kernels.RBF(1e-5)]


def data(rows):
    """Far from the origin and from unit scale, so that any centring or rescaling shows."""
    rng = np.random.default_rng(rows)
    X = (8 * rng.standard_normal((rows, 2)) + 5).round(1)
    targets = (3 * (X[:, 0] - X[:, 1]) + 24 * rng.standard_normal(rows)).round(1)
    return X, targets > 0, targets


def pair(name, rows, kernel, form=np.asarray):
    """A model of the user's, and the stock one that it equals."""
    X, y, targets = data(rows)
    X, settings = form(X), {"C": 2, "kernel": kernel, "sample_weight": np.arange(rows) % 3}
    if name == "quantile":
        return Quantile(X, targets, **settings), LossRegression(X, targets, losses.Quantile(0.75), **settings)
    if name == "huberised":
        return Huberised(X, y, **settings), SoftMargin(X, y, loss=losses.HuberHinge(0.5), **settings)
    return ThroughOrigin(X, y, **settings), SoftMargin(X, y, intercept=False, **settings)


@pytest.mark.parametrize("name", ["quantile", "huberised", "origin"])
@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.parametrize("solver", [None, "osqp", "smo", "newton"])
def test_an_own_standard_dual_has_the_optimum_of_its_primal(name, kernel, solver):
    problem, stock = pair(name, 40, kernel, sparse.csr_array if solver == "smo" else np.asarray)
    ours, written = pickle.loads(pickle.dumps(solve(problem, solver))), solve(problem.primal())
    new = data(7)[0]
    assert ours.objective == approx(written.objective, rel=1e-8)
    assert ours.raw.status == "handed_over" or ours.raw.objective == approx(written.objective, rel=1e-4)
    assert ours.decision_function(new) == approx(solve(stock).decision_function(new), abs=1e-6)
    assert ours.counts == solve(stock).counts
    assert certify(problem, dual_coef=ours.dual_coef, b=ours.b).optimal


@pytest.mark.parametrize("name", ["quantile", "huberised", "origin"])
def test_an_own_standard_dual_is_solved_exactly_and_left_out(name):
    problem, stock = pair(name, 30, kernels.Linear())
    assert svmqp.solve_exactly(problem).w == svmqp.solve_exactly(stock).w
    assert svmqp.leave_one_out(problem).decision == approx(svmqp.leave_one_out(stock).decision, abs=1e-7)


def test_no_sum_constraint_means_no_intercept():
    X, y, _ = data(40)
    problem, with_intercept = ThroughOrigin(X, y), solve(SoftMargin(X, y))
    assert not problem.intercept
    assert solve(problem).b == 0
    with pytest.raises(InputError, match="no intercept"):
        certify(problem, with_intercept.alpha, with_intercept.b)


@pytest.mark.parametrize("rows", [40, 1000])
@pytest.mark.parametrize("kernel", KERNELS[:2], ids=repr)
def test_cross_check_holds_the_three_descriptions_together(rows, kernel):
    assert cross_check(pair("quantile", rows, kernel)[0]).verdict == "agree"
    assert cross_check(pair("huberised", rows, kernel)[0]).verdict == "agree"
    assert cross_check(HalfCapped(*data(rows)[:2], kernel=kernel)).verdict == "disagree"


def test_an_aggregate_that_does_not_suit_a_model_is_no_fault_of_its_declarations():
    X, y, _ = data(1000)
    problem = Fuzzy(X, y, np.linspace(0.1, 10, 1000), kernel=kernels.RBF(0.01))
    assert cross_check(problem).verdict != "disagree"


@pytest.mark.parametrize(
    ("state", "words"),
    [
        (lambda p: StandardDual.of(p.kernel._gram(2 * p.X), [Block(p.has_weight, -1, 1, p.signs)], (0,)), "self.gram"),
        (
            lambda p: StandardDual.of(p.gram, [Block(p.signs > 0, 0, 1), Block(p.signs < 0, -1, 0, group=1)], (1, -1)),
            "read_offsets",
        ),
    ],
)
def test_a_standard_dual_that_would_be_misread_is_refused(state, words):
    model = type("Mine", (Huberised,), {"_standard_dual": state})
    with pytest.raises(InputError, match=words):
        solve(model(*data(20)[:2]))


@pytest.mark.parametrize(
    ("blocks", "totals", "words"),
    [
        (lambda p: [Block(np.arange(p.size), -1, 1, p.y)], (0,), "mask"),
        (lambda p: [Block(p.has_weight[:5], -1, 1)], (0,), "mask"),
        (lambda p: [Block(p.y > 0, -1, 1, p.y[p.y > 0])], (0,), "array of 20"),
        (lambda p: [Block(p.has_weight, -1, 1, np.where(p.y > 0, np.nan, 1))], (0,), "finite target"),
        (lambda p: [Block(~p.has_weight, -1, 1, p.y)], (0,), "a variable in each group"),
        (lambda p: [Block(p.has_weight, -1, 1, p.y)], 0, "tuple of finite totals"),
        (lambda p: [Block(p.has_weight, -1, 1, p.y)], (np.nan,), "tuple of finite totals"),
        (lambda p: [Block(p.y > 0, 0, 1, 1), Block(p.y < 0, -1, 0, -1, group=1)], (0,), "groups 0 to 0"),
        (lambda p: [Block(p.has_weight, 1, 2, 1)], (0,), "cannot sum"),
    ],
)
def test_a_slip_in_a_standard_dual_is_named(blocks, totals, words):
    model = type("Mine", (Quantile,), {"_standard_dual": lambda p: StandardDual.of(p.gram, blocks(p), totals)})
    X, _, targets = data(20)
    with pytest.raises(InputError, match=words):
        solve(model(X, targets))


def test_copies_of_a_point_may_ask_for_different_margins():
    def state(p):
        ends = p.signs * np.inf
        block = Block(p.has_weight, np.minimum(ends, 0), np.maximum(ends, 0), np.array([-1.0, 1, 3]))
        return StandardDual.of(p.gram, [block], (0,))

    solution = solve(type("Mine", (Huberised,), {"_standard_dual": state})([[0], [2], [2]], [0, 1, 1]), "smo")
    assert (*solution.w, solution.b) == approx((2, -1))


class MeanLoss(SoftMargin):
    """C is shared out among the rows."""

    def _standard_dual(self):
        return super()._standard_dual().scaled(1 / self.total_weight)


@pytest.mark.parametrize(
    "use", [svmqp.leave_one_out, svmqp.regularization_path, svmqp.derive, svmqp.smo_steps, svmqp.plots.path]
)
def test_what_knows_only_the_stock_formulas_refuses_an_own_standard_dual(use):
    with pytest.raises(InputError, match="MeanLoss"):
        use(MeanLoss(*data(8)[:2]))


def test_an_own_standard_dual_is_tuned_on_each_folds_own_rows():
    X, y, _ = data(60)
    folds = [(np.arange(40), np.arange(40, 60)), (np.arange(20, 60), np.arange(20))]
    ours = svmqp.tune(MeanLoss(X, y), C=[0.04, 40], cv=folds).table
    assert list(ours.score) == list(svmqp.tune(SoftMargin(X, y), C=[0.001, 1], cv=folds).table.score)


def test_slack_begins_where_the_standard_dual_says():
    X, _, targets = data(30)
    problem = Tube(X, targets, sample_weight=np.arange(30) % 3)
    for solution in (solve(problem, "smo"), svmqp.solve_exactly(problem)):
        beyond = np.maximum(np.abs(targets - np.array(solution.decision, float)) - 10, 0)
        assert np.array(solution.slack, float) == approx(beyond, abs=1e-9)
    assert set(map(type, solution.slack)) == {Fraction}


@pytest.mark.parametrize("name", ["quantile", "huberised", "origin"])
def test_the_loss_that_is_drawn_is_the_one_that_is_stated(name):
    problem, stock = pair(name, 20, kernels.Linear())
    curve = next(line for line in svmqp.plots.loss(solve(problem)).lines if len(line.get_xdata()) > 10)
    assert curve.get_ydata() == approx(stock._loss_function(curve.get_xdata()))


def test_no_loss_is_drawn_where_each_row_has_its_own():
    X, y, _ = data(20)
    solution = solve(Fuzzy(X, y, np.linspace(0.1, 10, 20)))
    assert svmqp.plots.boundary(solution).get_title()
    with pytest.raises(InputError, match="loss"):
        svmqp.plots.loss(solution)
