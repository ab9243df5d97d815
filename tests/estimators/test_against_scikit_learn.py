"""LIBSVM caches kernel values in float32, so even at a tight tolerance it agrees to about five digits."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import datasets, svm
from sklearn.metrics.pairwise import laplacian_kernel

from svmqp.estimators import SVC, SVR, NuSVC, OneClassSVM
from tests.estimators.cases import ALL, CLASSIFIERS, blobs, data_for, peer, plain, values

KERNELS = {
    "rbf": {"gamma": 0.3},
    "linear": {"kernel": "linear"},
    "lifted poly": {"kernel": "poly", "degree": 2, "gamma": 0.2, "coef0": 1.0},
    "tiled poly": {"kernel": "poly", "degree": 9, "gamma": 0.01, "coef0": 1.0},
    "precomputed": {"kernel": "precomputed"},
    "function": {"kernel": laplacian_kernel},
}
KINDS = [*((kind, 2) for kind in ALL), *((kind, 4) for kind in CLASSIFIERS)]


def assert_close(ours, theirs, name=""):
    assert type(ours) is type(theirs), name
    ours, theirs = plain(ours), plain(theirs)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), name
    assert_allclose(ours, theirs, atol=1e-3 * np.abs(theirs).max(initial=0), err_msg=name)


@pytest.mark.parametrize("kind", ALL)
def test_parameters_and_defaults_are_the_same(kind):
    ours, theirs = kind().get_params(), getattr(svm, kind.__name__)().get_params()
    assert {name: ours[name] for name in theirs} == theirs
    assert set(ours) - set(theirs) == ({"multiclass", "n_jobs"} if kind in CLASSIFIERS else set())
    assert all(p.kind is p.KEYWORD_ONLY for p in inspect.signature(kind).parameters.values())


@pytest.mark.parametrize("form", ["dense", "weighted", "sparse"])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("kind", "classes"), KINDS)
def test_fitted_attributes_are_the_same(kind, classes, kernel, form):
    X, y = data_for(kind, classes, spread=0.8)
    new = X[:20] + 0.3
    if kernel == "precomputed":
        X, new = laplacian_kernel(X), laplacian_kernel(new, X)
    elif form == "sparse":
        X, new = sparse.csr_matrix(X), sparse.csr_matrix(new)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y)) if form == "weighted" else None
    model = kind(**KERNELS[kernel])
    if "nu" in model.get_params():
        model.set_params(nu=0.63)  # not a whole number of rows, which would leave b undetermined
    if kind in CLASSIFIERS and form == "weighted":
        model.set_params(class_weight={0: 2.5})
    ours, theirs = model.fit(X, y, weights), peer(model).fit(X, y, weights)

    assert all(certificate.optimal for certificate in ours.certificates_)
    assert len(ours.certificates_) == len(theirs.intercept_)
    assert_array_equal(ours.support_, theirs.support_)
    names = "support_ support_vectors_ n_support_ dual_coef_ intercept_ coef_ classes_ class_weight_ offset_"
    for name in [*names.split(), "n_features_in_", "shape_fit_", "fit_status_"]:
        assert hasattr(ours, name) == hasattr(theirs, name), name
        if hasattr(theirs, name):
            assert_close(getattr(ours, name), getattr(theirs, name), name)
    assert type(ours.n_iter_) is type(theirs.n_iter_)
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)
    assert_close(values(ours, new), values(theirs, new))
    assert_close(ours.predict(new), theirs.predict(new))
    if kind in CLASSIFIERS:
        assert_close(*(m.set_params(decision_function_shape="ovo").decision_function(new) for m in (ours, theirs)))
    if kind is OneClassSVM:
        assert_close(ours.score_samples(new), theirs.score_samples(new))


@pytest.mark.parametrize(("kind", "classes"), KINDS)
def test_rows_of_no_weight_are_left_out_and_support_counts_all_rows(kind, classes):
    X, y = data_for(kind, classes)
    weights = np.random.default_rng(2).uniform(0.5, 2, len(y)) * (np.arange(len(y)) % 5 > 0)
    ours = kind(gamma=0.3).fit(X, y, weights)
    theirs = peer(ours).fit(X, y, weights)
    assert_array_equal(ours.support_vectors_, theirs.support_vectors_)
    assert_array_equal(X[ours.support_], ours.support_vectors_)
    assert_close(ours.dual_coef_, theirs.dual_coef_)
    assert_close(values(ours, X), values(theirs, X))


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize("load", [datasets.load_wine, datasets.load_breast_cancer])
def test_defaults_fit_unscaled_data(kind, load):
    X, y = load(return_X_y=True)
    ours = kind().fit(X, y)
    assert_close(values(ours, X), values(peer(ours).fit(X, y), X))


@pytest.mark.parametrize("kind", [SVC, SVR])
@pytest.mark.parametrize(
    "settings",
    [
        {"gamma": 0},
        {"gamma": "auto"},
        {"kernel": "poly", "degree": 0},
        {"kernel": "poly", "gamma": 0.0, "coef0": -2},
        {"kernel": "poly", "degree": 1, "coef0": -1},
        {"kernel": "sigmoid", "gamma": 0, "coef0": 1},
        {"kernel": "sigmoid", "gamma": 0.01},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::svmqp.estimators.IndefiniteKernelWarning")
def test_edge_kernels_give_the_same_function(kind, settings):
    X, y = data_for(kind, 2, rows=61)
    ours = kind(**settings).fit(X, y)
    assert_close(values(ours, X), values(peer(ours).fit(X, y), X))


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array, sparse.coo_matrix])
def test_scale_is_one_over_width_times_the_variance_of_all_entries(layout):
    X, y = blobs()
    X[X < 1] = 0
    weights = np.arange(len(y)) % 4
    explicit = SVC(gamma=1 / (4 * X.repeat(weights, axis=0).var())).fit(X, y, weights)
    assert_allclose(SVC().fit(layout(X), y, weights).decision_function(X), explicit.decision_function(X), atol=1e-8)


def test_balanced_class_weights_count_rows():
    X, y = blobs(rows=62)
    ours = SVC(class_weight="balanced", gamma=0.3).fit(X, y, 1 + X[:, 0] ** 2)
    assert_allclose(ours.class_weight_, 62 / (3 * np.bincount(y)))
    assert_close(ours.dual_coef_, peer(ours).fit(X, y, 1 + X[:, 0] ** 2).dual_coef_)


@pytest.mark.parametrize("kind", [SVC, NuSVC])
@pytest.mark.parametrize("break_ties", [False, True])
def test_ties_go_the_same_way(kind, break_ties):
    X, y = blobs(5, width=2, seed=3)
    new = np.random.default_rng(0).uniform(-4, 6, (1500, 2))
    ours = kind(gamma=0.5, break_ties=break_ties).fit(X, y)
    votes = np.sort(ours.decision_function(new).round())
    assert np.count_nonzero(votes[:, -1] == votes[:, -2]) > 10
    assert_array_equal(ours.predict(new), peer(ours).fit(X, y).predict(new))
