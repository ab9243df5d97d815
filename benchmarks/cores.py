"""How well a large fit on narrow data uses the threads, and how it compares with the one pass that certifies it."""

import time
import tracemalloc
from collections.abc import Iterator
from functools import partial

from threadpoolctl import threadpool_limits

from benchmarks.contest import timed
from benchmarks.datasets import Datasets
from benchmarks.fitting import fit, scale

ROWS = 120_000


def cores(datasets: Datasets) -> Iterator[dict]:
    """RBF fit on flights; a pass is decision_function on the training rows"""
    X, y = datasets["flights"]
    job = partial(fit, X[:ROWS], y[:ROWS], 1, scale(X))
    seconds, solution = timed(job)
    with threadpool_limits(1):
        alone = timed(job)[0]
    passes = seconds / timed(partial(solution.decision_function, X[:ROWS]))[0]
    yield {"rows": ROWS, "svmqp": seconds, "on one thread": alone, "speed-up": alone / seconds, "passes": passes}
    tracemalloc.start()
    began = time.perf_counter()
    fit(X, y, 1, scale(X))
    yield {"rows": len(y), "svmqp": time.perf_counter() - began, "MB": tracemalloc.get_traced_memory()[1] / 1e6}
    tracemalloc.stop()
