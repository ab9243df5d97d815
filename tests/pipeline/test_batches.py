"""Problems that are solved together get the answers that they get alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from svmqp import SoftMargin, certify, kernels, solve
from svmqp.estimators import SVC
from svmqp.pipeline import batches
from svmqp.pipeline.finishing import are_nearly_dependent


def batch(X, C, count=12, least=4, largest=140):
    rng = np.random.default_rng(0)
    problems = []
    for size in rng.integers(least, largest, count):
        rows = np.sort(rng.permutation(len(X))[:size])
        signs = np.append([1.0, -1.0], np.where(X[rows[2:], 0] + rng.standard_normal(size - 2) > 0.5, 1.0, -1.0))
        problems.append((rows, signs, C * rng.integers(1, 3, size).astype(float)))
    parts = (np.concatenate(part) for part in zip(*problems, strict=True))
    with np.errstate(all="ignore"):
        stacks = list(batches.solve_batch(KERNEL._gram(X), X, np.array([len(each[0]) for each in problems]), *parts))
    for stack in stacks:
        for k, member in enumerate(stack.members):
            rows, signs, caps = problems[member]
            problem = SoftMargin(X[rows], signs, kernel=KERNEL, sample_weight=caps)
            yield problem, stack.beta[k, : len(rows)], stack.b[k], stack.certificates[k]


KERNEL = kernels.RBF(0.5)
X = np.random.default_rng(1).standard_normal((300, 3))


@pytest.mark.parametrize("C", [1e-3, 1, 5])
@pytest.mark.parametrize("count", [3, 20])
def test_each_answer_is_the_one_that_solve_gives(C, count):
    for problem, beta, b, certificate in batch(X, C, count):
        alone = solve(problem, "smo")
        assert certificate.optimal and certificate.primal_objective == pytest.approx(alone.objective, rel=1e-10)
        assert_allclose(np.append(beta, b), np.append(alone.dual_coef, alone.b), atol=1e-8)
        assert list(np.flatnonzero(beta)) == list(alone.support)


@pytest.mark.parametrize("C", [1e-20, 1e9])
def test_what_is_in_doubt_at_an_extreme_c_passes_alone_too(C):
    for problem, beta, _, certificate in batch(X, C):
        assert certificate is None or certify(problem, dual_coef=beta).optimal


@pytest.mark.parametrize("C", [1e-3, 3])
def test_working_sets_reach_the_optimum_of_larger_problems(C):
    X = np.random.default_rng(2).standard_normal((700, 9))
    for problem, beta, _, certificate in batch(X, C, 5, 600, 700):
        assert certificate.optimal and certify(problem, dual_coef=beta).optimal


def test_three_nearly_dependent_points_are_in_doubt_and_exact_copies_are_not():
    """Points h apart on a line have a second difference of length about h², though no two nearly coincide."""

    def is_in_doubt(h):
        X = np.array([[-h, 0], [0, 0], [h, 0], [0, 1.0]])
        K = KERNEL.block(X, X)
        return are_nearly_dependent(lambda rows: K[np.ix_(*rows, *rows)][None], X, np.arange(4)[None], True)[0]

    assert is_in_doubt(1e-3) and not is_in_doubt(0.1) and not is_in_doubt(0.0)


def test_an_unfinished_answer_gets_no_certificate(monkeypatch):
    def spoiled(K, beta, gradient, *rest, solve_stack=batches.solve_stack):
        return solve_stack(K, beta, gradient * (1 + 1e-7), *rest)

    monkeypatch.setattr(batches, "solve_stack", spoiled)
    assert not any(certificate for *_, certificate in batch(X, 30))


def test_many_classes_give_each_pair_its_own_optimum():
    y = np.arange(300) % 7
    model = SVC(gamma=0.5, decision_function_shape="ovo").fit(X, y)
    rows = y < 2
    first = solve(SoftMargin(X[rows], y[rows] == 0, kernel=KERNEL))
    assert_allclose(model.decision_function(X)[:, 0], first.decision_function(X), atol=1e-9)
    assert len(model.certificates_) == 21 and all(certificate.optimal for certificate in model.certificates_)
