"""From a fitted estimator and its training data to the problems that it was meant to solve, and its answers."""

from svmqp.analysis.fitted.parts import Part
from svmqp.analysis.fitted.reading import is_estimator, problems_of

__all__ = ["Part", "is_estimator", "problems_of"]
