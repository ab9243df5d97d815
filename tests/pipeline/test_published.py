"""Published figures on public data, and the optima that go with them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_svmlight_file

from svmqp import IndefiniteKernelError, SoftMargin, cross_check, kernels, solve
from tests.routes import ALL_ROUTES


@pytest.mark.parametrize("route", ALL_ROUTES)
def test_heart_scale(heart, route):
    solution = route(SoftMargin(*heart, kernel=kernels.RBF(1 / 13)))
    assert solution.objective == pytest.approx(100.8772916, abs=1e-7)
    assert solution.raw.objective == pytest.approx(100.8772916, rel=1e-6)
    assert solution.b == pytest.approx(-0.424508, abs=1e-6)
    assert (solution.counts["free"], solution.counts["bounded"]) == (25, 107)
    assert solution.certificate.gap <= 1e-9


@pytest.mark.parametrize("route", ALL_ROUTES)
@pytest.mark.parametrize(
    ("kernel", "C", "objective", "counts", "errors"),
    [
        (kernels.Linear(), 1e4, 1229796.4436, (3, 121), (0.270, 0.288)),
        (kernels.Linear(), 0.01, 1.5277945, (0, 168), (0.26, 0.30)),
        (kernels.Polynomial(4, coef0=1), 1, None, (15, 96), (0.180, 0.245)),
        (kernels.RBF(1), 1, 86.9332806, (29, 87), (0.160, 0.218)),
    ],
)
def test_mixture(mixture, route, kernel, C, objective, counts, errors):
    solution = route(SoftMargin(mixture["X"], mixture["y"], C, kernel))
    assert (solution.counts["free"], solution.counts["bounded"]) == counts
    assert solution.certificate.gap <= 1e-9
    assert solution.objective == pytest.approx(objective or solution.objective, rel=5e-8)
    if solution.solver != "smo" or solution.raw.status == "optimal":
        assert solution.raw.objective == pytest.approx(solution.objective, rel=1e-5)
    says_positive = solution.decision_function(mixture["X_grid"]) > 0
    test_error = mixture["density"] @ np.where(says_positive, 1 - mixture["p_positive"], mixture["p_positive"])
    assert np.mean(solution.predict(mixture["X"]) != mixture["y"]) == pytest.approx(errors[0])
    assert test_error == pytest.approx(errors[1], abs=5e-3 if C < 1 else 1e-3)
    if C == 1e4:
        assert_allclose([*solution.w, solution.b], [-0.189736, 1.207705, -0.731422], atol=1e-6)
    if C == 0.01:
        assert_allclose(solution.b_interval, [-0.275025, -0.274189], atol=1e-6)


@pytest.mark.parametrize(
    ("scaled", "gamma", "C", "objective", "correct"),
    [(False, 0.25, 1, 1061.5289674, 2677), (True, 0.25, 1, 507.3069895, 3845), (True, 2, 2, 595.5956593, 3875)],
)
def test_svmguide1(shared, scaled, gamma, C, objective, correct):
    (X, y), (X_test, y_test) = (load_svmlight_file(shared / name) for name in ("svmguide1", "svmguide1.t"))
    X, X_test = X.toarray(), X_test.toarray()
    if scaled:
        low, span = X.min(axis=0), np.ptp(X, axis=0)
        X, X_test = 2 * (X - low) / span - 1, 2 * (X_test - low) / span - 1
    solution = solve(SoftMargin(X, y, C, kernels.RBF(gamma)))
    assert solution.objective == pytest.approx(objective, abs=1e-7)
    assert np.count_nonzero(solution.predict(X_test) == y_test) == correct


@pytest.mark.parametrize("solver", [None, "clarabel"])
@pytest.mark.parametrize("name", ["spam", "magic"])
def test_raw_data_solves_with_the_linear_kernel(shared, name, solver):
    data = np.load(shared / f"{name}.npz")
    problem = SoftMargin(data["X"], data["y"])
    solution = solve(problem, solver)
    primal = (
        solution.w @ solution.w / 2 + np.maximum(1 - problem.signs * (problem.X @ solution.w + solution.b), 0).sum()
    )
    dual = solution.alpha.sum() - np.sum((solution.dual_coef @ problem.X) ** 2) / 2
    assert primal == pytest.approx(dual, rel=1e-9)


def test_sigmoid_is_indefinite_on_heart_scale(heart):
    with pytest.raises(IndefiniteKernelError, match=r"-0\.835"):
        solve(SoftMargin(*heart, kernel=kernels.Sigmoid(1 / 13, 0)))


def test_magic_is_cross_checked_by_aggregation(shared):
    data = np.load(shared / "magic.npz")
    X = (data["X"] - data["X"].mean(axis=0)) / data["X"].std(axis=0)
    report = cross_check(SoftMargin(X, data["y"], kernel=kernels.RBF(0.1)))
    assert report.ok and report.aggregated
