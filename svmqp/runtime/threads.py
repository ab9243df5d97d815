"""Parallel work on our own threads, with BLAS held to one.

NumPy and SciPy each bring a BLAS pool, and small calls that alternate between them run many times slower
than on one thread. So while any solve runs, BLAS has one thread, and the solve may use as many threads of
its own as BLAS had. That also makes it obey limits set through threadpoolctl, joblib or the environment.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from threadpoolctl import LibController

Job = TypeVar("Job")

# What joblib and users set to limit a BLAS that threadpoolctl cannot see, such as Apple's Accelerate.
LIMIT_VARIABLES = "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"
UNTHREADED = "disabled", "sequential"


@cache
def _blas_libraries() -> list[LibController]:
    import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
    from threadpoolctl import ThreadpoolController

    found = ThreadpoolController().select(user_api="blas").lib_controllers
    # CVXPY loads a BLAS that is built without threads. Its count of 1 is nobody's limit.
    return [one for one in found if one.num_threads and getattr(one, "threading_layer", None) not in UNTHREADED]


def _set_threads(library: LibController, count: int) -> None:
    # From 3.8, threadpoolctl's OpenBLAS setter binds itself to the first thread that calls it, and ignores all
    # others. We could then neither restore the limit from another thread, nor leave the user free to set it.
    getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


def _hold_blas() -> dict[LibController, int]:
    """Set each library to one thread, as seen from this thread. Returns the counts that this changed."""
    found = {library: count for library in _blas_libraries() if (count := library.num_threads) > 1}
    for library in found:
        _set_threads(library, 1)
    return found


def _allowed_threads() -> int:
    if libraries := _blas_libraries():
        return int(min(library.num_threads for library in libraries))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    settings = (os.environ.get(name, "").partition(",")[0] for name in LIMIT_VARIABLES)
    return min([cores, *(int(text) for text in settings if text.isdecimal() and int(text))])


class _Solves:
    """The threads that are inside `own_threads`, and the BLAS limits that they must give back.

    A library's limit holds either for the process, and the last solve out restores it, or for one thread, as
    under OpenMP and MKL. A limit is of the second kind if a later solve still finds it unset.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.found: dict[int, dict[LibController, int]] = {}
        self.shared: dict[LibController, int] = {}
        self.workers = 1

    def enter(self) -> None:
        with self.lock:
            is_first = not self.found
            if is_first:
                self.workers = _allowed_threads()
            found = self.found[threading.get_ident()] = _hold_blas()
            self.shared = dict(found) if is_first else {k: n for k, n in self.shared.items() if k not in found}

    def leave(self, thread: int) -> None:
        with self.lock:
            own = {k: n for k, n in self.found.pop(thread, {}).items() if k not in self.shared}
            if not self.found:
                own = own | self.shared
                self.shared = {}
            for library, count in own.items():
                _set_threads(library, count)

    def after_fork(self) -> None:
        """Only the thread that forked lives on in the child, and its pool has no threads."""
        self.lock.release()
        for thread in set(self.found) - {threading.get_ident()}:
            self.leave(thread)
        _local.pool = None
        if sys.version_info < (3, 12):
            _unlock_cached_properties()


def _unlock_cached_properties() -> None:
    """Before Python 3.12 each has one lock for all instances, which a thread lost in a fork may hold for ever."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("svmqp.")]
    for kind in {value for module in modules for value in vars(module).values() if isinstance(value, type)}:
        for member in vars(kind).values():
            if isinstance(member, cached_property):
                member.lock = threading.RLock()  # type: ignore[attr-defined]


class _Local(threading.local):
    """Each thread's own state. `pool` is made on demand, and lasts while the thread `is_solving`."""

    is_solving = is_helper = False
    pool: ThreadPoolExecutor | None = None


_solves = _Solves()
_local = _Local()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_solves.lock.acquire, after_in_parent=_solves.lock.release, after_in_child=_solves.after_fork
    )


@contextmanager
def own_threads() -> Iterator[None]:
    """Hold BLAS to one thread and let `spread` use a pool. Leaves both as it found them."""
    if _local.is_solving:
        yield
        return
    _local.is_solving = True
    try:
        _solves.enter()
        yield
    finally:
        _local.is_solving = False
        pool = _local.pool
        _local.pool = None
        try:
            if pool:
                pool.shutdown()
        finally:
            _solves.leave(threading.get_ident())


def worker_count() -> int:
    """How many threads a solve may use. Call it inside `own_threads`."""
    return _solves.workers


def _become_helper() -> None:
    _local.is_helper = True
    _hold_blas()


@contextmanager
def as_one_of_many() -> Iterator[None]:
    """Other workers have the other cores, so whatever this thread would spread, it does itself."""
    was_helper = _local.is_helper
    _local.is_helper = True
    try:
        yield
    finally:
        _local.is_helper = was_helper


def spread(work: Callable[[Job], None], jobs: Sequence[Job], alone: bool = False) -> None:
    """Run independent jobs on this thread and, unless `alone`, the pool. Ctrl-C stops them after the current ones."""
    if alone or len(jobs) == 1 or _local.is_helper:
        for job in jobs:
            work(job)
        return
    # A cancelled helper stays in the pool's queue, so `drain` must hold the work only through this list.
    queue = [partial(work, job) for job in jobs]
    waiting = iter(queue)

    def drain() -> None:
        for task in waiting:
            task()

    with own_threads():
        # A pool starts its threads only as it gets work.
        pool = _local.pool = _local.pool or ThreadPoolExecutor(worker_count() - 1 or 1, initializer=_become_helper)
        running = [pool.submit(drain) for _ in range(1, min(worker_count(), len(jobs)))]
        try:
            drain()
        finally:
            queue.clear()
        for helper in running:
            if not helper.cancel():
                helper.result()
