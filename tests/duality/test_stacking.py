"""A loop and its vector form are the same function of the variables."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

from svmqp.duality.stacking import Stacking

N, D, K = 7, 3, 4
rng = np.random.default_rng(0)
X, y, r = rng.normal(size=(N, D)), np.resize([1.0, -1.0, -1.0], N), rng.uniform(1, 2, N)
labels = np.arange(N) % K
w, b, xi = cp.Variable(D), cp.Variable(), cp.Variable(N)
column, slacks, W, V = cp.Variable((D, 1)), cp.Variable((N, 1)), cp.Variable((K, D)), cp.Variable((N, D))
P, c = cp.Parameter((N, D), value=X), cp.Parameter(N, value=y)
f = X @ w + b

LOOPS = {
    "margin": lambda i: y[i] * (X[i] @ w + b) - 1 + xi[i],
    "w first": lambda i: y[i] * (w.T @ X[i] + b),
    "entries of f": lambda i: 1 - y[i] * f[i],
    "f made anew": lambda i: (X @ w + b)[i] / r[i],
    "columns": lambda i: y[i] * (X[i] @ column + b) + slacks[i],
    "two-dimensional": lambda i: y[i] * (column.T @ X[i].reshape(-1, 1) + b) + slacks[i, 0],
    "sparse rows": lambda i: sparse.csr_array(X)[[i]] @ w + xi[i],
    "parameters": lambda i: c[i] * (P[i] @ w + b),
    "by entry": lambda i: cp.sum(cp.multiply(X[i], w)),
    "by feature": lambda i: sum(X[i, j] * w[j] for j in range(D)),
    "backwards": lambda i: xi[N - 1 - i] - xi[-i],
    "classes": lambda i: W[labels[i]] @ X[i] - W[(labels[i] + 1) % K] @ X[i],
    "class scores": lambda i: (X @ W.T)[i, labels[i]],
    "ball": lambda i: cp.sum_squares(X[i] - w) - xi[i],
    "norms": lambda i: cp.norm(V[i]) + r[i] * cp.norm1(V[i] - w) + cp.norm(w),
    "softmax": lambda i: cp.log_sum_exp(W @ X[i] + xi[i]),
    "losses": lambda i: r[i] * cp.square(cp.pos(1 - f[i])) + cp.huber(f[i] - r[i], 2) + cp.logistic(xi[i]),
}
NO_VECTOR_FORM = {
    "own exponents": lambda i: cp.power(xi[i], 2 + 2 * i),
    "own thresholds": lambda i: cp.huber(xi[i], r[i]),
    "own matrices": lambda i: cp.norm((X * r[i]) @ w),
    "groups": lambda i: cp.norm(xi[[i, (i + 2) % N]]),
    "three hinges": lambda i: cp.sum(cp.pos(r[i] - f)),
    "one term many times": lambda i: cp.abs(b),
}


def at_a_random_point(*problems):
    for variable in problems[0].variables():
        variable.value = rng.normal(size=variable.shape)
    return [problem.objective.value for problem in problems]


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_of_constraints_becomes_one_with_the_same_entries(name):
    loop = [LOOPS[name](i) <= r[i] for i in range(N)]
    problem = cp.Problem(cp.Minimize(b), loop)
    stacking = Stacking(problem)
    (stack,) = stacking.problem.constraints
    at_a_random_point(problem)
    assert stack.expr.value == pytest.approx([each.expr.value.item() for each in loop])
    assert [stacking.places[each][1] for each in loop] == list(range(N))


@pytest.mark.parametrize("join", [sum, lambda terms: cp.max(cp.hstack([cp.vec(term, "F") for term in terms]))])
@pytest.mark.parametrize("name", [*LOOPS, *NO_VECTOR_FORM])
def test_a_loop_of_terms_keeps_its_value(name, join):
    terms = [(LOOPS | NO_VECTOR_FORM)[name](i) for i in range(N)]
    problem = cp.Problem(cp.Minimize(2 * cp.sum(join(terms))))
    stacked = Stacking(problem).problem
    ours, theirs = at_a_random_point(problem, stacked)
    assert ours == pytest.approx(theirs)
    assert stacked.is_dcp()


def test_interleaved_loops_are_told_apart_and_a_named_part_stays_alone():
    pairs = [(f[i] >= 1 - xi[i], xi[i] >= 0) for i in range(N)]
    problem = cp.Problem(cp.Minimize(sum(xi[i] for i in range(N))), [each for pair in pairs for each in pair])
    assert [each.shape for each in Stacking(problem).problem.constraints] == [(N,), (N,)]
    named = Stacking(problem, {pairs[0][0]: "first"}).problem
    assert named.constraints[0] is pairs[0][0]
    assert sorted(each.size for each in named.constraints) == [1, N - 1, N]
    assert named.objective.expr.args[0] is xi


def test_terms_whose_signs_make_them_convex_stay_convex():
    terms = [cp.log(xi[0]) * -1, cp.log(xi[1]) * -2, cp.log(xi[2]) * 0]
    assert Stacking(cp.Problem(cp.Minimize(sum(terms)))).problem.is_dcp()
