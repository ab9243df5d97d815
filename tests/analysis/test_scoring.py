import pickle

import numpy as np
import pytest
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.metrics import fbeta_score, get_scorer, make_scorer
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score

from svmqp import CrammerSinger, EpsilonRegression, InputError, SoftMargin, compare, kernels, plots, tune
from svmqp.estimators import Classifier, Regressor

X, Y = make_classification(60, 4, flip_y=0.2, random_state=0)
TARGETS = X[:, 0] ** 2 + X[:, 1]
FOLDS = list(StratifiedKFold(3).split(X, Y))
RBF = kernels.RBF(0.3)
ONE_ROUTE = {"formulations": "dual", "solvers": "clarabel"}


def shifted(model, X, y):
    X += 1
    return np.mean(model.predict(X) == y)


@pytest.mark.parametrize("scoring", ["roc_auc", "average_precision", make_scorer(fbeta_score, beta=2), shifted])
@pytest.mark.parametrize("positive", [0, 1])
def test_scores_are_those_of_grid_search(scoring, positive):
    ours = tune(SoftMargin(X, Y, kernel=RBF, positive=positive), C=[1, 10], cv=FOLDS, scoring=scoring)
    peer = GridSearchCV(svm.SVC(gamma=0.3, tol=1e-9), {"C": [1, 10]}, cv=FOLDS, scoring=scoring).fit(X, Y)
    assert ours.table.score.tolist() == pytest.approx(peer.cv_results_["mean_test_score"])


@pytest.mark.parametrize(("points", "kernel"), [(X, RBF), (RBF(X), kernels.Precomputed())])
def test_a_negated_loss_counts_the_weights_and_is_named(points, kernel):
    weights = np.arange(60) % 4
    name = "neg_mean_absolute_error"
    problem = EpsilonRegression(points, TARGETS, epsilon=0.1, kernel=kernel, sample_weight=weights)
    ours = tune(problem, C=[1], cv=FOLDS, scoring=name)
    for score, (train, test) in zip(ours.scores[0], FOLDS, strict=True):
        peer = svm.SVR(gamma=0.3, tol=1e-9).fit(X[train], TARGETS[train], weights[train])
        assert score == pytest.approx(get_scorer(name)(peer, X[test], TARGETS[test], sample_weight=weights[test]), 1e-5)
    assert f"{name} -0." in repr(ours)
    assert plots.tuning(ours).get_ylabel() == f"cross-validated {name}"


@pytest.mark.parametrize(("y", "scoring"), [(Y, "roc_auc"), (np.digitize(TARGETS, [0, 1.5]), "top_k_accuracy")])
def test_a_model_with_one_function_for_each_class(y, scoring):
    peer = cross_val_score(Classifier(CrammerSinger), X, y, cv=FOLDS, scoring=scoring)
    assert tune(CrammerSinger(X, y), C=1, cv=FOLDS, scoring=scoring).scores[0] == pytest.approx(peer)


def test_a_comparison_names_its_score():
    table = compare(SoftMargin(X, Y), cv=FOLDS, scoring="roc_auc", **ONE_ROUTE)
    peer = cross_val_score(svm.SVC(kernel="linear", tol=1e-9), X, Y, cv=FOLDS, scoring="roc_auc")
    assert table.score[0] == pytest.approx(peer.mean())
    assert table.scoring[0] == "roc_auc"
    assert r"Model & roc\_auc & Objective" in table.to_latex()


def test_the_jackknife_gives_the_standard_error_of_a_mean():
    table = compare(SoftMargin(X[:30], Y[:30]), test=(X[30:], Y[30:]), scoring="accuracy", **ONE_ROUTE)
    assert 0 < table.score[0] < 1
    assert table.score_std[0] == pytest.approx(np.sqrt(table.score[0] * (1 - table.score[0]) / 29))


@pytest.mark.parametrize(
    ("scoring", "message"),
    [("nonsense", "get_scorer_names"), (["f1"], "one name"), ("neg_log_loss", "needs more"), (len, "make_scorer")],
)
def test_a_bad_scoring_says_what_is_wrong(scoring, message):
    with pytest.raises(InputError, match=message):
        tune(SoftMargin(X, Y), C=1, scoring=scoring)


def test_a_search_sets_the_parameters_of_a_kernel():
    gammas = [0.01, 3]
    peer = GridSearchCV(svm.SVC(tol=1e-9), {"gamma": gammas}, cv=FOLDS).fit(X, Y).cv_results_["mean_test_score"]
    grid = {"kernel__gamma": gammas, "kernel": [kernels.RBF()]}
    ours = GridSearchCV(Classifier(SoftMargin), grid, cv=FOLDS).fit(X, Y)
    assert ours.cv_results_["mean_test_score"] == pytest.approx(peer)
    tuned = tune(SoftMargin(X, Y, kernel=RBF), kernel__gamma=gammas, cv=FOLDS)
    assert tuned.table.score.tolist() == pytest.approx(peer)


def test_the_parameters_of_a_kernel_follow_the_conventions():
    model = Regressor(EpsilonRegression, kernel=RBF + 2 * kernels.Polynomial(2))
    changed = clone(model).set_params(**model.get_params() | {"kernel__right__kernel__degree": 3})
    assert pickle.loads(pickle.dumps(changed)).kernel == RBF + 2 * kernels.Polynomial(3)
    assert model.get_params()["kernel__right__kernel__degree"] == 2
    with pytest.raises(InputError, match="has no gamma of its own"):
        model.set_params(kernel__gamma=1)
    with pytest.raises(InputError, match="give it a kernel"):
        Classifier(SoftMargin).set_params(kernel__gamma=1)
