"""Primals and duals derived by hand. Each takes the name of one slip to make, and lists those it knows."""

import cvxpy as cp
import numpy as np

MODELS = {}


class Data:
    def __init__(self, seed=0, n=12, d=3, C=1.0, scale=1.0):
        rng = np.random.default_rng(seed)
        self.n, self.d, self.C, self.y = n, d, C, np.resize([1.0, -1.0], n)
        self.X = scale * (rng.normal(size=(n, d)) + 0.7 * self.y[:, None])
        self.t = self.X @ rng.normal(size=d) / scale + rng.normal(size=n)
        self.Z = self.y[:, None] * self.X
        self.w, self.b = cp.Variable(d, name="w"), cp.Variable(name="b")
        self.xi, self.alpha = cp.Variable(n, name="xi"), cp.Variable(n, name="alpha")
        self.f = self.X @ self.w + self.b
        self.yf = cp.multiply(self.y, self.f)


def model(*slips):
    def register(function):
        MODELS[function.__name__] = function, slips
        return function

    return register


def declared(slip, sense, terms, constraints, extra=None):
    """Slips: "no NAME" drops a term or a constraint, "twice NAME" and "minus NAME" scale a term, "extra" adds."""
    factors = {"no": 0, "twice": 2, "minus": -1}
    action, _, name = (slip or "").partition(" ")
    kept = [term if key != name else factors[action] * term for key, term in terms.items() if slip != f"no {key}"]
    constraints = [value for key, value in constraints.items() if slip != f"no {key}"] + [extra] * (slip == "extra")
    return cp.Problem(sense(sum(kept[1:], kept[0])), constraints)


def minimise(objective, *constraints):
    return cp.Problem(cp.Minimize(objective), list(constraints))


def half_square(x):
    return cp.sum_squares(x) / 2


@model("no cap", "no floor", "no balance", "twice square", "minus sum", "extra", "loose cap", "tight cap")
def soft_margin(s, slip):
    margin, a = s.yf >= 1 - s.xi, s.alpha
    cap = s.C * {"loose cap": 1.05, "tight cap": 0.95}.get(slip, 1)
    terms = {"sum": cp.sum(a), "square": -cp.quad_form(a, cp.psd_wrap(s.Z @ s.Z.T)) / 2}
    constraints = {"cap": a <= cap, "floor": a >= 0, "balance": s.y @ a == 0}
    dual = declared(slip, cp.Maximize, terms, constraints, cp.sum(a) <= 0.9 * s.C * s.n)
    return minimise(half_square(s.w) + s.C * cp.sum(s.xi), margin, s.xi >= 0), dual, {margin: a}


@model("no stationarity", "no mu", "twice square")
def wolfe(s, slip):
    """The soft margin again, keeping w and μ as auxiliary variables."""
    margin, floor, a = s.yf >= 1 - s.xi, s.xi >= 0, s.alpha
    mu, v = cp.Variable(s.n, name="mu"), cp.Variable(s.d, name="v")
    constraints = {"stationarity": v == s.Z.T @ a, "price": a + mu == s.C, "mu": mu >= 0}
    constraints |= {"floor": a >= 0, "balance": s.y @ a == 0}
    dual = declared(slip, cp.Maximize, {"sum": cp.sum(a), "square": -half_square(v)}, constraints)
    return minimise(half_square(s.w) + s.C * cp.sum(s.xi), margin, floor), dual, {margin: a, floor: s.C - a}


@model("no balance", "twice ridge", "no ridge", "extra")
def least_squares(s, slip):
    """An equation, whose multiplier is −α by CVXPY's convention. The dual is minimised, as LIBSVM would write it."""
    fit, a = s.f + s.xi == s.t, s.alpha
    terms = {"square": half_square(s.X.T @ a), "ridge": half_square(a) / s.C, "targets": -s.t @ a}
    dual = declared(slip, cp.Minimize, terms, {"balance": cp.sum(a) == 0}, a <= 50 * s.C)
    return minimise(half_square(s.w) + s.C * half_square(s.xi), fit), dual, {fit: a}


@model("minus tube", "no tube", "no cap", "no balance", "twice targets")
def tube(s, slip):
    """Two multipliers, as the columns of one variable."""
    a, star = cp.Variable((s.n, 2), nonneg=True, name="a"), cp.Variable(s.n, nonneg=True, name="star")
    above, below, beta = s.t - s.f <= 0.1 + s.xi, s.f - s.t <= 0.1 + star, a[:, 0] - a[:, 1]
    terms = {"targets": s.t @ beta, "tube": -0.1 * cp.sum(a), "square": -half_square(s.X.T @ beta)}
    dual = declared(slip, cp.Maximize, terms, {"cap": a <= s.C, "balance": cp.sum(beta) == 0})
    primal = minimise(half_square(s.w) + s.C * cp.sum(s.xi + star), above, below, s.xi >= 0)
    return primal, dual, {above: a[:, 0], below: a[:, 1]}


@model("no box", "no cap", "twice sum", "extra")
def one_norm(s, slip):
    margin, a = s.yf >= 1 - s.xi, s.alpha
    constraints = {"box": cp.norm_inf(s.Z.T @ a) <= 1, "cap": a <= s.C, "floor": a >= 0, "balance": s.y @ a == 0}
    dual = declared(slip, cp.Maximize, {"sum": cp.sum(a)}, constraints, cp.norm(s.Z.T @ a) <= 1)
    return minimise(cp.norm1(s.w) + s.C * cp.sum(s.xi), margin, s.xi >= 0), dual, {margin: a}


@model("no ball", "twice square", "no cap", "wide ball")
def robust(s, slip):
    """A curved constraint is linked, and the dual has an auxiliary variable to optimise."""
    margin, a, u = s.yf - 0.2 * cp.norm(s.w) >= 1 - s.xi, s.alpha, cp.Variable(s.d, name="u")
    ball = cp.norm(u) <= (0.4 if slip == "wide ball" else 0.2) * cp.sum(a)
    constraints = {"ball": ball, "cap": a <= s.C, "floor": a >= 0, "balance": s.y @ a == 0}
    dual = declared(slip, cp.Maximize, {"sum": cp.sum(a), "square": -half_square(s.Z.T @ a - u)}, constraints)
    return minimise(half_square(s.w) + s.C * cp.sum(s.xi), margin, s.xi >= 0), dual, {margin: a}


@model("twice entropy", "no balance", "extra")
def logistic(s, slip):
    defined, a = s.xi == s.yf, s.alpha
    terms = {"entropy": s.C * cp.sum(cp.entr(a / s.C) + cp.entr(1 - a / s.C)), "square": -half_square(s.Z.T @ a)}
    dual = declared(slip, cp.Maximize, terms, {"balance": s.y @ a == 0}, a >= 1e-2 * s.C)
    return minimise(half_square(s.w) + s.C * cp.sum(cp.logistic(-s.xi)), defined), dual, {defined: a}


@model("twice root", "no cap", "no norm")
def distance_weighted(s, slip):
    r, a = cp.Variable(s.n, name="r"), s.alpha
    defined = r == s.yf + s.xi
    terms = {"root": 2 * cp.sum(cp.sqrt(a)), "norm": -cp.norm(s.Z.T @ a)}
    dual = declared(slip, cp.Maximize, terms, {"cap": a <= s.C, "balance": s.y @ a == 0})
    primal = minimise(cp.sum(cp.inv_pos(r)) + s.C * cp.sum(s.xi), defined, s.xi >= 0, cp.norm(s.w) <= 1)
    return primal, dual, {defined: a}


@model("no cap", "twice square", "extra")
def weston_watkins(s, slip):
    """A matrix of constraints, in which each row's own class has a redundant one whose multiplier the dual fixes."""
    own = np.eye(3)[np.arange(s.n) % 3]
    W, xi, A = cp.Variable((s.d, 3), name="W"), cp.Variable((s.n, 3), name="xi"), cp.Variable((s.n, 3), name="A")
    scores = s.X @ W
    margin = cp.sum(cp.multiply(own, scores), axis=1, keepdims=True) - scores >= 1 - own - xi
    coef = cp.multiply(own, cp.sum(A, axis=1, keepdims=True)) - A
    constraints = {"cap": A <= s.C, "floor": A >= 0, "own": cp.multiply(own, A) == 0}
    terms = {"sum": cp.sum(A), "square": -half_square(s.X.T @ coef)}
    dual = declared(slip, cp.Maximize, terms, constraints, cp.sum(A, axis=1) <= s.C)
    return minimise(half_square(W) + s.C * cp.sum(xi), margin, xi >= 0), dual, {margin: A}


@model("no trace", "no cone", "twice inner", "extra")
def largest_eigenvalue(s, slip):
    S, M = s.X.T @ s.X, cp.Variable((s.d, s.d), symmetric=True, name="M")
    above = s.b * np.eye(s.d) - S >> 0
    constraints = {"trace": cp.trace(M) == 1, "cone": M >> 0}
    return (
        minimise(s.b, above),
        declared(slip, cp.Maximize, {"inner": cp.trace(S @ M)}, constraints, M >= 0),
        {above: M},
    )


@model("no ball", "no normal", "minus inner")
def residual_norm(s, slip):
    """A second-order cone's multiplier has two parts."""
    cone, a = cp.SOC(s.b, s.X @ s.w - s.t), s.alpha
    constraints = {"ball": cp.norm(a) <= 1, "normal": s.X.T @ a == 0}
    return minimise(s.b, cone), declared(slip, cp.Maximize, {"inner": s.t @ a}, constraints), {cone: [1, a]}


@model("minus mean", "extra")
def most_entropy(s, slip):
    """The primal is maximised."""
    p, nu, mean = cp.Variable(s.n, name="p"), cp.Variable(s.d, name="nu"), s.X[: s.n // 2].mean(axis=0)
    moments = s.X.T @ p == mean
    terms = {"partition": cp.log_sum_exp(-s.X @ nu), "mean": mean @ nu}
    primal = cp.Problem(cp.Maximize(cp.sum(cp.entr(p))), [moments, cp.sum(p) == 1])
    return primal, declared(slip, cp.Minimize, terms, {}, nu >= 0), {moments: nu}


def box(s, a, cap=None):
    return {"cap": a <= (cap or s.C), "floor": a >= 0, "balance": s.y @ a == 0}


def hinge_terms(s, a):
    return {"sum": cp.sum(a), "square": -half_square(s.Z.T @ a)}


@model("no cap", "twice square", "extra")
def hinge_as_pos(s, slip):
    """The key wraps the atom in a sum and a factor, and w has a formula."""
    loss, a = s.C * cp.sum(cp.pos(1 - s.yf)), s.alpha
    dual = declared(slip, cp.Maximize, hinge_terms(s, a), box(s, a), a[2] <= 0.99 * s.C)
    return minimise(half_square(s.w) + loss), dual, {loss: a, s.w: s.Z.T @ a}


@model("no floor", "extra")
def squared_hinge(s, slip):
    """A multiplier belongs to the innermost expression, and a penalised b has a formula."""
    loss, a = cp.sum_squares(cp.pos(1 - s.yf)), s.alpha
    terms = hinge_terms(s, a) | {"ridge": -cp.sum_squares(a) / (4 * s.C), "offset": -half_square(s.y @ a)}
    dual = declared(slip, cp.Maximize, terms, {"floor": a >= 0}, a <= 50 * s.C)
    return minimise(half_square(s.w) + s.b**2 / 2 + s.C * loss), dual, {loss: a, s.b: s.y @ a}


@model("no cap", "twice ridge")
def huber(s, slip):
    loss, a = cp.huber(s.t - s.f, 0.5), s.alpha
    terms = {"targets": s.t @ a, "ridge": -cp.sum_squares(a) / (4 * s.C), "square": -half_square(s.X.T @ a)}
    dual = declared(slip, cp.Maximize, terms, {"cap": cp.abs(a) <= s.C, "balance": cp.sum(a) == 0})
    return minimise(half_square(s.w) + s.C * cp.sum(loss)), dual, {loss: a}


@model("no cap", "twice price")
def hinge_budget(s, slip):
    """The term is in a constraint, whose multiplier is its cap."""
    loss, a, price = cp.pos(1 - s.yf), s.alpha, cp.Variable(name="price")
    budget = cp.sum(loss) <= 0.7 * s.n
    terms = hinge_terms(s, a) | {"price": -0.7 * s.n * price}
    dual = declared(slip, cp.Maximize, terms, {"cap": a <= price, "floor": a >= 0, "balance": s.y @ a == 0})
    return minimise(half_square(s.w), budget), dual, {loss: a, budget: price}


@model("no budget", "extra")
def nu_margin(s, slip):
    rho, a = cp.Variable(nonneg=True, name="rho"), s.alpha
    margin = s.yf >= rho - s.xi
    constraints = box(s, a, 1 / s.n) | {"budget": cp.sum(a) >= 0.7}
    dual = declared(slip, cp.Maximize, {"square": -half_square(s.Z.T @ a)}, constraints, cp.sum(a) <= 0.7)
    return minimise(half_square(s.w) - 0.7 * rho + cp.sum(s.xi) / s.n, margin, s.xi >= 0), dual, {margin: a}


@model("no total", "twice norms")
def ball(s, slip):
    """SVDD, with a scalar constraint for each row."""
    a = s.alpha
    inside = [cp.sum_squares(x - s.w) <= s.b + s.xi[i] for i, x in enumerate(s.X)]
    terms = {"norms": (s.X**2).sum(axis=1) @ a, "square": -cp.sum_squares(s.X.T @ a)}
    dual = declared(slip, cp.Maximize, terms, {"cap": a <= 0.3, "floor": a >= 0, "total": cp.sum(a) == 1})
    links = {each: a[i] for i, each in enumerate(inside)}
    return minimise(s.b + 0.3 * cp.sum(s.xi), *inside, s.xi >= 0), dual, links | {s.w: s.X.T @ a}


@model("no other cap", "no tube")
def universum(s, slip):
    U = (s.X[:-3] + s.X[1:-2]) / 2
    hinge, tube, a = cp.pos(1 - s.yf), cp.pos(cp.abs(U @ s.w + s.b) - 0.1), s.alpha
    beta = cp.Variable(len(U), name="beta")
    terms = {"sum": cp.sum(a), "tube": -0.1 * cp.norm1(beta), "square": -half_square(s.Z.T @ a - U.T @ beta)}
    constraints = box(s, a) | {"balance": s.y @ a == cp.sum(beta), "other cap": cp.abs(beta) <= s.C / 2}
    primal = minimise(half_square(s.w) + s.C * cp.sum(hinge) + s.C / 2 * cp.sum(tube))
    return primal, declared(slip, cp.Maximize, terms, constraints), {hinge: a, tube: beta}


@model("no cap", "extra")
def many_hinges(s, slip):
    """Weston and Watkins again. The entry of each row's own class is constant, and the dual fixes its multiplier."""
    own = np.eye(3)[np.arange(s.n) % 3]
    W, A = cp.Variable((s.d, 3), name="W"), cp.Variable((s.n, 3), name="A")
    loss = cp.pos(1 - own + s.X @ W - cp.sum(cp.multiply(own, s.X @ W), axis=1, keepdims=True))
    weights = s.X.T @ (cp.multiply(own, cp.sum(A, axis=1, keepdims=True)) - A)
    constraints = {"cap": A <= s.C, "floor": A >= 0, "own": cp.multiply(own, A) == 0}
    terms = {"sum": cp.sum(A), "square": -half_square(weights)}
    dual = declared(slip, cp.Maximize, terms, constraints, cp.sum(A, axis=1) <= s.C)
    return minimise(half_square(W) + s.C * cp.sum(loss)), dual, {loss: A, W: weights}


@model("no balance", "twice entropy")
def logistic_term(s, slip):
    """The dual is in α / C."""
    loss, a = cp.logistic(-s.yf), s.alpha
    terms = {"entropy": s.C * cp.sum(cp.entr(a) + cp.entr(1 - a)), "square": -half_square(s.C * s.Z.T @ a)}
    dual = declared(slip, cp.Maximize, terms, {"balance": s.y @ a == 0})
    return minimise(half_square(s.w) + s.C * cp.sum(loss)), dual, {loss: s.C * a, s.w: s.C * s.Z.T @ a}
