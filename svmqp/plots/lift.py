"""The data in feature space, where the boundary is a plane."""

from __future__ import annotations

from itertools import combinations, product

import numpy as np
from matplotlib.axes import Axes
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

from svmqp.gram.features import FeatureGram
from svmqp.inputs import Floats, dense
from svmqp.kernels import Linear, Polynomial
from svmqp.plots.coordinates import box, own_features, principal
from svmqp.plots.marks import MOST_POINTS, draw_points, sample
from svmqp.plots.panel import LegendPlace, Panel
from svmqp.plots.style import GREEN
from svmqp.plots.subjects import Subject, refuse_regression, solution_of
from svmqp.plots.words import feature_name, is_flat, title_of
from svmqp.solution import Solution

# The camera looks down by this many degrees, and meets the plane at an angle with this sine: nearly edge-on.
ELEVATION, GLANCE = 12, 0.12


def lift(subject: Subject, *, ax: Axes | None = None, legend: LegendPlace = True, title: bool | str = True) -> Axes:
    """The points in three dimensions, with the plane f = 0. `ax` needs `projection="3d"`.

    A φ with three components is drawn as it is. Otherwise the height is f, which is φ's component along w.
    """
    refuse_regression(subject, "lift")
    solution = solution_of(subject, "lift")
    panel = Panel(ax, legend, title, "3d")
    ax, rows = panel.ax, sample(solution.problem, MOST_POINTS)
    points, names, normal, offset = _feature_map(solution) or _by_height(solution)
    low, high = box(points[rows])
    draw_points(panel, solution, rows, points[rows])
    corners = [] if is_flat(solution) else _section(normal, offset, low, high)
    if len(corners):
        look = {"facecolor": (GREEN, 0.25), "edgecolor": GREEN}
        ax.add_collection(Poly3DCollection([corners], label="plane f = 0", **look), autolim=False)
    else:
        panel.key("no plane meets the data")
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), zlim=(low[2], high[2]))
    ax.locator_params(nbins=4)
    ax.set_box_aspect((1, 1, 1), zoom=0.95)  # type: ignore[arg-type, call-arg]
    ax.view_init(ELEVATION, _azimuth(normal * (high - low)))  # type: ignore[attr-defined]
    return panel.caption(title_of(solution), *names)


def _feature_map(solution: Solution) -> tuple[Floats, list[str], Floats, float] | None:
    """φ(X), its components' names, w and b, if φ has three components."""
    problem = solution.problem
    kernel, gram = problem.kernel, problem.gram
    if not isinstance(gram, FeatureGram) or gram.features.shape[1] != 3:
        return None
    names = [feature_name(problem, column) for column in range(problem.X.shape[1])]
    points = dense(problem.X) if isinstance(kernel, Linear) else dense(gram.features) + gram.centre
    if isinstance(kernel, Polynomial):
        is_textbook = kernel == Polynomial(2)
        names = [f"{names[0]}²", f"√2 {names[0]} {names[1]}", f"{names[1]}²"] if is_textbook else ["φ₁", "φ₂", "φ₃"]
    return points, names, solution.dual_coef @ dense(gram.features), solution.b


def _by_height(solution: Solution) -> tuple[Floats, list[str], Floats, float]:
    problem = solution.problem
    floor, names = own_features(problem, 2) or principal(problem, 2, across=solution)
    if len(names) == 1:
        second, more = principal(problem, 1, across=solution)
        floor, names = np.hstack([floor, second]), names + more
    heights = np.full(problem.size, solution.b) if is_flat(solution) else solution.decision
    return np.column_stack([floor, heights]), [*names, "f(x) = w·φ(x) + b"], np.array([0.0, 0, 1]), 0.0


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
