"""`leave_one_out`: every row's held-out f from one solve, by pivoting, and each with its certificate."""

from svmqp.analysis.leaving_out.report import LeaveOneOut
from svmqp.analysis.leaving_out.routes import leave_one_out

__all__ = ["LeaveOneOut", "leave_one_out"]
