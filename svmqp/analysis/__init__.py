"""Checks and comparisons built on `solve`, and the classes of their results."""

from importlib import import_module
from typing import TYPE_CHECKING

from svmqp.analysis.auditing import Audit, ManyClassAudit, audit
from svmqp.analysis.comparing import compare
from svmqp.analysis.crosscheck import Comparison, CrossCheck, CrossChecks, DualCheck, Match, Slip, cross_check
from svmqp.analysis.leaving_out import LeaveOneOut, leave_one_out
from svmqp.analysis.liblinear import L1SquaredHinge
from svmqp.analysis.path import Event, RegularizationPath, regularization_path
from svmqp.analysis.tuning import Tuning, tune

if TYPE_CHECKING:
    from svmqp.analysis.tables import ComparisonTable, Table
else:
    # These are DataFrames, and nothing else here waits for pandas.
    def __getattr__(name):
        if name not in ("ComparisonTable", "Table"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("svmqp.analysis.tables"), name)


__all__ = [
    "Audit",
    "Comparison",
    "ComparisonTable",
    "CrossCheck",
    "CrossChecks",
    "DualCheck",
    "Event",
    "L1SquaredHinge",
    "LeaveOneOut",
    "ManyClassAudit",
    "Match",
    "RegularizationPath",
    "Slip",
    "Table",
    "Tuning",
    "audit",
    "compare",
    "cross_check",
    "leave_one_out",
    "regularization_path",
    "tune",
]
