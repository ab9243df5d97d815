import pickle
import tracemalloc

import cvxpy as cp
import joblib
import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, StratifiedKFold
from sklearn.svm import SVC, SVR

import svmqp
from svmqp import InputError, SoftMargin, kernels, losses, solve, tune

rng = np.random.default_rng(0)
X = rng.normal(size=(90, 3)) * [1, 1, 3]
TARGETS = np.sin(2 * X[:, 0]) + X[:, 1] + 0.5 * rng.normal(size=90)
Y = np.where(TARGETS > 0, "yes", "no")
PROBLEM = SoftMargin(X, Y, kernel=kernels.RBF())
GRID = {"C": [10, 0.1, 1], "gamma": [0.05, 0.5]}
FOLDS = list(StratifiedKFold(3).split(X, Y))


def refitted(make, y=Y, folds=FOLDS):
    """Each fold's score, by a problem made of its training rows alone."""
    return [solve(make(X[train], y[train])).score(X[test], y[test]) for train, test in folds]


def test_scores_and_choice_are_those_of_grid_search():
    result, peer = tune(PROBLEM, **GRID), GridSearchCV(SVC(tol=1e-9), GRID).fit(X, Y)
    table = result.table
    assert table[["C", "gamma"]].to_dict("records") == peer.cv_results_["params"]
    for ours, theirs in [("score", "mean"), ("score_std", "std"), ("rank", "rank")]:
        assert table[ours].to_numpy() == pytest.approx(peer.cv_results_[f"{theirs}_test_score"])
    assert result.best_params == peer.best_params_
    assert result.best.decision == pytest.approx(peer.decision_function(X), abs=1e-5)
    assert table.certified.all()
    assert table.gap.max() <= 1e-9
    assert pickle.loads(pickle.dumps(result)).best_score == pytest.approx(peer.best_score_)


def test_regression_with_a_third_parameter_and_groups():
    grid, groups = GRID | {"epsilon": [0.1, 1]}, np.arange(90) // 7
    problem = svmqp.EpsilonRegression(X, TARGETS, kernel=kernels.RBF())
    peer = GridSearchCV(SVR(tol=1e-9), grid, cv=GroupKFold(3)).fit(X, TARGETS, groups=groups)
    scores = tune(problem, **grid, cv=GroupKFold(3), groups=groups).table.score
    assert list(scores) == pytest.approx(peer.cv_results_["mean_test_score"], abs=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": kernels.RBF()},
        {"kernel": kernels.RBF() + kernels.Linear(), "intercept": False},
        {"kernel": kernels.Clipped(kernels.Sigmoid(0.3, 1))},
        {"kernel": kernels.Polynomial(2, 0.3, 1)},
    ],
)
def test_nothing_is_learnt_from_held_out_rows(options):
    # R² shows the slightest change in γ or in the clipping.
    def make(X, y, C=1):
        return svmqp.LossRegression(X, y, losses.Huber(1), C, **options)

    folds = list(KFold(3).split(X))
    expected = [refitted(lambda X, y, C=C: make(X, y, C), TARGETS, folds) for C in (0.5, 5)]
    assert tune(make(X, TARGETS), C=[0.5, 5], cv=3).scores == pytest.approx(np.array(expected), abs=1e-8)


def test_weights_and_rows_drawn_twice_count_as_repeats():
    weights, train, test = 1.0 + np.arange(90) % 3, np.r_[0:60, 0:20], np.arange(60, 90)
    problem = svmqp.NuRegression(X, TARGETS, kernel=kernels.RBF(0.2), sample_weight=weights)
    rows, held = np.repeat(train, weights[train].astype(int)), np.repeat(test, weights[test].astype(int))
    expected = refitted(lambda X, y: svmqp.NuRegression(X, y, 2, kernel=kernels.RBF(0.2)), TARGETS, [(rows, held)])
    assert tune(problem, C=2, cv=[(train, test)]).best_score == pytest.approx(expected[0], abs=1e-8)


def test_a_custom_kernel_is_evaluated_once_for_all_folds_and_C():
    asked, rbf = [], kernels.RBF(0.5)
    problem = SoftMargin(X, Y, kernel=kernels.Custom(lambda A, B: asked.append(len(A) * len(B)) or rbf(A, B)))
    asked.clear()
    scores = tune(problem, C=GRID["C"]).scores
    assert sum(asked) < 90 * 90
    for other in SoftMargin(rbf(X), Y, kernel=kernels.Precomputed()), SoftMargin(sparse.csr_array(X), Y, kernel=rbf):
        assert (tune(other, C=GRID["C"]).scores == scores).all()


def test_a_cell_that_fails_is_recorded_and_the_rest_are_kept():
    result = tune(svmqp.NuClassification(X, Y, kernel=kernels.RBF(0.5)), nu=[1, 0.5], cv=FOLDS)
    assert list(result.table.certified) == [False, True]
    assert "infeasible" in result.table.error[0]
    assert np.isnan(result.table.score[0])
    assert list(result.scores[1]) == refitted(lambda X, y: svmqp.NuClassification(X, y, kernel=kernels.RBF(0.5)))
    beyond = tune(svmqp.HardMargin(X, Y), kernel=[kernels.RBF(5), kernels.Linear()], cv=FOLDS)
    assert [error[:25] for error in beyond.table.error] == ["", "fold 0: NotSeparableError"]
    assert "1 of 2 cells" in repr(beyond)


def test_a_best_cell_that_fails_on_all_rows_gives_way_to_the_next():
    # A line separates the training rows, but not once the last row joins them.
    problem = svmqp.HardMargin([[0], [1], [3], [4], [9]], [0, 0, 1, 1, 0])
    result = tune(problem, kernel=[kernels.Linear(), kernels.RBF(0.1)], cv=[([0, 1, 2], [3])])
    assert result.table.error[0].startswith("all rows: NotSeparableError")
    assert result.best_params == {"kernel": kernels.RBF(0.1)}


class Shrunk(svmqp.Classification):
    def __init__(self, X, y, C=1, margins=None):
        super().__init__(X, y)
        self.C, self.margins = C, np.ones(self.size) if margins is None else margins

    def primal(self):
        w, b, slack = cp.Variable(self.features.shape[1]), cp.Variable(), cp.Variable(self.size, nonneg=True)
        margin = cp.multiply(self.signs, self.features @ w + b) >= self.margins - slack
        return svmqp.Primal(self, cp.Problem(cp.Minimize(cp.norm1(w) + self.C * cp.sum(slack)), [margin]), w, b, margin)


def test_a_model_of_the_users_is_made_anew_with_its_own_rows():
    margins = 1 + np.abs(X[:, 2])
    expected = [refitted(lambda X, y, C=C: Shrunk(X, y, C, 1 + np.abs(X[:, 2]))) for C in (0.03, 1)]
    assert tune(Shrunk(X, Y, margins=margins), C=[0.03, 1], cv=FOLDS).scores.tolist() == expected


@pytest.mark.parametrize("backend", ["threading", "loky", "dask"])
def test_every_backend_gives_the_same_scores(backend):
    expected = tune(PROBLEM, **GRID, n_jobs=1).scores
    if backend == "dask":
        distributed = pytest.importorskip("distributed")
        cluster = distributed.Client(processes=False, n_workers=1, threads_per_worker=2, dashboard_address=None)
    else:
        cluster = joblib.parallel_config(n_jobs=2)
    with cluster, joblib.parallel_config(backend):
        assert (tune(PROBLEM, **GRID, n_jobs=2).scores == expected).all()


def test_it_keeps_within_the_memory_limit():
    wide = np.random.default_rng(0).normal(size=(3000, 130))
    problem = SoftMargin(wide, wide[:, 0] > 0, kernel=kernels.RBF())
    tune(PROBLEM, **GRID)
    solve(SoftMargin(wide[:900], wide[:900, 0] > 0, kernel=kernels.RBF()))
    tracemalloc.start()
    result = tune(problem, C=[0.1, 0.3], gamma=[0.002, 0.004], cv=2, memory_limit=4e7)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.table.certified.all()
    assert peak < 4e7 + 6 * wide.nbytes  # the whole Gram matrix would be 7.2e7


def test_progress_and_the_default_grid(capsys):
    result = tune(PROBLEM, cv=2)
    assert capsys.readouterr() == ("", "")
    assert PROBLEM.kernel.gamma in result.grid["gamma"]
    tune(PROBLEM, **GRID, progress=True)
    assert "0/30" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("problem", "options", "message"),
    [
        (PROBLEM, {"C": []}, "no values"),
        (PROBLEM, {"C": [1, -1]}, "each C"),
        (PROBLEM, {"gamma": [1, -1]}, "gamma"),
        (PROBLEM, {"nu": [0.1]}, "no nu to vary"),
        (PROBLEM, {"cv": 1}, "cv makes no folds"),
        (PROBLEM, {"cv": [([0, 1], [90])]}, "cv makes no folds"),
        (PROBLEM, {"n_jobs": 0}, "n_jobs"),
        (PROBLEM, {"memory_limit": 5}, "memory_limit"),
        (SoftMargin(X, Y), {"gamma": [1]}, "no gamma"),
        (svmqp.HardMargin(X, Y), {"C": [1]}, "no C to vary"),
        (svmqp.HardMargin(X, Y), {"intercept": [True]}, "no cell .* NotSeparableError"),
        (svmqp.OneClass(X), {"nu": [0.1]}, "no labels"),
    ],
)
def test_bad_requests_say_what_is_wrong(problem, options, message):
    with pytest.raises(InputError, match=message):
        tune(problem, **options)


def cancelling(name):
    """A problem whose f is not the float64 sum over its support vectors, with its X and y."""
    if name == "years":
        X = np.arange(1950.0, 2020)[:, None]
        y = np.sin((X[:, 0] - 1950) / 12) + 0.2 * np.random.default_rng(0).normal(size=70) > 0
        return SoftMargin(X, y, kernel=kernels.Polynomial(3, 1, 1)), X, y
    X, y = load_breast_cancer(return_X_y=True)
    X = X[::2].astype(np.float32)
    return SoftMargin(K := X @ X.copy().T, y[::2], 10, kernels.Precomputed()), K, y[::2]


@pytest.mark.parametrize("name", ["years", "float32"])
def test_scores_are_those_of_each_folds_own_predictor(name):
    problem, X, y = cancelling(name)
    folds = list(StratifiedKFold(3, shuffle=True, random_state=0).split(X, y))
    expected = []
    for train, test in folds:
        points = X[:, train] if problem.kernel.takes_gram else X
        solution = solve(SoftMargin(points[train], y[train], problem.C, problem._given_kernel))
        expected.append(solution.score(points[test], y[test]))
    assert min(expected) > 0.85
    assert list(tune(problem, C=problem.C, cv=folds).scores[0]) == expected
    assert svmqp.compare(problem, solvers="smo", cv=folds).score[0] == pytest.approx(np.mean(expected))


def test_a_matrix_rounded_to_float32_is_repaired_on_each_folds_own_rows():
    # R² shows the slightest change in the repair.
    _, K, y = cancelling("float32")
    train, test = np.arange(200), np.arange(200, len(y))
    solution = solve(svmqp.LossRegression(K[:200, :200], y[train], C=0.01, kernel=kernels.Precomputed()))
    result = tune(svmqp.LossRegression(K, y, kernel=kernels.Precomputed()), C=0.01, cv=[(train, test)])
    assert result.best_score == pytest.approx(solution.score(K[200:, :200], y[test]), abs=1e-6)
