import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import svmqp
from svmqp.estimators import SVC, SVR, IndefiniteKernelWarning, NuSVC, OneClassSVM
from tests.estimators.cases import ALL, blobs, data_for, values


def test_infinite_C_is_the_hard_margin_however_narrow():
    model = SVC(kernel="linear", C=math.inf).fit([[0], [1e-6], [1]], [0, 1, 1])
    assert_allclose([model.coef_[0, 0], model.intercept_[0]], [2e6, -1])
    assert_allclose(model.dual_coef_, [[-2e12, 2e12]])
    assert list(model.categories_) == ["free", "free", "zero"]


def test_the_witness_of_an_inseparable_pair_counts_training_rows():
    X, y = [[9], [7], [0], [1], [2]], ["a", "b", "b", "c", "b"]
    with pytest.raises(svmqp.NotSeparableError, match=r"class 'b' against class 'c'.*row 3.*finite C") as caught:
        SVC(kernel="linear", C=math.inf).fit(X, y, [1, 0, 1, 1, 1])
    assert_allclose(caught.value.witness.weights, [0, 0, 0.5, 1, 0.5])


def test_infinite_C_in_regression_is_the_hard_tube():
    model = SVR(kernel="linear", C=math.inf, epsilon=0.5).fit([[0], [1e-3], [1]], [0, 2, 2000])
    assert_allclose([model.coef_[0, 0], model.intercept_[0]], [1999, 0.5])
    with pytest.raises(svmqp.InputError, match="finite C"):
        SVR(kernel="linear", C=math.inf).fit([[0], [1], [2]], [0, 1, 0])


@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed", lambda A, B: A @ B.T])
def test_a_tube_that_holds_every_target_has_no_support_vector(kernel):
    model = SVR(kernel=kernel, epsilon=5).fit(np.eye(3), [1, 2, 4])
    assert model.dual_coef_.shape == (1, 0)
    assert_allclose(model.predict(np.ones((2, 3))), 2.5)


@pytest.mark.parametrize("kind", ALL)
@given(seed=st.integers(0, 10**6))
def test_a_whole_weight_is_that_many_copies(kind, seed):
    X, y = data_for(kind, rows=30, seed=seed)
    weights = np.random.default_rng(seed).integers(0, 4, 30)
    weights[np.unique(y, return_index=True)[1][:3]] = 6
    model = kind(nu=0.23) if "nu" in kind().get_params() else kind()
    weighted = values(model.fit(X, y, weights), X)
    assert_allclose(weighted, values(model.fit(X.repeat(weights, axis=0), y.repeat(weights)), X), atol=1e-7)


def test_categories_cover_every_row_and_the_certificate_holds_for_the_attributes():
    X, y = blobs(2, spread=2)
    weights = np.arange(60) % 3
    model = SVC(C=2, gamma=0.2).fit(X, y, weights)
    alpha = np.zeros(60)
    alpha[model.support_] = np.abs(model.dual_coef_[0])
    assert set(model.categories_) == {"zero", "free", "bounded"}
    assert_array_equal(model.categories_, np.select([alpha == 0, alpha == 2 * weights], ["zero", "bounded"], "free"))
    problem = svmqp.SoftMargin(X, y, 2, svmqp.kernels.RBF(0.2), weights)
    assert svmqp.certify(problem, alpha, model.intercept_[0]).optimal
    assert not hasattr(model.fit(*blobs(3)), "categories_")


@given(seed=st.integers(0, 10**6), nu=st.floats(0.05, 0.95))
def test_nu_bounds_the_outliers_and_the_boundary_is_inside(seed, nu):
    X, _ = blobs(seed=seed)
    model = OneClassSVM(nu=nu).fit(X)
    assert np.count_nonzero(model.predict(X) < 0) - 1e-9 <= nu * 60 <= len(model.support_) + 1e-9
    assert not model.decision_function(X)[model.categories_ == "free"].any()


def test_an_indefinite_kernel_gives_a_kkt_point_that_is_not_called_optimal():
    X, y = blobs(2)
    with pytest.warns(IndefiniteKernelWarning):
        model = SVC(kernel="sigmoid", gamma=0.5).fit(X, y)
    margins, categories = (2 * y - 1) * model.decision_function(X), model.categories_
    assert margins[categories == "zero"].min() >= 1 - 1e-9
    assert margins[categories != "zero"].max() <= 1 + 1e-9
    assert not model.certificates_[0].optimal
    assert "indefinite" in model.certificates_[0].notes[0]


def test_an_infeasible_nu_names_its_pair():
    with pytest.raises(svmqp.InputError, match=r"class 0 against class 2: nu = 0\.5 is infeasible"):
        NuSVC().fit(np.arange(11)[:, None], [0] * 5 + [1] * 5 + [2])


def test_a_linear_model_keeps_its_digits_far_from_the_origin():
    X, y = blobs()
    X = (X * 64).round() / 64  # so that the shift is exact
    model = SVC(kernel="linear", decision_function_shape="ovo")
    near = model.fit(X, y).decision_function(X)
    assert_allclose(model.fit(X + 2.0**40, y).decision_function(X + 2.0**40), near, atol=1e-8)
