"""Sums of products as they are written: signs, fractions, the order of factors, and no more brackets than needed."""

from __future__ import annotations

from enum import IntEnum, auto
from fractions import Fraction
from math import isclose, isfinite
from typing import NamedTuple

from svmqp.duality.notation import LATEX, Text


class Place(IntEnum):
    """The order of the factors in a product, as in C Σ Cᵢαᵢyᵢxᵢ."""

    PARAMETER = auto()
    SCALAR = auto()
    COST = auto()
    VARIABLE = auto()
    SIGN = auto()
    DATA = auto()
    BRACKETS = auto()
    MATRIX_PRODUCT = auto()
    FUNCTION = auto()
    ONES = auto()
    # It reaches to the end of its term.
    SUM = auto()


class Factor(NamedTuple):
    text: str
    place: Place
    is_array: bool = False
    # Whether an exponent can follow it as it stands.
    is_tight: bool = True
    is_word: bool = False


class Term(NamedTuple):
    number: float = 1.0
    factors: tuple[Factor, ...] = ()
    divisors: tuple[Factor, ...] = ()


Sum = list[Term]


def alone(text: str, place: Place, is_array: bool = False, is_tight: bool = True, is_word: bool = False) -> Sum:
    return [Term(1.0, (Factor(text, place, is_array, is_tight, is_word),))]


def scaled(number: float, terms: Sum) -> Sum:
    return [term._replace(number=number * term.number) for term in terms if number]


def is_array(terms: Sum) -> bool:
    return any(factor.is_array for term in terms for factor in term.factors + term.divisors)


class Typesetter:
    def __init__(self, notation: Text) -> None:
        self.notation = notation
        self.form = notation.form

    def _one_term(self, terms: Sum) -> Term:
        if len(terms) == 1:
            return terms[0]
        ones = tuple(factor for factor in terms[0].factors if factor.place == Place.ONES)
        bare = [term._replace(factors=tuple(each for each in term.factors if each not in ones)) for term in terms]
        if is_array(bare):
            return self._bracketed(terms)[0]
        return Term(1, self._bracketed(bare)[0].factors + ones)

    def _bracketed(self, terms: Sum) -> Sum:
        return alone(self.form("group", self._written(terms)), Place.BRACKETS, is_array(terms))

    def _times(self, left: Sum, right: Sum) -> Sum:
        if not left or not right:
            return []
        for many, one in ((left, right), (right, left)):
            # A plain factor goes into a sum of Σs, which can then be broken into lines.
            is_plain = len(one) == 1 and all(factor.place == Place.PARAMETER for factor in one[0].factors)
            if is_plain and len(many) > 1 and all(any(f.place == Place.SUM for f in term.factors) for term in many):
                return [product for term in many for product in self._times(one, [term])]
        a, b = self._one_term(left), self._one_term(right)
        squared_signs = {factor for factor in a.factors if factor.place == Place.SIGN and not factor.is_array} & {
            *b.factors
        }
        factors = tuple(factor for factor in a.factors + b.factors if factor not in squared_signs)
        return [Term(a.number * b.number, factors, a.divisors + b.divisors)]

    def _over(self, top: Sum, bottom: Sum) -> Sum:
        number, factors, divisors = self._one_term(bottom)
        kept = tuple(factor for factor in factors if factor.place != Place.ONES)
        return self._times(top, [Term(1 / number, divisors, kept)])

    def _tight(self, terms: Sum, also: int = 0) -> str:
        """In brackets, unless it is one symbol, or one factor whose place is at most `also`."""
        match terms:
            case [Term(1, [factor], [])] if factor.is_tight or factor.place <= also:
                return factor.text
        return self.form("group", self._written(terms))

    def _raised(self, terms: Sum, exponent: float) -> Sum:
        if len(terms) == 1 and terms[0].number != 1 and terms[0].number > 0:
            return scaled(terms[0].number ** exponent, self._raised([terms[0]._replace(number=1)], exponent))
        if terms in ([], [Term()]):
            return terms
        if exponent == 0.5:
            return alone(self.form("sqrt", self._written(terms)), Place.FUNCTION, is_array(terms), False)
        if exponent < 0:
            return self._over([Term()], self._raised(terms, -exponent))
        place = max((factor.place for term in terms for factor in term.factors + term.divisors), default=Place.COST)
        # The square of a sign is no sign.
        place = Place.DATA if place == Place.SIGN else min(place, Place.BRACKETS)
        power = self.notation.scripts(self._tight(terms), above=self._exponent(exponent))
        return terms if exponent == 1 else alone(power, place, is_array(terms), False)

    def _exponent(self, number: float) -> str:
        return "/".join(self._digits(part) for part in _ratio(number, False)).removesuffix("/1")

    def _digits(self, number: float) -> str:
        digits, _, exponent = f"{number:.6g}".partition("e")
        if not isfinite(number):
            return self.form("infinity")
        return self.form("scientific", digits, int(exponent)) if exponent else digits

    def _written(self, terms: Sum) -> str:
        minus = self.form("minus")
        signs = [(f"{minus} " if term.number < 0 else "+ ") for term in terms]
        signs[:1] = [self.form("negative") * (term.number < 0) for term in terms[:1]]
        return " ".join(sign + self._unsigned(term) for sign, term in zip(signs, terms, strict=True)) or "0"

    def _unsigned(self, term: Term) -> str:
        top, bottom = _ratio(abs(term.number), bool(term.divisors))
        if bottom == 1 and not term.divisors:
            return self._product(top, term.factors)
        below = self._product(bottom, term.divisors)
        is_long = any(factor.place >= Place.BRACKETS for factor in term.factors)
        if self.notation is LATEX:
            if not is_long or is_array([Term(1, term.divisors)]):
                return self.form("fraction", self._product(top, term.factors), below)
            return self.form("fraction", self._digits(top), below) + self._product(1, term.factors)
        if (top, below) == (1, "2") and is_long:
            return f"½{self._product(1, term.factors)}".replace("½Σ", "½ Σ")
        if len(term.divisors) + (bottom != 1) > 1 or any(each.place > Place.BRACKETS for each in term.divisors):
            below = self.form("group", below)
        return self.form("fraction", self._product(top, term.factors), below)

    def _product(self, number: float, factors: tuple[Factor, ...]) -> str:
        """Scalars stand side by side, and arrays are multiplied entry by entry."""
        ordered = sorted(factors, key=lambda factor: (factor.place == Place.SUM, factor.is_array, factor.place))
        arrays = [factor for factor in ordered if factor.is_array and factor.place != Place.ONES]
        ones = [factor for factor in ordered if factor.place == Place.ONES]
        ordered = [factor for factor in ordered if factor.place != Place.ONES]
        ordered = ordered if arrays else sorted(ordered + ones[:1], key=lambda factor: factor.place)
        written = self._digits(number) * (number != 1 or not ordered)
        was_word = "e" in written
        was_array = False
        for position, (text, place, has_axes, _, is_word) in enumerate(ordered, 1):
            if (place == Place.SUM and position < len(ordered)) or (place == Place.MATRIX_PRODUCT and len(arrays) > 1):
                text = self.form("group", text)
            if was_array and has_axes:
                written += self.form("entrywise")
            elif written and (was_word or is_word):
                written += self.form("gap")
            written += text
            was_word = is_word
            was_array |= has_axes
        return written


def _ratio(number: float, has_divisors: bool) -> tuple[float, int]:
    """A number as it is best read: 1/2, 1/3 and 1/(4C), but 0.3."""
    fraction = Fraction(number if isfinite(number) else 0).limit_denominator(1000)
    is_decimal = isclose(float(f"{number:.4g}"), number, rel_tol=1e-12)
    is_plainer = not is_decimal or number in (0.5, 0.25, 0.125) or (has_divisors and fraction.numerator == 1)
    return fraction.as_integer_ratio() if is_plainer and isclose(fraction, number, rel_tol=1e-12) else (number, 1)
