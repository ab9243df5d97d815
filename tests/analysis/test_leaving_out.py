import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import svmqp
from svmqp import InputError, SoftMargin, kernels, leave_one_out, losses, solve
from svmqp.analysis.tableau import Tableau

RBF = kernels.RBF(0.5)
# Each makes a problem from X, real targets, classes and options.
MODELS = {
    "hinge": lambda X, y, c, **o: SoftMargin(X, c, 5, **o),
    "no free multiplier": lambda X, y, c, **o: SoftMargin(X, c, 0.01, **o),
    "no intercept": lambda X, y, c, **o: SoftMargin(X, c, intercept=False, **o),
    "mixed loss": lambda X, y, c, **o: SoftMargin(X, c, loss=losses.Pinball(0.3) + losses.HuberHinge(0.5), **o),
    "hard": lambda X, y, c, **o: svmqp.HardMargin(X, X[:, 0] > 0.5, **o),
    "nu": lambda X, y, c, **o: svmqp.NuClassification(X, X[:, 0] > 0.5, 0.3, **o),
    "tube": lambda X, y, c, **o: svmqp.EpsilonRegression(X, y, 2, 0.3, **o),
    "nu tube": lambda X, y, c, **o: svmqp.NuRegression(X, y, 1, 0.4, **o),
    "quantile": lambda X, y, c, **o: svmqp.LossRegression(X, y, losses.Quantile(0.8), **o),
    "one class": lambda X, y, c, **o: svmqp.OneClass(X + 4, 0.3, **o),
    "ball": lambda X, y, c, **o: svmqp.SVDD(X, 0.3, **o),
}


def data(rows, has_ties=False):
    rng = np.random.default_rng(1)
    X = rng.integers(-1, 3, (rows, 2)).astype(float) if has_ties else rng.normal(0.5, 1, (rows, 2))
    y = X[:, 0] + rng.normal(size=rows)
    return X, np.round(y) if has_ties else y, y > np.median(y)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("kernel", "has_ties"), [(RBF, False), (RBF, True), (kernels.Linear(), True)])
def test_it_equals_refitting_on_the_other_rows(name, kernel, has_ties):
    X, y, c = data(18, has_ties)
    weights = np.ones(18) if has_ties else np.arange(18) % 4 / 2
    problem = MODELS[name](X, y, c, kernel=kernel, sample_weight=weights)
    expected = []
    for row in range(18):
        rest = np.arange(18) != row
        refit = solve(MODELS[name](X[rest], y[rest], c[rest], kernel=kernel, sample_weight=weights[rest]), "smo")
        expected.append(refit.decision_function(problem.X[[row]])[0])
    result = leave_one_out(problem)
    assert result.decision == pytest.approx(expected, abs=1e-8)
    assert np.count_nonzero(result.found_by == "solve") <= 1


def test_least_squares_has_the_closed_form():
    X, y, _ = data(60)
    inverse = np.linalg.inv(RBF(X) + np.eye(60) / (2 * 3))
    residuals = inverse @ y / inverse.diagonal()
    result = leave_one_out(svmqp.LossRegression(X, y, C=3, kernel=RBF, intercept=False))
    assert y - result.decision == pytest.approx(residuals, abs=1e-9)
    assert (result.error, result.bound) == (pytest.approx(np.mean(residuals**2)), None)
    assert result.score == pytest.approx(1 - np.mean(residuals**2) / y.var())


def test_report_of_four_points_by_hand():
    # With all four f = x − 2. Without row 1 it is (2x − 3)/3, and without row 2, (x − 4)/3.
    result = pickle.loads(pickle.dumps(leave_one_out(svmqp.HardMargin([[0], [1], [3], [7]], list("aabb")))))
    frame = result.to_frame()
    assert list(frame.influence) == pytest.approx([0, 2 / 3, 4 / 3, 0])
    assert (list(result.ranking), list(frame["rank"])) == ([2, 1, 0, 3], [3, 2, 1, 4])
    assert list(frame.prediction) == list("aaab")
    assert (result.error, result.bound) == (0.25, 0.5)
    assert "25.00% (support-vector bound 50.00%)" in repr(result)


def test_scores_count_each_row_by_its_weight():
    # A hard margin does not depend on the weights, so row 2 is again the one error, and rows 1 and 2 the support.
    result = leave_one_out(svmqp.HardMargin([[0], [1], [3], [7]], list("aabb"), sample_weight=[1, 2, 3, 4]))
    assert (result.score, result.error, result.bound) == pytest.approx((0.7, 0.3, 0.5))
    # With no features f is the weighted mean of the other targets: 3, 7/3 and 1. Their own mean is 9/4.
    result = leave_one_out(svmqp.LossRegression([[0]] * 3, [0, 2, 3.5], sample_weight=[1, 1, 2]))
    squares = np.array([3, 2 - 7 / 3, 2.5]) ** 2 @ [1, 1, 2]
    assert result.error == pytest.approx(squares / 4)
    assert result.score == pytest.approx(1 - squares / (np.array([9 / 4, 1 / 4, 5 / 4]) ** 2 @ [1, 1, 2]))


def test_labels_that_are_plain_numbers_need_no_guard_in_csv():
    def written(negative, positive):
        table = leave_one_out(svmqp.HardMargin([[0], [1], [3], [7]], [negative] * 2 + [positive] * 2)).to_frame()
        return table[["label"]].to_csv(index=False).split()[1::2]

    assert written("-1", "+1") == ["-1", "+1"]
    assert written("-2.5e-3", "+.5") == ["-2.5e-3", "+.5"]
    assert written("-1+1", "+A1") == ["'-1+1", "'+A1"]


@pytest.mark.parametrize("slip", ["beta", "values"])
def test_wrong_pivots_are_not_believed(monkeypatch, slip):
    X, _, c = data(30)
    problem = SoftMargin(X, c, 5, RBF)
    right, remove = leave_one_out(problem), Tableau.remove

    def slipping(tableau, *removals):
        beta, values = remove(tableau, *removals)
        if slip == "values":
            return beta, values + 1e-6  # as good an optimum, but not Kβ
        return beta * (1 - 1e-6), values * (1 - 1e-6)

    monkeypatch.setattr(Tableau, "remove", slipping)
    result = leave_one_out(problem)
    assert "pivots" in right.found_by
    assert "pivots" not in result.found_by
    assert result.decision == pytest.approx(right.decision, abs=1e-8)


def test_sparse_and_precomputed_input_give_the_same():
    X, _, c = data(40)
    expected = leave_one_out(solve(SoftMargin(X, c, kernel=RBF))).decision
    for points, kernel in [(sparse.csr_array(X), RBF), (RBF(X), kernels.Precomputed())]:
        assert leave_one_out(SoftMargin(points, c, kernel=kernel)).decision == pytest.approx(expected, abs=1e-9)


def test_many_rows_stay_within_the_memory_limit():
    X, _, c = data(2500)
    leave_one_out(SoftMargin(X, c, kernel=RBF), memory_limit=2e7)  # compiling is no part of the limit
    tracemalloc.start()
    result = leave_one_out(SoftMargin(X, c, kernel=RBF), memory_limit=2e7)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e7
    for row in result.ranking[:3]:
        refit = solve(SoftMargin(np.delete(X, row, 0), np.delete(c, row), kernel=RBF))
        assert result.decision[row] == pytest.approx(refit.decision_function(X[[row]])[0], abs=1e-7)


def test_what_has_no_held_out_value_is_refused_by_name():
    X = [[0], [1], [2], [3]]
    primal = SoftMargin(X, [0, 0, 1, 1]).primal()
    for problem, message in [
        (SoftMargin(X, [0, 0, 0, 1]), "without row 3 .* class 1 has no weight"),
        (svmqp.NuClassification(X, [0, 0, 1, 1], 0.9), "without row 0 .* infeasible"),
        (svmqp.SparseMargin(X, [0, 0, 1, 1]), "SparseMargin"),
        (primal.subject_to(primal.w <= 0.1), "extended"),
        (solve(primal.subject_to(primal.w <= 0.1)), "extended"),
        (X, "got list"),
    ]:
        with pytest.raises(InputError, match=message):
            leave_one_out(problem)


def test_values_that_float64_cannot_sum_are_those_of_each_fits_own_predictor():
    years = np.arange(1950.0, 2020, 5)[:, None]
    labels = np.sin((years[:, 0] - 1950) / 12) > 0
    cubic = kernels.Polynomial(3, 1, 1)
    refits = (solve(SoftMargin(np.delete(years, k, 0), np.delete(labels, k), kernel=cubic)) for k in range(14))
    expected = [refit.decision_function(years[[k]])[0] for k, refit in enumerate(refits)]
    assert leave_one_out(SoftMargin(years, labels, kernel=cubic)).decision == pytest.approx(expected, abs=1e-6)
