"""An extended or user-written model gets its own picture or a refusal, and never the stock model's."""

import cvxpy as cp
import numpy as np
import pytest

import svmqp
from svmqp import HardMargin, InputError, SoftMargin, losses, plots, solve
from tests.plots.drawn import curves, legend_of, marked, named, off_the_kkt_line
from tests.routes import THREE

X = np.random.default_rng(0).normal(size=(30, 2))
Y = X[:, 0] - X[:, 1] / 2 + np.random.default_rng(1).normal(size=30) / 2 > 0


def blind():
    primal = HardMargin(*THREE).primal()
    return primal.subject_to(primal.w[0] == 0)


def with_positive_w(problem):
    primal = problem.primal()
    return primal.subject_to(primal.w >= 0)


@pytest.mark.parametrize("picture", [plots.duality, plots.hulls, plots.path])
def test_pictures_of_the_stock_problem_are_refused(picture, ax):
    dual = SoftMargin(*THREE).dual()
    for subject in (blind(), solve(blind()), solve(dual.subject_to(dual.alpha <= 0.1)), svmqp.RobustMargin(X, Y)):
        with pytest.raises(InputError, match=picture.__name__):
            picture(subject, ax=ax)


def test_boundary_is_that_of_the_extension(ax):
    plots.boundary(blind(), ax=ax, width=True)
    assert curves(ax, "boundary")[0][:, 1] == pytest.approx(2) and "extended" in ax.get_title()
    assert [curve[:, 1].mean() for curve in curves(ax, "margins")] == pytest.approx([1, 3])


def test_robust_margins_pass_through_the_free_points(ax):
    """The balls of radius 1/2 round ±2 leave a gap of 3, so w = 2/3, and f = ±4/3 at the points."""
    plots.boundary(svmqp.RobustMargin([[-2, 0], [2, 0]], [0, 1], radius=0.5, C=10), ax=ax)
    assert [curve[:, 0].mean() for curve in curves(ax, "margins")] == pytest.approx([-2, 2])
    assert "margins, f = ±1.33" in legend_of(ax)


@pytest.mark.parametrize(
    "problem",
    [
        SoftMargin(X, Y, sample_weight=np.arange(30) % 3),
        SoftMargin(X, Y, loss="squared_hinge"),
        SoftMargin(X, Y, loss=losses.Pinball(0.3)),
        svmqp.NuClassification(X, Y, nu=0.7),
        svmqp.OneClass(X + np.array([4, -2])),
        svmqp.EpsilonRegression(X, X[:, 0] - X[:, 1] / 2),
        svmqp.LossRegression(X, X[:, 0] - X[:, 1] / 2, loss=losses.Huber(0.2)),
    ],
    ids=repr,
)
def test_a_constraint_on_w_leaves_the_kkt_line(problem, ax):
    detours = off_the_kkt_line(plots.multipliers(with_positive_w(problem), ax=ax))
    assert detours == pytest.approx(np.zeros(np.count_nonzero(problem.sample_weight)), abs=1e-7)


def test_a_new_price_on_slack_keeps_the_margins_and_loses_the_line(ax):
    primal = SoftMargin(X, Y).primal()
    solution = solve(primal.plus(cp.sum_squares(primal.slack)))
    plots.multipliers(solution, ax=ax)
    assert "KKT conditions" not in legend_of(ax) and marked(ax, "support")[:, 1].max() > 1
    ax.clear()
    ends = np.array(named(plots.boundary(solution, ax=ax), "slack").get_segments())[:, 1]
    assert np.abs(solution.decision_function(ends)) == pytest.approx(1)
    with pytest.raises(InputError, match="loss cannot be read"):
        plots.loss(solution, ax=ax)
