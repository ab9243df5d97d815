"""The checker accepts no false claim, whatever the file holds."""

import ast
import copy
import hashlib
import json
import shutil
import subprocess
import sys
from fractions import Fraction as F
from pathlib import Path

import numpy as np
import pytest
from flint import arb, ctx

from svmqp import HardMargin, NuClassification, SoftMargin, kernels, prove, solve, verify
from tests.problems.wide_duals import wide
from tests.routes import blobs


def saved(problem, folder):
    prove(solve(problem)).save(folder / "proof.json")
    return json.loads((folder / "proof.json").read_text())


@pytest.fixture(scope="module")
def proof(tmp_path_factory):
    return saved(SoftMargin(*blobs(20), kernel=kernels.RBF(0.5)), tmp_path_factory.mktemp("proof"))


@pytest.fixture
def verdict(tmp_path, capsys):
    """The reason for which a text or a proof is rejected, or "". A proof gets a right checksum first."""

    def run(contents):
        if isinstance(contents, dict):
            claim = {key: value for key, value in contents.items() if key not in ("format", "sha256")}
            checksum = hashlib.sha256(json.dumps(claim, sort_keys=True).encode()).hexdigest()
            contents = json.dumps(contents | {"sha256": checksum})
        (tmp_path / "altered.json").write_text(contents)
        status = verify.main([str(tmp_path / "altered.json")])
        reason = capsys.readouterr().err
        assert status == bool(reason)
        return reason

    return run


def changed(proof, path, change):
    result = part = copy.deepcopy(proof)
    for key in path[:-1]:
        part = part[key]
    part[path[-1]] = change(part[path[-1]]) if callable(change) else change
    return result


def test_it_runs_alone_and_is_short(proof, tmp_path):
    source = Path(verify.__file__).read_text(encoding="utf-8")
    imports = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Import | ast.ImportFrom)]
    assert {getattr(node, "module", node.names[0].name) for node in imports} <= {*sys.stdlib_module_names, "flint"}
    assert len(source.splitlines()) <= 300
    shutil.copy(verify.__file__, tmp_path)
    (tmp_path / "proof.json").write_text(json.dumps(proof))
    command = [sys.executable, "-E", "verify.py", "proof.json"]
    assert proof["lower"] in subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    ("path", "change", "reason"),
    [
        (["lower"], lambda text: str(F(text) * (1 + F(1, 10**24))), "lower bound"),
        (["upper"], lambda text: str(F(text) * (1 - F(1, 10**24))), "upper bound"),
        (["lower"], "1e999999999999", "no number"),
        (["upper"], float("inf"), "no number"),
        (["upper"], "1/0", "damaged"),
        (["categories"], lambda names: names[:-1], "rows do not match"),
        (["undecided"], [20], "rows do not match"),
        (["format"], "svmqp proof, version 2", "format"),
        (["problem", "model"], "Other", "no model"),
        (["problem", "model"], "HardMargin", "no model"),
        (["problem", "class_weight"], 2, "no more"),
        (["problem", "parameters", "nu"], 0.5, "no model"),
        (["problem", "parameters", "loss"], lambda pieces: pieces * 10**4, "no model"),
        (["problem", "kernel", "factor"], 2, "no kernel"),
        (["problem", "parameters", "C"], 1 + 2**-52, "upper bound"),
        (["problem", "parameters", "C"], 1 - 2**-53, "outside its bounds"),
        (["problem", "parameters", "C"], -1, "out of range"),
        (["problem", "parameters", "C"], True, "no number"),
        (["problem", "parameters", "intercept"], False, "sums"),
        (["problem", "parameters", "loss", 0, "ridge"], -1, "invalid"),
        (["problem", "kernel", "gamma"], 0.5 + 2**-53, "bound is not proven"),
        (["problem", "kernel", "gamma"], -0.5, "semidefinite"),
        (["problem", "kernel"], {"name": "Polynomial", "degree": 10**9, "gamma": 1, "coef0": 1}, "no kernel"),
        (["problem", "X", 0, 0], float("nan"), "no number"),
        (["problem", "X", 0], [1.0], "differ in length"),
        (["problem", "y", 0], 2, "labels"),
        (["problem", "sample_weight", 0], -1, "out of range"),
        (["witness", "beta"], lambda beta: beta[:-1], "one multiplier for each"),
        (["witness", "beta"], ["0"] * 20, "lower bound"),
        (["witness", "beta"], lambda beta: [x.lstrip("-") if "-" not in x else "0" for x in beta], "sums"),
        (["witness", "offsets", 0], "0", "upper bound"),
        (["witness", "bits"], 10**9, "too large"),
        (["witness", "is_exact"], True, "damaged"),
    ],
)
def test_a_false_claim_fails_with_its_reason(proof, verdict, path, change, reason):
    assert reason in verdict(changed(proof, path, change))


def test_no_row_can_be_given_another_category(proof, verdict):
    assert verdict(proof) == ""
    for row, name in enumerate(proof["categories"]):
        for other in {"zero", "free", "bounded", None} - {name}:
            assert f"row {row} " in verdict(changed(proof, ["categories", row], other))


def test_a_multiplier_that_is_only_nearly_zero_is_not_proved_free(verdict, tmp_path):
    """The optimum has α = (½, ½, 0). This witness is so near that it proves both bounds, but not "free" for row 2."""
    proof = saved(HardMargin([[-1, 0], [1, 0], [1, 1]], [-1, 1, 1]), tmp_path)
    length, tiny = (1 + F(1, 10**25)) / 2, F(1, 10**40)
    proof["witness"]["beta"] = [str(-length), str(length - tiny), str(tiny)]
    assert verdict(proof | {"lower": "0.49", "upper": "0.51", "undecided": [2]}) == ""
    assert "row 2" in verdict(proof | {"lower": "0.49", "upper": "0.51", "categories": ["free"] * 3})


def test_a_bound_is_checked_as_it_is_printed(verdict, tmp_path):
    """The optimum is C = the float nearest to 0.1, which is above 1/10."""
    proof = saved(SoftMargin([[0], [0]], [-1, 1], C=0.05), tmp_path)
    assert verdict(proof) == ""
    assert "upper bound" in verdict(proof | {"upper": 0.1})


def test_a_nu_model_is_not_proved_to_have_no_intercept(verdict, tmp_path):
    proof = saved(NuClassification(*blobs(20), nu=0.5), tmp_path)
    assert verdict(proof) == ""
    assert "no model" in verdict(changed(proof, ["problem", "parameters", "intercept"], False))


def test_a_far_witness_fails_before_any_matrix_is_factored(proof, verdict, monkeypatch):
    """No row is fixed then, and factoring thousands of them would take minutes."""
    monkeypatch.setattr(verify.Gram, "is_definite", None)
    assert "bound is not proven" in verdict(changed(proof, ["problem", "kernel", "gamma"], 0.6))


@pytest.mark.parametrize(("coef0", "is_exact", "reason"), [(1, True, "too long"), (-1, False, "semidefinite")])
def test_a_huge_degree_is_not_computed_exactly(verdict, tmp_path, coef0, is_exact, reason):
    proof = saved(SoftMargin(*blobs(160), kernel=kernels.Polynomial(2, 0.5, 1)), tmp_path)
    proof["problem"]["kernel"] |= {"degree": 1000, "coef0": coef0}
    assert reason in verdict(changed(proof, ["witness", "is_exact"], is_exact))


def test_a_polynomial_is_enclosed_where_its_base_cancels():
    gram = verify.Gram({"name": "Polynomial", "degree": 2, "gamma": "1/3", "coef0": 1}, [[1], [-3]])
    assert abs(gram.block([0], [1])[0, 0]) < 1e-20


def test_a_stationary_point_of_an_indefinite_matrix_proves_nothing(verdict, tmp_path):
    """α = (1, 0) still meets the KKT conditions, but is no longer the maximum."""
    proof = saved(SoftMargin([[1, -2], [-2, 5]], [1, -1], 9, kernels.Precomputed(), intercept=False), tmp_path)
    assert verdict(proof) == ""
    assert "semidefinite" in verdict(changed(proof, ["problem", "X", 1, 1], 0.1))


@pytest.mark.parametrize(("floor", "expected"), [(0.999, True), (1.001, False)])
def test_the_least_eigenvalue_of_a_path_is_bounded_across_blocks(floor, expected):
    n = verify.BLOCK + 20
    K = 2 * np.eye(n) - np.eye(n, k=1) - np.eye(n, k=-1)
    least = arb(floor * 4 * np.sin(np.pi / (2 * n + 2)) ** 2)
    with ctx.workprec(128):  # it keeps as much again to spare, so it proves half of the least eigenvalue
        gram = verify.Gram({"name": "Precomputed"}, K.tolist())
        assert gram.is_definite(list(map(verify.Variable, range(n))), 0, least / 2) is expected


def test_a_change_that_leaves_the_claim_true_is_noticed(proof, verdict):
    assert "changed after" in verdict(json.dumps(proof | {"lower": "0"}))


def test_a_damaged_file_fails_without_a_traceback(proof, verdict):
    text = json.dumps(proof)
    texts = ["", "[]", "null", text[:-30], "[" * 10**5, text[:-1] + ', "lower": "0"}', json.dumps(proof | {"more": 1})]
    texts += [json.dumps({key: value for key, value in proof.items() if key != missing}) for missing in proof]
    texts += [json.dumps(proof | {key: wrong}) for key in proof for wrong in (None, 3, {}, [[]])]
    assert all(verdict(each).startswith("NOT proved") for each in texts)
    assert verify.main(["no such file.json"]) == verify.main([]) == 1


def test_a_missing_file_is_not_called_damaged(tmp_path, capsys):
    assert verify.main([str(tmp_path / "absent.json")]) == 1
    assert capsys.readouterr().err == "NOT proved: the file cannot be read: No such file or directory\n"


@pytest.fixture(scope="module")
def constrained(tmp_path_factory):
    """Row 20 is an equation in w, which no ball can show to hold."""
    X, y = blobs(20)
    problem = wide(X, np.where(y == y.max(), 1.0, -1.0), {"equal", "linear"}, kernel=kernels.RBF(0.5))
    prove(solve(problem, "smo")).save(path := tmp_path_factory.mktemp("proof") / "proof.json")
    return json.loads(path.read_text())


@pytest.mark.parametrize(
    ("path", "change", "reason"),
    [
        (["witness", "settled"], [], "upper bound"),
        (["witness", "settled"], list(range(21)), "upper bound"),
        (["witness", "offsets", 1], "1/10000000000000000000000000000000000000000", "sums"),
        (["problem", "parameters", "constant"], lambda value: value * (1 + 2**-52), "upper bound"),
        (["problem", "parameters", "constant"], lambda value: value * (1 - 2**-52), "lower bound"),
        (["problem", "parameters", "variables", 20, 1], 0, "sums"),
        (["problem", "parameters", "variables", 20, 2], lambda level: level + 1e-15, "bound is not proven"),
        (["problem", "combinations"], [[1] * 21], "differ in length"),
    ],
)
def test_a_false_claim_about_constraints_fails(constrained, verdict, path, change, reason):
    assert verdict(constrained) == ""
    assert reason in verdict(changed(constrained, path, change))


def by_hand(variables, beta, settled, optimum, combinations):
    """A claim about the points (1, 0) and (0, 1), and those combinations of them."""
    size = 2 + len(combinations)
    problem = {"model": "StandardDual", "parameters": {"variables": variables, "totals": [], "divisor": 1}}
    problem |= {"kernel": {"name": "Linear"}, "X": [[1, 0], [0, 1]], "combinations": combinations}
    return {
        "format": verify.FORMAT,
        "problem": problem | {"sample_weight": [1] * size, "y": [1] * size},
        "witness": {"beta": beta, "offsets": ["0"], "settled": settled, "bits": 128, "is_exact": False},
        "lower": str(optimum - F(1, 10**20)),
        "upper": str(optimum + F(1, 10**20)),
        "categories": [None] * size,
        "undecided": list(range(size)),
    }


def test_a_combination_is_a_point(verdict):
    """The shortest w with w·(1, 2) = 1 and w·(1, −2) = 0 is (½, ¼)."""
    equations = [[2, 0, 1, "-inf", "inf", 0], [3, 0, 0, "-inf", "inf", 0]]
    assert verdict(by_hand(equations, ["5/16", "3/16"], [0, 1], F(5, 32), [[1, 2], [1, -2]])) == ""
    assert "bound" in verdict(by_hand(equations, ["5/16", "3/16"], [0, 1], F(5, 32), [[1, 2], [1, -3]]))


def test_equations_that_contradict_each_other_by_a_trace_have_no_proof(verdict):
    equations = [[0, 0, 1, "-inf", "inf", 0], [2, 0, str(2 + F(1, 10**60)), "-inf", "inf", 0]]
    assert "independent" in verdict(by_hand(equations, ["1", "0"], [0, 1], F(1, 2), [[2, 0]]))
    assert "upper bound" in verdict(by_hand(equations, ["1", "0"], [0], F(1, 2), [[2, 0]]))
