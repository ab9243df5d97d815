"""Polish alone, from a vertex, where no solver has helped it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from svmqp import NuClassification, SoftMargin, kernels, losses, solve
from svmqp.qp.iterate import iterate_at
from svmqp.qp.polish import PATIENCE, STEPS_A_ROUND, polish
from svmqp.qp.working_set import WorkingSet
from svmqp.runtime import Budget


@pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.RBF(1)], ids=["linear", "rbf"])
@settings(max_examples=150)
@given(seed=st.integers(0, 2**32), blur=st.sampled_from([0, 1e-9]))
def test_polish_reaches_the_optimum_through_ties_and_near_ties(kernel, seed, blur):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(0, 3, (8, 3)) + blur * rng.standard_normal((8, 3)), np.append([0, 1], rng.integers(0, 2, 6))
    largest_nu = min(y.mean(), 1 - y.mean()) * 2
    for problem in (SoftMargin(X, y, kernel=kernel), NuClassification(X, y, largest_nu, kernel)):
        dual = problem.standard_dual
        point = iterate_at(dual, np.zeros(dual.size))
        with np.errstate(all="ignore"):
            point = polish(point, Budget())
        assert all(low <= high + 1e-12 for low, high in dual.offset_intervals(point.beta, point.gradient()))
        assert [point.beta[group].sum() for group in dual.groups] == pytest.approx(dual.totals, abs=1e-13)


@pytest.mark.parametrize("seed", range(5))
def test_polish_alone_solves_unscaled_data_with_rare_features(seed):
    rng = np.random.default_rng(seed)
    X = rng.exponential(size=(400, 30)) * (rng.random((400, 30)) < 0.15) * np.logspace(-2, 4, 30)
    dual = SoftMargin(X, (X > 0) @ rng.standard_normal(30) > 0).standard_dual
    point = iterate_at(dual, np.zeros(400))
    with np.errstate(all="ignore"):
        point = polish(point, Budget())
    assert point.dual.violation(point.beta, point.gradient()) <= 1e-9 * point.unit()


def test_a_piece_just_off_its_bound_ends_on_it():
    # Both points are on the margin with α = ½, all of which belongs to the hinge's piece.
    dual = SoftMargin([[-1], [1]], [-1, 1], loss=losses.Hinge() + losses.SquaredHinge()).standard_dual
    signs, rest = np.array([-1, 1])[dual.rows], 2.0**-36
    point = iterate_at(dual, signs * np.where(dual.ridge > 0, rest, 0.5 - rest))
    with np.errstate(all="ignore"):
        point = polish(point, Budget())
    assert list(point.beta * signs) == pytest.approx(0.5 * (dual.ridge == 0), rel=1e-14, abs=0)


@pytest.mark.parametrize("loss", [losses.Hinge(), losses.Pinball(0.5)], ids=str)
def test_entries_of_w_that_are_zero_are_not_chased_to_underflow(loss, monkeypatch):
    # The label is the first of eight binary features, with noise. So f = 2x₀ − 1, and most rows are on the margin.
    rng, steps, descend = np.random.default_rng(0), [], WorkingSet.descend
    X = 1.0 * (rng.random((400, 8)) < 0.2)
    monkeypatch.setattr(WorkingSet, "descend", lambda *arguments: steps.append(descend(*arguments)))
    solution = solve(SoftMargin(X, (X[:, 0] > 0) ^ (rng.random(400) < 0.15), C=50, loss=loss))
    assert [*solution.w, solution.b] == pytest.approx([2, 0, 0, 0, 0, 0, 0, 0, -1], abs=1e-12)
    assert len(steps) <= 2 * (PATIENCE + 2) * STEPS_A_ROUND  # before and after the trial on the bounds
