"""The library's errors as outcomes, in terms of the command's options and the file's lines."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import asdict

import numpy as np

from svmqp.cli.files import Dataset
from svmqp.cli.outcome import Outcome, Status
from svmqp.cli.reports import plain
from svmqp.errors import (
    IndefiniteKernelError,
    InputError,
    NotCertifiedError,
    NotSeparableError,
    SvmqpError,
    TooLargeError,
)
from svmqp.gram.operator import DENSE_ROWS


def explain(error: SvmqpError, data: Dataset, options: Namespace) -> Outcome:
    """An error that has no fields to word advice from is raised again as it is."""
    match error:
        case NotSeparableError():
            return _inseparable(error, data)
        case IndefiniteKernelError():
            return _indefinite(error, data)
        case NotCertifiedError():
            return _uncertified(error, options)
        case InputError(cause="asymmetry", rows=(i, j)):
            raise InputError(
                f"the Gram matrix is not symmetric: {data.places.name(i)}, {data.name(j)} is {data.X[i, j]:.12g}, but "
                f"{data.places.name(j)}, {data.name(i)} is {data.X[j, i]:.12g}. Correct it, or choose another "
                "--kernel if these are features."
            ) from None
        case InputError(cause="overflow", rows=(row,)):
            raise InputError(
                f"the kernel overflows at {data.places.name(row)}. Use {_scaling(options)}a lower --gamma or --degree."
            ) from None
        case TooLargeError() if error.unit:
            job, remedy = ("--clip", "Leave it out, or use") if options.clip else ("a cross-check", "Use")
            raise TooLargeError(
                f"{job} is limited to {error.limit:,} {error.unit}, and the data has {error.size:,}. "
                f"{remedy} fewer {error.unit}."
            ) from None
    raise error


def _scaling(options: Namespace) -> str:
    """The first remedy for bad scaling, unless it is in use or does not apply."""
    return "--standardize, or " * (not options.standardize and options.kernel != "precomputed")


def _inseparable(error: NotSeparableError, data: Dataset) -> Outcome:
    weights = error.witness.weights
    rows, sides = np.flatnonzero(weights), []
    for label in data.classes:
        places = data.places[rows[data.y[rows] == label]]
        sides.append(f"{'a weighted mean of ' * (len(places) > 1)}{places} (label {label!r})")
    message = (
        f"the classes are not separable: {sides[0]} coincides with {sides[1]}"
        f"{'' if error.witness.exact else ', to within rounding'}. Use --C in place of --hard, or another --kernel."
    )
    witness = {"lines": data.lines[rows], "weights": weights[rows], "exact": error.witness.exact}
    return Outcome.failure(Status.NO_AGREEMENT, "not separable", message, witness=plain(witness))


def _indefinite(error: IndefiniteKernelError, data: Dataset) -> Outcome:
    remedy = "Repair it with --clip, or use" if len(data.y) <= DENSE_ROWS else "Use"
    message = (
        f"the kernel is indefinite: its Gram matrix has an eigenvalue of {error.eigenvalue:.3g} or lower, so the "
        f"problem is not convex and has no dual. {remedy} another --kernel."
    )
    return Outcome.failure(Status.NO_AGREEMENT, "indefinite", message, eigenvalue=plain(error.eigenvalue))


def _uncertified(error: NotCertifiedError, options: Namespace) -> Outcome:
    certificate = error.solution.certificate
    if error.cause == "time":
        reason = f"time ran out at a relative gap of {certificate.gap:.1e}. Raise --time-limit"
    else:
        reason = (
            f"float64 cannot settle this problem: the relative gap is {certificate.gap:.1e}, and rounding alone could "
            f"explain {certificate.rounding:.1e}. Use {_scaling(options)}"
            f"{'--C in place of --hard' if options.hard else 'a lower --C'}"
        )
    message = " ".join([f"no answer was certified: {reason}.", *certificate.notes])
    return Outcome.failure(Status.NO_AGREEMENT, "not certified", message, certificate=plain(asdict(certificate)))
