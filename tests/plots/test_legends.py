"""What a legend says of a colour, a shape or a line is true of what is drawn in it."""

import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from sklearn.svm import SVC

from svmqp import SoftMargin, plots
from tests.plots.drawn import legend_of, marked

# Three cats and one dog. w = (1/2, 1/2) and |b| = 2, and α = 1/4 at (3, 3) and (1, 1), for any C ≥ 1/4.
X, Y = np.array([[3, 3], [4, 3], [4, 5], [1, 1]]), np.array(["cat", "cat", "cat", "dog"])
PROBLEMS = [SoftMargin(X, Y, positive=positive) for positive in ("cat", "dog")]


def key_colour(ax, label):
    handle = ax.get_legend().legend_handles[legend_of(ax).index(label)]
    return to_hex(handle.get_color() if isinstance(handle, Line2D) else handle.get_facecolor()[0])


def points_like(ax, label):
    """The points that are drawn in the colour of this entry of the legend."""
    scatters = [each for each in ax.collections if hasattr(each, "get_sizes") and len(each.get_sizes())]
    alike = [each for each in scatters if to_hex(each.get_facecolor()[0]) == key_colour(ax, label)]
    return sorted(point for each in alike for point in each.get_offsets().tolist())


@pytest.mark.parametrize("problem", PROBLEMS, ids=["cat", "dog"])
@pytest.mark.parametrize("picture", [plots.boundary, plots.hulls, plots.multipliers, plots.loss, plots.lift])
def test_each_class_has_the_colour_of_its_points(picture, problem):
    ax = picture(problem, ax=Figure().add_subplot(projection="3d" if picture is plots.lift else None))
    assert (len(points_like(ax, "class cat")), len(points_like(ax, "class dog"))) == (3, 1)
    if picture in (plots.boundary, plots.hulls):
        assert points_like(ax, "class dog") == [[1, 1]]


@pytest.mark.parametrize("subject", [PROBLEMS[:1], PROBLEMS[1:], [SVC(kernel="linear").fit(X, Y), X, Y]])
def test_each_side_is_shaded_in_the_colour_of_its_class(subject, ax):
    plots.boundary(*subject, ax=ax)
    (shading,) = (each for each in ax.collections if getattr(each, "filled", False))
    for label, point in (("class cat", (3.5, 3.5)), ("class dog", (1.2, 1.2))):
        regions = zip(shading.get_paths(), shading.get_facecolor(), strict=True)
        assert [to_hex(colour) for path, colour in regions if path.contains_point(point)] == [key_colour(ax, label)]


@pytest.mark.parametrize("problem", PROBLEMS, ids=["cat", "dog"])
def test_each_class_has_the_colour_of_its_multipliers_on_the_path(problem, ax):
    plots.path(problem, ax=ax)
    colours = [to_hex(line.get_color()) for line in ax.lines if len(line.get_xdata())]
    assert [colours.count(key_colour(ax, f"class {name}")) for name in ("cat", "dog")] == [3, 1]


def test_each_of_many_classes_has_the_colour_of_its_points(ax):
    labels = ["c", "b", "b", "a"]
    plots.boundary(SVC(kernel="linear").fit(X, labels), X, labels, ax=ax)
    assert [points_like(ax, f"class {name}") for name in "abc"] == [[[1, 1]], [[4, 3], [4, 5]], [[3, 3]]]


def test_each_category_has_its_range_its_count_and_its_look(ax):
    """α = (1/6, 1/6, 1/3, 0), so with C = 1/3 two points are free and one is bounded."""
    plots.boundary(SoftMargin([[-1, 2], [1, 2], [0, 0], [0, 4]], [1, 1, -1, 1], C=1 / 3), ax=ax)
    assert legend_of(ax)[2:5] == ["zero, α = 0 (1)", "free, 0 < α < C (2)", "bounded, α = C (1)"]
    assert (marked(ax, "bounded").tolist(), marked(ax, "zero").tolist()) == ([[0, 0]], [[0, 4]])

    def look(points):
        return to_hex(points.get_facecolor()[0]) == "#ffffff", points.get_facecolor()[0, 3], points.get_sizes()[0]

    for category, key in zip(("zero", "free", "bounded"), ax.get_legend().legend_handles[2:5], strict=True):
        assert {look(each) for each in ax.collections if each.get_gid() == category} == {look(key)}
