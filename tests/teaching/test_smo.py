"""SMO by hand, against hand calculations and the definition of a step."""

import math
import pickle
from fractions import Fraction as F

import numpy as np
import pytest

import svmqp
from svmqp import HardMargin, InputError, SoftMargin, kernels, smo_steps, solve_exactly
from tests.teaching.printed import figures, plain

THREE = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]


def test_three_points_are_solved_in_one_step():
    run = smo_steps(HardMargin(*THREE))
    (step,) = run.steps
    assert (step.pair, step.errors, step.eta, step.low, step.high) == ((0, 2), (-1, 1), 8, 0, math.inf)
    assert (step.alpha, step.b, step.objective) == ((F(1, 4), 0, F(1, 4)), -2, F(1, 4))
    assert run.converged


def test_step_is_clipped_at_the_cap_and_b_is_the_mean():
    # w = (1/4, 1/4), so the two points ask for b = 1 − 3/2 and b = −1 − 1/2.
    run = smo_steps(SoftMargin(*THREE, C=0.125), pairs=[(0, 2)])
    (step,) = run.steps
    assert (step.unclipped, step.high, step.alpha) == (F(1, 4), F(1, 8), (F(1, 8), 0, F(1, 8)))
    assert (step.intercepts, step.b) == ((F(-1, 2), F(-3, 2)), -1)
    assert "clipped to $H$" in plain(run)
    assert r"-\frac{3}{4} \le b \le -\frac{1}{2}" in plain(run)


@pytest.mark.parametrize("language", ["en", "zh"])
def test_pair_of_one_class_is_clipped_at_zero_and_the_working_is_printed(language):
    run = smo_steps(HardMargin(*THREE), [(1, 2), (0, 1)], language)
    step = run.steps[1]
    assert (step.eta, step.low, step.high, step.unclipped) == (1, 0, F(2, 13), F(-4, 13))
    assert (step.alpha, step.b, run.converged) == ((F(2, 13), 0, F(2, 13)), F(-11, 13), False)
    for line in (r"E = (-\frac{6}{13}, 0, 0)", r"\eta = 18 + 25 - 2 \cdot 21 = 1", r"= -\frac{4}{13}"):
        assert line in plain(run)
    assert len(figures(run)) == run.to_latex().count(r"\begin{tikzpicture}") == 2


@pytest.mark.parametrize("seed", range(12))
def test_each_step_is_the_best_point_of_its_segment(seed):
    rng = np.random.default_rng(seed)
    X, y, weights = rng.integers(-2, 3, (5, 2)), np.array([1, -1, *rng.choice([1, -1], 3)]), rng.integers(1, 4, 5)
    X[1] = X[seed % 2]  # at times η = 0
    problem = SoftMargin(X, y, C=1 / 3, sample_weight=weights, kernel=kernels.Polynomial(1 + seed % 2, 1, 1))
    K, caps = ((X @ X.T + 1) ** (1 + seed % 2)).astype(object), weights * F(1, 3)
    pairs = [(0, 1), *(tuple(rng.permutation(5)[:2]) for _ in range(5))]

    def dual(alpha):
        return alpha.sum() - (alpha * y) @ K @ (alpha * y) / 2

    before, b = np.full(5, F(0)), 0
    for step in smo_steps(problem, pairs).steps:
        (i, j), alpha = step.pair, np.array(step.alpha)
        assert step.errors == tuple((K @ (before * y) + b - y)[[i, j]])
        assert alpha @ y == 0 and step.objective == dual(alpha)
        assert np.array_equal(np.delete(alpha, [i, j]), np.delete(before, [i, j]))
        for value in (
            step.low,
            step.high,
            alpha[j] - F(1, 10**9),
            alpha[j] + F(1, 10**9),
            step.low - F(1, 10**9),
            step.high + F(1, 10**9),
        ):
            other = alpha.copy()
            other[i], other[j] = alpha[i] + int(y[i] * y[j]) * (alpha[j] - value), value
            is_feasible = np.all((other >= 0) & (other <= caps))
            assert is_feasible == (step.low <= value <= step.high)
            assert not is_feasible or dual(other) <= step.objective
        if alpha[j] == before[j]:
            assert step.b == b
        else:
            assert all((K @ (alpha * y))[k] + step.b == y[k] for k in (i, j) if 0 < alpha[k] < caps[k])
        before, b = alpha, step.b

    usual = smo_steps(problem, max_steps=6)
    values = [0, *(step.objective for step in usual.steps)]
    assert all(np.diff(values) > 0)
    assert usual.converged == (values[-1] == solve_exactly(problem).objective)


@pytest.mark.parametrize("language", ["en", "zh"])
def test_pair_that_cannot_move_leaves_b_alone(language):
    run = smo_steps(SoftMargin(*THREE, C=1), [(0, 1), (0, 2)], language)
    stuck, following = run.steps
    assert (stuck.alpha, stuck.b, following.errors, following.b) == ((0, 0, 0), 0, (-1, 1), -2)
    assert plain(run).count("E = (-1, -1, 1)") == 2 and plain(run).count("b_{1} = 0") == 1


def test_run_that_never_ends_stops_and_gives_the_optimum():
    problem = HardMargin([[3, 1], [2, 1], [2, 4], [0, 2]], [1, 1, 1, -1])
    run = smo_steps(problem, max_steps=70)
    assert len(run.steps) == 70 and not run.converged
    assert r"\alpha = (0, \frac{1}{3}, \frac{1}{6}, \frac{1}{2})" in plain(run)
    assert r"\approx" in plain(run) and r"\frac{1}{2}" in plain(run)


def test_fractions_cannot_grow_without_limit():
    problem = SoftMargin(np.random.default_rng(0).normal(size=(4, 6)), [1, 1, -1, -1], 9, kernels.Polynomial(5, 1, 1))
    run = smo_steps(problem, max_steps=200)
    assert len(run.steps) < 50 and not run.converged
    with pytest.raises(svmqp.TooLargeError, match="digits"):
        smo_steps(problem, [step.pair for step in run.steps] * 2)


def test_rows_keep_their_numbers_and_the_named_class_is_positive():
    X, labels = [[3, 3], [9, 9], [1, 1]], ["正例", "正例", "负例"]
    run = smo_steps(HardMargin(X, labels, sample_weight=[1, 0, 1], positive="正例"))
    assert (run.steps[0].pair, run.steps[0].alpha, run.steps[0].b) == ((0, 2), (F(1, 4), 0, F(1, 4)), -2)
    assert pickle.loads(pickle.dumps(run)).steps == run.steps
    with pytest.raises(InputError, match="weight 0"):
        smo_steps(run.problem, [(0, 1)])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pairs": (0, 2)}, "pairs of rows"),
        ({"pairs": [(0, 3)]}, "from 0 to 2"),
        ({"pairs": [(-1, 0)]}, "from 0 to 2"),
        ({"pairs": [(1, 1)]}, "twice"),
        ({"pairs": iter(lambda: (0, 2), None)}, "at most 200"),
        ({"max_steps": 0}, "max_steps"),
        ({"problem": SoftMargin(*THREE, loss="squared_hinge")}, "hinge loss"),
        ({"problem": SoftMargin(*THREE, intercept=False)}, "intercept"),
        ({"problem": svmqp.OneClass(THREE[0])}, "OneClass"),
        ({"problem": svmqp.SparseMargin(*THREE)}, "smo_steps"),
        ({"problem": SoftMargin(*THREE, kernel=kernels.RBF())}, "rational"),
        ({"problem": SoftMargin(np.arange(31)[:, None], np.arange(31) % 2)}, "at most 30"),
        ({"problem": HardMargin([[0], [1], [2]], [1, -1, 1])}, "separates"),
    ],
)
def test_what_cannot_be_shown_is_refused_by_name(arguments, message):
    with pytest.raises(svmqp.SvmqpError, match=message):
        smo_steps(**{"problem": HardMargin(*THREE)} | arguments)
