"""Cells that stand for no value."""

from __future__ import annotations

# As R, Weka, pandas, SQL, SAS and spreadsheets write it.
_ANYWHERE = frozenset(
    {"", "?", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "null", "\\n", "#n/a", "#div/0!", "#value!", "#ref!", "#num!"}
)
# Among words these are words too, as in none, mild and severe, or + and -.
_AMONG_NUMBERS = _ANYWHERE | {"-", "--", "–", "—", ".", "none", "missing"}

DROP = "use --drop-incomplete to leave such rows out"


def is_missing(cell: str, among_words: bool = False) -> bool:
    return cell.casefold() in (_ANYWHERE if among_words else _AMONG_NUMBERS)
