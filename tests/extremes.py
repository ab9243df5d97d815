"""Seeded problems with one extreme planted in them, and references that do not use float64.

`python -m tests.extremes FIRST LAST [ROUTE ...]` runs many more seeds than the tests do.
"""

import contextlib
import sys
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction

import mpmath
import numpy as np

import svmqp
from svmqp import kernels, losses, solve
from svmqp.problems import Classification, Regression
from tests.cone_routes import CONE_ROUTES, WRITTEN_ROUTES, Function

STOCK_ROUTES = {
    "primal-clarabel": lambda problem: solve(problem.primal(), "clarabel"),
    "dual-clarabel": lambda problem: solve(problem.dual(), "clarabel"),
    "primal-osqp": lambda problem: solve(problem.primal(), "osqp"),
    "dual-osqp": lambda problem: solve(problem.dual(), "osqp"),
    "smo": lambda problem: solve(problem, "smo"),
    "newton": lambda problem: solve(problem, "newton"),
}
ROUTES = STOCK_ROUTES | CONE_ROUTES | WRITTEN_ROUTES
MIXED = losses.Hinge() + 0.5 * losses.SquaredHinge().mirrored().shifted(-1)
# Each takes X, labels, targets and the keywords `kernel` and `sample_weight`.
MODELS = {
    "hard": lambda X, y, t, **k: svmqp.HardMargin(X, y, **k),
    "soft": lambda X, y, t, **k: svmqp.SoftMargin(X, y, **k),
    "origin": lambda X, y, t, **k: svmqp.SoftMargin(X, y, C=1.25, intercept=False, **k),
    "squared-hinge": lambda X, y, t, **k: svmqp.SoftMargin(X, y, loss="squared_hinge", **k),
    "huber-hinge": lambda X, y, t, **k: svmqp.SoftMargin(X, y, loss=losses.HuberHinge(0.5), **k),
    "pinball": lambda X, y, t, **k: svmqp.SoftMargin(X, y, loss=losses.Pinball(0.25), **k),
    "mixed": lambda X, y, t, **k: svmqp.SoftMargin(X, y, loss=MIXED, **k),
    "nu": lambda X, y, t, **k: svmqp.NuClassification(X, y, 0.5 if 0.3 < y.mean() < 0.7 else 0.125, **k),
    "tube": lambda X, y, t, **k: svmqp.EpsilonRegression(X, t, epsilon=0.125, **k),
    "nu-tube": lambda X, y, t, **k: svmqp.NuRegression(X, t, nu=0.4375, **k),
    "quantile": lambda X, y, t, **k: svmqp.LossRegression(X, t, losses.Quantile(0.71875), **k),
    "huber": lambda X, y, t, **k: svmqp.LossRegression(X, t, losses.Huber(0.5), **k),
    "squares": lambda X, y, t, **k: svmqp.LossRegression(X, t, losses.Squared(), **k),
    "one-class": lambda X, y, t, **k: svmqp.OneClass(X + 3 * np.median(np.abs(X)), 0.28125, **k),
    "svdd": lambda X, y, t, **k: svmqp.SVDD(X, 0.28125, **k),
}
# These have no exact reference.
WRITTEN_MODELS = {
    "one-norm": lambda X, y, t, kernel, **k: svmqp.SparseMargin(X, y, **k),
    "elastic-net": lambda X, y, t, kernel, **k: svmqp.SparseMargin(X, y, l1_ratio=0.5, **k),
    "robust": lambda X, y, t, **k: svmqp.RobustMargin(X, y, **k),
    "three-classes": lambda X, y, t, **k: svmqp.CrammerSinger(X, y + y * (X[:, 1] > 0).astype(int), **k),
}
EXTREMES = ("target", "weight", "light", "value", "row", "tiny", "column", "offset", "twins")


@dataclass
class Case:
    model: str
    extreme: str
    problem: object


def data(rng, rows, model):
    X = rng.standard_normal((rows, rng.integers(2, 5)))
    noise = rng.standard_normal(rows)
    y = X[:, 0] + {"hard": 0, "nu": 0.5}.get(model, 1) * noise > 0.3 * (model != "nu")
    y[:4], X[:4, 0] = [True, False] * 2, [1, -1, 1.5, -1.5]
    return X, y, X @ rng.standard_normal(X.shape[1]) + noise / 3, np.ones(rows)


def pairings(routes, kernel):
    """Every model with each of these routes that takes it."""
    written = {"robust": ("soft", "origin"), "sparse": ("soft", "origin") * kernel.is_rational, "crammer": ("origin",)}
    return [(model, route) for route in routes for model in written.get(route.split("-")[0], MODELS)]


def planted(seed, rows, kernel, model=None, extreme=None):
    """A problem with one extreme anywhere in it, whether or not that moves the optimum."""
    rng = np.random.default_rng(seed)
    drawn = rng.choice(list(MODELS)), rng.choice(EXTREMES)
    model, extreme = model or drawn[0], extreme or drawn[1]
    X, y, t, weights = data(rng, rows, model)
    row, size = rng.integers(4, rows), 10.0 ** rng.integers(5, 21)
    match extreme:
        case "target":
            t[rng.integers(rows, size=rng.integers(1, 4))] = size * rng.choice([-1, 1])
        case "weight":
            weights[row] = size if "nu" not in model else 4
        case "light":
            weights[row] = 1 / size
        case "value":
            X[row, -1] = size * rng.choice([-1, 1])
        case "row":
            X[row] *= size
        case "tiny":
            X /= 10.0 ** rng.integers(2, 13)
        case "column":
            X[:, rng.integers(X.shape[1])] *= min(size, 1e9) ** rng.choice([-1, 1])
        case "offset":
            X, t = X + min(size, 1e9), t + min(size, 1e9)
        case "twins" if model not in ("hard", "nu"):
            X[0], weights[:2] = X[1], min(size, 1e15)
    return Case(model, extreme, MODELS[model](X, y, t, kernel=kernel, sample_weight=weights))


def exact_optimum(problem):
    """The optimum of the problem's binary values. An RBF kernel is first evaluated to 60 digits."""
    exactly = np.vectorize(Fraction, otypes=[object])
    if problem.kernel.is_rational:
        given = {name: exactly(getattr(problem, name)) for name in ("X", "sample_weight")}
    else:
        with mpmath.workdps(60):
            X, gamma = mpmath.matrix(problem.X.tolist()), mpmath.mpf(problem.kernel.gamma)
            rows = range(problem.size)
            K = [[mpmath.exp(-gamma * mpmath.norm(X[i, :] - X[j, :]) ** 2) for j in rows] for i in rows]
            K = np.array([[Fraction(int(entry * 10**55), 10**55) for entry in row] for row in K])
        # Far more than the rounding of the entries, so that the matrix is definite, and far less than matters.
        K += np.eye(problem.size, dtype=int).astype(object) * Fraction(1, 10**50)
        given = {"X": K, "sample_weight": exactly(problem.sample_weight)}
        problem = problem._remade(X=K.astype(float), kernel=kernels.Precomputed())
    if "y" in problem.row_fields:
        given["y"] = exactly(problem.y)
    return svmqp.solve_exactly(problem._remade(_given=given))


def faults(solution, exact, problem):
    """How a certified solution differs from the exact one. Each row's f is held to that row's own scale."""
    found, is_stock = [], hasattr(solution, "b_interval")
    f = np.array(exact.decision, float)
    scale = np.maximum(np.abs(f), np.median(np.abs(f))) + (problem.standard_dual.unit or abs(float(exact.b)))
    # A cone program may end at any optimal b and ρ, and not only at their midpoints.
    factor = 1 if is_stock else solution._scale / float(exact._scale)
    shift = 0 if is_stock else _free_shift(solution, exact, f - factor * solution.decision, scale)
    if hasattr(solution, "w") and hasattr(exact, "w"):
        w = np.array(exact.w, float)
        terms = np.abs(problem.X - np.median(problem.X, axis=0))
        scale += 1e-3 * terms @ np.abs(w)
        alpha = solution.alpha if is_stock else np.abs(np.array(exact.alpha, float))
        floor = 1e-13 * np.median(alpha[alpha != 0]) * np.median(terms) * problem.size
        if not np.linalg.norm(factor * solution.w - w) <= 1e-6 * np.linalg.norm(w) + floor:
            found.append(f"w is {factor * solution.w}, not {w}")
    if isinstance(solution, Function) and isinstance(problem, svmqp.SVDD):
        scale += 1e-9 * (problem.X**2).sum(axis=1)  # the declared squared norms are rounded
    functions = {"f": solution.decision}
    if not isinstance(solution, Function):
        functions["decision_function"] = solution.decision_function(problem.X)
    for name, values in functions.items():
        if not (error := (np.abs(factor * values + shift - f) / scale).max()) <= 2e-6:
            found.append(f"{name} is off by {error:.1e}")
    # SVDD is declared with R² = ‖centre‖² + b, in squared norms that are rounded.
    floor = 1e-15 * float(exact._squared_norm) * (isinstance(problem, svmqp.SVDD) and not is_stock)
    if not abs(solution.objective - exact.objective) <= 2e-6 * abs(exact.objective) + floor:
        found.append(f"the objective is {solution.objective}, not {float(exact.objective)}")
    return found + (_category_faults(solution, exact) if is_stock else _alpha_faults(solution, exact))


def _free_shift(solution, exact, errors, scale):
    """The constant that best cancels the errors in f, of those that lead to an optimal b."""
    shift, (low, high) = errors[scale.argmin()], exact.b_interval
    # In a ν model b moves with the width.
    least, most = exact._offsets.width_interval
    room = max(high - exact.b, exact.b - low) + (most - least) / (2 * exact._scale)
    return shift if solution.b is None else np.clip(shift, -float(room), float(room))


def _alpha_faults(solution, exact):
    """On a cone route. RBF's α is too ill-conditioned to compare, and a ν model's has a scale of its own."""
    if not hasattr(solution, "signed_alpha") or solution.signed_alpha.ndim > 1:
        return []
    if not (solution.problem.kernel.is_rational and exact.alpha_is_unique) or "nu" in solution.problem.parameters:
        return []
    coef = np.array(exact.dual_coef, float)
    error = (np.abs(solution.signed_alpha - coef) / np.maximum(np.abs(coef), np.median(np.abs(coef[coef != 0])))).max()
    return [] if error <= 1e-5 else [f"alpha is off by {error:.0e}"]


def _category_faults(solution, exact):
    problem = solution.problem
    # An exact α can be closer to its bound than a float can show, and RBF's reference breaks the tie between copies.
    alpha = np.array(exact.alpha, float)
    differs = np.abs(solution.alpha - alpha) > 1e-12 * (alpha if problem.kernel.is_rational else np.abs(alpha).max())
    is_visible = differs & (problem.kernel.is_rational or solution.alpha_is_unique)
    if exact.alpha_is_unique and (wrong := np.count_nonzero((solution.categories != exact.categories) & is_visible)):
        return [f"{wrong} categories differ"]
    return []


def examine(problem, route):
    """What went wrong on one route: [] if nothing did, and None if it ended in a clear error."""
    try:
        solution = ROUTES[route](problem)
    except svmqp.NotCertifiedError:
        return None
    except svmqp.SvmqpError as error:
        if route not in STOCK_ROUTES and not problem.kernel.is_rational and np.ptp(problem.kernel(problem.X)) < 1e-12:
            return None  # the declared points coincide to within rounding, and the error says so
        with contextlib.suppress(type(error)):
            exact_optimum(problem)
            return [f"there is an optimum, but it raised: {error}"]
        return []
    if isinstance(solution, Function):  # a plain CVXPY problem knows only the kernel's rounded factor
        problem = problem._remade(X=problem.features, kernel=kernels.Linear())
    try:
        return faults(solution, exact_optimum(problem), problem)
    except svmqp.ZeroMarginError:  # nor does it know that a model with w = 0 is of no use
        is_zero = isinstance(solution, Function) and np.abs(solution.weights).max() <= 1e-12 * np.abs(problem.X).max()
        return [] if is_zero else ["the margin is zero, but it raised nothing"]


def harmless(seed, rows, kernel, model, route):
    """A solution, and the same problem with extremes planted only where the KKT conditions cannot see them.

    Returns the two, and which rows were left alone.
    """
    rng = np.random.default_rng(seed)
    X, y, t, weights = data(rng, rows, model)
    first = route((MODELS | WRITTEN_MODELS)[model](X, y, t, kernel=kernel, sample_weight=weights))
    problem, changed = first.problem, np.zeros(rows, bool)
    X, size = problem.X.copy(), 10.0 ** rng.integers(6, 31)

    def one_of(candidates):
        chosen = rng.permutation(np.flatnonzero(candidates & ~changed))[:1]
        changed[chosen] = True
        return chosen

    if isinstance(problem, Regression):
        # A bounded row pulls no harder from further away.
        row = one_of((first.categories == "bounded") & ~first.on_margin)
        t[row] += size * np.sign(first.dual_coef[row])
    if "nu" not in problem.parameters:
        # A cap that is not reached can be raised, if the loss is not curved there.
        is_curved = problem.is_standard and problem.standard_dual.has_ridge
        weights[one_of(first.categories == "zero" if is_curved else first.categories != "bounded")] = size
    if isinstance(problem, Classification) and hasattr(first, "w") and model != "mixed":
        # A row outside the margin can move further out.
        row, column = one_of((first.categories == "zero") & ~first.on_margin), np.abs(first.w).argmax()
        X[row, column] += size * problem.signs[row] * np.sign(first.w[column])
    targets = {"y": t} if isinstance(problem, Regression) else {}
    return first, problem._remade(X=X, sample_weight=weights, total_weight=weights.sum(), **targets), ~changed


def moved(seed, rows, kernel, model, route):
    """By how much a harmless extreme moves f on the other rows, relative to its spread."""
    first, problem, unchanged = harmless(seed, rows, kernel, model, route)
    second = route(problem)
    spread = np.ptp(first.decision) or 1.0
    change = (second.decision - first.decision)[unchanged]
    if not problem.is_standard and not (first.categories == "free").any():
        change -= change.mean()  # b is any one of many
    return np.abs(change).max() / spread


def hunt(seed, routes):
    """Each outcome of one seed, with its case. Consecutive seeds take every model on every route in turn."""
    for kernel, rows in ((kernels.Linear(), 40), (kernels.RBF(0.5), 14)):
        pairs = pairings(routes, kernel)
        model, route = pairs[seed % len(pairs)]
        case = planted(seed, rows, kernel, model, "tiny" if seed % 7 == 0 else None)
        yield examine(case.problem, route), f"{kernel} {model} {case.extreme} {route}"
        if route not in STOCK_ROUTES:
            model, route = list(WRITTEN_MODELS)[seed % len(WRITTEN_MODELS)], "as written"
        found = None
        with contextlib.suppress(svmqp.NotCertifiedError):
            change = moved(seed, 1000 if route in ("smo", "newton") else 80, kernel, model, ROUTES.get(route, solve))
            found = [] if change <= 1e-7 else [f"f moved by {change:.0e}"]
        yield found, f"{kernel} {model} harmless {route}"


if __name__ == "__main__":
    counts = Counter()
    for seed in range(*map(int, sys.argv[1:3])):
        for found, name in hunt(seed, sys.argv[3:] or ROUTES):
            counts["refused" if found is None else "wrong" if found else "right"] += 1
            if found != []:
                print(seed, name, found or "refused", flush=True)
    print(dict(counts))
