"""Bad input gets an InputError that names the cause and the place."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import svmqp
from svmqp import HardMargin, InputError, SoftMargin, kernels, solve
from tests.routes import THREE

X, y = THREE


def with_kernel(function):
    return SoftMargin(X, y, kernel=kernels.Custom(function))


BAD = {
    "NaN at row 1, column 0": lambda: SoftMargin([[1, 2], [np.nan, 1], [0, 0]], y),
    "infinity at row 2, column 1": lambda: SoftMargin(sparse.csr_array([[1, 0], [0, 0], [0, np.inf]]), y),
    r"row 1, column 0 \('age'\)": lambda: SoftMargin(pd.DataFrame({"age": pd.array([1, None, 3], "Int64")}), y),
    "'tall' at row 1, column 0": lambda: SoftMargin([[1], ["tall"], [3]], y),
    "masked": lambda: SoftMargin(np.ma.masked_equal(X, 4), y),
    "complex": lambda: SoftMargin(np.array(X) * 1j, y),
    "too large": lambda: SoftMargin(np.array(X) * 1e200, y),
    "empty": lambda: SoftMargin([], []),
    "ragged: row 1": lambda: SoftMargin([[1, 2], [1], [0, 0]], y),
    "one row a point": lambda: SoftMargin([1, 2, 3], y),
    "3 rows, but y has 2": lambda: SoftMargin(X, [1, -1]),
    "one class": lambda: SoftMargin(X, [1, 1, 1]),
    "3 classes": lambda: HardMargin(X, ["a", "b", "c"]),
    r"label \(nan\) at row 2": lambda: SoftMargin(X, ["a", "b", np.nan]),
    r"label \(None\) at row 0": lambda: SoftMargin(X, [None, 1, 0]),
    "cannot be sorted": lambda: SoftMargin(X, [1, "1", 1]),
    "class -1 has no weight": lambda: SoftMargin(X, y, sample_weight=[1, 1, 0]),
    r"negative \(-1\) at row 1": lambda: SoftMargin(X, y, sample_weight=[1, -1, 1]),
    "sample_weight has 2": lambda: SoftMargin(X, y, sample_weight=[1, 1]),
    "C must be .* but it is 0": lambda: SoftMargin(X, y, C=0),
    "C must be .* but it is nan": lambda: SoftMargin(X, y, C=np.nan),
    "HardMargin is the limit": lambda: SoftMargin(X, y, C=np.inf),
    "loss must be": lambda: SoftMargin(X, y, loss="log"),
    "must be square": lambda: SoftMargin(X, y, kernel=kernels.Precomputed()),
    "not symmetric: row 0, column 1": lambda: SoftMargin([[2, 1], [0, 2]], [0, 1], kernel=kernels.Precomputed()),
    "custom kernel's result has NaN": lambda: with_kernel(lambda A, B: A @ B.T * np.nan),
    r"has shape \(3,\)": lambda: with_kernel(lambda A, B: (A * B).sum(axis=1)),
    "kernels.RBF": lambda: SoftMargin(X, y, kernel="rbf"),
    "gamma must be": lambda: kernels.RBF(-1),
    "degree must be": lambda: kernels.Polynomial(2.5),
    "overflows at row 1": lambda: solve(SoftMargin(X, y, kernel=kernels.Polynomial(400))),
    "expects 2 features": lambda: solve(SoftMargin(X, y)).predict([[1, 2, 3]]),
    "unknown solver 'gurobi'": lambda: solve(SoftMargin(X, y), "gurobi"),
    "does not read CVXPY": lambda: solve(SoftMargin(X, y).dual(), "smo"),
    "time_limit must be": lambda: solve(SoftMargin(X, y), time_limit=-1),
    "memory_limit is in bytes": lambda: solve(SoftMargin(X, y), memory_limit=500),
    "same 2 rows": lambda: solve(SoftMargin(X[1:], y[1:]), start=solve(SoftMargin(X, y))),
    "solve needs a problem": lambda: solve(X),
    "epsilon .* must be ≥ 0": lambda: svmqp.EpsilonRegression(X, y, epsilon=-1),
    r"must lie in \(0, 1\]": lambda: svmqp.OneClass(X, nu=1.5),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_names_its_cause(message):
    with pytest.raises(InputError, match=message) as caught:
        BAD[message]()
    assert isinstance(caught.value, ValueError)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_reordered_columns_are_caught_at_prediction():
    frame = pd.DataFrame(X, columns=["height", "width"])
    solution = solve(HardMargin(frame, pd.Series(["cat", "cat", "ant"], dtype="category")))
    assert list(solution.predict(frame)) == ["cat", "cat", "ant"]
    with pytest.raises(InputError, match="column 0 of X is 'width'"):
        solution.predict(frame[["width", "height"]])


def test_problems_and_solutions_are_immutable_and_own_their_data():
    points, labels = np.array(X, float), np.array(y)
    problem = SoftMargin(points, labels)
    points[:], labels[:] = 0, 1
    solution = pickle.loads(pickle.dumps(solve(problem)))
    assert solution.objective == pytest.approx(0.25)
    for array in (solution.problem.X, solution.problem.y, solution.alpha, solution.w, solution.categories):
        assert not array.flags.writeable
    for thing, name in (problem, "C"), (solution, "solver"), (problem.kernel, "gamma"):
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(thing, name, 2)


def test_every_public_name_loads():
    assert all(getattr(svmqp, name) is not None for name in svmqp.__all__)


def test_sparse_matrix_with_billions_of_columns_is_refused_at_once():
    with pytest.raises(svmqp.TooLargeError, match="Drop the empty"):
        SoftMargin(sparse.csr_array(([1.0, -1.0], ([0, 1], [0, 3 * 10**9])), (2, 4 * 10**9)), [0, 1])
