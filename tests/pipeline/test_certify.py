import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_breast_cancer

from svmqp import HardMargin, InputError, LossRegression, SoftMargin, certify, kernels, losses, solve
from tests.routes import FIVE, THREE, blobs


def broken(certificate):
    assert not certificate.optimal
    return {violation.condition: violation.rows for violation in certificate.violations}


def test_the_optimum_passes():
    certificate = certify(HardMargin(*THREE), alpha=[0.25, 0, 0.25])
    assert certificate.optimal and not certificate.violations
    assert certificate.primal_objective == pytest.approx(0.25) == certificate.dual_objective


def test_stationary_point_with_a_negative_multiplier():
    assert broken(certify(HardMargin(*THREE), alpha=[1.5, -1, 0.5])) == {"dual_feasibility": (1,)}


def test_multiplier_above_c():
    assert broken(certify(SoftMargin(*THREE, C=0.2), alpha=[0.25, 0, 0.25])) == {"dual_feasibility": (0, 2)}


def test_unbalanced_multipliers():
    assert "stationarity" in broken(certify(HardMargin(*THREE), alpha=[0.25, 0, 0.3]))


def test_wrong_b_breaks_feasibility_on_one_side_and_complementarity_on_the_other():
    certificate = certify(HardMargin(*THREE), alpha=[0.25, 0, 0.25], b=-1.9)
    assert broken(certificate) == {"primal_feasibility": (2,), "complementarity": (0,)}


def test_multiplier_on_a_row_of_weight_zero():
    problem = SoftMargin(*THREE, sample_weight=[1, 0, 1])
    assert broken(certify(problem, alpha=[0.25, 0.1, 0.25])) == {"dual_feasibility": (1,)}


def test_every_b_in_the_interval_passes_and_none_outside():
    problem = SoftMargin(*THREE, C=0.1)
    verdicts = [certify(problem, [0.1, 0, 0.1], b).optimal for b in (-0.41, -0.4, -0.25, -0.2, -0.19)]
    assert verdicts == [False, True, True, True, False]


@pytest.mark.parametrize("C", [1e-12, 1, 1e10])
def test_a_wrong_answer_fails_at_any_c(C):
    problem = SoftMargin(*FIVE, C=C)
    alpha = solve(problem).alpha
    assert certify(problem, alpha).optimal
    assert not certify(problem, alpha * 0.999).optimal
    assert not certify(problem, np.zeros(5)).optimal


def test_own_answer_passes_on_unscaled_data():
    problem = HardMargin(*load_breast_cancer(return_X_y=True))
    solution = solve(problem)
    assert certify(problem, solution.alpha, solution.b).optimal


@given(seed=st.integers(0, 10**6), kernel=st.sampled_from([kernels.Linear(), kernels.RBF(1)]), b=st.floats(-2, 2))
def test_objectives_are_those_of_the_definitions(seed, kernel, b):
    X, y = blobs(10, seed=seed)
    alpha = np.repeat(np.random.default_rng(seed).uniform(0, 3, 5), 2)  # labels alternate, so Σαy = 0
    certificate, coef, K = certify(SoftMargin(X, y, 3, kernel), alpha, b), alpha * y, kernel(X)
    primal = coef @ K @ coef / 2 + 3 * np.maximum(1 - y * (K @ coef + b), 0).sum()
    dual = alpha.sum() - coef @ K @ coef / 2
    assert (certificate.primal_objective, certificate.dual_objective) == pytest.approx((primal, dual))
    assert certificate.gap == pytest.approx((primal - dual) / max(primal, abs(dual)))


@given(seed=st.integers(0, 10**6), loss=st.sampled_from(["hinge", "squared_hinge"]))
def test_objectives_bracket_the_optimum_even_for_infeasible_multipliers(seed, loss):
    problem = SoftMargin(*blobs(10, seed=seed), loss=loss)
    certificate = certify(problem, np.random.default_rng(seed).uniform(-0.5, 1.5, 10))
    assert certificate.dual_objective <= solve(problem, "newton").objective <= certificate.primal_objective


def test_bad_multipliers_are_bad_input():
    with pytest.raises(InputError, match="alpha has 2"):
        certify(HardMargin(*THREE), alpha=[1, 1])
    with pytest.raises(InputError, match="NaN at row 1"):
        certify(HardMargin(*THREE), alpha=[1, np.nan, 1])


@pytest.mark.parametrize(
    "problem", [HardMargin(*FIVE), SoftMargin(*blobs()), SoftMargin(*blobs(), loss="squared_hinge")]
)
def test_b_is_found_for_an_interior_point_answer(problem):
    raw = solve(problem).raw
    assert certify(problem, raw.alpha).gap <= 1e-7


@pytest.mark.parametrize("loss", [losses.Squared(), losses.Huber(0.5)], ids=repr)
@pytest.mark.parametrize("seed", range(6))
def test_a_smooth_loss_on_tiny_features_passes_at_its_optimum_and_nowhere_else(loss, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((400, 3))
    problem = LossRegression(X * 1e-9, X @ [1, -1, 2] + rng.standard_normal(400), loss)
    solution = solve(problem)
    assert certify(problem, dual_coef=solution.dual_coef).optimal
    assert not certify(problem, dual_coef=solution.dual_coef * (1 - 1e-6)).optimal
    assert not certify(problem, dual_coef=solution.dual_coef, b=solution.b + 1e-6).optimal
