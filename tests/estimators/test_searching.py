import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import svm
from sklearn.datasets import load_iris, make_classification
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from svmqp import InputError, audit, kernels
from svmqp.estimators import SVCCV

X, Y = make_classification(120, 5, n_informative=4, n_redundant=0, n_classes=3, weights=[0.5, 0.3], random_state=0)
GRID = {"C": [0.3, 2, 10], "gamma": [0.1, "scale"]}


def assert_same_search(ours, peer):
    for key in ("mean_test_score", "std_test_score", "rank_test_score", "split1_test_score"):
        assert ours.cv_results_[key] == pytest.approx(peer.cv_results_[key])
    assert ours.best_index_ == peer.best_index_


@pytest.mark.parametrize(
    ("y", "scoring", "options"),
    [
        (Y, None, {}),
        (Y, "f1_macro", {"class_weight": "balanced"}),
        (np.where(Y, "other", "first"), "roc_auc", {"kernel": "poly", "coef0": 1}),
    ],
)
def test_it_is_grid_search_around_svc(y, scoring, options):
    ours = SVCCV(**GRID, cv=3, scoring=scoring, **options).fit(X, y)
    peer = GridSearchCV(svm.SVC(tol=1e-9, **options), GRID, cv=3, scoring=scoring).fit(X, y)
    assert_same_search(ours, peer)
    assert ours.best_params_ == peer.best_params_
    assert (pickle.loads(pickle.dumps(ours)).predict(X + 0.3) == peer.predict(X + 0.3)).all()
    assert ours.table_.certified.all()


@pytest.mark.parametrize("y", [Y, Y == 0])
def test_a_scorer_may_alter_the_points(y):
    def shifted(model, X, y):
        return np.mean(model.predict(X.assign(a=X["a"] + 1)) == y)

    table = pd.DataFrame(X, columns=list("abcde"))
    peer = GridSearchCV(svm.SVC(tol=1e-9), GRID, cv=3, scoring=shifted).fit(table, y)
    assert_same_search(SVCCV(**GRID, cv=3, scoring=shifted).fit(table, y), peer)


def test_fits_that_start_from_one_another_score_as_those_that_do_not():
    X, y = make_classification(1600, 5, random_state=0)
    grid = {"C": [0.3, 2, 10], "gamma": [0.2]}
    assert_same_search(SVCCV(**grid, cv=2).fit(X, y), GridSearchCV(svm.SVC(tol=1e-9), grid, cv=2).fit(X, y))


def test_a_fit_that_runs_out_of_time_has_no_score():
    with pytest.raises(InputError, match="Raise time_limit"):
        SVCCV(**GRID, cv=2, time_limit=1e-9).fit(X, Y)


def test_one_against_rest_and_supplied_kernels():
    rbf, Cs = kernels.RBF(0.1), GRID["C"]
    rest = GridSearchCV(OneVsRestClassifier(svm.SVC(gamma=0.1, tol=1e-9)), {"estimator__C": Cs}, cv=3).fit(X, Y)
    assert_same_search(SVCCV(C=Cs, gamma=0.1, cv=3, multiclass="ovr").fit(X, Y), rest)
    peer = GridSearchCV(svm.SVC(gamma=0.1, tol=1e-9), {"C": Cs}, cv=3).fit(X, Y)
    for kernel, points in [("precomputed", rbf(X)), (rbf, X), (lambda A, B: rbf(A, B), X)]:
        assert_same_search(SVCCV(C=Cs, kernel=kernel, cv=3).fit(points, Y), peer)


def test_a_class_that_a_fold_lacks_is_never_predicted_there():
    order = np.argsort(Y == 2, kind="stable")
    data, cv = (X[order], Y[order]), KFold(3)
    assert_same_search(SVCCV(**GRID, cv=cv).fit(*data), GridSearchCV(svm.SVC(tol=1e-9), GRID, cv=cv).fit(*data))


def test_a_warm_start_costs_no_certificate_at_the_edge_of_float64():
    flowers, kinds = load_iris(return_X_y=True)
    model = SVCCV(C=np.logspace(-2, 10, 13), gamma=1e-3, cv=3).fit(StandardScaler().fit_transform(flowers), kinds)
    assert model.table_.certified.all()


def test_in_a_pipeline_it_can_be_audited():
    model = make_pipeline(StandardScaler(), SVCCV(cv=2, C=[1, 10])).fit(X, Y)
    assert len(model[-1].table_) == 12
    assert audit(model, X, Y).gap <= 1e-9


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_own_checks():
    # Repeating a row moves it to other folds, as in any search.
    excused = {f"check_sample_weight_equivalence_on_{kind}_data": "folds" for kind in ("dense", "sparse")}
    check_estimator(SVCCV(C=[1, 10], gamma="scale", cv=2, n_jobs=1), expected_failed_checks=excused)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gamma": [-1]}, "gamma"),
        ({"kernel": "linear", "gamma": [1]}, "takes no gamma"),
        ({"scoring": "neg_log_loss", "C": 1, "gamma": 1}, "needs more than"),
        ({"scoring": "nonsense"}, "scoring"),
    ],
)
def test_bad_parameters_say_what_is_wrong(options, message):
    with pytest.raises(InputError, match=message):
        SVCCV(**options).fit(X, Y)
