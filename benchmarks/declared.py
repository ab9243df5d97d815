"""The declared route beside CVXPY written by hand."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial

import cvxpy as cp
import numpy as np

from benchmarks.contest import row, timed
from benchmarks.datasets import Datasets, mixed
from svmqp import SoftMargin, certify, cross_check, kernels, solve


def by_hand(X: np.ndarray, y: np.ndarray, kernel: kernels.Kernel, solver: str) -> np.ndarray:
    """The dual as tutorials write it, at the solver's default tolerance, with no polish or proof."""
    signs, alpha = 2.0 * y - 1, cp.Variable(len(y))
    Q = cp.psd_wrap(np.outer(signs, signs) * kernel(X))
    objective = cp.Maximize(cp.sum(alpha) - cp.quad_form(alpha, Q) / 2)
    cp.Problem(objective, [alpha >= 0, alpha <= 1, signs @ alpha == 0]).solve(solver.upper())
    return alpha.value


def declared_dual(X: np.ndarray, y: np.ndarray, kernel: kernels.Kernel, solver: str):
    return solve(SoftMargin(X, y, kernel=kernel).dual(), solver)


def declarations(datasets: Datasets) -> Iterator[dict]:
    """solve(problem.dual()), certified, beside a hand-written CVXPY dual on the same solver"""
    rbf = kernels.RBF(0.1)
    cases = [(rbf, rows, solver) for solver in ("clarabel", "osqp") for rows in (200, 500, 1000, 2000)]
    for kernel, rows, solver in [*cases, (kernels.Linear(), 1000, "clarabel"), (kernels.Linear(), 1000, "osqp")]:
        X, y = mixed(rows, 10)
        (ours, solution), (theirs, alpha) = (timed(partial(f, X, y, kernel, solver)) for f in (declared_dual, by_hand))
        gaps = {"our gap": solution.certificate.gap, "their gap": certify(solution.problem, alpha).gap}
        yield row(f"{type(kernel).__name__} {rows} {solver}", ours, {"by hand": theirs}, **gaps)
        if (rows, solver) == (2000, "clarabel"):
            ours = timed(lambda X=X, y=y: solve(SoftMargin(X, y, kernel=rbf)))[0]
            yield row("the same by solve(problem)", ours, {"by hand": theirs})
    seconds, report = timed(lambda: cross_check(SoftMargin(*datasets["magic"], kernel=rbf)))
    yield {"case": f"cross_check on magic: {report.verdict}", "svmqp": seconds}
    seconds = timed(lambda: subprocess.run([sys.executable, "-c", "import svmqp"], check=True))[0]
    yield {"case": "start Python and import svmqp", "svmqp": seconds}
