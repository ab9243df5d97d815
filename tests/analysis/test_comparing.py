import io

import numpy as np
import pandas as pd
import pytest

from svmqp import HardMargin, InputError, SoftMargin, compare, kernels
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
    pytest.importorskip("jinja2")
    assert r"\&\_" in table.to_latex()
    pytest.importorskip("tabulate")
    assert r"\<b\>" in table.to_markdown()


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
    assert "5e-07" in table[["objective"]].to_latex()


def test_progress_is_shown_only_when_asked_for(capsys):
    compare(HARD, solvers="clarabel")
    assert capsys.readouterr() == ("", "")
    compare(HARD, solvers="clarabel", progress=True)
    assert "0/2" in capsys.readouterr().err
