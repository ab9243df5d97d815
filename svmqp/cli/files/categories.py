"""A column of words, as one indicator for each."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass

import numpy as np

from svmqp.cli.files.dataset import quoted
from svmqp.cli.files.labels import as_label
from svmqp.cli.files.missing import is_missing
from svmqp.cli.files.numbers import is_number
from svmqp.inputs import Array, Floats, Indices

# Amounts, dates and times, whose order and size indicators would lose. 1st and 10-19 are categories.
_SIGN, _MONEY = r"[-+−(<>~≈']?", r"([A-Z]{0,2}[$€£¥₹₽₩]|(USD|EUR|GBP|CHF|INR|Rs\.?))?"
_AMOUNT = rf"{_SIGN}\s?{_MONEY}\s?{_SIGN}[.,]?\d[\d.,'’_\s]*(?!(st|nd|rd|th)\b)([^\W\d_]|[%‰°/$€£¥₹₽²³ ]){{0,8}}[-)]?"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    rf"\d{{1,4}}([-/.])\d\d?[-/.]\d.*|\d{{4}}-\d\d|\d+:\d\d.*|\d\d?[- ]{_MONTH}[- ,]+\d.*|{_MONTH} \d\d?,? \d{{4}}.*"
)
_QUANTITY = re.compile(rf"{_AMOUNT}|{_DATE}|[-+]?[\d.]+d[-+]\d+|[-+]?\d+/\d+", re.IGNORECASE)
# With fewer rows than this, every word may be different by chance.
LEAST_UNIQUE = 10


def is_text(cells: list[str]) -> bool:
    """Whether there are words, and no number among them."""
    present = (cell for cell in cells if not is_missing(cell))
    first = next(present, None)
    return first is not None and not is_number(first) and not any(map(is_number, set(present)))


@dataclass(frozen=True, eq=False)
class Categories:
    """Row i holds `levels[codes[i]]`. Numbers come first, and each kind is in ascending order."""

    levels: list[str]
    codes: Indices

    @classmethod
    def of(cls, text: Array) -> Categories:
        cells = text.tolist()
        values = {cell: as_label(cell) for cell in set(cells)}
        order = sorted(set(values.values()), key=lambda value: (isinstance(value, str), value))
        codes = {value: code for code, value in enumerate(order)}
        return cls(list(map(str, order)), np.array([codes[values[cell]] for cell in cells]))

    def indicators(self) -> Floats:
        result = np.zeros((len(self.codes), len(self.levels)))
        result[np.arange(len(self.codes)), self.codes] = 1
        return result

    def doubt(self) -> tuple[int, str] | None:
        """A row that shows why these may be no categories at all, and what to do about it."""
        quantities = np.array([bool(_QUANTITY.fullmatch(level)) for level in self.levels])[self.codes]
        if quantities.mean() > 0.5:
            return int(quantities.argmax()), "is an amount, a date or a time. Write the column as plain numbers"
        if len(self.codes) >= LEAST_UNIQUE and len(self.levels) > 0.9 * len(self.codes):
            return 0, "is text that differs in nearly every row, as names do. Write the column as numbers"
        spellings: dict[str, int] = {}
        for code, level in enumerate(self.levels):
            if (first := spellings.setdefault(_plain(level), code)) != code:
                return int(np.argmax(self.codes == code)), f"is nearly {quoted(self.levels[first])}. Spell them alike"
        return None


def _plain(word: str) -> str:
    """A word without what typists vary: its case, its spacing, a full stop, and invisible characters."""
    letters = unicodedata.normalize("NFKC", word).casefold().rstrip(".")
    return "".join(letter for letter in letters if letter.isprintable() and letter != " ")
