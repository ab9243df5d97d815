"""`check`: the last line of an exercise that marks itself."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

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
    """Say whether `answer` is right, without giving `expected` away. `...` and None mean no answer yet.

    `expected` is a number, an array, a word, a set, or a function that judges the answer. Such a function returns a
    bool, or a report that is true when the answer is right, and which is then passed on.

    >>> check("1/3", 0.3333333), check(0.3, 1 / 3, "Give three digits."), check(..., 2)
    (✓ Right., ✗ Not yet. Give three digits., No answer yet.)
    """
    if answer is ... or answer is None:
        return Verdict(False, "No answer yet.")
    if callable(expected):
        judgement = expected(answer)
    elif isinstance(expected, str):
        judgement = str(answer).strip().casefold() == expected.casefold()
    elif isinstance(expected, set):
        judgement = set(answer if np.iterable(answer) else [answer]) == expected
    else:
        judgement = _compare(answer, np.asarray(expected, float), tolerance)
    if not isinstance(judgement, bool | np.bool_):
        return judgement
    return Verdict(True, "✓ Right.") if judgement else Verdict(False, f"✗ Not yet. {hint}".strip())


def _compare(answer: object, expected: Floats, tolerance: float) -> bool | Verdict:
    try:
        entries = np.asarray(answer, object)
        values = np.array([float(Fraction(e.replace("−", "-")) if isinstance(e, str) else e) for e in entries.ravel()])
    except (TypeError, ValueError, ZeroDivisionError):
        return Verdict(False, '✗ Not yet. Give numbers, such as 0.25 or "1/4".')
    if values.size != expected.size:
        return Verdict(False, f"✗ Not yet. Give {expected.size} number{'s' * (expected.size != 1)}, not {values.size}.")
    return bool(np.allclose(values, expected.ravel(), rtol=tolerance, atol=ZERO * np.abs(expected).max(initial=0)))
