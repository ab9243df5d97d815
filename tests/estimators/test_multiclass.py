import tracemalloc
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

from svmqp import InputError, TooLargeError
from svmqp.analysis.class_pairs import ClassPairs
from svmqp.estimators import SVC, NuSVC
from tests.estimators.cases import blobs

KERNELS = ["rbf", "linear", "poly", rbf_kernel]


@pytest.mark.parametrize("kernel", KERNELS)
def test_each_pair_is_the_binary_model_of_its_rows(kernel):
    X, y = blobs(4)
    model = SVC(kernel=kernel, gamma=0.3, decision_function_shape="ovo").fit(X, y)
    for k, pair in enumerate(combinations(range(4), 2)):
        rows = np.isin(y, pair)
        binary = SVC(kernel=kernel, gamma=0.3).fit(X[rows], y[rows])
        assert_allclose(model.decision_function(X)[:, k], -binary.decision_function(X), atol=1e-8)
        assert model.certificates_[k].primal_objective == pytest.approx(binary.certificates_[0].primal_objective)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("kind", [SVC, NuSVC])
def test_one_against_the_rest_takes_the_highest_binary_model(kind, kernel):
    X, y = blobs(3, spread=0.6)
    model = kind(kernel=kernel, multiclass="ovr").fit(X, y)
    expected = np.column_stack([kind(kernel=kernel).fit(X, y == c).decision_function(X) for c in range(3)])
    assert_allclose(model.decision_function(X), expected, atol=1e-8)
    assert_array_equal(model.predict(X), expected.argmax(axis=1))
    assert [certificate.optimal for certificate in model.certificates_] == [True] * 3
    if kernel == "linear":
        assert_allclose(model.dual_coef_ @ model.support_vectors_, model.coef_, atol=1e-8)
        assert_allclose(X @ model.coef_.T + model.intercept_, expected, atol=1e-8)


def test_the_tie_rule():
    # 0 beats 1, 2 beats 0 and 1 beats 2, so each has one vote. Their summed values are −2, −0.5 and 2.5.
    scheme, cycle = ClassPairs(3), np.array([[1.0, -3.0, 0.5]])
    assert scheme.winners(cycle) == [0]
    assert_allclose(scheme.scores(cycle), [[1 - 2 / 9, 1 - 0.5 / 4.5, 1 + 2.5 / 10.5]])
    assert scheme.winners(np.zeros((1, 3))) == [2]
    assert SVC(kernel="linear").fit([[-1], [1]], ["a", "b"]).predict([[0]]) == ["b"]


@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("absent", [[0], [3], [1, 2]])
def test_a_class_of_no_weight_keeps_its_place_and_is_never_predicted(multiclass, kernel, absent):
    X, y = blobs(4)
    new, kept = np.random.default_rng(0).normal(1, 3, (300, 4)), ~np.isin(y, absent)
    model = SVC(kernel=kernel, multiclass=multiclass).fit(X, y, kept)
    assert list(model.classes_) == [0, 1, 2, 3]
    assert not model.n_support_[absent].any()
    assert_array_equal(model.predict(new), SVC(kernel=kernel, multiclass=multiclass).fit(X[kept], y[kept]).predict(new))
    assert not np.isin(model.decision_function(new).argmax(axis=1), absent).any()


def test_prediction_asks_for_each_support_vectors_kernel_values_once():
    asked = []

    def counting(A, B):
        asked.append(len(A) * len(B))
        return rbf_kernel(A, B)

    X, y = blobs(6, spread=0.4)
    model = SVC(kernel=counting).fit(X, y)
    asked.clear()
    model.predict(X.repeat(400, axis=0))
    assert len(asked) > 1
    assert sum(asked) == 24_000 * len(model.support_)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("settings", [{"decision_function_shape": "ovo"}, {"multiclass": "ovr"}, {"kernel": "sigmoid"}])
@pytest.mark.filterwarnings("ignore::svmqp.estimators.IndefiniteKernelWarning")
def test_bulk_prediction_equals_row_by_row(settings, layout):
    X, y = blobs(5, rows=100)
    model = SVC(**settings).fit(layout(X), y)
    singly = np.vstack([model.decision_function(row[None]) for row in X])
    assert_allclose(model.decision_function(layout(np.tile(X, (170, 1)))), np.tile(singly, (170, 1)), atol=1e-10)


def test_voting_among_many_classes_holds_a_bounded_share_of_the_values():
    X, y = blobs(26, rows=130, width=6, spread=0.1)
    model, new = SVC(C=10).fit(X, y), np.tile(X, (400, 1))
    model.predict(new[:5000])
    tracemalloc.start()
    labels = model.predict(new)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(labels, np.tile(y, 400))
    assert peak < len(new) * 325 * 8 / 3


def test_settings_that_contradict_and_too_many_pairs_are_refused():
    X, y = blobs()
    with pytest.raises(InputError, match="no pairs"):
        SVC(multiclass="ovr", decision_function_shape="ovo").fit(X, y)
    with pytest.raises(InputError, match="break_ties"):
        SVC(break_ties=True, decision_function_shape="ovo").fit(X, y).predict(X)
    with pytest.raises(TooLargeError, match="1,001 classes"):
        SVC().fit(*blobs(1001, rows=3003))
