"""From arguments to an exit status: every way a run can end becomes one `Outcome`."""

from __future__ import annotations

import codecs
import contextlib
import json
import os
import sys
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TextIO

from svmqp.cli.options import parse
from svmqp.errors import InputError, TooLargeError

# The exit statuses. The last is what shells report for Ctrl-C.
AGREES = 0
NO_AGREEMENT = 1
BAD_INPUT = 2
INTERRUPTED = 130


@dataclass(frozen=True)
class Outcome:
    """`record` is what --json prints, and `report` what is printed without it. `error` goes to stderr."""

    status: int
    record: dict[str, object]
    report: str = ""
    error: str = ""


def failure(status: int, verdict: str, message: str, **details: object) -> Outcome:
    record = {"ok": False, "verdict": verdict, "objective": None, "b": None, "counts": None, "error": message}
    return Outcome(status, {**record, **details}, error=message)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, print its outcome, and return the exit status."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    outcome = _run(arguments)
    try:
        # Read from the arguments themselves, as it must hold when they do not parse.
        _write(sys.stdout, json.dumps(outcome.record, allow_nan=False) if "--json" in arguments else outcome.report)
        _write(sys.stderr, outcome.error and f"svmqp: {outcome.error}")
    except KeyboardInterrupt:
        return INTERRUPTED
    except OSError as error:
        _write(sys.stderr, f"svmqp: cannot write the result: {error.strerror}.")
        return BAD_INPUT
    return outcome.status


def _run(arguments: list[str]) -> Outcome:
    try:
        options = parse(arguments)
        if isinstance(options, str):
            return Outcome(AGREES, {"ok": True, "text": options}, options)
        # Loaded only now, so that help is instant and Ctrl-C during the imports is caught.
        if options.command == "verify":
            from svmqp import verify

            return Outcome(verify.main([options.file]), {})  # which prints its own verdict
        from svmqp.cli import checking

        # OSQP prints its own remarks, which are no part of the result.
        with contextlib.redirect_stdout(sys.stderr):
            return checking.demo(options) if options.command == "demo" else checking.check_file(options)
    except InputError as error:
        return failure(BAD_INPUT, "bad input", str(error))
    except TooLargeError as error:
        return failure(BAD_INPUT, "too large", str(error))
    except MemoryError:
        return failure(BAD_INPUT, "too large", "out of memory. Use fewer rows or columns.")
    except KeyboardInterrupt:
        return failure(INTERRUPTED, "interrupted", "interrupted.")
    except Exception:
        return failure(NO_AGREEMENT, "internal error", f"this is a fault in svmqp itself.\n{traceback.format_exc()}")


_SPELLINGS = str.maketrans(
    {
        "α": "alpha",
        "γ": "gamma",
        "ξ": "xi",
        "Σ": "sum",
        "×": "x",
        "−": "-",
        "≥": ">=",
        "≤": "<=",
        "∞": "infinity",
        "‖": "|",
    }
)


def _spell(error: UnicodeError) -> tuple[str, int]:
    """For a terminal that lacks Greek letters."""
    assert isinstance(error, UnicodeEncodeError)
    spelt = error.object[error.start : error.end].translate(_SPELLINGS)
    return spelt.encode("ascii", "backslashreplace").decode(), error.end


codecs.register_error("svmqp.spell", _spell)


def _write(stream: TextIO | None, text: str) -> None:
    """Print a line. A reader that has stopped listening, such as `head`, is no error."""
    if stream is None or not text:
        return
    encoding = stream.encoding or "utf-8"
    try:
        print(text.encode(encoding, "svmqp.spell").decode(encoding), file=stream, flush=True)
    except OSError as error:
        # Python flushes again on exit, which would fail in the same way.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not isinstance(error, BrokenPipeError):
            raise
