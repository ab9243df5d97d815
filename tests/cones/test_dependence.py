"""Constraints that are redundant but for rounding give the answer that they would without the redundant one."""

import contextlib

import cvxpy as cp
import numpy as np
import pytest
from pytest import approx

from svmqp import NotCertifiedError, SoftMargin, solve

rng = np.random.default_rng(0)
X = rng.normal(size=(150, 5))
y, groups = X[:, 0] + rng.normal(size=150) > 0, np.eye(3)[rng.integers(3, size=150)]
# Each group's covariance with the features. The three rows sum to 0, but for rounding.
G = (groups - groups.mean(axis=0)).T @ X / 150


@pytest.mark.parametrize(
    ("redundant", "plain"),
    [
        (lambda w: [cp.sum(w) == 0.3, cp.mean(w) == 0.3 / 5], lambda w: cp.sum(w) == 0.3),
        (lambda w: G @ w == 0, lambda w: G[:2] @ w == 0),
        (lambda w: G @ w <= 0, lambda w: G[:2] @ w == 0),
        (lambda w: cp.abs(G @ w) <= 0, lambda w: G[:2] @ w == 0),
    ],
)
def test_a_redundant_constraint_changes_nothing(redundant, plain):
    primal = SoftMargin(X, y, C=1000).primal()
    found, expected = (solve(primal.subject_to(constraint(primal.w))) for constraint in (redundant, plain))
    assert found.w == approx(expected.w, abs=1e-9)


def test_rounding_is_never_taken_for_a_further_constraint():
    primal = SoftMargin(X[:40] * 1e-7, y[:40]).primal()
    expected = solve(primal.subject_to(G[:2] @ primal.w == 0))
    with contextlib.suppress(NotCertifiedError):
        assert solve(primal.subject_to(G @ primal.w == 0)).w == approx(expected.w, rel=1e-6, abs=0)


@pytest.mark.parametrize("seed", range(3))
def test_transport_between_margins_whose_totals_differ_by_rounding(seed):
    # With no cost, the least plan is (aᵢ + bⱼ)/n − 1/n². A tiny weight on it, beside a constant cost, changes nothing.
    a, b = (each / each.sum() for each in np.random.default_rng(seed).uniform(2, 3, (2, 6)))
    plan = cp.Variable((6, 6), nonneg=True)
    objective = cp.Minimize(cp.sum(plan) + 1e-3 * cp.sum_squares(plan))
    solve(cp.Problem(objective, [cp.sum(plan, axis=1) == a, cp.sum(plan, axis=0) == b]))
    assert plan.value == approx((a[:, None] + b) / 6 - 1 / 36, abs=1e-12)
