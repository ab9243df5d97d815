import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from svmqp import InputError
from svmqp.estimators import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from tests.estimators.cases import ALL, blobs, data_for, peer, values


def failed_checks(model):
    results = check_estimator(model, on_fail=None, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40
    return {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"}


@pytest.mark.parametrize("model", [SVC(), SVR(), NuSVR(), OneClassSVM(), SVC(multiclass="ovr")], ids=repr)
def test_every_estimator_check_passes(model):
    assert failed_checks(model) == {}


def test_nu_classifier_fails_only_the_checks_that_its_mathematics_rules_out():
    failures = failed_checks(NuSVC())
    # Each class supplies half of Σα whatever its weight, and ν = 0.5 needs a quarter of a pair's weight in each.
    failures.pop("check_class_weight_classifiers")
    assert all("sample_weight_equivalence" in name and "infeasible" in str(e) for name, e in failures.items())
    assert not any("sample_weight" in name for name in failed_checks(NuSVC(nu=0.3)))


@pytest.mark.parametrize("kind", ALL)
def test_grid_search_over_a_pipeline_scores_as_scikit_learn_does(kind):
    X, y = data_for(kind)
    step = kind.__name__.lower()
    grid = {f"{step}__gamma": [0.05, "scale"], f"{step}__kernel": ["rbf", "poly"], f"{step}__coef0": [1]}
    scoring = (lambda model, X, y: model.score_samples(X).mean()) if kind is OneClassSVM else None
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), model), grid, cv=3, scoring=scoring, error_score="raise").fit(X, y)
        for model in (kind(), peer(kind()))
    )
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], rtol=1e-3)


def test_cross_validation_slices_a_precomputed_matrix_both_ways():
    X, y = blobs()
    by_matrix = cross_val_predict(SVC(kernel="precomputed"), rbf_kernel(X, gamma=0.3), y, method="decision_function")
    assert_allclose(by_matrix, cross_val_predict(SVC(gamma=0.3), X, y, method="decision_function"), atol=1e-8)


def test_bagging_survives_samples_that_miss_a_class():
    X, y = blobs(spread=0.2)
    y[0] = 3
    bag = BaggingClassifier(SVC(), n_estimators=8, random_state=0).fit(X, y)
    assert any(model.n_support_[3] == 0 for model in bag.estimators_)
    assert bag.decision_function(X).shape == (60, 4)
    assert bag.score(X[1:], y[1:]) > 0.9


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", rbf_kernel])
def test_pickle_holds_the_support_vectors_and_no_other_row(kind, kernel):
    X, y = data_for(kind, spread=0.5)
    model = kind(kernel=kernel, **{"epsilon": 0.5} if kind is SVR else {}).fit(X, y)
    expected = values(model, X)
    stored = pickle.dumps(model)
    assert_array_equal(values(pickle.loads(stored), X), expected)
    kept = [row for row in range(len(X)) if X[row].tobytes() in stored]
    assert kept == sorted(model.support_)
    assert len(kept) < len(X)


def test_loading_a_model_and_predicting_a_row_needs_no_compiler():
    X, y = blobs()
    script = "import pickle, sys; m, x = pickle.load(sys.stdin.buffer); print(*m.predict(x), 'numba' in sys.modules)"
    model = SVC().fit(X, y)
    model.predict(X.repeat(100, axis=0))
    result = subprocess.run([sys.executable, "-c", script], input=pickle.dumps((model, X[:1])), capture_output=True)
    assert result.stdout.decode().split() == [str(model.predict(X[:1])[0]), "False"]


@pytest.mark.parametrize("kernel", ["rbf", "linear", rbf_kernel])
def test_the_callers_arrays_stay_writable_and_later_changes_do_not_reach_the_model(kernel):
    X, y = blobs(2)
    new, weights = X.copy(), np.ones(len(y))
    model = SVC(kernel=kernel, C=1e-3).fit(X, y, weights)
    before = model.decision_function(new)
    X[:], y[:], weights[:] = 0, 0, 0
    assert_array_equal(model.decision_function(new), before)


@pytest.mark.parametrize("kind", ALL)
def test_an_estimator_shows_only_what_its_namesake_has_and_what_the_docs_add(kind):
    X, y = data_for(kind)
    added = set(dir(kind().fit(X, y))) - set(dir(peer(kind()).fit(X, y)))
    documented = {"categories_", "certificates_", "multiclass", "n_jobs", "to_sklearn"}
    assert {name for name in added if not name.startswith("_")} <= documented


def test_tables_and_text_labels():
    X, y = blobs()
    table, labels = pd.DataFrame(X, columns=list("abcd")), pd.Series(np.array(["x", "y", "z"])[y])
    model = SVC(class_weight={"y": 2}).fit(table, labels)
    assert list(model.feature_names_in_) == list("abcd")
    assert_array_equal(model.predict(table), peer(model).fit(table, labels).predict(table))
    with pytest.raises(InputError, match="same order"):
        model.predict(table[list("dcba")])
    with pytest.warns(UserWarning, match="valid feature names"):
        model.predict(X)


def test_a_kernel_function_may_read_text():
    def shared_letters(first, second):
        return [[len(set(a) & set(b)) for b in second] for a in first]

    model = SVC(kernel=shared_letters, C=10).fit(["ab", "abc", "xy", "xyz", "pq", "pqr"], [0, 0, 1, 1, 2, 2])
    assert list(model.predict(["ba", "zyx", "qp"])) == [0, 1, 2]
    assert model.shape_fit_ == (6,)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_dense_and_sparse_input_mix(kernel):
    X, y = blobs()
    X[X < 1] = 0
    expected = SVC(kernel=kernel).fit(X, y).decision_function(X)
    assert_allclose(SVC(kernel=kernel).fit(X, y).decision_function(sparse.csc_array(X)), expected, atol=1e-8)
    assert_allclose(SVC(kernel=kernel).fit(sparse.csr_array(X), y).decision_function(X), expected, atol=1e-8)


def test_solver_settings_change_nothing_and_nothing_is_printed(capfd):
    X, y = blobs()
    loose = SVC(tol=10, shrinking=False, cache_size=1, random_state=3).fit(X, y)
    assert_array_equal(loose.dual_coef_, SVC().fit(X, y).dual_coef_)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kernel", ["rbf", "precomputed", rbf_kernel])
def test_probabilities_are_calibrated_and_leave_the_model_alone(classes, kernel):
    X, y = blobs(classes, rows=150, spread=0.6)
    X = rbf_kernel(X) if kernel == "precomputed" else X
    model = SVC(kernel=kernel, probability=True).fit(X, y + 5)
    probabilities = model.predict_proba(X)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_allclose(np.exp(model.predict_log_proba(X)), probabilities)
    by_hand = CalibratedClassifierCV(SVC(kernel=kernel), ensemble=False).fit(X, y)
    assert np.abs(probabilities - by_hand.predict_proba(X)).mean() < 0.03
    assert_array_equal(model.dual_coef_, SVC(kernel=kernel).fit(X, y).dual_coef_)


def test_probabilities_need_asking_for():
    X, y = [[-2], [-1], [1], [2]], [0, 0, 1, 1]
    assert not hasattr(SVC().fit(X, y), "predict_proba")
    assert SVC(probability=True).fit(X, y).predict_proba(X).shape == (4, 2)
    with pytest.raises(NotFittedError):
        SVC().fit(X, y).set_params(probability=True).predict_proba(X)


@pytest.mark.parametrize(
    "model",
    [
        SVC(C=0),
        SVC(C=np.nan),
        SVC(C="1"),
        SVC(kernel="gauss"),
        SVC(gamma=-1),
        SVC(degree=2.5),
        SVC(multiclass="all"),
        SVC(n_jobs=0),
        SVC(class_weight={0: -1}),
        NuSVC(nu=1.5),
        SVR(epsilon=-1),
        SVR(tol=0),
        NuSVR(C=np.inf),
    ],
    ids=repr,
)
def test_a_bad_parameter_is_named(model):
    with pytest.raises(InputError, match=repr(model).split("(")[1].split("=")[0]):
        clone(model).fit(*blobs())


def test_bad_data_is_an_input_error_and_a_failed_fit_leaves_no_model():
    X, y = blobs()
    model = SVC().fit(X, y)
    for new, message in [(X[:, :2], "features"), (X * np.nan, "NaN"), (X[:0], "empty"), (X[0], "2D")]:
        with pytest.raises(InputError, match=message):
            model.predict(new)
    for arguments, message in [
        ((X, y, -np.ones(60)), "negative"),
        ((X, y, y == 0), "two classes"),
        ((X, y * 0), "1 class"),
        ((X, X[:, 0]), "continuous"),
        ((X, y[1:]), "inconsistent"),
    ]:
        with pytest.raises(InputError, match=message):
            model.fit(*arguments)
    with pytest.raises(NotFittedError):
        model.predict(X)
    with pytest.raises(InputError, match="square"):
        SVC(kernel="precomputed").fit(X, y)
    with pytest.raises(InputError, match=r"shape \(60, 4\)"):
        SVC(kernel=lambda A, B: A).fit(X, y)
