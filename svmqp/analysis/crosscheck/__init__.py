"""`cross_check`: a primal against its dual, be they a stock model's, generated, or the user's own."""

from svmqp.analysis.crosscheck.checking import cross_check
from svmqp.analysis.crosscheck.report import Comparison, CrossCheck, CrossChecks, DualCheck, Match, Slip

__all__ = ["Comparison", "CrossCheck", "CrossChecks", "DualCheck", "Match", "Slip", "cross_check"]
