"""Models leave for scikit-learn, ONNX and LIBSVM itself, and come back from LIBSVM."""

import ctypes
import os
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.datasets import load_digits, load_iris
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.pipeline import make_pipeline

from svmqp import InputError, SvmqpError, audit, kernels
from svmqp.estimators import SVC, SVR, NuSVC, NuSVR, OneClassSVM, load_libsvm, save_libsvm
from tests.estimators.cases import ALL, CLASSIFIERS, blobs, data_for, plain, values

pytestmark = pytest.mark.filterwarnings("ignore::svmqp.estimators.IndefiniteKernelWarning", "ignore::FutureWarning")

KINDS = [*((kind, 2) for kind in ALL), *((kind, 4) for kind in CLASSIFIERS)]
FORMULAS = {
    "rbf": {},
    "linear": {"kernel": "linear"},
    "poly": {"kernel": "poly", "degree": 2, "coef0": 1},
    "sigmoid": {"kernel": "sigmoid", "gamma": 0.01},
    "object": {"kernel": kernels.RBF()},
}
OTHERS = {
    "precomputed": {"kernel": "precomputed"},
    "function": {"kernel": laplacian_kernel},
    "sum": {"kernel": kernels.RBF() + kernels.Linear()},
}
NEW = blobs(rows=200, seed=5, spread=2)[0]


@pytest.fixture
def libsvm():
    return pytest.importorskip("libsvm.svmutil")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.txt"


def fitted(kind, classes, settings, layout=np.asarray):
    X, y = data_for(kind, classes)
    new = NEW
    if settings.get("kernel") == "precomputed":
        X, new, layout = laplacian_kernel(X), laplacian_kernel(new, X), np.asarray
    pairs = {"decision_function_shape": "ovo"} if kind in CLASSIFIERS and "multiclass" not in settings else {}
    return kind(**settings, **pairs, **{"nu": 0.71} if kind is NuSVC else {}).fit(layout(X), y), new


def libsvm_rows(X, is_precomputed=False):
    return [({0: k + 1} if is_precomputed else {}) | dict(enumerate(row.tolist(), 1)) for k, row in enumerate(X)]


def libsvm_predictions(path, X, is_precomputed=False):
    """Labels and decision values from the C library. Its svm_predict overruns a buffer with ν and many classes."""
    from libsvm.svm import gen_svm_nodearray, libsvm
    from libsvm.svmutil import svm_load_model

    model, labels, decisions = svm_load_model(str(path)), [], []
    buffer = (ctypes.c_double * (model.nr_class * (model.nr_class - 1) // 2))()
    for row in libsvm_rows(X, is_precomputed):
        labels.append(libsvm.svm_predict_values(model, gen_svm_nodearray(row, isKernel=is_precomputed)[0], buffer))
        decisions.append(buffer[:])
    return labels, decisions


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", FORMULAS | OTHERS)
@pytest.mark.parametrize(("kind", "classes"), KINDS)
def test_scikit_learns_own_model_computes_our_function(kind, classes, kernel, layout):
    model, new = fitted(kind, classes, (FORMULAS | OTHERS)[kernel], layout)
    theirs = model.to_sklearn()
    assert type(theirs) is getattr(svm, kind.__name__)
    assert (b"svmqp" in pickle.dumps(theirs)) == (kernel == "sum")
    assert_allclose(values(theirs, new), values(model, new), atol=1e-9)
    assert_allclose(theirs.predict(new), model.predict(new), atol=1e-9)
    assert_array_equal(plain(theirs.dual_coef_), plain(model.dual_coef_))
    assert_array_equal(theirs.n_support_, model.n_support_)
    if kernel == "linear":
        assert_allclose(plain(theirs.coef_), plain(model.coef_), atol=1e-9)


@pytest.mark.parametrize(
    "settings",
    [{}, {"multiclass": "ovr"}, {"gamma": 0}, {"kernel": "poly", "degree": 0}, {"probability": True}],
    ids=str,
)
def test_an_export_keeps_labels_columns_and_probabilities(settings):
    X, y = blobs(rows=62)
    table, new = (pd.DataFrame(points, columns=list("abcd")) for points in (X, NEW))
    model = SVC(**settings).fit(table, np.array(["x", "y", "z"])[y])
    theirs = model.to_sklearn()
    assert_array_equal(theirs.predict(new), model.predict(new))
    assert_allclose(theirs.decision_function(new), model.decision_function(new), atol=1e-9)
    assert list(theirs.feature_names_in_) == list("abcd")
    if "probability" in settings:  # LIBSVM couples the pairs only to about this
        assert_allclose(theirs.predict_proba(new), model.predict_proba(new), atol=5e-3)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_a_model_with_no_support_vector_is_exchanged(layout, path):
    model = SVR(epsilon=5).fit(layout(np.eye(3)), [1, 2, 4])
    save_libsvm(model, path)
    for other in (model.to_sklearn(), load_libsvm(path)):
        assert_allclose(other.predict(np.ones((2, 3))), 2.5)


@pytest.mark.parametrize("settings", [{}, FORMULAS["poly"]], ids=str)
@pytest.mark.parametrize(("kind", "classes"), KINDS)
def test_onnxruntime_predicts_as_we_do(kind, classes, settings):
    skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)  # it may lag behind scikit-learn
    onnxruntime = pytest.importorskip("onnxruntime")
    model, new = fitted(kind, classes, settings)
    new = new.astype(np.float32)
    if kind in CLASSIFIERS:
        model.set_params(decision_function_shape="ovr")  # skl2onnx takes no other, from anyone
    graph = skl2onnx.to_onnx(model.to_sklearn(), new[:1])
    session = onnxruntime.InferenceSession(graph.SerializeToString(), providers=["CPUExecutionProvider"])
    assert_allclose(session.run(None, {"X": new})[0].ravel(), model.predict(new), atol=1e-4)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_onnxruntime_predicts_one_against_the_rest_as_we_do(kernel):
    skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)
    onnxruntime = pytest.importorskip("onnxruntime")
    X, y = load_iris(return_X_y=True)
    model = SVC(multiclass="ovr", kernel=kernel).fit(X, np.array(["a", "b", "c"])[y])
    theirs = pickle.loads(pickle.dumps(model.to_sklearn()))
    graph = skl2onnx.to_onnx(theirs, X[:1].astype(np.float32)).SerializeToString()
    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    assert_array_equal(session.run(None, {"X": X.astype(np.float32)})[0], model.predict(X))
    assert_allclose(theirs.decision_function(X), model.decision_function(X), atol=1e-9)


@pytest.mark.parametrize("kernel", ["rbf", laplacian_kernel])
@pytest.mark.parametrize("kind", ALL)
def test_an_export_has_every_private_attribute_that_scikit_learns_own_fit_sets(kind, kernel):
    X, y = data_for(kind)
    ours, theirs = kind(kernel=kernel).fit(X, y).to_sklearn(), getattr(svm, kind.__name__)(kernel=kernel).fit(X, y)
    assert vars(theirs).keys() - vars(ours).keys() <= {"_num_iter"}, "scikit-learn has changed: see exporting.py"


@pytest.mark.parametrize("kernel", [*FORMULAS, "precomputed"])
@pytest.mark.parametrize(("kind", "classes"), KINDS)
def test_libsvm_reads_our_file_and_we_read_back_every_digit(kind, classes, kernel, libsvm, path):
    model, new = fitted(kind, classes, (FORMULAS | OTHERS)[kernel])
    save_libsvm(model, path)
    labels, decisions = libsvm_predictions(path, new, kernel == "precomputed")
    assert_allclose(labels, model.predict(new), atol=1e-9)
    sign = -1 if kind in CLASSIFIERS and classes == 2 else 1
    assert_allclose(sign * np.squeeze(decisions), values(model, new), atol=1e-9)
    loaded = pickle.loads(pickle.dumps(load_libsvm(path)))
    assert type(loaded) is kind
    assert not hasattr(loaded, "certificates_")
    for name in ("dual_coef_", "intercept_", "support_vectors_", "n_support_"):
        assert_array_equal(getattr(loaded, name), getattr(model, name))
    for other in (loaded, loaded.to_sklearn()) if kernel != "precomputed" else (loaded,):
        assert_allclose(other.predict(new), model.predict(new), atol=1e-9)


@pytest.mark.parametrize("kernel", ["-t 0", "-t 1 -d 2 -r 1", "-t 2", "-t 3 -g 0.01", "-t 4"])
@pytest.mark.parametrize(("kind", "classes"), KINDS)
def test_we_predict_as_libsvm_does_from_its_file_and_can_audit_it(kind, classes, kernel, libsvm, path):
    X, y = data_for(kind, classes)
    y = np.array([7, -2, 0, 3])[y] if kind in CLASSIFIERS else y
    X, new = (laplacian_kernel(X), laplacian_kernel(NEW, X)) if kernel == "-t 4" else (X, NEW)
    options = f"-q -s {[SVC, NuSVC, OneClassSVM, SVR, NuSVR].index(kind)} {kernel} -c 0.7 -n 0.71 -p 0.2 -e 1e-8"
    problem = libsvm.svm_problem(y.tolist(), libsvm_rows(X, kernel == "-t 4"), isKernel=kernel == "-t 4")
    libsvm.svm_save_model(str(path), libsvm.svm_train(problem, options))
    expected = libsvm_predictions(path, new, kernel == "-t 4")[0]
    model = load_libsvm(path)
    assert_allclose(model.predict(new), expected, atol=1e-9)
    save_libsvm(model, path)
    assert_allclose(load_libsvm(path).predict(new), expected, atol=1e-9)

    report = audit(model, X, y)
    assert kernel.startswith("-t 3") or report.gap < 1e-4
    for name, value in {"C": 0.7, "nu": 0.71, "epsilon": 0.2}.items():
        if name in model.get_params():
            assert getattr(report.optimum.problem, name) == pytest.approx(value, rel=1e-4)
    assert "records no parameters" in repr(report)


def test_votes_are_tied_in_the_files_order_of_the_classes(libsvm, path):
    X, y = blobs(5, width=2, seed=3)
    new = np.random.default_rng(0).uniform(-4, 6, (1500, 2))
    libsvm.svm_save_model(str(path), libsvm.svm_train((9 - y).tolist(), libsvm_rows(X), "-q -g 0.5"))
    model = load_libsvm(path)
    expected = libsvm_predictions(path, new)[0]
    assert_array_equal(model.predict(new), expected)
    assert (model.to_sklearn().predict(new) != expected).any()


@pytest.mark.parametrize("classes", [2, 4])
def test_probabilities_pass_both_ways(classes, libsvm, path):
    X, y = blobs(classes)

    def theirs():
        model = libsvm.svm_load_model(str(path))
        return np.array(libsvm.svm_predict([], libsvm_rows(NEW), model, "-q -b 1")[2])[
            :, np.argsort(model.get_labels())
        ]

    model = SVC(probability=True).fit(X, y)
    save_libsvm(model, path)
    assert_allclose(theirs(), model.predict_proba(NEW), atol=5e-3)
    libsvm.svm_save_model(str(path), libsvm.svm_train((9 - y).tolist(), libsvm_rows(X), "-q -b 1"))
    assert_allclose(load_libsvm(path).predict_proba(NEW), theirs(), atol=5e-3)


def test_an_audit_recovers_class_weights_and_tells_repeated_rows_apart(libsvm, path):
    X, y = blobs(3, spread=2)
    X = X.round()[:, :2]
    libsvm.svm_save_model(str(path), libsvm.svm_train(y.tolist(), libsvm_rows(X), "-q -c 2 -w1 3 -e 1e-8"))
    expected = [part.primal_objective for part in SVC(C=2, gamma=0.5, class_weight={1: 3}).fit(X, y).certificates_]
    for given_ in ({}, {"C": 2, "class_weight": {1: 3}}):
        report = audit(load_libsvm(path, **given_), X, y)
        assert_allclose([part.optimum.objective for part in report.parts.values()], expected)
        assert report.gap < 1e-5
    assert audit(load_libsvm(path, C=20), X, y).gap > 0.1
    with pytest.raises(InputError, match="none of the rows"):
        audit(load_libsvm(path), X + 0.01, y)
    targets = np.random.default_rng(0).normal(size=60)
    save_libsvm(SVR().fit(X, targets), path)
    assert audit(load_libsvm(path), X, targets).certificate.optimal


HAND_WRITTEN = """svm_type c_svc
kernel_type rbf
gamma 0.5
nr_class 2
total_sv 2
rho 0.25
label 5 -1
nr_sv 1 1
SV
1.5 1:1 2:2
-1.5 2:-1
"""


@pytest.mark.parametrize(
    "text",
    [
        HAND_WRITTEN,
        "\ufeff" + HAND_WRITTEN.replace("\n", " \r\n") + "\r\n",
        HAND_WRITTEN.replace("1:1 2", "0:1 1").replace("2:-", "1:-"),
    ],
)
def test_a_file_means_what_the_format_says_and_unlisted_columns_are_zero(text, path):
    path.write_bytes(text.encode())
    model = load_libsvm(path)
    assert list(model.classes_) == [-1, 5]
    assert_allclose(model.decision_function([[0, 0]]), 1.5 * (np.exp(-2.5) - np.exp(-0.5)) - 0.25)
    assert_allclose(model.decision_function([[1, 0, 2]]), 1.5 * (np.exp(-4) - np.exp(-3)) - 0.25)
    assert_allclose(model.decision_function([[1]]), 1.5 * (np.exp(-2) - np.exp(-1)) - 0.25)
    with pytest.raises(InputError, match="expecting 2 features"):
        load_libsvm(path, n_features=2).predict([[0, 0, 2]])
    with pytest.raises(InputError, match="'C' parameter"):
        model.fit([[0], [1]], [0, 1])


def test_indices_count_from_zero_on_request(path):
    path.write_text(HAND_WRITTEN)
    assert load_libsvm(path, zero_based=True).support_vectors_.tolist() == [[0, 0, -1], [0, 1, 2]]


def trained_by_libsvm(libsvm, path, X, y, zero_based):
    """As svm-train would on the file that scikit-learn writes. Gives LIBSVM's own prediction, as a function."""

    def rows(points):
        return [{int(k) + (not zero_based): row[k] for k in np.flatnonzero(row)} for row in points]

    model = libsvm.svm_train(y.tolist(), rows(X), "-q -c 10 -g 0.05")
    libsvm.svm_save_model(str(path), model)
    return lambda points: libsvm.svm_predict([], rows(points), model, "-q")[0]


def indices_in(path):
    return [re.findall(r"(\d+):", line) for line in path.read_text().partition("SV\n")[2].splitlines()]


@pytest.mark.parametrize("empty_columns", [0, 4])
def test_points_that_fit_either_first_index_are_asked_about(empty_columns, libsvm, path):
    X, y = (part[:200] for part in load_digits(return_X_y=True))  # the first pixel is always 0
    X = np.pad(X / 16, [(0, 0), (0, empty_columns)])
    theirs = trained_by_libsvm(libsvm, path, X, y, zero_based=True)
    for model in (load_libsvm(path), load_libsvm(path, n_features=X.shape[1])):
        for points in (X, X[:1], sparse.csr_array(X)):
            with pytest.raises(InputError, match="zero_based"):
                model.predict(points)
    with pytest.raises(InputError, match="zero_based"):
        model.to_sklearn()
    assert_array_equal(load_libsvm(path, zero_based=True).predict(X), theirs(X))
    theirs = trained_by_libsvm(libsvm, path, X, y, zero_based=False)
    assert_array_equal(load_libsvm(path, zero_based=False).predict(X), theirs(X))


@pytest.mark.parametrize(("first_column", "options"), [(1, {}), (0, {"zero_based": True})])
def test_a_model_that_counts_from_zero_is_saved_with_its_own_indices(first_column, options, libsvm, path):
    X, y = blobs()
    trained_by_libsvm(libsvm, path, X * [first_column, 1, 1, 1], y, zero_based=True)
    before = indices_in(path)
    save_libsvm(model := pickle.loads(pickle.dumps(load_libsvm(path, C=1, **options))), path)
    assert indices_in(path) == before
    save_libsvm(model.fit(X, y), path)
    assert indices_in(path)[0] == ["1", "2", "3", "4"]


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("width", [2, 6])
def test_narrower_and_wider_points_get_libsvms_predictions(width, layout, libsvm, path):
    theirs = trained_by_libsvm(libsvm, path, *blobs(), zero_based=False)
    new = blobs(rows=200, width=width, spread=2)[0]
    assert_array_equal(load_libsvm(path).predict(layout(new)), theirs(new))


def test_wider_points_that_often_use_the_first_column_count_from_one(libsvm, path):
    theirs = trained_by_libsvm(libsvm, path, *blobs(), zero_based=False)
    new = blobs(rows=200, width=6, spread=2)[0]
    new[::10, 0] = 0  # so that the columns after it have more entries
    assert_array_equal(load_libsvm(path).predict(new), theirs(new))


def test_an_empty_last_column_is_remembered(path):
    save_libsvm(SVC().fit([[0, 0], [1, 0]], [0, 1]), path)
    assert load_libsvm(path).n_features_in_ == 2


def test_a_file_cut_short_anywhere_is_refused(path):
    for end in range(len(HAND_WRITTEN)):
        path.write_text(HAND_WRITTEN[:end])
        with pytest.raises(InputError, match=r"model\.txt"):
            load_libsvm(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("c_svc", "d_svc", "line 1"),
        ("gamma 0.5\n", "", "no line gamma"),
        ("0.25", "nan", "line 6"),
        ("0.25", "0.25 1", "line 6"),
        ("5 -1", "5 5", "twice"),
        ("nr_sv 1 1", "nr_sv 1 2", "add up to 3"),
        ("nr_class 2", "nr_class 2000000000", "line 6"),
        ("1:1 2:2", "2:1 1:2", "line 10.*ascend"),
        ("2:-1", "2;-1", "line 11"),
        ("2:-1\n", "2:-1\n1 1:1\n", "3 support vectors"),
        ("svm_type c_svc", "solver_type L2R_LR", "LIBLINEAR"),
        ("svm_type c_svc", "+1 1:0.5", "not the data"),
        ("svm", "\xff\xfe", "not plain text"),
    ],
)
def test_a_damaged_file_is_named_with_its_fault(old, new, message, path):
    path.write_bytes(HAND_WRITTEN.replace(old, new).encode("latin-1"))
    with pytest.raises(InputError, match=message):
        load_libsvm(path)


@given(
    place=st.integers(0, len(HAND_WRITTEN)), noise=st.text("0123456789:-.e \nSV", max_size=12), cut=st.integers(0, 3)
)
def test_any_edit_gives_a_model_or_one_of_our_errors(tmp_path_factory, place, noise, cut):
    path = tmp_path_factory.getbasetemp() / "edited"
    path.write_text(HAND_WRITTEN[:place] + noise + HAND_WRITTEN[place + cut :])
    try:
        model = load_libsvm(path)
    except SvmqpError:
        return
    assert model.dual_coef_.shape == (1, model.n_support_.sum())


@pytest.mark.parametrize(
    ("model", "labels", "message"),
    [
        (SVC(), np.array(["a", "b", "c"]), "label 'a'"),
        (SVC(), np.array([0, 1, 2**31]), "32-bit"),
        (SVC(multiclass="ovr"), np.arange(3), "ovo"),
        (SVC(break_ties=True), np.arange(3), "break_ties"),
        (SVC(kernel=laplacian_kernel), np.arange(3), "cannot hold the kernel"),
        (make_pipeline(SVC()), np.arange(3), "Pipeline"),
    ],
)
def test_what_a_file_cannot_hold_is_refused_and_the_old_file_stays(model, labels, message, path):
    X, y = blobs()
    path.write_text("old")
    with pytest.raises(InputError, match=message):
        save_libsvm(model.fit(X, labels[y]), path)
    assert path.read_text() == "old"


def test_an_unfitted_model_is_not_exported(path):
    with pytest.raises(NotFittedError):
        SVC().to_sklearn()
    with pytest.raises(InputError, match="not fitted"):
        save_libsvm(SVC(), path)


def test_a_save_that_fails_midway_leaves_the_old_file_and_no_other(path, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        save_libsvm(SVC().fit(*blobs()), path)
    assert [(file, file.read_text()) for file in path.parent.iterdir()] == [(path, "old")]


def test_a_save_follows_a_link_and_keeps_the_permissions(path):
    path.touch(0o600)
    (link := path.with_name("link")).symlink_to(path)
    save_libsvm(SVC().fit(*blobs()), link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777, type(load_libsvm(path))) == (True, 0o600, SVC)
