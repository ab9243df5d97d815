"""What "agree" rests on: links for every variable, recovery formulas, varied parameters and finished probes."""

import cvxpy as cp
import numpy as np
import pytest

from svmqp import InputError, cross_check, dualize
from svmqp.analysis.crosscheck import claims, probing, survey
from svmqp.duality.printing import Printer
from tests.analysis.crosscheck.textbook import MODELS, Data, half_square, minimise

# No α reaches C = 100 on these points, so a dual without its cap has the right optimum.
X, y = np.array([[3, 3], [4, 3], [1, 1], [0, 1]]), np.array([1, 1, -1, -1])
w, b, xi = cp.Variable(2, name="w"), cp.Variable(name="b"), cp.Variable(4, name="xi")
alpha = cp.Variable(4, name="alpha")
yf = cp.multiply(y, X @ w + b)
margin = yf >= 1 - xi
weights = X.T @ cp.multiply(y, alpha)


def kinds(report):
    return [slip.kind for slip in report.slips]


def soft_margin(C=100):
    return minimise(half_square(w) + C * cp.sum(xi), margin, xi >= 0)


def squared_slack(C):
    return minimise(half_square(w) + C * cp.sum_squares(xi), margin)


def dual_with(*constraints, ridge=0, factor=1, constant=0, a=alpha, labels=y):
    value = cp.sum(a) - half_square(X.T @ cp.multiply(labels, a)) - ridge * cp.sum_squares(a)
    return cp.Problem(cp.Maximize(factor * value + constant), [labels @ a == 0, a >= 0, *constraints])


def spelled(style):
    """The soft margin's primal, the dual's variable as a vector, and its links."""
    if style == "pos":
        hinge = cp.pos(1 - yf)
        return minimise(half_square(w) + 100 * cp.sum(hinge)), alpha, {hinge: alpha}
    if style == "column":
        column = cp.Variable((4, 1), name="alpha")
        return soft_margin(), column[:, 0], {margin: column}
    rows = [y[i] * (X[i] @ w + b) >= 1 - xi[i] for i in range(4)]
    return minimise(soft_margin().objective.expr, *rows, xi >= 0), alpha, dict(zip(rows, alpha, strict=True))


@pytest.mark.parametrize("style", ["pos", "column", "loop"])
def test_missing_cap_disagrees_once_linked_and_is_otherwise_inconclusive(style):
    primal, a, links = spelled(style)
    assert kinds(cross_check(primal, dual=dual_with(a=a), multipliers=links)) == ["missing constraint"]
    report = cross_check(primal, dual=dual_with(a=a))
    assert report.verdict == "inconclusive" and "give multipliers" in repr(report)
    assert cross_check(primal, dual=dual_with(a <= 100, a=a)).ok


@pytest.mark.parametrize("is_given", [True, False])
def test_link_of_one_entry_in_31_is_not_enough(is_given):
    # The first row has a cap, and the 30 others lack theirs.
    s = Data(n=31, C=100)
    Z, a = s.Z + 3, s.alpha
    rows = [Z[i] @ s.w >= 1 - s.xi[i] for i in range(31)]
    primal = minimise(half_square(s.w) + s.C * cp.sum(s.xi), *rows, s.xi >= 0)
    dual = cp.Problem(cp.Maximize(cp.sum(a) - half_square(Z.T @ a)), [a >= 0, a[0] <= s.C])
    report = cross_check(primal, dual=dual, multipliers={rows[0]: a[0]} if is_given else None)
    assert report.verdict == "inconclusive" and report.to_frame().ok["objective"]


def test_variable_that_is_no_multiplier_needs_multipliers_and_the_report_says_which():
    t = cp.Variable(name="t")
    dual = cp.Problem(cp.Maximize(cp.sum(alpha) - t), [half_square(weights) <= t, *dual_with(alpha <= 100).constraints])
    report = cross_check(soft_margin(), dual=dual)
    assert report.verdict == "inconclusive" and "No multiplier was found for t" in repr(report)
    assert "has one for 1 - xi <=" in repr(report)
    assert cross_check(soft_margin(), dual=dual, multipliers={margin: alpha}).ok
    assert cross_check(soft_margin(), dual=dual, multipliers={w: weights}).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("formulas", "expected"),
    [
        ({w: weights, xi: alpha / 6}, []),
        ({xi: alpha / 3}, ["recovery"]),
        # These are right at the optimum, where α = 0 for row 1 and every α is below 1.
        ({w: weights + alpha[1]}, ["recovery"]),
        ({xi: cp.minimum(alpha, 1) / 6}, ["recovery"]),
    ],
)
def test_recovery_formula_is_checked_away_from_the_optimum(formulas, expected):
    report = cross_check(squared_slack(3), dual=dual_with(ridge=1 / 12), multipliers={margin: alpha} | formulas)
    assert kinds(report) == expected and report.ok == (not expected)


@pytest.mark.parametrize(("offset", "verdict"), [(-0.7, "agree"), (0.3, "agree"), (0.9, "disagree")])
def test_any_optimal_value_is_a_right_recovery(offset, verdict):
    # The Lagrangian is flat in b. With w = 2C = 0.2, every b in [−0.8, 0.8] is optimal.
    v, a, signs = cp.Variable(), cp.Variable(2), np.array([1, -1])
    hinge = cp.pos(1 - v - signs * b)
    dual = cp.Problem(cp.Maximize(cp.sum(a) - cp.sum(a) ** 2 / 2), [a >= 0, a <= 0.1, signs @ a == 0])
    report = cross_check(minimise(v**2 / 2 + 0.1 * cp.sum(hinge)), dual=dual, multipliers={hinge: a, b: offset})
    assert report.verdict == verdict


def test_variable_with_an_attribute_has_a_formula_that_is_not_affine():
    v = cp.Variable(2, name="w", nonneg=True)
    hinge = cp.pos(1 - cp.multiply(y, X @ v + b))
    primal = minimise(half_square(v) + cp.sum(hinge))
    dual = cp.Problem(cp.Maximize(cp.sum(alpha) - half_square(cp.pos(weights))), dual_with(alpha <= 1).constraints)
    assert cross_check(primal, dual=dual, multipliers={hinge: alpha, v: cp.pos(weights)}).ok
    assert not cross_check(primal, dual=dual, multipliers={hinge: alpha, v: weights / 2}).ok


def test_formula_that_only_minimises_the_lagrangian_is_not_enough():
    s = Data()
    primal, dual, links = MODELS["one_norm"][0](s, None)
    assert kinds(cross_check(primal, dual=dual, multipliers=links | {s.w: np.zeros(3)})) == ["recovery"]


def test_term_of_several_arguments_takes_a_list_and_bad_keys_are_named():
    u, v, worst = cp.Variable(), cp.Variable(), cp.maximum(b - 1, -b - 3)
    dual = cp.Problem(cp.Maximize(-u - 3 * v), [u + v == 1, u == v, u >= 0])
    assert cross_check(minimise(worst), dual=dual, multipliers={worst: [u, v]}).ok
    for links, message in [
        ({worst: u}, "has 2 parts"),
        ({cp.maximum(b - 1, -b - 3): [u, v]}, "very object"),
        ({w: u}, "no constraint, term or variable"),
        ({b: xi[0]}, "the formula for b uses xi"),
    ]:
        with pytest.raises(InputError, match=message):
            cross_check(minimise(worst), dual=dual, multipliers=links)


@pytest.mark.parametrize("attributes", [{"nonneg": True}, {"nonneg": True, "bounds": [1, 2]}])
def test_parameter_at_one_is_varied_and_restored(attributes):
    C = cp.Parameter(name="C", value=1.0, **attributes)
    assert cross_check(squared_slack(C), dual=dual_with(ridge=1 / (4 * C)), multipliers={margin: alpha}).ok
    report = cross_check(squared_slack(C), dual=dual_with(ridge=C / 4), multipliers={margin: alpha})
    assert report.verdict == "disagree" and report.slips[0].message.startswith("with C = ")
    assert C.value == 1


def test_parameter_at_zero_is_varied():
    ridge = cp.Parameter(nonneg=True, value=0.0)
    primal = minimise(soft_margin().objective.expr + 5 * ridge, margin, xi >= 0)
    dual = dual_with(alpha <= 100, constant=-5 * ridge)
    assert cross_check(primal, dual=dual, multipliers={margin: alpha}).verdict == "disagree"


def test_parameter_is_restored_after_an_error(monkeypatch):
    C, answer = cp.Parameter(nonneg=True, value=1.0), claims.answer
    monkeypatch.setattr(claims, "answer", lambda *arguments: answer(*arguments) if C.value == 1 else 1 / 0)
    with pytest.raises(ZeroDivisionError):
        cross_check(soft_margin(C), dual=dual_with(alpha <= C), multipliers={margin: alpha})
    assert C.value == 1


def test_parameter_that_the_dual_hard_codes_is_named():
    C = cp.Parameter(name="C", nonneg=True, value=100.0)
    report = cross_check(soft_margin(C), dual=dual_with(alpha <= 100), multipliers={margin: alpha})
    assert report.verdict == "inconclusive" and "holds the Parameter C" in repr(report)


def test_labels_are_not_varied_as_a_right_dual_may_square_them():
    labels = cp.Parameter(4, name="y", value=y)
    fit = X @ w + b + xi == labels
    primal = minimise(half_square(w) + cp.sum_squares(xi), fit)
    dual = cp.Problem(dual_with(ridge=1 / 4, labels=labels).objective, [labels @ alpha == 0])
    report = cross_check(primal, dual=dual, multipliers={fit: cp.multiply(labels, alpha)})
    assert report.ok and "Not varied" in repr(report)


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"constant": 3}, "up to a constant: add -3 "),
        ({"factor": 4}, "up to a positive factor: multiply its objective by 0.25"),
        ({"factor": 2, "constant": 1}, "multiply its objective by 0.5, and add -0.5"),
    ],
)
def test_dual_that_is_right_up_to_a_constant_or_a_factor_is_told_so_first(change, told):
    for links in ({margin: alpha}, None):
        report = cross_check(soft_margin(), dual=dual_with(alpha <= 100, **change), multipliers=links)
        assert report.verdict == "disagree" and told in repr(report).splitlines()[0]
    assert "up to" not in repr(cross_check(soft_margin(), dual=dual_with(**change), multipliers={margin: alpha}))


def test_constant_does_not_excuse_a_slip_in_a_parameter():
    C = cp.Parameter(nonneg=True, value=1.0)
    report = cross_check(squared_slack(C), dual=dual_with(ridge=C / 4, constant=1), multipliers={margin: alpha})
    assert report.verdict == "disagree" and "up to" not in repr(report)


def test_slip_in_a_masked_constraint_names_the_entry_of_alpha():
    s = Data(n=8)
    mask = np.arange(8) >= 4
    caps = s.C * np.array([1, 1, 0.5, 1])
    margins = [s.yf[rows] >= 1 - s.xi[rows] for rows in (mask, ~mask)]
    primal = minimise(half_square(s.w) + s.C * cp.sum(s.xi), *margins, s.xi >= 0)
    dual = MODELS["soft_margin"][0](s, None)[1]
    dual = cp.Problem(dual.objective, [*dual.constraints, s.alpha[mask] <= caps])
    report = cross_check(primal, dual=dual, multipliers={margins[0]: s.alpha[mask], margins[1]: s.alpha[~mask]})
    assert report.slips[0].message.startswith("the Lagrangian is bounded at alpha[6] = ")
    assert "True" not in repr(report)


def test_time_limit_that_ends_after_three_probes_is_inconclusive(monkeypatch):
    take = survey.Survey._take

    def hurried(self, test, step):
        return take(self, test, step) if len(self.probes) < 3 else self.budget.expire()

    monkeypatch.setattr(survey.Survey, "_take", hurried)
    report = cross_check(soft_margin(), dual=dual_with(alpha <= 100), multipliers={margin: alpha}, time_limit=600)
    assert report.verdict == "inconclusive" and "time limit" in repr(report)


def test_unsettled_probes_are_inconclusive(monkeypatch):
    # The missing cap shows only at the far points.
    compare = probing.Prober.compare

    def near_only(self, point, solver):
        if np.abs(point).max() > 10:
            raise probing.UnsettledError
        return compare(self, point, solver)

    monkeypatch.setattr(probing.Prober, "compare", near_only)
    report = cross_check(soft_margin(), dual=dual_with(), multipliers={margin: alpha})
    assert report.verdict == "inconclusive" and "could not be settled" in repr(report)


@pytest.mark.parametrize("name", ["least_squares", "robust", "residual_norm", "squared_hinge", "ball", "universum"])
def test_derived_dual_passes_with_its_own_links_and_signs(name):
    report = cross_check(MODELS[name][0](Data(n=6), None)[0])
    assert report.ok and "opposite sign" not in repr(report), report


@pytest.mark.parametrize(("cap", "verdict"), [(1, "agree"), (2, "disagree")])
def test_signed_multiplier_is_linked_to_the_residual_or_through_w(cap, verdict):
    s = Data()
    residual, square, beta = s.t - s.f, half_square(s.w), s.alpha
    primal = minimise(square + cp.sum(s.xi), residual <= 0.1 + s.xi, -residual <= 0.1 + s.xi, s.xi >= 0)
    value = s.t @ beta - 0.1 * cp.norm1(beta) - half_square(s.X.T @ beta)
    dual = cp.Problem(cp.Maximize(value), [cp.sum(beta) == 0, cp.abs(beta) <= cap])
    for links in ({residual: beta}, {square: s.X.T @ beta}):
        assert cross_check(primal, dual=dual, multipliers=links | {s.w: s.X.T @ beta}).verdict == verdict


def test_report_of_a_slip_shows_the_derived_dual_in_the_users_letters(monkeypatch):
    beta = cp.Variable(4, name="beta")
    report = cross_check(soft_margin(), dual=dual_with(a=beta), multipliers={margin: beta})
    yours, derived = repr(report).split("Your dual:")[1].split("The derived dual:")
    assert "0 ≤ βᵢ ≤ 100" in derived and "100" not in yours and "α" not in derived
    assert "0 ≤ βᵢ ≤ 100" in report._repr_html_()
    monkeypatch.setattr(Printer, "rows", lambda *_: 1 / 0)
    report = cross_check(soft_margin(), dual=dual_with(a=beta), multipliers={margin: beta})
    assert report.verdict == "disagree" and "The derived dual" not in repr(report)


def test_derived_dual_is_linked_through_a_frobenius_norm_and_a_shared_argument():
    W = cp.Variable((2, 2))
    assert cross_check(minimise(cp.norm(W - X[:2], "fro") + cp.sum(cp.maximum(W, b)) + b**2 + half_square(W))).ok


def test_derived_dual_of_another_primal_does_not_agree():
    assert not cross_check(soft_margin(100), dual=dualize(soft_margin(50))).ok


@pytest.mark.parametrize("seed", range(3))
def test_a_missing_constraint_is_blamed_on_its_own_variable_and_not_on_one_whose_penalty_holds_it(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(24, 2))
    signs = np.sign(points[:, 0] + rng.normal(size=24))
    slack, t, a, beta = cp.Variable(24), cp.Variable(name="t"), cp.Variable(24), cp.Variable(24)
    margins, cap = cp.multiply(signs, points @ w + b) >= 1 - slack, slack <= t
    objective = half_square(w) + 2 * cp.sum(slack) + t / 2 + 0.3 * cp.abs(b)
    primal = cp.Problem(cp.Minimize(objective), [margins, slack >= 0, cap])
    loose = [a >= 0, beta >= 0, a <= 2 + beta, cp.sum(beta) <= 0.5, cp.abs(signs @ a) <= 0.3]  # t gives Σβ = ½
    dual = cp.Problem(cp.Maximize(cp.sum(a) - half_square(points.T @ cp.multiply(signs, a))), loose)
    assert "without end in t:" in str(cross_check(primal, dual=dual, multipliers={margins: a, cap: beta}))
