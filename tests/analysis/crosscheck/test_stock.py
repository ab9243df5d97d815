from dataclasses import replace
from functools import wraps

import cvxpy as cp
import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_wine, make_blobs
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

import svmqp
from svmqp import SoftMargin, cross_check, kernels, losses
from svmqp.analysis import aggregation
from svmqp.analysis.crosscheck.stock import compare_raw
from svmqp.cones import osqp_adapter
from tests.routes import THREE, blobs

pytestmark = pytest.mark.usefixtures("stop_at_the_first_slip")


class WithoutBalance(SoftMargin):
    def dual(self):
        dual = super().dual()
        return replace(dual, cvxpy=cp.Problem(dual.cvxpy.objective, dual.cvxpy.constraints[1:]))


class FlippedSign(SoftMargin):
    def primal(self):
        return SoftMargin.primal(self._remade(signs=-self.signs))


class HalvedC(SoftMargin):
    def dual(self):
        return SoftMargin(self.X, self.y, self.C / 2, self.kernel, self.sample_weight).dual()


class WithoutFloor(SoftMargin):
    def primal(self):
        primal = super().primal()
        return replace(primal, cvxpy=cp.Problem(primal.cvxpy.objective, [primal.margin]))


class Redeclared(SoftMargin):
    def dual(self):
        return SoftMargin(self.X, self.y, self.C, self.kernel, self.sample_weight).dual()


@pytest.mark.parametrize(("kernel", "solver"), [(kernels.Linear(), "osqp"), (kernels.RBF(0.2), "clarabel")])
@pytest.mark.parametrize("model", [SoftMargin, Redeclared, WithoutBalance, FlippedSign, HalvedC, WithoutFloor])
def test_a_broken_declaration_is_seen(model, kernel, solver):
    X, y = blobs(30)
    report = cross_check(model(X[10:] * 5, y[10:], kernel=kernel, sample_weight=2 + y[10:]), solver)
    assert report.verdict == ("agree" if model in (SoftMargin, Redeclared) else "disagree")
    assert report.ok == report.to_frame().ok.all()
    assert report.certificate.optimal


@pytest.mark.parametrize("model", [SoftMargin, HalvedC, FlippedSign])
def test_aggregation_can_fail_too(model):
    report = cross_check(model(*blobs(2000), kernel=kernels.RBF(0.1)))
    assert report.aggregated and "aggregation" in repr(report)
    assert report.verdict == ("agree" if model is SoftMargin else "disagree")
    assert len(report.primal.raw.alpha) == 2000


X, y = blobs(3000, 2)
LARGE = {
    "interval": lambda kernel: SoftMargin(X, y, 1e-4, kernel),
    "hard": lambda kernel: svmqp.HardMargin(X + 4 * y[:, None], y, kernel),
    "nu": lambda kernel: svmqp.NuClassification(X, y, 0.7, kernel),
    "epsilon": lambda kernel: svmqp.EpsilonRegression(X, y + X[:, 0], kernel=kernel),
    "nu-regression": lambda kernel: svmqp.NuRegression(X, y + X[:, 0], kernel=kernel),
    "one-class": lambda kernel: svmqp.OneClass(X + 4, 0.2, kernel),
    "huber": lambda kernel: svmqp.LossRegression(X, y + X[:, 0], losses.Huber(0.5), kernel=kernel),
    "pinball": lambda kernel: SoftMargin(X, y, 1, kernel, loss=losses.Pinball(0.3), intercept=False),
    "ball": lambda kernel: svmqp.SVDD(X + 4, 0.2, kernel),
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


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    "loss",
    [losses.Squared(), losses.HuberHinge(0.5), losses.Quantile(0.9), losses.Hinge() + losses.Huber(1).shifted(1)],
)
def test_every_loss_agrees_with_and_without_an_intercept(loss, intercept):
    X, y = blobs(30)
    assert cross_check(SoftMargin(X, y, kernel=kernels.RBF(), loss=loss, intercept=intercept)).ok
    problem = svmqp.LossRegression(X, X[:, 0] ** 2, loss, sample_weight=np.arange(30) % 3, intercept=intercept)
    assert cross_check(problem).ok
    assert intercept or cross_check(problem, dual=problem.dual()).ok


def miswrite(monkeypatch, model, kind, change):
    """Plant a fault in a stock declaration."""
    stock = getattr(model, kind)
    monkeypatch.setattr(model, kind, wraps(stock)(lambda self: change(stock(self))))


def scaled(declared, factor):
    objective = declared.cvxpy.objective
    return replace(declared, cvxpy=cp.Problem(type(objective)(factor * objective.expr), declared.cvxpy.constraints))


def failed(report):
    return [name.split()[0] for name, ok in report.to_frame().ok.items() if not ok]


@pytest.mark.parametrize("kinds", [["dual"], ["primal", "dual"]])
@pytest.mark.parametrize(("factor", "verdict"), [(1 + 1e-8, "agree"), (1 + 1e-5, "disagree")])
def test_objective_alone_can_disagree(factor, verdict, kinds, monkeypatch):
    for kind in kinds:
        miswrite(monkeypatch, SoftMargin, kind, lambda declared: scaled(declared, factor))
    report = cross_check(SoftMargin(*blobs(20)))
    assert (report.verdict, failed(report)) == (verdict, ["objective"] * (verdict == "disagree"))


@pytest.mark.parametrize(("shift", "verdict"), [(1e-5, "agree"), (1e-2, "disagree")])
def test_b_alone_can_disagree(shift, verdict, monkeypatch):
    miswrite(monkeypatch, SoftMargin, "primal", lambda primal: replace(primal, b=primal.b + shift))
    report = cross_check(SoftMargin(*blobs(20)))
    assert (report.verdict, failed(report)) == (verdict, ["b"] * (verdict == "disagree"))


@pytest.mark.parametrize("wild", [1e4, 1e6])
def test_wild_target_does_not_make_a_wrong_declaration_agree(wild, monkeypatch):
    X, y = blobs(20)
    problem = svmqp.EpsilonRegression(X, np.append(wild, y[1:]))
    report = cross_check(problem)
    assert report.ok or (report.verdict == "inconclusive" and "The certified figures hold" in repr(report))
    miswrite(monkeypatch, svmqp.EpsilonRegression, "primal", lambda primal: replace(primal, b=primal.b + 0.05))
    assert not cross_check(problem).ok


def test_wild_feature_value_sets_no_scale_for_the_other_rows():
    X, y = blobs(20)
    X[0] = 1e7 * y[0] * svmqp.solve(SoftMargin(X[1:], y[1:])).w  # far on its own side
    optimum = svmqp.solve(SoftMargin(X, y))
    exact = replace(optimum.raw, decision=optimum.decision, dual_coef=optimum.dual_coef, objective=optimum.objective)
    off = replace(exact, decision=optimum.decision + 0.1 * (np.arange(20) == 5))
    assert [row.ok for row in compare_raw(optimum, exact, off)] == [True, False, True, True]


def test_solver_beaten_by_scaling_is_inconclusive_and_names_the_columns():
    X, y = load_wine(return_X_y=True, as_frame=True)
    report = cross_check(SoftMargin(X[::2], y[::2] == 1, kernel=kernels.Polynomial(2)))
    assert report.verdict == "inconclusive" and report.certificate.optimal
    assert X.columns[list(report.columns_at_fault)].tolist() == ["proline", "magnesium"] and "'proline'" in repr(report)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"C": 1e12}, "C = 1e+12"),
        ({"sample_weight": [1e13] * 2 + [1] * 18}, "weight of rows 0, 1"),
        ({"X": blobs(20)[0] + [0, 0, 1e7], "intercept": False}, "column 2"),
    ],
)
def test_right_declarations_never_disagree(settings, cause):
    X, y = blobs(20)
    report = cross_check(SoftMargin(**{"X": X, "y": y, **settings}))
    assert report.ok or (report.verdict == "inconclusive" and cause in repr(report))


def test_fitted_estimator_has_its_problems_checked():
    X, y = load_wine(return_X_y=True)
    report = cross_check(make_pipeline(StandardScaler(), SVC()).fit(X, y), X, y)
    assert report.ok and list(report.to_frame().verdict) == ["agree"] * 3 and "class 0 against class 2" in repr(report)
    weights, model = np.arange(178) % 2 + 1, SVR(kernel="linear", tol=1e-8)
    report = cross_check(model.fit(X[:, :2], y, weights), X[:, :2], y, sample_weight=weights, solver="osqp")
    assert report.ok and report.optimum.w == pytest.approx(model.coef_[0], abs=1e-4)
    with pytest.raises(svmqp.InputError, match="X, y"):
        cross_check(model)


def test_optimum_that_is_not_unique_or_is_zero_agrees():
    X, y = make_blobs(60, centers=[[-1, -1], [1, 1]], random_state=3)
    report = cross_check(svmqp.NuClassification(X, y, nu=0.4))
    assert report.ok and np.ptp(report.optimum.width_interval) > 0
    report = cross_check(svmqp.LossRegression(X, y, losses.Hinge()))
    assert report.ok and report.optimum.objective == 0


def test_a_declaration_that_could_not_be_certified_is_no_evidence_of_a_slip():
    # A wild target defeats the solver on the primal, and the dual alone is certified.
    X = np.random.default_rng(3).normal(size=(30, 4))
    y = np.where(np.arange(30) == 5, 1e15, X[:, 0])
    assert cross_check(svmqp.LossRegression(X, y, losses.HuberHinge(0.5), intercept=False)).verdict != "disagree"


@pytest.mark.parametrize("verdicts", [["inconclusive"], ["disagree"], ["inconclusive", "disagree"]])
def test_many_classes_take_the_worst_verdict(verdicts):
    X, y = [[0], [1], [3]], [0, 1, 2]
    report = cross_check(SVC(kernel="linear").fit(X, y), X, y)
    assert report.verdict == "agree"
    changed = zip(report.reports.items(), verdicts, strict=False)
    report = replace(report, reports=report.reports | {name: replace(each, verdict=to) for (name, each), to in changed})
    assert (report.verdict, report.ok) == (verdicts[-1], False)
    assert repr(report).startswith(verdicts[-1].upper())
