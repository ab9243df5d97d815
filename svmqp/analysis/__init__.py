"""Checks and comparisons built on `solve`."""

from svmqp.analysis.crosscheck import CrossCheck, cross_check

__all__ = ["CrossCheck", "cross_check"]
