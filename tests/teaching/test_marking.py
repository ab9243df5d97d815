"""Marking, on two problems whose answers and slips are worked by hand."""

import pickle
import re
from datetime import date
from decimal import Decimal
from fractions import Fraction as F
from unicodedata import normalize

import numpy as np
import pandas as pd
import pytest
import sympy as sp

from svmqp import HardMargin, InputError, SoftMargin, class_set, exercise, kernels, solve, solve_exactly
from svmqp.teaching.marking import read

# α = (1/4, 0, 1/4), w = (1/2, 1/2), b = −2. With no bounds the stationary point is (3/2, −1, 1/2).
HARD = HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
# α = (1/6, 1/6, 1/3), w = (0, 2/3), b = −1/3. With no cap, α = (1/4, 1/4, 1/2). Point 3 would give b = −1.
SOFT = SoftMargin([[-1, 2], [1, 2], [0, 0]], [1, 1, -1], C=1 / 3)


def mark(problem, language="en", **answer):
    return exercise(language=language, problem=problem).mark(**answer)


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
        "α* = [1/6; 1/6; C]ᵀ",
        "α₁=C/2、α₂ = 0.5C、α₃=c。",
        r"$\alpha = \left(\frac{1}{6},\ \frac{1}{6},\ \frac{1}{3}\right)^\top$",
        "1/6\n1/6\n1/3\n",
        "1/6, 1/6, 1/3,",
        "(1/6, 1/6, 1/3,)",
        "\u200b1/6,\u200b 1/6, 1/3\ufeff",
        "1/6 ≈ 0.17, 2/12=1/6, C₃ = 1/3",
    ],
    ids=str,
)
def test_right_answer_passes_however_it_is_written(alpha):
    marking = mark(SOFT, alpha=alpha, w=[0, ".67"], b="−1/3")
    assert marking.correct is True and marking and not marking.slips


def test_a_part_may_carry_its_name():
    assert mark(SOFT, w="w=(0,2/3)^T", b="b=-1/3").correct and mark(SOFT, w="0 2/3").correct


def test_mixed_number_is_not_read_as_one_fraction():
    problem = HardMargin([[1], [5]], [-1, 1])  # b = −3/2
    assert all(mark(problem, b=b).correct for b in ("-1½", "-1 1/2", r"-1\frac{1}{2}", -1.5, "—1.5", "b=-3/2=-1.5"))


def test_c_in_alpha_is_the_points_own_cap():
    """The caps are (1/10, 1/20, 1/10), and α = (1/10, 0, 1/10)."""
    problem = SoftMargin(HARD.X, HARD.y, C=0.05, sample_weight=[2, 1, 2])
    assert all(mark(problem, alpha=alpha) for alpha in ("C,0,C", "C1,0,C_3", "C₁ 0 C_{3}"))
    assert not mark(problem, alpha="2C,0,2C")
    for alpha in ("C2,0,C", "C11,0,C"):
        with pytest.raises(InputError, match="point 1"):
            mark(problem, alpha=alpha)


def test_only_a_digit_is_read_as_a_digit():
    others = [c for c in map(chr, range(0x20000)) if not c.isdecimal() and re.search(r"\d", normalize("NFKC", c))]
    assert {*"²₂②⒉½"} < {*others}
    for text in ("1¹⁄₂", *(form.format(c) for c in others for form in ("2/1{}", "{}3", "√{}", "1.{}", "1e-{}"))):
        with pytest.raises(InputError, match="not a number"):
            read(text, "b", 1)
    with pytest.raises(InputError, match="a list of 2"):
        mark(HARD, w="1½")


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
        (SOFT, {"alpha": " ", "b": float("nan")}, [("missing", None), ("missing", None)]),
        (SOFT, {"alpha": [0.17, 0.17, 0.33], "w": [0, 0.68]}, [("w_follows", None)]),
        (SOFT, {"w": [0, 0.67], "b": -0.34}, [("b_follows", 1)]),
        # α = 2 / ‖x₁ − x₂‖² = 2/45.
        (HardMargin([[0, 0], [3, 6]], [-1, 1]), {"alpha": "0.04, 0.04"}, [("rough", None)]),
        # w = (1/2, 1/2) and b = −1.
        (HardMargin([[0, 0], [2, 2]], [-1, 1]), {"w": [1, 1], "b": -2}, [("w_length", None), ("rescale", None)]),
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
        *(({"b": b}, "not a number") for b in ("1/0", "two", float("inf"), True, "1e999999999", "9e999")),
        *(({"b": b}, "not a number") for b in ("0,5", "w=2", "C", "1/4/2027", "1" * 10**6, "2(1/4)")),
        *(({"b": b}, "not a number") for b in ("-2=2", "1/3=0.5", "-2=", ",5")),
        ({"alpha": "0,25; 0; 0,25"}, "point 1"),
        ({"alpha": "0,25; 0"}, "give 3"),
        ({"alpha": "α2=0, α1=1/4, α3=1/4"}, "point 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else None,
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


def test_parts_left_out_are_named_and_earn_nothing():
    marking = mark(HARD, b=-2)
    assert marking.feedback == "Incomplete, but right so far\n- α is missing.\n- w is missing.\n- b is right."
    assert marking.score == 1 / 3


@pytest.mark.parametrize(
    ("alpha", "w", "b", "halves"),
    [
        ("1/4, 0, 1/4", "1/2, 1/2", -2, 6),
        ("1/4, 0, 1/4", "1/2, 1/2", 2, 4),
        ("0.3, 0, 0.3", "1/2, 1/2", -2, 5),
        ("1/2, 0, 1/2", "1, 1", -5, 2),
        ("1/4, 0, 1/4", "3, 3", -12, 3),
        ("0, 0, 0", "0, 0", 0, 0),
        ("1, 0, 0", "3, 3", -17, 0),
        ("1, 1, 0", "7, 6", -38, 0),
        (None, "0, 0", 1, 0),
        ("1/4, 0, 1/4", "1, 1", -5, 3),
    ],
)
def test_a_part_earns_half_if_it_is_rough_or_follows(alpha, w, b, halves):
    assert mark(HARD, alpha=alpha, w=w, b=b).score == halves / 6


def test_feedback_neither_repeats_a_number_nor_contrasts_it_with_itself():
    assert "Σᵢ αᵢ yᵢ = 1, but" in mark(HARD, alpha="1,0,0").feedback
    # Point 2 gives b = 1 − 0.003² × 222222.19.
    feedback = mark(HardMargin([[0], [0.003]], [-1, 1]), alpha="222222.24,222222.19").feedback
    assert "b = −0.9999997, but point 1 gives b = −1." in feedback


def test_every_optimal_alpha_passes_and_no_other():
    """On the corners of a 3 × 2 rectangle, the optimal α are (t, 2/9 − t, t, 2/9 − t) for 0 ≤ t ≤ 2/9."""
    task = exercise(problem=HardMargin([[0, 0], [0, 2], [3, 0], [3, 2]], ["no", "no", "yes", "yes"]))
    for t in F(1, 63) * np.array([-1, 0, 3, 7, 14, 15]):
        alpha = np.array([t, F(2, 9) - t] * 2)
        for written in (alpha, alpha.astype(float).round(3), [*alpha[:3], round(float(alpha[3]), 4)]):
            assert task.mark(alpha=written, w="2/3, 0", b=-1).correct == (0 <= t <= F(2, 9))
        assert not task.mark(alpha=alpha + F(1, 10**30)).correct
    # Each of these entries is in some optimal α, and Σαy = 0.
    assert not any(task.mark(alpha=alpha) for alpha in ("2/9, 0, 0, 2/9", "0.111, 0.112, 0.112, 0.111"))
    assert not task.mark(alpha="0.100, 0.124, 0.100, 0.124").correct


def test_every_optimal_b_passes_and_no_other():
    """α = (C, 0, C) and w = (1/5, 1/5). Point 2 needs b ≥ −2/5, and point 1 needs b ≤ −1/5."""
    task = exercise(problem=SoftMargin(HARD.X, HARD.y, C=0.1))
    for b in F(1, 30) * np.arange(-14, -3):
        assert task.mark(b=b).correct == task.mark(b=round(float(b), 2)).correct == (F(-2, 5) <= b <= F(-1, 5))


PAIR = [[0], [2]], [-1, 1]
XOR = np.array([[1, 1], [-1, -1], [1, -1], [-1, 1]])


@pytest.mark.parametrize(
    ("problem", "alpha", "w", "b"),
    [
        (HardMargin(XOR, [1, 1, -1, -1], kernels.Polynomial(2, 1, 1)), [F(1, 8)] * 4, None, 0),
        (HardMargin(np.eye(2), [1, -1], kernels.Precomputed()), [1, 1], None, 0),
        # The second point's cap is C, and the first is then free, so f(0) = −1.
        (SoftMargin(*PAIR, C=0.25, sample_weight=[3, 1]), [F(1, 4)] * 2, [F(1, 2)], -1),
        # D = 2α − 2α² − α²/2.
        (SoftMargin(*PAIR, loss="squared_hinge"), [F(2, 5)] * 2, [F(4, 5)], F(-4, 5)),
        (HardMargin([[-4], [2]], [-1, 1], intercept=False), [0, F(1, 4)], [F(1, 2)], 0),
        (HardMargin([[0, 0, 0], [0.1, 0.2, 0.2]], ["b", "a"], positive="a"), [F(200, 9)] * 2, "20/9 40/9 40/9", -1),
        (HardMargin([[0], [2e5]], [-1, 1]), [F(1, 2 * 10**10)] * 2, [F(1, 10**5)], -1),
    ],
    ids=["polynomial", "precomputed", "weights", "squared hinge", "no intercept", "decimals", "tiny alpha"],
)
def test_own_problem_is_marked_by_its_own_optimum(problem, alpha, w, b):
    task = exercise(problem=problem)
    alpha = np.array(alpha)
    assert task.mark(alpha, w, b).score == task.mark(alpha.astype(float), w, float(b)).score == 1
    assert not task.mark(b=b + F(1, 100)).correct
    for wrong in (0.0 * alpha, 1.2 * alpha, F(999, 1000) * alpha, alpha + F(1, 3) * np.eye(len(alpha), dtype=int)[0]):
        assert not task.mark(wrong, w, b + 1).correct and not task.mark(wrong).correct


def test_own_sheet_speaks_of_rounding_only_if_it_rounds():
    for x, is_rounded in ((1.234, False), (np.pi, True)):
        sheet = exercise(problem=HardMargin([[0.1], [x]], [-1, 1])).statement
        assert ("marks those that are rounded" in str(sheet)) == is_rounded


@pytest.fixture(scope="module")
def homework():
    return class_set(4, seed=1, margin="soft")


def right_answers(homework):
    rows = []
    for task in homework.exercises:
        exact = solve_exactly(task.problem)
        rows.append([task.number, ", ".join(map(str, exact.alpha)), ", ".join(map(str, exact.w)), str(exact.b)])
    return pd.DataFrame(rows, columns=["sheet", "alpha", "w", "b"], dtype=object)


def test_table_is_marked_row_for_row_whatever_its_headings(homework):
    table = right_answers(homework).assign(Name=[*"abcd"])[::-1]
    table["sheet"] = [4.0, " 03", "第２号", "Sheet 1"]
    marks = homework.mark(table.rename(columns={"sheet": " Sheet", "alpha": "α ", "w": "Ｗ", "b": "B"}))
    assert [*marks] == ["sheet", "Name", "correct", "score", "feedback"] and marks.index.equals(table.index)
    assert marks.sheet.tolist() == [4, 3, 2, 1] and marks.correct.all() and (marks.score == 1).all()
    assert homework.mark(right_answers(homework).set_index("sheet")).correct.all()
    assert homework.mark(table[:0]).empty


@pytest.mark.parametrize("part", ["alpha", "w", "b"])
def test_a_bad_cell_costs_its_part_and_no_more(homework, part):
    cells = [None, np.nan, pd.NA, "", "?", date(2027, 1, 4), "9e999999999", "1,5;2", 10**5000, "(" * 19_000, "1/0", {}]
    table = right_answers(homework).iloc[[0] * len(cells) + [1]].reset_index(drop=True)
    table[part] = pd.Series([*cells, table[part].iloc[-1]], dtype=object)
    marks = homework.mark(table)
    assert marks.score.tolist() == [2 / 3] * len(cells) + [1] and marks.correct.sum() == 1
    assert ["more than once" in text for text in marks.feedback] == [True] * len(cells) + [False]
    assert homework.mark(right_answers(homework).drop(columns=part)).score.tolist() == [2 / 3] * 4


def test_a_row_with_no_sheet_of_the_set_is_not_marked(homework):
    sheets = [0, 5, -1, 1.5, None, "one", True, 1]
    marks = homework.mark(right_answers(homework).iloc[[0] * 8].assign(sheet=sheets))
    assert marks.score.tolist() == [0] * 7 + [1] and marks.feedback[:7].str.startswith("Not marked").all()


@pytest.mark.parametrize("language", ["en", "zh"])
def test_an_unreadable_cell_is_quoted(language):
    table = pd.DataFrame({"sheet": ["第1题", "No. 1"], "b": ["2/5² $x$", "no idea " * 99]})
    short, long = class_set(1, 1, language).mark(table).feedback
    assert "2/5² $x$" in short and "no idea " * 5 + "…" in long and "no idea " * 6 not in long


@pytest.mark.parametrize("name", ["correct", "score", "feedback"])
def test_a_teachers_column_is_not_overwritten(homework, name):
    with pytest.raises(InputError, match=f"rename.*'{name}': 'my_{name}'"):
        homework.mark(right_answers(homework).assign(**{name: 7}))


def test_students_text_stays_text(homework):
    table = right_answers(homework).assign(name=["=1+1", "<script>", r"\input{x}", "@SUM(A1)"], b=r"<i>\input{x}")
    table.loc[0, "sheet"] = "=2+2"
    table.loc[1, "alpha"] = "-1, -1, -1e-9"
    marks = homework.mark(table)
    assert not re.search(r'(?m)(^|,)"?[=@]', marks.to_csv(index=False))
    assert not re.search("<script|<i>", marks.to_html() + marks._repr_html_())
    assert r"\input" not in marks.to_latex() and marks.to_latex().isascii()


@pytest.mark.parametrize("columns", [["alpha", "w"], ["sheet", "answer"], ["sheet", "b", "B"]])
def test_table_whose_columns_are_unclear_is_refused(homework, columns):
    with pytest.raises(InputError, match="one column each"):
        homework.mark(pd.DataFrame(1, [0], columns))
