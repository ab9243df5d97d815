import io
import json
import math
import os
import subprocess
import sys

import numpy as np
import pytest

from svmqp import SoftMargin, solve
from svmqp.cli import checking, main
from svmqp.pipeline import prove
from svmqp.qp.certificate import Certificate

THREE = "3,3,1\n4,3,1\n1,1,-1\n"
XOR = "a,b,kind\n1,1,p\n-1,-1,p\n1,-1,q\n-1,1,q\n"
PAIR = "1,1\n-1,-1\n"


@pytest.mark.parametrize("solver", ["clarabel", "osqp"])
def test_three_points(check, solver):
    status, record, err = check(THREE, f"--hard --json --solver {solver}")
    assert (status, record["ok"], record["solver"], err) == (0, True, solver, "")
    assert [record["objective"], record["b"], *record["w"]] == pytest.approx([0.25, -2, 0.5, 0.5])
    assert record["counts"] == {"zero": 1, "free": 2, "bounded": 0}


def test_the_heading_says_which_class_has_positive_f(check):
    text = "3,3,cat\n4,3,cat\n1,1,dog\n"
    # With w = (−½, −½) and b = 2, f is +1 at the dog and at most −1 at the cats.
    record = check(text, "--hard --json")[1]
    assert [*record["w"], record["b"]] == pytest.approx([-0.5, -0.5, 2])
    assert record["data"]["classes"] == ["cat", "dog"]
    assert check(text, "--hard")[1].splitlines()[0].endswith("f > 0 means 'dog', f < 0 means 'cat'")


def test_b_is_an_interval_at_a_low_price(check):
    assert check(THREE, "--C 1/10 --json")[1]["b_interval"] == pytest.approx([-0.4, -0.2])


# Two points at ±1 have the hard-margin objective 1 / (K(1, 1) − K(1, −1)).
@pytest.mark.parametrize(
    ("text", "options", "difference"),
    [
        (PAIR, "poly --gamma 2 --coef0 1", 3**3 + 1),
        (PAIR, "polynomial --degree 2 --coef0 1", 4),
        (PAIR, "RBF --gamma 0.25", 1 - math.exp(-1)),
        (PAIR, "rbf", 1 - math.exp(-4)),
        (PAIR, "sigmoid --gamma 0.5", 2 * math.tanh(0.5)),
        (PAIR, "sigmoid --coef0 -1 --clip", math.tanh(2)),
        ("3,1,1\n1,3,-1\n", "precomputed", 2),
        ("1 0:1 1:3 2:1\n-1 0:2 1:1 2:3\n", "precomputed --zero-based", 2),
    ],
)
def test_each_kernel_takes_its_parameters(check, text, options, difference):
    status, record, _ = check(text, f"--hard --json --kernel {options}")
    assert (status, record["objective"]) == (0, pytest.approx(1 / difference))


def test_heart_scale_has_its_published_optimum(shared, capsys):
    options = ["--kernel", "rbf", "--gamma", "0.0769230769230769", "--json"]
    assert main(["check", str(shared / "heart_scale"), *options]) == 0
    record = json.loads(capsys.readouterr().out)
    assert record["objective"] == pytest.approx(100.87729, abs=5e-6)
    assert (record["counts"]["free"], record["counts"]["bounded"]) == (25, 107)


@pytest.mark.parametrize(
    ("text", "options", "status", "verdict", "message"),
    [
        ("x,kind\n\n0,p\n1,q\n2,p\n", "--hard", 1, "not separable", "lines 3, 5 (label 'p') coincides with line 4"),
        (PAIR, "--kernel sigmoid --coef0 -1", 1, "indefinite", "--clip"),
        (XOR, "--kernel rbf --time-limit 1e-9", 1, "not certified", "--time-limit"),
        ("\n2,1,1\n0,2,-1\n", "--kernel precomputed", 2, "bad input", "line 2, kernel value 2"),
        ("1 1:1\n-1 3000000000:1\n", "", 2, "too large", "line 2"),
        (THREE + "1,x,1\n", "", 2, "bad input", "line 4, column 2"),
        ("1,2,3,4,p\n4,5,6,7,q\n", "--kernel precomputed", 2, "bad input", "another --kernel"),
        ("2,1,p\n1,2,q\n", "--kernel precomputed --standardize", 2, "bad input", "--standardize is for features"),
        ("\n1,p\n1e60,q\n", "--kernel poly", 2, "bad input", "line 3. Use --standardize, or a lower --gamma"),
        pytest.param(PAIR * 2001, "--kernel sigmoid --clip", 2, "too large", "--clip is limited to 4,000", id="clip"),
        (THREE, "--C 1e200", 2, "bad input", "--C"),
        (THREE, "--C 0", 2, "bad input", "--C"),
        (THREE, "--C nan", 2, "bad input", "--C"),
        (THREE, "--C 2 --hard", 2, "bad input", "--hard"),
        (THREE, "--gamma 1", 2, "bad input", "--kernel"),
        (THREE, "--kernel poly --degree 0", 2, "bad input", "--degree"),
        (THREE, "--solver smo", 2, "bad input", "clarabel"),
        (THREE, "--unheard-of", 2, "bad input", "--unheard-of"),
    ],
)
def test_a_failure_is_one_message_and_one_object(check, text, options, status, verdict, message):
    actual, record, err = check(text, f"{options} --json")
    assert (actual, record["ok"], record["verdict"], record["objective"]) == (status, False, verdict, None)
    assert message in record["error"]
    assert err.splitlines() == [f"svmqp: {record['error']}"]


def test_a_missing_file_is_bad_input(tmp_path, capsys):
    assert main(["check", str(tmp_path / "absent.csv")]) == 2
    out, err = capsys.readouterr()
    assert not out
    assert "absent.csv: cannot read" in err


def test_a_wrong_declaration_disagrees(check, monkeypatch):
    monkeypatch.setattr(SoftMargin, "dual", lambda self, dual=SoftMargin.dual: dual(self.with_C(self.C / 2)))
    status, out, _ = check(THREE, "--C 0.1")
    assert status == 1
    assert "DISAGREE" in out


def test_an_assumption_is_shown_beside_the_word_certified(check, monkeypatch):
    note, true = "The matrix is assumed to be fine.", Certificate.__init__

    def assuming(self, *arguments, **fields):
        true(self, *arguments, **fields)
        object.__setattr__(self, "notes", (note,))

    monkeypatch.setattr(Certificate, "__init__", assuming)
    assert note in check(THREE)[1].partition("certified,")[2]
    record = check(THREE, "--json")[1]
    assert note in record["notes"]
    assert note in record["certificate"]["notes"]
    assert note in check(XOR, "--kernel rbf --time-limit 1e-9")[2]


# Standardised, any two points are at ±1 in each feature that varies. With two such, w = (½, ½).
@pytest.mark.parametrize("text", ["1000,7,0.1,p\n5000,7.001,0.1,q\n", "-1 3:0.1\n1 1:4000 2:0.001 3:0.1\n"])
def test_standardising_removes_the_units(check, text):
    record = check(text, "--standardize --hard --json")[1]
    assert [record["objective"], record["b"], *record["w"]] == pytest.approx([0.25, 0, 0.5, 0.5, 0], abs=1e-9)


def test_a_large_sparse_matrix_is_scaled_and_stays_sparse(check, monkeypatch):
    monkeypatch.setattr(checking, "MOST_CENTRED", 0)
    text = "-1 3:0.1\n1 1:4000 2:0.001 3:0.1\n"
    assert check(text, "--standardize --hard --json")[1]["objective"] == pytest.approx(0.25)
    assert check(text, "--standardize --kernel poly --json")[1]["verdict"] == "too large"


def test_a_beaten_solver_is_blamed_on_the_file_s_column(check):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 2))
    y = X.sum(axis=1) + rng.normal(size=60) > 0
    text = "id,age,income,kind\n" + "".join(f"{k},{a},{b * 1e6},{y[k]}\n" for k, (a, b) in enumerate(X))
    record = check(text, "--solver osqp --json")[1]
    assert (record["verdict"], record["columns_at_fault"]) == ("inconclusive", ["income"])
    assert "--standardize, as the scale of ['income']" in record["notes"][-1]
    assert check(text, "--solver osqp --standardize")[0] == 0


def test_an_infinite_margin_is_null(check):
    status, record, _ = check(XOR, "--json")
    assert (status, record["objective"], record["margin_width"]) == (0, pytest.approx(4), None)


@pytest.mark.parametrize(
    ("error", "status", "verdict"),
    [(KeyboardInterrupt, 130, "interrupted"), (MemoryError, 2, "too large"), (RuntimeError, 1, "internal error")],
)
def test_an_abrupt_end_still_gives_one_object(check, monkeypatch, error, status, verdict):
    def end(*_, **__):
        print("a solver's last words")
        raise error

    monkeypatch.setattr(checking, "cross_check", end)
    actual, record, _ = check(THREE, "--json")
    assert (actual, record["verdict"]) == (status, verdict)


@pytest.mark.parametrize(("option", "shown"), [("", True), ("--no-progress", False)])
def test_a_terminal_gets_a_progress_bar(check, monkeypatch, option, shown):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    assert check(THREE, f"--json {option}")[0] == 0
    assert ("solving" in terminal.getvalue()) == shown


def test_verify_passes_a_proof_and_fails_a_false_one(tmp_path, capsys):
    path = tmp_path / "proof.json"
    prove(solve(SoftMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1]))).save(path)
    assert main(["verify", str(path)]) == 0
    assert capsys.readouterr().out.startswith("Proved")
    # The optimum is 1/4.
    path.write_text(json.dumps(json.loads(path.read_text()) | {"upper": "1/5"}))
    assert main(["verify", str(path)]) == 1
    assert "NOT proved" in capsys.readouterr().err


def test_help_is_no_error(capsys):
    assert main(["check", "--help"]) == 0
    assert "--zero-based" in capsys.readouterr().out


def test_the_demo_gives_one_object(capsys):
    assert main(["demo", "--json"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert (record["objective"], record["b"]) == pytest.approx((0.25, -2))
    assert [part["ok"] for part in record["checks"]] == [True, True]


def test_the_demo_agrees_in_an_ascii_terminal_without_numba():
    command = [sys.executable, "-X", "importtime", "-m", "svmqp", "demo"]
    result = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}, check=True)
    assert result.stdout.count(b"\nAGREE") == 2
    assert b"alpha = (1/4, 0, 1/4)" in result.stdout
    imported = {line.rpartition(b"|")[2].strip() for line in result.stderr.splitlines()}
    assert b"cvxpy" in imported
    assert b"numba" not in imported


def test_a_closed_pipe_is_no_error():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        result = subprocess.run([sys.executable, "-m", "svmqp", "--help"], stdout=pipe, stderr=subprocess.PIPE)
    assert (result.returncode, result.stderr) == (0, b"")
