"""`check`: the last line of an exercise that marks itself."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from svmqp.errors import InputError
from svmqp.inputs import Data, Floats

# An answer rounded to three significant digits is off by at most this share.
THREE_DIGITS = 5e-3
# A solver's zero is this small beside the largest expected value.
ZERO = 1e-9


@dataclass(frozen=True, repr=False)
class Verdict:
    correct: bool
    text: str

    def __bool__(self) -> bool:
        return self.correct

    def __repr__(self) -> str:
        return self.text


def check(answer: Data, expected: Data, hint: str = "", *, tolerance: float = THREE_DIGITS) -> object:
    """Say whether an answer in a notebook is right, without giving the right one away.

    Parameters
    ----------
    answer
        The reader's answer. `...` and None mean no answer yet. A number may be text, such as "1/4", "√2" or "2√2/3",
        and so may a vector, such as "(0, -2/3)". Text is read, and never evaluated.
    expected
        A number, an array, a word, a set, or a function that judges the answer. The function gets floats in place of
        text that holds numbers. It returns a bool, or a report that is true when the answer is right. If it raises, the
        answer is wrong, and the verdict quotes the error.
    hint
        What to say after a wrong answer.
    tolerance
        The relative error allowed in each number. The default admits three significant digits.

    Returns
    -------
    object
        A verdict that prints itself and is true if the answer is right, or else the function's own report.

    Examples
    --------
    >>> from svmqp.widgets import check
    >>> check("1/3", 0.3333333), check(0.3, 1 / 3, "Give three digits."), check(..., 2)
    (✓ Right., ✗ Not yet. Give three digits., No answer yet.)
    >>> check("√2", lambda x: 1.4 < x < 1.5)
    ✓ Right.
    """
    if answer is ... or answer is None:
        return Verdict(False, "No answer yet.")
    if callable(expected):
        try:
            judgement = expected(_with_numbers(answer))
        except Exception as error:  # a reader can hand in anything, and the judge was written for one kind of thing
            return Verdict(False, f"✗ Not yet. That answer gives {type(error).__name__}: {error}\n{hint}".strip())
    elif isinstance(expected, str):
        judgement = str(answer).strip().casefold() == expected.casefold()
    elif isinstance(expected, set):
        judgement = set(answer if np.iterable(answer) else [answer]) == expected
    else:
        judgement = _compare(answer, np.asarray(expected, float), tolerance)
    if not isinstance(judgement, bool | np.bool_):
        return judgement
    return Verdict(True, "✓ Right.") if judgement else Verdict(False, f"✗ Not yet. {hint}".strip())


def _with_numbers(answer: Data) -> Data:
    """With a float, or a list of them, for each text that holds numbers."""
    from svmqp.teaching.marking import read

    if type(answer) in (list, tuple):
        return type(answer)(map(_with_numbers, answer))
    if isinstance(answer, str):
        with suppress(InputError):
            return float(read(answer, "answer", 1)[0])
        with suppress(InputError):
            return [*map(float, read(answer, "answer", None))]
    return answer


def _compare(answer: object, expected: Floats, tolerance: float) -> bool | Verdict:
    try:
        values = np.ravel(_with_numbers(np.asarray(answer, object).tolist())).astype(float)
    except (TypeError, ValueError, OverflowError):
        return Verdict(False, '✗ Not yet. Give numbers, such as 0.25 or "1/4".')
    if values.size != expected.size:
        return Verdict(False, f"✗ Not yet. Give {expected.size} number{'s' * (expected.size != 1)}, not {values.size}.")
    return bool(np.allclose(values, expected.ravel(), rtol=tolerance, atol=ZERO * np.abs(expected).max(initial=0)))
