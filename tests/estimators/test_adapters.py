import pickle

import numpy as np
import pytest
from pytest import approx
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from svmqp import CrammerSinger, EpsilonRegression, InputError, SoftMargin, audit, cross_check, kernels, solve
from svmqp.estimators import SVC, SVCCV, SVR, Classifier, Regressor
from tests.problems.own_models import Hinge, Ridge, Tube

X, codes = (part[::4] for part in load_iris(return_X_y=True))
y = np.array(["c", "a", "b"])[codes]


@pytest.mark.parametrize("rows", [slice(None), slice(13, None)], ids=["three classes", "two classes"])
def test_own_soft_margin_is_svc(rows):
    points, labels, weights = sparse.csr_array(X[rows]), y[rows], np.arange(38)[rows] % 3
    ours = pickle.loads(pickle.dumps(Classifier(Hinge, C=3, kernel=kernels.RBF(0.5)).fit(points, labels, weights)))
    theirs = SVC(C=3, gamma=0.5, break_ties=True).fit(points, labels, weights)
    assert ours.decision_function(X) == approx(theirs.decision_function(X), abs=1e-7)
    assert list(ours.predict(X)) == list(theirs.predict(X))
    assert all(certificate.optimal for certificate in ours.certificates_)


def test_a_search_reaches_parameters_whether_or_not_they_were_given():
    for estimator in (Classifier(Ridge), Classifier(Ridge, lam=5)):
        search = GridSearchCV(make_pipeline(StandardScaler(), estimator), {"classifier__lam": [1e4, 0.1]}, cv=2)
        assert clone(search.fit(X, y).best_estimator_[-1]).get_params() == {"model": Ridge, "lam": 0.1}
    with pytest.raises(InputError, match="Invalid parameter 'gamma'"):
        Classifier(Ridge).set_params(gamma=1)


def test_a_function_may_give_a_formulation():
    def positive(X, y, C=1):
        primal = SoftMargin(X, y, C, positive=np.min(y)).primal()
        return primal.subject_to(primal.w >= 0)

    two = Classifier(positive, C=5).fit(-X, codes == 0)
    assert (two.coef_ >= 0).all() and two.score(-X, codes == 0) > 0.6
    assert len(Classifier(positive).fit(X, y).solutions_) == 3


@pytest.mark.parametrize("model", [CrammerSinger, lambda X, y: CrammerSinger(X, y)])
def test_a_model_of_many_classes_is_one_problem(model):
    fitted = Classifier(model).fit(X, y)
    assert fitted.decision_function(X) == approx(solve(CrammerSinger(X, y)).decision)
    assert fitted.coef_.shape == (3, 4) and fitted.solution_.certificate.optimal


def test_precomputed_kernel_is_cut_by_fold_and_by_pair():
    by_gram = cross_val_score(Classifier(SoftMargin, kernel=kernels.Precomputed()), X @ X.T, y, cv=2)
    assert by_gram == approx(cross_val_score(Classifier(SoftMargin), X, y, cv=2))


def test_own_tube_is_svr():
    ours = Regressor(Tube, C=2, epsilon=0.2, kernel=kernels.RBF(0.5)).fit(X[:, 1:], X[:, 0])
    assert ours.predict(X[:, 1:]) == approx(
        SVR(C=2, gamma=0.5, epsilon=0.2).fit(X[:, 1:], X[:, 0]).predict(X[:, 1:]), abs=1e-7
    )


def test_what_the_model_cannot_take_is_refused():
    for fit, message in [
        (lambda: Classifier(Ridge).fit(X, y, np.ones(38)), "takes no sample_weight"),
        (lambda: Classifier(lambda X, y: Ridge(2 * X, y)).fit(X, y), "transforms X"),
        (lambda: Regressor(lambda X, y: Tube(X, 2 * y)).fit(X, codes), "transforms y"),
        (lambda: Classifier(Ridge, C=1).fit(X, y), "takes no C"),
        (lambda: Classifier(EpsilonRegression).fit(X, codes), "gave EpsilonRegression"),
        (lambda: Regressor(EpsilonRegression(X, codes)).fit(X, codes), "a class or a function"),
    ]:
        with pytest.raises(InputError, match=message):
            fit()


def nonnegative(X, y, C=1, sample_weight=None):
    primal = SoftMargin(X, y, C, sample_weight=sample_weight).primal()
    return primal.subject_to(primal.w >= 0)


@pytest.mark.parametrize(
    ("model", "targets"),
    [
        (Classifier(Hinge), y),
        (Classifier(SoftMargin, kernel=kernels.RBF()), y),
        (Classifier(CrammerSinger), y),
        (Regressor(Tube), X[:, 0] ** 2),
        (SVCCV(C=[1, 10], gamma=[0.1], cv=2), y),
    ],
)
def test_a_fitted_model_is_cross_checked_on_its_own_data_only(model, targets):
    fitted = pickle.loads(pickle.dumps(make_pipeline(StandardScaler(), model).fit(X, targets)))
    report = cross_check(fitted, X, targets)
    assert report.ok and len(report.to_frame()) and "AGREE" in repr(report)
    with pytest.raises(InputError, match="not fitted on this data"):
        cross_check(fitted, X, targets[::-1])


def test_what_is_cross_checked_is_the_extension_and_not_its_stock_problem():
    # By w ≥ 0 the best that can be done is w = 0, at a cost of twice the lighter row's weight.
    points, labels = [[1.0], [-1.0]], [0, 1]
    fitted = Classifier(nonnegative, C=5).fit(points, labels, [2, 3])
    report = cross_check(fitted, points, labels, [2, 3])
    assert report.ok and report.optimum.objective == approx(20)
    with pytest.raises(InputError, match="certificates_"):
        audit(fitted, points, labels)
