import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

from svmqp import InputError, audit, cross_check, kernels, plots
from svmqp.analysis import L1SquaredHinge
from svmqp.estimators import LinearSVC, LinearSVR
from tests.estimators.cases import blobs, values

MODELS = [
    LinearSVC(),
    LinearSVC(loss="hinge", C=0.3, intercept_scaling=3, class_weight={1: 2.5}),
    LinearSVC(fit_intercept=False, class_weight="balanced"),
    LinearSVC(penalty="l1", C=0.1, class_weight={0: 2}),
    LinearSVC(multi_class="crammer_singer", C=0.2, class_weight={0: 2}),
    LinearSVR(),
    LinearSVR(epsilon=0.3, C=2, intercept_scaling=0.5),
    LinearSVR(loss="squared_epsilon_insensitive", fit_intercept=False),
    LinearSVR(loss="squared_epsilon_insensitive", epsilon=0.3),
]


def data_for(model, classes):
    X, y = blobs(classes)
    return X, y if isinstance(model, LinearSVC) else y + np.sin(X[:, 0]), np.random.default_rng(1).uniform(0.5, 2, 60)


def peer(model, **changes):
    settings = model.get_params() | {"tol": 1e-9, "max_iter": 10**6, "random_state": 0} | changes
    return getattr(svm, type(model).__name__)(**settings)


def test_least_squares_with_a_penalised_intercept_is_one_linear_system():
    X, y, weights = data_for(LinearSVR(), 3)
    model = LinearSVR(loss="squared_epsilon_insensitive", C=2, intercept_scaling=3).fit(X, y, weights)
    Z = np.column_stack([X, np.full(60, 3)])
    w = np.linalg.solve(np.eye(5) + 4 * (Z.T * weights) @ Z, 4 * Z.T @ (weights * y))
    assert_allclose(np.r_[model.coef_, model.intercept_ / 3], w)


@pytest.mark.parametrize(("classes", "layout"), [(2, np.asarray), (3, sparse.csr_matrix)])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_liblinear_converges_to_our_answer(model, classes, layout):
    X, y, weights = data_for(model, classes)
    ours, theirs = model.fit(layout(X), y, weights), peer(model).fit(layout(X), y, weights)
    assert all(certificate.optimal for certificate in ours.certificates_)
    for name in ("coef_", "intercept_", "n_iter_"):
        assert (type(getattr(ours, name)), np.shape(getattr(ours, name))) == (
            type(getattr(theirs, name)),
            np.shape(getattr(theirs, name)),
        )
    assert_allclose(values(ours, X), values(theirs, X), atol=1e-4)
    exported = ours.to_sklearn()
    assert type(exported) is type(theirs)
    assert b"svmqp" not in pickle.dumps(exported)
    assert_array_equal(values(exported, X), values(pickle.loads(pickle.dumps(ours)), X))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_an_audit_passes_ours_and_measures_liblinears_shortfall(model, classes):
    X, y, weights = data_for(model, classes)
    assert audit(model.fit(X, y, weights), X, y, weights).certificate.optimal
    tight, loose = (audit(peer(model, tol=tol).fit(X, y, weights), X, y, weights) for tol in (1e-9, 0.5))
    assert tight.gap < 1e-6
    assert loose.gap > tight.gap
    assert not loose.certificate.optimal
    assert loose.category_differences is None


def test_an_audits_gap_is_the_excess_of_the_penalised_objective():
    # ½w² + ½b² + (1 − w − b)₊² + (1 − w + b)₊² is least at w = 4/5, b = 0, where it is 2/5.
    X, y = [[1], [-1]], [1, 0]
    model = svm.LinearSVC().fit(X, y)
    model.coef_, model.intercept_ = np.array([[1.0]]), np.array([0.5])
    report = audit(model, X, y)
    assert_allclose(
        [report.certificate.primal_objective, report.optimum.objective, report.gap], [7 / 8, 2 / 5, 19 / 35]
    )


@pytest.mark.parametrize("model", [LinearSVC(), LinearSVR()], ids=repr)
def test_every_estimator_check_passes(model):
    results = check_estimator(model, on_fail=None, on_skip=None)
    assert {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"} == {}


@pytest.mark.parametrize("model", [MODELS[0], MODELS[4], MODELS[5]], ids=repr)
def test_max_iter_stops_with_a_warning(model):
    X, y, _ = data_for(model, 3)
    with pytest.warns(ConvergenceWarning, match="failed to converge") as caught:
        stopped = type(model)(**model.get_params() | {"max_iter": 1}).fit(X, y)
    assert [warning.filename for warning in caught] == [__file__]
    assert not all(certificate.optimal for certificate in stopped.certificates_)


@pytest.mark.parametrize("max_iter", [1, 2, 5])
@pytest.mark.parametrize("model", MODELS[3:5], ids=repr)
def test_an_early_stop_in_a_cone_program_states_an_objective_that_is_at_least_the_optimum(model, max_iter):
    X, y = blobs(3)
    with pytest.warns(ConvergenceWarning):
        stopped = type(model)(**model.get_params() | {"max_iter": max_iter}).fit(X, y)
    for early, best in zip(stopped.certificates_, model.fit(X, y).certificates_, strict=True):
        assert early.primal_objective >= best.dual_objective


def test_a_class_of_no_weight_gets_the_optimum_of_its_one_sided_problem():
    X, y = blobs(3)
    model = LinearSVC().fit(X, y, y != 1)
    Z, w = np.column_stack([X, np.ones(60)])[y != 1], np.r_[model.coef_[1], model.intercept_[1]]
    assert_allclose(w, -2 * np.maximum(1 + Z @ w, 0) @ Z, atol=1e-9)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("model", [MODELS[0], MODELS[3], MODELS[4]], ids=repr)
def test_every_objective_is_plotted_and_cross_checked_in_one_call(model, classes):
    from matplotlib.figure import Figure

    X, y = blobs(classes, width=2)
    weights = np.arange(60) % 4
    model.fit(X, y, weights)
    assert cross_check(model, X, y, weights).verdict == "agree"
    assert "LinearSVC" in plots.boundary(model, X, y, sample_weight=weights, ax=Figure().subplots()).get_title()


def test_onnxruntime_runs_an_export():
    skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)  # it may lag behind scikit-learn
    onnxruntime = pytest.importorskip("onnxruntime")
    for model in (LinearSVC(), LinearSVR()):
        X, y, _ = data_for(model, 3)
        new = X.astype(np.float32)
        graph = skl2onnx.to_onnx(model.fit(X, y).to_sklearn(), new[:1]).SerializeToString()
        session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
        assert_allclose(session.run(None, {"X": new})[0].ravel(), model.predict(new), atol=1e-5)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LinearSVC(penalty="l1", loss="hinge"), "Unsupported"),
        (LinearSVC(loss="hinge", dual=False), "Leave dual"),
        (LinearSVC(C=np.inf), "'C'"),
        (LinearSVC(intercept_scaling=0), "intercept_scaling"),
        (LinearSVR(loss="hinge"), "'loss'"),
        (LinearSVR(epsilon=-1), "epsilon"),
    ],
    ids=repr,
)
def test_a_bad_parameter_is_named(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(*blobs())


def test_the_one_norm_has_no_kernel_form():
    with pytest.raises(InputError, match="selects columns"):
        L1SquaredHinge([[0], [1]], [0, 1], kernel=kernels.RBF())
