"""Objects of every kind that pickles. `since_0_1` uses only what 0.1.0 had, so that release can run it."""

import contextlib
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import svm
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import svmqp
from svmqp import estimators, kernels, solve
from svmqp.estimators import SVC, SVR, NuSVC, NuSVR, OneClassSVM

THREE = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]
XOR = [[1, -1], [-1, 1], [1, 1], [-1, -1]], [1, 1, -1, -1]
SQUARE = [[1, 1], [1, -1], [-1, 1], [-1, -1]], [1, 1, -1, -1]

random = np.random.RandomState(0)
y = np.tile([-1, 1], 6)
X = (random.randn(12, 2) + 0.6 * y[:, None] + 3).round(2)
NEW = (random.randn(5, 2) + 3).round(2)
TARGETS = (X @ [1, -0.5] + 0.5 * random.randn(12)).round(2)
WEIGHTS = np.array([1, 2, 0, 1, 0.5, 0, 1, 3, 1, 1, 2, 1])
WORDS, MANY = np.where(y > 0, "yes", "no"), np.array(list("abc"))[X.sum(axis=1).argsort().argsort() // 4]
FRAME, NEW_FRAME = (pd.DataFrame(rows, columns=["height", "mass"]) for rows in (X, NEW))
GRAM, NEW_GRAM = laplacian_kernel(X), laplacian_kernel(NEW, X)

KERNELS = {
    "linear": kernels.Linear(),
    "rbf": kernels.RBF(),
    "features": kernels.Polynomial(2, 0.5, 1),
    "polynomial": kernels.Polynomial(11, 0.01, 1),
    "custom": kernels.Custom(laplacian_kernel),
    "clipped": kernels.Clipped(kernels.Sigmoid(0.1, -1)),
    "clipped custom": kernels.Clipped(kernels.Custom(laplacian_kernel)),
    "precomputed": kernels.Precomputed(),
    "clipped precomputed": kernels.Clipped(kernels.Precomputed()),
}
MODELS = {
    "hard": lambda **given: svmqp.HardMargin(X + y[:, None], WORDS, **given),
    "soft": lambda **given: svmqp.SoftMargin(X, WORDS, 2, **given),
    "squared": lambda **given: svmqp.SoftMargin(X, y, 2, loss="squared_hinge", **given),
    "nu": lambda **given: svmqp.NuClassification(X, y, 0.7, **given),
    "tube": lambda **given: svmqp.EpsilonRegression(X, TARGETS, 2, 0.2, **given),
    "no tube": lambda **given: svmqp.EpsilonRegression(X, TARGETS, 2, 0, **given),
    "nu tube": lambda **given: svmqp.NuRegression(X, TARGETS, 2, 0.4, **given),
    "one class": lambda **given: svmqp.OneClass(X, 0.4, **given),
}


class Restated(svmqp.SoftMargin):
    """A user's subclass, which declares its parent's problem again."""

    def primal(self):
        return super().primal()


def textbook():
    """Small cases whose answers are known in closed form."""
    return {
        "linear": solve(svmqp.SoftMargin(*THREE, C=0.1)),
        "quadratic": solve(svmqp.HardMargin(*XOR, kernels.Polynomial(2, coef0=1))),
        "rbf": solve(svmqp.HardMargin([[0], [1]], ["no", "yes"], kernels.RBF(1)), "smo"),
        "exact": svmqp.solve_exactly(svmqp.HardMargin(*THREE)),
        "classifier": SVC(C=100, gamma=1).fit([[0], [1], [2]], ["a", "b", "c"]),
        "regressor": SVR(kernel="linear", C=10, epsilon=0.5).fit([[0], [2]], [0, 3]),
    }


def new_points(name):
    """Where the sample of this name is asked to predict."""
    if "precomputed" in name:
        return NEW_GRAM
    return NEW_FRAME if "frame" in name else sparse.csr_array(NEW) if "sparse" in name else NEW


def since_0_1():
    for group in (_models, _kernels, _routes, _extensions, _errors, _reports, _estimators):
        yield from group()


def _raised(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except svmqp.SvmqpError as error:
        return error
    raise AssertionError(f"{call} raised nothing")


def _models():
    for name, model in MODELS.items():
        weighted = model(sample_weight=WEIGHTS)
        yield f"{name} problem", weighted
        yield f"{name} primal", weighted.primal()
        yield f"{name} dual", model(kernel=kernels.RBF(0.5)).dual()
        yield f"{name} weighted", solve(weighted)
        yield f"{name} by smo", solve(model(kernel=kernels.RBF(0.5), sample_weight=WEIGHTS), "smo")
        yield f"{name} exact", svmqp.solve_exactly(weighted)


def _kernels():
    for name, kernel in KERNELS.items():
        problem = svmqp.SoftMargin(GRAM if "precomputed" in name else X, y, 2, kernel)
        primal, dual = problem.primal(), problem.dual()
        solution = solve(problem)
        yield f"{name} kernel", kernel
        yield f"{name} solution", solution
        yield f"{name} predictor", solution.predictor
        yield f"{name} extended primal", solve(primal.plus(cp.norm1(primal.w) / 10).subject_to(primal.b <= 0.1))
        yield f"{name} extended dual", solve(dual.subject_to(dual.alpha <= 1))


def _routes():
    soft = svmqp.SoftMargin(X, y)
    for solver in ("clarabel", "osqp"):
        yield f"primal on {solver}", solve(soft.primal(), solver)
        yield f"dual on {solver}", solve(soft.dual(), solver)
    yield "newton", solve(soft, "newton")
    yield "subclass", solve(Restated(X, y))
    yield "frame", solve(svmqp.SoftMargin(FRAME, pd.Series(WORDS)))
    for name in ("linear", "rbf", "features"):
        yield f"sparse {name}", solve(svmqp.SoftMargin(sparse.csr_array(X), y, 2, KERNELS[name]))
    yield "interval", solve(svmqp.SoftMargin(*THREE, C=Fraction(1, 10)))
    yield "many optima", solve(svmqp.HardMargin(*SQUARE))
    yield "many optima exact", svmqp.solve_exactly(svmqp.HardMargin(*SQUARE))
    yield "features exact", svmqp.solve_exactly(svmqp.HardMargin(*XOR, kernels.Polynomial(2, coef0=1)))
    yield "nu interval", solve(svmqp.NuClassification(X, y, 2 / 3))
    yield "indefinite", solve(svmqp.SoftMargin(X, y, 2, kernels.Sigmoid(0.1, -1)), allow_indefinite=True)
    yield "rational", solve(svmqp.SoftMargin(X * [1e-6, 1e9], y, 1e20))
    yield "rational features", solve(svmqp.SoftMargin(X + 1000, y, 1e3, kernels.Polynomial(3, 1, 1)))
    rational = solve(svmqp.SoftMargin(X + 1000, y, 1, kernels.Polynomial(11, 0.01, 1)))
    yield "rational sum", rational
    yield "rational sum predictor", rational.predictor
    yield "certificate", svmqp.certify(soft, np.full(12, 0.5))
    yield "category", svmqp.Category.FREE


def _extensions():
    for name in ("hard", "nu", "tube", "nu tube", "one class"):
        problem = MODELS[name](sample_weight=WEIGHTS)
        primal, dual = problem.primal(), problem.dual()
        extended = primal.plus(cp.sum_squares(primal.w)).subject_to(cp.norm(primal.w) <= 100)
        yield f"{name} extension", extended
        yield f"{name} extended primal", solve(extended)
        yield f"{name} extended dual", solve(dual.plus(-cp.sum_squares(dual.alpha) / 10))
    primal = svmqp.SoftMargin(sparse.csr_array(X), y, 2, kernels.RBF(0.5)).primal()
    yield "sparse extended primal", solve(primal.plus(cp.norm1(primal.w) / 10))


def _errors():
    yield "bad input", _raised(svmqp.SoftMargin, X, y, C=-1)
    yield "too large", _raised(svmqp.solve_exactly, svmqp.OneClass(np.ones((2001, 1))))
    yield "not separable", _raised(solve, svmqp.HardMargin(*XOR))
    yield "not convex", _raised(solve, svmqp.SoftMargin(X, y, 2, kernels.Sigmoid(0.1, -1)))
    yield "out of time", _raised(solve, svmqp.SoftMargin(X, y, 2, kernels.RBF(1)), "smo", time_limit=1e-9)


def _reports():
    soft, rbf = svmqp.SoftMargin(X, y, sample_weight=WEIGHTS), svmqp.SoftMargin(X, y, 2, kernels.RBF(0.5))
    yield "cross-check", svmqp.cross_check(soft)
    yield "audit", svmqp.audit(svm.SVC(C=5, tol=1).fit(X, WORDS), X, WORDS)
    for name, problem in (("linear", soft), ("rbf", rbf)):
        path = svmqp.regularization_path(problem, 10)
        yield f"{name} path", path
        yield f"{name} path solution", path.at(0.7)
    yield "event", path.events[0]
    yield "table", svmqp.compare([soft]).drop(columns="seconds", errors="ignore")
    yield "derivation", svmqp.derive(svmqp.SoftMargin(*THREE, C=0.1))
    yield "chinese derivation", svmqp.derive(svmqp.HardMargin(THREE[0], ["是_", "是_", "否"]), "zh", part="example")
    yield "exercise", svmqp.exercise(7)


def _estimators():
    formulas = {
        "linear": {"kernel": "linear"},
        "rbf": {},
        "features": {"kernel": "poly", "degree": 2, "coef0": 1},
        "polynomial": {"kernel": "poly", "degree": 11, "gamma": 0.01, "coef0": 1},
        "sigmoid": {"kernel": "sigmoid", "gamma": 0.05, "coef0": -1},
        "constant": {"gamma": 0.0},
        "function": {"kernel": laplacian_kernel},
        "kernel object": {"kernel": kernels.RBF()},
        "clipped": {"kernel": KERNELS["clipped"]},
        "precomputed": {"kernel": "precomputed"},
    }
    for name, settings in formulas.items():
        points = GRAM if name == "precomputed" else X
        yield f"{name} SVC", SVC(**settings, class_weight={"b": 2, "c": 3}).fit(points, MANY)
        yield f"{name} SVR", SVR(**settings).fit(points, TARGETS)
    for name in ("linear", "rbf"):
        yield f"sparse {name} SVC", SVC(kernel=name).fit(sparse.csr_array(X), MANY)
    yield "unfitted", SVC(C=3)
    failed = SVC().fit(X, y)
    _raised(failed.fit, X, 0 * y)
    yield "failed fit", failed
    yield "frame SVC", SVC().fit(FRAME, WORDS, WEIGHTS)
    yield "pairs", NuSVC(decision_function_shape="ovo").fit(X, MANY)
    yield "one against the rest", SVC(multiclass="ovr").fit(X, MANY)
    for scheme in ("ovo", "ovr"):
        yield f"{scheme} weightless class", SVC(multiclass=scheme, break_ties=True).fit(X, MANY, MANY != "a")
        yield f"{scheme} probability", SVC(multiclass=scheme, probability=True).fit(X, MANY)
    yield "binary probability", SVC(kernel="linear", probability=True).fit(X, WORDS)
    yield "no support", SVR(epsilon=100).fit(X, TARGETS)
    yield "no support linear", SVR(kernel="linear", epsilon=100).fit(X, TARGETS)
    yield "changed after fit", SVC().fit(X, y).set_params(kernel="linear", gamma=7)
    yield "NuSVR", NuSVR().fit(X, TARGETS)
    yield "OneClassSVM", OneClassSVM().fit(X)
    yield "pipeline", make_pipeline(StandardScaler(), SVC()).fit(X, y)
    yield "search", GridSearchCV(SVC(), {"C": [0.1, 10]}, cv=2).fit(X, y)


def since_0_2():
    from svmqp import losses

    loss = (losses.Huber(1) + 2 * losses.Quantile(0.3).shifted(0.5)).mirrored()
    soft, kernel = svmqp.SoftMargin(X, y), kernels.RBF(0.5) * kernels.Constant(2) + 2 * kernels.Linear()
    models = {
        "loss regression": svmqp.LossRegression(X, TARGETS, loss + losses.EpsilonInsensitive(0.1) + losses.Squared()),
        "pinball": svmqp.SoftMargin(X, y, loss=losses.Pinball(0.5) + losses.HuberHinge(1), intercept=False),
        "combined kernels": svmqp.SoftMargin(X, y, kernel=kernel, loss=losses.Hinge() + losses.SquaredHinge()),
        "ball": svmqp.SVDD(X, 0.4),
        "l1": svmqp.SparseMargin(X, y),
        "robust": svmqp.RobustMargin(X, y),
        "all classes at once": svmqp.CrammerSinger(X, MANY),
    }
    for name, problem in models.items():
        yield name, solve(problem)
        with contextlib.suppress(svmqp.InputError):
            yield f"{name} exact", svmqp.solve_exactly(problem)
    yield "own loss, read exactly", svmqp.SoftMargin(X, y, loss=losses.Loss._with_numbers(loss, float))
    yield "loss dual", models["pinball"].dual()
    yield "lagrange dual", svmqp.dualize(soft.primal())
    yield "plain solution", solve(soft.primal().cvxpy)
    yield "slip", svmqp.cross_check(soft.primal(), dual=soft.with_C(2).dual().cvxpy)
    many = SVC().fit(X, MANY)
    yield "cross-checks", svmqp.cross_check(many, X, MANY)
    yield "audit of l1", svmqp.audit(svm.LinearSVC(penalty="l1", fit_intercept=False).fit(X, y), X, y)
    yield "audits", svmqp.audit(many, X, MANY)
    yield "leave one out", svmqp.leave_one_out(soft)
    yield "tuning", svmqp.tune(soft, C=[0.1, 1], cv=2)
    yield "no meaning", _raised(getattr, solve(models["l1"]), "b_interval")
    yield "zero margin", _raised(solve, svmqp.NuClassification(*XOR))
    yield "smo steps", svmqp.smo_steps(svmqp.HardMargin(*THREE))
    yield "marking", svmqp.exercise(7).mark(b=100)
    yield "class set", svmqp.class_set(2, 1)
    yield "SVCCV", estimators.SVCCV(C=[0.1, 1], gamma=[1], cv=2).fit(X, MANY)
    yield "LinearSVC", estimators.LinearSVC().fit(X, MANY)
    yield "LinearSVR", estimators.LinearSVR().fit(X, TARGETS)
    yield "Classifier", estimators.Classifier(svmqp.SparseMargin, C=2).fit(X, MANY)
    yield "Regressor", estimators.Regressor(svmqp.LossRegression, loss=loss).fit(X, TARGETS)


def since_0_3():
    primal = svmqp.SoftMargin(*THREE).primal()
    yield "solution on an engine", solve(primal.subject_to(primal.w[0] <= 0.25), "newton")
    yield "proof", svmqp.prove(solve(svmqp.HardMargin(*THREE)))
