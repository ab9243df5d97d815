import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.ensemble import BaggingClassifier

from svmqp.analysis.class_pairs import ClassPairs
from svmqp.errors import ZeroMarginError
from svmqp.estimators import SVC, NuSVC
from svmqp.estimators.calibration import coupled, fit_sigmoid
from svmqp.estimators.subproblems import Model
from tests.estimators.cases import blobs


@pytest.mark.parametrize("settings", [{}, {"kernel": "linear"}, {"multiclass": "ovr"}], ids=str)
@pytest.mark.parametrize("C", [1e-6, 0.01, 100])
@pytest.mark.parametrize("classes", [2, 3])
def test_distant_classes_are_the_most_probable_at_their_own_rows_at_any_C(classes, C, settings):
    y = np.arange(classes).repeat(6)
    X = (20 * y + np.tile(np.arange(6), classes))[:, None]
    model = SVC(C=C, probability=True, **settings).fit(X, y)
    assert_array_equal(model.predict_proba(X).argmax(axis=1), y)


@given(seed=st.integers(0, 10**6), rows=st.integers(2, 14), C=st.sampled_from([1e-3, 1, 1e3]))
def test_a_probability_never_falls_as_f_rises_even_on_pure_noise(seed, rows, C):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(rows, 2)), np.r_[0, 1, random.integers(0, 2, rows - 2)]
    model = SVC(C=C, probability=True).fit(X, y, random.uniform(0.1, 3, rows))
    new = random.normal(size=(50, 2))
    assert (np.diff(model.predict_proba(new)[np.argsort(model.decision_function(new)), 1]) >= 0).all()


def test_the_sigmoid_meets_platts_targets_where_it_can():
    # With two values of f, two parameters fit the targets 1/(3 + 2) and (8 + 1)/(8 + 2) exactly.
    A, B = fit_sigmoid(np.r_[[-2.0] * 3, [5.0] * 8], np.arange(11) >= 3, np.ones(11))
    assert_allclose(expit(-(A * np.array([-2, 5]) + B)), [1 / 5, 9 / 10])


def test_coupling_recovers_probabilities_that_the_pairs_agree_on():
    p, pairs = np.random.default_rng(0).dirichlet(np.ones(5), 20), ClassPairs(5)
    log_odds = np.log(p[:, pairs.first] / p[:, pairs.second])
    assert_allclose(coupled(log_odds, np.array([[-1.0], [0.0]]), pairs, np.zeros(5, bool)), p)


@pytest.mark.parametrize(
    ("model", "sizes"),
    [
        (NuSVC(nu=0.45), [9, 3]),
        (NuSVC(nu=0.5), [9, 3]),
        (NuSVC(nu=0.1), [9, 1]),
        (SVC(), [1, 1]),
        (SVC(), [9, 3, 1]),
        (SVC(multiclass="ovr"), [1, 1, 1]),
        (SVC(C=np.inf), [5, 1]),
    ],
    ids=str,
)
def test_whatever_can_be_fitted_can_be_calibrated(model, sizes):
    y = np.arange(len(sizes)).repeat(sizes)
    X = np.random.default_rng(0).normal(size=(len(y), 2)) + 4 * y[:, None]
    probabilities = model.set_params(probability=True).fit(X, y).predict_proba(X)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert probabilities[-1, -1] > probabilities[0, -1]


def test_rows_that_a_narrow_kernel_only_memorises_give_no_confidence():
    # K = I, so f is ±1 at a training row, and b at a row that is held out.
    X, y = np.arange(40)[:, None], np.arange(40) % 2
    model = SVC(gamma=100, C=10, probability=True).fit(X, y)
    assert_allclose(model.decision_function(X), 2 * y - 1)
    assert_allclose(model.predict_proba(X), 0.5, atol=0.05)


@pytest.mark.parametrize("failing", [1, 5])
def test_a_fold_that_cannot_be_solved_is_left_out_and_lends_no_training_values(failing, monkeypatch):
    failures = [ZeroMarginError("no margin")] * failing

    def solve(model, problem, subproblem, solve=Model.solve):
        if failures and not subproblem.weights.all():
            raise failures.pop()
        return solve(model, problem, subproblem)

    monkeypatch.setattr(Model, "solve", solve)
    X, y = np.arange(40)[:, None], np.arange(40) % 2
    assert_allclose(SVC(gamma=100, C=10, probability=True).fit(X, y).predict_proba(X), 0.5, atol=0.05)
    failures += [ZeroMarginError("no margin")] * failing
    sure = SVC(probability=True).fit(y[:, None], y).predict_proba([[1]])[0, 1]
    assert sure == pytest.approx(17 / 18 if failing == 1 else 0.5)  # Platt's target for the 16 rows that are left


def test_a_fold_with_no_margin_does_not_fail_the_fit():
    # The reduced hulls are the means of five rows, 9.2 and 9.8. In a fold they are of four, and overlap.
    X, y = np.r_[np.arange(9), 20, np.arange(11, 20), -1][:, None], np.arange(2).repeat(10)
    model = NuSVC(kernel="linear", nu=0.5, probability=True).fit(X, y)
    assert model.probA_ < 0


@pytest.mark.parametrize("sizes", [[9, 3], [9, 3, 1]])
def test_bagging_calibrates_samples_with_tiny_or_absent_classes(sizes):
    y = np.arange(len(sizes)).repeat(sizes)
    X = np.random.default_rng(0).normal(size=(len(y), 2)) + 4 * y[:, None]
    bag = BaggingClassifier(SVC(probability=True), random_state=0).fit(X, y)
    assert_allclose(bag.predict_proba(X).sum(axis=1), 1)
    assert (bag.predict(X)[:9] == 0).all()


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("model", [SVC(), SVC(multiclass="ovr"), NuSVC()], ids=repr)
@pytest.mark.parametrize(("classes", "present"), [(2, 0), (2, 1), (3, 1)])
def test_the_only_class_in_a_bootstrap_sample_is_certain(model, kernel, classes, present):
    X, y = blobs(classes)
    model.set_params(probability=True, kernel=kernel).fit(X, y, y == present)
    assert_allclose(model.predict_proba(X)[:, present], 1)
    assert (model.predict(X) == present).all()


@pytest.mark.parametrize("multiclass", ["ovo", "ovr"])
def test_a_class_of_no_weight_has_no_probability(multiclass):
    X, y = blobs(4)
    assert SVC(probability=True, multiclass=multiclass).fit(X, y, y != 1).predict_proba(X)[:, 1].max() < 1e-6


def test_probabilities_approach_the_true_ones():
    # Unit normals at ±1 have the log odds 2x.
    y = np.arange(2000) % 2
    X, new = np.random.default_rng(0).normal(2 * y - 1)[:, None], np.linspace(-2, 2, 9)[:, None]
    model = SVC(kernel="linear", probability=True).fit(X, y)
    assert_allclose(model.predict_proba(new)[:, 1], expit(2 * new[:, 0]), atol=0.04)
