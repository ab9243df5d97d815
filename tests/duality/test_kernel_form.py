"""The printed kernel form, read with an RBF kernel, must be the dual of the same primal on that kernel's features."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

from svmqp import dualize
from svmqp.duality.kernel_form import KernelForm, Obstacle, kernel_form
from svmqp.duality.letters import Letters
from svmqp.duality.notation import TEXT
from svmqp.duality.printing import Printer
from tests.duality.reader import Reader

N, M = 7, 3
rng = np.random.default_rng(1)
POINTS = rng.normal(size=(N + M + 1, 2))
y = np.array([1.0, -1, -1, 1, 1, -1, 1])
Y = np.eye(4)[np.arange(N) % 4]
s = rng.uniform(1, 2, N)
C = cp.Parameter(name="C", nonneg=True, value=1.5)


def rbf(a, b):
    return np.exp(-np.sum((a - b) ** 2, axis=-1))


FEATURES = np.linalg.cholesky(rbf(POINTS[:, None], POINTS))


def hinge(u):
    return C * cp.sum(cp.pos(1 - u))


def half(w):
    return cp.sum_squares(w) / 2


KERNELISED = {
    "soft margin": lambda X, U, w, W, b: half(w) + hinge(cp.multiply(y, X @ w + b)),
    "signed rows": lambda X, U, w, W, b: half(w) + hinge((y[:, None] * X) @ w + y * b),
    "diag(y)": lambda X, U, w, W, b: half(w) + hinge(np.diag(y) @ (w @ X.T - b)),
    "sparse": lambda X, U, w, W, b: half(w) + hinge(cp.multiply(y, sparse.csr_array(X) @ w)),
    "Universum": lambda X, U, w, W, b: half(w) + hinge(cp.multiply(y, X @ w + b)) + cp.norm1(U @ w + b),
    "classes": lambda X, U, w, W, b: half(w) + hinge(X[y > 0] @ w + b) + 2 * hinge(-X[y < 0] @ w - b),
    "unsquared": lambda X, U, w, W, b: cp.norm(w) + hinge(cp.multiply(y, X @ w + b)),
    "with b": lambda X, U, w, W, b: cp.norm(cp.hstack([w, b])) + hinge(cp.multiply(y, X @ w + b)),
    "robust": lambda X, U, w, W, b: half(w) + hinge(cp.multiply(y, X @ w + b) - cp.norm(w) / 10),
    "mean": lambda X, U, w, W, b: half(w) + hinge(cp.multiply(y, X @ w)) + cp.abs(X.mean(0) @ w) + (X.T @ s) @ w / 9,
    "ball": lambda X, U, w, W, b: cp.sum_squares(w) + b + C * cp.sum(cp.pos((X**2).sum(1) - 2 * X @ w - b)),
    "matrix": lambda X, U, w, W, b: half(W) + cp.sum(cp.log_sum_exp(X @ W, axis=1)) - cp.sum(cp.multiply(Y, X @ W)),
    "logistic": lambda X, U, w, W, b: half(w) + s @ cp.logistic(-cp.multiply(y, X @ w + b)),
}


def derived(objective, points, is_named=True):
    X, U = points[:N], points[N:-1]
    w, W = cp.Variable(X.shape[1], name="w"), cp.Variable((X.shape[1], 4), name="W")
    primal = cp.Problem(cp.Minimize(objective(X, U, w, W, cp.Variable(name="b"))))
    names = {"X": X, "U": U, "y": y, "Y": Y, "s": s} if is_named else {}
    dual = dualize(primal, names)
    letters = Letters(names, primal, dual.cvxpy)
    return primal, dual, letters, kernel_form(dual.cvxpy, primal, dual._formulas, letters)


@pytest.mark.parametrize(
    ("name", "is_named"), [*((name, True) for name in KERNELISED), ("soft margin", False), ("Universum", False)]
)
def test_the_kernel_form_is_the_dual_on_the_features(name, is_named):
    _, dual, letters, form = derived(KERNELISED[name], POINTS, is_named)
    primal, lifted, *_ = derived(KERNELISED[name], FEATURES)
    assert isinstance(form, KernelForm)
    optimum = lifted.cvxpy.solve("CLARABEL", ignore_dpp=True)
    assert primal.solve("CLARABEL", ignore_dpp=True) == pytest.approx(optimum, abs=1e-6)
    found = {variable.name(): variable.value for variable in primal.variables() + lifted.cvxpy.variables()}
    for variable in dual.cvxpy.variables():
        if variable not in form.combinations:
            variable.save_value(found[variable.name()])
    for z, combination in form.combinations.items():
        (gamma,) = (each for each in combination.variables() if type(each) is cp.Variable)
        gamma.save_value(np.linalg.lstsq(FEATURES[:N].T, found[z.name()])[0])

    page = Printer(letters, TEXT)
    objective = page.expression(form.problem.objective.expr)
    constraints = [page.constraint(each) for each in form.problem.constraints]
    functions = [page.relation(expanded, "=", 0) for _, expanded, _ in form.functions]
    reader = Reader(letters, rbf, x=POINTS[-1], b=found.get("b"))
    assert reader.value(objective) == pytest.approx(optimum, abs=1e-5), objective
    for text in constraints:
        assert all((left - right) * (-1 if "≥" in text else 1) < 1e-5 for left, right in reader.sides(text)), text
    assert len(functions) == (name not in ("unsquared", "with b"))
    for text, (_, _, is_f) in zip(functions, form.functions, strict=True):
        f = FEATURES[-1] @ found.get("w", found.get("W")) + (found["b"] if is_f else 0)
        assert [left for left, _ in reader.sides(text)] == pytest.approx(np.ravel(f), abs=1e-3), text


@pytest.mark.parametrize(
    ("term", "blamed"),
    [
        (lambda X, w: cp.norm1(w), "‖z‖∞ ≤ 1"),
        (lambda X, w: cp.sum(cp.neg(w)), "zⱼ ≥ 0"),
        (lambda X, w: np.array([1.0, 2.0]) @ w, "c"),
        (lambda X, w: cp.sum(w), "𝟏"),
        (lambda X, w: cp.square(w[0]), "Xᵢ,₀"),
        (lambda X, w: cp.norm(np.array([[1.0, 2.0], [0, 1], [3, 1]]) @ w), "unless A holds points"),
    ],
)
def test_a_term_in_the_coordinates_prevents_a_kernel_form(term, blamed):
    _, dual, _, form = derived(lambda X, U, w, W, b: half(w) + hinge(cp.multiply(y, X @ w + b)) + term(X, w), POINTS)
    assert isinstance(form, Obstacle)
    _, refusal = str(dual).split("kernel form  none")
    assert blamed in refusal
    assert "K(" not in str(dual)
