"""What is certified is what predicts, also where the sum over the support vectors is another function in float64."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.metrics.pairwise import linear_kernel

from svmqp import (
    EpsilonRegression,
    InputError,
    OneClass,
    SoftMargin,
    kernels,
    solve,
    solve_exactly,
)
from svmqp.estimators import SVC, SVCCV, SVR, Classifier, OneClassSVM, Regressor, save_libsvm
from tests.estimators.cases import values

YEARS = np.arange(1950.0, 2020)[:, None]
TREND = np.sin((YEARS[:, 0] - 1950) / 12) + 0.2 * np.random.default_rng(0).normal(size=70)
CUBIC, BY_NAME = kernels.Polynomial(3, 1, 1), {"kernel": "poly", "gamma": "auto", "coef0": 1}


def reloaded(model):
    return pickle.loads(pickle.dumps(model))


def assert_not_exported(model, folder):
    with pytest.raises(InputError, match="to_sklearn cannot carry"):
        model.to_sklearn()
    with pytest.raises(InputError, match=r"LIBSVM file cannot (carry|hold)"):
        save_libsvm(model, folder / "model")


@pytest.fixture(scope="module")
def exact_on_years():
    """The optimal f in Fractions."""
    return np.array(solve_exactly(SoftMargin(YEARS, TREND > 0, kernel=CUBIC)).decision, float)


@pytest.mark.parametrize(
    "model",
    [
        SVC(**BY_NAME),
        SVC(kernel=CUBIC, probability=True),
        SVCCV(C=[1], gamma=[1], kernel="poly", coef0=1, cv=[(np.arange(70), np.arange(70))]),
        Classifier(SoftMargin, kernel=CUBIC),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_cubic_in_the_years_is_the_exact_optimum(model, exact_on_years, tmp_path):
    model = reloaded(model.fit(YEARS, TREND > 0))
    assert_allclose(model.decision_function(YEARS), exact_on_years, atol=1e-6)
    assert model.score(YEARS, TREND > 0) == getattr(model, "best_score_", 68 / 70) == 68 / 70
    if hasattr(model, "predict_proba"):
        assert np.mean(model.predict_proba(YEARS).argmax(axis=1) == (TREND > 0)) > 0.9
    if hasattr(model, "to_sklearn"):
        assert_not_exported(model, tmp_path)


@pytest.mark.parametrize("model", [SVR(**BY_NAME), Regressor(EpsilonRegression, kernel=CUBIC)], ids=["SVR", "own"])
def test_regression_on_the_years_is_the_exact_optimum(model):
    X, y = YEARS[::3], TREND[::3]
    exact = solve_exactly(EpsilonRegression(X, y, kernel=CUBIC))
    assert_allclose(reloaded(model.fit(X, y)).predict(X), np.array(exact.decision, float), atol=1e-6)


@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
def test_each_problem_of_many_classes_keeps_its_own_function(multiclass):
    X, y = YEARS[::2], np.digitize(TREND[::2], [-0.5, 0.5])
    model = reloaded(SVC(**BY_NAME, multiclass=multiclass, decision_function_shape=multiclass).fit(X, y))
    for k, (own, absent) in enumerate([(0, 2), (0, 1), (1, 0)] if multiclass == "ovo" else [(0, 3), (1, 3), (2, 3)]):
        rows = y != absent
        exact = solve_exactly(SoftMargin(X[rows], y[rows] == own, kernel=CUBIC))
        assert_allclose(model.decision_function(X[rows])[:, k], np.array(exact.decision, float), atol=1e-6)


def rounded_products(A, B):
    return (A @ B.T).astype(np.float32)


@pytest.mark.parametrize(
    "kernel", ["precomputed", rounded_products, kernels.Custom(rounded_products)], ids=["matrix", "function", "custom"]
)
def test_a_float32_kernel_predicts_with_its_clipping(kernel, tmp_path):
    X, y = load_breast_cancer(return_X_y=True)
    K = rounded_products(X, X)
    points = K if kernel == "precomputed" else X
    model = copy.deepcopy(SVC(kernel=kernel, C=10).fit(points, y))
    certified = solve(SoftMargin(K, y, 10, kernels.Precomputed()))
    assert_allclose(model.decision_function(points), certified.decision_function(K), atol=1e-4)
    assert model.score(points, y) > 0.96
    assert_not_exported(model, tmp_path)


def test_clipping_is_kept_for_each_pair_and_without_classes():
    X, y = load_wine(return_X_y=True)
    K, given = linear_kernel(X.astype(np.float32)), {"kernel": kernels.Precomputed()}
    rows = y > 0
    pairs = reloaded(SVC(kernel="precomputed", C=10, decision_function_shape="ovo").fit(K, y))
    last = solve(SoftMargin(K[np.ix_(rows, rows)], y[rows] == 1, 10, **given))
    assert_allclose(pairs.decision_function(K)[:, 2], last.decision_function(K[:, rows]), atol=1e-5)
    for model, problem in [
        (SVR(**given), EpsilonRegression(K, y, **given)),
        (OneClassSVM(**given), OneClass(K, **given)),
    ]:
        expected = solve(problem).decision
        assert_allclose(values(reloaded(model.fit(K, y)), K), expected, atol=1e-6 * abs(expected).max())


def test_a_distant_class_costs_the_other_pairs_no_digits():
    X, y = np.array([[-1e12], [0.1], [0.3]]), [0, 1, 2]
    model = SVC(kernel="linear", C=np.inf, decision_function_shape="ovo").fit(X, y)
    assert_allclose(model.decision_function([[0.1], [0.25]])[:, 2], [1, -0.5], atol=1e-9)


def test_a_hyperplane_whose_sum_over_the_support_vectors_cancels_is_not_exported(tmp_path):
    X, y = 1.7e9 + np.array([[0.1], [1.3], [2.2], [3.7]]), [0, 0, 1, 1]
    model = SVC(kernel="linear", C=100).fit(X, y)
    assert_allclose(model.decision_function(X[1:3]), [-1, 1])
    assert_not_exported(model, tmp_path)


def test_a_float32_function_predicts_its_training_rows_as_they_were_certified():
    X, y = load_breast_cancer(return_X_y=True)
    X = X.astype(np.float32)
    model = SVC(kernel=lambda A, B: A.astype(np.float32) @ B.astype(np.float32).T, C=10).fit(X, y)
    on_margin = model.categories_.ravel() == "free"
    assert np.abs(model.decision_function(X)[on_margin]) == pytest.approx(1, abs=1e-5)
