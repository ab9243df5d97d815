"""Run under an earlier release, with its version as the argument, to save solutions that it wrongly certified."""

import pickle
import sys
from pathlib import Path

import numpy as np

import svmqp

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    y = X @ [1, -1] + 0.3 * rng.normal(size=400)
    y[0] = 1e20
    problems = {
        "huge target": svmqp.EpsilonRegression(X, y, kernel=svmqp.kernels.RBF(0.5)),
        "near copies": svmqp.SoftMargin([[1], [1 + 1e-8], [1], [-1]], [1, 1, -1, -1], 1e8, svmqp.kernels.RBF(1)),
    }
    solutions = {name: svmqp.solve(problem) for name, problem in problems.items()}
    assert all(solution.certificate.optimal for solution in solutions.values())
    Path(__file__).with_name(f"{sys.argv[1]}.solutions.pickle").write_bytes(pickle.dumps(solutions, protocol=4))
