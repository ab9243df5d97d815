"""Awkward input gets a picture or a clear message, and nothing global changes."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy import sparse

import svmqp
from svmqp import InputError, SoftMargin, kernels, losses, plots, solve
from tests.plots.drawn import legend_of

X = np.random.default_rng(0).normal(size=(20, 3))
Y = X[:, 0] * X[:, 1] > 0
FOR_CLASSES = [plots.boundary, plots.multipliers, plots.duality, plots.path, plots.lift, plots.hulls, plots.loss]
AWKWARD = {
    "w = 0": SoftMargin([[0, 0], [1, 1], [0, 1], [1, 0]], [1, 1, 0, 0]),
    "one place": SoftMargin(np.ones((3, 2)), [1, 1, 0]),
    "one feature": SoftMargin([[0], [1], [3]], ["no", "no", "yes"]),
    "constant feature": SoftMargin([[7, 0], [7, 1]], [0, 1]),
    "sparse": SoftMargin(sparse.csr_array(X[:, :2]), Y, kernel=kernels.RBF(2)),
    "wide": SoftMargin(sparse.eye(20, 5000), Y),
    "precomputed": SoftMargin(X @ X.T, Y, kernel=kernels.Precomputed()),
}


def axes_for(picture):
    return Figure(dpi=30).add_subplot(projection="3d" if picture is plots.lift else None)


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_data_is_drawn(name):
    solution = solve(AWKWARD[name])
    for picture in FOR_CLASSES:
        ax = axes_for(picture)
        assert picture(solution, ax=ax) is ax
        assert legend_of(ax) and np.isfinite([ax.get_xlim(), ax.get_ylim()]).all()


def test_flat_classifier_says_that_it_has_no_boundary(ax):
    assert "no boundary: f = 0 everywhere" in legend_of(plots.boundary(AWKWARD["w = 0"], ax=ax))


def test_a_small_w_is_not_called_zero(ax):
    assert "w = 0" not in plots.boundary(SoftMargin([[0, 0], [1, 0], [1, 1]], [0, 1, 1], C=1e-11), ax=ax).get_title()


def test_one_class_has_a_boundary_but_no_margins(ax, ax3d):
    solution = solve(svmqp.OneClass(X[:, :2], kernel=kernels.RBF()))
    assert legend_of(plots.boundary(solution, ax=ax))[3:] == ["boundary, f = 0"]
    assert "plane f = 0" in legend_of(plots.lift(solution, ax=ax3d))


def test_many_rows_are_sampled_and_a_rare_class_is_kept(ax):
    points = np.random.default_rng(0).normal(size=(20_000, 2))
    problem = SoftMargin(points, points[:, 0] > 3, kernel=kernels.RBF())
    rare = np.count_nonzero(problem.y)
    with pytest.raises(svmqp.TooLargeError, match="2,000 rows"):
        plots.hulls(problem, ax=ax)
    plots.hulls(SoftMargin(points, problem.y), ax=ax)
    positive, negative = (len(collection.get_offsets()) for collection in ax.collections)
    assert positive == rare and negative <= 2000
    assert f"{positive + negative:,} of 20,000 rows drawn" in legend_of(ax)


def test_labels_and_column_names_stay_text():
    table = pd.DataFrame(X[:, :2], columns=[r"$\nonsense$", "_hidden"])
    solution = solve(SoftMargin(table, np.where(Y, r"$\frac$", "_no")))
    for picture in (plots.boundary, plots.lift, plots.hulls):
        ax = picture(solution, ax=axes_for(picture))
        ax.figure.draw_without_rendering()
        assert ax.get_xlabel() == r"$\nonsense$"
        assert {"class _no", r"class $\frac$"} <= set(legend_of(ax))
    ax = plots.path(solution, show="w", ax=axes_for(plots.path))
    ax.figure.draw_without_rendering()
    assert legend_of(ax)[:2] == [r"weight of $\nonsense$", "weight of _hidden"]


@pytest.mark.parametrize("picture", [plots.boundary, plots.lift])
def test_own_figure_holds_its_legend_and_no_style_changes(picture):
    pyplot.switch_backend("Agg")
    style = dict(matplotlib.rcParams)
    ax = picture(SoftMargin(X[:, :2] * [1.5, 1], Y, kernel=kernels.RBF()))
    pyplot.close(ax.figure)
    ax.figure.draw_without_rendering()
    assert all(ax.figure.bbox.contains(*corner) for corner in ax.get_legend().get_window_extent().corners())
    assert dict(matplotlib.rcParams) == style


@pytest.mark.parametrize(
    ("picture", "subject", "options", "message"),
    [
        (plots.boundary, svmqp.EpsilonRegression(X, X[:, 0]), {}, "plots.tube"),
        (plots.lift, svmqp.EpsilonRegression(X, X[:, 0]), {}, "plots.tube"),
        (plots.tube, AWKWARD["w = 0"], {}, "only regression"),
        (plots.hulls, svmqp.OneClass(X), {}, "two classes"),
        (plots.path, svmqp.NuClassification(X, Y), {}, "SoftMargin or a HardMargin"),
        (plots.path, AWKWARD["sparse"], {"show": "w"}, "feature space"),
        (plots.path, AWKWARD["sparse"], {"show": "C"}, "show must be"),
        (plots.hulls, SoftMargin(X, Y, intercept=False), {}, "intercept"),
        (plots.path, SoftMargin(X, Y, intercept=False), {}, "intercept"),
        (plots.path, SoftMargin(X, Y, loss=losses.Pinball(0.3)), {}, "hinge"),
        (plots.loss, svmqp.HardMargin([[0], [1]], [0, 1]), {}, "no loss"),
        (plots.loss, [losses.Hinge(), "hinge"], {}, "holds a str"),
        (plots.loss, [], {}, "holds nothing"),
        (plots.duality, AWKWARD["w = 0"], {"solver": "clarabel"}, "engines"),
        (plots.duality, AWKWARD["w = 0"], {"iterates": [[0, 0]]}, "each of the 4 points"),
        (plots.boundary, AWKWARD["w = 0"], {"arrow": True}, "w = 0"),
        (plots.boundary, AWKWARD["sparse"], {"width": True}, "feature space"),
        (plots.boundary, svmqp.SVDD(X), {"arrow": True}, "no hyperplane"),
        (plots.boundary, AWKWARD["sparse"], {"numbers": "all"}, "numbers must be"),
        (plots.boundary, AWKWARD["sparse"], {"legend": "left"}, "legend must be"),
        (plots.boundary, AWKWARD["sparse"], {"X": X}, "its own data"),
        (plots.boundary, AWKWARD["sparse"], {"legend": "figure", "ax": Figure().add_subplot()}, "constrained"),
        (plots.boundary, SoftMargin(np.eye(101), np.arange(101) % 2), {"numbers": True}, "at most 100"),
        (plots.duality, X, {}, "needs a Solution or a problem"),
        (plots.lift, AWKWARD["w = 0"], {"ax": Figure().add_subplot()}, 'projection="3d"'),
        (plots.boundary, AWKWARD["w = 0"], {"ax": Figure()}, "ax must be"),
    ],
)
def test_refusal_says_why_and_leaves_no_figure(picture, subject, options, message):
    figures = pyplot.get_fignums()
    with pytest.raises(InputError, match=message):
        picture(subject, **options)
    assert pyplot.get_fignums() == figures
