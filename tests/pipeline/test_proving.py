"""`prove`, against closed forms, other arithmetic and the checker."""

import pickle
from fractions import Fraction as F

import mpmath
import numpy as np
import pytest
from scipy import sparse

import svmqp
from svmqp import HardMargin, SoftMargin, kernels, losses, prove, solve, solve_exactly, verify
from svmqp.qp.dual import Block, StandardDual
from tests.extremes import MODELS, data, exact_optimum
from tests.problems import own_duals
from tests.routes import THREE, blobs


@pytest.fixture
def proven(tmp_path):
    """A problem's or a solution's proof, which has 20 digits and passes the checker."""

    def run(subject):
        proof = prove(subject if hasattr(subject, "categories") else solve(subject))
        assert 0 <= proof.upper - proof.lower <= abs(proof.lower) / 10**20
        proof.save(tmp_path / "proof.json")
        assert verify.main([str(tmp_path / "proof.json")]) == 0
        return proof

    return run


def encloses(proof, optimum):
    with mpmath.workdps(60):
        return proof.lower <= F(str(optimum())) <= proof.upper


def sample(name, kernel, rows=16):
    rng = np.random.default_rng(len(name))
    X, y, t, _ = data(rng, rows, name)
    weights = rng.uniform(0.5, 2, rows)
    weights[7] = 0
    return MODELS[name](X, y, t, kernel=kernel, sample_weight=weights)


@pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.RBF(0.5)], ids=str)
@pytest.mark.parametrize("name", MODELS)
def test_every_model_has_the_optimum_of_its_own_standard_dual(proven, name, kernel):
    """The checker states each model anew, so this holds two statements against each other."""
    problem = sample(name, kernel)
    proof = proven(problem)
    assert proof.lower <= exact_optimum(problem).objective <= proof.upper
    assert proof.undecided == ()


@pytest.mark.parametrize(
    ("kernel", "distance"),
    [
        (kernels.RBF(0.5), lambda: 2 - 2 * mpmath.exp(-0.5)),
        (kernels.Polynomial(3, 0.5, 1), lambda: mpmath.mpf(1.5**3 + 27 - 2 * 8)),
        (2 * kernels.RBF(1) + kernels.Constant(3), lambda: 4 - 4 * mpmath.exp(-1)),
        (kernels.RBF(1) * kernels.Linear(), lambda: 5 - 4 * mpmath.exp(-1)),
        (kernels.Custom(lambda A, B: np.minimum(A, B.T)), lambda: mpmath.mpf(1)),
    ],
    ids=["rbf", "polynomial", "sum", "product", "custom"],
)
def test_two_points_have_the_optimum_two_over_their_squared_distance(proven, kernel, distance):
    assert encloses(proven(HardMargin([[1], [2]], [-1, 1], kernel)), lambda: 2 / distance())


def test_a_sigmoid_is_proved_where_its_matrix_is_definite(proven):
    assert encloses(proven(HardMargin(np.eye(2), [-1, 1], kernels.Sigmoid(1, 0))), lambda: 1 / mpmath.tanh(1))


def test_the_costs_are_exact_products_of_the_floats(proven):
    proof = proven(SoftMargin([[0], [1]], [-1, 1], C=0.1, sample_weight=[0.3, 0.3]))
    cost = F(0.1) * F(0.3)
    assert proof.lower <= 2 * cost - cost**2 / 2 <= proof.upper


def test_an_exact_solution_is_proved_for_the_numbers_as_they_were_read(proven):
    proof = proven(solve_exactly(SoftMargin(*THREE, C=0.1)))
    assert proof.lower == proof.upper == F(4, 25)


def test_sparse_points_are_the_same_points(proven):
    X, y = blobs(20)
    wide = sparse.hstack([sparse.csr_array((20, 10**6)), sparse.csr_array(X)], format="csr")
    first, second = (proven(SoftMargin(points, y, kernel=kernels.RBF(1))) for points in (X, wide))
    assert max(first.lower, second.lower) <= min(first.upper, second.upper)


class Rooted(own_duals.ThroughOrigin):
    def _standard_dual(self):
        ends = self.signs * np.sqrt(self.costs)
        return StandardDual.of(
            self.gram, [Block(self.has_weight, np.minimum(ends, 0), np.maximum(ends, 0), self.signs)]
        )


@pytest.mark.parametrize(
    ("model", "stock"),
    [
        (
            lambda *d, **k: own_duals.Quantile(*d, **k),
            lambda *d, **k: svmqp.LossRegression(*d, losses.Quantile(0.75), **k),
        ),
        (
            lambda *d, **k: own_duals.Huberised(*d, C=0.3, **k),
            lambda *d, **k: SoftMargin(*d, 0.3, loss=losses.HuberHinge(0.5), **k),
        ),
        (lambda *d, **k: Rooted(*d, C=4, **k), lambda *d, **k: SoftMargin(*d, 2, intercept=False, **k)),
    ],
    ids=["quantile", "huberised", "needs floats"],
)
def test_a_users_dual_has_the_optimum_of_the_stock_model_that_it_restates(proven, model, stock):
    first, second = (proven(each(*blobs(20), kernel=kernels.RBF(1))) for each in (model, stock))
    assert max(first.lower, second.lower) <= min(first.upper, second.upper)


def test_repeated_rows_leave_nothing_undecided(proven):
    X, y = blobs(30)
    twice = proven(SoftMargin(X.repeat(2, axis=0), y.repeat(2), 1, kernels.RBF(1)))
    once = proven(SoftMargin(X, y, 2, kernels.RBF(1)))
    assert max(once.lower, twice.lower) <= min(once.upper, twice.upper)
    assert twice.undecided == ()


def test_a_tie_is_decided_in_rationals_and_undecided_in_balls(proven):
    """Row 2 lies on the margin with α = 0. The RBF part is multiplied by 0, and only forces balls."""
    X, y = [[-1, 0], [1, 0], [1, 1]], [-1, 1, 1]
    assert proven(HardMargin(X, y)).undecided == ()
    proof = proven(HardMargin(X, y, kernels.Linear() + 0 * kernels.RBF(1)))
    assert proof.undecided == (2,)
    assert proof.lower <= F(1, 2) <= proof.upper


def test_a_singular_face_leaves_only_rows_on_the_margin_undecided(proven):
    X = [[side, height] for side in (-3, -1, 1, 3) for height in range(4)]
    proof = proven(SoftMargin(X, np.sign(np.array(X)[:, 0]), kernel=kernels.Linear() + 0 * kernels.RBF(1)))
    assert proof.lower <= F(1, 2) <= proof.upper
    assert set(proof.undecided) <= set(range(4, 12))


def test_a_nu_tube_of_width_zero_is_the_absolute_loss(proven):
    X, _ = blobs(16)
    tube = solve(svmqp.NuRegression(X, X[:, 0] ** 2, C=8, nu=0.875, kernel=kernels.RBF(1)))
    first, second = proven(tube), proven(svmqp.EpsilonRegression(X, X[:, 0] ** 2, 8, 0, kernels.RBF(1)))
    assert max(first.lower, second.lower) <= min(first.upper, second.upper)


def test_categories_are_proved_with_no_free_row(proven):
    solution = solve(SoftMargin([[0], [1]], [-1, 1], 0.5, kernels.RBF(1)))
    proof = proven(solution)
    assert (list(solution.categories), proof.undecided) == (["bounded"] * 2, ())
    assert encloses(proof, lambda: 1 - (1 - mpmath.exp(-1)) / 4)


def test_a_wrong_category_is_undecided_and_the_optimum_is_still_found(proven):
    problem = SoftMargin(*blobs(30), kernel=kernels.RBF(1))
    with pytest.raises(svmqp.NotCertifiedError) as caught:
        solve(problem, "smo", max_iter=3)
    early, exact = caught.value.solution, exact_optimum(problem)
    proof = proven(early)
    assert proof.lower <= exact.objective <= proof.upper
    assert list(proof.undecided) == np.flatnonzero(early.categories != exact.categories).tolist() != []


def test_a_face_of_several_blocks_is_proved(proven):
    solution = solve(SoftMargin(*blobs(230), 100, kernels.RBF(3)))
    assert solution.counts["free"] > verify.BLOCK
    assert proven(solution).undecided == ()


def test_a_stored_matrix_is_proved_only_if_it_is_exactly_semidefinite(proven):
    X, y = blobs(30, 2)
    whole = np.round(8 * X)
    stored = proven(SoftMargin(whole @ whole.T, y, kernel=kernels.Precomputed()))
    assert stored.lower <= solve_exactly(SoftMargin(whole, y)).objective <= stored.upper
    for problem in (
        SoftMargin(X @ X.T, y, kernel=kernels.Precomputed()),
        SoftMargin(X, y, kernel=kernels.Clipped(kernels.Sigmoid(1, 1))),
    ):
        with pytest.raises(svmqp.IndefiniteKernelError, match="read exactly"):
            prove(solve(problem))


def test_what_has_no_proof_is_refused():
    primal = SoftMargin(*THREE).primal()
    for subject in (solve(svmqp.SparseMargin(*THREE)), solve(primal.subject_to(primal.b <= -3)), primal.problem):
        with pytest.raises(svmqp.InputError, match="standard dual"):
            prove(subject)
    with pytest.raises(svmqp.TooLargeError, match="4,000 rows"):
        prove(solve(SoftMargin(*blobs(4001, apart=6))))


def test_a_proof_is_frozen_and_pickles(tmp_path):
    proof = prove(solve(HardMargin(*THREE)))
    with pytest.raises(AttributeError):
        proof.lower = 0
    opened = pickle.loads(pickle.dumps(proof))
    assert opened == proof
    assert (opened.lower, opened.upper) == (F(1, 4), F(1, 4))
    opened.save(tmp_path / "proof.json")
    assert verify.main([str(tmp_path / "proof.json")]) == 0


def test_the_mixture_has_its_published_optimum(proven, shared):
    mixture = np.load(shared / "mixture.npz")
    proof = proven(SoftMargin(mixture["X"], mixture["y"], 1, kernels.RBF(1)))
    assert (round(proof.lower, 7), proof.undecided) == (F("86.9332806"), ())
