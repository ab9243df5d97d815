"""The engine for explicit features, on the shapes that take each of its ways."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from threadpoolctl import threadpool_limits

import svmqp
from svmqp import LossRegression, OneClass, SoftMargin, kernels, losses, solve
from svmqp.qp import working_set
from svmqp.qp.iterate.features import FeatureIterate
from tests.routes import blobs


def word_counts(rows, width, words):
    rng = np.random.default_rng(1)
    owners = np.repeat(np.arange(rows), 5 + rng.geometric(1 / words, rows))
    columns = (width ** rng.random(len(owners)) - 1).astype(int)
    X = sparse.csr_array((np.ones(len(owners)), (owners, columns)), (rows, width))
    score = X @ rng.standard_normal(width)
    return X, np.where((score > np.median(score)) ^ (rng.random(rows) < 0.1), 1, -1)


def hinge_gap(X, y, C, solution):
    """The relative duality gap, from the definitions."""
    alpha, w = solution.alpha, solution.w
    assert alpha.min() >= 0 and alpha.max() <= C and abs(alpha @ y) <= 1e-9 * alpha.sum()
    primal = w @ w / 2 + C * np.maximum(1 - y * (X @ w + solution.b), 0).sum()
    return 1 - (alpha.sum() - np.sum(((alpha * y) @ X) ** 2) / 2) / primal


def test_frequent_words_do_not_slow_coordinate_descent():
    X, y = word_counts(2500, 8000, 60)
    solution = solve(SoftMargin(X, y, 100))
    assert abs(hinge_gap(X, y, 100, solution)) < 1e-6
    # Plain coordinate descent takes many thousands of passes.
    assert solution.raw.status == "optimal" and solution.raw.iterations < 1000


def test_as_many_free_rows_as_features_take_few_factorisations():
    X, y = word_counts(4000, 1050, 60)
    solution = solve(SoftMargin(X, y, 100))
    assert abs(hinge_gap(X, y, 100, solution)) < 1e-6
    assert solution.counts["free"] > 900 and solution.raw.iterations < 150


@pytest.mark.parametrize(
    "other", [losses.Hinge(), losses.SquaredHinge(), losses.Quantile(0.7) + losses.HuberHinge(0.9)], ids=str
)
def test_several_pieces_a_row_do_not_slow_coordinate_descent(other):
    X, y = word_counts(1500, 8000, 60)
    solution = solve(SoftMargin(X, y, 10, loss=losses.SquaredHinge() + other))
    assert svmqp.certify(solution.problem, dual_coef=solution.dual_coef).optimal
    assert solution.raw.status == "optimal" and solution.raw.iterations < 2 * solve(SoftMargin(X, y, 10)).raw.iterations


@pytest.mark.parametrize("seed", [0, 3])
@pytest.mark.parametrize("loss", [losses.Hinge(), losses.Hinge() + losses.SquaredHinge()], ids=str)
def test_thousands_of_rows_on_the_margin_leave_polish_no_step(loss, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    X = 1.0 * (rng.random((8000, 60)) < 3 / np.arange(5, 65))
    y = (X[:, -1] > 0) & (rng.random(8000) < 0.8) | (rng.random(8000) < 0.01)
    monkeypatch.setattr(FeatureIterate, "working_set", None)
    solution = solve(SoftMargin(X, y, loss=loss))
    assert solution.on_margin.sum() > 2000 and solution.certificate.optimal


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_conjugate_gradients_reach_the_optimum_where_no_factor_fits(loss, monkeypatch):
    problem = SoftMargin(*blobs(400, 6), loss=loss)
    monkeypatch.setattr("svmqp.solvers.curvature.can_factor", lambda width, memory: False)
    raw = solve(problem, "newton").raw
    assert raw.objective == pytest.approx(solve(problem, "clarabel").objective, rel=1e-7)


def test_a_limit_on_the_passes_keeps_what_they_found():
    X, y = word_counts(2500, 8000, 60)
    with pytest.raises(svmqp.NotCertifiedError) as caught:
        solve(SoftMargin(X, y, 0.01), max_iter=5)
    assert caught.value.solution.raw.iterations == 5
    assert caught.value.solution.objective < 0.01 * 2500  # the objective at w = 0


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_least_squares_on_unscaled_columns_is_one_linear_system(form):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((12_000, 20)) * (rng.random((12_000, 20)) < 0.2) * np.logspace(-1, 3, 20)
    t = X @ rng.standard_normal(20) / 100 + rng.standard_normal(12_000)
    solution = solve(LossRegression(form(X), t, losses.Squared(), 5))
    centred = X - X.mean(axis=0)
    assert_allclose(solution.w, np.linalg.solve(centred.T @ centred + np.eye(20) / 10, centred.T @ t), rtol=1e-8)
    assert solution.raw.iterations < 12


def test_a_smooth_loss_needs_no_rounds():
    solution = solve(SoftMargin(*blobs(6000, 30), loss=losses.HuberHinge()))
    assert solution.raw.status == "optimal" and solution.raw.iterations < 20


def test_the_threads_do_not_change_the_answer():
    X, y = blobs(8000, 200)
    answers = []
    for count in (1, 2):
        with threadpool_limits(count):
            answers.append(solve(SoftMargin(X, y)).alpha)
    assert np.array_equal(*answers)


def test_a_small_margin_is_found_on_the_features():
    """Under an odd kernel, centred points (x, δ) give w = 0 at δ = 0, and else a margin of the order of δ."""
    rows = 800
    X = np.column_stack([np.random.default_rng(0).standard_normal((rows, 7)), np.full(rows, 3e-5)])
    solution = solve(OneClass(X, 0.1, kernels.Polynomial(3, gamma=1 / 8, coef0=0)))
    assert solution.finished_by == "polish" and 0 < -solution.b < 1e-8
    # w is the point of the reduced convex hull nearest the origin, so no vertex of it lies lower along w.
    f = solution.decision - solution.b
    assert solution.alpha @ f == pytest.approx(np.sort(f)[: rows // 10].sum(), rel=1e-6, abs=0)
    restored = pickle.loads(pickle.dumps(solution))
    assert_allclose(restored.decision_function(X), solution.decision, atol=-1e-6 * solution.b)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("decay", [0.99, 0.9])
def test_weights_that_leave_one_class_almost_nothing(decay, order, monkeypatch):
    """The light class's mean lies inside the other's hull, so w = 0, and each light row pays twice its weight."""
    X, y = np.random.default_rng(0).standard_normal((3000, 5)), np.where(np.arange(3000) < 2000, 1, -1)[::order]
    weights, steps, step = decay ** np.arange(3000), [], working_set._Face._svd_step
    monkeypatch.setattr(working_set._Face, "_svd_step", lambda *arguments: steps.append(1) or step(*arguments))
    solution = solve(SoftMargin(X, y, sample_weight=weights))
    assert solution.objective == pytest.approx(2 * weights[y != y[0]].sum(), rel=1e-9, abs=0)
    assert len(steps) < 300  # not one for each row on the margin
