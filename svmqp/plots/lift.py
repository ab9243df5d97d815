"""The data in feature space, where the boundary is a plane."""

from itertools import combinations, product

import numpy as np
from matplotlib.axes import Axes
from mpl_toolkits.mplot3d import Axes3D
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

from svmqp.inputs import Data, Floats, dense
from svmqp.kernels import Linear, Polynomial
from svmqp.plots.marks import (
    box,
    draw_points,
    groups,
    principal,
    sample,
)
from svmqp.plots.panel import LegendPlace, Panel
from svmqp.plots.style import (
    GREEN,
    feature_names,
)
from svmqp.plots.subjects import Drawable, Fit, read

# The camera looks down by this many degrees, and meets the plane at an angle with this sine: nearly edge-on.
ELEVATION, GLANCE = 12, 0.12
# It looks from one of these directions, and on a tie from the first. Straight along an axis, the ticks would pile up.
AZIMUTHS = np.r_[-60:-17, -72:-60, -162:-107, 18:73]


def lift(
    subject: Drawable,
    X: Data = None,
    y: Data = None,
    *,
    sample_weight: Data = None,
    part: int | None = None,
    ax: Axes | None = None,
    legend: LegendPlace = True,
    title: bool | str = True,
) -> Axes:
    """Draw the points in three dimensions of feature space, where the boundary f = 0 is a plane.

    A feature map with three components, such as that of `Polynomial(2)` on two features, is drawn as it is. Otherwise
    the height is f, the component of φ along w, above the features or two principal axes.

    Parameters
    ----------
    subject
        A Solution, a problem or formulation, which is solved first, or a fitted estimator.
    X, y, sample_weight
        With an estimator, and only then: the data that its `fit` was given.
    part
        Which binary problem of a many-class estimator to draw, counting from 0.
    ax
        Axes with `projection="3d"`. By default a new pyplot figure is made.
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
        For regression, or for Axes that are not three-dimensional.

    Examples
    --------
    >>> import svmqp
    >>> from matplotlib.figure import Figure
    >>> X, y = [[1, 1], [-1, -1], [1, -1], [-1, 1], [2, 1], [1, -2]], [1, 1, -1, -1, 1, -1]
    >>> problem = svmqp.HardMargin(X, y, svmqp.kernels.Polynomial(2))
    >>> ax = svmqp.plots.lift(problem, ax=Figure().add_subplot(projection="3d"))
    >>> ax.get_xlabel(), ax.get_ylabel(), ax.get_zlabel()
    ('x₁²', '√2 x₁ x₂', 'x₂²')
    """
    source = read("lift", subject, X, y, sample_weight, part)
    source.refuse_regression()
    fit = source.fit()
    panel = Panel(ax, legend, title, "3d")
    space: Axes3D = panel.ax
    rows = sample(groups(fit.problem))
    points, names, normal, offset = _feature_map(fit) or _by_height(fit)
    low, high = box(points[rows])
    draw_points(panel, fit, rows, points[rows])
    if not fit.is_flat and (corners := _section(normal, offset, low, high)):
        plane = Poly3DCollection([corners], label="plane f = 0", facecolor=(GREEN, 0.25), edgecolor=GREEN)
        space.add_collection(plane, autolim=False)
    else:
        panel.key("no plane meets the data")
    space.axis(np.c_[low, high].ravel())
    space.locator_params(nbins=4)
    space.set_box_aspect((1, 1, 1), zoom=0.95)
    space.view_init(ELEVATION, _azimuth(normal * (high - low)))
    return panel.caption(fit.title, *names)


def _feature_map(fit: Fit) -> tuple[Floats, list[str], Floats, float] | None:
    """φ(X), its components' names, w and b, if φ has three components and the rows' f fixes the plane."""
    problem = fit.problem
    width = problem.X.shape[1]
    if problem.kernel.feature_count(width) != 3 or not fit.norm > 0:
        return None
    points = dense(problem.kernel.features(problem.X))
    centre = points.mean(axis=0)
    w = np.linalg.lstsq(points - centre, fit.decision - fit.decision.mean())[0]
    # Rows that lie in one plane leave a part of w open. The shortest w is right only if it has the right length.
    if not np.isclose(np.linalg.norm(w), fit.norm, rtol=1e-3):
        return None
    names = feature_names(problem.feature_names, width)
    if problem.kernel == Polynomial(2):
        names = [f"{names[0]}²", f"√2 {names[0]} {names[1]}", f"{names[1]}²"]
    elif width != 3 or not isinstance(problem.kernel, Linear):
        names = ["φ₁", "φ₂", "φ₃"]
    return points, names, w, fit.decision.mean() - w @ centre


def _by_height(fit: Fit) -> tuple[Floats, list[str], Floats, float]:
    """f above the user's features, with as many principal axes as it takes to make a floor."""
    floor, names = fit.features or principal(fit.problem, 2, across=fit)
    if len(names) == 1:
        second, more = principal(fit.problem, 1, across=fit)
        floor = np.c_[floor, second]
        names = names + more
    height = "f(x) = w·φ(x) + b" if fit.norm > 0 else "f(x)"
    return np.c_[floor, fit.decision], [*names, height], np.eye(3)[2], 0.0


def _section(normal: Floats, offset: float, low: Floats, high: Floats) -> list[Floats]:
    """The corners, in order, of the polygon in which the plane cuts the box."""
    cuts = []
    for a, b in combinations(map(np.array, product(*np.c_[low, high])), 2):
        at_a, at_b = np.array([a, b]) @ normal + offset
        if sum(a != b) == 1 and (at_a > 0) != (at_b > 0):
            cuts.append(a + (b - a) * at_a / (at_a - at_b))
    # Seen along the axis that faces the plane most squarely, the corners go round their mean.
    facing = abs(normal * (high - low)).argmax()
    return sorted(cuts, key=lambda cut: np.arctan2(*np.delete(cut - np.mean(cuts, axis=0), facing)))


def _azimuth(normal: Floats) -> float:
    """The direction, near Matplotlib's usual one, from which the plane is seen at a glance."""
    around = np.radians(AZIMUTHS)
    up = np.radians(ELEVATION)
    sines = normal[:2] @ [np.cos(around), np.sin(around)] * np.cos(up) + normal[2] * np.sin(up)
    return float(AZIMUTHS[abs(abs(sines) / np.linalg.norm(normal) - GLANCE).argmin()])
