"""The general argument: the dual that is printed is the dual that is solved, and the reasoning is all there."""

import re
from fractions import Fraction

import numpy as np
import pytest
from cvxpy.constraints import Equality

import svmqp
from svmqp import HardMargin, SoftMargin, derive, kernels, losses, solve
from tests.teaching.printed import exact, formulas, plain, program_under, value_of

X = np.array([[3.0, 3], [4, 3], [1, 1], [-1, 2], [5, 1]])
y, targets = np.array([1, 1, -1, -1, 1]), np.array([2.0, 1, -1, 0.5, 3])
WEIGHTS = np.array([1, 2, 0.5, 3, 1])
OWN_LOSS = losses.Pinball(0.3) + 2 * losses.HuberHinge(0.5).shifted(1) + losses.SquaredHinge().mirrored().shifted(-2)
MODELS = {
    "hard": lambda **given: HardMargin(X, y, **given),
    "hard, no intercept": lambda **given: HardMargin(X - [2, 2], y, intercept=False, **given),
    "hinge": lambda **given: SoftMargin(X, y, C=0.3, **given),
    "hinge, no intercept": lambda **given: SoftMargin(X, y, C=0.3, intercept=False, **given),
    "squared hinge": lambda **given: SoftMargin(X, y, C=0.3, loss="squared_hinge", **given),
    "own loss": lambda **given: SoftMargin(X, y, C=0.3, loss=OWN_LOSS, **given),
    "nu": lambda **given: svmqp.NuClassification(X, y, nu=0.5, **given),
    "one class": lambda **given: svmqp.OneClass(X, nu=0.5, **given),
    "SVDD": lambda **given: svmqp.SVDD(X, nu=0.5, **given),
    "epsilon regression": lambda **given: svmqp.EpsilonRegression(X, targets, C=0.3, epsilon=0.2, **given),
    "nu regression": lambda **given: svmqp.NuRegression(X, targets, C=0.3, nu=0.5, **given),
    "quantile": lambda **given: svmqp.LossRegression(X, targets, losses.Quantile(0.9), C=0.3, **given),
    "own regression": lambda **given: svmqp.LossRegression(X, targets, OWN_LOSS, C=0.3, intercept=False, **given),
}


def multipliers_of(dual):
    """The declared dual's variables, by the letters that a handout gives them."""
    if dual.pieces:
        return {f"alpha{k}_": piece for k, piece in enumerate(dual.pieces, 1)}
    return {"alpha_": dual.alpha} | ({} if dual.alpha_star is None else {"alphastar_": dual.alpha_star})


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("heading", "given"), [("The dual", {}), ("Kernels", {"kernel": kernels.RBF(0.5), "sample_weight": WEIGHTS})]
)
def test_printed_dual_is_the_dual_that_is_solved(model, heading, given):
    problem = MODELS[model](**given)
    objective, lines = program_under(heading, derive(problem, part="general"))
    declared, weights = problem.dual(), problem.sample_weight
    variables = multipliers_of(declared)
    data = {"n": 5, "S": weights.sum(), "s_": weights, "C": 0.3, "C_": 0.3 * weights, "nu": 0.5, "varepsilon": 0.2}
    data |= {"y_": getattr(problem, "y", None), "K": problem.kernel(problem.X), "G": problem.X @ problem.X.T}
    sums = [line.split("=", 2) for line in lines if line.startswith(r"\sum")]
    equalities = [c for c in declared.cvxpy.constraints if isinstance(c, Equality)]
    inequalities = [c for c in declared.cvxpy.constraints if not isinstance(c, Equality)]

    def letters():
        values = data | {name: variable.value for name, variable in variables.items()}
        nets = re.findall(r"(?m)^\\(\w+_)i = (.*)", "\n".join(lines))
        return values | {name: value_of(definition, values) for name, definition in nets}

    def misses():
        return [abs(value_of(f"{a}={b}", letters()) - value_of(right, letters())) for a, b, right in sums]

    rng = np.random.default_rng(0)
    for size in (0.05, 50):
        for variable in variables.values():
            variable.value = size * rng.uniform(0.1, 1, 5)
        assert value_of(objective, letters()) == pytest.approx(declared.cvxpy.objective.value, rel=1e-9)
        assert misses() == pytest.approx([float(c.violation()) for c in equalities])

    # Each printed bound is where the declaration's feasible set ends.
    bounds = [line.split(r"\le") for line in lines if re.search(r"\\[lg]e\b", line)]
    for variable, bound in zip(variables.values(), bounds, strict=True):
        cap = value_of(bound[2], data) * np.ones(5) if len(bound) == 3 else np.full(5, 1e6)
        for other in variables.values():
            other.value = np.zeros(5)
        for value, is_feasible in [(cap, True), *((cap * (1 + 0.01 * row), len(bound) < 3) for row in np.eye(5))]:
            variable.value = value
            assert all(c.value() for c in inequalities) == is_feasible

    declared.cvxpy.solve("CLARABEL")
    assert value_of(objective, letters()) == pytest.approx(solve(problem).objective, rel=1e-6)
    assert max(misses(), default=0) < 1e-6


@pytest.mark.parametrize("model", MODELS)
def test_every_model_has_a_checked_example_in_both_languages(model):
    problem = MODELS[model](sample_weight=[1, 0.5, 2, 0, 1])
    numerator, denominator = svmqp.solve_exactly(problem).objective.as_integer_ratio()
    optimum = rf"\frac{{{abs(numerator)}}}{{{denominator}}}" if denominator > 1 else str(abs(numerator))
    for language in ("en", "zh"):
        text = plain(derive(problem, language))
        assert text[text.rindex("P =") :].count(f"= {'-' * (numerator < 0)}{optimum} ") >= 2


@pytest.mark.parametrize("model", MODELS)
def test_every_model_falls_back_to_decimals(model):
    problem = MODELS[model](kernel=kernels.RBF(0.5))
    assert f"P = {solve(problem).objective:.6g}" in plain(derive(problem, part="example"))


def test_nu_regression_with_a_tube_of_no_width_still_spends_its_budget():
    text = plain(derive(svmqp.NuRegression([[0], [1], [2]], [0, 1, 2], C=10, nu=0.5), part="example"))
    assert r"\varepsilon = 0" in text
    assert re.search(r"\(\\alpha_i \+ \\alpha_i\^\{\*\}\) = [^=]* = 15 ", text)


def test_distance_and_margin_width():
    """With w = (3, 4) and b = 5, the point (2, 1) has f = 15. The nearest point of the hyperplane is (1/5, −7/5)."""
    derivation = derive(HardMargin(X, y), part="general")
    foot, distance = (line.replace(r"\lVert w \rVert", "N").replace("f(x)", "f") for line in formulas(derivation)[:2])
    letters = {"f": 15, "N": 5, "t": Fraction(3, 5)}
    assert exact(foot.split("=")[1], letters) == 0
    assert exact(foot.split("=")[-1], letters) == letters["t"]
    assert exact(re.sub(r"\\[lr]vert", "", distance.split("=")[1]), letters) == 3
    assert r"has width $\frac{2}{\lVert w \rVert}$" in str(derivation)


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        ("hard", [r"\ge 1", "= 1"]),
        ("hinge", [r"\ge 1", "= 1", r"\le 1"]),
        ("squared hinge", [r"\ge 1", r"= 1 - \frac{\alpha_i}{2 C}"]),
        ("SVDD", [r"\le R^2", "= R^2", r"\ge R^2"]),
        ("epsilon regression", [r"\le \varepsilon", r"= \varepsilon", r"\ge \varepsilon"] * 2),
    ],
)
def test_kkt_cases_place_the_point(model, rows):
    cases = derive(MODELS[model](), part="general").to_markdown().split("### The KKT cases")[1]
    assert re.findall(r"\$[^$|]*x_i[^$|]*? ((?:\\[lg]e|=) [^$|]*)\$ \|", cases) == rows


def test_soft_margin_has_the_whole_argument_in_order():
    text = plain(derive(SoftMargin(X, y), part="general")).replace("_{i=1}^{n}", "")
    for step in (
        "functional margin",
        "geometric margin",
        r"\min_{z} \; \max_{\lambda \ge 0}",
        "max–min",
        r"D(\lambda) \le L(z, \lambda) \le P(z)",
        r"$L$ is linear in $b$, $\xi_i$",
        r"$-\infty$",
        r"\sum \alpha_i y_i = 0",
        r"\alpha_i + \mu_i = C",
        r"w = \sum \alpha_i y_i x_i",
        r"\sum \alpha_i - \frac{1}{2} \sum \sum_{j=1}^{n} \alpha_i \alpha_j y_i y_j (x_i \cdot x_j)",
        r"0 \le \alpha_i \le C",
        "Slater",
        r"f(x) = \sum \alpha_i y_i K(x_i, x) + b",
    ):
        assert step in text
        text = text[text.index(step) :]


def test_equations_are_numbered_and_cited_by_number():
    derivation = derive(SoftMargin(X, y))
    text = derivation.to_markdown()
    numbers = re.findall(r"\\tag\{(\d+)\}", text)
    assert numbers == [str(k + 1) for k in range(text.count("$$") // 2)]
    assert re.findall(r"\\tag\{(\d+)\}", derivation.to_latex()) == numbers
    (lagrangian,) = re.findall(r"(?s)### The Lagrangian.*?\\tag\{(\d+)\}", text)
    assert f"collect the terms of ({lagrangian})" in text


def test_hard_margin_has_no_slack_and_no_upper_bound():
    text = derive(HardMargin(X, y), part="general").to_markdown()
    assert r"\alpha_i \ge 0" in text
    assert r"\alpha_i \le " not in text
    assert r"\xi" not in text


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize(
    ("model", "statements"),
    [
        ("nu", [r"0 < \nu \le 2 \min(n_+, n_-) / n"]),
        ("SVDD", [r"R^2 \ge 0", r"1 / \nu \ge 1", r"0 < \alpha_j < \frac{1}{\nu n}"]),
        ("epsilon regression", [r"\min_{w,\, b,\, \xi,\, \xi^{*}}", r"\max_{\alpha,\, \alpha^{*}}"]),
        ("quantile", [r"$\alpha_i^{(1)} \le \frac{9}{10} C$", r"$\alpha_i^{(2)} \le \frac{1}{10} C$"]),
    ],
)
def test_conditions_and_letters_are_stated_in_full(model, statements, language):
    text = plain(derive(MODELS[model](), language, part="general"))
    assert [each for each in statements if each not in text] == []


@pytest.mark.parametrize(("language", "assumption"), [("en", "Assume for now"), ("zh", "先设训练集线性可分")])
def test_separability_is_assumed_before_the_margin_is_scaled(language, assumption):
    text = plain(derive(HardMargin(X, y), language, part="general"))
    assert text.index(assumption) < text.index(r"1 / \lVert w \rVert")
    assert "这些等式" not in text and "these are conditions" not in text


@pytest.mark.parametrize("model", ["own loss", "quantile", "nu", "squared hinge"])
def test_no_python_name_is_printed(model):
    for kernel in (kernels.RBF(0.5), 2 * kernels.Linear() + kernels.Constant(1)):
        assert not re.search("`|<code>", str(derive(MODELS[model](kernel=kernel))))


def test_unbounded_interval_for_b_is_typeset():
    assert r"$(-\infty," in plain(derive(svmqp.OneClass(X, nu=1, kernel=kernels.RBF()), part="example"))
