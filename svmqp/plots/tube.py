"""The regression function and its tube."""

import numpy as np
from matplotlib.axes import Axes

from svmqp.errors import InputError
from svmqp.inputs import Data
from svmqp.plots.labels import Annotator, Numbering, label_texts
from svmqp.plots.marks import (
    box,
    draw_points,
    draw_slack,
    groups,
    sample,
)
from svmqp.plots.panel import LegendPlace, Panel
from svmqp.plots.style import (
    ABOVE_MOST,
    BOUNDARY,
    MARGIN,
    ORANGE,
    number,
)
from svmqp.plots.subjects import Drawable, read
from svmqp.problems import Regression

CURVE_POINTS = 500


def tube(
    subject: Drawable,
    X: Data = None,
    y: Data = None,
    *,
    sample_weight: Data = None,
    part: int | None = None,
    ax: Axes | None = None,
    numbers: Numbering = False,
    alphas: bool = False,
    legend: LegendPlace = True,
    title: bool | str = True,
) -> Axes:
    """Draw a regression function, its tube, the slack, and the points marked by category.

    With one feature it draws f and the tube f ± ε. With more it draws y against f, where the tube is a band round the
    diagonal. Under another loss the tube is where the loss is 0, so `Squared` and `Quantile` have none.

    Parameters
    ----------
    subject
        A Solution, a problem or formulation, which is solved first, or a fitted estimator.
    X, y, sample_weight
        With an estimator, and only then: the data that its `fit` was given.
    part
        Which binary problem of a many-class estimator to draw, counting from 0.
    ax
        The Axes to draw on. By default a new pyplot figure is made.
    numbers
        True numbers the points from 1, as derivations do, and "rows" from 0, as `kkt_table` does. At most 100 points
        can be labelled.
    alphas
        Label each support vector with its α, or with `numbers` each point. A simple fraction is shown as one.
    legend
        True places it to suit the panel, and False leaves it out. Or "right", "below", "inside", or "figure" for one
        legend under all the panels of a figure with `layout="constrained"`.
    title
        Your own text, or False for none.

    Returns
    -------
    matplotlib.axes.Axes
        The Axes that were drawn on.

    Raises
    ------
    InputError
        If the model is no regression.

    Examples
    --------
    >>> import svmqp
    >>> from matplotlib.figure import Figure
    >>> problem = svmqp.EpsilonRegression([[0], [1], [2], [3]], [0, 2, 1, 3], epsilon=0.5)
    >>> ax = svmqp.plots.tube(problem, ax=Figure().add_subplot())
    >>> ax.get_legend_handles_labels()[1][-1]
    'tube, ε = 0.5'
    """
    source = read("tube", subject, X, y, sample_weight, part)
    problem = source.problem
    if not isinstance(problem, Regression):
        raise InputError(f"only regression has a tube, and this is a {type(problem).__name__}. Use plots.boundary.")
    fit = source.fit()
    rows = sample(groups(problem))
    texts = label_texts(fit, rows, numbers, alphas)
    panel = Panel(ax, legend, title)
    ax = panel.ax
    feature = fit.features if fit.features and len(fit.features.names) == 1 else None
    across, (name,) = feature or (fit.decision, ["f(x)"])
    points = np.c_[across, problem.y][rows]
    x = np.linspace(*box(points[:, 0]), CURVE_POINTS)
    f = fit.function(x[:, None]) if feature else x
    draw_points(panel, fit, rows, points)
    draw_slack(panel, points, np.outer(fit.shortfalls[rows], [0, -1]))
    ax.plot(x, f, label="f(x)" if feature else "y = f(x)", zorder=ABOVE_MOST, **BOUNDARY)
    if fit.charge:
        for knot in filter(None, fit.charge.knots):
            ax.plot(x, f + knot, zorder=ABOVE_MOST, gid="edge", **MARGIN)
        low, high = fit.charge.free_of_charge
        if -np.inf < low < high < np.inf:
            label = f"tube, ε = {number(high)}" if low == -high else f"tube, {number(low)} ≤ y − f ≤ {number(high)}"
            ax.fill_between(x, f + low, f + high, color=ORANGE, alpha=0.25, linewidth=0, label=label)
    Annotator(panel, points).label(texts)
    return panel.caption(fit.title, name, "y")
