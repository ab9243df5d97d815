"""What a student reads is true: each printed formula and table is evaluated and held against the mathematics."""

import re
from fractions import Fraction as F

import numpy as np
import pytest

from svmqp import SVDD, EpsilonRegression, HardMargin, SoftMargin, derive, exercise, kernels, smo_steps, solve_exactly
from tests.teaching.printed import exact, formulas, plain, tables

pytestmark = pytest.mark.parametrize("language", ["en", "zh"])

X, y = np.array([[3, 3], [4, 3], [1, 1], [3, 2]]), np.array([1, 1, -1, -1])
PAIRS = [(1, 2), (0, 1), (0, 3), (3, 2), (2, 1), (1, 0), (3, 1)]
RUNS = [
    (HardMargin(X, y), [np.inf] * 4),
    (SoftMargin(X, y, C=0.2), [F(1, 5)] * 4),
    (SoftMargin(X, y, C=0.2, sample_weight=[1, 2, 3, 4]), [F(k, 5) for k in (1, 2, 3, 4)]),
]


def is_arithmetic(tex):
    return not re.search("[a-zA-Z]", re.sub(r"\\(frac|left|right|cdot|max|min|infty)", "", tex))


def assert_sums_are_right(document):
    """Wherever numbers are set equal to numbers, they are."""
    cells = [cell for table in tables(document) for column in table.values() for cell in column]
    chains = [[side for side in line.split("=") if is_arithmetic(side)] for line in formulas(document) + cells]
    # A sum of vectors is checked with its coordinates, elsewhere.
    chains = [sides for sides in chains if len(sides) > 1 and "," not in sides[-1]]
    assert chains
    for sides in chains:
        assert len(set(map(exact, sides))) == 1, sides


@pytest.mark.parametrize(("problem", "caps"), RUNS, ids=["hard", "soft", "weighted"])
def test_smos_formulas_give_its_steps(problem, caps, language):
    run = smo_steps(problem, PAIRS, language)
    assert_sums_are_right(run)
    move, unlike, alike, follow, b_i, b_j = formulas(run)[4:10]
    printed = {name: [line.split("=")[-1] for line in formulas(run) if line.startswith(f"{name} =")] for name in "LH"}
    K, before, b = X @ X.T, [0] * 4, 0
    for count, step in enumerate(run.steps):
        i, j = step.pair
        letters = {"b": b, "C": caps[i], r"\eta": step.eta, r"\alpha_j^{\mathrm{new}}": step.alpha[j]}
        letters |= {"K_{ii}": K[i, i], "K_{ij}": K[i, j], "K_{jj}": K[j, j]}
        for name, k, error in zip("ij", step.pair, step.errors, strict=True):
            letters |= {f"y_{name}": y[k], f"E_{name}": error, f"C_{name}": caps[k], rf"\alpha_{name}": before[k]}
            letters[rf"\Delta\alpha_{name}"] = step.alpha[k] - before[k]

        _, unclipped, eta = re.split(r"=|,\s*\\qquad \\eta =", move)
        _, low, high = re.split("[LH] =", alike if y[i] == y[j] else unlike)
        general = [unclipped, eta, low, high, *(line.split("=")[1] for line in (follow, b_i, b_j))]
        expected = [step.unclipped, step.eta, step.low, step.high, step.alpha[i], *step.intercepts]
        assert [exact(formula, letters) for formula in general] == expected
        assert (exact(printed["L"][count]), exact(printed["H"][count])) == (step.low, step.high)
        before, b = step.alpha, step.b


def assert_columns(table, letters):
    """Each heading that is mathematics, at each row's letters, gives the number under it."""
    headings = [heading for heading in table if "_i" in heading]
    assert len(headings) >= 3
    for k in range(len(table["i"])):
        row = {letter: values[k] for letter, values in letters.items()}
        assert [exact(table[heading][k]) for heading in headings] == [exact(heading, row) for heading in headings]


@pytest.mark.parametrize(("seed", "margin", "points"), [(7, "hard", 3), (1, "soft", 3), (3, "soft", 5)])
def test_answer_keys_table_follows_from_its_multipliers(seed, margin, points, language):
    task = exercise(seed, language, margin=margin, points=points)
    key, problem = task.answer_key, task.problem
    assert_sums_are_right(key)
    check = tables(key)[-1]
    points, signs = problem.X.astype(int), problem.signs.astype(int)
    C = F(getattr(problem, "C", 10**6)).limit_denominator(100)
    alpha = np.array([F(exact(cell)) for cell in check[r"\alpha_i"]])
    scores = points @ (alpha * signs @ points)
    f = scores + (signs - scores)[(alpha > 0) & (alpha < C)][0]
    slack = np.maximum(1 - signs * f, 0)
    assert_columns(check, {r"\alpha_i": alpha, "y_i": signs, "f(x_i)": f, r"\xi_i": slack, r"\mu_i": C - alpha})
    assert (r"\mu_i" in check) == (margin == "soft")

    primal = alpha * signs @ scores / 2 + C * sum(slack)
    assert [exact(line.split("=")[-1]) for line in formulas(key)[-2:]] == [primal, primal]


@pytest.mark.parametrize(
    ("C", "places"),
    [
        # By symmetry b = 0. The margins are w and 3w, where w = 1 at C = 1, and w = 8C while every α is C.
        (1, {"en": ["on the margin", "outside the margin"], "zh": ["间隔边界上", "间隔边界外侧"]}),
        (0.01, {"en": ["inside the margin"] * 2, "zh": ["间隔边界与分离超平面之间"] * 2}),
    ],
)
def test_points_are_placed_in_words(C, places, language):
    check = tables(derive(SoftMargin([[1], [3], [-1], [-3]], [1, 1, -1, -1], C=C), language, part="example"))[-1]
    assert list(check.values())[-1] == tuple(places[language] * 2)


def test_regression_has_a_table_for_each_edge_of_its_tube(language):
    """Both targets are outside the tube, so β = (−C, C) and w = 2C = 1/2, and b = 0 by symmetry."""
    handout = derive(EpsilonRegression([[-1], [1]], [-2, 2], C=0.25, epsilon=0.5), language, part="example")
    assert_sums_are_right(handout)
    C, half = F(1, 4), F(1, 2)
    letters = {"y_i": [-2, 2], "f(x_i)": [-half, half], r"\varepsilon": [half, half]}
    letters |= {r"\alpha_i": [0, C], r"\xi_i": [0, 1], r"\mu_i": [C, 0]}
    letters |= {r"\alpha_i^{*}": [C, 0], r"\xi_i^{*}": [1, 0], r"\mu_i^{*}": [0, C]}
    for table in tables(handout)[-2:]:
        assert_columns(table, letters)


def test_regression_gives_the_interval_of_b(language):
    """With w = 1/2 both targets stay outside the tube while |b| ≤ 1. A ball at ν = 1 may shrink from R² = 1 on."""
    assert "[-1, 1]" in plain(derive(EpsilonRegression([[-1], [1]], [-2, 2], C=0.25, epsilon=0.5), language))
    assert r"(-\infty, 1]" in plain(derive(SVDD([[-1], [1]], nu=1), language))


def test_printed_kernel_gives_the_gram_matrix(language):
    kernel = 3 * (kernels.Polynomial(2, 0.5, 0) + kernels.Constant(2)) * kernels.Polynomial(1, 1, 4)
    text = str(derive(HardMargin([[1], [2]], [1, -1], kernel=kernel), language, part="example"))
    formula = re.search(r"\$K_\{ij\} = (.*?)\$", text)[1]
    assert exact(formula, {r"x_i \cdot x_j": 2}) == 3 * (1 + 2) * (2 + 4)


@pytest.mark.parametrize(("count", "decimals"), [(3, 3), (6, 3), (5, 17)])
def test_long_fractions_are_decimals_and_only_rounded_sums_say_so(count, decimals, language):
    signs = np.resize([1, -1], count)
    points = (np.random.default_rng(count).normal(size=(count, 2)) + signs[:, None] / 2).round(decimals)
    problem = SoftMargin(points, signs, C=7)
    for handout in (derive(problem, language, part="example"), smo_steps(problem, language=language, max_steps=3)):
        text = plain(handout)
        assert not re.search(r"\d{11}|\\frac\{\d{3}|\\ldots", text)
        rounded = 0
        for line in formulas(handout):
            line = re.sub(r"(\d+\.?\d*) \\times 10\^\{(-?\d+)\}", r"(\1*10^{\2})", line)
            parts = re.split(r"( =| \\approx)", re.sub(r"\d+\.\d+", lambda number: f"({F(number[0])})", line))
            for left, sign, right in zip(parts[::2], parts[1::2], parts[2::2], strict=False):
                if is_arithmetic(left + right) and "," not in right:
                    error = abs(exact(left) - exact(right))
                    assert error == 0 if sign == " =" else error < 1e-3, line
                    rounded += sign != " ="
        assert rounded
    # The steps are all there: f is written out, and its intercept is the exact one to six digits.
    b = float(solve_exactly(problem).b)
    assert rf"b \approx {b:.6g}$" in plain(derive(problem, language, part="example"))


def test_a_rounded_hyperplane_equals_zero(language):
    problem = HardMargin([[3.137, 3.219], [4.5, 3.7], [1.013, 0.871]], [1, 1, -1])
    text = plain(derive(problem, language, part="example"))
    assert re.search(r"f\(x\) &?\\approx[^=$]*= 0", text)
