"""Every way from a problem to a solution, and small problems that several test files use."""

import numpy as np
import pytest

from svmqp import solve


def _declared(kind, solver):
    return pytest.param(lambda problem: solve(getattr(problem, kind)(), solver), id=f"{kind}-{solver}")


DECLARED = [_declared(kind, solver) for kind in ("primal", "dual") for solver in ("clarabel", "osqp")]
ENGINES = [pytest.param(lambda problem, name=name: solve(problem, name), id=name) for name in ("smo", "newton")]
ALL_ROUTES = DECLARED + ENGINES

THREE = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]
FIVE = [[1, 2], [2, 3], [3, 3], [2, 1], [3, 2]], [1, 1, 1, -1, -1]
XOR = [[1, -1], [-1, 1], [1, 1], [-1, -1]], [1, 1, -1, -1]


def blobs(rows=60, width=3, apart=1.5, seed=0):
    """Two overlapping Gaussian classes."""
    rng = np.random.default_rng(seed)
    y = np.where(np.arange(rows) % 2, 1, -1)
    return rng.standard_normal((rows, width)) + apart / 2 * y[:, None] / np.sqrt(width), y
