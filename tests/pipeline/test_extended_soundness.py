"""On every route through a cone program, a certified w and f are the exact ones."""

import cvxpy as cp
import numpy as np
import pytest
from pytest import approx

import svmqp
from svmqp import SoftMargin, kernels, solve, solve_exactly
from tests import extremes
from tests.cone_routes import CONE_ROUTES, WRITTEN_ROUTES

LINEAR, RBF = kernels.Linear(), kernels.RBF(0.5)
PAIRS = extremes.pairings(CONE_ROUTES | WRITTEN_ROUTES, LINEAR)
# No extreme here puts f itself beyond float64, so none may be refused.
SOLVABLE = ("target", "tiny", "weight", "light", "column", "tiny", "target")


def small(seed, scale):
    rng = np.random.default_rng(seed)
    rows = rng.integers(8, 25)
    X, y = rng.standard_normal((rows, rng.integers(2, 5))), np.arange(rows) % 2
    X[:, 0] += y * rng.uniform(0, 3)
    return SoftMargin(X * scale, y, C=10.0 ** rng.integers(-1, 3))


@pytest.mark.parametrize("scale", [1e-5, 1e-12])
@pytest.mark.parametrize("seed", [10, 30, 31, 47])
def test_w_is_right_where_its_term_is_lost_in_the_objective(seed, scale):
    dual = small(seed, scale).dual()
    exact = np.array(solve_exactly(dual.problem).w, float)
    assert np.linalg.norm(solve(dual.subject_to(dual.alpha >= -1)).w - exact) <= 1e-9 * np.linalg.norm(exact)


# Eleven shares no factor with the number of models, so the sample has every model and every route.
@pytest.mark.parametrize("seed", range(0, len(PAIRS), 11))
def test_a_planted_extreme_gives_the_exact_model(seed):
    model, route = PAIRS[seed]
    case = extremes.planted(seed, 14, LINEAR, model, SOLVABLE[seed % len(SOLVABLE)])
    assert extremes.examine(case.problem, route) == []


@pytest.mark.parametrize(
    ("seed", "rows", "model", "extreme", "route"),
    [
        (457, 24, "pinball", "value", "extended-dual-clarabel"),  # the pieces of a wild row's α cancel
        (70, 24, "nu", "value", "extended-dual-osqp"),  # an α of 10⁻¹⁴ decides b
        (202, 40, "nu", "value", "squared-norm"),  # the same, with no quadratic term in w
        (614, 24, "huber", "target", "plain-clarabel"),  # the wild target stands in the equation of a squared term
    ],
)
def test_cases_that_the_hunt_found(seed, rows, model, extreme, route):
    assert extremes.examine(extremes.planted(seed, rows, LINEAR, model, extreme).problem, route) == []


@pytest.mark.parametrize("route", ["extended-primal-clarabel", "extended-dual-osqp", "in-a-ball"])
@pytest.mark.parametrize(("model", "targets"), [("tube", [1e90, -1e40]), ("huber", [1e90, 0])])
def test_targets_of_any_size_give_the_exact_model(model, targets, route):
    X, y, t, _ = extremes.data(np.random.default_rng(0), 14, model)
    t[5:7] = targets
    assert extremes.examine(extremes.MODELS[model](X, y, t), route) == []


@pytest.mark.parametrize("seed", range(0, 60, 11))
def test_with_a_kernel_a_certified_answer_is_the_exact_one(seed):
    model, route = PAIRS[3 * seed]
    assert not extremes.examine(extremes.planted(seed, 8, RBF, model).problem, route)


@pytest.mark.parametrize(("seed", "model"), list(enumerate(extremes.WRITTEN_MODELS)))
def test_extremes_that_the_kkt_conditions_cannot_see_move_no_written_model(seed, model):
    assert extremes.moved(seed, 30, LINEAR, model, solve) <= 1e-7


@pytest.mark.parametrize("scale", [1e-6, 1e-12])
def test_a_linear_program_with_tiny_features_has_the_w_of_small_ones(scale):
    # While every row of the smaller class is inside the margin, neither α nor the best corner depends on the scale.
    def corner(size):
        primal = small(30, size).primal()
        return solve(primal.with_objective(cp.sum(primal.slack)).subject_to(cp.abs(primal.w) <= 1)).w

    assert corner(scale) == approx(corner(1e-2), abs=1e-9)


@pytest.mark.parametrize("scale", [1e-6, 1e-10])
def test_a_robust_margin_with_tiny_features_has_the_w_found_by_hand(scale):
    # Both rows are bounded, so w is Σαyx = (6, 8)·scale, shortened by radius·Σα.
    problem = svmqp.RobustMargin(scale * np.array([[3, 4], [-3, -4]]), [1, -1], radius=scale)
    assert solve(problem).w == approx([4.8 * scale, 6.4 * scale], rel=1e-9, abs=0)


def test_pieces_that_cancel_spoil_neither_the_objective_nor_alpha():
    problem = extremes.planted(1370, 40, LINEAR, "quantile").problem
    solution, exact = CONE_ROUTES["extended-dual-clarabel"](problem), extremes.exact_optimum(problem)
    assert solution.objective == approx(float(exact.objective), rel=1e-9)
    assert not hasattr(solution, "alpha") or solution.alpha == approx(np.array(exact.alpha, float), rel=1e-6)


def test_the_objectives_enclose_an_optimum_that_is_left_from_cancelling_terms():
    # One heavy row is the centre. The terms are of size 1, and the optimum is 8·10⁻¹⁰.
    problem = extremes.planted(3359, 14, RBF, "svdd", "weight").problem
    certificate = CONE_ROUTES["squared-norm"](problem).certificate
    optimum, rounding = float(extremes.exact_optimum(problem).objective), 1e-15
    assert certificate.dual_objective - rounding <= optimum <= certificate.primal_objective + rounding < optimum + 1e-12


class WithoutMargin(svmqp.Classification):
    def primal(self):
        w, b = cp.Variable(self.features.shape[1]), cp.Variable()
        loss = self.costs @ cp.pos(1 - cp.multiply(self.signs, self.features @ w + b))
        return svmqp.Primal(self, cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss)), w, b)


@pytest.mark.parametrize("route", ["extended-primal-clarabel", "extended-dual-clarabel", "own-class-clarabel", None])
@pytest.mark.parametrize(("apart", "C"), [(1e-8, 1e8), (1e-8, 1e6), (3e-9, 1e7)])
def test_near_copies_that_the_kernels_factor_cannot_tell_apart_are_refused(apart, C, route):
    # Their multipliers of ±C add C·apart times the kernel's derivative to f, and K in float64 has lost that.
    settings = {"X": [[1], [1 + apart], [1], [-1]], "y": [1, 1, -1, -1], "C": C, "kernel": kernels.RBF(1)}
    with pytest.raises(svmqp.NotCertifiedError):
        CONE_ROUTES[route](SoftMargin(**settings)) if route else solve(WithoutMargin(**settings))


def test_exact_copies_with_opposed_labels_cancel():
    # The opposed pair pays 2C for any f in [−1, 1], so the other two rows have a hard margin.
    problem = SoftMargin([[1], [1], [1], [-1]], [1, 1, -1, -1], C=1e6, kernel=kernels.RBF(1))
    solution = CONE_ROUTES["extended-primal-clarabel"](problem)
    assert solution.decision_function([[0.2]]) == approx((np.exp(-0.64) - np.exp(-1.44)) / (1 - np.exp(-4)))
    assert list(solution.undecided) == [0, 1, 2, 3]
