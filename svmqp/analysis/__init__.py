"""Checks and comparisons built on `solve`."""

from svmqp.analysis.auditing import audit
from svmqp.analysis.auditing_reports import Audit, ManyClassAudit
from svmqp.analysis.comparing import compare
from svmqp.analysis.crosscheck import CrossCheck, cross_check
from svmqp.analysis.leaving_out import LeaveOneOut, leave_one_out
from svmqp.analysis.path import RegularizationPath, regularization_path
from svmqp.analysis.tuning import Tuning, tune

__all__ = [
    "Audit",
    "CrossCheck",
    "LeaveOneOut",
    "ManyClassAudit",
    "RegularizationPath",
    "Tuning",
    "audit",
    "compare",
    "cross_check",
    "leave_one_out",
    "regularization_path",
    "tune",
]
