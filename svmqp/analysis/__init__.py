"""Checks and comparisons built on `solve`."""

from svmqp.analysis.auditing import audit
from svmqp.analysis.auditing_reports import Audit, ManyClassAudit
from svmqp.analysis.comparing import compare
from svmqp.analysis.crosscheck import CrossCheck, cross_check
from svmqp.analysis.path import RegularizationPath, regularization_path

__all__ = [
    "Audit",
    "CrossCheck",
    "ManyClassAudit",
    "RegularizationPath",
    "audit",
    "compare",
    "cross_check",
    "regularization_path",
]
