"""The data in feature space, where the boundary is a plane."""

from __future__ import annotations

from itertools import combinations, product

import numpy as np
from matplotlib.axes import Axes
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

from svmqp.inputs import Data, Floats, dense
from svmqp.kernels import Linear, Polynomial
from svmqp.plots.coordinates import box, principal
from svmqp.plots.fits import Fit
from svmqp.plots.marks import MOST_POINTS, draw_points, sample
from svmqp.plots.panel import LegendPlace, Panel
from svmqp.plots.style import GREEN
from svmqp.plots.subjects import Subject, fit_of, read, refuse_regression
from svmqp.plots.words import feature_name

# The camera looks down by this many degrees, and meets the plane at an angle with this sine: nearly edge-on.
ELEVATION, GLANCE = 12, 0.12


def lift(
    subject: Subject,
    X: Data = None,
    y: Data = None,
    *,
    sample_weight: Data = None,
    part: int | None = None,
    ax: Axes | None = None,
    legend: LegendPlace = True,
    title: bool | str = True,
) -> Axes:
    """The points in three dimensions, with the plane f = 0. `ax` needs `projection="3d"`.

    A φ with three components is drawn as it is. Otherwise the height is f, which is φ's component along w.
    """
    source = read("lift", subject, X, y, sample_weight, part)
    refuse_regression(source, "lift")
    fit, panel = fit_of(source, "lift"), Panel(ax, legend, title, "3d")
    ax, rows = panel.ax, sample(fit.problem, MOST_POINTS)
    points, names, normal, offset = _feature_map(fit) or _by_height(fit)
    low, high = box(points[rows])
    draw_points(panel, fit, rows, points[rows])
    corners = [] if fit.is_flat else _section(normal, offset, low, high)
    if len(corners):
        look = {"facecolor": (GREEN, 0.25), "edgecolor": GREEN}
        ax.add_collection(Poly3DCollection([corners], label="plane f = 0", **look), autolim=False)
    else:
        panel.key("no plane meets the data")
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), zlim=(low[2], high[2]))
    ax.locator_params(nbins=4)
    ax.set_box_aspect((1, 1, 1), zoom=0.95)  # type: ignore[arg-type, call-arg]
    ax.view_init(ELEVATION, _azimuth(normal * (high - low)))  # type: ignore[attr-defined]
    return panel.caption(fit.title, *names)


def _feature_map(fit: Fit) -> tuple[Floats, list[str], Floats, float] | None:
    """φ(X), its components' names, w and b, if φ has three components and the rows' f fixes the plane."""
    problem, width = fit.problem, fit.problem.X.shape[1]
    if problem.kernel.feature_count(width) != 3 or not fit.norm > 0:
        return None
    points = dense(problem.kernel.features(problem.X))
    centre = points.mean(axis=0)
    w = np.linalg.lstsq(points - centre, fit.decision - fit.decision.mean())[0]
    # Rows that lie in one plane leave a part of w open. The shortest w is right only if it has the right length.
    if not np.isclose(np.linalg.norm(w), fit.norm, rtol=1e-3):
        return None
    names = [feature_name(problem.feature_names, column, width) for column in range(width)]
    if problem.kernel == Polynomial(2):
        names = [f"{names[0]}²", f"√2 {names[0]} {names[1]}", f"{names[1]}²"]
    elif width != 3 or not isinstance(problem.kernel, Linear):
        names = ["φ₁", "φ₂", "φ₃"]
    return points, names, w, fit.decision.mean() - w @ centre


def _by_height(fit: Fit) -> tuple[Floats, list[str], Floats, float]:
    floor, names = (fit.features.points, fit.features.names) if fit.features else principal(fit.problem, 2, across=fit)
    if len(names) == 1:
        second, more = principal(fit.problem, 1, across=fit)
        floor, names = np.hstack([floor, second]), names + more
    height = "f(x)" + " = w·φ(x) + b" * bool(fit.norm > 0)
    return np.column_stack([floor, fit.heights]), [*names, height], np.array([0.0, 0, 1]), 0.0


def _section(normal: Floats, offset: float, low: Floats, high: Floats) -> list[Floats]:
    """The corners, in order, of the polygon in which the plane cuts the box."""
    vertices, cuts = np.array(list(product(*zip(low, high, strict=True)))), []
    for a, b in combinations(vertices, 2):
        at_a, at_b = a @ normal + offset, b @ normal + offset
        if np.count_nonzero(a != b) == 1 and (at_a > 0) != (at_b > 0):
            cuts.append(a + (b - a) * at_a / (at_a - at_b))
    if not cuts:
        return []
    flat = np.delete((cuts - np.mean(cuts, axis=0)) / (high - low), np.abs(normal * (high - low)).argmax(), axis=1)
    return [cuts[k] for k in np.argsort(np.arctan2(*flat.T))]


def _azimuth(normal: Floats) -> float:
    """The direction, near Matplotlib's usual one, from which the plane is seen at a glance."""
    # Looking straight along an axis would pile its ticks up.
    degrees = np.concatenate([np.arange(start + 18, start + 73) for start in (-180, -90, 0)])
    around, up = np.radians(degrees), np.radians(ELEVATION)
    sines = (normal[0] * np.cos(around) + normal[1] * np.sin(around)) * np.cos(up) + normal[2] * np.sin(up)
    misses = np.abs(np.abs(sines) / (np.linalg.norm(normal) or 1.0) - GLANCE)
    return float(degrees[(misses + 1e-4 * np.abs(degrees + 60)).argmin()])
