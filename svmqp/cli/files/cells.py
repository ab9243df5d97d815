"""What a cell says: a number, a label, no value, or in a header that its column is an id."""

from __future__ import annotations

import contextlib
import math
import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache

import numpy as np

from svmqp.inputs import EXACT_INTEGERS, Array, Floats

Label = int | float | str


class Verbatim(str):
    """A cell that its file declares to be a category, whatever it looks like."""


# Missing values.

UNSAVED = "a formula with no saved value: open and save the workbook"
# As R, Weka, pandas, SQL, SAS and spreadsheets write it.
_MISSING = re.compile(rf"|\?|na|n/a|n\.a\.|<na>|-?nan|null|\\n|#n/a|#(div/0|value|ref|num)!|{UNSAVED}", re.IGNORECASE)
# Among words these are words too, as in none, mild and severe, or + and -.
_MISSING_NUMBER = re.compile(rf"{_MISSING.pattern}|--?|–|—|\.|none|missing", re.IGNORECASE)


def is_missing(cell: Label, among_words: bool = False) -> bool:
    return type(cell) is str and bool((_MISSING if among_words else _MISSING_NUMBER).fullmatch(cell))


# Numbers.

OTHER_MARK = {".": ",", ",": "."}
# For each decimal mark, the numbers whose thousands are grouped by the other one.
GROUPED = {
    mark: re.compile(rf"[-+−]?[1-9]\d{{0,2}}(\{other}\d{{3}})+(\{mark}\d*)?") for mark, other in OTHER_MARK.items()
}
_THOUSANDS_SPACE = re.compile(r"(?<=\d)[\u00a0\u2009\u202f’](?=\d{3}(?!\d))")
_TYPOGRAPHY = str.maketrans("−－＋．", "--+.")


def to_number(cell: str) -> float | None:
    """The cell's value, taking a point or a comma as the decimal mark."""
    if not cell.isascii():
        cell = _THOUSANDS_SPACE.sub("", cell).translate(_TYPOGRAPHY)
    try:
        # Python alone reads 1_0 as ten.
        return None if "_" in cell else float(cell.replace(",", "."))
    except ValueError:
        return None


def with_mark(cell: str, decimal: str) -> float | None:
    """The cell's value, where the mark that is not `decimal` may only group thousands."""
    other = OTHER_MARK[decimal]
    if other not in cell:
        return to_number(cell)
    return to_number(cell.replace(other, "")) if GROUPED[decimal].fullmatch(cell) else None


def to_numbers(cells: Array, decimal: str) -> Floats:
    """Each cell's value, or NaN. A column of plain numbers is read all at once, which is several times quicker."""
    text = "\0".join(cells.tolist())
    if "_" not in text and OTHER_MARK[decimal] not in text:
        with contextlib.suppress(ValueError):
            return np.fromiter(map(float, text.replace(",", ".").split("\0")), float)
    return np.array([with_mark(cell, decimal) for cell in cells], float)


@lru_cache
def is_number(cell: str) -> bool:
    """Whether the cell is a number by any convention."""
    return with_mark(cell, ".") is not None or with_mark(cell, ",") is not None


@lru_cache(typed=True)
def as_label(cell: str) -> Label:
    """1, 1.0 and +1 are one label, and so are the two ways to encode an accent."""
    if isinstance(cell, Verbatim):
        return cell
    number = to_number(cell)
    if number is None or not math.isfinite(number):
        return unicodedata.normalize("NFC", cell)
    return int(number) if number.is_integer() and abs(number) <= EXACT_INTEGERS else number


# Words.

_SIGN = r"[-+−(<>~≈']?"
_MONEY = r"([A-Z]{0,2}[$€£¥₹₽₩]|(USD|EUR|GBP|CHF|INR|Rs\.?))?"
_AMOUNT = rf"{_SIGN}\s?{_MONEY}\s?{_SIGN}[.,]?\d[\d.,'’_\s]*(?!(st|nd|rd|th)\b)([^\W\d_]|[%‰°/$€£¥₹₽²³ ]){{0,8}}[-)]?"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    rf"\d{{1,4}}([-/.])\d\d?[-/.]\d.*|\d{{4}}-\d\d|\d+:\d\d.*|\d\d?[- ]{_MONTH}[- ,]+\d.*|{_MONTH} \d\d?,? \d{{4}}.*"
)
# Amounts, dates and times, whose order and size indicators would lose. 1st and 10-19 are categories.
QUANTITY = re.compile(rf"{_AMOUNT}|{_DATE}|[-+]?[\d.]+d[-+]\d+|[-+]?\d+/\d+", re.IGNORECASE)


def is_text(cells: Collection[str] | Array) -> bool:
    """Whether there are words, and no number among them."""
    return not any(is_number(cell) and not is_missing(cell) for cell in cells) and not all(map(is_missing, cells))


def spelling(word: str) -> str:
    """A word without what typists vary: its case, its spacing, a full stop, and invisible characters."""
    letters = unicodedata.normalize("NFKC", word).casefold().rstrip(".").replace(" ", "")
    return "".join(filter(str.isprintable, letters))


def folded(name: str) -> str:
    """A column's name, whatever its case, and with no # that makes its line a comment."""
    return unicodedata.normalize("NFC", name).lstrip("#").strip().casefold()


# Ids and row numbers. Headers are matched as words, so that acid, width and valid hold no id.

_WORD = re.compile(r"[A-Z]{2,}s?(?![a-z])|[A-Z]?[a-z]+|[A-Z]|[^\W\d_A-Za-z]+|#")
_ID = "id|ids|uid|uuid|guid|idx|ident|identifier|identifiant|identificador|identification"
# What a row may stand for. By itself such a word may as well name a feature: a loan's size, or a drug's order.
_THING = (
    "row|line|record|rec|obs|observation|case|sample|instance|example|entry|item|data|point|seq|sequence|serial|"
    "subject|subj|patient|pat|participant|respondent|person|individual|specimen|animal|student|user|customer|cust|"
    "client|member|employee|emp|passenger|applicant|candidate|account|loan|order|transaction|invoice|product|"
    "image|img|file|doc|document|tweet|post|movie|unique|roll|ref|reference"
)
_NUMBER = "no|nr|nro|num|nbr|number|numero|número|numéro|nummer|#"
# Beside id, these make it a fact about an id, or an inner diameter.
_FACT = (
    "has|have|is|no|with|without|same|valid|missing|verified|shown|checked|n|of|per|count|length|len|size|age|type|"
    "ratio|rate|score|mean|avg|max|min|sum|total|freq|frequency|flag|match|mm|cm|inch|inches"
)
_ALWAYS_ID = (
    rf"({_ID}) ?({_NUMBER}|code)?|({_THING}|session|encounter|visit) ?({_ID})|row ?(names?|labels?|index|{_NUMBER})|"
    r"[编編]号|編號|序号|序號|行号|学号|番号|連番|번호"
)
_ID_IF_WHOLE = (
    rf"({_THING}) ?(code|id)? ?({_NUMBER}|index|key)|(s|sr|sl|ser|lfd) ?({_NUMBER})|index|.+(编号|序号)|"
    rf"(?!.*\b({_FACT})\b)(({_ID}) .*|.* ({_ID}))"
)
_ID_IF_ASCENDING = "no|nr|nro|#|row|obs|pid|sid|номер"
_ID_IF_ALL_DIFFERENT_TEXT = rf"{_ID_IF_ASCENDING}|{_NUMBER}|key|pk|({_THING})? ?(names?|code)|{_THING}"


def _says(pattern: str, name: str) -> bool:
    words = _WORD.findall(unicodedata.normalize("NFKC", name.lstrip("#") or name))
    return bool(re.fullmatch(pattern, " ".join(words).casefold()))


def names_an_id(name: str) -> bool:
    """Whether a header leaves no doubt, whatever its column holds."""
    return _says(_ALWAYS_ID, name)


def is_unnamed(name: str) -> bool:
    """Whether a header is blank, or is what pandas calls an index that it has read back as a column."""
    return bool(re.fullmatch(r"|unnamed: \d+(\.\d+)?|level_0", folded(name)))


def is_identifier(name: str, column: Iterable[str], is_first: bool) -> bool:
    """Whether the header says that a column is an id or a row number, and its cells bear that out."""
    if names_an_id(name):
        return True
    if not (is_unnamed(name) or _says(f"{_ID_IF_WHOLE}|{_ID_IF_ALL_DIFFERENT_TEXT}", name)):
        return False
    cells = [cell for cell in column if not is_missing(cell)]
    numbers = [number for number in map(to_number, cells) if number is not None]
    if not all(map(float.is_integer, numbers)):
        return False
    all_differ = len(set(cells)) == len(cells)
    # Two values would be labels or an indicator. An index repeats once tables are joined or resampled.
    is_numbering = len(numbers) == len(cells) and len(set(numbers)) > 2
    if is_unnamed(name):
        return (all_differ or is_numbering) and (is_first or folded(name).startswith(("unnamed: 0", "level")))
    if _says(_ID_IF_WHOLE, name):
        return True
    if not is_numbering:
        return all_differ and len(cells) > 2
    if all_differ and max(numbers) - min(numbers) + 1 == len(numbers):
        return _says(f"{_ID_IF_ASCENDING}|{_NUMBER}", name)
    return is_first and numbers == sorted(numbers) and _says(_ID_IF_ASCENDING, name)
