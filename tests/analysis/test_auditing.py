import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, NuSVC

from svmqp import InputError, NotCertifiedError, SoftMargin, audit, cross_check, estimators, leave_one_out
from tests.routes import blobs

X, y = blobs(50)
WEIGHTS = np.arange(50) % 3 * 0.7


def audited(model, X=X, y=y, weights=None):
    return audit(model.fit(X, y, sample_weight=weights), X, y, weights)


def assert_agrees(report):
    assert report.gap < 1e-4
    assert report.suboptimality <= report.gap + 1e-9
    assert list(report.category_differences) == list(report.prediction_differences) == []


def test_finds_the_support_vector_that_libsvm_has_too_many(mixture):
    report = audited(SVC(kernel="linear", C=10_000), mixture["X"], mixture["y"])
    assert report.optimum.objective == pytest.approx(1229796.4436, abs=1e-3)
    assert not report.certificate.optimal
    rows = report.to_frame()
    assert (rows.optimal_category == "zero").sum() - (rows.model_category == "zero").sum() == 1


@pytest.mark.parametrize("kind", [SVC, NuSVC, estimators.SVC, estimators.NuSVC])
@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "linear"},
        {"gamma": "scale", "class_weight": {1: 3.3}},
        {"kernel": "poly", "gamma": "auto", "coef0": 1, "class_weight": "balanced"},
    ],
)
def test_tightly_fitted_model_agrees(kind, weights, options):
    margin = {"nu": 0.71} if "Nu" in kind.__name__ else {"C": 1.3}
    assert_agrees(audited(kind(tol=1e-8, **margin, **options), weights=weights))


@pytest.mark.parametrize("kind", [SVC, estimators.SVC])
def test_every_kind_of_input_gives_the_same_problem(kind):
    labels, frame = np.where(y > 0, "<b>", "$a$"), pd.DataFrame(X, columns=list("abc"))
    reports = [
        audited(kind(kernel="linear", tol=1e-8), sparse.csr_matrix(X), y > 0),
        audited(kind(kernel="linear", tol=1e-8), frame, pd.Series(labels)),
        audited(kind(kernel="precomputed", tol=1e-8), X @ X.T),
        audited(kind(kernel=lambda A, B: A @ B.T, tol=1e-8)),
        audited(
            kind(kernel=lambda A, B: X[list(map(int, A))] @ X[list(map(int, B))].T, tol=1e-8), [*map(str, range(50))]
        ),
    ]
    for report in reports:
        assert_agrees(report)
        assert report.optimum.objective == pytest.approx(reports[0].optimum.objective)


def test_reaches_into_nested_pipelines_and_searches():
    pipeline = make_pipeline(StandardScaler(), "passthrough", make_pipeline(SVC(tol=1e-8)))
    search = GridSearchCV(pipeline, {"pipeline__svc__C": [2, 3]}, cv=2).fit(100 * X, y)
    report = audit(search, 100 * X, y)
    assert_agrees(report)
    assert search.best_params_["pipeline__svc__C"] == report.optimum.C


def test_early_stop_shows_in_the_gap_and_the_rows():
    labels = np.where(y > 0, "<b>", "0")
    with pytest.warns(ConvergenceWarning):
        model = SVC(kernel="linear", max_iter=2).fit(X, labels)
    report = pickle.loads(pickle.dumps(audit(model, X, labels)))
    w = model.coef_[0]
    primal = w @ w / 2 + np.maximum(1 - y * model.decision_function(X), 0).sum()
    assert report.gap == pytest.approx(1 - (np.abs(model.dual_coef_).sum() - w @ w / 2) / primal)
    assert list(report.prediction_differences) == list(np.flatnonzero(model.predict(X) != report.optimum.predict(X)))
    assert "NOT optimal" in repr(report)
    assert "&lt;b&gt;" in report._repr_html_()


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_model_spoilt_by_rounding_is_reported_and_not_refused(kernel):
    report = audited(SVC(kernel=kernel, gamma=1), X + (1e4 if kernel == "linear" else 1e8))
    assert report.gap > 1e-2


def test_categories_are_not_compared_where_alpha_is_not_unique():
    report = audited(SVC(kernel="linear"), [[-1], [-1], [1], [1]], [0, 0, 1, 1])
    assert report.category_differences is None
    assert "not compared" in repr(report)


def test_indefinite_kernel_has_no_gap():
    report = audited(SVC(kernel="sigmoid"))
    assert np.isnan(report.gap)
    assert "indefinite" in repr(report)


def test_constant_kernel_pays_for_every_row():
    assert audited(SVC(gamma=0.0)).optimum.objective == pytest.approx(50)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SVC(), "not fitted"),
        (make_pipeline(StandardScaler(), SVC()), "not fitted"),
        (StandardScaler().fit(X), "got StandardScaler"),
        (GridSearchCV(SVC(), {"C": [1]}, cv=2, refit=False).fit(X, y), "refit"),
        (X, "got ndarray"),
    ],
)
def test_model_that_cannot_be_audited_is_named(model, message):
    with pytest.raises(InputError, match=message):
        audit(model, X, y)


def test_other_data_is_refused():
    model = SVC(kernel="linear").fit(X, y)
    one_flipped = np.where(np.arange(50) == np.argmax(y * model.decision_function(X)), -y, y)
    for data in [(X[1:], y[1:]), (X[:, 1:], y), (X[::-1], y[::-1]), (X, -y), (X, y + 1), (X, one_flipped)]:
        with pytest.raises(InputError, match="not fitted on this data"):
            audit(model, *data)
    for weights in (np.full(50, 0.5), np.full(50, 2.0), WEIGHTS):
        with pytest.raises(InputError, match="sample_weight"):
            audit(SVC().fit(X, y, sample_weight=weights), X, y)
    with pytest.raises(InputError, match="not fitted on this data"):
        audit(SVC(kernel="precomputed").fit(X @ X.T, y), 3 * X @ X.T, y)


def test_nu_model_with_every_sign_reversed_names_the_zero_margin():
    model = NuSVC().fit(X, y)
    model.dual_coef_ = -model.dual_coef_  # what LIBSVM returns when rounding leaves ρ below zero
    with pytest.raises(InputError, match="margin is zero"):
        audit(model, X, y)


def test_no_verdict_is_optimal_beside_predictions_that_differ():
    class Shifted(estimators.SVC):
        def predict(self, X):
            return np.roll(super().predict(X), 1)

    report = audited(Shifted())
    assert report.certificate.optimal and len(report.prediction_differences)
    assert report.verdict == "NOT optimal" and "does not predict as the optimum does" in repr(report)
    many = audited(estimators.SVC(), X, np.digitize(X[:, 0], [0, 1]))
    assert (many.verdict, replace(many, prediction_differences=np.array([3])).verdict) == ("optimal", "NOT optimal")


@pytest.mark.parametrize("form", ["symmetric", "unsymmetric", "function"])
def test_a_model_whose_kernel_was_repaired_predicts_as_its_optimum_does(form):
    X, y = load_breast_cancer(return_X_y=True)
    X = X.astype(np.float32)
    data = {"symmetric": X @ X.T, "unsymmetric": X @ X.copy().T, "function": X}[form]
    report = audited(
        estimators.SVC(kernel=(lambda A, B: A @ B.T) if form == "function" else "precomputed", C=10), data, y
    )
    assert (report.verdict, list(report.prediction_differences)) == ("optimal", [])


def test_a_model_that_float64_cannot_sum_is_optimal_by_its_own_function():
    years = np.arange(1950.0, 2020)[:, None]
    labels = np.sin((years[:, 0] - 1950) / 12) + 0.2 * np.random.default_rng(0).normal(size=70) > 0
    report = audited(estimators.SVC(kernel="poly", gamma="auto", coef0=1), years, labels)
    assert (report.verdict, list(report.prediction_differences)) == ("optimal", [])


def test_a_limit_on_many_solves_is_quoted_as_the_user_gave_it():
    X, y = [[0], [1], [3], [7]], [0, 0, 1, 1]
    problem, model = SoftMargin(X, y), estimators.SVC().fit(X, y)
    for call, *arguments in [(audit, model, X, y), (cross_check, problem), (leave_one_out, problem)]:
        with pytest.raises(NotCertifiedError, match="time limit of 3e-09 s"):
            call(*arguments, time_limit=3e-9)
