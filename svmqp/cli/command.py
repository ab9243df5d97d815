"""From arguments to an exit status: every way a run can end becomes one `Outcome`."""

from __future__ import annotations

import contextlib
import json
import sys
import traceback
from collections.abc import Sequence

from svmqp.cli.options import parse
from svmqp.cli.outcome import Outcome, Status
from svmqp.cli.terminal import write
from svmqp.errors import InputError, TooLargeError


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, print its outcome, and return the exit status."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    outcome = _run(arguments)
    try:
        # Read from the arguments themselves, as it must hold when they do not parse.
        if "--json" in arguments:
            write(sys.stdout, json.dumps(outcome.record, allow_nan=False))
        elif outcome.report:
            write(sys.stdout, outcome.report)
        if outcome.error:
            write(sys.stderr, f"svmqp: {outcome.error}")
    except KeyboardInterrupt:
        return Status.INTERRUPTED
    except OSError as error:
        write(sys.stderr, f"svmqp: cannot write the result: {error.strerror}.")
        return Status.BAD_INPUT
    return int(outcome.status)


def _run(arguments: list[str]) -> Outcome:
    try:
        options = parse(arguments)
        if isinstance(options, str):
            return Outcome(Status.AGREES, {"ok": True, "text": options}, options)
        # Loaded only now, so that help is instant and Ctrl-C during the imports is caught.
        from svmqp.cli import checking, demo

        # OSQP prints its own remarks, which are no part of the result.
        with contextlib.redirect_stdout(sys.stderr):
            return demo.run(options) if options.command == "demo" else checking.run(options)
    except InputError as error:
        return Outcome.failure(Status.BAD_INPUT, "bad input", str(error))
    except TooLargeError as error:
        return Outcome.failure(Status.BAD_INPUT, "too large", str(error))
    except MemoryError:
        return Outcome.failure(Status.BAD_INPUT, "too large", "out of memory. Use fewer rows or columns.")
    except KeyboardInterrupt:
        return Outcome.failure(Status.INTERRUPTED, "interrupted", "interrupted.")
    except Exception:
        message = f"this is a fault in svmqp itself.\n{traceback.format_exc()}"
        return Outcome.failure(Status.NO_AGREEMENT, "internal error", message)
