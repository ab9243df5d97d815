import pickle
import tracemalloc

import numpy as np
import pytest
from pytest import approx
from scipy import sparse
from scipy.optimize import linprog

import svmqp
from svmqp import CrammerSinger, InputError, RobustMargin, SoftMargin, SparseMargin, cross_check, kernels, solve
from svmqp.cones.compiling import Compiled
from tests.routes import blobs

X, y = blobs(20)
NEW, WEIGHTS, THREE_CLASSES = (
    blobs(10, seed=1)[0],
    np.arange(20) % 3,
    np.where(X[:, 1] > 0.8, "c", np.where(y > 0, "a", "b")),
)
PROBLEMS = {
    "1-norm": SparseMargin(sparse.csr_array(X), y, sample_weight=WEIGHTS),
    "elastic net": SparseMargin(X, y, l1_ratio=0.4, intercept=False),
    "robust": RobustMargin(X, y, 0.3, sample_weight=WEIGHTS),
    "robust rbf": RobustMargin(X, y, C=5, kernel=kernels.RBF()),
    "three classes": CrammerSinger(sparse.csr_array(X), THREE_CLASSES, sample_weight=WEIGHTS),
    "three classes rbf": CrammerSinger(X, THREE_CLASSES, C=2, kernel=kernels.RBF()),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_hand_written_dual_is_the_primals(name):
    problem = PROBLEMS[name]
    assert (report := cross_check(problem)).ok, report
    primal, dual = (pickle.loads(pickle.dumps(solve(each))) for each in (problem, problem.dual()))
    assert dual.objective == approx(primal.objective, rel=1e-9)
    assert dual.decision_function(NEW) == approx(primal.decision_function(NEW), abs=1e-7)
    assert primal.decision_function(X) == approx(primal.decision, abs=1e-8)
    table = primal.kkt_table()
    assert (table.alpha + table.mu).to_numpy() == approx(problem.costs)
    assert (table.place[table.category == "free"] == "on the margin").all()
    assert "certified" in repr(primal) + repr(dual)


@pytest.mark.parametrize("problem", [SparseMargin(X, y, l1_ratio=0), RobustMargin(X, y, radius=0)], ids=repr)
def test_at_zero_each_is_the_soft_margin(problem):
    stock = solve(SoftMargin(X, y))
    for solution in (solve(problem), solve(problem.dual())):
        assert (solution.objective, *solution.w, *solution.alpha) == approx((stock.objective, *stock.w, *stock.alpha))


def test_one_norm_is_the_linear_program_and_its_zeros_are_exact():
    points = np.column_stack([X, np.random.default_rng(3).normal(size=(20, 30))])
    problem = SparseMargin(points, y, C=0.3)
    rows = problem.signs[:, None] * np.column_stack([points, -points, np.ones(20), -np.ones(20)])
    vertex = linprog(np.r_[np.ones(66), 0, 0, np.full(20, 0.3)], -np.hstack([rows, np.eye(20)]), -np.ones(20))
    solution, w = solve(problem), vertex.x[:33] - vertex.x[33:66]
    assert solution.objective == approx(vertex.fun)
    assert list(solution.w == 0) == list(w == 0) and 0 < np.count_nonzero(w) < 20


def test_robust_pair_moves_its_margin_by_the_radius():
    solution = solve(RobustMargin([[3, 4], [-3, -4], [9, 9]], [1, -1, 1], radius=1, C=10))
    # 5‖w‖ − ‖w‖ = 1, and ‖w‖ = 2α(5 − 1).
    assert (*solution.w, solution.margin_level, *solution.alpha) == approx([0.15, 0.2, 1.25, 1 / 32, 1 / 32, 0])
    assert list(solution.support) == [0, 1]
    assert not solve(RobustMargin(X, y, radius=100)).w.any()


@pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.RBF()], ids=repr)
def test_crammer_singer_on_two_classes_is_the_soft_margin_at_twice_the_C(kernel):
    ours, stock = solve(CrammerSinger(X, y, 0.5, kernel)), solve(SoftMargin(X, y, 1, kernel, intercept=False))
    assert ours.decision_function(NEW) == approx(np.outer(stock.decision_function(NEW), [-0.5, 0.5]), abs=1e-8)
    assert ours.alpha == approx(np.outer(stock.alpha, [0.5, 0.5]), abs=1e-8)
    assert list(ours.categories) == list(stock.categories)
    assert ours.score(X, y) == stock.score(X, y)


def test_crammer_singer_has_a_row_of_w_for_each_class():
    solution = solve(CrammerSinger(np.eye(3, 4), ["a", "b", "c"], C=10))
    assert solution.w == approx(np.column_stack([np.eye(3) - 1 / 3, np.zeros(3)]))
    assert solution.dual_coef.T @ np.eye(3, 4) == approx(solution.w)


def test_bad_parameters_are_refused():
    for make, message in [
        (lambda: SparseMargin(X, y, l1_ratio=2), "l1_ratio"),
        (lambda: SparseMargin(X, y, kernel=kernels.RBF()), "selects columns"),
        (lambda: RobustMargin(X, y, radius=-1), "radius"),
        (lambda: CrammerSinger(X, np.ones(20)), "one class"),
        (lambda: solve(RobustMargin(X, y), "smo"), r"as it has norm\(w, 2\)"),
        (lambda: svmqp.plots.multipliers(CrammerSinger(X, y)), "several"),
    ]:
        with pytest.raises(InputError, match=message):
            make()


def test_crammer_singer_stopped_early_bounds_the_optimum_from_a_feasible_point():
    problem = CrammerSinger(X, THREE_CLASSES)
    with pytest.raises(svmqp.NotCertifiedError) as caught:
        solve(problem, max_iter=2)
    stopped = caught.value.solution
    at_w = np.sum(stopped.w**2) / 2 + np.maximum(1 - problem._leads(X @ stopped.w.T), 0).sum()
    assert stopped.certificate.dual_objective <= solve(problem).objective <= at_w
    assert at_w <= stopped.certificate.primal_objective < np.inf


def test_crammer_singer_is_declared_in_memory_that_grows_with_the_classes():
    points = np.random.default_rng(0).normal(size=(100, 20))

    def peak(classes):
        declared = CrammerSinger(points, np.arange(100) % classes).primal().cvxpy
        tracemalloc.start()
        compiled = Compiled(declared)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert compiled.program.A.nnz <= 2 * classes * (points.size + 100)
        return used

    assert peak(20) <= 3 * peak(10)
    with pytest.raises(svmqp.TooLargeError, match="Use fewer rows"):
        CrammerSinger(np.random.default_rng(0).normal(size=(200, 100)), np.arange(200)).primal()
