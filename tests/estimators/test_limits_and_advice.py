import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale

import svmqp
from svmqp.estimators import SVC, SVR, IndefiniteKernelWarning, LinearSVC, LinearSVR, NuSVC, OneClassSVM
from tests.estimators.cases import ALL, blobs, data_for, values

LIBRARY_WORDS = r"SoftMargin|HardMargin|solve\(|time_limit|kernels\.RBF"


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("kind", ALL)
def test_max_iter_stops_with_one_warning_and_a_model_that_is_not_called_optimal(kind, kernel):
    X, y = data_for(kind, rows=300)
    with pytest.warns(ConvergenceWarning, match=r"terminated early \(max_iter=1\)") as caught:
        model = kind(kernel=kernel, max_iter=1).fit(X, y)
    assert [warning.filename for warning in caught] == [__file__]
    assert (model.fit_status_, np.max(model.n_iter_)) == (1, 1)
    assert not all(certificate.optimal for certificate in model.certificates_)
    assert np.isfinite(values(model, X)).all()
    assert model.set_params(max_iter=10**6).fit(X, y).fit_status_ == 0


@pytest.mark.parametrize(
    "model", [SVC(max_iter=0), SVC(max_iter=2, probability=True), SVR(C=np.inf, max_iter=2)], ids=repr
)
def test_max_iter_also_bounds_calibration_and_the_hard_tube(model):
    X, y = blobs()
    with pytest.warns(ConvergenceWarning) as caught:
        model.fit(X, y)
    assert (len(caught), model.fit_status_, len(model.predict(X))) == (1, 1, 60)


def test_an_early_stop_advises_scaling_only_for_unscaled_data():
    X, y = load_breast_cancer(return_X_y=True)
    for data, is_advised in ((X, True), (scale(X), False)):
        with pytest.warns(ConvergenceWarning) as caught:
            SVC(max_iter=3).fit(data, y)
        assert ("StandardScaler" in str(caught[0].message)) == is_advised


@pytest.mark.parametrize("model", [SVC(probability=True), SVR(), LinearSVC()], ids=repr)
def test_verbose_shows_progress_and_changes_nothing(model, capfd):
    X, y = blobs()
    expected = values(model.fit(X, y), X)
    assert capfd.readouterr() == ("", "")
    assert_array_equal(values(model.set_params(verbose=1).fit(X, y), X), expected)
    assert "solving: 100%" in capfd.readouterr().err


@pytest.mark.parametrize("model", [SVC(), SVC(probability=True), NuSVC(), SVR(), OneClassSVM()], ids=repr)
@pytest.mark.parametrize("load", [load_breast_cancer, load_iris])
def test_an_indefinite_kernel_warns_once_a_fit(model, load):
    X, y = load(return_X_y=True)
    with pytest.warns(IndefiniteKernelWarning, match="not certified") as caught:
        model.set_params(kernel="sigmoid").fit(scale(X), y)
    assert [warning.filename for warning in caught] == [__file__]
    assert model.fit_status_ == 0


@pytest.mark.parametrize(("factor", "is_advised"), [(1, False), (1e4, True)])
def test_what_float64_cannot_settle_gets_advice_that_suits_the_data(factor, is_advised):
    X, y = blobs(3, rows=900, width=2, spread=3)
    with pytest.raises(svmqp.NotCertifiedError, match=r"class . against class .: float64.*ower C") as caught:
        SVC(C=1e22, gamma=0.01 / factor**2).fit(factor * scale(X), y)
    error = pickle.loads(pickle.dumps(caught.value))
    assert ("StandardScaler" in str(error), error.cause) == (is_advised, "rounding")
    assert not error.solution.certificate.optimal


@pytest.mark.parametrize("model", [NuSVC(kernel="linear", nu=0.01), OneClassSVM(kernel="linear")], ids=repr)
def test_a_zero_margin_is_explained_in_the_estimators_terms(model):
    X, y = blobs(2, spread=3)
    with pytest.raises(svmqp.InputError, match=rf'^(?!.*({LIBRARY_WORDS})).*margin is zero.*kernel="rbf"'):
        model.fit(scale(X), y)


def test_the_advised_nu_is_feasible_for_every_pair():
    X, y = np.arange(20)[:, None], [0] * 7 + [1] * 2 + [2] * 11
    with pytest.raises(svmqp.InputError, match=r"class 1 against class 2.*nu ≤ 0\.3076,"):  # 2 · 2/13
        NuSVC().fit(X, y)
    assert NuSVC(nu=0.3076).fit(X, y).fit_status_ == 0


def test_with_break_ties_a_pair_at_exactly_zero_votes_for_its_earlier_class():
    model = SVC(kernel="linear", C=100).fit([[-1], [1], [5]], [0, 1, 2])
    assert model.predict([[0]]) == [1]
    assert model.set_params(break_ties=True).predict([[0]]) == [0]


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_rounding_does_not_decide_a_point_midway_between_mirror_images(kernel, layout):
    for seed in range(10):
        half = np.random.default_rng(seed).integers(1, 9, (4, 3))
        model = SVC(kernel=kernel, C=100, gamma=0.1).fit(layout(np.vstack([2.0 + half, 2.0 - half])), [0] * 4 + [1] * 4)
        assert model.decision_function([[2, 2, 2]]) == [0]


@pytest.mark.parametrize("model", [SVR(), SVR(kernel="linear"), LinearSVR()], ids=repr)
def test_a_wild_target_gives_the_model_of_any_other_that_is_bounded(model):
    random = np.random.default_rng(0)
    X = random.normal(size=(1500, 5))
    y = X @ [1, -1, 0.5, 0, 2] + 0.3 * random.normal(size=1500)
    tame, wild = (model.fit(X, np.r_[first, y[1:]]).predict(X) for first in (1e3, 1e20))
    assert_allclose(wild, tame, atol=1e-7)


@pytest.mark.parametrize("gamma", [1e-9, 1e-7, 1e-5])
@pytest.mark.parametrize("C", [1e6, 1e8, 1e10])
def test_a_tiny_gamma_is_certified_and_is_nearly_the_linear_kernel(C, gamma):
    X, y = load_iris(return_X_y=True)
    X = scale(X)
    with warnings.catch_warnings(action="error"):
        model = SVC(C=C, gamma=gamma, decision_function_shape="ovo").fit(X, y)
    assert all(certificate.optimal for certificate in model.certificates_)
    if gamma == 1e-9:  # K = 1 + 2γ x·x′ + terms that Σβ = 0 cancels + O(γ²)
        linear = SVC(kernel="linear", C=2 * gamma * C, decision_function_shape="ovo").fit(X, y)
        assert_allclose(model.decision_function(X), linear.decision_function(X), atol=1e-4)
