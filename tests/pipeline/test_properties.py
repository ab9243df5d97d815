"""Small integer grids are full of ties. Every route must agree with the rational solver on them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import svmqp
from svmqp import InputError, NotSeparableError, SoftMargin, kernels, solve, solve_exactly
from tests.routes import ALL_ROUTES, blobs

seeds = st.integers(0, 2**32)


def grid_problem(seed):
    rng = np.random.default_rng(seed)
    rows, width = rng.integers(2, 16), rng.integers(1, 4)
    X, y, targets = rng.integers(-2, 3, (rows, width)), rng.choice([-1, 1], rows), rng.integers(-3, 4, rows)
    y[:2] = 1, -1
    kernel = [kernels.Linear(), kernels.Polynomial(2, coef0=1), kernels.Precomputed()][rng.integers(3)]
    X = X @ X.T if kernel.takes_gram else X
    C, nu = rng.choice([2**-10, 0.25, 1, 2**10]), rng.choice([0.125, 0.5, 1])
    weights = np.append([1, 1], rng.integers(0, 3, rows - 2))
    return [
        lambda: svmqp.HardMargin(X, y, kernel),
        lambda: SoftMargin(X, y, C, kernel),
        lambda: SoftMargin(X, y, C, kernel, weights),
        lambda: SoftMargin(X, y, C, kernel, weights, loss="squared_hinge"),
        lambda: svmqp.NuClassification(X, y, min(nu, 2 ** np.floor(np.log2(2 / rows))), kernel),
        lambda: svmqp.EpsilonRegression(X, targets, C, rng.choice([0, 0.5, 1]), kernel, weights),
        lambda: svmqp.NuRegression(X, targets, C, nu, kernel),
        lambda: svmqp.OneClass(X, nu, kernel, weights),
    ][rng.integers(8)]()


@pytest.mark.parametrize("route", ALL_ROUTES)
@given(seed=seeds)
def test_routes_agree_with_the_rational_solver(route, seed):
    problem = grid_problem(seed)
    try:
        exact = solve_exactly(problem)
    except (NotSeparableError, InputError) as error:
        with pytest.raises(type(error)):
            route(problem)
        return
    solution = route(problem)
    assert solution.objective == pytest.approx(float(exact.objective), rel=1e-9, abs=1e-25)
    assert_allclose(solution.decision_function(problem.X), np.array(exact.decision, float), atol=1e-7)
    assert_allclose(solution.b_interval, np.array(exact.b_interval, float), atol=1e-7)
    assert solution.alpha_is_unique == exact.alpha_is_unique
    if exact.alpha_is_unique:
        assert list(solution.categories) == list(exact.categories)


@pytest.mark.parametrize("solver", ["clarabel", "smo", "newton"])
@given(seed=seeds, kernel=st.sampled_from([kernels.Linear(), kernels.RBF(0.5)]))
def test_permuting_swapping_translating_and_rotating(solver, seed, kernel):
    X, y = blobs(20, seed=seed)
    rng = np.random.default_rng(seed)
    order, rotation = rng.permutation(20), np.linalg.qr(rng.standard_normal((3, 3)))[0]
    moved = X[order] @ rotation + 100 * rng.standard_normal(3)
    first = solve(SoftMargin(X, y, kernel=kernel), solver)
    second = solve(SoftMargin(moved, -y[order], kernel=kernel), solver)
    assert second.objective == pytest.approx(first.objective, rel=1e-10)
    assert list(second.categories) == list(first.categories[order])
    assert_allclose(second.decision_function(moved), -first.decision[order], atol=1e-8)
    if hasattr(first, "w"):
        assert_allclose(second.w, -first.w @ rotation, atol=1e-8)
