"""Writing to streams that may lack Greek letters, or have no reader left."""

from __future__ import annotations

import codecs
import os
from typing import TextIO

_SPELLINGS = str.maketrans(
    {"α": "alpha", "γ": "gamma", "ξ": "xi", "Σ": "sum", "×": "x", "−": "-", "≥": ">=", "≤": "<=", "∞": "infinity"}
)


def _spell(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    spelt = error.object[error.start : error.end].translate(_SPELLINGS)
    return spelt.encode("ascii", "backslashreplace").decode(), error.end


codecs.register_error("svmqp.spell", _spell)


def write(stream: TextIO | None, text: str) -> None:
    """Print a line. A reader that has stopped listening, such as `head`, is no error."""
    if stream is None:
        return
    encoding = stream.encoding or "utf-8"
    try:
        print(text.encode(encoding, "svmqp.spell").decode(encoding), file=stream, flush=True)
    except OSError as error:
        # Python flushes again on exit, which would fail in the same way.
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        if not isinstance(error, BrokenPipeError):
            raise
