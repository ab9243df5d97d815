import cvxpy as cp
import numpy as np
import pytest
from pytest import approx
from scipy import sparse

import svmqp
from svmqp import InputError, kernels
from svmqp.cones.expressions import value_at
from svmqp.duality.affine import Stack, split, training_rows
from svmqp.duality.reading import Reading
from svmqp.pipeline.reading import read_model
from svmqp.problems import dataset
from tests.duality.literature import LITERATURE, X, y
from tests.problems.own_models import Hinge

N = len(X)


def evaluated(affine, features, z):
    extended = np.append(z, 1)
    return affine.rest @ extended + (features.T @ (affine.rows @ extended) if affine.rows.nnz else 0)


def test_the_numbers_have_the_value_of_each_quadratic_dual_in_the_literature():
    read = 0
    for declare, _ in LITERATURE.values():
        dual = svmqp.dualize(declare())
        reading = Reading(dual, X)
        if reading.misfits:
            continue
        read += 1
        z = np.random.default_rng(0).normal(size=reading.size)
        values = {x.id: z[reading.places[x.id]].reshape(x.shape, order="F") for x in dual.cvxpy.variables()}
        value = reading.constant + reading.gain @ z - reading.ridge @ z**2 / 2 - reading.kink @ abs(z)
        value -= sum(each.weights @ evaluated(each.map, X, z) ** 2 / 2 for each in reading.squares)
        sign = 1 if isinstance(dual.cvxpy.objective, cp.Maximize) else -1
        assert value == approx(sign * value_at(dual.cvxpy.objective.expr, values))
        for each in reading.constraints + reading.bounds:
            assert (each.A @ z + each.a).max() == approx(value_at(each.source.expr, values).max())
    assert read >= 10


def test_affine_atoms_have_the_values_that_cvxpy_gives():
    v, M = cp.Variable(N), cp.Variable((N, 2))
    stack = Stack([v, M], X)
    z = np.random.default_rng(1).normal(size=3 * N)
    values = {v.id: z[:N], M.id: z[N:].reshape(N, 2, order="F")}
    for expression in [
        X.T @ (v / 3 + 1) - 2,
        v @ X[::-1] + v[y > 0] @ (2 * X[y > 0]),
        (X.T @ v)[1:] / np.array([1, 2, 3]),
        X[0] @ (X.T @ v),
        X.T @ M @ np.array([[1, 2, 3], [4, 5, 6]]),
        y @ M + cp.sum(M, axis=0),
        cp.sum(M.T, axis=0) - M @ np.array([1, 2]),
        cp.vstack([v, M[:, 1]]) + cp.reshape(M, (2, N), order="C"),
        cp.hstack([cp.sum(v), v[3], 7]),
        cp.multiply(y[:, None], M) - cp.reshape(v, (N, 1), order="F"),
    ]:
        assert evaluated(stack.map(expression), X, z) == approx(value_at(expression, values).ravel("F"))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_point_is_a_training_row_only_if_it_is_exactly_that_up_to_sign(form):
    rows = np.array([[1.0, 2], [2, 4], [0, 0], [1, 2], [-1, -2], [3, 1]])
    signs = np.array([1, -1, 1, -1, -1, 1])
    assert training_rows(form(signs[:, None] * rows), form(rows)).toarray() == approx(np.diag(signs))
    points = np.array([[2, 4], [-3, -1], [3, 6], [3, np.nextafter(1, 2)]])
    expected = np.eye(6)[[1, 5, 0, 0]] * np.array([[1], [-1], [0], [0]])
    assert training_rows(form(points), form(rows)).toarray() == approx(expected)


@pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.RBF()], ids=repr)
def test_a_class_is_read_beyond_the_limit_on_declarations_and_without_a_factor(kernel, monkeypatch):
    monkeypatch.setattr(dataset, "DECLARED_ENTRIES", 0)
    monkeypatch.setattr(dataset, "factor", None)
    primal, reading = read_model(Hinge(X, y, kernel, C=3))
    (square,), (balance,) = reading.squares, reading.constraints
    assert (set(reading.gain), set(reading.lower), set(reading.upper)) == ({1}, {0}, {3})
    assert abs(split(square.map.rows)[0]).toarray() == approx(np.eye(N)) and not square.map.rest.nnz
    assert split(reading.map(reading.dual._formulas[primal.w]).rows)[0].toarray() == approx(np.diag(y))
    assert abs(balance.A @ y) == approx(N)


@pytest.mark.parametrize(
    "term",
    [
        lambda features, w: cp.sum(w),
        lambda features, w: cp.square(w[0]),
        lambda features, w: cp.norm1(w),
        lambda features, w: y @ features**2 @ w,
        lambda features, w: cp.sum_squares(w) / features.shape[1],
        lambda features, w: (1 + np.arange(w.size) % 2) @ cp.square(w),
        lambda features, w: cp.sum_squares((features - features.mean(axis=0)) @ w),
    ],
)
def test_a_kernel_model_that_depends_on_the_factor_is_not_read_without_it(term):
    class Mine(Hinge):
        def primal(self):
            primal = super().primal()
            return primal.plus(term(self.features, primal.w))

    with pytest.raises(InputError, match="kernel's"):
        read_model(Mine(X, y, kernels.RBF()))
