"""Primals from the literature, each with the number of scalar variables in the dual that its source gives.

A variable that the source substitutes away is not counted. Where the source inverts a matrix, the count also has the
vector that the inverse would remove, and the entry says so.
"""

from itertools import combinations

import cvxpy as cp
import numpy as np

N, D, K, M = 12, 4, 3, 5
rng = np.random.default_rng(7)
y = np.resize([1.0, -1.0, 1.0], N)
X = rng.normal(size=(N, D)) + y[:, None] / 2
U, Z = rng.normal(size=(M, D)), rng.normal(size=(N, 2))
t = X @ rng.normal(size=D) + rng.normal(size=N)
labels = np.arange(N) % K
Y = np.eye(K)[labels]
s = rng.uniform(0.5, 1.5, N)
plus, minus = y > 0, y < 0
C = cp.Parameter(name="C", nonneg=True, value=1.5)
NAMES = {"X": X, "y": y, "U": U, "Z": Z, "t": t, "Y": Y, "s": s}
LITERATURE = {}


def paper(source, variables):
    """The function takes w, b, ξ and the margins y·f, and gives the objective and the constraints."""

    def enter(declare):
        def problem():
            w, b, xi = cp.Variable(D, name="w"), cp.Variable(name="b"), cp.Variable(N, name="xi")
            objective, *constraints = declare(w, b, xi, cp.multiply(y, X @ w + b))
            return cp.Problem(objective if isinstance(objective, cp.Maximize) else cp.Minimize(objective), constraints)

        LITERATURE[f"{declare.__name__} ({source})"] = problem, variables

    return enter


def half(w):
    return cp.sum_squares(w) / 2


@paper("Mangasarian and Musicant 2001", N)
def lagrangian_svm(w, b, xi, m):
    return half(w) + cp.square(b) / 2 + C * cp.sum_squares(xi) / 2, m + xi >= 1


@paper("Fung and Mangasarian 2001", N)
def proximal(w, b, xi, m):
    return half(cp.hstack([w, b])) + C * half(xi), m + xi == 1


@paper("Lin and Wang 2002", N)
def fuzzy(w, b, xi, m):
    return 0.5 * cp.norm(w) ** 2 + C * (s @ xi), m >= 1 - xi, xi >= 0


@paper("Veropoulos, Campbell and Cristianini 1999", N)
def class_costs(w, b, xi, m):
    return half(w) + C * cp.sum(xi[plus]) + 3 * cp.sum(xi[minus]), m >= 1 - xi, xi >= 0


@paper("Vapnik and Vashist 2009", 2 * N)
def privileged(w, b, xi, m):
    v, d = cp.Variable(2, name="v"), cp.Variable(name="d")
    return half(w) + 2 * half(v) + C * cp.sum(Z @ v + d), m >= 1 - (Z @ v + d), Z @ v + d >= 0


@paper("Weston, Collobert, Sinz, Bottou and Vapnik 2006", N + 2 * M)
def universum(w, b, xi, m):
    return (half(w) + C * cp.sum(cp.pos(1 - m)) + 0.5 * cp.sum(cp.pos(cp.abs(U @ w + b) - 0.1)),)


@paper("Joachims 2002", 15)
def ranking(w, b, xi, m):
    pairs = [(i, j) if t[i] > t[j] else (j, i) for i, j in combinations(range(6), 2)]
    slack = cp.Variable(len(pairs), nonneg=True, name="xi")
    return half(w) + C * cp.sum(slack), *(w @ (X[i] - X[j]) >= 1 - slack[k] for k, (i, j) in enumerate(pairs))


@paper("Jayadeva, Khemchandani and Chandra 2007, who invert a matrix", N)
def twin(w, b, xi, m):
    q = cp.Variable(minus.sum(), name="q")
    return half(X[plus] @ w + b) + C * cp.sum(q), -(X[minus] @ w + b) + q >= 1, q >= 0


@paper("Marron, Todd and Ahn 2007", N)
def distance_weighted(w, b, xi, m):
    return cp.sum(cp.inv_pos(m + xi)) + C * cp.sum(xi), cp.norm(w) <= 1, xi >= 0


@paper("Huang, Shi and Suykens 2014", N)
def pinball(w, b, xi, m):
    return (half(w) + C * cp.sum(cp.maximum(1 - m, -0.5 * (1 - m))),)


@paper("Takeuchi, Le, Sears and Smola 2006", N)
def quantile(w, b, xi, m):
    r = t - X @ w - b
    return (half(w) + C * cp.sum(0.3 * cp.pos(r) + 0.7 * cp.neg(r)),)


@paper("Smola and Schölkopf 2004", N)
def huber(w, b, xi, m):
    return (half(w) + C * cp.sum(cp.huber(t - X @ w - b, 0.5)),)


@paper("Smola and Schölkopf 2004", 2 * N)
def polynomial_loss(w, b, xi, m):
    return (half(w) + C * cp.sum(cp.power(cp.pos(cp.abs(t - X @ w - b) - 0.1), 3)) / 3,)


@paper("Saunders, Gammerman and Vovk 1998", N)
def ridge(w, b, xi, m):
    return (2 * cp.sum_squares(w) + cp.sum_squares(t - X @ w),)


@paper("Osborne, Presnell and Turlach 2000", N)
def lasso(w, b, xi, m):
    return (half(t - X @ w) + C * cp.norm1(w),)


@paper("Tibshirani and Taylor 2011", N - 1)
def fused_lasso(w, b, xi, m):
    return (half(t - xi) + C * cp.norm1(cp.diff(xi)),)


@paper("Wang, Zhu and Zou 2006", N + D)
def elastic_net(w, b, xi, m):
    return (cp.sum(cp.pos(1 - m)) + half(w) + 0.3 * cp.norm1(w),)


@paper("Zou and Yuan 2008", N)
def infinity_norm(w, b, xi, m):
    return (cp.sum(cp.pos(1 - m)) + cp.norm_inf(w[:2]) + cp.norm_inf(w[2:]),)


@paper("Bach, Lanckriet and Jordan 2004", N + 1)
def multiple_kernels(w, b, xi, m):
    return cp.square(cp.norm(w[:2]) + 2 * cp.norm(w[2:])) / 2 + C * cp.sum(xi), m >= 1 - xi, xi >= 0


@paper("Mangasarian 1999", N)
def any_norm(w, b, xi, m):
    return cp.pnorm(w, 3) + C * cp.sum(xi), m >= 1 - xi, xi >= 0


@paper("Demiriz, Bennett and Shawe-Taylor 2002", N + 1)
def boosting(w, b, xi, m):
    rho = cp.Variable(name="rho")
    return cp.Maximize(rho - 0.2 * cp.sum(xi)), cp.multiply(y, X @ w) + xi >= rho, cp.sum(w) == 1, xi >= 0, w >= 0


@paper("Jaakkola and Haussler 1999", N)
def logistic(w, b, xi, m):
    return (half(w) + C * cp.sum(cp.logistic(-m)),)


@paper("Lebanon and Lafferty 2001", N)
def exponential(w, b, xi, m):
    return (half(w) + C * cp.sum(cp.exp(-m)),)


@paper("Yu, Huang and Lin 2011", N * K)
def maximum_entropy(w, b, xi, m):
    W = cp.Variable((D, K), name="W")
    return (half(W) + C * (cp.sum(cp.log_sum_exp(X @ W, axis=1)) - cp.sum(cp.multiply(Y, X @ W))),)


@paper("Boyd and Vandenberghe 2004, section 5.1.6", D + 1)
def entropy(w, b, xi, m):
    return cp.Maximize(cp.sum(cp.entr(xi))), X.T @ xi <= X.T @ s / s.sum(), cp.sum(xi) == 1


@paper("Dudík, Phillips and Schapire 2007", D + 1)
def divergence(w, b, xi, m):
    return C * cp.sum(cp.kl_div(xi, s)) + cp.norm1(X.T @ xi), cp.sum(xi) == 1


@paper("Boyd and Vandenberghe 2004, section 10.2", N)
def analytic_centre(w, b, xi, m):
    return (half(w) - s @ cp.log(1 - X @ w),)


@paper("Weston and Watkins 1999", N * (K - 1))
def all_classes(w, b, xi, m):
    W, c = cp.Variable((K, D), name="W"), cp.Variable(K, name="b")
    slack = cp.Variable((N, K), nonneg=True, name="xi")
    margins = [
        W[labels[i]] @ X[i] + c[labels[i]] >= W[k] @ X[i] + c[k] + 2 - slack[i, k]
        for i in range(N)
        for k in range(K)
        if k != labels[i]
    ]
    return half(W) + C * cp.sum(slack), *margins


@paper("Lee, Lin and Wahba 2004", N * K + D + 1)
def sum_to_zero(w, b, xi, m):
    W, c = cp.Variable((D, K), name="W"), cp.Variable((1, K), name="b")
    losses = cp.multiply(1 - Y, cp.pos(X @ W + c + 1 / (K - 1)))
    return half(W) + C * cp.sum(losses), cp.sum(W, axis=1) == 0, cp.sum(c) == 0


@paper("Amit, Fink, Srebro and Ullman 2007", N * K)
def trace_norm(w, b, xi, m):
    W = cp.Variable((D, K), name="W")
    return (cp.normNuc(W) + C * cp.sum(cp.pos(1 - cp.multiply(2 * Y - 1, X @ W))),)


@paper("Obozinski, Taskar and Jordan 2010", N * K)
def joint_features(w, b, xi, m):
    W = cp.Variable((D, K), name="W")
    return (cp.mixed_norm(W, 2, 1) + C * cp.sum(cp.pos(1 - cp.multiply(2 * Y - 1, X @ W))),)


@paper("Evgeniou and Pontil 2004", N)
def many_tasks(w, b, xi, m):
    own = [cp.Variable(D, name=f"v_{k}") for k in (1, 2)]
    tasks = slice(0, 6), slice(6, N)
    margins = [cp.multiply(y[rows], X[rows] @ (w + v)) >= 1 - xi[rows] for rows, v in zip(tasks, own, strict=True)]
    return cp.sum(xi) + 2 * sum(map(cp.sum_squares, own)) + cp.sum_squares(w), *margins, xi >= 0


@paper("Chu and Keerthi 2007", N * (K - 1))
def ordinal(w, b, xi, m):
    theta = cp.Variable(K - 1, name="theta")
    losses = [cp.pos(1 - cp.multiply(np.where(labels > k, 1, -1), X @ w - theta[k])) for k in range(K - 1)]
    return (half(w) + C * sum(map(cp.sum, losses)),)


@paper("Bennett and Bredensteiner 2000", N)
def reduced_hulls(w, b, xi, m):
    high, low = cp.Variable(name="a"), cp.Variable(name="c")
    sides = X[plus] @ w - high + xi[plus] >= 0, -X[minus] @ w + low + xi[minus] >= 0
    return half(w) - (high - low) + 0.5 * cp.sum(xi), *sides, xi >= 0


@paper("Bartlett and Wegkamp 2008", 2 * N)
def rejection(w, b, xi, m):
    return (half(w) + C * cp.sum(cp.maximum(0, 1 - m, 1 - 3 * m)),)


@paper("Zafar, Valera, Gomez Rodriguez and Gummadi 2017", N + 2)
def fairness(w, b, xi, m):
    covariance = (s - s.mean()) @ (X @ w) / N
    return half(w) + C * cp.sum(xi), m >= 1 - xi, xi >= 0, covariance <= 0.01, covariance >= -0.01


@paper("Belkin, Niyogi and Sindhwani 2006, who invert a matrix", N + D)
def laplacian(w, b, xi, m):
    L = N * np.eye(N) - 1
    return half(w) + 0.01 * cp.quad_form(w, X.T @ L @ X) + C * cp.sum(xi), m >= 1 - xi, xi >= 0


@paper("Lanckriet, El Ghaoui, Bhattacharyya and Jordan 2002", 2 * 3 + 1)
def minimax_probability(w, b, xi, m):
    spreads = [cp.norm(U[:3] @ w), cp.norm(U[2:] @ w + w[:3])]
    return sum(spreads), (X[plus].mean(0) - X[minus].mean(0)) @ w == 1


@paper("Shivaswamy, Bhattacharyya and Smola 2006", N + D)
def uncertain_points(w, b, xi, m):
    return half(w) + C * cp.sum(xi), m >= 1 - xi + 0.1 * s * cp.norm(w), xi >= 0


@paper("Shen, Kim and Wang 2011, who remove the matrix by its eigenvalues", N + D * D)
def metric(w, b, xi, m):
    G = cp.Variable((D, D), PSD=True, name="G")
    return (half(G) + C * cp.sum(cp.pos(1 - cp.multiply(y, cp.sum(cp.multiply(X @ G, X), axis=1) - 4))),)


@paper("Cortes and Vapnik 1995, in columns", N)
def columns(w, b, xi, m):
    w, xi = cp.Variable((D, 1), name="w"), cp.Variable((N, 1), bounds=[0, np.inf], name="xi")
    return cp.Maximize(-half(w) - C * cp.sum(xi)), cp.multiply(y[:, None], X @ w + b) >= 1 - xi


@paper("Cortes and Vapnik 1995, in a loop", N)
def loop(w, b, xi, m):
    margins = [y[i] * (X[i] @ w + b) >= 1 - xi[i] for i in range(N)]
    return half(w) + C * sum(xi[i] for i in range(N)), *margins, *(xi[i] >= 0 for i in range(N))
