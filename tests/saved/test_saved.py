"""What a release pickled opens in every later one. Add a release's file with `python -m tests.saved.test_saved`."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import svmqp
from svmqp import kernels
from svmqp.estimators import SVC, SVR
from tests.routes import THREE, XOR

FOLDER = Path(__file__).parent


def objects():
    return {
        "linear": svmqp.solve(svmqp.SoftMargin(*THREE, C=0.1)),
        "quadratic": svmqp.solve(svmqp.HardMargin(*XOR, kernels.Polynomial(2, coef0=1))),
        "rbf": svmqp.solve(svmqp.HardMargin([[0], [1]], ["no", "yes"], kernels.RBF(1)), "smo"),
        "exact": svmqp.solve_exactly(svmqp.HardMargin(*THREE)),
        "classifier": SVC(C=100, gamma=1).fit([[0], [1], [2]], ["a", "b", "c"]),
        "regressor": SVR(kernel="linear", C=10, epsilon=0.5).fit([[0], [2]], [0, 3]),
    }


@pytest.mark.parametrize("file", sorted(FOLDER.glob("*.pickle")), ids=lambda file: file.stem)
def test_saved_objects_open_whole(file):
    saved = pickle.loads(file.read_bytes())
    assert_allclose(saved["linear"].b_interval, [-0.4, -0.2])
    assert list(saved["linear"].kkt_table().category) == ["bounded", "zero", "bounded"]
    assert_allclose(svmqp.solve(saved["linear"].problem).w, [0.2, 0.2])
    assert_allclose(saved["quadratic"].decision_function([[2, 3]]), -6)
    assert_allclose(saved["rbf"].alpha, 1 / (1 - np.exp(-1)))
    assert list(saved["rbf"].predict([[0.4], [0.6]])) == ["no", "yes"]
    assert saved["exact"].alpha == (0.25, 0, 0.25)
    assert list(saved["classifier"].predict([[0.1], [1], [1.9]])) == ["a", "b", "c"]
    assert_allclose(saved["regressor"].predict([[4]]), 4.5)


if __name__ == "__main__":
    (FOLDER / f"{svmqp.__version__}.pickle").write_bytes(pickle.dumps(objects(), protocol=4))
