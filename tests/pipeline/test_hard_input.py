"""Data as it comes: unscaled, offset, repeated, in any type, and with extreme C."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_breast_cancer

from svmqp import (
    HardMargin,
    IndefiniteKernelError,
    NotCertifiedError,
    NotSeparableError,
    NuRegression,
    SoftMargin,
    kernels,
    solve,
)
from tests.routes import ALL_ROUTES, blobs

every_route = pytest.mark.parametrize("route", ALL_ROUTES)
both_kernels = pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.RBF()], ids=["linear", "rbf"])


@every_route
def test_unscaled_breast_cancer_has_a_hard_margin(route):
    problem = HardMargin(*load_breast_cancer(return_X_y=True))
    solution = route(problem)
    assert (problem.signs * (problem.X @ solution.w + solution.b)).min() >= 1 - 1e-8
    # At the optimum Σα = ‖w‖², and weak duality makes that a proof.
    assert solution.alpha.sum() == pytest.approx(solution.w @ solution.w, rel=1e-8)
    assert solution.certificate.gap <= 1e-9


@every_route
@both_kernels
@pytest.mark.parametrize("offset", [1e4, 1.7e9])
def test_an_offset_changes_only_b(route, kernel, offset):
    X, y = blobs()
    X = np.round(X * 1024) / 1024  # so that adding the offset is exact
    moved = X + np.array([offset, 0, 0])
    near, far = (route(SoftMargin(points, y, kernel=kernel)) for points in (X, moved))
    assert_allclose(far.alpha, near.alpha, atol=1e-9)
    assert_allclose(far.decision_function(moved), near.decision_function(X), atol=1e-9)


@every_route
@pytest.mark.parametrize("C", [1e-8, 1e-4, 1e4, 1e10])
def test_extreme_c_agrees_with_exact_arithmetic(route, C):
    from svmqp import solve_exactly

    X, y = blobs(41)
    problem = SoftMargin(np.round(X * 64) / 64, y, C)
    solution, exact = route(problem), solve_exactly(problem)
    assert solution.objective == pytest.approx(float(exact.objective), rel=1e-9)
    assert_allclose(solution.w, np.array(exact.w, float), rtol=1e-6)
    assert list(solution.categories) == list(exact.categories)


@pytest.mark.parametrize("C", [1e-8, 1e3, 1e6, 1e10])
def test_extreme_c_under_rbf_is_certified_or_refused(C):
    try:
        certificate = solve(SoftMargin(*blobs(500, 2), C, kernels.RBF())).certificate
    except NotCertifiedError as error:
        assert C > 1e6 and error.solution.certificate.rounding > 1e-6 and "lower C" in str(error)
    else:
        assert certificate.gap <= max(1e-9, certificate.rounding) <= 1e-6


@every_route
@both_kernels
def test_weight_two_is_a_repeated_row_and_zero_a_missing_one(route, kernel):
    X, y = blobs()
    weights = np.random.default_rng(1).integers(0, 4, len(y))
    weighted = route(SoftMargin(X, y, 0.1, kernel, weights))
    repeated = route(SoftMargin(X.repeat(weights, axis=0), y.repeat(weights), 0.1, kernel))
    assert weighted.objective == pytest.approx(repeated.objective, rel=1e-10)
    assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=1e-9)
    assert not weighted.alpha[weights == 0].any()


def _with_wide_indices(X):
    matrix = sparse.csr_array(X)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


@both_kernels
@pytest.mark.parametrize("solver", ["clarabel", "smo", "newton"])
@pytest.mark.parametrize(
    "convert",
    [
        np.float32,
        np.int8,
        np.bool_,
        np.ndarray.tolist,
        np.asfortranarray,
        pd.DataFrame,
        sparse.coo_matrix,
        _with_wide_indices,
    ],
)
def test_every_kind_of_table_gives_the_same_answer(convert, solver, kernel):
    X, y = blobs(40, 6)
    X = (X > 0.3).astype(float)
    expected = solve(SoftMargin(X, y, kernel=kernel)).decision_function(X)
    solution = solve(SoftMargin(convert(X), y > 0, kernel=kernel), solver)
    assert_allclose(solution.decision_function(convert(X)), expected, atol=1e-9)
    assert solution.predict(convert(X)).dtype == bool


@pytest.mark.parametrize("solver", [None, "smo", "clarabel"])
@pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.Polynomial(2, coef0=1), kernels.Precomputed()], ids=str)
def test_overlapping_classes_get_a_witness(solver, kernel):
    X, y = blobs(900, 4)
    X = np.column_stack([X, X[:, 0] + X[:, 1]])  # dependent only to rounding
    X = X @ X.T if kernel.takes_gram else X
    with pytest.raises(NotSeparableError) as caught:
        solve(HardMargin(X, y, kernel), solver)
    weights, K = caught.value.witness.weights, kernel(X, X)
    assert weights.min() >= 0
    assert_allclose([weights[y > 0].sum(), weights[y < 0].sum()], 1)
    assert (weights * y) @ K @ (weights * y) <= 1e-14 * K.max()


@every_route
def test_under_rbf_only_copies_with_different_labels_are_not_separable(route):
    with pytest.raises(NotSeparableError, match=r"row 2 .* coincides with row 0"):
        route(HardMargin([[1], [2], [1]], [1, 1, 0], kernels.RBF(1)))
    near = route(HardMargin([[1], [2], [1 + 2.0**-30]], [1, 1, 0], kernels.RBF(1)))
    assert_allclose(near.decision_function([[1], [1 + 2.0**-30]]), [1, -1], rtol=1e-9)


@every_route
@pytest.mark.parametrize(("scale", "dtype"), [(1, float), (1e12, float), (1e-12, float), (1, np.float32)])
def test_gram_matrix_of_low_rank_is_accepted_at_any_scale(route, scale, dtype):
    X, y = blobs()
    solution = route(SoftMargin((scale * X @ X.T).astype(dtype), y, 1 / scale, kernels.Precomputed()))
    assert scale * solution.objective == pytest.approx(solve(SoftMargin(X, y)).objective, rel=1e-6)
    assert any("clipped" in note for note in solution.certificate.notes) == (dtype is np.float32)
    assert_allclose(solution.decision_function((scale * X @ X.T).astype(dtype)), solution.decision, atol=1e-8)


def test_indefinite_kernel_is_refused_repaired_or_taken_at_the_users_word():
    X, y = blobs()
    sigmoid = kernels.Sigmoid(1, 1)
    problem = SoftMargin(X, y, kernel=sigmoid)
    for attempt in (problem.primal, problem.dual, lambda: solve(problem), lambda: solve(problem, "smo")):
        with pytest.raises(IndefiniteKernelError, match="Clipped") as caught:
            attempt()
        assert caught.value.eigenvalue == pytest.approx(np.linalg.eigvalsh(np.tanh(X @ X.T + 1))[0])
    kkt_point = solve(problem, allow_indefinite=True)
    assert not kkt_point.certificate.optimal and not kkt_point.certificate.violations
    clipped = solve(SoftMargin(X, y, kernel=kernels.Clipped(sigmoid)))
    assert_allclose(clipped.decision_function(X), clipped.decision, atol=1e-9)


def test_matrix_too_large_to_test_is_assumed_definite_and_says_so():
    X, y = blobs(4001, apart=6)
    solution = solve(SoftMargin(X, y, kernel=kernels.Custom(lambda A, B: A @ B.T)))
    assert "assumed" in solution.certificate.notes[0]
    assert solution.objective == pytest.approx(solve(SoftMargin(X, y)).objective, rel=1e-9)


def test_rbf_keeps_its_digits_in_clusters_far_apart():
    X, y = blobs(400, 2)
    X = np.round(X * 1024) / 1024
    # Two copies too far apart to interact have twice one copy's objective.
    twice = solve(SoftMargin(np.vstack([X, X + 1e7]), np.tile(y, 2), kernel=kernels.RBF(1)))
    assert twice.objective == pytest.approx(2 * solve(SoftMargin(X, y, kernel=kernels.RBF(1))).objective, rel=1e-10)


@every_route
def test_multipliers_that_the_small_features_decide_are_exact(route):
    X = [[0, -2e1, 2e4], [-2e6, 1e1, -1e4], [-2e6, 0, 1e4], [0, 2e1, -2e4]]
    # w = (−1e-6, 0, 0) = Σαyx has this solution alone.
    assert_allclose(route(SoftMargin(X, [-1, 1, 1, -1])).alpha, [1.25e-13, 5e-13, 0, 3.75e-13], rtol=1e-9)


@every_route
def test_rounding_in_w_is_judged_by_its_effect_on_f(route):
    # The free rows differ only in the small feature, so they do not pin down w on the huge ones: it is 0.
    X = [[0, 2e6, -2e4], [-1, -2e6, -1e4], [-2, -2e6, -1e4]]
    assert route(NuRegression(X, [-1, -2, 1], C=1 / 8, nu=0.5)).b == pytest.approx(-41 / 64, abs=1e-9)


def test_an_objective_beyond_the_range_of_float64_is_refused():
    with pytest.raises(NotCertifiedError, match="Standardise"):
        solve(HardMargin([[1e-200], [-1e-200]], [1, -1]))


def test_indefinite_hard_margin_may_have_no_kkt_point():
    with pytest.raises(NotCertifiedError, match="indefinite"):
        solve(HardMargin(*blobs(), kernels.Sigmoid(1, 1)), allow_indefinite=True)
