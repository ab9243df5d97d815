"""Worked examples, against hand calculations."""

import re
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
import scipy.sparse

from svmqp import (
    SVDD,
    HardMargin,
    InputError,
    NotSeparableError,
    SoftMargin,
    SvmqpError,
    derive,
    kernels,
    solve_exactly,
)
from svmqp.teaching.handout import Handout
from svmqp.teaching.worked.cases import list_cases
from svmqp.teaching.worked.check import Evaluation, kkt_check
from svmqp.teaching.worked.example import Example, Sample, Trial
from svmqp.teaching.worked.guesses import list_guesses
from tests.teaching import printed

THREE = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]
XOR = [[1, -1], [-1, 1], [1, 1], [-1, -1]], [1, 1, -1, -1]


def plain(problem, language="en"):
    return printed.plain(derive(problem, language, part="example"))


@pytest.mark.parametrize("language", ["en", "zh"])
def test_three_points_follow_the_hand_calculation_in_order(language):
    text = plain(HardMargin(*THREE), language)
    for step in (
        r"18 21 6 \ 21 25 7 \ 6 7 2",
        r"\alpha_{3} = \alpha_{1} + \alpha_{2}",
        r"4 \alpha_{1}^{2} + \frac{13}{2} \alpha_{2}^{2} + 10 \alpha_{1} \alpha_{2}"
        r" - 2 \alpha_{1} - 2 \alpha_{2}",
        r"(\frac{3}{2}, -1)",
        r"\alpha_{2} \ge 0",
        r"s = -\frac{2}{13}",
        r"s = -\frac{1}{4}",
        r"\alpha = (\frac{1}{4}, 0, \frac{1}{4})",
        r"= (\frac{1}{2}, \frac{1}{2})",
        "1 - 3 = -2",
        "-1 - 1 = -2",
        r"\frac{1}{2} x^{(1)} + \frac{1}{2} x^{(2)} - 2 = 0",
        r"2 \sqrt{2}",
        r"\frac{1}{2} - \frac{1}{4} = \frac{1}{4}",
    ):
        assert step in text
        text = text[text.index(step) + len(step) :]


@pytest.mark.parametrize(
    ("problem", "expected"),
    [
        (SoftMargin(*THREE, C=0.125), [r"[-\frac{3}{4}, -\frac{1}{2}]", r"b = -\frac{5}{8}"]),
        (SoftMargin(*THREE, C=0.25), ["leave only $b = -2$", "upper bound with no slack"]),
        (SoftMargin(*THREE, C=0.1), [r"C = \frac{1}{10}", r"\alpha = (\frac{1}{10}, 0, \frac{1}{10})"]),
        (HardMargin(*XOR, kernel=kernels.Polynomial(2, coef0=1)), ["= -x^{(1)} x^{(2)}", r"(\frac{1}{8}, "]),
        (HardMargin([[1, 1], [1, -1], [-1, 1], [-1, -1]], [1, 1, -1, -1]), ["not unique"]),
        (HardMargin([[0], [2], [3]], [-1, 1, 1]), ["has no solution", "f(x) = x - 1 = 0"]),
        (
            HardMargin([[1, 0], [1, 1], [-1, 0]], [1, 1, -1]),
            ["Point 2 shows that a point can lie on the margin"],
        ),
        (SoftMargin([[2, 5], [2, 5]], [1, -1], C=3), ["there is no hyperplane", "[-1, 1]"]),
        # By symmetry b = 0, and w minimises w²/2 + 2(1 − w)².
        (SoftMargin([[1], [-1]], [1, -1], loss="squared_hinge"), [r"f(x) = \frac{4}{5} x = 0"]),
        (
            SoftMargin([[3, 3], [0, 0], [4, 3], [1, 1]], [1, 1, 1, -1], sample_weight=[1, 0, 2, 1]),
            ["left out: 2.", r"\alpha_{4} = \alpha_{1} + \alpha_{3}", "b = -2"],
        ),
        (
            HardMargin([[18, 21, 6], [21, 25, 7], [6, 7, 2]], THREE[1], kernel=kernels.Precomputed()),
            ["b = -2"],
        ),
        (SoftMargin([[0], [1]], [-1, 1], C=1 / 3), [r"C = \frac{1}{3}", r"\alpha = (\frac{1}{3}, \frac{1}{3})"]),
        (HardMargin(*THREE, kernel=2 * kernels.Linear()), [r"\alpha = (\frac{1}{8}, 0, \frac{1}{8})", "b = -2"]),
        (HardMargin(scipy.sparse.csr_array(THREE[0]), THREE[1]), ["b = -2"]),
        (HardMargin([[Fraction(1, 3)], [0]], [1, -1]), ["f(x) = 6 x - 1 = 0"]),
    ],
)
def test_special_situations_are_worked_and_named(problem, expected):
    text = plain(problem)
    for fragment in expected:
        assert fragment in text


def test_wrong_guess_is_shown_and_repaired():
    # Points 1 and 3 alone give w = (0, 1) and b = −1, which leaves point 2 on the boundary.
    text = plain(HardMargin([[0, 2], [4, 1], [0, 0], [1, 5], [-1, -2]], [1, 1, -1, 1, -1]))
    assert "The boundary cases" not in text
    for step in (
        "Guess 1",
        "unknowns: 1, 3.",
        r"(\alpha_{1}, \alpha_{3}, b) = (\frac{1}{2}, \frac{1}{2}, -1)",
        "Point 2: $y_{2} f(x_{2}) = 0$",
        "Guess 2",
        "unknowns: 1, 2, 3.",
        r"\alpha = (\frac{15}{32}, \frac{1}{16}, \frac{17}{32}, 0, 0)",
        r"= (\frac{1}{4}, 1)",
    ):
        assert step in text
        text = text[text.index(step) :]


def test_points_that_are_repaired_alike_share_a_sentence():
    # Points 1 and 2 alone give w = (0, 1, 0) and b = −1, which leaves points 3 and 4 inside the margin.
    problem = HardMargin([[0, 2, 0], [0, 0, 0], [4, 1, 0], [0, 1, 4]], [1, -1, 1, 1])
    assert r"改设 $\alpha_{3}$、$\alpha_{4}$ 为未知数" in plain(problem, "zh")


def test_rounding_is_mentioned_only_where_there_is_some():
    # Both multipliers are C, so w = 0.25 and every number is a short decimal.
    text = plain(SoftMargin([[1.001], [1.251]], [-1, 1]))
    assert "$1.001$" in text and r"\approx" not in text
    assert "marks those that are rounded" in plain(HardMargin([[1.001], [1.252]], [-1, 1]))


def test_wide_gram_matrix_is_printed_in_parts():
    X = np.arange(1, 9) * 1001 / 1000
    parts = printed.tables(derive(HardMargin(X[:, None], X > 4), part="example"))[1:3]
    columns = [column for part in parts for name, column in part.items() if name != "i"]
    assert np.array(columns, float) == pytest.approx(np.outer(X, X), rel=1e-12)


@pytest.mark.parametrize("seed", range(30))
def test_guesses_mend_what_failed_and_end_at_the_optimum(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(4, 6)
    labels, loss = [1, -1, *rng.choice([1, -1], count - 2)], "hinge" if seed % 5 else "squared_hinge"
    problem = SoftMargin(rng.integers(0, 5, (count, 2)), labels, C=rng.choice([1 / 3, 1, 5]), loss=loss)
    guesses = list_guesses(Example(problem))
    for wrong, repaired in pairwise(guesses):
        assert any(wrong.categories[v.k] != repaired.categories[v.k] for v in wrong.trial.violations)
    assert -guesses[-1].trial.example.objective(guesses[-1].trial.alpha) == solve_exactly(problem).objective
    assert plain(problem).count("The guess fails") == len(guesses) - 1


def test_long_chain_of_guesses_is_skipped_and_the_handout_says_so():
    rng = np.random.default_rng(0)
    text = plain(SoftMargin(rng.integers(0, 20, (30, 2)), np.arange(30) % 2))
    assert "which the exact solver supplies" in text and "the guess is right" in text


def test_figure_has_the_boundary_where_the_answer_puts_it():
    _, figure = printed.figures(derive(HardMargin(*THREE), part="example"))
    rings = [(float(e.get("cx")), float(e.get("cy"))) for e in figure if e.get("r") and e.get("fill") == "none"]
    (boundary,) = [e for e in figure if e.get("stroke-width") == "1.1"]
    ends = np.array([place.split(",") for place in boundary.get("points").split()], float)
    distances = np.linalg.norm(ends[:, None] - rings, axis=2)
    assert len(rings) == 2 and distances[:, 0] == pytest.approx(distances[:, 1], abs=0.3)


@pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.Polynomial(1, 1, 1)], ids=repr)
def test_smallest_ball_is_drawn_through_its_support_vectors(kernel):
    problem = SVDD([[10, 10], [16, 18], [13, 13], [15, 12]], nu=0.1, kernel=kernel)
    (figure,) = printed.figures(derive(problem, part="example"))
    ends = np.array([(e.get("cx"), e.get("cy")) for e in figure if e.get("r") and e.get("fill") == "none"], float)
    arcs = " ".join(e.get("points") for e in figure if e.get("stroke-width") == "1.1")
    circle = np.array([place.split(",") for place in arcs.split()], float)
    assert np.hypot(*(circle - ends.mean(axis=0)).T) == pytest.approx(np.hypot(*(ends[0] - ends[1])) / 2, abs=0.3)


@pytest.mark.parametrize("language", ["en", "zh"])
def test_named_positive_class_sets_the_signs(language):
    labels = ["正例", "正例", "负例"]
    named, by_order = (plain(HardMargin(THREE[0], labels, positive=p), language) for p in ("正例", None))
    assert named.index("`正例`") < named.index("$y = +1$") < named.index("`负例`")
    assert "$b = -2$" in named and "$b = 2$" in by_order


@pytest.mark.parametrize("seed", range(15))
def test_listing_cases_finds_the_optimum_of_the_exact_solver(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(2, 4)
    problem = SoftMargin(
        rng.integers(-2, 3, (count, rng.integers(1, 3))),
        [1, -1, *rng.choice([1, -1], count - 2)],
        C=rng.choice([0.1, 0.5, 10]),
        kernel=[kernels.Linear(), kernels.Polynomial(2, 0.5, 1)][seed % 2],
        sample_weight=rng.integers(1, 3, count),
        loss="hinge" if seed % 5 else "squared_hinge",
    )
    example, exact = Example(problem), solve_exactly(problem)
    optimum = Trial(example, min((c.point for c in list_cases(example) if c.is_feasible), key=example.objective))
    assert exact.objective == -example.objective(optimum.alpha)
    assert optimum.b_interval == tuple(exact.b_interval)
    assert "KKT check" in plain(problem)


def test_check_rejects_multipliers_that_are_feasible_but_not_optimal():
    sample = Sample(HardMargin(*THREE))
    at = Evaluation(sample, solve_exactly(sample.problem), np.array([0, 1, -1]) * Fraction(2, 13))
    with pytest.raises(SvmqpError, match="fails its own KKT check"):
        kkt_check(Handout("en"), sample, at, alpha_is_unique=True)


def test_rbf_gives_the_reason_and_decimals():
    # Two points at distance 1 have α = 1 / (1 − exp(−γ)).
    text = plain(HardMargin([[0], [1]], [-1, 1], kernel=kernels.RBF(1.0)))
    assert "not known as rational" in text and "error in $w$, at most" in text
    assert f"{1 / (1 - np.exp(-1)):.6g}" in text


@pytest.mark.parametrize(
    ("shape", "degree", "reason"), [((80, 2), 1, "80 points"), ((4, 40), 1, "40 features"), ((5, 3), 4, "100 digits")]
)
def test_too_much_for_fractions_says_why(shape, degree, reason):
    X = np.random.default_rng(0).normal(size=shape)
    text = derive(SoftMargin(X, np.arange(len(X)) % 2, kernel=kernels.Polynomial(degree))).to_markdown()
    assert reason in text
    assert "The Lagrangian" in text
    assert "duality gap" in text


def test_matrix_that_is_semidefinite_only_to_rounding_is_shown_in_decimals():
    X = np.random.default_rng(1).normal(size=(8, 1))
    assert "not worked in fractions" in plain(SoftMargin(X @ X.T, np.arange(8) % 2, kernel=kernels.Precomputed()))


def test_parts_can_be_asked_for_alone():
    problem = HardMargin(*THREE)
    both, general, example = (
        re.findall("(?m)^##.*", str(derive(problem, part=part))) for part in ("both", "general", "example")
    )
    assert general and example and both == general + example


def test_non_separable_data_raises_unless_only_the_argument_is_asked_for():
    with pytest.raises(NotSeparableError):
        derive(HardMargin(*XOR))
    assert "unbounded" in derive(HardMargin(*XOR), part="general").to_markdown()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"problem": THREE[0]}, "not list"),
        ({"language": "fr"}, "'en', 'zh'"),
        ({"part": "proof"}, "'general', 'example'"),
    ],
)
def test_bad_input_names_the_remedy(arguments, message):
    with pytest.raises(InputError, match=message):
        derive(**{"problem": HardMargin(*THREE)} | arguments)
