"""A cross-check as a report and a record."""

from __future__ import annotations

import math
from argparse import Namespace
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from svmqp.analysis.crosscheck import KINDS, CrossCheck
from svmqp.analysis.crosscheck.scaling import diagnose
from svmqp.cli.files import Dataset
from svmqp.cli.files.dataset import quoted
from svmqp.cli.outcome import Outcome, Status

# Sparse text data has millions of weights, which would bury the rest of the record.
MOST_WEIGHTS = 100_000
RAW_FIELDS = ("status", "objective", "b", "iterations", "seconds")


def of_check(result: CrossCheck, data: Dataset, options: Namespace) -> Outcome:
    result = _with_own_advice(result, data, options)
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
        "columns_at_fault": [data.name(column) for column in result.columns_at_fault],
        "notes": list(dict.fromkeys([*result.notes, *result.certificate.notes])),
    }
    for kind, solution in zip(KINDS, (result.primal, result.dual), strict=True):
        record[kind] = None if solution is None else {name: getattr(solution.raw, name) for name in RAW_FIELDS}
    lines = [repr(result)]
    if w is not None:
        entries = np.array2string(w, max_line_width=120, precision=6, threshold=6, separator=", ", suppress_small=True)
        lines.append(f"w = {entries}")
    return Outcome(Status.AGREES if result.ok else Status.NO_AGREEMENT, plain(record), "\n".join(lines))


def _with_own_advice(result: CrossCheck, data: Dataset, options: Namespace) -> CrossCheck:
    """The library counts the columns of X from 0, which are not the file's, and knows no options."""
    if result.verdict != "inconclusive":
        return result
    remedies = ["a --C nearer to 1"] * (not options.hard and options.C != 1)
    if result.columns_at_fault:
        names = quoted([data.name(column) for column in result.columns_at_fault])
        remedies.insert(0, f"--standardize, as the scale of {names} is far from 1")
    remedies += ["a longer --time-limit"] * (options.time_limit is not None) + ["the other --solver"]
    theirs, ours = diagnose(result.optimum.problem).advice, f"To help the solvers, try {'; or '.join(remedies)}."
    return replace(result, notes=tuple(note.replace(theirs, ours) for note in result.notes))


def with_source(outcome: Outcome, title: str, data: Dataset) -> Outcome:
    """The outcome, headed by what was read."""
    (rows, features), (negative, positive) = data.X.shape, data.classes
    source = {"name": title, "rows": rows, "features": features, "classes": data.classes, "notes": data.notes}
    source["columns"] = data.names or None
    heading = f"{title}: {rows:,} rows × {features:,} features; f > 0 means {positive!r}, f < 0 means {negative!r}"
    report = "\n".join([heading, *data.notes, outcome.report]).rstrip()
    return replace(outcome, record=outcome.record | {"data": plain(source)}, report=report)


def plain(value: Any) -> Any:
    """The value in JSON's types, which have no NaN or infinity."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
