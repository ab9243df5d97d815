"""The library's results and errors as outcomes, in terms of the command's options and the file's lines."""

from __future__ import annotations

import math
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from svmqp.analysis.crosscheck import KINDS, CrossCheck
from svmqp.cli.files import Dataset
from svmqp.cli.files.dataset import name_lines
from svmqp.cli.outcome import Outcome, Status
from svmqp.errors import IndefiniteKernelError, NotCertifiedError, NotSeparableError

# Sparse text data has millions of weights, which would bury the rest of the record.
MOST_WEIGHTS = 100_000
RAW_FIELDS = ("status", "objective", "b", "iterations", "seconds")


def of_check(result: CrossCheck) -> Outcome:
    optimum, w = result.optimum, getattr(result.optimum, "w", None)
    record = {
        "ok": result.ok,
        "verdict": result.verdict,
        "objective": optimum.objective,
        "b": optimum.b,
        "counts": optimum.counts,
        "b_interval": optimum.b_interval,
        "w": None if w is None or len(w) > MOST_WEIGHTS else w,
        "margin_width": optimum.margin_width,
        "problem": repr(optimum.problem),
        "solver": result.solver,
        "aggregated": result.aggregated,
        "certificate": asdict(result.certificate),
        "comparisons": [asdict(comparison) | {"ok": comparison.ok} for comparison in result.comparisons],
        "notes": result.notes,
    }
    for kind, solution in zip(KINDS, (result.primal, result.dual), strict=True):
        record[kind] = None if solution is None else {name: getattr(solution.raw, name) for name in RAW_FIELDS}
    lines = [repr(result)]
    if w is not None:
        entries = np.array2string(w, max_line_width=120, precision=6, threshold=6, separator=", ", suppress_small=True)
        lines.append(f"w = {entries}")
    return Outcome(Status.AGREES if result.ok else Status.NO_AGREEMENT, _plain(record), "\n".join(lines))


def of_inseparable(error: NotSeparableError, data: Dataset) -> Outcome:
    weights = error.witness.weights
    rows, sides = np.flatnonzero(weights), []
    for label in data.classes:
        lines = data.lines[rows[data.y[rows] == label]]
        sides.append(f"{'a weighted mean of ' * (len(lines) > 1)}{name_lines(lines)} (label {label!r})")
    message = (
        f"the classes are not separable: {sides[0]} coincides with {sides[1]}"
        f"{'' if error.witness.exact else ', to within rounding'}. Use --C in place of --hard, or another --kernel."
    )
    witness = {"lines": data.lines[rows], "weights": weights[rows], "exact": error.witness.exact}
    return Outcome.failure(Status.NO_AGREEMENT, "not separable", message, witness=_plain(witness))


def of_indefinite(error: IndefiniteKernelError) -> Outcome:
    message = (
        f"the kernel is indefinite: its Gram matrix has the eigenvalue {error.eigenvalue:.3g}, so the problem "
        "is not convex and has no dual. Repair it with --clip, or use another --kernel."
    )
    return Outcome.failure(Status.NO_AGREEMENT, "indefinite", message, eigenvalue=_plain(error.eigenvalue))


def of_uncertified(error: NotCertifiedError) -> Outcome:
    # The sentences after the first are remedies in Python.
    cause = str(error).partition(". ")[0]
    remedy = "Raise --time-limit" if "time limit" in cause else "Standardise the features, or use a lower --C"
    certificate = _plain(asdict(error.solution.certificate))
    message = f"no answer was certified: {cause}. {remedy}."
    return Outcome.failure(Status.NO_AGREEMENT, "not certified", message, certificate=certificate)


def with_source(outcome: Outcome, title: str, data: Dataset) -> Outcome:
    """The outcome, headed by what was read."""
    (rows, features), (negative, positive) = data.X.shape, data.classes
    source = {"name": title, "rows": rows, "features": features, "classes": data.classes, "notes": data.notes}
    heading = f"{title}: {rows:,} rows × {features:,} features; f > 0 means {positive!r}, f < 0 means {negative!r}"
    report = "\n".join([heading, *data.notes, outcome.report]).rstrip()
    return replace(outcome, record=outcome.record | {"data": _plain(source)}, report=report)


def _plain(value: Any) -> Any:
    """The value in JSON's types, which have no NaN or infinity."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
