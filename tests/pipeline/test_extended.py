import contextlib
import pickle

import cvxpy as cp
import numpy as np
import pytest
from pytest import approx
from scipy import sparse

import svmqp
from svmqp import HardMargin, InputError, NotCertifiedError, SoftMargin, kernels, solve
from tests.routes import THREE, XOR, blobs

both_solvers = pytest.mark.parametrize("solver", ["clarabel", "osqp"])
X, y = blobs(30)
NEW = blobs(10, seed=1)[0]
PAIR = [[1, -2], [-1, 2]], [1, -1]
MODELS = {
    "hard": HardMargin(X, y, kernels.RBF(1)),
    "sparse": SoftMargin(sparse.csr_array(X), y, sample_weight=np.arange(30) % 3),
    "squared": SoftMargin(X, y, loss="squared_hinge", kernel=kernels.Polynomial(2, coef0=1)),
    "clipped": SoftMargin(X, y, kernel=kernels.Clipped(kernels.Sigmoid())),
    "nu": svmqp.NuClassification(X, y, nu=0.6, kernel=kernels.RBF()),
    "tube": svmqp.EpsilonRegression(X, np.sin(X[:, 0]), kernel=kernels.RBF()),
    "nu-tube": svmqp.NuRegression(X, np.sin(X[:, 0])),
    "one-class": svmqp.OneClass(X, nu=0.35, kernel=kernels.RBF()),
}


@both_solvers
def test_sign_constraint_has_the_answer_and_multiplier_found_by_hand(solver):
    primal = HardMargin(*PAIR).primal()
    signs = primal.w >= 0
    solution = solve(primal.subject_to(signs), solver)
    # w = Σαyx + λ with Σα = 1.
    assert list(solution.w) == [approx(1, abs=1e-12), 0]
    assert (solution.objective, *solution.alpha) == approx([0.5, 0.5, 0.5])
    assert solution.multipliers[0] == approx([0, 2])
    assert signs.dual_value == approx([0, 2])
    assert primal.w.value == approx([1, 0])
    assert solution.certificate.basis == "cone program"
    assert solution.solver == solver


@both_solvers
def test_l1_penalty_gives_exact_zeros(solver):
    primal = HardMargin(*PAIR).primal()
    solution = solve(primal.plus(cp.norm1(primal.w)), solver)
    assert list(solution.w) == [0, approx(-0.5, abs=1e-12)]
    assert solution.objective == approx(1 / 8 + 1 / 2)


@pytest.mark.parametrize(
    "ball",
    [
        lambda w: cp.norm(w) <= 0.1,
        lambda w: cp.sum_squares(w) <= 0.01,
        lambda w: cp.exp(cp.norm(w)) <= np.exp(0.1),
        lambda w: cp.bmat([[0.1 + w[0], w[1]], [w[1], 0.1 - w[0]]]) >> 0,
    ],
)
def test_every_cone_describes_the_same_ball(ball):
    primal = SoftMargin(*PAIR).primal()
    solution = solve(primal.subject_to(ball(primal.w)))
    assert solution.w == approx(0.1 * np.array([1, -2]) / np.sqrt(5), rel=1e-9)
    assert solution.objective == approx(0.005 + 2 * (1 - 0.1 * np.sqrt(5)), rel=1e-9)


def test_power_cone_and_a_variable_of_ones_own():
    primal, t = HardMargin([[0.5], [-0.5]], [1, -1]).primal(), cp.Variable()
    solution = solve(primal.subject_to(cp.PowCone3D(t, cp.Constant(1), primal.w[0], 1 / 3)).plus(t))
    assert (solution.objective, t.value) == approx((2 + 2**3, 2**3), rel=1e-9)


@both_solvers
@pytest.mark.parametrize("kind", ["primal", "dual"])
@pytest.mark.parametrize("model", MODELS)
def test_constraint_that_does_not_bind_leaves_the_stock_answer(model, kind, solver):
    stock, formulation = solve(MODELS[model]), getattr(MODELS[model], kind)()
    loose = (formulation.w if kind == "primal" else formulation.alpha) >= -1000
    solution = pickle.loads(pickle.dumps(solve(formulation.subject_to(loose), solver)))
    assert solution.objective == approx(stock.objective, rel=1e-9)
    assert solution.decision_function(NEW) == approx(stock.decision_function(NEW), abs=1e-7)
    assert solution.alpha == approx(stock.alpha, abs=1e-7)
    assert kind == "dual" or solution.slack == approx(stock.slack, abs=1e-7)
    assert not solution.multipliers[0].any()
    assert f"extended {kind}" in repr(solution)


@both_solvers
@pytest.mark.parametrize("seed", range(4))
def test_ordinary_extensions_are_certified_on_grids_full_of_ties(seed, solver):
    rng = np.random.default_rng(seed)
    points, signs = rng.integers(-2, 3, (25, 3)), np.resize([1, -1], 25)
    primal = SoftMargin(points, signs, C=10.0 ** (seed - 2)).primal()
    for extension in (primal.b == 0, primal.w >= 0, cp.abs(cp.sum(primal.w)) <= 0.01, cp.norm1(primal.w) <= 0.1):
        solution = solve(primal.subject_to(extension), solver)
        hinge = np.maximum(1 - signs * solution.decision_function(points), 0).sum()
        assert solution.objective == approx(solution.w @ solution.w / 2 + primal.problem.C * hinge, rel=1e-9)
        assert solution.certificate.gap <= 1e-9
        assert np.max(extension.violation()) <= 1e-12


def test_kernel_primal_predicts_with_its_own_w_and_not_with_alpha():
    def solved(problem, points):
        primal = problem.primal()
        mean = primal.problem.features.mean(axis=0) @ primal.w
        return solve(primal.subject_to(mean == 2, primal.b == 0)).decision_function(points)

    expected = solved(SoftMargin(X, y), NEW)
    assert solved(SoftMargin(X @ X.T, y, kernel=kernels.Precomputed()), NEW @ X.T) == approx(expected)
    assert solved(SoftMargin(X, y, kernel=kernels.RBF(0.05)), X).mean() == approx(2)


def test_capping_the_hard_dual_gives_the_soft_margin():
    dual, soft = HardMargin(X, y).dual(), solve(SoftMargin(X, y, C=2))
    solution = solve(dual.subject_to(dual.alpha <= 2))
    assert (solution.objective, solution.b, *solution.w) == approx((soft.objective, soft.b, *soft.w))
    assert solution.multipliers[0] == approx(soft.slack, abs=1e-9)
    assert solution.certificate.dual_objective <= solution.certificate.primal_objective
    with pytest.raises(AttributeError, match="changes the primal's loss"):
        _ = solution.slack


@pytest.mark.parametrize("name", ["dual_coef", "b_interval", "alpha_is_unique"])
def test_member_that_does_not_hold_says_why(name):
    primal = SoftMargin(*THREE).primal()
    with pytest.raises(AttributeError, match=f"{name} does not exist for an extended"):
        getattr(solve(primal.subject_to(primal.w[0] == 0)), name)


@pytest.mark.parametrize("kind", ["primal", "dual"])
@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1, 1.7e9)])
def test_badly_scaled_problem_is_right_or_refused(kind, scale, shift):
    problem = SoftMargin(X[:12] * scale + shift, y[:12])
    stock = solve(problem)
    with contextlib.suppress(NotCertifiedError):
        solution = solve(getattr(problem, kind)().plus(cp.Constant(0)))
        assert solution.objective == approx(stock.objective, rel=1e-6)
        assert solution.w == approx(stock.w, rel=1e-5, abs=0)


def test_tiny_quadratic_bound_is_never_lost_in_its_cone():
    primal = HardMargin([[1e8], [-1e8]], [1, -1]).primal()  # needs w² ≥ 1e-16
    with pytest.raises((NotCertifiedError, InputError)):
        solve(primal.subject_to(cp.sum_squares(primal.w) <= 1e-17))


@both_solvers
def test_problem_without_an_optimum_says_which_kind(solver):
    primal, hard = SoftMargin(X, y).primal(), HardMargin(*XOR).primal()
    with pytest.raises(InputError, match="infeasible"):
        solve(primal.subject_to(primal.w >= 1, cp.sum(primal.w) <= 1), solver)
    with pytest.raises(InputError, match="unbounded"):
        solve(primal.plus(-100 * primal.b), solver)
    with pytest.raises(svmqp.NotSeparableError):
        solve(hard.subject_to(hard.w >= 0), solver)
    nu = svmqp.NuClassification(X, y, nu=0.8).primal()
    with pytest.raises(InputError, match="margin is zero"):
        solve(nu.plus(1000 * cp.norm1(nu.w)), solver)
    assert primal.w.value is None


@both_solvers
@pytest.mark.parametrize("model", ["sparse", "nu"])
def test_time_limit_raises_with_an_uncertified_solution(solver, model):
    primal = MODELS[model].primal()
    with pytest.raises(NotCertifiedError, match="time limit") as caught:
        solve(primal.subject_to(primal.w >= 0), solver, time_limit=1e-6)
    assert "NOT certified" in repr(pickle.loads(pickle.dumps(caught.value)).solution)


def test_what_cannot_be_solved_is_refused_with_the_remedy():
    primal = SoftMargin(X, y).primal()
    for constraint, solver, message in [
        (cp.norm(primal.w) <= 1, "osqp", "clarabel"),
        (cp.norm(primal.w) <= 1, "smo", "engines cannot take"),
        (primal.w >= np.nan, None, "NaN"),
        (primal.w >= cp.Parameter(), None, "no value"),
    ]:
        with pytest.raises(InputError, match=message):
            solve(primal.subject_to(constraint), solver)


@both_solvers
def test_tiny_entry_of_w_is_not_mistaken_for_a_zero(solver):
    primal = SoftMargin([[1, 1e-17], [-1, -1e-17]], [1, -1]).primal()
    assert solve(primal.subject_to(primal.b == 0), solver).w == approx([1, 1e-17], rel=1e-9, abs=0)


def test_a_nu_dual_gives_the_width_as_the_multiplier_of_its_budget():
    # Σα = νS = 1 gives each row α = ½, so w = 2 and ρ = y·f = 4.
    dual = svmqp.NuClassification([[2], [-2]], [1, -1], nu=0.5).dual()
    solution = solve(dual.subject_to(dual.alpha >= -1))
    assert (solution.rho, solution.raw.width, *solution.w) == approx((4, 4, 0.5))
    assert solve(dual, "clarabel").raw.width == approx(4)
    # With no features f is a constant, and the tube reaches the targets 0 and 6.
    dual = svmqp.NuRegression([[0], [0]], [0, 6], nu=0.5).dual()
    assert solve(dual.subject_to(dual.alpha >= -1)).epsilon == approx(3)
