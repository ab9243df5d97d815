"""Read the numbers that a student hands in: fractions, text and rounded decimals."""

import re
import unicodedata
from collections.abc import Mapping, Set
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from numbers import Rational, Real
from typing import Any

import numpy as np

from svmqp.errors import InputError
from svmqp.teaching import notation

# With fewer places, 0.3 would pass for both 1/4 and 1/3.
FEWEST_PLACES = 2
# A solver's floats are right to about this, however many digits they print.
_FINEST = Fraction(1, 10**7)

_DECIMAL = r"(?:\d{1,40}\.?\d{0,40}|\.\d{1,40})(?:e[-+]?\d{1,3})?"
_NUMBER = re.compile(rf"([-+]?) ?(?:(\d{{1,40}}) (?=\d+ ?/))?({_DECIMAL})(?: ?/ ?(-?{_DECIMAL}))?")


@dataclass(frozen=True)
class Entry:
    """A number, how it was written, and its decimal places, which are None if it is exact."""

    value: Fraction
    tex: str
    places: int | None = None

    @property
    def tolerance(self) -> Fraction:
        if self.places is None:
            return Fraction(0)
        return max(Fraction(1, 2 * 10 ** max(self.places, FEWEST_PLACES)), _FINEST)

    def agrees(self, value: Fraction, inherited: Fraction = Fraction(0)) -> bool:
        """Whether this is `value`, rounded. `inherited` is the rounding that `value` itself carries."""
        return abs(self.value - value) <= self.tolerance + inherited

    def is_too_rough_for(self, value: Fraction) -> bool:
        """Whether this is `value` cut short, or rounded to one place."""
        return bool(self.places) and not self.agrees(value) and abs(self.value - value) * 10 ** (self.places or 0) < 1


def read_entry(given: Any, name: str) -> Entry:
    if isinstance(given, Rational) and not isinstance(given, bool):
        value = Fraction(int(given.numerator), int(given.denominator))
        return Entry(value, notation.number(value))
    found = _NUMBER.fullmatch(_plain(str(given))) if isinstance(given, str | Real | Decimal) else None
    if found is None or (found[4] and not Fraction(found[4])):
        raise InputError(f'{name} is {given!r}, which is not a number. Write it as 2, "-1/4" or 0.25.')
    sign, whole, top, bottom = found.groups()
    value = (-1 if sign == "-" else 1) * (int(whole or 0) + Fraction(top) / Fraction(bottom or 1))
    if bottom or top.isdigit():
        return Entry(value, notation.number(value))
    places = -int(Decimal(top).as_tuple().exponent)
    return Entry(value, notation.decimal(float(Decimal(sign + top)), 10), max(places, 0))


def read_entries(given: Any, name: str, size: int, unit: str) -> list[Entry]:
    """A sequence of numbers, or one text such as "(1/4, 0, 1/4)"."""
    if isinstance(given, str):
        text = unicodedata.normalize("NFKC", _spaced(given)).strip().strip("$()[]").strip()
        given = re.split("[,;、]" if re.search("[,;、]", text) else r"\s+", text)
    if isinstance(given, Mapping | Set) or not np.iterable(given):
        raise InputError(f"{name} is {given!r}; give a list of {size} numbers, one for each {unit}, in order.")
    values = list(given)
    if len(values) != size:
        raise InputError(f"{name} has {len(values)} numbers; give {size}, one for each {unit}, with any zeros.")
    return [read_entry(value, f"{name} for {unit} {k}") for k, value in enumerate(values, 1)]


def _spaced(text: str) -> str:
    """Unicode's normal form would turn 1½ into 11/2."""
    return re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", text)


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", _spaced(text)).translate(str.maketrans("−–⁄E", "--/e", "$"))
    text = re.sub(r"\\[dt]?frac\{(-?\d+)\}\{(\d+)\}", r" \1/\2", text)
    return " ".join(text.split())
