"""Audits of many classes, regression and outlier detection, and the problems that they rest on."""

import pickle
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from svmqp import InputError, audit, estimators, solve
from svmqp.analysis.fitted import problems_of
from tests.estimators.cases import ALL, blobs, data_for

WEIGHTS = (0.7 + np.arange(60) % 3) * (np.arange(60) % 7 > 0)


@pytest.mark.parametrize("library", [svm, estimators])
@pytest.mark.parametrize("form", ["plain", "weighted", "sparse", "precomputed", "linear"])
@pytest.mark.parametrize("kind", ALL)
def test_a_tight_fit_agrees_and_ours_is_optimal(kind, form, library):
    X, y = data_for(kind, 4)
    X = {"sparse": sparse.csr_matrix, "precomputed": rbf_kernel}.get(form, np.asarray)(X)
    weights = WEIGHTS if form == "weighted" else None
    model = getattr(library, kind.__name__)(tol=1e-8, kernel=form if form in ("precomputed", "linear") else "rbf")
    model.set_params(**{"nu": 0.71} if "nu" in model.get_params() else {})
    report = pickle.loads(pickle.dumps(audit(model.fit(X, y, weights), X, y, weights)))
    assert report.gap < 1e-4
    assert report.certificate.optimal or library is svm
    assert list(report.prediction_differences) == list(report.category_differences) == []
    assert report.to_frame().empty
    assert kind.__name__ in report._repr_html_()


@pytest.mark.parametrize("kind", ALL)
def test_a_loose_fit_is_measured_and_not_refused(kind):
    X, y = data_for(kind, 4)
    report = audit(getattr(svm, kind.__name__)(tol=0.3).fit(X, y), X, y)
    assert 0 < report.suboptimality <= report.gap / (1 - report.gap) + 1e-12
    assert "NOT optimal" in repr(report)


def test_the_gap_of_many_classes_is_the_worst_pairs():
    X, y = blobs(4, spread=2)
    model = svm.SVC(kernel="linear", tol=1.5, decision_function_shape="ovo").fit(X, y)
    gaps = []
    for k, (i, j) in enumerate(combinations(range(4), 2)):
        w, signs, labels = model.coef_[k], (y == i) * 1.0 - (y == j), y[model.support_]
        primal = w @ w / 2 + np.abs(signs) @ np.maximum(1 - signs * model.decision_function(X)[:, k], 0)
        alpha = np.abs(model.dual_coef_[j - 1, labels == i]).sum() + np.abs(model.dual_coef_[i, labels == j]).sum()
        gaps.append(1 - (alpha - w @ w / 2) / primal)
    report = audit(model, X, y)
    assert_allclose([part.gap for part in report.parts.values()], gaps)
    assert report.gap == report.certificate.gap == pytest.approx(max(gaps))
    differences = np.flatnonzero(model.predict(X) != estimators.SVC(kernel="linear").fit(X, y).predict(X))
    assert len(differences)
    assert_array_equal(report.prediction_differences, differences)
    assert set(differences) <= set(report.to_frame().index)


def test_the_gap_of_a_regression_is_that_of_its_objectives():
    X, y = data_for(estimators.SVR)
    model = svm.SVR(kernel="linear", tol=0.3).fit(X, y)
    w, beta = model.coef_[0], model.dual_coef_[0]
    primal = w @ w / 2 + np.maximum(np.abs(y - model.predict(X)) - 0.1, 0).sum()
    dual = y[model.support_] @ beta - 0.1 * np.abs(beta).sum() - w @ w / 2
    report = audit(model, X, y)
    assert report.gap == pytest.approx(1 - dual / primal)
    assert len(report.prediction_differences) > 30


@pytest.mark.parametrize(
    "model",
    [
        estimators.SVC(multiclass="ovr", class_weight={1: 2}),
        estimators.SVC(class_weight={1: 0}),
        estimators.SVC(C=np.inf, gamma=1),
        estimators.SVR(C=np.inf, gamma=1),
        estimators.SVC(kernel=rbf_kernel, break_ties=True),
        OneVsRestClassifier(estimators.SVC()),
    ],
    ids=lambda model: repr(model).partition("<")[0],
)
def test_what_only_our_estimators_offer_is_audited(model):
    X, y = blobs(4)
    report = audit(model.fit(X, y), X, y)
    assert report.certificate.optimal
    assert not len(report.prediction_differences)


@pytest.mark.parametrize("kind", ALL)
def test_other_data_is_refused(kind):
    X, y = data_for(kind, 4)
    model = getattr(svm, kind.__name__)().fit(X, y)
    for data in [(X[::-1], y), (X, y, 0.1 + np.arange(60) % 2), *[(X, y[::-1])] * (kind is not estimators.OneClassSVM)]:
        with pytest.raises(InputError, match="not fitted on this data"):
            audit(model, *data)


def test_only_outlier_detection_needs_no_y():
    X, y = blobs()
    assert audit(estimators.OneClassSVM().fit(X), X).certificate.optimal
    with pytest.raises(InputError, match="needs y"):
        audit(svm.SVR().fit(X, y), X)


def test_what_a_certificate_assumes_is_shown_with_the_verdict():
    X, y = blobs()
    K = (X @ X.T).astype(np.float32)
    report = audit(svm.SVC(kernel="precomputed").fit(K, y), K, y)
    assumed = report.optimum.certificate.notes
    assert assumed
    assert all(note in repr(report) and note in repr(report.worst) for note in assumed)


@pytest.mark.parametrize(
    ("steps", "sign"),
    [
        ((StandardScaler(), estimators.SVC(decision_function_shape="ovo")), -1),
        ((estimators.SVC(kernel="precomputed", decision_function_shape="ovo"),), -1),
        ((StandardScaler(), estimators.LinearSVC(intercept_scaling=2)), 1),
    ],
)
def test_solving_a_part_gives_the_models_function_on_the_users_points(steps, sign):
    X, y = blobs()
    X, new = (rbf_kernel(X), rbf_kernel(X[:5] + 1, X)) if len(steps) == 1 else (X, X[:5] + 1)
    model = make_pipeline(*steps).fit(X, y)
    found = [solve(part.problem).decision_function(part.points(new)) for part in problems_of(model, X, y)]
    assert_allclose(sign * np.column_stack(found), model.decision_function(new), atol=1e-7)
