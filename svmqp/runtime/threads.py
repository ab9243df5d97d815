"""Parallel work on our own threads, with BLAS held to one.

NumPy and SciPy each bring a BLAS pool, and small calls that alternate between them run many times slower
than on one thread. So while any solve runs, BLAS has one thread, and the solve may use as many threads of
its own as BLAS had. That also makes it obey limits set through threadpoolctl, joblib or the environment.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

Job = TypeVar("Job")


class _Shared:
    """The process-wide BLAS limit: the first solve in sets it, and the last one out restores it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.limits: list[int] = []


_shared = _Shared()
_local = threading.local()


@cache
def _blas_libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@contextmanager
def own_threads() -> Iterator[None]:
    """Hold BLAS to one thread and let `spread` use a pool. Leaves both as it found them."""
    if hasattr(_local, "pool"):
        yield
        return
    with _shared.lock:
        if not _shared.users:
            _shared.limits = [library.num_threads for library in _blas_libraries()]
            for library in _blas_libraries():
                library.set_num_threads(1)
        _shared.users += 1
    _local.pool = None
    try:
        yield
    finally:
        pool = _local.pool
        del _local.pool
        with _shared.lock:
            _shared.users -= 1
            if not _shared.users:
                for library, limit in zip(_blas_libraries(), _shared.limits, strict=True):
                    library.set_num_threads(limit)
        if pool is not None:
            pool.shutdown()


def worker_count() -> int:
    """How many threads a solve may use. Call it inside `own_threads`."""
    return min(_shared.limits or [os.cpu_count() or 1])


def spread(work: Callable[[Job], None], jobs: Sequence[Job]) -> None:
    """Run independent jobs on this thread and the pool. Ctrl-C stops them after the current ones."""
    if len(jobs) == 1:
        return work(jobs[0])
    waiting = list(reversed(jobs))

    def drain() -> None:
        while True:
            try:
                job = waiting.pop()
            except IndexError:
                return
            work(job)

    with own_threads():
        helpers = min(worker_count(), len(jobs)) - 1
        if helpers > 0 and _local.pool is None:
            _local.pool = ThreadPoolExecutor(worker_count() - 1)
        running = [_local.pool.submit(drain) for _ in range(helpers)]
        try:
            drain()
        finally:
            waiting.clear()
        for helper in running:
            if not helper.cancel():
                helper.result()
    return None
