import shutil
import subprocess

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

from svmqp import InputError, dualize
from svmqp.duality.letters import Letters
from svmqp.duality.notation import LATEX, TEXT
from svmqp.duality.printing import Printer
from tests.duality.literature import LITERATURE, NAMES
from tests.duality.reader import Reader

rng = np.random.default_rng(0)
X = rng.normal(size=(7, 3))
y = np.array([1.0, -1, -1, 1, 1, -1, 1])
s = rng.uniform(1, 2, 7)
mask = np.array([0, 1, 1, 1, 0, 1, 1], bool)
w, b, a = cp.Variable(3, name="w"), cp.Variable(name="b"), cp.Variable(7, name="alpha")
W, A = cp.Variable((3, 2), name="W"), cp.Variable((7, 2), name="A")
C = cp.Parameter(name="C", nonneg=True, value=1.5)
GIVEN = {"X": X, "y": y, "s": s}


def printer(*parts, notation=TEXT, names=GIVEN):
    return Printer(Letters(names, parts), notation)


def scatter(*parts):
    for variable in (variable for part in parts for variable in part.variables()):
        value = rng.uniform(0.2, 0.3, variable.shape)
        variable.save_value(value @ value.T if variable.is_symmetric() and variable.ndim == 2 else value)


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        (cp.sum(a) - cp.sum_squares(X.T @ cp.multiply(y, a)) / 2, "Σᵢ αᵢ − ½‖Σᵢ αᵢyᵢxᵢ‖²"),
        (cp.multiply(y, X @ w + b), "yᵢ(⟨xᵢ, w⟩ + b)"),
        (np.diag(y) @ (X @ w), "yᵢ⟨xᵢ, w⟩"),
        ((y[:, None] * X).T @ a, "Σᵢ αᵢyᵢxᵢ"),
        (sparse.csr_array(X).T @ a, "Σᵢ αᵢxᵢ"),
        (-y @ a, "−Σᵢ αᵢyᵢ"),
        ((1 / s) @ cp.square(a), "Σᵢ αᵢ²/sᵢ"),
        ((3 * s) @ a, "3 Σᵢ αᵢsᵢ"),
        (cp.sum_squares(a) / (4 * C), "Σᵢ αᵢ²/(4C)"),
        (y[mask] @ (X[mask] @ w), "Σ_{i∈I} yᵢ⟨xᵢ, w⟩"),
        (cp.sum(a[y > 0]), "Σ_{i∈I₊} αᵢ"),
        ((X**2).sum(1) @ a, "Σᵢ αᵢ‖xᵢ‖²"),
        (cp.sum(a + b), "Σᵢ (αᵢ + b)"),
        (cp.sum(cp.promote(b, (7,))), "7b"),
        (cp.norm(w - b), "‖w − b𝟏‖"),
        (cp.sum(a) ** 2, "(Σᵢ αᵢ)²"),
        (a[6], "α₆"),
        (X[4] @ w, "⟨x₄, w⟩"),
    ],
)
def test_an_expression_reads_as_in_a_textbook(expression, text):
    assert printer(expression).expression(expression) == text


def awkward():
    f = X @ w + b
    yield cp.sum_squares(cp.Variable((2, 3, 2), name="T") + b)
    yield from (cp.sum(a) * cp.sum(w), -(b - cp.sum(a)), 1 / (C * b), b / (C / 3), (b / C) ** 2, (-b) ** 2, (b**2) ** 3)
    yield from (cp.sum(cp.entr(a) - cp.rel_entr(C - a, C) + cp.kl_div(a, s)), cp.sum(cp.sqrt(a) + a**1.5 + a**-2))
    yield from (cp.norm(cp.multiply(y, X @ w)), cp.norm(cp.multiply(s, a) / (2 * s + 1), 3), cp.norm_inf(X.T @ a))
    yield from (cp.normNuc(X.T @ cp.multiply(y[:, None], A)), cp.sigma_max(cp.outer(w, a) + X.T), cp.norm(W, "fro"))
    yield from (cp.sum(cp.norm(W, 2, axis=0)), cp.norm(cp.norm(W, 1, axis=1)), cp.max(cp.sum(A, axis=1, keepdims=True)))
    yield from (cp.sum(cp.log_sum_exp(X @ W, axis=1)), cp.sum(cp.max(A, axis=0)), cp.sum_squares(A.T @ X), cp.max(f))
    yield from (cp.sum(A[np.arange(7), mask.astype(int)]), cp.sum(a[[0, 0, 2]]), cp.norm1(cp.diff(a)), W[1, 0], f[2])
    yield from (cp.sum_squares(a[mask][1:3]), a[mask] @ a[2:], cp.sum(cp.multiply(a[:, None], A)), cp.sum(A[1:4, 1]))
    yield from (cp.quad_form(w, X.T @ X), cp.quad_over_lin(a, cp.sum(a)), cp.trace(W.T @ W), cp.sum(s @ A), a @ X @ w)
    yield from (cp.sum_squares(cp.hstack([w, b])), cp.sum(cp.huber(f, 0.1)), cp.mean(cp.abs(f)), 1e-7 * b + 2e9 * a[0])
    yield from (
        cp.norm(X.T @ np.diag(y) @ a),
        X.mean(0) @ w,
        (X.T @ s) @ w,
        cp.sum(X[y > 0] @ w) - cp.sum(X[y < 0] @ w),
    )


@pytest.mark.parametrize("names", [GIVEN, None])
def test_the_text_of_an_expression_has_its_value(names):
    for expression in awkward():
        scatter(expression)
        page = printer(expression, names=names)
        text = page.expression(expression)
        assert Reader(page.letters).value(text) == pytest.approx(expression.value, rel=1e-5), text


def random_array(rng, shape, depth):
    """An expression of this shape, whose axes have the lengths of the rows, the features or the classes."""
    leaves = {(): [b, C, cp.Constant(-2), cp.Constant(1 / 3)], (7,): [a, y, s], (3,): [w], (2,): [W[0], A[3]]}
    leaves |= {(7, 3): [X], (3, 2): [W], (7, 2): [A], (5,): [a[mask], s[mask], a[2:]], (5, 3): [X[mask]]}

    def part(shape=shape):
        return random_array(rng, shape, depth - 1)

    def wide():
        return [(7,), (3,), (5,), (7, 2), (3, 2)][rng.integers(5)]

    if depth <= 0:
        known = leaves.get(shape) or [part(shape[1:]) + rng.normal(size=shape)]
        return cp.Expression.cast_to_const(known[rng.integers(len(known))])
    k = int(rng.choice([7, 3, 2, 5]))
    rules = [
        lambda: part() + part(),
        lambda: part() - part(()),
        lambda: -part(),
        lambda: cp.multiply(part(), part()),
        lambda: cp.multiply(part(()), part()),
        lambda: part() / (cp.square(part()) + 1),
        lambda: cp.square(part() / cp.exp(a[0] + part() / 9)),
        lambda: cp.pos(part()),
        lambda: part((*shape[:1], k)) @ part((k, *shape[1:])),
    ]
    if not shape:
        reductions = [cp.sum, cp.max, cp.sum_squares, cp.norm1, cp.norm_inf, cp.log_sum_exp]
        rules += [lambda f=f: f(part(wide())) for f in reductions] + [lambda: part((7,))[3]]
    elif len(shape) == 1:
        rules += [lambda f=f: f(part((*shape, k)), axis=1) for f in (cp.sum, cp.max, cp.norm)]
        rules += [lambda: part((k,)) @ part((k, *shape))] + [lambda: part((7,))[mask]] * (shape == (5,))
    else:
        rules += [lambda: part(shape[::-1]).T, lambda: cp.multiply(part(shape[:1])[:, None], part())]
    return rules[rng.integers(len(rules))]()


@pytest.mark.filterwarnings("ignore")
def test_the_text_of_a_random_expression_has_its_value(seeds=range(60)):
    for seed in seeds:
        expression = random_array(np.random.default_rng(seed), (), 3)
        scatter(expression)
        page = printer(X @ w, expression)
        text = page.expression(expression)
        assert Reader(page.letters).value(text) == pytest.approx(expression.value, rel=1e-4, abs=1e-6), text


def assert_says(page, problem):
    """The printed objective and each printed constraint have the values of the problem's own."""
    text = page.expression(problem.objective.expr)
    assert Reader(page.letters).value(text) == pytest.approx(problem.objective.value, rel=1e-5, nan_ok=True), text
    for constraint in problem.constraints:
        if isinstance(constraint, cp.constraints.Inequality | cp.constraints.Equality):
            text = page.constraint(constraint)
            excess = np.ravel([left - right for left, right in Reader(page.letters).sides(text)]) * (
                -1 if "≥" in text else 1
            )
            assert np.union1d(excess.round(4), 0) == pytest.approx(
                np.union1d(constraint.expr.value.round(4), 0), abs=2e-4
            ), text


@pytest.mark.parametrize("source", LITERATURE)
def test_a_printed_primal_and_dual_say_what_the_problems_do(source):
    primal = LITERATURE[source][0]()
    for problem in (primal, dualize(primal, NAMES).cvxpy):
        scatter(problem)
        assert_says(printer(primal, problem, names=NAMES), problem)


def test_two_bounds_share_a_line():
    constraints = [a >= 0, y @ a == 0, a <= C]
    assert printer(constraints).constraints(constraints) == ["0 ≤ αᵢ ≤ C  for all i", "Σᵢ αᵢyᵢ = 0"]


def test_attributes_are_constraints():
    problem = cp.Problem(
        cp.Minimize(cp.sum(cp.Variable(2, name="u", bounds=[0, 3])) + cp.Variable(name="v", nonneg=True))
    )
    assert [line for _, line in printer(problem).rows(problem)[1:]] == ["0 ≤ uᵢ ≤ 3  for all i", "v ≥ 0"]


@pytest.mark.parametrize(
    ("name", "text", "latex"),
    [
        ("xi_star", "ξ*", r"\xi^{*}"),
        ("w_1", "w₁", "w_{1}"),
        ("C_plus", "C⁺", "C^{+}"),
        ("slack", "slack", r"\mathrm{slack}"),
        ("my_cost$%", "my_cost$%", r"\mathrm{my\_cost\$\%}"),
    ],
)
def test_a_name_gives_its_letter(name, text, latex):
    variable = cp.Variable(name=name)
    assert [printer(variable, notation=each).symbol(variable) for each in (TEXT, LATEX)] == [text, latex]


def test_different_things_never_share_a_letter():
    total = b + cp.Variable(name="b") + cp.Variable() + cp.Variable(name="u")
    assert printer(total).expression(total) == "b + b′ + v + u"


def test_an_unnamed_array_gets_a_letter_and_its_shape():
    total = cp.sum(X @ w)
    page = printer(total, names=None)
    assert page.expression(total) == "Σᵢ ⟨aᵢ, w⟩"
    assert page.legend() == ["A is given, with 7 × 3 entries", "aᵢ is row i of A"]


def test_an_array_that_differs_in_one_entry_is_not_taken_for_a_named_one():
    other = X.copy()
    other[3, 1] += 1e-9
    assert "x" not in printer(other @ w).expression(other @ w)


@pytest.mark.parametrize(
    ("names", "words"),
    [([X], "must be a dict"), ({3: X}, "each key"), ({"C": 2.0}, "cp.Parameter"), ({"X": "data"}, "array of numbers")],
)
def test_bad_names_are_refused(names, words):
    with pytest.raises(InputError, match=words):
        Letters(names, w)


def compile_latex(folder, body):
    source = rf"\documentclass{{article}}\usepackage{{amsmath,amssymb}}\begin{{document}}{body}\end{{document}}"
    (folder / "page.tex").write_text(source, encoding="ascii")
    run = subprocess.run(["pdflatex", "-halt-on-error", "page"], cwd=folder, input="", capture_output=True, text=True)
    assert not run.returncode, run.stdout[-1500:]
    return run.stdout


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs TeX")
def test_any_name_and_any_expression_compiles(tmp_path):
    names = [
        "a_b_c",
        "$",
        "50%",
        r"\end{document}",
        "<b>",
        "权重",
        "größe",
        "x^2",
        "{",
        "#1",
        "~&",
        "a'",
        "'",
        "λ_é",
        "_",
    ]
    odd = [cp.sum_squares(cp.Variable(2, name=name)) + cp.Variable(name=name) ** 2 for name in names]
    pages = ((printer(e, notation=LATEX), e) for e in [*awkward(), *odd])
    compile_latex(tmp_path, "\n".join(rf"\[{page.expression(e)}\]" for page, e in pages))
