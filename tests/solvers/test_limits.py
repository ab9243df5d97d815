"""Each of the engines' methods stops at max_iter and at the time limit."""

import functools

import numpy as np
import pytest

from svmqp import NotCertifiedError, SoftMargin, kernels, losses, solve
from svmqp.runtime import Budget
from svmqp.solvers import coordinates, interior, kernel_engine, kernel_newton, smo
from svmqp.solvers.lagrangian import Lagrangian
from tests.routes import blobs
from tests.solvers.test_features import word_counts

X, y = blobs(1500, 4, apart=2.5)


def without_signal():
    rng = np.random.default_rng(0)
    return SoftMargin(rng.standard_normal((1500, 1)), rng.random(1500) < 0.2, 100, kernels.RBF(0.5))


# A problem that takes the method, and the function through which it does.
METHODS = {
    "one block": (lambda: SoftMargin(X[::3], y[::3], 30, kernels.RBF(0.5)), smo, "_solve_as_one_block"),
    "working sets": (lambda: SoftMargin(X, y, 30, kernels.RBF(0.5)), smo._Search, "run"),
    "one system": (
        lambda: SoftMargin(X, y, 1e4, kernels.RBF(0.5), loss=losses.Squared()),
        kernel_engine,
        "_solve_linear_system",
    ),
    "kernel newton": (lambda: SoftMargin(X, y, 2.0**15, kernels.RBF(0.05)), kernel_newton, "descend"),
    "low rank": (without_signal, kernel_engine.newton, "run"),
    "lagrangian": (lambda: SoftMargin(X, y, 30), Lagrangian, "minimise"),
    "coordinates": (lambda: SoftMargin(*word_counts(1000, 8000, 60), 100), coordinates.Descent, "run"),
    "interior": (lambda: SoftMargin(*word_counts(3000, 1020, 60), 100), interior.Interior, "run"),
}


class EnteredError(Exception):
    """Carries the steps that were taken before the method."""


def on_entering(method, monkeypatch, act):
    """The method's problem. `act` gets the budget whenever the method begins."""
    make, owner, name = METHODS[method]
    original = getattr(owner, name)

    @functools.wraps(original)
    def entered(*arguments):
        act(next((a for a in arguments if isinstance(a, Budget)), None) or arguments[0].budget)
        return original(*arguments)

    monkeypatch.setattr(owner, name, entered)
    return make()


@pytest.mark.parametrize("method", METHODS)
def test_a_method_takes_only_the_steps_that_are_left(method, monkeypatch):
    entries = []

    def note(budget):
        entries.append(budget.steps)
        if budget.iterations == np.inf:
            raise EnteredError

    problem = on_entering(method, monkeypatch, note)
    with pytest.raises(EnteredError):
        solve(problem)
    try:
        solution = solve(problem, max_iter=entries[0] + 2)
    except NotCertifiedError as error:
        solution = error.solution
        assert error.cause == "iterations"
    assert entries[1] == entries[0] and solution.raw.iterations == entries[0] + 2


@pytest.mark.parametrize("method", [method for method in METHODS if method != "one block"])
def test_a_method_stops_when_the_time_is_up(method, monkeypatch):
    """The time runs out as the method begins. One block is a single call of a few milliseconds."""
    entries = []
    problem = on_entering(method, monkeypatch, lambda budget: (entries.append(budget.steps), budget.expire()))
    with pytest.raises(NotCertifiedError) as caught:
        solve(problem, time_limit=1000)
    assert caught.value.cause == "time" and caught.value.solution.raw.iterations == entries[0]
    assert np.isfinite(caught.value.solution.decision).all()


def test_few_steps_are_not_spent_on_a_sample(monkeypatch):
    monkeypatch.setattr(kernel_engine, "SAMPLE_FROM", 100)
    with pytest.raises(NotCertifiedError) as caught:
        solve(SoftMargin(X, y, 0.1, kernels.RBF(0.1)), max_iter=20)
    assert caught.value.solution.raw.iterations == 20 and 20 < len(caught.value.solution.support) <= 40


def test_time_that_is_reserved_counts_as_spent():
    budget = Budget(seconds=100)
    budget.reserve(10)
    assert not budget.is_spent
    budget.reserve(200)
    assert budget.is_spent
    budget.reserve(0)
    assert budget.expired
