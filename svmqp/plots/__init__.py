"""Pictures. Each function takes `ax=` and returns the Axes; none shows the figure or changes a global style."""

from svmqp.plots.boundary import boundary
from svmqp.plots.duality import duality
from svmqp.plots.hulls import hulls
from svmqp.plots.lift import lift
from svmqp.plots.loss import loss
from svmqp.plots.multipliers import multipliers
from svmqp.plots.path import path
from svmqp.plots.tube import tube
from svmqp.plots.tuning import tuning

__all__ = ["boundary", "duality", "hulls", "lift", "loss", "multipliers", "path", "tube", "tuning"]
