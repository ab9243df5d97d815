"""Seeded random convex programs, over every atom and style. Nearly all are feasible."""

import cvxpy as cp
import numpy as np
from scipy import sparse

N, K = 4, 3


class Program:
    """0 is inside most constraints, and every variable is held by a norm or a square."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.parameters = []
        self.x = cp.Variable(N, name="x", **self.pick({}, {}, {"nonneg": True}, {"nonpos": True}, *self.bounds()))
        self.W = cp.Variable((N, K), name="W", **self.pick({}, {}, {"nonneg": True}, {"bounds": [-1, 2]}))
        self.S = cp.Variable((K, K), name="S", **self.pick({"symmetric": True}, {"PSD": True}, {"NSD": True}))
        self.b = cp.Variable(name="b")
        terms = [self.weighted(self.convex()) for _ in range(self.rng.integers(1, 4))]
        constraints = [self.constraint() for _ in range(self.rng.integers(0, 4))]
        cost = sum(terms)
        variables = cp.Problem(cp.Minimize(cost), constraints).variables()
        cost += sum(self.penalty(variable) for variable in variables)
        self.problem = cp.Problem(self.pick(cp.Minimize(cost), cp.Maximize(1 - cost)), constraints)

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def call(self, *options):
        return self.pick(*options)()

    def bounds(self):
        return {"bounds": [-1, 1]}, {"bounds": [np.array([0, -np.inf, -1, -2]), np.array([np.inf, 1, 1, np.inf])]}

    def data(self, *shape):
        value = self.rng.normal(size=shape)
        return self.call(lambda: value, lambda: value, lambda: self.parameter(value))

    def positive(self, *shape):
        value = self.rng.uniform(0.5, 2, shape)
        return self.call(lambda: value, lambda: self.parameter(value, nonneg=True))

    def parameter(self, value, **attributes):
        self.parameters.append(cp.Parameter(value.shape, value=value, **attributes))
        return self.parameters[-1]

    def change_parameters(self):
        for parameter in self.parameters:
            parameter.value = parameter.value * self.rng.uniform(0.8, 1.25, parameter.shape)

    def linear_vector(self):
        x, W, S, b, data = self.x, self.W, self.S, self.b, self.data
        return self.call(
            lambda: x,
            lambda: x,
            lambda: -x,
            lambda: data(N, N) @ x + b,
            lambda: cp.multiply(data(N), data(N, N) @ x - b),
            lambda: x @ data(N, N),
            lambda: sparse.csr_array(np.triu(self.rng.normal(size=(N, N)))) @ x,
            lambda: x / self.positive(N),
            lambda: self.positive() * x,
            lambda: x[[0, 0, 3, 1]],
            lambda: x[::-1],
            lambda: cp.hstack([x[np.array([True, False, True, True])], b]),
            lambda: cp.hstack([x[:2], 0.3, b]),
            lambda: W[:, 1],
            lambda: W[np.arange(N), [0, 2, 1, 0]],
            lambda: W @ data(K),
            lambda: cp.sum(self.linear_matrix(), axis=1),
            lambda: data(K) @ self.linear_matrix().T,
            lambda: cp.reshape(W[1:3, :2], (N,), order=self.pick("C", "F")),
            lambda: cp.cumsum(x),
            lambda: cp.hstack([cp.diag(S), cp.trace(S)]),
            lambda: cp.convolve(data(2), x[:3]),
            lambda: (data(N) @ x) * data(N),
            lambda: cp.hstack([data(N) @ x - x[i] for i in range(N)]),
        )

    def linear_matrix(self):
        x, W, S, b, data = self.x, self.W, self.S, self.b, self.data
        return self.call(
            lambda: W,
            lambda: W,
            lambda: data(N, N) @ W + cp.reshape(x[:K], (1, K), order="F"),
            lambda: W @ data(K, K) - cp.reshape(x, (N, 1), order="F"),
            lambda: cp.multiply(data(N, K), W) + b,
            lambda: cp.multiply(data(N, 1), W - cp.sum(W, axis=0, keepdims=True)),
            lambda: np.ones((N, 1)) @ cp.reshape(x[1:], (1, K), order="F"),
            lambda: W[[3, 1, 1, 0]],
            lambda: W[:, [2, 0, 0]],
            lambda: cp.vstack([S, x[:K]]),
            lambda: cp.hstack([W[:, :2], cp.reshape(x, (N, 1), order="C")]),
            lambda: data(N, K) @ S,
            lambda: cp.outer(x, data(K)),
            lambda: cp.kron(data(2, 1), W[:2]),
        )

    def vector(self):
        u = self.linear_vector()
        return self.call(lambda: u, lambda: u + self.data(N) / 2, lambda: 1 - u)

    def matrix(self):
        U = self.linear_matrix()
        return self.call(lambda: U, lambda: self.data(N, K) / 2 - U)

    def size(self):
        """A vector that is convex and at least 0."""
        u = self.vector()
        return self.call(
            lambda: cp.pos(u),
            lambda: cp.neg(u),
            lambda: cp.abs(u),
            lambda: cp.maximum(0, u),
            lambda: cp.pos(cp.abs(u) - 0.2),
            lambda: cp.pos(cp.abs(u) + self.data(N)),
            lambda: cp.multiply(self.positive(N), cp.pos(u)),
            lambda: cp.norm(self.matrix(), self.pick(1, 2, "inf"), axis=1),
            lambda: cp.pos(cp.norm(self.matrix(), 2, axis=1) - 0.5),
            lambda: cp.hstack([cp.norm(u), cp.abs(u[:2]), 1]),
            lambda: cp.pos(u + cp.norm(self.x)),
        )

    def convex(self):
        u, U, size = self.vector(), self.matrix(), self.size()
        any_sign = self.pick(u, u, size)
        root = self.rng.normal(size=(N, self.pick(2, N)))
        axis = self.pick(None, 0, 1)
        return self.call(
            lambda: u,
            lambda: size,
            lambda: size,
            lambda: cp.square(any_sign),
            lambda: cp.square(self.pick(U, cp.minimum(u, 0))),
            lambda: cp.sum_squares(self.pick(any_sign, U)),
            lambda: cp.sum(cp.square(U), axis=axis),
            lambda: cp.norm(any_sign, self.pick(1, 2, "inf")) ** 2,
            lambda: cp.norm(any_sign, self.pick(1, 1.5, 2, 3, "inf")),
            lambda: cp.norm(U, self.pick("fro", "nuc", 2, 1, "inf")),
            lambda: cp.mixed_norm(U, 2, self.pick(1, "inf")),
            lambda: cp.quad_form(u, cp.psd_wrap(root @ root.T)),
            lambda: -cp.quad_form(u, self.pick(-np.eye(N) - root @ root.T, np.diag([-1, 0, -2, -3]))),
            lambda: cp.quad_over_lin(any_sign, self.pick(self.positive(), self.b + 2, 2 - cp.abs(self.b))),
            lambda: cp.huber(any_sign, self.positive()),
            lambda: cp.power(any_sign, self.pick(1, 4)),
            lambda: cp.power(self.pick(size, self.linear_vector() + 0.5), self.pick(1.5, 3)),
            lambda: cp.power(self.linear_vector() + 2, self.pick(-1, -0.5)),
            lambda: -cp.sqrt(self.linear_vector() + 2),
            lambda: cp.maximum(u, *self.pick([0.3], [self.b], [size, self.data(N)], [-0.5 * u], [self.vector(), 0])),
            lambda: -cp.minimum(0.3 * u, self.pick(1, -2 * u, self.vector(), -size)),
            lambda: cp.scalene(u, 0.3, 0.7),
            lambda: cp.neg(u) + 2 * cp.pos(u),
            lambda: cp.max(self.pick(U, cp.abs(U), cp.abs(U) - 1), axis=axis),
            lambda: -cp.min(U, axis=axis, keepdims=True),
            lambda: cp.logistic(any_sign),
            lambda: cp.exp(any_sign / 4),
            lambda: cp.log_sum_exp(U, axis=axis),
            lambda: -cp.log(self.linear_vector() + 2),
            lambda: -cp.entr(self.linear_vector() + 2),
            lambda: cp.sum_largest(any_sign, 2),
            lambda: -cp.geo_mean(self.linear_vector() + 2),
            lambda: cp.lambda_max(self.S + np.diag([1.0, 0, -1])),
            lambda: -cp.log_det(self.S + np.eye(K)),
            lambda: cp.hstack([cp.pos(1 - self.data(N) @ self.x) for _ in range(3)]),
        )

    def weighted(self, term):
        some_zero = self.rng.integers(0, 3, term.shape)
        weight = self.call(
            lambda: 1, self.positive, lambda: self.positive(*term.shape), lambda: self.positive() * some_zero
        )
        return cp.sum(cp.multiply(weight, term))

    def penalty(self, variable):
        return self.call(
            lambda: cp.sum_squares(variable) / 2,
            lambda: cp.sum_squares(variable) / 2,
            lambda: self.positive() * cp.sum(cp.square(variable - 0.5)),
            lambda: 40 * cp.sum(cp.abs(variable)),
            lambda: 40 * cp.norm(cp.vec(variable, order="F")),
        )

    def constraint(self):
        u = self.linear_vector()
        return self.call(
            lambda: self.below(self.convex()),
            lambda: self.below(self.convex()),
            lambda: self.below(self.convex(), self.b),
            lambda: self.x[:2] >= -0.1,
            lambda: self.W >= 0,
            lambda: u <= np.array([0.5, np.inf, 0.4, 0.6]),
            lambda: cp.NonNeg(u + 0.5),
            lambda: self.data(N) @ self.x + self.b == 0.1,
            lambda: cp.sum_squares(u) <= 0.3,
            lambda: cp.SOC(self.pick(cp.Constant(0.6), self.b + 0.6), u),
            lambda: cp.SOC(u + 1, self.linear_matrix(), axis=1),
            lambda: cp.ExpCone(u, self.linear_vector() + 1, self.linear_vector() + 3),
            lambda: cp.PowCone3D(u + 1, self.linear_vector() + 1, self.linear_vector(), 0.3),
            lambda: self.linear_matrix()[:K] + np.eye(K) >> 0,
        )

    def below(self, term, *slack):
        for variable in term.variables():
            variable.value = np.zeros(variable.shape)
        return term <= sum(slack, 1.5 * abs(term.value) + 1)


class Thin(Program):
    """Its arrays have axes of length 1, or none, which CVXPY broadcasts by rules of its own."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.parameters = []
        self.shape = self.pick((), (1,), (1, 1), (3, 1), (1, 3), (3,), (3, 2))
        self.x = cp.Variable(self.shape, name="x", **self.pick({}, {"nonneg": True}, {"bounds": [-1, 1]}))
        self.b = cp.Variable(self.pick((), (1,), self.shape), name="b")
        terms = [self.weighted(self.convex()) for _ in range(2)]
        constraints = [self.constraint() for _ in range(2)]
        self.problem = cp.Problem(cp.Minimize(sum(terms) + self.penalty(self.x) + self.penalty(self.b)), constraints)

    def linear_vector(self):
        x, b, data, shape = self.x, self.b, self.data, self.shape
        plain = [
            lambda: x,
            lambda: b,
            lambda: x - b,
            lambda: cp.multiply(data(*shape), x) + b,
            lambda: cp.sum(x) * data(3),
        ]
        products = [
            lambda: data(self.pick(1, 3), shape[0]) @ x,
            lambda: data(shape[0]) @ x,
            lambda: x @ data(shape[-1], self.pick(1, 2)),
            lambda: x @ data(shape[-1]),
            lambda: cp.sum(x, axis=0, keepdims=self.pick(True, False)),
            lambda: x[self.pick(0, [0, 0], slice(1))],
            lambda: self.pick(cp.hstack, cp.vstack)([x, self.pick(x, -x)]),
            lambda: x.T,
        ]
        return self.call(*plain, *(products if shape else []))

    def convex(self):
        u = self.linear_vector()
        u = self.pick(u, u - self.data(*u.shape))
        v = self.pick(u, cp.pos(u), cp.abs(u))
        axis = self.pick(None, *range(u.ndim))
        return self.call(
            lambda: v,
            lambda: cp.square(v),
            lambda: cp.sum_squares(v),
            lambda: cp.huber(v),
            lambda: cp.logistic(v),
            lambda: cp.power(cp.abs(u), 1.5),
            lambda: cp.maximum(u, self.pick(-u / 2, 0.1, cp.sum(self.b))),
            lambda: self.pick(cp.max, cp.log_sum_exp, cp.norm1, cp.norm_inf, cp.pnorm)(v, axis=axis),
            lambda: cp.quad_form(cp.vec(u, order="F"), np.eye(u.size) + 1),
        )

    def constraint(self):
        return self.call(
            lambda: self.below(self.convex()),
            lambda: self.below(self.convex(), cp.sum(self.b)),
            lambda: self.pick(self.x, self.b) >= self.pick(0, -0.1),
            lambda: self.linear_vector() == 0,
            lambda: cp.SOC(cp.sum(self.b) + 1, cp.vec(self.linear_vector(), order="F")),
        )
