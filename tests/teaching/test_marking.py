"""Marking, on two problems whose answers and slips are worked by hand."""

import pickle
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction as F

import numpy as np
import pytest
import sympy as sp

from svmqp import HardMargin, InputError, SoftMargin, exercise, solve, solve_exactly

# α = (1/4, 0, 1/4), w = (1/2, 1/2), b = −2. With no bounds the stationary point is (3/2, −1, 1/2).
HARD = HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
# α = (1/6, 1/6, 1/3), w = (0, 2/3), b = −1/3. With no cap, α = (1/4, 1/4, 1/2). Point 3 would give b = −1.
SOFT = SoftMargin([[-1, 2], [1, 2], [0, 0]], [1, 1, -1], C=1 / 3)


def mark(problem, language="en", **answer):
    return replace(exercise(7, language), problem=problem).mark(**answer)


@pytest.mark.parametrize(
    "alpha",
    [
        [F(1, 6), F(1, 6), F(1, 3)],
        ["1/6", " 2 / 12 ", "⅓"],
        [0.17, "0.167", 0.3333],
        np.array([1, 1, 2]) / 6,
        np.float32([1, 1, 2]) / 6,
        [sp.Rational(1, 6), Decimal("0.1667"), r"$\frac{1}{3}$"],
        "(1/6, 1/6, 1/3)",
        "1/6 1/6 1/3",
        "（１／６，1/6，3.33e-1）",
    ],
    ids=str,
)
def test_right_answer_passes_however_it_is_written(alpha):
    marking = mark(SOFT, alpha=alpha, w=[0, ".67"], b="−1/3")
    assert marking.correct is True and marking and not marking.slips


def test_mixed_number_is_not_read_as_one_fraction():
    problem = HardMargin([[1], [5]], [-1, 1])  # b = −3/2
    assert all(mark(problem, b=b).correct for b in ("-1½", "-1 1/2", r"-1\frac{1}{2}", -1.5))


@pytest.mark.parametrize(
    ("problem", "answer", "slips"),
    [
        (HARD, {"alpha": ["3/2", -1, "1/2"]}, [("negative", 2)]),
        (HARD, {"alpha": ["1/4", 0, "1/2"]}, [("balance", None)]),
        (HARD, {"alpha": [0.25, 0, -0.25]}, [("negative", 3), ("alpha_signed", None)]),
        (HARD, {"alpha": [-0.25, 0, -0.25]}, [("negative", 1), ("negative", 3), ("alpha_sign", None)]),
        (HARD, {"alpha": [0, "2/13", "2/13"]}, [("not_optimal", 1)]),
        (HARD, {"alpha": [0, 0, 0]}, [("not_optimal", 1)]),
        (
            HARD,
            {"alpha": [0.5, 0, 0.5], "w": [1, 1]},
            [("two_intercepts", 3), ("lost_half", None), ("w_follows", None)],
        ),
        (HARD, {"alpha": [0.25, 0, 0.25], "w": [1, 1]}, [("w_unsigned", None)]),
        (HARD, {"alpha": [0.25, 0, 0.25], "w": [1, 0]}, [("w_inconsistent", None)]),
        (HARD, {"w": [-0.5, -0.5], "b": 2}, [("w_sign", None), ("b_sign", None)]),
        (HARD, {"w": [1, 0], "b": "-2.5"}, [("wrong", None), ("b_inconsistent", 1)]),
        (HARD, {"w": [1, 1], "b": -5}, [("w_unsigned", None), ("b_follows", 1)]),
        (HARD, {"b": "-5/2"}, [("b_from_zero", 2)]),
        (SOFT, {"alpha": ["1/4", "1/4", "1/2"]}, [("above_cap", 3), ("lost_cap", None)]),
        (SOFT, {"alpha": [0.17, 0.17, 0.33], "w": [0, 0.67], "b": -1}, [("b_from_bounded", 3)]),
        (SOFT, {"alpha": [0.2, 0.2, 0.3]}, [("rough", None)]),
        (SOFT, {"b": -0.34}, [("rough", None)]),
        (SOFT, {"b": "-33/100"}, [("wrong", None)]),
        (SOFT, {"b": 0}, [("wrong", None)]),
    ],
)
def test_usual_slips_are_recognised(problem, answer, slips):
    for language in ("en", "zh"):
        marking = mark(problem, language, **answer)
        assert marking.correct is False and not marking
        assert [(slip.kind, slip.point) for slip in marking.slips] == slips
        assert "\\" not in marking.feedback


def test_feedback_has_the_sheets_numbering_and_the_students_figures():
    marking = mark(HARD, alpha=[1.5, -1, "3/4"], b=-2)
    assert "Point 2: α₂ = −1, but α ≥ 0." in str(marking)
    assert "1.5 − 1 − 3/4 = −0.25" in marking.feedback
    assert r"$\alpha_{2} = -1$" in marking._repr_markdown_()
    assert "1/4" not in marking.feedback
    assert pickle.loads(pickle.dumps(marking)) == marking


@pytest.mark.parametrize("kernel", ["linear", "polynomial"])
@pytest.mark.parametrize("seed", range(4))
def test_only_the_optimum_is_correct(seed, kernel):
    task = exercise(seed, margin=["hard", "soft"][seed % 2], points=4, kernel=kernel)
    exact, solution, rng = solve_exactly(task.problem), solve(task.problem), np.random.default_rng(seed)
    assert task.mark(alpha=exact.alpha, b=exact.b).correct
    assert task.mark(alpha=solution.alpha, b=solution.b).correct
    assert task.mark(alpha=solution.alpha.round(2), b=round(solution.b, 2)).correct
    for change in rng.integers(-2, 3, (10, 4)):
        assert task.mark(alpha=exact.alpha + change * F(1, 10), b=exact.b).correct == (not change.any())


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ({}, "nothing to mark"),
        ({"alpha": [1, 1]}, "give 3"),
        ({"alpha": {1: 0, 2: 0, 3: 0}}, "a list of 3"),
        ({"alpha": [1, "0,25", 1]}, "point 2"),
        ({"alpha": [1, None, 1]}, "point 2"),
        ({"w": 1}, "a list of 2"),
        *(({"b": b}, "not a number") for b in ("1/0", "", "two", float("nan"), float("inf"), True, "1e999999999")),
    ],
)
def test_unreadable_answer_names_the_entry(answer, message):
    with pytest.raises(InputError, match=message):
        mark(HARD, **answer)


def test_w_is_not_marked_under_a_polynomial_kernel():
    with pytest.raises(InputError, match="feature space"):
        exercise(1, kernel="polynomial").mark(w=[1, 1])


def test_alpha_is_asked_for_only_if_it_was_not_handed_in():
    homework = exercise(seed=7)
    assert "Hand in α" in homework.mark(b=77).feedback
    feedback = homework.mark(alpha=[0, 0, 0], b=77).feedback
    assert "b = 77 is not right" in feedback and "Hand in α" not in feedback
