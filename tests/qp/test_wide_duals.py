"""Duals with hard constraints, variables in no sum, any box and a constant: solved, certified and proved."""

import json
from fractions import Fraction as F

import cvxpy as cp
import numpy as np
import pytest
from pytest import approx
from scipy import sparse

import svmqp
from svmqp import InputError, NotCertifiedError, certify, kernels, prove, solve, solve_exactly, verify
from svmqp.pipeline import finishing
from svmqp.qp.dual import Block, StandardDual
from tests.pipeline.test_against_proofs import relative_distance
from tests.problems.own_duals import Huberised
from tests.problems.wide_duals import INF, Listed, by_clarabel, drawn, wide
from tests.routes import blobs

ROWS = np.arange(3)


@pytest.fixture(autouse=True)
def in_floats_alone(monkeypatch):
    monkeypatch.setattr(finishing, "last_resort", lambda near, budget: None)


def engine(problem, seed):
    return "newton" if seed % 5 > 1 and isinstance(problem.kernel, kernels.Linear) else "smo"


def two_points(*constraints, constant=0):
    """½w² + the hinge at x = ±1, whose optimum is w = 1. Row 2 is the point 1, and so constrains w."""
    hinge = Block(ROWS < 2, np.array([0, -1, 0]), np.array([1, 0, 0]), np.array([1, -1, 0]))
    blocks = [Block(ROWS == 2, *constraint, group=None) for constraint in constraints]
    return Listed(np.array([[1.0], [-1], [1]]), [hinge, *blocks], (0,), constant)


@pytest.mark.parametrize("solver", ["smo", "newton"])
@pytest.mark.parametrize(
    ("constraint", "w", "multiplier", "objective"),
    [
        ((-INF, 0, 0.5), F(1, 2), F(-3, 2), F(9, 8)),  # w ≤ ½
        ((0, INF, 3), 3, 3, F(9, 2)),  # w ≥ 3
        ((0, INF, -3), 1, 0, F(1, 2)),  # w ≥ −3
        ((-INF, INF, -1), -1, -3, F(9, 2)),  # w = −1
        ((-1.5, -1.5, 0), F(1, 2), F(-3, 2), F(15, 8)),  # the term 1.5·w
        ((2, 3, 0), 2, 2, -2),  # the term max(−2w, −3w)
    ],
)
def test_a_term_in_w_alone_leaves_b_free(solver, constraint, w, multiplier, objective):
    problem = two_points(constraint, constant=7)
    solution, exact = solve(problem, solver), solve_exactly(problem)
    assert (*exact.w, exact.dual_coef[2], exact.objective) == (w, multiplier, objective + 7)
    assert exact.b_interval == (-abs(1 - w), abs(1 - w)) == approx(solution.b_interval)
    assert (*solution.w, solution.dual_coef[2]) == approx((w, multiplier))
    assert solution.certificate.dual_objective <= objective + 7 <= solution.certificate.primal_objective
    assert solution.alpha_is_unique and exact.alpha_is_unique


def test_two_copies_of_a_constraint_may_share_its_multiplier():
    rows = np.arange(4)
    hinge = Block(rows < 2, np.array([0, -1, 0, 0]), np.array([1, 0, 0, 0]), np.array([1, -1, 0, 0]))
    problem = Listed(
        np.array([[1.0], [-1], [1], [2]]), [hinge, Block(rows > 1, -INF, 0, rows / 2 - 0.5, group=None)], (0,)
    )
    solution = solve(problem, "smo")
    assert solution.w == approx([0.5])
    assert not solution.alpha_is_unique and not solve_exactly(problem).alpha_is_unique


def test_a_broken_constraint_is_named_and_the_bounds_still_hold():
    """w = 1 has the objective ½, but only a w ≤ ½ can bound the optimum of 9/8 from above."""
    certificate = certify(two_points((-INF, 0, 0.5)), dual_coef=[0.5, -0.5, 0])
    assert [str(each) for each in certificate.violations] == ["primal feasibility is off by 0.5 at row 2"]
    assert certificate.dual_objective <= 9 / 8 <= certificate.primal_objective < INF


@pytest.mark.parametrize("seed", range(24))
def test_the_optimum_is_clarabels(seed):
    problem, _ = drawn(seed, rows=(750, 900) if seed % 6 == 1 else (12, 40))
    if problem.size > 100 and not isinstance(problem.kernel, kernels.Linear):
        problem = Listed(problem.X, problem.blocks, problem.totals, problem.constant)
    if (expected := by_clarabel(problem)) == INF:
        with pytest.raises(InputError, match="infeasible"):
            solve(problem, engine(problem, seed))
    else:
        assert solve(problem, engine(problem, seed)).objective == approx(expected, rel=1e-6)


@pytest.mark.parametrize("seed", range(48))
def test_a_certificate_claims_nothing_that_a_proof_refutes(seed, tmp_path):
    problem, _ = drawn(seed, is_extreme=seed % 2 == 1)
    try:
        solution = solve(problem, engine(problem, seed))
        if seed % 7 == 0:
            solution = solve(problem, engine(problem, seed), max_iter=3)
    except NotCertifiedError as error:
        solution = error.solution
    except InputError:
        with pytest.raises(InputError, match=r"infeasible.*0 ≥ 1\. "):
            solve_exactly(problem)
        return
    proof, certificate = prove(solution), solution.certificate
    proof.save(path := tmp_path / "proof.json")
    assert verify.main([str(path)]) == 0
    assert certificate.dual_objective <= proof.upper and proof.lower <= certificate.primal_objective
    assert relative_distance(solution, json.loads(path.read_text())) <= (certificate.w_error or INF) + 1e-30
    assert set(proof.undecided) <= set(solution.undecided)


@pytest.mark.parametrize("solver", ["smo", "newton"])
def test_constraints_that_contradict_each_other_are_named(solver):
    with pytest.raises(InputError, match=r"infeasible: .* at row 2 gives 0 ≥ 1") as caught:
        solve(two_points((0, INF, 1), (-INF, 0, 0.5)), solver)
    assert caught.value.rows == (2,)


def test_a_contradiction_below_the_tolerance_is_not_certified():
    with pytest.raises((NotCertifiedError, InputError), match="constraint"):
        solve(two_points((0, INF, 0.5 + 1e-13), (-INF, 0, 0.5)), "smo")


@pytest.mark.parametrize(
    ("terms", "b"), [({"fair"}, "penalised"), ({"signs"}, "free"), ({"linear", "equal"}, "absent")]
)
def test_working_sets_and_newton_steps_agree_on_many_rows(terms, b):
    """SMO starts from a sample here, and may set all the constraints aside."""
    X, y = blobs(8000)
    problem = wide(X, np.where(y == y.max(), 1.0, -1.0), terms, b)
    assert solve(problem, "smo").w == approx(solve(problem, "newton").w, abs=1e-7)


def test_coordinate_descent_keeps_signs():
    """Each row has a feature of its own, so w ≥ 0 is 1 on the positive rows, and the others pay C."""
    size = 1100
    rows, y = np.arange(2 * size), np.resize([1.0, -1.0], 2 * size)
    blocks = [
        Block(rows < size, np.minimum(2 * y, 0), np.maximum(2 * y, 0), y),
        Block(rows >= size, 0, INF, group=None),
    ]
    solution = solve(Listed(sparse.vstack([sparse.eye_array(size)] * 2, format="csr"), blocks), "newton")
    assert solution.w == approx(1.0 * (y[:size] > 0), abs=1e-9)
    assert solution.objective == approx(size / 2 * (0.5 + 2))


class NoMisses(Huberised):
    """Every positive row must clear its margin."""

    def _standard_dual(self):
        caps = np.where(self.signs > 0, INF, -self.costs)
        block = Block(self.has_weight, np.minimum(caps, 0), np.maximum(caps, 0), self.signs)
        margin = Block(self.has_weight & (self.signs > 0), 0, INF, -0.5, group=None)  # w·x ≥ −½ there
        return StandardDual.of(self.gram, [block, margin], (0,))


@pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.RBF(0.5)])
def test_leave_one_out_keeps_hard_constraints(kernel):
    X, y = blobs(24)
    result = svmqp.leave_one_out(solve(NoMisses(X, y, kernel=kernel), "smo"))
    refits = [solve(NoMisses(X, y, kernel=kernel, sample_weight=np.arange(24) != row), "smo") for row in range(24)]
    assert result.decision == approx([fit.decision[row] for row, fit in enumerate(refits)], abs=1e-7)
    assert "pivots" in result.found_by


class Fair(svmqp.Classification):
    """f must have the same mean on the even rows and on the odd ones."""

    parameters = ("C",)

    def primal(self):
        w, b = cp.Variable(self.features.shape[1]), cp.Variable()
        loss = self.costs @ cp.pos(1 - cp.multiply(self.signs, self.features @ w + b))
        parity = np.resize([1, -1], self.size) @ (self.features @ w) == 0
        return svmqp.Primal(self, cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss), [parity]), w, b)


@pytest.mark.parametrize(("kernel", "C"), [(kernels.RBF(0.3), 1), (kernels.Polynomial(2, 1, 1), 1e7)])
def test_a_constraint_on_a_combination_of_rows_is_proved(kernel, C, monkeypatch, tmp_path):
    monkeypatch.undo()  # the large C needs the last resort
    X, y = blobs(30)
    solution = solve(Fair(10 * X, np.sort(y), C=C, kernel=kernel), "smo")
    assert (solution.certificate.basis == "float64") == (C == 1)
    proof = prove(solution)
    proof.save(path := tmp_path / "proof.json")
    assert verify.main([str(path)]) == 0
    assert solution.certificate.dual_objective <= proof.upper and proof.lower <= solution.certificate.primal_objective
    assert solution.decision[::2].mean() == approx(solution.decision[1::2].mean(), abs=1e-9)
