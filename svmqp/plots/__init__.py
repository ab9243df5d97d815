"""Pictures. Each function takes `ax=` and returns the Axes; none shows the figure or changes a global style."""

from svmqp.plots.closest import hulls
from svmqp.plots.decision import boundary
from svmqp.plots.lifting import lift
from svmqp.plots.objectives import duality
from svmqp.plots.regression import tube
from svmqp.plots.regularization import path
from svmqp.plots.slackness import multipliers

__all__ = ["boundary", "duality", "hulls", "lift", "multipliers", "path", "tube"]
