"""Overlapping solves and forks leave BLAS as it was."""

import multiprocessing
import os
import threading
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from svmqp import HardMargin, kernels, solve
from svmqp.runtime import own_threads, spread, threads, worker_count
from tests.routes import THREE


def blas_threads():
    found = [library for library in threadpool_info() if library.get("threading_layer") != "disabled"]
    return {library["num_threads"] for library in found if library["user_api"] == "blas"}


@pytest.fixture
def two_threads():
    with threadpool_limits(2, "blas"):
        if blas_threads() != {2}:
            pytest.skip("needs a BLAS whose threads can be set")
        yield


class Solve:
    """A thread that enters and leaves `own_threads` when told to, and stays alive."""

    def __init__(self, pool):
        self.pool, self.stack = pool, ExitStack()

    def run(self, function, *arguments):
        return self.pool.submit(function, *arguments).result()

    def enter(self):
        self.run(self.stack.enter_context, own_threads())

    def leave(self):
        self.run(self.stack.close)


@pytest.fixture
def solves():
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        yield Solve(first), Solve(second)


def test_the_last_of_two_overlapping_solves_restores_the_limit(two_threads, solves):
    first, second = solves
    first.enter()
    second.enter()
    first.leave()
    during = second.run(blas_threads), second.run(worker_count)
    second.leave()
    assert (during, blas_threads()) == (({1}, 2), {2})


def test_limits_can_be_set_from_another_thread_afterwards(solves):
    def limited(count):
        with threadpool_limits(count, "blas"):
            return blas_threads()

    solves[0].enter()
    solves[0].leave()
    assert limited(1) <= {1} and limited(2) <= {2}


class PerThreadBlas:
    def __init__(self):
        self.local = threading.local()

    @property
    def num_threads(self):
        return getattr(self.local, "count", 3)

    def set_num_threads(self, count):
        self.local.count = count


def test_a_limit_for_each_thread_is_restored_on_each(monkeypatch, solves):
    blas, seen, together = PerThreadBlas(), [], threading.Barrier(3)
    monkeypatch.setattr(threads, "_blas_libraries", lambda: [blas])
    for one in solves:
        one.enter()
    solves[1].run(spread, lambda _: (together.wait(30), seen.append(blas.num_threads)), range(3))
    for one in solves:
        one.leave()
    assert seen == [1, 1, 1]
    assert [one.run(lambda: blas.num_threads) for one in solves] == [3, 3]


def test_a_blas_built_without_threads_limits_nothing(two_threads):
    solve(HardMargin(*THREE).primal())
    threads._blas_libraries.cache_clear()
    with own_threads():
        assert worker_count() == 2


def test_an_unseen_blas_leaves_the_limit_to_the_environment(monkeypatch):
    monkeypatch.setattr(threads, "_blas_libraries", list)
    monkeypatch.setenv("VECLIB_MAXIMUM_THREADS", "1")
    with own_threads():
        assert worker_count() == 1


def test_a_nested_spread_lets_go_of_its_work_while_the_pool_is_busy(two_threads):
    together, alive, caller = threading.Barrier(2), [], threading.get_ident()

    def outer(_):
        together.wait(20)
        if threading.get_ident() == caller:
            held = set()
            watched = weakref.ref(held)
            spread(held.add, range(2))
            del held
            alive.append(watched() is not None)
        together.wait(20)

    spread(outer, range(2))
    assert alive == [False]


def _spread_in_child(expected):
    together = threading.Barrier(2)
    spread(lambda _: together.wait(20), range(2))
    assert blas_threads() == expected


def exit_code(target, *arguments):
    if not hasattr(os, "fork"):
        pytest.skip("needs fork")
    child = multiprocessing.get_context("fork").Process(target=target, args=arguments, daemon=True)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child.start()
    child.join(30)
    child.kill()
    return child.exitcode


def test_a_child_solves_while_a_thread_of_its_parent_is_inside_a_kernel(solves):
    inside, go_on = threading.Event(), threading.Event()

    def waiting(A, B):
        inside.set()
        go_on.wait(60)
        return A @ B.T

    solves[0].pool.submit(HardMargin, *THREE, kernels.Custom(waiting))
    inside.wait(30)
    code = exit_code(solve, HardMargin(*THREE), "smo")
    go_on.set()
    assert code == 0


def test_a_child_forked_during_a_solve_has_its_threads(two_threads, solves):
    solves[0].enter()
    beside = exit_code(_spread_in_child, {2})
    solves[0].leave()
    with own_threads():
        _spread_in_child({1})
        inside = exit_code(_spread_in_child, {1})
    assert (beside, inside) == (0, 0)
