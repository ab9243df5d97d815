"""Complementary slackness: each multiplier against where its point lies."""

import numpy as np
from matplotlib.axes import Axes

from svmqp.errors import InputError
from svmqp.inputs import Data
from svmqp.plots.labels import Annotator, Numbering, label_texts
from svmqp.plots.marks import (
    box,
    draw_points,
    groups,
    sample,
)
from svmqp.plots.panel import LegendPlace, Panel
from svmqp.plots.style import (
    GREY,
)
from svmqp.plots.subjects import Drawable, read
from svmqp.problems import Classification, Regression


def multipliers(
    subject: Drawable,
    X: Data = None,
    y: Data = None,
    *,
    sample_weight: Data = None,
    part: int | None = None,
    ax: Axes | None = None,
    numbers: Numbering = False,
    legend: LegendPlace = True,
    title: bool | str = True,
) -> Axes:
    """Draw each α against y·f(x), over the line to which the KKT conditions confine every point.

    The line is C times the slope of the loss. Regression shows `α − α*` against the residual, and the one-class models
    α against f(x). With sample weights, α is divided by its row's weight. An extended or user-written model gets the
    line if its slack has a linear price, or if every row still lies on the line of the stock model's loss.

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
        If the rows have no multipliers. LinearSVC and LinearSVR keep none, so they are drawn with the optimum's, but
        only if their f is within 1% of the optimal f.

    Examples
    --------
    >>> import svmqp
    >>> from matplotlib.figure import Figure
    >>> problem = svmqp.HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> ax = svmqp.plots.multipliers(problem, ax=Figure().add_subplot())
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('y·f(x)', 'α')
    """
    fit = read("multipliers", subject, X, y, sample_weight, part).fit()
    if fit.alpha is None:
        raise InputError(
            "no multiplier is known for each row: either this formulation has no `margin` that gives one, or this "
            "estimator keeps none and is too far from its optimum. Use plots.boundary, or audit."
        )
    problem = fit.problem
    charge = fit.charge
    rows = sample(groups(problem))
    texts = label_texts(fit, rows, numbers)
    panel = Panel(ax, legend, title)
    # The horizontal axis is origin + direction · u.
    is_classifier = isinstance(problem, Classification)
    origin = int(is_classifier)
    direction = 1 if isinstance(problem, Regression) else -1
    across, up = ("y − f(x)", "α − α*") if direction > 0 else ("y·f(x)" if is_classifier else "f(x)", "α")
    points = np.c_[origin + direction * fit.u, fit.unit_alpha][rows]
    draw_points(panel, fit, rows, points)
    if charge and charge.is_priced:
        u, alpha = charge.kkt_line(*box(np.r_[fit.u[rows], charge.knots, origin]), 1.1 * max(abs(points[:, 1])))
        panel.ax.plot(origin + direction * u, alpha, color=GREY, linewidth=1.5, zorder=1, label="KKT conditions")
    if is_classifier:
        panel.ax.axvline(0, color=GREY, linewidth=1, linestyle=":", zorder=1, label="boundary")
    if any(fit.weights[rows] != 1):
        up += " per unit of sample weight"
    Annotator(panel, points).label(texts)
    return panel.caption(fit.title, across, up)
