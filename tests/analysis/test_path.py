import math
import pickle
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import svmqp
from svmqp import HardMargin, InputError, SoftMargin, TooLargeError, kernels, regularization_path, solve

TEXTBOOK = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]
KERNELS = [kernels.Linear(), kernels.Linear(), kernels.RBF(0.5), kernels.Polynomial(2, 1, 1), kernels.Precomputed()]


def grid_problem(seed):
    """Small integers: copies, contradictions, collinear margins and simultaneous events are the rule."""
    rng = np.random.default_rng(seed)
    size = rng.integers(2, 30)
    X = rng.integers(0, rng.integers(2, 6), (size, rng.integers(1, 4)))
    score = X.sum(axis=1) + rng.choice([0, 1, 9]) * rng.normal(size=size)
    y = score > np.quantile(score, rng.choice([0.5, 0.75]))
    weights = [np.ones(size), rng.integers(0, 4, size), 0.1 * rng.integers(1, 4, size)][seed % 3]
    y[:2], weights[:2] = (True, False), 1
    kernel = KERNELS[seed % len(KERNELS)]
    return SoftMargin(X @ X.T if kernel.takes_gram else X, y, kernel=kernel, sample_weight=weights)


def test_textbook_path_is_the_closed_form():
    """Below C = ¼ both support vectors are bounded, w = C·(2, 2), and b lies in [1 − 14C, 1 − 12C] or above −1 − 4C."""
    path = regularization_path(HardMargin(*TEXTBOOK))
    assert path.breakpoints == pytest.approx([1 / 5, 1 / 4])
    for C in (0.01, 0.2, 0.22, 0.25):
        solution = path.at(C)
        assert solution.w == pytest.approx([2 * C, 2 * C])
        assert solution.b_interval == pytest.approx((max(1 - 14 * C, -1 - 4 * C), 1 - 12 * C))
    assert list(path.at(0.25).categories) == ["bounded", "zero", "bounded"]
    assert path.to_frame().to_dict("list") == {
        "C": pytest.approx([0.25, 0.25]),
        "row": [0, 2],
        "from": ["bounded", "bounded"],
        "to": ["free", "free"],
    }
    assert path.hard_margin_from == pytest.approx(0.25)
    assert path.at(1e12).alpha == pytest.approx([0.25, 0, 0.25])
    assert isinstance(path.at(math.inf).problem, HardMargin)
    assert path.at(math.inf).b == pytest.approx(-2)


@pytest.mark.parametrize("seed", range(150))
def test_tables_are_optimal_at_and_between_breakpoints(seed):
    """The KKT conditions, written out here, on plain interpolation of the tables."""
    problem = grid_problem(seed)
    path = regularization_path(problem, 50)
    K, y, kept = problem.kernel(problem.X), problem.signs, problem.sample_weight > 0
    assert (np.diff(path.C) > 0).all()
    for share in (1, 0.3):
        C, alpha, ends = (t[:-1] + share * np.diff(t, axis=0) for t in (path.C, path.alpha, path.b_interval))
        caps = np.outer(C, problem.sample_weight)
        assert (alpha >= 0).all() and (alpha <= caps * (1 + 1e-12)).all()
        assert alpha @ y == pytest.approx(0, abs=1e-9)
        # Each row that could take more α bounds b from one side, and each that could take less from the other.
        limits, more, less = y - (alpha * y) @ K, kept & (alpha < caps * (1 - 1e-12)), alpha > 0
        low = np.where(np.where(y > 0, more, less), limits, -np.inf).max(axis=1)
        high = np.where(np.where(y > 0, less, more), limits, np.inf).min(axis=1)
        assert ends == pytest.approx(np.column_stack([low, high]), abs=1e-8)


@pytest.mark.parametrize("seed", range(150, 195))
def test_at_agrees_with_solve_and_events_tell_the_categories(seed):
    problem = grid_problem(seed)
    path = regularization_path(problem, 50)
    for C in (path.C[len(path.C) // 2], 0.37):
        ours, theirs = path.at(C), solve(problem.with_C(C))
        assert ours.certificate.optimal and (ours.solver, ours.finished_by) == ("path", "path")
        assert ours.objective == pytest.approx(theirs.objective, rel=1e-8)
        assert ours.decision == pytest.approx(theirs.decision, abs=1e-8)
        assert ours.raw.decision == pytest.approx(theirs.decision, abs=1e-8)
    categories = list(path.at(path.C[1] / 2).categories)
    for start, end in zip(path.C[1:-1], path.C[2:], strict=True):
        for event in (event for event in path.events if start == event.C):
            assert categories[event.row] == event.before != event.after
            categories[event.row] = event.after
        assert categories == list(path.at((start + end) / 2).categories)


@pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.RBF(0.5)])
def test_separable_data_ends_at_the_hard_margin(kernel):
    X = np.random.default_rng(0).normal(size=(50, 3))
    problem = HardMargin(X, X[:, 0] > 0.5, kernel)
    path, hard = regularization_path(problem), solve(problem)
    assert path.hard_margin_from == pytest.approx(hard.alpha.max(), rel=1e-8)
    assert path.alpha[-1] == pytest.approx(hard.alpha, abs=1e-8 * hard.alpha.max())
    assert path.at(math.inf).decision == pytest.approx(hard.decision, abs=1e-8)


def test_overlapping_classes_have_no_hard_margin_to_end_at():
    data = [[0], [1], [2]], [1, -1, 1]
    with pytest.raises(svmqp.NotSeparableError):
        regularization_path(HardMargin(*data))
    assert regularization_path(HardMargin(*data), 10).at(10).alpha == pytest.approx([5, 10, 5])
    path = regularization_path(SoftMargin(*data))
    assert (path.hard_margin_from, path.C_max, path.events) == (None, math.inf, ())
    assert path.at(1e6).objective == pytest.approx(2e6)
    with pytest.raises(InputError, match="never reaches a hard margin"):
        path.at(math.inf)


@pytest.mark.parametrize("layout", ["unscaled", "wide and sparse", "named"])
def test_w_and_b_are_in_the_users_coordinates(layout):
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(40, 3)) + 5, rng.random(40) < 0.4
    X = {
        "unscaled": X * [1e3, 1, 1e-2] + 1e4,
        "wide and sparse": sparse.hstack([X, sparse.eye(40, 3000)]),
        "named": pd.DataFrame(X, columns=list("abc")),
    }[layout]
    path = regularization_path(SoftMargin(X, y), 5)
    solution = solve(SoftMargin(X, y, C=5))
    assert path.w[-1] == pytest.approx(solution.w, abs=1e-8)
    assert path.b[-1] == pytest.approx(solution.b, rel=1e-8)
    assert path.at(5).decision_function(X) == pytest.approx(solution.decision, abs=1e-8)


def test_mixture_paths_are_quick_and_match_the_published_fits(mixture):
    paths = []
    for kernel in (kernels.Linear(), kernels.RBF(1)):
        began = time.process_time()
        paths.append(regularization_path(SoftMargin(mixture["X"], mixture["y"], kernel=kernel), 1e4))
        assert time.process_time() - began < 1
    for solution, error in ((paths[0].at(1e4), 0.27), (paths[0].at(0.01), 0.26), (paths[1].at(1), 0.16)):
        assert np.mean(solution.predict(mixture["X"]) != mixture["y"]) == pytest.approx(error)


def test_path_stops_where_float64_does():
    rng = np.random.default_rng(0)
    problem = SoftMargin(rng.normal(size=(60, 1)), rng.random(60) < 0.5, kernel=kernels.RBF(1))
    path = regularization_path(problem)
    assert 1e5 < path.C_max < math.inf
    with pytest.raises(InputError, match="float64 can follow this path only up to"):
        regularization_path(problem, 10 * path.C_max)


def test_path_pickles_and_is_read_only():
    path = pickle.loads(pickle.dumps(regularization_path(SoftMargin(*TEXTBOOK), 1)))
    assert path.at(1).objective == pytest.approx(0.25)
    assert not any(table.flags.writeable for table in (path.C, path.breakpoints, path.alpha, path.w, path.b))


@pytest.mark.parametrize("C", [0, -1, math.nan, "1"])
def test_bad_C_is_refused(C):
    with pytest.raises(InputError, match="C_max"):
        regularization_path(SoftMargin(*TEXTBOOK), C)
    with pytest.raises(InputError, match="C"):
        regularization_path(SoftMargin(*TEXTBOOK)).at(C)


def test_refusals_name_their_cause():
    X = np.random.default_rng(0).normal(size=(2001, 2))
    y = X[:, 0] * X[:, 1] > 0
    with pytest.raises(TooLargeError, match="2,000 rows"):
        regularization_path(SoftMargin(X, y))
    with pytest.raises(TooLargeError, match="time_limit"):
        regularization_path(SoftMargin(X[:300], y[:300], kernel=kernels.RBF()), time_limit=1e-4)
    with pytest.raises(svmqp.IndefiniteKernelError):
        regularization_path(SoftMargin(X[:30], y[:30], kernel=kernels.Sigmoid(1, -1)))
    with pytest.raises(InputError, match="not piecewise linear"):
        regularization_path(SoftMargin(*TEXTBOOK, loss="squared_hinge"))
    with pytest.raises(InputError, match="SoftMargin or a HardMargin"):
        regularization_path(svmqp.OneClass(X))
    with pytest.raises(InputError, match=r"ends at C = 0\.1"):
        regularization_path(SoftMargin(*TEXTBOOK), 0.1).at(0.2)


def test_classroom_paths_and_pictures_need_no_numba():
    script = """
import sys, matplotlib, numpy, svmqp
matplotlib.use("Agg")
X = numpy.random.default_rng(0).normal(size=(300, 2))
problem = svmqp.SoftMargin(X, X[:, 0] * X[:, 1] > 0.2, kernel=svmqp.kernels.RBF(3))
path = svmqp.regularization_path(problem, 10)
svmqp.plots.path(path)
for name in ("boundary", "multipliers", "duality", "lift", "hulls"):
    getattr(svmqp.plots, name)(path.at(1))
sys.exit("numba" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("kernel", [kernels.RBF(1e-3), kernels.RBF(1.0), kernels.Polynomial(2), kernels.Linear()])
def test_the_tables_alone_put_the_free_points_on_the_margin(kernel):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((20, 2)) + 3
    signs = np.sign(X[:, 0] - 3 + rng.standard_normal(20))
    path = regularization_path(SoftMargin(X, signs, kernel=kernel), 1e4)
    f = (path.alpha * signs) @ path.problem.kernel(X) + path.b[:, None]
    is_free = (path.alpha > 1e-6 * path.C[:, None]) & (path.alpha < (1 - 1e-6) * path.C[:, None])
    assert is_free.any()
    np.testing.assert_allclose((signs * f)[is_free], 1, atol=1e-6)
