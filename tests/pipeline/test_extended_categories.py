import contextlib

import cvxpy as cp
import numpy as np
import pytest
from pytest import approx

import svmqp
from svmqp import HardMargin, InputError, NoMeaningError, NotCertifiedError, SoftMargin, kernels, losses, plots, solve
from tests.routes import blobs

X, y = blobs(30)
NEW, TARGETS = blobs(10, seed=1)[0], np.sin(X[:, 0]) + X[:, 1]
MODELS = {
    "hard": HardMargin(X, y, kernels.RBF(1)),
    "weights": SoftMargin(X, y, sample_weight=np.arange(30) % 3),
    "origin": SoftMargin(X, y, intercept=False),
    "nu": svmqp.NuClassification(X, y, nu=0.61, kernel=kernels.RBF()),
    "tube": svmqp.EpsilonRegression(X, TARGETS, kernel=kernels.RBF()),
    "nu-tube": svmqp.NuRegression(X, TARGETS, nu=0.45),
    "one-class": svmqp.OneClass(X, nu=0.35, kernel=kernels.RBF()),
    "ball": svmqp.SVDD(X + 3, nu=0.35),
    "rbf ball": svmqp.SVDD(X, nu=0.35, kernel=kernels.RBF()),
}
LOSSES = {
    "pinball": SoftMargin(X, y, loss=losses.Pinball(0.3), intercept=False),
    "squared hinge": SoftMargin(X, y, loss="squared_hinge", kernel=kernels.RBF()),
    "huber": svmqp.LossRegression(X, TARGETS, losses.Huber(0.3), kernel=kernels.RBF()),
}


@pytest.mark.parametrize("model", MODELS)
def test_constraint_that_does_not_bind_leaves_the_stock_categories(model):
    stock, primal = solve(MODELS[model]), MODELS[model].primal()
    solution = solve(primal.subject_to(primal.w >= -1000))
    ours, theirs = solution.kkt_table(), stock.kkt_table()
    assert ours[["category", "place"]].equals(theirs[["category", "place"]])
    assert ours.select_dtypes(float).to_numpy() == approx(theirs.select_dtypes(float).to_numpy(), abs=1e-7, nan_ok=True)
    assert solution.predict(np.vstack([X, NEW])) == approx(stock.predict(np.vstack([X, NEW])), abs=1e-7)
    assert getattr(solution, "radius", 0) == approx(getattr(stock, "radius", 0))


@pytest.mark.parametrize("model", LOSSES)
@pytest.mark.parametrize("kind", ["primal", "dual"])
def test_any_loss_can_be_extended_and_only_its_primal_has_categories(model, kind):
    stock, formulation = solve(LOSSES[model]), getattr(LOSSES[model], kind)()
    solution = solve(formulation.subject_to((formulation.w if kind == "primal" else formulation.alpha) >= -1000))
    assert solution.decision_function(NEW) == approx(stock.decision_function(NEW), abs=1e-7)
    assert solution.alpha == approx(stock.alpha, abs=1e-7)
    assert list(getattr(solution, "categories", [])) == (list(stock.categories) if kind == "primal" else [])


@pytest.mark.parametrize("seed", range(4))
def test_categories_are_exact_on_grids_full_of_ties(seed):
    rng, C = np.random.default_rng(seed), 10.0 ** (seed - 2)
    points, signs = rng.integers(-2, 3, (25, 3)), np.resize([1, -1], 25)
    primal = SoftMargin(points + signs[:, None], signs, C=C).primal()
    one_norm = cp.norm1(primal.w) / 10 + 3 * C * cp.sum(primal.slack)
    for formulation, cap in [(primal.subject_to(primal.w[0] <= 0), C), (primal.with_objective(one_norm), 3 * C)]:
        table = solve(formulation).kkt_table()
        zero, free, bounded = (table[table.category == name] for name in ("zero", "free", "bounded"))
        assert (zero.alpha == 0).all() and (zero.functional_margin >= 1 - 1e-12).all()
        assert (bounded.alpha == cap).all() and (bounded.mu == 0).all()
        assert free.alpha.between(1e-9 * cap, (1 - 1e-9) * cap).all() and (free.place == "on the margin").all()


def test_a_tiny_multiplier_is_free_and_no_threshold_hides_it():
    primal = SoftMargin([[1e3], [-1e3], [5e3]], [1, -1, 1], C=1e4).primal()
    solution = solve(primal.subject_to(primal.w >= 0))
    assert list(solution.categories) == ["free", "free", "zero"]
    assert solution.alpha == approx([5e-7, 5e-7, 0])


def test_a_changed_price_of_slack_is_refused_only_where_it_counts():
    primal = SoftMargin(X, y).primal()
    assert solve(primal.subject_to(primal.slack <= 100)).counts == solve(primal).counts
    worst = int(solve(primal).slack.argmax())
    for formulation in (primal.subject_to(primal.slack[worst] == 0), primal.plus(cp.sum_squares(primal.slack))):
        solution = solve(formulation)
        assert solution.alpha.max() > 1 and len(solution.support)
        with pytest.raises(NoMeaningError, match="price"):
            solution.kkt_table()


@pytest.mark.parametrize("model", [SoftMargin, HardMargin])
@pytest.mark.parametrize("intercept", [True, False])
def test_a_second_margin_is_part_of_the_support(model, intercept):
    problem = model(X + 3 * y[:, None], y, intercept=intercept)
    primal = problem.primal()
    leads = cp.multiply(problem.signs, problem.X @ primal.w + primal.b)
    need = 1 if primal.slack is None else 1 - primal.slack
    for robust in (primal.subject_to(leads - cp.norm(primal.w) >= need), primal.plus(cp.sum(cp.pos(3 - leads)))):
        solution = solve(robust)
        assert list(solution.support) == list(np.flatnonzero(solution.dual_coef))
        assert solution.dual_coef @ problem.X == approx(solution.w)
        with pytest.raises(NoMeaningError, match="holds the training rows"):
            _ = solution.categories


def test_a_dual_that_changes_the_rule_for_f_predicts_nothing():
    K, one_class, soft = X @ X.T, svmqp.OneClass(X + 3, nu=0.3).dual(), SoftMargin(X, y).dual()
    curved = SoftMargin(X, y, kernel=kernels.RBF()).dual()
    w = X.T @ cp.multiply(soft.problem.signs, soft.alpha)
    for dual in [
        one_class.plus(K.diagonal() @ one_class.alpha),
        soft.plus(-cp.square(np.arange(30) @ soft.alpha)),
        curved.plus(-cp.square(y * X[:, 0] @ curved.alpha)),
        soft.with_objective(cp.sum(soft.alpha) - cp.norm1(w)),
    ]:
        solution = solve(dual)
        assert solution.alpha.any() and "certified" in repr(solution)
        for ask in (lambda s: s.predict(X), lambda s: s.w, plots.boundary):
            with pytest.raises(NoMeaningError, match="how f follows"):
                ask(solution)


def test_a_ridge_on_the_dual_is_the_squared_hinge():
    dual = HardMargin(X, y).dual()
    assert solve(dual.plus(-cp.sum_squares(dual.alpha) / 4)).w == approx(
        solve(SoftMargin(X, y, loss="squared_hinge")).w
    )


def test_a_variable_of_another_formulation_is_refused():
    problem = SoftMargin(X, y)
    primal, other = problem.primal(), problem.primal()
    for extend in [
        lambda: primal.subject_to(problem.primal().w >= 0),
        lambda: primal.plus(cp.sum(other.slack)),
        lambda: primal.with_objective(cp.norm1(other.w)),
        lambda: primal.subject_to(problem.dual().alpha <= 1),
    ]:
        with pytest.raises(InputError, match="another formulation"):
            extend()
    t = cp.Variable()
    for each in (primal, other):
        assert solve(each.subject_to(cp.abs(each.w) <= t).plus(t)).certificate.optimal


@pytest.mark.parametrize("size", [1e8, 1e14])
@pytest.mark.parametrize("wild", ["target", "weight", "feature"])
def test_one_wild_value_is_right_or_refused(wild, size):
    points, targets, weights = X.copy(), TARGETS.copy(), np.ones(30)
    {"target": targets, "weight": weights, "feature": points[:, 0]}[wild][0] = size
    problem = svmqp.EpsilonRegression(points, targets, sample_weight=weights)
    primal, stock = problem.primal(), svmqp.solve_exactly(problem)
    with contextlib.suppress(NotCertifiedError):
        solution = solve(primal.subject_to(primal.w >= -1000))
        assert solution.w == approx(np.array(stock.w, float), rel=1e-6, abs=1e-6 / size)
        assert list(solution.categories) == list(stock.categories)


def test_pictures_show_the_extended_answer_or_refuse():
    primal = HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1]).primal()
    level = primal.subject_to(primal.w[0] == 0)
    (line,) = (part for part in plots.boundary(level).collections if part.get_gid() == "boundary")
    assert line.get_paths()[0].vertices[:, 1] == approx(2)
    for picture in (plots.duality, plots.hulls, plots.path):
        with pytest.raises(InputError, match="extended"):
            picture(level)


@pytest.mark.parametrize("seed", [2, 3, 6])
def test_a_wild_row_is_held_to_the_margin_itself(seed):
    points = blobs(30, seed=seed)[0]
    targets, points[0, 0] = np.sin(points[:, 0]) + points[:, 1], 1e9
    primal = svmqp.NuRegression(points, targets, 0.01, kernel=kernels.Polynomial(2, coef0=1)).primal()
    with contextlib.suppress(NotCertifiedError):
        table = solve(primal.plus(cp.Constant(0)), time_limit=0.3).kkt_table()
        assert (table.place[table.category == "free"] == "on the tube").all()


@pytest.mark.parametrize("kind", ["primal", "dual"])
@pytest.mark.parametrize(("seed", "size"), [(2, 1e6), (3, 1e7), (6, 1e9)])
def test_f_at_a_wild_row_is_the_exact_one_or_refused(kind, seed, size):
    points = blobs(20, seed=seed)[0]
    targets, points[0, 0] = np.sin(points[:, 0]) + points[:, 1], size
    problem = svmqp.EpsilonRegression(points, targets, kernel=kernels.Polynomial(2, gamma=1, coef0=1))
    with contextlib.suppress(NotCertifiedError):
        f = solve(getattr(problem, kind)().plus(cp.Constant(0)), time_limit=0.5).decision
        assert f == approx(np.array(svmqp.solve_exactly(problem).decision, float), abs=1e-5)


@pytest.mark.parametrize("kind", ["primal", "dual"])
def test_a_ball_that_rounding_hides_is_refused(kind):
    # ‖x‖² is 10¹⁸, and the radius is about 1.
    with pytest.raises(NotCertifiedError):
        solve(getattr(svmqp.SVDD(X + 1e9, 0.3), kind)().plus(cp.Constant(0)), time_limit=0.5)


def test_a_narrow_kernel_is_declared_with_zeros_where_it_is_below_rounding():
    # K is e⁻²⁵ between neighbours, and at most e⁻¹⁰⁰ between any others.
    line = SoftMargin(5.0 * np.arange(20)[:, None], np.arange(20) % 2, kernel=kernels.RBF(1))
    L = line.primal().problem.features
    assert np.count_nonzero(L) == 20 + 19
    assert (L @ L.T).diagonal(1) == approx(np.exp(-25), rel=1e-9, abs=0)
