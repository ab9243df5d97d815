"""A dual that someone derived, against its primal."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from pytest import approx
from sklearn.datasets import load_wine

from svmqp import HardMargin, InputError, NotSeparableError, SoftMargin, cross_check, dualize, kernels
from tests.analysis.crosscheck.textbook import MODELS, Data, half_square, minimise
from tests.routes import XOR, blobs


def checked(name, slip=None, **data):
    primal, dual, multipliers = MODELS[name][0](Data(**data), slip)
    return cross_check(primal, dual=dual, multipliers=multipliers)


@pytest.mark.parametrize("name", MODELS)
def test_right_dual_agrees(name):
    report = checked(name)
    assert report.verdict == "agree" and report.to_frame().ok.all(), report
    assert "evidence, not proof" in repr(report)


@pytest.mark.parametrize(("name", "slip"), [(name, slip) for name in MODELS for slip in MODELS[name][1]])
@pytest.mark.usefixtures("stop_at_the_first_slip")
def test_every_slip_is_found_by_a_probe(name, slip):
    report = checked(name, slip)
    assert report.verdict == "disagree" and not report.to_frame().ok.all()
    assert report.slips[0].kind != "optimum"


@pytest.mark.parametrize("data", [{"C": 1e-4}, {"C": 1e5}, {"scale": 1e-3}, {"scale": 1e3}, {"n": 4, "d": 6}])
@pytest.mark.parametrize("name", ["soft_margin", "tube"])
def test_right_dual_agrees_in_other_units(name, data):
    assert checked(name, seed=1, **data).ok


@pytest.mark.parametrize("C", [100, 1e8])
@pytest.mark.usefixtures("stop_at_the_first_slip")
def test_missing_cap_is_named_though_the_optimum_is_right(C):
    s = Data(C=C)
    s.X, s.Z = s.X + 3 * s.y[:, None], s.Z + 3
    s.yf = cp.multiply(s.y, s.X @ s.w + s.b)
    primal, dual, multipliers = MODELS["soft_margin"][0](s, "no cap")
    report = cross_check(primal, dual=dual, multipliers=multipliers)
    assert report.to_frame().ok["objective"] and [slip.kind for slip in report.slips] == ["missing constraint"]
    allowed, variable = report.slips[0].message.split(", where the Lagrangian falls without end in ")
    name, value = allowed.removeprefix("your dual allows ").split(" = ")
    assert variable.startswith(name.replace("alpha", "xi")) and float(value) > C
    # Without multipliers the link is only proposed, and so the finding is no verdict.
    assert cross_check(primal, dual=dual).verdict == "inconclusive"


def test_report_names_the_extra_constraint_and_the_term_to_mend():
    assert "excludes by alpha <= 50" in checked("least_squares", "extra").slips[0].message
    assert "excludes by sum(A, 1, False) <= 1" in checked("weston_watkins", "extra").slips[0].message
    assert "sum(alpha) multiplied by 0.5" in repr(checked("one_norm", "twice sum"))


@pytest.mark.parametrize(("factor", "verdict"), [(1 + 1e-8, "agree"), (1 + 1e-5, "disagree")])
@pytest.mark.parametrize("linked", [True, False])
def test_objective_that_nearly_matches(factor, verdict, linked):
    primal, dual, multipliers = MODELS["soft_margin"][0](Data(), None)
    near = cp.Problem(cp.Maximize(factor * dual.objective.expr), dual.constraints)
    report = cross_check(primal, dual=near, multipliers=multipliers if linked else None)
    assert report.verdict == verdict
    assert ("optimum" in [slip.kind for slip in report.slips]) == (verdict == "disagree")


@pytest.mark.usefixtures("stop_at_the_first_slip")
def test_wild_target_hides_no_slip_in_the_other_rows():
    s = Data()
    s.t[0] = 1e7
    for slip, verdict in [(None, "agree"), ("no tube", "disagree")]:
        primal, dual, multipliers = MODELS["tube"][0](s, slip)
        assert cross_check(primal, dual=dual, multipliers=multipliers).verdict == verdict


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("level", [0, 1], ids=["idle", "binding"])
def test_equation_has_either_sign_even_where_its_multiplier_is_zero(sign, level):
    w, nu = cp.Variable(2), cp.Variable(name="nu")
    floor, mean, alpha = w[0] >= 1, w[0] + w[1] == 1 + level, cp.Variable(nonneg=True)
    dual = cp.Problem(cp.Maximize(alpha - (1 + level) * nu - (alpha - nu) ** 2 / 2 - nu**2 / 2))
    assert cross_check(minimise(half_square(w), floor, mean), dual=dual, multipliers={floor: alpha, mean: sign * nu}).ok


def test_repeated_rows_may_share_one_multiplier():
    w, total = cp.Variable(), cp.Variable(nonneg=True)
    twice = cp.hstack([w, w]) >= 1
    dual = cp.Problem(cp.Maximize(total - total**2 / 2))
    report = cross_check(minimise(w**2 / 2, twice), dual=dual, multipliers={twice: [total, 0]})
    assert report.ok and "not unique" in repr(report)


@pytest.mark.parametrize(("shift", "verdict"), [(0, "agree"), (0.01, "disagree")])
def test_constraint_of_the_dual_can_be_linked_to_a_primal_variable(shift, verdict):
    problem = SoftMargin(*blobs(20))
    primal, dual = problem.primal(), problem.dual()
    links = {primal.margin: dual.alpha, dual.balance: primal.b + shift}
    assert cross_check(primal, dual=dual, multipliers=links).verdict == verdict


def test_formulations_need_no_links():
    problem = SoftMargin(*blobs(10), kernel=kernels.RBF(0.5), sample_weight=1 + np.arange(10) % 3)
    primal, dual = problem.primal(), problem.dual()
    assert cross_check(problem, "osqp", dual=dual).ok
    assert cross_check(primal.subject_to(primal.b == 0), dual=dual).verdict == "disagree"
    for declared in (dual, primal.subject_to(cp.norm(primal.w) <= 0.5)):
        assert cross_check(declared).ok and cross_check(declared, dual=dualize(declared)).ok


def test_infeasible_dual_names_its_contradiction():
    s = Data()
    primal, dual, multipliers = MODELS["soft_margin"][0](s, None)
    report = cross_check(
        primal, dual=cp.Problem(dual.objective, [*dual.constraints, s.alpha >= 2]), multipliers=multipliers
    )
    assert report.verdict == "disagree" and "2 <= alpha" in report.slips[0].message


def test_report_keeps_names_as_text_and_leaves_the_variables_alone():
    w, a = cp.Variable(), cp.Variable(name="<b>")
    floor = w >= 1
    report = cross_check(minimise(w**2 / 2, floor), dual=cp.Problem(cp.Maximize(a - a**2 / 2)), multipliers={floor: a})
    assert "<b> = -" in repr(report) and "<b>" not in report._repr_html_()
    assert w.value is None and a.value is None
    assert pickle.loads(pickle.dumps(report)).primal.objective == approx(0.5)


def test_time_limit_is_inconclusive():
    primal, dual, multipliers = MODELS["soft_margin"][0](Data(), None)
    report = cross_check(primal, dual=dual, multipliers=multipliers, time_limit=1e-6)
    assert report.verdict == "inconclusive" and "time limit" in repr(report)


def test_bad_input_is_named():
    s = Data()
    primal, dual, multipliers = MODELS["soft_margin"][0](s, None)
    (margin,) = multipliers
    for links, message in [
        ({s.xi >= 0: s.alpha}, "very object"),
        ({s.alpha: margin}, "no constraint"),
        ({margin: s.alpha[1:]}, r"has shape \(12,\)"),
        ({margin: cp.abs(s.alpha)}, "must be affine"),
        ({margin: s.xi}, "uses xi"),
        ({margin: "alpha"}, "CVXPY expression"),
        ([margin], "is a dict"),
    ]:
        with pytest.raises(InputError, match=message):
            cross_check(primal, dual=dual, multipliers=links)
    with pytest.raises(InputError, match=r"the dual is not convex.*sum_squares\(alpha\)"):
        cross_check(primal, dual=cp.Problem(cp.Maximize(cp.sum(s.alpha) + cp.sum_squares(s.alpha))))
    with pytest.raises(InputError, match="the primal is infeasible"):
        cross_check(minimise(s.b, s.b >= 1, s.b <= 0))
    assert cross_check(minimise(s.b, s.b >= 1, s.b <= 0), dual=dual).verdict == "disagree"
    with pytest.raises(NotSeparableError):
        cross_check(HardMargin(*XOR).primal())


@pytest.mark.parametrize("kind", ["extra constraint", "missing constraint"])
@pytest.mark.usefixtures("stop_at_the_first_slip")
def test_a_bound_that_cuts_off_only_a_corner_is_found(kind):
    # Over the box, v·α is at most the sum of v's positive entries, which is scaled to 1.1.
    v = np.random.default_rng(0).standard_normal(30)
    v *= 1.1 / v[v > 0].sum()
    u, xi, alpha = cp.Variable(), cp.Variable(30), cp.Variable(30)
    is_needed = kind == "missing constraint"
    margin = v * u * is_needed >= 1 - xi
    primal = cp.Problem(cp.Minimize(u + cp.sum(xi)), [margin, xi >= 0, u >= 0])
    dual = cp.Problem(cp.Maximize(cp.sum(alpha)), [alpha >= 0, alpha <= 1, *[v @ alpha <= 1] * (not is_needed)])
    assert [slip.kind for slip in cross_check(primal, dual=dual, multipliers={margin: alpha}).slips] == [kind]


def test_textbook_dual_on_unscaled_wine_agrees():
    # Z·Zᵀ has an eigenvalue of −2·10⁻⁹ beside 3·10⁷, which is only rounding.
    X, y = load_wine(return_X_y=True)
    X, y = X[::4], np.where(y[::4] == 0, 1, -1)
    primal, alpha, Z = SoftMargin(X, y).primal(), cp.Variable(len(y)), y[:, None] * X
    value = cp.Maximize(cp.sum(alpha) - cp.quad_form(alpha, Z @ Z.T) / 2)
    dual = cp.Problem(value, [alpha >= 0, alpha <= 1, y @ alpha == 0])
    assert cross_check(primal, dual=dual, multipliers={primal.margin: alpha}).verdict == "agree"
