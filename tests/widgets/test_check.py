from fractions import Fraction

import pytest

from svmqp.widgets import check


@pytest.mark.parametrize(
    ("right", "wrong", "expected"),
    [
        ("1/3", 0.3, 1 / 3),
        (0.333, -0.333, Fraction(1, 3)),
        (["−1/2", 0], [-0.5, 0.001], [-0.5, 1e-17]),
        (2.5e-11, 0, 2.5e-11),
        ([2, 0], [0], {0, 2}),
        (" Free", "zero", "free"),
        (3, 4, lambda answer: answer % 2 == 1),
        (1, "one", 1),
        ("√2", "√3", 2**0.5),
        ("2*sqrt(2)/3", "9e999999999", 8**0.5 / 3),
        ("w = (0, -2/3)^T", [None, 1], [0, -2 / 3]),
        ("1/4", "1/5", lambda C: 4 * C == 1),
        (["1/4", 0], "1/4", lambda alpha: alpha[0] + alpha[1] == 0.25),
        ("（1/4，0）", "a quarter", lambda alpha: sum(alpha) == 0.25),
        ("free", "zero", lambda word: word == "free"),
        ([1, 1], 1, [1, 1]),
    ],
)
def test_right_answers_pass_and_wrong_ones_do_not(right, wrong, expected):
    assert check(right, expected).correct
    assert not check(wrong, expected).correct and not check(..., expected).correct


def test_a_wrong_answer_gets_the_hint_and_not_the_answer():
    assert repr(check(1, 17, "Count again.")) == "✗ Not yet. Count again."
