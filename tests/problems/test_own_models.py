import pickle
from dataclasses import FrozenInstanceError, replace

import cvxpy as cp
import numpy as np
import pytest
from pytest import approx
from scipy import sparse

import svmqp
from svmqp import InputError, SoftMargin, kernels, plots, solve
from svmqp.problems.lineage import as_stock
from tests.problems.own_models import Hinge, LeastSquares, Positive, Ridge, Tube
from tests.routes import blobs

X, y = blobs(24)
NEW, WEIGHTS, TARGETS = blobs(10, seed=1)[0], np.arange(24) % 3, np.sin(X[:, 0]) + X[:, 1]
PAIR = [[1, -2], [-1, 2]], [1, -1]
KERNELS = [kernels.Linear(), kernels.RBF(), kernels.Polynomial(2, coef0=1), kernels.RBF(0.5) + 2 * kernels.Linear()]


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_primal_alone_gives_what_the_stock_model_has(kernel, form):
    settings = {"C": 2, "kernel": kernel, "sample_weight": WEIGHTS}
    for model, stock, labels in [(Hinge, SoftMargin, y), (Tube, svmqp.EpsilonRegression, TARGETS)]:
        ours = pickle.loads(pickle.dumps(solve(pickle.loads(pickle.dumps(model(form(X), labels, **settings))))))
        theirs = solve(stock(X, labels, **settings))
        assert ours.objective == approx(theirs.objective, rel=1e-9)
        assert ours.decision_function(NEW) == approx(theirs.decision_function(NEW), abs=1e-7)
        assert ours.dual_coef == approx(theirs.dual_coef, abs=1e-7)
        assert ours.score(X, labels) == approx(theirs.score(X, labels))
        ours, theirs = ours.kkt_table(), theirs.kkt_table()
        assert ours[["category", "place"]].equals(theirs[["category", "place"]])
        assert ours[["mu", "slack"]].to_numpy() == approx(theirs[["mu", "slack"]].to_numpy(), abs=1e-7)


def test_own_parameters_are_shown_and_cannot_change():
    problem = Ridge(X, y, lam=4)
    assert solve(problem).w == approx(solve(SoftMargin(X, y, C=0.25)).w)
    assert "lam=4" in repr(solve(problem))
    assert svmqp.cross_check(problem).ok
    for target, name in [(problem, "lam"), (problem, "signs"), (SoftMargin(X, y), "costs"), (Hinge(X, y, C=2), "C")]:
        with pytest.raises(FrozenInstanceError):
            setattr(target, name, 1)


def test_w_alone_is_enough_for_alpha():
    solution = solve(LeastSquares(X, TARGETS, C=3))
    assert solution.predict(NEW) == approx(NEW @ np.linalg.solve(np.eye(3) / 6 + X.T @ X, X.T @ TARGETS))
    assert "certified" in repr(solution)
    assert solution.dual_coef == approx(6 * (TARGETS - solution.decision))
    assert solution.alpha == approx(6 * solution.slack) and solution.counts["free"] == 24


class Capped(SoftMargin):
    def dual(self):
        dual = super().dual()
        return dual.subject_to(dual.alpha <= 0.05)


class Dearer(SoftMargin):
    @property
    def costs(self):
        return 0.05 * self.sample_weight


@pytest.mark.parametrize(("model", "objective"), [(Positive, 0.5), (Capped, 0.075), (Dearer, 0.075)])
def test_a_subclass_is_never_solved_as_its_parent(model, objective):
    problem = model(*PAIR, C=10)  # the parent's optimum is 1/10
    for solved in (solve(problem), solve(problem, "osqp"), solve(problem.with_C(20))):
        assert solved.objective == approx(objective)
    assert solve(as_stock(problem)).objective == approx(0.1)
    for on_engine in (lambda p: solve(p, "smo"), lambda p: solve(p, "newton"), svmqp.solve_exactly):
        if model is Capped:
            with pytest.raises(InputError, match="only a primal"):
                on_engine(problem)
        else:
            assert float(on_engine(problem).objective) == approx(objective)
    for refuse in [svmqp.regularization_path, plots.duality, plots.hulls, plots.path]:
        with pytest.raises(InputError, match=f"{model.__name__} overrides"):
            refuse(problem)


def test_an_inherited_dual_is_the_parents_and_says_so():
    with pytest.raises(InputError, match="inherits dual"):
        solve(Positive(*PAIR).dual())
    with pytest.raises(InputError, match="declares no dual"):
        Hinge(*PAIR).dual()


def test_a_subclass_that_only_adds_keeps_the_engines():
    class Named(SoftMargin):
        def title(self):
            return "mine"

    assert solve(Named(*PAIR), "newton").objective == approx(0.1)


def test_a_formulation_made_by_hand_is_not_taken_for_the_stock_one():
    primal = SoftMargin(*PAIR, C=10).primal()
    program = cp.Problem(primal.cvxpy.objective, [*primal.cvxpy.constraints, primal.w >= 0])
    for mine in (replace(primal, cvxpy=program), svmqp.Primal(primal.problem, program, primal.w, primal.b)):
        assert solve(mine).w == approx([1, 0])


def test_with_C_refuses_what_it_would_leave_stale():
    class Stale(Hinge):
        def __init__(self, X, y, C=1):
            super().__init__(X, y)
            self.costs = np.full(self.size, C)

    assert solve(Stale(*PAIR, C=0.05)).objective == approx(0.075)
    with pytest.raises(InputError, match="computed costs from C"):
        Stale(*PAIR).with_C(2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda primal: primal.cvxpy, "must return svmqp.Primal"),
        (lambda primal: replace(primal, w=primal.slack), "w of shape"),
        (lambda primal: replace(primal, b=cp.Variable()), "b .* is not in its cvxpy.Problem"),
        (lambda primal: replace(primal, margin=primal.slack), "one CVXPY constraint"),
        (lambda primal: SoftMargin(2 * X, y).primal(), "other points"),
        (lambda primal: primal.plus(-cp.norm1(primal.w)), "not convex"),
    ],
)
def test_a_slip_in_a_model_is_named(change, message):
    class Slipped(Hinge):
        def primal(self):
            return change(super().primal())

    with pytest.raises(InputError, match=message):
        solve(Slipped(X, y))


def test_margin_in_another_order_gives_the_categories_of_the_rows():
    class Reversed(svmqp.Classification):
        def primal(self):
            return replace(Hinge(X[::-1], y[::-1]).primal(), problem=self)

    solution = solve(Reversed(X, y))
    assert solution.w == approx(solve(SoftMargin(X, y)).w)
    assert list(solution.categories) == list(solve(SoftMargin(X, y)).categories)
