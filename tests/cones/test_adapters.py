import os
import subprocess
import sys

import cvxpy as cp
import pytest

from svmqp import SoftMargin, solve
from svmqp.cones import osqp_adapter
from svmqp.cones.compiling import CONIC_SOLVERS, run_conic
from svmqp.runtime import Budget
from tests.routes import blobs

FORK = """
import os, signal, numpy as np, svmqp
X = np.random.default_rng(0).normal(size=(280, 5))
problem = svmqp.SoftMargin(X, X[:, 0] > 0, kernel=svmqp.kernels.RBF())
svmqp.solve(problem, "clarabel")
if not os.fork():
    signal.alarm(60)
    os._exit(not svmqp.solve(problem, "clarabel").certificate.optimal)
raise SystemExit(os.wait()[1] != 0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_forked_child_can_use_clarabel():
    threads = {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", FORK], env=os.environ | threads, check=True)


@pytest.mark.parametrize("solver", CONIC_SOLVERS)
def test_iteration_limit_reaches_the_solver(solver):
    run = run_conic(SoftMargin(*blobs()).dual().cvxpy, solver, Budget(iterations=2))
    assert (run.status, run.iterations) == ("user_limit", 2)


def test_osqp_gives_up_at_a_hopeless_pace_and_polish_finishes(monkeypatch):
    monkeypatch.setattr(osqp_adapter, "PATIENCE", 0)
    monkeypatch.setattr(osqp_adapter, "HORIZON", 1e-6)
    solution = solve(SoftMargin(*blobs(300), C=1e4), "osqp")
    assert solution.raw.status == "too_slow" and solution.certificate.optimal


@pytest.mark.parametrize("constraint", [lambda x: x >= 1e31, lambda x: x == 1e31, lambda x: x == -1e31])
def test_a_bound_past_osqps_infinity_is_solved_in_silence(constraint, capfd):
    x = cp.Variable()
    assert solve(cp.Problem(cp.Minimize(x**2), [constraint(x)]), "osqp").objective == pytest.approx(1e62)
    assert capfd.readouterr() == ("", "")
