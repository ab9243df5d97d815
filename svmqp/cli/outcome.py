"""How a run ended, for a person and for a program."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import Any


class Status(IntEnum):
    AGREES = 0
    NO_AGREEMENT = 1
    BAD_INPUT = 2
    INTERRUPTED = 130  # what shells report for Ctrl-C


@dataclass(frozen=True)
class Outcome:
    """`record` is what --json prints, and `report` what is printed without it. `error` goes to stderr."""

    status: Status
    record: dict[str, Any]
    report: str = ""
    error: str = ""

    @classmethod
    def failure(cls, status: Status, verdict: str, message: str, **details: Any) -> Outcome:
        record = {"ok": False, "verdict": verdict, "objective": None, "b": None, "counts": None, "error": message}
        return cls(status, record | details, error=message)
