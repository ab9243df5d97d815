from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer

import svmqp
from svmqp import SoftMargin, cross_check, kernels
from svmqp.analysis import aggregation
from svmqp.cones import osqp_adapter
from tests.routes import THREE, blobs


class WithoutBalance(SoftMargin):
    def dual(self):
        dual = super().dual()
        return replace(dual, cvxpy=cp.Problem(dual.cvxpy.objective, dual.cvxpy.constraints[1:]))


class FlippedSign(SoftMargin):
    def primal(self):
        return SoftMargin.primal(self.altered(signs=-self.signs))


class HalvedC(SoftMargin):
    def dual(self):
        return SoftMargin(self.X, self.y, self.C / 2, self.kernel, self.sample_weight).dual()


class Redeclared(SoftMargin):
    def dual(self):
        return SoftMargin(self.X, self.y, self.C, self.kernel, self.sample_weight).dual()


@pytest.mark.parametrize("solver", ["clarabel", "osqp"])
@pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.RBF(0.2)], ids=["linear", "rbf"])
@pytest.mark.parametrize("model", [SoftMargin, Redeclared, WithoutBalance, FlippedSign, HalvedC])
def test_a_broken_declaration_is_seen(model, kernel, solver):
    X, y = blobs()
    report = cross_check(model(X[10:] * 5, y[10:], kernel=kernel, sample_weight=2 + y[10:]), solver)
    assert report.verdict == ("agree" if model in (SoftMargin, Redeclared) else "disagree")
    assert report.ok == report.to_frame().ok.all()
    assert report.certificate.optimal


@pytest.mark.parametrize("model", [SoftMargin, HalvedC, FlippedSign])
def test_aggregation_can_fail_too(model):
    report = cross_check(model(*blobs(2000), kernel=kernels.RBF(0.1)))
    assert report.aggregated and "aggregation" in repr(report)
    assert report.ok == (model is SoftMargin)
    assert len(report.primal.raw.alpha) == 2000


X, y = blobs(3000, 2)
LARGE = {
    "interval": lambda kernel: SoftMargin(X, y, 1e-4, kernel),
    "hard": lambda kernel: svmqp.HardMargin(X + 4 * y[:, None], y, kernel),
    "nu": lambda kernel: svmqp.NuClassification(X, y, 0.7, kernel),
    "epsilon": lambda kernel: svmqp.EpsilonRegression(X, y + X[:, 0], kernel=kernel),
    "nu-regression": lambda kernel: svmqp.NuRegression(X, y + X[:, 0], kernel=kernel),
    "one-class": lambda kernel: svmqp.OneClass(X + 4, 0.2, kernel),
}


@pytest.mark.parametrize("model", LARGE)
@pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.RBF(0.5)], ids=["linear", "rbf"])
def test_every_model_aggregates(model, kernel, monkeypatch):
    monkeypatch.setattr(aggregation, "WHOLE_ENTRIES", 1000)
    report = cross_check(LARGE[model](kernel))
    assert report.ok and report.aggregated, report


def test_too_many_margin_points_leave_the_certificate():
    report = cross_check(SoftMargin(*blobs(3000, 10), 10, kernels.RBF(2)))
    assert (report.verdict, report.primal, report.certificate.optimal) == ("inconclusive", None, True)
    assert "too large for CVXPY" in repr(report)


def test_a_solver_that_does_not_converge_is_inconclusive(monkeypatch):
    monkeypatch.setattr(osqp_adapter, "ITERATIONS", 5)
    report = cross_check(SoftMargin(*blobs()), "osqp")
    assert (report.verdict, report.primal.raw.status) == ("inconclusive", "user_limit")
    assert report.primal.objective == pytest.approx(report.dual.objective, rel=1e-12)


def test_alpha_is_compared_only_where_it_is_unique():
    square = svmqp.HardMargin([[1, 1], [1, -1], [-1, 1], [-1, -1]], [1, 1, -1, -1])
    assert not any("alpha" in name for name in cross_check(square).to_frame().index)
    assert any("alpha" in name for name in cross_check(SoftMargin(*THREE)).to_frame().index)


def test_report_shows_raw_beside_certified_and_escapes_text():
    report = cross_check(SoftMargin(*THREE, kernel=kernels.Custom(lambda A, B: np.dot(A, B.T))))
    assert "certified" in repr(report) and "raw primal" in repr(report)
    assert "<lambda>" in repr(report) and "<lambda>" not in report._repr_html_()


@pytest.mark.parametrize("C", [1, 1e4])
def test_unscaled_real_data_agrees(C):
    assert cross_check(SoftMargin(*load_breast_cancer(return_X_y=True), C)).ok
