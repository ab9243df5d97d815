"""Time, size, memory, Ctrl-C and threads."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from svmqp import (
    EpsilonRegression,
    IndefiniteKernelError,
    NotCertifiedError,
    NuClassification,
    OneClass,
    SoftMargin,
    TooLargeError,
    kernels,
    solve,
)
from svmqp.runtime import own_threads, worker_count
from tests.routes import blobs

# Each takes its solver many seconds.
SLOW = {
    "clarabel": lambda: SoftMargin(*blobs(2500, 10), kernel=kernels.RBF()),
    "osqp": lambda: SoftMargin(*blobs(700, 2), 1e6, kernels.RBF()),
    "smo": lambda: SoftMargin(*blobs(100_000, 10), 1000, kernels.RBF()),
    "newton": lambda: SoftMargin(*blobs(12_000, 900), 100),
}
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and resource limits")


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


@pytest.fixture(scope="module")
def compiled_engines():
    for solver in ("smo", "newton"):
        solve(SoftMargin(*blobs(800), kernel=kernels.RBF()), solver)


@pytest.mark.parametrize("solver", SLOW)
def test_time_limit_raises_with_the_best_answer_so_far(solver, compiled_engines):
    problem = SLOW[solver]()
    with pytest.raises(NotCertifiedError, match="time limit") as caught:
        solve(problem, solver, time_limit=0.2)
    best = pickle.loads(pickle.dumps(caught.value)).solution
    assert not best.certificate.optimal
    assert best.certificate.dual_objective < best.certificate.primal_objective
    assert len(best.predict(problem.X[:5])) == 5


@posix_only
@pytest.mark.parametrize("solver", SLOW)
def test_ctrl_c_arrives_as_keyboard_interrupt(solver, compiled_engines):
    problem, before = SLOW[solver](), threadpool_info()
    timer = threading.Timer(0.6, os.kill, (os.getpid(), signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            solve(problem, solver)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    assert threadpool_info() == before


@posix_only
def test_dense_declaration_is_refused_before_it_allocates():
    code = """
import resource, numpy as np, svmqp
problem = svmqp.SoftMargin(np.arange(60_000.0)[:, None], np.arange(60_000) % 2, kernel=svmqp.kernels.RBF())
resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
for attempt in problem.primal, problem.dual, lambda: svmqp.solve(problem, "osqp"), lambda: svmqp.solve_exactly(problem):
    try:
        attempt()
    except svmqp.TooLargeError as error:
        print("solve" in str(error))
"""
    assert run_python(code).split() == ["True"] * 4


def test_newton_refuses_a_kernel_it_cannot_factor():
    with pytest.raises(TooLargeError, match="smo"):
        solve(SoftMargin(*blobs(4001), kernel=kernels.RBF()), "newton")


def test_memory_limit_holds_when_the_free_block_would_not_fit(compiled_engines):
    problem = SoftMargin(*blobs(4000, 10), 10, kernels.RBF(0.5))
    tracemalloc.start()
    solution = solve(problem, memory_limit=3e7)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 8 * solution.counts["free"] ** 2 > 3e7 > peak
    assert solution.objective == pytest.approx(solve(problem).objective, rel=1e-9)


@pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.RBF()], ids=str)
def test_results_repeat_exactly_whatever_the_threads(kernel):
    problem = SoftMargin(*blobs(3000), kernel=kernel)
    before, filters, threads = threadpool_info(), list(warnings.filters), threading.active_count()
    alone = solve(problem).alpha
    with ThreadPoolExecutor(4) as pool:
        together = [solution.alpha for solution in pool.map(solve, [problem] * 4)]
    with threadpool_limits(1), own_threads():
        assert worker_count() == 1
        together.append(solve(problem).alpha)
    assert all(np.array_equal(alone, alpha) for alpha in together)
    assert (threadpool_info(), warnings.filters) == (before, filters)
    assert threading.active_count() <= threads


@pytest.mark.parametrize("solver", ["clarabel", "osqp", "smo", "newton"])
def test_silent_unless_asked_for_progress(solver, capfd):
    problem = SoftMargin(*blobs())
    solve(problem, solver)
    assert capfd.readouterr() == ("", "")
    solve(problem, solver, progress=True)
    out, err = capfd.readouterr()
    assert not out and "digits" in err


def test_import_is_light_and_the_classroom_never_loads_numba():
    code = """
import sys, svmqp
heavy = {"cvxpy", "numba", "pandas", "matplotlib", "sympy", "sklearn"}
print(sorted(heavy & set(sys.modules)))
problem = svmqp.SoftMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1], kernel=svmqp.kernels.RBF())
svmqp.cross_check(problem).optimum.predict([[0, 0]] * 500)
print("numba" in sys.modules)
"""
    assert run_python(code).split() == ["[]", "False"]


@pytest.mark.parametrize("model", [lambda X, y, **k: OneClass(X, **k), NuClassification], ids=["one-class", "nu"])
def test_a_start_too_costly_for_the_time_limit_still_gives_a_usable_answer(model, compiled_engines):
    X, y = blobs(150_000, 4)
    with pytest.raises(NotCertifiedError) as caught:
        solve(model(X, y, kernel=kernels.RBF(0.2)), time_limit=1)
    best = caught.value.solution
    assert caught.value.cause == "time" and np.isnan(best.decision).any() and "NOT certified" in repr(best)
    support, K = best.support, best.problem.kernel(X[:50], X[best.support])
    np.testing.assert_allclose(best.decision_function(X[:50]), K @ best.dual_coef[support] + best.b, rtol=1e-6)
    assert len(set(best.predict(X[::1500]))) == 2
    assert "unknown" in set(best.kkt_table().place)


def test_a_test_of_definiteness_that_is_cut_short_certifies_nothing_and_is_not_kept():
    # β = 0 is a KKT point from the start, and the polynomial is indefinite.
    X = np.random.default_rng(0).normal(size=(4100, 3))
    problem = EpsilonRegression(X, np.zeros(len(X)), kernel=kernels.Polynomial(2, 1, -1))
    with pytest.raises(NotCertifiedError, match="time limit") as caught:
        solve(problem, time_limit=1e-6)
    assert "definiteness" in repr(caught.value.solution)
    with pytest.raises(IndefiniteKernelError):
        solve(problem)


def test_a_function_on_too_many_rows_to_search_is_tested_on_some(monkeypatch):
    monkeypatch.setattr("svmqp.gram.definiteness.PASS_ENTRIES", 10**5)
    X, y = blobs(4100)
    solution = solve(SoftMargin(X, y, 0.01, kernels.Custom(lambda A, B: A @ B.T)))
    assert solution.objective == pytest.approx(solve(SoftMargin(X, y, 0.01)).objective, rel=1e-9)
    assert "316 of the rows" in repr(solution)


@pytest.mark.parametrize("max_iter", [0, 2])
@pytest.mark.parametrize("solver", SLOW)
def test_max_iter_bounds_every_solver(solver, max_iter):
    with pytest.raises(NotCertifiedError) as caught:
        solve(SoftMargin(*blobs(80), kernel=kernels.RBF(0.2)), solver, max_iter=max_iter)
    assert caught.value.cause == "iterations" and caught.value.solution.raw.iterations == max_iter
