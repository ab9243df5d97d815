import io
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, ShuffleSplit

import svmqp
from svmqp import HardMargin, InputError, SoftMargin, compare, kernels, losses, solve
from tests.routes import THREE, XOR, blobs

HARD = HardMargin(*THREE)


def test_every_route_finds_the_answer_known_by_hand():
    table = compare(HARD, solvers=["clarabel", "OSQP", "smo", "newton"])
    assert list(table.formulation) == ["primal"] * 2 + ["dual"] * 2 + ["standard dual"] * 2
    assert list(table.solver) == ["clarabel", "osqp"] * 2 + ["smo", "newton"]
    assert list(table.objective) == pytest.approx([0.25] * 6)
    assert list(table.raw_objective) == pytest.approx([0.25] * 6, rel=1e-5)
    assert list(table.margin_width) == pytest.approx([2 * np.sqrt(2)] * 6)
    assert table[["zero", "free", "bounded"]].to_numpy().tolist() == [[1, 2, 0]] * 6
    assert list(table.constraints[:4]) == [3, 3, 4, 4]
    assert table.certified.all()
    assert table.seconds.max() < 0.5  # loading CVXPY or Numba takes longer


def test_formulations_keep_their_own_kind_and_get_distinct_names():
    primal = HARD.primal()
    table = compare([HARD.dual(), primal.plus(primal.b * 0 + 1), primal.subject_to(primal.w[0] == 0)], solvers="osqp")
    assert list(table.formulation) == ["dual", "extended primal", "extended primal"]
    assert list(table.objective) == pytest.approx([0.25, 1.25, 0.5])
    assert table.problem[1] != table.problem[2]
    assert list(table.free[:2]) == [2, 2]


def test_failed_route_is_a_row_that_says_why():
    large = SoftMargin(*blobs(4001), kernel=kernels.RBF())
    table = compare({"xor": HardMargin(*XOR), "large": large, "fine": HARD}, formulations="dual", solvers="clarabel")
    assert [error.partition(":")[0] for error in table.error] == ["NotSeparableError", "TooLargeError", ""]
    assert list(table.certified) == list(table.objective.notna()) == [False, False, True]
    late = compare(SoftMargin(*blobs()), time_limit=1e-6)
    assert late.error.str.contains("time limit").all()
    assert late.objective.isna().all()


def test_names_stay_text_in_every_export():
    table = compare({"=1+1 <b>&_": HARD, "xor": HardMargin(*XOR)}, formulations="dual", solvers="clarabel")
    assert table.problem[0] == "=1+1 <b>&_"
    back = pd.read_csv(io.StringIO(table.to_csv(index=False)))
    assert list(back.problem) == ["'=1+1 <b>&_", "xor"]
    assert back.objective[0] == pytest.approx(0.25)
    assert "<b>" not in table.to_html()
    assert r"\&\_" in table.to_latex()
    pytest.importorskip("tabulate")
    assert r"\<b\>" in table.to_markdown()


def test_a_formula_reaches_a_workbook_as_text(tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    svmqp.analysis.Table({"name": ["=1+1"]}).to_excel(tmp_path / "t.xlsx", index=False)
    cell = openpyxl.load_workbook(tmp_path / "t.xlsx").active["A2"]
    assert (cell.data_type, cell.value) == ("s", "'=1+1")


def test_subscripts_become_formulas_in_latex():
    assert r"$\alpha$$_3$$\ldots$y$_j$" in svmqp.analysis.Table({"note": ["α₃…yⱼ"]}).to_latex()


@pytest.mark.parametrize(
    ("problems", "options", "message"),
    [
        ([], {}, "nothing"),
        ([HARD, 3], {}, "got int"),
        (HARD, {"solvers": "scs"}, "unknown solver"),
        (HARD, {"formulations": []}, "unknown formulation"),
        (HARD, {"time_limit": -1}, "time_limit"),
    ],
)
def test_bad_arguments_raise_instead_of_filling_rows(problems, options, message):
    with pytest.raises(InputError, match=message):
        compare(problems, **options)


def test_latex_keeps_the_digits_of_small_numbers():
    # Two points 2000 apart have ‖w‖ = 1/1000, and so the objective 5e-7.
    table = compare(HardMargin([[0], [2000]], [0, 1]), formulations="dual", solvers="clarabel")
    assert r"$5 \times 10^{-7}$" in table[["objective"]].to_latex()


def test_progress_is_shown_only_when_asked_for(capsys):
    compare(HARD, solvers="clarabel")
    assert capsys.readouterr() == ("", "")
    compare(HARD, solvers="clarabel", progress=True)
    assert "0/2" in capsys.readouterr().err


X, Y = blobs(60)
PRIMAL = SoftMargin(X, Y).primal()
ONE_ROUTE = {"formulations": "primal", "solvers": "clarabel"}


def test_every_model_is_scored_on_the_same_folds_as_if_made_from_them():
    models = [
        lambda X, y: SoftMargin(X, y, 0.1, kernels.RBF(), loss=losses.Pinball(0.5)),
        lambda X, y: svmqp.SparseMargin(X, y, C=0.05),
        lambda X, y: svmqp.RobustMargin(X, y, radius=0.5),
        lambda X, y: svmqp.CrammerSinger(X, y),
        lambda X, y: SoftMargin(X, y).dual(),
    ]
    folds = list(KFold(3, shuffle=True, random_state=0).split(X))
    table = compare([make(X, Y) for make in models], cv=iter(folds), **ONE_ROUTE)
    scores = [[solve(make(X[a], Y[a])).score(X[b], Y[b]) for a, b in folds] for make in models]
    assert list(table.score) == pytest.approx(np.mean(scores, axis=1))
    assert list(table.score_std) == pytest.approx(np.std(scores, axis=1))
    twins = compare([SoftMargin(X, Y), SoftMargin(X, Y)], cv=ShuffleSplit(3, test_size=0.8), **ONE_ROUTE)
    assert twins.score_std[0] == twins.score_std[1]


class Forgetful(SoftMargin):
    def __init__(self, X, y, price):
        super().__init__(X, y, C=1 / price)


class ForTheseRows(SoftMargin):
    def primal(self):
        primal = super().primal()
        return primal.plus(np.ones(60) @ primal.slack)


def test_what_cannot_be_made_on_other_rows_is_solved_but_not_scored():
    entries = [PRIMAL.subject_to(PRIMAL.w[0] == 0), PRIMAL.cvxpy, svmqp.dualize(PRIMAL), Forgetful(X, Y, 1)]
    table = compare([*entries, ForTheseRows(X, Y), svmqp.SVDD(X)], cv=3, **ONE_ROUTE)
    assert table.certified.all()
    assert table.score.isna().all()
    assert list(table.objective[1:4]) == pytest.approx([solve(PRIMAL).objective] * 3)
    reasons = ["extended", "cvxpy.Problem", "Lagrange dual", "argument 'price'", "ForTheseRows cannot", "no labels"]
    assert [reason in error for reason, error in zip(reasons, table.error, strict=True)] == [True] * 6


def test_a_test_set_gives_the_score_and_its_standard_error():
    line = HardMargin([[0, 0], [2, 2]], [0, 1]).primal()
    test = [[3, 0], [0, 3], [0, 1.5], [0, 0]], [1, 1, 0, 0]
    table = compare([line, line.subject_to(line.w[0] == 0)], test=test, solvers="clarabel")
    # x₁ + x₂ > 2 is right on all four, and x₂ > 1 on two.
    assert list(table.score) == [1, 0.5]
    assert list(table.score_std) == pytest.approx([0, 0.25])


def test_routes_that_a_model_lacks_are_left_out():
    table = compare([ForTheseRows(X, Y), svmqp.RobustMargin(X, Y)], formulations="primal", solvers=["clarabel", "smo"])
    assert list(table.formulation) == ["primal", "standard dual", "primal"]
    assert list(compare(ForTheseRows(X, Y), solvers="clarabel").formulation) == ["primal"]
    assert "no dual" in compare(ForTheseRows(X, Y), formulations="dual").error[0]


def test_latex_fits_the_page_of_a_plain_article(tmp_path):
    entries = {
        "[ν = 0.4] <50%> & ‖w‖²_#": svmqp.NuClassification(X, Y, 0.4, kernels.RBF(5)),
        repr(problem := SoftMargin(X, Y, 1e-7, kernels.RBF(), loss=losses.HuberHinge(0.5))): problem,
        "hard": HardMargin(*XOR),
    }
    table = compare(entries, cv=3)
    latex = table.to_latex(caption="Models")
    assert rf"${table.score[0]:.3f} \pm {table.score_std[0]:.3f}$" in latex
    assert "nan" not in latex.lower()
    if not shutil.which("pdflatex"):
        pytest.skip("needs TeX")
    body = latex + table[::4].to_latex() + "\n\n\\noindent" + table[["problem", "gap", "certified"]].to_latex()
    (tmp_path / "t.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}\noindent {body}\end{{document}}", "utf-8"
    )
    run = subprocess.run(["pdflatex", "-halt-on-error", "t.tex"], cwd=tmp_path, capture_output=True, input=b"")
    assert not run.returncode
    assert b"Overfull" not in run.stdout


@pytest.mark.parametrize("solvers", ["clarabel", ["clarabel", "osqp"]])
def test_latex_prints_the_columns_that_the_user_added(solvers):
    table = compare(HARD, formulations="dual", solvers=solvers).assign(data="iris & co", speed_up=2.5)
    for shown in (table, pd.concat([table, table]), table.set_index("data"), table.set_index("data", drop=False)):
        latex = shown.to_latex()
        assert latex.count(r"iris \& co") == latex.count("$2.5$") == len(shown)
        assert "Data" in latex and "Speed up" in latex and "Iterations" not in latex


def test_every_report_that_says_certified_shows_the_error_in_w():
    problem = SoftMargin(X, Y)
    assert 0 <= compare(problem, **ONE_ROUTE).w_error[0] <= 1e-3
    for report in svmqp.cross_check(problem), svmqp.tune(problem, C=1), svmqp.leave_one_out(problem):
        assert "certified, relative gap" in repr(report) and "w within" in repr(report)
