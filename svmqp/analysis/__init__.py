"""Checks and comparisons built on `solve`."""

from svmqp.analysis.crosscheck import CrossCheck, cross_check
from svmqp.analysis.path import RegularizationPath, regularization_path

__all__ = ["CrossCheck", "RegularizationPath", "cross_check", "regularization_path"]
