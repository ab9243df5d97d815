"""Columns that tell the rows apart, and say nothing about them."""

from __future__ import annotations

import re
import unicodedata

from svmqp.cli.files.missing import is_missing
from svmqp.cli.files.numbers import to_number
from svmqp.inputs import Array

# Headers are matched as words, so that acid, width and valid hold no id.
_WORD = re.compile(r"[A-Z]{2,}s?(?![a-z])|[A-Z]?[a-z]+|[A-Z]|[^\W\d_A-Za-z]+|#")
_ID = "id|ids|uid|uuid|guid|idx|ident|identifier|identifiant|identificador|identification"
# What a row may stand for.
_THING = (
    "row|line|record|rec|obs|observation|case|sample|instance|example|entry|item|data|point|seq|sequence|serial|"
    "subject|subj|patient|pat|participant|respondent|person|individual|specimen|animal|student|user|customer|cust|"
    "client|member|employee|emp|passenger|applicant|candidate|account|loan|order|transaction|invoice|product|session|"
    "encounter|visit|image|img|file|doc|document|tweet|post|movie|unique|roll|ref|reference"
)
_NUMBER = "no|nr|nro|num|nbr|number|numero|número|numéro|nummer|#"
# These name nothing else, whatever the column holds.
_CERTAIN = re.compile(
    rf"({_ID})({_NUMBER}|code)?|({_THING})({_ID})|row(names?|labels?|index|{_NUMBER})|"
    r"[编編]号|編號|序号|序號|行号|学号|番号|連番|번호"
)
_NUMBERED = re.compile(rf"({_THING})(code|id)?({_NUMBER}|index|key)|(s|sr|sl|ser|lfd)({_NUMBER})|index|.+(编号|序号)")
# These may also count or name something about a row: Number, or a subject at school.
_DOUBTFUL = re.compile(rf"{_NUMBER}|key|pk|pid|sid|номер|({_THING})?(names?|code)|{_THING}")
# Beside id, these make it a fact about an id, or an inner diameter.
_FACT = re.compile(
    "has|have|is|no|with|without|same|valid|missing|verified|shown|checked|n|of|per|count|length|len|size|age|type|"
    "ratio|rate|score|mean|avg|max|min|sum|total|freq|frequency|flag|match|mm|cm|inch|inches"
)
# What pandas calls an index that it has read back as a column.
_READ_BACK = re.compile(r"unnamed: \d+(\.\d+)?|level_0", re.IGNORECASE)


def _words(name: str) -> list[str]:
    return [word.casefold() for word in _WORD.findall(unicodedata.normalize("NFKC", name))]


def names_an_id(name: str) -> bool:
    """Whether a header leaves no doubt."""
    return bool(_CERTAIN.fullmatch("".join(_words(name.lstrip("#")))))


def is_unnamed(name: str) -> bool:
    return not name.lstrip("#") or bool(_READ_BACK.fullmatch(name))


def is_identifier(name: str, text: Array, is_first: bool) -> bool:
    """Whether the header says that a column is an id or a row number, and its cells bear that out."""
    if names_an_id(name):
        return True
    words = _words(name.lstrip("#") or name)
    joined, has_id = "".join(words), any(re.fullmatch(_ID, word) for word in words[:1] + words[-1:])
    is_said = bool(_NUMBERED.fullmatch(joined)) or (has_id and not any(map(_FACT.fullmatch, words)))
    if not (is_said or is_unnamed(name) or _DOUBTFUL.fullmatch(joined)):
        return False
    cells = [cell for cell in text.tolist() if not is_missing(cell)]
    numbers = [number for number in map(to_number, cells) if number is not None]
    if not all(number.is_integer() for number in numbers):
        return False
    if is_said:
        return True
    different = len(set(cells))
    if is_unnamed(name):
        # An index repeats once tables are joined or resampled. Two values would be labels.
        is_index = different == len(cells) or (different > 2 and len(numbers) == len(cells))
        return is_index and (is_first or name.casefold().startswith(("unnamed: 0", "level")))
    if different <= 2:
        return False
    if len(numbers) < len(cells):
        return different == len(cells)
    counts_rows = different == len(cells) == max(numbers) - min(numbers) + 1
    is_listed = different == len(cells) or numbers == sorted(numbers) or bool(re.fullmatch(_THING, joined))
    return counts_rows or (is_first and is_listed)
