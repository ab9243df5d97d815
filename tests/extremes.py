"""Seeded problems with one extreme planted in them, and references that do not use float64.

`python -m tests.extremes FIRST LAST` runs many more seeds than the tests do.
"""

import contextlib
import sys
from dataclasses import dataclass
from fractions import Fraction

import mpmath
import numpy as np

import svmqp
from svmqp import kernels, losses, solve
from svmqp.problems import Classification, Regression

ROUTES = {
    "primal-clarabel": lambda problem: solve(problem.primal(), "clarabel"),
    "dual-clarabel": lambda problem: solve(problem.dual(), "clarabel"),
    "primal-osqp": lambda problem: solve(problem.primal(), "osqp"),
    "dual-osqp": lambda problem: solve(problem.dual(), "osqp"),
    "smo": lambda problem: solve(problem, "smo"),
    "newton": lambda problem: solve(problem, "newton"),
}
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


def planted(seed, rows, kernel):
    """A problem with one extreme anywhere in it, whether or not that moves the optimum."""
    rng = np.random.default_rng(seed)
    model, extreme = rng.choice(list(MODELS)), rng.choice(EXTREMES)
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
            X /= min(size, 1e12)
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
        problem = problem.altered(X=K.astype(float), kernel=kernels.Precomputed())
    if "y" in problem.row_fields:
        given["y"] = exactly(problem.y)
    return svmqp.solve_exactly(problem.altered(_given=given))


def faults(solution, exact):
    """How a certified solution differs from the exact one. Each row's f is held to that row's own scale."""
    problem, found = solution.problem, []
    f = np.array(exact.decision, float)
    scale = np.maximum(np.abs(f), np.median(np.abs(f))) + (problem.standard_dual.unit or abs(float(exact.b)))
    if hasattr(solution, "w") and hasattr(exact, "w"):
        w = np.array(exact.w, float)
        terms = np.abs(problem.X - np.median(problem.X, axis=0))
        scale += 1e-3 * terms @ np.abs(w)
        floor = 1e-13 * np.median(solution.alpha[solution.support]) * np.median(terms) * problem.size
        if not np.linalg.norm(solution.w - w) <= 1e-6 * np.linalg.norm(w) + floor:
            found.append(f"w is {solution.w}, not {w}")
    if not (np.abs(solution.decision - f) <= 2e-6 * scale).all():
        found.append(f"f is off by {(np.abs(solution.decision - f) / scale).max():.1e}")
    if not (np.abs(solution.decision_function(problem.X) - f) <= 2e-6 * scale).all():
        found.append("decision_function is off")
    if not abs(solution.objective - exact.objective) <= 2e-6 * abs(exact.objective):
        found.append(f"the objective is {solution.objective}, not {float(exact.objective)}")
    # An exact α can be closer to its bound than a float can show, and RBF's reference breaks the tie between copies.
    alpha = np.array(exact.alpha, float)
    differs = np.abs(solution.alpha - alpha) > 1e-12 * (alpha if problem.kernel.is_rational else np.abs(alpha).max())
    is_visible = differs & (problem.kernel.is_rational or solution.alpha_is_unique)
    if exact.alpha_is_unique and (wrong := np.count_nonzero((solution.categories != exact.categories) & is_visible)):
        found.append(f"{wrong} categories differ")
    return found


def examine(seed, kernel, rows):
    """What went wrong with one seed on one route: [] if nothing did, and None if it ended in a clear error."""
    case = planted(seed, rows, kernel)
    route = list(ROUTES)[seed % len(ROUTES)]
    try:
        solution = ROUTES[route](case.problem)
    except svmqp.NotCertifiedError:
        return case, route, None
    except svmqp.SvmqpError as error:
        with contextlib.suppress(type(error)):
            exact_optimum(case.problem)
            return case, route, [f"there is an optimum, but it raised: {error}"]
        return case, route, []
    return case, route, faults(solution, exact_optimum(case.problem))


def harmless(seed, rows, kernel, route):
    """A solution, and the same problem with extremes planted only where the KKT conditions cannot see them.

    Returns the two, and which rows were left alone.
    """
    rng = np.random.default_rng(seed)
    model = list(MODELS)[seed % len(MODELS)]
    X, y, t, weights = data(rng, rows, model)
    first = route(MODELS[model](X, y, t, kernel=kernel, sample_weight=weights))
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
        is_curved = problem.standard_dual.has_ridge
        weights[one_of(first.categories == "zero" if is_curved else first.categories != "bounded")] = size
    if isinstance(problem, Classification) and hasattr(first, "w") and model != "mixed":
        # A row outside the margin can move further out.
        row, column = one_of((first.categories == "zero") & ~first.on_margin), np.abs(first.w).argmax()
        X[row, column] += size * problem.signs[row] * np.sign(first.w[column])
    targets = {"y": t} if isinstance(problem, Regression) else {}
    return first, problem.altered(X=X, sample_weight=weights, total_weight=weights.sum(), **targets), ~changed


def moved(seed, rows, kernel, route):
    """By how much a harmless extreme moves f on the other rows, relative to its spread."""
    first, problem, unchanged = harmless(seed, rows, kernel, route)
    second = route(problem)
    spread = np.ptp(first.decision) or 1.0
    return np.abs(second.decision - first.decision)[unchanged].max() / spread


if __name__ == "__main__":
    for seed in range(*map(int, sys.argv[1:3])):
        for kernel, rows in ((kernels.Linear(), 40), (kernels.RBF(0.5), 14)):
            case, name, found = examine(seed, kernel, rows)
            if found != []:
                print(seed, kernel, case.model, case.extreme, name, found or "refused", flush=True)
            if (change := moved(seed, 1000 if name in ("smo", "newton") else 80, kernel, ROUTES[name])) > 1e-7:
                print(seed, kernel, name, f"a harmless extreme moved f by {change:.0e}", flush=True)
