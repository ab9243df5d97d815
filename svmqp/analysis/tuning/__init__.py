"""`tune`: cross-validation over a grid, with kernel values and starting points shared, and every fit certified."""

from svmqp.analysis.tuning.searching import Tuning, tune

__all__ = ["Tuning", "tune"]
