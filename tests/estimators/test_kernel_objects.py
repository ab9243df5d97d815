import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_breast_cancer
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import cross_val_predict

import svmqp
from svmqp import kernels
from svmqp.estimators import SVC, SVR
from tests.estimators.cases import ALL, blobs, data_for, values


def test_scale_in_a_kernel_object_is_fixed_by_the_training_rows():
    X, y = load_breast_cancer(return_X_y=True)
    model = SVC(kernel=kernels.RBF(), C=100).fit(X, y)
    solution = svmqp.solve(svmqp.SoftMargin(X, y, 100, kernels.RBF()), "smo")
    assert_allclose(model.decision_function(X[:7]), solution.decision[:7], atol=1e-7)
    assert model.kernel == kernels.RBF()


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize("wrap", [lambda k: k, lambda k: 2 * k + kernels.Linear(), kernels.Clipped])
def test_every_problem_shares_one_gamma_from_the_weighted_rows(kind, wrap):
    X, y = data_for(kind)
    weights = 1 + np.arange(60) % 3
    gamma = 1 / X.repeat(weights, axis=0).var(axis=0).sum()
    K = (2 * kernels.RBF(gamma)(X) + X @ X.T) if isinstance(wrap(kernels.RBF()), kernels.Sum) else kernels.RBF(gamma)(X)
    model = kind(kernel=wrap(kernels.RBF())).fit(X, y, weights)
    assert_allclose(values(model, X[:9]), values(kind(kernel="precomputed").fit(K, y, weights), K[:9]), atol=1e-6)


@pytest.mark.parametrize("kernel", [kernels.Custom(lambda A, B: kernels.RBF()(A, B)), lambda A, B: kernels.RBF()(A, B)])
def test_a_gamma_that_cannot_be_fixed_once_is_refused(kernel):
    with pytest.raises(svmqp.InputError, match="scale"):
        SVC(kernel=kernel).fit(*blobs())


def test_a_clipped_sigmoid_is_certified_in_every_pair_and_audits_as_optimal():
    X, y = blobs()
    model = SVC(kernel=kernels.Clipped(kernels.Sigmoid(0.5))).fit(X, y)
    assert all(certificate.optimal for certificate in model.certificates_)
    assert svmqp.audit(model, X, y).gap < 1e-7


def test_the_precomputed_object_is_the_precomputed_name():
    X, y = blobs()
    by_object, by_name = (
        cross_val_predict(SVC(kernel=kernel), X @ X.T, y, method="decision_function")
        for kernel in (kernels.Precomputed(), "precomputed")
    )
    assert_allclose(by_object, by_name)


@pytest.mark.parametrize("classes", [2, 3])
def test_negated_distances_fit_as_the_kernel_that_they_centre_to(classes):
    X, y = blobs(classes)
    D, lengths = euclidean_distances(X), np.linalg.norm(X, axis=1)
    K = lengths + lengths[:, None] - D
    model = SVC(kernel="precomputed").fit(-D, y)
    assert_allclose(model.decision_function(-D), SVC(kernel="precomputed").fit(K, y).decision_function(K), atol=1e-6)


def test_a_fault_in_a_matrix_is_placed_by_training_row():
    X, y = blobs()
    K, (i, j) = X @ X.T, np.flatnonzero(y == 2)[-2:]
    K[i, j] += 1
    with pytest.raises(svmqp.InputError, match="not symmetric") as caught:
        SVC(kernel="precomputed").fit(K, y)
    assert sorted(caught.value.rows) == [i, j]


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "model",
    [
        SVC(probability=True),
        SVC(kernel="linear", multiclass="ovr", probability=True),
        SVC(kernel=kernels.RBF() * kernels.Polynomial(2)),
        SVC(gamma=0),
        SVR(kernel="poly", degree=2),
    ],
    ids=repr,
)
def test_a_pickle_names_only_public_classes(model, layout):
    named = set()

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            named.add((module.partition(".")[0], name))
            return super().find_class(module, name)

    X, y = blobs()
    expected = values(model.fit(layout(X), y), X)
    assert_allclose(values(Reader(io.BytesIO(pickle.dumps(model))).load(), X), expected, atol=0)
    ours = {name for package, name in named if package not in ("builtins", "numpy", "scipy")}
    assert ours <= {type(model).__name__, "Certificate", *kernels.__all__}
