"""How time and memory grow with ten times the rows."""

import tracemalloc
from collections.abc import Iterator
from functools import partial

from benchmarks.contest import timed
from benchmarks.datasets import Datasets, mixed
from benchmarks.fitting import fit

CASES = [("RBF", 0.1, 10, 20_000), ("RBF, nearly all free", 2.0, 10, 4_000), ("linear", None, 20, 100_000)]


def growth(datasets: Datasets) -> Iterator[dict]:
    """time, and peak memory beyond the caller's data, at two sizes (always generated)"""
    for name, gamma, width, rows in CASES:
        for size in (rows, 10 * rows):
            run = partial(fit, *mixed(size, width), 1, gamma)
            seconds, solution = timed(run)
            tracemalloc.start()
            run()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            figures = {"seconds": seconds, "MB": round(peak / 1e6), "gap": solution.certificate.gap}
            yield {"case": f"{name}, {size:,} × {width}", **figures, **solution.counts}
