"""Formulations on the engines. The reference is Clarabel on the cone program, which does not rest on the reading."""

import pickle
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import svmqp
from svmqp import InputError, NotCertifiedError, SoftMargin, TooLargeError, kernels, solve, verify
from svmqp.duality.reading import Reading
from tests.pipeline import spellings
from tests.pipeline.spellings import EXPLICIT, SPELLINGS, covariance, data, half, hinge, soft, spelled
from tests.problems.own_models import Hinge, Positive, Ridge, Tube

NEW = data(7, seed=9)[0]
RBF = kernels.RBF(0.4)


def assert_same(ours, theirs):
    assert ours.certificate.optimal
    assert ours.certificate.w_error < 1e-3
    assert ours.objective == pytest.approx(theirs.objective, rel=1e-8)
    np.testing.assert_allclose(
        ours.decision_function(NEW) - ours.b, theirs.decision_function(NEW) - theirs.b, atol=1e-6
    )


@pytest.mark.parametrize(("seed", "name"), list(enumerate(SPELLINGS)))
def test_a_spelling_has_clarabels_answer(seed, name):
    kernel = None if name in EXPLICIT or seed % 2 else RBF
    problem = spelled(name, 24, seed, C=0.7, kernel=kernel, sample_weight=np.arange(24) % 4 / 2)
    assert_same(solve(problem, "smo" if kernel else "newton"), solve(problem, "clarabel"))


@pytest.mark.parametrize("seed", range(12))
def test_a_random_formulation_has_clarabels_answer(seed):
    rng = np.random.default_rng(seed)
    numbers = rng.uniform(0.2, 2, 8)

    def spelling(p):
        u = numbers[0] + p.group - p.margin
        losses = [cp.pos(u), cp.abs(u - 1), cp.huber(u, numbers[1]), cp.square(cp.pos(u)), u / 20]
        losses += [cp.maximum(-u / 5, u, numbers[2] + 2 * u), cp.pos(cp.abs(u) - numbers[3]), p.xi]
        choose = np.random.default_rng(seed).random
        loss = cp.pos(1 - p.margin) + sum(each for each in losses if choose() < 0.3)
        limits = [cp.abs(covariance(p)) <= numbers[4] / 50, cp.mean(p.f) <= 0, p.f[0] == numbers[5]]
        objective = numbers[6] * half(p.w) + seed % 2 * numbers[7] * half(p.b) + p.costs @ loss
        return objective, p.xi >= 2 * u - 1, p.xi >= 0, *(each for each in limits if choose() < 0.4)

    problem = spelled(spelling, 24, seed, kernel=[None, RBF, kernels.Polynomial(2)][seed % 3])
    assert_same(solve(problem, "smo"), solve(problem, "clarabel"))


def test_the_engines_are_the_default_above_classroom_size_unless_a_solver_or_a_stock_declaration_is_named():
    X, y = data(301)
    primal = SoftMargin(X, y > 0).primal()
    assert solve(Hinge(X[:300], y[:300] > 0)).solver == solve(primal).solver == "clarabel"
    assert solve(Hinge(X, y > 0), "osqp").solver == "osqp"
    assert solve(Hinge(X, y > 0, RBF)).solver == "smo"
    assert solve(primal.plus(half(primal.b))).solver == solve(primal.cvxpy).solver == "newton"
    assert solve(primal.plus(cp.norm(primal.w))).solver == "clarabel"
    with pytest.raises(InputError, match="declarations of a stock model"):
        solve(primal, "smo")


def test_a_class_with_a_kernel_never_forms_the_gram_matrix(monkeypatch):
    monkeypatch.setattr("svmqp.gram.operator.DENSE_ROWS", 10)
    solution = solve(spelled("fair by abs", 400, kernel=RBF))
    group = solution.problem.X[:, 0] > 0
    assert abs(np.mean((group - group.mean()) * solution.decision)) == pytest.approx(0.02)
    np.testing.assert_allclose(solution.decision_function(solution.problem.X), solution.decision, atol=1e-9)
    with pytest.raises(TooLargeError, match=r"as it has logistic\(.*may have 10 rows, and it has 400"):
        solve(spelled(lambda p: (half(p.w) + cp.sum(cp.logistic(-p.margin)),), 400, kernel=RBF))


@pytest.mark.parametrize(
    ("spelling", "named"),
    [
        (lambda p: (hinge(p) + cp.norm(p.w),), r"it has norm\(w, 2\)"),
        (lambda p: (cp.norm1(p.w) + p.costs @ p.xi, *soft(p)), r"objective norm1\(w\).* no multiple of ‖w‖²"),
        (lambda p: (half(p.w) + p.costs @ p.xi, *soft(p, cp.sum(p.xi) <= 20)), r"it has sum\(xi\) <= 20"),
        (lambda p: (half(p.w) + cp.sum(p.xi) ** 2, *soft(p)), r"it has power\(sum\(xi\), 2\)"),
        (lambda p: (hinge(p), cp.norm1(p.w) <= 1), r"it has norm1\(w\)"),
    ],
)
def test_an_error_names_what_keeps_a_formulation_off_the_engines(spelling, named):
    with pytest.raises(InputError, match=named):
        solve(spelled(spelling), "smo")


def test_a_kernel_model_may_have_no_w():
    X = np.repeat(data(5)[0], 2, axis=0)  # each point has both labels
    solution = solve(spellings.Classifier(X, np.arange(10) % 2, "fair in f", kernel=RBF), "smo")
    assert (solution.objective, solution.margin_width) == (pytest.approx(10), np.inf)


def test_single_entries_of_w_mean_nothing_with_a_kernel():
    with pytest.raises(InputError, match="kernel's features"):
        solve(spelled("signs", kernel=RBF), "smo")


@pytest.mark.parametrize("field", ["gain", "upper", "ridge"])
@pytest.mark.parametrize("kernel", [None, RBF])
def test_a_mistake_in_the_reading_is_not_certified(monkeypatch, field, kernel):
    read = Reading.__init__

    def misread(self, *arguments):
        read(self, *arguments)
        getattr(self, field)[:] += 0.001

    problem = spelled("penalised b", kernel=kernel)
    right = solve(problem, "smo")
    monkeypatch.setattr(Reading, "__init__", misread)
    with pytest.raises(NotCertifiedError, match="does not confirm") as caught:
        solve(problem, "smo")
    assert not caught.value.solution.certificate.optimal
    monkeypatch.setattr("svmqp.pipeline.solving.CLASSROOM_ROWS", 0)
    assert_same(right, solve(problem))


@pytest.mark.parametrize("kernel", [None, RBF])
def test_an_extended_formulation_has_the_same_members_on_either_route(kernel):
    X, y = data(30)
    primal = SoftMargin(X, y > 0, kernel=kernel).primal()
    fair = primal.subject_to(cp.abs(X[:, 0] @ primal.problem.features @ primal.w) <= 3).plus(half(primal.b))
    theirs = solve(fair)
    primal.slack.value = None
    ours = solve(fair, "smo")
    np.testing.assert_allclose(primal.slack.value, theirs.slack, atol=1e-8)
    np.testing.assert_allclose(primal.margin.dual_value, theirs.alpha, atol=1e-7)
    ours = pickle.loads(pickle.dumps(ours))
    assert_same(ours, theirs)
    for name in ("b", "alpha", "mu", "caps", "slack", "multipliers", "support", "margin_width", "margin_level"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-7)
    assert list(ours.categories) == list(theirs.categories)
    assert not len(ours.undecided)
    assert hasattr(ours, "dual_coef") == hasattr(theirs, "dual_coef")
    assert repr(ours).splitlines()[-2].split() == ["solver", "smo,", "finished", "by", "polish"]


def test_a_plain_problem_leaves_its_values_where_cvxpy_would():
    X, y = data(30)
    w, b, slack = cp.Variable(4, nonneg=True), cp.Variable(), cp.Variable(30, nonneg=True)
    margin = (np.sign(y)[:, None] * X) @ w + np.sign(y) * b >= 1 - slack
    program = cp.Problem(cp.Maximize(5 - cp.sum_squares(w) - 2 * cp.sum(slack)), [margin])
    theirs, ours = solve(program), solve(program, "newton")
    certificate = ours.certificate
    assert certificate.dual_objective <= program.value <= certificate.primal_objective
    assert ours.objective == pytest.approx(theirs.objective)
    assert list(w.value == 0) == list(theirs.value(w) == 0) == [False, True, False, False]
    np.testing.assert_allclose(ours.multiplier(margin), theirs.multiplier(margin), atol=1e-7)
    proof = svmqp.prove(ours)
    assert float(proof.lower) == pytest.approx(theirs.objective) == float(proof.upper)


@pytest.mark.parametrize("stock", [svmqp.NuClassification, svmqp.SVDD, svmqp.OneClass, svmqp.NuRegression])
def test_a_subclass_with_its_parents_primal_has_its_parents_answer(stock):
    X, y = data(30)
    arguments = X + 2, *{svmqp.NuClassification: [y > 0.5, 0.6], svmqp.NuRegression: [y]}.get(stock, [])
    ours = solve(type("Mine", (stock,), {"primal": lambda self: stock.primal(self)})(*arguments), "newton")
    theirs = solve(stock(*arguments))
    assert_same(ours, theirs)
    np.testing.assert_allclose(ours.alpha, theirs.alpha, atol=1e-7)


def test_sparse_features_and_exact_zeros():
    X, y = data(40)
    X[abs(X) < 0.5] = 0
    model = svmqp.SparseMargin(sparse.csr_array(X), y > 0, C=0.1, l1_ratio=0.8)
    ours, theirs = solve(model, "newton"), solve(model)
    assert_same(ours, theirs)
    assert list(ours.w == 0) == list(theirs.w == 0) and 0 in ours.w


def test_a_limit_gives_an_answer_to_continue_from():
    problem = spelled("penalised b", 400, kernel=RBF)
    with pytest.raises(NotCertifiedError, match="max_iter") as caught:
        solve(problem, max_iter=5)
    assert caught.value.solution.problem is problem
    solution = solve(problem, start=caught.value.solution)
    assert 10 * solve(problem, start=solution).raw.iterations < solve(problem).raw.iterations


@pytest.mark.parametrize("name", ["penalised b", "fair by abs", "three pieces", "free width"])
def test_a_proof_encloses_the_optimum_and_verifies(name, tmp_path):
    solution = solve(spelled(name, 16, kernel=RBF))
    proof = svmqp.prove(solution)
    assert float(proof.lower) == pytest.approx(solution.objective, rel=1e-9) == float(proof.upper)
    proof.save(tmp_path / "proof.json")
    assert verify.main([str(tmp_path / "proof.json")]) == 0


def test_the_exact_optimum_of_a_penalised_b_is_that_of_a_constant_feature():
    X, y = data(12)
    X = X.round(1)
    ours = svmqp.solve_exactly(spellings.Classifier(X, y > 0, "penalised b", C=0.3))
    theirs = svmqp.solve_exactly(SoftMargin(np.c_[X, np.ones(12)], y > 0, C=0.3, intercept=False))
    assert (*ours.w, ours.b) == theirs.w
    for name in ("objective", "alpha", "mu", "dual_coef", "slack", "decision", "counts"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert svmqp.prove(ours).lower <= theirs.objective <= svmqp.prove(ours).upper
    assert solve(ours.problem).objective == pytest.approx(float(theirs.objective))


def test_a_penalised_b_of_zero_is_exact():
    X = np.array([[0.1, 0.7], [0.3, -0.2], [0.9, 0.3]])
    assert svmqp.solve_exactly(spellings.Classifier(np.r_[X, -X], [1, 1, 1, 0, 0, 0], "penalised b", C=3.3)).b == 0


def test_exact_optima_are_in_the_models_own_scale():
    X, y = (part.round(1) for part in data(12))
    ours, theirs = svmqp.solve_exactly(Ridge(X, y > 0, lam=0.3)), svmqp.solve_exactly(SoftMargin(X, y > 0, C=10 / 3))
    assert (ours.w, ours.objective) == (theirs.w, Fraction(3, 10) * theirs.objective)
    assert ours.alpha == tuple(Fraction(3, 10) * alpha for alpha in theirs.alpha)
    assert (
        svmqp.solve_exactly(Tube(X, y, 0.7)).objective
        == svmqp.solve_exactly(svmqp.EpsilonRegression(X, y, C=0.7)).objective
    )
    signed = svmqp.solve_exactly(Positive(X, y > 0))
    assert signed.w[1] == 0 and len(signed.alpha) == 12 and not hasattr(signed, "dual_coef")


def test_certify_takes_one_multiplier_a_row():
    problem = spelled("penalised b", kernel=RBF)
    solution = solve(problem)
    assert svmqp.certify(problem, solution.alpha, solution.b).optimal
    assert not svmqp.certify(problem, solution.alpha / 2).optimal
    with pytest.raises(InputError, match="constraints on w"):
        svmqp.certify(spelled("signs"), solution.alpha)


@pytest.mark.parametrize("name", ["penalised b", "other multiples"])
def test_leaving_a_row_out_is_fitting_the_class_on_the_others(name):
    problem = spelled(name, 12)
    X, y = problem.X, problem.y
    result = svmqp.leave_one_out(problem)
    others = (spellings.Classifier(np.delete(X, row, 0), np.delete(y, row), name) for row in range(12))
    expected = [solve(model, "newton").decision_function(X)[row] for row, model in enumerate(others)]
    np.testing.assert_allclose(result.decision, expected, atol=1e-7)
    assert len(result.to_frame()) == 12 and "score" in repr(result)


def test_leaving_out_sees_a_cost_that_depends_on_one_row_which_is_no_support_vector():
    def spelling(p):
        return (half(p.w) + cp.sum(cp.pos(1 - p.margin)) / abs(p.features).max(),)

    X, y = np.array([[-2.0], [-1], [1], [2], [100]]), np.array([-1, -1, 1, 1, 1])
    # Without the far row C is ½, so w = 1 and b = 0.
    assert svmqp.leave_one_out(spellings.Classifier(X, y, spelling)).decision[4] == pytest.approx(100)


@pytest.mark.parametrize("model", [Hinge, SoftMargin])
def test_leaving_out_keeps_to_a_time_limit(model):
    X, y = data(400)
    with pytest.raises(NotCertifiedError, match="time limit") as caught:
        svmqp.leave_one_out(solve(model(X, y > 0)), time_limit=1e-4)
    assert caught.value.cause == "time"


def test_a_search_and_a_comparison_agree_with_the_stock_model():
    X, y = data(40)
    ours, theirs = (svmqp.tune(model(X, y > 0, kernel=RBF), C=[0.3, 3], cv=2) for model in (Hinge, SoftMargin))
    assert np.array_equal(ours.scores, theirs.scores)
    table = svmqp.compare(
        [Hinge(X, y > 0), svmqp.RobustMargin(X, y > 0)], solvers=["clarabel", "newton"], formulations="primal"
    )
    assert list(table["solver"]) == ["clarabel", "newton", "clarabel"]
    assert table["objective"][0] == pytest.approx(table["objective"][1])


def test_a_regressor_of_ones_own_is_fitted_on_the_engines():
    X, y = data(320)
    ours = svmqp.estimators.Regressor(Tube, kernel=RBF).fit(X, y)
    theirs = solve(svmqp.EpsilonRegression(X, y, kernel=RBF))
    assert ours.solution_.solver == "smo"
    np.testing.assert_allclose(pickle.loads(pickle.dumps(ours)).predict(NEW), theirs.predict(NEW), atol=1e-8)
