"""What is drawn is where the mathematics puts it."""

import numpy as np
import pytest
from matplotlib.path import Path

import svmqp
from svmqp import HardMargin, SoftMargin, kernels, losses, plots, solve
from tests.plots.drawn import curves, legend_of, marked, named, off_the_kkt_line

TEXTBOOK = HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
X = np.random.default_rng(0).normal(size=(30, 4))
Y = X[:, 0] + X[:, 3] > 0.3
MODELS = [
    HardMargin(X, Y),
    SoftMargin(X[:, :2], Y, C=2, sample_weight=np.arange(30) % 3),
    SoftMargin(X, Y, loss="squared_hinge", kernel=kernels.RBF(), sample_weight=1 + np.arange(30) % 2),
    svmqp.NuClassification(X, Y, nu=0.4),
    svmqp.OneClass(X, nu=0.3, kernel=kernels.RBF()),
    svmqp.SVDD(X[:, :2] + 9, nu=0.3, sample_weight=np.arange(30) % 3),
    HardMargin(X + np.outer(2 * Y - 1, [2, 0, 0, 2]), Y, intercept=False),
    SoftMargin(X[:, :2], Y, C=0.5, loss=losses.Pinball(0.3), intercept=False),
    SoftMargin(X, Y, loss=losses.HuberHinge(0.5) + 2 * losses.Hinge().shifted(1), sample_weight=np.arange(30) % 3),
    svmqp.LossRegression(X[:, :1], X[:, 1], loss=losses.Quantile(0.8) + losses.Huber(0.5).shifted(0.2)),
    svmqp.LossRegression(X[:, :2], X[:, 3], loss=losses.Squared(), kernel=kernels.RBF(), intercept=False),
    svmqp.EpsilonRegression(X[:, :1], X[:, 1] + 50, C=3, epsilon=0.3),
    svmqp.NuRegression(X[:, :3], X[:, 3], kernel=kernels.RBF()),
]


def test_boundary_and_margins_of_the_textbook_example(ax):
    plots.boundary(TEXTBOOK, ax=ax)
    assert named(ax, "boundary").get_paths()[0].vertices.sum(axis=1) == pytest.approx(4)
    for path, total in zip(named(ax, "margins").get_paths(), (2, 6), strict=True):
        assert path.vertices.sum(axis=1) == pytest.approx(total)
    assert marked(ax, "free").tolist() == [[3, 3], [1, 1]]
    assert marked(ax, "zero").tolist() == [[4, 3]]


def test_slack_runs_along_w_to_the_points_own_margin(ax):
    solution = solve(SoftMargin(X[:, :2], Y))
    starts, ends = np.swapaxes(named(plots.boundary(solution, ax=ax), "slack").get_segments(), 0, 1)
    assert starts == pytest.approx(X[solution.slack > 0, :2])
    assert solution.decision_function(ends) == pytest.approx(np.where(Y, 1, -1)[solution.slack > 0])
    assert (ends - starts) @ [solution.w[1], -solution.w[0]] == pytest.approx(0)


@pytest.mark.parametrize(("width", "label", "length"), [(2, "slack ξ/‖w‖", 3), (1, "slack ξ", 0.6)])
def test_a_slack_segment_is_as_long_as_its_label_says(width, label, length, ax):
    """At C = 1/20 both α on the points ±2 are bounded. So w = 1/5, and with b = 0 each ξ is 3/5."""
    plots.boundary(SoftMargin(np.array([[-2, 0], [2, 0]])[:, :width], [0, 1], C=0.05), ax=ax)
    assert label in legend_of(ax)
    assert [np.linalg.norm(a - b) for a, b in named(ax, label).get_segments()] == pytest.approx([length] * 2)


def test_more_features_show_the_hyperplane_edge_on(ax):
    plots.boundary(MODELS[0], ax=ax)
    assert np.abs(marked(ax, "free")[:, 1]) == pytest.approx(1)
    assert (np.abs(marked(ax, "zero")[:, 1]) > 1).all()


@pytest.mark.parametrize("problem", MODELS, ids=repr)
def test_every_multiplier_lies_on_the_kkt_line(problem, ax):
    detours = off_the_kkt_line(plots.multipliers(problem, ax=ax))
    assert detours == pytest.approx(np.zeros(np.count_nonzero(problem.sample_weight)), abs=1e-8)


@pytest.mark.parametrize("problem", MODELS, ids=repr)
def test_objectives_bracket_the_optimum_and_meet(problem, ax):
    plots.duality(problem, ax=ax)
    primal, dual = named(ax, "primal").get_ydata(), named(ax, "dual objective").get_ydata()
    optimum = problem.primal().cvxpy.solve(solver="CLARABEL")
    assert (primal[-1], dual[-1]) == pytest.approx((optimum, optimum), rel=1e-6)
    assert np.nanmin(primal[:-1]) > primal[-1]
    assert (np.diff(dual) > 0).all()


def test_objectives_are_those_of_feasible_points(ax):
    """On the points ±1 with C = 1, α = (t/2, t/2) gives w = t: the primal is t²/2 + 2(1 − t), the dual t − t²/2."""
    t, primal = named(plots.duality(SoftMargin([[-1], [1]], [0, 1]), ax=ax), "primal").get_xydata().T
    assert primal == pytest.approx(t**2 / 2 + 2 * (1 - t))
    assert named(ax, "dual objective").get_ydata() == pytest.approx(t - t**2 / 2)


def test_path_draws_the_closed_form(ax):
    C, alpha = plots.path(TEXTBOOK, ax=ax).lines[0].get_xydata().T
    assert alpha == pytest.approx(np.minimum(C, 0.25))
    ax.clear()
    C, b = plots.path(svmqp.regularization_path(TEXTBOOK), show="b", ax=ax).lines[0].get_xydata().T
    assert b == pytest.approx(np.maximum.reduce([1 - 13 * C, -8 * C, -2 + 0 * C]))


def test_lifted_plane_is_the_circle_between_the_classes(ax3d):
    """Radii 1 and 3 lift to x₁² + x₂² = 1 and 9, so the plane is x₁² + x₂² = 5."""
    ring = np.array([[np.cos(t), np.sin(t)] for t in np.arange(8) * np.pi / 4])
    problem = HardMargin(np.vstack([ring, 3 * ring]), [0] * 8 + [1] * 8, kernels.Polynomial(2))
    plots.lift(problem, ax=ax3d)
    ax3d.figure.draw_without_rendering()
    projected = named(ax3d, "plane").get_paths()[0].vertices
    (left, right), (front, back), (bottom, top) = ax3d.get_xlim(), ax3d.get_ylim(), ax3d.get_zlim()
    assert (left, right) == pytest.approx((bottom, top))
    corners = np.array([[x, y, 5 - x, 1] for x in (left, 5 - left) for y in (front, back)]) @ ax3d.get_proj().T
    expected = corners[:, :2] / corners[:, 3:]
    assert np.linalg.norm(expected[:, None] - projected, axis=2).min(axis=1) == pytest.approx(0, abs=1e-8)


def test_closest_point_can_lie_on_an_edge(ax):
    plots.hulls(HardMargin([[0, 0], [0, 4], [-1, 2], [2, 1]], [1, 1, 1, 0]), ax=ax)
    assert named(ax, "closest").get_xydata() == pytest.approx(np.array([[0, 1], [2, 1]]))


@pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.RBF()])
def test_projected_hulls_keep_their_distance(kernel, ax):
    solution = solve(HardMargin(X, Y, kernel))
    first, second = named(plots.hulls(solution, ax=ax), "closest").get_xydata()
    assert first - second == pytest.approx([solution.margin_width, 0], abs=1e-8)
    assert ax.patches[0].get_xy()[:, 0].min() == pytest.approx(first[0])


def test_witness_lies_in_both_hulls(ax):
    plots.hulls(HardMargin([[0, 0], [1, 1], [0, 1], [1, 0]], [1, 1, 0, 0]), ax=ax)
    assert named(ax, "a point in both").get_xydata() == pytest.approx(np.array([[0.5, 0.5]]))
    ax.clear()
    (witness,) = named(plots.hulls(SoftMargin(X, np.arange(30) % 2), ax=ax), "a point in both").get_xydata()
    assert [Path(patch.get_xy()).contains_point(witness) for patch in ax.patches] == [True, True]


@pytest.mark.parametrize("problem", MODELS[-2:], ids=repr)
def test_slack_ends_on_the_tube(problem, ax):
    solution = solve(problem)
    starts, ends = np.swapaxes(named(plots.tube(solution, ax=ax), "slack").get_segments(), 0, 1)
    outside = solution.slack > 0
    assert starts[:, 1] == pytest.approx(problem.y[outside])
    assert np.abs(ends[:, 1] - solution.decision[outside]) == pytest.approx(solution.epsilon)


def test_margins_are_where_the_loss_begins(ax):
    """On the points ±1 a hinge moved to 1/2 asks only for y·f ≥ 1/2, so f = x/2 and they lie on its margins."""
    plots.boundary(SoftMargin([[-1, 0], [1, 0]], [0, 1], C=10, loss=losses.Hinge().shifted(0.5)), ax=ax)
    assert [curve[:, 0].mean() for curve in curves(ax, "margins")] == pytest.approx([-1, 1])
    assert "margins, f = ±0.5" in legend_of(ax)


def test_two_sided_loss_has_slack_on_both_sides_of_the_margin(ax):
    solution = solve(SoftMargin(X[:, ::3], Y, loss=losses.Pinball(0.3)))
    starts, ends = np.swapaxes(named(plots.boundary(solution, ax=ax), "slack").get_segments(), 0, 1)
    assert len(starts) == solution.counts["bounded"] and np.abs(solution.decision_function(starts)).max() > 1
    assert np.abs(solution.decision_function(ends)) == pytest.approx(1)
    assert any(entry.startswith("free, −0.3C < α < C") for entry in legend_of(ax))


def test_boundary_without_an_intercept_passes_through_the_origin(ax):
    plots.boundary(HardMargin([[2, 1], [-1, 0]], [1, 0], intercept=False), ax=ax)
    assert curves(ax, "boundary")[0][:, 0] == pytest.approx(0, abs=1e-9) and "no intercept" in ax.get_title()


def test_smallest_ball_is_drawn_as_its_circle(ax):
    plots.boundary(svmqp.SVDD([[0, 0], [6, 8], [3, 3], [6, 1]], nu=0.1), ax=ax)
    assert np.linalg.norm(curves(ax, "boundary")[0] - [3, 4], axis=1) == pytest.approx(5, abs=1e-3)
    assert not any("slack" in entry for entry in legend_of(ax))
    ax.figure.draw_without_rendering()
    assert not len(named(ax, "boundary").get_facecolor())


def test_uneven_tube_holds_the_residuals_that_cost_nothing(ax):
    loss = losses.Hinge().shifted(0.5) + losses.Hinge().shifted(0.2).mirrored()
    plots.tube(svmqp.LossRegression(X[:, :1], X[:, 1], loss=loss), ax=ax)
    f = named(ax, "f(x)").get_ydata()
    edges = [line.get_ydata() - f for line in ax.lines if line.get_gid() == "edge"]
    assert np.transpose(edges) == pytest.approx(np.tile([-0.2, 0.5], (len(f), 1)))


def test_losses_are_drawn_as_their_formulas(ax):
    plots.loss({"mine": 2 * losses.Hinge().shifted(5), "_huber": losses.Huber(1)}, ax=ax)
    u, values = ax.lines[0].get_xydata().T
    assert values == pytest.approx(2 * np.maximum(u - 5, 0)) and 5 in u and u.min() < -1 and u.max() > 6
    assert ax.lines[1].get_ydata() == pytest.approx(np.where(np.abs(u) < 1, u**2 / 2, np.abs(u) - 0.5))
    assert [entry.strip() for entry in legend_of(ax)] == ["mine", "_huber"]


def test_points_on_the_loss_add_up_to_the_objective(ax):
    """At C = 1/10 the three points have w = (1/5, 1/5) and the objective 4/25."""
    plots.loss(SoftMargin(TEXTBOOK.X, TEXTBOOK.y, C=0.1), ax=ax)
    u, values = marked(ax, "zero", "free", "bounded").T
    assert values == pytest.approx(np.maximum(u, 0)) and 1 / 25 + values.sum() / 10 == pytest.approx(4 / 25)


def test_given_iterates_are_drawn_step_by_step(ax):
    """α = (0, 2/13, 2/13) is the best on its own line, so its dual objective is half its sum."""
    plots.duality(SoftMargin(TEXTBOOK.X, TEXTBOOK.y), iterates=[[0, 0, 0], [0, 2 / 13, 2 / 13], [0.25, 0, 0.25]], ax=ax)
    assert named(ax, "dual objective").get_xydata() == pytest.approx(np.array([[0, 0], [1, 2 / 13], [2, 1 / 4]]))
    assert named(ax, "primal").get_ydata()[[0, 2]] == pytest.approx([2, 1 / 4])


@pytest.mark.parametrize(
    ("solver", "problem"), [("smo", MODELS[2]), ("smo", MODELS[3]), ("newton", MODELS[1])], ids=repr
)
def test_an_engines_steps_bracket_the_optimum_and_close_in(solver, problem, ax):
    plots.duality(problem, solver=solver, ax=ax)
    (steps, primal), dual = named(ax, "primal").get_xydata().T, named(ax, "dual objective").get_ydata()
    optimum = problem.primal().cvxpy.solve(solver="CLARABEL")
    assert steps[-1] == solve(problem, solver).raw.iterations and len(steps) > 2
    assert np.nanmax(dual) <= optimum + 1e-6 and np.nanmin(primal) >= optimum - 1e-6
    assert primal[-1] - dual[-1] < (primal[0] - dual[0]) / 20


def test_steps_by_hand_are_drawn(ax):
    plots.duality(svmqp.smo_steps(SoftMargin(TEXTBOOK.X, TEXTBOOK.y), pairs=[(1, 2)]), ax=ax)
    assert named(ax, "dual objective").get_ydata() == pytest.approx([0, 2 / 13])
