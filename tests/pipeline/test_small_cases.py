"""Small hard problems whose answers were found in rational arithmetic."""

import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from svmqp import HardMargin, NotSeparableError, SoftMargin, kernels, solve, solve_exactly
from tests.routes import ALL_ROUTES

CASES = json.loads((Path(__file__).parent / "small_cases.json").read_text())
CASES = CASES["cases"] if isinstance(CASES, dict) else CASES
SOLVABLE = [case for case in CASES if "error" not in case["expect"]]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=[case["name"] for case in cases])


def build(case):
    settings = dict(case["kernel"])
    kernel = {"linear": kernels.Linear, "polynomial": kernels.Polynomial}[settings.pop("name")](**settings)
    if case["model"] == "hard":
        return HardMargin(case["X"], case["y"], kernel=kernel)
    return SoftMargin(case["X"], case["y"], case["C"], kernel, case.get("sample_weight"))


def assert_close(actual, expected, floor=1e-12):
    assert np.abs(np.subtract(actual, expected)).max() <= 1e-6 * np.abs(expected).max() + floor


def assert_right(solution, case):
    expect, count = case["expect"], len(case["y"])
    assert solution.certificate.optimal
    assert solution.objective == pytest.approx(expect["objective"], rel=1e-8, abs=0)
    if "w" in expect:
        assert_close(solution.w, expect["w"])
    assert_close(solution.b_interval, expect["b_interval"], 1e-9)
    assert_close(solution.decision_function(case["X"]), expect["decision"])
    assert solution.alpha_is_unique == expect["alpha_unique"]
    if expect["alpha_unique"]:
        assert_close(solution.alpha[:count], expect["alpha"], 0)
        assert list(solution.categories[:count]) == expect["categories"]
    else:
        low, high = np.array(expect["alpha_range"]).T
        assert np.all((low - 1e-9 <= solution.alpha[:count]) & (solution.alpha[:count] <= high + 1e-9))


@pytest.mark.parametrize("route", ALL_ROUTES)
@each(CASES)
def test_case_is_right_on_every_route(case, route):
    problem = build(case)
    if "error" not in case["expect"]:
        assert_right(route(problem), case)
        return
    with pytest.raises(NotSeparableError) as caught:
        route(problem)
    signed = caught.value.witness.weights * problem.signs
    assert caught.value.witness.exact
    assert signed[problem.signs > 0].sum() == pytest.approx(1) == -signed[problem.signs < 0].sum()
    assert caught.value.witness.weights.min() >= 0
    assert np.abs(signed @ problem.X).max() <= 1e-14


@each([case for case in SOLVABLE if "exact" in case["expect"]])
def test_rational_solver_gives_the_exact_fractions(case):
    solution, expect = solve_exactly(build(case)), case["expect"]
    assert solution.objective == Fraction(expect["exact"]["objective"])
    assert solution.alpha_is_unique == expect["alpha_unique"]
    if "alpha" in expect["exact"]:
        assert list(solution.alpha) == [Fraction(text) for text in expect["exact"]["alpha"]]


@pytest.mark.parametrize("solver", [None, "smo", "clarabel"])
@each([case for case in SOLVABLE if any(case["expect"].get("w", []))])
def test_far_away_points_change_nothing(case, solver):
    X, w = np.array(case["X"], float), np.array(case["expect"]["w"])
    rng = np.random.default_rng(0)
    sides = rng.choice([-1, 1], 1000)
    reach = max(np.abs(case["expect"]["decision"]).max(), 1)
    far = X[0] + np.outer(sides * rng.uniform(10, 1000, 1000) * reach, w / (w @ w))
    padded = dict(case, X=np.vstack([X, far]), y=[*case["y"], *sides])
    if "sample_weight" in case:
        padded["sample_weight"] = case["sample_weight"] + [1] * 1000
    solution = solve(build(padded), solver)
    assert_right(solution, case)
    assert not solution.alpha[len(X) :].any()
