"""Pictures of a model, its multipliers and its duality.

Each function draws on `ax=` or on a new figure, and returns the Axes. None shows the figure or changes Matplotlib's
settings. A problem is solved first, so any error of `solve` can arise.

- f is the model's own `decision_function`. An estimator is drawn with its own f and multipliers, in your own features,
  even if it stopped short of its optimum.
- Colour and shape tell the class. A pale point has α = 0, a black outline marks a free α, and a hollow point is
  bounded. Where a formulation defines no categories, the points with α ≠ 0 are outlined.
- Rows of weight 0 are left out. Beyond 2,000 rows a fixed sample is drawn, and the legend says so. Slack is drawn for
  up to 300 points.
- The title names the model, the kernel and their parameters, with γ as the problem resolved it.
- The legend goes beside a wide panel and under a narrow one; in a wide panel with no layout engine it goes inside.
  A panel narrower than 3.75 inches gets smaller type and markers, down to 7 points, and a legend without counts. These
  sizes follow Matplotlib's `font.size`.
- Labels and column names are plain text. Characters that Matplotlib's font lacks are taken from any installed font
  that has them.
"""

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
