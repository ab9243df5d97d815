"""The algebra of the general argument, against the CVXPY declarations and the textbook."""

import numpy as np
import pytest
import sympy as sp

from svmqp import HardMargin, SoftMargin, derive, kernels, solve
from svmqp.teaching import algebra
from svmqp.teaching.worked.example import is_weighted, loss_of

X = np.array([[3.0, 3], [4, 3], [1, 1], [0, 2], [5, 1]])
y = np.array([1, 1, -1, -1, 1])
WEIGHTS = [1, 2, 0.5, 3, 1]
MODELS = {
    "hard": lambda kernel: HardMargin(X, y, kernel=kernel),
    "soft": lambda kernel: SoftMargin(X, y, C=0.3, kernel=kernel),
    "weighted": lambda kernel: SoftMargin(X, y, C=0.3, kernel=kernel, sample_weight=WEIGHTS),
    "squared": lambda kernel: SoftMargin(X, y, C=0.3, kernel=kernel, sample_weight=WEIGHTS, loss="squared_hinge"),
}


def evaluate(expression, problem, alpha):
    """A derived expression at numbers; xᵢxⱼ is an inner product."""
    written_out = sp.expand(expression.subs(algebra.n, len(y)).doit(deep=True))
    K, costs = problem.kernel(X, X), getattr(problem, "costs", np.ones(len(y)))
    values = {algebra.C: 0.3}
    for k in range(len(y)):
        values |= {algebra.alpha[k + 1]: alpha[k], algebra.y[k + 1]: y[k], algebra.costs[k + 1]: costs[k]}
        values |= {algebra.K[k + 1, m + 1]: K[k, m] for m in range(len(y))}

    def term_value(term):
        scalar, vectors = term.as_independent(*(algebra.x[k + 1] for k in range(len(y))), as_Add=False)
        rows = [v.indices[0] - 1 for v, p in vectors.as_powers_dict().items() if v != 1 for _ in range(p)]
        return float(scalar.xreplace(values)) * (X[rows[0]] @ X[rows[1]] if rows else 1)

    return sum(map(term_value, sp.Add.make_args(written_out)))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.RBF(0.5)], ids=repr)
def test_derived_dual_is_the_declared_dual(model, kernel):
    problem = MODELS[model](kernel)
    argument, declared = algebra.argue(loss_of(problem), is_weighted(problem)), problem.dual()
    objective = argument.dual if kernel == kernels.Linear() else argument.kernel_dual
    upper = [argument.upper_bound.subs(algebra.i, k + 1) for k in range(len(y))]
    upper = np.array([np.inf if bound == sp.oo else evaluate(bound, problem, y) for bound in upper])
    rng = np.random.default_rng(0)
    for size in (0.05, 0.4, 50):
        alpha = size * rng.uniform(0.1, 1, len(y))
        alpha[y < 0] *= alpha[y > 0].sum() / alpha[y < 0].sum()
        declared.alpha.value = alpha
        assert declared.cvxpy.objective.value == pytest.approx(evaluate(objective, problem, alpha), rel=1e-9)
        assert evaluate(argument.balance, problem, alpha) == pytest.approx(0, abs=1e-12)
        assert all(c.value() for c in declared.cvxpy.constraints) == np.all(alpha <= upper)
    declared.alpha.value = unbalanced = np.full(len(y), 0.01)
    assert evaluate(argument.balance, problem, unbalanced) == pytest.approx(0.01)
    assert not all(c.value() for c in declared.cvxpy.constraints)
    solution = solve(problem.primal())
    assert evaluate(objective, problem, solution.alpha) == pytest.approx(solution.objective, rel=1e-8)


def test_distance_and_margin_width():
    geometry = algebra.geometry()
    assert geometry.distance == abs(algebra.f) / algebra.norm
    assert geometry.width == 2 / algebra.norm


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        ("hard", {"zero": r"\ge", "positive": "="}),
        ("hinge", {"zero": r"\ge", "free": "=", "bounded": r"\le"}),
        ("squared_hinge", {"zero": r"\ge", "positive": "<"}),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_kkt_cases_place_the_point(loss, weighted, expected):
    assert {case.name: case.relation for case in algebra.kkt_cases(algebra.argue(loss, weighted))} == expected


def test_soft_margin_prints_the_textbook_formulas():
    text = derive(SoftMargin(X, y), part="general").to_markdown().replace("_{i=1}^{n}", "")
    for formula in (
        r"w = \sum \alpha_i y_i x_i",
        r"\sum \alpha_i y_i = 0",
        r"C = \alpha_i + \mu_i",
        r"\sum \alpha_i - \frac{1}{2} \sum \sum_{j=1}^{n} \alpha_i \alpha_j y_i y_j (x_i \cdot x_j)",
        r"\alpha_i \alpha_j y_i y_j K(x_i, x_j)",
        r"0 \le \alpha_i \le C",
    ):
        assert formula in text


def test_hard_margin_dual_has_no_upper_bound():
    text = derive(HardMargin(X, y), part="general").to_markdown()
    assert r"\alpha_i \ge 0" in text
    assert r"\alpha_i \le " not in text
    assert r"\xi" not in text
